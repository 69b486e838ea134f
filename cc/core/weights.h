// Computes the taps' weights along one axis from a coordinate's fraction. `V` is one number or a
// SIMD vector of numbers.
#pragma once

#include "cc/core/plan.h"
#include "cc/core/target.h"

namespace tfr {
inline namespace TFR_ISA {

// Returns the `order`-th derivative of one tap's polynomial at `u`.
template <class V, class A>
TFR_INLINE V polynomial(const A* coefficient, int degree, int order, V u) {
  const auto term = [&](int k) {
    A factor = 1;
    for (int m = 0; m < order; ++m) factor *= A(k - m);
    return factor * coefficient[k];
  };
  if (order > degree) return V{};
  V sum = term(degree) - V{};
  TFR_UNROLL
  for (int k = degree - 1; k >= order; --k) sum = sum * u + term(k);
  return sum;
}

// Returns the weight of one tap of an Unrolled filter, or with `is_slope` the weight's derivative
// within the cell.
template <int kTaps, class V, class A>
TFR_INLINE V unrolled_weight(const A* coefficient, int tap, bool is_slope, A scale, V fraction) {
  if constexpr (kTaps == 2) {
    return is_slope ? (tap ? scale : -scale) - V{} : tap ? fraction : 1 - fraction;
  }
  const V weight = polynomial(coefficient, kTaps - 1, is_slope, fraction);
  return is_slope ? weight * scale : weight;
}

// Writes the filter's weights, before any smoothing stencil is applied. A two-sided rule has one
// extra tap, which comes first.
template <class V, class A>
TFR_INLINE void filter_weights(const Filter<A>& filter, const Rule<A>& rule, V fraction,
                               V* weight) {
  V* own = weight + rule.two_sided;
  const bool exact_centre = rule.order == 0 && filter.interpolating;
  TFR_UNROLL_ON_GPU
  for (int tap = 0; tap < filter.taps; ++tap) {
    V w = polynomial(filter.coefficient[tap], filter.degree, rule.order, fraction - filter.origin);
    if (exact_centre) w = fraction == 0 ? V{} + A(tap == (filter.taps - 1) / 2) : w;
    own[tap] = w * rule.scale;
  }
  if (!rule.two_sided) return;
  weight[0] = V{};
  // At a pixel centre, average the left and right derivatives. The filter is even, so the left
  // cell's weights at its end mirror this cell's weights at its start.
  const A sign = rule.order % 2 ? -1 : 1;
  TFR_UNROLL_ON_GPU
  for (int low = 0; low <= filter.taps / 2; ++low) {
    const int high = filter.taps - low;
    const V mean = (weight[low] + sign * weight[high]) * A(0.5);
    const V mirrored = fraction == 0 ? sign * mean : weight[high];
    weight[low] = fraction == 0 ? mean : weight[low];
    weight[high] = mirrored;
  }
}

// Returns the final weight of tap `j` of `rule.count`, by applying the rule's stencil to the output
// of filter_weights.
template <class V, class A>
TFR_INLINE V tap_weight(const Rule<A>& rule, const V* weight, int j) {
  if (rule.radius == 0) return weight[j];
  const int taps = rule.count - 2 * rule.radius;
  V sum{};
  for (int tap = j > 2 * rule.radius ? j - 2 * rule.radius : 0; tap < taps && tap <= j; ++tap) {
    sum += weight[tap] * rule.stencil[j - tap];
  }
  return sum;
}

// Combines each axis's weight on taps outside the image into the fill value's weight. The result is
// exactly 0 for a point well inside the image, and exactly the sum of all the weights for a point
// well outside.
template <class V, class A>
struct FillShare {
  V outside{};
  A total = 1;

  TFR_INLINE void include(V axis_outside, A axis_total) {
    const V mixed = outside * axis_total + (total - outside) * axis_outside;
    total *= axis_total;
    outside = axis_outside == axis_total ? V{} + total : mixed;
  }
};

}  // namespace TFR_ISA
}  // namespace tfr
