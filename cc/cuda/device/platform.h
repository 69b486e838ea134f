// All that the kernels use of CUDA. A host that emulates them defines the same names first.
#pragma once

#include "cc/cuda/constants.h"

#ifdef __CUDACC__

#define TFR_DEVICE __device__ __forceinline__
#define TFR_ASSERT(condition)
// For an array's size or a template's argument. The emulation learns K at run time, so it takes
// `otherwise`.
#define TFR_FIXED(expression, otherwise) (expression)
// A parameter whose address may be taken without a copy per thread.
#if __CUDA_ARCH__ < 700
#define TFR_PARAMETER const
#else
#define TFR_PARAMETER const __grid_constant__
#endif

namespace tfr::cuda {

// nvrtc.cc defines the two lists.
__device__ constexpr Constants K = {TFR_CONSTANTS};
alignas(8) __device__ constexpr uint32_t kTable[] = {TFR_TABLE};

template <class T>
TFR_DEVICE const T& table() {
  return *reinterpret_cast<const T*>(kTable);
}

TFR_DEVICE uint32_t high_product(uint32_t a, uint32_t b) { return __umulhi(a, b); }
TFR_DEVICE uint64_t high_product(uint64_t a, uint64_t b) { return __umul64hi(a, b); }
// Any value may be given, but the result means nothing if it is out of range.
TFR_DEVICE int32_t truncate(float value) { return __float2int_rz(value); }
TFR_DEVICE int32_t truncate(double value) { return __double2int_rz(value); }
TFR_DEVICE int32_t round_to_int(float value) { return __float2int_rn(value); }

// Gives the first of each aligned group of `lanes` threads their sum. Every thread must call it.
template <class A>
TFR_DEVICE A group_sum(A value, int lanes) {
  for (int step = lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

// Raises a shared variable to the block's largest value. Every thread must call it.
TFR_DEVICE void raise_to_block_max(int32_t* shared, int32_t value) {
#if __CUDA_ARCH__ >= 800
  value = __reduce_max_sync(~0u, value);
#else
  for (int step = 16; step > 0; step /= 2) value = max(value, __shfl_xor_sync(~0u, value, step));
#endif
  if (threadIdx.x % 32 == 0) atomicMax(shared, value);
}

// `sums` is aligned to 16 bytes.
TFR_DEVICE void atomic_add_four(float* sums, const float* terms) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
  asm volatile(
      "red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(sums)),
      "f"(terms[0]), "f"(terms[1]), "f"(terms[2]), "f"(terms[3]));
#else
  for (int k = 0; k < 4; ++k) atomicAdd(sums + k, terms[k]);
#endif
}

// A value that other threads may be raising, and may be stale.
TFR_DEVICE uint32_t peek(const uint32_t* word) { return __ldcg(word); }

}  // namespace tfr::cuda
#endif
