// Sums of samples at points that the warp lists one by one. A row is one group of one query. A run
// holds one tap of each point in a vector of points.
#pragma once

#include "cc/cpu/vector/sums_worker.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
class ListedSums {
  static constexpr int N = kLanes<A>, kRuns = SumsWorker<A>::kRuns;
  using V = Vec<A>;
  // Tap addresses (places) have 64 bits, so those of a vector of points may fill several vectors.
  static constexpr int kPlaces = kLanes<int64_t>;

 public:
  explicit ListedSums(SumsWorker<A>& worker)
      : w_(worker),
        rows_(w_.p.points * w_.sums.groups),
        run_(w_.sums.row_points / w_.sums.levels) {}

  void gather(int64_t batch, int64_t group, int64_t block) {
    select(batch, group, block);
    if (w_.sums.to_queries) {
      w_.start_rows(count_);
      for_each_vector(false, [&] {
        for_each_list([&](const TapList<A>& taps, int row) { w_.add(taps, row); });
      });
      w_.write_rows(first_, w_.sums.groups, count_);
    }
    if (!w_.sums.to_weights && !w_.sums.to_warp) return;
    find_queries();
    for_each_vector(w_.sums.to_warp, [&] { multiply(); });
  }

  void scatter(int64_t batch) {
    for (int64_t block = 0; block < w_.job.blocks && !w_.is_crowded; ++block) {
      select(batch, w_.slice->group, block), find_queries();
      for_each_vector(false, [&] {
        for_each_list([&](const TapList<A>& taps, int row) { w_.spread(taps, queries_[row]); });
      });
    }
  }

 private:
  void select(int64_t batch, int64_t group, int64_t block) {
    const int64_t start = block * w_.job.block_rows;
    batch_ = batch, group_ = group, first_ = batch * rows_ + start * w_.sums.groups + group;
    count_ = int(lesser(w_.job.block_rows, w_.p.points - start));
  }

  TFR_RARE void find_queries() {
    for (int row = 0; row < count_; ++row)
      queries_[row] = w_.query_of(first_ + row * w_.sums.groups, row);
  }

  // A group's rows lie too far apart for the hardware to prefetch them.
  TFR_RARE void prefetch_row(int64_t row) const {
    asm volatile("");  // Otherwise GCC drops the call.
    const TfrSumsProblem& sums = w_.sums;
    const auto fetch = [&](const void* array, int64_t bytes) {
      const uintptr_t first = uintptr_t(array) + row * bytes;
      for (uintptr_t line = first & -64; line < first + lesser<int64_t>(bytes, 256); line += 64)
        __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
    };
    const bool multiplies = !w_.slice && (sums.to_weights || sums.to_warp);
    fetch(w_.buffers.warp, point_bytes_), fetch(w_.buffers.weights, weight_bytes_);
    if (multiplies || w_.slice) fetch(w_.buffers.queries, query_bytes_);
    if (multiplies && sums.to_weights) fetch(w_.buffers.to_weights, weight_bytes_);
    if (multiplies && sums.to_warp) fetch(w_.buffers.to_warp, point_bytes_);
  }

  template <class F>
  TFR_INLINE void for_each_vector(bool slopes, F f) {
    const int64_t run = run_, groups = w_.sums.groups, step = groups * w_.sums.row_points;
    const int count = count_, levels = w_.sums.levels;
    for (int level = 0, fetched = 0; level < levels && run > 0; ++level) {
      to_ = w_.addressing(batch_, group_, level);
      int64_t k = 0, point = first_ * w_.sums.row_points + level * run;
      for (int row = 0; row < count;) {
        int lane = 0;
        for (segments_ = 0; lane < N && row < count; ++segments_) {
          const int length = int(lesser<int64_t>(N - lane, run - k));
          segment_[segments_] = {row, lane, length};
          TFR_UNROLL
          for (int i = 0; i < length; ++i) point_[lane + i] = point + k + i;
          lane += length, k += length;
          if (k == run) k = 0, ++row, point += step;
        }
        for (lanes_ = lane; lane < N; ++lane) point_[lane] = point_[0];
        for (; groups > 1 && fetched * levels < level * count + row; ++fetched)
          prefetch_row(first_ + (count + fetched) * groups);
        make_axes(w_.job.values[level], slopes ? w_.job.slopes + level : nullptr);
        f();
      }
    }
  }

