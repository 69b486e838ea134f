// Finds out whether a GPU can run the kernels.
#pragma once

#include "cc/cuda/stream.h"

namespace tfr::cuda {

// Returns the reason why the stream's GPU cannot run the kernels, or null if it can. Each GPU is
// checked once, against the CPU. If the check runs out of memory, this function throws, and checks
// again on the next call. A kernel that later fails to compile or launch also makes the GPU
// unusable.
const char* obstacle_of(Stream&);

// As tfr_cuda_run, but it needs a valid problem, and throws on failure. Defined in sampler.cc.
void run_sampler(Stream&, const TfrProblem&, const TfrBuffers&);

}  // namespace tfr::cuda

// Returns the number of GPUs on which a kernel has failed. A caller may cache the answers of
// tfr_cuda_obstacle until this number changes.
extern "C" TFR_EXPORT int32_t tfr_cuda_failed_gpus();
