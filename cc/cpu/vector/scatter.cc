// The scatter: adds each point's weights, times its upstream gradient, to the data's gradient.
//
// No store reaches outside the band, since the next byte may be another thread's. Every element
// gets its terms in the same order and by the same arithmetic, however the bands are cut.
#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

// The lanes that a pixel of up to four channels takes up in a row of terms.
template <int kChannels>
constexpr int kPixelLanes = kChannels == 3 ? 4 : kChannels;

// Calls f(first element, weight) for each row of point i's window, along x, that is in the band.
template <class Shape, bool kClipped, class A, class F>
TFR_INLINE void for_each_row(const Block<A>& b, const Target<A>& target, const int64_t* stride,
                             int64_t i, F f) {
  const int64_t corner = b.offset[i] - target.first_element;
  if constexpr (Shape::kTaps > 0) {
    constexpr int kTaps = Shape::kTaps, kOuter = Shape::kRank - 1;
    A weight[2][kTaps];
    unroll<kOuter * kTaps>(
        [&](auto j) { weight[j / kTaps][j % kTaps] = b.weight[j % kTaps][1 + j / kTaps][i]; });
    unroll<kTaps>([&](auto k) {
      if (kClipped && !target.holds(b.start[kOuter][i] + k)) return;
      A* slice = target.sums + (corner + k * stride[kOuter]);
      if constexpr (kOuter == 1) {
        f(slice, weight[0][k]);
      } else {
        unroll<kTaps>([&](auto y) { f(slice + y * stride[1], weight[1][k] * weight[0][y]); });
      }
    });
  } else {
    for (int z = 0; z < b.extent[2]; ++z) {
      for (int y = 0; y < b.extent[1]; ++y) {
        if (b.rank > 1 && !target.holds(b.start[b.rank - 1][i] + (b.rank == 3 ? z : y))) continue;
        f(target.sums + (corner + y * stride[1] + z * stride[2]),
          b.weight[y][1][i] * b.weight[z][2][i]);
      }
    }
  }
}

template <int N, class A, class V>
TFR_INLINE void add_to(A* sums, V terms, A weight) {
  store(sums, load<N>(sums) + terms * weight);
}

// Adds two floats. It reads four terms, so that the addition can take them straight from memory.
TFR_INLINE void add_pair(float* sums, const float* terms) {
  using Quad = Vec<float, 4>;
  double pair;  // holds two floats' bits
  memcpy(&pair, sums, sizeof pair);
  pair = Vec<double, 2>(Quad(Vec<double, 2>{pair, 0}) + load<4>(terms))[0];
  memcpy(sums, &pair, sizeof pair);
}

TFR_INLINE void add_pair(double* sums, const double* terms) {
  store(sums, load<2>(sums) + load<2>(terms));
}

// For the vector of points at `i`, multiplies each point's channels by each of its weights along x.
// That gives each point a row of kTaps padded pixels. Returns vector kPart of those rows.
template <int kTaps, int kChannels, int kPart, class A>
TFR_INLINE Vec<A> row_terms(const Block<A>& b, const A* upstream, int64_t i) {
  using V = Vec<A>;
  constexpr int N = kLanes<A>, kLength = kTaps * kPixelLanes<kChannels>;
  static constexpr auto point = [](int lane) { return (kPart * N + lane) / kLength; };
  static constexpr auto place = [](int lane) { return (kPart * N + lane) % kLength; };
  const V packed = load<N>(upstream + (i + point(0)) * kChannels);
  const V channels = shuffle_by(packed, packed, [](int lane) {
    return (point(lane) - point(0)) * kChannels + place(lane) % kChannels;
  });
  const auto from_pair = [](int lane) { return point(lane) + place(lane) / kChannels % 2 * N; };
  V pairs[kTaps / 2];
  for (int k = 0; k < kTaps / 2; ++k)
    pairs[k] =
        shuffle_by(load<N>(b.weight[2 * k][0] + i), load<N>(b.weight[2 * k + 1][0] + i), from_pair);
  const V weights = shuffle_by(pairs[0], pairs[kTaps / 2 - 1],
                               [](int lane) { return lane + (place(lane) >= 2 * kChannels) * N; });
  return shuffle_by(channels * weights, V{},
                    [](int lane) { return lane + (place(lane) >= kTaps * kChannels) * N; });
}

