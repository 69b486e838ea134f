// Sums of samples: the kernels behind `weighted_sum`, `correlate`, `roi_align` and their gradients.
//
// Every result is a derivative of one scalar, which is linear in each of the data, the weights and
// the queries:
//
//   sum over points of  weight * dot(sample at the point, query)
//
// The derivative by the queries is `weighted_sum`, and the derivative by the weights is
// `correlate`. The data may have several levels, as in a feature pyramid. The channels are divided
// into groups. A "row" is one group of one query, and each row has its own points.
#pragma once

#include "cc/core/dtype.h"

constexpr int kTfrMostLevels = 8;
constexpr int64_t kTfrMostSamples = 1 << 20;  // the limit for one bin or one window

#define TFR_ARRANGEMENTS(X)                                                                 \
  X(kTfrListed, "listed") /* the warp lists every point; each level takes an equal run */   \
  X(kTfrWindow, "window") /* the warp holds the centre of a grid of points a pixel apart */ \
  X(kTfrBins, "bins")     /* the warp holds a box's start and extent; each bin is a row */
TFR_OPTION(TfrArrangement, TFR_ARRANGEMENTS);

extern "C" {

struct TfrSumsProblem {
  // The sampler's options, dtypes and counts. Its `size` is unused, because each level has its own.
  // `points` is the number of queries per batch element. Under kTfrBins each batch element is a
  // box, the queries are the box's bins, and `grid` is the number of bins along each axis.
  TfrProblem sampler;
  TfrArrangement arrangement;
  TfrDtype weight_dtype;
  int32_t to_data, to_warp, to_weights, to_queries;  // which derivatives to compute
  int32_t levels, radius;
  int64_t groups, row_points;       // `row_points` does not apply to bins, whose counts vary
  int64_t size[kTfrMostLevels][3];  // each level's spatial shape, x first
};

struct TfrSumsBuffers {
  const void* data[kTfrMostLevels];
  const void *warp, *weights, *queries, *fill;  // bins take no weights: each bin is a mean
  const int32_t* image_index;                   // may be null
  const int32_t* boxes;  // per box: its level, then a bin's samples along each warp component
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

// Returns the problem of sampling one level at the warp's points with the plain sampler.
TfrProblem level_problem(const TfrSumsProblem&, int level);

inline namespace TFR_ISA {

// Reads and validates one box's entries in `boxes`. A box is flawed if its image index, level or
// counts are out of range. A flawed box gives NaN values and no gradients.
struct Box {
  int32_t level, count[3];  // `count` is a bin's samples along each component of the warp
  int32_t samples;          // the total for one bin; 0 if the box is flawed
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

// Returns the position of sample `index` of `count` along one axis of a box. Dividing last ensures
// that a sample which should be on a pixel centre is exactly on it.
template <class V, class X>
TFR_INLINE V place_in_box(X start, X extent, V index, X count) {
  return start + (index + X(0.5)) * extent / count;
}

}  // namespace TFR_ISA
}  // namespace tfr
