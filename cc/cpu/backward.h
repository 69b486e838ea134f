// Runs the stages over blocks, for each gradient.
#pragma once

#include "cc/cpu/forward.h"
#include "cc/cpu/reach.h"

namespace tfr {
inline namespace TFR_ISA {

// The upstream gradient of a block, readable a vector of slots past its end.
template <class A>
const A* upstream_of(const Job<A>& job, Block<A>& b) {
  const TfrProblem& p = job.values.problem;
  constexpr int kSpare = 4 * kOverhang;
  const int64_t first = b.first * b.channels, count = b.count * b.channels;
  if (!is_half(p.dtype) && !b.points && first + count + kSpare <= p.batch * p.points * p.channels) {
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

// The warp's gradient, a block at a time.
template <class A>
class WarpGradient {
  static constexpr int N = kLanes<A>;

 public:
  WarpGradient(const Job<A>& job, Block<A>& b)
      : job_(job), b_(b), stages_(choose_stages(job.values, Purpose::kSlopes)) {}

  // Afterwards the block has the windows of its values, if this returns true.
  bool begin(const A* upstream) {
    b_.streams.grad_warp = next_block(job_, b_, job_.buffers.grad_warp, b_.streams.warp_bytes);
    if (stages_.slopes) {
      from_one_window(upstream, dots_);
      b_.streams.clear();
      return true;
    }
    const int overhang = b_.overhang;
    b_.read_in(stages_.lanes);
    for (int a = 0; a < b_.rank; ++a) {
      stages_.windows(job_.slopes, job_.buffers, b_, a);
      evaluate(job_.slopes, stages_, b_, a, slopes_);
      b_.streams.clear();
      for (int i = 0, n = b_.channels; i < b_.count; ++i)
        dots_[a][i] = dot(slopes_ + i * n, upstream + i * n, n);
    }
    b_.overhang = overhang;
    return false;
  }

  // May change the block's windows.
  void finish(const A* upstream) {
    if (stages_.slopes && job_.slopes.axis[0].rule[1].two_sided && b_.has_centres) {
      b_.leftward = true;
      alignas(64) A left[3][kPitch];
      from_one_window(upstream, left);
      for (int a = 0; a < b_.rank; ++a) {
        for (int i = 0, count = b_.count; i < count; i += N)
          store(dots_[a] + i, (load<N>(dots_[a] + i) + load<N>(left[a] + i)) / 2);
      }
    }
    unroll<3>([&](auto a) {
      if (b_.rank == a + 1) write<a + 1>();
    });
  }

 private:
  void from_one_window(const A* upstream, A (*dots)[kPitch]) {
    const int channels = b_.channels;
    stages_.windows_with_slopes(job_.slopes, job_.buffers, b_, -1);
    if (!b_.leftward) stream_data(job_, b_);
    if (b_.last_offset >= 0) stages_.slopes(b_, upstream, dots);
    if (b_.seam.count) stages_.slopes_seam(b_, upstream, dots);
    for (int a = 0; a < b_.rank; ++a) {
      for (const int i : b_.careful) {
        stages_.gather_carefully(b_, i, a, slopes_);
        dots[a][i] = dot(slopes_, upstream + i * channels, channels);
      }
      for_each_filled(job_.slopes, b_, a, 1, [&](int i, A weight) {
        for (int c = 0; c < channels; ++c)
          dots[a][i] += weight * b_.fill[c & 1] * upstream[i * channels + c];
      });
    }
  }

  template <int kRank>
  void write() {
    const TfrProblem& p = job_.values.problem;
    const int count = b_.count;
    const bool in_place = b_.entry_bytes == sizeof(A) && count % N == 0 && !b_.points;
    A* const entries =
        in_place ? static_cast<A*>(job_.buffers.grad_warp) + b_.first * kRank : slopes_;
    const A* component[kRank];
    for (int a = 0; a < kRank; ++a) component[job_.values.axis[a].component] = dots_[a];
    Vec<A> total{};
    for (int i = 0; i < count; i += N) {
      Vec<A> parts[kRank];
      unroll<kRank>([&](auto k) { total += parts[k] = load<N>(component[k] + i); });
      unroll<kRank>(
          [&](auto k) { store(entries + i * kRank + k * N, interleave<kRank, k>(parts)); });
    }
    if (!in_place) write_rows(b_, entries, job_.buffers.grad_warp, p.warp_dtype, kRank, false);
    if (has_finite_sum(total)) return;
    // A tap of weight zero may have let a NaN or an infinity through.
    for (int i = 0; i < count; ++i) {
      if (all_finite(entries + i * kRank, kRank)) continue;
      Point<A>(job_.slopes, job_.buffers, b_.batch, b_.point(i)).differentiate();
    }
  }

  const Job<A>& job_;
  Block<A>& b_;
  const Stages<A> stages_;
  alignas(64) A dots_[3][kPitch];
  alignas(64) A slopes_[kBlockElements + kOverhang];
};

template <class A>
void differentiate_blocks(const Job<A>& job, int64_t begin, int64_t end) {
  Block<A> b(job, choose_stages(job.values, Purpose::kValues).lanes);
  WarpGradient<A> gradient(job, b);
  for_each_block(job, b, begin, end, [&](int64_t) {
    const A* upstream = upstream_of(job, b);
    stream_warp(job, b);
    stream_channels(job, b, job.buffers.grad_output);
    gradient.begin(upstream);
    gradient.finish(upstream);
  });
}

// The data's gradient within one band, a block at a time.
template <class A>
class DataGradient {
  static constexpr uint64_t kCachedBytes = 128 << 10;

 public:
  DataGradient(const Stages<A>& stages, Block<A>& b, const Band<A>& band)
      : stages_(stages),
        b_(b),
        row_elements_(b.stride[b.rank - 1]),
        target_{band.sums, band.rows.begin * row_elements_, band.rows},
        stale_(band.rows) {
    if (int64_t{stale_.end - stale_.begin} * row_elements_ * sizeof(A) <= kCachedBytes) finish();
  }

  // `known` is null if the band is the whole image.
  void add(const A* upstream, const Reach* known) {
    const bool reach_matters = stale_.begin < stale_.end || b_.channels == 3;
    const Rows reach = known ? known->rows : reach_matters ? reach_of(b_).rows : target_.rows;
    clear_for(reach);
    if (!all_finite(upstream, b_.count * b_.channels)) {
      for (int i = 0; i < b_.count; ++i) scatter_carefully(b_, i, upstream, target_);
      return;
    }
    const int outer = b_.rank - 1;
    if (b_.seam.count) stages_.scatter_seam(b_, upstream, target_);
    for (const int i : b_.seam)
      retire(i, lesser(b_.start[outer][i], b_.size[outer] - b_.extent[outer]));
    for (const int i : b_.careful) {
      scatter_carefully(b_, i, upstream, target_);
      retire(i, -kMaxWindow);  // which no band reaches
    }
    if (stages_.scatter_centres && stages_.scatter_centres(b_, upstream, target_)) return;
    if (all_.count != b_.count) all_.reset(b_.count, b_.channels <= 4 ? kNarrowStep : 1);
    const bool clipped = reach.begin < target_.rows.begin || reach.end > target_.rows.end;
    const bool near_end = b_.channels == 3 && reach.end == target_.rows.end;
    const bool thinned = clipped || b_.careful.count;
    if (thinned) some_.keep_those_reaching(all_, b_, target_.rows);
    stages_.scatter[clipped || near_end](b_, upstream, thinned ? some_ : all_, target_);
  }

  void finish() { clear(stale_), stale_.begin = stale_.end; }

 private:
  // Leaves a point that is done with a stand-in window, which starts at `row` and adds nothing.
  void retire(int i, int32_t row) {
    for (int k = 0; k < b_.extent[0]; ++k) b_.weight[k][0][i] = 0;
    b_.start[b_.rank - 1][i] = row;
  }

  void clear(Rows rows) {
    memset(target_.sums + int64_t{rows.begin - target_.rows.begin} * row_elements_, 0,
           sizeof(A) * (rows.end - rows.begin) * row_elements_);
  }

  // Rows are zeroed just before their first use, so that they are still in the cache then. That
  // goes on from both ends, since a warp may wrap round or run backwards.
  void clear_for(Rows reach) {
    if (reach.end <= stale_.begin || reach.begin >= stale_.end || stale_.begin == stale_.end)
      return;
    const int32_t middle = stale_.begin + (stale_.end - stale_.begin) / 2;
    Rows left = stale_;
    if (reach.end <= middle) {
      left.begin = reach.end;
    } else {
      const int a = b_.rank - 1;
      for (int i = 0; i < b_.count; ++i) {
        const int32_t start = b_.start[a][i], end = start + b_.extent[a];
        if (start >= middle) left.end = lesser(left.end, start);
        left.begin = greater(left.begin, start < middle ? end : 0);
        left.begin = greater(left.begin, end - b_.size[a]);
      }
      left.begin = lesser(left.begin, left.end);
    }
    clear({stale_.begin, left.begin}), clear({left.end, stale_.end});
    stale_ = left;
  }

  const Stages<A>& stages_;
  Block<A>& b_;
  const int32_t row_elements_;
  const Target<A> target_;
  Rows stale_;
  Order all_, some_;
};

template <class A>
void scatter_band(const Job<A>& job, const Band<A>& band) {
  const Stages<A> stages = choose_stages(job.values, Purpose::kValues);
  Block<A> b(job, stages.lanes);
  WarpGradient<A> warp_gradient(job, b);
  DataGradient<A> data_gradient(stages, b, band);
  for (int64_t k = 0; k < band.batch_count; ++k) {
    const int64_t batch = band.batch_elements[k];
    for (int64_t index = 0; index < job.blocks; ++index) {
      bool differentiates = job.values.problem.results & kTfrGradWarp;
      const Reach* known = band.reach ? band.reach + batch * job.blocks + index : nullptr;
      if (known) {
        if (known->rows.end <= band.rows.begin || known->rows.begin >= band.rows.end) continue;
        differentiates &= known->anchor >= band.rows.begin && known->anchor < band.rows.end;
      }
      move_block(job, b, batch, index);
      const A* upstream = upstream_of(job, b);
      if (!(differentiates && warp_gradient.begin(upstream)))
        stages.windows(job.values, job.buffers, b, -1);
      stream_warp(job, b);
      stream_channels(job, b, job.buffers.grad_output);
      stream_image(job, b,
                   reinterpret_cast<uintptr_t>(band.sums) -
                       band.rows.begin * sizeof(A) * b.stride[b.rank - 1],
                   sizeof(A), false);
      data_gradient.add(upstream, known);
      b.streams.clear();
      if (differentiates) warp_gradient.finish(upstream);
    }
  }
  data_gradient.finish();
}

}  // namespace TFR_ISA
}  // namespace tfr
