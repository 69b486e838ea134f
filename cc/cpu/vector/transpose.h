// Transposes, which turn runs of memory into vectors whose lanes come from different runs.
//
// A vector consists of parts of 16 bytes. Shuffles within the parts, or of whole parts, are cheap
// on every instruction set, so each transpose is built from those.
#pragma once

#include "cc/cpu/vector/simd.h"

namespace tfr {
inline namespace TFR_ISA {

template <class V>
constexpr int kPartLanes = 16 / sizeof(Element<V>);

// Fills each span of kSpan lanes with every other group of kGroup lanes of `a`, and then of `b`.
template <int kFirst, int kGroup, int kSpan, class V>
TFR_INLINE V unzip(V a, V b) {
  return shuffle_by(a, b, [](int lane) {
    const int place = lane % (kSpan / 2), from_b = lane % kSpan / (kSpan / 2);
    return from_b * kLanesOf<V> + lane / kSpan * kSpan + (place / kGroup * 2 + kFirst) * kGroup +
           place % kGroup;
  });
}

// Within each span, transposes the square matrix of groups whose rows are v[0], v[kStep] and so on.
template <int kGroup, int kSpan, int kStep = 1, class V>
TFR_INLINE void transpose_groups(V* v) {
  constexpr int kCount = kSpan / kGroup;
  unroll<kCount / 2>([&](auto) TFR_LAMBDA {  // log2(kCount) rounds, as kCount is 1, 2 or 4
    V next[kCount];
    unroll<kCount>([&](auto k) TFR_LAMBDA {
      constexpr int kPair = k % (kCount / 2) * 2;
      next[k] = unzip<k / (kCount / 2), kGroup, kSpan>(v[kPair * kStep], v[(kPair + 1) * kStep]);
    });
    unroll<kCount>([&](auto k) { v[k * kStep] = next[k]; });
  });
}

template <class V>
TFR_INLINE void transpose(V* v) {
  constexpr int N = kLanesOf<V>, P = kPartLanes<V>;
  unroll<N / P>([&](auto k) TFR_LAMBDA { transpose_groups<1, P>(v + k * P); });
  if constexpr (N > P) unroll<P>([&](auto k) TFR_LAMBDA { transpose_groups<P, N, P>(v + k); });
}

// Loads a vector in pieces of kPieceBytes, where piece k comes from the address start(k).
template <int kPieceBytes, class F>
TFR_INLINE Vec<float> load_pieces(F start) {
  Vec<float> v;
#if defined(__AVX512F__)
  unroll<64 / kPieceBytes>([&](auto k) TFR_LAMBDA {
    if constexpr (kPieceBytes == 16) {
      const __m128 piece = _mm_loadu_ps(reinterpret_cast<const float*>(start(k)));
      v = k == 0 ? _mm512_castps128_ps512(piece) : _mm512_maskz_insertf32x4(-1, v, piece, k.value);
    } else {
      const __m512d piece = _mm512_set1_pd(read_as<double>(start(k)));
      v = __m512(k == 0 ? piece : _mm512_mask_mov_pd(__m512d(v), 1 << k, piece));
    }
  });
#elif defined(__AVX2__)
  if constexpr (kPieceBytes == 16) {
    v = join(load<4>(reinterpret_cast<const float*>(start(0))),
             load<4>(reinterpret_cast<const float*>(start(1))));
  } else {
    const auto piece = [&](int k) TFR_LAMBDA { return _mm256_set1_pd(read_as<double>(start(k))); };
    v = __m256(_mm256_blend_pd(_mm256_blend_pd(piece(0), piece(1), 2),
                               _mm256_blend_pd(piece(2), piece(3), 8), 12));
  }
#else
  if constexpr (kPieceBytes == 16) {
    v = read_as<Vec<float>>(start(0));
  } else {
    v = Vec<float>(Vec<double>{read_as<double>(start(0)), read_as<double>(start(1))});
  }
#endif
  return v;
}

// How many bytes `load_transposed` reads of a run that is this long.
template <class A>
constexpr int bytes_loaded(int run) {
  const int piece = sizeof(A) == 4 ? 8 : 16;
  return divide_up(run, piece) * piece;
}

// Returns the lane whose run supplies piece `piece` of the k-th vector in `load_transposed`.
template <int kPieceBytes, class A>
constexpr int lane_of_piece(int k, int piece) {
  return kPieceBytes == 16 ? piece * kPartLanes<Vec<A>> + k : piece / 2 * 4 + 2 * k + piece % 2;
}

// Transposes a run of kBytes per lane, so that words[k] holds word k of every run. A word is as
// wide as A. read(size, k, byte) loads the k-th vector of pieces, from offset `byte` of the runs.
template <int kBytes, class A, class F>
TFR_INLINE void load_transposed(F read, Vec<A>* words) {
  constexpr int P = kPartLanes<Vec<A>>, kLoaded = bytes_loaded<A>(kBytes);
  unroll<kLoaded / 16>([&](auto g) TFR_LAMBDA {
    unroll<P>([&](auto k) TFR_LAMBDA { words[g * P + k] = read(Count<16>{}, k, 16 * g); });
    transpose_groups<1, P>(words + g * P);
  });
  if constexpr (kLoaded % 16) {
    const Vec<A> low = read(Count<8>{}, Count<0>{}, kLoaded - 8);
    const Vec<A> high = read(Count<8>{}, Count<1>{}, kLoaded - 8);
    unroll<2>([&](auto k) { words[kLoaded / 4 - 2 + k] = unzip<k, 1, P>(low, high); });
  }
}

}  // namespace TFR_ISA
}  // namespace tfr
