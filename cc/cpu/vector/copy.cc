// The gather for a filter with one tap. It copies bytes, so labels of any size stay exact.
#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

// A pixel holds kChannels elements of type E. If kChannels is 0, the count is read at run time.
template <class E, int kChannels>
__attribute__((flatten)) void copy_pixels(const Block<float>& b, const char* fill_bytes,
                                          char* destination) {
  constexpr int N = kLanes<float>, kBytes = kChannels * sizeof(E);
  // Three channels are copied as four. The extra read is safe, since a pixel inside the image has a
  // neighbour, and the next pixel's copy overwrites the extra element.
  constexpr int kMoved = kChannels == 3 ? 4 * sizeof(E) : kBytes;
  const int64_t channels = kChannels ? kChannels : b.channels, bytes = channels * sizeof(E);
  const E* const image = static_cast<const E*>(b.image);
  const bool fetches = b.streams.has_any();
  uint64_t edge = b.edge, outer = b.all_outside;
  for (int64_t first = 0, count = b.count; first < count; first += N, edge >>= 1, outer >>= 1) {
    if (fetches) b.streams.template fetch_in_turn<2 * sizeof(float), kBytes>(first);
    E* __restrict const output = reinterpret_cast<E*>(destination) + first * channels;
    const int32_t* const offset = b.offset + first;
    if (kChannels && first + N <= count && !(edge & 1)) {
      const auto copy = [&](auto source) TFR_LAMBDA {
        unroll<N>([&](auto k) TFR_LAMBDA {
          memcpy(output + k * kChannels, source(k), k < N - 1 ? kMoved : kBytes);
        });
      };
      outer & 1 ? copy([&](int) { return fill_bytes; })
                : copy([&](int k) { return image + offset[k]; });
      continue;
    }
    const auto weight = [&](int a) { return load<N>(b.weight[0][a] + first); };
    const int outside = (edge | outer) & 1 ? signs(weight(0) * weight(1) * weight(2) == 0) : 0;
    for (int64_t k = 0; k < lesser<int64_t>(N, count - first); ++k) {
      const void* source = image + offset[k];
      memcpy(output + k * channels, outside >> k & 1 ? fill_bytes : source, bytes);
    }
  }
}

}  // namespace

void choose_copy(const Plan<float>& plan, Stages<float>& stages) {
  const auto choose = [&](auto element) {
    if (sizeof element != bytes_of(plan.dtype)) return;
    stages.copy = copy_pixels<decltype(element), 0>;
    if constexpr (kUnrollsAny)
      with_narrow_channels(plan, [&](auto c) { stages.copy = copy_pixels<decltype(element), c>; });
  };
  choose(uint8_t{}), choose(uint16_t{}), choose(uint32_t{}), choose(uint64_t{});
}

}  // namespace TFR_ISA
}  // namespace tfr
