// Runs the kernels over random shapes, options and hostile values, for the sanitizers to watch.
// Every array has its exact size. Each path must also agree with the CPU's general one.
//
//   fuzz [rounds [seed [gpu]]]
//
// With `gpu`, it fails if it cannot check CUDA.
#include "cc/check/fuzz.h"

#include "cc/core/plan.h"

namespace tfr {
namespace {

struct Case {
  TfrProblem p{};
  Bytes data, warp, fill, image_index, grad_output;
  bool finite = true;  // the data and the upstream gradient are
};

struct Results {
  Bytes output, grad_data, grad_warp;
  bool operator==(const Results& other) const {
    return output == other.output && grad_data == other.grad_data && grad_warp == other.grad_warp;
  }
};

TfrDtype output_dtype(const TfrProblem& p) { return p.widens ? kTfrFloat32 : p.dtype; }

bool is_normalised(const TfrProblem& p) {
  return p.coordinates != kTfrPixels && p.coordinates != kTfrFlow;
}

TfrProblem random_problem() {
  TfrProblem p{};
  const bool common = one_in(2);  // and so likely to take the unrolled code
  p.rank = between(common ? 2 : 1, 3);
  p.dtype = common ? pick({kTfrFloat16, kTfrBfloat16, kTfrFloat32, kTfrFloat32, kTfrFloat64,
                           kTfrFloat64, kTfrUint8, kTfrInt16, kTfrUint16})
                   : any_of<TfrDtype>();
  p.warp_dtype = common && p.dtype != kTfrFloat64 ? kTfrFloat32 : TfrDtype(between(0, kTfrFloat64));
  p.source = one_in(3) ? TfrSource(between(kTfrAffine, kTfrProjective)) : kTfrPoints;
  p.interpolation =
      common ? pick({kTfrLinear, kTfrLinear, kTfrLinear, kTfrCubic, kTfrBspline, kTfrNearest})
             : any_of<TfrInterpolation>();
  if (one_in(12)) p.interpolation = kTfrMajority;
  p.gradient = common ? pick({kTfrSymmetric, kTfrRight}) : any_of<TfrGradient>();
  p.coordinates = one_in(2) ? kTfrPixels : any_of<TfrCoordinates>();
  if (p.source != kTfrPoints && p.coordinates == kTfrFlow) p.coordinates = kTfrPixels;
  p.indexing = any_of<TfrIndexing>();
  p.reflect_ties = one_in(2);
  // Off the points' lattice where paths may round a coordinate differently.
  p.cuts_off = one_in(4), p.cutoff = pick({0.0, 0.5, 1.0, 2.75}) + is_normalised(p) * 0.003;
  p.smoothing = p.gradient == kTfrSmooth && one_in(2) ? uniform(0, p.rank == 1 ? 8 : 1.5) : 0;
  p.results = p.dtype > kTfrFloat64 ? 1 : pick({1, 1, 2, 4, 6, 6});
  p.widens = p.results == kTfrOutput && one_in(8);
  p.deterministic = one_in(3), p.tiny_caches = one_in(2);
  p.channels = one_in(40) ? 0 : pick({1, 1, 1, 2, 3, 3, 4, 5, 8, 16, 16, 21, 32, 36});
  p.fills = pick<int64_t>({0, 0, 1, p.channels % 2 ? 1 : 2, p.channels});
  p.batch = one_in(40) ? 0 : between(1, 3);
  p.images = one_in(3) ? 1 : p.batch;
  p.warps = one_in(4) ? 1 : p.batch;
  if (one_in(6)) p.images = p.batch = p.warps * between(2, 4);
  p.points = 1;
  const bool large = common && one_in(8);  // enough for several threads
  const bool mixed_modes = one_in(3);
  for (int a = 0; a < 3; ++a) {
    const int most = p.rank == 3 ? (large ? 20 : 7) : large ? 100 : 24;
    p.fill_mode[a] = a == 0 || mixed_modes ? any_of<TfrFillMode>() : p.fill_mode[0];
    p.size[a] =
        a < p.rank ? between(one_in(30) && p.fill_mode[a] == kTfrConstant ? 0 : 1, most) : 1;
    p.grid[a] =
        p.coordinates == kTfrFlow || a >= p.rank || one_in(2) ? p.size[a] : between(0, most);
    p.points *= p.grid[a];
    if (a < p.rank && !common && p.dtype <= kTfrFloat64 && one_in(5)) p.order[a] = 1;
  }
  const Filter<float>& filter = filter_for<float>(p.interpolation);
  if (one_in(6) && !large && p.gradient != kTfrSmooth && (p.rank < 3 || filter.taps == 2)) {
    p.antialias = true;
    p.order[0] = p.order[1] = p.order[2] = 0;
    if (p.rank == 3)
      p.channels = std::min<int64_t>(p.channels, 3), p.fills = std::min<int64_t>(p.fills, 1);
  } else if (!filter.interpolating && one_in(2)) {
    p.margin = between(1, 3);
    for (int a = 0; a < p.rank; ++a) p.size[a] += 2 * margin_of(p, a);
  }
  const bool votes = p.interpolation == kTfrMajority;
  p.skips_nan = !votes && p.dtype <= kTfrFloat64 && !p.antialias && !p.margin && one_in(6);
  if (votes || p.skips_nan) {
    p.results = kTfrOutput, p.widens = p.order[0] = p.order[1] = p.order[2] = 0;
    // These jump, so every path must find the same coordinates.
    if (is_normalised(p)) p.coordinates = kTfrPixels;
  }
  return p;
}

Bytes random_warp(const TfrProblem& p) {
  // Under `antialias` a rough warp has the largest footprints, which take long in 3-D.
  const bool gentle = p.antialias && p.rank == 3;
  const bool hostile = !gentle && one_in(3), coherent = gentle || one_in(2), on_centres = one_in(5);
  return make_array(p.warp_dtype, p.warps * p.points * p.rank, [&](int64_t i) {
    if (hostile && one_in(20)) {
      // Paths may round a normalised coordinate's map differently, which shows when it is large.
      if (is_normalised(p)) return pick<double>({NAN, INFINITY, -INFINITY, 0x1p100, -0x1p100});
      return pick<double>(
                 {NAN, INFINITY, 1e30, 0x1p31, 0x1p30, 0x1p22, 0x1p22 - 0.5, 1e-40, 1e300}) *
             pick({-1, 1});
    }
    const int a = p.indexing == kTfrIj ? p.rank - 1 - i % p.rank : i % p.rank;
    const int64_t stride = (a > 0 ? p.grid[0] : 1) * (a > 1 ? p.grid[1] : 1);
    const int64_t own = i / p.rank / stride % p.grid[a];
    // On a lattice, so that no path's rounding puts a point on the other side of a kink.
    double x = on_centres || one_in(2) ? between(-6, 6) / 2.0 : between(-192, 192) / 64.0;
    // A stretched kernel has its kinks off that lattice, and no point should lie on one.
    if (p.antialias) x = x / (gentle ? 4 : 1) + uniform(0, 0.2);
    if (p.coordinates == kTfrPixels) return x + (coherent ? own : between(-6, p.size[a] + 6));
    if (p.coordinates == kTfrFlow)
      return x + (coherent ? 0 : between(-9, 9) * (1 + p.size[a] / 16));
    return p.coordinates >= kTfrUnit ? x / 4 + 0.5 : x / 2;
  });
}

// In pixels every path finds the same coordinates, bit for bit. Normalised ones differ by rounding,
// so they stay away from ties and from the horizon, as do gradients, which it would magnify.
Bytes random_matrices(const TfrProblem& p) {
  const int columns = p.rank + 1, rows = p.rank + (p.source != kTfrAffine);
  const bool exact = !is_normalised(p),
             wild = exact && p.results == kTfrOutput && !(p.antialias && p.rank == 3) && one_in(2);
  const bool on_lattice = exact && !p.antialias && one_in(3);
  return make_array(p.warp_dtype, p.warps * rows * columns, [&](int64_t i) {
    const int row = i / columns % rows, column = i % columns;
    if (wild && one_in(30)) return pick<double>({NAN, INFINITY, -INFINITY, 1e30, -1e9});
    if (row == p.rank && !wild) return column == p.rank ? 1 : uniform(0, exact ? 0.01 : 0.1);
    if (on_lattice) return between(-2, 2) / 2.0;
    return (row == column) + uniform(-0.6, 0.6) * (exact && column == p.rank ? 9 : 1);
  });
}

Case random_case() {
  Case c{random_problem(), {}, {}, {}, {}, {}};
  TfrProblem& p = c.p;
  // Half-precision entries have few bits, and would put points on ties and kinks.
  if (((p.source != kTfrPoints && is_normalised(p)) || p.antialias) && is_half(p.warp_dtype))
    p.warp_dtype = kTfrFloat32;
  if (one_in(5) && p.batch > 0) {
    p.images = between(1, 4);
    c.image_index =
        make_array(kTfrInt32, p.batch, [&](int64_t) { return between(0, p.images - 1); });
  }
  c.finite = p.dtype > kTfrFloat64 || !one_in(5);
  const auto value = [&](int64_t) {
    if (p.interpolation == kTfrMajority) return random_label();
    if (p.skips_nan && one_in(5)) return double(NAN);
    if (!c.finite && one_in(30)) return pick<double>({NAN, INFINITY, -INFINITY});
    return uniform(-1, 1) * (p.dtype > kTfrFloat64 ? 100 : 1);
  };
  c.data = make_array(p.dtype, p.images * p.size[0] * p.size[1] * p.size[2] * p.channels, value);
  c.grad_output = make_array(p.dtype, p.batch * p.points * p.channels, value);
  c.fill = make_array(output_dtype(p), p.fills, value);
  c.warp = p.source == kTfrPoints ? random_warp(p) : random_matrices(p);
  return c;
}

// Stale memory shows as a disagreement, since each run's results start with other bytes.
Results blank_results(const TfrProblem& p, const Case& c) {
  const char junk = char(between(0x41, 0x5f));
  return {Bytes(p.results & kTfrOutput ? p.batch * p.points * p.channels * bytes_of(output_dtype(p))
                                       : 0,
                junk),
          Bytes(p.results & kTfrGradData ? c.data.size() : 0, junk),
          Bytes(p.results & kTfrGradWarp ? c.warp.size() : 0, junk)};
}

template <class Place>
TfrBuffers buffers_of(Case& c, Results& r, Bytes& scratch, Place place) {
  return {place(c.data),        place(c.warp),
          place(c.fill),        static_cast<int32_t*>(place(c.image_index)),
          place(c.grad_output), place(r.output),
          place(r.grad_data),   place(r.grad_warp),
          place(scratch)};
}

[[noreturn]] void fail_on(const TfrProblem& p, const std::string& what) {
  std::printf(
      "seed %d: %s\nresults %d, rank %d, dtypes %d and %d, source %d, interpolation %d, fill modes "
      "%d %d %d, "
      "gradient %d, coordinates %d, channels %d, warps %d of %d, antialias %d\n",
      current_seed, what.c_str(), p.results, p.rank, p.dtype, p.warp_dtype, p.source,
      p.interpolation, p.fill_mode[0], p.fill_mode[1], p.fill_mode[2], p.gradient, p.coordinates,
      int(p.channels), int(p.warps), int(p.batch), p.antialias);
  std::exit(1);
}

Results run_on_cpu(Case& c, bool general_only, int threads) {
  TfrProblem p = c.p;
  p.general_only = general_only;
  Results results = blank_results(p, c);
  Bytes no_scratch;
  const TfrBuffers buffers = buffers_of(c, results, no_scratch, on_host);
  if (const char* error = tfr_cpu_run(&p, &buffers, Pool(threads).get())) fail_on(p, error);
  return results;
}

// With `general_only`, indices have 64 bits.
Results run_on_gpu(Case& c, bool general_only, bool unaligned) {
  TfrProblem p = c.p;
  p.general_only = general_only;
  Results results = blank_results(p, c);
  Bytes scratch(tfr_cuda_scratch_bytes(&p), 0x55);
  OnGpu gpu;
  const TfrBuffers buffers = buffers_of(c, results, scratch, [&](Bytes& bytes) {
    const bool of_warp = &bytes == &c.warp || &bytes == &results.grad_warp;
    const bool of_words = &bytes == &scratch || &bytes == &c.image_index;
    const bool widened = p.widens && (&bytes == &c.fill || &bytes == &results.output);
    const TfrDtype dtype = of_warp ? p.warp_dtype : widened ? kTfrFloat32 : p.dtype;
    return gpu.place(bytes, unaligned * (of_words ? 8 : bytes_of(dtype)));
  });
  if (const char* error = tfr_cuda_run(&p, &buffers, nullptr)) fail_on(p, error);
  gpu.fetch();
  return results;
}

void compare(const Case& c, const std::string& what, const Bytes& actual, const Bytes& expected,
             TfrDtype dtype, double unit) {
  const size_t count = actual.size() / bytes_of(dtype);
  for (size_t i = 0; i < count; ++i) {
    if (const double e = element(expected, dtype, i); std::isfinite(e))
      unit = std::max(unit, fabs(e));
  }
  const bool folds = std::any_of(c.p.fill_mode, c.p.fill_mode + c.p.rank,
                                 [](TfrFillMode mode) { return mode != kTfrConstant; });
  const double summing = sums_in_double(c.p.dtype) && dtype != kTfrFloat32 ? 1e-12 : 3e-5;
  const bool votes = c.p.interpolation == kTfrMajority;
  if (votes && actual != expected) fail_on(c.p, what + ": another label won");
  const double tolerance = dtype > kTfrFloat64 ? 1 : unit * (is_half(dtype) ? 0x1p-7 : summing);
  for (size_t i = 0; i < count; ++i) {
    const double a = element(actual, dtype, i), e = element(expected, dtype, i);
    // Taps that fold onto one pixel may cancel before they meet its NaN, or after.
    const bool excused = !c.finite && !std::isfinite(e) && (!std::isfinite(a) || folds);
    if (a == e || (a != a && e != e) || fabs(a - e) <= tolerance || excused) continue;
    fail_on(c.p, what + " at " + std::to_string(i) + ": " + std::to_string(a) + ", not " +
                     std::to_string(e));
  }
}

void compare(const Case& c, const std::string& path, const Results& actual,
             const Results& expected) {
  double slope = 1;  // the chain rule's factor
  const double extent = is_normalised(c.p) ? 1 + std::max({c.p.size[0], c.p.size[1], c.p.size[2]}) /
                                                     (c.p.coordinates >= kTfrUnit ? 1.0 : 2.0)
                                           : 1;
  for (int a = 0; a < 3; ++a) slope *= c.p.order[a] ? extent : 1;
  compare(c, path + ": output", actual.output, expected.output, output_dtype(c.p), slope);
  compare(c, path + ": grad_data", actual.grad_data, expected.grad_data, c.p.dtype,
          slope * sqrt(1 + c.p.points / 64.0));
  // A matrix's gradient sums every point's, times its place in the grid.
  const double terms = c.p.source == kTfrPoints ? 1 : 1.0 + c.p.points;
  compare(c, path + ": grad_warp", actual.grad_warp, expected.grad_warp, c.p.warp_dtype,
          slope * extent * terms);
}

// At a kernel's very end, one path may round a weight to zero and another not. A NaN
// upstream then reaches one more pixel. The same path shows, on finite numbers, that this is so.
void excuse_rounded_zeros(const Case& c, Results& found, const Results& expected) {
  const bool rounds_alike = !c.p.antialias && !is_normalised(c.p);
  if (c.finite || rounds_alike || found.grad_data.empty()) return;
  const size_t bytes = bytes_of(c.p.dtype);
  const auto state = generator;
  Case marked = c;
  marked.grad_output = make_array(c.p.dtype, c.grad_output.size() / bytes, [&](int64_t i) {
    return double(!std::isfinite(element(c.grad_output, c.p.dtype, i)));
  });
  const Bytes weights = run_on_cpu(marked, false, 1).grad_data;
  generator = state;
  for (size_t i = 0; i < weights.size() / bytes; ++i) {
    if (const double w = element(weights, c.p.dtype, i); w != 0 && fabs(w) < 1e-7)
      memcpy(&found.grad_data[i * bytes], &expected.grad_data[i * bytes], bytes);
  }
}

void check_sampler() {
  Case c = random_case();
  const Results expected = run_on_cpu(c, true, 2);
  for (const char* isa : kInstructionSets) {
    if (tfr_cpu_select_isa(isa)) continue;
    Results alone = run_on_cpu(c, false, 1);
    excuse_rounded_zeros(c, alone, expected);
    compare(c, isa, alone, expected);
    if (c.finite && !c.p.skips_nan && !(run_on_cpu(c, false, between(2, 7)) == alone))
      fail_on(c.p, std::string(isa) + ": threads changed the bits");
  }
  if (!checks_cuda()) return;
  const int64_t limit = c.p.antialias ? 1024 : 4096;  // the emulation is slow
  if (is_emulated() && c.p.batch * c.p.points * c.p.channels > limit) return;
  const bool general_only = one_in(5), unaligned = one_in(5);
  const Results first = run_on_gpu(c, general_only, unaligned);
  compare(c, "CUDA", first, expected);
  if (c.p.deterministic && c.finite && !(run_on_gpu(c, general_only, unaligned) == first))
    fail_on(c.p, "CUDA: a second run changed the bits");
}

}  // namespace
}  // namespace tfr

