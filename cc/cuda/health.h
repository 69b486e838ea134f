// Whether a GPU can run the kernels.
#pragma once

#include "cc/cuda/stream.h"

namespace tfr::cuda {

// Why the stream's GPU cannot, or null. Each GPU is checked once, against the CPU. If memory is too
// short for that, this throws, and checks again when it is next asked. A kernel that later cannot
// be compiled or launched becomes an obstacle too.
const char* obstacle_of(Stream&);

// sampler.cc. As tfr_cuda_run, for a valid problem, but it throws.
void run_sampler(Stream&, const TfrProblem&, const TfrBuffers&);

}  // namespace tfr::cuda

// The number of GPUs on which a kernel has failed. A caller may keep the answers of
// tfr_cuda_obstacle until this changes.
extern "C" TFR_EXPORT int32_t tfr_cuda_failed_gpus();
