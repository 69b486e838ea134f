// Launches the kernels of the resize and of the spline prefilter.
#include "cc/cuda/arguments.h"
#include "cc/cuda/stream.h"

namespace tfr::cuda {
namespace {

constexpr int64_t kMostWeights = 1 << 20;  // in one axis's table

// For a span of `taps`, so that each thread has four or more.
int team_for(int64_t taps) { return lesser(5, ceil_log2(taps / 8 + 1)); }

template <class A>
class Resizer {
 public:
  Resizer(const TfrResizeProblem& p, const TfrResizeBuffers& buffers) : p_(p) {
    call_.buffers = buffers;
    call_.plan = make_resize_plan<A>(p);
    // The host cannot read a scale, so it leaves twice the room that the sizes suggest.
    ResizePlan<A> likely = call_.plan;
    if (p.has_parameters) likely.placement = likely.kByEdges, weighs_taps_ = true;
    for (int a = 0; a < p.rank; ++a) {
      AxisTable<A>& table = call_.table[a];
      const int64_t size = p.transposed ? p.from[a] : p.to[a];
      table.size = divisor_of(size), table.reads = int32_t(p.transposed ? p.to[a] : p.from[a]);
      taps_[a] = AxisWeights<A>(likely, a, nullptr).most_taps();
      table.slots = int32_t(lesser(taps_[a] << p.has_parameters, kMostWeights / size));
      weighs_taps_ |= table.slots < taps_[a];
      reserve(table.spans, size), reserve(table.weights, table.slots * size);
      reserve(table.divisors, p.to[a]);
    }
  }

  int64_t scratch_bytes() const { return scratch_bytes_; }

  void run(Stream& stream) {
    Constants k{};
    k.sums_in_double = sizeof(A) == 8;
    int64_t rows = 0, indices = 0, pixels = p_.batch, shrinkage = 0, taps = 0;
    for (int a = 0; a < p_.rank; ++a) {
      rows += p_.to[a], indices += call_.table[a].size.value, pixels *= call_.table[a].size.value;
      shrinkage = greater(shrinkage, p_.from[a] / p_.to[a]), taps = greater(taps, taps_[a]);
    }
    const auto launch = [&](const char* kernel, int64_t items, int team) {
      call_.team = team;
      stream.launch({kernel, k}, items, kThreads >> team, call_);
    };
    launch("sum_rows", rows, team_for(shrinkage * call_.plan.profile.taps));
    k.transposed = p_.transposed;
    launch("tabulate", indices, team_for(taps));

    k.rank = p_.rank, k.copies_pixels = tfr_resize_copies(&p_);
    k.weighs_taps = weighs_taps_ && !k.copies_pixels;
    k.long_sums = !k.copies_pixels && (taps > kMostTerms || p_.has_parameters);
    k.transposed = p_.transposed && k.weighs_taps;
    k.dtype = p_.dtype,
    k.output_dtype = k.copies_pixels || k.sums_in_double ? p_.dtype : kTfrFloat32;
    k.pack = pack_for(p_.channels, p_.dtype, call_.buffers.data);
    k.channels = p_.channels <= 4 ? int32_t(p_.channels) : 0;
    k.chunk = k.channels ? k.channels : k.pack;
    k.output_pack = pack_for(k.chunk, TfrDtype(k.output_dtype), call_.buffers.output);
    call_.chunks = divisor_of(p_.channels / k.chunk), call_.count = pixels * call_.chunks.value;
    k.wide_indices = call_.count > INT32_MAX;
    // Neighbouring threads read neighbouring elements: a pixel's chunks, or else a span's pixels.
    const bool shares = !k.copies_pixels && (k.channels || call_.count < kEnoughThreads);
    launch("resize", call_.count, shares ? team_for(taps_[0]) : 0);
  }

 private:
  template <class T>
  void reserve(T*& array, int64_t count) {
    array = reinterpret_cast<T*>(uintptr_t(call_.buffers.scratch) + scratch_bytes_);
    scratch_bytes_ += divide_up<int64_t>(count * sizeof(T), 8) * 8;
  }

  const TfrResizeProblem& p_;
  ResizeCall<A> call_{};
  int64_t taps_[3], scratch_bytes_ = 0;
  bool weighs_taps_ = false;
};

template <class A>
void run_prefilter(const TfrPrefilterProblem& p, const void* data, void* output, void* handle) {
  const int64_t count = p.outer * p.size * p.inner;
  if (count == 0) return;
  Constants k{};
  k.sums_in_double = sizeof(A) == 8, k.wide_indices = count > INT32_MAX;
  const PrefilterCall<A> call{static_cast<const A*>(data), static_cast<A*>(output),
                              divisor_of(p.inner), divisor_of(p.size), make_prefilter_plan<A>(p)};
  Stream(handle).launch({"prefilter", k}, count, kThreads, call);
}

}  // namespace
}  // namespace tfr::cuda

int64_t tfr_cuda_resize_scratch_bytes(const TfrResizeProblem* p) {
  using tfr::cuda::Resizer;
  if (tfr_check_resize(p) || p->batch == 0 || p->channels == 0) return 0;
  return tfr::needs_double(*p) ? Resizer<double>(*p, {}).scratch_bytes()
                               : Resizer<float>(*p, {}).scratch_bytes();
}

const char* tfr_cuda_run_resize(const TfrResizeProblem* p, const TfrResizeBuffers* buffers,
                                void* handle) {
  using namespace tfr::cuda;
  if (const char* error = tfr_check_resize(p)) return error;
  if (p->batch == 0 || p->channels == 0) return nullptr;
  return cause_of_failure([&] {
    Stream stream(handle);
    tfr::needs_double(*p) ? Resizer<double>(*p, *buffers).run(stream)
                          : Resizer<float>(*p, *buffers).run(stream);
  });
}

const char* tfr_cuda_run_prefilter(const TfrPrefilterProblem* p, const void* data, void* output,
                                   void* handle) {
  using namespace tfr::cuda;
  if (const char* error = tfr_check_prefilter(p)) return error;
  return cause_of_failure([&] {
    (p->dtype == kTfrFloat64 ? run_prefilter<double> : run_prefilter<float>)(*p, data, output,
                                                                             handle);
  });
}
