// Sums over a square window of points, one pixel apart. The points share their fractions, so each
// pixel is read once into a small grid of numbers, which is then filtered along each axis.
#pragma once

#include "cc/cpu/vector/sums_worker.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
class WindowSums {
  static constexpr int N = kLanes<A>, kRoom = SumsWorker<A>::kRoom;

 public:
  explicit WindowSums(SumsWorker<A>& worker)
      : w_(worker), plan_(*w_.job.values), side_(2 * w_.sums.radius + 1) {
    const int64_t longest =
        side_ +
        (w_.job.slopes ? *w_.job.slopes : plan_).axis[0].rule[w_.job.slopes != nullptr].count;
    for (int a = 0; a < plan_.rank; ++a) room_ *= longest;
    room_ = divide_up<int64_t>(room_, N) * N + N;
    // Grids are spaced out, since a filter reads up to a grid's length before or after its input.
    memory_.zeros(9 * room_), offsets_.zeros(3 * longest), longest_ = longest;
  }

  void gather(int64_t batch, int64_t, int64_t block) {
    const int64_t start = block * w_.job.block_rows;
    const int64_t count = lesser(w_.job.block_rows, w_.p.points - start);
    for_each_window(batch, start, count, w_.job.slopes, [&](int64_t row) {
      if (w_.sums.to_queries) {
        w_.start_rows(1);
        for_each_list(row, [&](const TapList<A>& taps) { w_.add(taps, 0); });
        w_.write_rows(row, 1, 1);
      }
      if (w_.sums.to_weights || w_.sums.to_warp) multiply(row);
    });
  }

  void scatter(int64_t batch) {
    for_each_window(batch, 0, w_.p.points, nullptr, [&](int64_t row) {
      const A* query = w_.query_of(row);
      w_.prefetch_query(row + 2);
      for_each_list(row, [&](const TapList<A>& taps) { w_.spread(taps, query); });
    });
  }

 private:
  enum Grid { kWeights, kDots, kScratch, kOtherScratch };
  TFR_INLINE A* grid(int number) const { return memory_ + (2 * number + 1) * room_; }

  template <class F>
  TFR_INLINE void for_each_window(int64_t batch, int64_t start, int64_t count,
                                  const Plan<A>* slopes, F f) {
    to_ = w_.addressing(batch, 0, 0);
    for (int64_t done = 0; done < count && !w_.is_crowded; done += N) {
      const int64_t first = batch * w_.p.points + start + done,
                    lanes = lesser<int64_t>(N, count - done);
      weigh(first, lanes, slopes);
      for (lane_ = 0; lane_ < lanes; ++lane_) place_grid(), f(first + lane_);
    }
  }

  TFR_RARE void weigh(int64_t first, int64_t lanes, const Plan<A>* slopes) {
    with_precision(plan_, [&](auto zero) {
      for (int a = 0; a < plan_.rank; ++a) {
        decltype(zero) entries[N] = {};
        for (int64_t lane = 0; lane < lanes; ++lane) {
          entries[lane] =
              read_float<decltype(zero)>(w_.buffers.warp, plan_.source.dtype,
                                         (first + lane) * plan_.rank + plan_.axis[a].component);
        }
        w_.axis[a].weigh(plan_, slopes, a, entries);
      }
    });
  }

  // Finds the grid's extent and its pixels' offsets along each axis, which are -1 off the image.
  TFR_RARE void place_grid() {
    size_ = 1;
    for (int a = 0; a < 3; ++a) {
      const AxisTaps<A>& axis = w_.axis[a];
      int begin = axis.begin, end = axis.end;
      while (end - begin > 1 && !axis.has_weight(begin)[lane_]) ++begin;
      while (end - begin > 1 && !axis.has_weight(end - 1)[lane_]) --end;
      begin_[a] = begin, taps_[a] = end - begin, stride_[a] = size_;
      size_ *= extent_[a] = a < plan_.rank ? side_ + taps_[a] - 1 : 1;
      if (a >= plan_.rank) continue;
      const int64_t first = int64_t{axis.cell[lane_]} - axis.lead + begin - w_.sums.radius;
      for (int64_t i = 0; i < extent_[a]; ++i) {
        const int64_t pixel = axis.live[lane_] != 0 ? axis.pixel_of(plan_.axis[a], first + i) : -1;
        offsets_[a * longest_ + i] = pixel < 0 ? -1 : pixel * to_.step[a];
      }
    }
  }

  // Calls f(index in the grid, whether the pixel is in the image, its place) for each pixel.
  template <class F>
  TFR_INLINE void for_each_pixel(F f) const {
    const int64_t *x = offsets_, *y = x + longest_, *z = y + longest_;
    const int64_t width = extent_[0], origin = to_.origin;
    for (int64_t k = 0, index = 0; k < extent_[2]; ++k) {
      for (int64_t j = 0; j < extent_[1]; ++j) {
        const int64_t signs = z[k] | y[j], line = origin + z[k] + y[j];
        for (int64_t i = 0; i < width; ++i) f(index++, (signs | x[i]) >= 0, line + x[i]);
      }
    }
  }

