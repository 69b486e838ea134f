// Finds which image rows the points touch, to divide the scatter into bands and to sort points.
#pragma once

#include "cc/cpu/vector/points.h"
#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
Reach reach_of(const Block<A>& b) {
  constexpr int N = kLanes<A>;
  const int a = b.rank - 1;
  Ints<A> low = load<N>(b.start[a]), high = low;
  for (int i = N; i < b.count; i += N) {
    low = lesser(low, load<N>(b.start[a] + i));
    high = greater(high, load<N>(b.start[a] + i));
  }
  const Rows rows{least_lane(low), greatest_lane(high) + b.extent[a]};
  return {rows.end > b.size[a] ? Rows{0, b.size[a]} : rows, b.start[a][b.count / 2]};
}

template <class A>
void survey_blocks(const Job<A>& job, const Stages<A>& stages, Block<A>& b, int64_t begin,
                   int64_t end, Reach* reach) {
  for_each_block(job, b, 1, begin, end, [&](int64_t block) {
    stages.windows(job.values, b, {0}, b);
    reach[block] = reach_of(b);
  });
}

template <class A>
void find_strips(const Job<A>& job, const Stages<A>& stages, Block<A>& b, int64_t begin,
                 int64_t end, uint8_t* strips) {
  for_each_block(job, b, 1, begin, end, [&](int64_t) {
    stages.windows(job.values, b, {0}, b);
    for_each_piece<kLanes<int32_t>>(b.count, [&](int i, auto n) {
      const auto strip = load<n>(b.start[b.rank - 1] + i) >> job.strip_shift;
      if constexpr (n == 1) {
        strips[i] = uint8_t(strip);
      } else {
        store(strips + i, convert<uint8_t>(strip));
      }
    });
    strips += b.count;
  });
}

}  // namespace TFR_ISA
}  // namespace tfr
