// The ops that work axis by axis: the resize and the spline prefilter. With `transposed` set, each
// op computes its own transpose, which is its gradient.
#include "cc/ops/call.h"

namespace tfr {
namespace {

void prepare_resize(Call& call, const Attributes& attributes) {
  TfrResizeProblem& p = call.resize.problem;
  const Storage storage = attributes.storage("T"), output = attributes.storage("Tout");
  call.resize.parts = storage.parts;
  p.dtype = storage.dtype, p.output_dtype = output.dtype;
  p.parameter_dtype = attributes.choice("Tparameters", kTfrFloat32);
  p.interpolation = attributes.choice("interpolation", kTfrLinear);
  p.profile = attributes.choice("profile", kTfrOwnProfile);
  p.antialias = int32_t(attributes.integer("antialias", false));
  p.align_corners = int32_t(attributes.integer("align_corners", false));
  p.transposed = int32_t(attributes.integer("transposed", false));
  p.skips_nan = int32_t(attributes.integer("skip_nan", false));
  p.min_valid = attributes.real("min_valid", 0.5);
  if (attributes.integer("scaled", 0) > 1) refuse("parameters holds at most one tensor");
  p.has_parameters = int32_t(attributes.integer("scaled", 0));
  call.inputs = 2 + p.has_parameters, call.outputs = 1;

  const bool of_labels = tfr_resize_keeps_labels(&p);
  if (storage.is_bool && !of_labels)
    refuse("bool data can only be resized with 'nearest' or 'majority'");
  if (storage.parts == 2 && (p.interpolation == kTfrMajority || p.skips_nan))
    refuse("the kernels take only real numbers under majority or skip_nan");
  if (output.parts != storage.parts || (output.is_bool && !storage.is_bool))
    refuse("Tout must be complex if T is, and real otherwise; only bool data gives bool");
}

Shapes resolve_resize(Call& call, const Shapes& inputs, bool) {
  const Shape &data = inputs[0], &layout = inputs[1];
  TfrResizeProblem& p = call.resize.problem;
  if (!layout.may_have_rank(3, 5) ||
      !data.may_have_rank(std::max(layout.rank() - 1, 2), INT32_MAX)) {
    refuse("data must be [..., *spatial, C] and layout [1, *size, 0] with 1 to 3 sizes; got data " +
           data.text() + " and layout " + layout.text());
  }
  if (layout.rank() < 0) return {Shape::unknown()};
  p.rank = layout.rank() - 2;
  if (p.has_parameters) inputs[2].expect("parameters", Dims{{2, 0}, {p.rank, 0}});
  Shape result = data;
  for (int a = 0; a < p.rank; ++a) {
    data.expect_exact("data", -2 - a), layout.expect_exact("the result", -2 - a);
    result = result.with(-2 - a, layout.dim(-2 - a));
    p.from[a] = (p.transposed ? layout : data)[-2 - a],
    p.to[a] = (p.transposed ? data : layout)[-2 - a];
  }
  if (data.is_known())
    p.batch = data.elements(0, -1 - p.rank), p.channels = product(data[-1], call.resize.parts);
  return {result};
}

const char* run_resize(const Call& call, const TfrArray* inputs, const TfrArray* outputs,
                       const TfrExecutor& on) {
  const TfrResizeProblem& p = call.resize.problem;
  const TfrResizeBuffers buffers{inputs[0].data, p.has_parameters ? inputs[2].data : nullptr,
                                 outputs[0].data, on.scratch};
  return on.threads ? tfr_cpu_run_resize(&p, &buffers, on.threads)
                    : tfr_cuda_run_resize(&p, &buffers, on.stream);
}

int64_t resize_scratch_bytes(const Call& call) {
  return tfr_cuda_resize_scratch_bytes(&call.resize.problem);
}

void prepare_prefilter(Call& call, const Attributes& attributes) {
  PrefilterCall& c = call.prefilter;
  call.inputs = call.outputs = 1;
  c.axis = attributes.integer("axis", -2);
  c.parts = attributes.storage("T").parts;
  c.problem.dtype = attributes.storage("T").dtype;
  c.problem.degree = int32_t(std::clamp<int64_t>(attributes.integer("degree", 3), 0, 99));
  c.problem.fill_mode = attributes.choice("fill_mode", kTfrMirror);
  c.problem.transposed = int32_t(attributes.integer("transposed", false));
  if (const char* error = tfr_check_prefilter(&c.problem)) refuse(error);
}

Shapes resolve_prefilter(Call& call, const Shapes& inputs, bool) {
  PrefilterCall& c = call.prefilter;
  const Shape& data = inputs[0];
  const int axis = data.checked_axis(c.axis);
  data.expect_exact("data", axis);
  if (data.is_known()) {
    c.problem.outer = data.elements(0, axis), c.problem.size = data[axis];
    c.problem.inner = product(data.elements(data.rank() + axis + 1, data.rank()), c.parts);
  }
  return {data};
}

const char* run_prefilter(const Call& call, const TfrArray* inputs, const TfrArray* outputs,
                          const TfrExecutor& on) {
  const TfrPrefilterProblem& p = call.prefilter.problem;
  return on.threads ? tfr_cpu_run_prefilter(&p, inputs[0].data, outputs[0].data, on.threads)
                    : tfr_cuda_run_prefilter(&p, inputs[0].data, outputs[0].data, on.stream);
}

constexpr Family kResize{resolve_resize, run_resize, resize_scratch_bytes};
constexpr Family kPrefilter{resolve_prefilter, run_prefilter};

}  // namespace

// `layout` is an empty tensor whose shape gives the result's sizes. `parameters` is [2, R]: the
// scales and the translations. The `gradient` attribute affects only the gradient to `parameters`.
std::vector<Op> separable_ops() {
  return {{"ResamplerV2Resize", "data: T\nlayout: float\nparameters: scaled * Tparameters",
           "output: Tout",
           "T: {" + kAnyDtype + "}\nTout: {" + kAnyDtype +
               "}\nTparameters: {float, double} = DT_FLOAT\n" + "scaled: int >= 0 = 0\n" +
               declare("interpolation", kTfrLinear) + declare("profile", kTfrOwnProfile) +
               declare("gradient", kTfrSymmetric) +
               "antialias: bool = false\nalign_corners: bool = false\ntransposed: bool = false\n"
               "skip_nan: bool = false\nmin_valid: float = 0.5",
           prepare_resize, &kResize},
          {"ResamplerV2Prefilter", "data: T", "output: T",
           "T: {float, double, complex64, complex128}\naxis: int = -2\ndegree: int = 3\n" +
               declare("fill_mode", kTfrMirror) + "transposed: bool = false",
           prepare_prefilter, &kPrefilter}};
}

}  // namespace tfr
