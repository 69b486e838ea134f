// Stretched points of the commonest dtypes, whose taps are weighed a vector at a time.
#include "cc/cpu/stretched_kernels.h"
#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

struct FloatLanes {
  using Math = VectorMath;
  using Index = int32_t;
  using V = Vec<float>;
  using I = Vec<Index>;
  static constexpr int kCount = kLanes<float>;
  static TFR_INLINE V lanes() { return convert<float>(iota<kCount>()); }
  static TFR_INLINE I whole(V x) { return convert<Index>(x); }
  template <class T>
  static TFR_INLINE auto lane(const T& x, int k) {
    return x[k];
  }
  static TFR_INLINE float sum(V x) { return add_lanes<1>(x); }

  // Four channels at a time, with no test per tap. Returns false if the point needs those tests.
  template <class Point, class S>
  static TFR_INLINE bool sample_inside(const Point& point, const Plan<float>& plan, const S* data) {
    constexpr int kRoom = 4096;
    float weights[kRoom];
    typename Point::Box box;
    const int64_t channels = plan.channels;
    if (!point.weigh_inner_box(channels == 1 ? 3 : channels % 4 != 0, kRoom, weights, box))
      return false;
    for (int64_t c = 0; c < channels; c += 4) {
      Vec<float, 4> sum{};
      const float* weight = weights;
      for (int z = 0; z < box.count[2]; ++z) {
        for (int y = 0; y < box.count[1]; ++y) {
          const S* pixel =
              data + box.element + c + y * plan.axis[1].stride + z * plan.axis[2].stride;
          Vec<float, 4> row{};
#pragma GCC unroll 4
          for (int x = 0; x < box.count[0]; ++x, pixel += channels)
            row += load_as<float, 4>(pixel) * *weight++;
          sum += row;
        }
      }
      // A weight of zero may have let a NaN through.
      if (!has_finite_sum(sum)) return false;
      sum /= box.total;
      for (int k = 0; k < 4 && c + k < channels; ++k) point.write(c + k, sum[k]);
    }
    return true;
  }
};

}  // namespace

StretchedKernels<float> stretched_kernels(TfrDtype dtype) {
  if (dtype == kTfrFloat32) return StretchedWork<float, float, FloatLanes>::all();
  if (dtype == kTfrUint8) return StretchedWork<float, uint8_t, FloatLanes>::all();
  return {};
}

}  // namespace TFR_ISA
}  // namespace tfr
