// What lets one header serve the host, at several instruction sets, and the GPU.
#pragma once

#include <stdint.h>

#define TFR_EXPORT __attribute__((visibility("default")))

#ifdef __CUDACC__
#define TFR_INLINE __host__ __device__ __forceinline__
#define TFR_RARE inline __host__ __device__ __noinline__
#else
#define TFR_INLINE inline __attribute__((always_inline))
#define TFR_RARE inline __attribute__((noinline))
#endif

#if defined(__CUDA_ARCH__)
#define TFR_UNROLL _Pragma("unroll")
#define TFR_NO_UNROLL _Pragma("unroll 1")
#elif defined(__CUDACC__) || defined(__clang__)
#define TFR_UNROLL
#define TFR_NO_UNROLL
#else
#define TFR_UNROLL _Pragma("GCC unroll 4")
#define TFR_NO_UNROLL
#endif

// Inline functions live in a namespace per instruction set. Otherwise the linker could keep an
// AVX-512 copy of one and hand it to the baseline build.
#ifndef TFR_ISA
#define TFR_ISA baseline
#endif
