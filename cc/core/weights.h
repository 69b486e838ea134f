// Computes the weights of the taps along one axis from a point's fraction. `V` is one number or a
// SIMD vector.
#pragma once

#include "cc/core/plan.h"
#include "cc/core/target.h"

namespace tfr {
inline namespace TFR_ISA {

// The `order`-th derivative of one tap's polynomial at `u`.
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

// The weight of one tap of an Unrolled filter or, if `is_slope`, the weight's derivative. The
// derivative is the one inside the cell, so it is one-sided at a kink.
template <int kTaps, class V, class A>
TFR_INLINE V unrolled_weight(const A* coefficient, int tap, bool is_slope, A scale, V fraction) {
  if constexpr (kTaps == 2) {
    return is_slope ? (tap ? scale : -scale) - V{} : tap ? fraction : 1 - fraction;
  }
  const V weight = polynomial(coefficient, kTaps - 1, is_slope, fraction);
  return is_slope ? weight * scale : weight;
}

// Writes the filter's weights, before any convolution with the rule's stencil. A two-sided rule has
// one extra tap, which comes first.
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
  // At a pixel centre, average with the derivative from the left. The filter is even, so the
  // weights at the end of the left cell are the weights at the start of this cell, reversed.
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

// The final weight of tap `j`, out of `rule.count`: the output of filter_weights, convolved with
// the rule's stencil.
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

// Computes the fill value's weight, from the weight that each axis puts on taps outside the image.
// The result is exactly 0 well inside the image, and exactly the total weight well outside.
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
