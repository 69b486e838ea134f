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
};

}  // namespace

StretchedKernels<float> stretched_kernels(TfrDtype dtype) {
  if (dtype == kTfrFloat32) return StretchedWork<float, float, FloatLanes>::all();
  if (dtype == kTfrUint8) return StretchedWork<float, uint8_t, FloatLanes>::all();
  return {};
}

}  // namespace TFR_ISA
}  // namespace tfr
