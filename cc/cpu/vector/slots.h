// Up to four channels: a vector holds several points, each in a slot of 1, 2 or 4 lanes.
#pragma once

#include <algorithm>

#include "cc/cpu/vector/convert.h"

namespace tfr {
inline namespace TFR_ISA {

// For each row, the kBytes at each of the next offsets, side by side in kTotal bytes. One load
// apiece, joined in registers, is faster than the gather instructions.
template <int kBytes, int kTotal, int kRows, class S>
TFR_INLINE void load_pieces(const S* const* rows, const int32_t* offset,
                            Vec<float, kTotal / 4>* joined) {
  constexpr int N = kTotal / 4;
  if constexpr (kBytes == kTotal) {
    unroll<kRows>([&](auto r) { memcpy(&joined[r], rows[r] + *offset, kBytes); });
  } else if constexpr (kTotal <= 16 || (kVectorBytes == 64 && kBytes < 16)) {
    // Only ever moved.
    using Piece =
        std::conditional_t<kBytes == 8, double, std::conditional_t<kBytes == 4, float, uint16_t>>;
    using Pieces = Vec<Piece, kTotal / kBytes>;
    unroll<kTotal / kBytes>([&](auto k) TFR_LAMBDA {
      unroll<kRows>([&](auto r) TFR_LAMBDA {
        Piece piece;
        memcpy(&piece, rows[r] + offset[k], kBytes);
        joined[r] = bit_cast<Vec<float, N>>(
            with_lane<k>(k ? bit_cast<Pieces>(joined[r]) : Pieces{}, piece));
      });
    });
  } else {
    Vec<float, N / 2> low[kRows], high[kRows];
    load_pieces<kBytes, kTotal / 2, kRows>(rows, offset, low);
    load_pieces<kBytes, kTotal / 2, kRows>(rows, offset + kTotal / 2 / kBytes, high);
    unroll<kRows>([&](auto r) { joined[r] = join(low[r], high[r]); });
  }
}

// Of kPoints points whose pairs of taps fill two vectors, the offsets of those in vector kPart.
// They are dealt out so that `every_other_by_halves` gives a tap of all points in order.
template <int kPoints, int kPart>
struct Dealt {
  TFR_INLINE explicit Dealt(const int32_t* all) {
    constexpr int kQuarter = kPoints / 4;
    unroll<kPoints / 2>(
        [&](auto k) { offset[k] = all[(k / kQuarter * 2 + kPart) * kQuarter + k % kQuarter]; });
  }
  int32_t offset[kPoints / 2];
};

template <class A, int kChannels>
struct Slots {
  using V = Vec<A>;
  static constexpr int N = kLanes<A>;
  static constexpr int kWidth = kChannels == 3 ? 4 : kChannels;
  static constexpr int kPoints = N / kWidth;  // in one vector; kWidth vectors hold N

  // How many taps along x one load takes: all of them, where shuffles are cheap.
  template <int kTaps>
  static constexpr int kSpan = std::min(kVectorBytes == 64 ? kTaps
                                        : kChannels <= 2   ? 2
                                                           : 1,
                                        kPoints);

  // Per row, a vector of the next points' spans of kCount taps. It may read kCount elements more.
  template <int kCount, int kRows, class S>
  static TFR_INLINE void load_spans(const S* const* rows, const int32_t* offset, V* spans) {
    Vec<float, N * sizeof(S) / 4> raw[kRows];
    load_pieces<kCount * kWidth * sizeof(S), N * sizeof(S), kRows>(rows, offset, raw);
    unroll<kRows>([&](auto r) {
      S elements[N];
      memcpy(elements, &raw[r], sizeof elements);
      spans[r] = load_as<A, N>(elements);
    });
  }

  // From kCount vectors of spans to the slots of one tap.
  template <int kCount, int kTap>
  static TFR_INLINE V tap_of(const V* spans) {
    if constexpr (kCount == 1) {
      return spans[0];
    } else {
      constexpr int kHalf = kCount / 2, kKept = kHalf * kWidth;
      V halves[kHalf];
      unroll<kHalf>([&](auto h) {
        halves[h] = shuffle_by(spans[2 * h], spans[2 * h + 1], [](int lane) {
          return lane / kKept * 2 * kKept + kTap / kHalf * kHalf * kChannels + lane % kKept;
        });
      });
      return tap_of<kHalf, kTap % kHalf>(halves);
    }
  }

  // Of N values, those from kFirst on, each in kCount slots.
  template <int kFirst, int kCount = 1>
  static TFR_INLINE V spread(const A* values) {
    if constexpr (kCount * kWidth == N) return values[kFirst] - V{};
    if constexpr (kHasHalves<V> && kCount * kWidth > 1) {
      const V both = load_into_halves(values + kFirst / (N / 2) * (N / 2));
      return shuffle_by(both, both, [](int lane) {
        return lane / (N / 2) * (N / 2) + (kFirst + lane / (kCount * kWidth)) % (N / 2);
      });
    }
    const V all = load<N>(values);
    return shuffle_by(all, all, [](int lane) { return kFirst + lane / (kCount * kWidth); });
  }

  // Vector kPart of N points' slots, from their channels. It may read a vector past them.
  template <int kPart>
  static TFR_INLINE V unpack(const A* channels) {
    const V packed = load<N>(channels + kPart * kPoints * kChannels);
    return shuffle_by(packed, packed,
                      [](int lane) { return lane / kWidth * kChannels + lane % kWidth; });
  }

  // The inverse: vector kPart of N points' channels.
  template <int kPart>
  static TFR_INLINE V pack(const V* slots) {
    if constexpr (kChannels == kWidth) {
      return slots[kPart];
    } else {
      return shuffle_by(slots[kPart], slots[kPart + 1], [](int lane) {
        return (kPart * N + lane) / 3 * 4 + (kPart * N + lane) % 3 - kPart * N;
      });
    }
  }

  // The sum of each of N points' channels.
  static TFR_INLINE V sum(const V* slots) {
    if constexpr (kChannels == 1) {
      return slots[0];
    } else if constexpr (kChannels == 2) {
      return add_pairs(slots[0], slots[1]);
    } else if constexpr (kChannels == 4) {
      return add_pairs(add_pairs(slots[0], slots[1]), add_pairs(slots[2], slots[3]));
    } else {
      const V packed[] = {pack<0>(slots), pack<1>(slots), pack<2>(slots)};
      return every<3, 0>(packed) + every<3, 1>(packed) + every<3, 2>(packed);
    }
  }
};

}  // namespace TFR_ISA
}  // namespace tfr
