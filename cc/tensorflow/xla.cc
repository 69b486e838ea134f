// Registers the ops with XLA. At compile time each op becomes a custom call, which carries its
// TfrCall as an attribute. At run time one FFI handler per platform unpacks the TfrCall and runs
// it.
#include "cc/tensorflow/binding.h"

// The five macros here are the include guards of headers that pull in most of XLA. Compiling those
// headers would double the time of the first `import tf_resampler`. Defining the guards skips the
// headers, and xla_op_kernel.h gets stand-in declarations. XlaOpKernelContext then has the wrong
// memory layout, so never call its inline methods.
#define TENSORFLOW_COMPILER_TF2XLA_XLA_COMPILER_H_
#define TENSORFLOW_COMPILER_TF2XLA_XLA_CONTEXT_H_
#define TENSORFLOW_COMPILER_TF2XLA_XLA_EXPRESSION_H_
#define TENSORFLOW_COMPILER_TF2XLA_XLA_RESOURCE_H_
#define XLA_HLO_BUILDER_VALUE_INFERENCE_H_
namespace xla {
class ValueInference {};
enum ValueInferenceMode { kValue };
}  // namespace xla
namespace tensorflow {
class XlaCompiler;
class XlaContext;
class XlaExpression;
class XlaResource;
extern const char *const DEVICE_CPU_XLA_JIT, *const DEVICE_GPU_XLA_JIT;
}  // namespace tensorflow

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "xla/ffi/api/ffi.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla/shape_util.h"

// GetXlaFfiApi is declared here because its own header conflicts with the FFI header for external
// code. `tensorflow-cpu` exports this function, but not XLA_FFI_GetApi.
namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();
}

namespace tfr {
namespace {

namespace ffi = xla::ffi;

constexpr char kTarget[] = "tf_resampler";

// Runs the TfrCall that `words` holds. `results` holds the op's outputs, followed by the scratch
// memory.
ffi::Error run(ffi::Span<const int64_t> words, ffi::RemainingArgs arguments,
               ffi::RemainingRets results, const TfrThreads* threads, void* stream) {
  TfrCall call;
  if (words.size() != std::size(call.words)) {
    return ffi::Error::InvalidArgument("compiled with another build of tf_resampler");
  }
  std::copy(words.begin(), words.end(), call.words);
  const auto array_of = [](const ffi::AnyBuffer& buffer) {
    return TfrArray{buffer.untyped_data(), int64_t(buffer.size_bytes())};
  };
  Few<TfrArray> inputs, outputs;
  for (size_t i = 0; i < arguments.size(); ++i)
    inputs.push_back(array_of(*arguments.get<ffi::AnyBuffer>(i)));
  for (size_t i = 0; i < results.size(); ++i)
    outputs.push_back(array_of(*results.get<ffi::AnyBuffer>(i).value()));
  const TfrExecutor executor{threads, stream, outputs.back().data};
  const char* error = tfr_call_run(&call, inputs.data(), outputs.data(), &executor);
  if (!error) return ffi::Error::Success();
  return tfr_is_out_of_memory(error) ? ffi::Error(ffi::ErrorCode::kResourceExhausted, error)
                                     : ffi::Error::InvalidArgument(error);
}

ffi::Error run_on_cpu(ffi::ThreadPool pool, ffi::Span<const int64_t> words,
                      ffi::RemainingArgs arguments, ffi::RemainingRets results) {
  const TfrThreads threads{int32_t(pool.num_threads()), &pool,
                           [](void* pool, void (*work)(void*), void* argument) {
                             static_cast<ffi::ThreadPool*>(pool)->Schedule([=] { work(argument); });
                           }};
  return run(words, arguments, results, &threads, nullptr);
}

ffi::Error run_on_gpu(void* stream, ffi::Span<const int64_t> words, ffi::RemainingArgs arguments,
                      ffi::RemainingRets results) {
  return run(words, arguments, results, nullptr, stream);
}

template <class Context>
auto binding() {
  return ffi::Ffi::Bind()
      .Ctx<Context>()
      .template Attr<ffi::Span<const int64_t>>("call")
      .RemainingArgs()
      .RemainingRets();
}

XLA_FFI_DEFINE_HANDLER(kOnCpu, run_on_cpu, binding<ffi::ThreadPool>());
XLA_FFI_DEFINE_HANDLER(kOnGpu, run_on_gpu, binding<ffi::PlatformStream<void*>>());
XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), kTarget, "Host", kOnCpu);
XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), kTarget, "CUDA", kOnGpu);

// The operands of a custom call, which cannot have dynamic sizes. Each dynamic axis is padded with
// zeros up to its bound, and gets a tag. Output axes that inherit the tag get the dynamic size
// back.
struct Operands {
  std::vector<xla::XlaOp> values, dynamic_sizes;  // the size for tag t is dynamic_sizes[t - 1]
  std::vector<xla::Shape> layouts;
  Few<Shape> shapes;

