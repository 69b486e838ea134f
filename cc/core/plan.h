// A problem, with its options turned into the facts and tables that the kernels read.
//
// Everything is taps. The Source yields a point's coordinates. Per axis, a coordinate becomes a
// cell and a fraction, and the fraction becomes a few weights. The interpolation picks the Filter,
// the derivative order and the gradient rule pick the Rule, and the axis's fill mode only decides
// which pixel a tap reads.
#pragma once

#include "cc/core/api.h"
#include "cc/core/filter.h"

namespace tfr {

constexpr int kMaxRadius = 14;
constexpr int kMaxWindow = kMaxTaps + 2 * kMaxRadius;
constexpr int64_t kMaxAxisSize = int64_t{1} << 30;

// How one derivative of the filter, along one axis, becomes weights.
template <class A>
struct Rule {
  int order;       // of the filter's derivative
  bool two_sided;  // at a pixel centre, average with the cell to the left; costs one more tap
  int radius;      // of the stencil that the weights are convolved with
  int lead;        // taps to the left of the cell, less the margin
  int count;       // taps in all
  A scale;         // the chain rule through the coordinate map
  A total;         // the weights' exact sum: 1 for a value, 0 for a derivative
  A stencil[2 * kMaxRadius + 1];
};

// An axis's two changes of coordinates, in the precision X.
template <class X>
struct Map {
  // Normalised coordinate to pixels. Results within `snap` of a pixel centre are on it.
  X scale, shift, snap;
  // Index i of the result's grid to what a matrix multiplies: (i * step + start) / divisor.
  X step, start, divisor;
  bool bounded;  // pixels outside [low, high] are void, in any coordinates
  X low, high;
};

template <class A>
struct Axis {
  int64_t size;
  int64_t stride;  // in elements
  TfrFillMode fill_mode;
  int64_t period;      // of the extended data; 0 unless the fill mode is periodic
  bool reflects_ties;  // in the mirror images, a filter of one tap rounds the other way
  int component;       // of the warp, and row and column of a matrix
  Map<float> map32;
  Map<double> map64;
  Rule<A> rule[2];  // the order asked for and, in a plan for slopes, one higher
};

// Where the points come from. source.h reads them.
struct Source {
  enum Kind : int32_t {
    kWarp,       // one coordinate per point and axis
    kFlow,       // the same, subtracted from the point's own pixel
    kAffine,     // a matrix times the point's place in the grid
    kProjective  // the same, over a depth that the matrix's last row gives
  };
  Kind kind;
  TfrDtype dtype;
  bool normalised;         // coordinates go through each axis's Map
  bool reversed;           // components are ordered (z, y, x)
  bool shared;             // one warp or matrix serves several batch elements
  bool in_double;          // cells and fractions are found in double; a matrix may need it too
  bool sees_behind;        // a point of negative depth is not void
  int64_t warps, repeats;  // how many there are, and the batch elements that each serves
  int64_t entries;         // of one warp or matrix
  int64_t grid[3];

  TFR_INLINE int64_t warp_of(int64_t batch) const { return shared ? batch / repeats : batch; }
  TFR_INLINE bool is_matrix() const { return kind >= kAffine; }
};

template <class A>
struct Plan {
  int rank;
  TfrDtype dtype, output_dtype;  // the second is the fill value's too
  int64_t batch, images, points, channels, fills, image_elements;  // as in TfrProblem
  Source source;
  Axis<A> axis[3];
  Filter<A> filter;

  bool copies_centres;  // a point on a pixel centre yields that pixel, bit for bit
  bool copies_pixels;   // every point yields one pixel, or the fill value
  bool votes;           // every point yields the label that has the most weight
  bool skips_nan;       // see missing.h
  bool antialiases;     // points with a stretched footprint take stretched_point.h
  bool is_flat;         // in a plan for slopes: they are zero everywhere
  bool is_crowded;      // a pixel has so many points, on average, that a scatter in float errs
  bool is_compact;      // an image is not empty, and 32-bit offsets reach all of it
  A least_weight;       // that a sample needs under `skips_nan`
  Unrolled unrolled;    // the filter's form, if this is its plain value or first derivative

  TFR_INLINE bool wraps() const {
    return axis[0].fill_mode == kTfrWrap || axis[1].fill_mode == kTfrWrap ||
           axis[2].fill_mode == kTfrWrap;
  }
};

enum class Purpose { kValues, kSlopes };

// The pixels before index 0 of an axis, and after its last.
int margin_of(const TfrProblem& problem, int axis);

// Whether a problem's plans are Plan<double>.
bool needs_double(const TfrProblem& problem);

// The problem must have passed tfr_check.
template <class A>
Plan<A> make_plan(const TfrProblem& problem, Purpose purpose);

}  // namespace tfr
