// The inner loops of the resizes, the prefilter and the sparse product.
//
// A pass along y or z is a weighted sum of whole lines, so its vectors hold adjacent elements.
// Along x, only a pixel's few channels are adjacent. So that pass first transposes as many lines as
// a vector has lanes, and is then a weighted sum of vectors too, for any channel count and scale.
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

template <class A>
TFR_INLINE Row<A> row_of(const SparseRows<A>& matrix, int64_t r) {
  const int32_t start = matrix.starts[r];
  return {matrix.columns + start, matrix.weights + start, matrix.starts[r + 1] - start};
}

// Applies `row` to kVectors vectors of N elements. kTaps is the row's length, or 0 for any length.
template <int N, int kVectors, int kTaps, bool kReadsPart, class A, class In, class Out>
TFR_INLINE void combine_vectors(Row<A> row, const In* input, int64_t stride, Part part,
                                Out* output) {
  Vec<A, N> sum[kVectors];
  unroll<kVectors>([&](auto v) { sum[v] = kTaps ? -Vec<A, N>{} : Vec<A, N>{}; });
  const auto add = [&](int k) TFR_LAMBDA {
    const In* line = input + row.columns[k] * stride;
    const Vec<A, N> weight = row.weights[k] - Vec<A, N>{};
    unroll<kVectors>([&](auto v) {
      const Vec<A, N> values = load_as<A, N>(line + v * N);
      sum[v] += (kReadsPart ? part_of(values, part) : values) * weight;
    });
  };
  unroll<kTaps>(add);
  for (int k = 0; !kTaps && k < row.count; ++k) add(k);
  if constexpr (N == 1) {
    *output = narrow<Out>(sum[0]);
  } else {
    store_all_as<kVectors>(output, sum);
  }
}

template <bool kUnrolled, class F>
TFR_INLINE void with_usual_taps(int count, F f) {
  if constexpr (kUnrolled) {
    if (count == 2) return f(Count<2>{});
    if (count == 4) return f(Count<4>{});
  }
  f(Count<0>{});
}

template <class In, class Out, bool kReadsPart, class A>
__attribute__((flatten)) void combine_rows(const SparseRows<A> matrix, const Lines lines,
                                           int64_t length, const Lines results) {
  constexpr int N = kHasVectors<In, A> && kHasVectors<Out, A> ? kLanes<A> : 1;
  const In* const input = lines.at<In>(0);
  for (int64_t r = 0; r < matrix.count; ++r) {
    const Row<A> row = row_of(matrix, r);
    Out* const output = results.at<Out>(r);
    if (length < N || N == 1) {
      for (int64_t i = 0; i < length; ++i)
        combine_vectors<1, 1, 0, kReadsPart>(row, input + i, lines.stride, lines.part, output + i);
    } else if constexpr (N > 1) {
      with_usual_taps<kUnrolls<A> && !kReadsPart>(row.count, [&](auto taps) TFR_LAMBDA {
        // The row is copied to local arrays, which no store can alias, so it stays in registers.
        int32_t columns[taps + 1];
        A weights[taps + 1];
        unroll<taps>([&](auto k) { columns[k] = row.columns[k], weights[k] = row.weights[k]; });
        const auto combine = [&](int64_t i, auto vectors) TFR_LAMBDA {
          combine_vectors<N, vectors, taps, kReadsPart>(taps ? Row<A>{columns, weights, taps} : row,
                                                        input + i, lines.stride, lines.part,
                                                        output + i);
        };
        int64_t i = 0;
        for (; i + 4 * N <= length; i += 4 * N) combine(i, Count<4>{});
        // The last vector may overlap the one before.
        for (; i < length; i += N) combine(lesser(i, length - N), Count<1>{});
      });
    }
  }
}

template <class A>
auto row_combiner(const Lines& input, TfrDtype output) {
  if (input.part != Part::kWhole)
    return with_float_type(input.dtype,
                           [](auto s) { return combine_rows<decltype(s), A, true, A>; });
  if (output == kDtypeOf<A>)
    return with_type(input.dtype, [](auto s) { return combine_rows<decltype(s), A, false, A>; });
  return with_type(output, [](auto s) { return combine_rows<A, decltype(s), false, A>; });
}

// A float loses digits over many terms, so a long row's partial sums are added in double.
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
      const int32_t ends[] = {k, lesser(k + kMostTerms, row.count)};
      combine({1, ends, row.columns, row.weights}, input.from(0, first), count,
              {sums, kTfrFloat32, 0});
      for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
    }
    std::copy_n(totals, count, sums);
    narrow_array(sums, count, output.at<char>(0), output.dtype, first);
  }
}

