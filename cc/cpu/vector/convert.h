// Converts vectors and arrays between their storage type S and the type A in which sums are taken.
#pragma once

#include "cc/cpu/vector/unrolled.h"

namespace tfr {
inline namespace TFR_ISA {

#ifdef __AVX2__
template <int kBytes>
TFR_INLINE auto load_bytes(const void* source) {
  if constexpr (kBytes == 32) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(source));
  } else if constexpr (kBytes == 16) {
    return _mm_loadu_si128(static_cast<const __m128i*>(source));
  } else {
    int64_t bits = 0;
    memcpy(&bits, source, kBytes);
    return _mm_cvtsi64_si128(bits);
  }
}

// Loads N elements of 8 or 16 bits as floats, in fewer instructions than the compiler would use.
// The masks that select every lane keep GCC 12 from warning about its own headers.
template <int N, class S>
TFR_INLINE Vec<float, N> load_short(const S* source) {
  using Ints = Vec<int32_t, N>;
  const auto raw = load_bytes<N * sizeof(S)>(source);
  if constexpr (std::is_same_v<S, Half>) {
    if constexpr (N == 4) return _mm_cvtph_ps(raw);
    if constexpr (N == 8) return _mm256_cvtph_ps(raw);
    if constexpr (N == 16) return _mm512_maskz_cvtph_ps(-1, raw);
  } else if constexpr (std::is_same_v<S, Bfloat> && N == 16) {
    const __m512i source = __m512i(iota<N>() << 16);
    return __m512(_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, source, _mm512_castsi256_si512(raw)));
  } else if constexpr (std::is_same_v<S, Bfloat> && N == 8) {
    const __m256i source = __m256i(iota<N>() * 0x2020000 + 0x1008080);
    return __m256(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(raw), source));
  } else {
    Ints whole;
    if constexpr (sizeof(S) == 2) {
      if constexpr (N == 4) whole = Ints(_mm_cvtepu16_epi32(raw));
      if constexpr (N == 8) whole = Ints(_mm256_cvtepu16_epi32(raw));
      if constexpr (N == 16) whole = Ints(_mm512_maskz_cvtepu16_epi32(-1, raw));
    } else {
      if constexpr (N == 4) whole = Ints(_mm_cvtepu8_epi32(raw));
      if constexpr (N == 8) whole = Ints(_mm256_cvtepu8_epi32(raw));
      if constexpr (N == 16) whole = Ints(_mm512_maskz_cvtepu8_epi32(-1, raw));
    }
    const auto high = Vec<uint32_t, N>(whole) << (32 - 8 * sizeof(S));
    if constexpr (std::is_same_v<S, Bfloat>) return Vec<float, N>(high);
    return convert<float>(std::is_signed_v<S> ? Ints(high) >> (32 - 8 * sizeof(S)) : whole);
  }
}
#endif

template <class A, int N, class S>
TFR_INLINE Vec<A, N> load_as(const S* source) {
  if constexpr (std::is_same_v<A, S>) return load<N>(source);
#ifdef __AVX2__
  if constexpr (sizeof(S) <= 2 && sizeof(A) == 4 && N >= 4) return load_short<N>(source);
#endif
  return generate<N>([&](int lane) { return widen<A>(source[lane]); });
}

template <class S>
TFR_INLINE Vec<uint16_t, kLanes<float>> to_halves(Vec<float> value, bool maybe_nan = true) {
  constexpr int N = kLanes<float>;
  if constexpr (std::is_same_v<S, Bfloat>) {
    const auto rounded = round_to_bfloat(Vec<uint32_t, N>(value), maybe_nan);
#ifdef __AVX512F__
    const __m512i odd = __m512i(iota<N>() * 0x40004 + 0x30001);
    const __m512i halves = _mm512_permutexvar_epi16(odd, __m512i(rounded));
    return read_as<Vec<uint16_t, N>>(&halves);
#elif defined(__AVX2__)
    const __m256i odd = _mm256_set1_epi64x(0x0f0e0b0a07060302);
    const __m256i halves = _mm256_shuffle_epi8(__m256i(rounded), odd);
    return Vec<uint16_t, N>(_mm256_castsi256_si128(_mm256_permute4x64_epi64(halves, 0b1000)));
#else
    return convert<uint16_t>(rounded >> 16);
#endif
  } else {
#if defined(__AVX512F__)
    return Vec<uint16_t, N>(_mm512_maskz_cvtps_ph(-1, value, 0));
#elif defined(__AVX2__)
    return Vec<uint16_t, N>(_mm256_cvtps_ph(value, 0));
#else
    return generate<N>([&](int lane) { return narrow<S>(value[lane]).bits; });
#endif
  }
}

