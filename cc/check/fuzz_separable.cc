// Fuzzes the ops that work axis by axis. The reference builds an explicit matrix for each axis from
// cc/core's weights, and the resize and the prefilter must agree with it. A transposed op is
// compared with the transposed matrices, which shows that it is the adjoint.
#include "cc/check/estimate.h"
#include "cc/core/labels.h"
#include "cc/core/prefilter.h"
#include "cc/core/resize.h"

namespace tfr {
namespace {

constexpr int kLabels = 4;

struct Entry {
  int64_t row, column;
  Estimate weight;
};
using Image = std::vector<Estimate>;

template <class F>
Image image_of(const Bytes& data, TfrDtype dtype, F value_of) {
  Image image;
  for (size_t i = 0; i < data.size() / bytes_of(dtype); ++i) {
    const double value = value_of(element(data, dtype, i), i);
    // The kernels round wide integers to floating point before summing them.
    image.emplace_back(value, dtype >= kTfrInt32 ? rounding_of(value) : 0);
  }
  return image;
}

// Applies `matrix` to the middle axis of [outer, columns, inner], or its transpose to the middle
// axis of [outer, rows, inner].
Image multiply(const Image& image, const std::vector<Entry>& matrix, int64_t rows, int64_t columns,
               int64_t inner, bool transposed) {
  if (transposed) std::swap(rows, columns);
  const int64_t outer = image.empty() ? 0 : image.size() / (columns * inner);
  Image sums(outer * rows * inner);
  // The error bounds that Estimate gives for long sums are pessimistic. So each bound is capped, at
  // about `share` times the sum of the terms' magnitudes.
  std::vector<double> most_error(sums.size());
  const double share = kernel_uses_double ? 1e-13 : 1e-5;
  for (auto [row, column, weight] : matrix) {
    if (transposed) std::swap(row, column);
    for (int64_t k = 0; k < outer * inner; ++k) {
      const int64_t to = (k / inner * rows + row) * inner + k % inner;
      const Estimate& value = image[(k / inner * columns + column) * inner + k % inner];
      // An invalid scale gives NaN weights, and the result is NaN even where the pixel is zero.
      sums[to] += weight.kinds == kNan ? weight : weight * value;
      most_error[to] += (fabs(weight.value) + 0.01) * (share * fabs(value.value) + value.error);
    }
  }
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i].error = std::min(sums[i].error, most_error[i]), sums[i].terms = 1;
  return sums;
}

// Calls on_cpu(output, pool) under every instruction set, and on_gpu(output, gpu) on the GPU.
// Passes each result to `verify`.
template <class Cpu, class Gpu>
void check_devices(int64_t count, TfrDtype dtype, bool is_finite, bool is_small,
                   const std::function<void(const Bytes&)>& verify, Cpu on_cpu, Gpu on_gpu) {
  const auto checked = [&](auto run) {
    Bytes output(count * bytes_of(dtype), char(between(0x41, 0x5f)));
    if (const char* error = run(output)) fail(error);
    verify(output);
    return output;
  };
  for_each_instruction_set([&] {
    const auto with_threads = [&](int threads) {
      return checked([&](Bytes& output) { return on_cpu(on_host(output), Pool(threads).get()); });
    };
    const Bytes alone = with_threads(1);
    if (with_threads(between(2, 7)) != alone && is_finite) fail("threads changed the bits");
  });
  if (!checks_cuda() || (is_emulated() && !is_small)) return;
  checked([&](Bytes& output) {
    OnGpu gpu;
    const char* error = on_gpu(gpu.place(output, one_in(5) * bytes_of(dtype)), gpu);
    gpu.fetch();
    return error;
  });
}

// Checks that each element of `output` is the label with the most votes, or the least label among
// those that tie. `votes` has one image of votes for each of the sorted `labels`.
void check_votes(const Bytes& output, TfrDtype dtype, const std::vector<long double>& labels,
                 const std::vector<Image>& votes) {
  for (size_t i = 0; i < votes[0].size(); ++i) {
    Estimate most;
    for (const Image& of_label : votes) most = of_label[i].value > most.value ? of_label[i] : most;
    bool may_win = false;
    for (size_t k = 0; k < labels.size() && !may_win; ++k) {
      const Estimate margin = votes[k][i] - most + kTiedShare;
      may_win = labels[k] == element(output, dtype, i) && margin.value + margin.error >= 0;
      if (margin.value - margin.error > 0) break;
    }
    if (!may_win) fail("the wrong label won at " + std::to_string(i));
  }
}

TfrResizeProblem random_resize() {
  TfrResizeProblem p{};
  p.rank = between(1, 3);
  p.transposed = one_in(3);
  p.dtype = one_in(2) ? pick({kTfrFloat32, kTfrFloat32, kTfrFloat64}) : any_of<TfrDtype>();
  p.output_dtype = pick({p.dtype, p.dtype, kTfrFloat32, any_of<TfrDtype>()});
  p.parameter_dtype = pick({kTfrFloat32, kTfrFloat64});
  p.interpolation =
      one_in(2) ? pick({kTfrNearest, kTfrLinear, kTfrCubic}) : any_of<TfrInterpolation>();
  p.profile = one_in(3) ? any_of<TfrProfile>() : kTfrOwnProfile;
  if (one_in(6)) p.interpolation = kTfrMajority;
  p.antialias = one_in(2), p.align_corners = one_in(4), p.has_parameters = one_in(3);
  p.skips_nan = one_in(3), p.min_valid = pick({0.5, 0.5, 0.0, 0.2, 1.0});
  p.batch = one_in(40) ? 0 : between(1, 3);
  p.channels = one_in(40) ? 0 : pick({1, 1, 2, 2, 3, 3, 4, 4, 5, 8, 16, 21});
  // Sometimes make an axis long enough for several threads, and for the CPU kernel to split it into
  // several segments.
  const int long_axis = one_in(12) ? between(0, p.rank - 1) : -1;
  for (int a = 0; a < p.rank; ++a) {
    const int most = a == long_axis   ? 40000 / greater<int>(p.channels, 1)
                     : long_axis >= 0 ? 2
                     : p.rank == 1    ? 300
                     : p.rank == 2    ? (a == 0 && p.channels <= 4 ? 150 : 40)
                                      : 9;
    for (int64_t* size : {&p.from[a], &p.to[a]})
      *size = between(1, one_in(5) ? lesser(most, 3) : most);
    if (one_in(8)) p.to[a] = p.from[a];
  }
  // An extreme scale would make the long axis's matrix dense.
  if (long_axis >= 0) p.has_parameters = false;
  return tfr_check_resize(&p) ? random_resize() : p;
}

Bytes random_parameters(const TfrResizeProblem& p) {
  return make_array(p.parameter_dtype, 2 * p.rank * p.has_parameters, [&](int64_t i) {
    if (one_in(20)) return pick<double>({NAN, INFINITY, 0, 1e30, 1e-30, 1e-40}) * pick({-1, 1});
    if (i >= p.rank) return one_in(2) ? between(-4, 4) / 2.0 : uniform(-9, 9);
    return (one_in(2) ? pick({0.25, 0.5, 1.0, 2.0}) : exp(uniform(-3, 3))) * (one_in(9) ? -1 : 1);
  });
}

template <class A>
std::vector<Entry> resize_matrix(const TfrResizeProblem& p, int a, const void* parameters) {
  const ResizePlan<A> plan = make_resize_plan<A>(p);
  const AxisWeights<A> axis(plan, a, parameters);
  std::vector<Entry> matrix;
  for (int64_t i = 0; i < p.to[a]; ++i) {
    const auto row = axis.row(i);
    double total = 0;
    for (int64_t j = row.first; j <= row.last; ++j) total += axis.weight(row, j);
    for (int64_t j = row.first; j <= row.last && axis.divisor(A(total)) != 0; ++j) {
      const double weight = axis.weight(row, j) / total;
      // A weight near a zero of the kernel has the same absolute error as the other weights. The
      // total that divides it adds the error of a sum over the whole row.
      const double error =
          8 * rounding_of(1 / total) + (8 + sqrt(row.last - row.first)) * rounding_of(weight);
      if (weight != 0) matrix.push_back({i, j, {weight, error}});
    }
  }
  return matrix;
}

// Returns the forward pass's matrix, even if the problem is transposed.
template <class A>
std::vector<Entry> prefilter_matrix(const TfrPrefilterProblem& p) {
  const PrefilterPlan<A> plan = make_prefilter_plan<A>(p);
  std::vector<Entry> matrix;
  for (int64_t i = 0; i < p.size; ++i) {
    for (int k = -plan.radius; k <= plan.radius; ++k)
      matrix.push_back(
          {i,
           fold<ScalarMath>(i + k, p.fill_mode, p.size, plan.period),
           {plan.weight[plan.radius + k], 8 * rounding_of(plan.weight[plan.radius + k])}});
  }
  return matrix;
}

}  // namespace

