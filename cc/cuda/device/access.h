// Helpers for thread indices, unrolled loops, and vectorised loads and stores.
#pragma once

#include "cc/cuda/device/platform.h"

namespace tfr::cuda {

int32_t signed_like(uint32_t);
int64_t signed_like(uint64_t);

// Divides `n` by `by`. Returns the remainder, and leaves the quotient in `n`.
template <class I>
TFR_DEVICE I split_off(I& n, const Divisor& by) {
  const I whole = n, multiplier = sizeof(I) == 4 ? I(by.multiplier32) : I(by.multiplier64);
  n = (high_product(n, multiplier) + n) >> by.shift;
  TFR_ASSERT(n == whole / by.value);
  return whole - n * I(by.value);
}

// Returns the index of this thread's group, where each group has `lanes` consecutive threads.
template <class I>
TFR_DEVICE I group_number(uint32_t lanes) {
  return I(blockIdx.x) * (kThreads / lanes) + threadIdx.x / lanes;
}

// A group of threads whose size, 2^log2, is known only at run time. `number` is the group's index,
// and `member` is this thread's index within the group.
template <class I>
struct Team {
  static_assert(kThreads == 1 << 8);
  int size, member;
  I number;

  explicit TFR_DEVICE Team(int log2)
      : size(1 << log2),
        member(threadIdx.x & (size - 1)),
        number((I(blockIdx.x) << (8 - log2)) + (threadIdx.x >> log2)) {}
};

template <bool kUnrolled = true, class F>
TFR_DEVICE void repeat(int count, F f) {
  if constexpr (kUnrolled) {
    TFR_UNROLL_ON_GPU
    for (int i = 0; i < count; ++i) f(i);
  } else {
    TFR_NO_UNROLL
    for (int i = 0; i < count; ++i) f(i);
  }
}

template <int kValue>
struct Number {
  static constexpr int value = kValue;
};

// Calls f(Number<axis>) for each axis, so that f has the axis as a compile-time constant.
template <class F>
TFR_DEVICE void for_each_axis(F f) {
  f(Number<0>{});
  if constexpr (TFR_FIXED(K.rank > 1, true)) {
    if (K.rank > 1) f(Number<1>{});
  }
  if constexpr (TFR_FIXED(K.rank > 2, true)) {
    if (K.rank > 2) f(Number<2>{});
  }
}

template <class S, int kCount>
struct alignas(kCount * sizeof(S)) Pack {
  S item[kCount];
};

// Says which kind of array is accessed, and so which of K's dtypes and pack sizes apply. kChannels
// stands for both the data and the upstream gradient.
enum Array { kChannels, kOutput, kCoordinates };

template <Array kArray, class T>
constexpr T by_array(T channels, T output, T coordinates) {
  return kArray == kChannels ? channels : kArray == kOutput ? output : coordinates;
}

// Views the array from element `first` as Packs, each of which moves with one instruction, and
// calls f(packs, number of packs, elements per pack). The packs cover one chunk of channels, or one
// point's coordinates.
template <Array kArray, class F>
TFR_DEVICE void with_packs(const void* array, int64_t first, F f) {
  constexpr int kGiven = TFR_FIXED(by_array<kArray>(K.pack, K.output_pack, K.warp_pack), 1);
  constexpr int kPack = kGiven ? kGiven : 1;
  with_type(TfrDtype(by_array<kArray>(K.dtype, K.output_dtype, K.warp_dtype)), [&](auto s) {
    using S = decltype(s);
    S* items = static_cast<S*>(const_cast<void*>(array)) + first;
    TFR_ASSERT(
        uintptr_t(items) % (sizeof s * by_array<kArray>(K.pack, K.output_pack, K.warp_pack)) == 0);
    f(reinterpret_cast<Pack<S, kPack>*>(items), by_array<kArray>(K.chunk, K.chunk, K.rank) / kPack,
      kPack);
  });
}

template <Array kArray, class A>
TFR_DEVICE void load(const void* array, int64_t first, A* values) {
  with_packs<kArray>(array, first, [&](auto* packs, int count, int length) {
    TFR_UNROLL_ON_GPU
    for (int k = 0; k < count; ++k) {
      const auto pack = packs[k];
      TFR_UNROLL_ON_GPU
      for (int i = 0; i < length; ++i) values[k * length + i] = widen<A>(pack.item[i]);
    }
  });
}

template <class A, class S, int kCount>
TFR_DEVICE void narrow_into(Pack<S, kCount>* target, const A* values) {
  Pack<S, kCount> pack;
  TFR_UNROLL_ON_GPU
  for (int i = 0; i < kCount; ++i) pack.item[i] = narrow<S>(values[i]);
  *target = pack;
}

template <Array kArray, class A>
TFR_DEVICE void store(void* array, int64_t first, const A* values) {
  with_packs<kArray>(array, first, [&](auto* packs, int count, int length) {
    TFR_UNROLL_ON_GPU
    for (int k = 0; k < count; ++k) narrow_into(packs + k, values + k * length);
  });
}

// A chunk of channels, copied as raw bytes. Converting to float would round large labels.
struct alignas(16) RawChunk {
  char bytes[kMaxChunk * 8];

  TFR_DEVICE void load(const void* array, int64_t first) {
    with_packs<kChannels>(array, first, [&](auto* packs, int count, int) {
      TFR_UNROLL_ON_GPU
      for (int k = 0; k < count; ++k) {
        const auto pack = packs[k];
        memcpy(bytes + k * sizeof pack, &pack, sizeof pack);
      }
    });
  }

  TFR_DEVICE void store(void* array, int64_t first) const {
    with_packs<kOutput>(array, first, [&](auto* packs, int count, int) {
      TFR_UNROLL_ON_GPU
      for (int k = 0; k < count; ++k) {
        decltype(value_of(packs)) pack;
        memcpy(&pack, bytes + k * sizeof pack, sizeof pack);
        packs[k] = pack;
      }
    });
  }

 private:
  template <class T>
  static T value_of(T*);
};

}  // namespace tfr::cuda
