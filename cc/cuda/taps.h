// A point's taps where their count is known at compile time, so that they stay in registers.
#pragma once

#include "cc/cuda/general.h"

namespace tfr::cuda {

template <int kTapCount, int kAxes>
struct Shape {
  static constexpr int kTaps = kTapCount, kRank = kAxes, kLead = (kTaps - 1) / 2;
  static constexpr int kCount = kTaps * kTaps * (kRank == 3 ? kTaps : 1);

  // Which of axis a's taps belongs to the point's tap number `tap`.
  static constexpr TFR_INLINE int along(int tap, int a) {
    return (a == 0 ? tap : a == 1 ? tap / kTaps : tap / kTaps / kTaps) % kTaps;
  }
};

// N channels that move with one instruction, unless N is 3.
template <class S, int N>
struct alignas(N == 3 ? sizeof(S) : N * sizeof(S)) Pack {
  S item[N];
};

template <int N, class S>
TFR_DEVICE void load_pack(const S* source, float* values) {
  const Pack<S, N> pack = *reinterpret_cast<const Pack<S, N>*>(source);
  TFR_UNROLL
  for (int c = 0; c < N; ++c) values[c] = widen<float>(pack.item[c]);
}

// One of the three dtypes that are summed in float, chosen at run time.
template <int N>
TFR_DEVICE void load_floats(const void* array, TfrDtype dtype, int64_t first, float* values) {
  if (dtype == kTfrFloat32) return load_pack<N>(static_cast<const float*>(array) + first, values);
  if (dtype == kTfrFloat16) return load_pack<N>(static_cast<const Half*>(array) + first, values);
  load_pack<N>(static_cast<const Bfloat*>(array) + first, values);
}

template <int kRank>
struct Position {
  float entry[kRank];
  Location<float> at[kRank];
  bool is_void;

  // Reading comes apart from locating, so that a thread can have several reads in flight.
  TFR_DEVICE void read(const Call<float>& call, int64_t index) {
    load_floats<kRank>(call.buffers.warp, call.plan.problem.warp_dtype, index * kRank, entry);
  }

  TFR_DEVICE void locate(const Plan<float>& plan, uint32_t point, int64_t image) {
    const bool flow = plan.problem.coordinates == kTfrFlow;
    is_void = image < 0;
    TFR_UNROLL
    for (int a = 0; a < kRank; ++a) {
      uint32_t own_pixel = 0;
      if (flow) {
        own_pixel = point % uint32_t(plan.axis[a].size);
        point /= uint32_t(plan.axis[a].size);
      }
      at[a] = tfr::locate(plan.problem, plan.axis[a], flow ? entry[kRank - 1 - a] : entry[a],
                          own_pixel);
      is_void |= at[a].cell == kVoidCell;
    }
  }
};

// The pixel that index `i` of the extended data reads, or -1 for the fill value.
TFR_DEVICE int32_t pixel_of(const Plan<float>& plan, int a, int32_t i) {
  const int32_t size = int32_t(plan.axis[a].size);
  if (uint32_t(i) < uint32_t(size)) return i;
  if (plan.problem.fill_mode == kTfrConstant) return -1;
  return fold<ScalarMath>(i, plan.problem.fill_mode, size, int32_t(plan.axis[a].period));
}

template <int kTaps>
struct AxisTaps {
  int32_t offset[kTaps];  // negative outside the image
  float weight[kTaps];

  TFR_DEVICE void place(const Plan<float>& plan, int a, int32_t cell, bool is_void) {
    TFR_UNROLL
    for (int k = 0; k < kTaps; ++k) place_one(plan, a, k, cell - (kTaps - 1) / 2 + k, is_void);
  }
  TFR_DEVICE void place_one(const Plan<float>& plan, int a, int k, int32_t index, bool is_void) {
    offset[k] = (is_void ? -1 : pixel_of(plan, a, index)) * int32_t(plan.axis[a].stride);
  }
  TFR_DEVICE void weigh(const Plan<float>& plan, int a, bool raised, float fraction) {
    TFR_UNROLL
    for (int k = 0; k < kTaps; ++k)
      weight[k] = fixed_weight<kTaps>(plan.filter.coefficient[k], k, raised,
                                      plan.axis[a].rule[1].scale, fraction);
  }
  TFR_DEVICE bool counts(int k) const { return offset[k] >= 0 && weight[k] != 0; }

  TFR_DEVICE void share_fill(FillShare<float, float>& share, float total) const {
    float outside = 0;
    bool reaches_image = false;
    TFR_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      reaches_image |= counts(k);
      if (offset[k] < 0) outside += weight[k];
    }
    share.include(reaches_image ? outside : total, total);
  }
};

template <class Shape>
struct Taps {
  AxisTaps<Shape::kTaps> axis[Shape::kRank];

  TFR_DEVICE Taps(const Plan<float>& plan, const Position<Shape::kRank>& position) {
    TFR_UNROLL
    for (int a = 0; a < Shape::kRank; ++a) {
      axis[a].place(plan, a, position.at[a].cell, position.is_void);
      axis[a].weigh(plan, a, false, position.at[a].fraction);
    }
  }

  // Calls f(tap number, offset, weight) for each tap that is inside the image and has a weight.
  template <class F>
  TFR_DEVICE void for_each(F f) const {
    TFR_UNROLL
    for (int tap = 0; tap < Shape::kCount; ++tap) {
      uint32_t offset = 0;
      float weight = 1;
      bool counts = true;
      TFR_UNROLL
      for (int a = Shape::kRank - 1; a >= 0; --a) {
        const int k = Shape::along(tap, a);
        offset += axis[a].offset[k];
        weight *= axis[a].weight[k];
        counts &= axis[a].counts(k);
      }
      if (counts) f(tap, int32_t(offset), weight);
    }
  }

  // The fill value's weight, where axis `raised` holds slopes.
  TFR_DEVICE float fill_weight(int raised) const {
    FillShare<float, float> share;
    TFR_UNROLL
    for (int a = 0; a < Shape::kRank; ++a) axis[a].share_fill(share, a != raised);
    return share.outside;
  }
};

}  // namespace tfr::cuda
