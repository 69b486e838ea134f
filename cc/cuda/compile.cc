// Compiles one variant of a kernel with NVRTC.
//
// `choose` picks an NVRTC library and a target architecture. `source_of` writes a short source that
// defines the variant's constants and includes device/kernels.h. `image_of` looks for the compiled
// code in the disk cache, and compiles it on a miss.

#include "cc/cuda/compile.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "cc/cuda/library.h"

namespace tfr::cuda {
namespace {

template <class... Parameters>
using Function = Library::Function<int, Parameters...>;
using Texts = const char* const*;

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

struct Nvrtc {
  std::string path;
  Library library{path};
  Function<int*, int*> get_version{library, "nvrtcVersion"};
  Function<int*> count_architectures{library, "nvrtcGetNumSupportedArchs"};
  Function<int*> get_architectures{library, "nvrtcGetSupportedArchs"};
  Function<void**, const char*, const char*, int, Texts, Texts> create{library,
                                                                       "nvrtcCreateProgram"};
  Function<void*, int, Texts> compile{library, "nvrtcCompileProgram"};
  Function<void**> destroy{library, "nvrtcDestroyProgram"};
  Function<void*, size_t*> log_size{library, "nvrtcGetProgramLogSize"},
      ptx_size{library, "nvrtcGetPTXSize"}, cubin_size{library, "nvrtcGetCUBINSize"};
  Function<void*, char*> get_log{library, "nvrtcGetProgramLog"}, get_ptx{library, "nvrtcGetPTX"},
      get_cubin{library, "nvrtcGetCUBIN"};
  int version;  // encoded as the driver's version is: 12080 for 12.8
  std::vector<int> architectures;

  explicit Nvrtc(const std::string& path) : path(path) {
    int major = 0, minor = 0, count = 0;
    get_version.call(&major, &minor);
    version = 1000 * major + 10 * minor;
    count_architectures.call(&count);
    architectures.resize(count);
    get_architectures.call(architectures.data());
    // Preload libnvrtc-builtins from NVRTC's own folder. NVRTC opens that library by its bare name,
    // and the folder in which pip installs it is on no search path.
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    dlopen((folder + "libnvrtc-builtins.so." + version_text(version)).c_str(), RTLD_NOW);
  }
};

struct Choice {
  std::shared_ptr<const Nvrtc> nvrtc;
  int architecture;
  bool machine_code;

