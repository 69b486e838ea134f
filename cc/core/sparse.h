// Reads the sparse matrix of a TfrAxisProblem.
#pragma once

#include "cc/core/dtype.h"

namespace tfr {
inline namespace TFR_ISA {

// Calls f(column, weight) for each entry of a row that has a non-zero weight. Entries and columns
// that are out of range are skipped.
template <class A, class F>
TFR_INLINE void for_each_entry(const TfrAxisProblem& p, const TfrAxisBuffers& buffers, int64_t row,
                               F f) {
  const int64_t end = lesser<int64_t>(buffers.row_starts[row + 1], p.entries);
  for (int64_t entry = greater(buffers.row_starts[row], 0); entry < end; ++entry) {
    const int64_t column = buffers.columns[entry];
    const A weight = static_cast<const A*>(buffers.weights)[entry];
    if (weight != 0 && uint64_t(column) < uint64_t(p.columns)) f(column, weight);
  }
}

// Returns part of the gradient to one entry's weight, which is a dot product over [outer, inner].
// The part covers elements `first`, `first + step` and so on.
template <class A>
TFR_INLINE A entry_product(const TfrAxisProblem& p, const TfrAxisBuffers& buffers, int64_t entry,
                           int first, int step) {
  int64_t rows_started = 0;
  for (int64_t end = p.rows + 1; rows_started < end;) {
    const int64_t middle = (rows_started + end) / 2;
    buffers.row_starts[middle] <= entry ? rows_started = middle + 1 : end = middle;
  }
  const int64_t row = rows_started - 1, column = buffers.columns[entry];
  if (row < 0 || row == p.rows || uint64_t(column) >= uint64_t(p.columns) || p.inner == 0) return 0;
  const A* data = static_cast<const A*>(buffers.data) + column * p.inner;
  const A* upstream = static_cast<const A*>(buffers.grad_output) + row * p.inner;
  const int64_t line_step = step / p.inner, inner_step = step % p.inner;
  A sum = 0;
  for (int64_t line = first / p.inner, i = first % p.inner; line < p.outer; line += line_step) {
    sum += guarded_product(data[line * p.columns * p.inner + i],
                           upstream[line * p.rows * p.inner + i]);
    if ((i += inner_step) >= p.inner) i -= p.inner, ++line;
  }
  return sum;
}

}  // namespace TFR_ISA
}  // namespace tfr
