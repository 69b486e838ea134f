// Under `antialias`, the points whose kernel is stretched. cc/core does all of their work.
#pragma once

#include "cc/core/stretched_point.h"
#include "cc/cuda/device/position.h"

namespace tfr::cuda {

// The further fields that a footprint and a StretchedPoint read.
template <class A>
struct StretchedPlan : LocalPlan<A> {
  explicit TFR_DEVICE StretchedPlan(const Call<A>& call) : LocalPlan<A>(call) {
    this->dtype = TfrDtype(K.dtype), this->channels = channels_of<int64_t>(call);
    this->points = call.points.value, this->image_elements = call.image_step;
    Source& source = this->source;
    source.shared = K.shared, source.repeats = call.repeats.value, source.in_double = K.in_double;
    if (!source.is_matrix()) source.entries = this->points * K.rank;
    repeat(K.rank, [&](int a) {
      Axis<A>& axis = this->axis[a];
      source.grid[a] = call.grid[a].value;
      axis.stride = stride_of<int64_t>(call, a), axis.component = component_of(a);
      axis.fill_mode = TfrFillMode(K.axis[a].fill_mode), axis.period = call.axis[a].period;
      axis.rule[1].two_sided = K.axis[a].window[1].two_sided;
    });
  }
};

enum Dtypes { kAnyDtype, kFloats };

// If the point exists and is stretched, calls f(its StretchedPoint) and returns true.
template <Dtypes kDtypes, class A, class I, class F>
TFR_DEVICE bool if_stretched(const Call<A>& call, I index, F f) {
  if constexpr (TFR_FIXED(K.antialiases != 0, true)) {
    if (!K.antialiases || index >= I(call.count)) return false;
    const StretchedPlan<A> plan(call);
    I batch = index;
    const I point = split_off(batch, call.points);
    int64_t place[3] = {};
    grid_index_of(call, point, place);
    const Footprint<A> footprint = footprint_at<A>(plan, call.buffers.warp, batch, point, place);
    if (!footprint.is_stretched) return false;
    const Filter<A>& profile = table<Filter<A>[2]>()[1];
    with_type(TfrDtype(K.dtype), [&](auto s) {
      using S = decltype(s);
      if constexpr (std::is_same_v<SumType<S>, A> &&
                    (kDtypes == kAnyDtype || !std::is_integral_v<S>))
        f(StretchedPoint<A, S>(plan, profile, call.buffers, footprint, batch, point));
    });
  }
  return K.antialiases;
}

}  // namespace tfr::cuda
