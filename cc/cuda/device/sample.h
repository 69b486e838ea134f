// The forward pass. A thread first tries the fast path for inner points (see taps.h). If one of its
// points is not inner, or a sum is NaN, it computes all its points on the general path.
#pragma once

#include "cc/cuda/device/stretched.h"
#include "cc/cuda/device/taps.h"

namespace tfr::cuda {

template <class A, class I>
TFR_DEVICE I element_of(const Call<A>& call, I index, I channel) {
  return index * channels_of<I>(call) + channel;
}

template <class A, class I>
TFR_DEVICE void copy_inner(const Call<A>& call, const ThreadPoints<A, I>& points) {
  for_each_chunk<I>(call, [&](I channel) {
    RawChunk pixel[kMaxPoints];
    repeat(K.points, [&](int k) {
      pixel[k].load(call.buffers.data, I(InnerTaps<A, I>(call, points.point[k]).first + channel));
    });
    repeat(K.points, [&](int k) {
      pixel[k].store(call.buffers.output, element_of(call, points.index(k), channel));
    });
  });
}

// Samples inner points, whose taps all lie in the image. Returns false if a sum is NaN, in which
// case the general path must write the values again.
template <class A, class I>
TFR_DEVICE bool sample_inner(const Call<A>& call, const ThreadPoints<A, I>& points) {
  A checksum = 0;
  for_each_chunk<I>(call, [&](I channel) {
    A sum[kMaxPoints][kMaxChunk];
    repeat(K.points,
           [&](int k) { InnerTaps<A, I>(call, points.point[k]).gather(call, channel, sum[k]); });
    repeat(K.points, [&](int k) {
      store<kOutput>(call.buffers.output, element_of(call, points.index(k), channel), sum[k]);
      repeat(K.chunk, [&](int c) { checksum += sum[k][c]; });
    });
  });
  return K.dtype > kTfrFloat64 || checksum == checksum;
}

template <class A, class I>
TFR_DEVICE void copy_general(const Call<A>& call, const GeneralPoint<A, I>& point, I index) {
  bool found = !point.is_nan_point;
  I pixel = point.origin;
  repeat(K.rank, [&](int a) {
    I offset;
    found &= find_pixel(call, a, point.at[a].cell, 0, offset);
    pixel += offset;
  });
  const Fill fill(LocalPlan<A>(call), call.buffers);
  for_each_chunk<I>(call, [&](I channel) {
    RawChunk chunk;
    if (found) {
      chunk.load(call.buffers.data, I(pixel + channel));
    } else {
      with_type(TfrDtype(K.dtype), [&](auto s) {
        repeat(K.chunk, [&](int c) {
          s = fill.stored<decltype(s)>(channel + c);
          memcpy(chunk.bytes + c * sizeof s, &s, sizeof s);
        });
      });
    }
    chunk.store(call.buffers.output, element_of(call, index, channel));
  });
}

template <class A, class I>
TFR_DEVICE void write_nans(const Call<A>& call, I index) {
  A nans[kMaxChunk];
  repeat(K.chunk, [&](int c) { nans[c] = NAN; });
  for_each_chunk<I>(call, [&](I channel) {
    store<kOutput>(call.buffers.output, element_of(call, index, channel), nans);
  });
}

template <class A, class I>
TFR_DEVICE void sample_general(const Call<A>& call, I index) {
  if (K.output_dtype <= kTfrFloat64 && lacks_image(call, index)) return write_nans(call, index);
  const GeneralPoint<A, I> point(call, index);
  bool centred = K.copies_centres;
  repeat(K.rank, [&](int a) { centred &= point.at[a].fraction == 0; });
  if (K.copies_pixels || centred) return copy_general(call, point, index);
  const GeneralTaps<A, I> taps(call, point);
  for_each_chunk<I>(call, [&](I channel) {
    A sum[kMaxChunk];
    K.skips_nan ? taps.gather_skipping(call, channel, sum) : taps.gather(call, channel, sum);
    store<kOutput>(call.buffers.output, element_of(call, index, channel), sum);
  });
}

template <class A, class I>
TFR_DEVICE void sample(const Call<A>& call) {
  ThreadPoints<A, I> points;
  points.first = points.first_of_thread();
  const auto sample_stretched = [&](const auto& point, auto s) {
    for_each_chunk<I>(call, [&](I channel) {
      A values[kMaxChunk];
      point.template sample<decltype(s), kMaxChunk>(channel, K.chunk, values);
      store<kOutput>(call.buffers.output, element_of(call, points.first, channel), values);
    });
  };
  if (if_stretched<kAnyDtype>(call, points.first, sample_stretched)) return;
  if (!K.copies_centres && points.locate(call)) {
    if (K.copies_pixels) return copy_inner(call, points);
    if (sample_inner(call, points)) return;
  }
  repeat<false>(K.points, [&](int k) {
    if (points.index(k) < I(call.count)) sample_general(call, points.index(k));
  });
}

}  // namespace tfr::cuda
