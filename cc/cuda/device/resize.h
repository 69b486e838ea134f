// The resize and its transpose. `sum_rows` and `tabulate` write each axis's weights. `resize`
// gathers along all axes at once, so that no image lies in scratch memory and no sum needs an
// atomic.
//
// A table may lack room for a whole span: its axis is very long, or its scale is in a tensor that
// the host cannot read. With K.weighs_taps, `resize` computes the weights that are missing.
#pragma once

#include "cc/cuda/arguments.h"
#include "cc/cuda/device/access.h"

namespace tfr::cuda {

// The weight that the result's `index` gives the data's `source`. The divisors must be known.
template <class A>
TFR_DEVICE A normalised_weight(const AxisWeights<A>& axis, const A* divisors, int64_t index,
                               int64_t source) {
  const auto row = axis.row(K.transposed ? source : index);
  const int64_t pixel = K.transposed ? index : source;
  const A divisor = divisors[row.index];
  return pixel < row.first || pixel > row.last || divisor == 0 ? 0
                                                               : axis.weight(row, pixel) / divisor;
}

// Calls f(team, axis, index along it, whether that exists), with a team for each of the indices
// that the axes' rows, or under K.transposed their pixels, have between them.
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

// One chunk of a pixel of the result, and the data that it reads.
template <class A, class I>
struct ResizedChunk {
  I index[3];
  Span span[3];
  int64_t stride[3];
  int64_t first;  // the first tap's element

  TFR_DEVICE ResizedChunk(const ResizeCall<A>& call, I number) {
    first = K.channels ? 0 : split_off(number, call.chunks) * K.chunk;
    int64_t elements = K.channels ? K.channels : call.plan.channels;
    repeat(K.rank, [&](int a) {
      index[a] = split_off(number, call.table[a].size);
      span[a] = call.table[a].spans[index[a]];
      stride[a] = elements, first += span[a].first * elements;
      elements *= call.table[a].reads;
    });
    first += number * elements;
  }

  // Sums over the axes up to kAxis. A team divides the taps along x.
  template <int kAxis>
  TFR_DEVICE void gather(const ResizeCall<A>& call, const Team<I>& team, int64_t element,
                         A* sum) const {
    if constexpr (kAxis < 0) {
      load<kChannels>(call.buffers.data, element, sum);
    } else if (kAxis >= K.rank) {
      gather<kAxis - 1>(call, team, element, sum);
    } else if constexpr (TFR_FIXED(kAxis < K.rank, true)) {
      const AxisTable<A>& table = call.table[kAxis];
      A lost[kMaxChunk] = {};  // to rounding, in a long sum
      repeat(K.chunk, [&](int c) { sum[c] = 0; });
      TFR_NO_UNROLL
      for (int j = kAxis ? 0 : team.member; j < span[kAxis].count; j += kAxis ? 1 : team.size) {
        TFR_ASSERT(K.weighs_taps || j < table.slots);
        const A weight =
            K.weighs_taps && j >= table.slots
                ? normalised_weight(AxisWeights<A>(call.plan, kAxis, call.buffers.parameters),
                                    table.divisors, index[kAxis], span[kAxis].first + j)
                : table.weights[uint32_t(j) * uint32_t(table.size.value) + index[kAxis]];
        if (weight == 0) continue;
        A part[kMaxChunk];
        gather<kAxis - 1>(call, team, element + j * stride[kAxis], part);
        repeat(K.chunk, [&](int c) {
          const A term = weight * part[c] + lost[c], next = sum[c] + term;
          if (K.long_sums && next - next == 0) lost[c] = term - (next - sum[c]);
          sum[c] = next;
        });
      }
    }
  }
};

template <class A, class I>
TFR_DEVICE void resize(const ResizeCall<A>& call) {
  const Team<I> team(K.copies_pixels ? 0 : call.team);
  const bool exists = team.number < I(call.count);
  const ResizedChunk<A, I> chunk(call, exists ? team.number : 0);
  const int64_t element = int64_t(team.number) * K.chunk;
  if (K.copies_pixels) {
    RawChunk pixel;
    if (exists)
      pixel.load(call.buffers.data, chunk.first), pixel.store(call.buffers.output, element);
    return;
  }
  A sum[kMaxChunk] = {};
  if (exists) chunk.template gather<2>(call, team, chunk.first, sum);
  if (team.size > 1) repeat(K.chunk, [&](int c) { sum[c] = group_sum(sum[c], team.size); });
  if (exists && team.member == 0) store<kOutput>(call.buffers.output, element, sum);
}

}  // namespace tfr::cuda
