// What the three arrangements of points share: one thread's rows, and where its taps point.
#pragma once

#include "cc/cpu/sums.h"
#include "cc/cpu/vector/axis_taps.h"
#include "cc/cpu/vector/tap_lists.h"

namespace tfr {
inline namespace TFR_ISA {

// Calls f with a value of the type that cells and fractions are found in.
template <class A, class F>
TFR_INLINE void with_precision(const Plan<A>& plan, F f) {
  plan.source.in_double ? f(double{}) : f(float{});
}

// Turns a level's pixels into places.
struct Addressing {
  int64_t origin, step[3];
  int64_t nowhere;  // for a tap with no weight
};

template <class A>
class SumsWorker {
 public:
  static constexpr int N = kLanes<A>;
  static constexpr int kRuns = 16, kRoom = kRuns * N;  // of a list of taps

  // With a slice it scatters, and otherwise it gathers.
  SumsWorker(const SumsJob<A>& job, const Slice* slice)
      : job(job), sums(job.problem), p(job.problem.sampler), buffers(job.buffers), slice(slice) {
    with_float_type(p.dtype, [&](auto s) {
      if constexpr (std::is_same_v<SumType<decltype(s)>, A>)
        add_ = add_taps<decltype(s), A>, dot_ = dot_taps<decltype(s), A>;
    });
    if (!slice) return;
    for (int level = 0; level < sums.levels; ++level) {
      const int64_t* size = sums.size[level];
      first_pixel_[level + 1] = first_pixel_[level] + size[0] * size[1] * size[2];
    }
    gradient_.zeros(first_pixel_[sums.levels] * slice->channels);
    terms_.zeros(first_pixel_[sums.levels]);
  }

  Addressing addressing(int64_t batch, int level) const {
    const int64_t* size = sums.size[level];
    const int64_t step = slice ? 1 : p.channels * bytes_of(p.dtype);
    Addressing to{first_pixel_[level], {step, step * size[0], step * size[0] * size[1]}, 0};
    if (slice) return to;
    const int64_t image = buffers.image_index ? buffers.image_index[batch]
                          : p.images > 1      ? batch
                                              : 0;
    to.origin = intptr_t(buffers.data[level]) + image * to.step[2] * size[2];
    to.nowhere = intptr_t(job.zeros);
    return to;
  }

  // The queries of `count` rows, which are counted through the batch, in the sums' type.
  const A* queries_of(int64_t row, int64_t count) {
    const int64_t first = row * job.width + (slice ? slice->first_channel : 0);
    if (bytes_of(p.dtype) == sizeof(A)) return static_cast<const A*>(buffers.queries) + first;
    const int64_t length = slice ? slice->channels : count * job.width;
    if (length > staged_length_) staged_.zeros(staged_length_ = length);
    widen_array<A>(buffers.queries, p.dtype, first, length, staged_);
    return staged_;
  }

  A* start_rows(int64_t count) {
    last_row_ = -1, carried_ = false;
    return rows_.zeros(count * job.width);
  }

  // `row` is counted from the first of `start_rows`.
  TFR_INLINE void add(const TapList<A>& taps, int64_t row, int64_t group) {
    add_(taps, group * job.width, job.width, rows_ + row * job.width);
    streak_ = std::exchange(last_row_, row) == row ? streak_ + 1 : 0;
    if (streak_ == 16) carry(row);
  }

  TFR_RARE void write_rows(int64_t first, int64_t count) {
    for (int64_t i = 0; carried_ && i < count * job.width; ++i) rows_[i] = A(totals_[i] + rows_[i]);
    narrow(rows_, count * job.width, buffers.to_queries, p.dtype, first * job.width);
  }

  TFR_INLINE void dot(int count, const Queries<A>& queries, A* dots) const {
    dot_(place, count, queries, job.width, dots);
  }
  // For taps that share a query.
  void dot(int count, const A* query, A* dots) const {
    Queries<A> queries;
    for (int lane = 0; lane < N; ++lane)
      queries.values[lane] = query, queries.first_channel[lane] = 0;
    dot(count, queries, dots);
  }

  TFR_INLINE void spread(const TapList<A>& taps, const A* query) {
    // Beyond this many terms a float loses digits.
    is_crowded |=
        spread_taps<A>(taps, query, slice->channels, gradient_, terms_) > 2048 && sizeof(A) == 4;
  }

  void write_slice() const {
    for (int level = 0; level < sums.levels; ++level) {
      const int64_t pixels = first_pixel_[level + 1] - first_pixel_[level];
      const int64_t first = slice->group * job.width + slice->first_channel;
      for (int64_t i = 0; i < pixels; ++i) {
        narrow(gradient_ + (first_pixel_[level] + i) * slice->channels, slice->channels,
               buffers.to_data[level], p.dtype, (slice->image * pixels + i) * p.channels + first);
      }
    }
  }

  static TFR_RARE void narrow(const A* values, int64_t count, void* array, TfrDtype dtype,
                              int64_t first) {
    narrow_array(values, count, array, dtype, first);
  }

  const SumsJob<A>& job;
  const TfrSumsProblem& sums;
  const TfrProblem& p;
  const TfrSumsBuffers& buffers;
  const Slice* const slice;
  bool is_crowded = false;  // the scatter must start again, in double
  AxisTaps<A> axis[3];
  alignas(64) int64_t place[kRoom];
  alignas(64) A weight[kRoom];

 private:
  // A long sum goes on in double.
  TFR_RARE void carry(int64_t row) {
    if (!std::exchange(carried_, true))
      totals_.zeros((sums.arrangement == kTfrListed ? job.block_rows : 1) * job.width);
    for (int64_t i = row * job.width; i < (row + 1) * job.width; ++i)
      totals_[i] += std::exchange(rows_[i], A(0));
    streak_ = 0;
  }

  void (*add_)(const TapList<A>&, int64_t, int64_t, A*) = nullptr;
  void (*dot_)(const int64_t*, int, const Queries<A>&, int64_t, A*) = nullptr;
  Buffer<A> rows_, staged_, gradient_;
  Buffer<double> totals_;
  Buffer<uint32_t> terms_;
  int64_t first_pixel_[kTfrMostLevels + 1] = {};  // of each level, in the slice
  int64_t staged_length_ = 0, last_row_ = -1;
  int streak_ = 0;
  bool carried_ = false;
};

}  // namespace TFR_ISA
}  // namespace tfr
