// Checks a TfrResizeProblem, and turns its options into a ResizePlan.

#include "cc/core/resize.h"

#include <algorithm>

#include "cc/core/missing.h"

namespace tfr {

template <class A>
ResizePlan<A> make_resize_plan(const TfrResizeProblem& p) {
  ResizePlan<A> plan{};
  plan.rank = p.rank, plan.dtype = p.dtype, plan.output_dtype = p.output_dtype;
  plan.parameter_dtype = p.parameter_dtype;
  plan.batch = p.batch, plan.channels = p.channels, plan.transposed = p.transposed;
  plan.profile = profile_for<A>(p.interpolation, p.profile);
  plan.placement = p.has_parameters  ? plan.kByScale
                   : p.align_corners ? plan.kByCorners
                                     : plan.kByEdges;
  plan.weights = p.profile == kTfrArea    ? plan.kByArea
                 : votes(p)               ? plan.kByOverlap
                 : plan.profile.taps == 1 ? plan.kOnePixel
                                          : plan.kByProfile;
  plan.stretches = p.antialias;
  // `cubic_sharp` is OpenCV's and PyTorch's kernel, so it repeats the edge pixels as they do.
  plan.repeats_edges = p.profile == kTfrOwnProfile && p.interpolation == kTfrCubicSharp &&
                       !p.antialias && !p.has_parameters;
  plan.ends_abruptly = p.profile == kTfrGaussian;
  plan.least_weight = least_weight_for(p.min_valid);
  plan.has_phases = plan.placement == plan.kByEdges && p.profile == kTfrOwnProfile &&
                    p.interpolation == kTfrCubic && !p.antialias && sizeof(A) == 4;
  const bool in_float32 = p.has_parameters ? p.parameter_dtype == kTfrFloat32 : sizeof(A) == 4;
  for (int a = 0; a < 3; ++a) {
    ResizeAxis& axis = plan.axis[a];
    axis.from = a < p.rank ? p.from[a] : 1, axis.to = a < p.rank ? p.to[a] : 1;
    axis.is_identity =
        a >= p.rank || (!p.has_parameters && axis.from == axis.to && plan.profile.interpolating);
    // TensorFlow computes positions in float32, which drifts on a long axis. So a long axis uses
    // TensorFlow's positions only where they are needed to match its ties under `nearest`, or its
    // table of cubic weights. On any axis, AxisWeights uses a float32 position only if it is near
    // the exact position.
    const bool is_short = std::max(axis.from, axis.to) <= 4096;
    axis.follows_float32 =
        plan.placement != plan.kByCorners && !votes(p) && !plan.ends_abruptly &&
        (plan.weights == plan.kOnePixel || (in_float32 && (is_short || plan.has_phases)));
  }
  return plan;
}

template ResizePlan<float> make_resize_plan(const TfrResizeProblem&);
template ResizePlan<double> make_resize_plan(const TfrResizeProblem&);

}  // namespace tfr

const char* tfr_check_resize(const TfrResizeProblem* p) {
  if (p->rank < 1 || p->rank > 3) return "data must have 1, 2 or 3 spatial axes";
  for (int a = 0; a < p->rank; ++a) {
    if (std::min(p->from[a], p->to[a]) < 1) return "an empty axis cannot be resized";
    if (std::max(p->from[a], p->to[a]) > tfr::kMaxAxisSize)
      return "a spatial axis is limited to 2^30 pixels";
  }
  if (!(p->min_valid >= 0 && p->min_valid <= 1)) return "min_valid must lie between 0 and 1";
  const bool has_profile = tfr::profile_for<float>(p->interpolation, p->profile).taps > 1;
  if (p->has_parameters && (p->align_corners || !has_profile))
    return "a scale cannot go with align_corners, 'nearest' or 'area'";
  if (p->align_corners && p->profile == kTfrArea) return "'area' cannot go with align_corners";
  if (tfr::votes(*p) && (p->has_parameters || p->transposed || p->profile != kTfrOwnProfile))
    return "majority cannot go with a scale or a second kernel, and has no transpose";
  if (p->skips_nan &&
      (p->has_parameters || p->transposed || p->dtype > kTfrFloat64 || tfr::votes(*p)))
    return "skip_nan is for floats, and cannot go with a scale, the transpose or majority";
  if (p->transposed && std::max(p->dtype, p->output_dtype) > kTfrFloat64)
    return "the transpose takes floats, and gives floats";
  if (tfr::votes(*p) && p->output_dtype != p->dtype) return "majority keeps the data's dtype";
  return nullptr;
}

int32_t tfr_resize_keeps_labels(const TfrResizeProblem* p) {
  return p->profile == kTfrOwnProfile && !p->transposed && p->output_dtype == p->dtype &&
         (tfr::filter_for<float>(p->interpolation).taps == 1 || tfr::votes(*p));
}
