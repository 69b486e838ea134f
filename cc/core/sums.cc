// Checks a TfrSumsProblem, and restates each of its levels as a problem of the plain sampler.

#include "cc/core/sums.h"

#include <algorithm>
#include <cmath>

namespace tfr {

TfrProblem level_problem(const TfrSumsProblem& sums, int level) {
  TfrProblem p = sums.sampler;
  p.results = sums.to_warp ? kTfrGradWarp : kTfrOutput;
  p.source = kTfrPoints, p.warps = p.batch;
  if (sums.arrangement == kTfrListed) p.points *= sums.groups * sums.row_points;
  std::copy_n(sums.size[level], 3, p.size);
  return p;
}

}  // namespace tfr

const char* tfr_check_sums(const TfrSumsProblem* sums) {
  const TfrProblem& p = sums->sampler;
  if (sums->levels < 1 || sums->levels > kTfrMostLevels) return "there may be 1 to 8 levels";
  if (p.dtype > kTfrFloat64) return "sums of samples need floats";
  if (p.antialias || p.order[0] || p.order[1] || p.order[2] || p.coordinates == kTfrFlow ||
      p.skips_nan || p.interpolation == kTfrMajority)
    return "sums of samples take no antialias, order, flow, skip_nan or majority";
  if (sums->arrangement != kTfrListed && (p.fills || p.coordinates != kTfrPixels))
    return "windows and bins are in pixels, and take no fill value";
  if (sums->arrangement == kTfrWindow && (sums->levels > 1 || p.cuts_off))
    return "a window has one level, and no cutoff";
  for (int a = 0; sums->arrangement == kTfrBins && a < p.rank; ++a) {
    if (p.grid[a] > kTfrMostSamples) return "a box has at most 2^20 bins along an axis";
  }
  for (int level = 0; level < sums->levels; ++level) {
    const TfrProblem plain = tfr::level_problem(*sums, level);
    if (const char* error = tfr_check(&plain)) return error;
  }
  return nullptr;
}
