// Implements reference.h. For each point it lists the taps, with an Estimate of each weight. Values
// and gradients are then plain sums over those lists.

#include "cc/check/reference.h"

#include <array>
#include <map>
#include <optional>

#include "cc/core/stretched_point.h"

namespace tfr {
namespace {

// Returns the pixel that index `i` of the extended data reads along one axis, or kFillPixel.
template <class A>
int64_t pixel_along(const Axis<A>& axis, int64_t i) {
  const int64_t pixel = fold<ScalarMath>(i, axis.fill_mode, axis.size, axis.period);
  return pixel >= 0 && pixel < axis.size ? pixel : kFillPixel;
}

// Returns the taps of an unstretched point. Along `slope_axis` the weights are those of the next
// higher derivative; -1 selects no axis.
template <class A>
Taps plain_taps(const Plan<A>& plan, const Site<A>& site, int slope_axis) {
  Taps taps{{0, 1}};
  FillShare<Estimate, A> fill;
  int64_t stride = 1;
  for (int a = 0; a < plan.rank; stride *= plan.axis[a++].size) {
    const Rule<A>& rule = plan.axis[a].rule[a == slope_axis];
    Estimate weights[kMaxTaps + 1], outside;
    filter_weights(plan.filter, rule, Estimate(site.at[a].fraction), weights);
    std::map<int64_t, Estimate> inside;
    for (int j = 0; j < rule.count && !site.is_nan_point; ++j) {
      const Estimate weight = tap_weight(rule, weights, j).as_one_term();
      if (weight.is_zero()) continue;
      const int64_t pixel = pixel_along(plan.axis[a], int64_t{site.at[a].cell} - rule.lead + j);
      (pixel == kFillPixel ? outside : inside[pixel]) += weight;
    }
    fill.include(inside.empty() ? Estimate(rule.total) : outside, rule.total);
    Taps wider;
    for (const auto& [pixel, weight] : inside) {
      for (const Tap& tap : taps)
        wider.push_back({tap.pixel + pixel * stride, tap.weight * weight});
    }
    taps = std::move(wider);
  }
  if (!fill.outside.is_zero()) taps.push_back({kFillPixel, fill.outside.as_one_term()});
  return taps;
}

// Returns the kernel's value at q, where q is known to within `error`. The result is exactly zero
// only if q is beyond the kernel's radius by more than that error.
Estimate profile_weight(const Filter<double>& profile, double q, double error) {
  const double distance = fabs(q), radius = radius_of(profile);
  if (distance - error > radius) return 0;
  const double slope = profile_at(profile, std::min(distance, std::nextafter(radius, 0.0)), 1);
  return {profile_at(profile, distance), fabs(slope) * error + 8 * unit_roundoff()};
}

template <class A>
Taps stretched_taps(const Plan<A>& plan, const Filter<double>& profile, const Site<A>& site,
                    const Footprint<A>& footprint) {
  if (site.is_nan_point) return {{kFillPixel, 1}};
  int reach[3] = {};
  double inverse_error = 0;
  each_axis(plan.rank, [&](int a) {
    reach[a] = int(footprint.reach[a] * radius_of(profile) + 2);
    inverse_error = std::max(inverse_error, 8 * rounding_of(footprint.inverse.at[a][a]));
  });
  // Entry 0 is the fill value's weight, and entry k + 1 is pixel k's weight.
  std::vector<Estimate> weights(1 + plan.axis[0].size * (plan.rank > 1 ? plan.axis[1].size : 1) *
                                        (plan.rank > 2 ? plan.axis[2].size : 1));
  double total = 0, total_error = 0;
  const auto add_tap = [&](const int* step) {
    Estimate weight = 1;
    int64_t pixel = 0;
    for (int a = plan.rank - 1; a >= 0 && !weight.is_zero(); --a) {
      double q = 0, error = 0;
      each_axis(plan.rank, [&](int b) {
        const double distance = double(site.at[b].fraction) - step[b];
        q += footprint.inverse.at[a][b] * distance;
        error += inverse_error * (fabs(distance) + 1);
      });
      weight = weight * profile_weight(profile, q, error);
      const int64_t along = pixel_along(plan.axis[a], int64_t{site.at[a].cell} + step[a]);
      pixel = pixel < 0 || along < 0 ? kFillPixel : pixel * plan.axis[a].size + along;
    }
    weights[pixel + 1] += weight;
    total += weight.value, total_error += weight.error + 4 * rounding_of(weight.value);
  };
  for (int z = -reach[2]; z <= reach[2]; ++z) {
    for (int y = -reach[1]; y <= reach[1]; ++y) {
      for (int x = -reach[0]; x <= reach[0]; ++x) add_tap(std::array{x, y, z}.data());
    }
  }
  Taps taps;
  const Estimate normaliser = reciprocal({total, total_error});
  for (size_t k = 0; k < weights.size(); ++k) {
    if (!weights[k].is_zero()) taps.push_back({int64_t(k) - 1, weights[k] * normaliser});
  }
  return taps;
}

std::vector<Estimate> estimates_of(const Bytes& bytes, TfrDtype dtype) {
  std::vector<Estimate> values;
  for (size_t i = 0; i < bytes.size() / bytes_of(dtype); ++i) {
    const long double x = element(bytes, dtype, i);
    values.emplace_back(double(x), std::isfinite(x) ? double(fabsl(x - double(x))) : 0);
  }
  return values;
}

template <class A>
class Reference {
 public:
  explicit Reference(const SamplerCase& c)
      : c_(c),
        p_(c.p),
        plan_(make_plan<A>(p_, Purpose::kValues)),
        slopes_(p_.results & kTfrGradWarp ? make_plan<A>(p_, Purpose::kSlopes) : plan_),
        data_(estimates_of(c.data, p_.dtype)),
        fill_(estimates_of(c.fill, output_dtype(p_))),
        upstream_(estimates_of(c.grad_output, p_.dtype)),
        grad_data_(p_.results & kTfrGradData ? data_.size() : 0),
        grad_warp_(p_.results & kTfrGradWarp ? p_.warps * plan_.source.entries : 0) {}

