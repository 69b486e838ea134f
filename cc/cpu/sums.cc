// Divides the sums of samples among threads. The order of every sum follows from sizes alone.
#include "cc/cpu/sums.h"

#include <algorithm>
#include <vector>

#include "cc/core/fill.h"
#include "cc/cpu/parallel.h"
#include "cc/cpu/passes.h"

namespace tfr {
namespace {

template <class A>
class SumsDriver {
 public:
  SumsDriver(const TfrSumsProblem& sums, const TfrSumsBuffers& buffers)
      : p_(sums.sampler), zeros_(p_.channels + 1), job_{sums, buffers} {
    for (int level = 0; level < sums.levels; ++level) {
      values_.push_back(make_plan<A>(level_problem(sums, level), Purpose::kValues));
      if (sums.to_warp)
        slopes_.push_back(make_plan<A>(level_problem(sums, level), Purpose::kSlopes));
    }
    job_.values = values_.data(), job_.slopes = sums.to_warp ? slopes_.data() : nullptr;
    job_.zeros = zeros_.data();
    if (p_.fills) spread_fill();
    job_.width = p_.channels / std::max<int64_t>(sums.groups, 1);
    const int64_t rows = p_.points * sums.groups;
    // Whole vectors of rows, which stay in the cache from one level to the next.
    job_.block_rows = sums.arrangement == kTfrBins ? std::max<int64_t>(rows, 1)
                      : job_.width > 64            ? 16
                                                   : 64;
    job_.blocks = sums.arrangement == kTfrBins ? 1 : divide_up(rows, job_.block_rows);
  }

  const SumsJob<A>& job() const { return job_; }

 private:
  void spread_fill() {
    TfrBuffers given{};
    given.fill = job_.buffers.fill;
    fill_.resize(p_.channels + 1), job_.fill = fill_.data();
    for (int64_t c = 0; c < p_.channels; ++c)
      write_float(fill_.data(), p_.dtype, c, Fill(values_[0], given).at<A>(c));
  }

  const TfrProblem& p_;
  std::vector<Plan<A>> values_, slopes_;
  std::vector<double> zeros_, fill_;
  SumsJob<A> job_;
};

// The batch elements that sample each image, in their own order.
std::vector<std::vector<int64_t>> samplers_of(const TfrProblem& p, const int32_t* image_index) {
  std::vector<std::vector<int64_t>> samplers(p.images);
  for (int64_t n = 0; n < p.batch; ++n) {
    const int64_t image = image_index ? image_index[n] : p.images == 1 ? 0 : n;
    if (image >= 0 && image < p.images) samplers[image].push_back(n);
  }
  return samplers;
}

template <class A>
void scatter(const SumsJob<A>& job, const TfrThreads* pool, double work) {
  const TfrSumsProblem& sums = job.problem;
  const TfrProblem& p = sums.sampler;
  int64_t elements = 0;
  for (int level = 0; level < sums.levels; ++level) {
    const int64_t own = p.images * job.values[level].image_elements;
    ask_for_huge_pages(job.buffers.to_data[level], own * bytes_of(p.dtype));
    elements += own;
  }
  if (elements == 0) return;
  const int threads = useful_threads(pool, work + elements);
  int64_t width = 64;
  while (width > 16 && p.images * sums.groups * divide_up(job.width, width) < threads) width /= 2;
  const int64_t parts = divide_up(job.width, width), per_image = sums.groups * parts;
  const auto samplers = samplers_of(p, job.buffers.image_index);
  run_ranges(pool, threads, p.images * per_image, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task / per_image, first = task % parts * width;
      const Slice slice{image,
                        task % per_image / parts,
                        first,
                        std::min(width, job.width - first),
                        samplers[image].data(),
                        int64_t(samplers[image].size())};
      if (!selected_kernels<A>().scatter_sums(job, slice))
        selected_kernels<double>().scatter_sums(SumsDriver<double>(sums, job.buffers).job(), slice);
    }
  });
}

template <class A>
void run(const TfrSumsProblem& sums, const TfrSumsBuffers& buffers, const TfrThreads* pool) {
  const SumsDriver<A> driver(sums, buffers);
  const SumsJob<A>& job = driver.job();
  const TfrProblem& p = sums.sampler;
  // Tests reach the threads at small sizes.
  const double work = double(p.batch) * p.points * sums.groups * (job.width + 16) *
                      (sums.arrangement == kTfrBins ? 4 : sums.row_points + 1) *
                      (p.tiny_caches ? 1024 : 1 << p.rank) / 4;
  if (sums.to_queries)
    ask_for_huge_pages(buffers.to_queries, p.batch * p.points * p.channels * bytes_of(p.dtype));
  if (sums.to_queries || sums.to_weights || sums.to_warp) {
    run_ranges(
        pool, useful_threads(pool, work), p.batch * job.blocks,
        [&](int64_t begin, int64_t end) { selected_kernels<A>().gather_sums(job, begin, end); });
  }
  if (sums.to_data) scatter(job, pool, work);
}

}  // namespace
}  // namespace tfr

const char* tfr_cpu_run_sums(const TfrSumsProblem* sums, const TfrSumsBuffers* buffers,
                             const TfrThreads* pool) {
  if (const char* error = tfr_check_sums(sums)) return error;
  const TfrProblem& p = sums->sampler;
  for (int64_t n = 0; sums->arrangement != kTfrBins && buffers->image_index && n < p.batch; ++n) {
    if (buffers->image_index[n] < 0 || buffers->image_index[n] >= p.images)
      return "an image index lies outside [0, data's batch)";
  }
  return tfr::unless_out_of_memory([&] {
    (p.dtype == kTfrFloat64 ? tfr::run<double> : tfr::run<float>)(*sums, *buffers, pool);
  });
}
