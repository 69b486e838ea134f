// Windows times weights. With up to four channels a vector holds several points. With more it holds
// N channels of one point, and its spare lanes read the next pixel and are overwritten or masked.
//
// The gathers multiply by weights of zero, so they return whether all their values may be trusted.
#pragma once

#include "cc/cpu/vector/planar.h"
#include "cc/cpu/vector/slots.h"
#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {

template <class S, class V>
TFR_INLINE void put(const Output& output, int64_t index, V value) {
  constexpr bool kWhole = sizeof value == kVectorBytes;
  if (std::is_floating_point_v<S> || !output.as_stored) {
    store(static_cast<SumType<S>*>(output.values) + index, value, kWhole && output.past_cache);
  } else if constexpr (kWhole) {
    // A block that holds a NaN is redone.
    store_as(static_cast<S*>(output.values) + index, value, output.past_cache, false);
  }
}

struct AsRead {
  template <class V>
  TFR_INLINE V operator()(V tap) const {
    return tap;
  }
};

template <class V>
struct Jet {
  V value;
  V slope[3];
};

// Sums tap(x, y, z) axis by axis. What the caller does not use of the result is never computed.
template <int kTaps, int kAxis, class Tap, class Weight, class... Outer>
TFR_INLINE auto contract(Tap tap, Weight weight, Outer... outer) {
  if constexpr (kAxis < 0) {
    return Jet<decltype(tap(outer...))>{tap(outer...), {}};
  } else {
    decltype(contract<kTaps, kAxis - 1>(tap, weight, 0, outer...)) sum{};
    unroll<kTaps>([&](auto k) TFR_LAMBDA {
      const auto inner = contract<kTaps, kAxis - 1>(tap, weight, int(k), outer...);
      const auto add = [&](auto& total, auto term, auto factor) {
        total = k == 0 ? term * factor : fused(term, factor, total);
      };
      add(sum.value, inner.value, weight(k, kAxis));
      add(sum.slope[kAxis], inner.value, weight(kTaps + k, kAxis));
      unroll<kAxis>([&](auto a) { add(sum.slope[a], inner.slope[a], weight(k, kAxis)); });
    });
    return sum;
  }
}

// An unrolled shape's windows, for a vector of slots at a time.
template <class S, class Shape, int kChannels, class A = SumType<S>>
class SlotWindows {
  using Slot = Slots<A, kChannels>;
  using V = Vec<A>;
  static constexpr int kTaps = Shape::kTaps, kRank = Shape::kRank;
  static constexpr int kSpan = Slot::template kSpan<kTaps>, kSpanPoints = Slot::kPoints / kSpan;
  static constexpr int kRows = (kRank == 2 ? kTaps : kTaps * kTaps) * kTaps / kSpan;

 public:
  TFR_INLINE explicit SlotWindows(const Block<A>& b) : b_(b) {
    unroll<kRows>([&](auto r) {
      constexpr int kTap = r * kSpan;
      rows_[r] = static_cast<const S*>(b.image) + kTap % kTaps * kChannels +
                 kTap / kTaps % kTaps * b.stride[1] + kTap / kTaps / kTaps * b.stride[2];
    });
  }