TFR_INLINE Vec<int32_t> to_nearest_integers(Vec<float> value) {
#if defined(__AVX512F__)
  return Vec<int32_t>(_mm512_maskz_cvtps_epi32(-1, value));
#elif defined(__AVX2__)
  return Vec<int32_t>(_mm256_cvtps_epi32(value));
#else
  return convert<int32_t>(VectorMath::nearest(value));
#endif
}

// Returns min(value, most), but keeps NaN. GCC would make two instructions of the plain form.
TFR_INLINE Vec<float> at_most(Vec<float> value, float most) {
#if defined(__AVX512F__)
  return _mm512_maskz_min_ps(-1, most - Vec<float>{}, value);
#elif defined(__AVX2__)
  return _mm256_min_ps(most - Vec<float>{}, value);
#else
  return value > most ? most : value;
#endif
}

template <class S>
TFR_INLINE Vec<S, kLanes<float>> to_short_integers(Vec<float> value) {
  using Result = Vec<S, kLanes<float>>;
  constexpr float kLowest = IntegerRange<S>::lowest, kHighest = IntegerRange<S>::highest;
  // AVX2 needs no lower bound, since its pack instructions saturate.
  const Vec<float> bounded = kVectorBytes == 32 ? at_most(value, kHighest)
                             : value > kLowest  ? at_most(value, kHighest)
                                                : kLowest;
#if defined(__AVX512F__)
  const __m512i whole = __m512i(to_nearest_integers(bounded));
  if constexpr (sizeof(S) == 1) {
    return Result(_mm512_maskz_cvtepi32_epi8(-1, whole));
  } else {
    return Result(_mm512_maskz_cvtepi32_epi16(-1, whole));
  }
#elif defined(__AVX2__)
  const __m256i whole = __m256i(to_nearest_integers(bounded));
  const __m128i low = _mm256_castsi256_si128(whole), high = _mm256_extracti128_si256(whole, 1);
  const __m128i words =
      std::is_signed_v<S> ? _mm_packs_epi32(low, high) : _mm_packus_epi32(low, high);
  if constexpr (sizeof(S) == 1) {
    const __m128i bytes =
        std::is_signed_v<S> ? _mm_packs_epi16(words, words) : _mm_packus_epi16(words, words);
    return Result(_mm_cvtsi128_si64(bytes));
  } else {
    return Result(words);
  }
#else
  return Result(convert<S>(to_nearest_integers(bounded)));
#endif
}

template <class S, class V>
TFR_INLINE void store_as(S* destination, V value, bool past_cache = false, bool maybe_nan = true) {
  constexpr bool kFloat = sizeof(Element<V>) == 4;
  if constexpr (std::is_same_v<Element<V>, S>) {
    store(destination, value, past_cache);
  } else if constexpr (kFloat && std::is_class_v<S>) {
    store(reinterpret_cast<uint16_t*>(destination), to_halves<S>(value, maybe_nan), past_cache);
  } else if constexpr (kFloat && std::is_integral_v<S> && sizeof(S) <= 2) {
    store(destination, to_short_integers<S>(value), past_cache);
  } else {
    for (int lane = 0; lane < kLanesOf<V>; ++lane) destination[lane] = narrow<S>(value[lane]);
  }
}

