// A point's taps and weights, on the two paths that every kernel has.
//
// An inner point has all its taps in the image, and is not on a kink of the filter. InnerTaps
// handles it with no bounds tests. GeneralTaps handles any point, and applies the fill mode to each
// tap. In both, kDerivativeAxis is the axis along which the next higher derivative is taken, or
// kValue for none.
#pragma once

#include "cc/core/fill.h"
#include "cc/core/missing.h"
#include "cc/core/weights.h"
#include "cc/cuda/device/position.h"

namespace tfr::cuda {

constexpr int kValue = -1;
constexpr int kWindow = TFR_FIXED(K.longest_window ? K.longest_window : 1, kMaxWindow);
constexpr bool kShortWindows = TFR_FIXED(K.unrolled_general > 0, false);

// Returns the number of taps along axis `a`. The extra tap of a two-sided rule has weight only on a
// pixel centre, so inner points omit it.
template <bool kInner>
TFR_DEVICE int count_of(int a, bool is_slope) {
  return K.axis[a].window[is_slope].count - (kInner && K.axis[a].window[is_slope].two_sided);
}
template <bool kInner>
TFR_DEVICE int lead_of(int a, bool is_slope) {
  return K.axis[a].window[is_slope].lead - (kInner && K.axis[a].window[is_slope].two_sided);
}

template <bool kInner, int kAxis, bool kIsSlope, class A>
TFR_DEVICE void weigh(const Call<A>& call, A fraction, A* weight) {
  const Filter<A>& filter = table<Filter<A>>();
  const Window window = K.axis[kAxis].window[kIsSlope];
  const Rule<A>& given = call.axis[kAxis].rule[kIsSlope];
  Rule<A> rule;
  rule.order = window.order, rule.radius = window.radius;
  rule.two_sided = !kInner && window.two_sided;
  rule.count = count_of<kInner>(kAxis, kIsSlope);
  rule.scale = window.total ? 1 : given.scale;
  if (Unrolled(K.unrolled) != Unrolled::kNo && !rule.two_sided) {
    return repeat(rule.count, [&](int tap) {
      const A* terms = filter.coefficient[tap];
      weight[tap] = Unrolled(K.unrolled) == Unrolled::kLinear
                        ? unrolled_weight<2>(terms, tap, kIsSlope, rule.scale, fraction)
                        : unrolled_weight<4>(terms, tap, kIsSlope, rule.scale, fraction);
    });
  }
  if (window.radius == 0) return filter_weights(filter, rule, fraction, weight);
  A unblurred[kMaxTaps + 1];
  filter_weights(filter, rule, fraction, unblurred);
  // Keep the smoothing stencil in a separate Rule, so that the loop over the stencil does not force
  // `rule` out of registers.
  Rule<A> blur;
  blur.radius = window.radius, blur.count = window.count;
  repeat<kShortWindows>(2 * window.radius + 1, [&](int j) { blur.stencil[j] = given.stencil[j]; });
  repeat<kShortWindows>(window.count, [&](int j) { weight[j] = tap_weight(blur, unblurred, j); });
}

// Calls f(element, weight) for each tap. With kTested, taps of weight zero are skipped.
template <bool kTested, int kAxis = 2, class Taps, class I, class A, class F>
TFR_DEVICE void for_each_tap(const Taps& taps, I row, A weight, F f) {
  if constexpr (kAxis > 0) {
    if (kAxis >= K.rank) return for_each_tap<kTested, kAxis - 1>(taps, row, weight, f);
  }
  if constexpr (TFR_FIXED(kAxis < K.rank, true)) {
    constexpr bool kUnrolled =
        TFR_FIXED(kAxis < (Taps::kInner ? K.unrolled_inner : K.unrolled_general), false);
    repeat<kUnrolled>(count_of<Taps::kInner>(kAxis, kAxis == Taps::kDerivativeAxis), [&](int j) {
      const A w = taps.weight[kAxis][j];
      if (kTested && w == 0) return;
      const I step = taps.step(kAxis, j);
      if constexpr (kAxis > 0) {
        for_each_tap<kTested, kAxis - 1>(taps, I(row + step), weight * w, f);
      } else {
        // With 64-bit addition, a constant step becomes the instruction's immediate offset.
        f(Taps::kInner && K.channels ? int64_t(row) + int64_t(step) : int64_t(I(row + step)),
          weight * w);
      }
    });
  }
}

// Locates a point for the fast path. `is_inner` says whether the point may take that path, which
// needs all the point's taps in the image, and the point on no kink of the filter.
template <class A, class I>
struct InnerPoint {
  bool is_inner;
  I origin;
  int32_t cell[3];  // valid only if `is_inner`
  A fraction[3];

