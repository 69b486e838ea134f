// The CPU kernels work on blocks of consecutive points, in stages that each run over a whole block:
//
//   locate.h   warp entries -> cells and fractions, a vector of points at a time, as window.h asks
//   window.h   cells and fractions -> per point a window of pixels, and its weights per axis
//   gather.h   windows -> values or slopes
//   scatter.h  windows -> sums in the data's gradient
//
// dispatch.h picks each stage's variant, and forward.h and backward.h run them.
//
// A window is contiguous and lies inside the image. At the rim the fill mode moves weights within
// it, so gathering and scattering never test a bound. The few points that this cannot express are
// listed and redone: those on the `seam` of a wrapped image, and the `careful` ones tap by tap.
#pragma once

#include "cc/core/point.h"
#include "cc/cpu/convert.h"
#include "cc/cpu/kernels.h"
#include "cc/cpu/prefetch.h"

namespace tfr {
inline namespace TFR_ISA {

// Room for a vector's overhang, which also keeps the arrays out of each other's cache sets.
constexpr int kOverhang = 16;
constexpr int kPitch = kBlockPoints + kOverhang;

// Taps per axis and axes, known at compile time. Zeros mean that the block says.
template <int kTapCount, int kAxes>
struct Shape {
  static constexpr int kTaps = kTapCount, kRank = kAxes;
};
using AnyShape = Shape<0, 0>;

template <class A>
struct alignas(64) Block {
  int32_t own_pixel[3][kPitch];  // which a flow starts from
  char staged_entries[3 * kPitch * sizeof(double)];
  int32_t cell[3][kPitch];
  A fraction[3][kPitch];
  int32_t start[3][kPitch];  // the window's first pixel
  int32_t offset[kPitch];    // and its element in the image
  // The weight of taps outside the image: [slope][axis]. Kept only under a fill value other than 0.
  A outside[2][3][kPitch];
  A staged[kBlockElements + 4 * kOverhang];
  char stored_rows[kBlockElements * sizeof(A)];
  A weight[kMaxWindow][3][kPitch];  // a fixed shape's slopes follow its weights

  int64_t batch;
  // That element's first point and the block's, counted through the batch.
  int64_t batch_first, first;
  const int32_t* points;  // of the element, if they are sorted
  int count;
  const void* image;
  const void* entries;  // of the warp, padded to whole vectors: doubles if `wide`, else floats
  bool wide;
  bool leftward;     // a point on a pixel centre counts as the end of the cell on its left
  bool has_centres;  // known after windows with slopes
  Streams streams;
  int64_t fetched = 0;  // elements of the image, ahead of sorted points
  int32_t last_offset;  // beyond which whole vectors of channels would leave the tensor
  int spare_slices;     // of the outermost axis, before which that cannot happen

  int rank, channels, overhang, element_bytes, entry_bytes;
  int32_t size[3], stride[3], extent[3];
  bool wraps, filled;
  A fill[2];

  // Points with a NaN coordinate, points of a fixed shape whose window wraps round, other points to
  // redo, and vectors of points that touch the outside.
  struct List {
    int count;
    uint8_t items[3 * kBlockPoints];
    TFR_INLINE void add(int item) { items[count++] = uint8_t(item); }
    TFR_INLINE void add_lanes(int first, uint32_t lanes, int end) {
      for (; lanes; lanes &= lanes - 1) {
        if (const int item = first + __builtin_ctz(lanes); item < end) add(item);
      }
    }
    TFR_INLINE const uint8_t* begin() const { return items; }
    TFR_INLINE const uint8_t* end() const { return items + count; }
  } voids, seam, careful, rim;

  // `lanes` is how many channels the gather reads at a time.
  Block(const Job<A>& job, int lanes) {
    const TfrProblem& p = job.values.problem;
    rank = p.rank;
    wraps = p.fill_mode == kTfrWrap;
    wide = sizeof(A) == 8 || p.warp_dtype == kTfrFloat64;
    element_bytes = bytes_of(p.dtype);
    entry_bytes = bytes_of(p.warp_dtype);
    channels = int(p.channels);
    streams.warp_bytes = rank * entry_bytes, streams.pixel_bytes = channels * element_bytes;
    streams.offset = offset;
    read_in(lanes);
    for (int a = 0; a < 3; ++a) {
      size[a] = int32_t(p.size[a]);
      stride[a] = int32_t(job.values.axis[a].stride);
      extent[a] = 1;
      if (a < rank) continue;
      for (int i = 0; i < job.block_points; ++i) start[a][i] = 0, weight[0][a][i] = 1;
    }
    for (int part = 0; part < 2; ++part) fill[part] = fill_of<A>(p, job.buffers, part);
    filled = fill[0] != 0 || fill[1] != 0;
  }

  TFR_INLINE int64_t point(int i) const { return points ? points[i] : first - batch_first + i; }

  TFR_INLINE void read_in(int lanes) {
    overhang = divide_up(channels, lanes) * lanes - channels;
    if (channels == 3) overhang *= 4;  // a row of four taps may come in one load
  }

  TFR_INLINE int32_t wrapped(int64_t i, int a, int tap) const {
    const int32_t pixel = start[a][i] + tap;
    return tap && pixel >= size[a] ? pixel - size[a] : pixel;
  }

  // Calls f(element, pixel on the outermost axis, weight) for each tap of point `i` that has a
  // weight. Along axis `raised` it takes a fixed shape's slopes.
  template <class F>
  TFR_INLINE void for_each_tap(int i, int raised, F f) const {
    int32_t pixel[3];
    const auto along = [&](int a, A outer, auto next) {
      const int first_tap = a == raised ? extent[a] : 0;
      pixel[a] = start[a][i];
      for (int tap = 0; tap < extent[a]; ++tap) {
        const A w = weight[first_tap + tap][a][i];
        if (w != 0) next(outer * w);
        if (++pixel[a] == size[a]) pixel[a] = 0;
      }
    };
    along(2, 1, [&](A wz) {
      along(1, wz, [&](A wy) {
        const int32_t row = pixel[1] * stride[1] + pixel[2] * stride[2];
        along(0, wy, [&](A w) { f(row + pixel[0] * stride[0], pixel[rank - 1], w); });
      });
    });
  }
};

}  // namespace TFR_ISA
}  // namespace tfr