  // The slots from point i + kFirst on, where `i` starts a vector. It sums f(tap).
  template <int kFirst, class F = AsRead>
  TFR_INLINE Jet<V> at(int64_t i, F f = {}) const {
    if constexpr (kSpan == 4 && kChannels > 1 && std::is_same_v<F, AsRead>) {
      return rows_first<kFirst>(i);
    } else if constexpr (kHasHalves<V> && sizeof(A) == 4 && kChannels == 3 && kRows > 4 &&
                         std::is_same_v<F, AsRead>) {
      return by_pairs<kFirst>(i);
    } else {
      V spans[kSpan][kRows], taps[kRows * kSpan];
      if constexpr (kHasHalves<V> && kSpan == 2 && kSpanPoints >= 2) {
        unroll<2>([&](auto j) TFR_LAMBDA {
          const Dealt<Slot::kPoints, j> dealt(b_.offset + i + kFirst);
          Slot::template load_spans<2, kRows>(rows_, dealt.offset, spans[j]);
        });
        unroll<2 * kRows>([&](auto t) {
          taps[t] = every_other_by_halves<t % 2, kChannels>(spans[0][t / 2], spans[1][t / 2]);
        });
      } else {
        unroll<kSpan>([&](auto j)
                          TFR_LAMBDA { load_spans(i + kFirst + j * kSpanPoints, spans[j]); });
        unroll<kRows * kSpan>([&](auto t) {
          V row[kSpan];
          unroll<kSpan>([&](auto j) { row[j] = spans[j][t / kSpan]; });
          taps[t] = Slot::template tap_of<kSpan, t % kSpan>(row);
        });
      }
      return contract<kTaps, kRank - 1>(
          [&](int x, int y, int z = 0) { return f(taps[x + kTaps * (y + kTaps * z)]); },
          [&](int k, int a) { return Slot::template spread<kFirst>(b_.weight[k][a] + i); });
    }
  }

 private:
  TFR_INLINE void load_spans(int64_t point, V* spans) const {
    Slot::template load_spans<kSpan, kRows>(rows_, b_.offset + point, spans);
  }

  // Summing along y first leaves fewer spans to take apart.
  template <int kFirst>
  TFR_INLINE Jet<V> rows_first(int64_t i) const {
    V values[kSpan], slopes[kSpan];
    unroll<kSpan>([&](auto j) {
      constexpr int kPoint = kFirst + j * kSpanPoints;
      V spans[kRows];
      load_spans(i + kPoint, spans);
      const Jet<V> sum = contract<kTaps, 0>(
          [&](int y) { return spans[y]; },
          [&](int k, int) { return Slot::template spread<kPoint, kSpan>(b_.weight[k][1] + i); });
      values[j] = sum.value, slopes[j] = sum.slope[0];
    });
    const auto along_x = [&](const V* spans) {
      V taps[kTaps];
      unroll<kTaps>([&](auto x) { taps[x] = Slot::template tap_of<kSpan, x>(spans); });
      return contract<kTaps, 0>(
          [&](int x) { return taps[x]; },
          [&](int k, int) { return Slot::template spread<kFirst>(b_.weight[k][0] + i); });
    };
    Jet<V> jet = along_x(values);
    jet.slope[1] = along_x(slopes).value;
    return jet;
  }

  // The same for AVX2 and three channels, where one load holds two taps of one point.
  template <int kFirst>
  TFR_INLINE Jet<V> by_pairs(int64_t i) const {
    Jet<V> taps[kTaps];  // summed along the other axes, whose slopes come first
    unroll<kTaps / 2>([&](auto pair) TFR_LAMBDA {
      Jet<V> own[2];
      unroll<2>([&](auto j) TFR_LAMBDA {
        const int64_t point = i + kFirst + j, first = b_.offset[point] + int64_t{6 * pair};
        own[j] = contract<kTaps, kRank - 2>(
            [&](int y, int z = 0) { return load_as<A, 8>(rows_[kTaps * (y + kTaps * z)] + first); },
            [&](int k, int a) { return b_.weight[k][a + 1][point]; });
      });
      const auto take_apart = [](V one, V other, V& left, V& right) TFR_LAMBDA {
        left = shuffle<0, 1, 2, 3, 8, 9, 10, 11>(one, other);
        right = shuffle<0, 1, 2, 3, 12, 13, 14, 15>(shuffle<3, 4, 5, 6, 3, 4, 5, 6>(one, one),
                                                    shuffle<3, 4, 5, 6, 3, 4, 5, 6>(other, other));
      };
      Jet<V>&left = taps[2 * pair], &right = taps[2 * pair + 1];
      take_apart(own[0].value, own[1].value, left.value, right.value);
      unroll<kRank - 1>([&](auto a) {
        take_apart(own[0].slope[a], own[1].slope[a], left.slope[a], right.slope[a]);
      });
    });
    const auto weight = [&](int k, int) {
      return Slot::template spread<kFirst>(b_.weight[k][0] + i);
    };
    Jet<V> jet = contract<kTaps, 0>([&](int x) { return taps[x].value; }, weight);
    unroll<kRank - 1>([&](auto a) {
      jet.slope[a + 1] = contract<kTaps, 0>([&](int x) { return taps[x].slope[a]; }, weight).value;
    });
    return jet;
  }

