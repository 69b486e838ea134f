// An interpolation kernel, and all that the rest of the code may assume of it.
#pragma once

#include "cc/core/options.h"

namespace tfr {

constexpr int kMaxTaps = 10;
constexpr int kMaxDegree = 22;

// How a coordinate finds its cell.
enum class Rounding : int32_t {
  kNone,    // the pixel below
  kToEven,  // for one tap: the nearest pixel, and at a tie the even one
  kAway,    // the same, but the one further from 0
  kCentred  // for other odd counts: cells lie about the pixels, so the knots lie between them
};

// The forms that the CPU has unrolled code for. A filter gets that code only by declaring one.
enum class Unrolled : int32_t {
  kNo,
  kLinear,  // the weights are 1 - fraction and fraction
  kCubic    // four taps of degree 3 about origin 0, with continuous slopes
};

// Each tap's weight is a polynomial in (fraction - origin), lowest power first. The kernel is even,
// and its weights sum to one.
template <class A>
struct Filter {
  int taps;
  int degree;
  int continuity;      // derivatives up to this order have no kink
  int max_order;       // derivatives beyond this order are not accurate, and are refused
  bool interpolating;  // at a pixel centre the value is that pixel
  Rounding rounding;
  Unrolled unrolled;
  A origin;
  A coefficient[kMaxTaps][kMaxDegree + 1];
};

template <class A>
const Filter<A>& filter_for(TfrInterpolation interpolation);

// The same kernel before its weights are normalised, for profile.h. `area` has one tap here.
template <class A>
const Filter<A>& profile_for(TfrInterpolation interpolation, TfrProfile profile = kTfrOwnProfile);

}  // namespace tfr
