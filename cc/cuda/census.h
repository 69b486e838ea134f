// The host's side of device/piles.h. A census takes a subset of a scatter's points, and counts how
// many of them add to each element, to find the elements where float atomics would lose too many
// digits. This file decides whether a scatter needs a census, and how large to make it.
#pragma once

#include <algorithm>

#include "cc/cuda/arguments.h"
#include "cc/cuda/stream.h"

namespace tfr::cuda {

constexpr int64_t kLongestCensusStride = 64;

// Plans the census for a scatter of `points` points by float atomics. Up to `points_per_image` of
// them add to the same channel of one image. If no element can receive too many terms, the returned
// census has no slots.
inline Census plan_census(const TfrProblem& p, int64_t points, double points_per_image) {
  if (p.deterministic || needs_double(p) || points == 0) return {};
  // In any order, a float sum of this many terms errs by less than 1e-3 of their total magnitude.
  const int64_t safe_terms = p.tiny_caches ? 128 : 1 << 14;
  const Plan<float> plan = make_plan<float>(p, Purpose::kValues);
  double taps = 1, taps_per_pixel = 1;
  for (int a = 0; a < plan.rank; ++a) {
    const int count = plan.axis[a].rule[0].count;
    taps *= count;
    // Outside the image, a fill mode may fold all of a point's taps onto one pixel.
    if (plan.axis[a].fill_mode != kTfrConstant)
      taps_per_pixel *= plan.antialiases ? count * kMostStretch + 1 : count;
  }
  if (points_per_image * taps_per_pixel <= safe_terms) return {};

  Census census{};
  census.points = points;
  // A few stretched points are enough to overload an element, so a small problem has a larger share
  // of its points counted.
  census.stride = uint32_t(std::clamp<int64_t>(points / 256, 1, kLongestCensusStride));
  // Count up to only half of `safe_terms`, to leave room for sampling error.
  census.most_terms = uint32_t(safe_terms / 2 / census.stride);
  // Stretched kernels add about as many terms as plain kernels would with one point on each pixel.
  const double pixels = plan.antialiases ? double(p.images) * p.size[0] * p.size[1] * p.size[2] : 0;
  const double terms = std::max<double>(points, pixels) * taps;
  // Size the hash table so that the average slot counts a sixteenth of `most_terms`.
  census.slots = uint32_t(std::clamp(terms * 32 / safe_terms, 256.0, 0x1p24));
  return census;
}

inline int64_t bytes_of_census(const Census& census) {
  return census.slots ? (census.slots + 1) * int64_t{sizeof(uint32_t)} : 0;
}

// Gives the census its scratch memory, and clears that memory.
inline void open_census(Stream& stream, Census& census, void* memory) {
  census.found_pile = static_cast<uint32_t*>(memory), census.counts = census.found_pile + 1;
  stream.clear(memory, bytes_of_census(census));
}

}  // namespace tfr::cuda
