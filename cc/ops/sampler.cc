// The sampler's ops: values, gradients and the transpose (splat), at points that come from a warp
// or a matrix. All of them share one `prepare`, one `resolve` and one `run`, which fill in a
// TfrProblem and pass it to the CPU or CUDA kernels.
#include "cc/core/coordinates.h"
#include "cc/ops/call.h"

namespace tfr {
namespace {

using Kind = SamplerCall::Kind;

// Returns the position of the first optional input. Input 0 is the data, or a splat's values, and
// input 1 is the warp. Some ops have a third required input: the upstream gradient, or a layout (an
// empty tensor whose shape gives the result's sizes).
int first_optional(const SamplerCall& c) { return c.kind == Kind::kSample && !c.by_matrix ? 2 : 3; }

bool picks_one_pixel(const TfrProblem& p) { return filter_for<float>(p.interpolation).taps == 1; }

// Reads an op's attributes into `call`. The ops under Addons' names have only the attribute `T`, so
// every other attribute may be absent.
template <Kind kKind, bool kByMatrix>
void prepare(Call& call, const Attributes& attributes) {
  SamplerCall& c = call.sampler;
  TfrProblem& p = c.problem;
  const Storage storage = attributes.storage("T");
  c.kind = kKind, c.by_matrix = kByMatrix, c.parts = storage.parts;
  read_options(c, attributes);
  p.results = kKind == Kind::kSample ? kTfrOutput
              : kKind == Kind::kSplat
                  ? kTfrGradData
                  : (attributes.integer("to_data", true) ? kTfrGradData : 0) |
                        (attributes.integer("to_warp", true) ? kTfrGradWarp : 0);

  const bool votes = p.interpolation == kTfrMajority;
  if (storage.is_bool && !votes &&
      !(picks_one_pixel(p) && !p.order[0] && !p.order[1] && !p.order[2]))
    refuse("bool data can only be sampled with interpolation='nearest' or 'majority'");
  if (storage.parts == 2 && (votes || p.skips_nan))
    refuse("the kernels take only real numbers under majority or skip_nan");

  if (kByMatrix && kKind == Kind::kSample) {
    const std::string output = attributes.words("Tout").at(0);
    c.single = attributes.integer("single", false);
    c.one_matrix = attributes.integer("one_matrix", false);
    const Storage result = attributes.storage("Tout");
    p.converts = output != attributes.words("T").at(0), p.output_dtype = result.dtype;
    if (result.parts != storage.parts || result.is_bool != storage.is_bool)
      refuse("Tout must be of T's kind: real, complex or bool");
    if (attributes.integer("fills", 0) && attributes.words("Tfill").at(0) != output)
      refuse("fill_value must have the output's dtype");
  }

  call.inputs = first_optional(c) + c.fills + c.indices;
  call.outputs = kKind == Kind::kGrad ? 2 : 1;
}

// Returns why the shapes of the data and the warp do not fit together, or an empty string.
std::string mismatch(const SamplerCall& c, const Shape& data, const Shape& warp) {
  if (!data.may_have_rank(3, 5)) return "data must be [B, W, C], [B, H, W, C] or [B, D, H, W, C]";
  const char* layout = c.by_matrix ? "matrix must be [B, R, R + 1] or [B, R + 1, R + 1]"
                                   : "warp must be [B, ..., R]";
  if (!(c.by_matrix ? warp.may_have_rank(3, 3) : warp.may_have_rank(2, INT32_MAX))) return layout;
  const bool has_width = warp[-1] != kUnknown;
  const int64_t told = has_width ? warp[-1] - c.by_matrix : kUnknown;
  const int64_t rank = data.rank() < 0 ? told : data.rank() - 2;
  const bool bad_rows =
      c.by_matrix && rank != kUnknown && differ(warp[1], rank) && differ(warp[1], rank + 1);
  if ((has_width && (told != rank || told < 1 || told > 3)) || bad_rows)
    return layout + std::string(", where R is the number of data's spatial axes, 1 to 3");
  if (c.orders > 0 && differ(c.orders, rank)) return "order must have one entry per spatial axis";
  if (c.fill_modes > 0 && differ(c.fill_modes, rank)) {
    return "fill_mode lists " + std::to_string(c.fill_modes) + " modes, but there are " +
           std::to_string(rank) + " spatial axes";
  }
  if (c.repeats > 1 && warp[0] != kUnknown && differ(data[0], product(warp[0], c.repeats)))
    return "data's batch must be warp's times repeats";
  if (c.repeats == 1 && !c.indices && differ(data[0], warp[0]) && data[0] != 1 &&
      !(c.shared_warp && warp[0] == 1))
    return "data's batch must be warp's, or 1; warp's may be 1 with shared_warp=True";
  if (c.problem.antialias && !c.by_matrix && !picks_one_pixel(c.problem) &&
      differ(warp.rank(), rank == kUnknown ? kUnknown : rank + 2))
    return "under antialias, the points must form a grid of one axis per spatial axis";
  if (c.problem.coordinates == kTfrFlow && data.rank() >= 0 && warp.rank() >= 0) {
    bool same = warp.rank() == data.rank();
    for (int k = 0; same && k < rank; ++k) {
      const int64_t margins = period_of(c.listed_modes[k], 1) ? 0 : 2 * c.problem.margin;
      same = data[1 + k] == kUnknown || warp[1 + k] == kUnknown ||
             data[1 + k] - margins == warp[1 + k];
    }
    if (!same) return "a flow must have data's spatial shape";
  }
  return "";
}

// Returns the shape of the samples. With a matrix, the op's third input gives the grid of points.
Shape samples_of(const SamplerCall& c, const Shapes& inputs, const Shape& data) {
  const Shape& points = inputs[c.by_matrix ? 2 : 1];
  if (c.by_matrix && !(points.may_have_rank(3, 5) && !differ(points.rank(), data.rank())))
    refuse("the result must have data's rank; got " + points.text() + " for " + data.text());
  TfrDim batch = (c.repeats > 1 ? data : inputs[1]).dim(0);
  if (c.shared_warp && !differ(batch.size, 1)) {
    const TfrDim other = (c.indices ? inputs.back() : data).dim(0);
    if (batch.size == 1 || other.size != 1) batch = other;
  }
  return points.with(0, batch).with(-1, data.dim(-1));
}

// Copies fully known shapes into the problem. Products of sizes are checked here, because an empty
// tensor's other sizes may have a product that would overflow in the kernels.
void measure(SamplerCall& c, const Shape& data, const Shape& warp, const Shape& samples) {
  TfrProblem& p = c.problem;
  p.rank = data.rank() - 2;
  p.images = data[0], p.warps = warp[0], p.batch = samples[0];
  p.channels = product(data[-1], c.parts);
  p.source = !c.by_matrix        ? kTfrPoints
             : warp[1] == p.rank ? kTfrAffine
             : c.sees_behind     ? kTfrProjective
                                 : kTfrPerspective;
  for (int a = 0; a < 3; ++a) {
    p.size[a] = a < p.rank ? data[-2 - a] : 1, p.grid[a] = 1;
    p.fill_mode[a] = a < p.rank ? c.listed_modes[p.rank - 1 - a] : kTfrConstant;
  }
  for (int a = 0; a < samples.rank() - 2; ++a)
    p.grid[std::min(a, 2)] = product(p.grid[std::min(a, 2)], samples[-2 - a]);
  p.points = product(product(p.grid[0], p.grid[1]), p.grid[2]);
  product(product(p.points, std::max<int64_t>(p.batch, 1)), 8 * std::max<int64_t>(p.channels, 3));
  product(product(product(product(p.channels, p.size[0]), p.size[1]), p.size[2]), p.images);

  for (int a = 1; a <= p.rank; ++a) {
    data.expect_exact("data", a);
    if (c.by_matrix ? p.coordinates != kTfrPixels : p.antialias && a < samples.rank() - 1)
      samples.expect_exact("the result", a);
  }
  warp.expect_exact("warp", -1);
  if (c.shared_warp) warp.expect_exact("a warp that may be shared", 0);
  if (c.by_matrix) warp.expect_exact("matrix", 1);
}

Shapes resolve_batch(Call& call, const Shapes& inputs, bool deterministic) {
  SamplerCall& c = call.sampler;
  const Shape& warp = inputs[1];
  Shape data = inputs[0];
  if (c.kind == Kind::kSplat) {
    if (!inputs[0].may_have_rank(2, INT32_MAX) || !inputs[2].may_have_rank(3, 5)) {
      refuse("values must be [B, ..., C] and layout [B, *size, 0] with 1 to 3 sizes; got values " +
             inputs[0].text() + " and layout " + inputs[2].text());
    }
    data = inputs[2].with(-1, inputs[0].dim(-1));
  }
  if (const std::string cause = mismatch(c, data, warp); !cause.empty()) {
    refuse(cause + "; got data " + data.text() + (c.by_matrix ? " and matrix " : " and warp ") +
           warp.text());
  }
  if (c.indices)
    inputs.back().expect("image_index",
                         Dims{c.shared_warp && warp[0] == 1 ? TfrDim{kUnknown, 0} : warp.dim(0)});
  const Shape samples = samples_of(c, inputs, data);
  if (c.fills) {
    const Shape& fill = inputs[first_optional(c)];
    if (!fill.may_be(Dims{}) && !fill.may_be(Dims{data.dim(-1)})) {
      refuse("fill_value must have shape [], or one value per channel; got " + fill.text() +
             " for " + std::to_string(data[-1]) + " channels");
    }
    c.problem.fills = c.parts * (fill.rank() == 1 ? fill[0] : 1);
  }
  if (c.kind == Kind::kSplat) inputs[0].expect("values", samples);
  if (c.kind == Kind::kGrad) inputs[2].expect("grad_output", samples);
  if (data.is_known() && warp.is_known() && samples.is_known()) {
    measure(c, data, warp, samples);
    // The kernels normally call tfr_check themselves. No kernel runs for an empty result, so call
    // it here in that case.
    const TfrProblem& p = c.problem;
    if (const char* error = p.batch && p.points && p.channels ? nullptr : tfr_check(&p))
      refuse(error);
  }
  c.problem.deterministic = deterministic;

  if (c.kind != Kind::kGrad) return {c.kind == Kind::kSample ? samples : data};
  const Shape skipped = Dims{{0, 0}};
  return {c.problem.results & kTfrGradData ? data : skipped,
          c.problem.results & kTfrGradWarp ? warp : skipped};
}

Shapes resolve(Call& call, const Shapes& given, bool deterministic) {
  Shapes inputs = given;
  if (call.sampler.one_matrix) {
    if (given[1].rank() != 2) refuse("one_matrix needs a matrix of rank 2; got " + given[1].text());
    inputs[1] = Dims{{1, 0}, given[1].dim(0), given[1].dim(1)};
  }
  if (!call.sampler.single) return resolve_batch(call, inputs, deterministic);
  const int axes = inputs[0].rank(), rank = inputs[2].rank() - 2;
  if (rank < 1 || (axes != rank && axes != rank + 1) || inputs[1][0] != 1 || call.sampler.indices)
    refuse("a single image takes one matrix, and a layout with its spatial axes; got " +
           inputs[0].text());
  Dims batch{{1, 0}}, made;
  for (int a = 0; a <= rank; ++a) batch.push_back(a < axes ? inputs[0].dim(a) : TfrDim{1, 0});
  inputs[0] = batch;
  const Shape result = resolve_batch(call, inputs, deterministic)[0];
  for (int a = 1; a <= axes; ++a) made.push_back(result.dim(a));
  return {made};
}

const char* run(const Call& call, const TfrArray* inputs, const TfrArray* outputs,
                const TfrExecutor& on) {
  const SamplerCall& c = call.sampler;
  TfrBuffers buffers{};
  (c.kind == Kind::kSplat ? buffers.grad_output : buffers.data) = inputs[0].data;
  (c.kind == Kind::kSample ? buffers.output : buffers.grad_data) = outputs[0].data;
  buffers.warp = inputs[1].data;
  buffers.scratch = on.scratch;
  if (c.kind == Kind::kGrad)
    buffers.grad_output = inputs[2].data, buffers.grad_warp = outputs[1].data;
  if (c.fills) buffers.fill = inputs[first_optional(c)].data;
  if (c.indices) buffers.image_index = static_cast<const int32_t*>(inputs[call.inputs - 1].data);
  return on.threads ? tfr_cpu_run(&c.problem, &buffers, on.threads)
                    : tfr_cuda_run(&c.problem, &buffers, on.stream);
}

int64_t cuda_scratch_bytes(const Call& call) {
  return tfr_cuda_scratch_bytes(&call.sampler.problem);
}

bool add_image_index(Call& call, const Shapes& inputs, int32_t& images, int32_t& samples) {
  SamplerCall& c = call.sampler;
  images = c.kind == Kind::kSplat ? 2 : 0, samples = 1;
  if (c.indices || c.single || c.repeats > 1 || (c.shared_warp && inputs[1][0] == 1) ||
      inputs[images].rank() < 1 || inputs[samples].rank() < 1 || !inputs[images].dim(0).tag)
    return false;
  ++c.indices, ++call.inputs;
  return true;
}

constexpr Family kFamily{resolve, run, cuda_scratch_bytes, add_image_index};

}  // namespace

void read_options(SamplerCall& c, const Attributes& attributes) {
  TfrProblem& p = c.problem;
  c.sees_behind = attributes.integer("sees_behind", false);
  c.shared_warp = attributes.integer("shared_warp", false);
  c.repeats = attributes.integer("repeats", 1);
  p.dtype = attributes.storage("T").dtype;
  p.warp_dtype = attributes.choice("Twarp", p.dtype);
  p.interpolation = attributes.choice("interpolation", kTfrLinear);
  p.gradient = attributes.choice("gradient", kTfrSymmetric);
  p.coordinates = attributes.choice("coordinates", kTfrPixels);
  p.indexing = attributes.choice("indexing", kTfrUsual);
  p.reflect_ties = int32_t(attributes.integer("reflect_ties", false));
  p.antialias = int32_t(attributes.integer("antialias", false));
  p.margin = int32_t(std::clamp<int64_t>(attributes.integer("margin", 0), -1, 1 << 20));
  p.smoothing = attributes.real("smoothing");
  p.cutoff = attributes.real("cutoff", -1), p.cuts_off = p.cutoff != -1;
  p.skips_nan = int32_t(attributes.integer("skip_nan", false));
  p.min_valid = attributes.real("min_valid", 0.5);
  // No op declares the attribute `general_only`. Only code that tests the kernels sets it.
  p.general_only = int32_t(attributes.integer("general_only", false));
  const auto modes = attributes.words("fill_modes"), orders = attributes.words("order");
  c.fill_modes = int32_t(modes.size()), c.orders = int32_t(orders.size());
  const TfrFillMode every_axis = attributes.choice("fill_mode", kTfrConstant);
  for (int k = 0; k < 3; ++k) {
    c.listed_modes[k] = k < c.fill_modes ? parse<TfrFillMode>(modes[k]) : every_axis;
    if (k < c.orders)
      p.order[k] = int32_t(std::clamp<int64_t>(std::stoll(orders[k]), -1, INT32_MAX));
  }

  const int64_t fills = attributes.integer("fills", 0), indices = attributes.integer("indices", 0);
  if (fills > 1 || indices > 1) refuse("fill_value and image_index hold at most one tensor each");
  if (c.repeats > 1 && (indices || c.shared_warp))
    refuse("repeats cannot go with image_index or shared_warp");
  c.fills = int32_t(fills), c.indices = int32_t(indices);
}

std::string declare_options() {
  return "Twarp: {" + kFloats + "}\nindices: int >= 0 = 0\n" +
         declare("interpolation", kTfrLinear) + declare("fill_mode", kTfrConstant) +
         declare("gradient", kTfrSymmetric) + "smoothing: float = 0\n" +
         declare("coordinates", kTfrPixels) + "order: list(int) = []\n" + "fill_modes: list(" +
         choices<TfrFillMode>() + ") = []\n" + declare("indexing", kTfrUsual) +
         "shared_warp: bool = false\nreflect_ties: bool = false\nsees_behind: bool = false\n" +
         "antialias: bool = false\nmargin: int = 0\nrepeats: int >= 1 = 1\ncutoff: float = -1\n" +
         "skip_nan: bool = false\nmin_valid: float = 0.5\n";
}

// A `layout` is an empty tensor of shape [batch, *size, 0], which passes sizes by its shape. Unlike
// a tensor of sizes, it needs no host memory, no constant folding under XLA and no shape inference
// of its own. A `cutoff` of -1 means no cutoff.
std::vector<Op> sampler_ops() {
  const std::string options = declare_options();
  const std::string index = "image_index: indices * int32",
                    optional = "fill_value: fills * T\n" + index;
  const std::string values = "T: {" + kAnyDtype + "}\nfills: int >= 0 = 0\n" + options;
  const std::string gradients = "T: {" + kDifferentiable + "}\nfills: int >= 0 = 0\n" +
                                "to_data: bool = true\nto_warp: bool = true\n" + options;
  return {
      {"ResamplerV2", "data: T\nwarp: Twarp\n" + optional, "output: T", values,
       prepare<Kind::kSample, false>, &kFamily},
      {"ResamplerV2Grad", "data: T\nwarp: Twarp\ngrad_output: T\n" + optional,
       "grad_data: T\ngrad_warp: Twarp", gradients, prepare<Kind::kGrad, false>, &kFamily},
      {"ResamplerV2Splat", "values: T\nwarp: Twarp\nlayout: float\n" + index, "output: T",
       "T: {" + kDifferentiable + "}\n" + options, prepare<Kind::kSplat, false>, &kFamily},
      // ResamplerV2Matrix ignores the batch size of its `layout` input.
      {"ResamplerV2Matrix",
       "data: T\nmatrix: Twarp\nlayout: float\nfill_value: fills * Tfill\n" + index, "output: Tout",
       values + "Tout: {" + kAnyDtype + "}\nTfill: {" + kAnyDtype +
           "} = DT_FLOAT\nsingle: bool = false\none_matrix: bool = false",
       prepare<Kind::kSample, true>, &kFamily},
      {"ResamplerV2MatrixGrad", "data: T\nmatrix: Twarp\ngrad_output: T\n" + optional,
       "grad_data: T\ngrad_matrix: Twarp", gradients, prepare<Kind::kGrad, true>, &kFamily},
      {"Addons>Resampler", "data: T\nwarp: T", "output: T", "T: {" + kFloats + "}",
       prepare<Kind::kSample, false>, &kFamily},
      {"Addons>ResamplerGrad", "data: T\nwarp: T\ngrad_output: T", "grad_data: T\ngrad_warp: T",
       "T: {" + kFloats + "}", prepare<Kind::kGrad, false>, &kFamily},
  };
}

}  // namespace tfr
