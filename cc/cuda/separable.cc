// Launches the kernels of the resize and of the spline prefilter.
//
// A resize first writes each axis's weights into a table in scratch memory. It then gathers, either
// along all axes in one pass or along one axis per pass, whichever is estimated to be cheaper.
#include <algorithm>
#include <vector>

#include "cc/cuda/arguments.h"
#include "cc/cuda/stream.h"

namespace tfr::cuda {
namespace {

constexpr int64_t kMostWeights = 1 << 20;  // the limit for one axis's table

// Returns log2 of the number of threads that share a sum of `taps` taps. Threads that share a sum
// get at least eight taps each.
int team_for(int64_t taps) { return lesser(5, ceil_log2(taps / 16 + 1)); }

// Returns a fixed number of taps (a window) that is enough for every output. Returns 0 if there is
// none, as when a kernel is stretched or an axis is shorter than the window.
template <class A>
int window_of(const ResizePlan<A>& plan) {
  if (plan.transposed || plan.weights == plan.kOnePixel) return 0;
  const int window = plan.weights == plan.kByArea ? 2 : plan.profile.taps;
  for (int a = 0; a < plan.rank; ++a) {
    const ResizeAxis& axis = plan.axis[a];
    const bool may_shrink = axis.from > axis.to || plan.placement == plan.kByScale;
    if ((may_shrink && (plan.stretches || plan.weights == plan.kByArea)) || axis.from < window ||
        axis.to * window > kMostWeights)
      return 0;
  }
  return window;
}

// One launch of `resize`, along `rank` axes from `first_axis` on.
template <class A>
struct Pass {
  int first_axis, rank;
  int64_t channels;
  int64_t reads, writes;  // the number of elements in the pass's input and output
  A* output;              // in scratch memory; the last pass writes to the result instead
};

// Plans and launches a resize. The problem must have a non-empty batch and at least one channel.
template <class A>
class Resizer {
 public:
  Resizer(const TfrResizeProblem& p, const TfrResizeBuffers& buffers)
      : p_(p), copies_(copies_pixels(p)) {
    call_.buffers = buffers;
    call_.plan = make_resize_plan<A>(p);
    window_ = window_of(call_.plan);
    // The host cannot read a scale that is in device memory, so it guesses the scale from the input
    // and output sizes, and reserves twice the room for weights that the guess needs.
    ResizePlan<A> likely = call_.plan;
    if (p.has_parameters) likely.placement = likely.kByEdges;
    for (int a = 0; a < p.rank; ++a) {
      AxisTable<A>& table = call_.table[a];
      const int64_t size = p.transposed ? p.from[a] : p.to[a];
      table.size = divisor_of(size), table.reads = int32_t(p.transposed ? p.to[a] : p.from[a]);
      taps_[a] = window_ ? window_ : AxisWeights<A>(likely, a, nullptr).most_taps();
      table.slots =
          window_ ? window_ : int32_t(lesser(taps_[a] << p.has_parameters, kMostWeights / size));
      reserve(table.spans, size), reserve(table.weights, table.slots * size);
      reserve(table.divisors, p.to[a]);
    }
    choose_passes();
    for (size_t i = 0; i + 1 < passes_.size(); ++i) reserve(passes_[i].output, passes_[i].writes);
  }

  int64_t scratch_bytes() const { return scratch_bytes_; }

  void run(Stream& stream) const {
    tabulate(stream);
    const void* data = call_.buffers.data;
    for (const Pass<A>& pass : passes_) {
      void* output = &pass == &passes_.back() ? call_.buffers.output : pass.output;
      gather(stream, pass, data, &pass == &passes_.front() ? p_.dtype : kSums, output);
      data = output;
    }
  }

 private:
  static constexpr TfrDtype kSums = sizeof(A) == 8 ? kTfrFloat64 : kTfrFloat32;

  template <class T>
  void reserve(T*& array, int64_t count) {
    array = reinterpret_cast<T*>(uintptr_t(call_.buffers.scratch) + scratch_bytes_);
    scratch_bytes_ += divide_up<int64_t>(count * sizeof(T), 16) * 16;
  }

