#pragma once

#include "cc/core/api.h"

namespace tfr {

// Runs tfr_cpu_run_resize for `majority`. The problem must be valid and not empty.
const char* resize_labels(const TfrResizeProblem&, const TfrResizeBuffers&, const TfrThreads*);

}  // namespace tfr
