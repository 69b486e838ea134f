// The entry points of the sums of samples, for one instruction set.
#pragma once

#include "cc/cpu/sums.h"

namespace tfr {
inline namespace TFR_ISA {

// Computes every result but the data's gradient, for a range of blocks counted through the batch.
template <class A>
void gather_sums(const SumsJob<A>&, int64_t begin, int64_t end);

// Sums a slice of the data's gradient. Returns false, writing nothing, if the slice needs doubles.
template <class A>
bool scatter_sums(const SumsJob<A>&, const Slice&);

}  // namespace TFR_ISA
}  // namespace tfr
