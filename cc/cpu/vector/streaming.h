// Sets the addresses in `Streams`, so that a block prefetches what the next block will need.
#pragma once

#include "cc/cpu/vector/points.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
TFR_INLINE uintptr_t next_block(const Job<A>& job, const Block<A>& b, const void* array, int step) {
  return reinterpret_cast<uintptr_t>(array) +
         (b.sorted ? b.batch_first : b.first + job.block_points) * step;
}

template <class A>
TFR_INLINE void stream_warp(const Job<A>& job, Block<A>& b) {
  if (job.values.source.is_matrix()) return;
  b.streams.warp = reinterpret_cast<uintptr_t>(job.warp) +
                   (b.warp_first + job.block_points) * b.streams.warp_bytes;
}

template <class A>
TFR_INLINE void stream_channels(const Job<A>& job, Block<A>& b, const void* array) {
  b.streams.channels = next_block(job, b, array, b.streams.pixel_bytes);
}

// Prefetches the upstream gradient of the next batch element that shares this warp. After the last
// such element, it prefetches the first element's next block.
template <class A>
TFR_INLINE void stream_next_sharer(const Job<A>& job, Block<A>& b, int64_t sharer) {
  const int64_t points = job.values.points;
  const bool last = sharer + 1 == job.sharers;
  const int64_t next = (b.sorted ? b.batch_first : b.first + last * job.block_points) +
                       (last ? -sharer : 1) * points;
  b.streams.points = b.sorted && last ? b.sorted + b.count : b.sorted;
  b.streams.count = last ? points_after(job, b) : b.count;
  b.streams.channels =
      reinterpret_cast<uintptr_t>(job.buffers.grad_output) + next * b.streams.pixel_bytes;
}

// Prefetches the image, given the block's windows. A warp near the identity, such as a flow, reads
// new pixels in memory order. A warp whose rows cross the image's reads them beside the windows.
template <class A>
TFR_INLINE void stream_image(const Job<A>& job, Block<A>& b, uintptr_t image, int element_bytes,
                             bool in_order) {
  constexpr int kNear = 8, kLead = 6;  // in steps along the outermost axis
  if (b.sorted) {
    // Sorted points read a strip in random order, so the whole next strip is prefetched.
    const int64_t strip = int64_t{b.stride[b.rank - 1]} << job.strip_shift;
    const int64_t next = ((b.start[b.rank - 1][0] >> job.strip_shift) + 1) * strip;
    if (!in_order) return;
    if (b.streams.fetched < next || b.streams.fetched > next + 2 * strip) b.streams.fetched = next;
    if (b.streams.fetched >= next + strip) return;
    b.streams.image = image + b.streams.fetched * element_bytes;
    if ((b.batch + 1) % job.sharers == 0) b.streams.fetched += b.count * b.channels;
    return;
  }
  const int64_t slice = b.stride[b.rank - 1], own = (b.first - b.batch_first) * b.channels;
  const auto distance = [](int64_t x, int64_t y) { return greater(x - y, y - x); };
  // The hardware prefetches long pixels well enough, if they come from the last-level cache.
  const int64_t bytes = job.values.image_elements * element_bytes;
  in_order &= b.channels < 32 || job.values.images * bytes > 12 * job.megabyte;
  if (in_order && distance(b.offset[0], own) <= kNear * slice)
    b.streams.image = image + (own + job.block_points * b.channels + kLead * slice) * element_bytes;
  if (b.rank > 1 && b.channels * element_bytes > 4 && bytes > job.megabyte / 4 &&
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
