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

template <int kChannels>
__attribute__((flatten)) void gather_bytes(const Block<float>& b, uint8_t* __restrict output) {
  const uint8_t* const rows[] = {static_cast<const uint8_t*>(b.image),
                                 static_cast<const uint8_t*>(b.image) + b.stride[1]};
  for (int64_t i = 0, count = b.count; i < count; i += N) {
    b.streams.fetch<N, 2 * sizeof(float), kChannels>(i);
    Vec<float> loaded[2][2];
    unroll<2>([&](auto part) {
      load_pieces<8, kVectorBytes, 2>(rows, b.offset + i + part * N / 2, loaded[part]);
    });
    Words words[2][2], pixels{};
    unroll<4>([&](auto k) {
      const Vec<float> row[] = {loaded[0][k / 2], loaded[1][k / 2]};
      words[k / 2][k % 2] = Words(every<2, k % 2>(row));
    });
    unroll<kChannels>([&](auto c) {
      const auto tap = [&](int x, int y) TFR_LAMBDA {
        const int byte = x * kChannels + c;
        return convert<float>(Vec<int32_t>(words[y][byte / 4] >> byte % 4 * 8 & 0xff));
      };
      const auto weight = [&](int k, int a) TFR_LAMBDA { return load<N>(b.weight[k][a] + i); };
      // The weights lie between 0 and 1, so nothing needs saturating.
      pixels |= Words(to_nearest_integers(contract<2, 1>(tap, weight).value)) << 8 * c;
    });
    store_pixels<kChannels>(output + i * kChannels, pixels);
  }
}

}  // namespace

void choose_gather_bytes(const Plan<float>& plan, Stages<float>& stages) {
  if (stages.taps != 2 || plan.rank != 2) return;
  if (plan.channels == 3) stages.gather_bytes = gather_bytes<3>;
  if (plan.channels == 4) stages.gather_bytes = gather_bytes<4>;
}

}  // namespace TFR_ISA
}  // namespace tfr
