// All that the host code uses of a GPU. stream.cc does it through the driver, and
// cc/check/emulation.cc on the host. Everything here throws the cause of a failure.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "cc/cuda/constants.h"

namespace tfr::cuda {

// The one failure that may pass. Its text starts as cc/ops/api.h promises.
struct OutOfMemory : std::runtime_error {
  explicit OutOfMemory(const std::string& cause) : runtime_error("out of memory: " + cause) {}
};

// Records that this GPU cannot run the kernels, since one failed. health.cc keeps the record.
void note_failed_kernel(int device, const std::string& cause);

// One compiled form of a kernel of device/kernels.h.
struct Variant {
  const char* kernel;
  Constants constants;
  std::string_view table = {};  // the bytes that table<T>() gives it, such as a Filter
};

template <class T>
std::string_view table_of(const T& object) {
  return {reinterpret_cast<const char*>(&object), sizeof object};
}

// Makes a GPU's primary context this thread's, while it lasts.
class DeviceScope {
 public:
  explicit DeviceScope(int ordinal);
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope();
};

// Makes the stream's context this thread's, while it lasts. Work is queued unless it says it waits.
class Stream {
 public:
  explicit Stream(void* handle);
  Stream(const Stream&) = delete;
  ~Stream();

  void* handle() const { return handle_; }
  int device() const;
  int architecture() const;  // 90 for sm_90
  std::string describe() const;

  // `items` of work, of which a block takes `per_block`. The first launch of a variant compiles it.
  template <class Argument>
  void launch(const Variant& variant, int64_t items, int64_t per_block, const Argument& argument) {
    static_assert(sizeof argument <= 4096, "CUDA's limit on parameters");
    const int64_t blocks = divide_up(items, per_block);
    if (blocks > INT32_MAX) throw std::runtime_error("the call needs over 2^31 blocks of threads");
    try {
      if (blocks > 0) launch(variant, unsigned(blocks), &argument);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const std::runtime_error& error) {
      note_failed_kernel(device(),
                         std::string("the kernel ") + variant.kernel + " failed: " + error.what());
      throw;
    }
  }
  void clear(void* memory, int64_t bytes);
  // These two wait.
  void to_host(void* host, const void* device, int64_t bytes);
  void to_device(void* device, const void* host, int64_t bytes);

 private:
  void launch(const Variant&, unsigned blocks, const void* argument);

  void* handle_;
  void* context_ = nullptr;
};

// Memory for checks. The ops have theirs from the caller.
class DeviceMemory {
 public:
  DeviceMemory(Stream&, int64_t bytes);
  DeviceMemory(const DeviceMemory&) = delete;
  ~DeviceMemory();
  char* get() const { return address_; }

 private:
  char* address_ = nullptr;
};

// For the C interface: returns null, or the cause of what f threw, until the thread's next failure.
template <class F>
const char* cause_of_failure(F f) {
  thread_local std::string cause;
  try {
    f();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return "out of memory on the host";
  } catch (const std::exception& error) {
    return (cause = error.what()).c_str();
  }
}

}  // namespace tfr::cuda