void check_resize() {
  const TfrResizeProblem p = random_resize();
  kernel_uses_double = needs_double(p);
  current_case = "a resize: " + name_of(p.dtype) + " " + shape_text(p.from, p.rank) + " to " +
                 name_of(p.output_dtype) + " " + shape_text(p.to, p.rank) + ", channels " +
                 std::to_string(p.channels) + ", " +
                 (p.profile == kTfrOwnProfile ? name_of(p.interpolation) : name_of(p.profile)) +
                 (p.antialias ? ", antialias" : "") + (p.transposed ? ", transposed" : "") +
                 (p.has_parameters ? ", by a scale" : "") + (p.skips_nan ? ", skip_nan" : "");
  const bool finite = p.dtype > kTfrFloat64 || !one_in(5);
  int64_t count = p.batch * p.channels;
  for (int a = 0; a < p.rank; ++a) count *= p.transposed ? p.to[a] : p.from[a];
  const RandomValues ordinary(p.dtype);
  const Bytes palette = make_array(p.dtype, kLabels, [&](int64_t) { return ordinary(); });
  Bytes parameters = random_parameters(p),
        data = make_array(p.dtype, count, [&](int64_t) -> long double {
          if (votes(p)) return element(palette, p.dtype, between(0, kLabels - 1));
          if (p.skips_nan && one_in(5)) return NAN;
          if (!finite && one_in(50)) return pick<double>({NAN, INFINITY, -INFINITY});
          return ordinary();
        });
  int64_t taps = p.batch * p.channels;
  std::vector<Entry> matrix[3];
  for (int a = 0; a < p.rank; ++a) {
    matrix[a] =
        (needs_double(p) ? resize_matrix<double> : resize_matrix<float>)(p, a, on_host(parameters));
    taps *= matrix[a].size() + 1;
  }
  // Resizes the image whose element i is value_of(element i of the data, i).
  const auto resized = [&](const std::function<double(long double, size_t)>& value_of) {
    Image image = image_of(data, p.dtype, value_of);
    int64_t inner = p.channels;
    for (int a = 0; a < p.rank; inner *= p.transposed ? p.from[a] : p.to[a], ++a)
      image = multiply(image, matrix[a], p.to[a], p.from[a], inner, p.transposed);
    return image;
  };

  Expected expected;
  std::vector<long double> labels;
  std::vector<Image> votes_by_label;
  if (votes(p)) {
    for (int k = 0; k < kLabels; ++k) labels.push_back(element(palette, p.dtype, k));
    std::sort(labels.begin(), labels.end());
    for (const long double label : labels)
      votes_by_label.push_back(resized([&](long double x, size_t) { return x == label; }));
  } else if (copies_pixels(p)) {
    for (const Estimate& index : resized([](long double, size_t i) { return i; }))
      expected.push_back(Allowed::exactly(element(data, p.dtype, size_t(index.value))));
  } else if (p.skips_nan) {
    const Image sum = resized([](long double x, size_t) { return x == x ? x : 0; });
    const Image weights = resized([](long double x, size_t) { return x == x; });
    for (size_t i = 0; i < sum.size(); ++i)
      expected.push_back(mean_of_present(sum[i], weights[i], p.min_valid));
  } else {
    expected = expected_from(resized([](long double x, size_t) { return x; }));
  }
  const TfrDtype dtype = p.output_dtype;
  const auto is_finite = [](const Allowed& x) { return x.kinds == kFinite; };
  check_devices(
      votes(p) ? votes_by_label[0].size() : expected.size(), dtype,
      std::all_of(expected.begin(), expected.end(), is_finite), taps < 400000,
      [&](const Bytes& output) {
        votes(p) ? check_votes(output, dtype, labels, votes_by_label)
                 : compare("the output", output, dtype, expected);
      },
      [&](void* output, const TfrThreads* pool) {
        const TfrResizeBuffers buffers{on_host(data), on_host(parameters), output, nullptr};
        return tfr_cpu_run_resize(&p, &buffers, pool);
      },
      [&, scratch = Bytes(tfr_cuda_resize_scratch_bytes(&p), 0x55)](void* output,
                                                                    OnGpu& gpu) mutable {
        const TfrResizeBuffers buffers{gpu.place(data, one_in(5) * bytes_of(p.dtype)),
                                       gpu.place(parameters), output, gpu.place(scratch)};
        return tfr_cuda_run_resize(&p, &buffers, nullptr);
      });
}

