// The caller's thread pool, as both C interfaces take it.
#pragma once

#include <stdint.h>

// `count` includes the calling thread.
struct TfrThreads {
  int32_t count;
  void* pool;
  void (*schedule)(void* pool, void (*work)(void*), void* argument);
};
