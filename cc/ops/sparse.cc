// The ops that multiply one axis by a sparse matrix, and give the gradient to the matrix's weights.
// They exist only to load models saved by versions 1.0 and 1.1.
#include "cc/ops/call.h"

namespace tfr {
namespace {

template <bool kProducts>
void prepare(Call& call, const Attributes& attributes) {
  call.inputs = 4, call.outputs = 1;
  call.sparse.axis = attributes.integer("axis", -2);
  call.sparse.problem.dtype = attributes.storage("T").dtype;
  call.sparse.problem.products = kProducts;
}

Shapes resolve(Call& call, const Shapes& inputs, bool) {
  const Shape &data = inputs[0], &row_starts = inputs[1], &columns = inputs[2];
  const int axis = data.checked_axis(call.sparse.axis);
  if (!row_starts.may_have_rank(1, 1) || !columns.may_have_rank(1, 1) || row_starts[0] == 0) {
    refuse("row_starts must be [rows + 1] and columns [entries]; got " + row_starts.text() +
           " and " + columns.text());
  }
  row_starts.expect_exact("row_starts", 0);
  TfrAxisProblem& p = call.sparse.problem;
  p.rows = std::max(row_starts[0] - 1, kUnknown);
  p.entries = columns[0];
  const Shape result = data.with(axis, {p.rows, 0}), weights = Dims{columns.dim(0)};
  if (data.is_known()) {
    p.columns = data[axis];
    // If the axis is empty, the result still has rows, which are zero.
    const Shape lines = data.with(axis, {p.rows != 0, 0});
    p.outer = lines.elements(0, axis),
    p.inner = lines.elements(data.rank() + axis + 1, data.rank());
  }
  inputs[3].expect(p.products ? "grad_output" : "weights", p.products ? result : weights);
  return {p.products ? weights : result};
}

const char* run(const Call& call, const TfrArray* inputs, const TfrArray* outputs,
                const TfrExecutor& on) {
  const TfrAxisBuffers buffers{inputs[0].data,
                               static_cast<const int32_t*>(inputs[1].data),
                               static_cast<const int32_t*>(inputs[2].data),
                               inputs[3].data,
                               inputs[3].data,
                               outputs[0].data};
  return tfr_cpu_run_axis(&call.sparse.problem, &buffers, on.threads);
}

constexpr Family kFamily{resolve, run, nullptr, nullptr,
                         "this resize was saved by version 1.0 or 1.1, and has no GPU kernel"};

}  // namespace

// `axis` counts from the end, so that it does not depend on leading axes.
std::vector<Op> sparse_ops() {
  const std::string matrix = "data: T\nrow_starts: int32\ncolumns: int32\n",
                    attributes = "T: {float, double}\naxis: int = -2";
  return {
      {"ResamplerV2Axis", matrix + "weights: T", "output: T", attributes, prepare<false>, &kFamily},
      {"ResamplerV2AxisProducts", matrix + "grad_output: T", "grad_weights: T", attributes,
       prepare<true>, &kFamily}};
}

}  // namespace tfr
