// Launches the kernels of the sums of samples (cc/core/sums.h). Each requested derivative is
// computed separately, with one launch or more for each level of the data.
#include <algorithm>
#include <cmath>

#include "cc/cuda/census.h"
#include "cc/cuda/description.h"
#include "cc/cuda/sums_call.h"

namespace tfr::cuda {
namespace {

int64_t data_elements(const TfrSumsProblem& sums, int level) {
  const int64_t* size = sums.size[level];
  return sums.sampler.images * size[0] * size[1] * size[2] * sums.sampler.channels;
}

int64_t rows_of(const TfrSumsProblem& sums) {
  return sums.sampler.batch * sums.sampler.points * sums.groups;
}

// Returns whether the data's gradient is summed in fixed point. The host does not know how many
// points a bin has, and assumes four.
bool sums_exactly(const TfrSumsProblem& sums, int level) {
  const TfrProblem& p = sums.sampler;
  const double points = sums.arrangement == kTfrBins ? 4 : double(sums.row_points) / sums.levels;
  const bool is_crowded =
      points * p.batch * p.points * p.channels > 1024.0 * data_elements(sums, level);
  return p.deterministic || (is_crowded && p.dtype != kTfrFloat64);
}

int64_t bytes_of_sink(const TfrSumsProblem& sums, int level) {
  const TfrDtype dtype = sums.sampler.dtype;
  const int each = sums_exactly(sums, level) ? (dtype == kTfrFloat64 ? 20 : 12)
                   : is_half(dtype)          ? 4
                                             : 0;
  return data_elements(sums, level) * each;
}

// Plans the census, which looks for elements of the data's gradient that get too many terms (see
// census.h). With an image index, the whole batch may add to one image.
Census census_of(const TfrSumsProblem& sums, int level, bool has_image_index) {
  if (sums_exactly(sums, level)) return {};
  const TfrProblem& p = sums.sampler;
  // Only the device knows how many points a bin has, so each bin gets one thread of the census.
  const bool has_bins = sums.arrangement == kTfrBins;
  const int64_t run = has_bins ? kLongestCensusStride : sums.row_points / sums.levels;
  const double rows_per_image = p.points * (p.images == p.batch && !has_image_index ? 1 : p.batch);
  return plan_census(level_problem(sums, level), rows_of(sums) * run,
                     rows_per_image * (has_bins ? kTfrMostSamples : run));
}

// Returns the most scratch memory that any one derivative needs. The derivatives run one after
// another, so they all reuse that memory.
int64_t scratch_bytes(const TfrSumsProblem& sums) {
  const TfrProblem& p = sums.sampler;
  const bool has_bins = sums.arrangement == kTfrBins;
  int64_t bytes = sums.to_warp && has_bins ? rows_of(sums) * 2 * p.rank * 8 : 0;
  if (sums.to_queries && !has_bins && sums.levels > 1 && is_half(p.dtype))
    bytes = p.batch * p.points * p.channels * 4;
  for (int level = 0; sums.to_data && level < sums.levels; ++level)
    bytes =
        std::max(bytes, bytes_of_sink(sums, level) + bytes_of_census(census_of(sums, level, true)));
  return bytes;
}

template <class A>
class SumsLauncher {
 public:
  SumsLauncher(Stream& stream, const TfrSumsProblem& sums, const TfrSumsBuffers& buffers, int level)
      : stream_(stream),
        sums_(sums),
        p_(sums.sampler),
        buffers_(buffers),
        level_(level),
        rows_(rows_of(sums)),
        width_(p_.channels / std::max<int64_t>(sums.groups, 1)),
        run_(sums.row_points / sums.levels) {}

  void sum() {
    describe(Purpose::kValues,
             pack_for(width_, p_.dtype, buffers_.data[level_], buffers_.to_queries));
    s_.partial = static_cast<A*>(is_half(p_.dtype) ? buffers_.scratch : buffers_.to_queries);
    if (width_ > 0) launch("sum_samples", rows_);
  }

  void correlate() {
    describe(Purpose::kValues, pack_for_dots());
    launch("correlate_samples", rows_ * run_);
  }

  void differentiate() {
    describe(Purpose::kSlopes, pack_for_dots());
    s_.call.parts.sums = static_cast<double*>(buffers_.scratch);
    launch("differentiate_sums", sums_.arrangement == kTfrListed ? rows_ * run_ : rows_);
    if (sums_.arrangement != kTfrBins || level_ < sums_.levels - 1) return;
    Constants k{};
    k.wide_indices = k_.wide_indices, k.warp_dtype = p_.warp_dtype, k.lanes = 1;
    stream_.launch(
        {"sum_parts", k}, p_.batch * 2 * p_.rank, kThreads,
        PartSums{s_.call.parts.sums, p_.batch, p_.points, 2 * p_.rank, buffers_.to_warp});
  }

