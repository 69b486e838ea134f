#include "cc/cpu/vector/gather.h"

namespace tfr {
inline namespace TFR_ISA {

template void choose_gather<float>(const Plan<float>&, Stages<float>&);
template void choose_gather<double>(const Plan<double>&, Stages<double>&);

}  // namespace TFR_ISA
}  // namespace tfr
