// Filter describes an interpolation kernel. The rest of the code may assume nothing about a kernel
// beyond the fields here.
#pragma once

#include "cc/core/options.h"

namespace tfr {

constexpr int kMaxTaps = 10;
constexpr int kMaxDegree = 22;

// How a coordinate is rounded to its cell.
enum class Rounding : int32_t {
  kNone,    // take the pixel below
  kToEven,  // for one tap: take the nearest pixel, and at a tie the even one
  kAway,    // as kToEven, but a tie goes away from 0
  kCentred  // for other odd tap counts: cells are centred on pixels, with knots between them
};

// The kinds of filter that the CPU has unrolled code for. A filter uses that code only if it
// declares one of these kinds.
enum class Unrolled : int32_t {
  kNo,
  kLinear,  // the weights are 1 - fraction and fraction
  kCubic    // four taps of degree 3, expanded about 0, with continuous slopes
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

// Returns the kernel without normalisation of its weights, for use with profile.h. For `area` it
// returns a one-tap placeholder, because resize.h computes the weights of `area` itself.
template <class A>
const Filter<A>& profile_for(TfrInterpolation interpolation, TfrProfile profile = kTfrOwnProfile);

}  // namespace tfr
