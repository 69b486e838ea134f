// Divides a problem among threads, and among the block kernels and the general path.
//
// The scatter has no atomics. Each task owns a band of one image's gradient, and skips the blocks
// of points that miss it. So the order of every sum is the same for any number of threads.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <vector>

#include "cc/core/point.h"
#include "cc/core/sparse.h"
#include "cc/cpu/kernels.h"
#include "cc/cpu/parallel.h"
#include "cc/cpu/sorting.h"

namespace tfr {
namespace {

constexpr char kOutOfMemory[] = "out of memory for scratch space";

// A large result is often fresh from the system, and faulting it in 4 KiB at a time takes longer
// than computing it.
void ask_for_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes < int64_t{2 * kHugePage}) return;
  const uintptr_t address = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t begin = (address + kHugePage - 1) & -kHugePage,
                  end = (address + bytes) & -kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// The batch elements that sample each image, in their own order.
class Samplers {
 public:
  Samplers(const TfrProblem& p, const TfrBuffers& buffers)
      : first_(p.images + 1), elements_(p.batch) {
    for (int64_t n = 0; n < p.batch; ++n) ++first_[image_of(p, buffers, n)];
    std::partial_sum(first_.begin(), first_.end(), first_.begin());
    for (int64_t n = p.batch - 1; n >= 0; --n) elements_[--first_[image_of(p, buffers, n)]] = n;
  }
  const int64_t* of(int64_t image) const { return elements_.data() + first_[image]; }
  int64_t count(int64_t image) const { return first_[image + 1] - first_[image]; }

 private:
  std::vector<int64_t> first_, elements_;
};

template <class A>
class Driver {
 public:
  Driver(const TfrProblem& p, const TfrBuffers& buffers, const TfrThreads* pool)
      : p_(p), pool_(pool), kernels_(selected_kernels<A>()) {
    job_.values = make_plan<A>(p, Purpose::kValues);
    if (p.results & kTfrGradWarp) job_.slopes = make_plan<A>(p, Purpose::kSlopes);
    job_.buffers = buffers;
    job_.warp = buffers.warp;
    in_blocks_ = allows_fast_paths(p) && p.channels <= kBlockElements;
    // Labels beyond 2^53 survive a pixel centre only on the general path.
    if (p.dtype >= kTfrInt64 && job_.values.filter.taps > 1) in_blocks_ = false;
    const int fitting = int(
        std::clamp<int64_t>(kBlockElements / std::max<int64_t>(p.channels, 1), 1, kBlockPoints));
    job_.block_points = fitting >= 16 ? fitting / 16 * 16 : fitting;
    job_.blocks = divide_up<int64_t>(p.points, job_.block_points);
    double work = double(p.batch) * p.points * (p.channels + 3);
    for (int a = 0; a < p.rank; ++a) work *= job_.values.axis[a].rule[0].count;
    if (p.results & kTfrGradData) work += double(p.images) * job_.values.image_elements;
    threads_ = useful_threads(pool, p.results == kTfrOutput ? work : 2 * work);
    if (in_blocks_) sorted_ = sort_points(job_, kernels_, pool, threads_);
  }

  const char* run() {
    const TfrBuffers& buffers = job_.buffers;
    const int64_t points = p_.batch * p_.points;
    if (p_.results == kTfrOutput) {
      if (p_.channels == 0) return nullptr;
      ask_for_huge_pages(buffers.output, points * p_.channels * bytes_of(p_.dtype));
      each_point(job_.values, kernels_.sample,
                 [&](Point<A>& point) { point.template sample<64>(0, p_.channels); });
      return nullptr;
    }
    const bool scatters = p_.results & kTfrGradData && p_.images * job_.values.image_elements > 0;
    if (p_.results & kTfrGradWarp) {
      ask_for_huge_pages(buffers.grad_warp, points * p_.rank * bytes_of(p_.warp_dtype));
      if (!(scatters && in_blocks_)) {
        each_point(job_.slopes, kernels_.differentiate,
                   [](Point<A>& point) { point.differentiate(); });
      }
    }
    return scatters ? scatter() : nullptr;
  }

