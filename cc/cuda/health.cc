// Keeps a record of which GPUs can run the kernels. On first use, each GPU solves a small problem,
// and must match the CPU exactly. An "obstacle" is the reason why a GPU cannot be used.

#include "cc/cuda/health.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

namespace tfr::cuda {
namespace {

// Throws unless the GPU and the CPU agree on a small problem. The problem uses the commonest
// variants, so that compiling them is seldom wasted. Its points lie inside the image, on pixel
// centres, across the border and outside.
void compare_with_cpu(Stream& stream) {
  constexpr int kSide = 8, kChannels = 3, kPoints = 600;
  using Image = float[kSide * kSide * kChannels];
  using Warp = float[kPoints * 2];
  using Samples = float[kPoints * kChannels];
  struct Arrays {
    Image data, grad_data;
    Warp warp, grad_warp;
    Samples output, grad_output;
  };
  const auto expected = std::make_unique<Arrays>(), found = std::make_unique<Arrays>();
  for (int i = 0; i < kSide * kSide * kChannels; ++i) expected->data[i] = 1 + i * 37 % 101;
  for (int i = 0; i < kPoints * 2; ++i) expected->warp[i] = i * 29 % 83 / 8.f - 1.5f;
  for (int i = 0; i < kPoints * kChannels; ++i) expected->grad_output[i] = i * 5 % 7 - 3;

  TfrProblem p{};
  p.rank = 2, p.dtype = p.warp_dtype = kTfrFloat32;
  p.interpolation = kTfrLinear, p.batch = p.images = p.warps = 1, p.channels = kChannels;
  p.size[0] = p.size[1] = kSide, p.size[2] = p.grid[1] = p.grid[2] = 1;
  p.points = p.grid[0] = kPoints;
  const auto buffers_in = [](Arrays* arrays) {
    TfrBuffers buffers{};
    buffers.data = arrays->data, buffers.warp = arrays->warp, buffers.output = arrays->output;
    buffers.grad_data = arrays->grad_data, buffers.grad_warp = arrays->grad_warp;
    buffers.grad_output = arrays->grad_output;
    return buffers;
  };

  const DeviceMemory memory(stream, sizeof(Arrays));
  const TfrBuffers on_gpu = buffers_in(reinterpret_cast<Arrays*>(memory.get())),
                   on_cpu = buffers_in(expected.get());
  stream.to_device(memory.get(), expected.get(), sizeof(Arrays));
  for (const int32_t results : {int32_t{kTfrOutput}, kTfrGradData | kTfrGradWarp}) {
    p.results = results;
    run_sampler(stream, p, on_gpu);
    // The problem is valid, so the CPU can fail only for lack of memory.
    if (tfr_cpu_run(&p, &on_cpu, nullptr)) throw OutOfMemory("on the host");
  }
  stream.to_host(found.get(), memory.get(), sizeof(Arrays));
  // The inputs make every product and sum exact in any order, so the results must be equal.
  const auto compare = [](const std::string& name, const auto& ours, const auto& theirs) {
    if (!std::equal(std::begin(ours), std::end(ours), theirs))
      throw std::runtime_error("in a small check, its " + name + " differs from the CPU's");
  };
  compare("result", found->output, expected->output);
  compare("gradient to the data", found->grad_data, expected->grad_data);
  compare("gradient to the warp", found->grad_warp, expected->grad_warp);
}

const char* switched_off() {
  const char* setting = std::getenv("TF_RESAMPLER_CUDA");
  return setting && setting == std::string_view("0") ? "TF_RESAMPLER_CUDA is 0" : nullptr;
}

// Whether one GPU has been checked, and why it cannot be used, if it cannot.
class Verdict {
 public:
  std::mutex checking;
  bool is_checked = false;

  const char* obstacle() const { return obstacle_; }

  // Records `cause` as the reason why the GPU cannot be used, and returns true. If a reason is
  // already recorded, keeps that one, so that pointers to its text stay valid, and returns false.
  bool add_obstacle(const std::string& cause) {
    const std::lock_guard<std::mutex> lock(writing_);
    if (obstacle_) return false;
    obstacle_ = (text_ = cause).c_str();
    return true;
  }

 private:
  std::mutex writing_;
  std::string text_;
  std::atomic<const char*> obstacle_{nullptr};
};

Verdict& verdict_on(int device) {
  // `verdicts` is never destroyed, because TensorFlow's threads may outlive the library's statics.
  static auto& verdicts = *new std::map<int, Verdict>;
  static std::mutex finding;
  const std::lock_guard<std::mutex> lock(finding);
  return verdicts[device];
}

std::atomic<int32_t> failed_gpus{0};

}  // namespace

void note_failed_kernel(int device, const std::string& cause) {
  if (verdict_on(device).add_obstacle(cause)) ++failed_gpus;
}

const char* obstacle_of(Stream& stream) {
  Verdict& verdict = verdict_on(stream.device());
  const std::lock_guard<std::mutex> lock(verdict.checking);
  if (!verdict.is_checked) {
    try {
      if (const char* cause = switched_off()) throw std::runtime_error(cause);
      compare_with_cpu(stream);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const std::runtime_error& error) {
      verdict.add_obstacle(error.what());
    }
    verdict.is_checked = true;
  }
  return verdict.obstacle();
}

}  // namespace tfr::cuda

int32_t tfr_cuda_failed_gpus() { return tfr::cuda::failed_gpus; }

const char* tfr_cuda_obstacle(int32_t device) {
  using namespace tfr::cuda;
  const char* obstacle = switched_off();
  if (obstacle) return obstacle;
  const char* failure = cause_of_failure([&] {
    try {
      const DeviceScope scope(device);
      Stream stream(nullptr);
      obstacle = obstacle_of(stream);
    } catch (const OutOfMemory&) {
      // Report no obstacle, because callers cache the answer and the lack of memory may be
      // temporary. Each op checks the GPU again before it runs.
    }
  });
  return failure ? failure : obstacle;
}

const char* tfr_cuda_describe(int32_t device) {
  using namespace tfr::cuda;
  thread_local std::string description;
  const char* failure = cause_of_failure([&] {
    const DeviceScope scope(device);
    description = Stream(nullptr).describe();
  });
  return failure ? failure : description.c_str();
}
