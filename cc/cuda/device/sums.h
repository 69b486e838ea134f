// The kernels for sums of samples; cc/core/sums.h defines them and the term "row". A group of lanes
// (threads) shares a row and divides its channels. Each lane visits the row's points in order, on
// the general path of taps.h.
#pragma once

#include "cc/cuda/device/scatter.h"
#include "cc/cuda/sums_call.h"

namespace tfr::cuda {

// A sum with Kahan compensation, because one bin of `roi_align` may have a million terms.
template <class A>
struct LongSum {
  A value = 0, excess = 0;

  TFR_DEVICE void add(A term) {
    const A corrected = term - excess, next = value + corrected, error = (next - value) - corrected;
    value = next, excess = error - error == 0 ? error : 0;
  }
};

// The points of one row on the level that this launch handles.
template <class A, class I>
class Row {
 public:
  TFR_DEVICE Row(const SumsCall<A>& sums, I number) : s_(sums), call_(sums.call), number_(number) {
    I rest = number;
    first_channel = split_off(rest, s_.groups) * I(s_.width);
    count = I(s_.run.value);
    if (K.arrangement != kTfrBins) return;
    box_ = number, bin_ = split_off(box_, call_.points);
    const int32_t image = call_.buffers.image_index[box_];
    const Box box(s_.boxes, box_, K.rank, s_.levels, image >= 0 && image < call_.images);
    is_flawed = box.is_flawed, is_mine = (box.is_flawed ? 0 : box.level) == s_.level;
    count = is_mine ? box.samples : 0, origin_ = I(image) * I(call_.image_step);
    repeat(K.rank, [&](int a) { along_[a] = box.count[component_of(a)]; });
  }

  // Returns point k's index in the weights and, for listed points, in the warp.
  TFR_DEVICE I index(I k) const { return number_ * I(s_.row_points) + s_.level * count + k; }

  TFR_DEVICE A weight(I k) const {
    if (K.arrangement == kTfrBins) return A(1) / A(count);
    return read_float<A>(s_.weights, TfrDtype(K.weight_dtype), index(k));
  }

  // Returns point k. For a bin, also writes each coordinate's derivative by the box's extent.
  TFR_DEVICE GeneralPoint<A, I> point(I k, A* by_extent = nullptr) const {
    if (K.arrangement == kTfrListed) return GeneralPoint<A, I>(call_, index(k));
    if (K.arrangement == kTfrBins) return point_of_bin(uint32_t(k), by_extent);
    GeneralPoint<A, I> moved(call_, number_);
    repeat(K.rank, [&](int a) {
      const uint32_t step = uint32_t(split_off(k, s_.side)) - uint32_t(s_.side.value / 2);
      moved.at[a].cell = moved.is_nan_point ? 0 : int32_t(uint32_t(moved.at[a].cell) + step);
    });
    return moved;
  }

  // Calls f(channel of the data, element of the queries) for each of this lane's chunks.
  template <class F>
  TFR_DEVICE void for_each_chunk(F f) const {
    TFR_NO_UNROLL
    for (I c = threadIdx.x % K.lanes * K.chunk; c < I(s_.width); c += K.lanes * K.chunk)
      f(first_channel + c, number_ * I(s_.width) + c);
  }

  // Returns this lane's part of the dot product of the query with the sample, or the slope, that
  // `taps` gives.
  template <class Taps>
  TFR_DEVICE A dot(const Taps& taps) const {
    A sum = 0;
    for_each_chunk([&](I channel, I element) {
      A sample[kMaxChunk], query[kMaxChunk];
      taps.gather(call_, channel, sample);
      load<kChannels>(call_.buffers.grad_output, element, query);
      repeat(K.chunk, [&](int c) { sum += guarded_product(sample[c], query[c]); });
    });
    return sum;
  }

  I first_channel, count;
  bool is_mine = true, is_flawed = false;  // `is_mine`: the box is on this launch's level

 private:
  TFR_DEVICE GeneralPoint<A, I> point_of_bin(uint32_t k, A* by_extent) const {
    const LocalPlan<A> plan(call_);
    GeneralPoint<A, I> found;
    found.is_nan_point = false, found.origin = origin_;
    with_precision([&](auto zero) {
      using X = decltype(zero);
      I bin = bin_;
      repeat(K.rank, [&](int a) {
        const int64_t n = along_[a], first = int64_t(box_) * 2 * K.rank + component_of(a);
        const X index = X(int64_t(split_off(bin, call_.grid[a])) * n + k % along_[a]);
        const X total = X(int64_t(call_.grid[a].value) * n);
        k /= along_[a];
        const TfrDtype dtype = TfrDtype(K.warp_dtype);
        const X x =
            place_in_box(read_float<X>(call_.buffers.warp, dtype, first),
                         read_float<X>(call_.buffers.warp, dtype, first + K.rank), index, total);
        found.at[a] = locate<A>(
            in_pixels<ScalarMath>(x, zero, Source::kWarp, false, map_in<X>(plan.axis[a]), zero),
            splitting_of(plan, a), call_.axis[a].period);
        found.is_nan_point |= found.at[a].cell == kNanCell;
        if (by_extent) by_extent[a] = A(place_in_box(zero, X(1), index, total));
      });
    });
    return found;
  }