  const Block<A>& b_;
  const S* rows_[kRows];
};

template <class S, class Shape, int kChannels, class A = SumType<S>>
__attribute__((flatten)) bool gather_slots(const Block<A>& b, Output output) {
  using Slot = Slots<A, kChannels>;
  constexpr int N = kLanes<A>;
  const SlotWindows<S, Shape, kChannels> windows(b);
  // A line that goes past the cache is slow unless its halves follow each other at once.
  const bool pairs = sizeof(S) * N * kChannels % 64 == 32 && output.past_cache;
  Vec<A> total{}, held{};
  for (int64_t i = 0, count = b.count; i < count; i += N) {
    b.streams.template fetch_in_turn<Shape::kRank * sizeof(A), kChannels * sizeof(S)>(i);
    Vec<A> slots[Slot::kWidth], packed[kChannels];
    unroll<Slot::kWidth>(
        [&](auto k) { slots[k] = windows.template at<k * Slot::kPoints>(i).value; });
    unroll<kChannels>([&](auto k) {
      packed[k] = Slot::template pack<k>(slots);
      if constexpr (!std::is_integral_v<S>) total += packed[k];
    });
    if (pairs && i & N) put<S>(output, i * kChannels - N, held);
    unroll<kChannels>([&](auto k) {
      if (k + 1 < kChannels || !pairs || i & N) put<S>(output, i * kChannels + k * N, packed[k]);
    });
    held = packed[kChannels - 1];
  }
  return has_finite_sum(total);
}

// Writes, per axis, each point's slopes times `upstream`, summed over channels.
template <class S, class Shape, int kChannels, class A = SumType<S>>
__attribute__((flatten)) void slopes_slots(const Block<A>& b, const A* upstream,
                                           A (*__restrict dots)[kPitch]) {
  using Slot = Slots<A, kChannels>;
  constexpr int N = kLanes<A>, kRank = Shape::kRank;
  const SlotWindows<S, Shape, kChannels> windows(b);
  for (int64_t i = 0, count = b.count; i < count; i += N) {
    b.streams.template fetch_in_turn<kRank * sizeof(A), kChannels * sizeof(S)>(i);
    if constexpr (kGoesPlanar<S, kChannels>) {
      constexpr int kTaps = Shape::kTaps;
      Vec<A> taps[kTaps * kTaps * kTaps];
      dot_planar<Shape, kChannels>(b, i, upstream, taps);
      const Jet<Vec<A>> jet = contract<kTaps, kRank - 1>(
          [&](int x, int y, int z = 0) { return taps[x + kTaps * (y + kTaps * z)]; },
          [&](int k, int a) { return load<N>(b.weight[k][a] + i); });
      unroll<kRank>([&](auto a) { store(dots[a] + i, jet.slope[a]); });
    } else {
      Vec<A> terms[kRank][Slot::kWidth];
      unroll<Slot::kWidth>([&](auto k) {
        const Jet<Vec<A>> jet = windows.template at<k * Slot::kPoints>(i);
        const Vec<A> factor = Slot::template unpack<k>(upstream + i * kChannels);
        unroll<kRank>([&](auto a) { terms[a][k] = jet.slope[a] * factor; });
      });
      unroll<kRank>([&](auto a) { store(dots[a] + i, Slot::sum(terms[a])); });
    }
  }
}

