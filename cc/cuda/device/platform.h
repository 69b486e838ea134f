// Every CUDA feature that the kernels use. cc/check/emulation.h defines the same names for the CPU.
#pragma once

#include "cc/cuda/constants.h"

#ifdef __CUDACC__

#define TFR_DEVICE __device__ __forceinline__
#define TFR_ASSERT(condition)
// Wraps an expression of K that must be a constant, such as an array's size or a template argument.
// The emulation knows K only at run time, so it uses `otherwise` instead.
#define TFR_FIXED(expression, otherwise) (expression)
// Qualifies a kernel parameter so that taking its address does not make a copy for each thread.
#if __CUDA_ARCH__ < 700
#define TFR_PARAMETER const
#else
#define TFR_PARAMETER const __grid_constant__
#endif

namespace tfr::cuda {

// The source that compile.cc generates defines TFR_CONSTANTS and TFR_TABLE.
__device__ constexpr Constants K = {TFR_CONSTANTS};
alignas(8) __device__ constexpr uint32_t kTable[] = {TFR_TABLE};

template <class T>
TFR_DEVICE const T& table() {
  return *reinterpret_cast<const T*>(kTable);
}

TFR_DEVICE uint32_t high_product(uint32_t a, uint32_t b) { return __umulhi(a, b); }
TFR_DEVICE uint64_t high_product(uint64_t a, uint64_t b) { return __umul64hi(a, b); }
// truncate and round_to_int accept any value, but their result is meaningless if the value does not
// fit in an int32.
TFR_DEVICE int32_t truncate(float value) { return __float2int_rz(value); }
TFR_DEVICE int32_t truncate(double value) { return __double2int_rz(value); }
TFR_DEVICE int32_t round_to_int(float value) { return __float2int_rn(value); }

// Sums `value` over each aligned group of `lanes` threads. Only the group's first thread may use
// the result. Every thread must call this function.
template <class A>
TFR_DEVICE A group_sum(A value, int lanes) {
  for (int step = lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

// Sets a shared variable to the maximum of itself and every thread's `value`. Every thread must
// call this function.
TFR_DEVICE void raise_to_block_max(int32_t* shared, int32_t value) {
#if __CUDA_ARCH__ >= 800
  value = __reduce_max_sync(~0u, value);
#else
  for (int step = 16; step > 0; step /= 2) value = max(value, __shfl_xor_sync(~0u, value, step));
#endif
  if (threadIdx.x % 32 == 0) atomicMax(shared, value);
}

// `sums` must be aligned to 16 bytes.
TFR_DEVICE void atomic_add_four(float* sums, const float* terms) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
  asm volatile(
      "red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(sums)),
      "f"(terms[0]), "f"(terms[1]), "f"(terms[2]), "f"(terms[3]));
#else
  for (int k = 0; k < 4; ++k) atomicAdd(sums + k, terms[k]);
#endif
}

// Reads a word that other threads may be increasing. The result may be out of date.
TFR_DEVICE uint32_t peek(const uint32_t* word) { return __ldcg(word); }

}  // namespace tfr::cuda
#endif
