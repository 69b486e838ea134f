// The weights that resize part of one axis, as a sparse matrix.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "cc/core/resize.h"
#include "cc/cpu/lines.h"

namespace tfr {

// Row r holds the weights of output `first_output + r`. A column is the index of an input pixel.
template <class A>
class AxisTable {
 public:
  int64_t first_output;
  int64_t longest_row = 0;
  std::vector<int32_t> starts{0}, columns;
  std::vector<A> weights;

  // `divisors` is empty, or holds the number that normalises each row of the forward pass.
  AxisTable(const AxisWeights<A>& axis, Interval outputs, bool transposed,
            const std::vector<A>& divisors)
      : first_output(outputs.first) {
    const Interval forward = transposed ? axis.readers(outputs) : outputs;
    std::vector<int32_t> owners;
    const size_t likely_entries = 4 * (outputs.last - outputs.first + 1);
    columns.reserve(likely_entries), weights.reserve(likely_entries);
    for (int64_t i = forward.first; i <= forward.last; ++i) {
      add_row(axis, i, transposed ? outputs : Interval{0, INT32_MAX}, divisors);
      if (columns.size() > INT32_MAX) throw std::bad_alloc();
      transposed ? owners.resize(columns.size(), int32_t(i))
                 : starts.push_back(int32_t(columns.size()));
    }
    if (transposed) transpose(owners, outputs);
    for (int64_t r = 0; r < rows(); ++r)
      longest_row = std::max<int64_t>(longest_row, starts[r + 1] - starts[r]);
  }

  int64_t rows() const { return int64_t(starts.size()) - 1; }

  SparseRows<A> matrix() const {
    return {rows(), starts.data(), columns.data(), weights.data(), longest_row};
  }
  SparseRows<A> rows_of(const Tile& tile) const { return matrix().part(tile); }

  // Cuts the table into tiles of up to `most_rows` by `most_columns`. A lone row may be wider.
  std::vector<Tile> tiles(int64_t most_rows, int64_t most_columns) const {
    std::vector<Tile> found;
    for (int64_t r = 0; r < rows();) {
      const int64_t first = r;
      Interval read{INT32_MAX, -1};
      for (; r < rows() && r - first < most_rows; ++r) {
        if (starts[r] == starts[r + 1]) continue;
        const Interval wider{std::min<int64_t>(read.first, columns[starts[r]]),
                             std::max<int64_t>(read.last, columns[starts[r + 1] - 1])};
        if (r > first && wider.last - wider.first >= most_columns) break;
        read = wider;
      }
      if (read.last < 0) read.first = read.last = columns.empty() ? 0 : columns[0];
      found.push_back({first, r - first, read.first, read.last - read.first + 1});
    }
    return found;
  }

  Tile whole() const { return tiles(INT64_MAX, INT64_MAX)[0]; }

 private:
  // Appends the weights that row `i` of the forward pass gives to the pixels that are `kept`.
  void add_row(const AxisWeights<A>& axis, int64_t i, Interval kept,
               const std::vector<A>& divisors) {
    const auto row = axis.row(i);
    Interval pixels = row;
    if (!divisors.empty())
      pixels = {std::max(row.first, kept.first), std::min(row.last, kept.last)};
    const size_t start = columns.size();
    double total = 0;
    for (int64_t pixel = pixels.first; pixel <= pixels.last; ++pixel) {
      const A weight = axis.weight(row, pixel);
      total += weight;
      if (weight != 0 && pixel >= kept.first && pixel <= kept.last)
        columns.push_back(int32_t(pixel)), weights.push_back(weight);
    }
    const A divisor = divisors.empty() ? axis.divisor(A(total)) : divisors[i];
    if (divisor == 0) columns.resize(start), weights.resize(start);
    for (size_t k = start; k < weights.size(); ++k) weights[k] /= divisor;
  }

  // Transposes by a counting sort of the entries by column. `owners` holds each entry's row.
  void transpose(const std::vector<int32_t>& owners, Interval outputs) {
    starts.assign(outputs.last - outputs.first + 2, 0);
    for (const int32_t column : columns) ++starts[column - first_output];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<int32_t> sorted_columns(columns.size());
    std::vector<A> sorted_weights(columns.size());
    for (size_t k = columns.size(); k-- > 0;) {
      const int32_t place = --starts[columns[k] - first_output];
      sorted_columns[place] = owners[k], sorted_weights[place] = weights[k];
    }
    columns.swap(sorted_columns), weights.swap(sorted_weights);
  }
};

}  // namespace tfr