// Extracts element kIndex from each lane, where the lanes hold packed elements of type S.
template <class S, int kIndex, class V>
TFR_INLINE V element_of(V bits) {
  if constexpr (sizeof(S) == sizeof(Element<V>)) {
    return bits;
  } else {
    constexpr int kBits = 8 * sizeof(S), kAbove = 32 - kBits * (kIndex + 1);
    using Bytes = Vec<uint8_t>;
    const auto words = Vec<uint32_t>(bits);
    if constexpr (std::is_same_v<S, Bfloat>) {
      return V(kIndex ? words & 0xffff0000 : words << 16);
    } else if constexpr (std::is_same_v<S, Half>) {
      // Separates even and odd elements in two cheap shuffles: within 16 bytes, then by 8 bytes.
      const auto sorted = Vec<uint64_t>(shuffle_by(Bytes(words), Bytes(words), [](int byte) {
        return byte / 16 * 16 + byte % 8 / 2 * 4 + byte % 16 / 8 * 2 + byte % 2;
      }));
      const Vec<uint64_t> halves = shuffle_by(sorted, sorted, [](int group) {
        return group * 2 % kLanes<uint64_t> + group * 2 / kLanes<uint64_t>;
      });
      Half elements[2 * kLanes<float>];
      memcpy(elements, &halves, sizeof elements);
      return load_as<float, kLanes<float>>(elements + kIndex * kLanes<float>);
    } else if constexpr (std::is_signed_v<S>) {
      return convert<float>(Vec<int32_t>(words << kAbove) >> (32 - kBits));
    } else {
#ifdef __AVX2__
      // One shuffle takes the place of a shift and a mask.
      if constexpr (kIndex > 0 && kAbove > 0) {
        const auto choice =
            generate<kLanes<float>>([](uint32_t k) { return 0x80808000u + k % 4 * 4 + kIndex; });
        return convert<float>(Vec<int32_t>(TFR_X86(shuffle_epi8)(X86Ints(words), X86Ints(choice))));
      }
#endif
      const auto low = words >> kBits * kIndex;
      return convert<float>(Vec<int32_t>(kAbove ? low & ((1u << kBits) - 1) : low));
    }
  }
}

#ifdef __AVX2__
// Rounds and saturates two vectors to 16 bits. Each 16 bytes of the result hold four lanes of each.
template <bool kIsSigned, bool kMayOverflow>
TFR_INLINE X86Ints pack_shorts(Vec<float> a, Vec<float> b) {
  const auto whole = [](Vec<float> v) TFR_LAMBDA {
    // Clamp first: the conversion turns a value beyond int32's range, or a NaN, into INT32_MIN.
    return X86Ints(to_nearest_integers(kMayOverflow ? at_most(v, 65536) : v));
  };
  return kIsSigned ? TFR_X86(packs_epi32)(whole(a), whole(b))
                   : TFR_X86(packus_epi32)(whole(a), whole(b));
}

// Rounds and saturates four vectors to 8 bits, interleaved as in `pack_shorts`.
template <class S, bool kMayOverflow>
TFR_INLINE Vec<uint8_t> pack_bytes(Vec<float> a, Vec<float> b, Vec<float> c, Vec<float> d) {
  const X86Ints low = pack_shorts<true, kMayOverflow>(a, b),
                high = pack_shorts<true, kMayOverflow>(c, d);
  return Vec<uint8_t>(std::is_signed_v<S> ? TFR_X86(packs_epi16)(low, high)
                                          : TFR_X86(packus_epi16)(low, high));
}
#endif

