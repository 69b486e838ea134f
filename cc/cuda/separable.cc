#include "cc/core/api.h"

constexpr char kAbsent[] = "this op has no GPU kernel";

int64_t tfr_cuda_resize_scratch_bytes(const TfrResizeProblem*) { return 0; }
const char* tfr_cuda_run_resize(const TfrResizeProblem*, const TfrResizeBuffers*, void*) {
  return kAbsent;
}
const char* tfr_cuda_run_prefilter(const TfrPrefilterProblem*, const void*, void*, void*) {
  return kAbsent;
}
