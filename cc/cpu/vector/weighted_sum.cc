// Sums of whole runs of elements, each with one weight: the long passes of resizes and prefilters.
#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

template <int N, int kVectors, class S, class A>
TFR_INLINE void sum_piece(const S* data, const Runs<A>& runs, A* sums, bool past_cache = false) {
  Vec<A, N> sum[kVectors] = {};
  for (int64_t k = 0; k < runs.count; ++k) {
    const S* run = data + runs.index[k] * runs.stride;
    unroll<kVectors>([&](auto v) { sum[v] += load_as<A, N>(run + v * N) * runs.weight[k]; });
  }
  unroll<kVectors>([&](auto v) { store(sums + v * N, sum[v], past_cache); });
}

// Two runs, as in any linear upsampling, with their places and weights in registers. Returns how
// many elements it did.
template <class S, class A>
TFR_INLINE int64_t sum_two(const S* data, const Runs<A>& runs, int64_t length, A* sums,
                           bool past_cache) {
  constexpr int N = kLanes<A>, kAhead = 2048;  // bytes
  const S *first = data + runs.index[0] * runs.stride, *second = data + runs.index[1] * runs.stride;
  const A weights[] = {runs.weight[0], runs.weight[1]};
  int64_t i = 0;
  for (; i + 4 * N <= length; i += 4 * N) {
    unroll<4>([&](auto v) {
      Vec<A> sum{};
      sum += load_as<A, N>(first + i + v * N) * weights[0];
      sum += load_as<A, N>(second + i + v * N) * weights[1];
      store(sums + i + v * N, sum, past_cache);
    });
    if (!past_cache) prefetch(reinterpret_cast<uintptr_t>(sums + i) + kAhead, 4 * kVectorBytes);
  }
  return i;
}

}  // namespace

template <class A>
__attribute__((flatten)) void sum_runs(const void* array, TfrDtype dtype, const Runs<A> runs,
                                       int64_t length, A* sums) {
  with_type(dtype, [&](auto s) {
    using S = decltype(s);
    if constexpr (std::is_same_v<S, double> == std::is_same_v<A, double>) {
      constexpr int N = kLanes<A>;
      const S* data = static_cast<const S*>(array);
      int64_t i = 0;
      if constexpr (kIsCommon<S>) {
        const bool past_cache = runs.past_cache && reinterpret_cast<uintptr_t>(sums) % 64 == 0;
        if (runs.count == 2) i = sum_two(data, runs, length, sums, past_cache);
        for (; i + 4 * N <= length; i += 4 * N)
          sum_piece<N, 4>(data + i, runs, sums + i, past_cache);
        if (past_cache) finish_stores();
        // The last vector may overlap the one before.
        for (; length >= N && i < length; i += N) {
          const int64_t first = lesser(i, length - N);
          sum_piece<N, 1>(data + first, runs, sums + first);
        }
      }
      for (; i < length; ++i) sum_piece<1, 1>(data + i, runs, sums + i);
    }
  });
}

template void sum_runs(const void*, TfrDtype, Runs<float>, int64_t, float*);
template void sum_runs(const void*, TfrDtype, Runs<double>, int64_t, double*);

}  // namespace TFR_ISA
}  // namespace tfr
