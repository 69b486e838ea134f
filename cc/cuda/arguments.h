// The kernels' run-time arguments. Each kernel takes one of these structs.
#pragma once

#include "cc/core/footprint.h"
#include "cc/core/prefilter.h"
#include "cc/core/resize.h"
#include "cc/cuda/constants.h"

namespace tfr::cuda {

// Counts how many terms a random sample of a scatter's points adds to each element, to detect a
// pile: an element with too many terms for float atomics. See device/piles.h.
struct Census {
  uint32_t* found_pile;
  uint32_t* counts;  // a hash table of `slots` entries
  int64_t points;    // the scatter's points, of which one in every `stride` is counted
  uint32_t slots, stride;
  uint32_t most_terms;  // a slot that counts more terms than this indicates a pile
};

// The memory in which a scatter accumulates its sums. See device/sink.h.
template <class A>
struct Sink {
  static constexpr int kWords = sizeof(A) / 4;

  A* sums;
  unsigned long long* words;  // fixed-point sums, kWords per element
  uint32_t* scales;
  // The total number of taps of the points whose kernel `antialias` has widened. The fixed-point
  // scatter runs twice, and its first run counts these taps.
  unsigned long long* stretched_taps;
  // How many bits of each fixed-point word one term may use. The number is small enough that
  // unstretched points cannot overflow a sum.
  int32_t bits;
  // Set in the fixed-point scatter's first run, which only finds each element's scale. Both runs
  // use one compiled kernel, so that they round their terms alike.
  int32_t measuring;
  Census census;
};

// The gradient to a matrix or to a shared warp has terms from many points. It is summed in parts,
// which sum_parts then adds in a fixed order.
struct Parts {
  double* sums;  // [warps, count, entries]; null if a single part is written as the result
  Divisor count;
  int64_t length;  // the points (for a matrix) or batch elements (for a warp) in one part
  int32_t team;    // log2 of the number of threads that sum one part of a matrix's gradient
};

// What prepare_matrices computes once for all of a matrix's points.
template <class A>
struct Prepared : PreparedMatrix {
  Footprint<A> footprint;  // set only for an affine map under `antialias`
  int32_t is_stretched;
};

struct Tiling {
  int32_t log2_extent[3];
  Divisor tiles[3];
};

// The argument of every kernel that visits the sampler's points.
template <class A>
struct Call {
  TfrBuffers buffers;
  Prepared<A>* matrices;
  A* neighbour_gradients;  // terms that stretched points add to their neighbours; see jacobian.h
  int64_t batch, images, warps, channels;
  int64_t count;       // the number of points in the whole batch
  int64_t image_step;  // the stride between images, in elements; 0 if there is only one image
  Divisor points, grid[3], repeats;
  float inner_end[3];  // a point whose taps are all in the image has a cell less than this
  A least_weight;      // under `skip_nan`, the least weight that a sample needs on valid pixels
  Axis<A> axis[3];
  Sink<A> sink;
  Parts parts;
  Tiling tiling;
};

template <class A>
struct Totals {
  Sink<A> sink;
  int64_t count;
  void* result;
};

struct PartSums {
  const double* sums;
  int64_t warps, parts, entries;
  void* result;
};

// The range of data indices that one index of a resize's result reads, along one axis.
struct alignas(8) Span {
  int32_t first, count;
};

// The weights of one axis of a resize, in scratch memory.
template <class A>
struct AxisTable {
  Span* spans;  // one for each index of the result
  // The first `slots` weights of each span. The kernel `tabulate` lays them out as [slots,
  // indices], and `tabulate_windows` as [indices, slots].
  A* weights;
  A* divisors;  // the sum that normalises each row of the forward pass
  int32_t slots;
  int32_t reads;  // the data's size along this axis
  Divisor size;   // the result's size along this axis
};

template <class A>
struct ResizeCall {
  TfrResizeBuffers buffers;
  AxisTable<A> table[3];
  int64_t count;  // the number of teams of threads
  // The channels per pixel. A launch treats all axes before `first_axis` as more channels.
  int64_t channels;
  Divisor chunks;      // chunks of channels per pixel
  Divisor runs;        // the number of runs of K.points indices along the pass's last axis
  int32_t first_axis;  // the plan's axis that table[0] belongs to
  int32_t team;        // log2 of the number of threads that share a span
  ResizePlan<A> plan;
};

template <class A>
struct PrefilterCall {
  const A* data;
  A* output;
  Divisor inner, size;
  PrefilterPlan<A> plan;
};

}  // namespace tfr::cuda