// Like `row_terms`, for one point whose row fills an AVX2 vector. Shuffles stay within 16 bytes.
template <int kTaps, int kChannels, int kPart>
TFR_INLINE Vec<float> point_terms(const Block<float>& b, const float* upstream, int64_t i) {
  using V = Vec<float>;
  constexpr int N = kLanes<float>, kFirst = kPart * N;
  const V both = load_into_halves(upstream + i * kChannels);
  const V channels =
      shuffle_by(both, both, [](int lane) { return lane / 4 * 4 + (kFirst + lane) % kChannels; });
  V weights{};
  unroll<kTaps>([&](auto k) {
    weights = shuffle_by(weights, b.weight[k][0][i] - V{}, [](int lane) {
      return lane + ((kFirst + lane) / kChannels == decltype(k)::value) * N;
    });
  });
  return channels * weights;
}

// The scatter for up to four channels. It makes the terms along x for a vector of points at a time,
// and then adds each row of a window as one short vector. With three channels, the unused lanes add
// zeros to the next pixels, unless kClipped says that those may lie outside the band.
template <class Shape, int kChannels, bool kClipped, class A>
__attribute__((flatten)) void scatter_narrow(const Block<A>& b, const A* upstream,
                                             const Order& order, const Target<A> target) {
  constexpr int N = kLanes<A>, kTaps = Shape::kTaps, kOuter = Shape::kRank - 1;
  constexpr int kUsed = kTaps * kChannels, kLength = kTaps * kPixelLanes<kChannels>;
  constexpr int kRows = kOuter == 1 ? kTaps : kTaps * kTaps;
  // A row of two terms is so short that it pays to precompute it for every row of the window.
  constexpr bool kPerRow = kLength == 2;
  constexpr bool kByPoint = kHasHalves<Vec<A>> && sizeof(A) == 4 && kChannels > 2 && !kClipped;
  // Returns the position of point i's pair in `terms`. AVX2 interleaves each 16 bytes separately.
  const auto place_of = [](int64_t i) {
    constexpr int kLow = kHasHalves<Vec<A>> ? N / 4 : 0, kHigh = 2 * kLow;
    return (i & ~(kLow | kHigh)) | (i & kLow) << 1 | (i & kHigh) >> 1;
  };
  alignas(64) A terms[kPerRow ? kRows : 1][kLength * kPitch], planes[kRows][kPitch];
  for (int64_t i = 0, count = b.count; i < count; i += N) {
    const auto weight = [&](int k, int a) { return load<N>(b.weight[k][a] + i); };
    unroll<kRows>([&](auto r) {
      const Vec<A> plane = kOuter == 1 ? weight(r, 1) : weight(r % kTaps, 1) * weight(r / kTaps, 2);
      if constexpr (kPerRow) {
        const Vec<A> row = load<N>(upstream + i) * plane;
        const Vec<A> taps[] = {row * weight(0, 0), row * weight(1, 0)};
        unroll<2>([&](auto part) {
          store(terms[r] + 2 * i + part * N, interleave_by_halves<part>(taps[0], taps[1]));
        });
      } else if constexpr (kOuter == 2) {
        store(planes[r] + i, plane);
      }
    });
    unroll<kPerRow || kByPoint ? 0 : kLength>([&](auto part) {
      store(terms[0] + i * kLength + part * N, row_terms<kTaps, kChannels, part>(b, upstream, i));
    });
  }
  A* rows[kRows];  // each window row's address at offset 0, which may precede the band's memory
  unroll<kRows>([&](auto r) {
    const int64_t element =
        r % kTaps * b.stride[1] + r / kTaps * b.stride[2] - target.first_element;
    rows[r] = reinterpret_cast<A*>(reinterpret_cast<uintptr_t>(target.sums) + element * sizeof(A));
    asm("" : "+r"(rows[r]));  // keeps each address in a register of its own
  });
  const auto add = [&](int64_t i, int64_t place) TFR_LAMBDA {
    const int64_t offset = b.offset[i];
    const auto add_piece = [&](int first, auto piece) TFR_LAMBDA {
      unroll<kRows>([&](auto r) {
        if (kClipped && !target.holds(b.start[kOuter][i] + (kOuter == 1 ? r : r / kTaps))) return;
        A* sums = rows[r] + offset + first;
        if constexpr (kPerRow) {
          add_pair(sums, terms[r] + 2 * place);
        } else {
          add_to<sizeof piece / sizeof(A)>(sums, piece,
                                           kOuter == 1 ? b.weight[r][1][i] : planes[r][i]);
        }
      });
    };
    if constexpr (kByPoint) {
      add_piece(0, point_terms<kTaps, kChannels, 0>(b, upstream, i));
      if constexpr (kUsed > N) {
        const Vec<A> rest = point_terms<kTaps, kChannels, 1>(b, upstream, i);
        add_piece(N, generate<kUsed - N>([&](int lane) { return rest[lane]; }));
      }
    } else {
      for_each_piece<N>(kClipped ? kUsed : kLength, [&](int first, auto n) {
        add_piece(first, load<n>(terms[0] + i * kLength + first));
      });
    }
  };
  if (kClipped || order.count < kBlockPoints) {
    for (int k = 0; k < order.count; ++k) {
      if (k % 16 == 0)
        b.streams.template fetch<16, Shape::kRank * sizeof(A), kChannels * sizeof(A)>(k);
      add(order.point[k], place_of(order.point[k]));
    }
    return;
  }
  constexpr int kRun = kBlockPoints / kSpacing;
  for (int64_t first = 0; first < kSpacing; ++first) {
    b.streams.template fetch<kRun, Shape::kRank * sizeof(A), kChannels * sizeof(A)>(first * kRun);
#pragma GCC unroll 8
    for (int64_t k = 0; k < kRun; ++k) add(first + k * kSpacing, place_of(first) + k * kSpacing);
  }
}

