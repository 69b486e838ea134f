// The general path for a point whose kernel is stretched by `antialias`.
//
// For a point x with footprint S (footprint.h), let q = S⁻¹(x - p). The weight of pixel p of the
// extended data is the product of the kernel's profile at each component of q, and the weights are
// normalised to sum to one. These weights are not separable along the image's axes, so every
// operation visits all pixels in the footprint's bounding box.
#pragma once

#include "cc/core/fill.h"
#include "cc/core/footprint.h"
#include "cc/core/profile.h"

namespace tfr {
inline namespace TFR_ISA {

// The taps of a stretched kernel along one axis. Taps exactly on the kernel's edge are included,
// because they can have a slope though their weight is zero. `V` is the accumulator type A or a
// SIMD vector of it.
template <class Math, class V>
struct TapRange {
  V lead;  // the index of the first tap, relative to the cell
  V count;

  template <class A>
  TFR_INLINE TapRange(const Filter<A>& profile, V fraction, V reach) {
    const V radius = reach * (radius_of(profile) * (1 + 2 * kKinkWidth<A>));
    lead = -Math::down(radius - fraction);
    count = Math::down(radius + fraction) - lead + 1;
  }
};

// One tap's weight, and the weight's slope along each component of q = S⁻¹(x - p).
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

// Adds a point's gradients to `pull`. `to_q` is the gradient to q = S⁻¹(x - p), summed over the
// taps, and `moments` is the sum of that gradient's outer product with x - p.
template <class A>
TFR_INLINE void add_to_pull(const Plan<A>& plan, const Square<A>& inverse, const A* to_q,
                            const Square<A>& moments, Pull<A>& pull) {
  each_pair(plan.rank, [&](int a, int b) {
    pull.to_point[b] += to_q[a] * inverse.at[a][b] * map_in<A>(plan.axis[b]).scale;
    pull.to_inverse.at[a][b] += moments.at[a][b];
  });
}

// Selects a subset of a point's taps along x: `first`, `first + step` and so on.
struct Columns {
  int first = 0, step = 1;
};

// `I` is a signed type for offsets within an image. The methods handle up to kChunk channels at a
// time, and read the data as storage type S.
template <class A, class I = int64_t>
class StretchedPoint {
 public:
  // `origin` is the offset of the point's image in the data, and `first_result` is the offset of
  // the point's first channel in the output or the upstream gradient.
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

  // Writes the samples of `count` channels, starting at channel `first`, to `values`. Returns the
  // sum of the weights before normalisation.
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
        // Summing each row separately limits the rounding error when there are many taps.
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

  // Adds to `pull` the gradients from `count` channels, starting at channel `first`. Needs a plan
  // for slopes.
  template <class S, int kChunk>
  TFR_INLINE void differentiate(I first, int count, Pull<A>& pull) const {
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
    if (reaches_image) add_to_pull(plan_, inverse_, to_q, moments, pull);
  }

  // For `majority`: calls f(offset in the data, share) for each tap, where `share` is how much of
  // the tap's pixel the output pixel covers. An offset of -1 stands for the fill value. Along each
  // axis the share is the lesser of two overlaps: with the footprint, in the footprint's own frame,
  // and with the footprint's bounding box. Both are exact for a pure scaling.
  template <class F>
  TFR_INLINE void for_each_vote(F f) const {
    if (misses_) return f(-1, 1);
    A pixel_width[3] = {};  // the width of one pixel along each component of q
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

  // Whether any tap may touch indices [begin, end) of the outermost spatial axis.
  TFR_INLINE bool may_reach(int64_t begin, int64_t end) const {
    const int a = plan_.rank - 1;
    return !misses_ && (!is_inside_ || (first_[a] < end && first_[a] + count_[a] > begin));
  }

  // Calls add(offset in grad_data, terms) for every tap in `columns`. `terms` holds the gradients
  // of `count` channels, starting at channel `first`.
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

  // The offset, in elements, of tap `k` along axis `a`, or -1 if the tap reads the fill value.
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

  // Calls f(tap, x - p, element, is_outside) for every tap, and end_row() after each row of taps.
  // `element` is the tap's offset in the image, and `is_outside` says that the tap reads the fill
  // value instead. If kElements is false, those two arguments are not computed.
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
  bool misses_;  // no tap reads the image, so the sample is the fill value
  bool is_inside_ = true;
  int32_t first_[3] = {}, count_[3] = {};  // the first tap and the number of taps along each axis
  A reach_[3] = {};                        // how far a kernel of radius 1 extends along each axis
  A distance_[3] = {};                     // the distance from the first tap to the point
};

}  // namespace TFR_ISA
}  // namespace tfr