  SamplerReference compute() {
    found_.rounding_decides.resize(p_.warps * p_.points);
    for (batch_ = 0; batch_ < p_.batch; ++batch_) {
      image_ = c_.image_index.size() ? int64_t(element(c_.image_index, kTfrInt32, batch_))
               : p_.images == 1      ? 0
                                     : batch_;
      const PointSource<A> source(plan_, c_.warp.data(), batch_);
      for (point_ = 0; point_ < p_.points; ++point_) add_point(source);
    }
    found_.grad_data = expected_from(grad_data_), found_.grad_warp = expected_from(grad_warp_);
    return found_;
  }

 private:
  void add_point(const PointSource<A>& source) {
    const std::optional<Footprint<A>> footprint = stretched_footprint(source);
    const Site<A> site = source.site(point_, footprint.has_value());
    const Taps taps =
        footprint ? stretched_taps(plan_, profile_for<double>(p_.interpolation), site, *footprint)
                  : plain_taps(plan_, site, -1);
    bool copies = plan_.copies_centres && !footprint;
    each_axis(p_.rank, [&](int a) { copies &= site.at[a].fraction == 0; });
    for (int64_t c = 0; c < p_.channels; ++c) {
      if (p_.results & kTfrOutput)
        found_.output.push_back(copies ? copy_of(taps[0].pixel, c) : Allowed(sample(taps, c)));
      for (size_t k = 0; p_.results & kTfrGradData && k < taps.size(); ++k) {
        if (taps[k].pixel != kFillPixel)
          grad_data_[element_of(taps[k].pixel, c)] += taps[k].weight * upstream(c);
      }
    }
    if (p_.results & kTfrGradWarp)
      footprint ? check_for_unsure_taps(taps) : differentiate(source, site);
  }

  std::optional<Footprint<A>> stretched_footprint(const PointSource<A>& source) const {
    if (!plan_.antialiases) return {};
    int32_t index[3] = {};
    index_in_grid(plan_.source, p_.rank, point_, index);
    const A place[] = {A(index[0]), A(index[1]), A(index[2])};
    const int64_t entry = first_entry(plan_.source, batch_) + point_ * p_.rank;
    const Stretching<ScalarMath, A> stretching(
        plan_.source.is_matrix()
            ? MatrixJacobian<A, A>(plan_, source.matrix.template in<A>(), place).value()
            : WarpJacobian<A>(plan_, c_.warp.data(), entry, index).value,
        p_.rank);
    if (!stretching.is_stretched()) return {};
    return stretching.footprint();
  }

  int64_t element_of(int64_t pixel, int64_t c) const {
    return image_ * plan_.image_elements + pixel * p_.channels + c;
  }
  const Estimate& upstream(int64_t c) const {
    return upstream_[(batch_ * p_.points + point_) * p_.channels + c];
  }
  std::vector<bool>::reference rounding_decides() {
    return found_.rounding_decides[plan_.source.warp_of(batch_) * p_.points + point_];
  }

  Allowed copy_of(int64_t pixel, int64_t c) const {
    if (pixel != kFillPixel)
      return Allowed::exactly(element(c_.data, p_.dtype, element_of(pixel, c)));
    return Allowed::exactly(p_.fills ? element(c_.fill, p_.dtype, c % p_.fills) : 0);
  }

