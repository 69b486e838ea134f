// SIMD helpers on the compiler's vector extension, so that one source serves every instruction set.
#pragma once

#include <utility>

#include "cc/core/dtype.h"

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

// Marks lambdas that GCC would otherwise fail to inline, in spite of `flatten`.
#define TFR_LAMBDA __attribute__((always_inline))

namespace tfr {
inline namespace TFR_ISA {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

// TFR_X86 names an x86 intrinsic at this build's vector width.
#if defined(__AVX512F__)
#define TFR_X86(instruction) _mm512_##instruction
using X86Ints = __m512i;
#elif defined(__AVX2__)
#define TFR_X86(instruction) _mm256_##instruction
using X86Ints = __m256i;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T>
struct VectorOf<T, 1> {
  using type = T;
};
template <class T, int N = kLanes<T>>
using Vec = typename VectorOf<T, N>::type;

template <class V>
using Element = std::decay_t<decltype(std::declval<V>()[0])>;
template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(Element<V>);

template <int N>
using Count = std::integral_constant<int, N>;

template <class F, int... I>
TFR_INLINE void unroll([[maybe_unused]] F f, std::integer_sequence<int, I...>) {
  (f(Count<I>{}), ...);
}
// Calls f(Count<0>), ..., f(Count<N - 1>).
template <int N, class F>
TFR_INLINE void unroll(F f) {
  unroll(f, std::make_integer_sequence<int, N>{});
}

template <class F, int... I>
TFR_INLINE auto generate(F f, std::integer_sequence<int, I...>) {
  return Vec<decltype(f(0)), sizeof...(I)>{f(I)...};
}
template <int N, class F>
TFR_INLINE auto generate(F f) {
  return generate(f, std::make_integer_sequence<int, N>{});
}
template <int N>
TFR_INLINE Vec<int32_t, N> iota() {
  return generate<N>([](int lane) { return lane; });
}

template <int N, class T>
TFR_INLINE Vec<T, N> load(const T* source) {
  typedef Vec<T, N> Unaligned __attribute__((aligned(sizeof(T))));
  return *reinterpret_cast<const Unaligned*>(source);
}
template <class T, class V>
TFR_INLINE void store(T* destination, V value) {
  typedef Vec<T, sizeof(V) / sizeof(T)> Unaligned __attribute__((aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(destination) = value;
}

template <class T>
TFR_INLINE T read_as(const void* source) {
  T value;
  memcpy(&value, source, sizeof value);
  return value;
}

// With `past_cache` the store is non-temporal: it bypasses the cache. That needs an aligned
// destination, and a call of `finish_stores` before another thread reads the result.
template <class T, class V>
TFR_INLINE void store(T* destination, V value, [[maybe_unused]] bool past_cache) {
#ifdef __AVX512F__
  if constexpr (sizeof value == 64) {
    if (past_cache) return _mm512_stream_ps(reinterpret_cast<float*>(destination), __m512(value));
  }
#endif
#ifdef __AVX2__
  if constexpr (sizeof value == 32) {
    if (past_cache) return _mm256_stream_ps(reinterpret_cast<float*>(destination), __m256(value));
  }
#endif
  store(destination, value);
}
TFR_INLINE void finish_stores() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

template <class T, class V>
TFR_INLINE Vec<T, kLanesOf<V>> convert(V value) {
  return __builtin_convertvector(value, Vec<T, kLanesOf<V>>);
}

// Returns a * factor + c, fused where possible. Left to the compiler, the rounding would vary.
template <class V, class B>
TFR_INLINE V fused(V a, B factor, V c) {
  const V b = factor - V{};
#ifdef __FMA__
  constexpr bool kFloat = sizeof(Element<V>) == 4;
  if constexpr (sizeof a == 16 && kFloat) return _mm_fmadd_ps(a, b, c);
  if constexpr (sizeof a == 32 && kFloat) return _mm256_fmadd_ps(a, b, c);
  if constexpr (sizeof a == 32 && !kFloat) return _mm256_fmadd_pd(a, b, c);
#endif
#ifdef __AVX512F__
  if constexpr (sizeof a == 64 && kFloat) return _mm512_fmadd_ps(a, b, c);
  if constexpr (sizeof a == 64 && !kFloat) return _mm512_fmadd_pd(a, b, c);
#endif
  return a * b + c;
}

// Returns a bit for each negative lane. A 64-bit lane must be a mask, and may give two bits.
template <class I>
TFR_INLINE uint32_t signs(I values) {
#ifdef __AVX512F__
  if constexpr (sizeof values == 64) return _mm512_movepi32_mask(__m512i(values));
#endif
#ifdef __AVX2__
  if constexpr (sizeof values == 32) return _mm256_movemask_ps(__m256(values));
#endif
#ifdef __SSE2__
  if constexpr (sizeof values == 16) return _mm_movemask_ps(__m128(values));
#endif
  uint32_t bits = 0;
  for (int lane = 0; lane < kLanesOf<I>; ++lane) bits |= uint32_t(values[lane] < 0) << lane;
  return bits;
}

// Whether any lane has its top bit set. Lanes are unsigned, of 32 or 64 bits.
template <class U>
TFR_INLINE bool any_top_bit(U values) {
  const uint32_t bits = signs(bit_cast<Vec<int32_t, sizeof values / 4>>(values));
  return sizeof(Element<U>) == 4 ? bits : bits & 0xaaaau;
}

template <class Mask>
TFR_INLINE bool any(Mask mask) {
  return signs(mask);
}

template <int... I, class V>
TFR_INLINE V shuffle(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, I...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){I...});
#endif
}

template <class V, class F, int... I>
TFR_INLINE V shuffle_by(V a, V b, F source, std::integer_sequence<int, I...>) {
  return shuffle<source(I)...>(a, b);
}
// Lane k of the result is lane source(k) of the concatenation of `a` and `b`.
template <class V, class F>
TFR_INLINE V shuffle_by(V a, V b, F source) {
  return shuffle_by(a, b, source, std::make_integer_sequence<int, kLanesOf<V>>{});
}

#ifdef __AVX2__
template <int kBytes>
TFR_INLINE void store_first_bytes(void* destination, Vec<int32_t> words) {
#ifdef __AVX512F__
  if constexpr (kBytes == 48) return _mm512_mask_storeu_epi32(destination, 0xfff, __m512i(words));
#else
  if constexpr (kBytes == 24) {
    const __m128i high = _mm256_extracti128_si256(__m256i(words), 1);
    _mm_storel_epi64(static_cast<__m128i*>(destination) + 1, high);
    return store_first_bytes<16>(destination, words);
  }
#endif
  memcpy(destination, &words, kBytes);
}
#endif

// Byte k of the result is byte choice[k] of `bytes`.
TFR_INLINE Vec<char, 16> choose_bytes(Vec<char, 16> bytes, Vec<uint8_t, 16> choice) {
#if defined(__AVX2__)
  return Vec<char, 16>(_mm_shuffle_epi8(__m128i(bytes), __m128i(choice)));
#elif defined(__clang__)
  return generate<16>([&](int lane) { return char(bytes[choice[lane]]); });
#else
  return __builtin_shuffle(bytes, choice);
#endif
}

#ifdef __AVX2__
TFR_INLINE Vec<float, 8> join(Vec<float, 4> low, Vec<float, 4> high) {
  return _mm256_set_m128(high, low);
}
#endif

// Whether V is an AVX2 vector, whose shuffles are cheap only within its two 16-byte halves. Left to
// itself, GCC crosses the halves twice for each result.
template <class V>
constexpr bool kHasHalves = kVectorBytes == 32 && sizeof(V) == 32 && sizeof(Element<V>) >= 4;

template <class T>
TFR_INLINE Vec<T> load_into_halves(const T* source) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return Vec<T>(
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source))));
#else
  return generate<kLanes<T>>([&](int lane) { return source[lane % (kLanes<T> / 2)]; });
