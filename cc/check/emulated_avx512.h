// Emulates, lane by lane, the AVX-512 intrinsics that the kernels use. When this file is
// force-included in an AVX2 build, the fuzzer can check the logic of the AVX-512 kernels on a
// machine without AVX-512.
#pragma once

#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#define __AVX512F__ 1
// The kernels use empty asm statements only as hints to the compiler. Remove them, because the
// 64-byte registers that they name do not exist here.
#define asm(...)

namespace tfr::emulated {

template <class T, class V>
T lane(V vector, int k) {
  T value;
  memcpy(&value, reinterpret_cast<const char*>(&vector) + k * sizeof(T), sizeof value);
  return value;
}

// Returns the vector whose lane k, of type T, is f(k), or zero if bit k of the mask is clear.
template <class V, class T, class F>
V lanes(uint64_t mask, F f) {
  T values[sizeof(V) / sizeof(T)];
  for (size_t k = 0; k < sizeof(V) / sizeof(T); ++k) values[k] = mask >> k & 1 ? T(f(int(k))) : T{};
  V vector;
  memcpy(&vector, values, sizeof vector);
  return vector;
}

template <class From, class To>
__m512i pack(__m512i a, __m512i b) {
  return lanes<__m512i, To>(-1, [&](int k) {
    constexpr int kRun = 16 / sizeof(From);
    const From value = lane<From>(k / kRun % 2 ? b : a, k / (2 * kRun) * kRun + k % kRun);
    return std::clamp<From>(value, std::numeric_limits<To>::min(), std::numeric_limits<To>::max());
  });
}

}  // namespace tfr::emulated

// Defines an intrinsic, given an expression for its lane k.
#define TFR_BY_LANES(name, Vector, Lane, mask, value, ...)                           \
  inline Vector emulated_##name(__VA_ARGS__) {                                       \
    using namespace tfr::emulated;                                                   \
    return lanes<Vector, Lane>(mask, [&]([[maybe_unused]] int k) { return value; }); \
  }

// clang-format off
TFR_BY_LANES(castps128_ps512, __m512, float, -1, k < 4 ? a[k] : NAN, __m128 a)
TFR_BY_LANES(castsi256_si512, __m512i, int64_t, -1, k < 4 ? a[k] : -1, __m256i a)
TFR_BY_LANES(fmadd_pd, __m512d, double, -1, std::fma(a[k], b[k], c[k]), __m512d a, __m512d b, __m512d c)
TFR_BY_LANES(fmadd_ps, __m512, float, -1, std::fma(a[k], b[k], c[k]), __m512 a, __m512 b, __m512 c)
TFR_BY_LANES(mask_mov_pd, __m512d, int64_t, -1, lane<int64_t>(m >> k & 1 ? b : a, k), __m512d a, int m, __m512d b)
TFR_BY_LANES(set1_pd, __m512d, int64_t, -1, lane<int64_t>(a, 0), double a)
TFR_BY_LANES(maskz_cvtepi32_epi16, __m256i, int16_t, m, lane<int32_t>(a, k), int m, __m512i a)
TFR_BY_LANES(maskz_cvtepi32_epi8, __m128i, int8_t, m, lane<int32_t>(a, k), int m, __m512i a)
TFR_BY_LANES(maskz_cvtepu16_epi32, __m512i, int32_t, m, lane<uint16_t>(a, k), int m, __m256i a)
TFR_BY_LANES(maskz_cvtepu8_epi32, __m512i, int32_t, m, lane<uint8_t>(a, k), int m, __m128i a)
TFR_BY_LANES(maskz_cvtph_ps, __m512, float, m, _cvtsh_ss(lane<uint16_t>(a, k)), int m, __m256i a)
TFR_BY_LANES(maskz_cvtps_ph, __m256i, uint16_t, m, _cvtss_sh(a[k], 0), int m, __m512 a, int)
TFR_BY_LANES(maskz_cvtps_epi32, __m512i, int32_t, m, _mm_cvtss_si32(_mm_set_ss(a[k])), int m, __m512 a)
TFR_BY_LANES(maskz_insertf32x4, __m512, int32_t, m, k / 4 == part ? lane<int32_t>(b, k % 4) : lane<int32_t>(a, k), int m, __m512 a, __m128 b, int part)
TFR_BY_LANES(maskz_min_ps, __m512, float, m, a[k] < b[k] ? a[k] : b[k], int m, __m512 a, __m512 b)
TFR_BY_LANES(maskz_permutexvar_epi16, __m512i, int16_t, m, lane<int16_t>(a, lane<int16_t>(i, k) & 31), uint32_t m, __m512i i, __m512i a)
TFR_BY_LANES(maskz_roundscale_pd, __m512d, double, m, down & 1 ? std::floor(a[k]) : std::rint(a[k]), int m, __m512d a, int down)
TFR_BY_LANES(maskz_roundscale_ps, __m512, float, m, down & 1 ? std::floor(a[k]) : std::rint(a[k]), int m, __m512 a, int down)
TFR_BY_LANES(maskz_sqrt_ps, __m512, float, m, std::sqrt(a[k]), int m, __m512 a)
TFR_BY_LANES(shuffle_epi8, __m512i, int8_t, -1, lane<int8_t>(i, k) < 0 ? 0 : lane<int8_t>(a, k / 16 * 16 + lane<int8_t>(i, k) % 16), __m512i a, __m512i i)
// clang-format on

