// Runs the stages over blocks, to compute the sampled values.
#pragma once

#include "cc/core/fill.h"
#include "cc/cpu/vector/point_arrays.h"
#include "cc/cpu/vector/points.h"
#include "cc/cpu/vector/stages.h"
#include "cc/cpu/vector/streaming.h"

namespace tfr {
inline namespace TFR_ISA {

// Computes the block's values or, if `derivative_axis` >= 0, its slopes along that axis. Returns
// whether all the sums of the fast gather were finite.
template <class A>
bool evaluate(const Plan<A>& plan, const Stages<A>& stages, const Block<A>& b, int derivative_axis,
              A* values) {
  const int channels = b.channels;
  bool finite = b.last_offset < 0 || stages.gather(b, {values, false, false});
  for (const int i : b.irregular) stages.gather_one_point(b, i, -1, values + i * channels);
  // The gather multiplies by zero weights, which must not let a NaN or an infinity through.
  if (!finite) {
    for (int i = 0; i < b.count; ++i) {
      A* point = values + i * channels;
      if (!all_finite(point, channels)) stages.gather_one_point(b, i, -1, point);
    }
  }
  for_each_filled(plan, b, derivative_axis, 0, [&](int i, A weight) {
    for (int c = 0; c < channels; ++c) values[i * channels + c] += weight * b.fill[c];
  });
  return finite;
}

template <class A>
void copy_blocks(const Job<A>& job, const Stages<A>& stages, Block<A>& b, int64_t begin,
                 int64_t end) {
  // The fill pixel is kept in `staged`. With 64-bit channels it may run on into `stored_rows`.
  char* fill = reinterpret_cast<char*>(static_cast<Scratch<A>*>(&b));
  static_assert(sizeof(Scratch<A>) >= kBlockElements * sizeof(uint64_t));
  with_type(job.values.dtype, [&](auto s) {
    for (int c = 0; c < b.channels; ++c) {
      s = Fill(job.values, job.buffers).stored<decltype(s)>(c);
      memcpy(fill + c * sizeof s, &s, sizeof s);
    }
  });
  for_each_block(job, b, job.sharers, begin, end, [&](int64_t) {
    stages.windows(job.values, b, {0, -1, false, true}, b);
    stream_warp(job, b);
    for_each_sharer(job, b, [&](int64_t) {
      if (b.channels < 32) stream_data(job, b);
      stages.copy(b, fill,
                  static_cast<char*>(job.buffers.output) + b.first * b.streams.pixel_bytes);
      b.streams.clear();
    });
  });
}

template <class A>
void sample_blocks(const Job<A>& job, const Stages<A>& stages, Block<A>& b, int64_t begin,
                   int64_t end) {
  const Plan<A>& plan = job.values;
  const bool stored_as_summed = plan.output_dtype == (sizeof(A) == 4 ? kTfrFloat32 : kTfrFloat64);
  const bool unrolled = (stages.writes_by_points || stages.writes_by_channels) &&
                        (stored_as_summed || plan.output_dtype == plan.dtype);
  const int bytes = b.channels * bytes_of(plan.output_dtype);
  const bool large =
      plan.dtype <= kTfrFloat64 && plan.batch * plan.points * b.channels * int64_t{sizeof(A)} >=
                                       kUncachedMegabytes * job.megabyte;
  if (large) note_route(kTfrPastCache);
  bool finite = true;  // whether the last block was finite, which predicts the next
  const auto write_values = [&](int64_t sharer) {
    sharer ? b.streams.clear() : stream_warp(job, b);
    char* output = static_cast<char*>(job.buffers.output) + b.first * bytes;
    const bool past_cache = large && fills_lines(output, b.sorted ? bytes : b.count * bytes);
    // Unsorted points are written sequentially, which the hardware prefetches by itself.
    if (!past_cache && b.sorted) stream_channels(job, b, job.buffers.output);
    stream_data(job, b);
    const bool fits =
        !b.sorted && !(stages.writes_by_points ? b.count % kLanes<A> : stages.overread);
    const bool final =
        unrolled && finite && !b.irregular.count && (!b.reads_fill || stages.writes_by_points);
    const bool as_stored = plan.output_dtype == plan.dtype;
    if (fits && final && stages.gather(b, {output, as_stored, past_cache, true})) return;
    const bool in_place = fits && stored_as_summed && !past_cache;
    A* values = in_place ? reinterpret_cast<A*>(output) : b.staged;
    finite = evaluate(job.values, stages, b, -1, values);
    if (!in_place)
      write_rows(b, b.first, values, job.buffers.output, plan.output_dtype, b.channels, past_cache);
  };
  for_each_block(job, b, job.sharers, begin, end, [&](int64_t) {
    stages.windows(plan, b, {stages.overread}, b);
    for_each_sharer(job, b, write_values);
  });
  finish_stores();
}

}  // namespace TFR_ISA
}  // namespace tfr
