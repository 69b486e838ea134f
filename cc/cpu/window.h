// A block's cells and fractions, turned into windows and their weights.
#pragma once

#include "cc/cpu/locate.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
using Ints = Vec<int32_t, kLanes<A>>;

// One axis of a vector of points, of which some have taps beyond the image. `weight` holds kSets
// sets of `taps` weights. They move to the pixels that the fill mode makes them read, in a window
// of `extent` pixels whose start is returned. Under `wrap` a window may run past the end, and
// continues at pixel 0.
template <int kTaps, int kSets, class A>
TFR_INLINE Ints<A> fold_window(const TfrProblem& p, const Axis<A>& axis, Ints<A> first, int count,
                               int window, Vec<A>* weight, bool filled, Vec<A>* outside,
                               const A* total) {
  using I = Ints<A>;
  using V = Vec<A>;
  constexpr int kRoom = kTaps ? kTaps : kMaxWindow;
  const int taps = kTaps ? kTaps : count, extent = kTaps ? kTaps : window;
  const int32_t size = int32_t(axis.size), period = int32_t(axis.period);
  const TfrFillMode mode = p.fill_mode;
  if (mode == kTfrWrap && extent == taps) return VectorMath::modulo(first, period);

  I pixel[kRoom], start = I{} + (size - extent);
  TFR_UNROLL
  for (int tap = 0; tap < taps; ++tap) {
    pixel[tap] = fold<VectorMath>(first + tap, mode, size, period);
    start = lesser(start, pixel[tap]);
  }
  start = greater(start, I{});
  V moved[kSets][kRoom], reaches[kSets] = {};
  unroll<kSets>([&](auto set) {
    TFR_UNROLL
    for (int k = 0; k < extent; ++k) moved[set][k] = V{};
  });
  TFR_UNROLL
  for (int tap = 0; tap < taps; ++tap) {
    const V place = convert<A>(pixel[tap] - start);
    unroll<kSets>([&](auto set) {
      const V w = weight[set * taps + tap];
      TFR_UNROLL
      for (int k = 0; k < extent; ++k)
        moved[set][k] = place != A(k) ? moved[set][k] : tap ? moved[set][k] + w : w;
      if (!filled) return;
      const V inside = VectorMath::magnitude(place - A(extent - 1) / 2) < A(extent) / 2 ? w : V{};
      outside[set] += w - inside;
      reaches[set] += VectorMath::magnitude(inside);
    });
  }
  unroll<kSets>([&](auto set) {
    TFR_UNROLL
    for (int k = 0; k < extent; ++k) weight[set * taps + k] = moved[set][k];
    if (filled) outside[set] = reaches[set] == 0 ? V{} + total[set] : outside[set];
  });
  return start;
}

// A point with a NaN coordinate has no taps, and lies outside on every axis.
template <class A>
void empty_voids(const Plan<A>& plan, Block<A>& b, int raised, int sets) {
  for (const int i : b.voids) {
    for (int a = 0; a < b.rank; ++a) {
      for (int k = 0; k < sets * b.extent[a]; ++k) b.weight[k][a][i] = 0;
      b.outside[0][a][i] = plan.axis[a].rule[a == raised].total;
      b.outside[1][a][i] = 0;
    }
  }
}

template <class Shape, class A>
TFR_INLINE void size_windows(const Plan<A>& plan, const TfrBuffers& buffers, Block<A>& b,
                             int raised) {
  const TfrProblem& p = plan.problem;
  const int rank = Shape::kTaps ? Shape::kRank : b.rank;
  int64_t room = (p.images - image_of(p, buffers, b.batch)) * plan.image_elements;
  room -= b.channels + b.overhang;
  for (int a = 0; a < rank; ++a) {
    b.extent[a] =
        Shape::kTaps ? Shape::kTaps : lesser(plan.axis[a].rule[a == raised].count, b.size[a]);
    room -= int64_t{b.extent[a] - 1} * b.stride[a];
  }
  b.last_offset = int32_t(greater<int64_t>(lesser<int64_t>(room, INT32_MAX), -1));
  b.spare_slices =
      b.overhang && room < plan.image_elements ? divide_up(b.overhang, b.stride[b.rank - 1]) : 0;
  b.voids.count = b.seam.count = b.careful.count = b.rim.count = 0;
  b.has_centres = false;
}

