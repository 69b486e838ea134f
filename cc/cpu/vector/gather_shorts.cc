// The gathers for 16-bit integers.
#include "cc/cpu/vector/gather.h"

namespace tfr {
inline namespace TFR_ISA {

template void choose_gather<int16_t>(const Plan<float>&, Stages<float>&);
template void choose_gather<uint16_t>(const Plan<float>&, Stages<float>&);

}  // namespace TFR_ISA
}  // namespace tfr
