// Resizes strip by strip, so that nothing but the result grows with the image.
//
// Each axis is cut into segments, whose weights are computed once, as a sparse matrix. A task takes
// a strip of rows through all three axes in buffers that stay in the cache. Along x a pixel is only
// a few elements long, which makes that pass the slow one: it runs where the rows are fewest.
#include "cc/core/resize.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "cc/cpu/parallel.h"
#include "cc/cpu/passes.h"
#include "cc/cpu/resize_labels.h"

namespace tfr {
namespace {

constexpr int64_t kSegmentElements = 1 << 15;
constexpr int64_t kLines = 8;  // which multiply_axis takes at a time

Interval overlap(Interval a, Interval b) {
  return {std::max(a.first, b.first), std::min(a.last, b.last)};
}

// The weights of outputs `first` on, without those that are zero. Columns count from `read.first`.
template <class A>
struct Table {
  int64_t first;
  Interval read{INT64_MAX, -1};
  std::vector<int32_t> starts, columns;
  std::vector<A> weights;
  bool has_long_rows = false;

  int64_t rows() const { return int64_t(starts.size()) - 1; }
  int64_t reads() const { return read.last - read.first + 1; }
  Runs<A> runs(int64_t row, int64_t stride) const {
    return {columns.data() + starts[row], weights.data() + starts[row],
            starts[row + 1] - starts[row], stride};
  }

  // The columns of some rows.
  Interval columns_of(int64_t begin, int64_t end) const {
    if (starts[begin] == starts[end]) return {0, -1};
    const auto [low, high] =
        std::minmax_element(&columns[0] + starts[begin], &columns[0] + starts[end]);
    return {*low, *high};
  }

  // `divisors` may hold those of all the forward pass's rows.
  Table(const AxisWeights<A>& axis, Interval outputs, bool transposed,
        const std::vector<A>& divisors)
      : first(outputs.first), starts{0} {
    const Interval forward = transposed ? axis.readers(outputs) : outputs;
    std::vector<int32_t> owners;
    for (int64_t i = forward.first; i <= forward.last; ++i) {
      add_row(axis, i, transposed ? outputs : Interval{0, INT32_MAX}, divisors);
      if (columns.size() > INT32_MAX) throw std::bad_alloc();
      transposed ? owners.resize(columns.size(), int32_t(i))
                 : starts.push_back(int32_t(columns.size()));
    }
    if (transposed) transpose(owners, outputs);
    for (const int64_t column : columns)
      read = {std::min(read.first, column), std::max(read.last, column)};
    if (columns.empty()) read = {0, 0};
    for (int32_t& column : columns) column -= int32_t(read.first);
    for (int64_t row = 0; row < rows(); ++row)
      has_long_rows |= sizeof(A) == 4 && starts[row + 1] - starts[row] > kMostTerms;
  }

 private:
  void add_row(const AxisWeights<A>& axis, int64_t i, Interval kept,
               const std::vector<A>& divisors) {
    const auto row = axis.row(i);
    const Interval pixels = divisors.empty() ? Interval(row) : overlap(row, kept);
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

  void transpose(const std::vector<int32_t>& owners, Interval outputs) {
    starts.assign(outputs.last - outputs.first + 2, 0);
    for (const int32_t column : columns) ++starts[column - first];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<int32_t> sorted_columns(columns.size());
    std::vector<A> sorted_weights(columns.size());
    for (size_t k = columns.size(); k-- > 0;) {
      const int32_t place = --starts[columns[k] - first];
      sorted_columns[place] = owners[k], sorted_weights[place] = weights[k];
    }
    columns.swap(sorted_columns), weights.swap(sorted_weights);
  }
};

// A table as BilinearRow takes it. It is empty if the table has another form.
struct Pairs {
  std::vector<int32_t> offset;
  std::vector<float> weight[2];
};

template <class A>
Pairs pairs_of(const Table<A>& x, int64_t channels) {
  Pairs pairs;
  if (channels == 2 || channels > 4 || x.rows() < BilinearRow::kLeastCount ||
      x.reads() * channels < 6 + channels || x.reads() > INT32_MAX / 4)
    return {};
  for (int64_t i = 0; i < x.rows(); ++i) {
    const Runs<A> r = x.runs(i, 0);
    if (r.count < 1 || r.count > 2 || r.index[r.count - 1] != r.index[0] + r.count - 1) return {};
    pairs.offset.push_back(int32_t(r.index[0] * channels));
    for (int k = 0; k < 2; ++k) pairs.weight[k].push_back(k < r.count ? float(r.weight[k]) : 0);
  }
  return pairs;
}

// Grows as needed, and is never cleared. Spare lanes read a little past its end.
template <class A>
class Buffer {
 public:
  A* with_room(int64_t elements) {
    if (elements > room_) lines_.reset(new Line[(room_ = elements) * sizeof(A) / sizeof(Line) + 2]);
    return reinterpret_cast<A*>(lines_.get());
  }

