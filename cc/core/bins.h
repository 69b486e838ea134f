// The geometry of `roi_align`. Turns each box's corners into the inputs of the sums of samples
// (sums.h): the box's pyramid level, its start and extent, and the number of samples in a bin.
#pragma once

#include "cc/core/dtype.h"
#include "cc/core/sums.h"

namespace tfr {

struct BinsProblem {
  int32_t in_double, rank, aligned, sampling_ratio;
  int32_t has_levels;  // if 0, the size of a box decides its level
  int64_t levels, boxes;
  int64_t bins[3];  // the number of bins along each axis, ordered as in the data
};

struct BinsCall {
  BinsProblem problem;
  const void *corners, *scales;
  const int32_t* levels;
  void* frames;     // [boxes, 2, rank]: each box's start and extent, in its level's pixels
  int32_t* counts;  // [boxes, 1 + rank]: each box's level, and a bin's samples along each axis
};

namespace cuda {
const char* run_bins(const BinsCall&, void* stream);
}

// Picks a box's pyramid level. The FPN paper gives a box of 224 pixels the level of scale 1/16,
// where the box's side is 14 pixels. So a box gets the coarsest level on which its side (the
// geometric mean) is at least 14 pixels, within rounding, or else the finest level.
template <class X>
TFR_INLINE int32_t fpn_level(const BinsProblem& p, const X* corners, const X* scales) {
  constexpr double kLeastSide = 13.999990295942836;  // 14 / 2^0.000001
  X volume = 1;
  double least_volume = 1;
  for (int a = 0; a < p.rank; ++a) {
    const X side = corners[p.rank + a] - corners[a];
    volume *= side > 0 ? side : 0, least_volume *= kLeastSide;
  }
  int32_t level = 0;
  for (int64_t k = 1; k < p.levels; ++k) {
    X shrinkage = 1;
    for (int a = 0; a < p.rank; ++a) shrinkage *= scales[k];
    level += volume * shrinkage >= X(least_volume);
  }
  return level;
}

// Writes the entries of `call.frames` and `call.counts` for box `n`. Returns false if a bin would
// have more than kTfrMostSamples samples.
template <class X>
TFR_INLINE bool make_bins(const BinsCall& call, int64_t n) {
  const BinsProblem& p = call.problem;
  const X* corners = static_cast<const X*>(call.corners) + 2 * p.rank * n;
  const X* scales = static_cast<const X*>(call.scales);
  X* frame = static_cast<X*>(call.frames) + 2 * p.rank * n;
  int32_t* counts = call.counts + (1 + p.rank) * n;
  counts[0] = p.has_levels ? call.levels[n] : fpn_level(p, corners, scales);
  const X scale = scales[lesser<int64_t>(greater(counts[0], 0), p.levels - 1)];
  const X shift = p.aligned ? X(0.5) : X(0);
  double samples = 1;
  for (int a = 0; a < p.rank; ++a) {
    const X start = rounded_product(corners[a], scale) - shift;
    X extent = (rounded_product(corners[p.rank + a], scale) - shift) - start;
    if (!p.aligned && extent < 1) extent = 1;
    frame[a] = start, frame[p.rank + a] = extent;
    const X one_per_pixel = lesser(X(ceil(extent / X(p.bins[a]))), X(2 * kTfrMostSamples));
    counts[1 + a] = p.sampling_ratio ? p.sampling_ratio : extent > 0 ? int32_t(one_per_pixel) : 0;
    samples *= counts[1 + a];
  }
  return samples <= kTfrMostSamples;
}

}  // namespace tfr
