// Replaces cc/cuda/stream.cc, and runs the CUDA kernels on the CPU, for tests and sanitizers.
//
// Blocks run one after another. A block's threads also run one after another, from the last to the
// first, so that when group_sum adds over a group of threads, the group's first thread finds the
// other threads' values ready. If a thread reaches a barrier, the block's other threads start as
// real threads, so that ThreadSanitizer can detect a missing barrier.
#include "cc/check/emulation.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "cc/cuda/compile.h"
#include "cc/cuda/device/kernels.h"

namespace tfr::cuda {
namespace {

std::mutex launching;
std::function<void()> kernel;
std::vector<std::thread> others;
pthread_barrier_t barrier;
std::vector<std::array<double, kThreads>> shared_values;
size_t values_shared[kThreads];  // how many values each thread has shared

struct Launched {
  Constants constants;
  std::string table;
};
std::map<std::string, Launched> last_launched;
std::string fault, refused;
bool refuses_for_memory;
int current_device;

template <class Argument>
void call(void (*function)(const Argument&), const void* argument) {
  function(*static_cast<const Argument*>(argument));
}

template <class A, class I>
void (*find_kernel(std::string_view name))(const void*) {
#define TFR_FIND(kernel) \
  if (name == #kernel) return [](const void* argument) { call(kernel<A, I>, argument); };
  TFR_KERNELS(TFR_FIND)
  throw std::runtime_error("there is no kernel " + std::string(name));
}

template <class A>
auto find_kernel(const Variant& variant) {
  return variant.constants.wide_indices ? find_kernel<A, uint64_t>(variant.kernel)
                                        : find_kernel<A, uint32_t>(variant.kernel);
}

void run_block() {
  std::fill_n(values_shared, kThreads, 0);
  for (int thread = kThreads - 1; thread >= 0 && others.empty(); --thread) {
    threadIdx.x = thread;
    kernel();
  }
  for (std::thread& thread : others) thread.join();
  others.clear();
  if (std::count(values_shared, values_shared + kThreads, values_shared[0]) != kThreads)
    throw std::runtime_error("some threads missed a group_sum");
}

}  // namespace

void __syncthreads() {
  if (threadIdx.x == kThreads - 1 && others.empty()) {
    for (unsigned thread = 0; thread < kThreads - 1; ++thread) {
      others.emplace_back([thread] {
        threadIdx.x = thread;
        kernel();
      });
    }
  }
  pthread_barrier_wait(&barrier);
}

const double* share_with_block(double value) {
  const size_t number = values_shared[threadIdx.x]++;
  if (number == shared_values.size()) shared_values.emplace_back();
  shared_values[number][threadIdx.x] = value;
  return shared_values[number].data();
}

DeviceScope::DeviceScope(int ordinal) { current_device = ordinal; }
DeviceScope::~DeviceScope() { current_device = 0; }
Stream::Stream(void* handle) : handle_(handle) {}
Stream::~Stream() {}
int Stream::device() const { return current_device; }
int Stream::architecture() const { return 90; }
std::string Stream::describe() const { return "emulated"; }

void Stream::launch(const Variant& variant, unsigned blocks, const void* argument) {
  const std::lock_guard<std::mutex> lock(launching);
  if (fault == variant.kernel) return;
  if (refused == variant.kernel && refuses_for_memory) throw OutOfMemory("no room for its code");
  if (refused == variant.kernel) throw std::runtime_error("it does not compile");
  const auto function =
      variant.constants.sums_in_double ? find_kernel<double>(variant) : find_kernel<float>(variant);
  last_launched[variant.kernel] = {variant.constants, std::string(variant.table)};
  K = variant.constants, emulated_table = variant.table.data();
  kernel = [=] { function(argument); };
  pthread_barrier_init(&barrier, nullptr, kThreads);
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) run_block();
  pthread_barrier_destroy(&barrier);
}

void Stream::clear(void* memory, int64_t bytes) {
  std::fill_n(static_cast<char*>(memory), bytes, 0);
}
void Stream::to_host(void* host, const void* device, int64_t bytes) {
  std::copy_n(static_cast<const char*>(device), bytes, static_cast<char*>(host));
}
void Stream::to_device(void* device, const void* host, int64_t bytes) {
  to_host(device, host, bytes);
}

DeviceMemory::DeviceMemory(Stream&, int64_t bytes) {
  if (fault == "memory") throw OutOfMemory("on the GPU");
  if (bytes) address_ = new char[bytes];
}
DeviceMemory::~DeviceMemory() { delete[] address_; }

}  // namespace tfr::cuda

// Returns the names of all kernels, each followed by a space.
extern "C" TFR_EXPORT const char* tfr_emulation_kernels() {
#define TFR_KERNEL_NAME(kernel) #kernel " "
  return TFR_KERNELS(TFR_KERNEL_NAME);
}

// Makes later launches of the named kernel do nothing. The name "memory" instead makes device
// allocations fail.
extern "C" TFR_EXPORT void tfr_emulation_break(const char* name) { tfr::cuda::fault = name; }

// Makes later launches of the named kernel fail: with a compile error or, if `for_memory`, for lack
// of memory.
extern "C" TFR_EXPORT void tfr_emulation_refuse(const char* name, int32_t for_memory) {
  tfr::cuda::refused = name, tfr::cuda::refuses_for_memory = for_memory;
}

// Makes ops run on the emulated GPU with the ordinal `device`. The end of any DeviceScope switches
// back to GPU 0.
extern "C" TFR_EXPORT void tfr_emulation_use_device(int32_t device) {
  tfr::cuda::current_device = device;
}

// Compiles the most recently launched variant of a kernel with NVRTC. Returns null, or an error
// message.
extern "C" TFR_EXPORT const char* tfr_emulation_compile(const char* kernel, int32_t architecture) {
  using namespace tfr::cuda;
  return cause_of_failure([&] {
    if (!last_launched.count(kernel)) throw std::runtime_error("it has not been launched");
    const Launched& launched = last_launched[kernel];
    image_of({kernel, launched.constants, launched.table}, {architecture, INT32_MAX});
  });
}
