// Helpers that the fuzzer's checks share: random values, guarded arrays, and access to the devices.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <limits>
#include <list>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "cc/core/dtype.h"
#include "cc/cpu/threads.h"
#include "cc/cuda/stream.h"

namespace tfr {

inline std::mt19937_64 generator;

// The context that `fail` prints with a failure.
inline int current_seed;
inline const char* current_device = "no device";
inline std::string current_case;

[[noreturn]] void fail(const std::string& what);

inline std::string text_of(long double x) {
  char text[40];
  std::snprintf(text, sizeof text, "%.20Lg", x);
  return text;
}

template <class Enum>
std::string name_of(Enum value) {
  return TfrNames<Enum>::kAll[value];
}

inline std::string shape_text(const int64_t* sizes, int rank) {
  return std::to_string(sizes[0]) + (rank > 1 ? "x" + shape_text(sizes + 1, rank - 1) : "");
}

// Calls f under each instruction set that both the machine and the build support.
inline void for_each_instruction_set(const std::function<void()>& f) {
  for (const char* name : {"baseline", "avx2", "avx512"}) {
    if (!tfr_cpu_select_isa(name)) current_device = name, f();
  }
}

// Allocates an array next to an inaccessible page, so that optimised code crashes if it overruns
// the array.
void* allocate_guarded(size_t bytes);
void free_guarded(void* array, size_t bytes);

template <class T>
struct GuardedAllocator {
  using value_type = T;
  T* allocate(size_t count) { return static_cast<T*>(allocate_guarded(count * sizeof(T))); }
  void deallocate(T* array, size_t count) { free_guarded(array, count * sizeof(T)); }
  bool operator==(GuardedAllocator) const { return true; }
  bool operator!=(GuardedAllocator) const { return false; }
};
using Bytes = std::vector<char, GuardedAllocator<char>>;

// The CUDA kernels are either emulated, or run on the first GPU if it is usable.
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

// Returns the least and the greatest value of an integer dtype.
inline std::pair<long double, long double> range_of(TfrDtype dtype) {
  return with_type(dtype, [](auto s) -> std::pair<long double, long double> {
    using Limits = std::numeric_limits<
        std::conditional_t<std::is_integral_v<decltype(s)>, decltype(s), double>>;
    return {Limits::lowest(), Limits::max()};
  });
}

// Draws the values of one array. Floats lie between -1 and 1. Integers are drawn in one of three
// ways: from the whole range; from the range's two ends, so that a cubic overshoots; or from small
// values, so that an error of one shows in every sum.
class RandomValues {
 public:
  explicit RandomValues(TfrDtype dtype) : dtype_(dtype), range_(range_of(dtype)) {}

  long double operator()() const {
    if (dtype_ <= kTfrFloat64) return uniform(-1, 1);
    const auto [lowest, highest] = range_;
    if (spread_ == kEnds) return one_in(2) ? lowest : highest;
    if (spread_ == kSmall) return between(lowest < 0 ? -100 : 0, 100);
    return lowest + (generator() >> (64 - 8 * bytes_of(dtype_)));
  }

 private:
  enum Spread { kWhole, kEnds, kSmall };
  TfrDtype dtype_;
  std::pair<long double, long double> range_;
  Spread spread_ = pick({kWhole, kWhole, kEnds, kSmall});
};

// Returns a random label for `majority`. There are only a few labels to draw from, so that votes
// often tie. Some labels differ only in their low 32 bits, and some only in their high 32 bits.
inline double random_label() {
  return pick<double>(
      {0, -0.0, 1, 2, -3, 200, 0x1p31, 0x1p40, 0x1p40 + 1, 0x1p41, 0x1p63, -INFINITY, NAN, -NAN});
}

// Returns an array whose element i is value(i). Integers are clamped to the dtype's range.
template <class F>
Bytes make_array(TfrDtype dtype, int64_t count, F value) {
  std::vector<long double> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = value(i);
  Bytes bytes(count * bytes_of(dtype));
  const auto range = range_of(dtype);
  with_type(dtype, [&](auto s) {
    using S = decltype(s);
    std::transform(values.begin(), values.end(), reinterpret_cast<S*>(bytes.data()), [&](auto x) {
      if constexpr (std::is_integral_v<S>) {
        return S(x == x ? std::clamp(x, range.first, range.second) : range.first);
      } else {
        return narrow<S>(double(x));
      }
    });
  });
  return bytes;
}

inline long double element(const Bytes& bytes, TfrDtype dtype, size_t i) {
  return with_type(dtype, [&](auto s) {
    return widen<long double>(reinterpret_cast<const decltype(s)*>(bytes.data())[i]);
  });
}

template <class Enum>
Enum any_of() {
  return Enum(between(0, TfrNames<Enum>::kCount - 1));
}

inline void* on_host(Bytes& bytes) { return bytes.empty() ? nullptr : bytes.data(); }

// Copies arrays to the GPU. `fetch` copies them all back.
class OnGpu {
 public:
  OnGpu() { current_device = "CUDA"; }
  // Returns a device copy of `bytes`, which starts `shift` bytes after an aligned address.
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

// A thread pool that starts a thread for each piece of work, and joins the threads in its
// destructor.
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

// Defined in fuzz_sampler.cc. check_sampler draws any options. check_everyday_sampler draws the
// options that most programs use, on images so large that the CPU kernels meet whole blocks of
// points that lie inside the image.
void check_sampler();
void check_everyday_sampler();
// Defined in fuzz_separable.cc.
void check_axis();
void check_resize();
void check_prefilter();
// Defined in fuzz_sums.cc.
void check_sums();

}  // namespace tfr
