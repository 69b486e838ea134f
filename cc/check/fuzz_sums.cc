// Fuzzes the sums of samples. They must agree with the general path's plain samples, in double, at
// every point that their arrangement stands for.
#include "cc/check/fuzz.h"
#include "cc/core/sums.h"

namespace tfr {
namespace {

using Doubles = std::vector<double>;

struct Case {
  TfrSumsProblem sums{};
  TfrProblem& p = sums.sampler;
  int64_t width, rows;
  bool finite;
  std::vector<Bytes> data;
  Bytes warp, weights, queries, fill, boxes, image_index;

  int32_t integer(const Bytes& bytes, int64_t i) const { return element(bytes, kTfrInt32, i); }
  int64_t pixels(int l) const { return sums.size[l][0] * sums.size[l][1] * sums.size[l][2]; }
};

void choose_problem(Case& c) {
  TfrSumsProblem& sums = c.sums;
  TfrProblem& p = c.p;
  do {
    sums = {};
    sums.arrangement = pick({kTfrListed, kTfrListed, kTfrWindow, kTfrBins});
    const bool listed = sums.arrangement == kTfrListed, binned = sums.arrangement == kTfrBins;
    p.rank = between(1, 3), p.tiny_caches = true, p.deterministic = one_in(2);
    p.dtype = pick({kTfrFloat32, kTfrFloat32, kTfrFloat16, kTfrBfloat16, kTfrFloat64});
    p.warp_dtype = pick({kTfrFloat32, kTfrFloat32, kTfrFloat64, kTfrFloat16});
    sums.weight_dtype = one_in(3) ? kTfrFloat32 : p.dtype;
    p.interpolation = one_in(2) || p.rank == 3 ? kTfrLinear : any_of<TfrInterpolation>();
    if (!listed && (p.interpolation == kTfrNearest || p.interpolation == kTfrNearestAway))
      p.interpolation = kTfrCubic;
    p.gradient = any_of<TfrGradient>();
    p.smoothing = p.gradient == kTfrSmooth && p.rank < 3 && one_in(2) ? 0.75 : 0;
    p.indexing = any_of<TfrIndexing>(), p.coordinates = listed && one_in(3) ? kTfrUnit : kTfrPixels;
    p.cuts_off = sums.arrangement != kTfrWindow && one_in(3), p.cutoff = between(0, 2) / 2.0;
    p.batch = one_in(30) ? 0 : between(1, 3), p.images = one_in(3) ? 1 : p.batch;
    sums.levels = sums.arrangement == kTfrWindow ? 1 : between(1, 3);
    sums.groups = listed ? between(1, 3) : 1, sums.radius = between(0, 6 / p.rank);
    c.width = pick({0, 1, 2, 3, 4, 8, 13, 16, 32, 37, p.rank < 3 ? 150 : 5});
    p.channels = c.width * sums.groups;
    p.fills = listed ? pick<int64_t>({0, 0, 1, p.channels}) : 0;
    p.points = 1, sums.row_points = listed ? sums.levels * pick({0, 1, 1, 3, 4, 21}) : !binned;
    for (int a = 0; a < 3; ++a) {
      p.fill_mode[a] = a < p.rank && one_in(2) ? any_of<TfrFillMode>() : kTfrConstant;
      p.points *= p.grid[a] = a < (binned ? p.rank : 1) ? between(!one_in(20), binned ? 3 : 20) : 1;
      if (sums.arrangement == kTfrWindow && a < p.rank) sums.row_points *= 2 * sums.radius + 1;
      // Powers of two keep the normalised coordinates exact.
      for (int l = 0; l < sums.levels; ++l)
        sums.size[l][a] = a >= p.rank                 ? 1
                          : p.coordinates == kTfrUnit ? 1 << between(0, 3)
                                                      : between(!one_in(30), 9);
    }
    // Long sums, and pixels with many terms.
    if (listed && one_in(15)) {
      p.points = p.grid[0] = 1, sums.row_points = 2500 * sums.levels;
      c.width = 2, p.channels = c.width * sums.groups, p.fills = 0;
    }
    sums.to_data = one_in(2), sums.to_warp = one_in(2), sums.to_queries = one_in(2);
    sums.to_weights = !binned && one_in(2);
  } while (tfr_check_sums(&sums));
  c.rows = p.batch * p.points * sums.groups;
}

// Coordinates are multiples of 1/8, which every dtype holds, so many lie on pixel centres.
void choose_arrays(Case& c) {
  const TfrSumsProblem& sums = c.sums;
  TfrProblem& p = c.p;
  const bool binned = sums.arrangement == kTfrBins;
  bool off_centre = one_in(3);
  c.finite = !one_in(4);
  // On a centre, Lanczos's last slope is zero up to rounding, and may or may not stop a NaN.
  off_centre |= !c.finite && (p.interpolation == kTfrLanczos3 || p.interpolation == kTfrLanczos5);
  if (binned || one_in(4)) {
    p.images = between(1, 3);
    c.image_index =
        make_array(kTfrInt32, p.batch, [&](int64_t) { return between(0, p.images - 1); });
  }
  const auto noise = [](int64_t) { return one_in(9) ? 0 : uniform(-1, 1); };
  for (int l = 0; l < sums.levels; ++l) {
    c.data.push_back(make_array(p.dtype, p.images * c.pixels(l) * p.channels, [&](int64_t i) {
      return !c.finite && one_in(90) ? pick<double>({NAN, INFINITY}) : uniform(-1, 1);
    }));
  }
  c.weights = make_array(sums.weight_dtype, c.rows * sums.row_points, noise);
  c.queries = make_array(p.dtype, c.rows * c.width, noise);
  c.fill = make_array(p.dtype, p.fills, noise);
  const int64_t points = binned                           ? 2 * p.batch
                         : sums.arrangement == kTfrListed ? c.rows * sums.row_points
                                                          : c.rows;
  c.boxes = make_array(kTfrInt32, binned ? p.batch * (p.rank + 1) : 0, [&](int64_t i) {
    return i % (p.rank + 1) ? pick({0, 1, 2, 2, 3, 4, p.rank < 3 ? 20 : 1})
                            : between(0, sums.levels - 1);
  });
  c.warp = make_array(p.warp_dtype, points * p.rank, [&](int64_t i) -> double {
    if (one_in(60)) return pick<double>({NAN, INFINITY, -INFINITY});
    if (sums.arrangement == kTfrListed && p.coordinates == kTfrPixels && one_in(60))
      return pick({-1e20, 3e9});
    if (binned && i / p.rank % 2) {
      const int component = i % p.rank,
                axis = p.indexing == kTfrIj ? p.rank - 1 - component : component;
      return between(-2, 4) / 4.0 * p.grid[axis] *
             c.integer(c.boxes, i / (2 * p.rank) * (p.rank + 1) + 1 + component);
    }
    const double x = (between(-16, 72) | off_centre) / 8.0;
    return p.coordinates == kTfrUnit ? x / 8 : x;
  });
}

// Indexed as the op's outputs are: the levels, the warp, the weights and the queries.
template <class T>
using Results = std::vector<T>;

struct Term {
  int level;
  double x[3], weight;
  int64_t entry;  // of the warp
  double by_extent[3];
};

std::vector<Term> terms_of(const Case& c, int64_t row) {
  const TfrSumsProblem& sums = c.sums;
  const TfrProblem& p = c.p;
  const auto warp = [&](int64_t i) { return element(c.warp, p.warp_dtype, i); };
  const int64_t n = row / p.points;
  int64_t count = sums.arrangement == kTfrBins ? 1 : sums.row_points;
  const auto along = [&](int component) {
    return c.integer(c.boxes, n * (p.rank + 1) + 1 + component);
  };
  for (int k = 0; sums.arrangement == kTfrBins && k < p.rank; ++k) count *= along(k);
  std::vector<Term> terms(count);
  for (int64_t k = 0; k < count; ++k) {
    Term& t = terms[k];
    if (sums.arrangement == kTfrBins) {
      t = {c.integer(c.boxes, n * (p.rank + 1)), {}, 1.0 / count, 2 * n * p.rank};
    } else {
      const bool listed = sums.arrangement == kTfrListed;
      t = {int(k / (count / sums.levels)),
           {},
           element(c.weights, sums.weight_dtype, row * count + k),
           (listed ? row * count + k : row) * p.rank};
    }
    for (int64_t a = 0, rest = k, bin = row % p.points; a < p.rank; bin /= p.grid[a++]) {
      const int i = p.indexing == kTfrIj ? p.rank - 1 - a : a, side = 2 * sums.radius + 1;
      t.x[i] = warp(t.entry + i);
      if (sums.arrangement == kTfrWindow) t.x[i] += rest % side - sums.radius, rest /= side;
      if (sums.arrangement != kTfrBins) continue;
      const double index = bin % p.grid[a] * along(i) + rest % along(i) + 0.5,
                   total = p.grid[a] * along(i);
      t.x[i] += index * warp(t.entry + p.rank + i) / total, t.by_extent[i] = index / total;
      rest /= along(i);
    }
  }
  return terms;
}

Doubles widened(const Bytes& bytes, TfrDtype dtype) {
  Doubles values(bytes.size() / bytes_of(dtype));
  for (size_t i = 0; i < values.size(); ++i) values[i] = element(bytes, dtype, i);
  return values;
}

// One plain call per row and level, with the other groups' upstream gradient zero.
Results<Doubles> expected_of(const Case& c) {
  const TfrSumsProblem& sums = c.sums;
  const TfrProblem& p = c.p;
  Results<Doubles> data, results;
  for (const Bytes& level : c.data)
    data.push_back(widened(level, p.dtype)), results.emplace_back(data.back().size());
  const Doubles queries = widened(c.queries, p.dtype), fill = widened(c.fill, p.dtype);
  Doubles to_warp(c.warp.size() / bytes_of(p.warp_dtype)), to_weights(c.rows * sums.row_points),
      to_queries(queries.size());
  for (int64_t row = 0; row < c.rows; ++row) {
    const int64_t n = row / (p.points * sums.groups), first = row % sums.groups * c.width;
    const int64_t image = c.image_index.size() ? c.integer(c.image_index, n) : p.images > 1 ? n : 0;
    const std::vector<Term> terms = terms_of(c, row);
    for (size_t begin = 0, end; begin < terms.size(); begin = end) {
      const int level = terms[begin].level;
      for (end = begin; end < terms.size() && terms[end].level == level;) ++end;
      TfrProblem plain = level_problem(sums, level);
      plain.dtype = plain.warp_dtype = kTfrFloat64, plain.general_only = true;
      plain.batch = plain.images = plain.warps = plain.grid[1] = plain.grid[2] = 1;
      plain.points = plain.grid[0] = end - begin;
      const int64_t elements = c.pixels(level) * p.channels;
      Doubles warp, upstream(plain.points * p.channels), samples(upstream.size()),
          slopes(plain.points * p.rank), splat(elements);
      for (size_t k = begin; k < end; ++k) {
        warp.insert(warp.end(), terms[k].x, terms[k].x + p.rank);
        for (int64_t i = 0; i < c.width; ++i)
          upstream[(k - begin) * p.channels + first + i] =
              terms[k].weight * queries[row * c.width + i];
      }
      const TfrBuffers buffers{data[level].data() + image * elements,
                               warp.data(),
                               fill.data(),
                               nullptr,
                               upstream.data(),
                               samples.data(),
                               splat.data(),
                               slopes.data()};
      for (const int32_t wanted : {+kTfrOutput, kTfrGradData | (sums.to_warp ? kTfrGradWarp : 0)}) {
        plain.results = wanted;
        if (const char* error = tfr_cpu_run(&plain, &buffers, nullptr)) fail(error);
      }
      for (int64_t i = 0; i < elements; ++i) results[level][image * elements + i] += splat[i];
      for (size_t k = begin; k < end; ++k) {
        for (int64_t i = 0; i < c.width; ++i) {
          const double sample = samples[(k - begin) * p.channels + first + i];
          to_queries[row * c.width + i] += guarded_product(terms[k].weight, sample);
          if (sums.to_weights)
            to_weights[row * sums.row_points + k] +=
                guarded_product(queries[row * c.width + i], sample);
        }
        for (int i = 0; i < p.rank; ++i) {
          const double slope = slopes[(k - begin) * p.rank + i];
          to_warp[terms[k].entry + i] += slope;
          if (sums.arrangement == kTfrBins)
            to_warp[terms[k].entry + p.rank + i] += slope * terms[k].by_extent[i];
        }
      }
    }
  }
  results.insert(results.end(), {to_warp, to_weights, to_queries});
  return results;
}

template <class Place, class Run>
Results<Bytes> checked(Case& c, const Results<Doubles>& expected, const std::string& device,
                       Place place, Run run) {
  const TfrSumsProblem& sums = c.sums;
  std::vector<TfrDtype> dtypes(sums.levels, c.p.dtype);
  dtypes.insert(dtypes.end(), {c.p.warp_dtype, sums.weight_dtype, c.p.dtype});
  std::vector<int32_t> wanted(sums.levels, sums.to_data);
  wanted.insert(wanted.end(), {sums.to_warp, sums.to_weights, sums.to_queries});
  Results<Bytes> found;
  for (size_t k = 0; k < expected.size(); ++k)
    found.emplace_back(wanted[k] * expected[k].size() * bytes_of(dtypes[k]),
                       char(between(0x51, 0x5f)));
  Bytes scratch(tfr_cuda_sums_scratch_bytes(&sums), 0x55);
  TfrSumsBuffers b{};
  for (int l = 0; l < sums.levels; ++l)
    b.data[l] = place(c.data[l], dtypes[l]), b.to_data[l] = place(found[l], dtypes[l]);
  b.warp = place(c.warp, c.p.warp_dtype), b.weights = place(c.weights, sums.weight_dtype);
  b.queries = place(c.queries, c.p.dtype), b.fill = place(c.fill, c.p.dtype),
  b.scratch = place(scratch, kTfrFloat64);
  b.image_index = static_cast<int32_t*>(place(c.image_index, kTfrInt32));
  b.boxes = static_cast<int32_t*>(place(c.boxes, kTfrInt32));
  void** outputs[] = {&b.to_warp, &b.to_weights, &b.to_queries};
  for (int k = 0; k < 3; ++k) *outputs[k] = place(found[sums.levels + k], dtypes[sums.levels + k]);
  if (const char* error = run(b)) fail(device + ": sums: " + error);

  for (size_t k = 0; k < expected.size(); ++k) {
    double largest = 1 + c.width / 16.0;
    for (const double e : expected[k])
      largest = std::isfinite(e) ? std::max(largest, fabs(e)) : largest;
    // A float64 warp's gradient is no more exact than the sums that it comes from.
    const double of_sums = (c.p.dtype == kTfrFloat64 ? 1e-12 : 1e-5) * largest;
    const double of_storage = dtypes[k] == kTfrBfloat16  ? 0x1p-8
                              : dtypes[k] == kTfrFloat16 ? 0x1p-11
                              : dtypes[k] == kTfrFloat32 ? 0x1p-24
                                                         : 0;
    for (size_t i = 0; wanted[k] && i < expected[k].size(); ++i) {
      const double a = element(found[k], dtypes[k], i), e = expected[k][i];
      if (fabs(a - e) <= of_sums + of_storage * (fabs(e) + 0x1p-13)) continue;
      // Weights that fall on one pixel are added first, and may cancel its NaN.
      if (!std::isfinite(e) && (!std::isfinite(a) || sums.arrangement != kTfrListed)) continue;
      fail(device + ": " + TfrNames<TfrArrangement>::kAll[sums.arrangement] + " sums, output " +
           std::to_string(k) + " of " + std::to_string(expected.size()) + " at " +
           std::to_string(i) + ": " + std::to_string(a) + ", not " + std::to_string(e));
    }
  }
  return found;
}

}  // namespace

void check_sums() {
  Case c;
  choose_problem(c), choose_arrays(c);
  const Results<Doubles> expected = expected_of(c);
  for (const char* isa : kInstructionSets) {
    if (tfr_cpu_select_isa(isa)) continue;
    const auto with_threads = [&](int count) {
      return checked(
          c, expected, isa, [](Bytes& bytes, TfrDtype) { return on_host(bytes); },
          [&](const TfrSumsBuffers& b) {
            return tfr_cpu_run_sums(&c.sums, &b, Pool(count).get());
          });
    };
    if (with_threads(1) != with_threads(between(2, 7)) && c.finite)
      fail(std::string(isa) + ": sums: threads changed the bits");
  }
  if (!checks_cuda() || (is_emulated() && c.rows * (c.sums.row_points + 20) * c.width > 20000))
    return;
  const bool unaligned = one_in(5);
  const auto on_gpu = [&] {
    OnGpu gpu;
    return checked(
        c, expected, "CUDA",
        [&](Bytes& bytes, TfrDtype dtype) { return gpu.place(bytes, unaligned * bytes_of(dtype)); },
        [&](const TfrSumsBuffers& b) {
          const char* error = tfr_cuda_run_sums(&c.sums, &b, nullptr);
          return gpu.fetch(), error;
        });
  };
  const Results<Bytes> first = on_gpu();
  if (c.p.deterministic && c.finite && on_gpu() != first)
    fail("CUDA: sums: a second run changed the bits");
}

}  // namespace tfr
