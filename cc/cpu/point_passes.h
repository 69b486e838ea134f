// The passes that go point by point: over every point on the general path, and otherwise over those
// that `antialias` stretches, which the blocks leave out.
#pragma once

#include <vector>

#include "cc/core/footprint.h"
#include "cc/cpu/passes.h"

namespace tfr {

// What the work on one stretched point needs.
template <class A>
struct StretchedTask {
  const Job<A>& job;
  const Filter<A>& profile;
  Footprint<A> footprint;
  int64_t batch, point;
};

// A range of blocks is counted as in Passes.
template <class A>
class PointPasses {
 public:
  // With a profile, finds the stretched points.
  PointPasses(const Job<A>&, const Filter<A>* profile, StretchedKernels<A> vectorised,
              const TfrThreads*, int threads);

  // Per point of the warps, whether it is stretched; null if none is, or all are.
  const uint8_t* stretched_points() const { return mask_.empty() ? nullptr : mask_.data(); }
  bool stretches_any() const { return any_; }
  bool stretches_all() const { return any_ && mask_.empty(); }

  // With `all` false, these take just the stretched points, and add to what the blocks have summed.
  void sample(bool all, int64_t begin, int64_t end) const;
  void differentiate(bool all, int64_t begin, int64_t end) const;
  // `first` and `count` give the band's elements of the data.
  void scatter(bool all, const Band<A>&, int64_t first, int64_t count) const;

 private:
  template <class F>
  void for_each_point(bool all, int64_t sharers, int64_t begin, int64_t end, F f) const;

  const Job<A>& job_;
  const Filter<A>* profile_;
  StretchedKernels<A> stretched_;
  std::vector<uint8_t> mask_;
  bool any_ = false;
};

}  // namespace tfr
