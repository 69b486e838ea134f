// The fuzzer. It runs the kernels on random shapes, options and extreme values, under each
// instruction set and on the GPU. It compares the results with references that carry bounds on
// rounding error.
//
//   fuzz [rounds [seed [gpu]]]
//
// Round k uses the seed `seed` + k, so `fuzz 1 S` repeats a failure of seed S. With `gpu`, the
// program fails if it cannot check CUDA.
#include "cc/check/fuzz.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

namespace tfr {
namespace {

// AddressSanitizer checks both ends of every array itself, so it needs no guard pages.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kHasGuardPages = false;
#else
constexpr bool kHasGuardPages = true;
#endif

const size_t kPage = sysconf(_SC_PAGESIZE);

void report_crash(int) {
  fail("a kernel crashed, probably by reading or writing outside an array");
}

}  // namespace

// Allocates an array between two inaccessible guard pages. The array seldom fills whole pages, so
// only one of its ends can touch a guard page. Two seeds in three guard the array's end, and the
// third guards its start.
void* allocate_guarded(size_t bytes) {
  if (!kHasGuardPages) return operator new(bytes);
  const size_t usable = divide_up(bytes, kPage) * kPage;
  void* pages = mmap(nullptr, usable + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* first = static_cast<char*>(pages) + kPage;
  if (pages == MAP_FAILED || mprotect(first, usable, PROT_READ | PROT_WRITE))
    throw std::bad_alloc();
  return current_seed % 3 ? first + usable - bytes : first;
}

void free_guarded(void* array, size_t bytes) {
  if (!kHasGuardPages) return operator delete(array);
  munmap(reinterpret_cast<void*>((reinterpret_cast<uintptr_t>(array) / kPage - 1) * kPage),
         (divide_up(bytes, kPage) + 2) * kPage);
}

void fail(const std::string& what) {
  std::printf("seed %d: %s\n  on %s, in %s\n", current_seed, what.c_str(), current_device,
              current_case.c_str());
  std::fflush(stdout);
  std::_Exit(1);
}

}  // namespace tfr

int main(int count, char** arguments) {
  using namespace tfr;
  const int rounds = count > 1 ? std::atoi(arguments[1]) : 300,
            seed = count > 2 ? std::atoi(arguments[2]) : 0;
  if (count > 3 && !checks_cuda()) fail(tfr_cuda_obstacle(0));
  if (kHasGuardPages) signal(SIGSEGV, report_crash);
  for (int round = 0; round < rounds; ++round) {
    if (round % 500 == 0) std::printf("round %d of %d\n", round, rounds), std::fflush(stdout);
    current_seed = seed + round;
    // Reseed before each check, so that changing one check does not change the other checks' cases.
    const auto run_every = [](int period, void (*check)()) {
      generator.seed(current_seed);
      if (current_seed % period == 0) check();
    };
    run_every(1, check_sampler);
    run_every(1, check_everyday_sampler);
    run_every(1, check_sums);
    run_every(1, check_resize);
    run_every(4, check_prefilter);
    run_every(8, check_axis);
  }
  const std::string sets = tfr_cpu_supported_isas();
  const int32_t routes = tfr_cpu_take_routes(), absent = sets == "baseline" ? kTfrUnrolled : 0;
  if (rounds >= 150 && (routes | absent) != 2 * kTfrStretched - 1)
    fail("some route was never taken; those taken were " + std::to_string(routes));
  std::printf("%d rounds agree: %s%s\n", rounds, sets.c_str(), checks_cuda() ? " cuda" : "");
}
