// The spline prefilter along one axis, computed as a convolution, tile by tile.
#include "cc/core/prefilter.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "cc/cpu/parallel.h"
#include "cc/cpu/passes.h"

namespace tfr {
namespace {

// A tile's pixels, and the margin that the filter reads, are copied to a buffer that stays cached.
constexpr int64_t kTilePixels = 256, kTileChannels = 64;

template <class A>
void run(const TfrPrefilterProblem& problem, const A* data, A* output, const TfrThreads* pool) {
  const PrefilterPlan<A> plan = make_prefilter_plan<A>(problem);
  if (plan.outer == 0 || plan.size == 0 || plan.inner == 0) return;
  const auto combine_lines = selected_kernels<A>().lines().combine_lines;
  const int64_t taps = 2 * plan.radius + 1, along = divide_up(plan.size, kTilePixels),
                across = divide_up(plan.inner, kTileChannels);
  int32_t index[2 * kMaxPrefilterRadius + 1];
  std::iota(index, index + taps, 0);
  const int32_t starts[] = {0, int32_t(taps)};
  const int threads = useful_threads(pool, double(plan.outer) * plan.size * plan.inner * taps / 4);
  ask_for_huge_pages(output, plan.outer * plan.size * plan.inner * sizeof(A));
  run_ranges(pool, threads, plan.outer * along * across, [&](int64_t begin, int64_t end) {
    static_assert((2 * kTilePixels + 2 * kMaxPrefilterRadius) * kTileChannels * sizeof(A) <=
                  kWorkspaceBytes);
    A* const extended = static_cast<A*>(workspace());
    A* const sums = extended + (kTilePixels + 2 * kMaxPrefilterRadius) * kTileChannels;
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t channel = tile % across * kTileChannels,
                    first = tile / across % along * kTilePixels;
      const int64_t origin = tile / across / along * plan.size * plan.inner + channel;
      const int64_t width = lesser(kTileChannels, plan.inner - channel),
                    count = lesser(kTilePixels, plan.size - first);
      for (int64_t k = 0; k < count + 2 * plan.radius;) {
        const int64_t i = first + k - plan.radius;
        const bool is_inner = i > 0 && i < plan.size - 1;
        const int64_t pixel =
            is_inner ? i : fold<ScalarMath>(i, plan.fill_mode, plan.size, plan.period);
        const int64_t run = is_inner && width == plan.inner
                                ? lesser(plan.size - 1 - i, count + 2 * plan.radius - k)
                                : 1;
        const A *source = data + origin + pixel * plan.inner, factor = plan.end_factor(pixel);
        for (int64_t e = 0; e < run * width; ++e) extended[k * width + e] = source[e] * factor;
        k += run;
      }
      A* const results = output + origin + first * plan.inner;
      combine_lines({1, starts, index, plan.weight}, {extended, problem.dtype, width},
                    count * width, {width == plan.inner ? results : sums, problem.dtype, 0});
      for (int64_t k = 0; width != plan.inner && k < count; ++k)
        std::copy_n(sums + k * width, width, results + k * plan.inner);
      for (const int64_t k : {int64_t{0}, count - 1}) {
        for (int64_t e = 0; e < width; ++e)
          results[k * plan.inner + e] /= plan.end_factor(first + k);
        if (count == 1) break;
      }
    }
  });
}

}  // namespace
}  // namespace tfr

const char* tfr_cpu_run_prefilter(const TfrPrefilterProblem* p, const void* data, void* output,
                                  const TfrThreads* pool) {
  if (const char* error = tfr_check_prefilter(p)) return error;
  return tfr::unless_out_of_memory([&] {
    p->dtype == kTfrFloat64
        ? tfr::run(*p, static_cast<const double*>(data), static_cast<double*>(output), pool)
        : tfr::run(*p, static_cast<const float*>(data), static_cast<float*>(output), pool);
  });
}
