// Which kernels are unrolled. Each lengthens every install, so any other problem takes a kernel
// with loops.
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

// Whether the storage type S has vector instructions to and from the sums' type A.
template <class S, class A = SumType<S>>
constexpr bool kHasVectors =
    std::is_same_v<S, A> || (kUnrollsAny && sizeof(S) <= 2 && sizeof(A) == 4);

// Two lanes are too few to pay for more code.
template <class S>
constexpr bool kUnrolls = kUnrollsAny && kHasVectors<S> && kLanes<SumType<S>> >= 4;

// A narrow pixel has up to this many channels. Its kernels give each point a lane of a vector.
constexpr int kNarrow = 4;

}  // namespace TFR_ISA
}  // namespace tfr
