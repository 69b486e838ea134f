// What the driver of the sums of samples asks of vector/sums.cc.
#pragma once

#include "cc/core/plan.h"
#include "cc/core/sums.h"

namespace tfr {

constexpr int kMostBlockRows = 64;

template <class A>
struct SumsJob {
  const TfrSumsProblem& problem;
  const TfrSumsBuffers& buffers;
  const Plan<A>*values, *slopes;  // per level; the second is null unless the warp's is wanted
  const void *zeros, *fill;       // a pixel each, as stored; the second may be null
  int64_t width;                  // a group's channels
  // A block is some queries of one group, or the bins of a box that share their outermost place.
  int64_t block_rows, blocks;  // per group of a batch element
  const int64_t* order;        // in which the blocks are visited; null for their own
  bool packs;                  // a thread reads a dense copy of its group's channels
  double* parts;               // per block of bins, its share of the box's gradient
};

// Some channels of one group of one image's gradient, on all levels. One thread sums it alone.
struct Slice {
  int64_t image, group, first_channel, channels;
  const int64_t* batch_elements;
  int64_t batch_count;
};

}  // namespace tfr
