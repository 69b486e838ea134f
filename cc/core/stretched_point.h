// A point whose kernel is stretched. Pixel p of the extended data weighs the product, over the
// axes, of the profile at S⁻¹(p - x), and the weights are normalised to sum to one.
#pragma once

#include "cc/core/fill.h"
#include "cc/core/footprint.h"
#include "cc/core/profile.h"

namespace tfr {
inline namespace TFR_ISA {

// How many taps are weighed at a time. The CPU has a version with vectors.
template <class A>
struct OneLane {
  using Math = ScalarMath;
  using Index = int64_t;
  using V = A;
  using I = Index;
  static constexpr int kCount = 1;
  static TFR_INLINE V lanes() { return 0; }
  static TFR_INLINE I whole(V x) { return I(x); }
  static TFR_INLINE A sum(V x) { return x; }
  template <class T>
  static TFR_INLINE T lane(T x, int) {
    return x;
  }
};

// S is the data's storage type.
template <class A, class S, class Lanes = OneLane<A>>
class StretchedPoint {
  using V = typename Lanes::V;
  using I = typename Lanes::I;
  using Math = typename Lanes::Math;
  using Index = typename Lanes::Index;

 public:
  TFR_INLINE StretchedPoint(const Plan<A>& plan, const Filter<A>& profile,
                            const TfrBuffers& buffers, const Footprint<A>& footprint, int64_t batch,
                            int64_t point)
      : plan_(plan),
        profile_(profile),
        buffers_(buffers),
        footprint_(footprint),
        index_(batch * plan.points + point) {
    const int64_t image = image_of(plan, buffers, batch);
    origin_ = image * plan.image_elements;
    misses_ = image < 0;
    plan.source.in_double ? place<double>(batch, point) : place<float>(batch, point);
  }

  // Writes `count` channels of the output, at most kChunk.
  template <int kChunk>
  TFR_INLINE void sample(int64_t first, int count) const {
    const S* data = static_cast<const S*>(buffers_.data) + origin_ + first;
    A sum[kChunk] = {};
    Totals totals = for_each_tap<false>([&](Index element, A weight, const A*) {
      for (int c = 0; c < kChunk && c < count; ++c) sum[c] += weight * widen<A>(data[element + c]);
    });
    const Fill fill(plan_, buffers_);
    for (int c = 0; c < kChunk && c < count; ++c) {
      A value = sum[c] / totals.all[kValue];
      if (totals.outside[kValue] != 0)
        value += totals.outside[kValue] / totals.all[kValue] * fill.at<A>(first + c);
      write(first + c, value);
    }
  }

  TFR_INLINE void write(int64_t channel, A value) const {
    const int64_t element = index_ * plan_.channels + channel;
    if (plan_.output_dtype == plan_.dtype) {
      static_cast<S*>(buffers_.output)[element] = narrow<S>(value);
    } else {
      static_cast<float*>(buffers_.output)[element] = float(value);
    }
  }

  // Adds the gradient to the point's coordinates, x first, with the footprint held fixed, from
  // channels `begin`, `begin + step` and so on. Needs a plan for slopes.
  TFR_INLINE void differentiate(A* gradient, int64_t begin = 0, int64_t step = 1) const {
    if (misses_) return;
    const S* data = static_cast<const S*>(buffers_.data) + origin_;
    const S* upstream = static_cast<const S*>(buffers_.grad_output) + index_ * plan_.channels;
    A sums[4] = {};
    bool reaches_image = false;
    const Totals totals = for_each_tap<true>([&](Index element, A weight, const A* slope) {
      reaches_image = true;
      A product = 0;
      for (int64_t c = begin; c < plan_.channels; c += step)
        product += widen<A>(data[element + c]) * widen<A>(upstream[c]);
      if (weight != 0) sums[kValue] += weight * product;
      for (int a = 0; a < 3; ++a) sums[a] += slope[a] != 0 ? slope[a] * product : 0;
    });
    if (!reaches_image) return;  // the fill value's slopes would cancel only up to rounding
    const Fill fill(plan_, buffers_);
    TFR_UNROLL_ON_GPU
    for (int a = 0; a < 3; ++a) {
      if (a >= plan_.rank) continue;
      const A drift = totals.all[a] / totals.all[kValue];
      A slope = sums[a] - (drift != 0 ? drift * sums[kValue] : 0);
      const A to_fill = totals.outside[a] - drift * totals.outside[kValue];
      for (int64_t c = begin; to_fill != 0 && c < plan_.channels; c += step)
        slope += to_fill * fill.at<A>(c) * widen<A>(upstream[c]);
      gradient[a] += slope / totals.all[kValue] * A(plan_.axis[a].map64.scale);
    }
  }

  // A box of taps, which starts at an element of the data.
  struct Box {
    int64_t element;
    const int32_t* count;
    A total;  // of their weights
  };

  // Writes every tap's weight, x fastest, in whole vectors. Returns false instead if there are more
  // than `room`, or if the taps, and `spare` pixels to their right, do not all lie inside.
  TFR_INLINE bool weigh_inner_box(int spare, int room, A* weights, Box& box) const {
    const int plane = count_[0] * count_[1];
    if (!is_inside_ || misses_ || first_[0] + count_[0] + spare > plan_.axis[0].size ||
        int64_t{plane} * count_[2] + Lanes::kCount > room)
      return false;
    V total{};
    for (int z = 0; z < count_[2]; ++z) {
      for_each_vector<false>(z, [&](int tap, const V*, const V* all) {
        __builtin_memcpy(weights + z * plane + tap, &all[kValue], sizeof total);
        total += all[kValue];
      });
    }
    box = {origin_, count_, Lanes::sum(total)};
    for (int a = 0; a < plan_.rank; ++a) box.element += first_[a] * plan_.axis[a].stride;
    return true;
  }

  // Calls f(first element, elements) for the rows of taps that the point `ahead` of this one is
  // likely to have. They may lie outside the data.
  template <class F>
  TFR_INLINE void for_each_row_ahead(int ahead, F f) const {
    if (!is_inside_ || misses_ || count_[1] * count_[2] > 64) return;
    int64_t corner = origin_;
    for (int a = 0; a < plan_.rank; ++a)
      corner += (first_[a] + int32_t(footprint_.step[a] * A(ahead))) * plan_.axis[a].stride;
    for (int z = 0; z < count_[2]; ++z) {
      for (int y = 0; y < count_[1]; ++y)
        f(corner + y * plan_.axis[1].stride + z * plan_.axis[2].stride, count_[0] * plan_.channels);
    }
  }

  // Whether it may touch these pixels of the outermost axis.
  TFR_INLINE bool may_reach(int64_t begin, int64_t end) const {
    const int a = plan_.rank - 1;
    return !misses_ && (!is_inside_ || (first_[a] < end && first_[a] + count_[a] > begin));
  }

  // Calls add(element of grad_data, term) for channels [begin, end) of every tap.
  template <class Add>
  TFR_INLINE void scatter(int64_t begin, int64_t end, Add add) const {
    const A scale = 1 / for_each_tap<false>([](Index, A, const A*) {}).all[kValue];
    const S* upstream = static_cast<const S*>(buffers_.grad_output) + index_ * plan_.channels;
    for_each_tap<false>([&](Index element, A weight, const A*) {
      for (int64_t c = begin; c < end; ++c)
        add(origin_ + element + c, weight * scale * widen<A>(upstream[c]));
    });
  }

 private:
  static constexpr int kValue = 3;  // where the weight follows the three slopes
  struct Totals {
    A all[4], outside[4];
  };

  template <class X>
  TFR_INLINE void place(int64_t batch, int64_t point) {
    X x[3];
    read_point(plan_, buffers_, batch, point, x);
    for (int a = 0; a < 3; ++a) first_[a] = 0, count_[a] = 1, distance_[a] = 0;
    for (int a = 0; a < plan_.rank; ++a) {
      const Axis<A>& axis = plan_.axis[a];
      const Location<A> at = locate<A>(x[a], Splitting{}, axis.period);
      const A reach = radius_of(profile_) * footprint_.reach[a], lead = ceil(at.fraction - reach);
      first_[a] = at.cell + int32_t(lead);
      count_[a] = int32_t(floor(at.fraction + reach) - lead) + 1;
      distance_[a] = lead - at.fraction;
      const int64_t end = int64_t{first_[a]} + count_[a];
      is_inside_ &= first_[a] >= 0 && end <= axis.size;
      misses_ |= at.cell == kVoidCell || (axis.fill_mode == kTfrConstant &&
                                          (end <= 0 || first_[a] >= axis.size || axis.size == 0));
    }
  }

  // Writes the slopes to the point's coordinates, if asked, and the weight.
  template <bool kSlopes>
  TFR_INLINE void weigh(const V* step, V* weights) const {
    V factor[3], slope[3], half_jump[3];
    for (int a = 0; a < 3; ++a) {
      factor[a] = V{} + 1, slope[a] = half_jump[a] = V{};
      if (a >= plan_.rank) continue;
      V q{};
      for (int b = 0; b < 3; ++b) q += (step[b] + distance_[b]) * footprint_.inverse[a][b];
      const V distance = Math::magnitude(q);
      factor[a] = profile_at(profile_, distance);
      if (!kSlopes) continue;
      slope[a] = profile_at(profile_, distance, 1);
      if (profile_.continuity == 0) {
        // The triangle's kinks. The slope is the mean of both sides', which differ by the jump.
        half_jump[a] = distance == 1 ? V{} + A(0.5) : distance == 0 ? V{} - 1 : V{};
        slope[a] -= half_jump[a];
      }
      slope[a] = q > 0 ? slope[a] : q < 0 ? -slope[a] : V{};
    }
    weights[kValue] = factor[0] * factor[1] * factor[2];
    const A side = plan_.axis[0].rule[1].two_sided ? 0 : 1;
    for (int b = 0; kSlopes && b < 3; ++b) {
      weights[b] = V{};
      for (int a = 0; a < plan_.rank; ++a) {
        const A rate = footprint_.inverse[a][b];
        weights[b] += (half_jump[a] * (side * fabs(rate)) - slope[a] * rate) * factor[(a + 1) % 3] *
                      factor[(a + 2) % 3];
      }
    }
  }

  // Negative where a tap reads the fill value.
  TFR_INLINE I elements_of(const V* step) const {
    I element{}, outside{};
    for (int a = 0; a < plan_.rank; ++a) {
      const Axis<A>& axis = plan_.axis[a];
      I pixel = Lanes::whole(step[a]) + first_[a];
      if (!is_inside_) {
        pixel = fold<Math>(pixel, axis.fill_mode, Index(axis.size), Index(axis.period));
        const I bounded = greater(lesser(pixel, I{} + Index(axis.size - 1)), I{});
        outside = pixel == bounded ? outside : I{} - 1;
        pixel = bounded;
      }
      element += pixel * Index(axis.stride);
    }
    return element | outside;
  }

  // Calls f(first tap, steps along each axis, weights) for each vector of the taps in plane z.
  // Spare lanes repeat the last tap, with no weight.
  template <bool kSlopes, class F>
  TFR_INLINE void for_each_vector(int z, F f) const {
    const int plane = count_[0] * count_[1];
    const A per_row = A(1) / A(count_[0]);
    for (int tap = 0; tap < plane; tap += Lanes::kCount) {
      const V wanted = Lanes::lanes() + A(tap), place = lesser(wanted, V{} + A(plane - 1));
      const V y = Math::down((place + A(0.5)) * per_row);
      const V step[] = {place - y * A(count_[0]), y, V{} + A(z)};
      V weights[4] = {};
      weigh<kSlopes>(step, weights);
      for (V& weight : weights) weight = wanted == place ? weight : V{};
      f(tap, step, weights);
    }
  }

  // Calls f(element, weight, slopes) for the taps that are inside the image and count.
  template <bool kSlopes, class F>
  TFR_INLINE Totals for_each_tap(F f) const {
    if (misses_) return {{0, 0, 0, 1}, {0, 0, 0, 1}};
    constexpr int kFirst = kSlopes ? 0 : kValue;
    const int plane = count_[0] * count_[1];
    V all[4] = {};
    Totals totals{};
    for (int z = 0; z < count_[2]; ++z) {
      V plane_sums[4] = {};
      for_each_vector<kSlopes>(z, [&](int tap, const V* step, const V* weights) {
        for (int k = kFirst; k < 4; ++k) plane_sums[k] += weights[k];
        const I elements = elements_of(step);
        for (int lane = 0, lanes = lesser(+Lanes::kCount, plane - tap); lane < lanes; ++lane) {
          A own[4];
          bool counts = false;
          for (int k = kFirst; k < 4; ++k) counts |= (own[k] = Lanes::lane(weights[k], lane)) != 0;
          const Index element = Lanes::lane(elements, lane);
          if (element < 0) {
            for (int k = kFirst; k < 4; ++k) totals.outside[k] += own[k];
          } else if (counts) {
            f(element, own[kValue], own);
          }
        }
      });
      for (int k = kFirst; k < 4; ++k) all[k] += plane_sums[k];
    }
    for (int k = kFirst; k < 4; ++k) totals.all[k] = Lanes::sum(all[k]);
    return totals;
  }

  const Plan<A>& plan_;
  const Filter<A>& profile_;
  const TfrBuffers& buffers_;
  const Footprint<A>& footprint_;
  int64_t index_, origin_;
  bool misses_;  // the image, with every tap
  bool is_inside_ = true;
  int32_t first_[3], count_[3];  // of the taps along each axis
  A distance_[3];                // from the point to the first
};

}  // namespace TFR_ISA
}  // namespace tfr