  // Calls f(index in the grid, index in the window) for each of the window's lines along x.
  template <class F>
  TFR_INLINE void for_each_line(F f) const {
    for (int64_t k = 0, index = 0; k < (plan_.rank > 2 ? side_ : 1); ++k) {
      for (int64_t j = 0; j < (plan_.rank > 1 ? side_ : 1); ++j, index += side_)
        f(k * stride_[2] + j * stride_[1], index);
    }
  }

  // Filters a grid into the window's values, or its slopes along `derivative_axis`. The results
  // start at index 0 of each axis of the returned grid. A `direction` of -1 transposes the filter.
  TFR_RARE const A* filtered(const A* from, int derivative_axis, int direction) const {
    for (int a = 0; a < plan_.rank; ++a) {
      const Vec<A>* weight = w_.axis[a].weight[derivative_axis < 0    ? kOfValue
                                               : a == derivative_axis ? kAlong
                                                                      : kAcross];
      A* to = grid(kScratch + a % 2);
      const int64_t size = size_, step = direction * stride_[a];
      for (int64_t i = 0; i < size; i += N) store(to + i, Vec<A>{});
      for (int j = 0; j < taps_[a]; ++j) {
        const A w = weight[begin_[a] + j][lane_];
        for (int64_t i = 0; w != 0 && i < size; i += N)
          store(to + i, fused(load<N>(from + i + j * step), w, load<N>(to + i)));
      }
      from = to;
    }
    return from;
  }

  TFR_RARE const A* weights_of(int64_t row) const {
    A *weights = grid(kWeights), *given = grid(kScratch);
    widen_array(w_.buffers.weights, w_.sums.weight_dtype, row * w_.sums.row_points,
                w_.sums.row_points, given);
    for (int64_t i = 0; i < size_; i += N) store(weights + i, Vec<A>{});
    for_each_line([&](int64_t to, int64_t from) {
      for (int64_t i = 0; i < side_; ++i) weights[to + i] = given[from + i];
    });
    return weights;
  }

  template <class F>
  TFR_INLINE void for_each_list(int64_t row, F f) {
    const A* weights = filtered(weights_of(row), -1, -1);
    int count = 0;
    for_each_pixel([&](int64_t index, bool inside, int64_t place) TFR_LAMBDA {
      if (!inside || weights[index] == 0) return;
      w_.place[count] = place, w_.weight[count] = weights[index];
      if (++count == kRoom) f(TapList<A>{w_.place, w_.weight, 1, std::exchange(count, 0)});
    });
    f(TapList<A>{w_.place, w_.weight, 1, count});
  }

  TFR_RARE void multiply(int64_t row) {
    const A* query = w_.query_of(row);
    A* dots = grid(kDots);
    int count = 0;
    for_each_pixel(
        [&, nowhere = to_.nowhere, places = w_.place](int64_t index, bool inside, int64_t place) {
          places[count] = inside ? place : nowhere;
          if (++count == kRoom) w_.dot(std::exchange(count, 0), query, dots + index + 1 - kRoom);
        });
    w_.dot(count, query, dots + size_ - count);
    if (w_.sums.to_weights) {
      const A* values = filtered(dots, -1, 1);
      A* packed = grid(kWeights);
      // Whole vectors overrun a line, and the next line overwrites the excess.
      for_each_line([&](int64_t from, int64_t to) {
        for (int64_t i = 0; i < side_; i += N) store(packed + to + i, load<N>(values + from + i));
      });
      w_.narrow(packed, w_.sums.row_points, w_.buffers.to_weights, w_.sums.weight_dtype,
                row * w_.sums.row_points);
    }
    if (!w_.sums.to_warp) return;
    const A* weights = weights_of(row);
    for (int a = 0; a < plan_.rank; ++a) {
      const A* slopes = filtered(dots, a, 1);
      Vec<A> sum{};
      for (int64_t i = 0; i < size_; i += N)
        sum += guarded_product(load<N>(weights + i), load<N>(slopes + i));
      write_float(w_.buffers.to_warp, w_.p.warp_dtype, row * plan_.rank + plan_.axis[a].component,
                  add_lanes<1>(sum));
    }
  }

  SumsWorker<A>& w_;
  const Plan<A>& plan_;
  const int64_t side_;
  int64_t longest_, room_ = 1;
  Buffer<A> memory_;
  Buffer<int64_t> offsets_;
  Addressing to_;
  // The current window.
  int lane_, begin_[3], taps_[3];
  int64_t extent_[3], stride_[3], size_;
};

}  // namespace TFR_ISA
}  // namespace tfr
