// The compile-time constants of a kernel, which device code reads as `K`. They hold options and
// never sizes, because each distinct value costs a compilation. The launcher leaves at zero the
// fields that a kernel ignores.
#pragma once

#include "cc/core/dtype.h"

namespace tfr::cuda {

constexpr int kThreads = 256;  // threads in every block
constexpr int kMaxChunk = 8;
constexpr int kMaxPoints = 4;
constexpr int kMaxBoxCapacity = 11 << 10;
// Enough threads to occupy the largest GPUs. The number does not depend on the GPU in use, so that
// sums are taken in the same order on every GPU.
constexpr int64_t kEnoughThreads = 1 << 18;

// The fields of a Rule (cc/core/plan.h), without its scale and its stencil.
struct Window {
  int32_t order, two_sided, radius, lead, count, total;
};

struct AxisConstants {
  int32_t fill_mode, reflects_ties, bounded;
  int32_t inner_begin;  // the least cell at which all of a point's taps are in the image
  Window window[2];
};

// Every field is an int32_t, so that the struct can be written as a list of numbers.
struct Constants {
  int32_t sums_in_double;  // the kernel's type A is double
  int32_t wide_indices;    // the kernel's index type I has 64 bits
  int32_t dtype, output_dtype;

  // These fields describe the problem. Most are copied from the Plan.
  int32_t rank, unrolled, copies_pixels, copies_centres, antialiases, votes, skips_nan;
  int32_t kind, warp_dtype, normalised, reversed, shared, in_double, sees_behind;
  int32_t fills;                      // fill values: 0, 1, 2, or 3 for one per channel
  int32_t indexed;                    // there is an image index
  int32_t arrangement, weight_dtype;  // see sums.h
  AxisConstants axis[3];
  int32_t longest_window;

  // These fields say how the work is divided among threads.
  int32_t channels;                // 0 if the number of channels is given at run time
  int32_t lanes;                   // threads that share a point: 1, 2, 4... 32; 0 for a Team
  int32_t chunk;                   // channels that a lane holds at a time
  int32_t pack;                    // channels that move with one instruction
  int32_t output_pack, warp_pack;  // as `pack`, for the output and for coordinates
  int32_t points;                  // points per thread
  // The number of axes, from x on, whose loops over taps are unrolled: for points whose taps are
  // all in the image (InnerTaps), and for other points (GeneralTaps).
  int32_t unrolled_inner, unrolled_general;

  int32_t in_fixed_point;                       // see sink.h
  int32_t follows_census, rounds_without_bias;  // see piles.h
  int32_t box_capacity, box_pack;               // see tiles.h
  int32_t transposed, weighs_taps, long_sums;   // see resize.h
};

// A divisor, prepared so that a kernel can divide by multiplying, as in Granlund and Montgomery,
// "Division by invariant integers using multiplication", 1994, figure 4.1. A dividend's top bit
// must be clear.
struct Divisor {
  uint64_t value, multiplier64;
  uint32_t multiplier32, shift;
};

#ifndef __CUDACC__
// Returns the most elements that one instruction can load or store, given the arrays' alignment and
// that they are accessed in runs of `count` elements.
inline int pack_for(int64_t count, TfrDtype dtype, const void* array, const void* other = nullptr) {
  const uint64_t bits =
      uint64_t(count) * bytes_of(dtype) | 16 | uintptr_t(array) | uintptr_t(other);
  return greater(lesser(int(bits & -bits) / bytes_of(dtype), kMaxChunk), 1);
}

inline int ceil_log2(int64_t n) { return n > 1 ? 64 - __builtin_clzll(n - 1) : 0; }

inline Divisor divisor_of(int64_t positive) {
  const uint64_t value = positive;
  const uint32_t shift = ceil_log2(positive);
  const uint64_t below = uint64_t((__uint128_t((uint64_t{1} << shift) - value) << 64) / value);
  return {value, below + 1, uint32_t(below >> 32) + 1, shift};
}
#endif

}  // namespace tfr::cuda
