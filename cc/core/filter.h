// The description of an interpolation kernel. The rest of the code knows a kernel only through its
// Filter, and filter.cc builds one for each interpolation.
#pragma once

#include "cc/core/options.h"

namespace tfr {

constexpr int kMaxTaps = 10;
constexpr int kMaxDegree = 22;

// How a coordinate is rounded to its cell.
enum class Rounding : int32_t {
  kNone,    // for an even number of taps: round down
  kToEven,  // for one tap: round to the nearest pixel, with ties to even
  kAway,    // for one tap: round to the nearest pixel, with ties away from zero
  // For 3 or 5 taps: each cell is centred on a pixel, so the knots lie midway between pixels.
  kCentred
};

// The forms of filter for which the CPU has unrolled code. A filter uses that code only if it
// declares one of these forms.
enum class Unrolled : int32_t {
  kNo,
  kLinear,  // the weights are 1 - fraction and fraction
  kCubic    // four cubic polynomials expanded about 0, with a continuous first derivative
};

// Each tap's weight is a polynomial in (fraction - origin), with the lowest power first. The kernel
// is an even function, and the taps' weights sum to one.
template <class A>
struct Filter {
  int taps;
  int degree;
  int continuity;      // derivatives up to this order are continuous
  int max_order;       // derivatives beyond this order would be inaccurate, and are refused
  bool interpolating;  // whether a sample at a pixel centre equals that pixel
  Rounding rounding;
  Unrolled unrolled;
  A origin;
  A coefficient[kMaxTaps][kMaxDegree + 1];
};

template <class A>
const Filter<A>& filter_for(TfrInterpolation interpolation);

// Returns a kernel whose weights are not normalised, to be evaluated at any distance by profile.h.
// For `area`, which has no such kernel, the result is a filter of one tap.
template <class A>
const Filter<A>& profile_for(TfrInterpolation interpolation, TfrProfile profile = kTfrOwnProfile);

}  // namespace tfr
