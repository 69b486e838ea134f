// Numbers with error bounds, and the comparison of a kernel's results with such numbers.
//
// The fuzzer computes each result in double, as an Estimate, which carries a bound on the error
// that the kernel's own precision may cause. A weight that is zero within its bound may or may not
// mask a NaN pixel. So an Estimate also carries the kinds of value that it can take: finite,
// infinite or NaN. A kernel's result passes only if it is of one of those kinds and, if finite,
// lies within the error bound.
#pragma once

#include <cfloat>

#include "cc/check/fuzz.h"

namespace tfr {

// Whether the kernel under test sums in double rather than float.
inline bool kernel_uses_double;

inline double unit_roundoff() { return (kernel_uses_double ? DBL_EPSILON : FLT_EPSILON) / 2; }

// Returns the most that one rounding, or an underflow, can change a number of this size.
inline double rounding_of(double x) {
  return x == 0 ? 0 : unit_roundoff() * fabs(x) + (kernel_uses_double ? 0x1p-900 : FLT_MIN);
}

// The kinds of value that a number can take, as bits of a set.
enum Kind : uint8_t { kFinite = 1, kPlusInfinity = 2, kMinusInfinity = 4, kNan = 8 };
constexpr uint8_t kNotFinite = kPlusInfinity | kMinusInfinity | kNan;

inline Kind kind_of(long double x) {
  return std::isfinite(x) ? kFinite : x > 0 ? kPlusInfinity : x < 0 ? kMinusInfinity : kNan;
}

struct Estimate {
  double value = 0, error = 0;  // meaningful only if `kinds` includes kFinite
  // The sum of the terms' magnitudes. Kernels add and multiply in different orders, so each
  // rounding error is taken relative to this sum.
  double magnitude = 0;
  int32_t terms = 1;  // the number of terms that a kernel may add one by one
  uint8_t kinds = kFinite;
  // Whether the number is a sum of terms of both signs. A kernel that multiplies such terms one by
  // one by an infinity gets NaN.
  bool has_both_signs = false;

  Estimate() = default;
  Estimate(double x, double bound = 0) : value(x), error(bound), magnitude(fabs(x)) {
    if (!std::isfinite(x)) value = error = magnitude = 0, kinds = kind_of(x);
  }

  // Returns this Estimate as a single term, with no record of the terms that were summed to make
  // it. Use this method for a finite number that every kernel sums completely before using it.
  Estimate as_one_term() const { return {value, error}; }

  bool is_zero() const { return value == 0 && error == 0 && kinds == kFinite; }
  bool may_be_zero() const { return kinds & kFinite && fabs(value) <= error; }
  bool may_or_may_not_be_finite() const { return kinds & kFinite && kinds != kFinite; }

  // Calls f with an example of each kind and sign of value that this Estimate can take.
  template <class F>
  void for_each_outcome(F f) const {
    if (kinds & kFinite) f(value - error), f(value + error);
    if (may_be_zero()) f(0.0);
    if (kinds & kPlusInfinity) f(INFINITY);
    if (kinds & kMinusInfinity) f(-INFINITY);
    if (kinds & kNan) f(NAN);
  }
};

template <class F>
uint8_t kinds_of(const Estimate& a, const Estimate& b, F operation) {
  uint8_t kinds = 0;
  a.for_each_outcome(
      [&](double x) { b.for_each_outcome([&](double y) { kinds |= kind_of(operation(x, y)); }); });
  return kinds;
}

inline Estimate operator+(const Estimate& a, const Estimate& b) {
  if (a.is_zero()) return b;
  if (b.is_zero()) return a;
  Estimate sum;
  sum.value = a.value + b.value;
  sum.magnitude = a.magnitude + b.magnitude;
  sum.terms = std::min(a.terms + b.terms, 1 << 29);
  sum.error = a.error + b.error + std::min(a.terms, b.terms) * rounding_of(sum.magnitude);
  sum.has_both_signs = a.has_both_signs || b.has_both_signs ||
                       (a.value < a.error && b.value > -b.error) ||
                       (b.value < b.error && a.value > -a.error);
  if ((a.kinds | b.kinds) != kFinite) sum.kinds = kinds_of(a, b, std::plus<double>());
  return sum;
}

// As in the kernels, an exact zero times NaN or infinity is zero.
inline Estimate operator*(const Estimate& a, const Estimate& b) {
  Estimate product;
  product.value = a.value * b.value;
  product.magnitude = a.magnitude * b.magnitude, product.terms = std::max(a.terms, b.terms);
  product.error = fabs(a.value) * b.error + (fabs(b.value) + b.error) * a.error +
                  rounding_of(product.magnitude);
  if ((a.kinds | b.kinds) != kFinite) product.kinds = kinds_of(a, b, guarded_product<double>);
  product.has_both_signs = a.has_both_signs || b.has_both_signs;
  if (product.has_both_signs && product.kinds != kFinite) product.kinds |= kNan;
  return product;
}

inline Estimate operator-(const Estimate& a, const Estimate& b) { return a + b * -1.0; }
inline void operator+=(Estimate& a, const Estimate& b) { a = a + b; }
inline bool operator==(const Estimate& a, double b) {
  return a.value == b && a.error == 0 && a.kinds == kFinite;
}

// Returns 1 / a. `a` must be finite, and its error bound must exclude zero.
inline Estimate reciprocal(const Estimate& a) {
  const double size = fabs(a.value);
  return {1 / a.value, a.error / (size * (size - a.error)) + rounding_of(1 / a.value)};
}

// Returns the result of `skip_nan`, given two sums over the pixels that are not NaN: the sum of
// their weighted values, and the sum of their weights.
inline Estimate mean_of_present(const Estimate& sum, const Estimate& weights, double min_valid) {
  const double least = min_valid * (1 - 0x1p-17);
  if (weights.is_zero() || weights.value + weights.error < least) return NAN;
  if (weights.may_be_zero()) {  // the quotient of two rounding errors can be anything
    Estimate anything(0, INFINITY);
    return anything.kinds = kFinite | kNotFinite, anything;
  }
  // The kernels skip the division if the weights sum to one within rounding.
  const double skipped = fabs(weights.value - 1) < 16 * unit_roundoff() + weights.error;
  Estimate mean =
      sum * reciprocal({weights.value, weights.error + skipped * fabs(weights.value - 1)});
  if (weights.value - weights.error < least) mean.kinds |= kNan;
  return mean;
}

// The values that one result may have before it is rounded to its dtype. The fields are long
// double, so that the check can demand an exact copy of a 64-bit integer.
struct Allowed {
  long double value, error;
  double magnitude;
  uint8_t kinds;

