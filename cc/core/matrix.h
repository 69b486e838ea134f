// Maps the result's grid through a matrix, and passes the points' gradients back to the matrix.
//
// prepare_matrix reads a matrix once, and decides whether float is accurate enough for it.
// Projection then maps each point. The depth of a point is the divisor that a homography's last row
// gives it.
//
// Everything here is ordered by axis, x first. `V` is one coordinate of type X, or a SIMD vector of
// them.
#pragma once

#include "cc/core/coordinates.h"

namespace tfr {

// A matrix's points are computed in double if float could misplace them by more than this many
// pixels. Snapping to a pixel centre may move a point by about as much again.
constexpr double kMostError = 0.0025;
// For a float64 matrix, a point within this distance of a pixel centre is snapped to the centre.
constexpr double kLeastSnap = 1e-10;

// At any rank, row 3 gives the depth and column 3 holds the translation.
template <class V>
struct Matrix {
  static constexpr int kLast = 3;
  V at[4][4];
};

template <class X>
struct Transform : Matrix<X> {
  X snap;  // a point within this many pixels of a pixel centre is snapped to the centre
  int32_t has_perspective;  // if 0, the depth is 1 everywhere, and needs no division
};

// One matrix in the form that the kernels use, in both double and float.
struct PreparedMatrix {
  Transform<double> wide;
  Transform<float> narrow;
  // The caller's entries were divided by this number. A homography's scale has no effect on the
  // map, and may be extreme.
  double divisor;
  int32_t in_double;

