// Resizes in strips of rows, so that scratch memory does not grow with the image.
//
// Each axis is cut into segments, whose weights are computed once, as a sparse matrix. A task takes
// a strip of rows through all three axes, in buffers that stay in the cache. The pass along x costs
// the most, so it runs where the rows are fewest: before the pass along y if the image grows, and
// after it otherwise. The first pass reads the data's dtype, and the last writes the result's.
#include "cc/core/resize.h"

#include <deque>
#include <memory>

#include "cc/cpu/axis_table.h"
#include "cc/cpu/parallel.h"
#include "cc/cpu/passes.h"

namespace tfr {
namespace {

constexpr int64_t kSegmentPixels = 1 << 15;    // along y and z
constexpr int64_t kSegmentElements = 1 << 13;  // along x
constexpr int64_t kTileElements = 512;         // of a line, in one step of the pass along x
constexpr int64_t kStripLines = 16;            // as many as the widest vector has lanes
constexpr int64_t kWideChannels = 16;          // from this many channels on, x needs no transpose

// A thread's scratch lines. They grow as needed, and are never cleared.
template <class A>
class Buffer {
 public:
  // Lines are an odd number of cache lines apart, so that they fall into different cache sets.
  Lines lines(int64_t count, int64_t length) {
    const int64_t stride = divide_up<int64_t>(length * sizeof(A), sizeof(CacheLine)) | 1;
    if (count * stride > room_)
      memory_.reset(new CacheLine[count * stride]), room_ = count * stride;
    return {memory_.get(), kDtypeOf<A>, stride * int64_t{sizeof(CacheLine) / sizeof(A)}};
  }

  // A thread keeps a buffer of ordinary size for its next call, since fresh pages are slow.
  void release_if_large() {
    if (room_ * sizeof(CacheLine) > kWorkspaceBytes * 2) memory_.reset(), room_ = 0;
  }

 private:
  struct alignas(64) CacheLine {
    char bytes[64];
  };
  std::unique_ptr<CacheLine[]> memory_;
  int64_t room_ = 0;
};

// How `nearest` makes a row of the result from a row of the data. Small pixels move by 16-byte
// shuffles, up to the pixel at which a shuffle would overrun either row.
struct RowCopy {
  std::vector<ByteShuffle> shuffles;
  int64_t pixels_shuffled = 0;

  RowCopy() = default;
  RowCopy(const std::vector<int32_t>& columns, int64_t pixel_bytes) {
    const int64_t count = columns.size(), first = columns[0];
    const int64_t readable = (columns.back() + 1 - first) * pixel_bytes;
    if (pixel_bytes > 16 || readable > INT32_MAX) return;
    for (int64_t& x = pixels_shuffled;;) {
      if ((count - x) * pixel_bytes < 16) return;
      ByteShuffle s{{}, int32_t((columns[x] - first) * pixel_bytes), int32_t(x * pixel_bytes)};
      if (s.source + 16 > readable) return;
      for (int64_t filled = 0; filled + pixel_bytes <= 16; ++x) {
        const int64_t byte = (columns[x] - first) * pixel_bytes - s.source;
        if (byte + pixel_bytes > 16) break;
        for (int64_t k = 0; k < pixel_bytes; ++k) s.choice[filled++] = uint8_t(byte + k);
      }
      shuffles.push_back(s);
    }
  }
};

// Copies a pixel of a few vectors inline, since a call of `memcpy` would cost more than the copy.
TFR_INLINE void copy_pixel(char* output, const char* input, int64_t bytes) {
  if (bytes < 16 || bytes > 512) return void(memcpy(output, input, bytes));
  for (int64_t k = 0; k < bytes - 16; k += 16) memcpy(output + k, input + k, 16);
  memcpy(output + bytes - 16, input + bytes - 16, 16);
}

// The weights of one segment of each axis, and the strips and tiles into which the work is cut.
template <class A>
struct Segment {
  AxisTable<A> x, y, z;
  Tile row = x.whole();
  std::vector<Tile> strips{}, tiles{};  // along y, x; no tiles unless the x pass transposes
  RowCopy copy{};
};

template <class A>
class Resizer {
 public:
  Resizer(const TfrResizeProblem& problem, const TfrResizeBuffers& buffers, const TfrThreads* pool)
      : problem_(problem),
        plan_(make_resize_plan<A>(problem)),
        channels_(plan_.channels),
        buffers_(buffers),
        pool_(pool),
        copies_(copies_pixels(problem)),
        skips_nan_(problem.skips_nan),
        kernels_(selected_kernels<A>().lines()) {
    if (plan_.rank == 1) {
      // 1-D signals become the rows of one image, so that they share each look-up of a weight.
      const int64_t rows = plan_.batch <= kMaxAxisSize ? plan_.batch : 1;
      plan_.axis[1].from = plan_.axis[1].to = rows, plan_.batch /= rows;
    }
    for (int a = 0; a < 3; ++a) {
      const ResizeAxis& axis = plan_.axis[a];
      from_[a] = plan_.transposed ? axis.to : axis.from;
      to_[a] = plan_.transposed ? axis.from : axis.to;
      const double most = a > 0 || copies_ ? kSegmentPixels : double(kSegmentElements) / channels_;
      const double wanted = ceil(double(std::max(from_[a], to_[a])) / most);
      segment_[a] = divide_up(to_[a], int64_t(std::min(wanted, double(to_[a]))));
      segments_[a] = divide_up(to_[a], segment_[a]);
      if (plan_.transposed && segments_[a] > 1 && from_[a] < to_[a]) find_divisors(a);
    }
  }

