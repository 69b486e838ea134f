// The general path's passes, which go point by point, and the single points that blocks hand to it.
#pragma once

#include <memory>

#include "cc/cpu/passes.h"

namespace tfr {

// They take every point or, if the job lists those that are stretched, only those.
template <class A>
std::unique_ptr<StretchedPasses<A>> new_point_passes(const Job<A>&);

// The gradient to a plain point's coordinates, x first, summed over the sharers from `batch` on.
template <class A>
void differentiate_point(const Job<A>&, int64_t batch, int64_t point, A* gradient);

template <class A>
struct StretchedTask {
  const Job<A>& job;
  int64_t batch, point;
  Site<A> site;
  Footprint<A> footprint;

  void sample(A* values) const;
  void differentiate(Pull<A>&) const;
  void scatter(const Band<A>&) const;
};

}  // namespace tfr
