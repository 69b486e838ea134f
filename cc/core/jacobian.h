// Under `antialias`, computes the map's Jacobian at a point, and passes the Jacobian's gradient
// back to the warp or the matrix.
//
// A matrix has an exact Jacobian. A warp's Jacobian comes from differences between neighbouring
// points, so its gradient goes to those neighbours. `V` is one number of type A, or a SIMD vector
// of them.
#pragma once

#include "cc/core/source.h"

namespace tfr {

// A matrix of up to 3 x 3. In a Jacobian, at[a][c] is how many input pixels a point moves along
// axis a for one step along the grid's axis c.
template <class V>
struct Square {
  V at[3][3];
};

inline namespace TFR_ISA {

// Calls f(0) to f(rank - 1). The GPU version has no loop, because the compiler would have to unroll
// the loop before it knows the rank.
template <class F>
TFR_INLINE void each_axis(int rank, F f) {
#ifdef __CUDACC__
  if (rank > 0) f(0);
  if (rank > 1) f(1);
  if (rank > 2) f(2);
#else
  for (int a = 0; a < rank; ++a) f(a);
#endif
}

template <class F>
TFR_INLINE void each_pair(int rank, F f) {
  each_axis(rank, [&](int a) { each_axis(rank, [&](int b) { f(a, b); }); });
}

// The exact Jacobian of an affine map or a homography at one point.
template <class V, class A>
class MatrixJacobian {
 public:
  TFR_INLINE MatrixJacobian(const Plan<A>& plan, const Transform<A>& m, const V* index)
      : plan_(plan), m_(m), point_(plan, plan.rank, m, index) {}

  TFR_INLINE Square<V> value() const {
    Square<V> j{};
    each_axis(plan_.rank, [&](int c) {
      V flaw{};  // NaN unless the column is finite
      each_axis(plan_.rank, [&](int a) {
        j.at[a][c] = numerator(a, c) * units(a, c) / point_.depth;
        flaw += j.at[a][c] - j.at[a][c];
      });
      each_axis(plan_.rank, [&](int a) { j.at[a][c] = flaw == 0 ? j.at[a][c] : V{}; });
    });
    return j;
  }

  // Adds this point's term of the gradient to the PreparedMatrix into `sums`.
  TFR_INLINE void pull_back(const V* to_point, const Square<V>& to_jacobian,
                            Matrix<V>& sums) const {
    V to_mapped[3] = {}, to_depth{};
    each_axis(plan_.rank, [&](int a) { to_mapped[a] = to_point[a]; });
    each_pair(plan_.rank, [&](int a, int c) {
      const V share = guarded_product(to_jacobian.at[a][c], units(a, c) / point_.depth);
      sums.at[a][c] += share;
      if (!projects()) return;
      sums.at[m_.kLast][c] -= guarded_product(share, point_.mapped[a]);
      to_mapped[a] -= guarded_product(share, V{} + m_.at[m_.kLast][c]);
      to_depth -= guarded_product(share, numerator(a, c) / point_.depth);
    });
    point_.pull_back(plan_.rank, projects(), to_mapped, sums, to_depth);
  }

 private:
  TFR_INLINE bool projects() const { return plan_.source.kind == Source::kProjective; }
  TFR_INLINE V numerator(int a, int c) const {
    return m_.at[a][c] -
           (projects() && m_.has_perspective ? point_.mapped[a] * m_.at[m_.kLast][c] : V{});
  }
  TFR_INLINE A units(int a, int c) const {
    if (!plan_.source.normalised) return 1;
    const Map<A>& grid = map_in<A>(plan_.axis[c]);
    return grid.step * map_in<A>(plan_.axis[a]).scale / grid.divisor;
  }

  const Plan<A>& plan_;
  const Transform<A>& m_;
  const Projection<V> point_;
};

// The step from one point of a warp to the next along the grid's axis `c`, in pixels.
template <class V>
struct Step {
  V along[3];
  V length;  // the squared length; NaN unless the step is finite

  // `change(a)` returns the difference between the two points' warp entries for axis a.
  template <class A, class F>
  TFR_INLINE Step(const Plan<A>& plan, int c, F change) : along{}, length{} {
    each_axis(plan.rank, [&](int a) {
      along[a] = plan.source.kind == Source::kFlow ? A(a == c) - change(a)
                 : plan.source.normalised          ? change(a) * map_in<A>(plan.axis[a]).scale
                                                   : change(a);
      length += rounded_product(along[a], along[a]) + (along[a] - along[a]);
    });
  }
};

// A warp's Jacobian, by finite differences. Each column is the shorter of the steps to the point's
// two neighbours, so that a seam in the warp causes no blur. If one step is missing or not finite,
// the next step on the other side replaces it.
template <class A>
struct WarpJacobian {
  Square<A> value{};
  int start[3] = {};  // where each column's step starts, relative to the point: -2 to 1

  // `first` is the offset of the point's first entry in `warp`, and `index` is the point's position
  // in the grid.
  template <class I>
  TFR_INLINE WarpJacobian(const Plan<A>& plan, const void* warp, I first, const int32_t* index) {
    with_float_type(plan.source.dtype, [&](auto s) {
      using X = SumType<std::conditional_t<sizeof(A) == 8, double, decltype(s)>>;
      const auto* entries = static_cast<const decltype(s)*>(warp) + first;
      int64_t stride = plan.rank;
      each_axis(plan.rank, [&](int c) {
        const auto step_from = [&](int k) {
          const bool exists = index[c] + k >= 0 && index[c] + k + 1 < plan.source.grid[c];
          return Step<A>(plan, c, [&](int a) {
            if (!exists) return A(NAN);
            const auto* entry = entries + k * stride + plan.axis[a].component;
            return A(widen<X>(entry[stride]) - widen<X>(entry[0]));
          });
        };
        Step<A> earlier = step_from(-1), later = step_from(0);
        int earliest = -1;
        if (earlier.length != earlier.length) {
          if (later.length == later.length) earlier = later, later = step_from(1), earliest = 0;
        } else if (later.length != later.length) {
          later = earlier, earlier = step_from(-2), earliest = -2;
        }
        const bool takes_earlier = earlier.length < later.length || later.length != later.length;
        const Step<A> taken = takes_earlier ? earlier : later;
        start[c] = earliest + !takes_earlier;
        if (taken.length == taken.length)
          each_axis(plan.rank, [&](int a) { value.at[a][c] = taken.along[a]; });
        stride *= plan.source.grid[c];
      });
    });
  }
};

// A stretched point's footprint depends on its neighbours in the warp, so the point has gradient
// terms to add to them. For each column of the Jacobian it stores where the step starts, and then
// the gradient to the step. One array, initially zero, holds these records for all points of all
// warps.
TFR_INLINE int neighbour_gradients_per_point(int rank) { return rank * (rank + 1); }

template <class A>
TFR_INLINE void write_neighbour_gradients(int rank, const int* start, const Square<A>& to_jacobian,
                                          A* neighbour_gradients) {
  each_axis(rank, [&](int c) {
    neighbour_gradients[c * (rank + 1)] = A(start[c]);
    each_axis(rank,
              [&](int a) { neighbour_gradients[c * (rank + 1) + 1 + a] = to_jacobian.at[a][c]; });
  });
}

// Adds to one point's warp gradient the terms that write_neighbour_gradients stored for the point,
// both in the point's own record and in its neighbours' records. Each point gathers its own terms,
// so the order of the sum is fixed.
template <class A>
TFR_INLINE void collect_neighbour_gradients(const Plan<A>& plan, const A* neighbour_gradients,
                                            int64_t point, const int32_t* index, void* grad_warp) {
  const int rank = plan.rank;
  A received[3] = {};
  int64_t stride = 1;
  each_axis(rank, [&](int c) {
    for (int k = -2; k <= 2; ++k) {
      if (index[c] + k < 0 || index[c] + k >= plan.source.grid[c]) continue;
      const A* record = neighbour_gradients +
                        (point + k * stride) * neighbour_gradients_per_point(rank) + c * (rank + 1);
      const A start = A(k) + record[0];
      if (start == 0 || start == -1)
        each_axis(rank, [&](int a) { received[a] += start == 0 ? -record[1 + a] : record[1 + a]; });
    }
    stride *= plan.source.grid[c];
  });
  each_axis(rank, [&](int a) {
    if (received[a] == 0) return;
    const int64_t entry = point * rank + plan.axis[a].component;
    const A own = read_float<A>(grad_warp, plan.source.dtype, entry);
    write_float(grad_warp, plan.source.dtype, entry,
                own + received[a] * map_in<A>(plan.axis[a]).scale);
  });
}

}  // namespace TFR_ISA
}  // namespace tfr
