// Finds a point's image and its coordinates in pixels, from the point's index in the batch.
#pragma once

#include "cc/core/source.h"
#include "cc/cuda/arguments.h"
#include "cc/cuda/device/access.h"

namespace tfr::cuda {

TFR_DEVICE int component_of(int a) { return K.reversed ? K.rank - 1 - a : a; }

// Rebuilds the fields of the Plan that cc/core reads, from K and the kernel's argument. A local
// Plan costs nothing, because the compiler propagates the constants through it.
template <class A>
struct LocalPlan : Plan<A> {
  explicit TFR_DEVICE LocalPlan(const Call<A>& call) {
    this->rank = K.rank, this->output_dtype = TfrDtype(K.output_dtype), this->fills = K.fills;
    this->dtype = TfrDtype(K.dtype), this->channels = K.channels ? K.channels : call.channels;
    this->votes = K.votes;
    Source& source = this->source;
    source.kind = Source::Kind(K.kind), source.dtype = TfrDtype(K.warp_dtype);
    source.normalised = K.normalised, source.reversed = K.reversed;
    source.in_double = K.in_double, source.sees_behind = K.sees_behind;
    source.entries = (K.rank + (K.kind == Source::kProjective)) * (K.rank + 1);
    this->filter.rounding = table<Filter<A>>().rounding;
    TFR_UNROLL_ON_GPU
    for (int a = 0; a < K.rank; ++a) {
      Axis<A>& axis = this->axis[a];
      source.grid[a] = call.grid[a].value;
      axis.size = call.axis[a].size, axis.stride = a ? call.axis[a].stride : this->channels;
      axis.fill_mode = TfrFillMode(K.axis[a].fill_mode), axis.period = call.axis[a].period;
      axis.reflects_ties = K.axis[a].reflects_ties, axis.component = component_of(a);
      axis.map32 = call.axis[a].map32, axis.map64 = call.axis[a].map64;
      axis.map32.bounded = axis.map64.bounded = K.axis[a].bounded;
      axis.rule[1].two_sided = K.axis[a].window[1].two_sided;
    }
  }
};

template <class A, class I>
TFR_DEVICE I warp_of(const Call<A>& call, I batch) {
  if (K.shared) split_off(batch, call.repeats);
  return batch;
}

template <class A, class I>
TFR_DEVICE const Prepared<A>& matrix_of(const Call<A>& call, I batch) {
  return call.matrices[warp_of(call, batch)];
}

template <class I, class A>
TFR_DEVICE I channels_of(const Call<A>& call) {
  return K.channels ? I(K.channels) : I(call.channels);
}

// Returns the stride between pixels along axis `a`, in elements.
template <class I, class A>
TFR_DEVICE I stride_of(const Call<A>& call, int a) {
  return a == 0 ? channels_of<I>(call) : I(call.axis[a].stride);
}

// Calls f(first channel) for each chunk of channels that this thread handles.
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
  X index[3];
  grid_index_of(call, point, index);
  return {plan, K.rank, matrix_of(call, batch).template in<X>(), index};
}

// Reads a point's coordinates. The constructor has no run-time branch, so a thread can have the
// loads of several points in flight.
template <class A, class I, class X>
struct Position {
  Coordinate<X> x[3];
  I origin;  // the offset of the point's image, in elements
  bool has_image;

  TFR_DEVICE Position(const Call<A>& call, I index) {
    const LocalPlan<A> plan(call);
    I batch = index;
    const I point = split_off(batch, call.points);
    const int32_t image = K.indexed ? call.buffers.image_index[batch] : 0;
    has_image = !K.indexed || (image >= 0 && image < call.images);
    origin = (K.indexed ? I(image) : batch) * I(call.image_step);

    X entry[3], pixel[3] = {}, snap = 0;
    if (K.kind >= Source::kAffine) {
      const Projection<X> projection = projection_of<X>(call, batch, point);
      repeat(K.rank, [&](int a) { entry[a] = projection.mapped[a]; });
      if (K.warp_dtype == kTfrFloat64) snap = matrix_of(call, batch).template in<X>().snap;
    } else {
      X entries[3];
      const I place = K.shared ? warp_of(call, batch) * I(call.points.value) + point : index;
      load<kCoordinates>(call.buffers.warp, I(place * K.rank), entries);
      if (K.kind == Source::kFlow) grid_index_of(call, point, pixel);
      repeat(K.rank, [&](int a) { entry[a] = entries[component_of(a)]; });
    }
    repeat(K.rank, [&](int a) {
      x[a] = in_pixels<ScalarMath>(entry[a], pixel[a], Source::Kind(K.kind), K.normalised,
                                   map_in<X>(plan.axis[a]), snap);
    });
  }
};

// Returns whether the point's matrix needs double, although the kernel is compiled for float
// coordinates.
template <class A, class I>
TFR_DEVICE bool outgrows_float(const Call<A>& call, I index) {
  if (K.in_double || K.kind < Source::kAffine) return false;
  split_off(index, call.points);
  return matrix_of(call, index).in_double;
}

// Calls f with a value of the type in which cells and fractions are computed.
template <class F>
TFR_DEVICE void with_precision(F f, bool outgrown = false) {
  if constexpr (TFR_FIXED(K.in_double || K.kind >= Source::kAffine, true)) {
    if (K.in_double || outgrown) return f(double{});
  }
  if constexpr (TFR_FIXED(!K.in_double, true)) f(float{});
}

// The cells and fractions of any point, inside the image or not. For a point whose kernel
// `antialias` has stretched, the cell is always the coordinate's floor.
template <class A, class I>
struct GeneralPoint : Site<A> {
  I origin;

  GeneralPoint() = default;
  TFR_DEVICE GeneralPoint(const Call<A>& call, I index, bool is_stretched = false) {
    const auto place = [&](auto zero) {
      const Position<A, I, decltype(zero)> position(call, index);
      const LocalPlan<A> plan(call);
      this->is_nan_point = !position.has_image, origin = position.origin;
      repeat(K.rank, [&](int a) {
        const bool periodic =
            K.axis[a].fill_mode != kTfrConstant && K.axis[a].fill_mode != kTfrClamp;
        this->at[a] = locate<A>(position.x[a], is_stretched ? Splitting{} : splitting_of(plan, a),
                                periodic ? call.axis[a].period : 0);
        this->is_nan_point |= this->at[a].cell == kNanCell;
      });
    };
    with_precision(place, outgrows_float(call, index));
  }
};

// Returns whether the point's image index is out of range. The host cannot check the index, so
// float results are NaN for such a point.
template <class A, class I>
TFR_DEVICE bool lacks_image(const Call<A>& call, I index) {
  split_off(index, call.points);
  return K.indexed && uint32_t(call.buffers.image_index[index]) >= call.images;
}

}  // namespace tfr::cuda
