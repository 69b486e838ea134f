// The list of all kernels. Each is a function template <class A, class I> that takes one struct.
// NVRTC instantiates one kernel at a time, and the emulation instantiates all of them.
#pragma once

#include "cc/cuda/device/differentiate.h"
#include "cc/cuda/device/maps.h"
#include "cc/cuda/device/prefilter.h"
#include "cc/cuda/device/resize.h"
#include "cc/cuda/device/sums.h"
#include "cc/cuda/device/tiles.h"
#include "cc/cuda/device/votes.h"

#define TFR_KERNELS(X)       \
  X(prepare_matrices)        \
  X(sample)                  \
  X(vote)                    \
  X(differentiate)           \
  X(differentiate_both)      \
  X(differentiate_shared)    \
  X(differentiate_matrix)    \
  X(add_neighbour_gradients) \
  X(sum_parts)               \
  X(scatter)                 \
  X(scatter_tiles)           \
  X(count_terms)             \
  X(scatter_unbiased)        \
  X(sum_samples)             \
  X(correlate_samples)       \
  X(differentiate_sums)      \
  X(scatter_sums)            \
  X(count_terms_of_sums)     \
  X(scatter_sums_unbiased)   \
  X(write_totals)            \
  X(make_matrices)           \
  X(prepare_bins)            \
  X(sum_rows)                \
  X(tabulate)                \
  X(tabulate_windows)        \
  X(resize_by_vote)          \
  X(resize)                  \
  X(prefilter)

namespace tfr::cuda {

template <class Function>
struct ArgumentOf;
template <class Argument>
struct ArgumentOf<void(const Argument&)> {
  using Type = Argument;
};

}  // namespace tfr::cuda
