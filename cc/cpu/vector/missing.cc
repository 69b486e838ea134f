// Samples under `skip_nan`. Each value is a quotient of two sums over the pixels that are not NaN:
// the sum of their weighted values, and the sum of their weights.
#include "cc/core/missing.h"

#include "cc/cpu/vector/forward.h"
#include "cc/cpu/vector/gather.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

template <class A>
struct Sums {
  A *values, *weights;
};

template <class S, class A>
__attribute__((flatten)) void sum_one_point(const Block<A>& b, int i, Sums<A> sums) {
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

// `sum_narrow`, `sum_wide` and `sum_any` sum a block, and return whether all its sums are finite.
template <class S, int kChannels, class A>
__attribute__((flatten)) bool sum_narrow(const Block<A>& b, Sums<A> sums) {
  Vec<A> total{};
  sum_narrow_windows<S, kChannels, 0, 2>(b, [&](int64_t i, const Vec<A>* parts) TFR_LAMBDA {
    unroll<kChannels>([&](auto c) { total += parts[c]; });
    store_pixels<kChannels>(sums.values + i * kChannels, parts);
    store_pixels<kChannels>(sums.weights + i * kChannels, parts + kChannels);
  });
  return has_finite_sum(total);
}

template <class S, class Shape, class A>
__attribute__((flatten)) bool sum_wide(const Block<A>& b, Sums<A> sums) {
  const int64_t channels = b.channels;
  Vec<A> total{};
  for_each_window<S, Shape, kLanes<A>>(b, [&](int64_t i, const auto& window) {
    for (int64_t c = 0; c < channels; c += kLanes<A>) {
      const Vec<A> values = window.at(c, Part::kValues).value;
      const Vec<A> weights = window.at(c, Part::kWeights).value;
      store(sums.values + i * channels + c, values), total += values;
      store(sums.weights + i * channels + c, weights);
    }
  });
  return has_finite_sum(total);
}

template <class S, class A>
__attribute__((flatten)) bool sum_any(const Block<A>& b, Sums<A> sums) {
  gather_rows<S, kLanes<A>, 0>(b, Part::kValues, sums.values);
  gather_rows<S, kLanes<A>, 0>(b, Part::kWeights, sums.weights);
  return all_finite(sums.values, b.count * b.channels);
}

template <class A>
class Skipper {
 public:
  Skipper(const Job<A>& job, const Stages<A>& stages, Block<A>& b)
      : job_(job), stages_(stages), b_(b), sums_{b.staged, b.valid_weights} {
    with_float_type(job.values.dtype, [&](auto s) {
      if constexpr (std::is_same_v<SumType<decltype(s)>, A>) choose_kernels<decltype(s)>();
    });
  }

  void sample(int64_t begin, int64_t end) {
    for_each_block(job_, b_, job_.sharers, begin, end, [&](int64_t) {
      stages_.windows(job_.values, b_, {overread_}, b_);
      for_each_sharer(job_, b_, [&](int64_t sharer) {
        sharer ? b_.streams.clear() : stream_warp(job_, b_);
        stream_channels(job_, b_, job_.buffers.output), stream_data(job_, b_);
        sum_block(), write_block();
      });
    });
  }

 private:
  template <class S>
  void choose_kernels() {
    one_point_ = sum_one_point<S, A>, gather_ = sum_any<S, A>;
    overread_ = -b_.channels & (kLanes<A> - 1);
    if constexpr (kUnrolls<S>) {
      if constexpr (std::is_same_v<S, float>) {
        if (stages_.taps == 2)
          gather_ = b_.rank == 2 ? sum_wide<S, Shape<2, 2>, A> : sum_wide<S, Shape<2, 3>, A>;
      }
      with_narrow_channels(job_.values, [&](auto c) {
        gather_ = sum_narrow<S, c, A>, overread_ = kNarrowOverread<S, c, 0>;
      });
    }
  }

  void sum_block() {
    const int channels = b_.channels;
    const bool finite = b_.last_offset < 0 || gather_(b_, sums_);
    for (const int i : b_.irregular) one_point_(b_, i, sums_);
    for (int i = 0; !finite && i < b_.count; ++i) {
      if (!all_finite(sums_.values + i * channels, channels)) one_point_(b_, i, sums_);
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
  int overread_;
  void (*one_point_)(const Block<A>&, int, Sums<A>) = nullptr;
  bool (*gather_)(const Block<A>&, Sums<A>) = nullptr;
};

}  // namespace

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

template void means_of_the_rest(const float*, const float*, int64_t, float, float*);
template void means_of_the_rest(const double*, const double*, int64_t, double, double*);
template void skip_nan_in_blocks(const Job<float>&, const Stages<float>&, Block<float>&, int64_t,
                                 int64_t);
template void skip_nan_in_blocks(const Job<double>&, const Stages<double>&, Block<double>&, int64_t,
                                 int64_t);

}  // namespace TFR_ISA
}  // namespace tfr
