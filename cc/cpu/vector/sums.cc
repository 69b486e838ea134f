// Runs sums of samples with ListedSums, WindowSums or BinSums, as their points are arranged.
#include "cc/cpu/vector/sums.h"

#include <memory>

#include "cc/cpu/vector/sums_bins.h"
#include "cc/cpu/vector/sums_listed.h"
#include "cc/cpu/vector/sums_window.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

// The workers live on the heap, since a caller's stack may be small.
template <class A, class F>
void with_arrangement(const SumsJob<A>& job, const Slice* slice, F f) {
  const auto worker = std::make_unique<SumsWorker<A>>(job, slice);
  switch (job.problem.arrangement) {
    case kTfrListed: return f(*worker, *std::make_unique<ListedSums<A>>(*worker));
    case kTfrWindow: return f(*worker, *std::make_unique<WindowSums<A>>(*worker));
    case kTfrBins: return f(*worker, *std::make_unique<BinSums<A>>(*worker));
  }
}

}  // namespace

template <class A>
void gather_sums(const SumsJob<A>& job, int64_t begin, int64_t end) {
  with_arrangement(job, nullptr, [&](SumsWorker<A>&, auto& sums) {
    for (int64_t k = begin; k < end; ++k) {
      const int64_t block = job.order ? job.order[k] : k, group = block / job.blocks;
      sums.gather(group / job.problem.groups, group % job.problem.groups, block % job.blocks);
    }
    finish_stores();
  });
}

template <class A>
bool scatter_sums(const SumsJob<A>& job, const Slice& slice) {
  bool done = false;
  with_arrangement(job, &slice, [&](SumsWorker<A>& worker, auto& sums) {
    for (int64_t k = 0; k < slice.batch_count && !worker.is_crowded; ++k)
      sums.scatter(slice.batch_elements[k]);
    if ((done = !worker.is_crowded)) worker.write_slice();
  });
  return done;
}

template void gather_sums(const SumsJob<float>&, int64_t, int64_t);
template void gather_sums(const SumsJob<double>&, int64_t, int64_t);
template bool scatter_sums(const SumsJob<float>&, const Slice&);
template bool scatter_sums(const SumsJob<double>&, const Slice&);

}  // namespace TFR_ISA
}  // namespace tfr
