// The gather of `majority`. A vector holds one tap of several points, and every tap is compared
// with every other, so the number of labels does not matter.
#include "cc/core/labels.h"
#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

constexpr int N = kLanes<float>;
using V = Vec<float>;
using I = Vec<int32_t>;

// A label's sort key. A 64-bit key takes two words, low one first, each compared as signed.
template <int kWords>
struct Key {
  I word[kWords];

  TFR_INLINE auto operator==(const Key& other) const {
    return ((word[0] ^ other.word[0]) | (word[kWords - 1] ^ other.word[kWords - 1])) == 0;
  }
  TFR_INLINE auto operator<(const Key& other) const {
    if constexpr (kWords == 1) return word[0] < other.word[0];
    return word[kWords - 1] == other.word[kWords - 1] ? word[0] < other.word[0]
                                                      : word[kWords - 1] < other.word[kWords - 1];
  }
};

// One channel's keys, by [tap][word][point]. The fill value counts as one more tap, after the rest.
struct Keys {
  alignas(64) int32_t of_tap[9][2][kPitch];
};

// Overwrites the key of each point's first tap with the winning key.
template <int kRank, int kWords>
__attribute__((flatten, noinline)) void count_votes(const Block<float>& b, Keys& keys) {
  constexpr int kTaps = 1 << kRank;
  for (int64_t i = 0, count = b.count; i < count; i += N) {
    b.streams.template fetch<N>(i);
    V votes[kTaps + 1] = {V{} + 1}, inside = V{} + 1;
    unroll<kRank>([&](auto a) {
      const V low = load<N>(b.weight[0][a] + i);
      const V high = b.extent[a] > 1 ? load<N>(b.weight[1][a] + i) : V{};
      unroll<1 << a>([&](auto t) { votes[t + (1 << a)] = votes[t] * high, votes[t] *= low; });
      inside *= low + high;
    });
    votes[kTaps] = 1 - inside;
    Key<kWords> key[kTaps + 1], winner;
    unroll<(kTaps + 1) * kWords>([&](auto j) {
      key[j / kWords].word[j % kWords] = load<N>(keys.of_tap[j / kWords][j % kWords] + i);
    });
    // A label's first tap collects the votes of its later ones.
    V most = votes[kTaps];
    unroll<kTaps>([&](auto t) TFR_LAMBDA {
      unroll<kTaps - t>([&](auto k) TFR_LAMBDA {
        votes[t] = key[t] == key[t + 1 + k] ? votes[t] + votes[t + 1 + k] : votes[t];
      });
      most = greater(most, votes[t]);
    });
    unroll<kWords>([&](auto w) { winner.word[w] = I{} + INT32_MAX; });
    unroll<kTaps + 1>([&](auto t) {
      const auto wins = (votes[t] >= most - kTiedShare) & (key[t] < winner);
      unroll<kWords>([&](auto w) { winner.word[w] = wins ? key[t].word[w] : winner.word[w]; });
    });
    unroll<kWords>([&](auto w) { store(keys.of_tap[0][w] + i, winner.word[w]); });
  }
}

template <class S>
__attribute__((noinline)) void read_keys(const S* labels, const int32_t* offset, int64_t count,
                                         int32_t (*__restrict words)[kPitch]) {
  if constexpr (sizeof(S) == 8) {
    for (int64_t i = 0; i < count; i += N) {
      I halves[2];
      unroll<2>([&](auto h) {
        const auto bits = generate<N / 2>(
            [&](int lane) { return bit_cast<int64_t>(labels[offset[i + h * N / 2 + lane]]); });
        halves[h] = I(key_of_bits<S>(bits));
      });
      store(words[0] + i, every<2, 0>(halves) ^ INT32_MIN),
          store(words[1] + i, every<2, 1>(halves));
    }
  } else {
    for (int64_t i = 0; i < count; i += N) {
      const I bits = generate<N>(
          [&](int lane) { return int32_t{bit_cast<LabelBits<S>>(labels[offset[i + lane]])}; });
      store(words[0] + i, key_of_bits<S>(bits));
    }
  }
}

// Whether all keys have the same high word, as they do if the labels lie in [0, 2^32).
bool have_one_high_word(const Keys& keys, int candidates, int count) {
  const I first = I{} + keys.of_tap[0][1][0];
  I differences{};
  for (int tap = 0; tap < candidates; ++tap) {
    for (int i = 0; i < count; i += N) differences |= load<N>(keys.of_tap[tap][1] + i) ^ first;
  }
  return !any(differences != 0);
}

template <int kWords>
void count_votes_of_any_rank(const Block<float>& b, Keys& keys) {
  (b.rank == 1   ? count_votes<1, kWords>
   : b.rank == 2 ? count_votes<2, kWords>
                 : count_votes<3, kWords>)(b, keys);
}

template <class S>
void vote(const Block<float>& b, const char* fill, char* output) {
  constexpr int kWords = sizeof(S) == 8 ? 2 : 1;
  const int taps = 1 << b.rank, count = divide_up(b.count, N) * N;
  const auto goes_on = [&](int tap, int a) { return (tap >> a & 1) && b.extent[a] > 1; };
  Keys keys;
  alignas(64) int32_t offset[kPitch];
  for (int c = 0; c < b.channels; ++c) {
    for (int tap = 0; tap < taps; ++tap) {
      int32_t step = 0;
      for (int a = 0; a < b.rank; ++a) step += goes_on(tap, a) * b.stride[a];
      const S* labels = static_cast<const S*>(b.image) + c;
      if (!b.irregular.count) {
        read_keys(labels + step, b.offset, count, keys.of_tap[tap]);
        continue;
      }
      for (int i = 0; i < count; i += N) store(offset + i, load<N>(b.offset + i) + step);
      for (const int i : b.irregular) {
        offset[i] = 0;
        for (int a = 0; a < b.rank; ++a)
          offset[i] += b.wrapped(i, a, goes_on(tap, a)) * b.stride[a];
      }
      read_keys(labels, offset, count, keys.of_tap[tap]);
    }
    const int32_t first[N] = {};
    read_keys(reinterpret_cast<const S*>(fill) + c, first, N, keys.of_tap[taps]);
    for (int w = 0; w < kWords; ++w) {
      int32_t* const words = keys.of_tap[taps][w];
      for (int i = N; i < count; i += N) store(words + i, load<N>(words));
    }
    kWords == 1 || have_one_high_word(keys, taps + 1, count) ? count_votes_of_any_rank<1>(b, keys)
                                                             : count_votes_of_any_rank<2>(b, keys);
    const auto& words = keys.of_tap[0];
    auto* const results = reinterpret_cast<LabelBits<S>*>(output) + c;
    int64_t i = 0;
    if constexpr (kWords == 1) {
      for (; b.channels == 1 && i + N <= b.count; i += N)
        store(results + i, convert<LabelBits<S>>(bits_of_key<S>(load<N>(words[0] + i))));
    }
    for (const int64_t end = b.count, channels = b.channels; i < end; ++i) {
      const int64_t key =
          kWords == 1 ? words[0][i]
                      : words[1][i] * (int64_t{1} << 32) + uint32_t(words[0][i] ^ INT32_MIN);
      results[i * channels] = LabelBits<S>(bits_of_key<S>(key));
    }
  }
}

}  // namespace

void choose_vote(const Plan<float>& plan, Stages<float>& stages) {
  with_type(plan.dtype, [&](auto s) { stages.copy = vote<decltype(s)>; });
}

}  // namespace TFR_ISA
}  // namespace tfr