inline uint32_t emulated_movepi32_mask(__m512i a) {
  uint32_t mask = 0;
  for (int k = 0; k < 16; ++k) mask |= uint32_t(tfr::emulated::lane<int32_t>(a, k) < 0) << k;
  return mask;
}

inline void emulated_mask_storeu_epi32(void* destination, int mask, __m512i a) {
  for (int k = 0; k < 16; ++k) {
    if (mask >> k & 1)
      memcpy(static_cast<char*>(destination) + 4 * k, reinterpret_cast<char*>(&a) + 4 * k, 4);
  }
}

inline void emulated_stream_ps(float* destination, __m512 a) {
  if (reinterpret_cast<uintptr_t>(destination) % sizeof a) __builtin_trap();
  memcpy(destination, &a, sizeof a);
}

#define _mm512_castps128_ps512 emulated_castps128_ps512
#define _mm512_castsi256_si512 emulated_castsi256_si512
#define _mm512_fmadd_pd emulated_fmadd_pd
#define _mm512_fmadd_ps emulated_fmadd_ps
#define _mm512_mask_mov_pd emulated_mask_mov_pd
#define _mm512_mask_storeu_epi32 emulated_mask_storeu_epi32
#define _mm512_maskz_cvtepi32_epi16 emulated_maskz_cvtepi32_epi16
#define _mm512_maskz_cvtepi32_epi8 emulated_maskz_cvtepi32_epi8
#define _mm512_maskz_cvtepu16_epi32 emulated_maskz_cvtepu16_epi32
#define _mm512_maskz_cvtepu8_epi32 emulated_maskz_cvtepu8_epi32
#define _mm512_maskz_cvtph_ps emulated_maskz_cvtph_ps
#define _mm512_maskz_cvtps_epi32 emulated_maskz_cvtps_epi32
#undef _mm512_maskz_cvtps_ph
#define _mm512_maskz_cvtps_ph emulated_maskz_cvtps_ph
#undef _mm512_maskz_insertf32x4
#define _mm512_maskz_insertf32x4 emulated_maskz_insertf32x4
#define _mm512_maskz_min_ps emulated_maskz_min_ps
#define _mm512_maskz_permutexvar_epi16 emulated_maskz_permutexvar_epi16
#undef _mm512_maskz_roundscale_pd
#define _mm512_maskz_roundscale_pd emulated_maskz_roundscale_pd
#undef _mm512_maskz_roundscale_ps
#define _mm512_maskz_roundscale_ps emulated_maskz_roundscale_ps
#define _mm512_maskz_sqrt_ps emulated_maskz_sqrt_ps
#define _mm512_movepi32_mask emulated_movepi32_mask
#define _mm512_set1_pd emulated_set1_pd
#define _mm512_shuffle_epi8 emulated_shuffle_epi8
#define _mm512_stream_ps emulated_stream_ps
#define _mm512_packs_epi16 tfr::emulated::pack<int16_t, int8_t>
#define _mm512_packs_epi32 tfr::emulated::pack<int32_t, int16_t>
#define _mm512_packus_epi16 tfr::emulated::pack<int16_t, uint8_t>
#define _mm512_packus_epi32 tfr::emulated::pack<int32_t, uint16_t>
#define _mm512_permutexvar_epi16(i, a) emulated_maskz_permutexvar_epi16(~0u, i, a)