  std::string code_name() const {
    return (machine_code ? "sm_" : "compute_") + std::to_string(architecture);
  }
};

std::mutex offering;
std::vector<std::string>& offered() {
  static auto& paths = *new std::vector<std::string>;
  return paths;
}

std::vector<std::string> candidates() {
  if (const char* only = std::getenv("TF_RESAMPLER_NVRTC"); only && *only) return {only};
  const std::lock_guard<std::mutex> lock(offering);
  std::vector<std::string> paths = offered();
  for (const std::string folder : {"", "/usr/local/cuda/lib64/"}) {
    for (const char* name : {"libnvrtc.so.12", "libnvrtc.so.13"}) paths.push_back(folder + name);
  }
  return paths;
}

// Picks the NVRTC library and the kind of code that suit a GPU best. Machine code runs on later
// GPUs of its generation, under any driver of its toolkit's major version or later. PTX runs on
// every later GPU, but needs a driver as new as its toolkit.
Choice choose(Target target) {
  const char* forced = std::getenv("CUDA_FORCE_PTX_JIT");
  const bool only_ptx = forced && std::atoi(forced) == 1;
  Choice best{};
  int best_merit = -1;
  std::string rejected;
  for (const std::string& path : candidates()) {
    Choice choice{};
    try {
      choice.nvrtc = std::make_shared<Nvrtc>(path);
    } catch (const std::runtime_error& error) {
      if (rejected.empty()) rejected = error.what();
      continue;
    }
    for (const int known : choice.nvrtc->architectures) {
      // Code for a generation's first architecture, such as sm_80, runs on the whole generation.
      // Code for a later architecture may not.
      const bool runs =
          known == target.architecture || (known < target.architecture && known % 10 == 0);
      if (runs) choice.architecture = std::max(choice.architecture, known);
    }
    if (choice.architecture < 60) {
      rejected = path + " cannot compile the kernels for sm_" + std::to_string(target.architecture);
      continue;
    }
    choice.machine_code = !only_ptx && choice.architecture / 10 == target.architecture / 10;
    const int version = choice.nvrtc->version;
    const bool served =
        choice.machine_code ? version / 1000 <= target.driver / 1000 : version <= target.driver;
    const int merit = served ? 1 + choice.machine_code : 0;
    if (merit > best_merit) best = choice, best_merit = merit;
    if (merit == 2) break;
  }
  if (best.nvrtc) return best;
  throw std::runtime_error("no NVRTC serves this GPU (" + rejected +
                           "); `pip install nvidia-cuda-nvrtc-cu12` brings one");
}

std::string list_of_words(std::string_view bytes, bool is_signed) {
  std::string list = bytes.empty() ? "0" : "";
  for (size_t i = 0; i < bytes.size(); i += 4) {
    uint32_t word = 0;
    bytes.copy(reinterpret_cast<char*>(&word), 4, i);
    list += (is_signed ? std::to_string(int32_t(word)) : std::to_string(word)) + ",";
  }
  return list;
}

std::string source_of(const Variant& variant) {
  const std::string kernel = std::string("tfr::cuda::") + variant.kernel +
                             (variant.constants.sums_in_double ? "<double, " : "<float, ") +
                             (variant.constants.wide_indices ? "uint64_t>" : "uint32_t>");
  return "#define TFR_CONSTANTS " + list_of_words(table_of(variant.constants), true) +
         "\n#define TFR_TABLE " + list_of_words(variant.table, false) +
         "\n#include \"cc/cuda/device/kernels.h\"\n"
         "extern \"C\" __global__ __launch_bounds__(tfr::cuda::kThreads) void " +
         entry_name(variant) + "(TFR_PARAMETER tfr::cuda::ArgumentOf<decltype(" + kernel +
         ")>::Type argument) {\n  " + kernel + "(argument);\n}\n";
}

std::string compile(const Choice& choice, const std::string& source,
                    const std::vector<const char*>& options) {
  const Nvrtc& nvrtc = *choice.nvrtc;
  std::vector<const char*> names, texts;
  for (const Header& header : device_headers())
    names.push_back(header.name), texts.push_back(header.text);
  void* program = nullptr;
  int status = nvrtc.create.call(&program, source.c_str(), "kernel.cu", int(names.size()),
                                 texts.data(), names.data());
  if (!status) status = nvrtc.compile.call(program, int(options.size()), options.data());
  const auto read = [&](const auto& get_size, const auto& get) {
    size_t size = 0;
    get_size.call(program, &size);
    std::string bytes(size, 0);
    if (size) get.call(program, bytes.data());
    return bytes;
  };
  const std::string result = status                ? read(nvrtc.log_size, nvrtc.get_log)
                             : choice.machine_code ? read(nvrtc.cubin_size, nvrtc.get_cubin)
                                                   : read(nvrtc.ptx_size, nvrtc.get_ptx);
  nvrtc.destroy.call(&program);
  if (!status) return result;
  const std::string cause = nvrtc.path + " failed with error " + std::to_string(status) + " for " +
                            choice.code_name() + ": " + result.c_str();
  constexpr int kOutOfMemory = 1;  // NVRTC_ERROR_OUT_OF_MEMORY
  if (status == kOutOfMemory) throw OutOfMemory(cause);
  throw std::runtime_error(cause);
}

}  // namespace

std::string image_of(const Variant& variant, Target target) {
  const Choice choice = choose(target);
  const std::string source = source_of(variant), architecture = "-arch=" + choice.code_name();
  const std::vector<const char*> options{architecture.c_str(), "-std=c++17", "-default-device"};
  std::string identity = std::to_string(choice.nvrtc->version) + source;
  for (const char* option : options) identity += option;
  for (const Header& header : device_headers()) identity += header.text;
  std::string image = read_cached(identity);
  if (image.empty()) write_cached(identity, image = compile(choice, source, options));
  return image;
}

std::string describe(Target target) {
  const Choice choice = choose(target);
  return "sm_" + std::to_string(target.architecture) + ", driver for CUDA " +
         version_text(target.driver) + ", compiled for " + choice.code_name() + " by NVRTC " +
         version_text(choice.nvrtc->version) + " (" + choice.nvrtc->path + ")";
}

}  // namespace tfr::cuda

void tfr_cuda_offer_nvrtc(const char* path) {
  const std::lock_guard<std::mutex> lock(tfr::cuda::offering);
  tfr::cuda::offered().push_back(path);
}
