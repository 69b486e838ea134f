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

// Finds the reach without making windows. Fails unless all taps' rows lie inside the image.
template <class A>
__attribute__((flatten)) bool reach_from_warp(const Plan<A>& plan, const Block<A>& b,
                                              Reach& reach) {
  if (b.in_double || plan.filter.rounding != Rounding::kNone) return false;
  using V = Vec<float>;
  V low = V{} + kMostSafeCell, high{}, total{};
  unroll<3>([&](auto a) {
    if (b.rank != a + 1) return;
    const PositionReader<a + 1, float, A> positions(plan, b);
    for (int64_t i = 0, count = b.count; i < count; i += kLanes<float>) {
      prefetch(reinterpret_cast<uintptr_t>(b.entries) + i * (a + 1) * sizeof(float) + 4096,
               sizeof(V) * (a + 1));
      Coordinate<V> x[a + 1];
      positions.read(i, x);
      const V cell = VectorMath::down(x[a].offset) + x[a].origin;
      low = lesser(low, cell), high = greater(high, cell), total += cell;
    }
  });
  const float least = least_lane(low), most = greatest_lane(high);
  if (!(has_finite_sum(total) && least >= 0 && most < kMostSafeCell)) return false;
  const Rule<A>& rule = plan.axis[b.rank - 1].rule[0];
  reach.rows = {int32_t(least) - rule.lead, int32_t(most) - rule.lead + rule.count};
  reach.anchor = (reach.rows.begin + reach.rows.end) / 2;
  return reach.rows.begin >= 0 && reach.rows.end <= b.size[b.rank - 1];
}

template <class A>
void survey_blocks(const Job<A>& job, const Stages<A>& stages, Block<A>& b, int64_t begin,
                   int64_t end, Reach* reach) {
  for_each_block(job, b, 1, begin, end, [&](int64_t block) {
    if (reach_from_warp(job.values, b, reach[block])) return;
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
