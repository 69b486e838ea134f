// Fuzzes the sampler and its gradients. Each case draws a problem and its arrays, and runs them on
// the general path, under each instruction set and on the GPU. Every path must agree with
// reference.h, and the number of threads must not change the result.
#include <array>
#include <utility>

#include "cc/check/reference.h"
#include "cc/core/plan.h"

namespace tfr {
namespace {

struct Case : SamplerCase {
  bool finite = true;  // whether the data and the upstream gradient are all finite
};

struct Results {
  Bytes output, grad_data, grad_warp;
  bool operator==(const Results& other) const {
    return output == other.output && grad_data == other.grad_data && grad_warp == other.grad_warp;
  }
};

bool is_normalised(const TfrProblem& p) {
  return p.coordinates != kTfrPixels && p.coordinates != kTfrFlow;
}

TfrProblem random_problem() {
  TfrProblem p{};
  const bool common = one_in(2);  // common options are likely to take the unrolled code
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
  // Code paths may round a normalised coordinate differently, and so disagree about a point exactly
  // on the cutoff. The random points are multiples of a power of two, so adding 0.003 moves the
  // cutoff away from them.
  p.cuts_off = one_in(4), p.cutoff = pick({0.0, 0.5, 1.0, 2.75}) + is_normalised(p) * 0.003;
  p.smoothing = p.gradient == kTfrSmooth && one_in(2) ? uniform(0, p.rank == 1 ? 8 : 1.5) : 0;
  p.results = p.dtype > kTfrFloat64 ? 1 : pick({1, 1, 2, 4, 6, 6});
  p.output_dtype = one_in(2) ? kTfrFloat32 : any_of<TfrDtype>();
  p.converts = p.results == kTfrOutput && p.output_dtype != p.dtype && one_in(6);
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
  // Weights of both signs can cancel, and then a `min_valid` of zero leaves the error unbounded.
  p.min_valid = pick({0.5, 0.5, filter.taps == 2 ? 0.0 : 0.1, 0.8, 1.0});
  if (votes || p.skips_nan) {
    p.results = kTfrOutput, p.converts = p.order[0] = p.order[1] = p.order[2] = 0;
    // `majority` and `skip_nan` are discontinuous, so every path must compute identical
    // coordinates.
    if (is_normalised(p)) p.coordinates = kTfrPixels;
  }
  return p;
}

// Returns a problem with no rare options. As `number` counts up, the problems go through every
// combination of a dtype, a rank, 1 to 4 channels and one of `interpolations`, and then repeat with
// another fill mode.
TfrProblem everyday_problem(int64_t number, const std::vector<TfrInterpolation>& interpolations) {
  const auto next_digit = [&](int base) {
    return int(std::exchange(number, number / base) % base);
  };
  TfrProblem p{};
  p.dtype = TfrDtype(next_digit(TfrNames<TfrDtype>::kCount));
  p.channels = 1 + next_digit(4), p.rank = 1 + next_digit(3);
  p.interpolation = interpolations[next_digit(interpolations.size())];
  const int64_t mode = number + p.dtype + p.channels + p.rank + p.interpolation;
  std::fill_n(p.fill_mode, 3, TfrFillMode(mode % TfrNames<TfrFillMode>::kCount));
  p.warp_dtype = one_in(6) ? kTfrFloat64 : kTfrFloat32;
  p.source = pick({kTfrPoints, kTfrPoints, kTfrAffine, kTfrAffine, kTfrProjective});
  p.coordinates = p.source == kTfrPoints && one_in(4) ? kTfrFlow : kTfrPixels;
  p.indexing = pick({kTfrXy, kTfrIj});
  const bool votes = p.interpolation == kTfrMajority;
  p.results = p.dtype > kTfrFloat64 || votes ? 1 : pick({1, 1, 1, 2, 4, 6, 6});
  p.output_dtype = one_in(2) ? kTfrFloat32 : any_of<TfrDtype>();
  p.converts = p.results == kTfrOutput && !votes && p.output_dtype != p.dtype && one_in(8);
  p.tiny_caches = one_in(3);
  p.fills = pick<int64_t>({0, 1, p.channels});
  p.batch = p.images = p.warps = pick({1, 1, 2});
  const int taps = filter_for<float>(p.interpolation).taps;
  // Limit the number of points, because the reference's time grows with taps times channels.
  int64_t most_points = 150000 / (p.batch * p.channels * int64_t(pow(taps, p.rank))) + 20;
  most_points = std::min<int64_t>(most_points, 1500), p.points = 1;
  const bool has_long_rows = p.rank == 1 || (p.rank == 2 && one_in(3));
  for (int a = 0; a < 3; ++a) {
    const int most = a == 0 && has_long_rows ? 700 : p.rank == 3 ? (a ? 8 : 40) : 60;
    p.size[a] = a < p.rank ? taps + between(1, has_long_rows && a ? 8 : most) : 1;
    p.grid[a] = a >= p.rank || one_in(2) ? p.size[a] : between(1, most);
    p.points *= p.grid[a] = std::min(p.grid[a], most_points / p.points);
  }
  return p;
}

// Returns the rows of an affine matrix from the grid to pixels, x first, with the translation in
// the last column. The matrix maps the grid onto the middle of the image, or a little beyond the
// image. It may also shear the grid, or only translate it.
std::array<std::array<double, 4>, 3> gentle_map(const TfrProblem& p) {
  std::array<std::array<double, 4>, 3> map{};
  const bool only_shifts = one_in(6), shears = !only_shifts && !one_in(4);
  const int margin = one_in(3) ? -3 : filter_for<float>(p.interpolation).taps;
  for (int a = 0; a < p.rank; ++a) {
    map[a][3] = (p.size[a] - 1) / 2.0 + (only_shifts ? between(-2, 2) / 4.0 : uniform(-0.4, 0.4));
    const double scale = (p.size[a] - margin) * uniform(0.6, 0.9) * (one_in(8) ? -1 : 1);
    for (int b = 0; b < p.rank; ++b) {
      const double slope = scale * (a == b ? 1 : shears * uniform(-0.1, 0.1)) / p.grid[b];
      map[a][b] = only_shifts ? a == b : slope;
      map[a][3] -= map[a][b] * (p.grid[b] - 1) / 2;
    }
  }
  return map;
}

// Returns a gentle_map for each batch element, stored as a matrix, as points or as a flow.
Bytes gentle_warp(const TfrProblem& p) {
  const auto axis_of = [&](int k) {
    return k == p.rank ? 3 : p.indexing == kTfrIj ? p.rank - 1 - k : k;
  };
  std::vector<double> entries;
  for (int64_t n = 0; n < p.warps; ++n) {
    const auto map = gentle_map(p);
    const double jitter = pick({0.0, 0.3});
    for (int row = 0; p.source != kTfrPoints && row < p.rank + (p.source != kTfrAffine); ++row) {
      for (int column = 0; column <= p.rank; ++column) {
        entries.push_back(row < p.rank      ? map[axis_of(row)][axis_of(column)]
                          : column < p.rank ? uniform(0, 0.02) / p.grid[axis_of(column)]
                                            : 1);
      }
    }
    for (int64_t i = 0; p.source == kTfrPoints && i < p.points * p.rank; ++i) {
      const int64_t point = i / p.rank, a = axis_of(i % p.rank);
      const int64_t index[] = {point % p.grid[0], point / p.grid[0] % p.grid[1],
                               point / p.grid[0] / p.grid[1]};
      double x = map[a][3] + uniform(-jitter, jitter);
      for (int b = 0; b < p.rank; ++b) x += map[a][b] * index[b];
      entries.push_back(p.coordinates == kTfrFlow ? index[a] - x : x);
    }
  }
  return make_array(p.warp_dtype, entries.size(), [&](int64_t i) { return entries[i]; });
}

Bytes random_warp(const TfrProblem& p) {
  // Under `antialias` a rough warp has the largest footprints, which are slow in 3-D.
  const bool gentle = p.antialias && p.rank == 3;
  const bool hostile = !gentle && one_in(3), coherent = gentle || one_in(2), on_centres = one_in(5);
  return make_array(p.warp_dtype, p.warps * p.points * p.rank, [&](int64_t i) {
    if (hostile && one_in(20)) {
      // Paths may round the conversion of a normalised coordinate differently, which matters if the
      // coordinate is large.
      if (is_normalised(p)) return pick<double>({NAN, INFINITY, -INFINITY, 0x1p100, -0x1p100});
      return pick<double>(
                 {NAN, INFINITY, 1e30, 0x1p31, 0x1p30, 0x1p22, 0x1p22 - 0.5, 1e-40, 1e300}) *
             pick({-1, 1});
    }
    const int a = p.indexing == kTfrIj ? p.rank - 1 - i % p.rank : i % p.rank;
    const int64_t stride = (a > 0 ? p.grid[0] : 1) * (a > 1 ? p.grid[1] : 1);
    const int64_t own = i / p.rank / stride % p.grid[a];
    // Draw multiples of 1/2 or 1/64, so that no code path's rounding moves a point across a kink of
    // the interpolation kernel.
    double x = on_centres || one_in(2) ? between(-6, 6) / 2.0 : between(-192, 192) / 64.0;
    // A stretched kernel has kinks between pixel centres too, so add a random offset to avoid
    // landing on those kinks.
    if (p.antialias) x = x / (gentle ? 4 : 1) + uniform(0, 0.2);
    if (p.coordinates == kTfrPixels) return x + (coherent ? own : between(-6, p.size[a] + 6));
    if (p.coordinates == kTfrFlow)
      return x + (coherent ? 0 : between(-9, 9) * (1 + p.size[a] / 16));
    return p.coordinates >= kTfrUnit ? x / 4 + 0.5 : x / 2;
  });
}

// Draws the matrices for a problem. In pixel units every code path computes the same coordinates,
// bit for bit. Normalised coordinates differ by rounding, so their matrices avoid points halfway
// between pixels, and points near the horizon, where a homography's divisor is zero. Cases with
// gradients avoid the horizon too, because it magnifies the gradients' errors.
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

// Draws the data, the upstream gradient and the fill value.
void draw_values(Case& c) {
  const TfrProblem& p = c.p;
  c.finite = p.dtype > kTfrFloat64 || !one_in(4);
  const int rarity = pick({30, 30, 1000});
  const RandomValues ordinary(p.dtype);
  const auto values = [&](int one_bad_in) {
    return [&, one_bad_in](int64_t) -> long double {
      if (p.interpolation == kTfrMajority) return random_label();
      if (p.skips_nan && one_in(5)) return NAN;
      if (!c.finite && one_in(one_bad_in)) return pick<double>({NAN, INFINITY, -INFINITY});
      return ordinary();
    };
  };
  const int64_t pixels = p.images * p.size[0] * p.size[1] * p.size[2];
  c.data = make_array(p.dtype, pixels * p.channels, values(rarity));
  // A loss may mask some samples with an upstream gradient of zero.
  const bool masks = one_in(3);
  c.grad_output = make_array(p.dtype, p.results == kTfrOutput ? 0 : p.batch * p.points * p.channels,
                             [&](int64_t i) { return masks && one_in(3) ? 0 : values(rarity)(i); });
  c.fill = make_array(output_dtype(p), p.fills, values(4));
}

// Fills the results with junk that differs between runs, so that an element which a kernel fails to
// write shows as a disagreement.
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

std::string describe(const TfrProblem& p) {
  const auto number = [](const char* name, int64_t x) {
    return x ? std::string(", ") + name + " " + std::to_string(x) : "";
  };
  std::string modes;
  for (int a = 0; a < p.rank; ++a) modes += " " + name_of(p.fill_mode[a]);
  return "the sampler: " + name_of(p.dtype) + " " + shape_text(p.size, p.rank) + " to " +
         shape_text(p.grid, p.rank) + number("channels", p.channels) + ", " +
         name_of(p.interpolation) + ", fill modes" + modes + ", " + name_of(p.warp_dtype) + " " +
         name_of(p.coordinates) + ", gradient " + name_of(p.gradient) + number("source", p.source) +
         number("results", p.results) + number("batch", p.batch) + number("warps", p.warps) +
         number("order", p.order[0] + p.order[1] + p.order[2]) + number("antialias", p.antialias) +
         number("skips_nan", p.skips_nan) + number("output_dtype", output_dtype(p)) +
         number("margin", p.margin) + number("cuts_off", p.cuts_off) +
         number("tiny_caches", p.tiny_caches);
}

Results run_on_cpu(Case& c, bool general_only, int threads) {
  TfrProblem p = c.p;
  p.general_only = general_only;
  Results results = blank_results(p, c);
  Bytes no_scratch;
  const TfrBuffers buffers = buffers_of(c, results, no_scratch, on_host);
  if (const char* error = tfr_cpu_run(&p, &buffers, Pool(threads).get())) fail(error);
  return results;
}

// Runs the case on the GPU, where the only effect of `general_only` is to force 64-bit indices.
Results run_on_gpu(Case& c, bool general_only, bool unaligned) {
  TfrProblem p = c.p;
  p.general_only = general_only;
  Results results = blank_results(p, c);
  Bytes scratch(tfr_cuda_scratch_bytes(&p), 0x55);
  OnGpu gpu;
  const TfrBuffers buffers = buffers_of(c, results, scratch, [&](Bytes& bytes) {
    const bool of_warp = &bytes == &c.warp || &bytes == &results.grad_warp;
    const bool of_words = &bytes == &scratch || &bytes == &c.image_index;
    const bool of_output = &bytes == &c.fill || &bytes == &results.output;
    const TfrDtype dtype = of_warp ? p.warp_dtype : of_output ? output_dtype(p) : p.dtype;
    return gpu.place(bytes, unaligned * (of_words ? 8 : bytes_of(dtype)));
  });
  if (const char* error = tfr_cuda_run(&p, &buffers, nullptr)) fail(error);
  gpu.fetch();
  return results;
}

// The typical size of each result's terms, for data and upstream gradients of size one.
struct Scales {
  double output = 1, grad_data, grad_warp;

