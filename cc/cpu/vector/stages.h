// `Stages` holds the variant of each stage that suits a plan's dtype, shape and channels. Variants
// are chosen once per call, each in the file that defines them, so those files compile in parallel.
#pragma once

#include "cc/cpu/vector/block.h"

namespace tfr {
inline namespace TFR_ISA {

// Where a gather writes a block's values. `gather_any` ignores the flags, so they must be false.
struct Output {
  void* values;
  bool as_stored;          // whether `values` has the data's dtype, and not the sums' type
  bool past_cache;         // whether stores bypass the cache
  bool adds_fill = false;  // whether to add the fill value; only gather_narrow.h can
};

// The band of the data's gradient that a scatter adds to.
template <class A>
struct Target {
  A* sums;
  int32_t first_element;  // the element of the image that sums[0] stands for
  Rows rows;

  TFR_INLINE bool holds(int32_t row) const {
    return uint32_t(row - rows.begin) < uint32_t(rows.end - rows.begin);
  }
};

// The `step` of `Order::reset` for pixels of up to four channels.
constexpr int kSpacing = 16;

struct Order {
  int count = 0;
  uint8_t point[kBlockPoints + 1];

  // Visits every `step`-th point. Neighbours write overlapping bytes, and a load that partly
  // overlaps a recent store stalls, so neighbours should be far apart in time.
  void reset(int points, int step) {
    count = 0;
    for (int first = 0; first < step; ++first) {
      for (int i = first; i < points; i += step) point[count++] = uint8_t(i);
    }
  }

  template <class A>
  void keep_those_reaching(const Order& all, const Block<A>& b, Rows rows) {
    const int32_t* start = b.start[b.rank - 1];
    const int32_t lowest = rows.begin - b.extent[b.rank - 1] + 1;
    int kept = 0;
    for (int k = 0, total = all.count; k < total; ++k) {
      const int i = point[kept] = all.point[k];
      kept += uint32_t(start[i] - lowest) < uint32_t(rows.end - lowest);
    }
    count = kept;
  }
};

template <class A>
struct Stages {
  using MakeWindows = void (*)(const Plan<A>&, const WindowsInput<A>&, WindowsRequest, Windows<A>&);
  using Slopes = void (*)(const Block<A>&, const A* upstream, A (*dots)[kPitch]);
  using Scatter = void (*)(const Block<A>&, const A* upstream, const Order&, Target<A>);

  int taps;      // per axis of the unrolled shape, or 0 if the taps are looped over
  int overread;  // elements that the gather reads beyond a window's last
  // The gather can write straight to the result if whole vectors are filled by the block's points
  // (`writes_by_points`) or by a pixel's channels (`writes_by_channels`).
  bool writes_by_points, writes_by_channels;

  MakeWindows windows;
  bool (*gather)(const Block<A>&, Output);
  void (*gather_one_point)(const Block<A>&, int point, int derivative_axis, A* values);
  void (*copy)(const Block<A>&, const char* fill, char* output);  // if the plan copies or votes
  Scatter scatter[2];  // for a block inside the band, and for one that the band clips
  void (*scatter_one_point)(const Block<A>&, int point, const A* upstream, const Target<A>&);

  // The remaining stages are for unrolled shapes, where one window gives the slopes on all axes.
  MakeWindows windows_with_slopes;
  Slopes slopes;
  // Scatters the block if each point has one tap, and otherwise only returns false. May be null.
  bool (*scatter_centres)(const Block<A>&, const A* upstream, Target<A>);
};

// Calls f with the unrolled shape of two taps or more, if the stages have one.
template <class A, class F>
TFR_INLINE void with_unrolled_shape(const Plan<A>& plan, const Stages<A>& stages, F f) {
  if constexpr (kUnrolls<A>) {
    if (stages.taps == 2) plan.rank == 2 ? f(Shape<2, 2>{}) : f(Shape<2, 3>{});
    if (stages.taps == 4) plan.rank == 2 ? f(Shape<4, 2>{}) : f(Shape<4, 3>{});
  }
}

// A tricubic window has 64 taps, so among the gathers only the narrow ones unroll it.
template <class Shape>
constexpr bool kIsTricubic = Shape::kTaps == 4 && Shape::kRank == 3;

template <class A, class F>
TFR_INLINE void with_narrow_channels(const Plan<A>& plan, F f) {
  unroll<kNarrow>([&](auto c) {
    if (plan.channels == c + 1) f(Count<c + 1>{});
  });
}

template <class A>
void choose_windows(const Plan<A>&, Stages<A>&);
template <class S>
void choose_gather(const Plan<SumType<S>>&, Stages<SumType<S>>&);
void choose_copy(const Plan<float>&, Stages<float>&);
void choose_vote(const Plan<float>&, Stages<float>&);
template <class A>
void choose_scatter(const Plan<A>&, Stages<A>&);

// The first half of the windows stage: finds cells and fractions for whole vectors of points.
template <class A>
void locate(const Plan<A>&, const WindowsInput<A>&, int begin, int end, Windows<A>&);
template <class A>
void skip_nan_in_blocks(const Job<A>&, const Stages<A>&, Block<A>&, int64_t begin, int64_t end);
StretchedPasses<float>* new_stretched_passes(const Job<float>&);

// The resizes also use `line_kernels` and `means_of_the_rest`, which need no `Block`.
template <class A>
LineKernels<A> line_kernels();
template <class A>
void means_of_the_rest(const A* values, const A* weights, int64_t count, A least_weight, A* means);

template <class A>
int unrolled_taps(const Plan<A>& plan, Purpose purpose) {
  if (!kUnrolls<A> || plan.rank == 1) return 0;
  if (plan.copies_pixels) return sizeof(A) == 4 && purpose == Purpose::kValues;
  const int taps = plan.unrolled == Unrolled::kLinear  ? 2
                   : plan.unrolled == Unrolled::kCubic ? 4
                                                       : 0;
  // Tricubic slopes of many channels have no unrolled kernel, and are found axis by axis.
  if (taps == 4 && plan.rank == 3 && plan.channels > kNarrow && purpose == Purpose::kSlopes)
    return 0;
  for (int a = 0; a < plan.rank; ++a) {
    if (plan.axis[a].size < taps) return 0;
  }
  return taps;
}

template <class A>
Stages<A> choose_stages(const Plan<A>& plan, Purpose purpose) {
  Stages<A> stages{};
  stages.taps = unrolled_taps(plan, purpose);
  choose_windows(plan, stages);
  choose_scatter(plan, stages);
  with_type(plan.dtype, [&](auto s) {
    using S = decltype(s);
    if constexpr (std::is_same_v<SumType<S>, A> && !(std::is_integral_v<S> && sizeof s == 8))
      choose_gather<S>(plan, stages);
  });
  if constexpr (sizeof(A) == 4) {
    if (plan.copies_pixels) choose_copy(plan, stages);
    if (plan.votes) choose_vote(plan, stages);
  }
  return stages;
}

}  // namespace TFR_ISA
}  // namespace tfr
