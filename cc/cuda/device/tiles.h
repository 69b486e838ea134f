// The scatter for up to four channels. A block takes a tile of neighbouring points. It sums their
// terms in a shared-memory copy of their bounding box, and then adds the box to the gradient with a
// few wide atomics.
//
// Shared memory has native atomics for integers, so the box is in fixed point, at a scale set by
// the tile's largest upstream gradient. A term that would keep too few digits at that scale is
// added directly to the gradient.
//
// Some points are "leftovers", which take the path of scatter.h, with one lane per channel: points
// that are not inner (see taps.h), points whose upstream gradient is not finite, and all points if
// the box is too large.
#pragma once

#include "cc/cuda/device/scatter.h"

namespace tfr::cuda {

// The bounding box of a tile's taps. Along x it is measured in elements, not pixels, and starts and
// ends on multiples of K.box_pack.
struct Box {
  uint32_t corner;                // the offset of the box's first element in the gradient
  uint32_t extent[3], stride[3];  // the strides are the gradient's

  TFR_DEVICE uint32_t element_of(uint32_t place) const {
    uint32_t element = corner;
    repeat(K.rank, [&](int a) {
      element += (a + 1 < K.rank ? place % extent[a] : place) * (a ? stride[a] : 1);
      place /= extent[a];
    });
    return element;
  }
};

// Adds to the gradient the amount that a fixed-point sum in the shared-memory box lost by
// overflowing.
template <class A>
TFR_RARE void add_carry(Box box, uint32_t place, A* sums, A carry) {
  atomicAdd(sums + box.element_of(place), carry);
}

template <class A, class I>
class Tile {
  // The largest upstream gradient is scaled to at most 2^28, and a term in the box keeps at least
  // 18 bits.
  static constexpr int kScaleBits = 28;
  static constexpr float kLeastScaled = 1 << 17;
  static constexpr int kBoxPack = TFR_FIXED(K.box_pack ? K.box_pack : 1, 1);

 public:
  struct Shared {
    alignas(16) int32_t sums[TFR_FIXED(K.box_capacity ? K.box_capacity : 1, kMaxBoxCapacity)];
    uint16_t leftovers[kThreads * kMaxPoints];  // the leftover points' indices in the tile
    int32_t negated_low[3], high[3], largest_bits, leftover_count;
  };

  TFR_DEVICE Tile(const Call<A>& call, Shared& shared) : call_(call), shared_(shared) {
    batch_ = blockIdx.x;
    repeat(3, [&](int a) {
      corner_[a] = split_off(batch_, call.tiling.tiles[a]) << call.tiling.log2_extent[a];
    });
  }

  TFR_DEVICE void read() {
    repeat(K.points, [&](int k) {
      I index;
      exists_[k] = find_point(k * kThreads + threadIdx.x, index);
      if (!exists_[k]) index = batch_ * I(call_.points.value);
      point_[k].locate(call_, index);
      point_[k].is_inner &= exists_[k];
      repeat(K.channels / K.chunk, [&](int j) {
        load<kChannels>(call_.buffers.grad_output, int64_t(index) * K.channels + j * K.chunk,
                        upstream_[k] + j * K.chunk);
      });
    });
  }

  // Finds the bounding box of the tile's taps, and the fixed-point scale, with all the block's
  // threads together. The box is left empty if it does not fit in shared memory, or if the largest
  // upstream gradient is too small or too large to scale.
  TFR_DEVICE void measure() {
    if (threadIdx.x < 3)
      shared_.negated_low[threadIdx.x] = -INT32_MAX, shared_.high[threadIdx.x] = 0;
    if (threadIdx.x == 0) shared_.largest_bits = shared_.leftover_count = 0;
    __syncthreads();
    repeat(K.rank, [&](int a) {
      int32_t low = INT32_MAX, high = 0;
      repeat(K.points, [&](int k) {
        if (point_[k].is_inner)
          low = lesser(low, point_[k].cell[a]), high = greater(high, point_[k].cell[a]);
      });
      raise_to_block_max(shared_.negated_low + a, -low);
      raise_to_block_max(shared_.high + a, high);
    });
    float largest = 0;
    repeat(K.points * K.channels, [&](int j) {
      const float magnitude = fabs(upstream_[j / K.channels][j % K.channels]);
      if (point_[j / K.channels].is_inner && magnitude < INFINITY)
        largest = greater(largest, magnitude);
    });
    raise_to_block_max(&shared_.largest_bits, bit_cast<int32_t>(largest));
    __syncthreads();

    // If the tile has no inner point, the largest gradient is zero and the bounds are meaningless.
    const int exponent = (shared_.largest_bits >> 23) - 126;
    const bool scales = exponent > -90 && exponent < 120;
    scale_ = scales ? bit_cast<float>((127 + kScaleBits - exponent) << 23) : 0;
    elements_ = 1;
    box_.corner = uint32_t(point_[0].origin);
    repeat(K.rank, [&](int a) {
      const uint32_t unit = a ? 1 : K.channels, multiple = a ? 1 : K.box_pack;
      const uint32_t lead = lead_of<true>(a, false), count = count_of<true>(a, false);
      low_[a] = (uint32_t(-shared_.negated_low[a]) - lead) * unit & -multiple;
      const uint32_t end = ((shared_.high[a] - lead + count) * unit + multiple - 1) & -multiple;
      box_.extent[a] = end - low_[a], box_.stride[a] = stride_of<uint32_t>(call_, a);
      box_.corner += low_[a] * (a ? box_.stride[a] : 1);
      elements_ *= box_.extent[a];  // the box lies in the image, so this cannot overflow
    });
    if (!scales || elements_ > uint32_t(K.box_capacity)) elements_ = 0, scale_ = 0;
  }