#endif
}

// Each half of the result holds every other group of lanes in that half of `a`, and then of `b`.
template <int kFirst, int kGroup = 1, class V>
TFR_INLINE V every_other_by_halves(V a, V b) {
  return shuffle_by(a, b, [](int lane) {
    constexpr int kQuarter = kLanesOf<V> / 4;
    const int quarter = lane / kQuarter, group = lane % kQuarter / kGroup * 2 + kFirst;
    return (quarter % 2 * 4 + quarter / 2 * 2) * kQuarter + group * kGroup + lane % kGroup;
  });
}

template <class V>
TFR_INLINE V swap_middle_quarters(V v) {
  return V(shuffle<0, 2, 1, 3>(Vec<double, 4>(v), Vec<double, 4>(v)));
}

// Deinterleaves: returns every kStep-th lane of kStep vectors, from lane kFirst. kStep is up to 4.
template <int kStep, int kFirst, class V>
TFR_INLINE V every(const V* v) {
  constexpr int N = kLanesOf<V>;
  if constexpr (kStep == 1) {
    return v[0];
  } else if constexpr (kStep == 4) {
    const V halves[] = {every<2, kFirst % 2>(v), every<2, kFirst % 2>(v + 2)};
    return every<2, kFirst / 2>(halves);
  } else if constexpr (kStep == 2 && kHasHalves<V>) {
    return swap_middle_quarters(every_other_by_halves<kFirst>(v[0], v[1]));
  } else if constexpr (kHasHalves<V> && N == 8) {
    // The three vectors hold the wanted elements in different lanes: blend, then permute once.
    V all = shuffle_by(v[0], v[1], [](int lane) { return lane + ((N + lane) % 3 == kFirst) * N; });
    all = shuffle_by(all, v[2], [](int lane) { return lane + ((2 * N + lane) % 3 == kFirst) * N; });
    return shuffle_by(all, all, [](int lane) { return (3 * lane + kFirst) % N; });
  } else {
    const V head =
        shuffle_by(v[0], v[1], [](int lane) { return (kStep * lane + kFirst) % (2 * N); });
    if constexpr (kStep == 2) return head;
    return shuffle_by(head, v[kStep - 1], [](int lane) {
      return kStep * lane + kFirst < 2 * N ? lane : kStep * lane + kFirst - N;
    });
  }
}

