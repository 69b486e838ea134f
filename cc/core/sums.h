// Sums of samples. All are derivatives of one form, which is linear in the data, the weights and
// the queries: the sum, over points, of a point's weight times its sample's dot product with its
// query. A row is one group of one query's channels, and has its own points.
#pragma once

#include "cc/core/dtype.h"

constexpr int kTfrMostLevels = 8;
constexpr int64_t kTfrMostSamples = 1 << 20;  // in a bin, or in a window

#define TFR_ARRANGEMENTS(X)                                                     \
  X(kTfrListed, "listed") /* the warp has each point; levels take equal runs */ \
  X(kTfrWindow, "window") /* it has the centre of the points at whole steps */  \
  X(kTfrBins, "bins")     /* it has a box's start and extent; a row is a bin */
TFR_OPTION(TfrArrangement, TFR_ARRANGEMENTS);

extern "C" {

struct TfrSumsProblem {
  // The options, the dtypes and the counts, but for the sizes. `points` counts a batch element's
  // queries, which for a box form the `grid` of its bins.
  TfrProblem sampler;
  TfrArrangement arrangement;
  TfrDtype weight_dtype;
  int32_t to_data, to_warp, to_weights, to_queries;  // the derivatives that are wanted
  int32_t levels, radius;
  int64_t groups, row_points;       // a bin has its own number of points
  int64_t size[kTfrMostLevels][3];  // x first
};

struct TfrSumsBuffers {
  const void* data[kTfrMostLevels];
  const void *warp, *weights, *queries, *fill;  // a bin's weights are those of its mean
  const int32_t* image_index;                   // may be null
  const int32_t* boxes;  // per box, its level and then a bin's points along each warp component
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

// The plain sampler's problem at the warp's points, on one level.
TfrProblem level_problem(const TfrSumsProblem&, int level);

inline namespace TFR_ISA {

// What the integers say of one box. A flawed one gives NaN, and no gradients.
struct Box {
  int32_t level, count[3];  // per component of the warp
  int32_t samples;          // of a bin; none if the box is flawed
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

// Of sample `index` of `count` along one axis of a box. Dividing last keeps it exactly on a pixel
// centre wherever it should be on one.
template <class V, class X>
TFR_INLINE V place_in_box(X start, X extent, V index, X count) {
  return start + (index + X(0.5)) * extent / count;
}

}  // namespace TFR_ISA
}  // namespace tfr
