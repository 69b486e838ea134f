// The general path: the unspecialised sampler, which handles one point at a time, for every dtype
// and every combination of options. The specialised CPU and CUDA paths are tested against the
// general path, and fall back on it for points that they cannot handle.
//
// A Point computes its weights along each axis, and then visits every combination of taps. Taps of
// weight zero are skipped. Under `constant`, taps outside the image give their weight to the fill
// value.
#pragma once

#include "cc/core/fill.h"
#include "cc/core/missing.h"
#include "cc/core/source.h"
#include "cc/core/weights.h"

namespace tfr {
inline namespace TFR_ISA {

template <class A>
class Point {
 public:
  TFR_INLINE Point(const Plan<A>& plan, const TfrBuffers& buffers, int64_t batch, int64_t point,
                   const Site<A>& site)
      : plan_(plan), buffers_(buffers), fill_(plan, buffers), index_(batch * plan.points + point) {
    origin_ = image_of(plan, buffers, batch) * plan.image_elements;
    is_nan_point_ = site.is_nan_point;
    for (int a = 0; a < plan.rank; ++a) at_[a] = site.at[a];
  }

  // Writes channels [begin, end) of the output, kChunk channels at a time.
  template <int kChunk>
  TFR_INLINE void sample(int64_t begin, int64_t end) {
    bool centred = plan_.copies_centres;
    for (int a = 0; a < plan_.rank; ++a) centred &= at_[a].fraction == 0;
    if (centred) return copy(begin, end);
    weigh(-1);
    for (int64_t first = begin; first < end; first += kChunk) {
      const int count = int(lesser<int64_t>(kChunk, end - first));
      A sum[kChunk];
      plan_.skips_nan ? gather_skipping(first, count, sum) : gather(first, count, sum);
      with_type(plan_.output_dtype, [&](auto s) {
        auto* output = static_cast<decltype(s)*>(buffers_.output) + index_ * plan_.channels + first;
        for (int c = 0; c < count; ++c) output[c] = narrow<decltype(s)>(sum[c]);
      });
    }
  }

  // Returns the warp's gradient along axis `a`, summed over the chunks of channels that start at
  // `begin`, `begin + step` and so on. The plan must have Purpose::kSlopes.
  template <int kChunk>
  TFR_INLINE A gradient_along(int a, int64_t begin, int64_t step) {
    weigh(a);
    A dot = 0;
    for (int64_t first = begin; first < plan_.channels; first += step) {
      const int count = int(lesser<int64_t>(kChunk, plan_.channels - first));
      A slope[kChunk];
      gather(first, count, slope);
      for (int c = 0; c < count; ++c) dot += guarded_product(slope[c], upstream(first + c));
    }
    return dot;
  }

  // Calls add(element of grad_data, term) for channels [begin, end) of every tap.
  template <class Add>
  TFR_INLINE void scatter(int64_t begin, int64_t end, Add add) {
    weigh(-1);
    for_each_tap([&](int64_t pixel, A weight) {
      for (int64_t c = begin; c < end; ++c) add(pixel + c, weight * upstream(c));
    });
  }

  // Calls f(element, weight) for each tap. An element of -1 stands for the fill value.
  template <class F>
  TFR_INLINE void for_each_weight(F f) {
    weigh(-1);
    visit_weights(f);
  }

 private:
  template <class F>
  TFR_INLINE void visit_weights(F f) const {
    for_each_tap(f);
    if (fill_weight_ != 0) f(-1, fill_weight_);
  }

  TFR_INLINE void gather_skipping(int64_t first, int count, A* means) const {
    for (int c = 0; c < count; ++c) {
      A sum = 0, weights = 0;
      visit_weights([&](int64_t pixel, A weight) {
        const A value = pixel < 0 ? fill_.at<A>(first + c)
                                  : read_float<A>(buffers_.data, plan_.dtype, pixel + first + c);
        add_unless_nan(value, weight, sum, weights);
      });
      means[c] = mean_of_the_rest(sum, weights, plan_.least_weight);
    }
  }

  TFR_INLINE A upstream(int64_t channel) const {
    return read_float<A>(buffers_.grad_output, plan_.dtype, index_ * plan_.channels + channel);
  }

  // Returns the offset of index `i` along axis `a`, or -1 if that index reads the fill value.
  TFR_INLINE int64_t offset_of(int a, int64_t i) const {
    const Axis<A>& axis = plan_.axis[a];
    if (uint64_t(i) >= uint64_t(axis.size)) {
      if (axis.fill_mode == kTfrConstant) return -1;
      i = fold<ScalarMath>(i, axis.fill_mode, axis.size, axis.period);
    }
    return i * axis.stride;
  }

  // Copies the pixel in its storage type. Converting to `A` would round labels beyond 2^53.
  TFR_INLINE void copy(int64_t begin, int64_t end) const {
    bool inside = !is_nan_point_;
    int64_t pixel = origin_;
    for (int a = 0; a < plan_.rank && inside; ++a) {
      const int64_t offset = offset_of(a, at_[a].cell);
      inside = offset >= 0;
      pixel += offset;
    }
    with_type(plan_.dtype, [&](auto zero) {
      using S = decltype(zero);
      const S* data = static_cast<const S*>(buffers_.data);
      S* output = static_cast<S*>(buffers_.output) + index_ * plan_.channels;
      for (int64_t c = begin; c < end; ++c) {
        output[c] = inside ? data[pixel + c] : fill_.stored<S>(c);
      }
    });
  }

  // Computes the weights. Along `derivative_axis` they are the weights of the next higher
  // derivative; -1 selects no axis.
  TFR_INLINE void weigh(int derivative_axis) {
    FillShare<A, A> share;
    for (int a = 0; a < plan_.rank; ++a) {
      const Rule<A>& rule = *(rule_[a] = &plan_.axis[a].rule[a == derivative_axis]);
      filter_weights(plan_.filter, rule, at_[a].fraction, weight_[a]);
      const int64_t first = int64_t{at_[a].cell} - rule.lead, size = plan_.axis[a].size;
      A outside = 0;
      if (plan_.axis[a].fill_mode == kTfrConstant && (first < 0 || first + rule.count > size)) {
        bool reaches_image = false;
        for (int j = 0; j < rule.count; ++j) {
          const A weight = tap_weight(rule, weight_[a], j);
          const bool inside = uint64_t(first + j) < uint64_t(size);
          reaches_image |= inside && weight != 0;
          if (!inside) outside += weight;
        }
        if (!reaches_image) outside = rule.total;
      }
      share.include(is_nan_point_ ? rule.total : outside, rule.total);
    }
    fill_weight_ = share.outside;
  }

  // Calls f(element index, weight) for each tap that is inside the image and has a non-zero weight.
  template <int kAxis = 2, class F>
  TFR_INLINE void for_each_tap(F f, int64_t offset = 0, A weight = 1) const {
    if constexpr (kAxis < 0) {
      f(origin_ + offset, weight);
    } else if (!is_nan_point_) {
      const bool present = kAxis < plan_.rank;
      for (int j = 0; j < (present ? rule_[kAxis]->count : 1); ++j) {
        const A w = present ? tap_weight(*rule_[kAxis], weight_[kAxis], j) : A(1);
        if (w == 0) continue;
        const int64_t step =
            present ? offset_of(kAxis, int64_t{at_[kAxis].cell} - rule_[kAxis]->lead + j) : 0;
        if (step >= 0) for_each_tap<kAxis - 1>(f, offset + step, weight * w);
      }
    }
  }

  TFR_INLINE void gather(int64_t first, int count, A* sum) const {
    for (int c = 0; c < count; ++c) {
      sum[c] = fill_weight_ != 0 ? fill_weight_ * fill_.at<A>(first + c) : A(0);
    }
    for_each_tap([&](int64_t pixel, A weight) {
      with_type(plan_.dtype, [&](auto s) {
        const auto* data = static_cast<const decltype(s)*>(buffers_.data) + pixel + first;
        for (int c = 0; c < count; ++c) sum[c] += weight * widen<A>(data[c]);
      });
    });
  }

  const Plan<A>& plan_;
  const TfrBuffers& buffers_;
  const Fill fill_;
  int64_t index_;
  int64_t origin_;
  bool is_nan_point_;
  Location<A> at_[3];
  const Rule<A>* rule_[3];
  A weight_[3][kMaxTaps + 1];
  A fill_weight_;
};

}  // namespace TFR_ISA
}  // namespace tfr