int main(int count, char** arguments) {
  const int rounds = count > 1 ? std::atoi(arguments[1]) : 300,
            seed = count > 2 ? std::atoi(arguments[2]) : 0;
  if (count > 3 && !tfr::checks_cuda()) tfr::fail(tfr_cuda_obstacle(0));
  std::string devices;
  for (const char* isa : tfr::kInstructionSets)
    devices += tfr_cpu_select_isa(isa) ? "" : std::string(" ") + isa;
  if (devices.empty()) tfr::fail("this machine does not support that instruction set");
  for (int round = 0; round < rounds; ++round) {
    if (round % 100 == 0) std::printf("round %d of %d\n", round, rounds), std::fflush(stdout);
    tfr::generator.seed(tfr::current_seed = seed + round);
    tfr::check_sampler();
    tfr::check_sums();
    if (round % 8 == 0) tfr::check_axis();
    if (round % 4 == 1) tfr::check_prefilter();
    if (round % 2 == 0) tfr::check_resize();
  }
  const int32_t routes = tfr_cpu_take_routes();
  const int32_t absent = devices == " baseline" ? kTfrUnrolled : 0;
  if (rounds >= 150 && (routes | absent) != 2 * kTfrStretched - 1)
    tfr::fail("some route was never taken; those taken were " + std::to_string(routes));
  std::printf("%d rounds agree:%s%s\n", rounds, devices.c_str(), tfr::checks_cuda() ? " cuda" : "");
}