  explicit Scales(const TfrProblem& p) {
    const double longest = std::max({p.size[0], p.size[1], p.size[2]});
    const double chain_rule =
        is_normalised(p) ? 1 + longest / (p.coordinates >= kTfrUnit ? 1 : 2) : 1;
    for (int a = 0; a < 3; ++a) output *= p.order[a] ? chain_rule : 1;
    grad_data = output * sqrt(1 + p.points / 64.0);
    // A matrix's gradient sums each point's gradient times the point's position in the grid.
    grad_warp = output * chain_rule * (p.source == kTfrPoints ? 1 : 1.0 + p.points);
  }
};

// Returns the largest error that any result may have, even if its own bound is larger.
double most_error(const Expected& expected, double scale) {
  return largest_of(expected, scale) * (kernel_uses_double ? 1e-12 : 3e-5);
}

// Returns whether `entry` of the warp's gradient has a term from a point whose gradient may or may
// not be finite, depending on rounding.
bool rounding_decides(const TfrProblem& p, const SamplerReference& reference, int64_t entry,
                      int64_t entries_per_warp) {
  const int64_t own = entry % entries_per_warp / p.rank;
  for (int64_t point = 0; point < p.points; ++point) {
    if (!reference.rounding_decides[entry / entries_per_warp * p.points + point]) continue;
    // A footprint depends on the points up to two steps away.
    int64_t steps = 0;
    for (int64_t a = 0, stride = 1; a < p.rank; stride *= p.grid[a++])
      steps += std::abs(point / stride % p.grid[a] - own / stride % p.grid[a]);
    if (p.source != kTfrPoints || steps <= 2) return true;
  }
  return false;
}

// Under `antialias` the warp's gradient passes through an eigendecomposition, for which the
// reference has no error bound. So the CPU's general path (cc/core/point.h and stretched_point.h)
// supplies the expected values, and any NaN or infinity that depends on rounding is allowed. The
// gradient subtracts the sample from each pixel, so an infinite input may give NaN or an infinity
// of either sign.
Expected antialiased_grad_warp(const Case& c, const Results& general,
                               const SamplerReference& reference) {
  const TfrProblem& p = c.p;
  Case cleaned = c;
  for (Bytes* array : {&cleaned.data, &cleaned.fill, &cleaned.grad_output}) {
    *array = make_array(p.dtype, array->size() / bytes_of(p.dtype), [&](int64_t i) {
      return std::isfinite(element(*array, p.dtype, i)) ? element(*array, p.dtype, i) : 0;
    });
  }
  const Bytes finite = c.finite ? general.grad_warp : run_on_cpu(cleaned, true, 1).grad_warp;
  Expected expected;
  const int64_t entries = finite.size() / bytes_of(p.warp_dtype);
  for (int64_t i = 0; i < entries; ++i) {
    Allowed& allowed = expected.emplace_back(double(element(finite, p.warp_dtype, i)));
    if (!std::isfinite(element(general.grad_warp, p.warp_dtype, i))) allowed.kinds = kNotFinite;
    if (!c.finite && rounding_decides(p, reference, i, entries / p.warps))
      allowed.kinds = kFinite | kNotFinite;
  }
  const double scale = Scales(p).grad_warp;
  const double error = p.warp_dtype == kTfrFloat32 ? 3e-5 * largest_of(expected, scale)
                                                   : most_error(expected, scale);
  for (Allowed& allowed : expected) allowed.error = error;
  return expected;
}

SamplerReference expected_of(const Case& c, const Results& general) {
  const TfrProblem& p = c.p;
  SamplerReference reference = reference_for(c);
  if (p.dtype > kTfrFloat64) return reference;
  const Scales scales(p);
  limit_errors(reference.output, most_error(reference.output, scales.output));
  limit_errors(reference.grad_data, most_error(reference.grad_data, scales.grad_data));
  limit_errors(reference.grad_warp, most_error(reference.grad_warp, scales.grad_warp));
  if (p.antialias && p.results & kTfrGradWarp)
    reference.grad_warp = antialiased_grad_warp(c, general, reference);
  return reference;
}

void check(Case& c, bool on_gpu_too) {
  const TfrProblem& p = c.p;
  current_case = describe(p), current_device = "the general path";
  const Results general = run_on_cpu(c, true, 2);
  // Nearly equal votes count as a tie, so rounding cannot matter, and every path must pick the same
  // label.
  const bool votes = p.interpolation == kTfrMajority;
  SamplerReference expected = votes ? SamplerReference{} : expected_of(c, general);
  const auto checked = [&](Results found) {
    if (votes && found.output != general.output) fail("another label won");
    if (!votes) compare("the output", found.output, output_dtype(p), expected.output);
    compare("the data's gradient", found.grad_data, p.dtype, expected.grad_data);
    compare("the warp's gradient", found.grad_warp, p.warp_dtype, expected.grad_warp);
    return found;
  };
  checked(general);
  for_each_instruction_set([&] {
    const Results alone = checked(run_on_cpu(c, false, 1));
    const Results threaded = run_on_cpu(c, false, between(2, 7));
    if (threaded == alone) return;
    // NaNs may differ in their sign and their payload.
    if (c.finite && !p.skips_nan) fail("threads changed the bits");
    checked(threaded);
  });
  if (!on_gpu_too || !checks_cuda()) return;
  const int64_t limit = p.antialias ? 1024 : 4096;  // the emulation is slow
  if (is_emulated() && p.batch * p.points * p.channels > limit) return;
  // The GPU's scatter sums tiles in fixed point, where each term keeps at least 18 bits.
  for (Allowed& x : expected.grad_data) x.error += kernel_uses_double ? 0 : 0x1p-18 * x.magnitude;
  const bool general_only = one_in(5), unaligned = one_in(5);
  const Results first = checked(run_on_gpu(c, general_only, unaligned));
  if (p.deterministic && c.finite && !(run_on_gpu(c, general_only, unaligned) == first))
    fail("a second run changed the bits");
}

}  // namespace

void check_sampler() {
  Case c;
  TfrProblem& p = c.p = random_problem();
  // Half-precision warps and matrices have so few bits that they would put points exactly halfway
  // between pixels, or on the kernel's kinks, where rounding decides the result.
  if (((p.source != kTfrPoints && is_normalised(p)) || p.antialias) && is_half(p.warp_dtype))
    p.warp_dtype = kTfrFloat32;
  if (one_in(5) && p.batch > 0) {
    p.images = between(1, 4);
    c.image_index =
        make_array(kTfrInt32, p.batch, [&](int64_t) { return between(0, p.images - 1); });
  }
  draw_values(c);
  c.warp = p.source == kTfrPoints ? random_warp(p) : random_matrices(p);
  check(c, true);
}

// Each seed runs four cases with any interpolation, and four with the commonest interpolations,
// which have the most specialised code. So 468 consecutive seeds cover every combination of dtype,
// rank, channel count and interpolation, and 108 seeds cover the combinations with the commonest
// interpolations.
void check_everyday_sampler() {
  std::vector<TfrInterpolation> all, commonest{kTfrNearest, kTfrLinear, kTfrCubic};
  for (int k = 0; k < TfrNames<TfrInterpolation>::kCount; ++k) all.push_back(TfrInterpolation(k));
  for (int k = 0; k < 8; ++k) {
    Case c;
    c.p = everyday_problem(int64_t{current_seed} * 4 + k / 2, k % 2 ? all : commonest);
    draw_values(c);
    c.warp = gentle_warp(c.p);
    check(c, !is_emulated() || one_in(16));
  }
}

}  // namespace tfr