  void run() const {
    const double pixels = double(to_[0]) * to_[1] * to_[2];
    const double sources = plan_.stretches || plan_.transposed || plan_.weights == plan_.kByArea
                               ? double(from_[0]) * from_[1] * from_[2]
                               : 0;
    // Even a shrink that skips pixels reads the whole of some rows.
    const double rows_read =
        double(from_[0]) * std::min(from_[1], 2 * to_[1]) * std::min(from_[2], 2 * to_[2]);
    const double sums = plan_.batch * channels_ * (pixels + std::max(sources, rows_read) / 2);
    const int threads = useful_threads(pool_, sums + (segments_[0] > 1 ? 32.0 * to_[0] : 0));
    ask_for_huge_pages(buffers_.output,
                       int64_t(pixels) * plan_.batch * channels_ * bytes_of(plan_.output_dtype));
    const int64_t count = segments_[0] * segments_[1] * segments_[2];
    // Threads take whole segments if there are many, or if there are too few rows to divide.
    const bool segments_suffice =
        count >= 8 * threads || plan_.batch * to_[1] * to_[2] <= kStripLines;
    run_tasks(pool_, segments_suffice ? threads : 1, count, [&](int64_t number) {
      const std::shared_ptr<const Segment<A>> held =
          count == 1 && !buffers_.parameters ? remembered_segment() : segment(number);
      const Segment<A>& s = *held;
      const int64_t strips = s.strips.size(), slices = s.z.rows();
      const auto resize_strips = [&](int64_t begin, int64_t end) {
        thread_local Scratch scratch;
        for (int64_t task = begin; task < end; ++task) {
          const Strip strip{s, task / strips / slices, task / strips % slices,
                            s.strips[task % strips]};
          copies_      ? copy(strip)
          : skips_nan_ ? filter_without_nan(strip, scratch)
                       : filter(strip, Part::kWhole, results_of(strip), scratch);
        }
        for (auto* buffer : {&scratch.after_z, &scratch.between, &scratch.parts})
          buffer->release_if_large();
      };
      run_ranges(pool_, segments_suffice ? 1 : threads, plan_.batch * slices * strips,
                 resize_strips);
    });
  }

 private:
  struct Strip {
    const Segment<A>& segment;
    int64_t batch, z;  // `z` is a row of the segment's table for z
    const Tile& y;
  };
  struct Scratch {
    Buffer<A> after_z, between, parts;
  };

