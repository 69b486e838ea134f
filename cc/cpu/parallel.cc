#include "cc/cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

namespace tfr {
namespace {

// One `run_tasks` call's state. Helper threads co-own it, as they may start after the call returns.
struct Progress {
  Progress(int64_t tasks, const std::function<void(int64_t)>& task) : tasks(tasks), task(task) {}

  void work() {
    for (int64_t mine; (mine = next++) < tasks;) {
      try {
        task(mine);
      } catch (const std::bad_alloc&) {
        out_of_memory = true;
      }
      if (++done < tasks) continue;
      const std::lock_guard<std::mutex> lock(mutex);
      finished.notify_one();
    }
  }

  void wait() {
    // Spin briefly: the last task usually ends sooner than a sleeping thread would wake.
    const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    while (done < tasks && std::chrono::steady_clock::now() < patience) {
    }
    std::unique_lock<std::mutex> lock(mutex);
    // `wait_for` stands in for `wait`, which needs a newer libstdc++ than TensorFlow does.
    while (done < tasks) finished.wait_for(lock, std::chrono::hours(1));
    if (out_of_memory) throw std::bad_alloc();
  }

  const int64_t tasks;
  const std::function<void(int64_t)>& task;
  std::atomic<int64_t> next{0}, done{0};
  std::atomic<bool> out_of_memory{false};
  std::mutex mutex;
  std::condition_variable finished;
};

void help(void* argument) {
  using Shared = std::shared_ptr<Progress>;
  const std::unique_ptr<Shared> progress(static_cast<Shared*>(argument));
  (*progress)->work();
}

}  // namespace

int useful_threads(const TfrThreads* pool, double work) {
  constexpr double kWorkPerThread = 1 << 17;
  return pool ? int(std::clamp<double>(work / kWorkPerThread, 1, std::max(pool->count, 1))) : 1;
}

void run_tasks(const TfrThreads* pool, int threads, int64_t tasks,
               const std::function<void(int64_t)>& task) {
  if (threads == 1 || tasks <= 1) {
    for (int64_t i = 0; i < tasks; ++i) task(i);
    return;
  }
  const auto progress = std::make_shared<Progress>(tasks, task);
  for (int helper = 1; helper < std::min<int64_t>(threads, tasks); ++helper) {
    pool->schedule(pool->pool, help, new std::shared_ptr<Progress>(progress));
  }
  progress->work();
  progress->wait();
}

void run_ranges(const TfrThreads* pool, int threads, int64_t count,
                const std::function<void(int64_t, int64_t)>& range) {
  if (count == 0) return;
  if (threads == 1) return range(0, count);
  // Each thread works through its own share in order, so that its prefetches are of use. Then it
  // helps with the other threads' shares.
  constexpr int kSteps = 16;
  std::vector<std::atomic<int>> steps_taken(threads);
  run_tasks(pool, threads, threads, [&](int64_t own) {
    for (int64_t turn = own; turn < own + threads; ++turn) {
      const int64_t share = turn % threads;
      for (int step; (step = steps_taken[share]++) < kSteps;) {
        const auto edge = [&](int k) { return count * (share * kSteps + k) / (threads * kSteps); };
        if (edge(step) < edge(step + 1)) range(edge(step), edge(step + 1));
      }
    }
  });
}

}  // namespace tfr
