// A sparse matrix along one axis, and the gradient to its weights.
#pragma once

#include "cc/core/sparse.h"
#include "cc/cuda/arguments.h"
#include "cc/cuda/device/access.h"

namespace tfr::cuda {

template <class A, class I>
TFR_DEVICE void multiply_axis(const AxisCall& call) {
  const TfrAxisProblem& p = call.problem;
  const I element = group_number<I>(1);
  if (element >= I(p.outer * p.rows * p.inner)) return;
  I line = element;
  const I i = split_off(line, call.inner), row = split_off(line, call.rows);
  const A* data = static_cast<const A*>(call.buffers.data);
  const int64_t first = line * p.columns * p.inner + i;
  A sum = 0;
  for_each_entry<A>(p, call.buffers, row, [&](int64_t column, A weight) {
    sum += data[first + column * p.inner] * weight;
  });
  static_cast<A*>(call.buffers.output)[element] = sum;
}

// A group of lanes per entry.
template <class A, class I>
TFR_DEVICE void multiply_entries(const AxisCall& call) {
  const I entry = group_number<I>(K.lanes);
  const int lane = threadIdx.x % K.lanes;
  const bool exists = entry < I(call.problem.entries);
  const A part = exists ? entry_product<A>(call.problem, call.buffers, entry, lane, K.lanes) : 0;
  const A sum = group_sum(part, K.lanes);
  if (exists && lane == 0) static_cast<A*>(call.buffers.output)[entry] = sum;
}

}  // namespace tfr::cuda