// An unrolled shape's window for one point, in registers. It is read N channels at a time.
template <class S, class Shape, int N, class A = SumType<S>>
class PointWindow {
  static constexpr int kTaps = Shape::kTaps, kRank = Shape::kRank;
  using V = Vec<A, N>;

 public:
  // `element(axis, tap)` is a tap's share of its distance from `corner`.
  template <class F>
  TFR_INLINE PointWindow(const Block<A>& b, int64_t i, int64_t corner, F element)
      : corner_(static_cast<const S*>(b.image) + corner) {
    unroll<2 * kTaps * kRank>([&](auto j) { weight_[j] = b.weight[j / kRank][j % kRank][i]; });
    unroll<kTaps * kRank>(
        [&](auto j) { element_[j / kTaps][j % kTaps] = element(j / kTaps, j % kTaps); });
  }

  // It sums f(tap), for the chunk that starts at channel `c`.
  template <class F = AsRead>
  TFR_INLINE Jet<V> at(int64_t c, F f = {}) const {
    const auto tap = [&](int x, int y, int z = 0) TFR_LAMBDA {
      return f(load_as<A, N>(corner_ + c + (element_[0][x] + element_[1][y] + element_[2][z])));
    };
    return contract<kTaps, kRank - 1>(tap, [&](int k, int a) { return weight_[k * kRank + a]; });
  }

  // Calls f(first channel, jet). Vectors narrower than the machine's are only chosen where one
  // holds all channels.
  template <class F>
  TFR_INLINE void for_each_chunk(int64_t channels, F f) const {
    int64_t c = 0;
    do f(c, at(c));
    while (N == kLanes<A> && (c += N) < channels);
  }

  // Per axis, the slopes times `upstream`, summed over chunks.
  TFR_INLINE void dot_slopes(int64_t channels, const A* upstream, V* sums) const {
    unroll<kRank>([&](auto a) { sums[a] = V{}; });
    for_each_chunk(channels, [&](int64_t c, const Jet<V>& jet) {
      const auto live = convert<A>(iota<N>()) < A(channels - c);
      unroll<kRank>([&](auto a) {
        const V term = live ? jet.slope[a] * load<N>(upstream + c) : V{};
        sums[a] = N == kLanes<A> ? sums[a] + term : term;
      });
    });
  }

 private:
  const S* corner_;
  int64_t element_[3][kTaps] = {};
  A weight_[2 * kTaps * kRank];
};

template <class S, class A, class F>
TFR_INLINE void for_each_point(const Block<A>& b, F f) {
  WindowPrefetcher<S> windows(b, static_cast<const S*>(b.image));
  for (int64_t i = 0, count = b.count; i < count; ++i) {
    if (i % 4 == 0) b.streams.template fetch<4>(i);
    windows.advance(i, count, [](int k) { return k; });
    f(i);
  }
}

template <class S, class Shape, int N, class A, class F>
TFR_INLINE void for_each_window(const Block<A>& b, F f) {
  const int64_t stride[] = {b.stride[0], b.stride[1], b.stride[2]};
  for_each_point<S>(b, [&](int64_t i) {
    f(i, PointWindow<S, Shape, N>(b, i, b.offset[i], [&](int a, int k) { return k * stride[a]; }));
  });
}

template <class S, class Shape, int N, class A, class F>
TFR_INLINE void for_each_seam_window(const Block<A>& b, F f) {
  for (const int64_t i : b.seam) {
    f(i, PointWindow<S, Shape, N>(b, i, 0,
                                  [&](int a, int k) { return b.wrapped(i, a, k) * b.stride[a]; }));
  }
}

template <class S, class Shape, int N, class A = SumType<S>>
__attribute__((flatten)) bool gather_chunks(const Block<A>& b, Output output) {
  const int64_t channels = b.channels;
  Vec<A, N> total{};
  for_each_window<S, Shape, N>(b, [&](int64_t i, const auto& window) {
    window.for_each_chunk(channels, [&](int64_t c, const auto& jet) {
      put<S>(output, i * channels + c, jet.value);
      total += jet.value;
    });
  });
  return has_finite_sum(total);
}

