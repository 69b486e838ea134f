// The sampler, stated as plain sums over taps, with a bound on the rounding error of each result.
//
// It takes a point's position and the filter's polynomials from cc/core, which the Python tests
// compare with an independent reference. It shares no loop and no conversion with the kernels.
#pragma once

#include "cc/check/estimate.h"

namespace tfr {

struct SamplerCase {
  TfrProblem p{};
  Bytes data, warp, fill, image_index, grad_output;
};

inline TfrDtype output_dtype(const TfrProblem& p) { return p.converts ? p.output_dtype : p.dtype; }

// Where a tap reads the fill value, its pixel is this.
constexpr int64_t kFillPixel = -1;

// Taps that read the same pixel are merged, and those whose weight is exactly zero are left out.
struct Tap {
  int64_t pixel;  // counted within its image, x fastest
  Estimate weight;
};
using Taps = std::vector<Tap>;

struct PointTaps {
  Taps value;
  Taps slope[3];  // per component of the warp, if the problem asks for the warp's gradient
};

// The taps of each point of a problem that has one warp and no `antialias`.
std::vector<PointTaps> taps_of_points(const TfrProblem&, const void* warp);

struct SamplerReference {
  Expected output, grad_data;
  // Under `antialias` this leaves out the stretched points, and the general path stands in.
  Expected grad_warp;
  // Per point of each warp: whether rounding decides if a NaN or an infinity reaches its gradient.
  std::vector<bool> rounding_decides;
};

// For any interpolation but `majority`.
SamplerReference reference_for(const SamplerCase&);

}  // namespace tfr