// Writes the windows of the vector of points at `i`, wherever they lie. A fixed shape's are those
// of `plan`'s values, with slopes as a second set of weights if kSets is 2. Any other shape's are
// those of its slope along axis `raised`, or of its values if that is -1.
template <class Shape, int kSets, class A>
TFR_INLINE void make_window_vector(const Plan<A>& plan, Block<A>& b, int raised, int i,
                                   const Ints<A>* cells, const Vec<A>* fractions) {
  constexpr int kTaps = Shape::kTaps;
  using I = Ints<A>;
  using V = Vec<A>;
  const bool filled = b.filled, wraps = b.wraps;
  I offset{}, past_end{};
  bool at_rim = false;
  TFR_UNROLL
  for (int a = 0; a < (kTaps ? Shape::kRank : b.rank); ++a) {
    const Axis<A>& axis = plan.axis[a];
    const Rule<A>& rule = axis.rule[a == raised];
    const int taps = kTaps ? kTaps : rule.count, extent = kTaps ? kTaps : b.extent[a];
    V fraction = fractions[a];
    I cell = cells[a];
    if constexpr (kSets == 2) {
      b.has_centres |= any(fraction == 0);
      if (b.leftward) cell += fraction == 0, fraction = fraction == 0 ? 1 : fraction;
    }
    V weight[kTaps ? kSets * kTaps : kMaxWindow], outside[kSets] = {};
    if constexpr (kTaps > 0) {
      unroll<kSets * kTaps>([&](auto k) {
        weight[k] = fixed_weight<kTaps>(plan.filter.coefficient[k % kTaps], k % kTaps, k >= kTaps,
                                        axis.rule[1].scale, fraction);
      });
    } else {
      V unblurred[kMaxTaps + 1];
      filter_weights(plan.filter, rule, fraction, unblurred);
      for (int k = 0; k < taps; ++k) weight[k] = tap_weight(rule, unblurred, k);
    }
    I start = cell - (kTaps ? (kTaps - 1) / 2 : rule.lead), safe = start;
    const int32_t last = b.size[a] - extent;
    if (extent < taps || signs(start | (last - start))) {
      const A total[] = {rule.total, 0};
      safe = start = fold_window<kTaps, kSets>(plan.problem, axis, start, taps, extent, weight,
                                               filled, outside, total);
      if (wraps) past_end |= last - start, safe = lesser(start, I{} + last);
      at_rim = true;
    }
    store(b.start[a] + i, start);
    offset += safe * b.stride[a];
    if constexpr (kTaps > 0) {
      unroll<kSets * kTaps>([&](auto k) { store(b.weight[k][a] + i, weight[k]); });
    } else {
      for (int k = 0; k < extent; ++k) store(b.weight[k][a] + i, weight[k]);
    }
    if (filled) unroll<kSets>([&](auto set) { store(b.outside[set][a] + i, outside[set]); });
  }
  const uint32_t near_end = signs(b.last_offset - offset), seam = wraps ? signs(past_end) : 0;
  if (near_end) offset = offset > b.last_offset ? I{} : offset;
  b.careful.add_lanes(i, kTaps ? near_end : near_end | seam, b.count);
  if (kTaps) b.seam.add_lanes(i, seam & ~near_end, b.count);
  if (filled && (at_rim || b.voids.count)) b.rim.add(i);
  store(b.offset + i, offset);
}

template <class Shape, int kSets, class A>
TFR_INLINE void make_located_window_vector(const Plan<A>& plan, Block<A>& b, int raised, int i) {
  Ints<A> cells[3];
  Vec<A> fractions[3];
  for (int a = 0; a < (Shape::kTaps ? Shape::kRank : b.rank); ++a)
    cells[a] = load<kLanes<A>>(b.cell[a] + i), fractions[a] = load<kLanes<A>>(b.fraction[a] + i);
  make_window_vector<Shape, kSets>(plan, b, raised, i, cells, fractions);
}

