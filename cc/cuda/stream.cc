// Implements stream.h with the CUDA driver API, which is loaded at run time. The first launch of a
// variant in a context compiles and loads it, and later launches find it in a table.

#include "cc/cuda/stream.h"

#include <pthread.h>

#include <cfenv>
#include <exception>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "cc/cuda/compile.h"
#include "cc/cuda/library.h"

namespace tfr::cuda {
namespace {

template <class... Parameters>
using Function = Library::Function<int, Parameters...>;

// The driver's functions. Handles and device addresses are passed as plain pointers.
struct Driver {
  Library library{"libcuda.so.1"};
  Function<unsigned> init{library, "cuInit"};
  Function<int*> version{library, "cuDriverGetVersion"};
  Function<int, const char**> error_text{library, "cuGetErrorString"};
  Function<int*, int> get_device{library, "cuDeviceGet"};
  Function<int*, int, int> attribute{library, "cuDeviceGetAttribute"};
  Function<void**, int> primary_context{library, "cuDevicePrimaryCtxRetain"};
  Function<void*, void**> stream_context{library, "cuStreamGetCtx"};
  Function<void*> push_context{library, "cuCtxPushCurrent_v2"};
  Function<void**> pop_context{library, "cuCtxPopCurrent_v2"};
  Function<int*> context_device{library, "cuCtxGetDevice"};
  Function<void**, const void*> load_module{library, "cuModuleLoadData"};
  Function<void**, void*, const char*> get_function{library, "cuModuleGetFunction"};
  Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
           const void**, void**>
      launch{library, "cuLaunchKernel"};
  Function<char**, size_t> allocate{library, "cuMemAlloc_v2"};
  Function<void*> free{library, "cuMemFree_v2"};
  Function<void*, unsigned char, size_t, void*> set{library, "cuMemsetD8Async"};
  Function<void*, const void*, size_t, void*> to_host{library, "cuMemcpyDtoHAsync_v2"},
      to_device{library, "cuMemcpyHtoDAsync_v2"};
  Function<void*> wait{library, "cuStreamSynchronize"};
};

const Driver& driver() {
  static const Driver opened;
  return opened;
}

template <class F, class... Arguments>
void call(F Driver::* member, Arguments... arguments) {
  const F& function = driver().*member;
  const int status = function.call(arguments...);
  if (status == 0) return;
  const char* text = nullptr;
  driver().error_text.call(status, &text);
  const std::string cause = std::string(function.name) + " failed with CUDA error " +
                            std::to_string(status) + " (" + (text ? text : "unknown") + ")";
  constexpr int kOutOfMemory = 2;  // CUDA_ERROR_OUT_OF_MEMORY
  if (status == kOutOfMemory) throw OutOfMemory(cause);
  throw std::runtime_error(cause);
}

void pop_context() {
  void* context;
  driver().pop_context.call(&context);
}

Target target_of(const Stream& stream) {
  int version;
  call(&Driver::version, &version);
  return {stream.architecture(), version};
}

// Runs `work` on a fresh thread, and waits for it. Compilers need a deep stack, which the caller
// may lack, and denormals, which TensorFlow's threads flush to zero.
void run_on_own_thread(const std::function<void()>& work) {
  struct Job {
    const std::function<void()>& work;
    std::exception_ptr failure;
  } job{work, nullptr};
  const auto run = [](void* argument) -> void* {
    Job& job = *static_cast<Job*>(argument);
    std::fesetenv(FE_DFL_ENV);
    try {
      job.work();
    } catch (const std::exception&) {
      job.failure = std::current_exception();
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 << 20);
  pthread_t thread;
  const int status = pthread_create(&thread, &attributes, run, &job);
  pthread_attr_destroy(&attributes);
  if (status) throw OutOfMemory("no thread could be started to compile a GPU kernel");
  pthread_join(thread, nullptr);
  if (job.failure) std::rethrow_exception(job.failure);
}

// Returns a variant's function in this context, compiling and loading it on first use. Each variant
// has its own lock, so other variants can be launched while one compiles.
void* function_for(const Variant& variant, void* context) {
  struct Loaded {
    std::mutex loading;
    void* function = nullptr;
  };
  // The map `all` is never destroyed, because TensorFlow's threads may outlive the library's
  // statics.
  static auto& all = *new std::unordered_map<std::string, Loaded>;
  static std::mutex finding;
  std::string key = variant.kernel;
  key.append(table_of(context)).append(table_of(variant.constants)).append(variant.table);
  std::unique_lock<std::mutex> found(finding);
  Loaded& loaded = all[std::move(key)];
  found.unlock();

  const std::lock_guard<std::mutex> lock(loaded.loading);
  if (loaded.function) return loaded.function;
  run_on_own_thread([&] {
    call(&Driver::push_context, context);
    const std::string image = image_of(variant, target_of(Stream(nullptr)));
    void *module, *function;
    call(&Driver::load_module, &module, image.c_str());
    call(&Driver::get_function, &function, module, entry_name(variant).c_str());
    loaded.function = function;
  });
  return loaded.function;
}

}  // namespace

// The primary context is retained and never released, because modules are loaded into it.
DeviceScope::DeviceScope(int ordinal) {
  int device;
  void* context;
  call(&Driver::init, 0);
  call(&Driver::get_device, &device, ordinal);
  call(&Driver::primary_context, &context, device);
  call(&Driver::push_context, context);
}

DeviceScope::~DeviceScope() { pop_context(); }

Stream::Stream(void* handle) : handle_(handle) {
  call(&Driver::stream_context, handle, &context_);
  call(&Driver::push_context, context_);
}

Stream::~Stream() { pop_context(); }

int Stream::device() const {
  int device;
  call(&Driver::context_device, &device);
  return device;
}

int Stream::architecture() const {
  constexpr int kMajor = 75, kMinor = 76;  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_...
  int major, minor;
  call(&Driver::attribute, &major, kMajor, device());
  call(&Driver::attribute, &minor, kMinor, device());
  return 10 * major + minor;
}

std::string Stream::describe() const { return cuda::describe(target_of(*this)); }

void Stream::launch(const Variant& variant, unsigned blocks, const void* argument) {
  call(&Driver::launch, function_for(variant, context_), blocks, 1, 1, kThreads, 1, 1, 0, handle_,
       &argument, nullptr);
}

void Stream::clear(void* memory, int64_t bytes) {
  if (bytes) call(&Driver::set, memory, 0, bytes, handle_);
}

void Stream::to_host(void* host, const void* device, int64_t bytes) {
  if (bytes) call(&Driver::to_host, host, device, bytes, handle_);
  call(&Driver::wait, handle_);
}

void Stream::to_device(void* device, const void* host, int64_t bytes) {
  if (bytes) call(&Driver::to_device, device, host, bytes, handle_);
  call(&Driver::wait, handle_);
}

DeviceMemory::DeviceMemory(Stream&, int64_t bytes) {
  if (bytes) call(&Driver::allocate, &address_, bytes);
}

DeviceMemory::~DeviceMemory() {
  if (address_) driver().free.call(address_);
}

}  // namespace tfr::cuda