  TFR_DEVICE void locate(const Call<A>& call, I index) {
    with_precision([&](auto zero) {
      using X = decltype(zero);
      const Position<A, I, X> position(call, index);
      const LocalPlan<A> plan(call);
      is_inner = position.has_image && !outgrows_float(call, index), origin = position.origin;
      repeat(K.rank, [&](int a) {
        X whole, rest;
        split<ScalarMath, X>(position.x[a], splitting_of(plan, a), whole, rest);
        is_inner &= (whole >= X(K.axis[a].inner_begin)) & (whole < X(call.inner_end[a]));
        cell[a] = truncate(whole), fraction[a] = A(rest);
        if (K.axis[a].window[0].two_sided || K.axis[a].window[1].two_sided)
          is_inner &= fraction[a] != 0;
      });
    });
  }
};

template <class A, class I, int kAlong = kValue>
struct InnerTaps {
  static constexpr bool kInner = true;
  static constexpr int kDerivativeAxis = kAlong;
  A weight[3][kWindow];
  I stride[3];
  I first;  // the offset of the first tap, in elements

  TFR_DEVICE InnerTaps(const Call<A>& call, const InnerPoint<A, I>& point) : first(point.origin) {
    for_each_axis([&](auto axis) {
      constexpr int a = decltype(axis)::value;
      weigh<true, a, a == kDerivativeAxis>(call, point.fraction[a], weight[a]);
      stride[a] = stride_of<I>(call, a);
      first += I(point.cell[a] - lead_of<true>(a, a == kDerivativeAxis)) * stride[a];
    });
  }

  TFR_DEVICE I step(int a, int j) const { return j * stride[a]; }

  // Sums every tap, including those of weight zero. If a tap of weight zero reads NaN or infinity,
  // the sum is NaN, and the caller starts again on the general path.
  TFR_DEVICE void gather(const Call<A>& call, I channel, A* sum) const {
    repeat(K.chunk, [&](int c) { sum[c] = 0; });
    for_each_tap<false>(*this, I(first + channel), A(1), [&](int64_t element, A w) {
      A value[kMaxChunk];
      load<kChannels>(call.buffers.data, element, value);
      repeat(K.chunk, [&](int c) { sum[c] += w * value[c]; });
    });
  }
};

// Applies the fill mode to index `cell + shift` along axis `a`, and writes the pixel's offset.
// Returns false if the tap reads the fill value.
template <class A, class I>
TFR_DEVICE bool find_pixel(const Call<A>& call, int a, int32_t cell, int shift, I& offset) {
  // 32-bit indices are used only if Plan::is_compact, and then the periods fit with room to spare.
  using Signed = decltype(signed_like(I{}));
  const TfrFillMode mode = TfrFillMode(K.axis[a].fill_mode);
  const Signed size = Signed(call.axis[a].size);
  Signed i = Signed(cell) + shift;
  const bool inside = I(i) < I(size);
  if (mode == kTfrClamp || (mode != kTfrConstant && !inside))
    i = fold<ScalarMath>(i, mode, size, Signed(call.axis[a].period));
  offset = I(i) * stride_of<I>(call, a);
  return inside || mode != kTfrConstant;
}

// The taps of any point, as in Point of cc/core/point.h. Under `constant`, a tap outside the image
// gives its weight to the fill value.
template <class A, class I, int kAlong = kValue>
struct GeneralTaps {
  static constexpr bool kInner = false;
  static constexpr int kDerivativeAxis = kAlong;
  A weight[3][kWindow];
  I offset[3][kWindow];
  I first;
  A fill_weight;

