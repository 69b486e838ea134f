// Fuzzes the sums of samples. The reference expands windows and bins into explicit points, and sums
// the taps that reference.h gives for each point. The kernels must agree with those sums.
#include <map>

#include "cc/check/reference.h"
#include "cc/core/sums.h"

namespace tfr {
namespace {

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
      // Sizes that are powers of two keep the normalised coordinates exact.
      for (int l = 0; l < sums.levels; ++l)
        sums.size[l][a] = a >= p.rank                 ? 1
                          : p.coordinates == kTfrUnit ? 1 << between(0, 3)
                                                      : between(!one_in(30), 9);
    }
    // Sometimes test long sums, and pixels that receive many terms.
    if (listed && one_in(15)) {
      p.points = p.grid[0] = 1, sums.row_points = 2500 * sums.levels;
      c.width = 2, p.channels = c.width * sums.groups, p.fills = 0;
    }
    sums.to_data = one_in(2), sums.to_warp = one_in(2), sums.to_queries = one_in(2);
    sums.to_weights = !binned && one_in(2);
  } while (tfr_check_sums(&sums));
  c.rows = p.batch * p.points * sums.groups;
}

// Draws the case's input arrays. Ordinary coordinates are multiples of 1/8, which every dtype holds
// exactly, and many lie on pixel centres.
void choose_arrays(Case& c) {
  const TfrSumsProblem& sums = c.sums;
  TfrProblem& p = c.p;
  const bool binned = sums.arrangement == kTfrBins;
  const bool off_centre = one_in(3);
  c.finite = !one_in(4);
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

// Holds one item for each output of the op: the derivatives by each level of the data, by the warp,
// by the weights and by the queries.
template <class T>
using Results = std::vector<T>;

struct Term {
  int level;
  double x[3], weight;
  int64_t entry;  // the offset in the warp of the entries that place this point
  double by_extent[3];
};

std::vector<Term> terms_of(const Case& c, int64_t row) {
  const TfrSumsProblem& sums = c.sums;
  const TfrProblem& p = c.p;
  const auto warp = [&](int64_t i) { return double(element(c.warp, p.warp_dtype, i)); };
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
           double(element(c.weights, sums.weight_dtype, row * count + k)),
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

// Returns the taps of `count` consecutive terms, which must be on one level.
std::vector<PointTaps> taps_of(const Case& c, const Term* terms, int64_t count) {
  TfrProblem plain = level_problem(c.sums, terms->level);
  plain.warp_dtype = kTfrFloat64;
  plain.batch = plain.images = plain.warps = plain.grid[1] = plain.grid[2] = 1;
  plain.points = plain.grid[0] = count;
  std::vector<double> warp;
  for (int64_t k = 0; k < count; ++k) warp.insert(warp.end(), terms[k].x, terms[k].x + plain.rank);
  return taps_of_points(plain, warp.data());
}

// A kernel may add up the weights that fall on a pixel before it reads the pixel, so the reference
// does too. Where those weights cancel, rounding decides whether a NaN in the pixel reaches the
// result.
Results<Expected> expected_of(const Case& c) {
  const TfrSumsProblem& sums = c.sums;
  const TfrProblem& p = c.p;
  Results<std::vector<Estimate>> results;
  for (const Bytes& level : c.data) results.emplace_back(level.size() / bytes_of(p.dtype));
  std::vector<Estimate> to_warp(c.warp.size() / bytes_of(p.warp_dtype)),
      to_weights(sums.to_weights ? c.rows * sums.row_points : 0), to_queries(c.rows * c.width);
  for (int64_t row = 0; row < c.rows; ++row) {
    const int64_t n = row / (p.points * sums.groups), first = row % sums.groups * c.width;
    const int64_t image = c.image_index.size() ? c.integer(c.image_index, n) : p.images > 1 ? n : 0;
    const std::vector<Term> terms = terms_of(c, row);
    const auto query = [&](int64_t i) {
      return double(element(c.queries, p.dtype, row * c.width + i));
    };
    for (size_t begin = 0, end; begin < terms.size(); begin = end) {
      const int level = terms[begin].level;
      for (end = begin; end < terms.size() && terms[end].level == level;) ++end;
      const auto start_of = [&](int64_t pixel) {
        return (image * c.pixels(level) + pixel) * p.channels + first;
      };
      const auto value = [&](int64_t pixel, int64_t i) -> double {
        if (pixel != kFillPixel) return element(c.data[level], p.dtype, start_of(pixel) + i);
        return p.fills ? element(c.fill, p.dtype, (first + i) % p.fills) : 0;
      };
      std::map<int64_t, Estimate> dots;
      const auto dot_with_query = [&](int64_t pixel) {
        const auto [known, is_new] = dots.try_emplace(pixel);
        for (int64_t i = 0; is_new && i < c.width; ++i)
          known->second += Estimate(query(i)) * value(pixel, i);
        return known->second;
      };

      std::map<int64_t, Estimate> weights;                     // by pixel
      std::map<std::pair<int64_t, int64_t>, Estimate> slopes;  // by entry of the warp, and pixel
      const std::vector<PointTaps> points = taps_of(c, &terms[begin], end - begin);
      for (size_t k = begin; k < end; ++k) {
        const Term& term = terms[k];
        const Estimate weight(term.weight, rounding_of(term.weight));
        for (const Tap& tap : points[k - begin].value) {
          weights[tap.pixel] += weight * tap.weight;
          if (sums.to_weights)
            to_weights[row * sums.row_points + k] += tap.weight * dot_with_query(tap.pixel);
        }
        for (int i = 0; i < p.rank; ++i) {
          for (const Tap& tap : points[k - begin].slope[i]) {
            slopes[{term.entry + i, tap.pixel}] += weight * tap.weight;
            if (sums.arrangement == kTfrBins)
              slopes[{term.entry + p.rank + i, tap.pixel}] +=
                  weight * tap.weight * term.by_extent[i];
          }
        }
      }
      for (const auto& [place, slope] : slopes)
        to_warp[place.first] += slope * dot_with_query(place.second);
      for (const auto& [pixel, weight] : weights) {
        for (int64_t i = 0; i < c.width; ++i) {
          to_queries[row * c.width + i] += weight * value(pixel, i);
          if (pixel != kFillPixel) results[level][start_of(pixel) + i] += weight * query(i);
        }
      }
    }
  }
  results.insert(results.end(), {to_warp, to_weights, to_queries});
  Results<Expected> expected;
  for (const std::vector<Estimate>& result : results) {
    Expected& bounded = expected.emplace_back(expected_from(result));
    limit_errors(bounded,
                 (kernel_uses_double ? 1e-12 : 1e-5) * largest_of(bounded, 1 + c.width / 16.0));
  }
  return expected;
}

template <class Place, class Run>
Results<Bytes> checked(Case& c, const Results<Expected>& expected, Place place, Run run) {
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
  if (const char* error = run(b)) fail(error);

  std::vector<std::string> names(sums.levels, "data");
  names.insert(names.end(), {"warp", "weights", "queries"});
  for (size_t k = 0; k < expected.size(); ++k) {
    if (wanted[k]) compare("the derivative by the " + names[k], found[k], dtypes[k], expected[k]);
  }
  return found;
}

}  // namespace

void check_sums() {
  Case c;
  choose_problem(c), choose_arrays(c);
  kernel_uses_double = c.p.dtype == kTfrFloat64;
  current_case = name_of(c.sums.arrangement) + " sums: " + name_of(c.p.dtype) + " " +
                 shape_text(c.sums.size[0], c.p.rank) + ", width " + std::to_string(c.width) +
                 ", " + name_of(c.p.interpolation) + ", gradient " + name_of(c.p.gradient) +
                 ", first fill mode " + name_of(c.p.fill_mode[0]);
  const Results<Expected> expected = expected_of(c);
  for_each_instruction_set([&] {
    const auto with_threads = [&](int count) {
      return checked(
          c, expected, [](Bytes& bytes, TfrDtype) { return on_host(bytes); },
          [&](const TfrSumsBuffers& b) {
            return tfr_cpu_run_sums(&c.sums, &b, Pool(count).get());
          });
    };
    if (with_threads(1) != with_threads(between(2, 7)) && c.finite)
      fail("threads changed the bits");
  });
  if (!checks_cuda() || (is_emulated() && c.rows * (c.sums.row_points + 20) * c.width > 20000))
    return;
  const bool unaligned = one_in(5);
  const auto on_gpu = [&] {
    OnGpu gpu;
    return checked(
        c, expected,
        [&](Bytes& bytes, TfrDtype dtype) { return gpu.place(bytes, unaligned * bytes_of(dtype)); },
        [&](const TfrSumsBuffers& b) {
          const char* error = tfr_cuda_run_sums(&c.sums, &b, nullptr);
          return gpu.fetch(), error;
        });
  };
  const Results<Bytes> first = on_gpu();
  if (c.p.deterministic && c.finite && on_gpu() != first) fail("a second run changed the bits");
}

}  // namespace tfr
