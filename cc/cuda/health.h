// Whether a GPU can run the kernels.
#pragma once

#include "cc/cuda/stream.h"

namespace tfr::cuda {

// Why the stream's GPU cannot, or null. Each GPU is checked once, against the CPU.
const char* obstacle_of(Stream&);

}  // namespace tfr::cuda
