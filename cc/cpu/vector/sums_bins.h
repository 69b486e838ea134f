// Computes the means over a box's bins. A bin's samples form a grid, so their weights merge into
// one list per axis, called a line, and each pixel under the bin is read once.
#pragma once

#include <cassert>

#include "cc/cpu/vector/sums_worker.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
class BinSums {
  static constexpr int N = kLanes<A>, kRoom = SumsWorker<A>::kRoom;
  // An entry holds the three weights of `WeightSet`, and then the derivative by the box's extent.
  static constexpr int kByExtent = 3;

  struct Entry {
    int64_t offset;
    double weight[4];
  };
  using Tap = const Entry* [3];

 public:
  explicit BinSums(SumsWorker<A>& worker) : w_(worker), rank_(w_.p.rank) {
    for (int a = 0; a < 3; ++a) starts_[a].zeros((end_[a] = w_.p.grid[a]) + 1);
    for (int a = rank_; a < 3; ++a) *entries_[a].zeros(1) = {0, {1, 1}}, starts_[a][1] = 1;
  }

  void gather(int64_t n, int64_t, int64_t block) {
    begin_[rank_ - 1] = block, end_[rank_ - 1] = block + 1;
    const bool is_flawed = make_lines(n, w_.sums.to_warp);
    if (w_.sums.to_queries) {
      for_each_bin(n, [&](int64_t row, const int64_t* bin) {
        A* sums = w_.start_rows(1);
        for_each_list(bin, [&](const TapList<A>& taps) { w_.add(taps, 0); });
        for (int64_t c = 0; is_flawed && c < w_.job.width; ++c) sums[c] = A(NAN);
        w_.write_rows(row, 1, 1);
      });
    }
    if (w_.sums.to_warp) differentiate(n, w_.job.parts + (n * w_.job.blocks + block) * 2 * rank_);
  }

  void scatter(int64_t n) {
    make_lines(n, false);
    for_each_bin(n, [&](int64_t row, const int64_t* bin) {
      const A* query = w_.query_of(row);
      w_.prefetch_query(row + 4);
      for_each_list(bin, [&](const TapList<A>& taps) { w_.spread(taps, query); });
    });
  }

 private:
  // Lists the pixels and weights of box `n` along each axis. Returns true if the box is invalid.
  TFR_RARE bool make_lines(int64_t n, bool slopes) {
    const int32_t image = w_.buffers.image_index[n];
    const Box box(w_.buffers.boxes, n, rank_, w_.sums.levels, image >= 0 && image < w_.p.images);
    if (box.samples) to_ = w_.addressing(n, 0, box.level);
    for (int a = 0; a < rank_; ++a) {
      if (!box.samples) {
        starts_[a].zeros(end_[a] - begin_[a] + 1);
        continue;
      }
      const Plan<A>& plan = w_.job.values[box.level];
      with_precision(plan, [&](auto zero) {
        make_lines<decltype(zero)>(plan, slopes ? w_.job.slopes + box.level : nullptr, a, n,
                                   box.count[plan.axis[a].component]);
      });
    }
    return box.is_flawed;
  }

  // Merges the taps of each bin's samples along axis `a` into entries, each with a pixel's weights.
  template <class X>
  void make_lines(const Plan<A>& plan, const Plan<A>* slopes, int a, int64_t n, int64_t count) {
    const auto entry_of = [&](int part) {
      return read_float<X>(w_.buffers.warp, plan.source.dtype,
                           (2 * n + part) * rank_ + plan.axis[a].component);
    };
    const X start = entry_of(0), extent = entry_of(1);
    const int64_t total = w_.p.grid[a] * count;
    const int taps = (slopes ? slopes->axis[a].rule[1] : plan.axis[a].rule[0]).count;
    // Only a periodic fill mode can bring a bin's samples back to a pixel that they have left.
    const int64_t most =
        plan.axis[a].period ? count * taps : lesser(count * taps, plan.axis[a].size);
    Entry* entries = entries_[a].zeros((end_[a] - begin_[a]) * most);
    AxisTaps<A>& axis = w_.axis[a];
    const double share = 1.0 / count, step = 1.0 / total;
    int64_t used = 0, bin = 0, k = 0;
    const int64_t last = end_[a] * count - 1;
    for (int64_t first = begin_[a] * count; first <= last; first += N) {
      X places[N];
      for (int lane = 0; lane < N; ++lane)
        places[lane] = place_in_box(start, extent, X(lesser(first + lane, last)), X(total));
      axis.weigh(plan, slopes, a, places);
      axis.fold_taps(plan.axis[a], axis.live);
      for (int lane = 0; lane < N && first + lane <= last; ++lane) {
        for (int j = axis.begin; j < axis.end; ++j) {
          if (!axis.has_weight(j)[lane]) continue;
          const int64_t offset = axis.pixel[j][lane] * to_.step[a];
          const int64_t oldest = greater<int64_t>(starts_[a][bin], used - 2 * taps);
          int64_t same = used - 1;
          while (same >= oldest && entries[same].offset != offset) --same;
          if (same < oldest) {
            assert(used - starts_[a][bin] < most);
            entries[same = used++].offset = offset;
          }
          double* weight = entries[same].weight;
          for (int set = 0; set < axis.sets; ++set)
            weight[set] += axis.weight[set][j][lane] * share;
          if (slopes)
            weight[kByExtent] += axis.weight[kAlong][j][lane] * share * (first + lane + 0.5) * step;
        }
        if (++k == count) k = 0, starts_[a][++bin] = used;
      }
    }
  }

