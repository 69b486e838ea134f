// Chooses among the builds of the kernels.
#include <atomic>
#include <cstring>
#include <string>
#include <vector>

#include "cc/cpu/passes.h"

namespace tfr {
namespace {

struct Build {
  const char* name;
  const InstructionSet* kernels;
};

// Slowest first.
const std::vector<Build>& supported() {
  static const std::vector<Build> builds = [] {
    std::vector<Build> found{{"baseline", &baseline_kernels}};
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
    found.push_back({"avx2", &avx2_kernels});
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq")) {
      found.push_back({"avx512", &avx512_kernels});
    }
#endif
    return found;
  }();
  return builds;
}

std::atomic<const Build*>& selected() {
  static std::atomic<const Build*> build{&supported().back()};
  return build;
}

}  // namespace

template <>
const Kernels<float>& selected_kernels() {
  return selected().load()->kernels->floats;
}
template <>
const Kernels<double>& selected_kernels() {
  return selected().load()->kernels->doubles;
}

}  // namespace tfr

const char* tfr_cpu_select_isa(const char* name) {
  for (const tfr::Build& build : tfr::supported()) {
    if (std::strcmp(build.name, name) != 0) continue;
    tfr::selected() = &build;
    return nullptr;
  }
  return "this machine does not support that instruction set";
}

const char* tfr_cpu_isa() { return tfr::selected().load()->name; }

const char* tfr_cpu_supported_isas() {
  static const std::string names = [] {
    std::string joined;
    for (const tfr::Build& build : tfr::supported()) joined += std::string(" ") + build.name;
    return joined.substr(1);
  }();
  return names.c_str();
}
