// For AVX2, where spreading weights over slots and summing a slot's lanes take most of the slopes'
// time. Here the windows are transposed instead, so that a vector holds one element of eight
// points.
#pragma once

#include <algorithm>

#include "cc/cpu/vector/block.h"

namespace tfr {
inline namespace TFR_ISA {

template <class S, int kChannels>
constexpr bool kGoesPlanar = kVectorBytes == 32 && std::is_same_v<S, float> && kChannels > 1;

// Element k of the run at start(lane), for every lane. It reads up to three elements more.
template <int kLength, class V, class F>
TFR_INLINE void load_planar(F start, V* planes) {
  unroll<(kLength + 3) / 4>([&](auto group) TFR_LAMBDA {
    V runs[4], pairs[4];
    unroll<4>([&](auto k) TFR_LAMBDA {
      runs[k] = join(load<sizeof(V) / 8>(start(k) + 4 * group),
                     load<sizeof(V) / 8>(start(k + 4) + 4 * group));
    });
    unroll<4>([&](auto k) {
      pairs[k] = every_other_by_halves<k / 2, 2>(runs[k % 2 * 2], runs[k % 2 * 2 + 1]);
    });
    unroll<std::min(kLength - 4 * group, 4)>([&](auto k) {
      planes[4 * group + k] = every_other_by_halves<k % 2>(pairs[k / 2 * 2], pairs[k / 2 * 2 + 1]);
    });
  });
}

// Each tap's dot product with `upstream`, for the vector of points at `i`. x is fastest.
template <class Shape, int kChannels, class A>
TFR_INLINE void dot_planar(const Block<A>& b, int64_t i, const A* upstream, Vec<A>* dots) {
  constexpr int kTaps = Shape::kTaps;
  Vec<A> factor[kChannels];
  load_planar<kChannels>([&](int lane) { return upstream + (i + lane) * kChannels; }, factor);
  int64_t offset[kLanes<A>];
  unroll<kLanes<A>>([&](auto k) { offset[k] = b.offset[i + k]; });
  unroll<Shape::kRank == 2 ? kTaps : kTaps * kTaps>([&](auto r) TFR_LAMBDA {
    const A* row =
        static_cast<const A*>(b.image) + r % kTaps * b.stride[1] + r / kTaps * b.stride[2];
    Vec<A> planes[kTaps * kChannels];
    load_planar<kTaps * kChannels>([&](int lane) { return row + offset[lane]; }, planes);
    unroll<kTaps * kChannels>([&](auto k) {
      Vec<A>& dot = dots[r * kTaps + k / kChannels];
      dot = k % kChannels ? fused(planes[k], factor[k % kChannels], dot) : planes[k] * factor[0];
    });
  });
}

}  // namespace TFR_ISA
}  // namespace tfr
