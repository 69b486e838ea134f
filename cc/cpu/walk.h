// Walks over blocks, and aims their prefetching at what the next will need.
#pragma once

#include "cc/cpu/locate.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A, class F>
TFR_INLINE void for_each_block(const Job<A>& job, Block<A>& b, int64_t begin, int64_t end, F f) {
  int64_t batch = begin / job.blocks, index = begin % job.blocks;
  for (int64_t block = begin; block < end; ++block) {
    move_block(job, b, batch, index);
    f(block);
    if (++index == job.blocks) index = 0, ++batch;
  }
}

// Streams run a block ahead of their use.
template <class A>
TFR_INLINE uintptr_t next_block(const Job<A>& job, const Block<A>& b, const void* array, int step) {
  return reinterpret_cast<uintptr_t>(array) +
         (b.points ? b.batch_first : b.first + job.block_points) * step;
}

template <class A>
TFR_INLINE void stream_warp(const Job<A>& job, Block<A>& b) {
  b.streams.warp =
      reinterpret_cast<uintptr_t>(job.warp) + (b.first + job.block_points) * b.streams.warp_bytes;
}

template <class A>
TFR_INLINE void stream_channels(const Job<A>& job, Block<A>& b, const void* array) {
  b.streams.channels = next_block(job, b, array, b.streams.pixel_bytes);
}

// A warp that stays near its own grid, as a flow does, meets new pixels in their order in memory.
// One whose rows cross the image's meets them beside those it reads. Needs the block's windows.
template <class A>
TFR_INLINE void stream_image(const Job<A>& job, Block<A>& b, uintptr_t image, int element_bytes,
                             bool in_order) {
  constexpr int kNear = 8, kLead = 6;  // slices
  if (b.points) {
    // Sorted points meet the next strip in no order, so it is fetched whole beforehand.
    const int64_t strip = int64_t{b.stride[b.rank - 1]} << job.strip_shift;
    const int64_t next = ((b.start[b.rank - 1][0] >> job.strip_shift) + 1) * strip;
    if (!in_order) return;
    if (b.fetched < next || b.fetched > next + 2 * strip) b.fetched = next;
    if (b.fetched >= next + strip) return;
    b.streams.image = image + b.fetched * element_bytes;
    b.fetched += b.count * b.channels;
    return;
  }
  const int64_t slice = b.stride[b.rank - 1], own = (b.first - b.batch_first) * b.channels;
  const auto distance = [](int64_t x, int64_t y) { return greater(x - y, y - x); };
  if (in_order && distance(b.offset[0], own) <= kNear * slice)
    b.streams.image = image + (own + job.block_points * b.channels + kLead * slice) * element_bytes;
  if (b.rank > 1 &&
      distance(b.offset[0], b.offset[b.count - 1]) > b.count / 8 * int64_t{b.stride[1]}) {
    b.streams.crossed_image = image, b.streams.element_bytes = element_bytes;
  }
}

template <class A>
TFR_INLINE void stream_data(const Job<A>& job, Block<A>& b) {
  stream_image(job, b, reinterpret_cast<uintptr_t>(b.image), b.element_bytes, true);
}

}  // namespace TFR_ISA
}  // namespace tfr
