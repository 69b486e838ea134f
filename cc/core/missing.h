// Under `skip_nan`, a NaN loses its weight and the rest are normalised. A sample is the quotient of
// two sums over the pixels that are not NaN: of their weighted values, and of their weights. `V` is
// one number or a vector of them.
#pragma once

#include "cc/core/coordinates.h"

namespace tfr {

// How a pixel is read: as it is, with zero for NaN, or as zero for NaN and one otherwise.
enum class Part { kWhole, kValues, kWeights };

inline namespace TFR_ISA {

// The least weight that a sample needs. It allows for what rounding may take from `min_valid`, and
// is positive, since a sample with no weight at all is NaN.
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

// Weights that sum to one but for rounding divide nothing, so that a sample with no NaN near it is
// the plain sample.
template <class V, class A>
TFR_INLINE V mean_of_the_rest(V values, V weights, A least_weight) {
  const auto is_whole = (weights > 1 - 8 * kEpsilon<A>)&(weights < 1 + 8 * kEpsilon<A>);
  return weights < least_weight ? V{} + NAN : is_whole ? values : values / weights;
}

}  // namespace TFR_ISA
}  // namespace tfr
