// A parallel-for on the caller's thread pool.
#pragma once

#include <functional>

#include "cc/core/api.h"
#include "cc/cpu/threads.h"

namespace tfr {

// How many threads are worth waking for this much `work`, which is counted in taps times channels.
int useful_threads(const TfrThreads* pool, double work);

// Runs task(0) to task(tasks - 1) on the calling thread and `threads` - 1 helpers. It never waits
// for a helper to start, so it may be called from inside a busy pool. A task may throw bad_alloc.
void run_tasks(const TfrThreads* pool, int threads, int64_t tasks,
               const std::function<void(int64_t)>& task);

// Covers [0, count) with calls of range(begin, end).
void run_ranges(const TfrThreads* pool, int threads, int64_t count,
                const std::function<void(int64_t, int64_t)>& range);

}  // namespace tfr
