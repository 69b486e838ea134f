// Sums the taps of a vector of stretched points. A lane is a point, so weights and offsets are
// cheap for any kernel, footprint and fill mode. They are listed in a table, one slab of up to 128
// taps at a time, and each point then reads its own column of the table.
//
// An upright (axis-aligned) footprint has separable weights. Its table lists whole rows, which are
// summed first, and a second table then weighs the columns of that sum.
//
// A weight of zero lets a NaN through, so the caller redoes any point whose result is not finite.
#pragma once

#include "cc/core/stretched_point.h"
#include "cc/cpu/vector/block.h"

namespace tfr {
inline namespace TFR_ISA {

using Lanes = uint32_t;  // a bit for each lane

template <class F>
TFR_INLINE void for_each_lane(Lanes lanes, F f) {
  for (; lanes; lanes &= lanes - 1) f(__builtin_ctz(lanes));
}

TFR_INLINE auto mask_of(Lanes lanes) {
  return ((Vec<int32_t>{} + int32_t(lanes)) >> iota<kLanes<float>>() & 1) != 0;
}

// For each lane, the box of pixels that holds the point's taps.
struct TapBoxes {
  Vec<int32_t> first[3];
  Vec<float> distance[3];  // from the box's first pixel to the point
  int count[3];            // the extent of the largest box
  Square<Vec<float>> inverse;
  int64_t ahead;  // elements from these boxes to the next vector's, roughly
};

// A table of taps, with a column for each point. A tap that reads the fill value has offset 0 and
// weight 0. `count` is padded to a multiple of kStep.
struct TapSlab {
  static constexpr int N = kLanes<float>, kMost = 128, kStep = 4;
  int count;
  alignas(64) int32_t offset[kMost][N];
  alignas(64) float weight[kMost][N];

  TFR_INLINE void end_at(int taps) {
    for (count = taps; count % kStep || count == 0; ++count)
      store(offset[count], Vec<int32_t>{}), store(weight[count], Vec<float>{});
  }
};

template <class T>
struct PerLane {
  T* first;
  int64_t stride;
};

// Sums each lane's taps, of `length` elements each, N elements at a time.
template <class S, int N>
void gather_taps(const TapSlab& slab, Lanes lanes, PerLane<const void> from, int length,
                 PerLane<float> to, bool adds, int64_t ahead) {
  const int count = slab.count;
  for_each_lane(lanes, [&](int lane) TFR_LAMBDA {
    const S* data = static_cast<const S*>(from.first) + lane * from.stride;
    float* sums = to.first + lane * to.stride;
    for (int c = 0; c < length; c += N, data += N, sums += N) {
      Vec<float, N> sum[2] = {adds ? load<N>(sums) : Vec<float, N>{}};
      int t = 0;
      do {
        unroll<TapSlab::kStep>([&](auto k) {
          const S* tap = data + slab.offset[t + k][lane];
          if (N > 4 || k == 0) prefetch(reinterpret_cast<uintptr_t>(tap) + ahead * sizeof(S), 1);
          sum[k % 2] += load_as<float, N>(tap) * slab.weight[t + k][lane];
        });
      } while ((t += TapSlab::kStep) < count);
      store(sums, sum[0] + sum[1]);
    }
  });
}

// Overwrites each tap's weight with the dot product of (pixel - `mean`) and `upstream`.
template <class S, int N>
void correlate_taps(TapSlab& slab, int lane, const void* image, int channels, const float* mean,
                    const float* upstream) {
  for (int t = 0; t < slab.count; t += TapSlab::kStep) {
    Vec<float, N> sum[TapSlab::kStep] = {};
    int c = 0;
    do {
      unroll<TapSlab::kStep>([&](auto k) {
        const S* pixel = static_cast<const S*>(image) + slab.offset[t + k][lane];
        sum[k] += (load_as<float, N>(pixel + c) - load<N>(mean + c)) * load<N>(upstream + c);
      });
    } while (N == kLanes<float> && (c += N) < channels);
    const auto dots = add_pairs(add_pairs(add_lanes<4>(sum[0]), add_lanes<4>(sum[1])),
                                add_pairs(add_lanes<4>(sum[2]), add_lanes<4>(sum[3])));
    unroll<TapSlab::kStep>([&](auto k) { slab.weight[t + k][lane] = dots[int(k)]; });
  }
}

class StretchedTaps {
  static constexpr int N = kLanes<float>;
  using V = Vec<float>;
  using I = Vec<int32_t>;
  // The most taps along an axis: the widest kernel at the greatest stretch, along a diagonal.
  static constexpr int kMostTaps = int(kMaxTaps * kMostStretch * 1.74) + 4;
  static constexpr Filter<float> kTriangle{2, 1, 0, 1, true, Rounding::kNone, Unrolled::kLinear};

 public:
  StretchedTaps(const Job<float>& job, const WindowsInput<float>& b)
      : plan_(job.values),
        profile_(*job.profile),
        two_sided_(job.slopes.axis[0].rule[1].two_sided),
        b_(b),
        width_(b.channels <= 4 ? 4 : divide_up(b.channels, N) * N) {
    for (int c = 0; c < width_; ++c) {
      fill_[c] = c < b.channels ? Fill(plan_, job.buffers).at<float>(c) : 0;
      is_filled_ |= fill_[c] != 0;
    }
    with_type(plan_.dtype, [&](auto s) {
      using S = decltype(s);
      if constexpr (std::is_same_v<SumType<S>, float>) {
        gather_rows_ = gather_taps<S, N>;
        gather_ = b.channels <= 4 ? gather_taps<S, 4> : gather_taps<S, N>;
        if constexpr (!std::is_integral_v<S>)
          correlate_ = b.channels <= 4 ? correlate_taps<S, 4> : correlate_taps<S, N>;
      }
    });
  }

  // `sample`, `differentiate` and `scatter` return the lanes that the caller must redo.
  // Computes the values of the `reading` lanes, and gives the `missing` lanes the fill value.
  Lanes sample(const TapBoxes& boxes, Lanes reading, Lanes missing) {
    const Lanes wanted = reading | missing;
    const PerLane<const void> image{b_.image, 0};
    if (const int length = reading ? list_upright(boxes, reading) : 0) {
      reading &= can_read(divide_up(length, N) * N);
      gather_rows_(slab_, reading, image, length, {rows_[0], kRowPitch}, false, boxes.ahead);
      gather_taps<float, 4>(columns_slab_, reading, {rows_, kRowPitch}, b_.channels,
                            {sums_, width_}, false, 0);
    } else if (reading) {
      bool adds = false;
      for_each_slab<false>(boxes, reading, [&] {
        gather_(slab_, reading &= can_read(width_), image, b_.channels, {sums_, width_},
                std::exchange(adds, true), boxes.ahead);
      });
    }
    const V scale = 1 / total_, share = outside_ / total_;
    for_each_lane(missing, [&](int lane) { memcpy(values(lane), fill_, width_ * sizeof(float)); });
    Vec<float, 4> check{};
    for_each_lane(reading, [&](int lane) {
      const bool fills = is_filled_ && share[lane] != 0;
      for (int c = 0; c < b_.channels; c += 4) {
        Vec<float, 4> value = load<4>(values(lane) + c) * scale[lane];
        if (fills) value += load<4>(fill_ + c) * share[lane];
        store(values(lane) + c, value), check += value;
      }
    });
    if (!has_finite_sum(check)) {
      for_each_lane(reading, [&](int lane) {
        if (!all_finite(values(lane), b_.channels)) reading &= ~(1u << lane);
      });
    }
    return wanted & ~reading & ~missing;
  }

  // Returns a lane's result from `sample`. A whole vector may be read at its last channel.
  TFR_INLINE float* values(int lane) { return sums_ + lane * width_; }

  Lanes differentiate(const TapBoxes& boxes, Lanes wanted, const float* upstream,
                      PointGradient<V>& gradient) {
    Lanes lanes = wanted & ~sample(boxes, wanted, 0);
    V of_fill{}, to_q[3] = {};
    Square<V> moments{};
    for_each_lane(lanes, [&](int lane) {
      float* own = upstream_ + lane * width_;
      for (int c = 0; c < width_; c += 4) {
        const auto is_channel = iota<4>() + c < b_.channels;
        store(own + c, is_channel ? load<4>(upstream + lane * b_.channels + c) : Vec<float, 4>{});
      }
      for (int c = 0; outside_[lane] != 0 && c < b_.channels; ++c)
        of_fill[lane] += (fill_[c] - values(lane)[c]) * own[c];
    });
    const V scale = 1 / total_;
    for_each_slab<true>(boxes, lanes, [&] {
      for_each_lane(lanes &= can_read(width_), [&](int lane) {
        correlate_(slab_, lane, b_.image, b_.channels, values(lane), upstream_ + lane * width_);
      });
      is_flat_triangle() ? add_moments<true>(boxes, of_fill, to_q, moments)
                         : add_moments<false>(boxes, of_fill, to_q, moments);
    });
    const V check = to_q[0] + to_q[1] + to_q[2];
    lanes &= signs(check - check == 0);
    const auto is_done = mask_of(lanes);
    each_pair(b_.rank, [&](int a, int c) {
      const V term = to_q[a] * boxes.inverse.at[a][c] * plan_.axis[c].map32.scale;
      gradient.to_point[c] += is_done ? term * scale : V{};
      gradient.to_inverse.at[a][c] += is_done ? moments.at[a][c] * scale : V{};
    });
    return wanted & ~lanes;
  }

  // Adds to the band with no store wider than its terms, as the next byte may be another thread's.
  Lanes scatter(const TapBoxes& boxes, Lanes wanted, const float* upstream,
                const Band<float>& band) {
    Lanes lanes = wanted;
    if (!all_finite(upstream, (32 - __builtin_clz(lanes)) * b_.channels)) {
      for_each_lane(wanted, [&](int lane) {
        if (!all_finite(upstream + lane * b_.channels, b_.channels)) lanes &= ~(1u << lane);
      });
    }
    const uint32_t first = band.rows.begin * b_.stride[b_.rank - 1], count = uint32_t(band.count);
    const auto add = [&](PerLane<const float> given, int length, V scale) {
      for_each_lane(lanes, [&](int lane) {
        for_each_piece<N>(length, [&](int c, auto n) {
          const Vec<float, n> terms = load<n>(given.first + lane * given.stride + c) * scale[lane];
          float* const sums = band.sums + c;
          for (int t = 0, taps = listed_; t < taps; ++t) {
            if (const uint32_t at = slab_.offset[t][lane] - first; at < count)
              store(sums + at, load<n>(sums + at) + terms * slab_.weight[t][lane]);
          }
        });
      });
    };
    if (const int length = list_upright(boxes, wanted)) {
      for_each_lane(lanes, [&](int lane) {
        const Vec<float, 4> own = load<4>(upstream + lane * b_.channels);
        for (int x = 0; x < boxes.count[0]; ++x)
          store(rows_[lane] + x * b_.channels, own * columns_slab_.weight[x][lane]);
      });
      add({rows_[0], kRowPitch}, length, 1 / total_);
      return wanted & ~lanes;
    }
    int slabs = 0;
    for_each_slab<false>(boxes, wanted, [&] { ++slabs; });
    const auto add_slab = [&, scale = 1 / total_] {
      add({upstream, b_.channels}, b_.channels, scale);
    };
    slabs > 1 ? for_each_slab<false>(boxes, wanted, add_slab) : add_slab();
    return wanted & ~lanes;
  }

 private:
  static constexpr int kRowPitch = 4 * TapSlab::kMost + N;

  // Returns the lanes in which `elements` can be read at every listed tap, within the tensor.
  TFR_INLINE Lanes can_read(int elements) const {
    return ~signs(int32_t(lesser<int64_t>(b_.room - elements, INT32_MAX)) - last_offset_);
  }

  // Lists axis-aligned footprints by rows. Returns a row's length, or 0 to use `for_each_slab`.
  __attribute__((noinline, flatten)) int list_upright(const TapBoxes& boxes, Lanes lanes) {
    const Square<V>& m = boxes.inverse;
    const Lanes unsuited = signs((m.at[0][1] != 0) | (m.at[0][2] != 0) | (m.at[1][2] != 0)) |
                           signs(boxes.first[0] | (b_.size[0] - boxes.count[0] - boxes.first[0]));
    if (unsuited & lanes || b_.channels > 4 || b_.rank == 1 ||
        greater(boxes.count[0], boxes.count[1] * boxes.count[2]) > TapSlab::kMost)
      return 0;
    const auto factor = [&](int a, int k) {
      return profile_at(profile_,
                        VectorMath::magnitude(m.at[a][a] * (boxes.distance[a] - float(k))));
    };
    V across{}, total{}, outside{};
    I last{};
    for (int x = 0; x < boxes.count[0]; ++x) {
      const V weight = factor(0, x);
      store(columns_slab_.offset[x], I{} + x * b_.channels);
      store(columns_slab_.weight[x], weight), across += weight;
    }
    columns_slab_.end_at(boxes.count[0]);
    // Lanes outside `lanes` may hold any position, so clamp them to the image.
    const I column = greater(lesser(boxes.first[0], I{} + (b_.size[0] - 1)), I{}) * b_.channels;
    int t = 0;
    for (int z = 0; z < boxes.count[2]; ++z) {
      const I slice = b_.rank > 2 ? offsets_of(2, boxes.first[2] + z) : I{};
      const V depth = b_.rank > 2 ? factor(2, z) : V{} + 1;
      for (int y = 0; y < boxes.count[1]; ++y, ++t) {
        const I line = offsets_of(1, boxes.first[1] + y);
        const auto is_outside = (line | slice) < 0;
        const I offset = is_outside ? I{} : line + slice + column;
        const V weight = factor(1, y) * depth;
        store(slab_.offset[t], offset), last = greater(last, offset);
        store(slab_.weight[t], is_outside ? V{} : weight);
        total += weight, outside += is_outside ? weight : V{};
      }
    }
    slab_.end_at(listed_ = t);
    total_ = total * across, outside_ = outside * across, last_offset_ = last;
    return boxes.count[0] * b_.channels;
  }

  TFR_INLINE bool is_flat_triangle() const {
    return profile_.unrolled == Unrolled::kLinear && b_.rank == 2;
  }

  // Returns the pixels' offsets along axis `a`, which are negative where the fill value is read.
  TFR_INLINE I offsets_of(int a, I pixel) const {
    const Axis<float>& axis = plan_.axis[a];
    if (signs(pixel | (b_.size[a] - 1 - pixel))) {
      pixel = fold<VectorMath>(pixel, axis.fill_mode, b_.size[a], int32_t(axis.period));
      pixel = (pixel | (b_.size[a] - 1 - pixel)) < 0 ? I{} - 1 : pixel;
    }
    return pixel * b_.stride[a];
  }

  // Lists the taps in `slab_`, one batch per call of f. Skips zero weights unless kSlopes.
  template <bool kSlopes, class F>
  TFR_INLINE void for_each_slab(const TapBoxes& boxes, Lanes lanes, F f) {
    for (int x = 0; x < boxes.count[0]; ++x) columns_[x] = offsets_of(0, boxes.first[0] + x);
    total_ = outside_ = V{}, last_offset_ = I{};
    for (Place next{}; next.z < boxes.count[2];) {
      next = is_flat_triangle() ? list<kSlopes, true>(boxes, lanes, next)
                                : list<kSlopes, false>(boxes, lanes, next);
      f();
    }
  }

  struct Place {
    int x, y, z;
  };

  template <bool kFlatTriangle>
  TFR_INLINE TapWeight<V> tap_at(const TapBoxes& boxes, const V* distance) const {
    TapWeight<V> tap{};
    unroll<kFlatTriangle ? 2 : 3>([&](auto a) {
      const V* row = boxes.inverse.at[a];
      V outer = row[1] * distance[1];
      if (!kFlatTriangle) outer = fused(row[2], distance[2], outer);
      tap.q[a] = fused(row[0], distance[0], outer);
    });
    return tap;
  }

  // Fills the slab with the taps from `next` on, and returns where the following slab starts.
  template <bool kSlopes, bool kFlatTriangle>
  __attribute__((noinline, flatten)) Place list(const TapBoxes& given, Lanes lanes, Place next) {
    const TapBoxes boxes = given;
    const int rank = kFlatTriangle ? 2 : b_.rank;
    V total{}, outside{};
    I last = last_offset_;
    int t = 0;
    while (t < TapSlab::kMost && next.z < boxes.count[2]) {
      const I line = rank > 1 ? offsets_of(1, boxes.first[1] + next.y) : I{};
      const I slice = rank > 2 ? offsets_of(2, boxes.first[2] + next.z) : I{};
      const I row = (line | slice) < 0 ? I{} + INT32_MIN : line + slice;
      V distance[] = {boxes.distance[0] - float(next.x), boxes.distance[1] - float(next.y),
                      boxes.distance[2] - float(next.z)};
      for (const int end = lesser(boxes.count[0], next.x + TapSlab::kMost - t); next.x < end;
           ++next.x, distance[0] -= 1) {
        const I column = columns_[next.x];
        const auto is_outside = (row | column) < 0;
        const I offset = is_outside ? I{} : I(Vec<uint32_t>(row) + Vec<uint32_t>(column));
        store(slab_.offset[t], offset), last = greater(last, offset);
        if constexpr (kSlopes) {
          is_outside_[t] = is_outside, places_[t++] = next;
        } else {
          const V weight =
              tap_at<kFlatTriangle>(boxes, distance)
                  .template value<VectorMath>(kFlatTriangle ? kTriangle : profile_, rank);
          store(slab_.weight[t], is_outside ? V{} : weight);
          total += weight, outside += is_outside ? weight : V{};
          t += (signs(weight != 0) & lanes) != 0;
        }
      }
      if (next.x < boxes.count[0]) continue;
      next.x = 0;
      if (++next.y == boxes.count[1]) next.y = 0, ++next.z;
    }
    slab_.end_at(listed_ = t);
    total_ += total, outside_ += outside, last_offset_ = last;
    return next;
  }

  // On entry the slab's `weight` holds the gradient to each weight, times the weights' total.
  template <bool kFlatTriangle>
  __attribute__((noinline, flatten)) void add_moments(const TapBoxes& boxes, V of_fill, V* to_q,
                                                      Square<V>& moments) const {
    constexpr int kAxes = kFlatTriangle ? 2 : 3;
    V sums[kAxes][kAxes + 1] = {};
    for (int t = 0; t < listed_; ++t) {
      const Place& p = places_[t];
      const V distance[] = {boxes.distance[0] - float(p.x), boxes.distance[1] - float(p.y),
                            boxes.distance[2] - float(p.z)};
      const V to_weight = is_outside_[t] ? of_fill : load<N>(slab_.weight[t]);
      V slope[3] = {};
      tap_at<kFlatTriangle>(boxes, distance)
          .template slopes<VectorMath>(kFlatTriangle ? kTriangle : profile_,
                                       kFlatTriangle ? 2 : b_.rank, two_sided_, slope);
      unroll<kAxes>([&](auto a) {
        const V term = slope[a] * to_weight;
        sums[a][kAxes] += term;
        unroll<kAxes>([&](auto c) { sums[a][c] += term * distance[c]; });
      });
    }
    unroll<kAxes>([&](auto a) {
      to_q[a] += sums[a][kAxes];
      unroll<kAxes>([&](auto c) { moments.at[a][c] += sums[a][c]; });
    });
  }

  const Plan<float>& plan_;
  const Filter<float>& profile_;
  const bool two_sided_;
  const WindowsInput<float>& b_;
  const int width_;  // the channel count, rounded up to whole vectors
  bool is_filled_ = false;
  decltype(&gather_taps<float, 4>) gather_, gather_rows_;
  decltype(&correlate_taps<float, 4>) correlate_;
  TapSlab slab_, columns_slab_;
  alignas(64) float rows_[N][kRowPitch];
  int listed_;
  V total_{}, outside_{};  // the sum of all weights so far, and the fill value's part of it
  I last_offset_;
  I columns_[kMostTaps], is_outside_[TapSlab::kMost];
  Place places_[TapSlab::kMost];
  alignas(64) float fill_[kBlockElements + N];
  alignas(64) float sums_[kBlockElements + N * N], upstream_[kBlockElements + N * N];
};

}  // namespace TFR_ISA
}  // namespace tfr
