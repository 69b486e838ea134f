// Under `antialias`, finds a point's footprint: how far the kernel is stretched there, and in which
// directions.
//
// The footprint S is the square root of J Jᵀ, where J is the map's Jacobian. Eigenvalues of S under
// kLeastStretch become 1, and those over kMostStretch become kMostStretch. A point is "stretched"
// if S is not the identity. `V` is one number of type A, or a SIMD vector of them.
#pragma once

#include "cc/core/jacobian.h"

namespace tfr {

// The inverse of the footprint S, and the footprint's bounding box.
template <class V>
struct Footprint {
  Square<V> inverse;
  V reach[3];  // how far a stretched kernel of radius 1 extends along each axis
};

// The gradients of a stretched point: to its coordinates, in the warp's units, and to S⁻¹.
template <class V>
struct PointGradient {
  V to_point[3];
  Square<V> to_inverse;
};

inline namespace TFR_ISA {

constexpr double kLeastStretch = 1.01, kMostStretch = 32;

// Returns false if the Jacobian `j` is sure to leave the point unstretched. This cheap test rules
// out most unstretched points. It uses Gershgorin's bound on the largest eigenvalue of J Jᵀ.
template <class Math, class A, class V>
TFR_INLINE auto may_stretch(const Square<V>& j, int rank) {
  V largest{};
  each_axis(rank, [&](int a) {
    V bound{};
    each_axis(rank, [&](int b) {
      V dot{};
      each_axis(rank, [&](int c) { dot += j.at[a][c] * j.at[b][c]; });
      bound += Math::magnitude(dot);
    });
    largest += bound < A(kLeastStretch * kLeastStretch * 0.999) ? V{} : V{} + 1;
  });
  return largest != 0;
}

// Finds the singular values and left singular vectors of a finite Jacobian, by Jacobi rotations.
template <class Math, class A, class V = A>
class Stretching {
 public:
  TFR_INLINE Stretching(const Square<V>& jacobian, int rank) : rank_(rank), rows_(jacobian) {
    // Limit each column's length. A longer column would overflow or swamp the other columns, and
    // gives the same footprint.
    constexpr A kLongest = sizeof(A) == 4 ? 0x1p14 : 0x1p30;
    each_axis(rank, [&](int c) {
      V largest = V{} + kLongest;
      each_axis(rank, [&](int a) { largest = greater(largest, Math::magnitude(rows_.at[a][c])); });
      each_axis(rank, [&](int a) { rows_.at[a][c] *= kLongest / largest; });
      axes_.at[c][c] = V{} + 1;
    });
    for (int sweep = 0; sweep < (rank == 3 ? 5 : rank - 1); ++sweep) {
      orthogonalise(0, 1);
      if (rank == 3) orthogonalise(1, 2), orthogonalise(2, 0);
    }
    each_axis(rank, [&](int k) {
      length_[k] = Math::root(dot(rows_.at[k], rows_.at[k]));
      stretch_[k] =
          length_[k] < A(kLeastStretch) ? V{} + 1 : lesser(length_[k], V{} + A(kMostStretch));
    });
  }

  // Returns whether the footprint S differs from the identity. If it does not, the point needs no
  // antialiasing.
  TFR_INLINE auto is_stretched() const {
    V most{};
    each_axis(rank_, [&](int k) { most = greater(most, stretch_[k]); });
    return most > 1;
  }

  TFR_INLINE Footprint<V> footprint() const {
    Footprint<V> f{};
    V shrink[3];
    each_axis(rank_, [&](int k) { shrink[k] = 1 / stretch_[k]; });
    each_pair(rank_, [&](int a, int b) {
      V entry{};
      each_axis(rank_, [&](int k) {
        const V part = axes_.at[k][a] * axes_.at[k][b];
        entry += part * stretch_[k], f.inverse.at[a][b] += part * shrink[k];
      });
      f.reach[a] += Math::magnitude(entry);
    });
    return f;
  }

  // Turns the gradient to S⁻¹ into the gradient to J. S⁻¹ is a matrix function of J Jᵀ. In the
  // basis of singular vectors, each entry is therefore scaled by the function's divided difference,
  // which stays finite when two singular values are equal.
  TFR_INLINE Square<V> pull_back(const Square<V>& to_inverse) const {
    Square<V> result{};
    each_pair(rank_, [&](int i, int k) {
      V entry{};
      each_pair(rank_, [&](int a, int b) {
        entry += axes_.at[i][a] * (to_inverse.at[a][b] + to_inverse.at[b][a]) * axes_.at[k][b];
      });
      const V rise = stretch_[i] - stretch_[k], follows = is_free(i) * is_free(k);
      const V rate = rise == 0 ? follows : rise / (length_[i] - length_[k]);
      entry =
          rate == 0 ? V{} : entry * rate / (stretch_[i] * stretch_[k] * (length_[i] + length_[k]));
      each_pair(rank_,
                [&](int a, int c) { result.at[a][c] -= axes_.at[i][a] * entry * rows_.at[k][c]; });
    });
    return result;
  }

 private:
  TFR_INLINE V dot(const V* u, const V* v) const {
    V sum{};
    each_axis(rank_, [&](int c) { sum += u[c] * v[c]; });
    return sum;
  }

  // Returns 1 if stretch `k` is clamped at neither limit, and otherwise 0.
  TFR_INLINE V is_free(int k) const {
    return (stretch_[k] > 1) & (stretch_[k] < A(kMostStretch)) ? V{} + 1 : V{};
  }

  // Applies one Jacobi rotation to rows `i` and `k`. Rows that are already orthogonal within
  // rounding are left alone, so that a rotated uniform scaling has a diagonal footprint.
  TFR_INLINE void orthogonalise(int i, int k) {
    const V first = dot(rows_.at[i], rows_.at[i]), second = dot(rows_.at[k], rows_.at[k]);
    const V overlap = dot(rows_.at[i], rows_.at[k]), gap = (second - first) / 2;
    const V span = Math::magnitude(gap) + Math::root(gap * gap + overlap * overlap);
    const V tangent = overlap * overlap <= 4 * kEpsilon<A> * kEpsilon<A> * first * second
                          ? V{}
                          : (gap < 0 ? -overlap : overlap) / span;
    const V cosine = 1 / Math::root(tangent * tangent + 1);
    const auto turn = [&](V& u, V& v) {
      const V old = u;
      u = cosine * (old - tangent * v), v = cosine * (v + tangent * old);
    };
    each_axis(rank_, [&](int c) {
      turn(rows_.at[i][c], rows_.at[k][c]), turn(axes_.at[i][c], axes_.at[k][c]);
    });
  }

  const int rank_;
  Square<V> rows_, axes_{};  // Uᵀ J, whose rows become orthogonal, and Uᵀ, for J = U Σ Vᵀ
  V length_[3], stretch_[3];
};

}  // namespace TFR_ISA
}  // namespace tfr
