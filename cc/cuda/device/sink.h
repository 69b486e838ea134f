// Accumulates a scatter's terms. Ordinarily they are added by floating-point atomics. For a result
// that does not depend on the order of threads, they are added as fixed-point integers.
//
// The fixed-point scatter runs twice. The first run finds each element's scale: a power of two
// above its largest term. The second run adds the terms as multiples of a unit that is a fixed
// number of bits below the scale. Each element has its own scale, so small gradients stay accurate
// beside large ones.
#pragma once

#include "cc/cuda/device/piles.h"

namespace tfr::cuda {

// A scale is stored as kBias + exponent. These flags mark infinite terms, and a NaN sets both.
constexpr uint32_t kPlusInfinity = 1u << 29, kMinusInfinity = 1u << 30;
constexpr int kBias = 2048;

template <class A>
TFR_DEVICE void measure_term(const Sink<A>& sink, int64_t element, A term) {
  if (!(fabs(term) < A(INFINITY))) {
    atomicOr(sink.scales + element,
             (term < 0 ? 0 : kPlusInfinity) | (term > 0 ? 0 : kMinusInfinity));
    return;
  }
  int exponent;
  frexp(term, &exponent);
  // Round the scale up in coarse steps, so that most terms find it high enough and need no atomic.
  const uint32_t scale = uint32_t(exponent + kBias) | 3;
  if (peek(sink.scales + element) < scale) atomicMax(sink.scales + element, scale);
}

// Returns how many bits of each fixed-point word one term may use. Unstretched points can then fill
// at most half of a word's range, and stretched points the other half.
template <class A>
TFR_DEVICE int bits_of(const Sink<A>& sink) {
  if (!K.antialiases) return sink.bits;
  return lesser(sink.bits, 61 + 127 - (bit_cast<int32_t>(float(*sink.stretched_taps)) >> 23));
}

template <class A>
TFR_DEVICE void add_in_fixed_point(const Sink<A>& sink, int64_t element, A term) {
  const uint32_t scale = sink.scales[element];
  if (scale >= kPlusInfinity) return;
  const int bits = bits_of(sink);
  A rest = ldexp(term, bits + kBias - int(scale));
  for (int w = 0; w < sink.kWords; ++w) {
    const A whole = rint(rest);
    atomicAdd(sink.words + element * sink.kWords + w, (unsigned long long)int64_t(whole));
    rest = ldexp(rest - whole, bits);
  }
}

// Adds `count` terms to consecutive sums, from `element` on. `count` must be 1 or 4. It may be 4
// only for aligned float sums that use neither fixed point nor stochastic rounding.
template <class A>
TFR_DEVICE void add_terms(const Sink<A>& sink, int64_t element, const A* terms, int count) {
  if constexpr (sizeof(A) == 4) {
    if (K.rounds_without_bias) return add_without_bias(sink.sums + element, terms[0]);
    if (count == 4) return atomic_add_four(sink.sums + element, terms);
  }
  if (!K.in_fixed_point) {
    atomicAdd(sink.sums + element, terms[0]);
  } else if (terms[0] != 0) {
    sink.measuring ? measure_term(sink, element, terms[0])
                   : add_in_fixed_point(sink, element, terms[0]);
  }
}

template <class A>
TFR_DEVICE A total_of(const Sink<A>& sink, int64_t element) {
  if (!K.in_fixed_point) return sink.sums[element];
  const uint32_t scale = sink.scales[element];
  if (scale >= kPlusInfinity) {
    return (scale & kPlusInfinity ? A(INFINITY) : 0) - (scale & kMinusInfinity ? A(INFINITY) : 0);
  }
  const int bits = bits_of(sink);
  A sum = 0;
  for (int w = sink.kWords - 1; w >= 0; --w)
    sum = ldexp(sum, -bits) + A(int64_t(sink.words[element * sink.kWords + w]));
  return ldexp(sum, int(scale) - kBias - bits);
}

template <class A, class I>
TFR_DEVICE void write_totals(const Totals<A>& totals) {
  const I i = group_number<I>(1);
  if (i < I(totals.count))
    write_float(totals.result, TfrDtype(K.dtype), i, total_of(totals.sink, i));
}

}  // namespace tfr::cuda
