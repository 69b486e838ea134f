// The op for sums of samples. Its inputs are the levels of the data, the warp, the weights and the
// queries. Output i is the derivative, by input i, of the scalar that cc/core/sums.h defines. An
// output that was not requested is empty.
#include "cc/ops/call.h"

namespace tfr {
namespace {

void prepare(Call& call, const Attributes& attributes) {
  SumsCall& c = call.sums;
  TfrSumsProblem& p = c.problem;
  SamplerCall options{};
  read_options(options, attributes);
  if (options.shared_warp || options.repeats > 1)
    refuse("sums of samples cannot go with shared_warp or repeats");
  p.sampler = options.problem;
  c.fills = options.fills, c.indices = options.indices, c.fill_modes = options.fill_modes;
  std::copy_n(options.listed_modes, 3, c.listed_modes);
  p.arrangement = attributes.choice("arrangement", kTfrListed);
  p.weight_dtype = attributes.choice("Tweights", p.sampler.dtype);
  p.to_data = int32_t(attributes.integer("to_data", false));
  p.to_warp = int32_t(attributes.integer("to_warp", false));
  p.to_weights = int32_t(attributes.integer("to_weights", false));
  p.to_queries = int32_t(attributes.integer("to_queries", false));
  const int64_t levels = attributes.integer("levels", 1), radius = attributes.integer("radius", 0);
  if (levels < 1 || levels > kTfrMostLevels) refuse("there may be 1 to 8 levels");
  if (radius < 0 || radius > kTfrMostSamples) refuse("radius must lie between 0 and 2^20");
  p.levels = int32_t(levels), p.radius = int32_t(radius);
  const bool has_bins = p.arrangement == kTfrBins;
  if (attributes.integer("binned", 0) != has_bins || (has_bins && (!c.indices || p.to_weights)))
    refuse("arrangement='bins' needs boxes and image_index, and no weights; others take no boxes");
  call.inputs = p.levels + 3 + c.fills + has_bins + c.indices, call.outputs = p.levels + 3;
}

// Checks that the levels agree. Returns the first level's shape, with an unknown rank or channel
// count filled in from the other levels.
Shape check_levels(const TfrSumsProblem& p, const Shapes& inputs) {
  Shape all = inputs[0];
  for (int level = 0; level < p.levels; ++level) {
    const Shape& data = inputs[level];
    if (!data.may_have_rank(3, 5))
      refuse("data must be [B, W, C], [B, H, W, C] or [B, D, H, W, C]; got " + data.text());
    if (differ(data.rank(), all.rank()) || differ(data[0], all[0]) || differ(data[-1], all[-1])) {
      refuse("the levels must agree in rank, batch and channels; got " + all.text() + " and " +
             data.text());
    }
    if (all.rank() < 0) all = data;
    if (all[-1] == kUnknown) all = all.with(-1, data.dim(-1));
  }
  return all;
}

// Returns the warp's shape with its last `dropped` axes replaced by the one axis `last`.
Shape rows_of(const Shape& warp, int dropped, TfrDim last) {
  if (warp.rank() < 0) return warp;
  Dims dims;
  for (int a = 0; a < warp.rank() - dropped; ++a) dims.push_back(warp.dim(a));
  dims.push_back(last);
  return dims;
}

struct Layouts {
  Shape weights, queries;
};

Layouts lay_out_listed(TfrSumsProblem& p, const Shape& data, const Shape& warp) {
  if (!warp.may_have_rank(4, INT32_MAX))
    refuse("warp must be [B, ..., G, K, R]; got " + warp.text());
  p.groups = warp[-3], p.row_points = warp[-2];
  if (p.groups != kUnknown && data[-1] > 0 && (p.groups == 0 || data[-1] % p.groups)) {
    refuse("the " + std::to_string(p.groups) + " groups of warp " + warp.text() +
           " do not divide the channels of data " + data.text());
  }
  if (p.row_points > 0 && p.row_points % p.levels)
    refuse("the levels must have equally many points; got warp " + warp.text());
  warp.expect_exact("warp", -3);
  if (p.levels > 1) warp.expect_exact("warp", -2);
  return {rows_of(warp, 2, warp.dim(-2)), rows_of(warp, 3, data.dim(-1))};
}

Layouts lay_out_window(TfrSumsProblem& p, const Shape& data, const Shape& warp) {
  if (!warp.may_have_rank(2, INT32_MAX)) refuse("warp must be [B, ..., R]; got " + warp.text());
  p.groups = 1, p.row_points = p.sampler.rank > 0 ? 1 : kUnknown;
  for (int a = 0; a < p.sampler.rank; ++a) {
    p.row_points *= 2 * p.radius + 1;
    if (p.row_points > kTfrMostSamples) refuse("a window is limited to 2^20 points");
  }
  return {warp.with(-1, {p.row_points, 0}), warp.with(-1, data.dim(-1))};
}

// For bins, the weights input is a layout: an empty tensor whose shape gives the number of bins.
// The layout's batch size is ignored.
Layouts lay_out_bins(TfrSumsProblem& p, const Shape& data, const Shape& warp, const Shape& layout,
                     const Shape& boxes) {
  const int64_t rank = p.sampler.rank > 0 ? p.sampler.rank : kUnknown;
  warp.expect("the boxes' warp", Dims{{kUnknown, 0}, {2, 0}, {rank, 0}});
  boxes.expect("boxes", Dims{warp.dim(0), {rank == kUnknown ? rank : rank + 1, 0}});
  if (!layout.may_have_rank(3, 5) || differ(layout.rank(), data.rank()))
    refuse("the result must have data's rank; got " + layout.text() + " for " + data.text());
  p.groups = 1;
  for (int a = 0; a < 3; ++a) {
    p.sampler.grid[a] = a < layout.rank() - 2 ? layout[-2 - a] : 1;
    if (a < layout.rank() - 2) layout.expect_exact("the result", -2 - a);
  }
  return {layout, layout.with(0, warp.dim(0)).with(-1, data.dim(-1))};
}

// Copies fully known shapes into the problem. Products of sizes are checked here, because an empty
// tensor's other sizes may have a product that would overflow in the kernels.
void measure(SumsCall& c, const Shapes& inputs, const Shape& queries) {
  TfrSumsProblem& sums = c.problem;
  TfrProblem& p = sums.sampler;
  p.images = inputs[0][0], p.channels = inputs[0][-1], p.batch = queries[0];
  p.points = queries.with(0, {1, 0}).with(-1, {1, 0}).elements(0, -1);
  product(product(product(p.points, std::max<int64_t>(p.batch, 1)), 8 * (p.channels + 3)),
          product(sums.groups + 1, sums.row_points + 1));
  for (int a = 0; a < 3; ++a)
    p.fill_mode[a] = a < p.rank ? c.listed_modes[p.rank - 1 - a] : kTfrConstant;
  for (int level = 0; level < sums.levels; ++level) {
    int64_t elements = product(8 * (p.channels + 1), p.images + 1);
    for (int a = 0; a < 3; ++a) {
      if (a < p.rank) inputs[level].expect_exact("data", -2 - a);
      sums.size[level][a] = a < p.rank ? inputs[level][-2 - a] : 1;
      elements = product(elements, std::max<int64_t>(sums.size[level][a], 1));
    }
  }
  // With no channels a box's gradient is zero, so computing one bin is enough.
  if (sums.arrangement == kTfrBins && p.channels == 0)
    p.points = p.grid[0] = p.grid[1] = p.grid[2] = 1;
  if (sums.groups > 1) inputs[0].expect_exact("data", -1);
  inputs[sums.levels].expect_exact("warp", -1);
}

Shapes resolve(Call& call, const Shapes& inputs, bool deterministic) {
  SumsCall& c = call.sums;
  TfrSumsProblem& p = c.problem;
  const Shape data = check_levels(p, inputs);
  const Shape &warp = inputs[p.levels], &weights = inputs[p.levels + 1];
  const std::string got = "; got data " + data.text() + " and warp " + warp.text();
  if (warp.rank() == 0) refuse("warp must not be a scalar");
  const int64_t rank = data.rank() < 0 ? warp[-1] : data.rank() - 2;
  if (differ(warp[-1], rank) || rank == 0 || rank > 3)
    refuse("warp's last axis must be R, the number of data's spatial axes, 1 to 3" + got);
  if (c.fill_modes > 0 && differ(c.fill_modes, rank)) {
    refuse("fill_mode lists " + std::to_string(c.fill_modes) + " modes, but there are " +
           std::to_string(rank) + " spatial axes");
  }
  p.sampler.rank = int32_t(rank), p.sampler.deterministic = deterministic;
  const Layouts expected = p.arrangement == kTfrListed ? lay_out_listed(p, data, warp)
                           : p.arrangement == kTfrWindow
                               ? lay_out_window(p, data, warp)
                               : lay_out_bins(p, data, warp, weights, inputs[call.inputs - 2]);
  if (c.indices) inputs.back().expect("image_index", Dims{warp.dim(0)});
  if (!c.indices && differ(data[0], warp[0]) && data[0] != 1)
    refuse("data's batch must be warp's, or 1" + got);
  if (p.to_data || p.to_warp || p.to_queries) weights.expect("weights", expected.weights);
  if (p.to_data || p.to_warp || p.to_weights)
    inputs[p.levels + 2].expect("queries", expected.queries);
  if (c.fills) {
    const Shape& fill = inputs[p.levels + 3];
    if (!fill.may_be(Dims{}) && !fill.may_be(Dims{data.dim(-1)})) {
      refuse("fill_value must have shape [], or one value per channel; got " + fill.text() +
             " for " + std::to_string(data[-1]) + " channels");
    }
    p.sampler.fills = fill.rank() == 1 ? fill[0] : 1;
  }
  if (std::all_of(inputs.begin(), inputs.end(), [](const Shape& s) { return s.is_known(); }))
    measure(c, inputs, expected.queries);

  const Shape skipped = Dims{{0, 0}};
  Shapes outputs;
  for (int level = 0; level < p.levels; ++level)
    outputs.push_back(p.to_data ? inputs[level] : skipped);
  outputs.insert(outputs.end(),
                 {p.to_warp ? warp : skipped, p.to_weights ? expected.weights : skipped,
                  p.to_queries ? expected.queries : skipped});
  return outputs;
}

const char* run(const Call& call, const TfrArray* inputs, const TfrArray* outputs,
                const TfrExecutor& on) {
  const SumsCall& c = call.sums;
  TfrSumsBuffers b{};
  for (int level = 0; level < c.problem.levels; ++level)
    b.data[level] = inputs++->data, b.to_data[level] = outputs++->data;
  b.warp = inputs++->data, b.weights = inputs++->data, b.queries = inputs++->data;
  b.to_warp = outputs[0].data, b.to_weights = outputs[1].data, b.to_queries = outputs[2].data;
  if (c.fills) b.fill = inputs++->data;
  if (c.problem.arrangement == kTfrBins) b.boxes = static_cast<const int32_t*>(inputs++->data);
  if (c.indices) b.image_index = static_cast<const int32_t*>(inputs->data);
  b.scratch = on.scratch;
  return on.threads ? tfr_cpu_run_sums(&c.problem, &b, on.threads)
                    : tfr_cuda_run_sums(&c.problem, &b, on.stream);
}

int64_t cuda_scratch_bytes(const Call& call) {
  return tfr_cuda_sums_scratch_bytes(&call.sums.problem);
}

bool add_image_index(Call& call, const Shapes& inputs, int32_t& images, int32_t& samples) {
  images = 0, samples = call.sums.problem.levels;
  if (call.sums.indices || inputs[0].rank() < 1 || inputs[samples].rank() < 1 ||
      !inputs[0].dim(0).tag)
    return false;
  ++call.sums.indices, ++call.inputs;
  return true;
}

constexpr Family kFamily{resolve, run, cuda_scratch_bytes, add_image_index};

}  // namespace

// A non-zero `sampling_ratio` promises that every bin has that many samples along each axis. The
// kernels ignore the attribute. It is needed only by code that rebuilds this op from plain samples.
std::vector<Op> sums_ops() {
  return {{"ResamplerV2Sums",
           "data: levels * T\nwarp: Twarp\nweights: Tweights\nqueries: T\nfill_value: fills * T\n"
           "boxes: binned * int32\nimage_index: indices * int32",
           "by_data: levels * T\nby_warp: Twarp\nby_weights: Tweights\nby_queries: T",
           "T: {" + kFloats + "}\nTweights: {" + kFloats + "}\nlevels: int >= 1\n" +
               "fills: int >= 0 = 0\nbinned: int >= 0 = 0\nradius: int = 0\n" +
               "sampling_ratio: int = 0\n" + declare("arrangement", kTfrListed) +
               "to_data: bool = false\nto_warp: bool = false\n" +
               "to_weights: bool = false\nto_queries: bool = false\n" + declare_options(),
           prepare, &kFamily}};
}

}  // namespace tfr