  Allowed(const Estimate& x)
      : value(x.value), error(x.error), magnitude(x.magnitude), kinds(x.kinds) {}
  static Allowed exactly(long double x) {
    Allowed allowed{Estimate(double(x))};
    if (allowed.kinds == kFinite) allowed.value = x;
    return allowed;
  }

  // Returns whether `found` is an acceptable stored result. Rounding and saturation are implemented
  // again here, because the kernels' own conversions are under test.
  bool admits(long double found, TfrDtype dtype) const {
    if (dtype > kTfrFloat64) {
      const auto [lowest, highest] = range_of(dtype);
      // An infinity saturates, and a NaN becomes the lowest value.
      if (found == lowest && kinds & (kind_of(-INFINITY) | kind_of(NAN))) return true;
      if (found == highest && kinds & kind_of(INFINITY)) return true;
      return kinds & kFinite && found >= std::clamp(rintl(value - error), lowest, highest) &&
             found <= std::clamp(rintl(value + error), lowest, highest);
    }
    const int digits = dtype == kTfrFloat16    ? 11
                       : dtype == kTfrBfloat16 ? 8
                       : dtype == kTfrFloat32  ? 24
                                               : 53;
    const long double least_normal = dtype == kTfrFloat16 ? 0x1p-14 : FLT_MIN;
    const long double overflow = dtype == kTfrFloat16 ? 65520 : INFINITY;
    if (!std::isfinite(found)) {
      const bool overflows = found > 0 ? value + error >= overflow : value - error <= -overflow;
      return kinds & kind_of(found) || (kinds & kFinite && found == found && overflows);
    }
    const long double half_step = ldexpl(1, ilogbl(std::max(fabsl(found), least_normal)) - digits);
    return kinds & kFinite && fabsl(found - value) <= error + half_step;
  }

  std::string text() const {
    std::string text = kinds & kFinite ? text_of(value) + " +- " + text_of(error) : "";
    for (const double x : {INFINITY, -INFINITY, NAN}) {
      if (kinds & kind_of(x)) text += (text.empty() ? "" : " or ") + text_of(x);
    }
    return text;
  }
};

using Expected = std::vector<Allowed>;

inline Expected expected_from(const std::vector<Estimate>& estimates) {
  return {estimates.begin(), estimates.end()};
}

// Returns the largest finite magnitude in `expected`, or `least` if that is larger.
inline double largest_of(const Expected& expected, double least) {
  for (const Allowed& x : expected) least = std::max(least, fabs(double(x.value)));
  return least;
}

// Caps the error bounds at `most`. The bound for a long sum assumes that all rounding errors add
// up, and the kernels promise better accuracy than that.
inline void limit_errors(Expected& expected, double most) {
  for (Allowed& x : expected) x.error = std::min<long double>(x.error, most);
}

inline void compare(const std::string& what, const Bytes& found, TfrDtype dtype,
                    const Expected& expected) {
  if (found.size() != expected.size() * bytes_of(dtype)) fail(what + " has the wrong size");
  for (size_t i = 0; i < expected.size(); ++i) {
    const long double x = element(found, dtype, i);
    if (!expected[i].admits(x, dtype))
      fail(what + " at " + std::to_string(i) + " is " + text_of(x) + ", not " + expected[i].text());
  }
}

}  // namespace tfr
