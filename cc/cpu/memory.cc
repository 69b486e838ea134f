#include "cc/cpu/memory.h"

#include <sys/mman.h>

#include <memory>

namespace tfr {

void ask_for_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes < int64_t{2 * kHugePage}) return;
  const uintptr_t address = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t begin = (address + kHugePage - 1) & -kHugePage,
                  end = (address + bytes) & -kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

void* workspace() {
  struct alignas(64) Memory {
    char bytes[kWorkspaceBytes];
  };
  thread_local const std::unique_ptr<Memory> memory(new Memory);
  return memory.get();
}

}  // namespace tfr
