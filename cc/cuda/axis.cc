// Launches the kernels of a sparse matrix along one axis.
#include "cc/cuda/arguments.h"
#include "cc/cuda/stream.h"

const char* tfr_cuda_run_axis(const TfrAxisProblem* p, const TfrAxisBuffers* buffers,
                              void* handle) {
  using namespace tfr::cuda;
  const int64_t count = p->products ? p->entries : p->outer * p->rows * p->inner;
  Constants k{};
  k.sums_in_double = p->dtype == kTfrFloat64;
  k.wide_indices = count > INT32_MAX;
  k.lanes = p->products ? 32 : 1;
  const AxisCall call{*p, *buffers, divisor_of(tfr::greater<int64_t>(p->inner, 1)),
                      divisor_of(tfr::greater<int64_t>(p->rows, 1))};
  return cause_of_failure([&] {
    Stream(handle).launch({p->products ? "multiply_entries" : "multiply_axis", k}, count,
                          kThreads / k.lanes, call);
  });
}
