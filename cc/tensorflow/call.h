// One op's attributes and shapes, checked and turned into the kernels' plain structs. The shape
// functions, the op kernels and the XLA kernels all go through here.
#pragma once

#include "absl/functional/function_ref.h"
#include "cc/core/api.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/tensor_shape.h"

namespace tfr {

enum class Op : int64_t { kSample, kGrad, kSplat, kAxis, kAxisProducts };

// Calls X(name, Op) for each op of ours, and for those of Addons that we can stand in for.
#define TFR_FOR_EACH_OP(X)          \
  X("ResamplerV2", Op::kSample)     \
  X("ResamplerV2Grad", Op::kGrad)   \
  X("ResamplerV2Splat", Op::kSplat) \
  X("ResamplerV2Axis", Op::kAxis)   \
  X("ResamplerV2AxisProducts", Op::kAxisProducts)
#define TFR_FOR_EACH_ADDONS_OP(X)    \
  X("Addons>Resampler", Op::kSample) \
  X("Addons>ResamplerGrad", Op::kGrad)

constexpr int kMaxInputs = 5;
using Shape = tensorflow::PartialTensorShape;
using Shapes = absl::InlinedVector<Shape, kMaxInputs>;
using FindAttribute = absl::FunctionRef<const tensorflow::AttrValue*(const char* name)>;

// Where a call runs: on `threads` or, if that is null, on a CUDA stream.
struct Executor {
  const TfrThreads* threads;
  void* stream;
  void* scratch;
};

// Plain data, so that XLA can carry it from compile time to run time.
struct Call {
  Op op;
  int32_t fills, indices, orders;  // the lengths of the optional inputs, and of `order`
  TfrProblem problem;
  int64_t along;  // the data's axis that a matrix applies to, counted from the end
  TfrAxisProblem axis;

  absl::Status read_attributes(Op, FindAttribute);
  absl::Status read_attributes(Op which, const tensorflow::AttrSlice& attributes) {
    return read_attributes(which, [&](const char* name) { return attributes.Find(name); });
  }
  // Shapes may be partly unknown. If none is, the call is ready to run afterwards.
  absl::Status resolve(const Shapes& inputs, Shapes& outputs);
  int64_t cuda_scratch_bytes() const;
  // Returns null, or the cause of an error.
  const char* run(const void* const* inputs, void* const* outputs, const Executor&) const;
};

}  // namespace tfr
