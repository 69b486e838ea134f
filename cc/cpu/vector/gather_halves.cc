#include "cc/cpu/vector/gather.h"

namespace tfr {
inline namespace TFR_ISA {

template void choose_gather<Half>(const Plan<float>&, Stages<float>&);
template void choose_gather<Bfloat>(const Plan<float>&, Stages<float>&);

}  // namespace TFR_ISA
}  // namespace tfr
