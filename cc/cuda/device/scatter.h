// The gradient to the data, by atomic additions. Each lane (thread) adds one channel at a time, or
// four with one instruction, so that neighbouring lanes add to neighbouring elements. sink.h does
// the additions, and piles.h explains the census and the unbiased scatter.
#pragma once

#include "cc/cuda/device/sample.h"
#include "cc/cuda/device/sink.h"

namespace tfr::cuda {

template <class A, class I, class Taps>
TFR_DEVICE void scatter_chunk(const Call<A>& call, const Taps& taps, I channel, const A* upstream) {
  for_each_tap<true>(taps, I(taps.first + channel), A(1), [&](int64_t element, A weight) {
    A terms[kMaxChunk];
    repeat(K.chunk, [&](int c) { terms[c] = weight * upstream[c]; });
    add_terms(call.sink, element, terms, K.chunk);
  });
}

template <class A, class I, class Taps>
TFR_DEVICE void scatter_taps(const Call<A>& call, const Taps& taps, I index) {
  for_each_chunk<I>(call, [&](I channel) {
    A upstream[kMaxChunk];
    load<kChannels>(call.buffers.grad_output, element_of(call, index, channel), upstream);
    scatter_chunk(call, taps, channel, upstream);
  });
}

template <class A, class I>
TFR_DEVICE void scatter_point(const Call<A>& call, I index) {
  InnerPoint<A, I> point;
  point.locate(call, index);
  if (point.is_inner) return scatter_taps(call, InnerTaps<A, I>(call, point), index);
  scatter_taps(call, GeneralTaps<A, I>(call, GeneralPoint<A, I>(call, index)), index);
}

template <class A, class Point>
TFR_DEVICE void scatter_stretched(const Call<A>& call, const Point& point) {
  const auto scatter_channels = [&](int64_t first, int count, Columns columns) {
    unsigned long long taps = 0;
    const auto add = [&](int64_t element, const A* terms) {
      repeat(count / K.chunk, [&](int j) {
        add_terms(call.sink, element + j * K.chunk, terms + j * K.chunk, K.chunk);
      });
      ++taps;
    };
    point.template scatter<kMaxChunk>(first, count, add, columns);
    if (K.in_fixed_point && call.sink.measuring && first == 0)
      atomicAdd(call.sink.stretched_taps, taps);
  };
  // With few channels, each lane takes all the channels of its own columns of taps, so that the
  // lanes do not all weigh and add the same pixel.
  if (K.channels) return scatter_channels(0, K.channels, {int(threadIdx.x % K.lanes), K.lanes});
  for_each_chunk<int64_t>(call, [&](int64_t channel) { scatter_channels(channel, K.chunk, {}); });
}

template <class A, class I>
TFR_DEVICE void scatter_stretched_or_plain(const Call<A>& call, I index) {
  if (if_stretched<kFloats>(call, index,
                            [&](const auto& point, auto) { scatter_stretched(call, point); }))
    return;
  if (index < I(call.count)) scatter_point(call, index);
}

template <class A, class I>
TFR_DEVICE void scatter(const Call<A>& call) {
  if (leaves_terms_to_unbiased_scatter(call.sink.census)) return;
  scatter_stretched_or_plain(call, group_number<I>(K.lanes));
}

template <class A, class I>
TFR_DEVICE void scatter_unbiased(const Call<A>& call) {
  for_each_item_if_piled<I>(call.sink.census, call.count,
                            [&](I index) { scatter_stretched_or_plain(call, index); });
}

// Counts a point's taps in the census (see piles.h). All of a pixel's channels receive equally many
// terms, so counting one channel is enough.
template <class A, class I>
TFR_DEVICE void count_taps(const Call<A>& call, const GeneralPoint<A, I>& point, I channel) {
  const GeneralTaps<A, I> taps(call, point);
  for_each_tap<true>(taps, I(taps.first + channel), A(1),
                     [&](int64_t element, A) { count_term(call.sink.census, element); });
}

// The census kernel (see piles.h), with one thread for each point that the census picks.
template <class A, class I>
TFR_DEVICE void count_terms(const Call<A>& call) {
  const Census& census = call.sink.census;
  const I index = I(point_for_census(census));
  const auto count_stretched = [&](const auto& point, auto) {
    point.template scatter<1>(0, 1,
                              [&](int64_t element, const A*) { count_term(census, element); });
  };
  if (if_stretched<kFloats>(call, index, count_stretched)) return;
  if (index < I(call.count)) count_taps(call, GeneralPoint<A, I>(call, index), I{0});
}

}  // namespace tfr::cuda
