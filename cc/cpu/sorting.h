// Sorts points by strips of image rows. Scattered points would fetch each pixel of a large image
// from memory several times, and sorted ones fetch it once. Threads do not affect the order.
#pragma once

#include <memory>

#include "cc/cpu/passes.h"

namespace tfr {

// Sorts if that pays: sets the job's `visits` and `warp`, and returns the memory that holds them.
template <class A>
std::unique_ptr<int32_t[]> sort_points(Job<A>&, const PlainPasses<A>&, const TfrThreads* pool,
                                       int threads, bool scatters);

}  // namespace tfr
