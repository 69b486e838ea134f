// Decides which kernels are unrolled. Each adds to the install's time, so rarer cases use loops.
#pragma once

#include "cc/cpu/vector/simd.h"

namespace tfr {
inline namespace TFR_ISA {

// A window's taps per axis and its axes, as constants. Zeros mean that both are read at run time.
template <int kTapCount, int kAxes>
struct Shape {
  static constexpr int kTaps = kTapCount, kRank = kAxes;
};
using AnyShape = Shape<0, 0>;

// On x86 the baseline build is only a fallback, for a machine that the install was not made for.
#if defined(__x86_64__) && !defined(__AVX2__)
constexpr bool kUnrollsAny = false;
#else
constexpr bool kUnrollsAny = true;
#endif

// Whether the storage type S has vector instructions to and from the sums' type A.
template <class S, class A = SumType<S>>
constexpr bool kHasVectors =
    std::is_same_v<S, A> || (kUnrollsAny && sizeof(S) <= 2 && sizeof(A) == 4);

// Whether kernels for S are unrolled. With only two lanes, the gain would not repay the code.
template <class S>
constexpr bool kUnrolls = kUnrollsAny && kHasVectors<S> && kLanes<SumType<S>> >= 4;

// A pixel is narrow if it has up to this many channels. Narrow kernels give each point one lane.
constexpr int kNarrow = 4;

}  // namespace TFR_ISA
}  // namespace tfr