  template <class F>
  TFR_INLINE void for_each_bin(int64_t n, F f) const {
    const int64_t* grid = w_.p.grid;
    for (int64_t k = begin_[2]; k < end_[2]; ++k) {
      for (int64_t j = begin_[1]; j < end_[1]; ++j) {
        for (int64_t i = begin_[0]; i < end_[0]; ++i) {
          const int64_t bin[] = {i - begin_[0], j - begin_[1], k - begin_[2]};
          f(n * w_.p.points + (k * grid[1] + j) * grid[0] + i, bin);
        }
      }
    }
  }

  // Lists the places of a bin's taps in `w_.place`. add(index in that list, z, y, x) gets a tap's
  // entry on each axis, and returns whether to keep the tap. flush(count) consumes the list when
  // it is full, and at the end.
  template <class Add, class Flush>
  TFR_INLINE void for_each_tap(const int64_t* bin, Add add, Flush flush) {
    const auto edge = [&](int a, int side) { return entries_[a] + starts_[a][bin[a] + side]; };
    const Entry *x_begin = edge(0, 0), *x_end = edge(0, 1), *y_begin = edge(1, 0),
                *y_end = edge(1, 1);
    int64_t* place = w_.place;
    int count = 0;
    for (const Entry *z = edge(2, 0), *z_end = edge(2, 1); z < z_end; ++z) {
      for (const Entry* y = y_begin; y < y_end; ++y) {
        const int64_t line = to_.origin + z->offset + y->offset;
        for (const Entry* x = x_begin; x < x_end; ++x) {
          place[count] = line + x->offset;
          if (add(count, z, y, x) && ++count == kRoom) flush(std::exchange(count, 0));
        }
      }
    }
    if (count) flush(count);
  }

  template <class F>
  TFR_INLINE void for_each_list(const int64_t* bin, F f) {
    for_each_tap(
        bin,
        [&](int i, const Entry* z, const Entry* y, const Entry* x) {
          return (w_.weight[i] =
                      A(z->weight[kOfValue] * y->weight[kOfValue] * x->weight[kOfValue])) != 0;
        },
        [&](int count) { f(TapList<A>{w_.place, w_.weight, 1, count}); });
  }

  TFR_RARE void differentiate(int64_t n, double* part) {
    double sum[3][2] = {};
    Tap taps[kRoom];
    for_each_bin(n, [&](int64_t row, const int64_t* bin) {
      const A* query = w_.query_of(row);
      for_each_tap(
          bin,
          [&](int i, const Entry* z, const Entry* y, const Entry* x) {
            return taps[i][0] = x, taps[i][1] = y, taps[i][2] = z, true;
          },
          [&](int count) {
            w_.dot(count, query, w_.weight);
            for (int a = 0; a < rank_; ++a) {
              for (int i = 0; i < count; ++i) {
                const Tap& tap = taps[i];
                const double across = guarded_product<double>(
                    tap[(a + 1) % 3]->weight[kAcross] * tap[(a + 2) % 3]->weight[kAcross],
                    w_.weight[i]);
                sum[a][0] += guarded_product(across, tap[a]->weight[kAlong]);
                sum[a][1] += guarded_product(across, tap[a]->weight[kByExtent]);
              }
            }
          });
    });
    for (int k = 0; k < 2 * rank_; ++k)
      part[k % 2 * rank_ + w_.job.values->axis[k / 2].component] = sum[k / 2][k % 2];
  }

  SumsWorker<A>& w_;
  const int rank_;
  Addressing to_{};
  int64_t begin_[3] = {}, end_[3];  // the range of bins being computed
  Buffer<Entry> entries_[3];
  Buffer<int64_t> starts_[3];  // the index of each bin's first entry
};

}  // namespace TFR_ISA
}  // namespace tfr
