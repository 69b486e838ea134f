// Launches the kernel that makes matrices.
#include "cc/core/maps.h"

#include "cc/cuda/arguments.h"
#include "cc/cuda/stream.h"

const char* tfr::cuda::run_maps(const MapsCall& call, void* handle) {
  Constants k{};
  k.sums_in_double = call.problem.in_double, k.wide_indices = call.problem.count > INT32_MAX;
  return cause_of_failure(
      [&] { Stream(handle).launch({"make_matrices", k}, call.problem.count, kThreads, call); });
}
