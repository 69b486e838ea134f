// Fuzzes the ops that work axis by axis. The resize and the prefilter must agree with matrices
// of cc/core's weights. A transpose is given the transposed matrices, which shows it to be adjoint.
#include "cc/check/fuzz.h"
#include "cc/core/missing.h"
#include "cc/core/prefilter.h"
#include "cc/core/resize.h"

namespace tfr {
namespace {

constexpr int kLabels = 4;

struct Entry {
  int64_t row, column;
  double weight;
};

// An exact result, and the sum of its terms' magnitudes, which bounds its rounding error.
struct Expected {
  std::vector<double> values, magnitudes;

  Expected(const Bytes& data, TfrDtype dtype) {
    for (size_t i = 0; i < data.size() / bytes_of(dtype); ++i)
      values.push_back(element(data, dtype, i)), magnitudes.push_back(fabs(values[i]));
  }

  // Along the middle axis of [outer, columns, inner], or if `transposed` of [outer, rows, inner].
  void multiply(const std::vector<Entry>& matrix, int64_t rows, int64_t columns, int64_t inner,
                bool transposed) {
    if (transposed) std::swap(rows, columns);
    const int64_t outer = values.empty() ? 0 : values.size() / (columns * inner);
    std::vector<double> sums(outer * rows * inner), bounds(sums.size());
    for (auto [row, column, weight] : matrix) {
      if (transposed) std::swap(row, column);
      for (int64_t k = 0; k < outer * inner; ++k) {
        const int64_t to = (k / inner * rows + row) * inner + k % inner,
                      from = (k / inner * columns + column) * inner + k % inner;
        // A weight near a zero of its kernel is no more exact than the others.
        sums[to] += weight * values[from], bounds[to] += (fabs(weight) + 0.01) * magnitudes[from];
      }
    }
    values = sums, magnitudes = bounds;
  }

  void compare(const std::string& what, const Bytes& actual, TfrDtype dtype, bool exactly) const {
    const double tolerance = exactly ? 0 : dtype == kTfrFloat64 ? 1e-13 : 1e-5;
    for (size_t i = 0; i < values.size(); ++i) {
      const double a = element(actual, dtype, i), e = values[i];
      if (std::isfinite(e) ? fabs(a - e) <= tolerance * magnitudes[i] : !std::isfinite(a)) continue;
      fail(what + " at " + std::to_string(i) + ": " + std::to_string(a) + ", not " +
           std::to_string(e));
    }
  }
};

// Has every instruction set call on_cpu(output, pool), and the GPU on_gpu(output, the GPU).
template <class Cpu, class Gpu>
void check_devices(const std::string& op, const Expected& expected, TfrDtype dtype, bool exactly,
                   bool is_small, Cpu on_cpu, Gpu on_gpu) {
  const auto checked = [&](const std::string& device, auto run) {
    Bytes output(expected.values.size() * bytes_of(dtype), char(between(0x41, 0x5f)));
    if (const char* error = run(output)) fail(device + ": " + op + ": " + error);
    expected.compare(device + ": " + op, output, dtype, exactly);
    return output;
  };
  const bool finite = std::all_of(expected.values.begin(), expected.values.end(),
                                  [](double x) { return std::isfinite(x); });
  for (const char* isa : kInstructionSets) {
    if (tfr_cpu_select_isa(isa)) continue;
    const auto with_threads = [&](int count) {
      return checked(isa,
                     [&](Bytes& output) { return on_cpu(on_host(output), Pool(count).get()); });
    };
    const Bytes alone = with_threads(1);
    if (with_threads(between(2, 7)) != alone && finite)
      fail(isa + (": " + op) + ": threads changed the bits");
  }
  if (!checks_cuda() || (is_emulated() && !is_small)) return;
  checked("CUDA", [&](Bytes& output) {
    OnGpu gpu;
    const char* error = on_gpu(gpu.place(output, one_in(5) * bytes_of(dtype)), gpu);
    gpu.fetch();
    return error;
  });
}

TfrResizeProblem random_resize() {
  TfrResizeProblem p{};
  p.rank = between(1, 3);
  p.transposed = one_in(3);
  p.dtype = p.transposed || one_in(2) ? pick({kTfrFloat32, kTfrFloat32, kTfrFloat64})
                                      : any_of<TfrDtype>();
  p.parameter_dtype = pick({kTfrFloat32, kTfrFloat64});
  p.interpolation =
      one_in(2) ? pick({kTfrNearest, kTfrLinear, kTfrCubic}) : any_of<TfrInterpolation>();
  p.profile = one_in(3) ? any_of<TfrProfile>() : kTfrOwnProfile;
  if (one_in(6)) p.interpolation = kTfrMajority;
  p.antialias = one_in(2), p.align_corners = one_in(4), p.has_parameters = one_in(3);
  p.skips_nan = one_in(3);
  p.batch = one_in(40) ? 0 : between(1, 3);
  p.channels = one_in(40) ? 0 : pick({1, 1, 2, 3, 3, 4, 5, 8, 16, 21});
  // Now and then an axis is long enough for several threads, and for several of the CPU's segments.
  const int long_axis = one_in(12) ? between(0, p.rank - 1) : -1;
  for (int a = 0; a < p.rank; ++a) {
    const int most = a == long_axis   ? 40000 / greater<int>(p.channels, 1)
                     : long_axis >= 0 ? 2
                     : p.rank == 1    ? 300
                     : p.rank == 2    ? 40
                                      : 9;
    for (int64_t* size : {&p.from[a], &p.to[a]})
      *size = between(1, one_in(5) ? lesser(most, 3) : most);
    if (one_in(8)) p.to[a] = p.from[a];
  }
  if (long_axis >= 0) p.has_parameters = false;  // a hostile scale makes its matrix dense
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
      if (const A weight = axis.weight(row, j)) matrix.push_back({i, j, weight / total});
    }
  }
  return matrix;
}

