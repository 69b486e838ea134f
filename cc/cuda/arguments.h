// What the kernels are given at run time. Each takes one of these structs.
#pragma once

#include "cc/core/footprint.h"
#include "cc/core/prefilter.h"
#include "cc/core/resize.h"
#include "cc/cuda/constants.h"

namespace tfr::cuda {

// A count of the terms that a sample of a scatter's points add to each element. See piles.h.
struct Census {
  uint32_t* found_pile;
  uint32_t* counts;  // a hash table of `slots` entries
  int64_t points;    // one in every `stride` of them is counted
  uint32_t slots, stride;
  uint32_t most_terms;  // a slot that counts more than this is a pile
};

// Where a scatter's sums lie. See sink.h.
template <class A>
struct Sink {
  static constexpr int kWords = sizeof(A) / 4;

  A* sums;
  unsigned long long* words;  // kWords per element
  uint32_t* scales;
  unsigned long long* stretched_taps;  // their number, which only the first run can tell
  int32_t bits;  // per word, such that no sum of the other points' terms overflows
  // One variant serves both runs, so that their terms are rounded alike.
  int32_t measuring;
  Census census;
};

// A gradient that many points add to is summed in parts, which sum_parts adds in their order.
struct Parts {
  double* sums;  // [warps, count, entries]; null if there is one part, which is then the result
  Divisor count;
  int64_t length;  // of a part: a matrix's points, or the batch elements that share a warp
  int32_t team;    // the threads that sum one part of a matrix, as a power of two
};

// What prepare_matrices finds once for all of a matrix's points.
template <class A>
struct Prepared : PreparedMatrix {
  Footprint<A> footprint;  // of an affine map, under `antialias`
  int32_t is_stretched;
};

struct Tiling {
  int32_t log2_extent[3];
  Divisor tiles[3];
};

// For every kernel that visits a sampler's points.
template <class A>
struct Call {
  TfrBuffers buffers;
  Prepared<A>* matrices;
  A* neighbour_gradients;  // of stretched points to their neighbours in a warp
  int64_t batch, images, warps, channels;
  int64_t count;       // of points, through the batch
  int64_t image_step;  // from one image to the next, in elements; 0 if all share one
  Divisor points, grid[3], repeats;
  float inner_end[3];  // an inner point's cell is less than this
  A least_weight;      // that a sample needs under `skip_nan`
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

// The indices of the data that one index of a resize's result reads, along one axis.
struct alignas(8) Span {
  int32_t first, count;
};

// One axis's weights, in scratch memory.
template <class A>
struct AxisTable {
  Span* spans;  // per index of the result
  A* weights;   // each span's first ones, as [slots, indices]; windows lie the other way
  A* divisors;  // per row of the forward pass
  int32_t slots;
  int32_t reads;  // the data's size
  Divisor size;   // the result's
};

template <class A>
struct ResizeCall {
  TfrResizeBuffers buffers;
  AxisTable<A> table[3];
  int64_t count;       // of teams
  int64_t channels;    // of a pass, they include the axes before its first
  Divisor chunks;      // per pixel
  Divisor runs;        // of K.points indices, along the pass's last axis
  int32_t first_axis;  // of the plan; table[0] is its
  int32_t team;        // the threads that share a span, as a power of two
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
