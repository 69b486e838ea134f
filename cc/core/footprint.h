// Under `antialias`, how far the kernel is stretched at a point, and in which directions.
#pragma once

#include "cc/core/source.h"

namespace tfr {
inline namespace TFR_ISA {

constexpr double kLeastStretch = 1.01, kMostStretch = 32;

// Input pixels per output pixel: column[c][a] is the change along axis a for a step along c.
struct Jacobian {
  double column[3][3];

  static TFR_INLINE double dot(const double* u, const double* v) {
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2];
  }
  static TFR_INLINE bool is_finite(double length) { return length < double(INFINITY); }

  template <class A>
  static TFR_INLINE Jacobian of_matrix(const Plan<A>& plan, const Matrix<double>& m,
                                       const int64_t* index) {
    const double place[] = {double(index[0]), double(index[1]), double(index[2])};
    const Projection<double> point(plan, plan.rank, m, place);
    Jacobian j{};
    for (int c = 0; c < plan.rank; ++c) {
      const double step = plan.axis[c].map64.step / plan.axis[c].map64.divisor / point.depth;
      for (int a = 0; a < plan.rank; ++a) {
        const double bend =
            plan.source.kind == Source::kProjective ? point.mapped[a] * m.at[m.kLast][c] : 0;
        j.column[c][a] = (m.at[a][c] - bend) * step * plan.axis[a].map64.scale;
      }
      if (!is_finite(dot(j.column[c], j.column[c])))
        j.column[c][0] = j.column[c][1] = j.column[c][2] = 0;
    }
    return j;
  }

  // Of the steps to a point's two neighbours the shorter counts, so that a seam does not blur.
  template <class A, class S>
  static TFR_INLINE Jacobian of_warp(const Plan<A>& plan, const S* entry, const int64_t* index) {
    Jacobian j{};
    int64_t stride = plan.rank;
    for (int c = 0; c < plan.rank; stride *= plan.source.grid[c++]) {
      double shortest = INFINITY;
      for (int later = 1; later >= 0; --later) {
        if (index[c] == (later ? plan.source.grid[c] - 1 : 0)) continue;
        const S* from = later ? entry : entry - stride;
        double step[3] = {};
        for (int a = 0; a < plan.rank; ++a) {
          const int k = plan.axis[a].component;
          step[a] = (widen<double>(from[stride + k]) - widen<double>(from[k])) *
                        plan.axis[a].map64.scale +
                    (plan.source.kind == Source::kFlow && a == c);
        }
        if (!(dot(step, step) < shortest)) continue;
        shortest = dot(step, step);
        for (int a = 0; a < 3; ++a) j.column[c][a] = step[a];
      }
    }
    return j;
  }

  // By Gershgorin's bound on the largest eigenvalue, which settles most points that are not.
  TFR_INLINE bool may_stretch(int rank) const {
    bool may = false;
    for (int c = 0; c < rank; ++c) {
      double bound = 0;
      for (int other = 0; other < rank; ++other) bound += fabs(dot(column[c], column[other]));
      may |= bound >= kLeastStretch * kLeastStretch;
    }
    return may;
  }

  // Jacobi's rotations make the columns orthogonal, and leave J Jᵀ as it is.
  TFR_INLINE void orthogonalise(int rank) {
    for (int turn = 0; turn < (rank == 3 ? 15 : rank - 1); ++turn) {
      double *u = column[turn % 3], *v = column[(turn + 1) % 3];
      const double overlap = dot(u, v), gap = (dot(v, v) - dot(u, u)) / 2;
      if (fabs(overlap) <= 0x1p-60 * fabs(gap)) continue;
      const double ratio = gap / overlap;
      const double tangent = (ratio < 0 ? -1 : 1) / (fabs(ratio) + sqrt(ratio * ratio + 1));
      const double cosine = 1 / sqrt(tangent * tangent + 1);
      for (int a = 0; a < 3; ++a) {
        const double first = u[a];
        u[a] = cosine * (first - tangent * v[a]), v[a] = cosine * (v[a] + tangent * first);
      }
    }
  }
};

// S, the square root of J Jᵀ with its eigenvalues limited.
template <class A>
struct Footprint {
  bool
      is_stretched;  // otherwise S is the identity, the rest is unset, and the plain sampler serves
  A inverse[3][3];
  A step[3];   // to the next point along the grid's rows
  A reach[3];  // along each axis, of a kernel of radius 1

  TFR_INLINE static Footprint of(Jacobian j, int rank) {
    Footprint f;
    f.is_stretched = false;
    if (!j.may_stretch(rank)) return f;
    for (int a = 0; a < 3; ++a)
      f.step[a] = A(greater(lesser(j.column[0][a], kMostStretch), -kMostStretch));
    j.orthogonalise(rank);
    double grown[3] = {}, shrunk[3] = {};  // per column, over its squared length
    TFR_UNROLL_ON_GPU
    for (int c = 0; c < 3; ++c) {
      if (c >= rank) continue;
      const double squared = j.dot(j.column[c], j.column[c]),
                   stretch = lesser(sqrt(squared), kMostStretch);
      if (!(stretch >= kLeastStretch && j.is_finite(squared))) continue;
      f.is_stretched = true;
      grown[c] = (stretch - 1) / squared, shrunk[c] = (1 / stretch - 1) / squared;
    }
    for (int a = 0; a < 3; ++a) {
      double reach = 0;
      for (int b = 0; b < 3; ++b) {
        double entry = a == b, inverse = a == b;
        for (int c = 0; c < rank; ++c) {
          if (grown[c] == 0) continue;
          entry += grown[c] * j.column[c][a] * j.column[c][b];
          inverse += shrunk[c] * j.column[c][a] * j.column[c][b];
        }
        f.inverse[a][b] = A(inverse), reach += fabs(entry);
      }
      f.reach[a] = A(reach);
    }
    return f;
  }
};

// `index` is the point's place in the grid.
template <class A>
TFR_INLINE Footprint<A> footprint_at(const Plan<A>& plan, const void* warp, int64_t batch,
                                     int64_t point, const int64_t* index) {
  if (plan.source.is_matrix()) {
    Matrix<double> matrix;
    read_matrix(plan, warp, batch, matrix);
    return Footprint<A>::of(Jacobian::of_matrix(plan, matrix, index), plan.rank);
  }
  const Jacobian jacobian = with_float_type(plan.source.dtype, [&](auto s) {
    const auto* entries = static_cast<const decltype(s)*>(warp) + first_entry(plan.source, batch);
    return Jacobian::of_warp(plan, entries + point * plan.rank, index);
  });
  return Footprint<A>::of(jacobian, plan.rank);
}

}  // namespace TFR_ISA
}  // namespace tfr
