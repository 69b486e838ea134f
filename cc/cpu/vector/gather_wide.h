// The gathers for pixels of more than four channels. A vector holds N channels of one point. Lanes
// beyond the last channel read the next pixel, and their results are overwritten or masked.
#pragma once

#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {

template <class V>
struct ValueAndSlopes {
  V value;
  V slope[3];
};

// Sums tap(x, y, z) axis by axis, for the value and all slopes. The compiler drops unused results.
template <int kTaps, int kAxis, class Tap, class Weight, class... Outer>
TFR_INLINE auto contract(Tap tap, Weight weight, Outer... outer) {
  if constexpr (kAxis < 0) {
    return ValueAndSlopes<decltype(tap(outer...))>{tap(outer...), {}};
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

// An unrolled shape's window for one point, in registers.
template <class S, class Shape, int N, class A = SumType<S>>
class PointWindow {
  static constexpr int kTaps = Shape::kTaps, kRank = Shape::kRank;

 public:
  TFR_INLINE PointWindow(const Block<A>& b, int64_t i, const int64_t* stride)
      : corner_(static_cast<const S*>(b.image) + b.offset[i]), stride_(stride) {
    unroll<2 * kTaps * kRank>([&](auto j) { weight_[j] = b.weight[j / kRank][j % kRank][i]; });
  }

  TFR_INLINE ValueAndSlopes<Vec<A, N>> at(int64_t c, Part part = Part::kWhole) const {
    const auto tap = [&](int x, int y, int z = 0) TFR_LAMBDA {
      return part_of(
          load_as<A, N>(corner_ + c + (x * stride_[0] + y * stride_[1] + z * stride_[2])), part);
    };
    return contract<kTaps, kRank - 1>(tap, [&](int k, int a) { return weight_[k * kRank + a]; });
  }

  // Calls f(first channel, sums) for each vector of channels. A vector narrower than the machine's
  // is chosen only if it holds all the channels.
  template <class F>
  TFR_INLINE void for_each_vector(int64_t channels, F f) const {
    int64_t c = 0;
    do f(c, at(c));
    while (N == kLanes<A> && (c += N) < channels);
  }

 private:
  const S* corner_;
  const int64_t* stride_;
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
  for_each_point<S>(b, [&](int64_t i) { f(i, PointWindow<S, Shape, N>(b, i, stride)); });
}

template <class S, class Shape, int N, class A = SumType<S>>
__attribute__((flatten)) bool gather_wide(const Block<A>& b, Output output) {
  const int64_t channels = b.channels;
  Vec<A, N> total{};
  for_each_window<S, Shape, N>(b, [&](int64_t i, const auto& window) {
    window.for_each_vector(channels, [&](int64_t c, const auto& sums) {
      const int64_t index = i * channels + c;
      if (std::is_same_v<S, A> || !output.as_stored) {
        store(static_cast<A*>(output.values) + index, sums.value,
              N == kLanes<A> && output.past_cache);
      } else if constexpr (N == kLanes<A>) {
        // The conversion may ignore NaN, since a block that holds one is redone.
        store_as(static_cast<S*>(output.values) + index, sums.value, output.past_cache, false);
      }
      total += sums.value;
    });
  });
  return has_finite_sum(total);
}

// Writes, per axis, each point's slopes times `upstream`, summed over the channels.
template <class S, class Shape, int N, class A = SumType<S>>
__attribute__((flatten)) void slopes_wide(const Block<A>& b, const A* upstream,
                                          A (*__restrict dots)[kPitch]) {
  constexpr int kRank = Shape::kRank, kVector = kLanes<A>;
  const int64_t channels = b.channels;
  const int count = b.count;
  // The last steps of the sum over lanes are taken for many points at once.
  alignas(64) A partial[kRank][4 * kPitch];
  for_each_window<S, Shape, N>(b, [&](int64_t i, const auto& window) {
    Vec<A, N> totals[kRank] = {};
    window.for_each_vector(channels, [&](int64_t c, const auto& sums) {
      const auto live = convert<A>(iota<N>()) < A(channels - c);
      unroll<kRank>([&](auto a) {
        totals[a] += live ? sums.slope[a] * load<N>(upstream + i * channels + c) : Vec<A, N>{};
      });
    });
    unroll<kRank>([&](auto a) { store(partial[a] + 4 * i, add_lanes<4>(totals[a])); });
  });
  for (int a = 0; a < kRank; ++a) {
    if (count % kVector) memset(partial[a] + 4 * count, 0, 4 * kVector * sizeof(A));
    for (int i = 0; i < count; i += kVector) {
      const auto quads = [&](int k) { return load<kVector>(partial[a] + 4 * i + k * kVector); };
      store(dots[a] + i, add_pairs(add_pairs(quads(0), quads(1)), add_pairs(quads(2), quads(3))));
    }
  }
}

// Gathers windows of any shape. kWidth is their extent in x, or 0 to read it at run time.
template <class S, int N, int kWidth, class A>
TFR_INLINE void gather_rows(const Block<A>& b, Part part, A* __restrict values) {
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
          const auto tap = [&](int x) { return part_of(load_as<A, N>(row + x * stride[0]), part); };
          Vec<A, N> line = tap(0) * b.weight[0][0][i];
          for (int x = 1; x < width; ++x) line = fused(tap(x), b.weight[x][0][i], line);
          plane += line * b.weight[y][1][i];
        }
        sum += plane * b.weight[z][2][i];
      }
      store(values + c, sum);
    }
    values += channels;
  });
}

template <class S, int N, class A = SumType<S>>
__attribute__((flatten)) bool gather_any(const Block<A>& b, Output output) {
  A* values = static_cast<A*>(output.values);
  bool done = false;
  // Widths of 2, 4 and 6 are the commonest, and get loops of known length.
  unroll<kUnrollsAny && std::is_floating_point_v<S> ? 3 : 0>([&](auto k) {
    if (b.extent[0] == 2 * k + 2)
      gather_rows<S, N, 2 * k + 2>(b, Part::kWhole, values), done = true;
  });
  if (!done) gather_rows<S, N, 0>(b, Part::kWhole, values);
  return all_finite(values, b.count * b.channels);
}

}  // namespace TFR_ISA
}  // namespace tfr
