// Divides a sparse product along one axis among threads.
#include "cc/core/sparse.h"

#include <algorithm>
#include <vector>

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
  // A caller of the raw op may pass any matrix, so only its valid entries are kept.
  std::vector<int32_t> starts{0}, columns;
  std::vector<A> weights;
  int64_t longest_row = 0;
  for (int64_t row = 0; row < p.rows; ++row) {
    for_each_entry<A>(p, buffers, row, [&](int64_t column, A weight) {
      columns.push_back(int32_t(column)), weights.push_back(weight);
    });
    if (columns.size() > INT32_MAX) throw std::bad_alloc();
    longest_row = std::max<int64_t>(longest_row, columns.size() - starts.back());
    starts.push_back(int32_t(columns.size()));
  }
  const auto combine_lines = selected_kernels<A>().lines().combine_lines;
  const Lines data(buffers.data, kDtypeOf<A>, p.inner),
      output(buffers.output, kDtypeOf<A>, p.inner);
  run_ranges(pool, threads, p.outer * p.rows, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t row = begin % p.rows, count = std::min(p.rows - row, end - begin);
      combine_lines({count, &starts[row], columns.data(), weights.data(), longest_row},
                    data.from(begin / p.rows * p.columns), p.inner, output.from(begin));
      begin += count;
    }
  });
}

}  // namespace
}  // namespace tfr

const char* tfr_cpu_run_axis(const TfrAxisProblem* p, const TfrAxisBuffers* buffers,
                             const TfrThreads* pool) {
  return tfr::unless_out_of_memory([&] {
    (p->dtype == kTfrFloat64 ? tfr::run_axis<double> : tfr::run_axis<float>)(*p, *buffers, pool);
  });
}