template <class A>
void combine_lines(const SparseRows<A>& matrix, const Lines& input, int64_t length,
                   const Lines& output) {
  if constexpr (sizeof(A) == 4) {
    if (matrix.longest_row > kMostTerms) {
      for (int64_t r = 0; r < matrix.count; ++r)
        combine_long_row(row_of(matrix, r), input, length, output.from(r));
      return;
    }
  }
  row_combiner<A>(input, output.dtype)(matrix, input, length, output);
}

// Puts element i of line k in lane k of vector i. Lanes beyond `count` repeat the last line.
template <class S, bool kReadsPart, class A>
__attribute__((flatten)) void read_transposed(const Lines& lines, int64_t count, int64_t length,
                                              Vec<A>* vectors) {
  constexpr int N = kLanes<A>;
  const S* line[N];
  unroll<N>([&](auto k) { line[k] = lines.at<S>(lesser<int64_t>(k, count - 1)); });
  const Part part = kReadsPart ? lines.part : Part::kWhole;
  if (!kHasVectors<S, A> || length < N) {
    for (int64_t i = 0; i < length; ++i) {
      for (int k = 0; k < N; ++k) vectors[i][k] = part_of(widen<A>(line[k][i]), part);
    }
  } else if constexpr (kHasVectors<S, A>) {
    for (int64_t next = 0; next < length; next += N) {
      const int64_t i = lesser(next, length - N);  // The last square may overlap the one before.
      Vec<A> square[N];
      unroll<N>([&](auto k) { square[k] = part_of(load_as<A, N>(line[k] + i), part); });
      transpose(square);
      unroll<N>([&](auto k) { vectors[i + k] = square[k]; });
    }
  }
}

template <class S, class A>
__attribute__((flatten)) void write_transposed(const Lines& lines, int64_t count, int64_t length,
                                               const Vec<A>* vectors) {
  constexpr int N = kLanes<A>;
  S* line[N];
  unroll<N>([&](auto k) { line[k] = lines.at<S>(lesser<int64_t>(k, count - 1)); });
  if (!kHasVectors<S, A> || length < N) {
    for (int64_t i = 0; i < length; ++i) {
      for (int k = 0; k < N; ++k) line[k][i] = narrow<S>(vectors[i][k]);
    }
  } else if constexpr (kHasVectors<S, A>) {
    for (int64_t next = 0; next < length; next += N) {
      const int64_t i = lesser(next, length - N);
      Vec<A> square[N];
      unroll<N>([&](auto k) { square[k] = vectors[i + k]; });
      transpose(square);
      unroll<N>([&](auto k) { store_as(line[k] + i, square[k]); });
    }
  }
}

// Resizes kChannels channels of transposed lines. kAll means that a pixel has no other channels.
template <int kChannels, bool kAll, class A>
__attribute__((flatten)) void resize_transposed(const SparseRows<A> matrix, int64_t channels,
                                                const Vec<A>* input, Vec<A>* __restrict output) {
  channels = kAll ? kChannels : channels;
  for (int64_t r = 0; r < matrix.count; ++r, output += channels) {
    const Row<A> row = row_of(matrix, r);
    with_usual_taps<kAll && kUnrolls<A>>(row.count, [&](auto taps) TFR_LAMBDA {
      combine_vectors<kLanes<A>, kChannels, taps, false>(row, reinterpret_cast<const A*>(input),
                                                         channels * kLanes<A>, Part::kWhole,
                                                         reinterpret_cast<A*>(output));
    });
  }
}

template <class A>
void resize_lines(const SparseRows<A>& matrix, const Tile* tiles, int64_t tile_count, int channels,
                  const Lines& input, int64_t count, const Lines& output) {
  static_assert(2 * kMostTileElements * sizeof(Vec<A>) <= kWorkspaceBytes);
  const auto read =
      input.part == Part::kWhole
          ? with_type(input.dtype, [](auto s) { return read_transposed<decltype(s), false, A>; })
          : with_float_type(input.dtype,
                            [](auto s) { return read_transposed<decltype(s), true, A>; });
  const auto write =
      with_type(output.dtype, [](auto s) { return write_transposed<decltype(s), A>; });
  auto resize = resize_transposed<kNarrow, false, A>;
  unroll<kNarrow>([&](auto c) {
    if (channels == c + 1) resize = resize_transposed<c + 1, true, A>;
  });
  Vec<A>* const before = static_cast<Vec<A>*>(workspace());
  for (int64_t line = 0; line < count; line += kLanes<A>) {
    for (const Tile* tile = tiles; tile < tiles + tile_count; ++tile) {
      Vec<A>* const after = before + tile->columns * channels;
      read(input.from(line, tile->first_column * channels), count - line, tile->columns * channels,
           before);
      for (int next = 0; next < channels; next += kNarrow) {
        const int c = greater(lesser(next, channels - kNarrow), 0);  // The last group may overlap.
        resize(matrix.part(*tile), channels, before + (c - tile->first_column * channels),
               after + c);
      }
      write(output.from(line, tile->first_row * channels), count - line, tile->rows * channels,
            after);
    }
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
