// Sums over listed points. A vector of points makes a run of taps for each place in their windows.
#pragma once

#include "cc/cpu/vector/sums_worker.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
class ListedSums {
  static constexpr int N = kLanes<A>, kRuns = SumsWorker<A>::kRuns;
  using V = Vec<A>;
  using Places = Vec<int64_t, N>;

 public:
  explicit ListedSums(SumsWorker<A>& worker)
      : w_(worker),
        rows_(w_.p.points * w_.sums.groups),
        run_(w_.sums.row_points / w_.sums.levels) {}

  void gather(int64_t batch, int64_t block) {
    const int64_t start = block * w_.job.block_rows, first = batch * rows_ + start;
    const int64_t count = lesser(w_.job.block_rows, rows_ - start);
    const int64_t first_group = start % w_.sums.groups;
    if (w_.sums.to_queries) {
      w_.start_rows(count);
      for_each_vector(batch, first, first_group, 1, count, false, [&] {
        for_each_list(
            [&](const TapList<A>& taps, int lane) { w_.add(taps, row_[lane], group_[lane]); });
      });
      w_.write_rows(first, count);
    }
    if (!w_.sums.to_weights && !w_.sums.to_warp) return;
    const A* queries = w_.queries_of(first, count);
    for_each_vector(batch, first, first_group, 1, count, w_.sums.to_warp,
                    [&] { multiply(queries); });
  }

  void scatter(int64_t batch) {
    const int64_t groups = w_.sums.groups, first = batch * rows_ + w_.slice->group;
    for_each_vector(batch, first, 0, groups, w_.p.points, false, [&] {
      for_each_list([&](const TapList<A>& taps, int lane) {
        w_.spread(taps, w_.queries_of(first + row_[lane] * groups, 1));
      });
    });
  }

 private:
  // Calls f with the axes' taps made, for each vector of the points of `count` rows, `step` apart.
  template <class F>
  TFR_INLINE void for_each_vector(int64_t batch, int64_t first, int64_t first_group, int64_t step,
                                  int64_t count, bool slopes, F f) {
    const int64_t run = run_, groups = w_.sums.groups, row_points = w_.sums.row_points;
    for (int level = 0; level < w_.sums.levels && run > 0; ++level) {
      to_ = w_.addressing(batch, level);
      int64_t row = 0, k = 0, group = first_group, point = first * row_points + level * run;
      while (row < count && !w_.is_crowded) {
        int lane = 0;
        for (; lane < N && row < count; ++lane) {
          row_[lane] = row, group_[lane] = group, point_[lane] = point + k;
          if (++k < run) continue;
          k = 0, ++row, point += step * row_points;
          if (++group == groups) group = 0;
        }
        for (lanes_ = lane; lane < N; ++lane)
          row_[lane] = row_[0], group_[lane] = group_[0], point_[lane] = point_[0];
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
      for (int j = axis.begin; j < axis.end; ++j)
        store(offset_[a][j], convert<int64_t>(axis.pixel[j]) * to_.step[a] + (a ? 0 : to_.origin));
    }
  }

  // The weight of a tap, or of the fill value, in the slope along axis `raised`.
  static TFR_INLINE WeightSet set_of(int a, int raised) {
    return raised < 0 ? kOfValue : a == raised ? kAlong : kAcross;
  }
  TFR_INLINE V fill_weight(int raised) const {
    FillShare<V, A> share;
    for (int a = 0; a < w_.p.rank; ++a)
      share.include(w_.axis[a].outside[set_of(a, raised)], a != raised);
    return share.outside;
  }

  // Calls add(run, weight), where weight(raised) is a vector of taps' weights, and that returns
  // which of them are read. Calls flush(runs) whenever the worker's list is full, and at the end.
  template <class Add, class Flush>
  TFR_INLINE void for_each_run(Add add, Flush flush) {
    const AxisTaps<A>&x = w_.axis[0], &y = w_.axis[1], &z = w_.axis[2];
    int runs = 0;
    const auto append = [&](Places places, auto weight) TFR_LAMBDA {
      const Places is_read = convert<int64_t>(add(runs, weight));
      store(w_.place + runs * N, ((places - to_.nowhere) & is_read) + to_.nowhere);
      if (++runs == kRuns) flush(std::exchange(runs, 0));
    };
    for (int k = z.begin; k < z.end; ++k) {
      for (int j = y.begin; j < y.end; ++j) {
        const Places row = load<N>(offset_[2][k]) + load<N>(offset_[1][j]);
        for (int i = x.begin; i < x.end; ++i) {
          append(row + load<N>(offset_[0][i]), [&](int raised) TFR_LAMBDA {
            return z.weight[set_of(2, raised)][k] * y.weight[set_of(1, raised)][j] *
                   x.weight[set_of(0, raised)][i];
          });
        }
      }
    }
    if (w_.job.fill && !w_.slice)
      append(Places{} + intptr_t(w_.job.fill), [&](int raised) { return fill_weight(raised); });
    if (runs) flush(runs);
  }

  // Calls f(taps, first lane) with each row's weighted taps.
  template <class F>
  TFR_INLINE void for_each_list(F f) {
    for_each_run(
        [&](int run, auto weight) TFR_LAMBDA {
          const V product = guarded_product(weight(-1), load<N>(point_weight_));
          store(w_.weight + run * N, product);
          return product != 0;
        },
        [&](int runs) {
          for (int lane = 0, count; lane < lanes_; lane += count) {
            for (count = 1; lane + count < lanes_ && row_[lane + count] == row_[lane];) ++count;
            f(TapList<A>{w_.place + lane, w_.weight + lane, runs, count}, lane);
          }
        });
  }

  // The derivatives by the weights and by the warp, from each tap's dot product with its query.
  TFR_RARE void multiply(const A* rows) {
    Queries<A> queries;
    for (int lane = 0; lane < N; ++lane) {
      queries.values[lane] = rows + row_[lane] * w_.job.width;
      queries.first_channel[lane] = group_[lane] * w_.job.width;
    }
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
            for (int k = 0; k <= slopes; ++k)
              sum[k] += guarded_product(factor[run][k], load<N>(w_.weight + run * N));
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
  const int64_t rows_, run_;  // per batch element, and a row's points on one level
  Addressing to_;
  // The vector at hand. Its spare lanes repeat the first.
  int lanes_;
  int64_t row_[N], group_[N], point_[N];
  alignas(64) A point_weight_[N];
  alignas(64) int64_t offset_[3][kMaxWindow][N] = {};
};

}  // namespace TFR_ISA
}  // namespace tfr
