// The gathers for pixels of up to four channels. Each lane of a vector is one point.
//
// A row of a point's window is a short run of memory. The runs of a vector of points are loaded
// whole and transposed, as words that are as wide as a lane. Shifts then extract the channels from
// the words, so one loop serves every dtype and channel count.
#pragma once

#include "cc/cpu/vector/stages.h"
#include "cc/cpu/vector/transpose.h"

namespace tfr {
inline namespace TFR_ISA {

// Loads kTaps adjacent pixels for each point of a vector.
template <class S, int kChannels, int kTaps, class A = SumType<S>>
class PixelRuns {
  static constexpr int kBytes = kTaps * kChannels * sizeof(S), kPerWord = sizeof(A) / sizeof(S);

 public:
  // Elements that are read beyond the last pixel.
  static constexpr int kOverread = (bytes_loaded<A>(kBytes) - kBytes) / sizeof(S);

  // If kRows > 1, the rows' runs are multiplied by `weights` and summed before the transpose.
  template <int kRows = 1>
  TFR_INLINE PixelRuns(const S* const* rows, const int32_t* offset, const Vec<A>* weights = nullptr,
                       Count<kRows> = {}) {
    const auto read = [&](auto size, auto k, int byte) TFR_LAMBDA {
      using Size = decltype(size);
      using K = decltype(k);
      Vec<A> sum = -Vec<A>{};
      unroll<kRows>([&](auto r) TFR_LAMBDA {
        const auto pieces = Vec<A>(load_pieces<Size::value>([&](int piece) TFR_LAMBDA {
          const S* run = rows[r] + offset[lane_of_piece<Size::value, A>(K::value, piece)];
          return reinterpret_cast<const char*>(run) + byte;
        }));
        const auto owner = [](int lane) {
          return lane_of_piece<Size::value, A>(K::value, lane * sizeof(A) / Size::value);
        };
        sum = kRows == 1 ? pieces : fused(pieces, shuffle_by(weights[r], weights[r], owner), sum);
      });
      return sum;
    };
    load_transposed<kBytes, A>(read, words_);
  }

  // Calls f(tap, channel, values), where `values` has that tap's channel for each point.
  template <class F>
  TFR_INLINE void for_each(F f) const {
    unroll<kTaps * kChannels>([&](auto k) TFR_LAMBDA {
      f(Count<k / kChannels>{}, Count<k % kChannels>{},
        element_of<S, k % kPerWord>(words_[k / kPerWord]));
    });
  }

 private:
  Vec<A> words_[bytes_loaded<A>(kBytes) / sizeof(A)];
};

// Sums one z-slice of the windows of the vector of points at `i`. If kParts is 2, `sums` gets both
// sums of `skip_nan`, one after the other. kTaps is the windows' width and height, or 0 for any
// size. Rows of any size are read two taps at a time, so an odd width is padded with a zero weight.
template <class S, int kChannels, int kTaps, int kParts, class A>
TFR_INLINE void sum_slice(const Block<A>& b, const S* row, int64_t stride, int64_t i,
                          Vec<A>* sums) {
  constexpr int kRun = kTaps ? kTaps : 2, kSums = kParts * kChannels;
  const int width = kTaps ? kTaps : b.extent[0], height = kTaps ? kTaps : b.extent[1];
  const auto weight = [&](int tap, int a) { return load<kLanes<A>>(b.weight[tap][a] + i); };
  unroll<kSums>([&](auto c) { sums[c] = -Vec<A>{}; });
#pragma GCC unroll 2
  for (int y = 0; y < height; ++y, row += stride) {
    asm("" : "+r"(row));  // Otherwise GCC spends an instruction on the address of every run.
    Vec<A> line[kSums];
    unroll<kSums>([&](auto c) { line[c] = -Vec<A>{}; });
    int x = 0;
    do {
      const S* const run = row + x * kChannels;
      const PixelRuns<S, kChannels, kRun> runs(&run, b.offset + i);
      runs.for_each([&](auto tap, auto c, Vec<A> value) TFR_LAMBDA {
        const Vec<A> w = weight(x + tap, 0);
        if constexpr (kParts == 2) {
          add_unless_nan(value, w, line[c], line[kChannels + c]);
        } else {
          line[c] = kTaps && tap == 0 ? value * w : fused(value, w, line[c]);
        }
      });
    } while ((x += kRun) < width);
    unroll<kSums>([&](auto c) { sums[c] = fused(line[c], weight(y, 1), sums[c]); });
  }
}

// Does what `sum_slice` does, for four rows of floats: a cubic's slice, or a whole trilinear
// window. Floats can be summed as they are loaded, which leaves only one row to transpose.
template <int kChannels, int kTaps, class A>
TFR_INLINE void sum_four_rows(const Block<A>& b, const A* const* rows, int64_t i, Vec<A>* sums) {
  const auto weight = [&](int tap, int a) { return load<kLanes<A>>(b.weight[tap][a] + i); };
  Vec<A> weights[4];
  unroll<4>([&](auto r) {
    weights[r] = weight(r % kTaps, 1) * (kTaps == 2 ? weight(r / 2, 2) : 1 - Vec<A>{});
  });
  const PixelRuns<A, kChannels, kTaps> runs(rows, b.offset + i, weights, Count<4>{});
  runs.for_each([&](auto x, auto c, Vec<A> value) TFR_LAMBDA {
    sums[c] = fused(value, weight(x, 0), x == 0 ? -Vec<A>{} : sums[c]);
  });
}

// Calls finish(i, sums) for each vector of points. The loop over a volume's slices is outermost, so
// that it adds no work for 2-D images. With a kRank other than 0, one step sums a whole window.
template <class S, int kChannels, int kTaps, int kParts, int kRank = 0, class A, class F>
TFR_INLINE void sum_narrow_windows(const Block<A>& b, F finish) {
  constexpr int kSums = kParts * kChannels;
  Vec<A> earlier[kBlockPoints / kLanes<A>][kSums];  // the sums over the slices so far
  const int64_t count = b.count, stride = b.stride[1];
  constexpr bool kFourRows = std::is_same_v<S, A> && (kTaps == 4 || kRank == 3);
  const int depth = kRank ? 1 : b.extent[2];
  const bool is_volume = !kRank && b.rank == 3, fetches = b.streams.has_any();
  for (int z = 0; z < depth; ++z) {
    const S* const slice = static_cast<const S*>(b.image) + int64_t{z} * b.stride[2];
    const S* const half = slice + (kTaps == 4 ? 2 * stride : b.stride[2]);
    const S* const rows[] = {slice, slice + stride, half, half + stride};
    uint64_t all_outside = b.all_outside;
    for (int64_t i = 0; i < count; i += kLanes<A>, all_outside >>= 1) {
      if (fetches && z == 0)
        b.streams.template fetch_in_turn<(kRank ? kRank : 2) * sizeof(A), kChannels * sizeof(S)>(i);
      Vec<A> sums[kSums] = {};
      if (__builtin_expect(!(all_outside & 1), true)) {
        if constexpr (kFourRows) sum_four_rows<kChannels, kTaps>(b, rows, i, sums);
        if constexpr (!kFourRows) sum_slice<S, kChannels, kTaps, kParts>(b, slice, stride, i, sums);
      }
      if (__builtin_expect(is_volume, false)) {
        Vec<A>* const kept = earlier[i / kLanes<A>];
        const Vec<A> weight = load<kLanes<A>>(b.weight[z][2] + i);
        unroll<kSums>(
            [&](auto c) { kept[c] = sums[c] = fused(sums[c], weight, z ? kept[c] : -Vec<A>{}); });
        if (z + 1 < depth) continue;
      }
      finish(i, sums);
    }
  }
}

template <class S, int kChannels, int kTaps, int kRank, class A = SumType<S>>
__attribute__((flatten)) bool gather_narrow(const Block<A>& b, const Output output) {
  Vec<A> total{};
  uint64_t reads_fill = output.adds_fill ? b.reads_fill : 0;
  sum_narrow_windows<S, kChannels, kTaps, 1, kRank>(b, [&](int64_t i, Vec<A>* sums) TFR_LAMBDA {
    if constexpr (!std::is_integral_v<S>) unroll<kChannels>([&](auto c) { total += sums[c]; });
    if (__builtin_expect(reads_fill & 1, false)) {
      const Vec<A> weight = fill_weight(b, i);
      unroll<kChannels>(
          [&](auto c) { sums[c] = weight != 0 ? fused(weight, b.fill[c], sums[c]) : sums[c]; });
    }
    reads_fill >>= 1;
    if (std::is_same_v<S, A> || !output.as_stored) {
      store_pixels<kChannels>(static_cast<A*>(output.values) + i * kChannels, sums,
                              output.past_cache);
    } else {
      store_pixels<kChannels>(static_cast<S*>(output.values) + i * kChannels, sums);
    }
  });
  return has_finite_sum(total);
}

// Writes, per axis, each point's slopes times `upstream`, summed over the channels. It takes each
// tap's dot product with `upstream` first, so that the weights apply to one number per tap.
template <class S, int kChannels, int kTaps, int kRank, class A = SumType<S>>
__attribute__((flatten)) void slopes_narrow(const Block<A>& b, const A* upstream,
                                            A (*__restrict dots)[kPitch]) {
  using V = Vec<A>;
  for (int64_t i = 0, count = b.count; i < count; i += kLanes<A>) {
    b.streams.template fetch_in_turn<(kRank ? kRank : 2) * sizeof(A), kChannels * sizeof(S)>(i);
    const auto weight = [&](int tap, int a) { return load<kLanes<A>>(b.weight[tap][a] + i); };
    const auto slope = [&](int tap, int a) { return weight(kTaps + tap, a); };
    V factor[kChannels], along[3] = {};
    load_apart<kChannels>(upstream + i * kChannels, factor);
    const int rank = kRank ? kRank : b.rank, depth = rank == 3 ? kTaps : 1;
#pragma GCC unroll 2
    for (int z = 0; z < depth; ++z) {
      const S* row = static_cast<const S*>(b.image) + int64_t{z} * b.stride[2];
      V slice{}, along_x{}, along_y{};
#pragma GCC unroll 2
      for (int y = 0; y < kTaps; ++y, row += b.stride[1]) {
        asm("" : "+r"(row));  // saves address arithmetic, as in `sum_slice`
        V tap[kTaps], line{}, line_slope{};
        PixelRuns<S, kChannels, kTaps>(&row, b.offset + i).for_each([&](auto x, auto c, V value) {
          tap[x] = c == 0 ? value * factor[c] : fused(value, factor[c], tap[x]);
        });
        unroll<kTaps>([&](auto x) {
          line = fused(tap[x], weight(x, 0), line);
          line_slope = fused(tap[x], slope(x, 0), line_slope);
        });
        slice = fused(line, weight(y, 1), slice);
        along_x = fused(line_slope, weight(y, 1), along_x);
        along_y = fused(line, slope(y, 1), along_y);
      }
      along[0] = kRank == 2 ? along_x : fused(along_x, weight(z, 2), along[0]);
      along[1] = kRank == 2 ? along_y : fused(along_y, weight(z, 2), along[1]);
      if (rank == 3) along[2] = fused(slice, slope(z, 2), along[2]);
    }
    unroll<kRank ? kRank : 3>([&](auto a) { store(dots[a] + i, along[a]); });
  }
}

template <class S, int kChannels, int kTaps>
constexpr int kNarrowOverread = PixelRuns < S,
              kChannels, kTaps ? kTaps : 2 > ::kOverread + (kTaps ? 0 : kChannels);

}  // namespace TFR_ISA
}  // namespace tfr
