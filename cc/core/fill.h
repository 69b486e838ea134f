// Reads the fill value of each channel.
#pragma once

#include "cc/core/dtype.h"
#include "cc/core/plan.h"

namespace tfr {
inline namespace TFR_ISA {

class Fill {
 public:
  template <class A>
  TFR_INLINE Fill(const Plan<A>& plan, const TfrBuffers& buffers)
      : values_(buffers.fill), count_(plan.fills), dtype_(plan.output_dtype) {}

  // Returns a channel's fill value without conversion. S must be the output's storage type.
  template <class S>
  TFR_INLINE S stored(int64_t channel) const {
    if (count_ == 0) return S{};
    // There is one real value, the two parts of a complex value, or one value for each channel.
    return static_cast<const S*>(values_)[count_ <= 2 ? channel & (count_ - 1) : channel];
  }

  template <class A>
  TFR_INLINE A at(int64_t channel) const {
    return with_type(dtype_, [&](auto s) { return widen<A>(stored<decltype(s)>(channel)); });
  }

 private:
  const void* values_;
  int64_t count_;
  TfrDtype dtype_;
};

}  // namespace TFR_ISA
}  // namespace tfr
