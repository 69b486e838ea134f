// Checks a TfrProblem (tfr_check), and turns its options into a Plan (make_plan).

#include "cc/core/plan.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <string>

#include "cc/core/matrix.h"
#include "cc/core/missing.h"

namespace tfr {
namespace {

bool differentiates(const TfrProblem& p) { return p.order[0] || p.order[1] || p.order[2]; }

bool votes(const TfrProblem& p) { return p.interpolation == kTfrMajority; }

// Writes the stencil of the `smooth` gradient: a Gaussian, convolved `order` times with the central
// difference. Returns the stencil's radius.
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
  // Derivatives beyond the filter's degree have zero weights. pow(scale, order) could overflow and
  // turn those zeros into NaN, so keep only the sign of `scale`.
  if (rule.order > filter.degree) scale = scale < 0 ? -1 : 1;
  rule.scale = A(order > 1 ? std::pow(scale, order) : order ? scale : 1);
  rule.total = order == 0;
}

template <class X>
Map<X> unbounded_map_of(const TfrProblem& p, int64_t size, int64_t count) {
  const bool is_wide = p.warp_dtype == kTfrFloat64 && sizeof(X) == 8;
  const double rounding = 1.5 * (is_wide ? DBL_EPSILON : FLT_EPSILON) * size;
  const X snap =
      X(p.source == kTfrPoints ? rounding : std::clamp(rounding, kLeastSnap, kMostError));
  const X middle = X((size - 1) / 2.0);
  const X steps = X(std::max<int64_t>(count - 1, 1));
  switch (p.coordinates) {
    case kTfrPixels: return {1, 0, 0, 1, 0, 1};
    case kTfrFlow: return {-1, 0, 0, 1, 0, 1};
    case kTfrCorners: return {middle, middle, snap, 2, X(1 - count), steps};
    case kTfrEdges: return {X(size / 2.0), middle, snap, 2, X(1 - count), X(count)};
    case kTfrUnit: return {X(size), X(-0.5), snap, 1, X(0.5), X(count)};
    case kTfrBox: return {X(size - 1), 0, snap, 1, X(count == 1 ? 0.5 : 0), steps};
  }
  __builtin_unreachable();
}

template <class X>
Map<X> map_of(const TfrProblem& p, int64_t size, int64_t count) {
  Map<X> map = unbounded_map_of<X>(p, size, count);
  const double cutoff = p.cuts_off ? p.cutoff : 0;
  map.bounded = p.cuts_off || p.coordinates == kTfrBox;
  map.low = X(-cutoff), map.high = X(double(size - 1) + cutoff);
  return map;
}

Source source_of(const TfrProblem& p) {
  Source source{};
  source.kind = p.source == kTfrAffine      ? Source::kAffine
                : p.source != kTfrPoints    ? Source::kProjective
                : p.coordinates == kTfrFlow ? Source::kFlow
                                            : Source::kWarp;
  source.dtype = p.warp_dtype;
  source.normalised = p.coordinates != kTfrPixels && p.coordinates != kTfrFlow;
  source.reversed = p.indexing == kTfrUsual ? p.coordinates == kTfrFlow : p.indexing == kTfrIj;
  source.shared = p.warps != p.batch;
  source.warps = p.warps, source.repeats = p.warps && p.batch ? p.batch / p.warps : 1;
  // The pixel that `nearest` picks, or the label that `majority` picks, must not depend on the
  // data's dtype.
  const bool rounds = filter_for<float>(p.interpolation).taps == 1 || votes(p);
  const bool is_long_flow =
      source.kind == Source::kFlow && *std::max_element(p.grid, p.grid + 3) > kMostSafeCell;
  source.in_double = (p.warp_dtype == kTfrFloat64 && (rounds || !source.is_matrix())) ||
                     (sums_in_double(p.dtype) && !rounds) || is_long_flow;
  source.sees_behind = p.source == kTfrProjective;
  const int rows = p.rank + (source.kind == Source::kProjective);
  source.entries = source.is_matrix() ? rows * (p.rank + 1) : p.points * p.rank;
  std::copy_n(p.grid, 3, source.grid);
  return source;
}

bool copies_pixels(const TfrProblem& p) {
  return filter_for<float>(p.interpolation).taps == 1 && !differentiates(p) && !p.converts;
}

const char* check_order(const TfrProblem& p, int64_t order) {
  if (p.gradient == kTfrSmooth) {
    if (order + std::ceil(p.smoothing) <= kMaxRadius) return nullptr;
    return "under gradient='smooth', the order along an axis plus ceil(smoothing) is limited to 14";
  }
  const int limit = filter_for<float>(p.interpolation).max_order;
  if (order <= limit) return nullptr;
  thread_local std::string message;
  message = std::string(TfrNames<TfrInterpolation>::kAll[p.interpolation]) + " has at most " +
            std::to_string(limit) + " derivatives along an axis";
  return message.c_str();
}

}  // namespace

int margin_of(const TfrProblem& p, int a) { return period_of(p.fill_mode[a], 1) ? 0 : p.margin; }

bool needs_double(const TfrProblem& p) {
  // Copying pixels needs no sums, so float works for any dtype, and has twice the SIMD lanes of
  // double.
  return sums_in_double(p.dtype) && !(copies_pixels(p) && p.results == kTfrOutput) && !votes(p);
}

