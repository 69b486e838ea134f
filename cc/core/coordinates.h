// Splits a coordinate in pixels into a cell (its whole part) and a fraction, and maps a tap's index
// to the pixel that the fill mode makes it read.
//
// A "NaN point" is a point that has a NaN coordinate or lies beyond the cutoff. It gives the fill
// value under every fill mode, and zero gradients.
//
// Templates that take a `Math` work on one number or on a SIMD vector of numbers.
#pragma once

#include "cc/core/dtype.h"
#include "cc/core/plan.h"

namespace tfr {
inline namespace TFR_ISA {

// The cell that marks a NaN point.
constexpr int32_t kNanCell = INT32_MIN + 1024;
// A cell (a coordinate's whole part) of less than this magnitude can be converted to int32 and
// passed to `fold` directly. Larger cells go through to_safe_int32.
constexpr float kMostSafeCell = 1 << 22;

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
  template <class X>
  static TFR_INLINE X root(X x) {
    return sqrt(x);
  }
  static TFR_INLINE bool any_of(bool condition) { return condition; }
  template <class I, class P>
  static TFR_INLINE I modulo(I i, P period) {
    const I rest = i % period;
    return rest < 0 ? rest + period : rest;
  }
};

// A position along one axis, which is origin + offset. A flow keeps its displacement (`offset`)
// apart from its own pixel (`origin`), so that it is as exact at the far end of an axis as at the
// start.
template <class V>
struct Coordinate {
  V offset;
  V origin = -V{};  // a whole number; the compiler can drop an addition of negative zero
};

// How one axis rounds a coordinate to a cell. The struct is small, so that a loop can keep it in
// registers.
struct Splitting {
  Rounding rounding;
  int32_t mirror_size;  // the axis's size if the axis reflects ties, and otherwise 0
  bool has_origin;
  bool moves_ties;  // whether a tie may need another rule than rounding the offset to even
};

template <class A>
TFR_INLINE Splitting splitting_of(const Plan<A>& plan, int a) {
  const int32_t mirror_size = plan.axis[a].reflects_ties ? int32_t(plan.axis[a].size) : 0;
  const bool has_origin = plan.source.kind == Source::kFlow;
  return {plan.filter.rounding, mirror_size, has_origin,
          plan.filter.rounding == Rounding::kAway || has_origin || mirror_size};
}

template <class Math, class X, class V>
TFR_INLINE void split(Coordinate<V> x, Splitting how, V& cell, V& fraction) {
  if (how.rounding == Rounding::kNone || how.rounding == Rounding::kCentred) {
    const V low = Math::down(x.offset), rest = x.offset - low;
    cell = low + x.origin, fraction = rest;
    if (how.rounding == Rounding::kNone) return;
    cell = rest < X(0.5) ? cell : cell + 1;
    fraction = rest < X(0.5) ? rest + X(0.5) : rest - X(0.5);
    return;
  }
  const V rounded = Math::nearest(x.offset), nearest = rounded + x.origin;
  cell = nearest, fraction = V{};
  if (!how.moves_ties) return;
  const auto is_tie = Math::magnitude(x.offset - rounded) == X(0.5);
  if (__builtin_expect(!Math::any_of(is_tie), true)) return;
  const V below = Math::down(x.offset) + x.origin, above = below + 1;
  V at_tie = how.has_origin ? 2 * Math::down(above / 2) : nearest;
  if (how.mirror_size) {
    const V forward = how.rounding == Rounding::kAway ? above : at_tie;
    const V half_turns = Math::down((below + X(0.5)) / X(how.mirror_size)) / 2;
    at_tie = half_turns == Math::down(half_turns) ? forward : below + (above - forward);
  } else if (how.rounding == Rounding::kAway) {
    at_tie = above > 0 ? above : below;
  }
  cell = is_tie ? at_tie : nearest;
}

// Raises a tiny non-zero fraction to the least normal float. Narrowing to float could otherwise
// turn the fraction into zero, which would mean that the point is on a pixel centre.
template <class V>
TFR_INLINE V keep_off_centre(V fraction) {
  const V least = V{} + 0x1p-126;
  return fraction == 0 ? fraction : greater(fraction, least);
}

// Replaces a huge or non-finite cell by an int32 cell that reads the same pixels, or by kNanCell.
TFR_RARE int32_t to_safe_int32(double cell, int64_t period) {
  if (cell != cell) return kNanCell;
  if (period == 0) return int32_t(greater(lesser(cell, 1.5 * kMaxAxisSize), -1.5 * kMaxAxisSize));
  if (fabs(cell) == double(INFINITY)) return kNanCell;
  const double rest = fmod(cell, double(period));
  return int32_t(rest < 0 ? rest + period : rest);
}

template <class A>
struct Location {
  int32_t cell;
  A fraction;
};

template <class A, class X>
TFR_INLINE Location<A> locate(Coordinate<X> x, Splitting how, int64_t period) {
  X cell, fraction;
  split<ScalarMath, X>(x, how, cell, fraction);
  if constexpr (sizeof(X) > sizeof(A)) fraction = keep_off_centre(fraction);
  if (fabs(cell) < kMostSafeCell) return {int32_t(cell), A(fraction)};
  return {to_safe_int32(cell, period), fraction == fraction ? A(fraction) : A(0)};
}

// A point's cell and fraction along each axis.
template <class A>
struct Site {
  Location<A> at[3];
  bool is_nan_point;
};

// Returns the period of the extended data along an axis, or 0 if the fill mode is not periodic.
TFR_INLINE int64_t period_of(TfrFillMode mode, int64_t size) {
  switch (mode) {
    case kTfrWrap: return size;
    case kTfrMirror: return greater<int64_t>(2 * size - 2, 1);
    case kTfrReflect: return 2 * size;
    default: return 0;
  }
}

// Returns the pixel that index `i` of the extended data reads. Under `constant` the result may lie
// outside the image.
template <class Math, class I, class P>
TFR_INLINE I fold(I i, TfrFillMode mode, P size, P period) {
  if (mode == kTfrConstant) return i;
  if (mode == kTfrClamp) return greater(lesser(i, I{} + (size - 1)), I{});
  const I phase = Math::modulo(i, period);
  return phase < size ? phase : (period - P(mode == kTfrReflect)) - phase;
}

// Returns the image that a batch element samples, or -1 if its image index is out of range.
template <class A>
TFR_INLINE int64_t image_of(const Plan<A>& plan, const TfrBuffers& buffers, int64_t batch) {
  if (!buffers.image_index) return plan.images == 1 ? 0 : batch;
  const int64_t image = buffers.image_index[batch];
  return image >= 0 && image < plan.images ? image : -1;
}

}  // namespace TFR_ISA
}  // namespace tfr
