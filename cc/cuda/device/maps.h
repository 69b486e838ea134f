// The matrices of rotations, shifts and boxes, with a thread for each.
#pragma once

#include "cc/core/maps.h"
#include "cc/cuda/device/access.h"

namespace tfr::cuda {

template <class A, class I>
TFR_DEVICE void make_matrices(const MapsCall& call) {
  const I n = group_number<I>(1);
  if (n < I(call.problem.count)) make_matrix<A>(call, n);
}

}  // namespace tfr::cuda