 private:
  struct alignas(64) Line {
    A items[64 / sizeof(A)];
  };
  std::unique_ptr<Line[]> lines_;
  int64_t room_ = -1;
};

template <class A>
class Resizer {
 public:
  Resizer(const TfrResizeProblem& problem, const TfrResizeBuffers& buffers, const TfrThreads* pool)
      : plan_(make_resize_plan<A>(problem)),
        buffers_(buffers),
        pool_(pool),
        copies_(copies_pixels(problem)),
        skips_nan_(problem.skips_nan),
        kernels_(selected_kernels<A>()) {
    if (plan_.rank == 1) {
      // Signals become the rows of one image, so that they share each look-up of a weight.
      const int64_t rows = plan_.batch <= kMaxAxisSize ? plan_.batch : 1;
      plan_.axis[1].from = plan_.axis[1].to = rows, plan_.batch /= rows;
    }
    for (int a = 0; a < 3; ++a) {
      const ResizeAxis& axis = plan_.axis[a];
      from_[a] = plan_.transposed ? axis.to : axis.from,
      to_[a] = plan_.transposed ? axis.from : axis.to;
      const double elements = double(std::max(from_[a], to_[a])) * (a == 0 ? plan_.channels : 1);
      const int64_t wanted = int64_t(std::min(ceil(elements / kSegmentElements), double(to_[a])));
      segment_[a] = divide_up(to_[a], wanted), segments_[a] = divide_up(to_[a], segment_[a]);
      if (plan_.transposed && segments_[a] > 1 && from_[a] < to_[a]) find_divisors(a);
    }
    // Writing is most of the work, and the last cache takes it faster than memory does.
    past_cache_ = double(plan_.batch) * plan_.channels * to_[0] * to_[1] * to_[2] * sizeof(A) >=
                  4 * kUncachedMegabytes << 20;
  }

  void run() const {
    const double pixels = double(to_[0]) * to_[1] * to_[2],
                 sources = double(from_[0]) * from_[1] * from_[2];
    const double work =
        plan_.batch * (plan_.channels + 2.0) * (2 * pixels + (plan_.stretches ? sources : 0));
    const int threads = useful_threads(pool_, work);
    ask_for_huge_pages(buffers_.output, int64_t(pixels) * plan_.batch * plan_.channels *
                                            (copies_ ? bytes_of(plan_.dtype) : sizeof(A)));
    const int64_t parts = segments_[0] * segments_[1] * segments_[2];
    const bool parts_suffice = parts >= 4 * threads;
    run_tasks(pool_, parts_suffice ? threads : 1, parts, [&](int64_t part) {
      Tables tables{table(0, part % segments_[0]), table(1, part / segments_[0] % segments_[1]),
                    table(2, part / segments_[0] / segments_[1])};
      if (plan_.dtype == kTfrUint8 && !copies_ && !x_goes_first())
        tables.pairs = pairs_of(tables.x, plan_.channels);
      const int64_t strip = strip_rows(tables), strips = divide_up(tables.y.rows(), strip);
      run_ranges(pool_, parts_suffice ? 1 : threads, plan_.batch * tables.z.rows() * strips,
                 [&](int64_t begin, int64_t end) {
                   Scratch scratch;
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t slice = task / strips, row = task % strips * strip;
                     const Strip s{slice / tables.z.rows(), slice % tables.z.rows(), row,
                                   std::min(row + strip, tables.y.rows())};
                     copies_      ? copy(tables, s)
                     : skips_nan_ ? filter_parts(tables, s, scratch)
                                  : filter(tables, s, Part::kWhole, in_result(tables, s), scratch);
                   }
                 });
    });
  }

