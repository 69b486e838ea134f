// The caller's thread pool, as the C interfaces receive it.
#pragma once

#include <stdint.h>

struct TfrThreads {
  int32_t count;  // includes the calling thread
  void* pool;
  void (*schedule)(void* pool, void (*work)(void*), void* argument);
};
