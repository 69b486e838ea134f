// Detects when the scatter must sum in double: a float loses digits over thousands of additions.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cc/core/source.h"

namespace tfr {

// Whether thousands of points lie on one pixel, judging by the average or by a sample of points.
inline bool crowds_a_pixel(const Plan<float>& plan, const TfrBuffers& buffers) {
  constexpr int64_t kPointsPerSample = 4096, kHits = 3;
  if (plan.is_crowded) return true;
  const bool own_images = plan.images == plan.batch && !buffers.image_index;
  const int64_t count = plan.batch * plan.points;
  if ((own_images ? plan.points : count) < 4 * kHits * kPointsPerSample || !plan.image_elements)
    return false;
  std::vector<int64_t> pixels;
  for (int64_t k = 0; k < count / kPointsPerSample; ++k) {
    // The offset is hashed, since a fixed one might pick the same column of the grid every time.
    const int64_t i = k * kPointsPerSample + (uint32_t(k) * 2654435761u >> 20);
    const int64_t batch = i / plan.points;
    const Site<float> site = PointSource<float>(plan, buffers.warp, batch).site(i % plan.points);
    int64_t element = image_of(plan, buffers, batch) * plan.image_elements;
    bool lands = !site.is_nan_point;
    for (int a = 0; a < plan.rank && lands; ++a) {
      const Axis<float>& axis = plan.axis[a];
      const int64_t pixel =
          fold<ScalarMath>(int64_t{site.at[a].cell}, axis.fill_mode, axis.size, axis.period);
      lands = pixel >= -1 && pixel < axis.size;
      element += greater<int64_t>(pixel, 0) * axis.stride;
    }
    if (lands) pixels.push_back(element);
  }
  std::sort(pixels.begin(), pixels.end());
  for (size_t k = kHits - 1; k < pixels.size(); ++k) {
    if (pixels[k] == pixels[k + 1 - kHits]) return true;
  }
  return false;
}

}  // namespace tfr