 private:
  struct Tables {
    Table<A> x, y, z;
    Pairs pairs{};
  };
  struct Strip {
    int64_t batch, z, begin, end;  // the last three count from the tables' first rows
  };
  struct Scratch {
    Buffer<A> slice, lines, resized, parts;
    std::vector<int32_t> places;
  };
  // Rows of some dtype. Row 0 is the y table's column 0, and starts at the x table's.
  struct Plane {
    const char* rows;
    TfrDtype dtype;
    int64_t stride;
    Part part = Part::kWhole;  // that is to be read
  };
  // Where a strip's rows go.
  struct Target {
    A* first;
    int64_t stride;
    bool past_cache;
  };
  static constexpr TfrDtype kSumDtype = sizeof(A) == 4 ? kTfrFloat32 : kTfrFloat64;

  // One row of a shrink may span many segments of its transpose, and each would sum it again.
  void find_divisors(int a) {
    const AxisWeights<A> axis(plan_, a, buffers_.parameters);
    for (int64_t i = 0; i < from_[a]; ++i) {
      const auto row = axis.row(i);
      double total = 0;
      for (int64_t pixel = row.first; pixel <= row.last; ++pixel) total += axis.weight(row, pixel);
      divisors_[a].push_back(axis.divisor(A(total)));
    }
  }

  // Many runs are summed in parts, and those in double.
  void sum_runs(const void* array, TfrDtype dtype, Runs<A> runs, int64_t length, A* sums,
                Part part = Part::kWhole) const {
    const auto sum_few = [&] {
      part == Part::kWhole ? kernels_.sum_runs(array, dtype, runs, length, sums)
                           : kernels_.sum_part_of_runs(array, dtype, part, runs, length, sums);
    };
    if (runs.count <= kMostTerms) return sum_few();
    std::vector<double> totals(length);
    for (int64_t left = runs.count; left > 0; left -= kMostTerms) {
      runs.count = std::min<int64_t>(left, kMostTerms);
      sum_few();
      for (int64_t i = 0; i < length; ++i) totals[i] += sums[i];
      runs.index += runs.count, runs.weight += runs.count;
    }
    std::copy(totals.begin(), totals.end(), sums);
  }

  Table<A> table(int a, int64_t segment) const {
    const int64_t first = segment * segment_[a];
    return {AxisWeights<A>(plan_, a, buffers_.parameters),
            {first, std::min(first + segment_[a], to_[a]) - 1},
            plan_.transposed,
            divisors_[a]};
  }

  bool x_goes_first() const { return to_[1] > from_[1]; }

  // Where x goes first, strips overlap in the rows that they read, and so are taller.
  int64_t strip_rows(const Tables& t) const {
    if (!x_goes_first() || copies_) return t.y.rows() < 16 * kLines ? kLines : 2 * kLines;
    const int64_t lines = std::clamp<int64_t>(4 * kSegmentElements / (t.x.rows() * plan_.channels),
                                              kLines, 4 * kLines);
    return std::min<int64_t>(lines * to_[1] / from_[1], std::max<int64_t>(to_[1] / 4, 32));
  }

  const char* source(const Tables& t, const Strip& s, int64_t slice) const {
    const int64_t row = (s.batch * from_[2] + t.z.read.first + slice) * from_[1] + t.y.read.first;
    return static_cast<const char*>(buffers_.data) +
           (row * from_[0] + t.x.read.first) * plan_.channels * bytes_of(plan_.dtype);
  }

  int64_t first_output(const Tables& t, const Strip& s, int64_t y) const {
    return (((s.batch * to_[2] + t.z.first + s.z) * to_[1] + t.y.first + y) * to_[0] + t.x.first) *
           plan_.channels;
  }

  Target in_result(const Tables& t, const Strip& s) const {
    return {static_cast<A*>(buffers_.output) + first_output(t, s, s.begin), to_[0] * plan_.channels,
            past_cache_};
  }

