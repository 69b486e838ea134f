// The kernels that build matrices and the bins of `roi_align`, with one thread per matrix or box.
#pragma once

#include "cc/core/bins.h"
#include "cc/core/maps.h"
#include "cc/cuda/device/access.h"

namespace tfr::cuda {

template <class A, class I>
TFR_DEVICE void make_matrices(const MapsCall& call) {
  const I n = group_number<I>(1);
  if (n < I(call.problem.count)) make_matrix<A>(call, n);
}

// A GPU kernel cannot raise an error, so a box with too many samples is not reported here. The sums
// of samples give NaN for such a box.
template <class A, class I>
TFR_DEVICE void prepare_bins(const BinsCall& call) {
  const I n = group_number<I>(1);
  if (n < I(call.problem.boxes)) make_bins<A>(call, n);
}

}  // namespace tfr::cuda
