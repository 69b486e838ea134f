#include "cc/tensorflow/call.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tensorflow/core/framework/attr_value.pb.h"
#include "tensorflow/core/framework/types.h"
#include "tensorflow/core/util/determinism.h"

namespace tfr {
namespace {

namespace tf = tensorflow;
using Dims = absl::InlinedVector<int64_t, 6>;
constexpr int64_t kUnknown = -1;

// Lists are in the order of the C interface's enums, and the op's definition admits nothing else.
template <class Enum, class Item>
Enum position_of(const Item& item, std::initializer_list<Item> items) {
  return Enum(std::find(items.begin(), items.end(), item) - items.begin());
}

template <class Enum>
Enum choice(FindAttribute find, const char* name, Enum absent,
            std::initializer_list<absl::string_view> names) {
  const tf::AttrValue* value = find(name);
  return value ? position_of<Enum, absl::string_view>(value->s(), names) : absent;
}

TfrDtype dtype_of(tf::DataType type) {
  if (type == tf::DT_COMPLEX64) return kTfrFloat32;
  if (type == tf::DT_COMPLEX128) return kTfrFloat64;
  return position_of<TfrDtype>(type, {tf::DT_HALF, tf::DT_BFLOAT16, tf::DT_FLOAT, tf::DT_DOUBLE,
                                      tf::DT_INT8, tf::DT_UINT8, tf::DT_INT16, tf::DT_UINT16,
                                      tf::DT_INT32, tf::DT_UINT32, tf::DT_INT64, tf::DT_UINT64});
}

int64_t dim(const Shape& shape, int axis) {
  return shape.unknown_rank() ? kUnknown : shape.dim_size(axis < 0 ? shape.dims() + axis : axis);
}
bool differ(int64_t a, int64_t b) { return a != kUnknown && b != kUnknown && a != b; }
bool has_rank(const Shape& shape, int least, int most) {
  return shape.unknown_rank() || (shape.dims() >= least && shape.dims() <= most);
}

absl::Status with_dim(const Shape& shape, int axis, int64_t size, Shape& result) {
  result = Shape();
  if (shape.unknown_rank()) return absl::OkStatus();
  Dims dims;
  for (int a = 0; a < shape.dims(); ++a) dims.push_back(shape.dim_size(a));
  dims[axis < 0 ? shape.dims() + axis : axis] = size;
  return Shape::MakePartialShape(dims.data(), int(dims.size()), &result);
}

absl::Status expect(const char* name, const Shape& actual, const Shape& expected) {
  if (actual.IsCompatibleWith(expected)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(name, " must have shape ", expected.DebugString(),
                                                 ", but has ", actual.DebugString()));
}

// Returns what is wrong with the pair, or null.
const char* mismatch(const Call& call, const Shape& data, const Shape& warp) {
  if (!has_rank(data, 3, 5)) return "data must be [B, W, C], [B, H, W, C] or [B, D, H, W, C]";
  if (!has_rank(warp, 2, INT32_MAX)) return "warp must be [B, ..., R]";
  const int64_t rank = data.unknown_rank() ? dim(warp, -1) : data.dims() - 2;
  if (differ(dim(warp, -1), rank) || rank == 0 || rank > 3) {
    return "warp must be [B, ..., R], where R is the number of data's spatial axes, 1 to 3";
  }
  if (call.orders > 0 && differ(call.orders, rank))
    return "order must have one entry per spatial axis";
  if (!call.indices && differ(dim(data, 0), dim(warp, 0)) && dim(data, 0) != 1) {
    return "data's batch must be warp's, or 1";
  }
  if (call.problem.coordinates == kTfrFlow && !data.unknown_rank() && !warp.unknown_rank()) {
    bool same = warp.dims() == data.dims();
    for (int a = 1; same && a <= rank; ++a) same = !differ(dim(data, a), dim(warp, a));
    if (!same) return "a flow must have data's spatial shape";
  }
  return nullptr;
}

void measure(const Shape& data, const Shape& warp, TfrProblem& p) {
  p.rank = data.dims() - 2;
  p.images = dim(data, 0);
  p.batch = dim(warp, 0);
  p.channels = dim(data, -1) << p.complex;
  for (int a = 0; a < 3; ++a) p.size[a] = a < p.rank ? dim(data, -2 - a) : 1, p.grid[a] = 1;
  for (int a = 0; a < warp.dims() - 2; ++a) p.grid[std::min(a, 2)] *= dim(warp, -2 - a);
  p.points = p.grid[0] * p.grid[1] * p.grid[2];
  p.deterministic = tf::OpDeterminismRequired();
}

absl::Status resolve_sampler(Call& call, const Shapes& inputs, Shapes& outputs) {
  const bool splat = call.op == Op::kSplat;
  const Shape& warp = inputs[1];
  Shape data = inputs[0];
  if (splat) {
    if (!has_rank(inputs[0], 2, INT32_MAX) || !has_rank(inputs[2], 3, 5)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "values must be [B, ..., C] and layout [B, *size, 0] with 1 to 3 sizes; got values ",
          inputs[0].DebugString(), " and layout ", inputs[2].DebugString()));
    }
    TF_RETURN_IF_ERROR(with_dim(inputs[2], -1, dim(inputs[0], -1), data));
  }
  if (const char* cause = mismatch(call, data, warp)) {
    return absl::InvalidArgumentError(
        absl::StrCat(cause, "; got data ", data.DebugString(), " and warp ", warp.DebugString()));
  }
  Shape samples;
  TF_RETURN_IF_ERROR(with_dim(warp, -1, dim(data, -1), samples));
  int next = call.op == Op::kSample ? 2 : 3;
  if (call.fills) TF_RETURN_IF_ERROR(expect("fill_value", inputs[next++], Shape(Dims{})));
  if (call.indices) TF_RETURN_IF_ERROR(expect("image_index", inputs[next], Shape({dim(warp, 0)})));

