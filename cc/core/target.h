// Macros that let one header compile for the GPU, and for the CPU under several instruction sets.
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define TFR_EXPORT
#define TFR_INLINE __device__ __forceinline__
#define TFR_RARE inline __device__ __noinline__
#define TFR_UNROLL _Pragma("unroll")
#define TFR_UNROLL_ON_GPU _Pragma("unroll")
#define TFR_NO_UNROLL _Pragma("unroll 1")
#else
#define TFR_EXPORT __attribute__((visibility("default")))
#define TFR_INLINE inline __attribute__((always_inline))
#define TFR_RARE inline __attribute__((noinline))
#ifdef __clang__
#define TFR_UNROLL
#else
#define TFR_UNROLL _Pragma("GCC unroll 4")
#endif
#define TFR_UNROLL_ON_GPU
#define TFR_NO_UNROLL
#endif

// Inline functions live in one namespace per instruction set. Otherwise the linker could keep the
// AVX-512 copy of a function, and use it in the baseline build.
#ifndef TFR_ISA
#define TFR_ISA baseline
#endif
