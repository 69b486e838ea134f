// The taps of a vector of points along one axis, for the sums of samples.
#pragma once

#include "cc/core/source.h"
#include "cc/core/weights.h"
#include "cc/cpu/vector/simd.h"

namespace tfr {
inline namespace TFR_ISA {

// An axis has three sets of weights: for a value, for a slope along another axis, and for a slope
// along this axis. The first two differ only under `smoothing`.
enum WeightSet { kOfValue, kAcross, kAlong };

template <class A>
struct AxisTaps {
  static constexpr int N = kLanes<A>;
  using V = Vec<A>;
  using I = Vec<int32_t, N>;

  int sets = 1, lead = 0;
  int begin = 0, end = 1;  // outside these taps no point has a weight
  I cell;
  V live;  // 0 for a point with a NaN coordinate, and otherwise 1
  V weight[3][kMaxWindow];
  V outside[3];  // the weight of the taps that read the fill value
  I pixel[kMaxWindow];

  // Starts with one tap of weight 1, which suits an axis that the data lacks.
  AxisTaps() { weight[kOfValue][0] = weight[kAcross][0] = V{} + 1, pixel[0] = I{}; }

  // Finds the tap weights for the coordinates `entries` along axis `a`. All sets of weights are
  // aligned to the taps of the widest set. `slopes` may be null.
  template <class X>
  TFR_RARE void weigh(const Plan<A>& values, const Plan<A>* slopes, int a, const X* entries) {
    const V fraction = find_cells(values, a, entries);
    const Rule<A>* rule[] = {values.axis[a].rule, slopes ? slopes->axis[a].rule : nullptr,
                             slopes ? slopes->axis[a].rule + 1 : nullptr};
    sets = slopes ? 3 : 1, begin = 0;
    // The linear kernel's slope has a third tap only on a pixel centre.
    if ((slopes ? slopes : &values)->unrolled == Unrolled::kLinear &&
        !(slopes && any(fraction == 0))) {
      lead = 0, end = 2;
      const A scale = rule[sets - 1]->scale;
      unroll<2>([&](auto j) {
        const A* terms = values.filter.coefficient[j];
        weight[kOfValue][j] = weight[kAcross][j] =
            unrolled_weight<2>(terms, j, false, scale, fraction);
        weight[kAlong][j] = unrolled_weight<2>(terms, j, true, scale, fraction);
      });
      if (!any(fraction != 0)) end = 1;
      return;
    }
    lead = rule[sets - 1]->lead, end = rule[sets - 1]->count;
    for (int set = 0; set < sets; ++set) {
      V* own = weight[set] + (lead - rule[set]->lead);
      if (rule[set]->count < end) {
        for (int j = 0; j < end; ++j) weight[set][j] = V{};
      }
      V unblurred[kMaxTaps + 1];
      filter_weights(values.filter, *rule[set], fraction, unblurred);
      for (int j = 0; j < rule[set]->count; ++j) own[j] = tap_weight(*rule[set], unblurred, j);
    }
    while (begin < end && !any(has_weight(begin))) ++begin;
    while (begin < end && !any(has_weight(end - 1))) --end;
  }

  TFR_INLINE auto has_weight(int j) const {
    const auto of_value = weight[kOfValue][j] != 0;
    return sets == 1 ? of_value : of_value | (weight[kAcross][j] != 0) | (weight[kAlong][j] != 0);
  }

  // Finds the taps' pixels. A tap that reads the fill value passes its weight to `outside`.
  TFR_INLINE void fold_taps(const Axis<A>& axis, V point_lives) {
    sets == 1 ? fold_sets<1>(axis, point_lives) : fold_sets<3>(axis, point_lives);
  }

  template <int kSets>
  TFR_RARE void fold_sets(const Axis<A>& axis, V point_lives) {
    const int32_t size = int32_t(axis.size);
    V reaches[kSets] = {}, lost[kSets] = {};
    for (int j = begin, stop = end; j < stop; ++j) {
      using Unsigned = Vec<uint32_t, N>;
      I i = I(Unsigned(cell) + uint32_t(j - lead));
      const I beyond = Unsigned(i) >= uint32_t(size);
      V keeps = point_lives;
      if (!axis.period) {
        i = fold<VectorMath>(i, kTfrClamp, greater(size, 1), 0);
        if (axis.fill_mode == kTfrConstant) keeps *= convert<A>(beyond + 1);
      } else if (any(beyond)) {
        for (int lane = 0; lane < N; ++lane)
          i[lane] = int32_t(pixel_of(axis, int64_t{cell[lane]} + (j - lead)));
      }
      pixel[j] = i;
      unroll<kSets>([&](auto set) {
        const V kept = weight[set][j] * keeps;
        lost[set] += weight[set][j] - kept, reaches[set] += VectorMath::magnitude(kept);
        weight[set][j] = kept;
      });
    }
    unroll<kSets>(
        [&](auto set) { outside[set] = reaches[set] == 0 ? V{} + A(set != kAlong) : lost[set]; });
  }

  // Returns the pixel that index `i` of the extended data reads, or -1 for the fill value.
  static TFR_INLINE int64_t pixel_of(const Axis<A>& axis, int64_t i) {
    if (uint64_t(i) < uint64_t(axis.size)) return i;
    if (axis.fill_mode == kTfrConstant) return -1;
    return fold<ScalarMath>(i, axis.fill_mode, axis.size, axis.period);
  }

 private:
  template <class X>
  TFR_INLINE V find_cells(const Plan<A>& plan, int a, const X* entries) {
    const Axis<A>& axis = plan.axis[a];
    const bool normalised = plan.source.normalised;
    V whole, fraction{};
    live = V{} + 1;
    if constexpr (sizeof(X) == sizeof(A)) {
      split<VectorMath, X>(in_pixels<VectorMath>(load<N>(entries), V{}, Source::kWarp, normalised,
                                                 map_in<X>(axis), X(0)),
                           splitting_of(plan, a), whole, fraction);
      if (!any(~(VectorMath::magnitude(whole) < kMostSafeCell)))
        return cell = convert<int32_t>(whole), fraction;
    }
    for (int lane = 0; lane < N; ++lane) {
      const Coordinate<X> x = in_pixels<ScalarMath>(entries[lane], X(0), Source::kWarp, normalised,
                                                    map_in<X>(axis), X(0));
      const Location<A> at = locate<A>(x, splitting_of(plan, a), axis.period);
      live[lane] = at.cell != kNanCell;
      cell[lane] = at.cell == kNanCell ? 0 : at.cell, fraction[lane] = at.fraction;
    }
    return fraction;
  }
};

}  // namespace TFR_ISA
}  // namespace tfr
