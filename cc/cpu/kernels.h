// What the driver, which is built once, asks of the kernels, which are built per instruction set.
#pragma once

#include "cc/core/plan.h"

namespace tfr {

constexpr int kBlockPoints = 256;
constexpr int kBlockElements = 4096;  // points times channels

template <class A>
struct Job {
  Plan<A> values;
  Plan<A> slopes;  // only where the warp's gradient is wanted
  TfrBuffers buffers;
  int block_points;
  int64_t blocks;                   // per batch element
  const void* warp;                 // in the order in which points are visited
  const int32_t* visits = nullptr;  // each batch element's points, if not in their own order
  int strip_shift;                  // they are then sorted by their row, shifted right by this
};

// Pixels [begin, end) of the outermost spatial axis.
struct Rows {
  int32_t begin, end;
};

// The rows that a block of points may write, and one of them, which decides the band it belongs to.
struct Reach {
  Rows rows;
  int32_t anchor;
};

// Part of one image's gradient, which one thread sums alone.
template <class A>
struct Band {
  Rows rows;
  A* sums;  // the first of those rows
  const int64_t* batch_elements;
  int64_t batch_count;
  const Reach* reach;  // per block of the whole batch; null if the band is the whole image
};

template <class A>
struct Kernels {
  // These take blocks [begin, end), counted through the batch.
  void (*sample)(const Job<A>&, int64_t begin, int64_t end);
  void (*differentiate)(const Job<A>&, int64_t begin, int64_t end);
  void (*survey)(const Job<A>&, int64_t begin, int64_t end, Reach*);
  // Per point, the strip that its window starts in.
  void (*find_strips)(const Job<A>&, int64_t begin, int64_t end, uint8_t* strips);
  // Also writes the warp's gradient, if wanted, for the blocks that belong to the band.
  void (*scatter)(const Job<A>&, const Band<A>&);
  void (*narrow)(const A* source, int64_t count, void* array, TfrDtype, int64_t first);
  void (*multiply_axis)(const TfrAxisProblem&, const TfrAxisBuffers&, int64_t first_line,
                        int64_t lines, int64_t first_row, int64_t rows);
};

struct InstructionSet {
  Kernels<float> floats;
  Kernels<double> doubles;
};

extern const InstructionSet baseline_kernels, avx2_kernels, avx512_kernels;

template <class A>
const Kernels<A>& selected_kernels();

}  // namespace tfr
