// The bilinear gather of uint8 pixels with three or four channels. Two such pixels fit two words,
// so a lane can hold a whole point: no weight is spread over a slot, and no lane is spare.
#include "cc/cpu/vector/gather.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

constexpr int N = kLanes<float>;
using Words = Vec<uint32_t>;

// The low kChannels bytes of each word, and then anything.
template <int kChannels>
TFR_INLINE Words pack_pixels(Words words) {
  if constexpr (kChannels == 3) {
    using Bytes = Vec<uint8_t>;
    // Within each group of four words, and then the groups, as the instructions are.
    words = Words(shuffle_by(Bytes(words), Bytes(words), [](int byte) {
      return byte / 16 * 16 + (byte % 16 / 3 * 4 + byte % 16 % 3) % 16;
    }));
    words = shuffle_by(words, words, [](int word) { return (word / 3 * 4 + word % 3) % N; });
  }
  return words;
}

// One shuffle, in place of a shift and a mask.
template <int kByte>
TFR_INLINE Words byte_of(Words words) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  const Words choice =
      generate<N>([](uint32_t word) { return 0x80808000u + word % 4 * 4 + kByte; });
  return Words(_mm256_shuffle_epi8(__m256i(words), __m256i(choice)));
#else
  return words >> 8 * kByte & 0xff;
#endif
}

// The 2×2 pixels of a vector of points.
class PixelPairs {
 public:
  TFR_INLINE PixelPairs(const uint8_t* const* rows, const int32_t* offset) {
    Vec<float> loaded[2][2];
    unroll<2>([&](auto part) {
      const Dealt<N, part> dealt(offset);
      load_pieces<8, kVectorBytes, 2>(
          rows, kHasHalves<Words> ? dealt.offset : offset + part * N / 2, loaded[part]);
    });
    unroll<4>([&](auto k) {
      const Vec<float> row[] = {loaded[0][k / 2], loaded[1][k / 2]};
      words_[k / 2][k % 2] = Words(kHasHalves<Words> ? every_other_by_halves<k % 2>(row[0], row[1])
                                                     : every<2, k % 2>(row));
    });
  }

  template <int kChannels, class Weight>
  TFR_INLINE Vec<float> blend(int channel, Weight weight) const {
    const auto tap = [&](int x, int y) TFR_LAMBDA {
      const int byte = x * kChannels + channel;
      const Words words = words_[y][byte / 4];
      return convert<float>(Vec<int32_t>(byte % 4 == 0   ? words & 0xff
                                         : byte % 4 == 1 ? byte_of<1>(words)
                                         : byte % 4 == 2 ? byte_of<2>(words)
                                                         : words >> 24));
    };
    return contract<2, 1>(tap, weight).value;
  }

 private:
  Words words_[2][2];
};

// One vector's steps form too long a chain for the processor to overlap with the next vector's. So
// each turn loads for the next, blends its own, and stores the last.
template <int kChannels>
__attribute__((flatten)) void gather_bytes(const Block<float>& b, uint8_t* __restrict output) {
  const uint8_t* const rows[] = {static_cast<const uint8_t*>(b.image),
                                 static_cast<const uint8_t*>(b.image) + b.stride[1]};
  const int64_t count = b.count;
  PixelPairs next(rows, b.offset);
  Vec<float> values[kChannels] = {};
  const auto packed = [&]() TFR_LAMBDA {
    Words pixels{};
    // The weights lie between 0 and 1, so nothing needs saturating.
    unroll<kChannels>([&](auto c) { pixels |= Words(to_nearest_integers(values[c])) << 8 * c; });
    return Vec<uint8_t>(pack_pixels<kChannels>(pixels));
  };
  for (int64_t i = 0; i < count; i += N) {
    b.streams.fetch_in_turn<2 * sizeof(float), kChannels>(i);
    // The next store overwrites the spare bytes.
    if (i > 0) store(output + (i - N) * kChannels, packed());
    const PixelPairs own = next;
    next = PixelPairs(rows, b.offset + lesser(i + N, count - N));
    const auto weight = [&](int k, int a) TFR_LAMBDA { return load<N>(b.weight[k][a] + i); };
    unroll<kChannels>([&](auto c) { values[c] = own.blend<kChannels>(c, weight); });
  }
  const Vec<uint8_t> last = packed();
  memcpy(output + (count - N) * kChannels, &last, kChannels * N);
}

template <int kChannels>
__attribute__((flatten)) void resize_row(const BilinearRow r, float* __restrict output) {
  for (int64_t next = 0; next < r.count; next += N) {
    const int64_t i = lesser(next, r.count - N);  // the last vector may overlap the one before
    const auto weight = [&](int k, int a) TFR_LAMBDA {
      return a == 0 ? load<N>(r.weight[k % 2] + i) : r.row_weight[k % 2] - Vec<float>{};
    };
    Vec<float> planes[kChannels];
    const PixelPairs pairs(r.rows, r.offset + i);
    unroll<kChannels>([&](auto c) { planes[c] = pairs.blend<kChannels>(c, weight); });
    unroll<kChannels>([&](auto k) {
      if constexpr (kChannels < 4) {
        store(output + kChannels * i + k * N, interleave<kChannels, k>(planes));
      } else {
        const Vec<float> even[] = {planes[0], planes[2]}, odd[] = {planes[1], planes[3]};
        const Vec<float> halves[] = {interleave<2, k / 2>(even), interleave<2, k / 2>(odd)};
        store(output + 4 * i + k * N, interleave<2, k % 2>(halves));
      }
    });
  }
}

}  // namespace

void resize_bytes(const BilinearRow& row, float* output) {
  (row.channels == 1   ? resize_row<1>
   : row.channels == 3 ? resize_row<3>
                       : resize_row<4>)(row, output);
}

void choose_gather_bytes(const Plan<float>& plan, Stages<float>& stages) {
  if (stages.taps != 2 || plan.rank != 2) return;
  if (plan.channels == 3) stages.gather_bytes = gather_bytes<3>;
  if (plan.channels == 4) stages.gather_bytes = gather_bytes<4>;
}

}  // namespace TFR_ISA
}  // namespace tfr
