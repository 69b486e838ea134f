// Memory that the kernels take or touch beside their arguments.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <exception>

namespace tfr {

// The calling thread's scratch memory, aligned to a cache line. A caller's stack may be small.
constexpr size_t kWorkspaceBytes = 512 << 10;
void* workspace();

// A large result is often fresh from the system, and faulting it in 4 KiB at a time takes longer
// than computing it.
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