template <int kCount, bool kMayOverflow = true, class S, class V>
TFR_INLINE void store_all_as(S* destination, const V* values, bool past_cache = false) {
  constexpr int N = kLanesOf<V>;
#ifdef __AVX2__
  if constexpr (sizeof(S) == 1 && kCount == 4) {
    const auto words =
        Vec<int32_t>(pack_bytes<S, kMayOverflow>(values[0], values[1], values[2], values[3]));
    return store(destination, Vec<S>(shuffle_by(words, words, [](int word) {
                   return word % (N / 4) * 4 + word / (N / 4);
                 })));
  } else if constexpr (sizeof(S) == 2 && std::is_integral_v<S> && sizeof(Element<V>) == 4) {
    return unroll<(kCount + 1) / 2>([&](auto pair) TFR_LAMBDA {
      constexpr int kFirst = 2 * pair, kSecond = kFirst + 1 < kCount ? kFirst + 1 : kFirst;
      const auto groups = Vec<int64_t>(
          pack_shorts<std::is_signed_v<S>, kMayOverflow>(values[kFirst], values[kSecond]));
      const Vec<int64_t> ordered = shuffle_by(groups, groups, [](int group) {
        return group % (kLanes<float> / 4) * 2 + group / (kLanes<float> / 4);
      });
      store_first_bytes<(kSecond - kFirst + 1) * N * 2>(destination + kFirst * N,
                                                        Vec<int32_t>(ordered));
    });
  }
#endif
  unroll<kCount>([&](auto k) { store_as(destination + k * N, values[k], past_cache); });
}

// Stores a vector of pixels in the storage type, given a vector for each channel. The values must
// lie within the range of int32 if S is an integer type.
template <int kChannels, class S, class V>
TFR_INLINE void store_pixels(S* destination, const V* planes, bool past_cache = false) {
#ifdef __AVX2__
  if constexpr (sizeof(S) == 1) {
    constexpr int N = kLanesOf<V>, kLast = kChannels - 1;
    const Vec<uint8_t> bytes = pack_bytes<S, false>(planes[0], planes[kLast > 0],
                                                    planes[kLast > 1 ? 2 : 0], planes[kLast]);
    const auto pixels = Vec<int32_t>(shuffle_by(bytes, bytes, [](int byte) {
      return byte / 16 * 16 + byte % 16 % kChannels * 4 + byte % 16 / kChannels % 4;
    }));
    const Vec<int32_t> joined = shuffle_by(
        pixels, pixels, [](int word) { return (word / kChannels * 4 + word % kChannels) % N; });
    return store_first_bytes<kChannels * N>(destination, joined);
  }
#endif
  V pixels[kChannels];
  unroll<kChannels>([&](auto k) { pixels[k] = interleave<kChannels, k>(planes); });
  store_all_as<kChannels, false>(destination, pixels, past_cache);
}

template <class A>
void widen_array(const void* array, TfrDtype dtype, int64_t first, int64_t count, A* destination) {
  with_float_type(dtype, [&](auto s) {
    const auto* source = static_cast<const decltype(s)*>(array) + first;
    for_each_piece<kLanes<A>>(
        count, [&](int64_t i, auto n) { store(destination + i, load_as<A, n>(source + i)); });
  });
}

template <class A>
void narrow_array(const A* source, int64_t count, void* array, TfrDtype dtype, int64_t first) {
  with_type(dtype, [=](auto s) {
    auto* destination = static_cast<decltype(s)*>(array) + first;
    int64_t i = 0;
    for (; i + kLanes<A> <= count; i += kLanes<A>)
      store_as(destination + i, load<kLanes<A>>(source + i));
    for (; i < count; ++i) destination[i] = narrow<decltype(s)>(source[i]);
  });
}

template <class V>
TFR_INLINE bool has_finite_sum(V values) {
  const auto total = add_lanes<1>(values);
  return total - total == 0;
}

// May also return false for finite values whose sum overflows.
template <class A>
TFR_INLINE bool all_finite(const A* values, int count) {
  constexpr int N = kLanes<A>;
  Vec<A> sum[2] = {};
  int i = 0;
  for (; i + 2 * N <= count; i += 2 * N)
    sum[0] += load<N>(values + i), sum[1] += load<N>(values + i + N);
  A total = add_lanes<1>(sum[0] + sum[1]);
  for (; i < count; ++i) total += values[i];
  return total - total == 0;
}

}  // namespace TFR_ISA
}  // namespace tfr