  // Chooses between one pass and a pass per axis. One pass costs the product of the axes' taps. A
  // pass per axis costs their sum, plus intermediate images in scratch memory. Axes that shrink go
  // first, so that no intermediate image is larger than both the data and the result.
  void choose_passes() {
    constexpr double kTapsPerMove = 8;  // the cost, in taps, of writing and rereading an element
    int64_t size[3], elements = p_.batch * p_.channels;
    std::vector<int> axes;
    double product = 1, sum = 0;
    for (int a = 0; a < p_.rank; ++a) {
      elements *= size[a] = call_.table[a].reads, product *= double(taps_[a]);
      if (!call_.plan.axis[a].is_identity) axes.push_back(a);
    }
    // Passes along outer axes read long rows with vector loads, so they should run while the
    // intermediate image is largest. So outer axes shrink first and grow last.
    const auto turn = [&](int a) {
      return int64_t(call_.table[a].size.value) < size[a] ? -a - 1 : a;
    };
    std::sort(axes.begin(), axes.end(), [&](int a, int b) { return turn(a) < turn(b); });
    const int64_t reads = elements;
    for (const int a : axes) {
      Pass<A> pass{a, 1, p_.channels, elements, 0, nullptr};
      for (int inner = 0; inner < a; ++inner) pass.channels *= size[inner];
      elements /= size[a];
      pass.writes = elements *= size[a] = call_.table[a].size.value;
      sum += double(elements) * (double(taps_[a]) + kTapsPerMove);
      passes_.push_back(pass);
    }
    // Labels and `skip_nan` need a single pass, because an intermediate image holds only one plain
    // sum per element.
    if (tfr_resize_keeps_labels(&p_) || p_.skips_nan || axes.empty() ||
        double(elements) * (product + kTapsPerMove) < sum)
      passes_ = {{0, p_.rank, p_.channels, reads, elements, nullptr}};
  }

  void tabulate(Stream& stream) const {
    ResizeCall<A> call = call_;
    Constants k{};
    k.sums_in_double = sizeof(A) == 8, k.longest_window = window_;
    int64_t rows = 0, indices = 0, shrinkage = 0, taps = 0;
    for (int a = 0; a < p_.rank; ++a) {
      rows += p_.to[a], indices += call.table[a].size.value;
      shrinkage = greater(shrinkage, p_.from[a] / p_.to[a]), taps = greater(taps, taps_[a]);
    }
    const auto launch = [&](const char* kernel, int64_t items, int team) {
      call.team = team;
      stream.launch({kernel, k}, items, kThreads >> team, call);
    };
    if (window_) return launch("tabulate_windows", rows, 0);
    launch("sum_rows", rows, team_for(shrinkage * call.plan.profile.taps));
    k.transposed = p_.transposed;
    launch("tabulate", indices, team_for(taps));
  }

  void gather(Stream& stream, const Pass<A>& pass, const void* data, TfrDtype dtype,
              void* output) const {
    ResizeCall<A> call = call_;
    call.buffers.data = data, call.buffers.output = output;
    call.first_axis = pass.first_axis, call.channels = pass.channels;
    Constants k{};
    k.sums_in_double = sizeof(A) == 8, k.rank = pass.rank, k.copies_pixels = copies_;
    k.skips_nan = p_.skips_nan && !copies_;
    k.wide_indices = greater(pass.reads, pass.writes) > INT32_MAX;
    int64_t window_taps = 1;
    for (int a = 0; a < pass.rank; ++a) {
      call.table[a] = call_.table[pass.first_axis + a], window_taps *= window_;
      if (copies_ || window_) continue;
      k.weighs_taps |= p_.has_parameters || call.table[a].slots < taps_[pass.first_axis + a];
      k.long_sums |= p_.has_parameters || taps_[pass.first_axis + a] > kMostTerms;
    }
    k.longest_window = window_, k.unrolled_inner = window_taps <= 64 ? pass.rank : 1;
    k.transposed = p_.transposed && k.weighs_taps;
    k.dtype = dtype, k.output_dtype = &pass == &passes_.back() ? p_.output_dtype : kSums;
    if (votes(p_)) {
      k.chunk = k.points = 1, call.chunks = divisor_of(pass.channels), call.count = pass.writes;
      return stream.launch({"resize_by_vote", k}, call.count, kThreads, call);
    }
    k.pack = pack_for(pass.channels, dtype, data);
    k.channels = pass.channels <= 4 ? int32_t(pass.channels) : 0;
    k.chunk = k.channels ? k.channels : k.pack;
    k.output_pack = pack_for(k.chunk, TfrDtype(k.output_dtype), output);
    // A thread may take a run of consecutive rows, which share their weights along the other axes.
    k.points = k.longest_window && pass.rank > 1 && window_taps * k.chunk <= 16 ? kMaxPoints : 1;
    const int64_t rows = call.table[pass.rank - 1].size.value;
    call.chunks = divisor_of(pass.channels / k.chunk);
    call.runs = divisor_of(divide_up<int64_t>(rows, k.points));
    call.count = pass.writes / k.chunk / rows * call.runs.value;
    // Keep loads coalesced: neighbouring threads read either the chunks of one pixel, or the pixels
    // of one span.
    const bool shares = !copies_ && !window_ && (k.channels || call.count < kEnoughThreads);
    call.team = shares ? team_for(taps_[pass.first_axis]) : 0, k.lanes = call.team == 0;
    stream.launch({"resize", k}, call.count, kThreads >> call.team, call);
  }

  const TfrResizeProblem& p_;
  const bool copies_;
  ResizeCall<A> call_{};
  std::vector<Pass<A>> passes_;
  int window_;
  int64_t taps_[3], scratch_bytes_ = 0;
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
