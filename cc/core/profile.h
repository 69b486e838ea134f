// A profile is an interpolation kernel as a function of distance. Stretched kernels need this form,
// because their taps are not one unit apart. `V` is one number of type A, or a SIMD vector of them.
#pragma once

#include "cc/core/coordinates.h"
#include "cc/core/weights.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
TFR_INLINE A radius_of(const Filter<A>& profile) {
  return A(profile.taps) / 2;
}

// Returns the kernel's `order`-th derivative at a distance of 0 or more. At a knot it returns the
// right-hand derivative.
template <class V, class A>
TFR_INLINE V profile_at(const Filter<A>& profile, V distance, int order = 0) {
  if (profile.unrolled == Unrolled::kLinear && order == 0) {
#ifdef __CUDACC__
    return fmax(1 - distance, V{});  // a single instruction on the GPU
#else
    return greater(1 - distance, V{});
#endif
  }
  const int lead = (profile.taps - 1) / 2;
  const V place = profile.taps % 2 ? distance + A(0.5) : distance;
  const auto in_cell = [&](int cell) {
    const V fraction = place - A(cell);
    const V weight = polynomial(profile.coefficient[lead - cell], profile.degree, order,
                                fraction - profile.origin);
    return order == 0 && profile.interpolating ? (fraction == 0 ? V{} + A(cell == 0) : weight)
                                               : weight;
  };
  if constexpr (sizeof(V) == sizeof(A)) {
    return place < A(lead + 1) ? in_cell(int(place)) : 0;
  } else {
    V result{};
    for (int cell = lead; cell >= 0; --cell) result = place < A(cell + 1) ? in_cell(cell) : result;
    return result;
  }
}

// A distance within kKinkWidth of one of the kernel's kinks counts as on the kink, because dividing
// by a stretch such as 3 is not exact.
template <class A>
constexpr A kKinkWidth = 8 * kEpsilon<A>;

// Returns the kernel's slope at `q`. At a kink of the triangle kernel it returns the mean of the
// left and right slopes if `two_sided`, and otherwise the right slope.
template <class Math, class V, class A>
TFR_INLINE V profile_slope(const Filter<A>& profile, V q, bool two_sided) {
  const V distance = Math::magnitude(q);
  if (profile.continuity > 0) {
    const V outward = profile_at(profile, distance, 1);
    return q < 0 ? -outward : outward;
  }
  const V half_jump = distance <= kKinkWidth<A>                        ? V{} - 1
                      : Math::magnitude(distance - 1) <= kKinkWidth<A> ? V{} + A(0.5)
                                                                       : V{};
  const V outward = (distance < 1 - kKinkWidth<A> ? V{} - 1 : V{}) - half_jump;
  const V mean = q < 0 ? -outward : outward;
  return two_sided ? mean : mean + half_jump;
}

}  // namespace TFR_ISA
}  // namespace tfr
