// The gradient to the warp or the matrix. It needs no atomics, so it is always reproducible.
//
// Each lane (thread) multiplies the slopes of its channels by the upstream gradient, and the lanes
// of a point add their results with shuffles. For a matrix or a shared warp, many points add to
// each entry. Those points are summed in parts, and sum_parts adds the parts in a fixed order.
#pragma once

#include "cc/cuda/device/scatter.h"

namespace tfr::cuda {

// One lane's contribution to the gradient at a point.
template <class A>
struct Slopes : PointGradient<A> {
  TFR_DEVICE Slopes() : PointGradient<A>{} {}

  TFR_DEVICE void add(const Slopes& other) {
    each_axis(K.rank, [&](int a) { this->to_point[a] += other.to_point[a]; });
    each_pair(K.antialiases ? K.rank : 0,
              [&](int a, int b) { this->to_inverse.at[a][b] += other.to_inverse.at[a][b]; });
  }

  TFR_DEVICE bool has_footprint_gradient() const {
    bool is_nonzero = false;
    each_pair(K.antialiases ? K.rank : 0,
              [&](int a, int b) { is_nonzero |= this->to_inverse.at[a][b] != 0; });
    return is_nonzero;
  }
};

template <class A, class I>
TFR_DEVICE Slopes<A> differentiate_inner(const Call<A>& call, const InnerPoint<A, I>& point,
                                         I index, bool scatters = false) {
  Slopes<A> slopes;
  for_each_chunk<I>(call, [&](I channel) {
    A upstream[kMaxChunk];
    load<kChannels>(call.buffers.grad_output, element_of(call, index, channel), upstream);
    // The slopes along all axes read the same pixels, and the compiler loads each pixel only once.
    for_each_axis([&](auto axis) {
      constexpr int a = decltype(axis)::value;
      A slope[kMaxChunk];
      InnerTaps<A, I, a>(call, point).gather(call, channel, slope);
      repeat(K.chunk, [&](int c) { slopes.to_point[a] += slope[c] * upstream[c]; });
    });
    if (scatters) scatter_chunk(call, InnerTaps<A, I>(call, point), channel, upstream);
  });
  return slopes;
}

template <class A, class I>
TFR_DEVICE Slopes<A> differentiate_general(const Call<A>& call, I index) {
  const GeneralPoint<A, I> point(call, index);
  Slopes<A> slopes;
  for_each_axis([&](auto axis) {
    constexpr int a = decltype(axis)::value;
    const GeneralTaps<A, I, a> taps(call, point);
    for_each_chunk<I>(call, [&](I channel) {
      A upstream[kMaxChunk], slope[kMaxChunk];
      load<kChannels>(call.buffers.grad_output, element_of(call, index, channel), upstream);
      taps.gather(call, channel, slope);
      repeat(K.chunk, [&](int c) { slopes.to_point[a] += guarded_product(slope[c], upstream[c]); });
    });
  });
  return slopes;
}

// Computes the slopes of this thread's points, starting at point `first`. The caller must zero
// `slopes`. Entries for points beyond the end of the batch stay zero.
template <class A, class I>
TFR_DEVICE void find_slopes(const Call<A>& call, I first, Slopes<A>* slopes) {
  const auto differentiate_stretched = [&](const auto& point, auto s) {
    for_each_chunk<I>(call, [&](I channel) {
      point.template differentiate<decltype(s), kMaxChunk>(channel, K.chunk, *slopes);
    });
  };
  if (if_stretched<kFloats>(call, first, differentiate_stretched)) return;
  ThreadPoints<A, I> points;
  points.first = first;
  if (points.locate(call)) {
    A checksum = 0;
    repeat(K.points, [&](int k) {
      slopes[k] = differentiate_inner(call, points.point[k], points.index(k));
      repeat(K.rank, [&](int a) { checksum += slopes[k].to_point[a]; });
    });
    if (checksum == checksum) return;
  }
  repeat<false>(K.points, [&](int k) {
    if (points.index(k) >= I(call.count)) return;
    const Slopes<A> found = differentiate_general(call, points.index(k));
    // Indexing by the run-time value k would move the array out of registers.
    repeat(K.points, [&](int j) {
      repeat(K.rank, [&](int a) {
        slopes[j].to_point[a] = j == k ? found.to_point[a] : slopes[j].to_point[a];
      });
    });
  });
}

// Adds up the lanes' slopes for the point at `index`. Returns true in the one lane that receives
// the sum in `gradient`, ordered as the warp's components are. That lane also writes the gradient
// terms for the point's neighbours.
template <class A, class I>
TFR_DEVICE bool sum_lanes(const Call<A>& call, I index, bool exists, Slopes<A> slopes,
                          A* gradient) {
  repeat(K.rank,
         [&](int a) { gradient[component_of(a)] = group_sum(slopes.to_point[a], K.lanes); });
  each_pair(K.antialiases ? K.rank : 0, [&](int a, int b) {
    slopes.to_inverse.at[a][b] = group_sum(slopes.to_inverse.at[a][b], K.lanes);
  });
  if (!exists || threadIdx.x % K.lanes != 0) return false;
  if (slopes.has_footprint_gradient())
    Neighbourhood<A, I>(call, index).record_neighbour_gradients(slopes.to_inverse);
  return true;
}

template <class A, class I>
TFR_DEVICE void differentiate(const Call<A>& call) {
  const I first = ThreadPoints<A, I>::first_of_thread();
  Slopes<A> slopes[kMaxPoints];
  find_slopes(call, first, slopes);
  repeat(K.points, [&](int k) {
    const I index = first + k * (kThreads / K.lanes);
    A gradient[3];
    if (sum_lanes(call, index, index < I(call.count), slopes[k], gradient))
      store<kCoordinates>(call.buffers.grad_warp, I(index * K.rank), gradient);
  });
}

// Computes the gradients to both the warp and the data, from one reading of the point and of the
// upstream gradient.
template <class A, class I>
TFR_DEVICE void differentiate_both(const Call<A>& call) {
  const I index = group_number<I>(K.lanes);
  const bool exists = index < I(call.count);
  Slopes<A> slopes;
  if (exists) {
    InnerPoint<A, I> point;
    point.locate(call, index);
    const bool scatters = !leaves_terms_to_unbiased_scatter(call.sink.census);
    A checksum = NAN;
    if (point.is_inner) {
      slopes = differentiate_inner(call, point, index, scatters), checksum = 0;
      repeat(K.rank, [&](int a) { checksum += slopes.to_point[a]; });
    } else if (scatters) {
      scatter_taps(call, GeneralTaps<A, I>(call, GeneralPoint<A, I>(call, index)), index);
    }
    if (checksum != checksum) slopes = differentiate_general(call, index);
  }
  A gradient[3];
  if (sum_lanes(call, index, exists, slopes, gradient))
    store<kCoordinates>(call.buffers.grad_warp, I(index * K.rank), gradient);
}

// The gradient to a shared warp. Each group of lanes takes one point, and sums its gradient over
// one part of the batch elements that share the warp.
template <class A, class I>
TFR_DEVICE void differentiate_shared(const Call<A>& call) {
  const I group = group_number<I>(K.lanes), points = I(call.points.value);
  I warp = group;
  const I point = split_off(warp, call.points), part = split_off(warp, call.parts.count);
  const I repeats = I(call.repeats.value), begin = warp * repeats + part * I(call.parts.length);
  const bool exists = int64_t(warp) * int64_t(repeats) < call.batch;
  const I end = exists ? lesser(I(begin + call.parts.length), I((warp + 1) * repeats)) : 0;
  Slopes<A> sums;
  TFR_NO_UNROLL
  for (I batch = begin; batch < end; ++batch) {
    Slopes<A> slopes;
    find_slopes(call, I(batch * points + point), &slopes);
    sums.add(slopes);
  }
  A gradient[3];
  if (!sum_lanes(call, I(begin * points + point), exists, sums, gradient)) return;
  if (!call.parts.sums)
    return store<kCoordinates>(call.buffers.grad_warp, group * K.rank, gradient);
  repeat(K.rank, [&](int k) { call.parts.sums[group * K.rank + k] = gradient[k]; });
}

// Returns a point's projection in precision X. If a homography needs double, this projects in
// double and then rounds, because a depth computed in float is meaningless near the horizon.
template <class X, class A, class I>
TFR_DEVICE Projection<X> rounded_projection_of(const Call<A>& call, I batch, I point) {
  if (K.kind != Source::kProjective || K.in_double || !matrix_of(call, batch).in_double)
    return projection_of<X>(call, batch, point);
  const Projection<double> wide = projection_of<double>(call, batch, point);
  Projection<X> rounded;
  repeat(K.rank, [&](int a) {
    rounded.place[a] = X(wide.place[a]), rounded.mapped[a] = X(wide.mapped[a]);
  });
  rounded.depth = X(wide.depth);
  return rounded;
}

// The gradient to a matrix. Each team of threads takes one part of a batch element's points. The
// gradient is linear in the slopes, so each lane accumulates its own matrix gradient, and the lanes
// are summed only at the end.
template <class A, class I>
TFR_DEVICE void differentiate_matrix(const Call<A>& call) {
  const Team<I> team(call.parts.team);
  const bool exists = team.number < I(call.batch * call.parts.count.value);
  I batch = exists ? team.number : 0;
  const I begin = split_off(batch, call.parts.count) * I(call.parts.length);
  const I points = I(call.points.value);
  const I end = exists ? lesser(I(begin + call.parts.length), points) : 0;
  with_precision([&](auto zero) {
    using X = decltype(zero);
    Matrix<X> sums{};
    Matrix<A> through_footprint{};
    Slopes<A> uniform;  // an affine map has one footprint, which is differentiated once
    TFR_NO_UNROLL
    for (I point = begin + team.member / K.lanes; point < end; point += team.size / K.lanes) {
      Slopes<A> slopes;
      find_slopes(call, I(batch * points + point), &slopes);
      const X terms[] = {X(slopes.to_point[0]), X(slopes.to_point[1]), X(slopes.to_point[2])};
      rounded_projection_of<X>(call, batch, point)
          .pull_back(K.rank, K.kind == Source::kProjective, terms, sums);
      if (K.kind == Source::kAffine) {
        uniform.add(slopes);
      } else if (slopes.has_footprint_gradient()) {
        Neighbourhood<A, I>(call, I(batch * points + point))
            .pull_back_to_matrix(slopes.to_inverse, through_footprint);
      }
    }
    if (uniform.has_footprint_gradient())
      Neighbourhood<A, I>(call, I(batch * points))
          .pull_back_to_matrix(uniform.to_inverse, through_footprint);
    const LocalPlan<A> plan(call);
    for_each_matrix_entry(plan, [&](int row, int column, int k) {
      const X own = sums.at[row][column] + (K.antialiases ? through_footprint.at[row][column] : 0);
      const X total = group_sum(own, team.size);
      if (!exists || team.member != 0) return;
      const double sum = total / matrix_of(call, batch).divisor;
      const int64_t entry = team.number * plan.source.entries + k;
      if (!call.parts.sums)
        return write_float(call.buffers.grad_warp, TfrDtype(K.warp_dtype), entry, sum);
      call.parts.sums[entry] = sum;
    });
  });
}

// Adds up the partial sums, with one group of lanes for each entry of the gradient.
template <class A, class I>
TFR_DEVICE void sum_parts(const PartSums& p) {
  const I entry = group_number<I>(K.lanes), entries = I(p.entries);
  const bool exists = entry < I(p.warps) * entries;
  const int64_t first = int64_t(entry / entries) * p.parts * p.entries + entry % entries;
  double sum = 0;
  for (int64_t part = threadIdx.x % K.lanes; exists && part < p.parts; part += K.lanes)
    sum += p.sums[first + part * p.entries];
  sum = group_sum(sum, K.lanes);
  if (exists && threadIdx.x % K.lanes == 0)
    write_float(p.result, TfrDtype(K.warp_dtype), entry, sum);
}

}  // namespace tfr::cuda
