// The C interface of the sums of samples, which serve ops such as `weighted_sum`, `correlate` and
// `roi_align`.
//
// Every result is a derivative of one scalar: the sum, over all points, of the point's weight times
// the dot product of the point's sample with its query. That scalar is linear in the data, in the
// weights and in the queries. Its derivative by the queries is the weighted sum of samples, and its
// derivative by the weights is the correlation. So one op gives both values and gradients.
//
// The channels are split into groups. A "row" is one group of one query, and each row has its own
// points. The data may be a pyramid of several levels.
#pragma once

#include "cc/core/dtype.h"

constexpr int kTfrMostLevels = 8;
constexpr int64_t kTfrMostSamples = 1 << 20;  // the most samples in one bin or one window

// How the points of a row are given.
#define TFR_ARRANGEMENTS(X)                                                        \
  X(kTfrListed, "listed") /* the warp lists them; each level takes an equal run */ \
  X(kTfrWindow, "window") /* the warp holds the centre of a grid of unit steps */  \
  X(kTfrBins, "bins")     /* the warp holds a box's start and extent; a row is a bin */
TFR_OPTION(TfrArrangement, TFR_ARRANGEMENTS);

extern "C" {

struct TfrSumsProblem {
  // The options, dtypes and counts; the spatial sizes are in `size` below. `points` counts the
  // queries of one batch element. For a box, the queries are its bins, and `grid` is their shape.
  TfrProblem sampler;
  TfrArrangement arrangement;
  TfrDtype weight_dtype;
  int32_t to_data, to_warp, to_weights, to_queries;  // which derivatives to compute
  int32_t levels, radius;
  // `row_points` is the number of points per row, except for bins, where each box has its own.
  int64_t groups, row_points;
  int64_t size[kTfrMostLevels][3];  // x first
};

struct TfrSumsBuffers {
  const void* data[kTfrMostLevels];
  // Bins do not read `weights`: each bin is the mean of its samples.
  const void *warp, *weights, *queries, *fill;
  const int32_t* image_index;  // may be null
  const int32_t* boxes;  // per box: its level, then the points per bin along each warp component
  void* to_data[kTfrMostLevels];
  void *to_warp, *to_weights, *to_queries;
  void* scratch;  // CUDA only
};

TFR_EXPORT const char* tfr_check_sums(const TfrSumsProblem*);
TFR_EXPORT const char* tfr_cpu_run_sums(const TfrSumsProblem*, const TfrSumsBuffers*,
                                        const TfrThreads*);
TFR_EXPORT int64_t tfr_cuda_sums_scratch_bytes(const TfrSumsProblem*);
TFR_EXPORT const char* tfr_cuda_run_sums(const TfrSumsProblem*, const TfrSumsBuffers*,
                                         void* stream);
}

namespace tfr {

// The TfrProblem that samples one level at the warp's points.
TfrProblem level_problem(const TfrSumsProblem&, int level);

inline namespace TFR_ISA {

// One box's entry in TfrSumsBuffers::boxes, validated. A box is flawed if its image, level or
// counts are out of range. A flawed box gives NaN results and no gradients.
struct Box {
  int32_t level, count[3];  // `count` is the points per bin along each component of the warp
  int32_t samples;          // the points in one bin; 0 if the box is flawed
  bool is_flawed;

  TFR_INLINE Box(const int32_t* boxes, int64_t n, int rank, int levels, bool has_image)
      : level(boxes[n * (rank + 1)]), is_flawed(!has_image || level < 0 || level >= levels) {
    int64_t product = 1;
    TFR_UNROLL_ON_GPU
    for (int c = 0; c < rank; ++c) {
      count[c] = boxes[n * (rank + 1) + 1 + c];
      is_flawed |= count[c] < 0;
      product = lesser(product * greater(count[c], 0), kTfrMostSamples + 1);
    }
    is_flawed |= product > kTfrMostSamples;
    samples = is_flawed ? 0 : int32_t(product);
  }
};

// The position of sample `index`, out of `count`, along one axis of a box. The division comes last
// so that a sample that should lie on a pixel centre does so exactly.
template <class V, class X>
TFR_INLINE V place_in_box(X start, X extent, V index, X count) {
  return start + (index + X(0.5)) * extent / count;
}

}  // namespace TFR_ISA
}  // namespace tfr
