// Points that are scattered over a large image would fetch each pixel from memory several times.
// Visited strip by strip, they fetch it once. The order never depends on the number of threads.
#pragma once

#include <memory>

#include "cc/cpu/passes.h"

namespace tfr {

// Unless the points' own order is as good, sets the job's `visits` and `warp`, which the result
// owns.
template <class A>
std::unique_ptr<int32_t[]> sort_points(Job<A>&, const PlainPasses<A>&, const TfrThreads* pool,
                                       int threads, bool scatters);

}  // namespace tfr
