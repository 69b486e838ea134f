// The prefilter turns data into the coefficients of the B-spline that passes through the data. Its
// weights fall off geometrically, so it is truncated where they drop below rounding error, and
// applied as a plain convolution.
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

  // Under `mirror` the two end pixels occur once in a period, and the other pixels twice. So the
  // transpose doubles the end pixels before filtering, and halves them afterwards. Under the other
  // modes the filter is its own transpose.
  TFR_INLINE A end_factor(int64_t pixel) const {
    return reweighs_ends && (pixel == 0 || pixel == size - 1) ? 2 : 1;
  }
};

template <class A>
PrefilterPlan<A> make_prefilter_plan(const TfrPrefilterProblem&);

}  // namespace tfr
