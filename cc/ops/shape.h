// Shapes that may be partly unknown, and checks whose error messages show them.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "cc/core/api.h"
#include "cc/ops/api.h"

namespace tfr {

constexpr int64_t kUnknown = -1;

[[noreturn]] inline void refuse(const std::string& cause) { throw std::invalid_argument(cause); }

inline bool differ(int64_t a, int64_t b) { return a != kUnknown && b != kUnknown && a != b; }

inline int64_t product(int64_t a, int64_t b) {
  int64_t result;
  if (__builtin_mul_overflow(a, b, &result)) refuse("the product of the sizes is too large");
  return result;
}

// In every method, a negative axis counts from the end.
class Shape {
 public:
  Shape(TfrShape shape) : ranked_(shape.rank >= 0) {
    if (ranked_) dims_.assign(shape.dims, shape.dims + shape.rank);
  }
  Shape(std::vector<TfrDim> dims) : ranked_(true), dims_(std::move(dims)) {}
  static Shape unknown() { return TfrShape{-1, nullptr}; }
  TfrShape view() const { return {rank(), dims_.data()}; }

  int rank() const { return ranked_ ? int(dims_.size()) : -1; }
  bool may_have_rank(int least, int most) const {
    return !ranked_ || (rank() >= least && rank() <= most);
  }
  TfrDim dim(int axis) const {
    return ranked_ ? dims_[axis < 0 ? rank() + axis : axis] : TfrDim{kUnknown, 0};
  }
  int64_t operator[](int axis) const { return dim(axis).size; }

  Shape with(int axis, TfrDim dim) const {
    Shape result = *this;
    if (ranked_) result.dims_[axis < 0 ? rank() + axis : axis] = dim;
    return result;
  }

  // Returns the product of the sizes of axes [begin, end) of a known shape. Returns 0 if any axis
  // of the shape is empty, because the product of the other sizes might overflow.
  int64_t elements(int begin, int end) const {
    int64_t count = 1;
    for (const TfrDim dim : dims_) count &= dim.size != 0;
    for (int a = begin; a < (end < 0 ? rank() + end : end); ++a) count = product(count, (*this)[a]);
    return count;
  }

  int checked_axis(int64_t axis) const {
    if (axis >= 0 || axis < (ranked_ ? -rank() : INT32_MIN))
      refuse("axis must be one of data's, counted from the end; got " + std::to_string(axis) +
             " for " + text());
    return int(axis);
  }

  bool is_known() const {
    bool known = ranked_;
    for (const TfrDim dim : dims_) known &= dim.size != kUnknown;
    return known;
  }

  bool may_be(const Shape& other) const {
    if (!ranked_ || !other.ranked_) return true;
    bool same = rank() == other.rank();
    for (int a = 0; same && a < rank(); ++a) same = !differ((*this)[a], other[a]);
    return same;
  }

  void expect(const char* name, const Shape& expected) const {
    if (!may_be(expected))
      refuse(name + (" must have shape " + expected.text()) + ", but has " + text());
  }

  // Refuses a size that XLA knows only by an upper bound. Use this for sizes that determine pixel
  // positions, where padding would change the result.
  void expect_exact(const char* name, int axis) const {
    if (dim(axis).tag == 0) return;
    refuse("under XLA, axis " + std::to_string(axis < 0 ? rank() + axis : axis) + " of " + name +
           " cannot have a size that depends on values");
  }

  std::string text() const {
    if (!ranked_) return "<unknown>";
    std::string sizes;
    for (const TfrDim dim : dims_)
      sizes += (sizes.empty() ? "" : ",") + (dim.size < 0 ? "?" : std::to_string(dim.size));
    return "[" + sizes + "]";
  }

 private:
  bool ranked_;
  std::vector<TfrDim> dims_;
};

using Dims = std::vector<TfrDim>;
using Shapes = std::vector<Shape>;

}  // namespace tfr
