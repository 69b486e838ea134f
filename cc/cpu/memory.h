// Scratch memory, huge pages, and the handling of failed allocations.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <exception>

namespace tfr {

// Returns this thread's scratch memory, aligned to a cache line. A caller's stack may be too small.
constexpr size_t kWorkspaceBytes = 512 << 10;
void* workspace();

// Huge pages help a large, fresh result, whose 4 KiB page faults would cost more than computing it.
void ask_for_huge_pages(void* memory, int64_t bytes);

template <class F>
const char* unless_out_of_memory(F f) {
  try {
    f();
    return nullptr;
  } catch (const std::exception&) {
    return "out of memory for scratch space";
  }
}

}  // namespace tfr
