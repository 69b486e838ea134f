// The host code's whole interface to a GPU. stream.cc implements it with the CUDA driver, and
// cc/check/emulation.cc implements it on the CPU. Everything here throws on failure.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "cc/cuda/constants.h"

namespace tfr::cuda {

// A lack of memory, which is the only failure that may be temporary. The message starts with "out
// of memory", which tfr_is_out_of_memory in cc/ops/api.h looks for.
struct OutOfMemory : std::runtime_error {
  explicit OutOfMemory(const std::string& cause) : runtime_error("out of memory: " + cause) {}
};

// Records that a kernel failed, so that this GPU is no longer used. Defined in health.cc.
void note_failed_kernel(int device, const std::string& cause);

// A kernel of device/kernels.h, with the constants that it is compiled for.
struct Variant {
  const char* kernel;
  Constants constants;
  std::string_view table = {};  // constant bytes, such as a Filter, that table<T>() returns
};

template <class T>
std::string_view table_of(const T& object) {
  return {reinterpret_cast<const char*>(&object), sizeof object};
}

// Makes a GPU's primary context current on this thread, for the object's lifetime.
class DeviceScope {
 public:
  explicit DeviceScope(int ordinal);
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope();
};

// Makes the stream's context current on this thread, for the object's lifetime. Methods queue their
// work and return, unless noted otherwise.
class Stream {
 public:
  explicit Stream(void* handle);
  Stream(const Stream&) = delete;
  ~Stream();

  void* handle() const { return handle_; }
  int device() const;
  int architecture() const;  // 90 for sm_90
  std::string describe() const;

  // Launches enough blocks for `items` items of work, at `per_block` items in each block. The first
  // launch of a variant compiles it.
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
  // to_host and to_device wait for the stream to finish.
  void to_host(void* host, const void* device, int64_t bytes);
  void to_device(void* device, const void* host, int64_t bytes);

 private:
  void launch(const Variant&, unsigned blocks, const void* argument);

  void* handle_;
  void* context_ = nullptr;
};

// Device memory for the self-test and the fuzzer. The ops get their memory from the caller.
class DeviceMemory {
 public:
  DeviceMemory(Stream&, int64_t bytes);
  DeviceMemory(const DeviceMemory&) = delete;
  ~DeviceMemory();
  char* get() const { return address_; }

 private:
  char* address_ = nullptr;
};

// Calls f and catches its exceptions, which must not cross the C interface. Returns null, or the
// message of the exception that f threw. The message is valid until the thread's next failure.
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