template <class A>
Plan<A> make_plan(const TfrProblem& p, Purpose purpose) {
  Plan<A> plan{};
  plan.rank = p.rank, plan.dtype = p.dtype;
  plan.output_dtype = p.converts ? p.output_dtype : p.dtype;
  plan.batch = p.batch, plan.images = p.images, plan.points = p.points;
  plan.channels = p.channels, plan.fills = p.fills;
  plan.source = source_of(p);
  plan.filter = filter_for<A>(p.interpolation);

  const bool slopes = purpose == Purpose::kSlopes, smooth = p.gradient == kTfrSmooth;
  const double sigma = slopes || differentiates(p) ? p.smoothing : 0;
  plan.image_elements = p.channels;
  for (int a = 0; a < p.rank; ++a) {
    Axis<A>& axis = plan.axis[a];
    axis.size = p.size[a];
    axis.stride = plan.image_elements;
    plan.image_elements *= axis.size;
    axis.fill_mode = p.fill_mode[a];
    axis.period = period_of(axis.fill_mode, axis.size);
    axis.reflects_ties = p.reflect_ties && axis.fill_mode == kTfrReflect;
    axis.component = plan.source.reversed ? p.rank - 1 - a : a;
    const int margin = margin_of(p, a);
    axis.map32 = map_of<float>(p, axis.size - 2 * margin, p.grid[a]);
    axis.map64 = map_of<double>(p, axis.size - 2 * margin, p.grid[a]);
    for (int is_slope = 0; is_slope <= slopes; ++is_slope) {
      make_rule(p, plan.filter, p.order[axis.component] + is_slope, sigma, axis.map64.scale,
                axis.rule[is_slope]);
      axis.rule[is_slope].lead -= margin;
    }
  }

  plan.copies_centres = plan.filter.interpolating && !differentiates(p) && !p.converts;
  plan.copies_pixels = copies_pixels(p);
  plan.votes = votes(p), plan.skips_nan = p.skips_nan && !plan.copies_pixels;
  plan.least_weight = least_weight_for(p.min_valid);
  plan.antialiases = p.antialias && plan.filter.taps > 1;
  plan.is_flat = slopes && plan.filter.taps == 1 && !smooth;
  plan.is_crowded = double(p.batch) * p.points * p.channels >
                    1024.0 * std::max<int64_t>(p.images * plan.image_elements, 1);
  plan.is_compact = plan.image_elements > 0 && plan.image_elements <= INT32_MAX &&
                    *std::max_element(p.size, p.size + p.rank) <= 1 << 28;
  const bool plain = !differentiates(p) && !(slopes && smooth);
  plan.unrolled = plain ? plan.filter.unrolled : Unrolled::kNo;
  return plan;
}

template Plan<float> make_plan(const TfrProblem&, Purpose);
template Plan<double> make_plan(const TfrProblem&, Purpose);

}  // namespace tfr

const char* tfr_check(const TfrProblem* problem) {
  const TfrProblem& p = *problem;
  if (p.rank < 1 || p.rank > 3) return "data must have 1, 2 or 3 spatial axes";
  if (!(p.smoothing >= 0 && p.smoothing <= 8)) return "smoothing must lie between 0 and 8";
  if (p.smoothing > 0 && p.gradient != kTfrSmooth) return "smoothing needs gradient='smooth'";
  if (p.cuts_off && !(p.cutoff >= 0)) return "cutoff must be 0 or more";
  if (!(p.min_valid >= 0 && p.min_valid <= 1)) return "min_valid must lie between 0 and 1";
  if (p.results != kTfrOutput && p.dtype > kTfrFloat64) return "integer data has no gradient";
  if (p.converts && p.results != kTfrOutput)
    return "the output dtype can be set for values, but not for gradients";
  if (p.source != kTfrPoints && p.coordinates == kTfrFlow)
    return "coordinates='flow' needs a warp of points, not a matrix";
  const tfr::Filter<float>& filter = tfr::filter_for<float>(p.interpolation);
  if (p.antialias && filter.taps > 1) {
    if (p.gradient == kTfrSmooth) return "antialias cannot go with gradient='smooth'";
    if (tfr::differentiates(p) || p.margin)
      return "antialias cannot go with a derivative's order or a spline's margin";
    if (p.rank < 3 && (p.grid[2] != 1 || (p.rank == 1 && p.grid[1] != 1)))
      return "under antialias, the points must form a grid of one axis per spatial axis";
  }
  const bool is_plain = p.results == kTfrOutput && !tfr::differentiates(p) && !p.converts;
  if (tfr::votes(p) && (!is_plain || p.skips_nan))
    return "majority gives only values, in the data's dtype, and cannot go with skip_nan";
  if (p.skips_nan && (!is_plain || p.dtype > kTfrFloat64 || p.antialias || p.margin))
    return "the kernels skip NaN only in values of floats, with no order, antialias or margin";
  if (p.margin < 0 || p.margin > 1024 || (p.margin && (filter.interpolating || filter.taps < 3)))
    return "a margin lies between 0 and 1024, and is for the B-splines";
  for (int a = 0; a < p.rank; ++a) {
    if (p.size[a] < 2 * tfr::margin_of(p, a)) return "the data is smaller than its margins";
    if (p.size[a] > tfr::kMaxAxisSize || (p.source != kTfrPoints && p.grid[a] > tfr::kMaxAxisSize))
      return "a spatial axis is limited to 2^30 pixels";
    if (p.size[a] == 0 && p.fill_mode[a] != kTfrConstant) {
      return "an empty spatial axis can only be extended with fill_mode='constant'";
    }
    if (p.order[a] < 0) return "a derivative's order cannot be negative";
    const int64_t order = int64_t{p.order[a]} + ((p.results & kTfrGradWarp) != 0);
    if (const char* error = tfr::check_order(p, order)) return error;
  }
  return nullptr;
}
