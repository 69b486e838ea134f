// The interface between sums.cc, which drives the sums of samples, and vector/sums.cc.
#pragma once

#include "cc/core/plan.h"
#include "cc/core/sums.h"

namespace tfr {

constexpr int kMostBlockRows = 64;

template <class A>
struct SumsJob {
  const TfrSumsProblem& problem;
  const TfrSumsBuffers& buffers;
  const Plan<A>*values, *slopes;  // per level; `slopes` is null without a warp gradient
  const void *zeros, *fill;       // one pixel each, in the data's dtype; `fill` may be null
  int64_t width;                  // channels per group
  // A block is some queries of one group, or a box's bins that share an index on the outer axis.
  int64_t block_rows, blocks;  // queries per block; blocks per group of a batch element
  const int64_t* order;        // the order of visits to the blocks; null for ascending
  bool packs;                  // whether a thread reads a dense copy of its group's channels
  double* parts;               // per block of bins, its share of the box's gradient
};

// The part of the data's gradient that one thread sums: some channels of a group of one image.
struct Slice {
  int64_t image, group, first_channel, channels;
  const int64_t* batch_elements;
  int64_t batch_count;
};

}  // namespace tfr
