// A block's warp entries, turned into cells and fractions.
#pragma once

#include "cc/cpu/block.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
void number_points(Block<A>& b) {
  constexpr int N = kLanes<int32_t>;
  for (int i = 0; i < b.count;) {
    // An image on this path has fewer than 2^31 pixels.
    const uint32_t point = uint32_t(b.point(i)), row = point / b.size[0];
    const int32_t x = point % b.size[0], z = b.rank == 3 ? row / b.size[1] : 0;
    const int32_t y = row - z * b.size[1];
    const int run = b.points ? 1 : lesser(b.size[0] - x, b.count - i);
    b.own_pixel[0][i] = x, b.own_pixel[1][i] = y, b.own_pixel[2][i] = z;
    for (int k = 0; run > 1 && k < run; k += N) {
      store(b.own_pixel[0] + i + k, iota<N>() + (x + k));
      store(b.own_pixel[1] + i + k, Vec<int32_t>{} + y);
      store(b.own_pixel[2] + i + k, Vec<int32_t>{} + z);
    }
    i += run;
  }
  for (int a = 0; a < 3; ++a)
    store(b.own_pixel[a] + b.count, Vec<int32_t>{} + b.own_pixel[a][b.count - 1]);
}

template <class A, class V>
TFR_RARE void tame_lanes(Block<A>& b, int a, int first, V cell, int64_t period) {
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    const int i = first + lane;
    int32_t tamed = fabs(cell[lane]) < kTameCell ? int32_t(cell[lane]) : tame(cell[lane], period);
    if (tamed == kVoidCell) {
      tamed = 0;
      if (i < b.count) b.voids.add(i);
    }
    b.cell[a][i] = tamed;
    if (b.fraction[a][i] != b.fraction[a][i]) b.fraction[a][i] = 0;
  }
}

// The pixel coordinates of the vector of points at `i`.
template <int kRank, class X, class A>
TFR_INLINE void read_positions(const Plan<A>& plan, TfrCoordinates coordinates, const Block<A>& b,
                               const X* entries, int64_t i, Vec<X>* x) {
  constexpr int N = kLanes<X>;
  Vec<X> entry[kRank];
  unroll<kRank>([&](auto k) { entry[k] = load<N>(entries + i * kRank + k * N); });
  if (coordinates == kTfrFlow) {
    unroll<kRank>([&](auto a) {
      x[a] = convert<X>(load<N>(b.own_pixel[a] + i)) - every<kRank, kRank - 1 - a>(entry);
    });
    return;
  }
  unroll<kRank>([&](auto a) { x[a] = every<kRank, a>(entry); });
  if (coordinates == kTfrPixels) return;
  unroll<kRank>([&](auto a) { x[a] = unnormalise<VectorMath>(x[a], map_in<X>(plan.axis[a])); });
}

template <int kRank, class X, class A>
TFR_INLINE void locate_as(const Plan<A>& plan, Block<A>& b, int begin, int end) {
  using V = Vec<X>;
  for (int i = begin; i < end; i += kLanes<X>) {
    V x[kRank], cell[kRank], largest{};
    read_positions<kRank>(plan, plan.problem.coordinates, b, static_cast<const X*>(b.entries), i,
                          x);
    unroll<kRank>([&](auto a) {
      V fraction;
      split<VectorMath>(x[a], plan.problem.interpolation, cell[a], fraction);
      if constexpr (sizeof(X) > sizeof(A)) fraction = keep_off_centre(fraction);
      store(b.fraction[a] + i, convert<A>(fraction));
      largest += VectorMath::magnitude(cell[a]);
    });
    if (__builtin_expect(any(~(largest < X(kTameCell))), false)) {
      unroll<kRank>([&](auto a) { tame_lanes(b, a, i, cell[a], plan.axis[a].period); });
    } else {
      unroll<kRank>([&](auto a) { store(b.cell[a] + i, convert<int32_t>(cell[a])); });
    }
  }
}

// Finds the cells and fractions of whole vectors of points, from `begin` to `end`.
template <int kRank, class A>
TFR_INLINE void locate_points(const Plan<A>& plan, Block<A>& b, int begin, int end) {
  if constexpr (kRank == 0) {
    unroll<3>([&](auto a) {
      if (b.rank == a + 1) locate_points<a + 1>(plan, b, begin, end);
    });
  } else if (sizeof(A) == 4 && !b.wide) {
    locate_as<kRank, A>(plan, b, begin, end);
  } else {
    locate_as<kRank, double>(plan, b, begin, end);
  }
}

template <class X, class A>
void find_entries(const Job<A>& job, Block<A>& b) {
  const TfrProblem& p = job.values.problem;
  const int64_t first = b.first * b.rank;
  if (b.entry_bytes == sizeof(X) && b.count % kLanes<A> == 0) {
    b.entries = static_cast<const X*>(job.warp) + first;
    return;
  }
  const int count = b.count * b.rank;
  X* staged = reinterpret_cast<X*>(b.staged_entries);
  widen_array(job.warp, p.warp_dtype, first, count, staged);
  // Spare lanes repeat the last point, so that they widen no bounds.
  for (int i = count; i < count + kLanes<A> * b.rank; ++i) staged[i] = staged[i - b.rank];
  b.entries = staged;
}

// Moves `b` to block `index` of a batch element.
template <class A>
TFR_INLINE void move_block(const Job<A>& job, Block<A>& b, int64_t batch, int64_t index) {
  const TfrProblem& p = job.values.problem;
  const int64_t point = index * job.block_points;
  const int64_t origin = image_of(p, job.buffers, batch) * job.values.image_elements;
  b.batch = batch;
  b.batch_first = batch * p.points;
  b.first = b.batch_first + point;
  b.count = int(lesser<int64_t>(job.block_points, p.points - point));
  // A splat has no data.
  b.image = job.buffers.data ? static_cast<const char*>(job.buffers.data) + origin * b.element_bytes
                             : nullptr;
  b.points = job.visits ? job.visits + b.first : nullptr;
  b.streams.points = b.points ? b.points + b.count : nullptr;
  b.streams.count = int(lesser<int64_t>(job.block_points, p.points - point - b.count));
  b.streams.clear();
  b.leftward = false;
  if (p.coordinates == kTfrFlow) number_points(b);
  b.wide ? find_entries<double>(job, b) : find_entries<A>(job, b);
}

}  // namespace TFR_ISA
}  // namespace tfr
