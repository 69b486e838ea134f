// A resize by `majority`.
#pragma once

#include "cc/core/api.h"

namespace tfr {

// As tfr_cpu_run_resize, for a valid problem that is not empty.
const char* resize_labels(const TfrResizeProblem&, const TfrResizeBuffers&, const TfrThreads*);

}  // namespace tfr