  const SumsCall<A>& s_;
  const Call<A>& call_;
  I number_, box_, bin_, origin_;
  uint32_t along_[3];  // the bin's samples along each axis
};

template <class A, class I>
TFR_DEVICE void sum_samples(const SumsCall<A>& sums) {
  const I number = group_number<I>(K.lanes);
  if (number >= I(sums.rows)) return;
  const Row<A, I> row(sums, number);
  if (!row.is_mine) return;
  const bool has_levels = K.arrangement == kTfrListed && sums.levels > 1;
  row.for_each_chunk([&](I channel, I element) {
    LongSum<A> sum[kMaxChunk];
    if (has_levels && sums.level > 0)
      repeat(K.chunk, [&](int c) { sum[c].value = sums.partial[element + c]; });
    TFR_NO_UNROLL
    for (I k = 0; k < row.count; ++k) {
      const A weight = row.weight(k);
      if (weight == 0) continue;
      A sample[kMaxChunk];
      GeneralTaps<A, I>(sums.call, row.point(k)).gather(sums.call, channel, sample);
      repeat(K.chunk, [&](int c) { sum[c].add(weight * sample[c]); });
    }
    A values[kMaxChunk];
    repeat(K.chunk, [&](int c) { values[c] = row.is_flawed ? A(NAN) : sum[c].value; });
    if (!has_levels || sums.level == sums.levels - 1)
      return store<kOutput>(sums.call.buffers.output, element, values);
    repeat(K.chunk, [&](int c) { sums.partial[element + c] = values[c]; });
  });
}

// Computes each sample's dot product with its query, with one group of lanes per point.
template <class A, class I>
TFR_DEVICE void correlate_samples(const SumsCall<A>& sums) {
  I number = group_number<I>(K.lanes);
  const I k = split_off(number, sums.run);
  const bool exists = number < I(sums.rows);
  const Row<A, I> row(sums, exists ? number : 0);
  const A dot =
      group_sum(exists ? row.dot(GeneralTaps<A, I>(sums.call, row.point(k))) : 0, K.lanes);
  if (exists && threadIdx.x % K.lanes == 0)
    write_float(sums.to_weights, TfrDtype(K.weight_dtype), row.index(k), dot);
}

// Computes the warp's gradient, with one group of lanes per listed point, window or bin. For boxes,
// sum_parts then adds up the bins.
template <class A, class I>
TFR_DEVICE void differentiate_sums(const SumsCall<A>& sums) {
  const Call<A>& call = sums.call;
  const bool listed = K.arrangement == kTfrListed, binned = K.arrangement == kTfrBins;
  I number = group_number<I>(K.lanes);
  const I first = listed ? split_off(number, sums.run) : 0;
  const bool exists = number < I(sums.rows);
  const Row<A, I> row(sums, exists ? number : 0);
  LongSum<A> slope[3], by_extent[3];
  TFR_NO_UNROLL
  for (I k = first; exists && k < (listed ? first + 1 : row.count); ++k) {
    A share[3];
    const GeneralPoint<A, I> point = row.point(k, share);
    for_each_axis([&](auto axis) {
      constexpr int a = decltype(axis)::value;
      const A term = guarded_product(row.weight(k), row.dot(GeneralTaps<A, I, a>(call, point)));
      slope[a].add(term);
      if (binned) by_extent[a].add(term * share[a]);
    });
  }
  const bool writes = exists && row.is_mine && threadIdx.x % K.lanes == 0;
  repeat(K.rank, [&](int a) {
    const A total = group_sum(slope[a].value, K.lanes);
    if (binned) {
      const A moment = group_sum(by_extent[a].value, K.lanes);
      const int64_t entry = int64_t(number) * 2 * K.rank + component_of(a);
      if (writes) call.parts.sums[entry] = total, call.parts.sums[entry + K.rank] = moment;
    } else if (writes) {
      write_float(call.buffers.grad_warp, TfrDtype(K.warp_dtype),
                  int64_t(listed ? row.index(first) : number) * K.rank + component_of(a), total);
    }
  });
}

template <class A, class I>
TFR_DEVICE void scatter_row(const SumsCall<A>& sums, I number) {
  const Row<A, I> row(sums, number);
  TFR_NO_UNROLL
  for (I k = 0; k < row.count; ++k) {
    const A weight = row.weight(k);
    if (weight == 0) continue;
    const GeneralTaps<A, I> taps(sums.call, row.point(k));
    row.for_each_chunk([&](I channel, I element) {
      A query[kMaxChunk];
      load<kChannels>(sums.call.buffers.grad_output, element, query);
      repeat(K.chunk, [&](int c) { query[c] *= weight; });
      scatter_chunk(sums.call, taps, channel, query);
    });
  }
}

template <class A, class I>
TFR_DEVICE void scatter_sums(const SumsCall<A>& sums) {
  if (leaves_terms_to_unbiased_scatter(sums.call.sink.census)) return;
  const I number = group_number<I>(K.lanes);
  if (number < I(sums.rows)) scatter_row(sums, number);
}

template <class A, class I>
TFR_DEVICE void scatter_sums_unbiased(const SumsCall<A>& sums) {
  for_each_item_if_piled<I>(sums.call.sink.census, sums.rows,
                            [&](I number) { scatter_row(sums, number); });
}

// Estimates how many gradient terms land on each pixel (see piles.h), with one thread per sampled
// point. Points are numbered as if every row had `per_row` of them. A row that is a box's bin may
// have more, so the thread for point k also counts k + per_row, k + 2 per_row, and so on.
template <class A, class I>
TFR_DEVICE void count_terms_of_sums(const SumsCall<A>& sums) {
  const Census& census = sums.call.sink.census;
  const int64_t point = point_for_census(census), per_row = census.points / sums.rows;
  if (point == census.points) return;
  const Row<A, I> row(sums, I(point / per_row));
  TFR_NO_UNROLL
  for (I k = I(point % per_row); k < row.count; k += I(per_row)) {
    if (row.weight(k) != 0) count_taps(sums.call, row.point(k), row.first_channel);
  }
}

}  // namespace tfr::cuda
