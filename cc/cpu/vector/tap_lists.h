// The three inner loops of the sums of samples. Each takes a list of taps and runs along the
// channels: to add up the pixels, to dot each pixel with a query, or to add a query to each pixel.
#pragma once

#include <new>

#include "cc/cpu/vector/convert.h"

namespace tfr {
inline namespace TFR_ISA {

// Aligned scratch memory, which only grows. It is not a standard container, because the linker
// would share a container's code between the instruction sets.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  ~Buffer() { operator delete(items_, kAlignment); }

  // Returns `count` zeros, and discards the old items. Padding lets a vector overrun the last item.
  TFR_RARE T* zeros(int64_t count) {
    if (count + 16 > room_) {
      operator delete(std::exchange(items_, nullptr), kAlignment);
      items_ = static_cast<T*>(operator new((count + 16) * sizeof(T), kAlignment));
      room_ = count + 16;
    }
    return static_cast<T*>(memset(items_, 0, (count + 16) * sizeof(T)));
  }
  TFR_INLINE operator T*() const { return items_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  T* items_ = nullptr;
  int64_t room_ = 0;
};

// A list of taps, stored as `runs` runs of `count` taps. The runs start kLanes elements apart. A
// tap's place is its pixel's address or, for a scatter, its pixel's number.
template <class A>
struct TapList {
  const int64_t* place;
  const A* weight;
  int runs, count;

  template <class F>
  TFR_INLINE void for_each(F f) const {
    const int64_t *place = this->place, runs = this->runs, count = this->count;
    const A* weight = this->weight;
    // Bilinear points have four runs, one per tap. A loop so short is unrolled.
    if (runs == 4) {
      for (int64_t i = 0; i < count; ++i)
        unroll<4>([&](auto run) { f(place[i + run * kLanes<A>], weight[i + run * kLanes<A>]); });
      return;
    }
    for (int64_t first = 0; first < runs * kLanes<A>; first += kLanes<A>) {
      for (int64_t i = first; i < first + count; ++i) f(place[i], weight[i]);
    }
  }
};

// Covers `channels` with calls f(first, Count<lanes>, Count<vectors>).
template <class A, int kMostVectors, class F>
TFR_INLINE void for_each_stretch(int64_t channels, F f) {
  constexpr int N = kLanes<A>;
  int64_t first = 0;
  for (; first + kMostVectors * N <= channels; first += kMostVectors * N)
    f(first, Count<N>{}, Count<kMostVectors>{});
  unroll<7>([&](auto halvings) {
    // g++ 9 crashes on the outer function's constants here.
    constexpr int kFull = kLanes<A>,
                  kLength = kMostVectors * kFull >> (decltype(halvings)::value + 1);
    if constexpr (kLength > 0) {
      if (!(channels & kLength)) return;
      f(first, Count<(kLength < kFull ? kLength : kFull)>{}, Count<divide_up(kLength, kFull)>{});
      first += kLength;
    }
  });
}

template <class V, class A>
TFR_INLINE V plus_product(V sum, V value, A weight) {
  if constexpr (sizeof(V) == kVectorBytes) return fused(value, weight, sum);
  return sum + value * weight;
}

// Adds the weighted pixels to `sums`. A tap of weight zero must point at `SumsJob::zeros`.
template <class S, class A>
__attribute__((flatten)) void add_taps(const TapList<A>& taps, int64_t channels, A* sums) {
  for_each_stretch<A, 8>(channels, [&](int64_t c, auto n, auto vectors) {
    Vec<A, n> sum[vectors] = {};
    taps.for_each([&](int64_t place, A weight) {
      const S* pixel = reinterpret_cast<const S*>(place) + c;
      unroll<vectors>(
          [&](auto v) { sum[v] = plus_product(sum[v], load_as<A, n>(pixel + v * n), weight); });
    });
    unroll<vectors>([&](auto v) { store(sums + c + v * n, load<n>(sums + c + v * n) + sum[v]); });
  });
}

// Adds `query`, times each tap's weight, to the tap's pixel of `channels` elements in `sums`.
template <class A>
__attribute__((flatten)) void spread_taps(const TapList<A>& taps, const A* query, int64_t channels,
                                          A* sums) {
  for_each_stretch<A, 4>(channels, [&](int64_t c, auto n, auto vectors) {
    Vec<A, n> value[vectors];
    unroll<vectors>([&](auto v) { value[v] = load<n>(query + c + v * n); });
    taps.for_each([&](int64_t place, A weight) {
      if (weight == 0) return;
      A* pixel = sums + place * channels + c;
      unroll<vectors>([&](auto v) {
        store(pixel + v * n, plus_product(load<n>(pixel + v * n), value[v], weight));
      });
    });
  });
}

template <class A>
using Queries = const A * [kLanes<A>];

template <int kCount, class V>
TFR_INLINE V lane_sums(const V* v) {
  if constexpr (kCount == 1) {
    return v[0];
  } else {
    return add_pairs(lane_sums<kCount / 2>(v), lane_sums<kCount / 2>(v + kCount / 2));
  }
}

template <class S, class A>
TFR_RARE A guarded_dot(const S* pixel, const A* query, int64_t channels) {
  A dot = 0;
  for (int64_t c = 0; c < channels; ++c) dot += guarded_product(widen<A>(pixel[c]), query[c]);
  return dot;
}

template <int kRuns, class S, class A>
TFR_INLINE void dot_runs(const int64_t* place, int lanes, const Queries<A>& queries,
                         int64_t channels, bool backwards, A* dots) {
  constexpr int N = kLanes<A>;
  const auto pixel_of = [&](int run, int lane) {
    return reinterpret_cast<const S*>(place[run * N + lane]);
  };
  Vec<A> parts[kRuns][N];
  for (int turn = 0, flip = backwards ? N - 1 : 0; turn < N; ++turn) {
    const int lane = turn ^ flip;
    Vec<A> sum[kRuns] = {};
    const A* query = queries[lane];
    const S* pixel[kRuns];
    unroll<kRuns>([&](auto run) { pixel[run] = pixel_of(run, lane); });
    for_each_piece<N>(lane < lanes ? channels : 0, [&](int64_t c, auto n) {
      const Vec<A, n> factor = load<n>(query + c);
      unroll<kRuns>([&](auto run) {
        const auto value = load_as<A, decltype(n)::value>(pixel[run] + c);
        if constexpr (sizeof value == kVectorBytes) {
          sum[run] = fused(value, factor, sum[run]);
        } else {
          Vec<A> product{};
          store(reinterpret_cast<A*>(&product), value * factor);
          sum[run] += product;
        }
      });
    });
    unroll<kRuns>([&](auto run) { parts[run][lane] = sum[run]; });
  }
  TFR_NO_UNROLL
  for (int run = 0; run < kRuns; ++run) {
    const Vec<A> sums = lane_sums<N>(parts[run]);
    store(dots + run * N, sums);
    if (!any(sums - sums != 0)) continue;
    for (int lane = 0; lane < lanes; ++lane) {
      if (sums[lane] - sums[lane] != 0)
        dots[run * N + lane] = guarded_dot(pixel_of(run, lane), queries[lane], channels);
    }
  }
}

// Dots the pixel of tap k with query k % kLanes, for `count` taps. Zero times NaN counts as zero.
// Calls alternate `backwards`, so that each starts with the pixels that the last left in the cache.
template <class S, class A>
__attribute__((flatten)) void dot_taps(const int64_t* place, int count, const Queries<A>& queries,
                                       int64_t channels, bool backwards, A* dots) {
  constexpr int N = kLanes<A>;
  const int fours = count / (4 * N), steps = divide_up(count, N) - 3 * fours;
  for (int turn = 0; turn < steps; ++turn) {
    const int step = backwards ? steps - 1 - turn : turn, i = (step + 3 * lesser(step, fours)) * N;
    step < fours
        ? dot_runs<4, S>(place + i, N, queries, channels, backwards, dots + i)
        : dot_runs<1, S>(place + i, lesser(N, count - i), queries, channels, backwards, dots + i);
  }
}

}  // namespace TFR_ISA
}  // namespace tfr