template <class Shape, class A>
__attribute__((flatten)) void scatter_wide(const Block<A>& b, const A* upstream, const Order& order,
                                           const Target<A> target) {
  const int64_t stride[] = {b.stride[0], b.stride[1], b.stride[2]}, channels = b.channels;
  WindowPrefetcher<A> windows(b, target.sums, target.first_element);
  for (int k = 0, count = order.count; k < count; ++k) {
    if (k % 4 == 0) b.streams.template fetch<4>(k);
    windows.advance(k, count, [&](int ahead) { return order.point[ahead]; });
    const int64_t i = order.point[k];
    for_each_piece<kLanes<A>>(channels, [&](int64_t c, auto n) {
      Vec<A, n> terms[Shape::kTaps];
      unroll<Shape::kTaps>(
          [&](auto x) { terms[x] = load<n>(upstream + i * channels + c) * b.weight[x][0][i]; });
      for_each_row<Shape, true>(b, target, stride, i, [&](A* row, A weight) {
        unroll<Shape::kTaps>([&](auto x) { add_to<n>(row + x * channels + c, terms[x], weight); });
      });
    });
  }
}

// In `add_pixel` and `scatter_centres`, a kChannels of 0 means that the count is read at run time.
template <int kChannels, class A>
TFR_INLINE void add_pixel(const Block<A>& b, int64_t i, const A* upstream, const Target<A>& target,
                          int32_t element, A weight) {
  const int channels = kChannels ? kChannels : b.channels;
  A* sums = target.sums + (element - target.first_element);
  for_each_piece<kLanes<A>>(channels, [&](int c, auto n) {
    add_to<n>(sums + c, load<n>(upstream + i * channels + c), weight);
  });
}

// Scatters a block whose points have one tap each (`nearest`, or an identity warp), adding runs of
// adjacent pixels as vectors. This offsets the cost of a symmetric warp gradient on pixel centres.
template <class Shape, int kChannels>
__attribute__((flatten)) bool scatter_centres(const Block<float>& b, const float* upstream,
                                              const Target<float> target) {
  constexpr int N = kLanes<float>, kRank = Shape::kRank;
  alignas(64) int32_t elements[kPitch];
  alignas(64) float weights[kPitch];
  const int64_t count = b.count;
  for (int64_t i = 0; i < count; i += N) {
    Vec<int32_t> element = load<N>(b.offset + i);
    Vec<float> weight = Vec<float>{} + 1, second_taps{};
    unroll<kRank>([&](auto a) {
      const Vec<float> left = load<N>(b.weight[0][a] + i);
      const Vec<float> right = Shape::kTaps == 2 ? load<N>(b.weight[1][a] + i) : Vec<float>{};
      second_taps += lesser(left, right);
      element = right != 0 ? element + b.stride[a] : element;
      weight *= left + right;
    });
    if (any(second_taps != 0)) return false;
    store(elements + i, element), store(weights + i, weight);
  }
  const uint32_t band = (target.rows.end - target.rows.begin) * b.stride[kRank - 1];
  const auto holds = [&](int64_t i) { return uint32_t(elements[i] - target.first_element) < band; };
  for (int64_t first = 0; first < count; first += N) {
    b.streams.fetch<N, kChannels ? kRank * sizeof(float) : 0, kChannels * sizeof(float)>(first);
    const bool is_run =
        kChannels && first + N <= count && holds(first) && holds(first + N - 1) &&
        !any((load<N>(elements + first) - iota<N>() * kChannels != elements[first]) |
             (load<N>(weights + first) != 1));
    if (is_run) {
      float* sums = target.sums + (elements[first] - target.first_element);
      unroll<kChannels>([&](auto k) {
        add_to<N>(sums + k * N, load<N>(upstream + first * kChannels + k * N), 1.0f);
      });
      continue;
    }
    for (int64_t i = first; i < lesser(first + N, count); ++i) {
      if (weights[i] != 0 && holds(i))
        add_pixel<kChannels>(b, i, upstream, target, elements[i], weights[i]);
    }
  }
  return true;
}

