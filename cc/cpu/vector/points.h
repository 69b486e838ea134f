// The first two stages: `select_span` picks a block's points, and `read_points` reads their warp.
#pragma once

#include "cc/cpu/vector/block.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
TFR_INLINE void select_span(const Job<A>& job, int element_bytes, int64_t batch, int64_t index,
                            Span& span) {
  const Plan<A>& plan = job.values;
  const int64_t point = index * job.block_points, image = image_of(plan, job.buffers, batch);
  span.batch = batch, span.number = index;
  span.batch_first = batch * plan.points;
  span.first = span.batch_first + point;
  span.warp_first = plan.source.warp_of(batch) * plan.points + point;
  span.sorted = job.visits ? job.visits + span.warp_first : nullptr;
  span.left_out = job.stretched ? job.stretched + span.warp_first : nullptr;
  span.count = int(lesser<int64_t>(job.block_points, plan.points - point));
  // A splat has no data.
  span.image = job.buffers.data ? static_cast<const char*>(job.buffers.data) +
                                      image * plan.image_elements * element_bytes
                                : nullptr;
  // Batch elements that share a warp share its windows, which must be safe even in the last image.
  span.room = (job.sharers > 1 ? 1 : plan.images - image) * plan.image_elements;
}

// Calls f(i, index) for each vector of the block's points, where `index` holds their grid indices.
// A vector never leaves a row of the grid, so the next vector overwrites its unused lanes.
template <int N, class F>
TFR_INLINE void for_each_grid_vector(const Source& source, const Span& span, F f) {
  using I = Vec<int32_t, N>;
  int32_t x = 0, y = 0, z = 0;
  for (int64_t i = 0, count = span.count; i < count;) {
    if (i == 0 || span.sorted) {
      const int64_t point = span.point(int(i)), row = point / source.grid[0];
      x = int32_t(point - row * source.grid[0]);
      z = row < source.grid[1] ? 0 : int32_t(row / source.grid[1]);
      y = int32_t(row - z * source.grid[1]);
    }
    const int64_t end = span.sorted ? i + 1 : lesser(i + source.grid[0] - x, count);
    I index[] = {iota<N>() + x, I{} + y, I{} + z};
    for (int64_t k = i; k < end; k += N, index[0] += N) f(k, index);
    i = end, x = 0;
    if (++y == source.grid[1]) y = 0, ++z;
  }
}

// Pads with copies of the last value, so that the padding changes no minimum or maximum.
template <class T>
TFR_INLINE void repeat_last(T* values, int count) {
  store(values + count, values[count - 1] - Vec<T>{});
}

TFR_INLINE void number_points(const Source& source, int rank, const Span& span, Points& points) {
  for_each_grid_vector<kLanes<int32_t>>(source, span, [&](int64_t i, const auto* index) {
    store(points.index[0] + i, index[0]), store(points.index[1] + i, index[1]);
    if (rank == 3) store(points.index[2] + i, index[2]);
  });
  for (int a = 0; a < rank; ++a) repeat_last(points.index[a], span.count);
}

template <class X, class A>
void find_entries(const Job<A>& job, const Span& span, Points& points) {
  const Plan<A>& plan = job.values;
  points.entries = points.staged_entries;
  constexpr int N = kLanes<X> > kLanes<A> ? kLanes<X> : kLanes<A>;
  const int64_t first = span.warp_first * plan.rank;
  if (plan.source.dtype == (sizeof(X) == 4 ? kTfrFloat32 : kTfrFloat64) && span.count % N == 0) {
    points.entries = static_cast<const X*>(job.warp) + first;
    return;
  }
  X* staged = reinterpret_cast<X*>(points.staged_entries);
  const int count = span.count * plan.rank;
  widen_array(job.warp, plan.source.dtype, first, count, staged);
  for (int i = count; i < divide_up(span.count, N) * N * plan.rank; i += plan.rank) {
    for (int k = 0; k < plan.rank; ++k) staged[i + k] = staged[count - plan.rank + k];
  }
}

template <class A>
TFR_RARE void prepare(const Job<A>& job, int64_t number, Points& points) {
  points.matrix = prepare_matrix(job.values, job.warp, number);
  points.in_double = points.matrix.in_double;
}

