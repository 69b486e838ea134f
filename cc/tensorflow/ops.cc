// Registers the ops with TensorFlow, with their shape functions and their CPU and GPU kernels. One
// Kernel class serves every op: it asks cc/ops for the output shapes, allocates the outputs, and
// runs the call.
#include <sstream>

#include "cc/tensorflow/binding.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/util/work_sharder.h"
#include "xla/stream_executor/stream.h"

namespace tfr {
namespace {

absl::Status infer_shapes(const char* op, tf::shape_inference::InferenceContext* context) {
  TfrCall call;
  TF_RETURN_IF_ERROR(prepare(call, op, [&](const char* name) {
    const tf::AttrValue* value = nullptr;
    return context->GetAttr(name, &value).ok() ? value : nullptr;
  }));
  Few<Shape> inputs, outputs;
  for (int i = 0; i < context->num_inputs(); ++i) {
    const auto shape = context->input(i);
    inputs.push_back({context->RankKnown(shape), {}});
    for (int a = 0; a < context->Rank(shape); ++a)
      inputs[i].dims.push_back({context->Value(context->Dim(shape, a)), 0});
  }
  TF_RETURN_IF_ERROR(resolve(call, inputs, outputs));
  for (int i = 0; i < context->num_outputs(); ++i) {
    std::vector<tf::shape_inference::DimensionHandle> dims;
    for (const TfrDim dim : outputs[i].dims) dims.push_back(context->MakeDim(dim.size));
    context->set_output(i, outputs[i].ranked ? context->MakeShape(dims) : context->UnknownShape());
  }
  return absl::OkStatus();
}

void define(const TfrOp& op) {
  tf::OpDefBuilder builder(op.name);
  const auto each_line = [](const char* text, auto add) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) add(line);
  };
  each_line(op.inputs, [&](const std::string& line) { builder.Input(line); });
  each_line(op.outputs, [&](const std::string& line) { builder.Output(line); });
  each_line(op.attributes, [&](const std::string& line) { builder.Attr(line); });
  builder.SetShapeFn([name = op.name](auto* context) { return infer_shapes(name, context); });
  tf::OpRegistry::Global()->Register(
      [builder](tf::OpRegistrationData* data) { return builder.Finalize(data); });
}

TfrThreads threads_of(tf::OpKernelContext* context) {
  const auto* cpu = context->device()->tensorflow_cpu_worker_threads();
  return {std::min(cpu->num_threads, tf::GetPerThreadMaxParallelism()), cpu->workers,
          [](void* pool, void (*work)(void*), void* argument) {
            static_cast<tf::thread::ThreadPool*>(pool)->Schedule([=] { work(argument); });
          }};
}

TfrArray array_of(const tf::Tensor& tensor) {
  return {tensor.data(), int64_t(tensor.TotalBytes())};
}

// Returns the op's CUDA stream, or null on a GPU without CUDA. TensorFlow's description of such a
// GPU has no compute capability.
void* cuda_stream_of(tf::OpKernelContext* context) {
  const std::string description(context->device()->attributes().physical_device_desc());
  if (description.find("compute capability") == description.npos) return nullptr;
  return context->op_device_context()->stream()->platform_specific_handle().stream;
}

void run_on_cpu(tf::OpKernelContext* context, const TfrCall& call, const Few<TfrArray>& inputs,
                const Few<TfrArray>& outputs) {
  const TfrThreads threads = threads_of(context);
  const TfrExecutor executor{&threads, nullptr, nullptr};
  OP_REQUIRES_OK(context, status_of(tfr_call_run(&call, inputs.data(), outputs.data(), &executor)));
}

// Runs an op on the CPU although it is placed on a GPU, as happens when a saved model meets a GPU
// that cannot run the kernels. TensorFlow does the copies, because only it can copy from every kind
// of GPU.
void run_through_host(tf::OpKernelContext* context, const TfrCall& call) {
  auto* device = static_cast<tf::Device*>(context->device());
  tf::DeviceContext* copier = context->op_device_context();
  Few<tf::Tensor> copies;
  Few<TfrArray> inputs, outputs;
  const auto add_copy = [&](const tf::Tensor& tensor, Few<TfrArray>& arrays) {
    arrays.push_back(array_of(copies.emplace_back(tensor.dtype(), tensor.shape())));
    return status_of(copies.back().IsInitialized() ? nullptr : "out of memory on the host");
  };
  for (int i = 0; i < context->num_inputs(); ++i) {
    OP_REQUIRES_OK(context, add_copy(context->input(i), inputs));
    if (inputs[i].bytes)
      OP_REQUIRES_OK(context,
                     copier->CopyDeviceTensorToCPUSync(&context->input(i), "", device, &copies[i]));
  }
  for (int i = 0; i < context->num_outputs(); ++i)
    OP_REQUIRES_OK(context, add_copy(*context->mutable_output(i), outputs));
  run_on_cpu(context, call, inputs, outputs);
  for (int i = 0; i < context->num_outputs() && context->status().ok(); ++i) {
    if (outputs[i].bytes)
      OP_REQUIRES_OK(context, copier->CopyCPUTensorToDeviceSync(&copies[inputs.size() + i], device,
                                                                context->mutable_output(i)));
  }
}

class Kernel : public tf::OpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* context)
      : OpKernel(context), on_gpu_(context->device_type() == tf::DEVICE_GPU) {
    OP_REQUIRES_OK(context, prepare(prepared_, context->def()));
  }

  void Compute(tf::OpKernelContext* context) override {
    TfrCall call = prepared_;
    Few<Shape> input_shapes(context->num_inputs()), output_shapes;
    Few<TfrArray> inputs, outputs;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const tf::Tensor& input = context->input(i);
      for (int a = 0; a < input.dims(); ++a) input_shapes[i].dims.push_back({input.dim_size(a), 0});
      inputs.push_back(array_of(input));
    }
    OP_REQUIRES_OK(context, resolve(call, input_shapes, output_shapes));
    for (int i = 0; i < context->num_outputs(); ++i) {
      tf::TensorShape shape;
      tf::Tensor* output;
      OP_REQUIRES_OK(context, output_shapes[i].to(shape));
      OP_REQUIRES_OK(context, context->allocate_output(i, shape, &output));
      outputs.push_back(array_of(*output));
    }

    if (!on_gpu_) return run_on_cpu(context, call, inputs, outputs);
    void* stream = cuda_stream_of(context);
    if (!tfr_serves_stream(stream)) return run_through_host(context, call);
    tf::Tensor scratch;
    OP_REQUIRES_OK(context, context->allocate_temp(tf::DT_UINT8,
                                                   {tfr_call_cuda_scratch_bytes(&call)}, &scratch));
    const TfrExecutor executor{nullptr, stream, scratch.data()};
    OP_REQUIRES_OK(context,
                   status_of(tfr_call_run(&call, inputs.data(), outputs.data(), &executor)));
  }

 private:
  const bool on_gpu_;
  TfrCall prepared_;
};

bool register_ops(bool of_addons) {
  for (const TfrOp* op = tfr_ops(); op->name; ++op) {
    if (bool(op->is_addons) == of_addons) define(*op);
  }
  return register_kernels<Kernel>(of_addons, {tf::DEVICE_CPU, tf::DEVICE_GPU});
}

const bool kRegistered = register_ops(false);

}  // namespace

// Registers the ops that have Addons' names. The caller must make sure that Addons itself is not
// loaded.
extern "C" TFR_EXPORT void tfr_register_addons_ops() { register_ops(true); }

}  // namespace tfr
