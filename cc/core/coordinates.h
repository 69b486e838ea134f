// From a warp's entry to a cell and a fraction, and from a tap's index to a pixel.
//
// Templates that take a `Math` work on one number or on a vector of them.
#pragma once

#include "cc/core/dtype.h"
#include "cc/core/plan.h"

namespace tfr {
inline namespace TFR_ISA {

// The cell of a point that samples nothing: it yields the fill value in every mode.
constexpr int32_t kVoidCell = INT32_MIN + 1024;
// Cells of smaller magnitude convert to int32, and fold, with no further care.
constexpr float kTameCell = 1 << 22;

struct ScalarMath {
  template <class X>
  static TFR_INLINE X down(X x) {
    return floor(x);
  }
  template <class X>
  static TFR_INLINE X nearest(X x) {
    return rint(x);
  }
  template <class X>
  static TFR_INLINE X magnitude(X x) {
    return fabs(x);
  }
  template <class I, class P>
  static TFR_INLINE I modulo(I i, P period) {
    const I rest = i % period;
    return rest < 0 ? rest + period : rest;
  }
};

template <class X, class A>
TFR_INLINE const Map<X>& map_in(const Axis<A>& axis) {
  if constexpr (sizeof(X) == 4) {
    return axis.map32;
  } else {
    return axis.map64;
  }
}

template <class Math, class V, class X>
TFR_INLINE V unnormalise(V normalised, const Map<X>& map) {
  const V x = normalised * map.scale + map.shift, centre = Math::nearest(x);
  const V snapped = Math::magnitude(x - centre) <= map.snap ? centre : x;
  if (!map.bounded) return snapped;
  return lesser(snapped, map.scale - snapped) >= 0 ? snapped : V{} + X(NAN);
}

template <class Math, class V>
TFR_INLINE void split(V x, TfrInterpolation interpolation, V& cell, V& fraction) {
  cell = Math::down(x);
  fraction = x - cell;
  if (interpolation == kTfrNearest) {
    cell = Math::nearest(x);
    fraction = V{};
  } else if (interpolation == kTfrNearestAway) {
    const V above = cell + 1, at_tie = x > 0 ? above : cell;
    cell = fraction == 0.5f ? at_tie : Math::nearest(x);
    fraction = V{};
  }
}

// A fraction of zero means "on a pixel centre", so narrowing to float must not make one.
template <class V>
TFR_INLINE V keep_off_centre(V fraction) {
  const V least = V{} + 0x1p-126;
  return fraction == 0 ? fraction : greater(fraction, least);
}

// An int32 cell that reads the same pixels as a huge or non-finite one.
TFR_RARE int32_t tame(double cell, int64_t period) {
  if (cell != cell) return kVoidCell;
  if (period == 0) return int32_t(greater(lesser(cell, 1.5 * kMaxAxisSize), -1.5 * kMaxAxisSize));
  if (fabs(cell) == double(INFINITY)) return kVoidCell;
  const double rest = fmod(cell, double(period));
  return int32_t(rest < 0 ? rest + period : rest);
}

template <class A>
struct Location {
  int32_t cell;
  A fraction;
};

// `own_pixel` is the point's index along this axis; only a flow uses it.
template <class A, class X>
TFR_INLINE Location<A> locate(const TfrProblem& p, const Axis<A>& axis, X x, int32_t own_pixel) {
  if (p.coordinates == kTfrFlow) {
    x = X(own_pixel) - x;
  } else if (p.coordinates != kTfrPixels) {
    x = unnormalise<ScalarMath>(x, map_in<X>(axis));
  }
  X cell, fraction;
  split<ScalarMath>(x, p.interpolation, cell, fraction);
  if constexpr (sizeof(X) > sizeof(A)) fraction = keep_off_centre(fraction);
  if (fabs(cell) < kTameCell) return {int32_t(cell), A(fraction)};
  return {tame(cell, axis.period), fraction == fraction ? A(fraction) : A(0)};
}

// The pixel that index `i` of the extended data reads. Under `constant` it may lie outside.
template <class Math, class I, class P>
TFR_INLINE I fold(I i, TfrFillMode mode, P size, P period) {
  if (mode == kTfrConstant) return i;
  if (mode == kTfrClamp) return greater(lesser(i, I{} + (size - 1)), I{});
  const I phase = Math::modulo(i, period);
  return phase < size ? phase : (period - P(mode == kTfrReflect)) - phase;
}

// The image that a batch element samples, or -1 where its index is out of range.
TFR_INLINE int64_t image_of(const TfrProblem& p, const TfrBuffers& buffers, int64_t batch) {
  if (!buffers.image_index) return p.images == 1 ? 0 : batch;
  const int64_t image = buffers.image_index[batch];
  return image >= 0 && image < p.images ? image : -1;
}

}  // namespace TFR_ISA
}  // namespace tfr
