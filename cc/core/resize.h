// The weights of a separable resize.
//
// Along each axis a resize is a sparse matrix with one row per output index. AxisWeights gives the
// pixels that a row reads, and their weights. The caller divides each row by its sum. The CPU and
// CUDA kernels both take their weights from here.
#pragma once

#include "cc/core/profile.h"

namespace tfr {

// A sum of more terms than this needs more accuracy than a single float accumulator gives.
constexpr int kMostTerms = 256;

struct ResizeAxis {
  int64_t from, to;  // the input and output sizes of the forward pass
  bool is_identity;
  bool follows_float32;  // use TensorFlow's float32 position, where it is near the exact position
};

template <class A>
struct ResizePlan {
  enum Placement : int32_t { kByEdges, kByCorners, kByScale };
  enum Weights : int32_t {
    kByProfile,
    kByArea,     // the overlap with the output pixel, computed in integers
    kByOverlap,  // the overlap with a box centred on the position, for `majority`
    kOnePixel
  };

  int rank;
  TfrDtype dtype, output_dtype, parameter_dtype;
  int64_t batch, channels;
  bool transposed;
  bool stretches;      // the kernel is widened by the step between outputs, if the step exceeds 1
  bool has_phases;     // positions are rounded to 1/1024, as in TensorFlow's table of weights
  bool repeats_edges;  // taps beyond an edge read the edge pixel, and are not dropped
  bool ends_abruptly;  // the profile jumps to zero at its radius
  A least_weight;      // under `skip_nan`, the least weight that a result needs on valid pixels
  Placement placement;
  Weights weights;
  ResizeAxis axis[3];  // x first
  Filter<A> profile;
};

// Returns whether a problem needs ResizePlan<double> rather than ResizePlan<float>.
inline bool needs_double(const TfrResizeProblem& p) {
  return p.dtype == kTfrFloat64 || (sums_in_double(p.output_dtype) && !tfr_resize_keeps_labels(&p));
}
inline bool votes(const TfrResizeProblem& p) { return p.interpolation == kTfrMajority; }
inline bool copies_pixels(const TfrResizeProblem& p) {
  return tfr_resize_keeps_labels(&p) && !votes(p);
}

template <class A>
ResizePlan<A> make_resize_plan(const TfrResizeProblem&);

inline namespace TFR_ISA {

// The indices from `first` to `last` inclusive. The interval is empty if last < first.
struct Interval {
  int64_t first, last;
};

template <class A>
class AxisWeights {
 public:
  struct Row : Interval {
    int64_t index;
    double centre;
  };

  // `parameters` holds the scales and then the translations, ordered as in the data.
  TFR_INLINE AxisWeights(const ResizePlan<A>& plan, int a, const void* parameters)
      : plan_(plan), axis_(plan.axis[a]) {
    const double from = double(axis_.from), to = double(axis_.to);
    step_ = from / to, start_ = step_ / 2 - 0.5;
    rounded_step_ = float(from) / float(to);
    if (plan.placement == plan.kByCorners) {
      step_ = to > 1 ? (from - 1) / (to - 1) : from, start_ = 0;
    } else if (plan.placement == plan.kByScale && a < plan.rank) {
      const int k = plan.rank - 1 - a;
      const double scale = read_float<double>(parameters, plan.parameter_dtype, k);
      shift_ = read_float<double>(parameters, plan.parameter_dtype, plan.rank + k);
      step_ = 1 / scale, start_ = (0.5 - shift_) * step_ - 0.5;
      rounded_step_ = 1 / float(scale);
      for (int j = 0; j < 2 * plan.rank; ++j) {
        const double parameter = read_float<double>(parameters, plan.parameter_dtype, j);
        is_valid_ &= parameter - parameter == 0 && (parameter != 0 || j >= plan.rank);
      }
    }
    const bool stretches = plan.stretches && fabs(step_) > 1;
    stretch_ = stretches ? fabs(A(axis_.follows_float32 ? rounded_step_ : step_)) : 1;
    const double width = stretches ? fabs(step_) : 1;
    // If the kernel jumps to zero at its radius, shrink the reach slightly. A tap exactly at the
    // radius then has no weight, whichever way its distance was rounded.
    reach_ = plan.ends_abruptly                ? radius_of(plan.profile) * width * (1 - 0x1p-30)
             : plan.weights == plan.kByProfile ? radius_of(plan.profile) * stretch_
             : plan.weights == plan.kByOverlap ? (width + 1) / 2
                                               : (step_ + 1) / 2;
  }

  // Output i lies at start + i * step, up to rounding.
  TFR_INLINE double start() const { return start_; }
  TFR_INLINE double step() const { return step_; }

  // Returns the pixels that output `i` reads.
  TFR_INLINE Row row(int64_t i) const {
    if (axis_.is_identity) return {{i, i}, i, double(i)};
    // An invalid scale gives NaN weights. Its rows are those of `area`, which cover every pixel, so
    // that the transpose too is NaN everywhere.
    if (plan_.weights == plan_.kByArea || !is_valid_)
      return {{i * axis_.from / axis_.to, ((i + 1) * axis_.from - 1) / axis_.to}, i, 0};
    const double centre = centre_of(i), last = double(axis_.from - 1);
    if (plan_.weights == plan_.kOnePixel) {
      const int64_t pixel = int64_t(lesser(centre + 0.5, last));
      return {{pixel, pixel}, i, centre};
    }
    if (!(centre >= -0.5 && centre <= last + 0.5 && reach_ == reach_)) return {{0, -1}, i, 0};
    return {{int64_t(ceil(greater(centre - reach_, 0.0))), int64_t(lesser(centre + reach_, last))},
            i,
            centre};
  }

  // Returns a pixel's weight in a row, before the row is normalised.
  TFR_INLINE A weight(const Row& row, int64_t pixel) const {
    if (axis_.is_identity || plan_.weights == plan_.kOnePixel) return 1;
    if (!is_valid_) return NAN;
    if (plan_.weights == plan_.kByArea) {
      return A(lesser((row.index + 1) * axis_.from, (pixel + 1) * axis_.to) -
               greater(row.index * axis_.from, pixel * axis_.to));
    }
    const double distance = fabs(double(pixel) - row.centre);
    if (plan_.weights == plan_.kByOverlap) return A(greater(lesser(reach_ - distance, 1.0), 0.0));
    A weight = profile_at(plan_.profile, A(distance) / stretch_);
    for (int k = 1; plan_.repeats_edges && k <= plan_.profile.taps / 2; ++k) {
      if (pixel == 0) weight += profile_at(plan_.profile, A(row.centre + k));
      if (pixel == axis_.from - 1)
        weight += profile_at(plan_.profile, A(double(pixel + k) - row.centre));
    }
    return weight;
  }

  // Returns the divisor that normalises a row whose weights sum to `total`. If the total is tiny it
  // returns 0, and the row is left empty, as in TensorFlow and JAX.
  static TFR_INLINE A divisor(A total) { return fabs(total) <= A(1000 * 0x1p-23) ? 0 : total; }

  // Returns an interval that includes every output which reads any of these pixels.
  TFR_INLINE Interval readers(Interval pixels) const {
    if (axis_.is_identity) return pixels;
    if (!is_valid_)
      return {pixels.first * axis_.to / axis_.from,
              ((pixels.last + 1) * axis_.to - 1) / axis_.from};
    const double a = (double(pixels.first) - slack() - start_) / step_,
                 b = (double(pixels.last) + slack() - start_) / step_, last = double(axis_.to - 1);
    if (a != a || b != b) return {0, axis_.to - 1};
    const auto bounded = [&](double i) { return int64_t(greater(lesser(i, last), 0.0)); };
    return {bounded(lesser(a, b)), bounded(greater(a, b) + 1)};
  }

  // Returns an upper bound on the pixels that one output reads or, if the plan is transposed, on
  // the outputs that read one pixel.
  TFR_INLINE int64_t most_taps() const {
    if (axis_.is_identity) return 1;
    return int64_t(plan_.transposed ? lesser(2 * slack() / fabs(step_) + 3, double(axis_.to))
                                    : lesser(2 * slack() + 1, double(axis_.from)));
  }

 private:
  static constexpr double kMostRounding = 0x1p-8;

  TFR_INLINE double slack() const { return reach_ + kMostRounding + 0x1p-10; }

  TFR_INLINE double centre_of(int64_t i) const {
    const double from = double(axis_.from), to = double(axis_.to), middle = double(i) + 0.5;
    // Multiply exact numbers and divide only once, so that a tie comes out exactly as a tie.
    double centre = plan_.placement == plan_.kByEdges ? middle * from / to - 0.5
                    : plan_.placement == plan_.kByCorners
                        ? double(i) * (from - 1) / greater(to - 1, 1.0)
                        : rounded_product(middle - shift_, step_) - 0.5;
    if (axis_.follows_float32) {
      const double rounded = double(rounded_product(float(middle), rounded_step_) -
                                    rounded_product(float(shift_), rounded_step_)) -
                             0.5;
      if (fabs(rounded - centre) <= kMostRounding) centre = rounded;
    }
    return plan_.has_phases ? rint(centre * 1024) / 1024 : centre;
  }

  const ResizePlan<A>& plan_;
  const ResizeAxis& axis_;
  double step_, start_, shift_ = 0, reach_;
  float rounded_step_;
  A stretch_;
  // False if a scale is zero or a parameter is not finite. The kernels cannot raise an error for
  // such parameters, so they give NaN results instead.
  bool is_valid_ = true;
};

}  // namespace TFR_ISA
}  // namespace tfr
