// A sampler's problem as its kernels see it, for the kernels that are built on their taps.
#pragma once

#include "cc/cuda/arguments.h"
#include "cc/cuda/stream.h"

namespace tfr::cuda {

template <class A>
struct Description {
  Constants constants;  // but for how the work is divided
  Call<A> call;
  Filter<A> filter;
  int64_t taps;  // of a point's value
};

// For lanes that hold `chunk` channels at a time.
template <class A>
Description<A> description_of(Stream&, const TfrProblem&, const TfrBuffers&, Purpose, int chunk);

}  // namespace tfr::cuda
