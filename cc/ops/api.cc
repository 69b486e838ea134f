// Implements api.h. Each function finds the call's op, and forwards to the op's Family (call.h).
// Exceptions become error strings here, and a call that a GPU cannot run falls back to the CPU.

#include "cc/ops/api.h"

#include <atomic>
#include <cstdio>
#include <memory>

#include "cc/cuda/health.h"
#include "cc/ops/call.h"

namespace tfr {
namespace {

// Returns the ops of all families. The vector is never destroyed, because TensorFlow's threads may
// outlive the library's statics.
const std::vector<Op>& all_ops() {
  static const auto& ops = *new std::vector<Op>([] {
    std::vector<Op> all;
    for (const auto& family :
         {sampler_ops(), separable_ops(), sums_ops(), sparse_ops(), map_ops(), bins_ops()})
      all.insert(all.end(), family.begin(), family.end());
    return all;
  }());
  return ops;
}

Call& inside(TfrCall* call) { return *reinterpret_cast<Call*>(call); }
const Call& inside(const TfrCall* call) { return *reinterpret_cast<const Call*>(call); }
const Family& family_of(const TfrCall* call) { return *all_ops()[inside(call).op].family; }

using cuda::cause_of_failure;

void warn_of_host(const char* obstacle) {
  static std::atomic<bool> warned{false};
  if (!warned.exchange(true))
    std::fprintf(stderr, "tf_resampler copies ops placed on a GPU to the CPU, which is slow: %s\n",
                 obstacle);
}

// Runs a GPU call on the CPU, by copying its arrays to the host and back. This fallback serves
// bindings that cannot make the copies themselves, such as XLA's, and calls whose GPU kernel fails.
const char* run_through_host(const TfrCall* call, const TfrArray* inputs, const TfrArray* outputs,
                             cuda::Stream& stream, const char* obstacle) {
  warn_of_host(obstacle);
  const int input_count = inside(call).inputs, output_count = inside(call).outputs;
  std::vector<std::unique_ptr<char[]>> memory;
  std::vector<TfrArray> copies;
  for (int i = 0; i < input_count + output_count; ++i) {
    const TfrArray& array = i < input_count ? inputs[i] : outputs[i - input_count];
    copies.push_back({memory.emplace_back(new char[array.bytes]).get(), array.bytes});
    if (i < input_count) stream.to_host(copies[i].data, array.data, array.bytes);
  }
  const TfrArray* results = copies.data() + input_count;
  const TfrThreads this_thread{1, nullptr, nullptr};
  const TfrExecutor on_cpu{&this_thread, nullptr, nullptr};
  const char* error = family_of(call).run(inside(call), copies.data(), results, on_cpu);
  for (int i = 0; i < output_count && !error; ++i)
    stream.to_device(outputs[i].data, results[i].data, results[i].bytes);
  return error;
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
  // Return early if every output is empty. An empty tensor's other sizes may be huge, and the
  // kernels must not loop over them.
  const auto is_empty = [](const TfrArray& array) { return array.bytes == 0; };
  if (std::all_of(outputs, outputs + tfr::inside(call).outputs, is_empty)) return nullptr;
  const auto run = [&] {
    return tfr::family_of(call).run(tfr::inside(call), inputs, outputs, *executor);
  };
  if (executor->threads) return run();
  const char* error = nullptr;
  const char* failure = tfr::cause_of_failure([&] {
    tfr::cuda::Stream stream(executor->stream);
    const char* obstacle = tfr::family_of(call).why_no_cuda;
    if (!obstacle) obstacle = tfr::cuda::obstacle_of(stream);
    // A kernel that fails to compile or launch marks the GPU as unusable, so call obstacle_of again
    // after an error.
    if (!obstacle && (error = run())) obstacle = tfr::cuda::obstacle_of(stream);
    if (obstacle) error = tfr::run_through_host(call, inputs, outputs, stream, obstacle);
  });
  return failure ? failure : error;
}

int32_t tfr_is_out_of_memory(const char* cause) {
  return std::string_view(cause).rfind("out of memory", 0) == 0;
}

int32_t tfr_serves_stream(void* handle) {
  const char* obstacle = "the GPU is not CUDA's";
  const char* failure = tfr::cause_of_failure([&] {
    if (!handle) return;
    tfr::cuda::Stream stream(handle);
    obstacle = tfr::cuda::obstacle_of(stream);
  });
  // Running out of memory does not make the GPU unusable. If memory is still short when the op
  // runs, the op reports the error.
  if (failure && tfr_is_out_of_memory(failure)) return true;
  if (failure || obstacle) tfr::warn_of_host(failure ? failure : obstacle);
  return !failure && !obstacle;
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