  if (call.op == Op::kSample) {
    outputs = {samples};
  } else if (splat) {
    TF_RETURN_IF_ERROR(expect("values", inputs[0], samples));
    outputs = {data};
  } else {
    TF_RETURN_IF_ERROR(expect("grad_output", inputs[2], samples));
    const Shape skipped({0});
    outputs = {call.problem.results & kTfrGradData ? data : skipped,
               call.problem.results & kTfrGradWarp ? warp : skipped};
  }
  if (data.IsFullyDefined() && warp.IsFullyDefined()) measure(data, warp, call.problem);
  return absl::OkStatus();
}

absl::Status resolve_axis(Call& call, const Shapes& inputs, Shapes& outputs) {
  const Shape &data = inputs[0], &row_starts = inputs[1], &columns = inputs[2];
  if (call.along >= 0 || (!data.unknown_rank() && call.along < -data.dims())) {
    return absl::InvalidArgumentError(
        absl::StrCat("axis must be one of data's, counted from the end; got ", call.along, " for ",
                     data.DebugString()));
  }
  if (!has_rank(row_starts, 1, 1) || !has_rank(columns, 1, 1) || dim(row_starts, 0) == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("row_starts must be [rows + 1] and columns [entries]; got ",
                     row_starts.DebugString(), " and ", columns.DebugString()));
  }
  TfrAxisProblem& p = call.axis;
  p.rows = std::max(dim(row_starts, 0) - 1, kUnknown);
  p.entries = dim(columns, 0);
  Shape product, weights({p.entries});
  TF_RETURN_IF_ERROR(with_dim(data, call.along, p.rows, product));
  if (data.IsFullyDefined()) {
    p.outer = p.inner = 1;
    p.columns = dim(data, call.along);
    // The other sizes of an empty tensor may have a product that overflows.
    if (data.num_elements() == 0 && product.num_elements() <= 0) p.outer = p.inner = 0;
    for (int a = -data.dims(); a < 0; ++a) {
      if (a != call.along) (a < call.along ? p.outer : p.inner) *= dim(data, a);
    }
  }
  outputs = {p.products ? weights : product};
  return p.products ? expect("grad_output", inputs[3], product)
                    : expect("weights", inputs[3], weights);
}

}  // namespace

