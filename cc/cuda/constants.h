// What a kernel is compiled for. Device code reads it as `K`. It holds options and never sizes,
// since each new value costs a compilation. A kernel leaves the fields that it ignores at zero.
#pragma once

#include "cc/core/dtype.h"

namespace tfr::cuda {

constexpr int kThreads = 256;  // in every block
constexpr int kMaxChunk = 8;
constexpr int kMaxPoints = 4;
constexpr int kMaxBoxCapacity = 11 << 10;
// Enough threads to occupy the largest GPUs. It is no property of the one at hand, so that sums are
// taken in the same order on all of them.
constexpr int64_t kEnoughThreads = 1 << 18;

// A Rule, but for its scale and its stencil.
struct Window {
  int32_t order, two_sided, radius, lead, count, total;
};

struct AxisConstants {
  int32_t fill_mode, reflects_ties, bounded;
  int32_t inner_begin;  // the least cell of an inner point
  Window window[2];
};

// Every field is an int32_t, so that the struct can be written as a list of numbers.
struct Constants {
  int32_t sums_in_double;  // the kernel's type A is double
  int32_t wide_indices;    // its type I has 64 bits
  int32_t dtype, output_dtype;

  // From the Plan.
  int32_t rank, unrolled, copies_pixels, copies_centres, antialiases, votes, skips_nan;
  int32_t kind, warp_dtype, normalised, reversed, shared, in_double, sees_behind;
  int32_t fills;                      // 0, 1, 2, or 3 for one per channel
  int32_t indexed;                    // there is an image index
  int32_t arrangement, weight_dtype;  // see sums.h
  AxisConstants axis[3];
  int32_t longest_window;

  // How the work is divided.
  int32_t channels;                // or 0, if they are counted at run time
  int32_t lanes;                   // threads that share a point: 1, 2, 4... 32; 0 for a Team
  int32_t chunk;                   // channels that a lane holds at a time
  int32_t pack;                    // channels that move with one instruction
  int32_t output_pack, warp_pack;  // the same for the output, and for coordinates
  int32_t points;                  // per thread
  // How many axes, from x on, have their loops over taps unrolled.
  int32_t unrolled_inner, unrolled_general;

  int32_t in_fixed_point;                       // see sink.h
  int32_t follows_census, rounds_without_bias;  // see piles.h
  int32_t box_capacity, box_pack;               // see tiles.h
  int32_t transposed, weighs_taps, long_sums;   // see resize.h
};

// Divides by a multiplication: Granlund and Montgomery, "Division by invariant integers using
// multiplication", 1994, figure 4.1. A dividend's top bit must be clear.
struct Divisor {
  uint64_t value, multiplier64;
  uint32_t multiplier32, shift;
};

#ifndef __CUDACC__
// The most elements that one instruction can move in these arrays, if every run is `count` long.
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
