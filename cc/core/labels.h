// Converts labels to and from the keys that `majority` compares. A key is a signed integer, and
// keys sort as their labels do. +0 and -0 share one key, and all NaNs share the greatest key.
#pragma once

#include "cc/core/fill.h"

namespace tfr {

// Two labels tie if their votes differ by at most this share of the total, so that rounding error
// never picks the winner.
constexpr float kTiedShare = 0x1p-18f;

inline namespace TFR_ISA {

// The integer type that holds the bits of a label of storage type S.
template <class S>
using LabelBits =
    std::conditional_t<sizeof(S) == 8, int64_t,
                       std::conditional_t<sizeof(S) == 4, int32_t,
                                          std::conditional_t<std::is_integral_v<S>, S, int16_t>>>;

// `V` is a signed integer that is wide enough for LabelBits<S>, or a vector of such integers.
template <class S, class V>
TFR_INLINE V key_of_bits(V bits) {
  using Range = IntegerRange<LabelBits<S>>;
  if constexpr (std::is_integral_v<S>) {
    return std::is_same_v<S, LabelBits<S>> ? bits : bits ^ Range::lowest;
  } else {
    constexpr int kFractionBits = sizeof(S) == 8            ? 52
                                  : sizeof(S) == 4          ? 23
                                  : std::is_same_v<S, Half> ? 10
                                                            : 7;
    constexpr LabelBits<S> kInfinity = Range::highest >> kFractionBits << kFractionBits;
    const V magnitude = bits & Range::highest;
    return magnitude > kInfinity ? V{} + Range::highest : bits < 0 ? -magnitude : magnitude;
  }
}

template <class S, class V>
TFR_INLINE V bits_of_key(V key) {
  if constexpr (std::is_integral_v<S>) {
    return key_of_bits<S>(key);
  } else {
    return key < 0 ? -key | IntegerRange<LabelBits<S>>::lowest : key;
  }
}

template <class S>
TFR_INLINE int64_t key_of(S label) {
  return key_of_bits<S>(int64_t{bit_cast<LabelBits<S>>(label)});
}

TFR_INLINE int64_t read_key(const void* array, TfrDtype dtype, int64_t i) {
  return with_type(dtype,
                   [&](auto s) { return key_of(static_cast<const decltype(s)*>(array)[i]); });
}

TFR_INLINE void write_label(void* array, TfrDtype dtype, int64_t i, int64_t key) {
  with_type(dtype, [&](auto s) {
    using S = decltype(s);
    static_cast<S*>(array)[i] = bit_cast<S>(LabelBits<S>(bits_of_key<S>(key)));
  });
}

// Returns the key of one channel of the pixel that starts at `element`. A negative `element`
// selects the fill value.
template <class A>
TFR_INLINE int64_t key_of_tap(const Plan<A>& plan, const TfrBuffers& buffers, int64_t element,
                              int64_t channel) {
  if (element >= 0) return read_key(buffers.data, plan.dtype, element + channel);
  return with_type(
      plan.dtype, [&](auto s) { return key_of(Fill(plan, buffers).stored<decltype(s)>(channel)); });
}

}  // namespace TFR_ISA
}  // namespace tfr