// Addons' ops have only `T`, so every other attribute may be absent.
absl::Status Call::read_attributes(Op which, FindAttribute find) {
  *this = Call{};
  op = which;
  const tf::DataType type = find("T")->type();
  axis.dtype = problem.dtype = problem.warp_dtype = dtype_of(type);
  axis.products = op == Op::kAxisProducts;
  problem.complex = tf::DataTypeIsComplex(type);
  problem.interpolation = choice(find, "interpolation", kTfrLinear,
                                 {"nearest", "linear", "cubic", "cubic_sharp", "bspline", "quintic",
                                  "lanczos3", "lanczos5", "nearest_away"});
  problem.fill_mode =
      choice(find, "fill_mode", kTfrConstant, {"constant", "nearest", "wrap", "mirror", "reflect"});
  problem.gradient = choice(find, "gradient", kTfrSymmetric, {"symmetric", "right", "smooth"});
  problem.coordinates =
      choice(find, "coordinates", kTfrPixels, {"pixels", "corners", "edges", "flow", "box"});
  problem.results = op == Op::kSample  ? kTfrOutput
                    : op == Op::kSplat ? kTfrGradData
                                       : kTfrGradData | kTfrGradWarp;
  if (const auto* value = find("Twarp")) problem.warp_dtype = dtype_of(value->type());
  if (const auto* value = find("axis")) along = value->i();
  if (const auto* value = find("smoothing")) problem.smoothing = value->f();
  if (const auto* value = find("fills")) fills = int32_t(std::min<int64_t>(value->i(), 2));
  if (const auto* value = find("indices")) indices = int32_t(std::min<int64_t>(value->i(), 2));
  if (const auto* value = find("to_data"); value && !value->b()) problem.results &= ~kTfrGradData;
  if (const auto* value = find("to_warp"); value && !value->b()) problem.results &= ~kTfrGradWarp;
  if (const auto* value = find("order")) {
    orders = value->list().i_size();
    for (int a = 0; a < std::min(orders, 3); ++a) {
      problem.order[a] = int32_t(std::clamp<int64_t>(value->list().i(a), -1, INT32_MAX));
    }
  }
  if (fills > 1 || indices > 1) {
    return absl::InvalidArgumentError("fill_value and image_index hold at most one tensor each");
  }
  return absl::OkStatus();
}

absl::Status Call::resolve(const Shapes& inputs, Shapes& outputs) {
  return (op >= Op::kAxis ? resolve_axis : resolve_sampler)(*this, inputs, outputs);
}

int64_t Call::cuda_scratch_bytes() const {
  return op >= Op::kAxis ? 0 : tfr_cuda_scratch_bytes(&problem);
}

const char* Call::run(const void* const* inputs, void* const* outputs, const Executor& on) const {
  if (op >= Op::kAxis) {
    const TfrAxisBuffers buffers{inputs[0],
                                 static_cast<const int32_t*>(inputs[1]),
                                 static_cast<const int32_t*>(inputs[2]),
                                 inputs[3],
                                 inputs[3],
                                 outputs[0]};
    return on.threads ? tfr_cpu_run_axis(&axis, &buffers, on.threads)
                      : tfr_cuda_run_axis(&axis, &buffers, on.stream);
  }
  TfrBuffers buffers{};
  buffers.warp = inputs[1];
  buffers.scratch = on.scratch;
  if (op == Op::kSample) {
    buffers.data = inputs[0];
    buffers.output = outputs[0];
  } else if (op == Op::kSplat) {
    buffers.grad_output = inputs[0];
    buffers.grad_data = outputs[0];
  } else {
    buffers.data = inputs[0];
    buffers.grad_output = inputs[2];
    buffers.grad_data = outputs[0];
    buffers.grad_warp = outputs[1];
  }
  int next = op == Op::kSample ? 2 : 3;
  if (fills) buffers.fill = inputs[next++];
  if (indices) buffers.image_index = static_cast<const int32_t*>(inputs[next]);
  return on.threads ? tfr_cpu_run(&problem, &buffers, on.threads)
                    : tfr_cuda_run(&problem, &buffers, on.stream);
}

}  // namespace tfr
