// Chooses at run time among the instruction sets that the kernels were compiled for.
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

// Returns the builds that this machine can run, slowest first.
const std::vector<Build>& supported() {
  static const std::vector<Build> builds = [] {
    std::vector<Build> found;
    const auto add = [&](const char* name, const InstructionSet* kernels, bool runs) {
      if (kernels && runs) found.push_back({name, kernels});
    };
    add("baseline", &baseline_kernels, true);
#ifdef __x86_64__
    add("avx2", &avx2_kernels, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
    add("avx512", &avx512_kernels,
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512dq"));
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

const InstructionSet& selected_set() { return *selected().load()->kernels; }

}  // namespace tfr

const char* tfr_cpu_select_isa(const char* name) {
  for (const tfr::Build& build : tfr::supported()) {
    if (std::strcmp(build.name, name) != 0) continue;
    tfr::selected() = &build;
    return nullptr;
  }
  return "this machine or this build lacks that instruction set";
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
