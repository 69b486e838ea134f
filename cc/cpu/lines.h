// The interface of vector/lines.cc, for the ops that work axis by axis. A line is a run of adjacent
// elements, such as a row of an image, or the channels of one pixel.
#pragma once

#include "cc/core/missing.h"

namespace tfr {

// Consecutive rows of a sparse matrix, and the columns that they read.
struct Tile {
  int64_t first_row, rows;
  int64_t first_column, columns;
};

// Rows of a sparse matrix in CSR form: row r has the entries from starts[r] up to starts[r + 1]. No
// entry has a weight of zero, which would let a NaN through.
template <class A>
struct SparseRows {
  int64_t count;
  const int32_t *starts, *columns;
  const A* weights;
  int64_t longest_row = 0;  // the most entries in a row; long rows are summed in double

  TFR_INLINE SparseRows part(const Tile& tile) const {
    return {tile.rows, starts + tile.first_row, columns, weights, longest_row};
  }
};

struct Lines {
  uintptr_t address;  // line 0's address, which may lie outside the array
  TfrDtype dtype;
  int64_t stride;            // in elements
  Part part = Part::kWhole;  // how `skip_nan` reads the elements

  Lines(const void* first, TfrDtype dtype, int64_t stride)
      : address(reinterpret_cast<uintptr_t>(first)), dtype(dtype), stride(stride) {}

  TFR_INLINE Lines from(int64_t line, int64_t element = 0) const {
    Lines moved = *this;
    moved.address += (line * stride + element) * bytes_of(dtype);
    return moved;
  }
  template <class S>
  TFR_INLINE S* at(int64_t line) const {
    return reinterpret_cast<S*>(address + line * stride * sizeof(S));
  }
};

// `resize_lines` reads and writes at most this many elements of a line for one tile.
constexpr int64_t kMostTileElements = 3072;

// Up to 16 bytes of a `nearest` resize's row. Output byte k is input byte `source + choice[k]`.
struct ByteShuffle {
  uint8_t choice[16];
  int32_t source, destination;
};

template <class A>
struct LineKernels {
  // Output line r sums the input lines, weighted by the matrix's row r. The input or output must
  // have the dtype A.
  void (*combine_lines)(const SparseRows<A>&, const Lines& input, int64_t length,
                        const Lines& output);
  // Multiplies each of `count` lines of pixels by the matrix, one tile of it at a time.
  void (*resize_lines)(const SparseRows<A>&, const Tile*, int64_t tile_count, int channels,
                       const Lines& input, int64_t count, const Lines& output);
  void (*means_of_the_rest)(const A* values, const A* weights, int64_t count, A least_weight,
                            A* means);
  // Each shuffle reads and writes a full 16 bytes, however few of them it needs.
  void (*shuffle_bytes)(const ByteShuffle*, int64_t count, const char* input, char* output);
};

template <class A>
constexpr TfrDtype kDtypeOf = sizeof(A) == 4 ? kTfrFloat32 : kTfrFloat64;

}  // namespace tfr
