// Divides the sums of samples among threads. The order of each sum depends only on the sizes.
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
    // A block has enough queries to fill whole vectors, and few enough to stay cached over levels.
    job_.block_rows = job_.width > 64 ? 16 : kMostBlockRows;
    job_.blocks =
        sums.arrangement == kTfrBins ? p_.grid[p_.rank - 1] : divide_up(p_.points, job_.block_rows);
    // One group's pixels lie far apart and use few cache sets, so a dense copy pays if read often.
    double pixels = 0;
    for (const Plan<A>& plan : values_) pixels += double(plan.image_elements) / (p_.channels + 0.5);
    job_.packs =
        sums.groups > 1 && job_.width > 0 && double(p_.points) * sums.row_points > 2 * pixels;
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

// Lists the batch elements that sample each image, in ascending order.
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
  // Each slice of channels recomputes the weights. Windows cost most, so they get wider slices.
  int64_t width = sums.arrangement == kTfrWindow ? 128 : 64;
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

// Orders the blocks of all boxes down the image, so that overlapping boxes find their rows cached.
std::vector<int64_t> order_of_bins(const TfrSumsProblem& sums, const TfrSumsBuffers& buffers,
                                   int component) {
  const TfrProblem& p = sums.sampler;
  const int64_t blocks = p.grid[p.rank - 1];
  std::vector<std::pair<uint64_t, int64_t>> keys(p.batch * blocks);
  for (int64_t n = 0; n < p.batch; ++n) {
    const auto entry = [&](int part) {
      return read_float<double>(buffers.warp, p.warp_dtype, (2 * n + part) * p.rank + component);
    };
    const uint64_t image =
        uint32_t(buffers.image_index[n]) * kTfrMostLevels + buffers.boxes[n * (p.rank + 1)];
    for (int64_t k = 0; k < blocks; ++k) {
      const double row = place_in_box(entry(0), entry(1), double(k), double(blocks));
      keys[n * blocks + k] = {image << 32 | (row > 0 && row < 1e9 ? uint32_t(row) : 0),
                              n * blocks + k};
    }
  }
  std::sort(keys.begin(), keys.end());
  std::vector<int64_t> order;
  for (const auto& key : keys) order.push_back(key.second);
  return order;
}

template <class A>
void gather(SumsJob<A> job, const TfrThreads* pool, int threads) {
  const TfrSumsProblem& sums = job.problem;
  const TfrProblem& p = sums.sampler;
  const bool has_bins = sums.arrangement == kTfrBins;
  const auto order = has_bins
                         ? order_of_bins(sums, job.buffers, job.values->axis[p.rank - 1].component)
                         : std::vector<int64_t>();
  const int64_t groups = p.batch * sums.groups, entries = has_bins && sums.to_warp ? 2 * p.rank : 0;
  std::vector<double> parts(order.size() * entries);
  job.order = has_bins ? order.data() : nullptr, job.parts = parts.data();
  const auto range = [&](int64_t begin, int64_t end) {
    selected_kernels<A>().gather_sums(job, begin, end);
  };
  if (job.packs && groups > 0) {
    // Each task makes a dense copy of its group's channels, so a group is cut into few tasks.
    const int64_t pieces = threads > 1 ? divide_up<int64_t>(2 * threads, groups) : 1;
    run_ranges(pool, threads, groups * pieces, [&](int64_t begin, int64_t end) {
      range(begin * job.blocks / pieces, end * job.blocks / pieces);
    });
  } else {
    run_ranges(pool, threads, groups * job.blocks, range);
  }
  for (int64_t i = 0; i < p.batch * entries; ++i) {
    double total = 0;
    for (int64_t k = 0; k < job.blocks; ++k)
      total += parts[(i / entries * job.blocks + k) * entries + i % entries];
    write_float(job.buffers.to_warp, p.warp_dtype, i, total);
  }
}

template <class A>
void run(const TfrSumsProblem& sums, const TfrSumsBuffers& buffers, const TfrThreads* pool) {
  const SumsDriver<A> driver(sums, buffers);
  const SumsJob<A>& job = driver.job();
  const TfrProblem& p = sums.sampler;
  // `tiny_caches` inflates the work, so that small tests use several threads.
  const double work = double(p.batch) * p.points * sums.groups * (job.width + 16) *
                      (sums.arrangement == kTfrBins ? 4 : sums.row_points + 1) *
                      (p.tiny_caches ? 1024 : 1 << p.rank) / 4;
  if (sums.to_queries)
    ask_for_huge_pages(buffers.to_queries, p.batch * p.points * p.channels * bytes_of(p.dtype));
  if (sums.to_queries || sums.to_weights || sums.to_warp)
    gather(job, pool, useful_threads(pool, work));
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
