// The resize and its transpose. First a table is filled with each axis's weights. Then `resize`
// gathers along one axis or along all axes, so no sum needs an atomic. A span is the range of data
// indices that one index of the result reads.
//
// If no kernel is stretched, every span is padded to a window of K.longest_window pixels, so that
// the loops unroll.
//
// A table may lack room for a whole span, if its axis is very long or its scale is in a tensor that
// the host cannot read. With K.weighs_taps, `resize` computes the missing weights itself.
#pragma once

#include "cc/core/missing.h"
#include "cc/cuda/arguments.h"
#include "cc/cuda/device/access.h"

namespace tfr::cuda {

// Returns the weight of the data's index `source` in the result's index `index`. sum_rows must have
// written the divisors.
template <class A>
TFR_DEVICE A normalised_weight(const AxisWeights<A>& axis, const A* divisors, int64_t index,
                               int64_t source) {
  const auto row = axis.row(K.transposed ? source : index);
  const int64_t pixel = K.transposed ? index : source;
  const A divisor = divisors[row.index];
  return pixel < row.first || pixel > row.last || divisor == 0 ? 0
                                                               : axis.weight(row, pixel) / divisor;
}

// Assigns one team of threads to each index of each axis's table, and calls f(team, axis, index,
// whether the index exists). The indices are the forward pass's outputs or, under K.transposed, its
// inputs.
template <class A, class F>
TFR_DEVICE void with_own_index(const ResizeCall<A>& call, F f) {
  const Team<int64_t> team(call.team);
  const auto size = [&](int a) {
    return K.transposed ? call.plan.axis[a].from : call.plan.axis[a].to;
  };
  int a = 0;
  int64_t index = team.number;
  while (a + 1 < call.plan.rank && index >= size(a)) index -= size(a++);
  f(team, a, index, index < size(a));
}

template <class A, class I>
TFR_DEVICE void sum_rows(const ResizeCall<A>& call) {
  with_own_index(call, [&](const Team<int64_t>& team, int a, int64_t index, bool exists) {
    const AxisWeights<A> axis(call.plan, a, call.buffers.parameters);
    const auto row = axis.row(exists ? index : 0);
    double total = 0;
    TFR_NO_UNROLL
    for (int64_t pixel = row.first + team.member; exists && pixel <= row.last; pixel += team.size)
      total += axis.weight(row, pixel);
    total = group_sum(total, team.size);
    if (exists && team.member == 0) call.table[a].divisors[index] = axis.divisor(A(total));
  });
}

template <class A, class I>
TFR_DEVICE void tabulate(const ResizeCall<A>& call) {
  with_own_index(call, [&](const Team<int64_t>& team, int a, int64_t index, bool exists) {
    if (!exists) return;
    const AxisWeights<A> axis(call.plan, a, call.buffers.parameters);
    const AxisTable<A>& table = call.table[a];
    const auto weight = [&](int64_t i) {
      return normalised_weight(axis, table.divisors, index, i);
    };
    Interval span = K.transposed ? axis.readers({index, index}) : Interval(axis.row(index));
    while (span.first <= span.last && weight(span.first) == 0) ++span.first;
    while (span.first < span.last && weight(span.last) == 0) --span.last;
    const int32_t count = int32_t(greater<int64_t>(span.last - span.first + 1, 0));
    if (team.member == 0) table.spans[index] = {int32_t(span.first), count};
    TFR_NO_UNROLL
    for (int slot = team.member; slot < lesser(count, table.slots); slot += team.size)
      table.weights[slot * table.size.value + index] = weight(span.first + slot);
  });
}

// Does the work of sum_rows and tabulate in one kernel, for a resize in which every output reads a
// fixed window of K.longest_window pixels. Shorter spans are padded with weights of zero.
template <class A, class I>
TFR_DEVICE void tabulate_windows(const ResizeCall<A>& call) {
  with_own_index(call, [&](const Team<int64_t>&, int a, int64_t index, bool exists) {
    if (!exists) return;
    const AxisWeights<A> axis(call.plan, a, call.buffers.parameters);
    const AxisTable<A>& table = call.table[a];
    auto row = axis.row(index);
    // A row is longer than the window only if both of its ends lie on the kernel's edge.
    if (row.last - row.first == table.slots && axis.weight(row, row.first) == 0) ++row.first;
    const int64_t first = lesser<int64_t>(row.first, table.reads - table.slots);
    table.spans[index] = {int32_t(first), table.slots};
    A weight[TFR_FIXED(K.longest_window ? K.longest_window : 1, kMaxTaps)];
    double total = 0;
    repeat(K.longest_window, [&](int j) {
      const bool is_read = first + j >= row.first && first + j <= row.last;
      total += weight[j] = is_read ? axis.weight(row, first + j) : 0;
    });
    const A divisor = axis.divisor(A(total));
    repeat(K.longest_window, [&](int j) {
      table.weights[index * K.longest_window + j] =
          divisor == 0 || weight[j] == 0 ? 0 : weight[j] / divisor;
    });
  });
}

// One chunk of channels of one result pixel, with the spans of data that it reads.
template <class A, class I>
struct ResizedChunk {
  I index[3], stride[3];
  Span span[3];
  I first, result;  // the offsets of the first tap in the data, and of the chunk in the result

  ResizedChunk() = default;