  void scatter() {
    const int64_t elements = data_elements(sums_, level_), bytes = bytes_of_sink(sums_, level_);
    if (elements == 0) return;
    const bool exactly = sums_exactly(sums_, level_);
    void* memory = bytes ? buffers_.scratch : buffers_.to_data[level_];
    stream_.clear(memory, bytes ? bytes : elements * sizeof(A));
    const bool adds_four = sizeof(A) == 4 && !exactly && stream_.architecture() >= 90 &&
                           pack_for(width_, kTfrFloat32, memory) == 4 &&
                           pack_for(width_, p_.dtype, buffers_.queries) >= 4;
    Sink<A>& sink = s_.call.sink;
    Census census = census_of(sums_, level_, buffers_.image_index != nullptr);
    const auto describe_scatter = [&](int pack) {
      describe(Purpose::kValues, pack);
      k_.fills = 0, sink.sums = static_cast<A*>(memory), sink.census = census;
    };
    if (census.slots) {
      open_census(stream_, census, static_cast<char*>(buffers_.scratch) + bytes);
      describe_scatter(1);
      stream_.launch({"count_terms_of_sums", k_, table_of(filter_)}, census.points,
                     kThreads * census.stride, s_);
      k_.rounds_without_bias = true;
      launch("scatter_sums_unbiased", std::min(rows_, kEnoughThreads / k_.lanes));
    }
    describe_scatter(adds_four ? 4 : 1);
    k_.follows_census = census.slots != 0;
    if (exactly) {
      const double points = sums_.arrangement == kTfrBins ? kTfrMostSamples : run_;
      sink.bits = 61 - std::ilogb(double(p_.batch) * p_.points * points * taps_ + 1);
      sink.words = static_cast<unsigned long long*>(memory);
      sink.scales = reinterpret_cast<uint32_t*>(sink.words + elements * sink.kWords);
      k_.in_fixed_point = sink.measuring = true;
      launch("scatter_sums", rows_);
      sink.measuring = false;
    }
    launch("scatter_sums", rows_);
    if (!bytes) return;
    Constants k{};
    k.sums_in_double = k_.sums_in_double, k.wide_indices = k_.wide_indices;
    k.dtype = p_.dtype, k.in_fixed_point = exactly;
    stream_.launch({"write_totals", k}, elements, kThreads,
                   Totals<A>{sink, elements, buffers_.to_data[level_]});
  }

 private:
  int pack_for_dots() const {
    return pack_for(width_, p_.dtype, buffers_.data[level_], buffers_.queries);
  }

  void describe(Purpose purpose, int pack) {
    TfrProblem plain = level_problem(sums_, level_);
    plain.points = std::max<int64_t>(plain.points, 1);
    for (int64_t& bins : plain.grid) bins = std::max<int64_t>(bins, 1);
    TfrBuffers b{};
    b.data = buffers_.data[level_], b.warp = buffers_.warp, b.fill = buffers_.fill;
    b.image_index = buffers_.image_index, b.grad_output = buffers_.queries;
    b.output = buffers_.to_queries, b.grad_warp = buffers_.to_warp;
    const Description<A> described = description_of<A>(stream_, plain, b, purpose, pack);
    k_ = described.constants, filter_ = described.filter, taps_ = described.taps;
    k_.arrangement = sums_.arrangement, k_.weight_dtype = sums_.weight_dtype;
    k_.pack = k_.output_pack = pack;
    k_.lanes = 1 << std::min(5, ceil_log2(divide_up<int64_t>(width_, pack)));
    // Subtracting kThreads leaves room in 32 bits for the indices of the last block's idle threads.
    k_.wide_indices |= rows_ * (sums_.row_points + 1) > INT32_MAX - kThreads;
    const auto divisor = [](int64_t n) { return divisor_of(std::max<int64_t>(n, 1)); };
    s_ = {described.call,
          buffers_.weights,
          buffers_.boxes,
          buffers_.to_weights,
          nullptr,
          rows_,
          width_,
          sums_.row_points,
          divisor(sums_.groups),
          divisor(run_),
          divisor(2 * sums_.radius + 1),
          level_,
          sums_.levels};
    s_.run.value = run_;
  }

  void launch(const char* kernel, int64_t items) {
    stream_.launch({kernel, k_, table_of(filter_)}, items, kThreads / k_.lanes, s_);
  }

  Stream& stream_;
  const TfrSumsProblem& sums_;
  const TfrProblem& p_;
  const TfrSumsBuffers& buffers_;
  const int level_;
  const int64_t rows_, width_, run_;
  Constants k_;
  Filter<A> filter_;
  SumsCall<A> s_;
  int64_t taps_;
};

template <class A>
void run(Stream& stream, const TfrSumsProblem& sums, const TfrSumsBuffers& buffers) {
  const auto on_each_level = [&](bool wanted, void (SumsLauncher<A>::*pass)()) {
    for (int level = 0; wanted && level < sums.levels; ++level)
      (SumsLauncher<A>(stream, sums, buffers, level).*pass)();
  };
  on_each_level(sums.to_queries, &SumsLauncher<A>::sum);
  on_each_level(sums.to_weights, &SumsLauncher<A>::correlate);
  on_each_level(sums.to_warp, &SumsLauncher<A>::differentiate);
  on_each_level(sums.to_data, &SumsLauncher<A>::scatter);
}

}  // namespace
}  // namespace tfr::cuda

int64_t tfr_cuda_sums_scratch_bytes(const TfrSumsProblem* sums) {
  return tfr_check_sums(sums) ? 0 : tfr::cuda::scratch_bytes(*sums);
}

const char* tfr_cuda_run_sums(const TfrSumsProblem* sums, const TfrSumsBuffers* buffers,
                              void* handle) {
  using namespace tfr::cuda;
  if (const char* error = tfr_check_sums(sums)) return error;
  return cause_of_failure([&] {
    Stream stream(handle);
    (sums->sampler.dtype == kTfrFloat64 ? run<double> : run<float>)(stream, *sums, *buffers);
  });
}
