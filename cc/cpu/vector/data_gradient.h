// Runs the stages over blocks, to compute the data's gradient.
#pragma once

#include "cc/cpu/vector/survey.h"
#include "cc/cpu/vector/warp_gradient.h"

namespace tfr {
inline namespace TFR_ISA {

// Accumulates one band of the data's gradient, a block at a time.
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

  // Scatters the current block. `known` gives the rows it may write, or is null for a whole image.
  void add(const A* upstream, const Reach* known) {
    const bool reach_matters = stale_.begin < stale_.end || b_.channels == 3;
    const Rows reach = known ? known->rows : reach_matters ? reach_of(b_).rows : target_.rows;
    clear_for(reach);
    if (!all_finite(upstream, b_.count * b_.channels)) {
      for (int i = 0; i < b_.count; ++i) stages_.scatter_one_point(b_, i, upstream, target_);
      return;
    }
    for (const int i : b_.irregular) {
      stages_.scatter_one_point(b_, i, upstream, target_);
      retire(i);
    }
    if (stages_.scatter_centres && stages_.scatter_centres(b_, upstream, target_)) return;
    if (all_.count != b_.count) all_.reset(b_.count, b_.channels <= 4 ? kSpacing : 1);
    const bool clipped = reach.begin < target_.rows.begin || reach.end > target_.rows.end;
    const bool near_end = b_.channels == 3 && reach.end == target_.rows.end;
    const bool thinned = clipped || b_.irregular.count;
    if (thinned) some_.keep_those_reaching(all_, b_, target_.rows);
    stages_.scatter[clipped || near_end](b_, upstream, thinned ? some_ : all_, target_);
  }

  void finish() { clear(stale_), stale_.begin = stale_.end; }

 private:
  // Keeps a point from being scattered twice: zeroes its weights, and moves it out of every band.
  void retire(int i) {
    for (int k = 0; k < b_.extent[0]; ++k) b_.weight[k][0][i] = 0;
    b_.start[b_.rank - 1][i] = -kMaxWindow;
  }

  void clear(Rows rows) {
    memset(target_.sums + int64_t{rows.begin - target_.rows.begin} * row_elements_, 0,
           sizeof(A) * (rows.end - rows.begin) * row_elements_);
  }

  // Zeroes rows just before their first use, so that they are then in the cache. The `stale_` rows
  // are not yet zeroed, and shrink from both ends, since a warp may wrap round or run backwards.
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
void scatter_band(const Job<A>& job, const Stages<A>& stages, Block<A>& b,
                  WarpGradient<A>& warp_gradient, const Band<A>& band) {
  DataGradient<A> data_gradient(stages, b, band);
  for (int64_t k = 0; k < band.batch_count; ++k) {
    const int64_t batch = band.batch_elements[k];
    for (int64_t index = 0; index < job.blocks; ++index) {
      bool differentiates = job.scatter_differentiates;
      const Reach* known = band.reach ? band.reach + batch * job.blocks + index : nullptr;
      if (known) {
        if (known->rows.end <= band.rows.begin || known->rows.begin >= band.rows.end) continue;
        differentiates &= known->anchor >= band.rows.begin && known->anchor < band.rows.end;
      }
      move_block(job, b, batch, index);
      const A* upstream = upstream_of(job, b);
      if (!(differentiates && warp_gradient.begin(upstream)))
        stages.windows(job.values, b, {stages.overread}, b);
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
