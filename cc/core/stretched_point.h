// The general path for a stretched point: one whose kernel `antialias` has widened.
//
// For a point x with footprint S (see footprint.h), let q = S⁻¹(x - p). The weight of pixel p of
// the extended data is the product of the profile at each component of q, normalised so that the
// weights sum to one. These weights are not separable, so StretchedPoint evaluates them tap by tap
// over the footprint's bounding box.
#pragma once

#include "cc/core/fill.h"
#include "cc/core/footprint.h"
#include "cc/core/profile.h"

namespace tfr {
inline namespace TFR_ISA {

// The range of taps along one axis. It includes taps exactly on the kernel's edge, which have no
// weight but may have a slope. `V` is one number of type A, or a SIMD vector of them.
template <class Math, class V>
struct TapRange {
  V lead;  // the first tap's offset from the cell
  V count;

  template <class A>
  TFR_INLINE TapRange(const Filter<A>& profile, V fraction, V reach) {
    const V radius = reach * (radius_of(profile) * (1 + 2 * kKinkWidth<A>));
    lead = -Math::down(radius - fraction);
    count = Math::down(radius + fraction) - lead + 1;
  }
};

// One tap's weight, and its slope along each component of q.
template <class V>
struct TapWeight {
  V q[3];

  template <class Math, class A>
  TFR_INLINE V value(const Filter<A>& profile, int rank) const {
    V product = profile_at(profile, Math::magnitude(q[0]));
    if (rank > 1) product *= profile_at(profile, Math::magnitude(q[1]));
    if (rank > 2) product *= profile_at(profile, Math::magnitude(q[2]));
    return product;
  }

  template <class Math, class A>
  TFR_INLINE void slopes(const Filter<A>& profile, int rank, bool two_sided, V* slope) const {
    V factor[] = {V{} + 1, V{} + 1, V{} + 1};
    each_axis(rank, [&](int a) { factor[a] = profile_at(profile, Math::magnitude(q[a])); });
    each_axis(rank, [&](int a) {
      slope[a] =
          profile_slope<Math>(profile, q[a], two_sided) * factor[(a + 1) % 3] * factor[(a + 2) % 3];
    });
  }
};

// Adds a point's gradients to `gradient`. `to_q` is the gradient to q, summed over the taps.
// `moments` is the sum over the taps of that gradient's outer product with x - p.
template <class A>
TFR_INLINE void add_to_gradient(const Plan<A>& plan, const Square<A>& inverse, const A* to_q,
                                const Square<A>& moments, PointGradient<A>& gradient) {
  each_pair(plan.rank, [&](int a, int b) {
    gradient.to_point[b] += to_q[a] * inverse.at[a][b] * map_in<A>(plan.axis[b]).scale;
    gradient.to_inverse.at[a][b] += moments.at[a][b];
  });
}

// A subset of a point's taps along x: `first`, `first + step` and so on.
struct Columns {
  int first = 0, step = 1;
};

// `I` is a signed type for offsets within an image. The methods handle up to kChunk channels at a
// time, stored as type S.
template <class A, class I = int64_t>
class StretchedPoint {
 public:
  // `origin` is the first element of the point's image, and `first_result` is the first element of
  // the point's results.
  TFR_INLINE StretchedPoint(const Plan<A>& plan, const Filter<A>& profile,
                            const TfrBuffers& buffers, const Footprint<A>& footprint,
                            const Site<A>& site, int64_t origin, int64_t first_result)
      : plan_(plan),
        profile_(profile),
        buffers_(buffers),
        inverse_(footprint.inverse),
        origin_(origin),
        first_result_(first_result),
        misses_(site.is_nan_point) {
    each_axis(plan.rank, [&](int a) {
      // Under `majority`, a pixel votes if any part of it lies within the footprint's bounding box.
      reach_[a] = plan.votes ? (footprint.reach[a] + 1) / 2 : footprint.reach[a];
      const TapRange<ScalarMath, A> taps(profile, site.at[a].fraction, reach_[a]);
      first_[a] = site.at[a].cell + int32_t(taps.lead), count_[a] = int32_t(taps.count);
      distance_[a] = site.at[a].fraction - taps.lead;
      const I size = I(plan.axis[a].size), end = I(first_[a]) + count_[a];
      is_inside_ &= first_[a] >= 0 && end <= size;
      misses_ |=
          plan.axis[a].fill_mode == kTfrConstant && (end <= 0 || first_[a] >= size || size == 0);
    });
  }

  // Writes the values of `count` channels from `first` on. Returns the sum of the weights before
  // normalisation.
  template <class S, int kChunk>
  TFR_INLINE A sample(I first, int count, A* values) const {
    const S* data = static_cast<const S*>(buffers_.data) + origin_ + first;
    const auto each_channel = [&](auto f) { for_chunk<kChunk>(count, f); };
    A total = misses_, outside = misses_, row[kChunk], row_total = 0;
    each_channel([&](int c) { values[c] = row[c] = 0; });
    for_each_tap(
        [&](const TapWeight<A>& tap, const A*, int64_t element, bool is_outside) {
          const A weight = tap.template value<ScalarMath>(profile_, plan_.rank);
          row_total += weight;
          if (is_outside) {
            outside += weight;
          } else if (weight != 0) {
            each_channel([&](int c) { row[c] += weight * widen<A>(data[element + c]); });
          }
        },
        // Summing each row separately keeps the sum accurate over many taps.
        [&] {
          each_channel([&](int c) { values[c] += row[c], row[c] = 0; });
          total += row_total, row_total = 0;
        });
    const Fill fill(plan_, buffers_);
    each_channel([&](int c) {
      values[c] /= total;
      if (outside != 0) values[c] += outside / total * fill.at<A>(first + c);
    });
    return total;
  }

  // Adds the gradient from `count` channels, starting at `first`, to `gradient`. The plan must have
  // Purpose::kSlopes.
  template <class S, int kChunk>
  TFR_INLINE void differentiate(I first, int count, PointGradient<A>& gradient) const {
    if (misses_) return;
    const S* data = static_cast<const S*>(buffers_.data) + origin_ + first;
    const auto each_channel = [&](auto f) { for_chunk<kChunk>(count, f); };
    A values[kChunk], upstream[kChunk], of_fill = 0, to_q[3] = {};
    const A total = sample<S, kChunk>(first, count, values);
    const Fill fill(plan_, buffers_);
    each_channel([&](int c) {
      upstream[c] = upstream_at(first + c) / total;
      of_fill += guarded_product(fill.at<A>(first + c) - values[c], upstream[c]);
    });
    Square<A> moments{};
    bool reaches_image = false;
    for_each_tap([&](const TapWeight<A>& tap, const A* distance, int64_t element, bool is_outside) {
      A slope[3] = {};
      tap.template slopes<ScalarMath>(profile_, plan_.rank, plan_.axis[0].rule[1].two_sided, slope);
      if (slope[0] == 0 && slope[1] == 0 && slope[2] == 0) return;
      A to_weight = is_outside ? of_fill : 0;
      if (!is_outside) {
        reaches_image = true;
        each_channel([&](int c) {
          to_weight +=
              upstream[c] == 0 ? 0 : (widen<A>(data[element + c]) - values[c]) * upstream[c];
        });
      }
      each_axis(plan_.rank, [&](int a) {
        const A term = slope[a] * to_weight;
        to_q[a] += term;
        each_axis(plan_.rank, [&](int b) { moments.at[a][b] += term * distance[b]; });
      });
    });
    if (reaches_image) add_to_gradient(plan_, inverse_, to_q, moments, gradient);
  }

  // For `majority`, calls f(element, share) for each tap. An element of -1 stands for the fill
  // value, and `share` is how much of the tap's pixel the output pixel covers. Along each axis the
  // share is the lesser of two overlaps: with the footprint, measured in the footprint's own frame,
  // and with the footprint's bounding box. Both are exact for a pure scaling.
  template <class F>
  TFR_INLINE void for_each_vote(F f) const {
    if (misses_) return f(-1, 1);
    A pixel_width[3] = {};  // a pixel's width along each component of q
    each_pair(plan_.rank, [&](int a, int b) { pixel_width[a] += fabs(inverse_.at[a][b]); });
    for_each_tap([&](const TapWeight<A>& tap, const A* distance, int64_t element, bool is_outside) {
      A share = 1;
      each_axis(plan_.rank, [&](int a) {
        const A in_footprint = (A(0.5) - fabs(tap.q[a])) / pixel_width[a] + A(0.5);
        const A in_box = reach_[a] - fabs(distance[a]);
        share *= greater(lesser(lesser(in_footprint, in_box), A(1)), A(0));
      });
      if (share != 0) f(is_outside ? -1 : origin_ + element, share);
    });
  }

  // Returns whether the point may touch indices [begin, end) of the outermost axis.
  TFR_INLINE bool may_reach(int64_t begin, int64_t end) const {
    const int a = plan_.rank - 1;
    return !misses_ && (!is_inside_ || (first_[a] < end && first_[a] + count_[a] > begin));
  }

  // Calls add(element of grad_data, terms) for every tap in `columns`. The terms are for `count`
  // channels from `first` on.
  template <int kChunk, class Add>
  TFR_INLINE void scatter(I first, int count, Add add, Columns columns = {}) const {
    if (misses_) return;
    A total = 0, row_total = 0, upstream[kChunk];
    for_each_tap<false>(
        [&](const TapWeight<A>& tap, const A*, int64_t, bool) {
          row_total += tap.template value<ScalarMath>(profile_, plan_.rank);
        },
        [&] { total += row_total, row_total = 0; });
    for_chunk<kChunk>(count, [&](int c) { upstream[c] = upstream_at(first + c) / total; });
    const auto add_tap = [&](const TapWeight<A>& tap, const A*, int64_t element, bool is_outside) {
      const A weight = tap.template value<ScalarMath>(profile_, plan_.rank);
      if (weight == 0 || is_outside) return;
      A terms[kChunk];
      for_chunk<kChunk>(count, [&](int c) { terms[c] = weight * upstream[c]; });
      add(origin_ + first + element, terms);
    };
    for_each_tap(add_tap, [] {}, columns);
  }

 private:
  template <int kChunk, class F>
  static TFR_INLINE void for_chunk(int count, F f) {
    TFR_UNROLL_ON_GPU
    for (int c = 0; c < lesser(count, kChunk); ++c) f(c);
  }

  TFR_INLINE A upstream_at(I channel) const {
    return read_float<A>(buffers_.grad_output, plan_.dtype, first_result_ + channel);
  }

  // Returns the offset of tap `k` along axis `a`, or -1 if the tap reads the fill value.
  template <bool kMayFold>
  TFR_INLINE I offset_of(int a, int k) const {
    if (a >= plan_.rank) return 0;
    const Axis<A>& axis = plan_.axis[a];
    I pixel = I(first_[a]) + k;
    if (kMayFold && (pixel < 0 || pixel >= I(axis.size))) {
      if (axis.fill_mode == kTfrConstant) return -1;
      pixel = fold<ScalarMath>(pixel, axis.fill_mode, I(axis.size), I(axis.period));
    }
    return pixel * I(axis.stride);
  }

  // Calls f(tap, x - p, element, whether the tap reads the fill value) for every tap, and end_row()
  // after each row. If kElements is false, the last two arguments of f are meaningless.
  template <bool kElements = true, class F, class G>
  TFR_INLINE void for_each_tap(F f, G end_row, Columns columns = {}) const {
    if (misses_) return;
    !kElements || is_inside_ ? visit<kElements, false>(f, end_row, columns)
                             : visit<kElements, kElements>(f, end_row, columns);
  }
  template <class F>
  TFR_INLINE void for_each_tap(F f) const {
    for_each_tap(f, [] {});
  }

  template <bool kElements, bool kMayFold, class F, class G>
  TFR_INLINE void visit(F f, G end_row, Columns columns) const {
    TFR_NO_UNROLL
    for (int z = 0; z < (plan_.rank > 2 ? count_[2] : 1); ++z) {
      TFR_NO_UNROLL
      for (int y = 0; y < (plan_.rank > 1 ? count_[1] : 1); ++y) {
        const I slice = offset_of<kMayFold>(2, z), line = offset_of<kMayFold>(1, y);
        A distance[] = {distance_[0], distance_[1] - A(y), distance_[2] - A(z)}, across[3] = {};
        each_pair(plan_.rank, [&](int a, int b) {
          if (b > 0) across[a] += inverse_.at[a][b] * distance[b];
        });
        const auto visit_tap = [&](I pixel) {
          TapWeight<A> tap;
          each_axis(plan_.rank,
                    [&](int a) { tap.q[a] = inverse_.at[a][0] * distance[0] + across[a]; });
          const bool is_outside = kMayFold && (slice | line | pixel) < 0;
          f(tap, distance, is_outside ? 0 : int64_t{slice + line} + pixel, is_outside);
          distance[0] -= A(columns.step);
        };
        distance[0] -= A(columns.first);
        if constexpr (kElements) {
          TFR_NO_UNROLL
          for (int x = columns.first; x < count_[0]; x += columns.step)
            visit_tap(offset_of<kMayFold>(0, x));
        } else {
          for (int x = columns.first; x < count_[0]; x += columns.step) visit_tap(0);
        }
        end_row();
      }
    }
  }

  const Plan<A>& plan_;
  const Filter<A>& profile_;
  const TfrBuffers& buffers_;
  const Square<A> inverse_;
  int64_t origin_, first_result_;
  bool misses_;  // no tap lies in the image
  bool is_inside_ = true;
  int32_t first_[3] = {}, count_[3] = {};  // the first tap and the number of taps, per axis
  A reach_[3] = {};                        // how far a stretched kernel of radius 1 extends
  A distance_[3] = {};                     // the distance from the first tap to the point
};

}  // namespace TFR_ISA
}  // namespace tfr
