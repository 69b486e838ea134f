// The kernels for `majority`, with one thread for each channel of a point.
#pragma once

#include "cc/core/labels.h"
#include "cc/cuda/device/resize.h"
#include "cc/cuda/device/sample.h"

namespace tfr::cuda {

// Returns the key of the label with the most votes. for_each_vote(f) must call f(key, weight) for
// each tap. A thread has no room for a table of counts, so it counts one label at a time, in
// increasing order, until the remaining labels cannot win.
template <class W, class F>
TFR_DEVICE int64_t winner_of(F for_each_vote) {
  constexpr int64_t kGreatest = IntegerRange<int64_t>::highest;
  int64_t next = kGreatest;
  W left = 0, most = -1;
  for_each_vote([&](int64_t key, W weight) { next = lesser(next, key), left += weight; });
  const W tie = left * kTiedShare;
  int64_t winner = next;
  TFR_NO_UNROLL
  while (left > most) {
    const int64_t candidate = next;
    W votes = 0;
    next = kGreatest;
    for_each_vote([&](int64_t key, W weight) {
      if (key == candidate) votes += weight;
      if (key > candidate) next = lesser(next, key);
    });
    if (most < 0 || votes > most + tie) most = votes, winner = candidate;
    left -= votes;
  }
  return winner;
}

template <class A, class I>
TFR_DEVICE void vote(const Call<A>& call) {
  const I index = group_number<I>(K.lanes);
  if (index >= I(call.count)) return;
  if (K.dtype <= kTfrFloat64 && lacks_image(call, index)) return write_nans(call, index);
  const LocalPlan<A> plan(call);
  // for_each_weight(f) must call f(element, weight) for each tap, with -1 for the fill value.
  const auto count_in = [&](auto zero, auto for_each_weight) {
    for_each_chunk<I>(call, [&](I channel) {
      const int64_t winner = winner_of<decltype(zero)>([&](auto add) {
        for_each_weight([&](int64_t element, A weight) {
          add(key_of_tap(plan, call.buffers, element, channel), weight);
        });
      });
      write_label(call.buffers.output, TfrDtype(K.dtype), element_of(call, index, channel), winner);
    });
  };
  const auto count_stretched = [&](const auto& point, auto) {
    count_in(double{}, [&](auto f) { point.for_each_vote(f); });
  };
  if (if_stretched<kLabels>(call, index, count_stretched)) return;
  const GeneralTaps<A, I> taps(call, GeneralPoint<A, I>(call, index));
  count_in(A{}, [&](auto f) {
    for_each_tap<true>(taps, taps.first, A(1), f);
    if (taps.fill_weight != 0) f(-1, taps.fill_weight);
  });
}

template <class A, class I>
TFR_DEVICE void resize_by_vote(const ResizeCall<A>& call) {
  const I number = group_number<I>(1);
  if (number >= I(call.count)) return;
  const ResizedChunk<A, I> chunk(call, number, 0);
  const auto along = [&](int a, I first, A outer, auto f) {
    if (a >= K.rank) return f(first, outer);
    TFR_NO_UNROLL
    for (int j = 0; j < chunk.span[a].count; ++j)
      f(I(first + j * chunk.stride[a]), outer * chunk.weight_of(call, a, j));
  };
  const int64_t winner = winner_of<double>([&](auto add) {
    along(2, chunk.first, A(1), [&](I slice, A of_slice) {
      along(1, slice, of_slice, [&](I row, A of_row) {
        along(0, row, of_row, [&](I element, A weight) {
          add(read_key(call.buffers.data, TfrDtype(K.dtype), element), weight);
        });
      });
    });
  });
  write_label(call.buffers.output, TfrDtype(K.dtype), chunk.result, winner);
}

}  // namespace tfr::cuda
