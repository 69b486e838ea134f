// The sums of samples, as this instruction set's table of kernels lists them.
#pragma once

#include "cc/cpu/sums.h"

namespace tfr {
inline namespace TFR_ISA {

// For a range of blocks, counted through the batch: every derivative but the data's.
template <class A>
void gather_sums(const SumsJob<A>&, int64_t begin, int64_t end);

// Returns false, having written nothing, if a pixel has too many terms for a float.
template <class A>
bool scatter_sums(const SumsJob<A>&, const Slice&);

}  // namespace TFR_ISA
}  // namespace tfr