void check_prefilter() {
  TfrPrefilterProblem p{pick({kTfrFloat32, kTfrFloat64}),
                        between(2, 5),
                        pick({kTfrWrap, kTfrMirror, kTfrReflect}),
                        one_in(2),
                        one_in(20) ? 0 : between(1, 3),
                        0,
                        pick({0, 1, 1, 1, 2, 3, 3, 16, 70})};
  p.size = between(0, pick({3, 40, p.inner > 3 ? 40 : 600}));
  Bytes data =
      make_array(p.dtype, p.outer * p.size * p.inner, [](int64_t) { return uniform(-1, 1); });
  kernel_uses_double = p.dtype == kTfrFloat64;
  current_case = "the prefilter: " + name_of(p.dtype) + ", size " + std::to_string(p.size) + ", " +
                 name_of(p.fill_mode) + (p.transposed ? ", transposed" : "");
  const Expected expected = expected_from(
      multiply(image_of(data, p.dtype, [](long double x, size_t) { return x; }),
               kernel_uses_double ? prefilter_matrix<double>(p) : prefilter_matrix<float>(p),
               p.size, p.size, p.inner, p.transposed));
  check_devices(
      expected.size(), p.dtype, true, true,
      [&](const Bytes& output) { compare("the output", output, p.dtype, expected); },
      [&](void* output, const TfrThreads* pool) {
        return tfr_cpu_run_prefilter(&p, on_host(data), output, pool);
      },
      [&](void* output, OnGpu& gpu) {
        return tfr_cuda_run_prefilter(&p, gpu.place(data), output, nullptr);
      });
}