// Loads kStep vectors and deinterleaves them: parts[k] gets every kStep-th element, from k on.
template <int kStep, class T, class V>
TFR_INLINE void load_apart(const T* source, V* parts) {
  constexpr int N = kLanesOf<V>;
  V whole[kStep];
  if constexpr (kStep == 2 && kHasHalves<V> && N == 8) {
    unroll<2>([&](auto k) {
      whole[k] = join(load<N / 2>(source + 4 * k), load<N / 2>(source + 4 * k + N));
    });
    unroll<2>([&](auto k) { parts[k] = every_other_by_halves<k>(whole[0], whole[1]); });
  } else {
    unroll<kStep>([&](auto k) { whole[k] = load<N>(source + k * N); });
    unroll<kStep>([&](auto k) { parts[k] = every<kStep, k>(whole); });
  }
}

// Returns part kPart of `a` and `b` interleaved. Under AVX2, each half is interleaved separately.
template <int kPart, class V>
TFR_INLINE V interleave_by_halves(V a, V b) {
  return shuffle_by(a, b, [](int lane) {
    constexpr int N = kLanesOf<V>, kRun = kHasHalves<V> ? N / 2 : N;
    return lane % 2 * N + lane / kRun * kRun + kPart * kRun / 2 + lane % kRun / 2;
  });
}

// The inverse of `every`: interleaves kStep vectors, and returns vector kPart of the result.
template <int kStep, int kPart, class V>
TFR_INLINE V interleave(const V* v) {
  constexpr int N = kLanesOf<V>, kFirst = kPart * N;
  if constexpr (kStep == 1) {
    return v[0];
  } else if constexpr (kStep == 4) {
    const V even[] = {v[0], v[2]}, odd[] = {v[1], v[3]};
    const V halves[] = {interleave<2, kPart / 2>(even), interleave<2, kPart / 2>(odd)};
    return interleave<2, kPart % 2>(halves);
  } else if constexpr (kStep == 2 && kHasHalves<V>) {
    return interleave_by_halves<kPart>(swap_middle_quarters(v[0]), swap_middle_quarters(v[1]));
  } else if constexpr (kHasHalves<V> && N == 8) {
    // Calls for all three kPart share these permutations. 3 is its own inverse, modulo 8.
    const V first = shuffle_by(v[0], v[0], [](int lane) { return 3 * lane % N; });
    const V second = shuffle_by(v[1], v[1], [](int lane) { return 3 * (lane + N - 1) % N; });
    const V third = shuffle_by(v[2], v[2], [](int lane) { return 3 * (lane + N - 2) % N; });
    const V head =
        shuffle_by(first, second, [](int lane) { return lane + ((kFirst + lane) % 3 == 1) * N; });
    return shuffle_by(head, third, [](int lane) { return lane + ((kFirst + lane) % 3 == 2) * N; });
  } else {
    const V head = shuffle_by(v[0], v[1], [](int lane) {
      return (kFirst + lane) / kStep + (kFirst + lane) % kStep % 2 * N;
    });
    if constexpr (kStep == 2) return head;
    return shuffle_by(head, v[kStep - 1], [](int lane) {
      return (kFirst + lane) % kStep < 2 ? lane : N + (kFirst + lane) / kStep;
    });
  }
}

