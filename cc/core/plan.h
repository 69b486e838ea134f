// A Plan is a TfrProblem with its options turned into the flags and tables that the kernels read.
//
// Every sample is a weighted sum of taps, where a tap is one pixel under the filter:
// 1. The Source gives a point's coordinates (source.h).
// 2. Along each axis, the coordinate is split into an integer cell and a fraction (coordinates.h).
// 3. The fraction gives the weights of that axis's taps (weights.h). The interpolation selects the
//    Filter, and the derivative order and the gradient rule select the Rule.
// 4. The axis's fill mode decides which pixel each tap reads, and affects nothing else.
//
// The template parameter A is the accumulator type, float or double.
#pragma once

#include "cc/core/api.h"
#include "cc/core/filter.h"

namespace tfr {

constexpr int kMaxRadius = 14;
constexpr int kMaxWindow = kMaxTaps + 2 * kMaxRadius;
constexpr int64_t kMaxAxisSize = int64_t{1} << 30;

// How to compute the taps' weights along one axis, for one derivative of the filter.
template <class A>
struct Rule {
  int order;       // which derivative of the filter to evaluate; 0 for its value
  bool two_sided;  // at a pixel centre, average the left and right derivatives; adds one tap
  int radius;      // the radius of `stencil`, with which gradient='smooth' convolves the weights
  int lead;        // the number of taps to the left of the cell, minus the margin
  int count;       // the total number of taps
  A scale;         // the chain rule's factor for the conversion of coordinates to pixels
  A total;         // the exact sum of the weights: 1 for a value, 0 for a derivative
  A stencil[2 * kMaxRadius + 1];
};

// The coordinate conversions of one axis, in precision X.
template <class X>
struct Map {
  // A normalised coordinate c is at pixel c * scale + shift. A result within `snap` of a pixel
  // centre is snapped to that centre.
  X scale, shift, snap;
  // Index i of the output grid becomes (i * step + start) / divisor before a matrix multiplies it.
  X step, start, divisor;
  // If set, a point outside [low, high] is a NaN point. The bounds are in pixels, whatever the
  // warp's coordinates are.
  bool bounded;
  X low, high;
};

template <class A>
struct Axis {
  int64_t size;
  int64_t stride;  // in elements
  TfrFillMode fill_mode;
  int64_t period;      // the period of the extended data; 0 unless the fill mode is periodic
  bool reflects_ties;  // whether a one-tap filter rounds ties the other way in mirrored copies
  int component;       // this axis's component in the warp, or its row and column in a matrix
  Map<float> map32;
  Map<double> map64;
  Rule<A> rule[2];  // [0] for the requested order; [1], in a plan for slopes, for one order higher
};

// Where the points' coordinates come from. source.h computes them.
struct Source {
  enum Kind : int32_t {
    kWarp,       // one coordinate per point and axis
    kFlow,       // one displacement per point and axis, subtracted from the point's own pixel
    kAffine,     // a matrix times the point's position in the output grid
    kProjective  // as kAffine, divided by the depth that the matrix's last row gives
  };
  Kind kind;
  TfrDtype dtype;
  bool normalised;  // coordinates are not in pixels, and go through each axis's Map
  bool reversed;    // components are ordered (z, y, x)
  bool shared;      // one warp or matrix serves several batch elements
  // Cells and fractions are computed in double. A single matrix may need double even if this is
  // false: see PreparedMatrix::in_double.
  bool in_double;
  bool sees_behind;        // a point of negative depth is sampled, instead of being a NaN point
  int64_t warps, repeats;  // the number of warps, and the batch elements that each one serves
  int64_t entries;         // the number of elements in one warp or matrix
  int64_t grid[3];

  TFR_INLINE int64_t warp_of(int64_t batch) const { return shared ? batch / repeats : batch; }
  TFR_INLINE bool is_matrix() const { return kind >= kAffine; }
};

template <class A>
struct Plan {
  int rank;
  TfrDtype dtype, output_dtype;  // the fill value has `output_dtype`
  int64_t batch, images, points, channels, fills, image_elements;  // see TfrProblem
  Source source;
  Axis<A> axis[3];
  Filter<A> filter;

  bool copies_centres;  // a point on a pixel centre yields that pixel, bit for bit
  bool copies_pixels;   // every point yields one pixel, or the fill value
  bool votes;           // every point yields the label that has the most weight
  bool skips_nan;       // see missing.h
  bool antialiases;     // points with a stretched footprint use stretched_point.h
  bool is_flat;         // in a plan for slopes: the slopes are zero everywhere
  bool is_crowded;      // so many points share a pixel, on average, that a float scatter is inexact
  bool is_compact;      // an image is not empty, and 32-bit offsets reach all of it
  A least_weight;       // the least valid weight that a sample needs under `skips_nan`
  Unrolled unrolled;    // the filter's form for plain values and first derivatives; otherwise kNo

  TFR_INLINE bool wraps() const {
    return axis[0].fill_mode == kTfrWrap || axis[1].fill_mode == kTfrWrap ||
           axis[2].fill_mode == kTfrWrap;
  }
};

// A plan for slopes also has the rules for the derivative along each axis, which the gradient to
// the warp needs.
enum class Purpose { kValues, kSlopes };

// The number of extra pixels that the data holds at each end of an axis. Periodic axes have none.
int margin_of(const TfrProblem& problem, int axis);

// Whether the problem needs Plan<double> instead of Plan<float>.
bool needs_double(const TfrProblem& problem);

// The problem must have passed tfr_check.
template <class A>
Plan<A> make_plan(const TfrProblem& problem, Purpose purpose);

}  // namespace tfr