template <class S, class Shape, int N, class A = SumType<S>>
__attribute__((flatten)) bool gather_seam(const Block<A>& b, A* values) {
  const int channels = b.channels;
  Vec<A, N> total{};
  for_each_seam_window<S, Shape, N>(b, [&](int64_t i, const auto& window) {
    window.for_each_chunk(channels, [&](int64_t c, const auto& jet) {
      // Of the exact size, since the next pixel is done, or another thread's.
      A lanes[N];
      store(lanes, jet.value);
      for_each_piece<N>(lesser<int>(channels - c, N), [&](int first, auto n) {
        store(values + i * channels + c + first, load<n>(lanes + first));
      });
      total += jet.value;
    });
  });
  return has_finite_sum(total);
}

template <class S, class Shape, int N, class A = SumType<S>>
__attribute__((flatten)) void slopes_seam(const Block<A>& b, const A* upstream, A (*dots)[kPitch]) {
  for_each_seam_window<S, Shape, N>(b, [&](int64_t i, const auto& window) {
    Vec<A, N> sums[Shape::kRank];
    window.dot_slopes(b.channels, upstream + i * b.channels, sums);
    unroll<Shape::kRank>([&](auto a) { dots[a][i] = add_lanes<1>(sums[a]); });
  });
}

template <class S, class Shape, int N, class A = SumType<S>>
__attribute__((flatten)) void slopes_chunks(const Block<A>& b, const A* upstream,
                                            A (*__restrict dots)[kPitch]) {
  constexpr int kRank = Shape::kRank, kVector = kLanes<A>;
  const int64_t channels = b.channels;
  const int count = b.count;
  // The last steps of the sum over lanes are taken for many points at once.
  alignas(64) A partial[kRank][4 * kPitch];
  for_each_window<S, Shape, N>(b, [&](int64_t i, const auto& window) {
    Vec<A, N> sums[kRank];
    window.dot_slopes(channels, upstream + i * channels, sums);
    unroll<kRank>([&](auto a) { store(partial[a] + 4 * i, add_lanes<4>(sums[a])); });
  });
  for (int a = 0; a < kRank; ++a) {
    if (count % kVector) memset(partial[a] + 4 * count, 0, 4 * kVector * sizeof(A));
    for (int i = 0; i < count; i += kVector) {
      Vec<A> slots[4];
      unroll<4>([&](auto k) { slots[k] = load<kVector>(partial[a] + 4 * i + k * kVector); });
      store(dots[a] + i, Slots<A, 4>::sum(slots));
    }
  }
}

// kWidth is the window's extent in x, or 0 if the block says.
template <class S, int N, int kWidth, class A>
TFR_INLINE void gather_rows(const Block<A>& b, A* __restrict values) {
  const int64_t stride[] = {b.stride[0], b.stride[1], b.stride[2]}, channels = b.channels;
  const int width = kWidth ? kWidth : b.extent[0], height = b.extent[1], depth = b.extent[2];
  const S* image = static_cast<const S*>(b.image);
  for_each_point<S>(b, [&](int64_t i) {
    for (int64_t c = 0; c < channels; c += N) {
      Vec<A, N> sum{};
      for (int z = 0; z < depth; ++z) {
        Vec<A, N> plane{};
        const S* row = image + b.offset[i] + c + z * stride[2];
        for (int y = 0; y < height; ++y, row += stride[1]) {
          Vec<A, N> line = load_as<A, N>(row) * b.weight[0][0][i];
#pragma GCC unroll 6
          for (int x = 1; x < (kWidth ? kWidth : 0); ++x) {
            line = fused(load_as<A, N>(row + x * stride[0]), b.weight[x][0][i], line);
          }
          for (int x = 1; x < (kWidth ? 0 : width); ++x) {
            line = fused(load_as<A, N>(row + x * stride[0]), b.weight[x][0][i], line);
          }
          plane += line * b.weight[y][1][i];
        }
        sum += plane * b.weight[z][2][i];
      }
      store(values + c, sum);
    }
    values += channels;
  });
}

