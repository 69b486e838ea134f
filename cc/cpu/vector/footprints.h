// The map's Jacobians at a vector of a block's points, from which `antialias` finds footprints.
#pragma once

#include "cc/cpu/vector/points.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
class Jacobians {
  static constexpr int N = kLanes<A>;
  using V = Vec<A>;

 public:
  // The block's `index` must be set, by `number_points`, before any Jacobian is read.
  Jacobians(const Job<A>& job, const WindowsInput<A>& b) : job_(job), plan_(job.values), b_(b) {}

  Square<V> at(int i) { return plan_.source.is_matrix() ? of_matrix(i).value() : of_warp(i); }

  MatrixJacobian<V, A> of_matrix(int i) const {
    V index[3] = {};
    for (int a = 0; a < plan_.rank; ++a) index[a] = convert<A>(load<N>(b_.index[a] + i));
    return {plan_, b_.matrix.template in<A>(), index};
  }

  // Set by `at` for a warp. Column c of a point's Jacobian is the step between two consecutive grid
  // points along axis c, the first of which lies start[c] places from the point.
  Ints<A> start[3];

 private:
  // Loads the warp's entries for the vector of points that starts at `point`, one vector per axis.
  TFR_INLINE void read(int64_t point, V* entries) const {
    unroll<3>([&](auto last) {
      constexpr int kRank = last + 1;
      if (plan_.rank != kRank) return;
      V packed[kRank];
      unroll<kRank>([&](auto k) {
        packed[k] = load<N>(static_cast<const A*>(job_.warp) + point * kRank + k * N);
      });
      unroll<kRank>([&](auto a) { entries[a] = every<kRank, a>(packed); });
      if (plan_.source.reversed) std::swap(entries[0], entries[last]);
    });
  }

  // Points with finite steps to both neighbours are done in vectors, and the others one by one.
  Square<V> of_warp(int i) {
    const Source& source = plan_.source;
    const int64_t point = b_.warp_first + i;
    int64_t longest = 1;
    for (int c = 0; c + 1 < plan_.rank; ++c) longest *= source.grid[c];
    Square<V> j{};
    V flaws = V{} + A(NAN);
    if (bytes_of(source.dtype) == sizeof(A) && point >= longest &&
        point + N + longest <= source.warps * plan_.points) {
      V own[3], before[3], after[3];
      read(point, own), flaws = V{};
      for (int64_t c = 0, stride = 1; c < plan_.rank; stride *= source.grid[c++]) {
        read(point - stride, before), read(point + stride, after);
        const Step<V> earlier(plan_, c, [&](int a) { return own[a] - before[a]; });
        const Step<V> later(plan_, c, [&](int a) { return after[a] - own[a]; });
        const auto takes_earlier = earlier.length < later.length;
        for (int a = 0; a < plan_.rank; ++a)
          j.at[a][c] = takes_earlier ? earlier.along[a] : later.along[a];
        start[c] = convert<int32_t>(takes_earlier);
        const Ints<A> index = load<N>(b_.index[c] + i);
        const V at_end = convert<A>((index == 0) | (index == int32_t(source.grid[c] - 1)));
        flaws += at_end != 0 ? V{} + A(NAN) : earlier.length + later.length;
      }
      if (!any(flaws != flaws)) return j;
    }
    for (int lane = 0; lane < N && i + lane < b_.count; ++lane) {
      if (flaws[lane] == flaws[lane]) continue;
      int32_t index[3] = {};
      for (int a = 0; a < plan_.rank; ++a) index[a] = b_.index[a][i + lane];
      const WarpJacobian<A> single(plan_, job_.warp, (point + lane) * plan_.rank, index);
      each_pair(plan_.rank, [&](int a, int c) { j.at[a][c][lane] = single.value.at[a][c]; });
      for (int c = 0; c < plan_.rank; ++c) start[c][lane] = single.start[c];
    }
    return j;
  }

  const Job<A>& job_;
  const Plan<A>& plan_;
  const WindowsInput<A>& b_;
};

}  // namespace TFR_ISA
}  // namespace tfr
