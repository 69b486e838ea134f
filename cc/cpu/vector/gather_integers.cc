// The gathers for longer integers.
#include "cc/cpu/vector/gather.h"

namespace tfr {
inline namespace TFR_ISA {

template void choose_gather<int16_t>(const Plan<float>&, Stages<float>&);
template void choose_gather<uint16_t>(const Plan<float>&, Stages<float>&);
template void choose_gather<int32_t>(const Plan<double>&, Stages<double>&);
template void choose_gather<uint32_t>(const Plan<double>&, Stages<double>&);
template void choose_gather<int64_t>(const Plan<double>&, Stages<double>&);
template void choose_gather<uint64_t>(const Plan<double>&, Stages<double>&);

}  // namespace TFR_ISA
}  // namespace tfr