// Checks the sparse op with a malformed matrix, such as a caller of the raw op may pass.
void check_axis() {
  const TfrAxisProblem p{
      kTfrFloat32,   one_in(3),     between(0, 20), between(0, 9), pick({0, 1, 3, 7, 150}),
      between(0, 9), between(0, 30)};
  const auto whole = [](int low, int high) { return [=](int64_t) { return between(low, high); }; };
  Bytes data = make_array(kTfrFloat32, p.outer * p.columns * p.inner, whole(-9, 9));
  Bytes upstream = make_array(kTfrFloat32, p.outer * p.rows * p.inner, whole(-9, 9));
  Bytes starts = make_array(kTfrInt32, p.rows + 1, whole(-3, p.entries + 3));
  Bytes columns = make_array(kTfrInt32, p.entries, whole(-2, p.columns + 1));
  Bytes weights = make_array(kTfrFloat32, p.entries, whole(-2, 2));
  const auto blank = [&] {
    return Bytes(p.products ? weights.size() : upstream.size(), char(between(1, 99)));
  };
  const auto run = [&](auto kernel, auto place, Bytes& output) {
    const TfrAxisBuffers buffers{place(data),
                                 static_cast<int32_t*>(place(starts)),
                                 static_cast<int32_t*>(place(columns)),
                                 place(weights),
                                 place(upstream),
                                 place(output)};
    if (const char* error = kernel(&p, &buffers, nullptr)) fail(error);
  };
  current_case = "a sparse matrix along an axis";
  Bytes expected = blank();
  run(tfr_cpu_run_axis, on_host, expected);
  for_each_instruction_set([&] {
    Bytes output = blank();
    run(tfr_cpu_run_axis, on_host, output);
    if (output != expected) fail("the instruction sets disagree");
  });
}

}  // namespace tfr
