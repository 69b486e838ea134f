// From a point's number to its image and its coordinates in pixels.
#pragma once

#include "cc/core/source.h"
#include "cc/cuda/arguments.h"
#include "cc/cuda/device/access.h"

namespace tfr::cuda {

// The fields of the Plan that cc/core reads for a point's source and its fill value. A local one
// costs nothing: the compiler sees the constants through it.
template <class A>
struct LocalPlan : Plan<A> {
  explicit TFR_DEVICE LocalPlan(const Call<A>& call) {
    this->rank = K.rank, this->output_dtype = TfrDtype(K.output_dtype), this->fills = K.fills;
    this->images = call.images;
    Source& source = this->source;
    source.kind = Source::Kind(K.kind), source.dtype = TfrDtype(K.warp_dtype);
    source.normalised = K.normalised, source.reversed = K.reversed;
    source.shared = false;  // so cc/core is given warp_of(batch), which needs no division
    source.sees_behind = K.sees_behind;
    source.entries = (K.rank + (K.kind == Source::kProjective)) * (K.rank + 1);
    this->filter.rounding = table<Filter<A>>().rounding;
    TFR_UNROLL_ON_GPU
    for (int a = 0; a < K.rank; ++a) {
      Axis<A>& axis = this->axis[a];
      axis.size = call.axis[a].size, axis.reflects_ties = K.axis[a].reflects_ties;
      axis.map32 = call.axis[a].map32, axis.map64 = call.axis[a].map64;
      axis.map32.bounded = axis.map64.bounded = K.axis[a].bounded;
    }
  }
};

template <class A, class I>
TFR_DEVICE I warp_of(const Call<A>& call, I batch) {
  if (K.shared) split_off(batch, call.repeats);
  return batch;
}

TFR_DEVICE int component_of(int a) { return K.reversed ? K.rank - 1 - a : a; }

template <class I, class A>
TFR_DEVICE I channels_of(const Call<A>& call) {
  return K.channels ? I(K.channels) : I(call.channels);
}

// From one pixel to the next along an axis, in elements.
template <class I, class A>
TFR_DEVICE I stride_of(const Call<A>& call, int a) {
  return a == 0 ? channels_of<I>(call) : I(call.axis[a].stride);
}

// Calls f(first channel) for each of a lane's chunks.
template <class I, class A, class F>
TFR_DEVICE void for_each_chunk(const Call<A>& call, F f) {
  const I first = threadIdx.x % K.lanes * K.chunk;
  if (K.channels) {
    if (K.lanes * K.chunk == K.channels || first < I(K.channels)) f(first);
  } else {
    TFR_NO_UNROLL
    for (I channel = first; channel < I(call.channels); channel += K.lanes * K.chunk) f(channel);
  }
}

template <class X, class A, class I>
TFR_DEVICE void grid_index_of(const Call<A>& call, I point, X* index) {
  repeat(K.rank,
         [&](int a) { index[a] = X(a + 1 < K.rank ? split_off(point, call.grid[a]) : point); });
}

template <class X, class A, class I>
TFR_DEVICE Projection<X> projection_of(const Call<A>& call, I batch, I point) {
  const LocalPlan<A> plan(call);
  Matrix<X> matrix;
  X index[3];
  read_matrix(plan, call.buffers.warp, warp_of(call, batch), matrix);
  grid_index_of(call, point, index);
  return {plan, K.rank, matrix, index};
}

// It does not branch, so a thread can have the reads of several points in flight.
template <class A, class I, class X>
struct Position {
  X x[3];
  I origin;  // of the image, in elements
  bool has_image;

  TFR_DEVICE Position(const Call<A>& call, I index) {
    const LocalPlan<A> plan(call);
    I batch = index;
    const I point = split_off(batch, call.points);
    const int32_t image = K.indexed ? call.buffers.image_index[batch] : 0;
    has_image = !K.indexed || (image >= 0 && image < call.images);
    origin = (K.indexed ? I(image) : batch) * I(call.image_step);

    if (K.kind >= Source::kAffine) {
      const Projection<X> projection = projection_of<X>(call, batch, point);
      repeat(K.rank, [&](int a) { x[a] = projection.mapped[a]; });
    } else {
      X entries[3], own_pixel[3];
      const I place = K.shared ? warp_of(call, batch) * I(call.points.value) + point : index;
      load<kCoordinates>(call.buffers.warp, I(place * K.rank), entries);
      if (K.kind == Source::kFlow) grid_index_of(call, point, own_pixel);
      repeat(K.rank, [&](int a) {
        const X entry = entries[component_of(a)];
        x[a] = K.kind == Source::kFlow ? own_pixel[a] - entry : entry;
      });
    }
    if (K.normalised)
      repeat(K.rank, [&](int a) { x[a] = unnormalise<ScalarMath>(x[a], map_in<X>(plan.axis[a])); });
  }
};

// Calls f with a value of the type that cells and fractions are found in.
template <class F>
TFR_DEVICE void with_precision(F f) {
  if constexpr (TFR_FIXED(K.in_double, true)) {
    if (K.in_double) f(double{});
  }
  if constexpr (TFR_FIXED(!K.in_double, true)) {
    if (!K.in_double) f(float{});
  }
}

}  // namespace tfr::cuda
