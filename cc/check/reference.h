// A reference sampler, written as plain sums over taps, with a bound on each result's rounding
// error.
//
// The reference takes point positions and filter polynomials from cc/core, which the Python tests
// compare with an independent implementation. It shares no loop and no dtype conversion with the
// kernels.
#pragma once

#include "cc/check/estimate.h"

namespace tfr {

struct SamplerCase {
  TfrProblem p{};
  Bytes data, warp, fill, image_index, grad_output;
};

inline TfrDtype output_dtype(const TfrProblem& p) { return p.converts ? p.output_dtype : p.dtype; }

// The `pixel` of a tap that reads the fill value.
constexpr int64_t kFillPixel = -1;

// Taps that read the same pixel are merged, and those whose weight is exactly zero are left out.
struct Tap {
  int64_t pixel;  // the pixel's index within its image, x fastest
  Estimate weight;
};
using Taps = std::vector<Tap>;

struct PointTaps {
  Taps value;
  Taps slope[3];  // per component of the warp, if the problem asks for the warp's gradient
};

// Returns the taps of each point. The problem must have one warp and no `antialias`.
std::vector<PointTaps> taps_of_points(const TfrProblem&, const void* warp);

struct SamplerReference {
  Expected output, grad_data;
  // Under `antialias`, `grad_warp` omits the points whose kernel is widened, so the fuzzer takes
  // the expected warp gradient from the CPU's general path instead.
  Expected grad_warp;
  // For each point of each warp: whether rounding decides if a NaN or an infinity reaches the
  // point's gradient.
  std::vector<bool> rounding_decides;
};

// Supports every interpolation except `majority`.
SamplerReference reference_for(const SamplerCase&);

}  // namespace tfr