  TFR_DEVICE GeneralTaps(const Call<A>& call, const GeneralPoint<A, I>& point)
      : first(point.origin) {
    FillShare<A, A> share;
    for_each_axis([&](auto axis) {
      constexpr int a = decltype(axis)::value;
      weigh<false, a, a == kDerivativeAxis>(call, point.at[a].fraction, weight[a]);
      A outside = 0;
      bool reaches_image = false;
      repeat<kShortWindows>(count_of<false>(a, a == kDerivativeAxis), [&](int j) {
        const int shift = j - lead_of<false>(a, a == kDerivativeAxis);
        const bool found = find_pixel(call, a, point.at[a].cell, shift, offset[a][j]);
        if (!found || point.is_nan_point) outside += weight[a][j], weight[a][j] = 0;
        reaches_image |= weight[a][j] != 0;
      });
      const A total = A(K.axis[a].window[a == kDerivativeAxis].total);
      share.include(reaches_image ? outside : total, total);
    });
    fill_weight = K.fills || K.votes || K.skips_nan ? share.outside : 0;
  }

  TFR_DEVICE I step(int a, int j) const { return offset[a][j]; }

  TFR_DEVICE void gather(const Call<A>& call, I channel, A* sum) const {
    const Fill fill(LocalPlan<A>(call), call.buffers);
    repeat(K.chunk,
           [&](int c) { sum[c] = fill_weight != 0 ? fill_weight * fill.at<A>(channel + c) : 0; });
    for_each_tap<true>(*this, I(first + channel), A(1), [&](int64_t element, A w) {
      A value[kMaxChunk];
      load<kChannels>(call.buffers.data, element, value);
      repeat(K.chunk, [&](int c) { sum[c] += w * value[c]; });
    });
  }

  TFR_DEVICE void gather_skipping(const Call<A>& call, I channel, A* mean) const {
    const Fill fill(LocalPlan<A>(call), call.buffers);
    A sum[kMaxChunk] = {}, weights[kMaxChunk] = {};
    repeat(K.chunk, [&](int c) {
      if (fill_weight != 0)
        add_unless_nan(fill.at<A>(channel + c), fill_weight, sum[c], weights[c]);
    });
    for_each_tap<true>(*this, I(first + channel), A(1), [&](int64_t element, A w) {
      A value[kMaxChunk];
      load<kChannels>(call.buffers.data, element, value);
      repeat(K.chunk, [&](int c) { add_unless_nan(value[c], w, sum[c], weights[c]); });
    });
    repeat(K.chunk,
           [&](int c) { mean[c] = mean_of_the_rest(sum[c], weights[c], call.least_weight); });
  }
};

// The K.points points of one thread. They are kThreads / K.lanes apart, so that neighbouring
// threads take neighbouring points.
template <class A, class I>
struct ThreadPoints {
  I first;
  InnerPoint<A, I> point[kMaxPoints];

  static TFR_DEVICE I first_of_thread() {
    return I(blockIdx.x) * (kThreads / K.lanes * K.points) + threadIdx.x / K.lanes;
  }
  TFR_DEVICE I index(int k) const { return first + k * (kThreads / K.lanes); }

  // Locates the points. Returns whether all of them exist and are inner.
  TFR_DEVICE bool locate(const Call<A>& call) {
    if (index(K.points - 1) >= I(call.count)) return false;
    bool all_inner = true;
    repeat(K.points, [&](int k) {
      point[k].locate(call, index(k));
      all_inner &= point[k].is_inner;
    });
    return all_inner;
  }
};

}  // namespace tfr::cuda
