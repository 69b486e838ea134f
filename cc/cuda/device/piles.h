// Keeps a scatter accurate on piles. A pile is an element of the data's gradient that receives many
// thousands of terms.
//
// Float atomics round each partial sum to the nearest float. Similar terms are all rounded in the
// same direction, so the relative error of n terms grows up to n * 2^-25. The host cannot read the
// warp, and so cannot tell whether points pile up. Where they could, it queues three launches:
//
// 1. A census counts the terms of a sample of the points, by element, in a small hash table.
// 2. If the census has found a pile, a scatter with unbiased rounding adds all the terms.
// 3. If the census has found no pile, the ordinary scatter adds the terms.
#pragma once

#include "cc/cuda/arguments.h"
#include "cc/cuda/device/access.h"

namespace tfr::cuda {

// 2^32 divided by the golden ratio. Its multiples spread evenly over the 32-bit integers.
constexpr uint32_t kGoldenRatio = 0x9e3779b9;

// MurmurHash3's finaliser, which turns a counter into random bits.
TFR_DEVICE uint32_t scramble(uint32_t bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6b;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35;
  return bits ^ bits >> 16;
}

// Returns the point that this thread counts, or census.points if it has none. Each thread picks at
// random from its own run of points, because a fixed stride would visit only some columns of an
// image.
TFR_DEVICE int64_t point_for_census(const Census& census) {
  const int64_t run = group_number<int64_t>(1), first = run * census.stride;
  if (first >= census.points) return census.points;
  const uint32_t length = uint32_t(lesser<int64_t>(census.stride, census.points - first));
  return first + high_product(scramble(uint32_t(run) + kGoldenRatio), length);
}

// Counts one term for `element` in the census's hash table. Elements that share a slot may be
// mistaken for a pile, which costs time but no accuracy.
TFR_DEVICE void count_term(const Census& census, int64_t element) {
  const uint32_t slot = high_product(scramble(uint32_t(element)), census.slots);
  if (atomicAdd(census.counts + slot, 1u) == census.most_terms) *census.found_pile = 1;
}

// Returns whether the ordinary scatter must add nothing, because the unbiased scatter adds the
// terms.
TFR_DEVICE bool leaves_terms_to_unbiased_scatter(const Census& census) {
  return K.follows_census && *census.found_pile;
}

// The state of this thread's random numbers.
TFR_DEVICE uint32_t& random_state() {
  __shared__ uint32_t states[kThreads];
  return states[threadIdx.x];
}

// Adds a term with stochastic rounding. After the atomic addition, the thread works out the
// rounding error. It then adds or subtracts one unit in the last place, with the probability that
// cancels the error on average. The relative error of n terms is then about sqrt(n) * 2^-25, and
// levels off near 2e-4.
TFR_DEVICE void add_without_bias(float* sum, float term) {
  // The correction may be rounded too, if other threads have enlarged the sum in the meantime.
  while (term != 0) {
    const double exact = double(atomicAdd(sum, term)) + double(term);
    const float rounded = float(exact), lost = float(exact - double(rounded));
    const float unit = bit_cast<float>(bit_cast<uint32_t>(rounded) & 0x7f800000) * 0x1p-23f;
    const float uniform = float(scramble(random_state() += kGoldenRatio)) * 0x1p-32f;
    // The comparison is false once the sum is infinite or NaN.
    term = uniform * unit < fabs(lost) ? (lost < 0 ? -unit : unit) : 0;
  }
}

// The unbiased scatter usually has nothing to do. So it is launched with at most kEnoughThreads
// threads, and each group of lanes calls f(item) for several of the `count` items.
template <class I, class F>
TFR_DEVICE void for_each_item_if_piled(const Census& census, int64_t count, F f) {
  if (!*census.found_pile) return;
  random_state() = scramble(group_number<uint32_t>(1));
  TFR_NO_UNROLL
  for (I item = group_number<I>(K.lanes); item < I(count); item += I(kEnoughThreads / K.lanes))
    f(item);
}

}  // namespace tfr::cuda