  void copy(const Tables& t, const Strip& s) const {
    const int64_t element = bytes_of(plan_.dtype), pixel = plan_.channels * element,
                  count = t.x.rows();
    const char* slice = source(t, s, t.z.columns[s.z]);
    for (int64_t y = s.begin; y < s.end; ++y) {
      char* output = static_cast<char*>(buffers_.output) + first_output(t, s, y) * element;
      if (y > s.begin && t.y.columns[y] == t.y.columns[y - 1]) {
        memcpy(output, output - to_[0] * pixel, count * pixel);
        continue;
      }
      const auto move = [=, row = slice + t.y.columns[y] * from_[0] * pixel,
                         columns = t.x.columns.data()](auto bytes) {
        for (int64_t x = 0; x < count; ++x)
          memcpy(output + x * bytes, row + int64_t{columns[x]} * bytes, bytes);
      };
      with_constant<1, 2, 3, 4, 6, 8, 12, 16>(pixel, move);
    }
  }

  // The strip's input rows, after the pass along z.
  Plane along_z(const Tables& t, const Strip& s, Interval rows, Part part, Scratch& scratch) const {
    const int64_t stride = from_[0] * plan_.channels, length = t.x.reads() * plan_.channels;
    const Runs<A> slices = t.z.runs(s.z, stride * from_[1]);
    if (slices.count == 1 && slices.weight[0] == 1)
      return {source(t, s, slices.index[0]), plan_.dtype, stride, part};
    A* sums = scratch.slice.with_room((rows.last + 1) * length);
    for (int64_t y = rows.first; y <= rows.last; ++y)
      sum_runs(source(t, s, 0) + y * stride * bytes_of(plan_.dtype), plan_.dtype, slices, length,
               sums + y * length, part);
    return {reinterpret_cast<const char*>(sums), kSumDtype, length};
  }

  void along_x(const Tables& t, const A* lines, int64_t count, A* output) const {
    const int64_t channels = plan_.channels;
    if (t.x.has_long_rows) {
      for (int64_t k = 0; k < count * t.x.rows(); ++k) {
        sum_runs(lines + k / t.x.rows() * t.x.reads() * channels, kSumDtype,
                 t.x.runs(k % t.x.rows(), channels), channels, output + k * channels);
      }
      return;
    }
    // One line more than there are tells the kernel that it may read past the last.
    const TfrAxisProblem p{kSumDtype,
                           false,
                           count + 1,
                           t.x.reads(),
                           plan_.channels,
                           t.x.rows(),
                           int64_t(t.x.columns.size())};
    kernels_.multiply_axis(
        p, {lines, t.x.starts.data(), t.x.columns.data(), t.x.weights.data(), nullptr, output}, 0,
        count, 0, p.rows);
  }

  // Both passes as one, which reads only the pixels that count. Returns false if some row does not
  // suit it. The image's last has nothing after it to read.
  bool as_bilinear(const Tables& t, const Strip& s, const Plane& plane, Interval rows) const {
    if (t.pairs.offset.empty() || plane.dtype != kTfrUint8 ||
        t.y.read.first + rows.last + 1 >= from_[1])
      return false;
    for (int64_t y = s.begin; y < s.end; ++y) {
      const Runs<A> runs = t.y.runs(y, plane.stride);
      if (runs.count < 1 || runs.count > 2) return false;
      const auto row = [&](int64_t k) {
        return reinterpret_cast<const uint8_t*>(plane.rows) + runs.index[k] * plane.stride;
      };
      selected_set().resize_bytes(
          {{row(0), row(runs.count - 1)},
           {float(runs.weight[0]), runs.count == 2 ? float(runs.weight[1]) : 0},
           t.pairs.offset.data(),
           {t.pairs.weight[0].data(), t.pairs.weight[1].data()},
           t.x.rows(),
           plan_.channels},
          static_cast<float*>(buffers_.output) + first_output(t, s, y));
    }
    return true;
  }

  void filter_parts(const Tables& t, const Strip& s, Scratch& scratch) const {
    const int64_t length = t.x.rows() * plan_.channels, count = (s.end - s.begin) * length;
    A* const sums = scratch.parts.with_room(2 * count);
    filter(t, s, Part::kValues, {sums, length, false}, scratch);
    filter(t, s, Part::kWeights, {sums + count, length, false}, scratch);
    const Target means = in_result(t, s);
    const int64_t run = means.stride == length ? count : length;
    for (int64_t k = 0; k < count; k += run)
      kernels_.means_of_the_rest(sums + k, sums + count + k, run, plan_.least_weight,
                                 means.first + k / length * means.stride);
  }

