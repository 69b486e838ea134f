// The spline prefilter along one axis, with a thread per element.
#pragma once

#include "cc/cuda/arguments.h"
#include "cc/cuda/device/access.h"

namespace tfr::cuda {

template <class A, class I>
TFR_DEVICE void prefilter(const PrefilterCall<A>& call) {
  const PrefilterPlan<A>& plan = call.plan;
  const I element = group_number<I>(1);
  if (element >= I(plan.outer * plan.size * plan.inner)) return;
  I rest = element;
  split_off(rest, call.inner);
  const int64_t own = split_off(rest, call.size), first = own - plan.radius;
  const A* line = call.data + (int64_t(element) - own * plan.inner);
  A sum = 0;
  if (first > 0 && own + plan.radius < plan.size - 1) {
    for (int k = 0; k <= 2 * plan.radius; ++k)
      sum += plan.weight[k] * line[(first + k) * plan.inner];
  } else {
    TFR_NO_UNROLL
    for (int k = 0; k <= 2 * plan.radius; ++k) {
      int64_t pixel = first + k;
      if (pixel < 0 || pixel >= plan.size)
        pixel = fold<ScalarMath>(pixel, plan.fill_mode, plan.size, plan.period);
      sum += plan.weight[k] * (line[pixel * plan.inner] * plan.end_factor(pixel));
    }
    sum /= plan.end_factor(own);
  }
  call.output[element] = sum;
}

}  // namespace tfr::cuda
