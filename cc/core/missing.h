// Under `skip_nan`, a NaN loses its weight and the rest are normalised. `V` is one number or a
// vector of them.
#pragma once

#include "cc/core/dtype.h"

namespace tfr {

// Half, less what rounding may take from it.
constexpr float kLeastWeightLeft = 0.5f - 0x1p-18f;

// A pixel as it is, with zero for NaN, or as one for NaN and otherwise zero.
enum class Part { kWhole, kPresent, kMissing };

inline namespace TFR_ISA {

template <class V>
TFR_INLINE V part_of(V value, Part part) {
  if (part == Part::kWhole) return value;
  return part == Part::kPresent ? (value == value ? value : V{}) : (value == value ? V{} : V{} + 1);
}

template <class V, class A>
TFR_INLINE void add_unless_nan(V value, A weight, V& sum, V& missing) {
  sum += part_of(value, Part::kPresent) * weight,
      missing += part_of(value, Part::kMissing) * weight;
}

// With nothing missing it is `sum`, exactly.
template <class V>
TFR_INLINE V mean_of_the_rest(V sum, V missing) {
  const V left = 1 - missing;
  return left < kLeastWeightLeft ? V{} + NAN : sum / left;
}

}  // namespace TFR_ISA
}  // namespace tfr
