// The values under `skip_nan`. Each has two sums: of the weighted pixels that are not NaN, and of
// their weights.
#include "cc/core/missing.h"

#include <algorithm>

#include "cc/cpu/vector/forward.h"
#include "cc/cpu/vector/gather.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

template <class A>
struct Sums {
  A *values, *weights;
};

// Any point, tap by tap.
template <class S, class A>
__attribute__((flatten)) void sum_carefully(const Block<A>& b, int i, Sums<A> sums) {
  for_each_piece<kLanes<A>>(b.channels, [&](int c, auto n) {
    Vec<A, n> values{}, weights{};
    b.for_each_tap(i, [&](int32_t element, int32_t, A weight) {
      add_unless_nan(load_as<A, n>(static_cast<const S*>(b.image) + element + c), weight, values,
                     weights);
    });
    store(sums.values + i * b.channels + c, values);
    store(sums.weights + i * b.channels + c, weights);
  });
}

constexpr auto kUnlessNan = [](auto tap) TFR_LAMBDA { return part_of(tap, Part::kValues); };
constexpr auto kOneUnlessNan = [](auto tap) TFR_LAMBDA { return part_of(tap, Part::kWeights); };

// These two return whether their sums may be trusted, as the plain gathers do.
template <class S, class Shape, int kChannels, class A>
__attribute__((flatten)) bool sum_slots(const Block<A>& b, Sums<A> sums) {
  using Slot = Slots<A, kChannels>;
  constexpr int N = kLanes<A>;
  const SlotWindows<S, Shape, kChannels> windows(b);
  Vec<A> total{};
  for (int64_t i = 0, count = b.count; i < count; i += N) {
    b.streams.template fetch_in_turn<Shape::kRank * sizeof(A), kChannels * sizeof(S)>(i);
    Vec<A> values[Slot::kWidth], weights[Slot::kWidth];
    unroll<Slot::kWidth>([&](auto k) TFR_LAMBDA {
      values[k] = windows.template at<k * Slot::kPoints>(i, kUnlessNan).value;
      weights[k] = windows.template at<k * Slot::kPoints>(i, kOneUnlessNan).value;
    });
    unroll<kChannels>([&](auto k) {
      const Vec<A> packed = Slot::template pack<k>(values);
      store(sums.values + i * kChannels + k * N, packed), total += packed;
      store(sums.weights + i * kChannels + k * N, Slot::template pack<k>(weights));
    });
  }
  return has_finite_sum(total);
}

template <class S, class Shape, class A>
__attribute__((flatten)) bool sum_chunks(const Block<A>& b, Sums<A> sums) {
  const int64_t channels = b.channels;
  Vec<A> total{};
  for_each_window<S, Shape, kLanes<A>>(b, [&](int64_t i, const auto& window) {
    for (int64_t c = 0; c < channels; c += kLanes<A>) {
      const Vec<A> values = window.at(c, kUnlessNan).value;
      const Vec<A> weights = window.at(c, kOneUnlessNan).value;
      store(sums.values + i * channels + c, values), total += values;
      store(sums.weights + i * channels + c, weights);
    }
  });
  return has_finite_sum(total);
}

template <class A>
class Skipper {
 public:
  Skipper(const Job<A>& job, const Stages<A>& stages, Block<A>& b)
      : job_(job),
        stages_(stages),
        b_(b),
        sums_{b.staged, b.valid_weights},
        overhang_(stages.overhang) {
    with_float_type(job.values.dtype, [&](auto s) {
      using S = decltype(s);
      if constexpr (std::is_same_v<SumType<S>, A>) {
        carefully_ = sum_carefully<S, A>;
        if constexpr (!std::is_class_v<S>) choose_unrolled<S>();
      }
    });
  }

  void sample(int64_t begin, int64_t end) {
    for_each_block(job_, b_, job_.sharers, begin, end, [&](int64_t) {
      stages_.windows(job_.values, b_, {overhang_}, b_);
      for_each_sharer(job_, b_, [&](int64_t sharer) {
        sharer ? b_.streams.clear() : stream_warp(job_, b_);
        stream_channels(job_, b_, job_.buffers.output), stream_data(job_, b_);
        sum_block(), write_block();
      });
    });
  }

 private:
  template <class S>
  void choose_unrolled() {
    with_unrolled_shape<S>(job_.values, stages_, [&](auto shape) {
      using Shape = decltype(shape);
      if constexpr (Shape::kTaps == 2) {
        const int spare = -b_.channels & (kLanes<A> - 1);
        unrolled_ = sum_chunks<S, Shape, A>, overhang_ = spare;
        with_slots<S, Shape>(job_.values, [&](auto c) {
          unrolled_ = sum_slots<S, Shape, c, A>, overhang_ = stages_.overhang;
        });
      }
    });
  }

