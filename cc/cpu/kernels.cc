// Compiled once per instruction set, with TFR_ISA set to its name.
#include "cc/cpu/axis.h"
#include "cc/cpu/backward.h"

#define TFR_PASTE(a, b) a##b
#define TFR_KERNELS_OF(isa) TFR_PASTE(isa, _kernels)

namespace tfr {
namespace {

template <class A>
constexpr Kernels<A> kKernels{sample_blocks<A>, differentiate_blocks<A>, survey_blocks<A>,
                              find_strips<A>,   scatter_band<A>,         narrow_array<A>,
                              multiply_axis<A>};

}  // namespace

const InstructionSet TFR_KERNELS_OF(TFR_ISA){kKernels<float>, kKernels<double>};

}  // namespace tfr