template <class A>
TFR_INLINE void read_points(const Job<A>& job, const Span& span, Points& points) {
  const Source& source = job.values.source;
  if (source.is_matrix()) {
    const int64_t number = source.warp_of(span.batch);
    if (std::exchange(points.matrix_number, number) != number) prepare(job, number, points);
  } else {
    points.in_double = source.in_double;
    source.in_double ? find_entries<double>(job, span, points)
                     : find_entries<float>(job, span, points);
  }
  if (source.kind != Source::kWarp && (points.needs_index || points.in_double))
    number_points(source, job.values.rank, span, points);
}

template <int kRank, class X, class A>
TFR_INLINE Projection<Vec<X>> project(const Plan<A>& plan, const Points& points, int64_t i) {
  Vec<X> index[kRank];
  unroll<kRank>([&](auto a) { index[a] = convert<X>(load<kLanes<X>>(points.index[a] + i)); });
  return {plan, kRank, points.matrix.in<X>(), index};
}

// Reads the pixel coordinates of a vector of points. kPlain specialises it for a warp in pixels.
template <int kRank, class X, class A, bool kPlain = false>
class PositionReader {
 public:
  TFR_INLINE PositionReader(const Plan<A>& plan, const Points& points)
      : plan_(plan),
        points_(points),
        entries_(static_cast<const X*>(points.entries)),
        kind_(kPlain ? Source::kWarp : plan.source.kind),
        reversed_(plan.source.reversed),
        normalised_(!kPlain && plan.source.normalised),
        snap_(kind_ >= Source::kAffine ? points.matrix.in<X>().snap : 0) {}

  // If kBounded is false, the cutoff is ignored.
  template <bool kBounded = true>
  TFR_INLINE void read(int64_t i, Coordinate<Vec<X>>* coordinates) const {
    constexpr int N = kLanes<X>;
    Vec<X> x[kRank];
    if (kind_ >= Source::kAffine) {
      const Projection<Vec<X>> projection = project<kRank, X>(plan_, points_, i);
      unroll<kRank>([&](auto a) { x[a] = projection.mapped[a]; });
    } else {
      load_apart<kRank>(entries_ + i * kRank, x);
      if (reversed_) std::swap(x[0], x[kRank - 1]);
    }
    unroll<kRank>([&](auto a) {
      const Vec<X> pixel =
          kind_ == Source::kFlow ? convert<X>(load<N>(points_.index[a] + i)) : Vec<X>{};
      const Map<X>& map = map_in<X>(plan_.axis[a]);
      coordinates[a] =
          kBounded ? in_pixels<VectorMath>(x[a], pixel, kind_, normalised_, map, snap_)
                   : unbounded_in_pixels<VectorMath>(x[a], pixel, kind_, normalised_, map, snap_);
    });
  }

 private:
  const Plan<A>& plan_;
  const Points& points_;
  const X* entries_;
  const Source::Kind kind_;
  const bool reversed_, normalised_;
  const X snap_;
};

template <class A>
TFR_INLINE int points_after(const Job<A>& job, const Span& span) {
  const int64_t done = span.first - span.batch_first + span.count;
  return int(lesser<int64_t>(job.block_points, job.values.points - done));
}

template <class A>
TFR_INLINE void move_block(const Job<A>& job, Block<A>& b, int64_t batch, int64_t index) {
  select_span(job, b.element_bytes, batch, index, b);
  read_points(job, b, b);
  b.streams.points = b.sorted ? b.sorted + b.count : nullptr;
  b.streams.count = points_after(job, b);
  b.streams.clear();
}

// Calls f(sharer) with the block moved to each batch element that shares its warp and windows.
template <class A, class F>
TFR_INLINE void for_each_sharer(const Job<A>& job, Block<A>& b, F f) {
  const int64_t first = job.sharers > 1 ? b.batch - b.batch % job.sharers : b.batch;
  for (int64_t sharer = 0; sharer < job.sharers; ++sharer) {
    if (b.batch != first + sharer) select_span(job, b.element_bytes, first + sharer, b.number, b);
    f(sharer);
  }
}

// Calls f(block) for blocks [begin, end). Of every `sharers` batch elements, only the first counts.
template <class A, class F>
TFR_INLINE void for_each_block(const Job<A>& job, Block<A>& b, int64_t sharers, int64_t begin,
                               int64_t end, F f) {
  int64_t batch = begin / job.blocks * sharers, index = begin % job.blocks;
  for (int64_t block = begin; block < end; ++block) {
    move_block(job, b, batch, index);
    f(block);
    if (++index == job.blocks) index = 0, batch += sharers;
  }
}

}  // namespace TFR_ISA
}  // namespace tfr
