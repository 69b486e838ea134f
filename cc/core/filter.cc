// Builds each interpolation kernel as a Filter, which holds one polynomial per tap.
//
// Piecewise polynomial kernels are exact. Lanczos and Gaussian kernels are fitted by Chebyshev
// series. Coefficients are computed in long double on first use, and kept in tables.
#include "cc/core/filter.h"

#include <cmath>
#include <vector>

namespace tfr {
namespace {

using Real = long double;
using Polynomial = std::vector<Real>;
constexpr Real kPi = 3.14159265358979323846264338327950288L;

// Returns p(shift + sign * u), as a polynomial in u.
Polynomial substitute(const Polynomial& p, Real shift, Real sign) {
  Polynomial result(p.size());
  for (int k = int(p.size()) - 1; k >= 0; --k) {
    for (int j = int(p.size()) - 1; j > 0; --j)
      result[j] = result[j] * shift + result[j - 1] * sign;
    result[0] = result[0] * shift + p[k];
  }
  return result;
}

// Builds the Filter of a piecewise polynomial kernel. `pieces` gives the kernel, times `divisor`,
// as polynomials in the distance: one for distances 0 to 1, one for 1 to 2, and so on.
template <class A>
Filter<A> piecewise(const std::vector<Polynomial>& pieces, Real divisor, int continuity) {
  const int radius = int(pieces.size());
  Filter<A> filter{};
  filter.taps = 2 * radius;
  filter.degree = int(pieces[0].size()) - 1;
  filter.continuity = continuity;
  filter.max_order = INT32_MAX;
  filter.interpolating = pieces[0][0] == divisor;
  // A polynomial of high degree loses fewer digits when expanded about the cell's middle. Low
  // degrees are expanded about 0, which makes the weights exact at pixel centres.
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

// Builds the cubic kernel of Keys, "Cubic convolution interpolation for digital image processing",
// 1981.
template <class A>
Filter<A> keys(Real a) {
  return unrolled(Unrolled::kCubic,
                  piecewise<A>({{1, 0, -(a + 3), a + 2}, {-4 * a, 8 * a, -5 * a, a}}, 1, 1));
}

// Builds a B-spline from its formula in truncated powers. The polynomials are expanded about 0, so
// that the weights which vanish at a knot are exactly zero.
template <class A>
Filter<A> bspline(int degree) {
  Filter<A> filter{};
  filter.taps = degree + 1;
  filter.degree = degree;
  filter.continuity = degree - 1;
  filter.max_order = INT32_MAX;
  filter.rounding = filter.taps % 2 ? Rounding::kCentred : Rounding::kNone;
  Polynomial power(degree + 1);
  power[degree] = 1;
  for (int tap = 0; tap <= degree; ++tap) {
    Polynomial sum(degree + 1);
    Real binomial = 1;
    for (int j = 0; j <= degree - tap; ++j) {
      const Polynomial term = substitute(power, degree - tap - j, 1);
      for (int k = 0; k <= degree; ++k) sum[k] += binomial * term[k];
      binomial = binomial * (j - degree - 1) / (j + 1);
    }
    for (int k = 0; k <= degree; ++k)
      filter.coefficient[tap][k] = A(sum[k] / std::round(std::tgamma(Real(degree + 1))));
  }
  return filter;
}

// Fits a kernel that is analytic within each cell by a Chebyshev series, which reaches rounding
// error in a few terms. Sampling then needs no sine, no division and no special case near zero.
template <class A, class Kernel>
Filter<A> analytic(int taps, bool interpolating, bool normalised, Kernel kernel) {
  constexpr int kNodes = 32;
  const auto weight_of = [&](int tap, Real fraction) {
    const auto raw = [&](int t) { return kernel(fraction - (t + 1 - taps / Real(2))); };
    Real total = 0;
    for (int t = 0; t < taps; ++t) total += raw(t);
    return normalised ? raw(tap) / total : raw(tap);
  };
  Filter<A> filter{};
  filter.taps = taps;
  filter.degree = sizeof(A) == 4 ? 14 : kMaxDegree;
  filter.continuity = 1;
  filter.max_order = 3;
  filter.interpolating = interpolating;
  filter.origin = 0.5;
  for (int tap = 0; tap < filter.taps; ++tap) {
    Polynomial series(filter.degree + 1);
    for (int node = 0; node < kNodes; ++node) {
      const Real angle = kPi * (node + 0.5L) / kNodes;
      const Real weight = weight_of(tap, (1 + std::cos(angle)) / 2);
      for (int n = 0; n <= filter.degree; ++n) {
        series[n] += weight * std::cos(n * angle) * (n ? 2 : 1) / kNodes;
      }
    }
    // Convert the series to powers of u, by the Chebyshev recurrence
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
Filter<A> lanczos(int lobes, bool normalised) {
  return analytic<A>(2 * lobes, true, normalised, [=](Real distance) {
    const Real angle = kPi * distance;
    return std::sin(angle) * std::sin(angle / lobes) / (angle * angle) * (normalised ? 1 : lobes);
  });
}

// The kernels that only resizes have, as TensorFlow defines them.
template <class A>
Filter<A> formula(TfrProfile profile) {
  if (profile == kTfrGaussian)
    return analytic<A>(3, false, false,
                       [](Real distance) { return std::exp(-2 * distance * distance); });
  // Mitchell and Netravali, "Reconstruction filters in computer graphics", 1988, with B = C = 1/3.
  if (profile == kTfrMitchell) return piecewise<A>({{16, 0, -36, 21}, {32, -60, 36, -7}}, 18, 1);
  return one_pixel<A>(Rounding::kToEven);
}

template <class A>
Filter<A> formula(TfrInterpolation interpolation, bool normalised) {
  switch (interpolation) {
    case kTfrNearest: return one_pixel<A>(Rounding::kToEven);
    case kTfrNearestAway: return one_pixel<A>(Rounding::kAway);
    case kTfrMajority:
    case kTfrLinear: return unrolled(Unrolled::kLinear, piecewise<A>({{1, -1}}, 1, 0));
    case kTfrCubic: return keys<A>(-0.5);
    case kTfrCubicSharp: return keys<A>(-0.75);
    case kTfrBspline: return unrolled(Unrolled::kCubic, bspline<A>(3));
    case kTfrBspline2: return bspline<A>(2);
    case kTfrBspline4: return bspline<A>(4);
    case kTfrBspline5: return bspline<A>(5);
    case kTfrQuintic:  // Bernstein and Gruen, "Resampling images in Fourier domain", 2014
      return piecewise<A>({{24, 0, 0, -190, 276, -110},
                           {-276, 1110, -1680, 1205, -414, 55},
                           {972, -2034, 1680, -685, 138, -11}},
                          24, 1);
    case kTfrLanczos3: return lanczos<A>(3, normalised);
    case kTfrLanczos5: return lanczos<A>(5, normalised);
  }
  __builtin_unreachable();
}

template <class Enum, class Formula>
auto table_of(Formula formula) {
  std::vector<decltype(formula(Enum{}))> table(TfrNames<Enum>::kCount);
  for (size_t i = 0; i < table.size(); ++i) table[i] = formula(Enum(i));
  return table;
}

}  // namespace

template <class A>
const Filter<A>& filter_for(TfrInterpolation interpolation) {
  static const auto filters =
      table_of<TfrInterpolation>([](auto i) { return formula<A>(i, true); });
  return filters[interpolation];
}

template <class A>
const Filter<A>& profile_for(TfrInterpolation interpolation, TfrProfile profile) {
  static const auto own = table_of<TfrInterpolation>([](auto i) { return formula<A>(i, false); });
  static const auto others = table_of<TfrProfile>([](auto p) { return formula<A>(p); });
  return profile == kTfrOwnProfile ? own[interpolation] : others[profile];
}

template const Filter<float>& filter_for(TfrInterpolation);
template const Filter<double>& filter_for(TfrInterpolation);
template const Filter<float>& profile_for(TfrInterpolation, TfrProfile);
template const Filter<double>& profile_for(TfrInterpolation, TfrProfile);

}  // namespace tfr