// The forward pass's, whatever the problem asks for.
template <class A>
std::vector<Entry> prefilter_matrix(const TfrPrefilterProblem& p) {
  const PrefilterPlan<A> plan = make_prefilter_plan<A>(p);
  std::vector<Entry> matrix;
  for (int64_t i = 0; i < p.size; ++i) {
    for (int k = -plan.radius; k <= plan.radius; ++k)
      matrix.push_back({i, fold<ScalarMath>(i + k, p.fill_mode, p.size, plan.period),
                        plan.weight[plan.radius + k]});
  }
  return matrix;
}

}  // namespace

void check_resize() {
  const TfrResizeProblem p = random_resize();
  const bool copies = tfr_resize_keeps_labels(&p), finite = p.dtype > kTfrFloat64 || !one_in(5);
  int64_t count = p.batch * p.channels;
  for (int a = 0; a < p.rank; ++a) count *= p.transposed ? p.to[a] : p.from[a];
  Bytes parameters = random_parameters(p),
        data = make_array(p.dtype, count, [&](int64_t) {
          if (votes(p)) return double(between(0, kLabels - 1));
          if (p.skips_nan && one_in(5)) return double(NAN);
          if (!finite && one_in(50)) return pick<double>({NAN, INFINITY, -INFINITY});
          return uniform(-1, 1) * (p.dtype > kTfrFloat64 ? 100 : 1);
        });
  int64_t taps = p.batch * p.channels;
  std::vector<Entry> matrix[3];
  for (int a = 0; a < p.rank; ++a) {
    matrix[a] =
        (needs_double(p) ? resize_matrix<double> : resize_matrix<float>)(p, a, on_host(parameters));
    taps *= matrix[a].size() + 1;
  }
  const auto resized = [&](Expected image) {
    int64_t inner = p.channels;
    for (int a = 0; a < p.rank; inner *= p.transposed ? p.from[a] : p.to[a], ++a)
      image.multiply(matrix[a], p.to[a], p.from[a], inner, p.transposed);
    return image;
  };
  Expected expected = resized({data, p.dtype});
  if (p.skips_nan && !copies) {
    const auto resized_part = [&](Part part) {
      Expected image(data, p.dtype);
      for (size_t i = 0; i < image.values.size(); ++i)
        image.magnitudes[i] = fabs(image.values[i] = part_of(image.values[i], part));
      return resized(image);
    };
    expected = resized_part(Part::kPresent);
    const Expected missing = resized_part(Part::kMissing);
    for (size_t i = 0; i < missing.values.size(); ++i) {
      double& mean = expected.values[i] = mean_of_the_rest(expected.values[i], missing.values[i]);
      expected.magnitudes[i] = 2 * (expected.magnitudes[i] + fabs(mean) * missing.magnitudes[i]);
    }
  }
  // Each label's votes are its mask, resized. Those of a near tie may go either way.
  std::vector<double> most(expected.values.size(), -1);
  for (int label = 0; votes(p) && label < kLabels; ++label) {
    Expected mask(data, p.dtype);
    for (double& value : mask.values) value = value == label;
    mask = resized(mask);
    for (size_t i = 0; i < most.size(); ++i) {
      const double lead = mask.values[i] - most[i];
      if (lead > 1e-6) expected.values[i] = label, expected.magnitudes[i] = lead < 1e-5 ? 1e20 : 0;
      most[i] = greater(most[i], mask.values[i]);
    }
  }
  check_devices(
      "resize", expected, copies || needs_double(p) ? p.dtype : kTfrFloat32, copies_pixels(p),
      taps < 400000,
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
  Expected expected(data, p.dtype);
  expected.multiply(
      p.dtype == kTfrFloat64 ? prefilter_matrix<double>(p) : prefilter_matrix<float>(p), p.size,
      p.size, p.inner, p.transposed);
  check_devices(
      "prefilter", expected, p.dtype, false, true,
      [&](void* output, const TfrThreads* pool) {
        return tfr_cpu_run_prefilter(&p, on_host(data), output, pool);
      },
      [&](void* output, OnGpu& gpu) {
        return tfr_cuda_run_prefilter(&p, gpu.place(data), output, nullptr);
      });
}

// The matrix is nonsense, as a caller of the raw op may make it.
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
  Bytes expected = blank();
  run(tfr_cpu_run_axis, on_host, expected);
  for (const char* isa : kInstructionSets) {
    if (tfr_cpu_select_isa(isa)) continue;
    Bytes output = blank();
    run(tfr_cpu_run_axis, on_host, output);
    if (output != expected) fail(std::string(isa) + ": axis");
  }
}

}  // namespace tfr