  // Sums each row's weights once. In a shrink's transpose, many segments may need one row's sum.
  void find_divisors(int a) {
    const AxisWeights<A> axis(plan_, a, buffers_.parameters);
    for (int64_t i = 0; i < from_[a]; ++i) {
      const auto row = axis.row(i);
      double total = 0;
      for (int64_t pixel = row.first; pixel <= row.last; ++pixel) total += axis.weight(row, pixel);
      divisors_[a].push_back(axis.divisor(A(total)));
    }
  }

  AxisTable<A> table(int a, int64_t segment) const {
    const int64_t first = segment * segment_[a];
    return {AxisWeights<A>(plan_, a, buffers_.parameters),
            {first, std::min(first + segment_[a], to_[a]) - 1},
            plan_.transposed,
            divisors_[a]};
  }

  bool x_goes_first() const { return to_[1] > from_[1]; }

  // Caches recent weights: they cost more than a small resize, and calls tend to repeat sizes.
  std::shared_ptr<const Segment<A>> remembered_segment() const {
    constexpr size_t kMostRemembered = 8, kMostWeights = 1 << 16;
    using Entry = std::pair<TfrResizeProblem, std::shared_ptr<const Segment<A>>>;
    thread_local std::deque<Entry> recent;
    for (const auto& [problem, found] : recent) {
      if (memcmp(&problem, &problem_, sizeof problem) == 0) return found;
    }
    const auto made = segment(0);
    if (made->x.weights.size() + made->y.weights.size() + made->z.weights.size() <= kMostWeights)
      recent.emplace_front(problem_, made);
    if (recent.size() > kMostRemembered) recent.pop_back();
    return made;
  }

  std::shared_ptr<const Segment<A>> segment(int64_t number) const {
    Segment<A> s{table(0, number % segments_[0]), table(1, number / segments_[0] % segments_[1]),
                 table(2, number / segments_[0] / segments_[1])};
    // If x goes first, neighbouring strips both resize the rows they share, so strips are taller.
    s.strips = x_goes_first() ? s.y.tiles(256, divide_up(s.y.longest_row, int64_t{2}) * kStripLines)
                              : s.y.tiles(kStripLines, INT64_MAX);
    const int64_t pixels = std::max(kTileElements / channels_, 8 * s.x.longest_row);
    if (copies_) {
      s.copy = {s.x.columns, channels_ * bytes_of(plan_.dtype)};
    } else if (channels_ < kWideChannels && s.x.longest_row <= kMostTerms) {
      const int64_t room = kMostTileElements / channels_;
      s.tiles = s.x.tiles(std::min(pixels, room), std::min(pixels, room));
      const auto overflows = [&](const Tile& tile) { return tile.columns > room; };
      if (std::any_of(s.tiles.begin(), s.tiles.end(), overflows)) s.tiles.clear();
    }
    return std::make_shared<Segment<A>>(std::move(s));
  }

  Lines data_of(int64_t batch, int64_t slice) const {
    return Lines(buffers_.data, plan_.dtype, from_[0] * channels_)
        .from((batch * from_[2] + slice) * from_[1]);
  }

  Lines results_of(const Strip& strip) const {
    const Segment<A>& s = strip.segment;
    const int64_t slice = strip.batch * to_[2] + s.z.first_output + strip.z;
    return Lines(buffers_.output, plan_.output_dtype, to_[0] * channels_)
        .from(slice * to_[1] + s.y.first_output + strip.y.first_row, s.x.first_output * channels_);
  }

  void copy(const Strip& strip) const {
    const Segment<A>& s = strip.segment;
    const int64_t bytes = channels_ * bytes_of(plan_.dtype), count = s.x.rows();
    const Lines data = data_of(strip.batch, s.z.columns[strip.z]), results = results_of(strip);
    const int32_t* const rows = s.y.columns.data() + strip.y.first_row;
    for (int64_t y = 0; y < strip.y.rows; ++y) {
      char* const output = results.from(y).template at<char>(0);
      if (y > 0 && rows[y] == rows[y - 1]) {
        memcpy(output, output - to_[0] * bytes, count * bytes);
        continue;
      }
      const char* const input = data.from(rows[y]).template at<char>(0);
      kernels_.shuffle_bytes(s.copy.shuffles.data(), s.copy.shuffles.size(),
                             input + s.x.columns[0] * bytes, output);
      for (int64_t x = s.copy.pixels_shuffled; x < count; ++x)
        copy_pixel(output + x * bytes, input + s.x.columns[x] * bytes, bytes);
    }
  }

