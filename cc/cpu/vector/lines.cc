// The loops of the resizes and the prefilter.
//
// A pass along y or z is a weighted sum of whole lines, so its vectors hold adjacent elements. A
// pass along x has only a pixel's few channels side by side. So it transposes as many lines as a
// vector has lanes, and then becomes the same kind of sum, for any channel count and any scale.
#include "cc/cpu/lines.h"

#include <algorithm>

#include "cc/core/resize.h"
#include "cc/cpu/vector/stages.h"
#include "cc/cpu/vector/transpose.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

template <class A>
struct Row {
  const int32_t* columns;
  const A* weights;
  int count;
};

// Sums kVectors vectors of N elements, and writes them to `output`.
template <int N, int kVectors, bool kReadsPart, class A, class In, class Out>
TFR_INLINE void combine_vectors(Row<A> row, const In* input, int64_t stride, Part part,
                                Out* output) {
  Vec<A, N> sum[kVectors] = {};
  for (int k = 0; k < row.count; ++k) {
    const In* line = input + row.columns[k] * stride;
    const Vec<A, N> weight = row.weights[k] - Vec<A, N>{};
    unroll<kVectors>([&](auto v) {
      const Vec<A, N> values = load_as<A, N>(line + v * N);
      sum[v] += (kReadsPart ? part_of(values, part) : values) * weight;
    });
  }
  if constexpr (N == 1) {
    *output = narrow<Out>(sum[0]);
  } else {
    store_all_as<kVectors>(output, sum);
  }
}

template <class In, class Out, bool kReadsPart, class A>
__attribute__((flatten)) void combine_row(Row<A> row, const Lines& lines, int64_t length,
                                          uintptr_t destination) {
  constexpr int N = kLanes<A>;
  const In* const input = lines.at<In>(0);
  Out* const output = reinterpret_cast<Out*>(destination);
  const int64_t stride = lines.stride;
  const Part part = lines.part;
  const auto combine = [&](int64_t i, auto n, auto vectors) TFR_LAMBDA {
    combine_vectors<n, vectors, kReadsPart>(row, input + i, stride, part, output + i);
  };
  int64_t i = 0;
  if constexpr (kHasVectors<In, A> && kHasVectors<Out, A>) {
    for (; i + 4 * N <= length; i += 4 * N) combine(i, Count<N>{}, Count<4>{});
    // The last vector may overlap the one before.
    for (; length >= N && i < length; i += N) combine(lesser(i, length - N), Count<N>{}, Count<1>{});
  }
  for (; i < length; ++i) combine(i, Count<1>{}, Count<1>{});
}

template <class A>
auto row_combiner(const Lines& input, TfrDtype output) {
  if (input.part != Part::kWhole)
    return with_float_type(input.dtype, [](auto s) { return combine_row<decltype(s), A, true, A>; });
  if (output == kDtypeOf<A>)
    return with_type(input.dtype, [](auto s) { return combine_row<decltype(s), A, false, A>; });
  return with_type(output, [](auto s) { return combine_row<A, decltype(s), false, A>; });
}

// A float that many terms are added to loses digits, so their partial sums are added in double.
TFR_RARE void combine_long_row(Row<float> row, const Lines& input, int64_t length,
                               const Lines& output) {
  constexpr int64_t kLength = 1024;
  const auto combine = row_combiner<float>(input, kTfrFloat32);
  for (int64_t first = 0; first < length; first += kLength) {
    const int64_t count = lesser(kLength, length - first);
    double totals[kLength];
    float sums[kLength];
    std::fill_n(totals, count, 0);
    for (int k = 0; k < row.count; k += kMostTerms) {
      combine({row.columns + k, row.weights + k, lesser(kMostTerms, row.count - k)},
              input.from(0, first), count, reinterpret_cast<uintptr_t>(sums));
      for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
    }
    std::copy_n(totals, count, sums);
    narrow_array(sums, count, output.at<char>(0), output.dtype, first);
  }
}

