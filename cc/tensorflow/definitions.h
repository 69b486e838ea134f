// The ops' definitions. Stored models depend on them: a new attribute needs a default that keeps
// the old meaning, and inputs never change.
#pragma once

#include "cc/tensorflow/call.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tfr {

template <Op kOp>
absl::Status infer_shapes(tensorflow::shape_inference::InferenceContext* context) {
  Call call;
  TF_RETURN_IF_ERROR(call.read_attributes(kOp, [&](const char* name) {
    const tensorflow::AttrValue* value = nullptr;
    return context->GetAttr(name, &value).ok() ? value : nullptr;
  }));
  Shapes inputs(context->num_inputs()), outputs;
  for (int i = 0; i < context->num_inputs(); ++i) {
    tensorflow::TensorShapeProto shape;
    context->ShapeHandleToProto(context->input(i), &shape);
    TF_RETURN_IF_ERROR(Shape::BuildPartialTensorShape(shape, &inputs[i]));
  }
  TF_RETURN_IF_ERROR(call.resolve(inputs, outputs));
  for (int i = 0; i < context->num_outputs(); ++i) {
    tensorflow::shape_inference::ShapeHandle shape;
    TF_RETURN_IF_ERROR(context->MakeShapeFromPartialTensorShape(outputs[i], &shape));
    context->set_output(i, shape);
  }
  return absl::OkStatus();
}

#define TFR_FLOATS "half, bfloat16, float, double"
#define TFR_SAMPLER_ATTRIBUTES                                                                  \
  Input("image_index: indices * int32")                                                         \
      .Attr("Twarp: {" TFR_FLOATS "}")                                                          \
      .Attr("indices: int >= 0 = 0")                                                            \
      .Attr(                                                                                    \
          "interpolation: {'nearest', 'linear', 'cubic', 'cubic_sharp', 'bspline', 'quintic', " \
          "'lanczos3', 'lanczos5', 'nearest_away'} = 'linear'")                                 \
      .Attr("fill_mode: {'constant', 'nearest', 'wrap', 'mirror', 'reflect'} = 'constant'")     \
      .Attr("gradient: {'symmetric', 'right', 'smooth'} = 'symmetric'")                         \
      .Attr("smoothing: float = 0")                                                             \
      .Attr("coordinates: {'pixels', 'corners', 'edges', 'flow', 'box'} = 'pixels'")            \
      .Attr("order: list(int) = []")

REGISTER_OP("ResamplerV2")
    .Input("data: T")
    .Input("warp: Twarp")
    .Input("fill_value: fills * T")
    .Output("output: T")
    .Attr("T: {" TFR_FLOATS
          ", complex64, complex128, int8, uint8, int16, uint16, int32, uint32, int64, uint64}")
    .Attr("fills: int >= 0 = 0")
    .TFR_SAMPLER_ATTRIBUTES.SetShapeFn(infer_shapes<Op::kSample>);

REGISTER_OP("ResamplerV2Grad")
    .Input("data: T")
    .Input("warp: Twarp")
    .Input("grad_output: T")
    .Input("fill_value: fills * T")
    .Output("grad_data: T")
    .Output("grad_warp: Twarp")
    .Attr("T: {" TFR_FLOATS ", complex64, complex128}")
    .Attr("fills: int >= 0 = 0")
    .Attr("to_data: bool = true")
    .Attr("to_warp: bool = true")
    .TFR_SAMPLER_ATTRIBUTES.SetShapeFn(infer_shapes<Op::kGrad>);

// `layout` is an empty tensor of shape [batch, *size, 0]. Unlike a tensor of sizes, it needs no
// host memory, no constant folding under XLA and no shape inference of its own.
REGISTER_OP("ResamplerV2Splat")
    .Input("values: T")
    .Input("warp: Twarp")
    .Input("layout: float")
    .Output("output: T")
    .Attr("T: {" TFR_FLOATS ", complex64, complex128}")
    .TFR_SAMPLER_ATTRIBUTES.SetShapeFn(infer_shapes<Op::kSplat>);

// `axis` counts from the end, so that it does not depend on leading axes.
REGISTER_OP("ResamplerV2Axis")
    .Input("data: T")
    .Input("row_starts: int32")
    .Input("columns: int32")
    .Input("weights: T")
    .Output("output: T")
    .Attr("T: {float, double}")
    .Attr("axis: int = -2")
    .SetShapeFn(infer_shapes<Op::kAxis>);

REGISTER_OP("ResamplerV2AxisProducts")
    .Input("data: T")
    .Input("row_starts: int32")
    .Input("columns: int32")
    .Input("grad_output: T")
    .Output("grad_weights: T")
    .Attr("T: {float, double}")
    .Attr("axis: int = -2")
    .SetShapeFn(infer_shapes<Op::kAxisProducts>);

inline void define_addons_ops() {
  REGISTER_OP("Addons>Resampler")
      .Input("data: T")
      .Input("warp: T")
      .Output("output: T")
      .Attr("T: {" TFR_FLOATS "}")
      .SetShapeFn(infer_shapes<Op::kSample>);
  REGISTER_OP("Addons>ResamplerGrad")
      .Input("data: T")
      .Input("warp: T")
      .Input("grad_output: T")
      .Output("grad_data: T")
      .Output("grad_warp: T")
      .Attr("T: {" TFR_FLOATS "}")
      .SetShapeFn(infer_shapes<Op::kGrad>);
}

}  // namespace tfr
