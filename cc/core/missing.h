// Under `skip_nan`, a NaN loses its weight and the rest are normalised. `V` is one number or a
// vector of them.
#pragma once

#include "cc/core/dtype.h"

namespace tfr {

// Half, less what rounding may take from it.
constexpr float kLeastWeightLeft = 0.5f - 0x1p-18f;

inline namespace TFR_ISA {

template <class V, class A>
TFR_INLINE void add_unless_nan(V value, A weight, V& sum, V& missing) {
  sum += value == value ? value * weight : V{};
  missing += value == value ? V{} : V{} + weight;
}

// With nothing missing it is `sum`, exactly.
template <class V>
TFR_INLINE V mean_of_the_rest(V sum, V missing) {
  const V left = 1 - missing;
  return left < kLeastWeightLeft ? V{} + NAN : sum / left;
}

}  // namespace TFR_ISA
}  // namespace tfr