  template <class X>
  TFR_INLINE const Transform<X>& in() const {
    if constexpr (sizeof(X) == 4) {
      return narrow;
    } else {
      return wide;
    }
  }
};

inline namespace TFR_ISA {

// Returns the rank, capped at 3. The cap gives loops over axes a constant bound, which a GPU's
// compiler needs because it must unroll those loops before it knows the rank.
TFR_INLINE int at_most_three(int rank) { return lesser(rank, 3); }

template <class X, class A>
TFR_INLINE const Map<X>& map_in(const Axis<A>& axis) {
  if constexpr (sizeof(X) == 4) {
    return axis.map32;
  } else {
    return axis.map64;
  }
}

template <class Math, class V, class X>
TFR_INLINE V snapped(V x, X reach) {
  const V centre = Math::nearest(x);
  return Math::magnitude(x - centre) <= reach ? centre : x;
}

// Calls f(row, column, index in the stored matrix) for each stored entry.
template <class A, class F>
TFR_INLINE void for_each_matrix_entry(const Plan<A>& plan, F f) {
  const int rank = plan.rank, rows = rank + (plan.source.kind == Source::kProjective);
  const auto ours = [&](int k) { return k == rank ? 3 : plan.source.reversed ? rank - 1 - k : k; };
  TFR_UNROLL_ON_GPU
  for (int row = 0; row < lesser(rows, 4); ++row) {
    TFR_UNROLL_ON_GPU
    for (int column = 0; column <= at_most_three(rank); ++column)
      f(ours(row), ours(column), row * (rank + 1) + column);
  }
}

// Returns a bound on the error, in pixels, of computing any point of the grid in float.
template <class A>
TFR_INLINE double error_in_float(const Plan<A>& plan, const Transform<double>& m) {
  constexpr int kLast = Matrix<double>::kLast;
  double low[3], high[3];
  TFR_UNROLL_ON_GPU
  for (int a = 0; a < at_most_three(plan.rank); ++a) {
    const Map<double>& map = plan.axis[a].map64;
    low[a] = map.start / map.divisor;
    high[a] = (double(plan.source.grid[a] - 1) * map.step + map.start) / map.divisor;
  }
  const auto magnitude_of_terms = [&](int row) {
    double sum = fabs(m.at[row][kLast]);
    TFR_UNROLL_ON_GPU
    for (int a = 0; a < at_most_three(plan.rank); ++a) sum += fabs(m.at[row][a] * high[a]);
    return sum;
  };
  double largest = 0, middle = m.at[kLast][kLast], swing = 0;
  TFR_UNROLL_ON_GPU
  for (int a = 0; a < at_most_three(plan.rank); ++a) {
    largest = greater(largest, magnitude_of_terms(a) * plan.axis[a].map64.scale);
    middle += m.at[kLast][a] * (low[a] + high[a]) / 2;
    swing += fabs(m.at[kLast][a]) * (high[a] - low[a]) / 2;
  }
  if (m.has_perspective) {
    const double least_depth = greater(fabs(middle) - swing, 0.0);
    largest *= (1 + magnitude_of_terms(kLast) / least_depth) / least_depth;
  }
  // The matrix entry, the product and each sum are rounded once. Normalised coordinates add three
  // more roundings.
  return largest * (plan.rank + 2 + 3 * plan.source.normalised) * (kEpsilon<float> / 2);
}

// Reads matrix `n` from `warp`, rescales it, and chooses the precision of its points.
template <class A>
TFR_INLINE PreparedMatrix prepare_matrix(const Plan<A>& plan, const void* warp, int64_t n) {
  const Source& source = plan.source;
  PreparedMatrix p{};
  double* const last = p.wide.at[p.wide.kLast];
  last[3] = p.divisor = 1;
  for_each_matrix_entry(plan, [&](int row, int column, int k) {
    p.wide.at[row][column] = read_float<double>(warp, source.dtype, n * source.entries + k);
  });
  const double tilt = fabs(last[0]) + fabs(last[1]) + fabs(last[2]), size = tilt + fabs(last[3]);
  p.wide.has_perspective = !(tilt == 0 && (last[3] > 0 || (last[3] < 0 && source.sees_behind)));
  if (!p.wide.has_perspective) {
    p.divisor = last[3];
  } else if (size >= 0x1p-1022 && size < double(INFINITY)) {
    // A power of two, so that the division is exact.
    p.divisor = bit_cast<double>(bit_cast<uint64_t>(size) >> 52 << 52);
  }
  for_each_matrix_entry(plan, [&](int row, int column, int) {
    p.narrow.at[row][column] = float(p.wide.at[row][column] /= p.divisor);
  });
  const double error = error_in_float(plan, p.wide);
  p.in_double = source.in_double || !(error <= kMostError);
  p.narrow.has_perspective = p.wide.has_perspective;
  if (source.dtype == kTfrFloat64 && !source.normalised)
    p.wide.snap = kLeastSnap, p.narrow.snap = p.in_double ? 0 : float(error + kLeastSnap);
  return p;
}

// One point of the result's grid, mapped through a matrix. Products are rounded before they are
// summed (no FMA), so that `nearest` picks the same pixel on every device.
template <class V>
struct Projection {
  V place[3];   // the point's position in the grid
  V mapped[3];  // after the division by the depth; NaN where the depth is not allowed
  V depth;

  Projection() = default;

  template <class X, class A>
  TFR_INLINE Projection(const Plan<A>& plan, int rank, const Transform<X>& m, const V* index,
                        bool may_be_normalised = true)
      : place{} {
    const int axes = at_most_three(rank);  // GCC unrolls no loop whose condition holds a call.
    TFR_UNROLL
    for (int a = 0; a < axes; ++a) {
      const Map<X>& map = map_in<X>(plan.axis[a]);
      place[a] = may_be_normalised && plan.source.normalised
                     ? (index[a] * map.step + map.start) / map.divisor
                     : index[a];
    }
    const auto row = [&](int r) {
      V sum = rounded_product(place[0], m.at[r][0]);
      TFR_UNROLL
      for (int a = 1; a < axes; ++a) sum += rounded_product(place[a], m.at[r][a]);
      return sum + m.at[r][m.kLast];
    };
    TFR_UNROLL
    for (int a = 0; a < axes; ++a) mapped[a] = row(a);
    depth = V{} + 1;
    if (!m.has_perspective || plan.source.kind != Source::kProjective) return;
    depth = row(m.kLast);
    const V nan = V{} + X(NAN);
    depth = plan.source.sees_behind ? (depth == 0 ? nan : depth) : (depth > 0 ? depth : nan);
    TFR_UNROLL
    for (int a = 0; a < axes; ++a) mapped[a] /= depth;
  }

  // Given the gradient to `mapped`, adds this point's term of the gradient to the PreparedMatrix
  // into `sums`.
  TFR_INLINE void pull_back(int rank, bool projective, const V* gradient, Matrix<V>& sums,
                            V to_depth = V{}) const {
    const int axes = at_most_three(rank);
    const auto add_row = [&](int r, V factor) {
      TFR_UNROLL
      for (int a = 0; a < axes; ++a) sums.at[r][a] += factor * place[a];
      sums.at[r][sums.kLast] += factor;
    };
    TFR_UNROLL
    for (int a = 0; a < axes; ++a) {
      // A NaN point or a distant point has a zero gradient. Test for zero, so that a NaN or
      // infinite factor cannot reach the sums.
      const V factor = !projective ? gradient[a] : gradient[a] == 0 ? V{} : gradient[a] / depth;
      add_row(a, factor);
      if (projective) to_depth -= factor == 0 ? V{} : factor * mapped[a];
    }
    if (projective) add_row(sums.kLast, to_depth);
  }
};

}  // namespace TFR_ISA
}  // namespace tfr
