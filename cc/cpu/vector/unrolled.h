// Which kernels are unrolled. Each lengthens every install, so they are those that the benchmarks
// show to matter. Any other problem takes a kernel with loops.
#pragma once

#include "cc/cpu/vector/simd.h"

namespace tfr {
inline namespace TFR_ISA {

// Taps per axis and axes, known at compile time. Zeros mean that the block says.
template <int kTapCount, int kAxes>
struct Shape {
  static constexpr int kTaps = kTapCount, kRank = kAxes;
};
using AnyShape = Shape<0, 0>;

// On x86 the baseline only stands in on a machine that the install was not made for.
#if defined(__x86_64__) && !defined(__AVX2__)
constexpr bool kUnrollsAny = false;
#else
constexpr bool kUnrollsAny = true;
#endif

// S is a storage type, here and below.
template <class S>
constexpr bool kIsCommon =
    kUnrollsAny && (!std::is_integral_v<S> || sizeof(S) == 2 || std::is_same_v<S, uint8_t>);

// The types of photographs and of networks' features.
template <class S>
constexpr bool kIsCommonest =
    kIsCommon<S> && (std::is_same_v<S, float> || std::is_class_v<S> || sizeof(S) == 1);

// Two lanes are too few to pay for more code.
template <class S>
constexpr bool unrolls(int taps) {
  return kLanes<SumType<S>> >= 4 && (taps == 2 ? kIsCommon<S> : kIsCommonest<S>);
}

// Whether an unrolled shape has kernels that hold several points in a vector.
template <class S, class Shape>
constexpr bool has_slots(int channels) {
  const bool bilinear = Shape::kTaps == 2 && Shape::kRank == 2;
  if (std::is_same_v<S, float>) return bilinear || channels == 1 || channels == 3;
  if (channels == 1) return Shape::kTaps == 2;
  if (channels == 3) return kIsCommonest<S> ? Shape::kRank == 2 || sizeof(S) > 1 : bilinear;
  return bilinear && sizeof(S) == (channels == 2 ? 8 : 1);  // complex128 and RGBA
}

// Other types take the points whose window wraps round tap by tap.
template <class S>
constexpr bool kUnrollsSeams = std::is_same_v<S, float>;

}  // namespace TFR_ISA
}  // namespace tfr
