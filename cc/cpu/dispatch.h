// Picks, once per call, the stages that suit a problem's dtype, shape and channels.
#pragma once

#include "cc/cpu/gather.h"
#include "cc/cpu/scatter.h"
#include "cc/cpu/window.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
struct Stages {
  using Windows = void (*)(const Plan<A>&, const TfrBuffers&, Block<A>&, int raised);
  using Slopes = void (*)(const Block<A>&, const A* upstream, A (*dots)[kPitch]);
  using Scatter = void (*)(const Block<A>&, const A* upstream, const Order&, Target<A>);

  int lanes;  // channels that the gather reads at a time
  bool in_slots;
  Windows windows;
  bool (*gather)(const Block<A>&, Output);
  void (*gather_carefully)(const Block<A>&, int point, int raised, A* values);
  Scatter scatter[2];  // for a block inside the band, and for one that the band clips
  // Null unless all slopes come from one window.
  Windows windows_with_slopes = nullptr;
  Slopes slopes = nullptr;
  // For a fixed shape's points on the seam.
  bool (*gather_seam)(const Block<A>&, A* values);
  Slopes slopes_seam;
  void (*scatter_seam)(const Block<A>&, const A* upstream, Target<A>);
  // Null unless the shape has one or two taps. Returns false, having done nothing, if it does not
  // apply.
  bool (*scatter_centres)(const Block<A>&, const A* upstream, Target<A>) = nullptr;
};

template <class S, class A>
void choose_any(const TfrProblem& p, Stages<A>& stages) {
  constexpr int kNarrow = kLanes<A> < 4 ? kLanes<A> : 4;
  const bool narrow = p.channels <= kNarrow;
  stages.lanes = narrow ? kNarrow : kLanes<A>;
  stages.gather = narrow ? gather_any<S, kNarrow, A> : gather_any<S, kLanes<A>, A>;
  stages.gather_carefully = gather_carefully<S, A>;
}

template <class S, class Shape, int N>
void choose_seam(Stages<float>& stages) {
  stages.gather_seam = gather_seam<S, Shape, N>;
  stages.slopes_seam = slopes_seam<S, Shape, N>;
}

template <class S, class Shape, int N>
void choose_wide(Stages<float>& stages) {
  stages.lanes = N;
  stages.gather = gather_wide<S, Shape, N>;
  stages.slopes = slopes_wide<S, Shape, N>;
}

template <class S, class Shape>
void choose_gather(const TfrProblem& p, Stages<float>& stages) {
  const int64_t channels = p.channels;
  choose_wide<S, Shape, kLanes<float>>(stages);
  choose_seam<S, Shape, kLanes<float>>(stages);
  if constexpr (kLanes<float> > 8) {
    if (channels <= 8) choose_wide<S, Shape, 8>(stages), choose_seam<S, Shape, 8>(stages);
  }
  unroll<4>([&](auto c) {
    if (channels != c + 1) return;
    stages.lanes = p.fill_mode == kTfrWrap ? 4 : Slots<c + 1>::kWidth;
    stages.in_slots = true;
    choose_seam<S, Shape, 4>(stages);
    stages.gather = gather_narrow<S, Shape, c + 1>;
    stages.slopes = slopes_narrow<S, Shape, c + 1>;
  });
}

template <class Shape, int kChannels>
void choose_pixel_scatters(Stages<float>& stages) {
  stages.scatter_seam = scatter_seam<Shape, kChannels>;
  if constexpr (Shape::kTaps == 2) stages.scatter_centres = scatter_centres<Shape, kChannels>;
}

template <class Shape>
void choose_fixed(const TfrProblem& p, Stages<float>& stages) {
  stages.windows = make_windows<Shape, 1, float>;
  stages.windows_with_slopes = make_windows<Shape, 2, float>;
  if (p.dtype == kTfrFloat32) choose_gather<float, Shape>(p, stages);
  if (p.dtype == kTfrFloat16) choose_gather<Half, Shape>(p, stages);
  if (p.dtype == kTfrBfloat16) choose_gather<Bfloat, Shape>(p, stages);
  stages.scatter[0] = stages.scatter[1] = scatter_wide<Shape>;
  choose_pixel_scatters<Shape, 0>(stages);
  unroll<4>([&](auto c) {
    if (p.channels != c + 1) return;
    choose_pixel_scatters<Shape, c + 1>(stages);
    unroll<2>(
        [&](auto clipped) { stages.scatter[clipped] = scatter_narrow<Shape, c + 1, clipped>; });
  });
}

template <class Shape>
void choose_one_tap(const TfrProblem& p, Stages<float>& stages) {
  stages.windows = make_windows<Shape, 1, float>;
  stages.scatter_centres = p.channels == 1   ? scatter_centres<Shape, 1>
                           : p.channels == 3 ? scatter_centres<Shape, 3>
                                             : scatter_centres<Shape, 0>;
}

template <class A>
Stages<A> choose_stages(const Plan<A>& plan, Purpose purpose) {
  const TfrProblem& p = plan.problem;
  Stages<A> stages{};
  stages.windows = make_windows<AnyShape, 1, A>;
  stages.scatter[0] = stages.scatter[1] = scatter_any<A>;
  with_type(p.dtype, [&](auto s) {
    if constexpr (std::is_same_v<SumType<decltype(s)>, A>) choose_any<decltype(s)>(p, stages);
  });
  if constexpr (sizeof(A) == 4) {
    if (purpose == Purpose::kValues && copies_pixels(p) && p.rank > 1)
      p.rank == 2 ? choose_one_tap<Shape<1, 2>>(p, stages) : choose_one_tap<Shape<1, 3>>(p, stages);
    if (!has_fixed_taps(p, purpose)) return stages;
    if (plan.filter.taps == 4) {
      choose_fixed<Shape<4, 2>>(p, stages);
    } else if (p.rank == 2) {
      choose_fixed<Shape<2, 2>>(p, stages);
    } else {
      choose_fixed<Shape<2, 3>>(p, stages);
    }
  }
  return stages;
}

}  // namespace TFR_ISA
}  // namespace tfr
