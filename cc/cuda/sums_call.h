// What the kernels of the sums of samples are given. A launch serves one level of the data.
#pragma once

#include "cc/core/sums.h"
#include "cc/cuda/arguments.h"

namespace tfr::cuda {

template <class A>
struct SumsCall {
  Call<A> call;  // of the plain sampler at the warp's points; `grad_output` holds the queries
  const void* weights;
  const int32_t* boxes;
  void* to_weights;
  A* partial;                 // the rows' sums over the levels so far, if there are several
  int64_t rows, width;        // through the batch; and a row's channels
  int64_t row_points;         // on all levels
  Divisor groups, run, side;  // a row's points on this level, and a window's along an axis
  int32_t level, levels;
};

}  // namespace tfr::cuda
