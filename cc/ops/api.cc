#include "cc/ops/api.h"

#include "cc/ops/call.h"

namespace tfr {
namespace {

// Never destroyed, since TensorFlow's threads may outlive the library's statics.
const std::vector<Op>& all_ops() {
  static const auto& ops = *new std::vector<Op>([] {
    std::vector<Op> all;
    for (const auto& family : {sampler_ops(), sparse_ops()})
      all.insert(all.end(), family.begin(), family.end());
    return all;
  }());
  return ops;
}

Call& inside(TfrCall* call) { return *reinterpret_cast<Call*>(call); }
const Call& inside(const TfrCall* call) { return *reinterpret_cast<const Call*>(call); }
const Family& family_of(const TfrCall* call) { return *all_ops()[inside(call).op].family; }

template <class F>
const char* cause_of_failure(F f) {
  thread_local std::string cause;
  try {
    f();
    return nullptr;
  } catch (const std::exception& error) {
    return (cause = error.what()).c_str();
  }
}

}  // namespace
}  // namespace tfr

const TfrOp* tfr_ops() {
  static const auto& table = *new std::vector<TfrOp>([] {
    std::vector<TfrOp> rows;
    for (const tfr::Op& op : tfr::all_ops()) {
      rows.push_back({op.name.c_str(), op.inputs.c_str(), op.outputs.c_str(), op.attributes.c_str(),
                      op.name.rfind("Addons>", 0) == 0});
    }
    rows.push_back({});
    return rows;
  }());
  return table.data();
}

const char* tfr_call_prepare(TfrCall* call, const char* name, TfrFindAttribute find,
                             void* context) {
  return tfr::cause_of_failure([&] {
    const auto& ops = tfr::all_ops();
    const auto op = std::find_if(ops.begin(), ops.end(), [&](auto& op) { return op.name == name; });
    if (op == ops.end()) tfr::refuse(std::string("there is no op ") + name);
    *call = {};
    tfr::inside(call).op = int32_t(op - ops.begin());
    op->prepare(tfr::inside(call), {find, context});
  });
}

const char* tfr_call_resolve(TfrCall* call, const TfrShape* inputs, int32_t deterministic,
                             TfrAddOutput add_output, void* context) {
  return tfr::cause_of_failure([&] {
    const tfr::Shapes shapes(inputs, inputs + tfr::inside(call).inputs);
    for (const auto& shape : tfr::family_of(call).resolve(tfr::inside(call), shapes, deterministic))
      add_output(context, shape.view());
  });
}

const char* tfr_call_run(const TfrCall* call, const TfrArray* inputs, const TfrArray* outputs,
                         const TfrExecutor* executor) {
  return tfr::family_of(call).run(tfr::inside(call), inputs, outputs, *executor);
}

int64_t tfr_call_cuda_scratch_bytes(const TfrCall* call) {
  const auto bytes = tfr::family_of(call).cuda_scratch_bytes;
  return bytes ? bytes(tfr::inside(call)) : 0;
}

int32_t tfr_call_add_image_index(TfrCall* call, const TfrShape* inputs, int32_t* images,
                                 int32_t* samples) {
  const auto add = tfr::family_of(call).add_image_index;
  const tfr::Shapes shapes(inputs, inputs + tfr::inside(call).inputs);
  return add && add(tfr::inside(call), shapes, *images, *samples);
}
