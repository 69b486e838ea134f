#include "cc/core/plan.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cc/core/dtype.h"

namespace tfr {
namespace {

bool differentiates(const TfrProblem& p) { return p.order[0] || p.order[1] || p.order[2]; }

// A Gaussian, convolved `order` times with the central difference. Returns the radius.
template <class A>
int make_stencil(double sigma, int order, A* stencil) {
  const int blur = int(std::ceil(sigma)), radius = blur + order;
  double weight[2 * kMaxRadius + 1] = {}, total = 0;
  for (int j = -blur; j <= blur; ++j) {
    total += weight[radius + j] = j ? std::exp(-0.5 * (j / sigma) * (j / sigma)) : 1;
  }
  for (int pass = 0; pass < order; ++pass) {
    double left = 0;
    for (int j = 0; j <= 2 * radius; ++j) {
      const double here = weight[j];
      weight[j] = (left - (j < 2 * radius ? weight[j + 1] : 0)) / 2;
      left = here;
    }
  }
  for (int j = 0; j <= 2 * radius; ++j) stencil[j] = A(weight[j] / total);
  return radius;
}

template <class A>
void make_rule(const TfrProblem& p, const Filter<A>& filter, int order, double sigma, double scale,
               Rule<A>& rule) {
  const bool smooth = p.gradient == kTfrSmooth;
  rule.order = smooth ? 0 : order;
  rule.two_sided =
      p.gradient == kTfrSymmetric && order > filter.continuity && order <= filter.degree;
  rule.radius = smooth ? make_stencil(sigma, order, rule.stencil) : 0;
  rule.lead = (filter.taps - 1) / 2 + rule.two_sided + rule.radius;
  rule.count = filter.taps + rule.two_sided + 2 * rule.radius;
  rule.scale = A(order > 1 ? std::pow(scale, order) : order ? scale : 1);
  rule.total = order == 0;
}

int64_t period_of(TfrFillMode mode, int64_t size) {
  switch (mode) {
    case kTfrWrap: return size;
    case kTfrMirror: return std::max<int64_t>(2 * size - 2, 1);
    case kTfrReflect: return 2 * size;
    default: return 0;
  }
}

Map<double> map_of(const TfrProblem& p, int64_t size) {
  if (p.coordinates == kTfrPixels) return {1, 0, 0, false};
  if (p.coordinates == kTfrFlow) return {-1, 0, 0, false};
  const double epsilon = p.warp_dtype == kTfrFloat64 ? DBL_EPSILON : FLT_EPSILON;
  const double snap = 1.5 * epsilon * size;
  if (p.coordinates == kTfrBox) return {size - 1.0, 0, snap, true};
  return {(size - (p.coordinates == kTfrCorners)) / 2.0, (size - 1) / 2.0, snap, false};
}

}  // namespace

template <class A>
Plan<A> make_plan(const TfrProblem& p, Purpose purpose) {
  Plan<A> plan{};
  plan.problem = p;
  plan.filter = filter_for<A>(p.interpolation);
  plan.copies_centres = plan.filter.interpolating && !differentiates(p);
  const bool slopes = purpose == Purpose::kSlopes;
  const double sigma = slopes || differentiates(p) ? p.smoothing : 0;
  plan.image_elements = p.channels;
  for (int a = 0; a < p.rank; ++a) {
    Axis<A>& axis = plan.axis[a];
    axis.size = p.size[a];
    axis.stride = plan.image_elements;
    plan.image_elements *= axis.size;
    axis.period = period_of(p.fill_mode, axis.size);
    axis.component = p.coordinates == kTfrFlow ? p.rank - 1 - a : a;
    axis.map64 = map_of(p, axis.size);
    axis.map32 = {float(axis.map64.scale), float(axis.map64.shift), float(axis.map64.snap),
                  axis.map64.bounded};
    for (int raised = 0; raised <= slopes; ++raised) {
      make_rule(p, plan.filter, p.order[axis.component] + raised, sigma, axis.map64.scale,
                axis.rule[raised]);
    }
  }
  return plan;
}

template Plan<float> make_plan(const TfrProblem&, Purpose);
template Plan<double> make_plan(const TfrProblem&, Purpose);

bool copies_pixels(const TfrProblem& p) {
  return filter_for<float>(p.interpolation).taps == 1 && !differentiates(p);
}

bool allows_fast_paths(const TfrProblem& p) {
  int64_t elements = p.channels;
  for (int a = 0; a < p.rank; ++a) {
    if (p.size[a] > 1 << 28) return false;
    elements *= p.size[a];
  }
  return !p.general_only && elements > 0 && elements <= INT32_MAX;
}

bool has_fixed_taps(const TfrProblem& p, Purpose purpose) {
  const int taps = filter_for<float>(p.interpolation).taps;
  if (differentiates(p) || p.dtype > kTfrFloat32) return false;
  if (purpose == Purpose::kSlopes && p.gradient == kTfrSmooth) return false;
  if (*std::min_element(p.size, p.size + p.rank) < taps) return false;
  return (taps == 2 && p.rank >= 2) || (taps == 4 && p.rank == 2);
}

}  // namespace tfr

const char* tfr_check(const TfrProblem* problem) {
  const TfrProblem& p = *problem;
  if (p.rank < 1 || p.rank > 3) return "data must have 1, 2 or 3 spatial axes";
  if (!(p.smoothing >= 0 && p.smoothing <= 8)) return "smoothing must lie between 0 and 8";
  if (p.smoothing > 0 && p.gradient != kTfrSmooth) return "smoothing needs gradient='smooth'";
  if (p.results != kTfrOutput && p.dtype > kTfrFloat64) return "integer data has no gradient";
  for (int a = 0; a < p.rank; ++a) {
    if (p.size[a] > tfr::kMaxAxisSize) return "a spatial axis is limited to 2^30 pixels";
    if (p.size[a] == 0 && p.fill_mode != kTfrConstant) {
      return "an empty spatial axis can only be extended with fill_mode='constant'";
    }
    if (p.order[a] < 0) return "a derivative's order cannot be negative";
    const int64_t order = int64_t{p.order[a]} + ((p.results & kTfrGradWarp) != 0);
    if (p.gradient == kTfrSmooth) {
      if (order + std::ceil(p.smoothing) > tfr::kMaxRadius) {
        return "under gradient='smooth', the order along an axis plus ceil(smoothing) is limited "
               "to 14";
      }
    } else if (order > 3 && (p.interpolation == kTfrLanczos3 || p.interpolation == kTfrLanczos5)) {
      return "Lanczos interpolation has at most three derivatives along an axis";
    }
  }
  return nullptr;
}
