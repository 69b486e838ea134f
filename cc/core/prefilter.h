// The filter that turns data into the coefficients of the B-spline through it. Its weights fall off
// geometrically, so it is cut where they pass below rounding, and applied as a plain convolution.
#pragma once

#include "cc/core/coordinates.h"

namespace tfr {

constexpr int kMaxPrefilterRadius = 48;

template <class A>
struct PrefilterPlan {
  int64_t outer, size, inner;
  TfrFillMode fill_mode;
  int64_t period;
  bool reweighs_ends;
  int radius;
  A weight[2 * kMaxPrefilterRadius + 1];

  // Under `mirror` the two end pixels stand once in a period and the others twice, so the transpose
  // doubles them before, and halves them after. Under the other modes the filter is symmetric.
  TFR_INLINE A end_factor(int64_t pixel) const {
    return reweighs_ends && (pixel == 0 || pixel == size - 1) ? 2 : 1;
  }
};

template <class A>
PrefilterPlan<A> make_prefilter_plan(const TfrPrefilterProblem&);

}  // namespace tfr