template <class A>
void combine_lines(const SparseRows<A>& matrix, const Lines& input, int64_t length,
                   const Lines& output) {
  const auto combine = row_combiner<A>(input, output.dtype);
  const int64_t step = output.stride * bytes_of(output.dtype);
  const A one = 1;
  for (int32_t r = 0; r < matrix.count; ++r) {
    Row<A> row{&r, &one, 1};
    if (matrix.starts) {
      const int32_t start = matrix.starts[r];
      row = {matrix.columns + start, matrix.weights + start, matrix.starts[r + 1] - start};
    }
    if constexpr (sizeof(A) == 4) {
      if (row.count > kMostTerms) {
        combine_long_row(row, input, length, output.from(r));
        continue;
      }
    }
    combine(row, input, length, output.address + r * step);
  }
}

// Lane k of vector i holds element i of line k. Beyond `count` lines, the lanes repeat the last.
template <bool kToVectors, class A>
__attribute__((flatten)) void transpose_lines(const Lines& lines, int64_t count, int64_t length,
                                              Vec<A>* vectors) {
  constexpr int N = kLanes<A>;
  A* line[N];
  unroll<N>([&](auto k) { line[k] = lines.at<A>(lesser<int64_t>(k, count - 1)); });
  for (int64_t i = 0; length < N && i < length; ++i) {
    for (int k = 0; k < N; ++k) kToVectors ? vectors[i][k] = line[k][i] : line[k][i] = vectors[i][k];
  }
  for (int64_t next = 0; length >= N && next < length; next += N) {
    const int64_t i = lesser(next, length - N);  // the last square may overlap the one before
    Vec<A> square[N];
    unroll<N>([&](auto k) { square[k] = kToVectors ? load<N>(line[k] + i) : vectors[i + k]; });
    transpose(square);
    unroll<N>([&](auto k) {
      kToVectors ? void(vectors[i + k] = square[k]) : store(line[k] + i, square[k]);
    });
  }
}

// Does kChannels of the channels of transposed lines.
template <int kChannels, class A>
__attribute__((flatten)) void resize_transposed(const SparseRows<A> matrix, int64_t channels,
                                                const Vec<A>* input, Vec<A>* __restrict output) {
  for (int64_t r = 0; r < matrix.count; ++r, output += channels) {
    const int32_t start = matrix.starts[r];
    const Row<A> row{matrix.columns + start, matrix.weights + start, matrix.starts[r + 1] - start};
    combine_vectors<kLanes<A>, kChannels, false>(row, reinterpret_cast<const A*>(input),
                                                 channels * kLanes<A>, Part::kWhole,
                                                 reinterpret_cast<A*>(output));
  }
}

template <class A>
void resize_lines(const SparseRows<A>& matrix, int64_t first_column, int64_t pixels, int channels,
                  const Lines& input, int64_t count, const Lines& output) {
  static_assert(2 * kMostTileElements * sizeof(Vec<A>) <= kWorkspaceBytes);
  Vec<A>* const before = static_cast<Vec<A>*>(workspace());
  Vec<A>* const after = before + pixels * channels;
  for (int64_t line = 0; line < count; line += kLanes<A>) {
    transpose_lines<true, A>(input.from(line), count - line, pixels * channels, before);
    for (int c = 0; c < channels; c += 4) {
      const int left = channels - c;
      (left == 1   ? resize_transposed<1, A>
       : left == 2 ? resize_transposed<2, A>
       : left == 3 ? resize_transposed<3, A>
                   : resize_transposed<4, A>)(matrix, channels,
                                              before + (c - first_column * channels), after + c);
    }
    transpose_lines<false, A>(output.from(line), count - line, matrix.count * channels, after);
  }
}

void shuffle_bytes(const ByteShuffle* shuffles, int64_t count, const char* input, char* output) {
  for (const ByteShuffle* s = shuffles; s < shuffles + count; ++s)
    store(output + s->destination, choose_bytes(load<16>(input + s->source), load<16>(s->choice)));
}

}  // namespace

template <class A>
LineKernels<A> line_kernels() {
  return {combine_lines<A>, resize_lines<A>, means_of_the_rest<A>, shuffle_bytes};
}

template LineKernels<float> line_kernels();
template LineKernels<double> line_kernels();

}  // namespace TFR_ISA
}  // namespace tfr