  template <class X>
  TFR_INLINE void read(const void* array, TfrDtype dtype, int width, int entry, X* values) const {
    with_float_type(dtype, [&](auto s) {
      const auto* stored = static_cast<const decltype(s)*>(array) + entry;
      TFR_UNROLL
      for (int lane = 0; lane < N; ++lane) values[lane] = widen<X>(stored[point_[lane] * width]);
    });
  }

  TFR_RARE void make_axes(const Plan<A>& plan, const Plan<A>* slopes) {
    V live = V{} + 1;
    with_precision(plan, [&](auto zero) {
      decltype(zero) entries[3][N];
      for (int a = 0; a < plan.rank; ++a)
        read(w_.buffers.warp, plan.source.dtype, plan.rank, plan.axis[a].component, entries[a]);
      if (slopes || w_.slice || w_.sums.to_queries)
        read(w_.buffers.weights, w_.sums.weight_dtype, 1, 0, point_weight_);
      for (int a = 0; a < plan.rank; ++a)
        w_.axis[a].weigh(plan, slopes, a, entries[a]), live *= w_.axis[a].live;
    });
    for (int a = 0; a < plan.rank; ++a) {
      AxisTaps<A>& axis = w_.axis[a];
      axis.fold_taps(plan.axis[a], live);
      const int64_t step = to_.step[a], origin = a ? 0 : to_.origin;
      for (int j = axis.begin; j < axis.end; ++j) {
        const int32_t* pixel = reinterpret_cast<const int32_t*>(axis.pixel + j);
        unroll<N / kPlaces>([&](auto part) {
          const auto wide = convert<int64_t>(load<kPlaces>(pixel + part * kPlaces));
          store(offset_[a][j] + part * kPlaces, wide * step + origin);
        });
      }
    }
  }

  // Returns the set of weights that axis `a` contributes to the slope along `derivative_axis`.
  static TFR_INLINE WeightSet set_of(int a, int derivative_axis) {
    return derivative_axis < 0 ? kOfValue : a == derivative_axis ? kAlong : kAcross;
  }
  TFR_INLINE V fill_weight(int derivative_axis) const {
    FillShare<V, A> share;
    for (int a = 0; a < w_.p.rank; ++a)
      share.include(w_.axis[a].outside[set_of(a, derivative_axis)], a != derivative_axis);
    return share.outside;
  }

  // Lists the taps' places in `w_.place`, one run of lanes per tap. add(run, weight) returns the
  // lanes to read, where weight(derivative_axis) gives the tap's weight in each lane. flush(runs)
  // consumes the list when it is full, and at the end.
  template <class Add, class Flush>
  TFR_INLINE void for_each_run(Add add, Flush flush) {
    const AxisTaps<A>&x = w_.axis[0], &y = w_.axis[1], &z = w_.axis[2];
    int runs = 0;
    const int64_t nowhere = to_.nowhere;
    const auto append = [&](auto places, auto weight) TFR_LAMBDA {
      const auto mask = add(runs, weight);
      const auto* is_read = reinterpret_cast<const Element<decltype(mask)>*>(&mask);
      unroll<N / kPlaces>([&](auto part) {
        const auto wide = convert<int64_t>(load<kPlaces>(is_read + part * kPlaces));
        store(w_.place + runs * N + part * kPlaces,
              ((places(part * kPlaces) - nowhere) & wide) + nowhere);
      });
      if (++runs == kRuns) flush(std::exchange(runs, 0));
    };
    for (int k = z.begin; k < z.end; ++k) {
      for (int j = y.begin; j < y.end; ++j) {
        for (int i = x.begin; i < x.end; ++i) {
          const auto places = [&](int lane) TFR_LAMBDA {
            return load<kPlaces>(offset_[2][k] + lane) + load<kPlaces>(offset_[1][j] + lane) +
                   load<kPlaces>(offset_[0][i] + lane);
          };
          append(places, [&](int derivative_axis) TFR_LAMBDA {
            return z.weight[set_of(2, derivative_axis)][k] *
                   y.weight[set_of(1, derivative_axis)][j] *
                   x.weight[set_of(0, derivative_axis)][i];
          });
        }
      }
    }
    if (w_.job.fill && !w_.slice) {
      const int64_t fill = intptr_t(w_.job.fill) + group_ * query_bytes_;
      append([&](int) { return Vec<int64_t>{} + fill; },
             [&](int derivative_axis) { return fill_weight(derivative_axis); });
    }
    if (runs) flush(runs);
  }

