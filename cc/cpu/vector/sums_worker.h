// One thread's state for the sums of samples, which all three arrangements of points use.
#pragma once

#include "cc/cpu/sums.h"
#include "cc/cpu/vector/axis_taps.h"
#include "cc/cpu/vector/prefetch.h"
#include "cc/cpu/vector/tap_lists.h"

namespace tfr {
inline namespace TFR_ISA {

// Calls f with a value of the type that cells and fractions are found in.
template <class A, class F>
TFR_INLINE void with_precision(const Plan<A>& plan, F f) {
  plan.source.in_double ? f(double{}) : f(float{});
}

// Turns a pixel's indices into its place: its address for a gather, or its number for a scatter.
struct Addressing {
  int64_t origin, step[3];
  int64_t nowhere;  // the place of a tap that has no weight
};

template <class A>
class SumsWorker {
 public:
  static constexpr int N = kLanes<A>;
  static constexpr int kRuns = 16, kRoom = kRuns * N;  // the capacity of `place`, in runs and taps

  // A worker scatters if it is given a slice, and otherwise gathers.
  SumsWorker(const SumsJob<A>& job, const Slice* slice)
      : job(job), sums(job.problem), p(job.problem.sampler), buffers(job.buffers), slice(slice) {
    with_float_type(p.dtype, [&](auto s) {
      if constexpr (std::is_same_v<SumType<decltype(s)>, A>)
        add_ = add_taps<decltype(s), A>, dot_ = dot_taps<decltype(s), A>;
    });
    for (int level = 0; level < sums.levels; ++level) {
      const int64_t* size = sums.size[level];
      first_pixel_[level + 1] = first_pixel_[level] + size[0] * size[1] * size[2];
    }
    if (!slice) return;
    gradient_.zeros(first_pixel_[sums.levels] * slice->channels);
    terms_.zeros(first_pixel_[sums.levels]);
  }

  TFR_RARE Addressing addressing(int64_t batch, int64_t group, int level) {
    const int64_t* size = sums.size[level];
    const int64_t bytes = bytes_of(p.dtype);
    const int64_t step = slice ? 1 : (job.packs ? job.width : p.channels) * bytes;
    Addressing to{first_pixel_[level], {step, step * size[0], step * size[0] * size[1]}, 0};
    if (slice) return to;
    const int64_t image = buffers.image_index ? buffers.image_index[batch]
                          : p.images > 1      ? batch
                                              : 0;
    to.nowhere = intptr_t(job.zeros);
    to.origin = job.packs ? intptr_t(packed(image, group)) + first_pixel_[level] * step
                          : intptr_t(channels_of(image, group, level));
    return to;
  }

  // Returns the query of `row` as type A. A converted query stays valid until its `slot` is reused.
  TFR_INLINE const A* query_of(int64_t row, int64_t slot = 0) {
    const int64_t first = row * job.width + (slice ? slice->first_channel : 0);
    if (p.dtype == (sizeof(A) == 4 ? kTfrFloat32 : kTfrFloat64))
      return static_cast<const A*>(buffers.queries) + first;
    return staged_query(first, slot);
  }

  // A slice reads only part of each query, so the hardware would not prefetch the next query.
  TFR_INLINE void prefetch_query(int64_t row) const {
    const int bytes = bytes_of(p.dtype);
    prefetch(uintptr_t(buffers.queries) + (row * job.width + slice->first_channel) * bytes,
             int(slice->channels) * bytes);
  }

  A* start_rows(int64_t count) {
    last_row_ = -1, carried_ = false;
    return rows_.zeros(count * job.width);
  }

  // Adds the taps' weighted pixels to `row`, an index among the rows that `start_rows` zeroed.
  TFR_INLINE void add(const TapList<A>& taps, int64_t row) {
    add_(taps, job.width, rows_ + row * job.width);
    streak_ = std::exchange(last_row_, row) == row ? streak_ + 1 : 0;
    if (streak_ == 16) carry(row);
  }

  TFR_RARE void write_rows(int64_t first, int64_t step, int64_t count) {
    const int64_t width = job.width;
    for (int64_t i = 0; carried_ && i < count * width; ++i) rows_[i] = A(totals_[i] + rows_[i]);
    for (int64_t k = 0; k < count; ++k)
      narrow(rows_ + k * width, width, buffers.to_queries, p.dtype, (first + k * step) * width,
             streams_);
  }

  TFR_INLINE void dot(int count, const Queries<A>& queries, A* dots) {
    dot_(place, count, queries, job.width, backwards_ = !backwards_, dots);
  }
  void dot(int count, const A* query, A* dots) {
    Queries<A> queries;
    for (const A*& own : queries) own = query;
    dot(count, queries, dots);
  }

  TFR_INLINE void spread(const TapList<A>& taps, const A* query) {
    spread_taps<A>(taps, query, slice->channels, gradient_);
    // Float sums lose digits beyond some 2,000 terms. To estimate each pixel's number of terms,
    // one call in 16 is counted.
    if (sizeof(A) == 8 || (dice_ = dice_ * 1664525 + 1013904223) >> 28) return;
    taps.for_each(
        [&](int64_t pixel, A share) { is_crowded |= (terms_[pixel] += share != 0) > 128; });
  }

  void write_slice() const {
    for (int level = 0; level < sums.levels; ++level) {
      const int64_t pixels = first_pixel_[level + 1] - first_pixel_[level];
      const int64_t first = slice->group * job.width + slice->first_channel;
      for (int64_t i = 0; i < pixels; ++i) {
        narrow(gradient_ + (first_pixel_[level] + i) * slice->channels, slice->channels,
               buffers.to_data[level], p.dtype, (slice->image * pixels + i) * p.channels + first,
               streams_);
      }
    }
    finish_stores();
  }

  static TFR_RARE void narrow(const A* values, int64_t count, void* array, TfrDtype dtype,
                              int64_t first, bool past_cache = false) {
    A* line = static_cast<A*>(array) + (past_cache ? first : 0);
    if (!past_cache || (uintptr_t(line) | count * sizeof(A)) % 64)
      return narrow_array(values, count, array, dtype, first);
    for (int64_t i = 0; i < count; i += N) store(line + i, load<N>(values + i), true);
  }

  const SumsJob<A>& job;
  const TfrSumsProblem& sums;
  const TfrProblem& p;
  const TfrSumsBuffers& buffers;
  const Slice* const slice;
  bool is_crowded = false;  // set if the scatter must start again in double
  AxisTaps<A> axis[3];
  alignas(64) int64_t place[kRoom];
  alignas(64) A weight[kRoom];

 private:
  const char* channels_of(int64_t image, int64_t group, int level) const {
    const int64_t pixels = first_pixel_[level + 1] - first_pixel_[level];
    return static_cast<const char*>(buffers.data[level]) +
           (image * pixels * p.channels + group * job.width) * bytes_of(p.dtype);
  }

  const char* packed(int64_t image, int64_t group) {
    if (std::exchange(packed_group_, image * sums.groups + group) == image * sums.groups + group)
      return packed_;
    const int64_t bytes = job.width * bytes_of(p.dtype), step = bytes * sums.groups;
    char* to = packed_ ? packed_ : packed_.zeros(first_pixel_[sums.levels] * bytes);
    for (int level = 0; level < sums.levels; ++level) {
      const char* from = channels_of(image, group, level);
      for (int64_t i = 0; i < first_pixel_[level + 1] - first_pixel_[level]; ++i, to += bytes) {
        prefetch(uintptr_t(from) + (i + 16) * step, int(lesser<int64_t>(bytes, 256)));
        memcpy(to, from + i * step, bytes);
      }
    }
    return packed_;
  }

  TFR_RARE const A* staged_query(int64_t first, int64_t slot) {
    if (!staged_) staged_.zeros((sums.arrangement == kTfrListed ? job.block_rows : 1) * job.width);
    A* query = staged_ + slot * job.width;
    widen_array(buffers.queries, p.dtype, first, slice ? slice->channels : job.width, query);
    return query;
  }

  // Moves a row's partial sum into a double, since a long sum loses digits in float.
  TFR_RARE void carry(int64_t row) {
    if (!std::exchange(carried_, true))
      totals_.zeros((sums.arrangement == kTfrListed ? job.block_rows : 1) * job.width);
    for (int64_t i = row * job.width; i < (row + 1) * job.width; ++i)
      totals_[i] += std::exchange(rows_[i], A(0));
    streak_ = 0;
  }

  void (*add_)(const TapList<A>&, int64_t, A*) = nullptr;
  void (*dot_)(const int64_t*, int, const Queries<A>&, int64_t, bool, A*) = nullptr;
  Buffer<A> rows_, staged_, gradient_;
  Buffer<double> totals_;
  Buffer<uint32_t> terms_;
  int64_t first_pixel_[kTfrMostLevels + 1] = {};  // of each level, counted through the levels
  Buffer<char> packed_;
  int64_t packed_group_ = -1, last_row_ = -1;
  uint32_t dice_ = 0;
  // Whether stores bypass the cache, from which a large result would evict the data.
  const bool streams_ =
      bytes_of(p.dtype) == sizeof(A) &&
      (slice ? p.images * job.values->image_elements : p.batch * p.points * p.channels) *
              sizeof(A) >
          (p.tiny_caches ? 1 << 10 : 4 << 20);
  int streak_ = 0;
  bool carried_ = false, backwards_ = false;
};

}  // namespace TFR_ISA
}  // namespace tfr