  TFR_DEVICE void fill_box() {
    auto* quads = reinterpret_cast<Pack<int32_t, 4>*>(shared_.sums);
    for (uint32_t i = threadIdx.x; i < (elements_ + 3) / 4; i += kThreads) quads[i] = {};
    __syncthreads();
    repeat(K.points, [&](int k) {
      bool is_zero = true, fits = point_[k].is_inner && scale_ != 0;
      repeat(K.channels, [&](int c) {
        is_zero &= upstream_[k][c] == 0;
        fits &= fabs(upstream_[k][c]) < INFINITY;
      });
      if (is_zero || !exists_[k]) return;
      if (fits) return add_point(point_[k], upstream_[k]);
      shared_.leftovers[atomicAdd(&shared_.leftover_count, 1)] =
          uint16_t(k * kThreads + threadIdx.x);
    });
    __syncthreads();
  }

  TFR_DEVICE void flush_box() const {
    const float unit = 1 / scale_;
    TFR_NO_UNROLL
    for (uint32_t i = threadIdx.x * K.box_pack; i < elements_; i += kThreads * K.box_pack) {
      A terms[4];
      int32_t any = 0;
      repeat(K.box_pack / kBoxPack, [&](int j) {
        const auto pack = reinterpret_cast<const Pack<int32_t, kBoxPack>*>(shared_.sums + i)[j];
        repeat(kBoxPack, [&](int c) { any |= pack.item[c], terms[j + c] = pack.item[c] * unit; });
      });
      if (any) add_terms(call_.sink, box_.element_of(i), terms, K.box_pack);
    }
  }

  TFR_DEVICE void scatter_leftovers() const {
    const int count = shared_.leftover_count;
    TFR_NO_UNROLL
    for (int i = threadIdx.x / K.lanes; i < count; i += kThreads / K.lanes) {
      I index;
      find_point(shared_.leftovers[i], index);
      scatter_point(call_, index);
    }
  }

 private:
  // Writes the index in the batch of the tile's point number `place`. Returns whether that point
  // exists.
  TFR_DEVICE bool find_point(uint32_t place, I& index) const {
    bool exists = true;
    I stride = 1;
    index = batch_ * I(call_.points.value);
    repeat(3, [&](int a) {
      const int log2 = call_.tiling.log2_extent[a];
      const I i = corner_[a] + (place & ((1u << log2) - 1)), size = I(call_.grid[a].value);
      exists &= i < size;
      index += i * stride, stride *= size, place >>= log2;
    });
    return exists;
  }

  TFR_DEVICE void add_point(const InnerPoint<A, I>& point, const A* upstream) {
    InnerTaps<A, I> taps(call_, point);
    const auto is_small = [&](A scaled) { return fabs(scaled) < kLeastScaled; };
    for_each_tap<false>(taps, taps.first, A(1), [&](int64_t element, A weight) {
      repeat(K.channels, [&](int c) {
        const A term = weight * upstream[c];
        if (is_small(weight * (upstream[c] * scale_)) && term != 0)
          atomicAdd(call_.sink.sums + element + c, term);
      });
    });
    I first = 0, stride = 1;
    repeat(K.rank, [&](int a) {
      const I unit = a ? 1 : K.channels;
      first += ((point.cell[a] - lead_of<true>(a, false)) * unit - low_[a]) * stride;
      taps.stride[a] = stride * unit;
      stride *= box_.extent[a];
    });
    // Overflows are rare, so this pass only records them, with one bit for each tap and channel.
    uint64_t carries = 0;
    int bit = 0;
    for_each_tap<false>(taps, first, A(1), [&](int64_t place, A weight) {
      repeat(K.channels, [&](int c) {
        const A scaled = weight * (upstream[c] * scale_);
        const int32_t term = is_small(scaled) ? 0 : round_to_int(scaled);
        const int32_t before = atomicAdd(shared_.sums + place + c, term);
        const int32_t after = int32_t(uint32_t(before) + uint32_t(term));
        if (((before ^ after) & (term ^ after)) < 0) carries |= uint64_t{1} << bit;
        ++bit;
      });
    });
    if (carries == 0) return;
    const A carry = 0x1p32f / scale_;
    for_each_tap<false>(taps, first, A(1), [&](int64_t place, A weight) {
      repeat(K.channels, [&](int c) {
        const A signed_carry = (weight < 0) == (upstream[c] < 0) ? carry : -carry;
        if (carries & 1) add_carry(box_, uint32_t(place + c), call_.sink.sums, signed_carry);
        carries >>= 1;
      });
    });
  }

  const Call<A>& call_;
  Shared& shared_;
  I batch_, corner_[3];  // the tile's batch element, and its corner in the grid of points
  InnerPoint<A, I> point_[kMaxPoints];
  A upstream_[kMaxPoints][4];
  bool exists_[kMaxPoints];
  Box box_;
  uint32_t low_[3], elements_;  // the box's corner in the image, and its number of elements
  float scale_;
};

template <class A, class I>
TFR_DEVICE void scatter_tiles(const Call<A>& call) {
  if constexpr (sizeof(A) == 4 && sizeof(I) == 4) {
    __shared__ typename Tile<A, I>::Shared shared;
    if (leaves_terms_to_unbiased_scatter(call.sink.census)) return;
    Tile<A, I> tile(call, shared);
    tile.read();
    tile.measure();
    tile.fill_box();
    tile.flush_box();
    tile.scatter_leftovers();
  } else {
    TFR_ASSERT(!"tiles are for compact problems in float");
  }
}

}  // namespace tfr::cuda
