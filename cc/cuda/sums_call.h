// The argument of the kernels for sums of samples. One launch handles one level of the data.
#pragma once

#include "cc/core/sums.h"
#include "cc/cuda/arguments.h"

namespace tfr::cuda {

template <class A>
struct SumsCall {
  Call<A> call;  // the plain sampler's argument; its `grad_output` holds the queries
  const void* weights;
  const int32_t* boxes;
  void* to_weights;
  A* partial;                 // with several levels, the rows' sums over the levels so far
  int64_t rows, width;        // the rows in the whole batch, and the channels in one row
  int64_t row_points;         // a row's points on all levels together
  Divisor groups, run, side;  // `run`: a row's points on this level; `side`: a window's width
  int32_t level, levels;
};

}  // namespace tfr::cuda