  template <class F>
  TFR_INLINE void for_each_list(F f) {
    for_each_run(
        [&](int run, auto weight) TFR_LAMBDA {
          const V product = guarded_product(weight(-1), load<N>(point_weight_));
          store(w_.weight + run * N, product);
          return product != 0;
        },
        [&](int runs) {
          for (const Segment* s = segment_; s < segment_ + segments_; ++s)
            f(TapList<A>{w_.place + s->lane, w_.weight + s->lane, runs, s->length}, s->row);
        });
  }

  // Finds the gradients to the weights and the warp, from each tap's dot product with its query.
  TFR_RARE void multiply() {
    Queries<A> queries;
    for (const Segment* s = segment_; s < segment_ + segments_; ++s) {
      for (int i = 0; i < s->length; ++i) queries[s->lane + i] = queries_[s->row];
    }
    for (int lane = lanes_; lane < N; ++lane) queries[lane] = queries[0];
    const int slopes = w_.sums.to_warp ? w_.p.rank : 0;
    V factor[kRuns][4], sum[4] = {};
    for_each_run(
        [&](int run, auto weight) TFR_LAMBDA {
          auto is_read = (factor[run][0] = weight(-1)) != 0;
          unroll<3>([&](auto a) {
            if (a < slopes) is_read |= (factor[run][a + 1] = weight(a)) != 0;
          });
          return is_read;
        },
        [&](int runs) {
          w_.dot(runs * N, queries, w_.weight);
          for (int run = 0; run < runs; ++run) {
            const V dots = load<N>(w_.weight + run * N);
            unroll<4>([&](auto k) {
              if (k <= slopes)
                sum[k] = factor[run][k] == 0 ? sum[k] : sum[k] + factor[run][k] * dots;
            });
          }
        });
    if (w_.sums.to_weights) write(sum[0], w_.buffers.to_weights, w_.sums.weight_dtype, 1, 0);
    for (int a = 0; a < slopes; ++a) {
      write(guarded_product(sum[a + 1], load<N>(point_weight_)), w_.buffers.to_warp,
            w_.p.warp_dtype, slopes, w_.job.values->axis[a].component);
    }
  }

  TFR_RARE void write(V values, void* array, TfrDtype dtype, int width, int entry) const {
    with_float_type(dtype, [&](auto s) {
      auto* stored = static_cast<decltype(s)*>(array) + entry;
      for (int lane = 0; lane < lanes_; ++lane)
        stored[point_[lane] * width] = narrow<decltype(s)>(values[lane]);
    });
  }

  SumsWorker<A>& w_;
  const int64_t rows_, run_;  // rows per batch element; points per row and level
  const int64_t point_bytes_ = w_.sums.row_points * w_.p.rank * bytes_of(w_.p.warp_dtype);
  const int64_t weight_bytes_ = w_.sums.row_points * bytes_of(w_.sums.weight_dtype);
  const int64_t query_bytes_ = w_.job.width * bytes_of(w_.p.dtype);
  // The current block. `first_` is its first row, counted through the batch.
  int64_t batch_, group_, first_;
  int count_;
  const A* queries_[kMostBlockRows];
  Addressing to_;
  // The current vector: a segment is the lanes of one row. Unused lanes repeat the first point.
  struct Segment {
    int row, lane, length;
  } segment_[N];
  int segments_, lanes_;
  int64_t point_[N];
  alignas(64) A point_weight_[N];
  alignas(64) int64_t offset_[3][kMaxWindow][N] = {};
};

}  // namespace TFR_ISA
}  // namespace tfr
