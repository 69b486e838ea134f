// The general path, which goes point by point. It also redoes single points for the block kernels.
#pragma once

#include <memory>

#include "cc/cpu/passes.h"

namespace tfr {

// The passes take every point, or only the stretched ones if the job's `stretched` is set.
template <class A>
std::unique_ptr<StretchedPasses<A>> new_point_passes(const Job<A>&);

// Finds an unstretched point's gradient, x first, summed over `sharers` batch elements from `batch`
// on, which all use one warp.
template <class A>
void differentiate_point(const Job<A>&, int64_t batch, int64_t point, A* gradient);

template <class A>
struct StretchedTask {
  const Job<A>& job;
  int64_t batch, point;
  Site<A> site;
  Footprint<A> footprint;

  void sample(A* values) const;
  void differentiate(PointGradient<A>&) const;
  void scatter(const Band<A>&) const;
};

}  // namespace tfr
