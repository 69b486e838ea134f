// The types in which values are stored (`S`), and their conversion to and from the type in which
// sums are computed (`A`, which is float or double).
#pragma once

#include <math.h>
#include <string.h>

#include <type_traits>

#include "cc/core/api.h"
#include "cc/core/target.h"

namespace tfr {

struct Half {
  uint16_t bits;
};
struct Bfloat {
  uint16_t bits;
};

inline namespace TFR_ISA {

template <class To, class From>
TFR_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
TFR_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
TFR_INLINE T greater(T a, T b) {
  return a < b ? b : a;
}
template <class T>
constexpr TFR_INLINE T divide_up(T a, T b) {
  return (a + b - 1) / b;
}

// Returns a * b, except that zero times NaN or infinity is zero.
template <class V>
TFR_INLINE V guarded_product(V a, V b) {
  return (a == 0) | (b == 0) ? V{} : a * b;
}

template <class A>
constexpr A kEpsilon = sizeof(A) == 4 ? 0x1p-23 : 0x1p-52;

// Returns a * b, and stops the compiler from fusing the product with a later addition (FMA).
template <class V, class X>
TFR_INLINE V rounded_product(V a, X b) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(X) == 4) {
    return __fmul_rn(a, b);
  } else {
    return __dmul_rn(a, b);
  }
#else
  V product = a * b;
#if defined(__x86_64__)
  asm("" : "+v"(product));
#elif defined(__aarch64__)
  asm("" : "+w"(product));
#else
  asm("" : "+m"(product));
#endif
  return product;
#endif
}

TFR_INLINE float half_to_float(uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  const uint32_t magnitude = bits & 0x7fffu;
  const uint32_t rebias = magnitude >= 0x7c00u ? 224u << 23 : 112u << 23;
  const float value =
      magnitude < 0x400u ? magnitude * 0x1p-24f : bit_cast<float>((magnitude << 13) + rebias);
  return bits & 0x8000u ? -value : value;
#endif
}

TFR_INLINE uint16_t float_to_half(float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint32_t sign = bit_cast<uint32_t>(value) >> 16 & 0x8000u;
  const float magnitude = fabsf(value);
  if (value != value) return sign | 0x7e00u;
  if (magnitude >= 65520.0f) return sign | 0x7c00u;
  // Floats just above 0.5 have the spacing of subnormal halves, so adding 0.5 does the rounding.
  if (magnitude < 0x1p-14f) return sign | (bit_cast<uint32_t>(magnitude + 0.5f) & 0x7ffu);
  const uint32_t bits = bit_cast<uint32_t>(magnitude) - (112u << 23);
  return sign | (bits + 0xfffu + (bits >> 13 & 1u)) >> 13;
#endif
}

// Rounds the bits of a float, or of a vector of floats, to bfloat16. The result is in the high 16
// bits.
template <class Bits>
TFR_INLINE Bits round_to_bfloat(Bits bits, bool maybe_nan = true) {
  const Bits rounded = (bits & 0x10000u) != 0 ? bits + 0x8000u : bits + 0x7fffu;
  if (!maybe_nan) return rounded;
  return (bits & 0x7fffffffu) > 0x7f800000u ? bits | 0x400000u : rounded;
}

template <class S>
struct IntegerRange {
  static constexpr S highest = S(~uint64_t{0} >> (64 - 8 * sizeof(S) + std::is_signed_v<S>));
  static constexpr S lowest = S(~highest);
};

// The type in which values of storage type S are summed.
template <class S>
using SumType =
    std::conditional_t<sizeof(S) == 8 || (std::is_integral_v<S> && sizeof(S) == 4), double, float>;

template <class A, class S>
TFR_INLINE A widen(S value) {
  if constexpr (std::is_same_v<S, Half>) {
    return half_to_float(value.bits);
  } else if constexpr (std::is_same_v<S, Bfloat>) {
    return bit_cast<float>(uint32_t{value.bits} << 16);
  } else {
    return A(value);
  }
}

// Narrows a double to float with round-to-odd. A second rounding, to 16 bits, then cannot mistake
// the value for a tie.
template <class A>
TFR_INLINE float to_odd_float(A value) {
  const float nearest = float(value);
  if (sizeof(A) == 4 || nearest == value || value != value) return nearest;
  return bit_cast<float>((bit_cast<uint32_t>(nearest) - (fabs(nearest) > fabs(value))) | 1);
}

// Converts a sum to storage type S. Integers are rounded to even and saturated, and NaN becomes the
// lowest integer.
template <class S, class A>
TFR_INLINE S narrow(A value) {
  if constexpr (std::is_same_v<S, Half>) {
    return {float_to_half(to_odd_float(value))};
  } else if constexpr (std::is_same_v<S, Bfloat>) {
    return {uint16_t(round_to_bfloat(bit_cast<uint32_t>(to_odd_float(value))) >> 16)};
  } else if constexpr (std::is_integral_v<S>) {
    const A rounded = rint(value);
    if (rounded >= A(IntegerRange<S>::highest)) return IntegerRange<S>::highest;
    return rounded > A(IntegerRange<S>::lowest) ? S(rounded) : IntegerRange<S>::lowest;
  } else {
    return S(value);
  }
}

// Calls `f` with a value of the dtype's storage type.
template <class F>
TFR_INLINE auto with_float_type(TfrDtype dtype, F f) {
  switch (dtype) {
    case kTfrFloat32: return f(float{});
    case kTfrFloat16: return f(Half{});
    case kTfrBfloat16: return f(Bfloat{});
    default: return f(double{});
  }
}

template <class F>
TFR_INLINE auto with_type(TfrDtype dtype, F f) {
  switch (dtype) {
    case kTfrInt8: return f(int8_t{});
    case kTfrUint8: return f(uint8_t{});
    case kTfrInt16: return f(int16_t{});
    case kTfrUint16: return f(uint16_t{});
    case kTfrInt32: return f(int32_t{});
    case kTfrUint32: return f(uint32_t{});
    case kTfrInt64: return f(int64_t{});
    case kTfrUint64: return f(uint64_t{});
    default: return with_float_type(dtype, f);
  }
}

TFR_INLINE int bytes_of(TfrDtype dtype) {
  return with_type(dtype, [](auto s) { return int(sizeof s); });
}
TFR_INLINE bool is_half(TfrDtype dtype) { return dtype <= kTfrBfloat16; }
TFR_INLINE bool sums_in_double(TfrDtype dtype) {
  return dtype == kTfrFloat64 || dtype >= kTfrInt32;
}

template <class A>
TFR_INLINE A read_float(const void* array, TfrDtype dtype, int64_t i) {
  return with_float_type(
      dtype, [&](auto s) { return widen<A>(static_cast<const decltype(s)*>(array)[i]); });
}

template <class A>
TFR_INLINE void write_float(void* array, TfrDtype dtype, int64_t i, A value) {
  with_float_type(
      dtype, [&](auto s) { static_cast<decltype(s)*>(array)[i] = narrow<decltype(s)>(value); });
}

}  // namespace TFR_ISA
}  // namespace tfr