template <class S, int N, class A>
__attribute__((flatten)) bool gather_any(const Block<A>& b, Output output) {
  A* values = static_cast<A*>(output.values);
  bool done = false;
  // Loops of known length, for the commonest widths.
  unroll<kUnrollsAny && std::is_floating_point_v<S> ? 3 : 0>([&](auto k) {
    if (b.extent[0] == 2 * k + 2) gather_rows<S, N, 2 * k + 2>(b, values), done = true;
  });
  if (!done) gather_rows<S, N, 0>(b, values);
  return all_finite(values, b.count * b.channels);
}

// One point's channels, with no tap of weight zero and no read past the last channel. It sums axis
// by axis, as most gathers do, so that the points it redoes keep their bits.
template <class S, class A>
__attribute__((flatten)) void gather_carefully(const Block<A>& b, int i, int raised, A* values) {
  for_each_piece<kLanes<A>>(b.channels, [&](int c, auto n) {
    constexpr int N = n;
    const auto sum = [&](int a, const S* first, auto term) {
      Vec<A, N> total{};
      b.along(a, i, raised, [&](int32_t pixel, A weight) {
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

template <class S, class Shape, int N, class A>
void choose_seam(Stages<A>& stages) {
  if constexpr (kUnrollsSeams<S>)
    stages.gather_seam = gather_seam<S, Shape, N>, stages.slopes_seam = slopes_seam<S, Shape, N>;
}

// These return the channels that are read at a time.
template <class S, class Shape, int N, class A>
int choose_chunks(Stages<A>& stages) {
  choose_seam<S, Shape, N>(stages);
  stages.gather = gather_chunks<S, Shape, N>;
  if constexpr (!std::is_integral_v<S>) stages.slopes = slopes_chunks<S, Shape, N>;
  return N;
}

template <class S, class Shape, int kChannels, class A>
int choose_slots(const Plan<A>& plan, Stages<A>& stages) {
  choose_seam<S, Shape, 4>(stages);
  stages.gather = gather_slots<S, Shape, kChannels>;
  if constexpr (!std::is_integral_v<S>) stages.slopes = slopes_slots<S, Shape, kChannels>;
  stages.writes_by_points = true;
  return plan.wraps() ? 4 : Slots<A, kChannels>::kWidth;
}

template <class S>
void choose_gather(const Plan<SumType<S>>& plan, Stages<SumType<S>>& stages) {
  using A = SumType<S>;
  constexpr int N = kLanes<A>, kFew = N < 4 ? N : 4;
  const int channels = int(plan.channels);
  int lanes = channels <= kFew ? kFew : N;
  stages.gather = channels <= kFew ? gather_any<S, kFew, A> : gather_any<S, N, A>;
  stages.gather_carefully = gather_carefully<S, A>;
  with_unrolled_shape<S>(plan, stages, [&](auto shape) {
    using Shape = decltype(shape);
    lanes = choose_chunks<S, Shape, N>(stages);
    if constexpr (N > 8 && std::is_same_v<S, float> && Shape::kTaps == 2) {
      if (channels <= 8) lanes = choose_chunks<S, Shape, 8>(stages);
    }
    with_slots<S, Shape>(plan, [&](auto c) { lanes = choose_slots<S, Shape, c>(plan, stages); });
    stages.writes_by_channels = channels % N == 0;
  });
  // With three channels, a row of four taps may come in one load.
  stages.overhang = (divide_up(channels, lanes) * lanes - channels) *
                    (channels == 3 && stages.writes_by_points ? 4 : 1);
}

}  // namespace TFR_ISA
}  // namespace tfr
