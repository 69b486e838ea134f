// Launches the kernels that make matrices, and the bins of `roi_align`.
#include "cc/core/maps.h"

#include "cc/core/bins.h"
#include "cc/cuda/arguments.h"
#include "cc/cuda/stream.h"

const char* tfr::cuda::run_maps(const MapsCall& call, void* handle) {
  Constants k{};
  k.sums_in_double = call.problem.in_double, k.wide_indices = call.problem.count > INT32_MAX;
  return cause_of_failure(
      [&] { Stream(handle).launch({"make_matrices", k}, call.problem.count, kThreads, call); });
}

const char* tfr::cuda::run_bins(const BinsCall& call, void* handle) {
  Constants k{};
  k.sums_in_double = call.problem.in_double, k.wide_indices = call.problem.boxes > INT32_MAX;
  return cause_of_failure(
      [&] { Stream(handle).launch({"prepare_bins", k}, call.problem.boxes, kThreads, call); });
}