  void filter(const Tables& t, const Strip& s, Part part, Target target, Scratch& scratch) const {
    const Interval rows = t.y.columns_of(s.begin, s.end);
    const Plane plane = along_z(t, s, rows, part, scratch);
    const int64_t length = t.x.reads() * plan_.channels, new_length = t.x.rows() * plan_.channels;
    const auto output = [&](int64_t y) { return target.first + (y - s.begin) * target.stride; };
    A* const lines = scratch.lines.with_room(std::min(kLines, std::max(from_[1], to_[1])) * length);
    if (!x_goes_first()) {
      if (as_bilinear(t, s, plane, rows)) return;
      const int64_t group = target.stride == new_length ? kLines : 1;  // of rows that adjoin
      for (int64_t y = s.begin; y < s.end; y += group) {
        const int64_t count = std::min(group, s.end - y);
        for (int64_t k = 0; k < count; ++k)
          sum_runs(plane.rows, plane.dtype, t.y.runs(y + k, plane.stride), length,
                   lines + k * length, plane.part);
        along_x(t, lines, count, output(y));
      }
      return;
    }
    // Only pixels of three channels are read past their end.
    const bool in_place = plane.dtype == kSumDtype && plane.stride == length &&
                          plan_.channels != 3 && plane.part == Part::kWhole;
    const int64_t group = plan_.channels < 64 ? kLines : 1;
    // Rows are resized just before their first use, into a ring that stays in the cache.
    int64_t ring = 1;
    for (int64_t y = s.begin, last = rows.first; y < s.end; ++y) {
      const Interval own = t.y.columns_of(y, y + 1);
      last = std::max(last, own.last);
      if (own.first <= own.last) ring = std::max(ring, last - own.first + group);
    }
    ring = divide_up(ring, group) * group;
    A* const resized = scratch.resized.with_room(ring * new_length);
    int32_t next = int32_t(rows.first);
    for (int64_t y = s.begin; y < s.end; ++y) {
      for (const int64_t last = t.y.columns_of(y, y + 1).last; next <= last;) {
        const int64_t first = next, count = std::min(group, rows.last + 1 - first);
        for (const A one = 1; next < first + count; ++next) {
          if (!in_place)
            sum_runs(plane.rows, plane.dtype, {&next, &one, 1, plane.stride}, length,
                     lines + (next - first) * length, plane.part);
        }
        along_x(t, in_place ? reinterpret_cast<const A*>(plane.rows) + first * length : lines,
                count, resized + (first - rows.first) % ring * new_length);
      }
      Runs<A> runs = t.y.runs(y, new_length);
      scratch.places.resize(runs.count);
      for (int64_t k = 0; k < runs.count; ++k)
        scratch.places[k] = int32_t((runs.index[k] - rows.first) % ring);
      runs.index = scratch.places.data(), runs.past_cache = target.past_cache;
      sum_runs(resized, kSumDtype, runs, new_length, output(y));
    }
  }

  ResizePlan<A> plan_;
  const TfrResizeBuffers& buffers_;
  const TfrThreads* pool_;
  const bool copies_, skips_nan_;
  bool past_cache_;
  const Kernels<A>& kernels_;
  int64_t from_[3], to_[3], segment_[3], segments_[3];
  std::vector<A> divisors_[3];
};

}  // namespace
}  // namespace tfr

const char* tfr_cpu_run_resize(const TfrResizeProblem* p, const TfrResizeBuffers* buffers,
                               const TfrThreads* pool) {
  if (const char* error = tfr_check_resize(p)) return error;
  if (p->batch == 0 || p->channels == 0) return nullptr;
  if (tfr::votes(*p)) return tfr::resize_labels(*p, *buffers, pool);
  return tfr::unless_out_of_memory([&] {
    tfr::needs_double(*p) ? tfr::Resizer<double>(*p, *buffers, pool).run()
                          : tfr::Resizer<float>(*p, *buffers, pool).run();
  });
}
