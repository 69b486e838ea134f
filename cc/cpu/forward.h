// Runs the stages over blocks, for the values.
#pragma once

#include "cc/cpu/dispatch.h"
#include "cc/cpu/rows.h"
#include "cc/cpu/walk.h"

namespace tfr {
inline namespace TFR_ISA {

// The block's values or, for `raised` >= 0, its slopes along that axis. Returns whether they needed
// no second look.
template <class A>
bool evaluate(const Plan<A>& plan, const Stages<A>& stages, Block<A>& b, int raised, A* values) {
  const int channels = b.channels;
  bool finite = b.last_offset < 0 || stages.gather(b, {values, false, false});
  if (b.seam.count) finite &= stages.gather_seam(b, values);
  for (const int i : b.careful) stages.gather_carefully(b, i, -1, values + i * channels);
  // The gather multiplies by zero weights, which must not let a NaN or an infinity through.
  if (!finite) {
    for (int i = 0; i < b.count; ++i) {
      A* point = values + i * channels;
      if (!all_finite(point, channels)) stages.gather_carefully(b, i, -1, point);
    }
  }
  for_each_filled(plan, b, raised, 0, [&](int i, A weight) {
    for (int c = 0; c < channels; ++c) values[i * channels + c] += weight * b.fill[c & 1];
  });
  return finite;
}

template <class A>
void copy_blocks(const Job<A>& job, int64_t begin, int64_t end) {
  const TfrProblem& p = job.values.problem;
  Block<A> b(job, 1);
  const int element_bytes = b.element_bytes, bytes = element_bytes * b.channels;
  b.filled = false;
  const Stages<A> stages = choose_stages(job.values, Purpose::kValues);
  char* fill = reinterpret_cast<char*>(b.staged);
  memset(fill, 0, bytes);
  for (int c = 0; job.buffers.fill && c < p.channels; ++c) {
    memcpy(fill + c * element_bytes,
           static_cast<const char*>(job.buffers.fill) + (c & p.complex) * element_bytes,
           element_bytes);
  }
  auto copy = copy_pixels<0, A>;
  unroll<16>([&](auto k) {
    if constexpr (k < 4 || k == 5 || k % 4 == 3) {
      if (bytes == k + 1) copy = copy_pixels<k + 1, A>;
    }
  });
  for_each_block(job, b, begin, end, [&](int64_t) {
    stages.windows(job.values, job.buffers, b, -1);
    stream_warp(job, b);
    if (b.channels < 32) stream_channels(job, b, job.buffers.output), stream_data(job, b);
    copy(b, fill, static_cast<char*>(job.buffers.output) + b.first * bytes);
  });
}

// Results of this size would push the data out of the cache, and then follow it.
constexpr int64_t kUncachedBytes = 8 << 20;

template <class A>
void sample_blocks(const Job<A>& job, int64_t begin, int64_t end) {
  const TfrProblem& p = job.values.problem;
  if (copies_pixels(p)) return copy_blocks(job, begin, end);
  const Stages<A> stages = choose_stages(job.values, Purpose::kValues);
  Block<A> b(job, stages.lanes);
  const bool stored_as_summed = p.dtype == kTfrFloat32 || p.dtype == kTfrFloat64;
  const bool fixed = stages.slopes && (stages.in_slots || stages.lanes == kLanes<A>);
  const int bytes = b.streams.pixel_bytes;
  const bool large = p.batch * p.points * b.channels * int64_t{sizeof(A)} >= kUncachedBytes;
  bool finite = true;  // a block is likely to be what the last one was
  for_each_block(job, b, begin, end, [&](int64_t) {
    stages.windows(job.values, job.buffers, b, -1);
    char* output = static_cast<char*>(job.buffers.output) + b.first * bytes;
    const bool past_cache = large && fills_lines(output, b.points ? bytes : b.count * bytes);
    stream_warp(job, b);
    // Long pixels are written in one steady run, which the hardware follows better alone.
    if (!past_cache && (b.channels < 32 || b.points)) stream_channels(job, b, job.buffers.output);
    stream_data(job, b);
    const bool fits = !b.points && !(stages.in_slots ? b.count % kLanes<A> : b.overhang);
    const bool final = fixed && finite && !b.seam.count && !b.careful.count && !b.rim.count;
    if (fits && final && stages.gather(b, {output, true, past_cache})) return;
    const bool in_place = fits && stored_as_summed && !past_cache;
    A* values = in_place ? reinterpret_cast<A*>(output) : b.staged;
    finite = evaluate(job.values, stages, b, -1, values);
    if (!in_place) write_rows(b, values, job.buffers.output, p.dtype, b.channels, past_cache);
  });
  finish_stores();
}

}  // namespace TFR_ISA
}  // namespace tfr
