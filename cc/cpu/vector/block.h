// The state of a block: up to 256 points that pass through the stages together. Each stage writes
// one part of the state, and only reads the earlier parts. ../README.md lists the stages.
#pragma once

#include <cassert>

#include "cc/core/source.h"
#include "cc/core/weights.h"
#include "cc/cpu/passes.h"
#include "cc/cpu/vector/convert.h"
#include "cc/cpu/vector/prefetch.h"

namespace tfr {
inline namespace TFR_ISA {

// Padding lets a vector run past a block's last point, and puts its arrays in different cache sets.
constexpr int kPadding = 16;
constexpr int kPitch = kBlockPoints + kPadding;

// The image's layout, which is constant during a call.
template <class A>
struct Layout {
  int rank, channels, element_bytes;
  int32_t size[3], stride[3];
  bool wraps;         // whether some axis has the fill mode `wrap`
  bool filled;        // whether the fill value's weight matters: it is not 0, or `skip_nan`
  const A* fill;      // per channel
  A total_weight[3];  // the sum of the weights along each axis: 1, or 0 for a derivative
};

// Written by select_span: which points the block holds, and which image they sample.
struct Span {
  int64_t batch, number;    // the batch element, and which of its blocks this is
  int64_t batch_first;      // the batch element's first point, counted through the batch
  int64_t first;            // the block's first point, counted through the batch
  int64_t warp_first;       // the block's first point, counted through the warps
  const int32_t* sorted;    // the block's point indices if points are sorted, or null
  const uint8_t* left_out;  // flags stretched points, which count as NaN points; may be null
  int count;
  const void* image;
  int64_t room;  // a lower bound on the elements from `image` to the tensor's end

  TFR_INLINE int64_t point(int i) const { return sorted ? sorted[i] : first - batch_first + i; }
};

// Written by read_points: the inputs to the points' coordinates, padded to whole vectors.
struct Points {
  int64_t matrix_number = -1;  // which of the call's matrices `matrix` holds
  PreparedMatrix matrix;
  bool in_double;
  bool needs_index = true;               // false if the windows stage finds the grid indices itself
  const void* entries = nullptr;         // a warp's entries; doubles if `in_double`
  alignas(64) int32_t index[3][kPitch];  // the points' grid indices; unset for a plain warp
  alignas(64) char staged_entries[3 * kPitch * sizeof(double)];
};

template <class A>
Layout<A> layout_of(const Plan<A>& plan) {
  Layout<A> layout{plan.rank, int(plan.channels), bytes_of(plan.dtype), {1, 1, 1},
                   {},        plan.wraps()};
  for (int a = 0; a < plan.rank; ++a) {
    layout.size[a] = int32_t(plan.axis[a].size), layout.stride[a] = int32_t(plan.axis[a].stride);
    layout.total_weight[a] = plan.axis[a].rule[0].total;
  }
  return layout;
}

template <class A>
struct WindowsInput : Layout<A>, Span, Points {};

struct WindowsRequest {
  int overread;               // elements that the gather reads beyond a window's last
  int derivative_axis = -1;   // the axis to differentiate along; unrolled shapes ignore it
  bool leftward = false;      // a point on a pixel centre belongs to the cell on its left
  bool offsets_only = false;  // inner windows of one tap need no start and no weights
};

struct PointList {
  int count;
  uint8_t items[4 * kBlockPoints];

  TFR_INLINE void add(int item) { items[count++] = uint8_t(item); }
  TFR_INLINE void add_lanes(int first, uint32_t lanes, int end) {
    for (; lanes; lanes &= lanes - 1) {
      if (const int item = first + __builtin_ctz(lanes); item < end) add(item);
    }
  }
  TFR_INLINE const uint8_t* begin() const { return items; }
  TFR_INLINE const uint8_t* end() const { return items + count; }
};

// Written by make_windows. The scatter then disables the points that it has added one by one.
template <class A>
struct Windows {
  alignas(64) int32_t cell[3][kPitch];
  A fraction[3][kPitch];
  A float_cell[3][kPitch];  // `cell` before its conversion; may be huge or NaN
  // 1 if a point is within `cutoff`, else 0. It is written only for vectors that cross the cutoff.
  A kept[kPitch];
  int32_t start[3][kPitch];         // the window's first pixel
  int32_t offset[kPitch];           // the index of that pixel's first element in the image
  A outside[2][3][kPitch];          // the weight of taps outside: [is slope][axis]; if `filled`
  A weight[kMaxWindow][3][kPitch];  // an unrolled shape's slopes follow its weights

  int32_t extent[3];
  int32_t last_offset;   // the last offset at which vector loads stay inside the tensor
  bool has_centres;      // whether a point is on a pixel centre; set by windows with slopes
  PointList nan_points;  // points with a NaN coordinate
  PointList irregular;   // points whose window wraps round or nears the tensor's end
  // These three masks have one bit for each vector of points.
  uint64_t reads_fill;   // Some tap may read the fill value. Set only if `filled`.
  uint64_t edge;         // Some point is not known to lie well inside the image.
  uint64_t all_outside;  // Every tap is known to lie outside the image.
};

// Two-lane vectors would need more than 64 bits in a mask, so two of them share a bit.
template <class A>
constexpr int kPointsPerBit = kLanes<A> < 4 ? 4 : kLanes<A>;

template <class A>
TFR_INLINE uint64_t bit_of_vector(uint64_t first_point) {
  return uint64_t{1} << (first_point / kPointsPerBit<A>);
}

// Any stage may use these arrays while it runs.
template <class A>
struct Scratch {
  alignas(64) A staged[kBlockElements + 4 * kPadding];
  char stored_rows[kBlockElements * sizeof(A)];
  alignas(64) A valid_weights[kBlockElements + 4 * kPadding];  // under `skip_nan`
};

template <class A>
struct Block : WindowsInput<A>, Windows<A>, Scratch<A> {
  Streams streams;

  Block(const Job<A>& job, const Layout<A>& layout) {
    static_cast<Layout<A>&>(*this) = layout;
    streams.warp_bytes = layout.rank * bytes_of(job.values.source.dtype);
    streams.pixel_bytes = layout.channels * layout.element_bytes;
    streams.offset = this->offset;
    for (int a = layout.rank; a < 3; ++a) {
      this->extent[a] = 1;
      memset(this->start[a], 0, sizeof this->start[a]);
      for (int i = 0; i < kPitch; i += kLanes<A>) store(this->weight[0][a] + i, Vec<A>{} + 1);
    }
  }

  TFR_INLINE int32_t wrapped(int64_t i, int a, int tap) const {
    const int32_t pixel = this->start[a][i] + tap;
    return tap && pixel >= this->size[a] ? pixel - this->size[a] : pixel;
  }

  // Calls f(pixel, weight) for each tap of point `i` along axis `a` whose weight is not zero. If
  // `a` is `derivative_axis`, the weights are an unrolled shape's slopes.
  template <class F>
  TFR_INLINE void along(int a, int i, int derivative_axis, F f) const {
    const Block& b = *this;
    const int first_tap = a == derivative_axis ? b.extent[a] : 0;
    int32_t pixel = b.start[a][i];
    for (int tap = 0; tap < b.extent[a]; ++tap) {
      const A w = b.weight[first_tap + tap][a][i];
      if (w != 0) f(pixel, w);
      if (++pixel == b.size[a]) pixel = 0;
    }
  }

  // Calls f(element, pixel on the outermost axis, weight) for each tap of nonzero weight.
  template <class F>
  TFR_INLINE void for_each_tap(int i, F f) const {
    const Block& b = *this;
    along(2, i, -1, [&](int32_t z, A wz) {
      along(1, i, -1, [&](int32_t y, A wy) {
        const int32_t row = y * b.stride[1] + z * b.stride[2];
        along(0, i, -1, [&](int32_t x, A wx) {
          f(row + x * b.stride[0], b.rank == 3 ? z : b.rank == 2 ? y : x, wz * wy * wx);
        });
      });
    });
  }
};

template <class A>
TFR_INLINE Vec<A> fill_weight(const Block<A>& b, int64_t first) {
  FillShare<Vec<A>, A> share;
  for (int a = 0; a < b.rank; ++a)
    share.include(load<kLanes<A>>(b.outside[0][a] + first), b.total_weight[a]);
  return share.outside;
}

// Calls f(point, weight) for each point that gives the fill value a weight. Along `derivative_axis`
// the weights come from `outside[set]`.
template <class A, class F>
TFR_INLINE void for_each_filled(const Plan<A>& plan, const Block<A>& b, int derivative_axis,
                                int set, F f) {
  for (int first = 0; b.reads_fill && first < b.count; first += kLanes<A>) {
    if (!(b.reads_fill & bit_of_vector<A>(first))) continue;
    FillShare<Vec<A>, A> share;
    for (int a = 0; a < b.rank; ++a) {
      share.include(load<kLanes<A>>(b.outside[a == derivative_axis ? set : 0][a] + first),
                    plan.axis[a].rule[a == derivative_axis].total);
    }
    for (int lane = 0; lane < kLanes<A> && first + lane < b.count; ++lane) {
      if (share.outside[lane] != 0) f(first + lane, share.outside[lane]);
    }
  }
}

template <class A>
using Ints = Vec<int32_t, kLanes<A>>;

}  // namespace TFR_ISA
}  // namespace tfr