template <class V>
TFR_INLINE V add_pairs(V a, V b) {
  if constexpr (kHasHalves<V>) {
    return swap_middle_quarters(every_other_by_halves<0>(a, b) + every_other_by_halves<1>(a, b));
  } else {
    const V both[] = {a, b};
    return every<2, 0>(both) + every<2, 1>(both);
  }
}

template <int N, class V, class F>
TFR_INLINE Vec<Element<V>, N> reduce(V v, F f) {
  constexpr int kHalf = kLanesOf<V> / 2;
  if constexpr (kLanesOf<V> == N) {
    return v;
  } else {
    const auto low = generate<kHalf>([&](int lane) { return v[lane]; });
    const auto high = generate<kHalf>([&](int lane) { return v[kHalf + lane]; });
    if constexpr (kHalf == N) {
      return f(low, high);
    } else {
      return reduce<N>(f(low, high), f);
    }
  }
}
template <int N, class V>
TFR_INLINE Vec<Element<V>, N> add_lanes(V v) {
  return reduce<N>(v, [](auto a, auto b) { return a + b; });
}

template <class V>
TFR_INLINE Element<V> least_lane(V v) {
  return reduce<1>(v, [](auto a, auto b) { return lesser(a, b); });
}
template <class V>
TFR_INLINE Element<V> greatest_lane(V v) {
  return reduce<1>(v, [](auto a, auto b) { return greater(a, b); });
}

// Covers exactly `length` elements with calls f(first, Count<lanes>), widest first.
template <int N, class I, class F>
TFR_INLINE void for_each_piece(I length, F f) {
  I first = 0;
  for (; first + N <= length; first += N) f(first, Count<N>{});
  if (first == length) return;
  unroll<5>([&](auto halvings) {
    constexpr int kPiece = N >> (halvings + 1);
    if constexpr (kPiece > 0) {
      if (length & kPiece) f(first, Count<kPiece>{}), first += kPiece;
    }
  });
}

struct VectorMath {
  template <class Mask>
  static TFR_INLINE bool any_of(Mask mask) {
    return any(mask);
  }
  template <class V>
  static TFR_INLINE V magnitude(V x) {
    using Bits = decltype(x < x);
    return V(Bits(x) & ~Bits(-V{}));
  }
  template <class V>
  static TFR_INLINE V nearest(V x) {
    return round<0>(x);
  }
  template <class V>
  static TFR_INLINE V down(V x) {
    return round<1>(x);
  }
  template <class V>
  static TFR_INLINE V root(V x) {
    [[maybe_unused]] constexpr bool kFloat = sizeof(Element<V>) == 4;
#if defined(__AVX512F__)
    if constexpr (kFloat) return V(_mm512_maskz_sqrt_ps(-1, __m512(x)));
#elif defined(__AVX2__)
    if constexpr (kFloat) return V(_mm256_sqrt_ps(__m256(x)));
#endif
    return generate<kLanesOf<V>>([&](int lane) { return Element<V>(sqrt(x[lane])); });
  }
  // Valid for |i| up to a little over 2^22, and for i in or near [0, period).
  template <class I>
  static TFR_INLINE I modulo(I i, int32_t period) {
    const I rest = i - convert<int32_t>(convert<float>(i) * (1.0f / period)) * period;
    return rest < 0 ? rest + period : rest >= period ? rest - period : rest;
  }

 private:
  template <int kDown, class V>
  static TFR_INLINE V round(V x) {
    constexpr bool kFloat = sizeof(Element<V>) == 4;
#if defined(__AVX512F__)
    if constexpr (kFloat) return V(_mm512_maskz_roundscale_ps(-1, __m512(x), kDown | 8));
    return V(_mm512_maskz_roundscale_pd(-1, __m512d(x), kDown | 8));
#elif defined(__AVX2__)
    if constexpr (kFloat) return V(_mm256_round_ps(__m256(x), kDown | 8));
    return V(_mm256_round_pd(__m256d(x), kDown | 8));
#else
    // Every number of magnitude kWhole or more is whole, so adding and subtracting kWhole rounds x.
    constexpr Element<V> kWhole = kFloat ? 0x1p23 : 0x1p52;
    const V shift = x < 0 ? V{} - kWhole : V{} + kWhole;
    const V whole = magnitude(x) < kWhole ? (x + shift) - shift : x;
    return kDown ? (whole > x ? whole - 1 : whole) : whole;
#endif
  }
};

}  // namespace TFR_ISA
}  // namespace tfr
