// Code that the two bindings, ops.cc and xla.cc, share. It converts TensorFlow's attributes and
// shapes to the types of cc/ops/api.h, and that interface's errors to statuses.
#pragma once

#include <cstring>
#include <string>

// Recent Abseil rejects g++ 9, although the parts that the bindings use compile. Defining this
// include guard skips the check.
#if !defined(__clang__) && __GNUC__ < 10
#define ABSL_BASE_POLICY_CHECKS_H_
#endif

#include "absl/container/inlined_vector.h"
#include "cc/ops/api.h"
#include "tensorflow/core/framework/attr_value.pb.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/determinism.h"

namespace tfr {

namespace tf = tensorflow;

template <class T>
using Few = absl::InlinedVector<T, 6>;
using Dims = Few<TfrDim>;

inline absl::Status status_of(const char* error) {
  if (!error) return absl::OkStatus();
  return tfr_is_out_of_memory(error) ? absl::ResourceExhaustedError(error)
                                     : absl::InvalidArgumentError(error);
}

inline std::string text_of(const tf::AttrValue& value) {
  switch (value.value_case()) {
    case tf::AttrValue::kS: return std::string(value.s());
    case tf::AttrValue::kI: return std::to_string(value.i());
    case tf::AttrValue::kB: return std::to_string(value.b());
    case tf::AttrValue::kType: return tf::DataTypeString(value.type());
    case tf::AttrValue::kF: {
      const float real = value.f();
      uint32_t bits;
      std::memcpy(&bits, &real, sizeof bits);
      return std::to_string(bits);
    }
    default: {
      std::string items;
      for (const auto& item : value.list().s()) items += std::string(item) + " ";
      for (const auto item : value.list().i()) items += std::to_string(item) + " ";
      return items;
    }
  }
}

// Reads an op's attributes into `call`. `find(name)` returns an attribute, or null.
template <class Find>
absl::Status prepare(TfrCall& call, const std::string& op, Find find) {
  struct Reader {
    Find find;
    std::string text;
  } reader{find, ""};
  const auto read = [](void* context, const char* name) {
    Reader& reader = *static_cast<Reader*>(context);
    const tf::AttrValue* value = reader.find(name);
    return value ? (reader.text = text_of(*value)).c_str() : nullptr;
  };
  return status_of(tfr_call_prepare(&call, op.c_str(), read, &reader));
}

inline absl::Status prepare(TfrCall& call, const tf::NodeDef& node) {
  return prepare(call, node.op(), [&](const char* name) { return tf::AttrSlice(node).Find(name); });
}

struct Shape {
  bool ranked = true;
  Dims dims;

  absl::Status to(tf::TensorShape& shape) const {
    for (const TfrDim dim : dims) TF_RETURN_IF_ERROR(shape.AddDimWithStatus(dim.size));
    return absl::OkStatus();
  }
};

inline Few<TfrShape> views_of(const Few<Shape>& shapes) {
  Few<TfrShape> views;
  for (const Shape& s : shapes)
    views.push_back({s.ranked ? int32_t(s.dims.size()) : -1, s.dims.data()});
  return views;
}

inline absl::Status resolve(TfrCall& call, const Few<Shape>& inputs, Few<Shape>& outputs) {
  const auto add = [](void* outputs, TfrShape s) {
    static_cast<Few<Shape>*>(outputs)->push_back(
        {s.rank >= 0, Dims(s.dims, s.dims + std::max(s.rank, 0))});
  };
  return status_of(
      tfr_call_resolve(&call, views_of(inputs).data(), tf::OpDeterminismRequired(), add, &outputs));
}

// Registers Kernel for this library's own ops or, with `of_addons`, for the ops under Addons'
// names.
template <class Kernel>
bool register_kernels(bool of_addons, std::initializer_list<const char*> devices) {
  for (const TfrOp* op = tfr_ops(); op->name; ++op) {
    if (bool(op->is_addons) != of_addons) continue;
    for (const char* device : devices) {
      tf::kernel_factory::OpKernelRegistrar(
          tf::KernelDefBuilder(op->name).Device(device).Build(), "tf_resampler",
          [](tf::OpKernelConstruction* context) -> tf::OpKernel* { return new Kernel(context); });
    }
  }
  return true;
}

}  // namespace tfr