  void add(xla::XlaOp value, const xla::Shape& shape) {
    xla::XlaBuilder* builder = value.builder();
    Shape& ours = shapes.emplace_back();
    for (const int64_t size : shape.dimensions()) {
      const int64_t axis = ours.dims.size();
      ours.dims.push_back({size, 0});
      if (!shape.is_dynamic_dimension(axis)) continue;
      dynamic_sizes.push_back(xla::GetDimensionSize(value, axis));
      ours.dims.back().tag = int32_t(dynamic_sizes.size());
      value = xla::RemoveDynamicDimension(value, axis);
    }
    for (size_t axis = 0; axis < ours.dims.size(); ++axis) {
      if (!ours.dims[axis].tag) continue;
      const auto place = xla::Iota(builder, layout_of(xla::S32, ours), axis);
      const auto zero =
          xla::ConvertElementType(xla::ConstantR0<int32_t>(builder, 0), shape.element_type());
      value = xla::Select(xla::Lt(place, size_of(ours.dims[axis])), value,
                          xla::Broadcast(zero, shape.dimensions()));
    }
    values.push_back(value);
    layouts.push_back(layout_of(shape.element_type(), ours));
  }

  void add_image_index(int images, int samples) {
    xla::XlaBuilder* builder = values[0].builder();
    const int64_t count = shapes[samples].dims[0].size;
    const auto last = xla::Max(size_of(shapes[images].dims[0]) - xla::ConstantR0(builder, 1),
                               xla::ConstantR0(builder, 0));
    add(xla::Min(xla::Iota(builder, xla::S32, count), last),
        xla::ShapeUtil::MakeShape(xla::S32, {count}));
  }

  xla::XlaOp size_of(TfrDim dim) const { return dynamic_sizes[dim.tag - 1]; }

  static xla::Shape layout_of(xla::PrimitiveType type, const Shape& shape) {
    Few<int64_t> sizes;
    for (const TfrDim dim : shape.dims) sizes.push_back(dim.size);
    return xla::ShapeUtil::MakeShapeWithDescendingLayout(type, sizes);
  }
};

class Kernel : public tf::XlaOpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* context)
      : XlaOpKernel(context), on_gpu_(context->device_type() == tf::DEVICE_GPU_XLA_JIT) {
    OP_REQUIRES_OK(context, prepare(prepared_, context->def()));
  }

  void Compile(tf::XlaOpKernelContext* context) override {
    TfrCall call = prepared_;
    Operands operands;
    for (int i = 0; i < num_inputs(); ++i) {
      const auto shape = context->InputXlaShape(i);
      OP_REQUIRES_OK(context, shape.status());
      operands.add(context->Input(i), *shape);
    }
    int32_t images, samples;
    if (tfr_call_add_image_index(&call, views_of(operands.shapes).data(), &images, &samples))
      operands.add_image_index(images, samples);

    Few<Shape> outputs;
    OP_REQUIRES_OK(context, resolve(call, operands.shapes, outputs));
    std::vector<xla::Shape> results;
    for (int i = 0; i < num_outputs(); ++i) {
      tf::TensorShape representable;
      OP_REQUIRES_OK(context, outputs[i].to(representable));
      results.push_back(Operands::layout_of(context->output_xla_type(i), outputs[i]));
    }
    results.push_back(
        xla::ShapeUtil::MakeShape(xla::U8, {on_gpu_ ? tfr_call_cuda_scratch_bytes(&call) : 0}));

    std::string words;
    for (const int64_t word : call.words)
      words += (words.empty() ? "" : ", ") + std::to_string(word);
    const xla::XlaOp tuple = xla::CustomCallWithLayout(
        context->builder(), kTarget, operands.values, xla::ShapeUtil::MakeTupleShape(results),
        operands.layouts, "{call = array<i64: " + words + ">}", false, {}, nullptr,
        xla::CustomCallSchedule::SCHEDULE_NONE, xla::CustomCallApiVersion::API_VERSION_TYPED_FFI);
    for (int i = 0; i < num_outputs(); ++i) {
      xla::XlaOp output = xla::GetTupleElement(tuple, i);
      for (size_t axis = 0; axis < outputs[i].dims.size(); ++axis) {
        if (const TfrDim dim = outputs[i].dims[axis]; dim.tag)
          output = xla::SetDimensionSize(output, operands.size_of(dim), axis);
      }
      context->SetOutput(i, output);
    }
  }

 private:
  const bool on_gpu_;
  TfrCall prepared_;
};

// Registers the kernels directly. REGISTER_XLA_OP would have no effect if XLA had run before this
// library was loaded.
bool register_ops(bool of_addons) {
  return register_kernels<Kernel>(of_addons, {tf::DEVICE_CPU_XLA_JIT, tf::DEVICE_GPU_XLA_JIT});
}

const bool kRegistered = register_ops(false);

}  // namespace

extern "C" TFR_EXPORT void tfr_register_addons_ops() { register_ops(true); }

}  // namespace tfr
