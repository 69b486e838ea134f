// A Plan is a TfrProblem with its options turned into the flags and tables that the kernels read.
//
// Every result is a weighted sum of taps, where a tap is a pixel that a point reads. The Source
// gives a point's coordinates. Along each axis, a coordinate is split into a cell (its whole part)
// and a fraction, and the fraction gives the taps' weights. The interpolation picks the Filter. The
// derivative order and the gradient rule pick the Rule. The axis's fill mode only decides which
// pixel a tap reads.
//
// Throughout cc/, `A` is the type of sums, `X` the type of coordinates and `S` the type of stored
// values. A "slope" is a derivative with respect to a coordinate.
#pragma once

#include "cc/core/api.h"
#include "cc/core/filter.h"

namespace tfr {

constexpr int kMaxRadius = 14;
constexpr int kMaxWindow = kMaxTaps + 2 * kMaxRadius;
constexpr int64_t kMaxAxisSize = int64_t{1} << 30;

// How to compute the weights for one derivative of the filter along one axis.
template <class A>
struct Rule {
  int order;       // the order of the filter's derivative
  bool two_sided;  // at a pixel centre, average the left and right derivatives; adds one tap
  int radius;      // the radius of the stencil that the weights are convolved with
  int lead;        // the number of taps to the left of the cell, minus the margin
  int count;       // the total number of taps
  A scale;         // the chain rule's factor for the conversion of coordinates to pixels
  A total;         // the weights' exact sum: 1 for a value, 0 for a derivative
  A stencil[2 * kMaxRadius + 1];
};

// The two coordinate conversions of one axis, in the precision X.
template <class X>
struct Map {
  // Converts a normalised coordinate to pixels. A result within `snap` of a pixel centre is snapped
  // to the centre.
  X scale, shift, snap;
  // Converts index i of the result's grid to a matrix's input: (i * step + start) / divisor.
  X step, start, divisor;
  bool bounded;  // if set, a position outside [low, high], in pixels, gives the fill value
  X low, high;
};

template <class A>
struct Axis {
  int64_t size;
  int64_t stride;  // in elements
  TfrFillMode fill_mode;
  int64_t period;      // the period of the extended data; 0 unless the fill mode is periodic
  bool reflects_ties;  // in mirrored copies of the data, a one-tap filter rounds ties the other way
  int component;       // this axis's component of the warp, and its row and column of a matrix
  Map<float> map32;
  Map<double> map64;
  Rule<A> rule[2];  // for the requested order and, under Purpose::kSlopes, for the next order
};

// Describes where the points come from. source.h reads the points.
struct Source {
  enum Kind : int32_t {
    kWarp,       // one coordinate per point and axis
    kFlow,       // a displacement, subtracted from the point's own pixel
    kAffine,     // a matrix times the point's position in the grid
    kProjective  // as kAffine, divided by the depth that the matrix's last row gives
  };
  Kind kind;
  TfrDtype dtype;
  bool normalised;         // coordinates go through each axis's Map
  bool reversed;           // components are ordered (z, y, x)
  bool shared;             // one warp or matrix serves several batch elements
  bool in_double;          // cells and fractions are computed in double; see also PreparedMatrix
  bool sees_behind;        // a point of negative depth is sampled, and does not give the fill value
  int64_t warps, repeats;  // the number of warps, and of batch elements that share each warp
  int64_t entries;         // the number of elements in one warp or matrix
  int64_t grid[3];

  TFR_INLINE int64_t warp_of(int64_t batch) const { return shared ? batch / repeats : batch; }
  TFR_INLINE bool is_matrix() const { return kind >= kAffine; }
};

template <class A>
struct Plan {
  int rank;
  TfrDtype dtype, output_dtype;  // the fill value has `output_dtype` too
  // Most of these counts are copied from TfrProblem. `image_elements` is one image's size.
  int64_t batch, images, points, channels, fills, image_elements;
  Source source;
  Axis<A> axis[3];
  Filter<A> filter;

  bool copies_centres;  // a point on a pixel centre yields that pixel, bit for bit
  bool copies_pixels;   // every point yields one pixel, or the fill value
  bool votes;           // every point yields the label that has the most weight
  bool skips_nan;       // see missing.h
  bool antialiases;     // stretched_point.h handles points whose kernel is widened
  bool is_flat;         // under Purpose::kSlopes: the slopes are zero everywhere
  bool is_crowded;      // there are so many points per pixel that a scatter in float is inaccurate
  bool is_compact;      // an image is not empty, and 32-bit offsets can address all of it
  A least_weight;       // under `skips_nan`, the least weight that a sample needs on valid pixels
  Unrolled unrolled;    // the filter's unrolled kind, or kNo unless this is a plain value or slope

  TFR_INLINE bool wraps() const {
    return axis[0].fill_mode == kTfrWrap || axis[1].fill_mode == kTfrWrap ||
           axis[2].fill_mode == kTfrWrap;
  }
};

enum class Purpose { kValues, kSlopes };

// Returns the number of extra pixels that the data holds at each end of an axis.
int margin_of(const TfrProblem& problem, int axis);

// Returns whether a problem needs Plan<double> rather than Plan<float>.
bool needs_double(const TfrProblem& problem);

// The problem must have passed tfr_check.
template <class A>
Plan<A> make_plan(const TfrProblem& problem, Purpose purpose);

}  // namespace tfr
