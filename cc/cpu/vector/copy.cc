// The gather of a filter with one tap. It moves bytes, so labels of any size survive.
#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

// kBytes is a pixel's, or 0.
template <int kBytes, class A>
void copy_pixels(const Block<A>& b, const char* fill, char* __restrict output) {
  constexpr int N = kLanes<A>;
  const int64_t element_bytes = b.element_bytes, bytes = kBytes ? kBytes : b.streams.pixel_bytes;
  const char* image = static_cast<const char*>(b.image);
  for (int64_t first = 0, count = b.count; first < count; first += N) {
    b.streams.template fetch<N, 0, kBytes>(first);
    const auto weight = [&](int a) { return load<N>(b.weight[0][a] + first); };
    const auto outside = weight(0) * weight(1) * weight(2) == 0;
    const auto pixel = [&](int64_t i) { return image + b.offset[i] * element_bytes; };
    if (first + N <= count && !any(outside)) {
#pragma GCC unroll 4
      for (int64_t i = first; i < first + N; ++i) memcpy(output + i * bytes, pixel(i), bytes);
      continue;
    }
    for (int64_t i = first; i < lesser(first + N, count); ++i)
      memcpy(output + i * bytes, outside[i - first] ? fill : pixel(i), bytes);
  }
}

}  // namespace

void choose_copy(const Plan<float>& plan, Stages<float>& stages) {
  stages.copy = copy_pixels<0, float>;
  unroll<16>([&](auto k) {
    if constexpr (k < 4 || k == 5 || k % 4 == 3) {
      if (plan.channels * bytes_of(plan.dtype) == k + 1) stages.copy = copy_pixels<k + 1, float>;
    }
  });
}

}  // namespace TFR_ISA
}  // namespace tfr
