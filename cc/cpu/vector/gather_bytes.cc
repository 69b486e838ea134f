// The bilinear gather of uint8 pixels with three or four channels. Two such pixels fit two words,
// so a lane can hold a whole point: no weight is spread over a slot, and no lane is spare.
#include "cc/cpu/vector/gather.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

constexpr int N = kLanes<float>;
using Words = Vec<uint32_t>;

// The low kChannels bytes of each word.
template <int kChannels>
TFR_INLINE void store_pixels(uint8_t* output, Words words) {
  if constexpr (kChannels == 3) {
    using Bytes = Vec<uint8_t>;
    // Within each group of four words, and then the groups, as the instructions are.
    words = Words(shuffle_by(Bytes(words), Bytes(words), [](int byte) {
      return byte / 16 * 16 + (byte % 16 / 3 * 4 + byte % 16 % 3) % 16;
    }));
    words = shuffle_by(words, words, [](int word) { return (word / 3 * 4 + word % 3) % N; });
  }
  memcpy(output, &words, kChannels * N);
}

// Calls f(channel, values) for a vector of points.
template <int kChannels, class Weight, class F>
TFR_INLINE void for_each_channel(const uint8_t* const* rows, const int32_t* offset, Weight weight,
                                 F f) {
  Vec<float> loaded[2][2];
  unroll<2>([&](auto part) {
    load_pieces<8, kVectorBytes, 2>(rows, offset + part * N / 2, loaded[part]);
  });
  Words words[2][2];
  unroll<4>([&](auto k) {
    const Vec<float> row[] = {loaded[0][k / 2], loaded[1][k / 2]};
    words[k / 2][k % 2] = Words(every<2, k % 2>(row));
  });
  unroll<kChannels>([&](auto c) {
    const auto tap = [&](int x, int y) TFR_LAMBDA {
      const int byte = x * kChannels + c;
      return convert<float>(Vec<int32_t>(words[y][byte / 4] >> byte % 4 * 8 & 0xff));
    };
    f(c, contract<2, 1>(tap, weight).value);
  });
}

template <int kChannels>
__attribute__((flatten)) void gather_bytes(const Block<float>& b, uint8_t* __restrict output) {
  const uint8_t* const rows[] = {static_cast<const uint8_t*>(b.image),
                                 static_cast<const uint8_t*>(b.image) + b.stride[1]};
  for (int64_t i = 0, count = b.count; i < count; i += N) {
    b.streams.fetch<N, 2 * sizeof(float), kChannels>(i);
    const auto weight = [&](int k, int a) TFR_LAMBDA { return load<N>(b.weight[k][a] + i); };
    Words pixels{};
    // The weights lie between 0 and 1, so nothing needs saturating.
    for_each_channel<kChannels>(rows, b.offset + i, weight,
                                [&](auto c, Vec<float> values) TFR_LAMBDA {
                                  pixels |= Words(to_nearest_integers(values)) << 8 * c;
                                });
    store_pixels<kChannels>(output + i * kChannels, pixels);
  }
}

template <int kChannels>
__attribute__((flatten)) void resize_row(const BilinearRow r, float* __restrict output) {
  for (int64_t next = 0; next < r.count; next += N) {
    const int64_t i = lesser(next, r.count - N);  // the last vector may overlap the one before
    const auto weight = [&](int k, int a) TFR_LAMBDA {
      return a == 0 ? load<N>(r.weight[k % 2] + i) : r.row_weight[k % 2] - Vec<float>{};
    };
    Vec<float> planes[kChannels];
    for_each_channel<kChannels>(r.rows, r.offset + i, weight,
                                [&](auto c, Vec<float> values) TFR_LAMBDA { planes[c] = values; });
    unroll<kChannels>([&](auto k) {
      if constexpr (kChannels == 3) {
        store(output + 3 * i + k * N, interleave<3, k>(planes));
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
  (row.channels == 3 ? resize_row<3> : resize_row<4>)(row, output);
}

void choose_gather_bytes(const Plan<float>& plan, Stages<float>& stages) {
  if (stages.taps != 2 || plan.rank != 2) return;
  if (plan.channels == 3) stages.gather_bytes = gather_bytes<3>;
  if (plan.channels == 4) stages.gather_bytes = gather_bytes<4>;
}

}  // namespace TFR_ISA
}  // namespace tfr
