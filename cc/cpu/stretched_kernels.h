// The work on one stretched point, for a storage type and a number of lanes.
#pragma once

#include "cc/core/stretched_point.h"
#include "cc/cpu/point_passes.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A, class S, class Lanes>
struct StretchedWork {
  static TFR_INLINE StretchedPoint<A, S, Lanes> point_of(const Plan<A>& plan,
                                                         const StretchedTask<A>& task) {
    const StretchedPoint<A, S, Lanes> point(plan, task.profile, task.job.buffers, task.footprint,
                                            task.batch, task.point);
    // A point's taps take too long for the processor to look ahead to the next one's.
    point.for_each_row_ahead(2, [&](int64_t element, int64_t count) {
      const uintptr_t row =
          reinterpret_cast<uintptr_t>(task.job.buffers.data) + element * sizeof(S);
      asm volatile("");  // or GCC drops the loop
      __builtin_prefetch(reinterpret_cast<const void*>(row));
      __builtin_prefetch(reinterpret_cast<const void*>(row + count * sizeof(S)));
    });
    return point;
  }

  __attribute__((flatten)) static void sample(const StretchedTask<A>& task) {
    const auto point = point_of(task.job.values, task);
    const int64_t channels = task.job.values.channels;
    if constexpr (Lanes::kCount > 1) {
      if (Lanes::sample_inside(point, task.job.values,
                               static_cast<const S*>(task.job.buffers.data)))
        return;
      if (channels <= 4) return point.template sample<4>(0, int(channels));
    }
    for (int64_t c = 0; c < channels; c += 64)
      point.template sample<64>(c, int(lesser<int64_t>(channels - c, 64)));
  }

  __attribute__((flatten)) static void differentiate(const StretchedTask<A>& task, A* gradient) {
    point_of(task.job.slopes, task).differentiate(gradient);
  }

  __attribute__((flatten)) static void scatter(const StretchedTask<A>& task, const Band<A>& band,
                                               int64_t first, int64_t count) {
    const auto point = point_of(task.job.values, task);
    if (!point.may_reach(band.rows.begin, band.rows.end)) return;
    point.scatter(0, task.job.values.channels, [&, sums = band.sums](int64_t element, A term) {
      if (uint64_t(element - first) < uint64_t(count)) sums[element - first] += term;
    });
  }

  static StretchedKernels<A> all() {
    if constexpr (std::is_integral_v<S>) {
      return {sample, nullptr, nullptr};
    } else {
      return {sample, differentiate, scatter};
    }
  }
};

}  // namespace TFR_ISA
}  // namespace tfr
