// Divides a sparse product along one axis among threads.
#include "cc/core/sparse.h"

#include <algorithm>

#include "cc/cpu/parallel.h"
#include "cc/cpu/passes.h"

namespace tfr {
namespace {

template <class A>
void run_axis(const TfrAxisProblem& p, const TfrAxisBuffers& buffers, const TfrThreads* pool) {
  const int threads = useful_threads(pool, double(p.outer) * p.inner * (p.entries + p.rows));
  if (p.products) {
    return run_ranges(pool, threads, p.entries, [&](int64_t begin, int64_t end) {
      A* products = static_cast<A*>(buffers.output);
      for (int64_t entry = begin; entry < end; ++entry)
        products[entry] = entry_product<A>(p, buffers, entry, 0, 1);
    });
  }
  if (p.outer == 0 || p.inner == 0) return;
  const auto multiply = selected_kernels<A>().multiply_axis;
  ask_for_huge_pages(buffers.output, p.outer * p.rows * p.inner * sizeof(A));
  if (p.outer >= 16 * threads) {
    run_ranges(pool, threads, divide_up<int64_t>(p.outer, 8), [&](int64_t begin, int64_t end) {
      multiply(p, buffers, 8 * begin, std::min(8 * end, p.outer) - 8 * begin, 0, p.rows);
    });
  } else {
    run_ranges(pool, threads, p.rows, [&](int64_t begin, int64_t end) {
      multiply(p, buffers, 0, p.outer, begin, end - begin);
    });
  }
}

}  // namespace

}  // namespace tfr

const char* tfr_cpu_run_axis(const TfrAxisProblem* p, const TfrAxisBuffers* buffers,
                             const TfrThreads* pool) {
  return tfr::unless_out_of_memory([&] {
    (p->dtype == kTfrFloat64 ? tfr::run_axis<double> : tfr::run_axis<float>)(*p, *buffers, pool);
  });
}
