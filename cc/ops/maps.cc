// The op that builds matrices for ResamplerV2Matrix, from angles, shifts, shears, flat transforms
// or boxes. With it, rotating images by a tensor of angles takes only two ops.
#include "cc/ops/call.h"

namespace tfr {
namespace {

void prepare(Call& call, const Attributes& attributes) {
  call.inputs = 3, call.outputs = 1;
  call.maps.form = attributes.choice("form", kTfrRotation);
  call.maps.in_double = attributes.storage("T").dtype == kTfrFloat64;
}

Shapes resolve(Call& call, const Shapes& inputs, bool) {
  const Shape &parameters = inputs[0], &from = inputs[1], &to = inputs[2];
  MapsProblem& p = call.maps;
  const bool is_box = p.form == kTfrCornersOfBox;
  if (!from.may_have_rank(is_box ? 3 : 4, is_box ? 5 : 4) || differ(from.rank(), to.rank())) {
    refuse("source and target must be [1, H, W, 0], or for a box both have 1 to 3 sizes; got " +
           from.text() + " and " + to.text());
  }
  if (from.rank() < 0) return {Shape::unknown()};
  p.rank = from.rank() - 2;
  p.given = is_box ? 2 * p.rank : p.form == kTfrFlat ? 8 : p.form == kTfrTranslation ? 2 : 1;
  const int rows = p.rank + (p.form == kTfrFlat), axes = p.given > 1;
  p.entries = rows * (p.rank + 1);
  if (!parameters.may_have_rank(axes, axes + 1) || (axes && differ(parameters[-1], p.given))) {
    refuse("parameters must hold " + std::to_string(p.given) +
           " for each map, with at most one axis of maps; got " + parameters.text());
  }
  for (int a = 0; a < 2 && p.form == kTfrRotation; ++a) {
    from.expect_exact("source", -2 - a), to.expect_exact("target", -2 - a);
    p.from[a] = from[-2 - a], p.to[a] = to[-2 - a];
  }
  const TfrDim count = parameters.rank() == axes ? TfrDim{1, 0} : parameters.dim(0);
  p.count = count.size;
  return {Dims{count, {rows, 0}, {p.rank + 1, 0}}};
}

const char* run(const Call& call, const TfrArray* inputs, const TfrArray* outputs,
                const TfrExecutor& on) {
  const MapsCall maps{call.maps, inputs[0].data, outputs[0].data};
  if (!on.threads) return cuda::run_maps(maps, on.stream);
  for (int64_t n = 0; n < call.maps.count; ++n)
    call.maps.in_double ? make_matrix<double>(maps, n) : make_matrix<float>(maps, n);
  return nullptr;
}

constexpr Family kFamily{resolve, run};

}  // namespace

// `source` and `target` are empty tensors whose shapes give the sizes of the data and of the
// result.
std::vector<Op> map_ops() {
  return {{"ResamplerV2Matrices", "parameters: T\nsource: float\ntarget: float", "output: T",
           "T: {float, double}\n" + declare("form", kTfrRotation), prepare, &kFamily}};
}

}  // namespace tfr