  // With no unrolled kernel, the plain gather does the points that read no NaN.
  void sum_block() {
    const int channels = b_.channels;
    bool finite = true;
    if (b_.last_offset >= 0 && unrolled_) {
      finite = unrolled_(b_, sums_);
    } else if (b_.last_offset >= 0) {
      finite = stages_.gather(b_, {sums_.values, false, false});
      std::fill_n(sums_.weights, b_.count * channels, A(1));
      for_each_filled(job_.values, b_, -1, 0, [&](int i, A) { carefully_(b_, i, sums_); });
    }
    for (const int i : b_.seam) carefully_(b_, i, sums_);
    for (const int i : b_.careful) carefully_(b_, i, sums_);
    for (int i = 0; !finite && i < b_.count; ++i) {
      if (!all_finite(sums_.values + i * channels, channels)) carefully_(b_, i, sums_);
    }
    for_each_filled(job_.values, b_, -1, 0, [&](int i, A weight) {
      for (int c = 0, k = i * channels; c < channels; ++c, ++k)
        add_unless_nan(b_.fill[c], weight, sums_.values[k], sums_.weights[k]);
    });
  }

  void write_block() {
    const TfrDtype dtype = job_.values.dtype;
    const bool in_place = bytes_of(dtype) == sizeof(A) && !b_.sorted;
    A* const means =
        in_place ? static_cast<A*>(job_.buffers.output) + b_.first * b_.channels : sums_.values;
    means_of_the_rest(sums_.values, sums_.weights, b_.count * b_.channels, job_.values.least_weight,
                      means);
    if (!in_place) write_rows(b_, b_.first, means, job_.buffers.output, dtype, b_.channels, false);
  }

  const Job<A>& job_;
  const Stages<A>& stages_;
  Block<A>& b_;
  const Sums<A> sums_;
  int overhang_;
  void (*carefully_)(const Block<A>&, int, Sums<A>) = nullptr;
  bool (*unrolled_)(const Block<A>&, Sums<A>) = nullptr;
};

template <Part kPart, class S, class A>
__attribute__((flatten)) void sum_part(const S* data, Runs<A> runs, int64_t length, A* sums) {
  constexpr int N = kLanes<A>;
  const auto sum_vectors = [&](int64_t i, auto n, auto count) {
    Vec<A, n> sum[count] = {};
    for (int64_t k = 0; k < runs.count; ++k) {
      const S* run = data + runs.index[k] * runs.stride + i;
      unroll<count>(
          [&](auto j) { sum[j] += part_of(load_as<A, n>(run + j * n), kPart) * runs.weight[k]; });
    }
    unroll<count>([&](auto j) { store(sums + i + j * n, sum[j]); });
  };
  int64_t i = 0;
  for (; i + 4 * N <= length; i += 4 * N) sum_vectors(i, Count<N>{}, Count<4>{});
  // The last vector may overlap the one before.
  for (; length >= N && i < length; i += N)
    sum_vectors(lesser(i, length - N), Count<N>{}, Count<1>{});
  for (; i < length; ++i) sum_vectors(i, Count<1>{}, Count<1>{});
}

}  // namespace

template <class A>
void sum_part_of_runs(const void* array, TfrDtype dtype, Part part, Runs<A> runs, int64_t length,
                      A* sums) {
  with_float_type(dtype, [&](auto s) {
    using S = decltype(s);
    if constexpr (std::is_same_v<SumType<S>, A>) {
      (part == Part::kValues
           ? sum_part<Part::kValues, S, A>
           : sum_part<Part::kWeights, S, A>)(static_cast<const S*>(array), runs, length, sums);
    }
  });
}

template <class A>
void means_of_the_rest(const A* values, const A* weights, int64_t count, A least_weight, A* means) {
  for_each_piece<kLanes<A>>(count, [=](int64_t k, auto n) {
    store(means + k, mean_of_the_rest(load<n>(values + k), load<n>(weights + k), least_weight));
  });
}

template <class A>
void skip_nan_in_blocks(const Job<A>& job, const Stages<A>& stages, Block<A>& b, int64_t begin,
                        int64_t end) {
  Skipper<A>(job, stages, b).sample(begin, end);
}

template void sum_part_of_runs(const void*, TfrDtype, Part, Runs<float>, int64_t, float*);
template void sum_part_of_runs(const void*, TfrDtype, Part, Runs<double>, int64_t, double*);
template void means_of_the_rest(const float*, const float*, int64_t, float, float*);
template void means_of_the_rest(const double*, const double*, int64_t, double, double*);
template void skip_nan_in_blocks(const Job<float>&, const Stages<float>&, Block<float>&, int64_t,
                                 int64_t);
template void skip_nan_in_blocks(const Job<double>&, const Stages<double>&, Block<double>&, int64_t,
                                 int64_t);

}  // namespace TFR_ISA
}  // namespace tfr