// The same, straight from the warp, and with a short cut for vectors well inside the image. It
// leaves out those with a huge or NaN coordinate, and returns a bit for each of them.
template <class Shape, int kSets, bool kInPixels>
TFR_INLINE uint64_t make_tame_windows(const Plan<float>& plan, Block<float>& b) {
  constexpr int N = kLanes<float>, kTaps = Shape::kTaps, kRank = Shape::kRank,
                kLead = (kTaps - 1) / 2;
  using I = Ints<float>;
  using V = Vec<float>;
  float coefficient[kTaps][kTaps], scale[kRank];
  int32_t stride[kRank], limit[kRank];
  unroll<kTaps * kTaps>([&](auto j) {
    coefficient[j / kTaps][j % kTaps] = plan.filter.coefficient[j / kTaps][j % kTaps];
  });
  unroll<kRank>([&](auto a) {
    // Near the tensor's end, the last slices are left to the code that knows `last_offset`.
    const int spare = a == kRank - 1 ? b.spare_slices : 0;
    limit[a] = bit_cast<int32_t>(float(lesser(greater(b.size[a] - kTaps + 1 - spare, 0), 1 << 22)));
    scale[a] = plan.axis[a].rule[1].scale;
    stride[a] = b.stride[a];
  });
  const TfrCoordinates coordinates = kInPixels ? kTfrPixels : plan.problem.coordinates;
  const float* entries = static_cast<const float*>(b.entries);
  const TfrInterpolation interpolation = kTaps == 1 ? plan.problem.interpolation : kTfrLinear;
  const bool leftward = kSets == 2 && b.leftward;
  uint64_t others = 0;
  V least = V{} + 1;
  for (int64_t i = 0, count = b.count; i < count; i += N) {
    V x[kRank], cell[kRank], fraction[kRank];
    I start[kRank], margins{}, offset{};
    read_positions<kRank>(plan, coordinates, b, entries, i, x);
    unroll<kRank>([&](auto a) {
      split<VectorMath>(x[a], interpolation, cell[a], fraction[a]);
      if (leftward) cell[a] = -1 - VectorMath::down(-x[a]), fraction[a] = x[a] - cell[a];
      // Floats that are not negative are ordered as their bits are, with NaN last.
      const Vec<uint32_t, N> bits = Vec<uint32_t, N>(kLead ? cell[a] - kLead : cell[a]);
      margins |= I(bits | (uint32_t(limit[a] - 1) - bits));
    });
    if (signs(margins)) {
      V largest{};
      unroll<kRank>([&](auto a) { largest += VectorMath::magnitude(cell[a]); });
      if (any(~(largest < kTameCell))) {
        others |= uint64_t{1} << (i / N);
      } else {
        unroll<kRank>([&](auto a) { start[a] = convert<int32_t>(cell[a]); });
        make_window_vector<Shape, kSets>(plan, b, -1, i, start, fraction);
      }
      continue;
    }
    unroll<kRank>([&](auto a) {
      if (kSets == 2) least = lesser(least, fraction[a]);
      start[a] = convert<int32_t>(cell[a]) - kLead;
      offset += start[a] * stride[a];
      store(b.start[a] + i, start[a]);
      unroll<kSets * kTaps>([&](auto k) {
        store(b.weight[k][a] + i, fixed_weight<kTaps>(coefficient[k % kTaps], k % kTaps, k >= kTaps,
                                                      scale[a], fraction[a]));
      });
    });
    store(b.offset + i, offset);
  }
  b.has_centres |= kSets == 2 && any(least == 0);
  return others;
}

template <class Shape, int kSets, class A>
__attribute__((flatten)) void make_windows(const Plan<A>& plan, const TfrBuffers& buffers,
                                           Block<A>& b, int raised) {
  constexpr int N = kLanes<A>;
  size_windows<Shape>(plan, buffers, b, raised);
  if constexpr (Shape::kTaps > 0) {
    uint64_t others = ~uint64_t{0} >> (64 - divide_up(b.count, N));
    if (!b.wide) {
      others = plan.problem.coordinates == kTfrPixels
                   ? make_tame_windows<Shape, kSets, true>(plan, b)
                   : make_tame_windows<Shape, kSets, false>(plan, b);
    }
    for (; others; others &= others - 1) {
      const int i = __builtin_ctzll(others) * N;
      locate_points<Shape::kRank>(plan, b, i, i + N);
      make_located_window_vector<Shape, kSets>(plan, b, -1, i);
    }
  } else {
    locate_points<0>(plan, b, 0, divide_up(b.count, N) * N);
    for (int i = 0; i < b.count; i += N)
      make_located_window_vector<Shape, kSets>(plan, b, raised, i);
  }
  empty_voids(plan, b, raised, kSets);
}

// Calls f(point, weight) for the points whose fill value has a weight. `set` and `raised` are as
// in make_windows: the slope along `raised` is taken from that set.
template <class A, class F>
TFR_INLINE void for_each_filled(const Plan<A>& plan, const Block<A>& b, int raised, int set, F f) {
  for (const int first : b.rim) {
    FillShare<Vec<A>, A> share;
    for (int a = 0; a < b.rank; ++a) {
      share.include(load<kLanes<A>>(b.outside[a == raised ? set : 0][a] + first),
                    plan.axis[a].rule[a == raised].total);
    }
    for (int lane = 0; lane < kLanes<A> && first + lane < b.count; ++lane) {
      if (share.outside[lane] != 0) f(first + lane, share.outside[lane]);
    }
  }
}

}  // namespace TFR_ISA
}  // namespace tfr
