// NVRTC has no standard library. This stands for the four headers of it that cc/core includes.
#pragma once

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;

#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

namespace std {

template <class A, class B>
constexpr bool is_same_v = false;
template <class A>
constexpr bool is_same_v<A, A> = true;

// These two are only asked of numbers.
template <class T>
constexpr bool is_integral_v = T(0.5) == T(0);
template <class T>
constexpr bool is_signed_v = T(-1) < T(0);

}  // namespace std
