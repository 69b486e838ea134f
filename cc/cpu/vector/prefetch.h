// Software prefetching. A block's stages take turns, so the hardware sees each array in short
// bursts and fetches too late. The long stages, gather and scatter, therefore prefetch for all the
// others. Addresses are held as integers, since they may lie past the end of their array.
#pragma once

#include "cc/cpu/vector/simd.h"

namespace tfr {
inline namespace TFR_ISA {

TFR_INLINE void prefetch(uintptr_t address, int bytes) {
  asm volatile("");  // Otherwise GCC drops a call that only prefetches.
  int byte = 0;
  do __builtin_prefetch(reinterpret_cast<const void*>(address + byte));
  while ((byte += 64) < bytes);
}

// For each array that is read in step with the points, the address to prefetch at a block's start.
struct Streams {
  uintptr_t warp, grad_warp, channels, image;  // 0 for no prefetch
  int warp_bytes, pixel_bytes;                 // per point
  // The next block's points if sorted. `grad_warp` and `channels` then point at the batch element.
  const int32_t* points;
  int count;
  // The image's address if a row of points crosses the image's rows, and otherwise 0. Later points
  // then read just left or right of this block's windows, so that memory is prefetched.
  uintptr_t crossed_image;
  const int32_t* offset;
  int element_bytes;
  int64_t fetched = 0;  // for sorted points, how far the image is prefetched, in elements

  TFR_INLINE bool has_any() const { return warp | grad_warp | channels | image | crossed_image; }
  TFR_INLINE void clear() { warp = grad_warp = channels = image = crossed_image = 0; }

  // Prefetches for kPoints points. Constant sizes shorten the code, and wrong ones do no harm.
  template <int kPoints, int kWarpBytes = 0, int kPixelBytes = 0>
  TFR_INLINE void fetch(int64_t first) const {
    const auto in_order = [&](uintptr_t address, int step) {
      if (address) prefetch(address + first * step, kPoints * step);
    };
    const auto by_point = [&](uintptr_t address, int step) {
      if (kPixelBytes || !points || !address) return in_order(address, step);
      for (int64_t i = first; i < lesser<int64_t>(first + kPoints, count); ++i)
        prefetch(address + int64_t{points[i]} * step, step);
    };
    const int entries = kWarpBytes ? kWarpBytes : warp_bytes;
    const int pixel = kPixelBytes ? kPixelBytes : pixel_bytes;
    in_order(warp, entries), in_order(image, pixel);
    by_point(grad_warp, entries), by_point(channels, pixel);
    if (__builtin_expect(!crossed_image, true)) return;
    // More small pixels share a cache line, so fewer points need to prefetch it.
    for (int64_t i = first; i < first + kPoints; i += kPixelBytes && kPixelBytes <= 8 ? 4 : 2) {
      const uintptr_t window = crossed_image + int64_t{offset[i]} * element_bytes;
      prefetch(window - 96, 1);
      prefetch(window + 112, 1);
    }
  }

  // Call this for every vector of points. It prefetches once per 16 points, to save branches.
  template <int kWarpBytes, int kPixelBytes>
  TFR_INLINE void fetch_in_turn(int64_t first) const {
    constexpr int kPoints = 16;
    if (first % kPoints == 0) fetch<kPoints, kWarpBytes, kPixelBytes>(first);
  }
};

// Prefetches the windows of the next few points, if neighbouring points read far apart.
template <class S>
class WindowPrefetcher {
 public:
  template <class Block>
  TFR_INLINE WindowPrefetcher(const Block& b, const S* memory, int32_t first_element = 0)
      : image_(reinterpret_cast<uintptr_t>(memory) - first_element * sizeof(S)), offset_(b.offset) {
    const auto jumps = [&](int i) {
      const int64_t step = offset_[i + 1] - offset_[i];
      return greater(step, -step) > 4 * int64_t{b.stride[b.rank - 1]};
    };
    const bool scattered = b.sorted || (b.count >= 16 && jumps(0) + jumps(5) + jumps(10) >= 2);
    row_bytes_ = b.extent[0] * b.channels * sizeof(S);
    if (!scattered || b.extent[1] * b.extent[2] > kMaxRows || row_bytes_ > 1024) return;
    for (int z = 0; z < b.extent[2]; ++z) {
      for (int y = 0; y < b.extent[1]; ++y) row_[rows_++] = y * b.stride[1] + z * b.stride[2];
    }
  }

  // Call this for k = 0 to count - 1. point(k) is the index of the k-th point to be visited.
  template <class F>
  TFR_INLINE void advance(int k, int count, F point) {
    if (rows_ == 0) return;
    for (; next_ < lesser(k + kAhead, count); ++next_) {
      for (int r = 0; r < rows_; ++r)
        prefetch(image_ + (offset_[point(next_)] + row_[r]) * sizeof(S), row_bytes_);
    }
  }

 private:
  static constexpr int kAhead = 8, kMaxRows = 16;
  uintptr_t image_;
  const int32_t* offset_;
  int next_ = 0, rows_ = 0, row_bytes_;
  int32_t row_[kMaxRows];
};

}  // namespace TFR_ISA
}  // namespace tfr
