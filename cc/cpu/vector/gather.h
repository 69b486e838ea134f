// Chooses the gather: the stage that sums the pixels of each point's window, times their weights.
//
// The fast gathers multiply by weights of zero, which would let a NaN through. So they return
// whether all their sums are finite, and `gather_one_point` redoes the points whose sums are not.
#pragma once

#include "cc/cpu/vector/gather_narrow.h"
#include "cc/cpu/vector/gather_wide.h"

namespace tfr {
inline namespace TFR_ISA {

// Sums one point's window, skipping taps of weight zero and reading nothing past the last channel.
// It sums axis by axis, as the fast gathers do, so that a redone point gets the same bits.
template <class S, class A>
__attribute__((flatten)) void gather_one_point(const Block<A>& b, int i, int derivative_axis,
                                               A* values) {
  for_each_piece<kLanes<A>>(b.channels, [&](int c, auto n) {
    constexpr int N = n;
    const auto sum = [&](int a, const S* first, auto term) {
      Vec<A, N> total{};
      b.along(a, i, derivative_axis, [&](int32_t pixel, A weight) {
        total += term(first + pixel * b.stride[a]) * weight;
      });
      return total;
    };
    const auto tap = [](const S* pixel) { return load_as<A, N>(pixel); };
    const auto row = [&](const S* first) { return sum(0, first, tap); };
    const auto plane = [&](const S* first) { return sum(1, first, row); };
    store(values + c, sum(2, static_cast<const S*>(b.image) + c, plane));
  });
}

// kRank is 0 if the kernels read the rank at run time.
template <class S, int kChannels, int kTaps, int kRank = 0, class A = SumType<S>>
void choose_narrow(Stages<A>& stages) {
  stages.gather = gather_narrow<S, kChannels, kTaps, kRank>;
  if constexpr (kTaps && !std::is_integral_v<S>)
    stages.slopes = slopes_narrow<S, kChannels, kTaps, kRank>;
  stages.overread = kNarrowOverread<S, kChannels, kTaps>;
  stages.writes_by_points = true;
}

template <class S, class Shape, int N, class A>
void choose_wide(const Plan<A>& plan, Stages<A>& stages) {
  if constexpr (Shape::kTaps == 0) {
    stages.gather = gather_any<S, N>;
  } else {
    stages.gather = gather_wide<S, Shape, N>;
    if constexpr (!std::is_integral_v<S>) stages.slopes = slopes_wide<S, Shape, N>;
    stages.writes_by_channels = plan.channels % N == 0;
  }
  stages.overread = -plan.channels & (N - 1);
}

template <class S>
void choose_gather(const Plan<SumType<S>>& plan, Stages<SumType<S>>& stages) {
  using A = SumType<S>;
  constexpr int N = kLanes<A>;
  stages.gather_one_point = gather_one_point<S, A>;
  choose_wide<S, AnyShape, (kUnrolls<S> || N < 4 ? N : 4)>(plan, stages);
  if constexpr (kUnrolls<S>) {
    with_narrow_channels(plan, [&](auto c) {
      // A kernel for each rank repays its code only for float32's short linear loops.
      constexpr bool kByRank = std::is_same_v<S, float>;
      if (stages.taps == 4) return choose_narrow<S, c, 4>(stages);
      if (stages.taps != 2) return choose_narrow<S, c, 0>(stages);
      if (plan.rank == 2) return choose_narrow<S, c, 2, kByRank ? 2 : 0>(stages);
      choose_narrow<S, c, 2, kByRank ? 3 : 0>(stages);
    });
    with_unrolled_shape(plan, stages, [&](auto shape) {
      using Shape = decltype(shape);
      if constexpr (!kIsTricubic<Shape>) {
        if (plan.channels > kNarrow) choose_wide<S, Shape, N>(plan, stages);
        if constexpr (N > 8 && std::is_same_v<S, float> && Shape::kTaps == 2) {
          if (plan.channels > kNarrow && plan.channels <= 8) choose_wide<S, Shape, 8>(plan, stages);
        }
      }
    });
  }
}

}  // namespace TFR_ISA
}  // namespace tfr
