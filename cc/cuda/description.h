// Exposes the sampler's kernel constants and arguments, so that the kernels for sums of samples can
// reuse the sampler's code for taps.
#pragma once

#include "cc/cuda/arguments.h"
#include "cc/cuda/stream.h"

namespace tfr::cuda {

template <class A>
struct Description {
  Constants constants;  // the caller must still set the fields that divide the work
  Call<A> call;
  Filter<A> filter;
  int64_t taps;  // the number of taps in one sample
};

// `chunk` is the number of channels that a thread holds at a time.
template <class A>
Description<A> description_of(Stream&, const TfrProblem&, const TfrBuffers&, Purpose, int chunk);

}  // namespace tfr::cuda
