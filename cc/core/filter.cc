// The interpolation kernels, each as one polynomial per tap.
#include "cc/core/filter.h"

#include <cmath>
#include <vector>

namespace tfr {
namespace {

using Real = long double;
using Polynomial = std::vector<Real>;
constexpr Real kPi = 3.14159265358979323846264338327950288L;

// p(shift + sign * u), as a polynomial in u.
Polynomial substitute(const Polynomial& p, Real shift, Real sign) {
  Polynomial result(p.size());
  for (int k = int(p.size()) - 1; k >= 0; --k) {
    for (int j = int(p.size()) - 1; j > 0; --j)
      result[j] = result[j] * shift + result[j - 1] * sign;
    result[0] = result[0] * shift + p[k];
  }
  return result;
}

// `pieces` are polynomials in the distance, for 0..1, 1..2 and so on.
template <class A>
Filter<A> piecewise(const std::vector<Polynomial>& pieces, Real divisor, int continuity) {
  const int radius = int(pieces.size());
  Filter<A> filter{};
  filter.taps = 2 * radius;
  filter.degree = int(pieces[0].size()) - 1;
  filter.continuity = continuity;
  filter.max_order = INT32_MAX;
  filter.interpolating = pieces[0][0] == divisor;
  // About the cell's middle a high degree loses fewer digits; about 0 the centres are exact.
  if (filter.degree > 3) filter.origin = 0.5;
  for (int tap = 0; tap < filter.taps; ++tap) {
    const int offset = tap + 1 - radius;
    const Polynomial p = offset <= 0 ? substitute(pieces[-offset], filter.origin - offset, 1)
                                     : substitute(pieces[offset - 1], offset - filter.origin, -1);
    for (int k = 0; k <= filter.degree; ++k) filter.coefficient[tap][k] = A(p[k] / divisor);
  }
  return filter;
}

template <class A>
Filter<A> unrolled(Unrolled form, Filter<A> filter) {
  filter.unrolled = form;
  return filter;
}

template <class A>
Filter<A> one_pixel(Rounding rounding) {
  Filter<A> filter{};
  filter.taps = 1;
  filter.max_order = INT32_MAX;
  filter.interpolating = true;
  filter.rounding = rounding;
  filter.coefficient[0][0] = 1;
  return filter;
}

// Keys, "Cubic convolution interpolation for digital image processing", 1981.
template <class A>
Filter<A> keys(Real a) {
  return unrolled(Unrolled::kCubic,
                  piecewise<A>({{1, 0, -(a + 3), a + 2}, {-4 * a, 8 * a, -5 * a, a}}, 1, 1));
}

Real lanczos_weight(int lobes, int tap, Real fraction) {
  const auto raw = [&](int t) {
    const Real angle = kPi * (fraction - (t + 1 - lobes));
    return std::sin(angle) * std::sin(angle / lobes) / (angle * angle);
  };
  Real total = 0;
  for (int t = 0; t < 2 * lobes; ++t) total += raw(t);
  return raw(tap) / total;
}

// The normalised weights are analytic within a cell, so their Chebyshev series reaches rounding
// error in a few terms. No kernel then needs a sine, a division or a special case near zero.
template <class A>
Filter<A> lanczos(int lobes) {
  constexpr int kNodes = 32;
  Filter<A> filter{};
  filter.taps = 2 * lobes;
  filter.degree = sizeof(A) == 4 ? 14 : kMaxDegree;
  filter.continuity = 1;
  filter.max_order = 3;
  filter.interpolating = true;
  filter.origin = 0.5;
  for (int tap = 0; tap < filter.taps; ++tap) {
    Polynomial series(filter.degree + 1);
    for (int node = 0; node < kNodes; ++node) {
      const Real angle = kPi * (node + 0.5L) / kNodes;
      const Real weight = lanczos_weight(lobes, tap, (1 + std::cos(angle)) / 2);
      for (int n = 0; n <= filter.degree; ++n) {
        series[n] += weight * std::cos(n * angle) * (n ? 2 : 1) / kNodes;
      }
    }
    // T[n + 1](2u) = 4u T[n](2u) - T[n - 1](2u), starting from T[-1] = T[1].
    Polynomial sum(series.size()), current(series.size()), previous(series.size());
    current[0] = 1;
    previous[1] = 2;
    for (const Real term : series) {
      for (int k = 0; k <= filter.degree; ++k) {
        sum[k] += term * current[k];
        previous[k] = (k ? 4 * current[k - 1] : 0) - previous[k];
      }
      current.swap(previous);
    }
    for (int k = 0; k <= filter.degree; ++k) filter.coefficient[tap][k] = A(sum[k]);
  }
  return filter;
}

template <class A>
Filter<A> formula(TfrInterpolation interpolation) {
  switch (interpolation) {
    case kTfrNearest: return one_pixel<A>(Rounding::kToEven);
    case kTfrNearestAway: return one_pixel<A>(Rounding::kAway);
    case kTfrLinear: return unrolled(Unrolled::kLinear, piecewise<A>({{1, -1}}, 1, 0));
    case kTfrCubic: return keys<A>(-0.5);
    case kTfrCubicSharp: return keys<A>(-0.75);
    case kTfrBspline:
      return unrolled(Unrolled::kCubic, piecewise<A>({{4, 0, -6, 3}, {8, -12, 6, -1}}, 6, 2));
    case kTfrQuintic:  // Bernstein and Gruen, "Resampling images in Fourier domain", 2014
      return piecewise<A>({{24, 0, 0, -190, 276, -110},
                           {-276, 1110, -1680, 1205, -414, 55},
                           {972, -2034, 1680, -685, 138, -11}},
                          24, 1);
    case kTfrLanczos3: return lanczos<A>(3);
    case kTfrLanczos5: return lanczos<A>(5);
  }
  __builtin_unreachable();
}

}  // namespace

template <class A>
const Filter<A>& filter_for(TfrInterpolation interpolation) {
  static const std::vector<Filter<A>> filters = [] {
    std::vector<Filter<A>> all;
    for (int i = 0; i < TfrNames<TfrInterpolation>::kCount; ++i)
      all.push_back(formula<A>(TfrInterpolation(i)));
    return all;
  }();
  return filters[interpolation];
}

template const Filter<float>& filter_for(TfrInterpolation);
template const Filter<double>& filter_for(TfrInterpolation);

}  // namespace tfr
