// A problem's options, turned into the tables that the kernels read.
//
// Everything is taps. Per axis, a coordinate becomes a cell and a fraction, and the fraction
// becomes a few weights. The interpolation picks the Filter, the derivative order and the gradient
// rule pick the Rule, and the fill mode only decides which pixel a tap reads.
#pragma once

#include "cc/core/api.h"

namespace tfr {

constexpr int kMaxTaps = 10;
constexpr int kMaxDegree = 22;
constexpr int kMaxRadius = 14;
constexpr int kMaxWindow = kMaxTaps + 2 * kMaxRadius;
constexpr int64_t kMaxAxisSize = int64_t{1} << 30;

// Each tap's weight is a polynomial in (fraction - origin), lowest power first.
template <class A>
struct Filter {
  int taps;
  int degree;
  int continuity;      // derivatives up to this order have no kink
  bool interpolating;  // at a pixel centre the value is that pixel
  A origin;
  A coefficient[kMaxTaps][kMaxDegree + 1];
};

template <class A>
struct Rule {
  int order;       // of the filter's derivative
  bool two_sided;  // at a pixel centre, average with the cell to the left; costs one more tap
  int radius;      // of the stencil that the weights are convolved with
  int lead;        // taps to the left of the cell
  int count;
  A scale;  // the chain rule through the coordinate map
  A total;  // the weights' exact sum: 1 for a value, 0 for a derivative
  A stencil[2 * kMaxRadius + 1];
};

// Normalised coordinate to pixels. Results within `snap` of a pixel centre are on it.
template <class X>
struct Map {
  X scale, shift, snap;
  bool bounded;  // results outside [0, scale] are NaN
};

template <class A>
struct Axis {
  int64_t size;
  int64_t stride;  // in elements
  int64_t period;  // of the extended data; 0 unless the fill mode is periodic
  int component;   // of the warp
  Map<float> map32;
  Map<double> map64;
  Rule<A> rule[2];  // the order asked for and, in a plan for slopes, one higher
};

template <class A>
struct Plan {
  TfrProblem problem;
  int64_t image_elements;
  bool copies_centres;  // a point on a pixel centre yields that pixel, bit for bit
  Axis<A> axis[3];
  Filter<A> filter;
};

enum class Purpose { kValues, kSlopes };

template <class A>
const Filter<A>& filter_for(TfrInterpolation interpolation);

// The problem must have passed tfr_check.
template <class A>
Plan<A> make_plan(const TfrProblem& problem, Purpose purpose);

// Whether every value is one pixel, or the fill value.
bool copies_pixels(const TfrProblem& problem);

// Whether the specialised paths, with their 32-bit offsets, may take the problem.
bool allows_fast_paths(const TfrProblem& problem);

// Whether it is a plain value or first gradient, of a shape with compile-time tap counts:
// linear in 2-D and 3-D, and the cubics in 2-D, summed in float.
bool has_fixed_taps(const TfrProblem& problem, Purpose purpose);

}  // namespace tfr