  // Runs the pass along z, and returns the rows that the strip reads. The rows keep their indices
  // in the image, and start at the first pixel that the segment reads.
  Lines along_z(const Strip& strip, Part part, Scratch& scratch) const {
    const Segment<A>& s = strip.segment;
    const SparseRows<A> weights = s.z.rows_of({strip.z, 1});
    const int32_t start = weights.starts[0];
    const bool is_one_slice = weights.starts[1] == start + 1 && weights.weights[start] == 1;
    Lines rows = data_of(strip.batch, is_one_slice ? weights.columns[start] : 0)
                     .from(0, s.row.first_column * channels_);
    rows.part = part;
    if (is_one_slice) return rows;
    const int64_t length = s.row.columns * channels_;
    Lines sums = scratch.after_z.lines(strip.y.columns, length);
    // Whole rows are adjacent in memory, so they are summed as one line.
    const int64_t joined = length == rows.stride ? strip.y.columns : 1;
    if (joined > 1) sums.stride = length;
    for (int64_t k = 0; k < strip.y.columns; k += joined) {
      Lines slices = rows.from(strip.y.first_column + k);
      slices.stride *= from_[1];
      kernels_.combine_lines(weights, slices, joined * length, sums.from(k));
    }
    return sums.from(-strip.y.first_column);
  }

  // Runs the pass along x. The input lines start at the first pixel that the segment reads.
  void along_x(const Segment<A>& s, const Lines& input, int64_t count, const Lines& output) const {
    const Lines whole = input.from(0, -s.row.first_column * channels_);
    if (!s.tiles.empty())
      return kernels_.resize_lines(s.x.matrix(), s.tiles.data(), s.tiles.size(), int(channels_),
                                   whole, count, output);
    for (int64_t k = 0; k < count; ++k) {
      Lines pixels = whole.from(k), results = output.from(k);
      pixels.stride = results.stride = channels_;
      kernels_.combine_lines(s.x.matrix(), pixels, channels_, results);
    }
  }

  void filter(const Strip& strip, Part part, const Lines& output, Scratch& scratch) const {
    const Segment<A>& s = strip.segment;
    const Tile& y = strip.y;
    const Lines rows = along_z(strip, part, scratch);
    const int64_t length = (x_goes_first() ? s.row.rows : s.row.columns) * channels_;
    const Lines between = scratch.between.lines(x_goes_first() ? y.columns : y.rows, length);
    if (x_goes_first()) {
      along_x(s, rows.from(y.first_column), y.columns, between);
      kernels_.combine_lines(s.y.rows_of(y), between.from(-y.first_column), length, output);
    } else {
      kernels_.combine_lines(s.y.rows_of(y), rows, length, between);
      along_x(s, between, y.rows, output);
    }
  }

  void filter_without_nan(const Strip& strip, Scratch& scratch) const {
    const int64_t count = strip.y.rows, length = strip.segment.row.rows * channels_;
    const Lines values = scratch.parts.lines(2 * count, length), weights = values.from(count);
    filter(strip, Part::kValues, values, scratch);
    filter(strip, Part::kWeights, weights, scratch);
    for (int64_t k = 0; k < count; ++k) {
      kernels_.means_of_the_rest(values.at<A>(k), weights.at<A>(k), length, plan_.least_weight,
                                 values.at<A>(k));
      selected_kernels<A>().narrow(values.at<A>(k), length,
                                   results_of(strip).from(k).template at<char>(0),
                                   plan_.output_dtype, 0);
    }
  }

  const TfrResizeProblem& problem_;
  ResizePlan<A> plan_;
  const int64_t channels_;
  const TfrResizeBuffers& buffers_;
  const TfrThreads* pool_;
  const bool copies_, skips_nan_;
  const LineKernels<A> kernels_;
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
