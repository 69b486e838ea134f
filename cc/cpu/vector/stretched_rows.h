// One stretched point of up to four channels, a row of taps at a time. A vector holds adjacent
// elements of a row, whatever their channels, and finds their weights in place. Its spare lanes lie
// beyond the kernel, and so weigh nothing.
//
// Weights of zero are multiplied, so each function returns false, having changed nothing, if a
// value is not finite. The general path then takes the point.
#pragma once

#include "cc/core/stretched_point.h"
#include "cc/cpu/vector/block.h"

namespace tfr {
inline namespace TFR_ISA {

// The box of pixels that holds a point's taps.
struct TapBox {
  int32_t first[3], count[3];
  float distance[3];  // from the first to the point
  Square<float> inverse;
};

class StretchedRows {
  static constexpr int N = kLanes<float>;
  using V = Vec<float>;
  using Quad = Vec<float, 4>;
  // The widest kernel at the greatest stretch, along a diagonal.
  static constexpr int kMostTaps = int(kMaxTaps * kMostStretch * 1.74) + 4;
  static constexpr int kMostElements = 4 * kMostTaps + 2 * N, kStagedElements = 8 << 10;
  static constexpr Filter<float> kTriangle{2, 1, 0, 1, true, Rounding::kNone, Unrolled::kLinear};

 public:
  static constexpr int kMostChannels = 4;

  StretchedRows(const Job<float>& job, const WindowsInput<float>& b)
      : plan_(job.values),
        profile_(*job.profile),
        two_sided_(job.slopes.axis[0].rule[1].two_sided),
        b_(b),
        channels_(b.channels) {
    for (int c = 0; c < lesser(channels_, kMostChannels); ++c)
      fill_[c] = Fill(plan_, job.buffers).at<float>(c);
    for (int e = 0; e < kMostElements; e += N) {
      const V element = convert<float>(iota<N>() + e);
      const V pixel = VectorMath::down((element + 0.5f) * (1.0f / channels_));
      store(pixel_of_ + e, pixel), store(channel_of_ + e, element - pixel * float(channels_));
    }
  }

  // Writes four values.
  TFR_INLINE bool sample(const TapBox& box, float* values) {
    float total;
    const Quad mean = mean_of(box, total);
    store(values, mean);
    return has_finite_sum(mean);
  }

  bool differentiate(const TapBox& box, const float* given, Pull<float>& pull) {
    float total, to_q[3] = {};
    const Quad mean = mean_of(box, total), upstream = own_channels(given) / total;
    Square<float> moments{};
    for_each_slab<false>(box, [&](const float* first, int64_t stride, Slab slab) {
      const auto add = is_flat_triangle() ? &StretchedRows::add_moments<true>
                                          : &StretchedRows::add_moments<false>;
      (this->*add)(box, first, stride, slab, mean, upstream, to_q, moments);
    });
    const float checksum = to_q[0] + to_q[1] + to_q[2];
    if (checksum - checksum != 0) return false;
    add_to_pull(plan_, box.inverse, to_q, moments, pull);
    return true;
  }

  bool scatter(const TapBox& box, const float* given, const Band<float>& band) {
    const int elements = box.count[0] * channels_, outer = b_.rank - 1;
    // Spare lanes add zeros, which must stay within the row, and so the band.
    if (!is_inside(box) || !has_finite_sum(own_channels(given)) ||
        box.first[0] * channels_ + divide_up(elements, N) * N > b_.size[0] * channels_)
      return false;
    const int begin = greater(band.rows.begin - box.first[outer], 0);
    const int end = lesser(band.rows.end - box.first[outer], box.count[outer]);
    if (begin >= end) return true;
    with_weights(box, [&](auto column_at) {
      V total{};
      for (int z = 0; z < box.count[2]; ++z) {
        for (int x = 0; x < box.count[0]; x += N) {
          const auto weight = column_at(convert<float>(iota<N>() + x), z);
          V sum{};
          for (int y = 0; y < box.count[1]; ++y) sum += weight(y);
          total += sum;
        }
      }
      const Quad upstream = own_channels(given) / add_lanes<1>(total);
      const int64_t corner = corner_of(box) - int64_t{band.rows.begin} * b_.stride[outer];
      for (int z = outer == 2 ? begin : 0; z < (outer == 2 ? end : 1); ++z) {
        for (int e = 0; e < elements; e += N) {
          const auto weight = column_at(load<N>(pixel_of_ + e), z);
          const V factor = by_channel(upstream, e);
          for (int y = outer == 1 ? begin : 0; y < (outer == 1 ? end : box.count[1]); ++y) {
            float* sums = band.sums + (corner + z * b_.stride[2] + y * b_.stride[1] + e);
            store(sums, load<N>(sums) + weight(y) * factor);
          }
        }
      }
    });
    return true;
  }

  TFR_INLINE bool misses(const TapBox& box) const {
    bool misses = false;
    for (int a = 0; a < b_.rank; ++a) {
      misses |= plan_.axis[a].fill_mode == kTfrConstant &&
                (box.first[a] + box.count[a] <= 0 || box.first[a] >= b_.size[a]);
    }
    return misses;
  }

 private:
  // Rows [begin, end) of a box's plane z.
  struct Slab {
    int z, begin, end;
  };

  TFR_INLINE bool is_flat_triangle() const {
    return profile_.unrolled == Unrolled::kLinear && b_.rank == 2;
  }

  TFR_INLINE bool is_inside(const TapBox& box) const {
    int32_t margins = 0;
    unroll<3>(
        [&](auto a) { margins |= box.first[a] | (b_.size[a] - box.first[a] - box.count[a]); });
    return margins >= 0;
  }

  TFR_INLINE int64_t corner_of(const TapBox& box) const {
    return box.first[0] * b_.stride[0] + box.first[1] * b_.stride[1] + box.first[2] * b_.stride[2];
  }

  TFR_INLINE Quad own_channels(const float* values) const {
    return iota<4>() < channels_ ? load<4>(values) : Quad{};
  }

  // Each lane's channel of these, for the vector of a row that starts at element `e`.
  TFR_INLINE V by_channel(Quad values, int e) const {
    const V channel = load<N>(channel_of_ + e);
    V lanes = values[0] - V{};
    unroll<3>([&](auto c) { lanes = channel == c + 1.0f ? values[c + 1] - V{} : lanes; });
    return lanes;
  }

  // Returns a function of the row, which gives q for the taps in these columns of plane z.
  static TFR_INLINE auto taps_at(const TapBox& box, V x, int z) {
    TapWeight<V> top;
    unroll<3>([&](auto a) {
      const float* row = box.inverse.at[a];
      top.q[a] = row[0] * (box.distance[0] - x) + row[2] * (box.distance[2] - float(z));
    });
    return [top, &box](V distance) {
      TapWeight<V> tap;
      unroll<3>([&](auto a) { tap.q[a] = top.q[a] + box.inverse.at[a][1] * distance; });
      return tap;
    };
  }

  // Calls f(column_at), where column_at(columns, z)(y) gives weights.
  template <class F>
  TFR_INLINE void with_weights(const TapBox& box, F f) {
    const Square<float>& m = box.inverse;
    const auto sheared = [&](const Filter<float>& profile, int rank) TFR_LAMBDA {
      f([&](V x, int z) TFR_LAMBDA {
        return [&, tap_at = taps_at(box, x, z)](int y) TFR_LAMBDA {
          return tap_at((box.distance[1] - float(y)) - V{})
              .template value<VectorMath>(profile, rank);
        };
      });
    };
    if (m.at[0][1] != 0 || m.at[0][2] != 0 || m.at[1][2] != 0)
      return is_flat_triangle() ? sheared(kTriangle, 2) : sheared(profile_, b_.rank);
    // An upright footprint's weights are a product of one factor per axis.
    const auto factor = [&](int a, V k) TFR_LAMBDA {
      return profile_at(profile_, VectorMath::magnitude(m.at[a][a] * (box.distance[a] - k)));
    };
    factors_[0][0] = 1;
    for (int a = 1; a < b_.rank; ++a) {
      for (int k = 0; k < box.count[a]; k += N)
        store(factors_[a - 1] + k, factor(a, convert<float>(iota<N>() + k)));
    }
    f([&](V x, int z) TFR_LAMBDA {
      const V across = b_.rank == 3 ? factor(0, x) * factors_[1][z] : factor(0, x);
      return [this, across](int y) TFR_LAMBDA { return across * factors_[0][y]; };
    });
  }

  TFR_INLINE Quad mean_of(const TapBox& box, float& total) {
    V sums[4] = {}, weights{};
    with_weights(box, [&](auto column_at) TFR_LAMBDA {
      for_each_slab<true>(box, [&](const auto* first, int64_t stride, Slab slab) TFR_LAMBDA {
        for (int e = 0, elements = box.count[0] * channels_; e < elements; e += N) {
          const auto weight = column_at(load<N>(pixel_of_ + e), slab.z);
          const auto* row = first + e;
          V sum{}, weight_sum{};
          for (int y = slab.begin; y < slab.end; ++y, row += stride) {
            const V w = weight(y);
            sum += w * load_as<float, N>(row), weight_sum += w;
          }
          const V channel = load<N>(channel_of_ + e);
          unroll<4>([&](auto c) { sums[c] += channel == float(c) ? sum : V{}; });
          weights += channel == 0 ? weight_sum : V{};
        }
      });
    });
    total = add_lanes<1>(weights);
    return add_pairs(add_pairs(add_lanes<4>(sums[0]), add_lanes<4>(sums[1])),
                     add_pairs(add_lanes<4>(sums[2]), add_lanes<4>(sums[3]))) /
           total;
  }

  template <bool kFlatTriangle>
  __attribute__((flatten)) void add_moments(const TapBox& box, const float* first, int64_t stride,
                                            Slab slab, Quad mean, Quad upstream, float* to_q,
                                            Square<float>& moments) const {
    const int rank = kFlatTriangle ? 2 : b_.rank;
    V sums[3] = {}, along_x[3] = {}, along_y[3] = {};
    for (int e = 0, elements = box.count[0] * channels_; e < elements; e += N) {
      const V x = load<N>(pixel_of_ + e), centre = by_channel(mean, e);
      const V factor = by_channel(upstream, e);
      const auto tap_at = taps_at(box, x, slab.z);
      V column[3] = {};
      for (int y = slab.begin; y < slab.end; ++y) {
        const V distance = (box.distance[1] - float(y)) - V{};
        const V to_weight = (load<N>(first + (y - slab.begin) * stride + e) - centre) * factor;
        V slope[3];
        tap_at(distance).template slopes<VectorMath>(kFlatTriangle ? kTriangle : profile_, rank,
                                                     two_sided_, slope);
        for (int a = 0; a < rank; ++a) {
          const V term = slope[a] * to_weight;
          column[a] += term, along_y[a] += term * distance;
        }
      }
      for (int a = 0; a < rank; ++a)
        sums[a] += column[a], along_x[a] += column[a] * (box.distance[0] - x);
    }
    for (int a = 0; a < rank; ++a) {
      const float sum = add_lanes<1>(sums[a]);
      to_q[a] += sum;
      moments.at[a][0] += add_lanes<1>(along_x[a]), moments.at[a][1] += add_lanes<1>(along_y[a]);
      moments.at[a][2] += sum * (box.distance[2] - float(slab.z));
    }
  }

  // Calls f(first element, stride of the rows, slab) until the box is covered. A box that crosses
  // the rim, or whose dtype has no code of its own, is staged in floats.
  template <bool kReadsBytes, class F>
  TFR_INLINE void for_each_slab(const TapBox& box, F f) {
    const int elements = divide_up(box.count[0] * channels_, N) * N;
    const bool is_bytes = kReadsBytes && plan_.dtype == kTfrUint8;
    const bool in_place = (is_bytes || plan_.dtype == kTfrFloat32) && is_inside(box) &&
                          corner_of(box) + (box.count[1] - 1) * b_.stride[1] +
                                  (box.count[2] - 1) * b_.stride[2] + elements <=
                              b_.room;
    for (int z = 0; z < box.count[2]; ++z) {
      const int64_t first = in_place ? corner_of(box) + z * b_.stride[2] : 0;
      if constexpr (kReadsBytes) {
        if (in_place && is_bytes) {
          f(static_cast<const uint8_t*>(b_.image) + first, b_.stride[1], Slab{z, 0, box.count[1]});
          continue;
        }
      }
      const int rows = in_place ? box.count[1] : kStagedElements / elements;
      for (int y = 0; y < box.count[1]; y += rows) {
        const Slab slab{z, y, lesser(y + rows, box.count[1])};
        if (!in_place) stage(box, slab, elements);
        f(in_place ? static_cast<const float*>(b_.image) + first : staged_,
          in_place ? b_.stride[1] : elements, slab);
      }
    }
  }

  // Negative where it reads the fill value.
  TFR_INLINE int32_t offset_of(int a, int32_t pixel) const {
    if (uint32_t(pixel) >= uint32_t(b_.size[a])) {
      const Axis<float>& axis = plan_.axis[a];
      if (axis.fill_mode == kTfrConstant) return -1;
      pixel = fold<ScalarMath>(pixel, axis.fill_mode, b_.size[a], int32_t(axis.period));
    }
    return pixel * b_.stride[a];
  }

  __attribute__((noinline)) void stage(const TapBox& box, Slab slab, int elements) {
    const int width = box.count[0], used = width * channels_;
    int32_t columns[kMostTaps];
    for (int x = 0; x < width; ++x) columns[x] = offset_of(0, box.first[0] + x);
    const bool is_run = box.first[0] >= 0 && box.first[0] + width <= b_.size[0];
    const int32_t slice = offset_of(2, box.first[2] + slab.z);
    for (int y = slab.begin; y < slab.end; ++y) {
      float* const staged = staged_ + (y - slab.begin) * elements;
      const int32_t line = offset_of(1, box.first[1] + y);
      with_type(plan_.dtype, [&](auto s) {
        if constexpr (std::is_same_v<SumType<decltype(s)>, float>) {
          const auto* image = static_cast<const decltype(s)*>(b_.image);
          const int64_t row = int64_t{slice} + line;
          if ((slice | line) >= 0 && is_run && row + columns[0] + elements <= b_.room) {
            for (int e = 0; e < elements; e += N)
              store(staged + e, load_as<float, N>(image + row + columns[0] + e));
            return;
          }
          for (int x = 0; x < width; ++x) {
            const bool reads = (slice | line | columns[x]) >= 0;
            for (int c = 0; c < channels_; ++c)
              staged[x * channels_ + c] =
                  reads ? widen<float>(image[row + columns[x] + c]) : fill_[c];
          }
          store(staged + used, V{});
        }
      });
    }
  }

  const Plan<float>& plan_;
  const Filter<float>& profile_;
  const bool two_sided_;
  const WindowsInput<float>& b_;
  const int channels_;
  float fill_[kMostChannels];
  alignas(64) float pixel_of_[divide_up(kMostElements, 16) * 16];  // of each element of a row
  alignas(64) float channel_of_[sizeof pixel_of_ / sizeof(float)];
  alignas(64) float staged_[kStagedElements + N];
  alignas(64) float factors_[2][kMostTaps + N];
};

}  // namespace TFR_ISA
}  // namespace tfr