// The scatter for windows of any shape. No band is cut along x, even in 1-D, so x needs no check.
template <class A>
__attribute__((flatten)) void scatter_any(const Block<A>& b, const A* upstream, const Order& order,
                                          const Target<A> target) {
  const int64_t stride[] = {b.stride[0], b.stride[1], b.stride[2]};
  const int channels = b.channels, width = b.extent[0];
  for (int k = 0; k < order.count; ++k) {
    const int64_t i = order.point[k];
    const auto add_run = [&](int first, int length, const A* terms, A factor) {
      for_each_piece<kLanes<A>>(length, [&](int c, auto n) {
        const Vec<A, n> piece = load<n>(terms + c) * factor;
        for_each_row<AnyShape, true>(b, target, stride, i, [&](A* row, A weight) {
          add_to<n>(row + first + c, piece, weight);
        });
      });
    };
    if (channels <= 4) {
      A row[4 * kMaxWindow];
      for (int x = 0; x < width; ++x)
        store(row + x * channels, load<4>(upstream + i * channels) * b.weight[x][0][i]);
      add_run(0, width * channels, row, 1);
    } else {
      for (int x = 0; x < width; ++x)
        add_run(x * channels, channels, upstream + i * channels, b.weight[x][0][i]);
    }
  }
}

template <class A>
void scatter_one_point(const Block<A>& b, int i, const A* upstream, const Target<A>& target) {
  b.for_each_tap(i, [&](int32_t element, int32_t row, A weight) {
    if (target.holds(row)) add_pixel<0>(b, i, upstream, target, element, weight);
  });
}

template <class Shape>
auto centres_scatter(int64_t channels) {
  return channels == 1   ? scatter_centres<Shape, 1>
         : channels == 3 ? scatter_centres<Shape, 3>
                         : scatter_centres<Shape, 0>;
}

}  // namespace

template <class A>
void choose_scatter(const Plan<A>& plan, Stages<A>& stages) {
  stages.scatter[0] = stages.scatter[1] = scatter_any<A>;
  stages.scatter_one_point = scatter_one_point<A>;
  if constexpr (kUnrollsAny && sizeof(A) == 4) {
    if (stages.taps == 1) {
      stages.scatter_centres = plan.rank == 2 ? centres_scatter<Shape<1, 2>>(plan.channels)
                                              : centres_scatter<Shape<1, 3>>(plan.channels);
    }
  }
  with_unrolled_shape(plan, stages, [&](auto shape) {
    using Shape = decltype(shape);
    if constexpr (Shape::kTaps == 2 && sizeof(A) == 4)
      stages.scatter_centres = centres_scatter<Shape>(plan.channels);
    if constexpr (Shape::kTaps == 2 || (Shape::kRank == 2 && sizeof(A) == 4)) {
      stages.scatter[0] = stages.scatter[1] = scatter_wide<Shape, A>;
      with_narrow_channels(plan, [&](auto c) {
        stages.scatter[0] = scatter_narrow<Shape, c, false, A>;
        stages.scatter[1] = scatter_narrow<Shape, c, true, A>;
      });
    }
  });
}

template void choose_scatter(const Plan<float>&, Stages<float>&);
template void choose_scatter(const Plan<double>&, Stages<double>&);

}  // namespace TFR_ISA
}  // namespace tfr
