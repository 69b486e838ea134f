// What the fuzzer's checks share: random values, arrays, and the devices that run them.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "cc/core/dtype.h"
#include "cc/cpu/threads.h"
#include "cc/cuda/stream.h"

namespace tfr {

constexpr const char* kInstructionSets[] = {"baseline", "avx2", "avx512"};

using Bytes = std::vector<char>;
inline std::mt19937_64 generator;
inline int current_seed;

// The kernels are emulated, or run on the first GPU if that can run them.
inline bool is_emulated() { return tfr_cuda_describe(0) == std::string("emulated"); }
inline bool checks_cuda() {
  static const bool checks = is_emulated() || !tfr_cuda_obstacle(0);
  return checks;
}

inline int between(int low, int high) { return low + int(generator() % (high - low + 1)); }
inline bool one_in(int n) { return generator() % n == 0; }
inline double uniform(double low, double high) {
  return low + (high - low) * (generator() >> 11) * 0x1p-53;
}
template <class T>
T pick(std::initializer_list<T> items) {
  return items.begin()[generator() % items.size()];
}

// Few, so that they tie. Some differ only in their low 32 bits, and some only in their high ones.
inline double random_label() {
  return pick<double>(
      {0, -0.0, 1, 2, -3, 200, 0x1p31, 0x1p40, 0x1p40 + 1, 0x1p41, 0x1p63, -INFINITY, NAN, -NAN});
}

template <class F>
Bytes make_array(TfrDtype dtype, int64_t count, F value) {
  Bytes bytes(count * bytes_of(dtype));
  with_type(dtype, [&](auto s) {
    for (int64_t i = 0; i < count; ++i)
      reinterpret_cast<decltype(s)*>(bytes.data())[i] = narrow<decltype(s)>(double(value(i)));
  });
  return bytes;
}

inline double element(const Bytes& bytes, TfrDtype dtype, size_t i) {
  return with_type(dtype, [&](auto s) {
    return widen<double>(reinterpret_cast<const decltype(s)*>(bytes.data())[i]);
  });
}

template <class Enum>
Enum any_of() {
  return Enum(between(0, TfrNames<Enum>::kCount - 1));
}

inline void* on_host(Bytes& bytes) { return bytes.empty() ? nullptr : bytes.data(); }

// Copies arrays to the GPU, and back when it is done.
class OnGpu {
 public:
  // An array then starts `shift` bytes after an aligned address.
  void* place(Bytes& bytes, int shift = 0) {
    if (bytes.empty()) return nullptr;
    char* copy = memory_.emplace_back(stream_, bytes.size() + shift).get() + shift;
    stream_.to_device(copy, bytes.data(), bytes.size());
    return copies_.emplace_back(&bytes, copy).second;
  }
  void fetch() {
    for (const auto& [bytes, copy] : copies_) stream_.to_host(bytes->data(), copy, bytes->size());
  }

 private:
  const cuda::DeviceScope device_{0};
  cuda::Stream stream_{nullptr};
  std::list<cuda::DeviceMemory> memory_;
  std::vector<std::pair<Bytes*, void*>> copies_;
};

// Starts a thread for each piece of work, and waits for them when it goes.
class Pool {
 public:
  explicit Pool(int count) : threads_{count, this, schedule} {}
  ~Pool() {
    for (std::thread& helper : helpers_) helper.join();
  }
  const TfrThreads* get() const { return &threads_; }

 private:
  static void schedule(void* pool, void (*work)(void*), void* argument) {
    static_cast<Pool*>(pool)->helpers_.emplace_back(work, argument);
  }

  TfrThreads threads_;
  std::vector<std::thread> helpers_;
};

[[noreturn]] inline void fail(const std::string& what) {
  std::printf("seed %d: %s\n", current_seed, what.c_str());
  std::exit(1);
}

// fuzz_separable.cc has these.
void check_axis();
void check_resize();
void check_prefilter();
// And fuzz_sums.cc this.
void check_sums();

}  // namespace tfr
