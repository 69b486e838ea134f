// A sparse matrix along one axis: the step that separable resizing repeats.
#pragma once

#include "cc/core/sparse.h"
#include "cc/cpu/vector/simd.h"

namespace tfr {
inline namespace TFR_ISA {

// kLines lines share each look-up of a column and a weight.
template <int kLines, class A>
__attribute__((flatten)) void multiply_lines(const TfrAxisProblem p, const TfrAxisBuffers buffers,
                                             int64_t line, int64_t first_row, int64_t rows) {
  const A* data = static_cast<const A*>(buffers.data) + line * p.columns * p.inner;
  A* output = static_cast<A*>(buffers.output) + line * p.rows * p.inner;
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    // Several vectors at a time, for the same reason.
    const auto piece = [&](int64_t first, auto n, auto vectors) TFR_LAMBDA {
      Vec<A, n> sum[kLines * vectors] = {};
      for_each_entry<A>(p, buffers, row, [&](int64_t column, A weight) {
        unroll<kLines * vectors>([&](auto k) {
          sum[k] += load<n>(data + (k / vectors * p.columns + column) * p.inner + first +
                            k % vectors * n) *
                    weight;
        });
      });
      unroll<kLines * vectors>([&](auto k) {
        store(output + (k / vectors * p.rows + row) * p.inner + first + k % vectors * n, sum[k]);
      });
    };
    constexpr int N = kLanes<A>;
    // Three channels go as four, where the spare one is in bounds and will be overwritten.
    if (p.inner == 3 && row + 1 < first_row + rows && line + kLines < p.outer) {
      piece(0, Count<4>{}, Count<1>{});
      continue;
    }
    int64_t done = 0;
    if constexpr (kLines == 1) {
      for (; done + 8 * N <= p.inner; done += 8 * N) piece(done, Count<N>{}, Count<8>{});
      for (; done + 4 * N <= p.inner; done += 4 * N) piece(done, Count<N>{}, Count<4>{});
    }
    for_each_piece<N>(p.inner - done,
                      [&](int64_t first, auto n) { piece(done + first, n, Count<1>{}); });
  }
}

template <class A>
void multiply_axis(const TfrAxisProblem& p, const TfrAxisBuffers& buffers, int64_t first_line,
                   int64_t lines, int64_t first_row, int64_t rows) {
  int64_t line = first_line;
  for (; p.inner < 64 && line + 8 <= first_line + lines; line += 8) {
    multiply_lines<8, A>(p, buffers, line, first_row, rows);
  }
  for (; line < first_line + lines; ++line) multiply_lines<1, A>(p, buffers, line, first_row, rows);
}

}  // namespace TFR_ISA
}  // namespace tfr