  // Each team of threads computes a chunk in each of K.points consecutive rows. This constructor
  // finds the chunk in row `k` of team `number`. Rows beyond the end of the axis repeat the last
  // row.
  TFR_DEVICE ResizedChunk(const ResizeCall<A>& call, I number, int k) {
    result = first = K.channels ? 0 : split_off(number, call.chunks) * K.chunk;
    I elements = K.channels ? K.channels : I(call.channels), results = elements;
    repeat(K.rank, [&](int a) {
      const AxisTable<A>& table = call.table[a];
      index[a] = K.points > 1 && a == K.rank - 1
                     ? lesser<I>(split_off(number, call.runs) * K.points + k, table.size.value - 1)
                     : split_off(number, table.size);
      span[a] = table.spans[index[a]], stride[a] = elements;
      first += span[a].first * elements, result += index[a] * results;
      elements *= table.reads, results *= I(table.size.value);
    });
    first += number * elements, result += number * results;
  }

  // Sums the taps over axes 0 to kAxis. With kTested, taps of weight zero are skipped.
  template <bool kTested, int kAxis = 2>
  TFR_DEVICE void gather(const ResizeCall<A>& call, const Team<I>& team, I row, A* sum,
                         Part wanted = Part::kWhole) const {
    if constexpr (kAxis > 0) {
      if (kAxis >= K.rank) return gather<kTested, kAxis - 1>(call, team, row, sum, wanted);
    }
    if constexpr (TFR_FIXED(kAxis < K.rank, true)) {
      A lost[kMaxChunk] = {};  // the rounding error so far, for Kahan summation
      repeat(K.chunk, [&](int c) { sum[c] = 0; });
      const auto add_tap = [&](int j) {
        const A weight = weight_of(call, kAxis, j);
        if (kTested && weight == 0) return;
        A part[kMaxChunk];
        const I step = j * stride[kAxis];
        if constexpr (kAxis > 0) {
          gather<kTested, kAxis - 1>(call, team, row + step, part, wanted);
        } else {
          // With 64-bit addition, a constant step becomes the load's immediate offset.
          load<kChannels>(call.buffers.data,
                          !kTested && K.channels ? int64_t(row) + step : int64_t(I(row + step)),
                          part);
          repeat(K.chunk, [&](int c) { part[c] = part_of(part[c], wanted); });
        }
        repeat(K.chunk, [&](int c) {
          if (!K.long_sums) return void(sum[c] += weight * part[c]);
          const A term = weight * part[c] + lost[c], next = sum[c] + term;
          if (next - next == 0) lost[c] = term - (next - sum[c]);
          sum[c] = next;
        });
      };
      if constexpr (kTested) {
        // The threads of a team divide the taps along the first axis.
        TFR_NO_UNROLL
        for (int j = kAxis ? 0 : team.member; j < span[kAxis].count; j += kAxis ? 1 : team.size)
          add_tap(j);
      } else if (K.longest_window) {
        repeat<TFR_FIXED(kAxis < K.unrolled_inner, false)>(K.longest_window, add_tap);
      } else {
        for (int j = 0; j < span[kAxis].count; ++j) add_tap(j);
      }
    }
  }

  TFR_DEVICE A weight_of(const ResizeCall<A>& call, int a, int j) const {
    const AxisTable<A>& table = call.table[a];
    TFR_ASSERT(K.weighs_taps || j < table.slots);
    if (K.longest_window) return (table.weights + uint32_t(index[a] * K.longest_window))[j];
    if (!K.weighs_taps || j < table.slots)
      return table.weights[uint32_t(j) * uint32_t(table.size.value) + uint32_t(index[a])];
    const AxisWeights<A> axis(call.plan, call.first_axis + a, call.buffers.parameters);
    return normalised_weight(axis, table.divisors, index[a], span[a].first + j);
  }
};

// The fast path of `resize`. It does not test for weights of zero, so that many loads can be in
// flight at once. Returns false if a sum is NaN. A tap of weight zero may have caused the NaN, so
// the caller must then redo the sums.
template <class A, class I>
TFR_DEVICE bool resize_untested(const ResizeCall<A>& call, const Team<I>& team) {
  ResizedChunk<A, I> chunk[kMaxPoints];
  A sum[kMaxPoints][kMaxChunk], checksum = -0.f;
  repeat(K.points, [&](int k) {
    chunk[k] = {call, team.number, k};
    chunk[k].template gather<false>(call, team, chunk[k].first, sum[k]);
    repeat(K.chunk, [&](int c) { checksum += sum[k][c]; });
  });
  repeat(K.points, [&](int k) { store<kOutput>(call.buffers.output, chunk[k].result, sum[k]); });
  return checksum == checksum;
}

template <class A, class I>
TFR_DEVICE void resize(const ResizeCall<A>& call) {
  const Team<I> team(K.lanes == 1 ? 0 : call.team);
  const bool exists = team.number < I(call.count);
  const bool is_simple = K.lanes == 1 && !K.copies_pixels && !K.weighs_taps;
  if (is_simple && (!exists || resize_untested(call, team))) return;
  repeat<false>(K.points, [&](int k) {
    const ResizedChunk<A, I> chunk(call, exists ? team.number : 0, k);
    if (K.copies_pixels) {
      RawChunk pixel;
      if (exists)
        pixel.load(call.buffers.data, chunk.first), pixel.store(call.buffers.output, chunk.result);
      return;
    }
    A sum[kMaxChunk] = {}, weights[kMaxChunk] = {};
    const auto sum_part = [&](Part part, A* sums) {
      if (exists) chunk.template gather<true>(call, team, chunk.first, sums, part);
      if (team.size > 1) repeat(K.chunk, [&](int c) { sums[c] = group_sum(sums[c], team.size); });
    };
    sum_part(K.skips_nan ? Part::kValues : Part::kWhole, sum);
    if (K.skips_nan) {
      sum_part(Part::kWeights, weights);
      repeat(K.chunk,
             [&](int c) { sum[c] = mean_of_the_rest(sum[c], weights[c], call.plan.least_weight); });
    }
    if (exists && team.member == 0) store<kOutput>(call.buffers.output, chunk.result, sum);
  });
}

}  // namespace tfr::cuda
