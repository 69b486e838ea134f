// The CPU's version of cc/cuda/device/platform.h, for emulating the kernels. The constants `K` are
// variables here, so that one compilation serves every variant.
#pragma once

#include <cassert>
#include <cstddef>
#include <type_traits>

#include "cc/cuda/constants.h"

#define TFR_DEVICE inline
#define TFR_ASSERT(condition) assert(condition)
#define TFR_FIXED(expression, otherwise) (otherwise)
#define __shared__ static

namespace tfr::cuda {

struct Place {
  unsigned x;
};
inline thread_local Place threadIdx;
inline Place blockIdx;
inline Constants K;
inline const void* emulated_table;

template <class T>
const T& table() {
  return *static_cast<const T*>(emulated_table);
}

void __syncthreads();
// Emulates a CUDA shuffle, which exchanges values between threads. A thread's n-th call stores
// `value`, and returns the array of the values that the block's threads pass to their n-th calls.
const double* share_with_block(double value);

template <class A>
A group_sum(A value, int lanes) {
  if (lanes == 1) return value;
  assert(lanes <= 32);
  const double* all = share_with_block(value);
  if (threadIdx.x % lanes) return A(NAN);
  for (int lane = 1; lane < lanes; ++lane) value += A(all[threadIdx.x + lane]);
  return value;
}

template <class T, class F>
T update_atomically(T* address, F f) {
  T old, updated;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do updated = f(old);
  while (!__atomic_compare_exchange(address, &old, &updated, true, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED));
  return old;
}
template <class T>
T atomicAdd(T* address, T value) {
  if constexpr (std::is_integral_v<T>) {
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
  } else {
    return update_atomically(address, [&](T old) { return old + value; });
  }
}
template <class T>
T atomicMax(T* address, T value) {
  return update_atomically(address, [&](T old) { return greater(old, value); });
}
inline uint32_t atomicOr(uint32_t* address, uint32_t bits) {
  return __atomic_fetch_or(address, bits, __ATOMIC_RELAXED);
}

inline void raise_to_block_max(int32_t* shared, int32_t value) { atomicMax(shared, value); }

inline void atomic_add_four(float* sums, const float* terms) {
  assert(reinterpret_cast<uintptr_t>(sums) % 16 == 0);
  for (int k = 0; k < 4; ++k) atomicAdd(sums + k, terms[k]);
}

inline uint32_t peek(const uint32_t* word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
inline uint32_t high_product(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline uint64_t high_product(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }
inline int32_t truncate(double value) { return fabs(value) < INT32_MAX ? int32_t(value) : 0; }
inline int32_t round_to_int(float value) { return int32_t(rintf(value)); }

}  // namespace tfr::cuda
