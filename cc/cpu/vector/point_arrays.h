// Reads and writes a block's part of an array with one row per point, converting the dtype.
#pragma once

#include "cc/cpu/vector/block.h"

namespace tfr {
inline namespace TFR_ISA {

// Whether the range consists of whole cache lines, which stores that bypass the cache need.
TFR_INLINE bool fills_lines(const void* start, int64_t bytes) {
  return (reinterpret_cast<uintptr_t>(start) | bytes) % 64 == 0;
}

TFR_INLINE void copy_row(void* destination, const void* source, int bytes, bool past_cache) {
  for_each_piece<kLanes<uint8_t>>(bytes, [&](int first, auto n) {
    Vec<uint8_t, n> piece;
    memcpy(&piece, static_cast<const char*>(source) + first, sizeof piece);
    if (n == kLanes<uint8_t> && past_cache) {
      store(static_cast<uint8_t*>(destination) + first, piece, true);
    } else {
      memcpy(static_cast<char*>(destination) + first, &piece, sizeof piece);
    }
  });
}

template <class A>
void read_rows(Block<A>& b, const void* array, TfrDtype dtype, int width, A* destination) {
  if (!b.sorted) return widen_array(array, dtype, b.first * width, b.count * width, destination);
  const int bytes = width * bytes_of(dtype);
  const bool converts = bytes_of(dtype) != sizeof(A);
  char* rows = converts ? b.stored_rows : reinterpret_cast<char*>(destination);
  const char* element = static_cast<const char*>(array) + b.batch_first * bytes;
  for (int64_t i = 0, count = b.count; i < count; ++i)
    copy_row(rows + i * bytes, element + int64_t{b.sorted[i]} * bytes, bytes, false);
  if (converts) widen_array(rows, dtype, 0, b.count * width, destination);
}

// `first` is the index in `array` of the block's first point.
template <class A>
void write_rows(Block<A>& b, int64_t first, const A* source, void* array, TfrDtype dtype, int width,
                bool past_cache) {
  const int bytes = width * bytes_of(dtype);
  char* run = static_cast<char*>(array) + first * bytes;
  char* element = run - (b.first - b.batch_first) * bytes;
  past_cache &= b.sorted ? fills_lines(element, bytes) : fills_lines(run, b.count * bytes);
  if (!b.sorted && !past_cache) return narrow_array(source, b.count * width, run, dtype, 0);
  const char* rows = reinterpret_cast<const char*>(source);
  if (dtype != (sizeof(A) == 4 ? kTfrFloat32 : kTfrFloat64)) {
    narrow_array(source, b.count * width, b.stored_rows, dtype, 0);
    rows = b.stored_rows;
  }
  if (!b.sorted) return copy_row(run, rows, b.count * bytes, past_cache);
  for (int64_t i = 0, count = b.count; i < count; ++i)
    copy_row(element + int64_t{b.sorted[i]} * bytes, rows + i * bytes, bytes, past_cache);
}

}  // namespace TFR_ISA
}  // namespace tfr