 private:
  template <class Blocks, class General>
  void each_point(const Plan<A>& plan, Blocks blocks, General general) const {
    if (in_blocks_) {
      return run_ranges(pool_, threads_, p_.batch * job_.blocks,
                        [&](int64_t begin, int64_t end) { blocks(job_, begin, end); });
    }
    run_ranges(pool_, threads_, p_.batch * p_.points, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        Point<A> point(plan, job_.buffers, i / p_.points, i % p_.points);
        general(point);
      }
    });
  }

  const char* scatter() {
    const int64_t elements = job_.values.image_elements, height = p_.size[p_.rank - 1];
    ask_for_huge_pages(job_.buffers.grad_data, p_.images * elements * bytes_of(p_.dtype));
    const Samplers samplers(p_, job_.buffers);
    const bool images_suffice = p_.images % threads_ == 0 || p_.images >= 4 * threads_;
    const int64_t bands = images_suffice || p_.rank == 1 ? 1 : std::min<int64_t>(threads_, height);
    std::vector<Reach> reach(bands > 1 && in_blocks_ ? p_.batch * job_.blocks : 0);
    run_ranges(pool_, threads_, reach.size(), [&](int64_t begin, int64_t end) {
      kernels_.survey(job_, begin, end, reach.data());
    });

    std::atomic<bool> out_of_memory{false};
    run_tasks(pool_, threads_, p_.images * bands, [&](int64_t task) {
      const int64_t image = task / bands;
      Band<A> band{{},
                   nullptr,
                   samplers.of(image),
                   samplers.count(image),
                   reach.empty() ? nullptr : reach.data()};
      band.rows = {edge(band, task % bands, bands), edge(band, task % bands + 1, bands)};
      const int64_t first = image * elements + band.rows.begin * (elements / height);
      const int64_t count = (band.rows.end - band.rows.begin) * (elements / height);
      if (count == 0) return;
      std::unique_ptr<A[]> wide_sums;
      if (is_half(p_.dtype)) {
        wide_sums.reset(band.sums = new (std::nothrow) A[count]);
        if (!wide_sums) return out_of_memory.store(true);
        ask_for_huge_pages(band.sums, count * sizeof(A));
      } else {
        band.sums = static_cast<A*>(job_.buffers.grad_data) + first;
      }
      in_blocks_ ? kernels_.scatter(job_, band) : scatter_points(band, first, count);
      if (wide_sums) kernels_.narrow(band.sums, count, job_.buffers.grad_data, p_.dtype, first);
    });
    return out_of_memory ? kOutOfMemory : nullptr;
  }

  // Edges divide a sample of the image's blocks evenly, wherever in it the points lie.
  int32_t edge(const Band<A>& band, int64_t index, int64_t bands) const {
    const int64_t height = p_.size[p_.rank - 1], blocks = band.batch_count * job_.blocks;
    if (index == 0 || index == bands || !band.reach || blocks < 4 * bands) {
      return int32_t(height * index / bands);
    }
    std::vector<int32_t> anchors(std::min<int64_t>(blocks, 1024));
    for (size_t k = 0; k < anchors.size(); ++k) {
      const int64_t block = blocks * k / anchors.size();
      anchors[k] =
          band.reach[band.batch_elements[block / job_.blocks] * job_.blocks + block % job_.blocks]
              .anchor;
    }
    const auto quantile = anchors.begin() + anchors.size() * index / bands;
    std::nth_element(anchors.begin(), quantile, anchors.end());
    return *quantile;
  }

  void scatter_points(const Band<A>& band, int64_t first, int64_t count) const {
    std::fill_n(band.sums, count, A(0));
    for (int64_t k = 0; k < band.batch_count; ++k) {
      for (int64_t i = 0; i < p_.points; ++i) {
        Point<A>(job_.values, job_.buffers, band.batch_elements[k], i)
            .scatter(0, p_.channels, [&](int64_t element, A term) {
              if (uint64_t(element - first) < uint64_t(count)) band.sums[element - first] += term;
            });
      }
    }
  }

  const TfrProblem& p_;
  const TfrThreads* pool_;
  const Kernels<A>& kernels_;
  Job<A> job_;
  std::unique_ptr<int32_t[]> sorted_;
  bool in_blocks_;
  int threads_;
};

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

const char* tfr_cpu_run(const TfrProblem* p, const TfrBuffers* buffers, const TfrThreads* pool) {
  if (const char* error = tfr_check(p)) return error;
  for (int64_t n = 0; buffers->image_index && n < p->batch; ++n) {
    if (tfr::image_of(*p, *buffers, n) < 0) return "an image index lies outside [0, data's batch)";
  }
  TfrProblem rest = *p;
  const bool copies = tfr::copies_pixels(*p) && !p->general_only;
  if (copies && p->results & kTfrGradWarp && p->gradient != kTfrSmooth) {
    const int64_t bytes = p->batch * p->points * p->rank * tfr::bytes_of(p->warp_dtype);
    std::fill_n(static_cast<char*>(buffers->grad_warp), bytes, 0);
    rest.results &= ~kTfrGradWarp;
  }
  // Float has twice the lanes, and serves any dtype where nothing is summed or mapped.
  const bool only_moves = copies && p->results == kTfrOutput && p->coordinates == kTfrPixels;
  try {
    return tfr::sums_in_double(p->dtype) && !only_moves
               ? tfr::Driver<double>(rest, *buffers, pool).run()
               : tfr::Driver<float>(rest, *buffers, pool).run();
  } catch (const std::bad_alloc&) {
    return tfr::kOutOfMemory;
  }
}

const char* tfr_cpu_run_axis(const TfrAxisProblem* p, const TfrAxisBuffers* buffers,
                             const TfrThreads* pool) {
  (p->dtype == kTfrFloat64 ? tfr::run_axis<double> : tfr::run_axis<float>)(*p, *buffers, pool);
  return nullptr;
}
