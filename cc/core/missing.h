// The arithmetic of `skip_nan`: NaN pixels lose their weight, and the other weights are normalised.
// A sample is the quotient of two sums over the pixels that are not NaN: the sum of their weighted
// values, and the sum of their weights. `V` is one number or a SIMD vector of numbers.
#pragma once

#include "cc/core/coordinates.h"

namespace tfr {

// How a pixel is read. kWhole leaves it unchanged, kValues turns NaN into zero, and kWeights gives
// zero for NaN and one for anything else.
enum class Part { kWhole, kValues, kWeights };

inline namespace TFR_ISA {

// Returns the least weight that a sample needs on valid pixels. The result is slightly under
// `min_valid`, to allow for rounding. It is always positive, because a sample with no weight is
// NaN.
TFR_INLINE float least_weight_for(double min_valid) {
  return greater(float(min_valid * (1 - 0x1p-17)), 0x1p-126f);
}

template <class V>
TFR_INLINE V part_of(V value, Part part) {
  if (part == Part::kWhole) return value;
  return value == value ? (part == Part::kValues ? value : V{} + 1) : V{};
}

template <class V, class W>
TFR_INLINE void add_unless_nan(V value, W weight, V& values, V& weights) {
  values += part_of(value, Part::kValues) * weight;
  weights += part_of(value, Part::kWeights) * weight;
}

// Returns values / weights, or NaN if too little weight is left. The division is skipped if the
// weights sum to one within rounding, so that a sample with no NaN nearby equals the plain sample.
template <class V, class A>
TFR_INLINE V mean_of_the_rest(V values, V weights, A least_weight) {
  const auto is_whole = (weights > 1 - 8 * kEpsilon<A>)&(weights < 1 + 8 * kEpsilon<A>);
  return weights < least_weight ? V{} + NAN : is_whole ? values : values / weights;
}

}  // namespace TFR_ISA
}  // namespace tfr
