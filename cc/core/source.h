// From a point's number to its coordinates in pixels, and from their gradient back to a matrix.
//
// Everything here is ordered by axis, x first. `V` is one X or a vector of them.
#pragma once

#include "cc/core/coordinates.h"

namespace tfr {
inline namespace TFR_ISA {

template <class X, class A>
TFR_INLINE const Map<X>& map_in(const Axis<A>& axis) {
  if constexpr (sizeof(X) == 4) {
    return axis.map32;
  } else {
    return axis.map64;
  }
}

template <class Math, class V, class X>
TFR_INLINE V unnormalise(V normalised, const Map<X>& map) {
  const V x = normalised * map.scale + map.shift, centre = Math::nearest(x);
  const V snapped = Math::magnitude(x - centre) <= map.snap ? centre : x;
  if (!map.bounded) return snapped;
  return lesser(snapped, map.scale - snapped) >= 0 ? snapped : V{} + X(NAN);
}

// The first entry of a batch element's warp or matrix.
TFR_INLINE int64_t first_entry(const Source& source, int64_t batch) {
  return source.warp_of(batch) * source.entries;
}

// Row 3 gives the depth, and column 3 is the shift.
template <class V>
struct Matrix {
  static constexpr int kLast = 3;
  V at[4][4];
};

// Calls f(row, column, index in the stored matrix).
template <class A, class F>
TFR_INLINE void for_each_matrix_entry(const Plan<A>& plan, F f) {
  const int rank = plan.rank, rows = rank + (plan.source.kind == Source::kProjective);
  const auto ours = [&](int k) { return k == rank ? 3 : plan.source.reversed ? rank - 1 - k : k; };
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column <= rank; ++column)
      f(ours(row), ours(column), row * (rank + 1) + column);
  }
}

template <class X, class A>
TFR_INLINE void read_matrix(const Plan<A>& plan, const void* warp, int64_t batch, Matrix<X>& m) {
  for_each_matrix_entry(plan, [&](int row, int column, int k) {
    m.at[row][column] = read_float<X>(warp, plan.source.dtype, first_entry(plan.source, batch) + k);
  });
}

// A point of the result's grid under a matrix. Products are rounded before they are summed, so that
// `nearest` picks the same pixel on every device.
template <class V>
struct Projection {
  V place[3];   // in the grid
  V mapped[3];  // after the division by the depth; NaN where the point is void
  V depth;

  template <class X, class A>
  TFR_INLINE Projection(const Plan<A>& plan, int rank, const Matrix<X>& m, const V* index) {
    TFR_UNROLL
    for (int a = 0; a < rank; ++a) {
      const Map<X>& map = map_in<X>(plan.axis[a]);
      place[a] =
          plan.source.normalised ? (index[a] * map.step + map.start) / map.divisor : index[a];
    }
    const auto row = [&](int r) {
      V sum = rounded_product(place[0], m.at[r][0]);
      TFR_UNROLL
      for (int a = 1; a < rank; ++a) sum += rounded_product(place[a], m.at[r][a]);
      return sum + m.at[r][m.kLast];
    };
    TFR_UNROLL
    for (int a = 0; a < rank; ++a) mapped[a] = row(a);
    depth = V{} + 1;
    if (plan.source.kind != Source::kProjective) return;
    depth = row(m.kLast);
    const V nan = V{} + X(NAN);
    depth = plan.source.sees_behind ? (depth == 0 ? nan : depth) : (depth > 0 ? depth : nan);
    TFR_UNROLL
    for (int a = 0; a < rank; ++a) mapped[a] /= depth;
  }

  // Adds the point's share of the matrix's gradient, given that to `mapped`.
  TFR_INLINE void pull_back(int rank, bool projective, const V* gradient, Matrix<V>& sums) const {
    const auto add_row = [&](int r, V factor) {
      TFR_UNROLL
      for (int a = 0; a < rank; ++a) sums.at[r][a] += factor * place[a];
      sums.at[r][sums.kLast] += factor;
    };
    V to_depth{};
    TFR_UNROLL
    for (int a = 0; a < rank; ++a) {
      // A void or far point has a gradient of zero, which must stop its NaN.
      const V factor = !projective ? gradient[a] : gradient[a] == 0 ? V{} : gradient[a] / depth;
      add_row(a, factor);
      if (projective) to_depth -= factor == 0 ? V{} : factor * mapped[a];
    }
    if (projective) add_row(sums.kLast, to_depth);
  }
};

template <class X>
TFR_INLINE void index_in_grid(const Source& source, int rank, int64_t point, X* index) {
  for (int a = 0; a < rank; ++a) {
    index[a] = X(point % source.grid[a]);
    point /= source.grid[a];
  }
}

template <class X, class A>
TFR_INLINE Projection<X> project_point(const Plan<A>& plan, const void* warp, int64_t batch,
                                       int64_t point) {
  Matrix<X> matrix;
  X index[3];
  read_matrix(plan, warp, batch, matrix);
  index_in_grid(plan.source, plan.rank, point, index);
  return {plan, plan.rank, matrix, index};
}

// One point's coordinates in pixels.
template <class X, class A>
TFR_INLINE void read_point(const Plan<A>& plan, const TfrBuffers& buffers, int64_t batch,
                           int64_t point, X* x) {
  const Source& source = plan.source;
  if (source.is_matrix()) {
    const Projection<X> projection = project_point<X>(plan, buffers.warp, batch, point);
    for (int a = 0; a < plan.rank; ++a) x[a] = projection.mapped[a];
  } else {
    const int64_t first = first_entry(source, batch) + point * plan.rank;
    for (int a = 0; a < plan.rank; ++a)
      x[a] = read_float<X>(buffers.warp, source.dtype, first + plan.axis[a].component);
  }
  if (source.kind == Source::kFlow) {
    X own_pixel[3];
    index_in_grid(source, plan.rank, point, own_pixel);
    for (int a = 0; a < plan.rank; ++a) x[a] = own_pixel[a] - x[a];
  }
  for (int a = 0; a < plan.rank && source.normalised; ++a)
    x[a] = unnormalise<ScalarMath>(x[a], map_in<X>(plan.axis[a]));
}

}  // namespace TFR_ISA
}  // namespace tfr