  Estimate sample(const Taps& taps, int64_t c) const {
    const Estimate fill = p_.fills ? fill_[c % p_.fills] : Estimate();
    Estimate sum, weights;
    for (const Tap& tap : taps) {
      const Estimate& value = tap.pixel == kFillPixel ? fill : data_[element_of(tap.pixel, c)];
      if (!p_.skips_nan || value.kinds != kNan) sum += tap.weight * value, weights += tap.weight;
    }
    return p_.skips_nan ? mean_of_present(sum, weights, p_.min_valid) : sum;
  }

  void differentiate(const PointSource<A>& source, const Site<A>& site) {
    Estimate gradient[3];
    for (int a = 0; a < p_.rank; ++a) {
      const Taps taps = plain_taps(slopes_, site, a);
      for (int64_t c = 0; c < p_.channels; ++c) gradient[a] += sample(taps, c) * upstream(c);
      if (gradient[a].may_or_may_not_be_finite()) rounding_decides() = true;
    }
    Estimate* entries = &grad_warp_[first_entry(plan_.source, batch_)];
    if (plan_.source.is_matrix()) {
      source.in_double() ? add_to_matrix<double>(source, gradient, entries)
                         : add_to_matrix<float>(source, gradient, entries);
      return;
    }
    for (int a = 0; a < p_.rank; ++a)
      entries[point_ * p_.rank + plan_.axis[a].component] += gradient[a];
  }

  template <class X>
  void add_to_matrix(const PointSource<A>& source, const Estimate* gradient, Estimate* entries) {
    const Projection<X> point = source.template project<X>(point_);
    // The kernels multiply by the point's grid position and mapped position with no test for zero.
    // So a zero factor may turn an infinity into NaN, and does not mask a NaN.
    const auto rounded = [](double x) {
      Estimate factor(x, 4 * rounding_of(1 + fabs(x)));
      factor.has_both_signs = factor.may_be_zero();
      return factor;
    };
    Estimate rows[4];
    for (int a = 0; a < p_.rank; ++a) {
      rows[a] = gradient[a] * (1 / (point.depth * source.matrix.divisor));
      rows[3] = rows[3] - rows[a] * rounded(point.mapped[a]);
    }
    for_each_matrix_entry(plan_, [&](int row, int column, int k) {
      entries[k] += rows[row] * rounded(column == 3 ? 1 : point.place[column]);
    });
  }

  // Flags the current stretched point if its gradient may or may not be finite, depending on
  // rounding. The gradient is finite if the point's value and upstream gradient are finite, or if
  // the point misses the image.
  void check_for_unsure_taps(const Taps& taps) {
    bool may_reach_image = false, reaches_image = false;
    for (const Tap& tap : taps) {
      may_reach_image |= tap.pixel != kFillPixel;
      reaches_image |= tap.pixel != kFillPixel && !tap.weight.may_be_zero();
    }
    if (may_reach_image && !reaches_image) rounding_decides() = true;
    for (int64_t c = 0; c < p_.channels; ++c) {
      if (sample(taps, c).may_or_may_not_be_finite()) rounding_decides() = true;
    }
  }

  const SamplerCase& c_;
  const TfrProblem& p_;
  const Plan<A> plan_, slopes_;
  const std::vector<Estimate> data_, fill_, upstream_;
  std::vector<Estimate> grad_data_, grad_warp_;
  SamplerReference found_;
  int64_t batch_ = 0, image_ = 0, point_ = 0;  // the point being computed
};

template <class A>
std::vector<PointTaps> taps_in(const TfrProblem& p, const void* warp) {
  const bool has_slopes = p.results & kTfrGradWarp;
  const Plan<A> plan = make_plan<A>(p, Purpose::kValues);
  const Plan<A> slopes = has_slopes ? make_plan<A>(p, Purpose::kSlopes) : plan;
  const PointSource<A> source(plan, warp, 0);
  std::vector<PointTaps> points(p.points);
  for (int64_t i = 0; i < p.points; ++i) {
    points[i].value = plain_taps(plan, source.site(i), -1);
    for (int a = 0; a < p.rank && has_slopes; ++a)
      points[i].slope[plan.axis[a].component] = plain_taps(slopes, source.site(i), a);
  }
  return points;
}

}  // namespace

std::vector<PointTaps> taps_of_points(const TfrProblem& p, const void* warp) {
  return kernel_uses_double ? taps_in<double>(p, warp) : taps_in<float>(p, warp);
}

SamplerReference reference_for(const SamplerCase& c) {
  kernel_uses_double = needs_double(c.p);
  return kernel_uses_double ? Reference<double>(c).compute() : Reference<float>(c).compute();
}

}  // namespace tfr
