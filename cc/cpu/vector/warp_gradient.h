// Runs the stages over blocks, to compute the gradient to a warp or a matrix.
#pragma once

#include <algorithm>

#include "cc/cpu/point_passes.h"
#include "cc/cpu/vector/forward.h"

namespace tfr {
inline namespace TFR_ISA {

// Returns a block's upstream gradient. A few vectors may safely be read past its end.
template <class A>
const A* upstream_of(const Job<A>& job, Block<A>& b) {
  const Plan<A>& p = job.values;
  constexpr int kSpare = 4 * kPadding;
  const int64_t first = b.first * b.channels, count = b.count * b.channels;
  if (bytes_of(p.dtype) == sizeof(A) && !b.sorted &&
      first + count + kSpare <= p.batch * p.points * p.channels) {
    return static_cast<const A*>(job.buffers.grad_output) + first;
  }
  read_rows(b, job.buffers.grad_output, p.dtype, b.channels, b.staged);
  memset(b.staged + count, 0, kSpare * sizeof(A));
  return b.staged;
}

template <class A>
TFR_INLINE A dot(const A* x, const A* y, int count) {
  Vec<A> wide{};
  A sum = 0;
  int c = 0;
  for (; c + kLanes<A> <= count; c += kLanes<A>)
    wide += load<kLanes<A>>(x + c) * load<kLanes<A>>(y + c);
  if (c) sum = add_lanes<1>(wide);
  for (; c < count; ++c) sum += x[c] * y[c];
  return sum;
}

template <class A>
class WarpGradient {
  static constexpr int N = kLanes<A>;
  using Dots = A[3][kPitch];  // per axis and point, the slopes times the upstream gradient

 public:
  WarpGradient(const Job<A>& job, const Stages<A>& stages, Block<A>& b)
      : job_(job), stages_(stages), b_(b) {}

  // Finds the block's `dots_`. Returns true if the scatter can reuse the windows made here.
  bool begin(const A* upstream) {
    if (!job_.slopes.source.is_matrix() && job_.sharers == 1)
      b_.streams.grad_warp = next_block(job_, b_, job_.buffers.grad_warp, b_.streams.warp_bytes);
    if (stages_.slopes) {
      from_one_window(upstream, false, dots_);
      b_.streams.clear();
      return true;
    }
    for (int a = 0; a < b_.rank; ++a) {
      stages_.windows(job_.slopes, b_, {stages_.overread, a}, b_);
      sum_over_sharers(upstream, a, a + 1, dots_, [&](const A* upstream, Dots& dots) {
        evaluate(job_.slopes, stages_, b_, a, slopes_);
        b_.streams.clear();
        for (int i = 0, n = b_.channels; i < b_.count; ++i)
          dots[a][i] = dot(slopes_ + i * n, upstream + i * n, n);
      });
    }
    return false;
  }

  // Writes the block's gradient. It may change the block's windows, so it runs after the scatter.
  void finish(const A* upstream) {
    if (stages_.slopes && job_.slopes.axis[0].rule[1].two_sided && b_.has_centres) {
      from_one_window(upstream, true, left_);
      for (int a = 0; a < b_.rank; ++a) {
        for (int i = 0, count = b_.count; i < count; i += N)
          store(dots_[a] + i, (load<N>(dots_[a] + i) + load<N>(left_[a] + i)) / 2);
      }
    }
    unroll<3>([&](auto a) {
      if (b_.rank != a + 1) return;
      repair<a + 1>();
      if (!job_.slopes.source.is_matrix()) return write_entries<a + 1>();
      b_.in_double ? sum_matrix<a + 1, double>() : sum_matrix<a + 1, float>();
    });
  }

 private:
  // Calls f(upstream, dots) for each batch element that shares the warp, and sums axes [first, end)
  // of the resulting `dots` into `sums`.
  template <class F>
  TFR_INLINE void sum_over_sharers(const A* upstream, int first, int end, Dots& sums, F f) {
    for_each_sharer(job_, b_, [&](int64_t sharer) {
      if (job_.sharers > 1) upstream = upstream_of(job_, b_), stream_next_sharer(job_, b_, sharer);
      f(upstream, sharer ? part_ : sums);
      for (int a = first; sharer && a < end; ++a) {
        for (int i = 0, count = b_.count; i < count; i += N)
          store(sums[a] + i, load<N>(sums[a] + i) + load<N>(part_[a] + i));
      }
    });
  }

  void from_one_window(const A* upstream, bool leftward, Dots& sums) {
    const int channels = b_.channels;
    stages_.windows_with_slopes(job_.slopes, b_, {stages_.overread, -1, leftward}, b_);
    sum_over_sharers(upstream, 0, b_.rank, sums, [&](const A* upstream, Dots& dots) {
      if (!leftward) stream_data(job_, b_);
      if (b_.last_offset >= 0) stages_.slopes(b_, upstream, dots);
      for (int a = 0; a < b_.rank; ++a) {
        for (const int i : b_.irregular) {
          stages_.gather_one_point(b_, i, a, slopes_);
          dots[a][i] = dot(slopes_, upstream + i * channels, channels);
        }
        for_each_filled(job_.slopes, b_, a, 1, [&](int i, A weight) {
          for (int c = 0; c < channels; ++c)
            dots[a][i] += weight * b_.fill[c] * upstream[i * channels + c];
        });
      }
    });
  }

  // Redoes the points whose gradient is not finite, since a zero weight or upstream gradient may
  // have let a NaN or an infinity through. It also zeroes the lanes after the last point.
  template <int kRank>
  void repair() {
    Vec<A> total{};
    unroll<kRank>([&](auto a) {
      store(dots_[a] + b_.count, Vec<A>{});
      for (int i = 0, count = b_.count; i < count; i += N) total += load<N>(dots_[a] + i);
    });
    if (has_finite_sum(total)) return;
    for (int i = 0; i < b_.count; ++i) {
      A gradient[kRank];
      unroll<kRank>([&](auto a) { gradient[a] = dots_[a][i]; });
      if (all_finite(gradient, kRank)) continue;
      std::fill_n(gradient, kRank, 0);
      if (!b_.left_out || !b_.left_out[i])
        differentiate_point(job_, b_.batch - b_.batch % job_.sharers, b_.point(i), gradient);
      unroll<kRank>([&](auto a) { dots_[a][i] = gradient[a]; });
    }
  }

  template <int kRank>
  void write_entries() {
    const TfrDtype dtype = job_.slopes.source.dtype;
    const int count = b_.count;
    const bool in_place = bytes_of(dtype) == sizeof(A) && count % N == 0 && !b_.sorted;
    A* const entries =
        in_place ? static_cast<A*>(job_.buffers.grad_warp) + b_.warp_first * kRank : slopes_;
    const A* component[kRank];
    for (int a = 0; a < kRank; ++a) component[job_.slopes.axis[a].component] = dots_[a];
    for (int i = 0; i < count; i += N) {
      Vec<A> parts[kRank];
      unroll<kRank>([&](auto k) { parts[k] = load<N>(component[k] + i); });
      unroll<kRank>(
          [&](auto k) { store(entries + i * kRank + k * N, interleave<kRank, k>(parts)); });
    }
    if (!in_place)
      write_rows(b_, b_.warp_first, entries, job_.buffers.grad_warp, dtype, kRank, false);
  }

  template <int kRank, class X>
  __attribute__((flatten)) void sum_matrix() {
    constexpr int kCount = kLanes<X>;
    const bool projective = job_.slopes.source.kind == Source::kProjective;
    Matrix<Vec<X>> sums{};
    for (int i = 0, count = b_.count; i < count; i += kCount) {
      const auto live = convert<X>(iota<kCount>()) < X(count - i);
      Vec<X> gradient[kRank];
      unroll<kRank>(
          [&](auto a) { gradient[a] = live ? load_as<X, kCount>(dots_[a] + i) : Vec<X>{}; });
      project<kRank, X>(job_.slopes, b_, i).pull_back(kRank, projective, gradient, sums);
    }
    MatrixSums& totals = job_.matrix_sums[b_.batch * job_.blocks + b_.number];
    unroll<(kRank + 1) * (kRank + 1)>([&](auto k) {
      constexpr int kRow = k / (kRank + 1), kColumn = k % (kRank + 1);
      constexpr int r = kRow == kRank ? 3 : kRow, c = kColumn == kRank ? 3 : kColumn;
      if (kRow < kRank || projective) totals.at[r][c] = add_lanes<1>(sums.at[r][c]);
    });
  }

  const Job<A>& job_;
  const Stages<A>& stages_;
  Block<A>& b_;
  alignas(64) Dots dots_, left_, part_;
  alignas(64) A slopes_[kBlockElements + kPadding];
};

template <class A>
void differentiate_blocks(const Job<A>& job, Block<A>& b, WarpGradient<A>& gradient, int64_t begin,
                          int64_t end) {
  for_each_block(job, b, job.sharers, begin, end, [&](int64_t) {
    const A* upstream = job.sharers > 1 ? nullptr : upstream_of(job, b);
    stream_warp(job, b);
    stream_channels(job, b, job.buffers.grad_output);
    gradient.begin(upstream);
    gradient.finish(upstream);
  });
}

}  // namespace TFR_ISA
}  // namespace tfr
