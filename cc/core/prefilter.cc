// Computes the prefilter's weights, by inverting the blur that a B-spline applies to its
// coefficients.

#include "cc/core/prefilter.h"

#include <algorithm>
#include <array>
#include <limits>

#include "cc/core/profile.h"

namespace tfr {
namespace {

constexpr int kReach = kMaxPrefilterRadius + 16;
using Weights = std::array<double, kReach>;  // indexed by the distance from the centre

// Solves blur * weights = impulse, where * is convolution. The blur's middle weight exceeds the sum
// of its other weights, so Gauss-Seidel iteration converges.
Weights inverse_of(const Filter<double>& spline) {
  const double blur[] = {profile_at(spline, 0.0), profile_at(spline, 1.0), profile_at(spline, 2.0)};
  Weights weights{};
  for (int sweep = 0; sweep < 400; ++sweep) {
    for (int k = 0; k + 2 < kReach; ++k) {
      double rest = k == 0;
      for (int d = 1; d <= 2; ++d) rest -= blur[d] * (weights[std::abs(k - d)] + weights[k + d]);
      weights[k] = rest / blur[0];
    }
  }
  return weights;
}

}  // namespace

template <class A>
PrefilterPlan<A> make_prefilter_plan(const TfrPrefilterProblem& p) {
  static const auto inverses = [] {
    std::array<Weights, 4> all;
    const TfrInterpolation splines[] = {kTfrBspline2, kTfrBspline, kTfrBspline4, kTfrBspline5};
    for (int k = 0; k < 4; ++k) all[k] = inverse_of(filter_for<double>(splines[k]));
    return all;
  }();
  const Weights& weights = inverses[p.degree - 2];
  PrefilterPlan<A> plan{p.outer, p.size, p.inner, p.fill_mode, period_of(p.fill_mode, p.size),
                        false,   0,      {}};
  plan.reweighs_ends = p.transposed && p.fill_mode == kTfrMirror;
  while (plan.radius < kMaxPrefilterRadius &&
         fabs(weights[plan.radius + 1]) > std::numeric_limits<A>::epsilon() / 8)
    ++plan.radius;
  for (int k = -plan.radius; k <= plan.radius; ++k)
    plan.weight[plan.radius + k] = A(weights[std::abs(k)]);
  return plan;
}

template PrefilterPlan<float> make_prefilter_plan(const TfrPrefilterProblem&);
template PrefilterPlan<double> make_prefilter_plan(const TfrPrefilterProblem&);

}  // namespace tfr

const char* tfr_check_prefilter(const TfrPrefilterProblem* p) {
  if (p->degree < 2 || p->degree > 5) return "degree must be 2, 3, 4 or 5";
  if (tfr::period_of(p->fill_mode, 1) == 0)
    return "fill_mode must be 'wrap', 'mirror' or 'reflect'";
  return p->size > tfr::kMaxAxisSize ? "a spatial axis is limited to 2^30 pixels" : nullptr;
}
