// Chooses the sampler's kernels and their constants, and launches them.
//
// `run` is the entry point. For each result it makes a Launcher, which turns the Plan into
// compile-time Constants and a run-time Call, and divides the points and channels among threads.
// The bytes_of_* functions lay out the scratch memory. README.md lists the kernels and the terms.
#include <algorithm>
#include <cmath>

#include "cc/cuda/census.h"
#include "cc/cuda/description.h"
#include "cc/cuda/health.h"

namespace tfr::cuda {
namespace {

int64_t data_elements(const TfrProblem& p) {
  return p.images * p.size[0] * p.size[1] * p.size[2] * p.channels;
}

int lanes_for(int64_t channels, int per_lane) {
  return 1 << std::min(5, ceil_log2(divide_up<int64_t>(channels, per_lane)));
}

// Divides the gradient to a matrix or a shared warp into parts. The division does not depend on the
// GPU, so neither does the order of the sum.
Parts parts_of(const TfrProblem& p, const Source& source) {
  const int64_t threads_per_point = lanes_for(p.channels, 4);
  Parts parts{};
  if (source.is_matrix()) {
    parts.team = std::min(5, ceil_log2(p.points * threads_per_point));
    // Limit the points that one thread sums, so that a float sum stays accurate.
    const int64_t threads = p.batch * p.points * threads_per_point;
    const int64_t steps = std::clamp<int64_t>(threads / kEnoughThreads, p.tiny_caches ? 2 : 4, 32);
    parts.length = steps * 32 / threads_per_point;
    parts.count = divisor_of(divide_up(p.points, parts.length));
  } else {
    const int64_t wanted = divide_up(kEnoughThreads, p.points * threads_per_point);
    parts.length = std::clamp<int64_t>(p.batch / wanted, p.tiny_caches ? 2 : 4, 256);
    if (p.antialias)
      // Use a single part, because only one thread may write a point's neighbour gradients.
      parts.length = source.repeats;
    parts.count = divisor_of(divide_up(source.repeats, parts.length));
  }
  return parts;
}

// Returns the number of partial sums for each entry of the warp's gradient. More than one part
// needs scratch memory.
int64_t parts_per_entry(const TfrProblem& p, const Source& source) {
  if (p.batch * p.points * p.channels == 0 || !(source.is_matrix() || source.shared)) return 1;
  return parts_of(p, source).count.value * (source.is_matrix() ? source.repeats : 1);
}

// Returns the size of the first region of scratch memory, which holds the prepared matrices or the
// neighbour gradients. The second region holds either the partial sums of the warp's gradient, or
// the scatter's sums and its census.
int64_t bytes_of_maps(const TfrProblem& p) {
  const bool wide = needs_double(p), to_neighbours = p.antialias && p.results & kTfrGradWarp;
  const int64_t each =
      p.source != kTfrPoints ? wide ? sizeof(Prepared<double>) : sizeof(Prepared<float>)
      : to_neighbours ? p.points * neighbour_gradients_per_point(p.rank) * (wide ? 8 : 4)
                             : 0;
  return divide_up<int64_t>(p.warps * each, 16) * 16;
}

// If there are very many points per pixel, switches to the deterministic scatter. Its fixed-point
// sums stay accurate for any number of terms.
TfrProblem with_exact_sums_if_crowded(TfrProblem p) {
  if (p.results & kTfrGradData && !needs_double(p))
    p.deterministic |= make_plan<float>(p, Purpose::kValues).is_crowded;
  return p;
}

int64_t bytes_of_parts(const TfrProblem& p) {
  if (!(p.results & kTfrGradWarp) || (p.source == kTfrPoints && p.warps == p.batch)) return 0;
  const Source source = make_plan<float>(p, Purpose::kValues).source;
  const int64_t parts = parts_per_entry(p, source);
  return parts > 1 ? p.warps * parts * source.entries * int64_t{sizeof(double)} : 0;
}

int64_t bytes_of_sink(const TfrProblem& p) {
  if (!(p.results & kTfrGradData)) return 0;
  if (p.deterministic) return 8 + data_elements(p) * (p.dtype == kTfrFloat64 ? 20 : 12);
  return is_half(p.dtype) ? data_elements(p) * int64_t{sizeof(float)} : 0;
}

// Plans the census, which looks for elements of the data's gradient that get too many terms (see
// census.h). With an image index, the whole batch may add to one image.
Census census_of(const TfrProblem& p, bool has_image_index) {
  if (!(p.results & kTfrGradData)) return {};
  const int64_t count = p.batch * p.points;
  return plan_census(p, count, p.images == p.batch && !has_image_index ? p.points : count);
}

// Chooses tiles that are as nearly square as the grid of points allows. Returns the number of tiles
// per batch element.
int64_t choose_tiles(const TfrProblem& p, int points_per_tile, Tiling& tiling) {
  for (int points = 1; points < points_per_tile; points *= 2) {
    int shortest = -1;
    for (int a = 0; a < 3; ++a) {
      const bool has_room = (int64_t{1} << tiling.log2_extent[a]) < p.grid[a];
      // Along grid axes beyond the image's rank, adjacent points are unlikely to be close in the
      // image.
      const bool better =
          shortest < 0 || (a < p.rank && tiling.log2_extent[a] < tiling.log2_extent[shortest]);
      if (has_room && better) shortest = a;
    }
    ++tiling.log2_extent[std::max(shortest, 0)];
  }
  int64_t count = 1;
  for (int a = 0; a < 3; ++a) {
    tiling.tiles[a] = divisor_of(divide_up(p.grid[a], int64_t{1} << tiling.log2_extent[a]));
    count *= tiling.tiles[a].value;
  }
  return count;
}

// Launches the kernels for one result. The problem must have at least one point and one channel.
template <class A>
class Launcher {
 public:
  Launcher(Stream& stream, const TfrProblem& p, const TfrBuffers& buffers, Purpose purpose)
      : stream_(stream), p_(p), plan_(make_plan<A>(p, purpose)) {
    filters_[0] = plan_.filter;
    if (plan_.antialiases) filters_[1] = profile_for<A>(p.interpolation);
    call_.buffers = buffers;
    call_.matrices = static_cast<Prepared<A>*>(buffers.scratch);
    call_.neighbour_gradients = static_cast<A*>(buffers.scratch);
    call_.buffers.scratch = static_cast<char*>(buffers.scratch) + bytes_of_maps(p);
    describe_source();
    describe_axes(purpose == Purpose::kSlopes);
  }

  Description<A> description(int chunk) {
    k_.chunk = chunk, limit_unrolling();
    return {k_, call_, filters_[0], taps_};
  }

  void prepare_matrices() { launch_for_source("prepare_matrices", p_.warps); }

  void vote() {
    k_.votes = k_.chunk = k_.pack = k_.output_pack = k_.points = 1;
    k_.channels = plan_.channels <= 4 ? int32_t(plan_.channels) : 0;
    k_.lanes = lanes_for(plan_.channels, 1);
    limit_unrolling();
    launch("vote", call_.count, kThreads / k_.lanes);
  }

  void sample() {
    if (plan_.votes) return vote();
    k_.copies_pixels = plan_.copies_pixels, k_.skips_nan = plan_.skips_nan;
    call_.least_weight = plan_.least_weight;
    // Only 64-bit integers need copying at pixel centres. Other dtypes pass unchanged through a sum
    // with weights of one and zero.
    k_.copies_centres = plan_.copies_centres && !plan_.copies_pixels && p_.dtype >= kTfrInt64;
    share_for_reading(nullptr, true);
    k_.output_pack = pack_for(k_.chunk, plan_.output_dtype, call_.buffers.output);
    launch("sample", call_.count, kThreads / k_.lanes * k_.points);
  }

  void differentiate() {
    if (plan_.is_flat) return stream_.clear(call_.buffers.grad_warp, grad_warp_bytes(p_));
    const bool to_neighbours = plan_.antialiases && !plan_.source.is_matrix();
    if (to_neighbours) stream_.clear(call_.neighbour_gradients, bytes_of_maps(p_));
    differentiate_points();
    if (to_neighbours) launch_for_source("add_neighbour_gradients", p_.warps * p_.points);
  }

  void scatter() {
    k_.fills = 0;
    open_sink();
    if (p_.deterministic) {
      Sink<A>& sink = call_.sink;
      sink.bits = 61 - std::ilogb(double(call_.count) * taps_);
      sink.stretched_taps = static_cast<unsigned long long*>(call_.buffers.scratch);
      sink.words = sink.stretched_taps + 1;
      sink.scales = reinterpret_cast<uint32_t*>(sink.words + data_elements(p_) * sink.kWords);
      k_.in_fixed_point = sink.measuring = true;
      launch("scatter", call_.count, kThreads / k_.lanes);
      sink.measuring = false;
    }
    if (p_.deterministic || plan_.antialiases || !scatter_in_tiles())
      launch("scatter", call_.count, kThreads / k_.lanes);
    close_sink();
  }

  // Returns whether one kernel can compute both gradients. A joint kernel needs many channels, so
  // that both gradients divide a point among threads alike. It also rules out `smoothing`, which
  // applies only to the warp's gradient.
  bool can_do_both() const {
    return p_.results == (kTfrGradData | kTfrGradWarp) && p_.channels > kMaxChunk &&
           data_elements(p_) > 0 && !plan_.source.is_matrix() && !plan_.source.shared &&
           !plan_.is_flat && !plan_.antialiases && !p_.deterministic && p_.smoothing == 0;
  }

  void differentiate_both() {
    open_sink();
    launch("differentiate_both", call_.count, kThreads / k_.lanes);
    close_sink();
  }

  static int64_t grad_warp_bytes(const TfrProblem& p) {
    return p.warps * make_plan<A>(p, Purpose::kValues).source.entries * bytes_of(p.warp_dtype);
  }

 private:
  void open_sink() {
    const int64_t scratch_bytes = bytes_of_sink(p_);
    call_.sink.sums =
        static_cast<A*>(scratch_bytes ? call_.buffers.scratch : call_.buffers.grad_data);
    stream_.clear(call_.sink.sums, scratch_bytes ? scratch_bytes : data_elements(p_) * sizeof(A));
    scatter_if_points_pile_up(static_cast<char*>(call_.buffers.scratch) + scratch_bytes);
    share_for_adding(!p_.deterministic);
  }

  // Queues the census and the unbiased scatter (see device/piles.h). The ordinary scatter is queued
  // later, and adds its terms only if the unbiased scatter does not.
  void scatter_if_points_pile_up(void* scratch) {
    Census& census = call_.sink.census = census_of(p_, k_.indexed);
    if (!census.slots) return;
    open_census(stream_, census, scratch);
    share_for_adding(false);
    launch("count_terms", census.points, kThreads * census.stride);
    k_.rounds_without_bias = true;
    launch("scatter_unbiased", std::min(call_.count, kEnoughThreads / k_.lanes),
           kThreads / k_.lanes);
    k_.rounds_without_bias = false, k_.follows_census = true;
  }

  void close_sink() {
    if (!bytes_of_sink(p_)) return;
    Constants k{};
    k.sums_in_double = k_.sums_in_double, k.wide_indices = k_.wide_indices;
    k.dtype = p_.dtype, k.in_fixed_point = k_.in_fixed_point, k.antialiases = k_.antialiases;
    stream_.launch({"write_totals", k}, data_elements(p_), kThreads,
                   Totals<A>{call_.sink, data_elements(p_), call_.buffers.grad_data});
  }

  void differentiate_points() {
    const Source& source = plan_.source;
    share_for_reading(call_.buffers.grad_output, !source.is_matrix() && !source.shared);
    if (!source.is_matrix() && !source.shared)
      return launch("differentiate", call_.count, kThreads / k_.lanes * k_.points);

    const int64_t parts = parts_per_entry(p_, source);
    call_.parts = parts_of(p_, source);
    call_.parts.sums = parts > 1 ? static_cast<double*>(call_.buffers.scratch) : nullptr;
    const int64_t count = call_.parts.count.value;
    source.is_matrix()
        ? launch("differentiate_matrix", p_.batch * count, kThreads >> call_.parts.team)
        : launch("differentiate_shared", p_.warps * count * p_.points, kThreads / k_.lanes);
    if (parts == 1) return;
    Constants k{};
    k.wide_indices = k_.wide_indices, k.warp_dtype = p_.warp_dtype;
    k.lanes = parts >= 16 && p_.warps * source.entries < kEnoughThreads ? 32 : 1;
    const PartSums sums{call_.parts.sums, p_.warps, parts, source.entries, call_.buffers.grad_warp};
    stream_.launch({"sum_parts", k}, p_.warps * source.entries, kThreads / k.lanes, sums);
  }

  // Launches a kernel that reads no data. Most constants stay zero, so that one compiled variant
  // serves every dtype, interpolation and fill mode.
  void launch_for_source(const char* kernel, int64_t items) {
    Constants k{};
    k.sums_in_double = k_.sums_in_double, k.wide_indices = k_.wide_indices, k.rank = k_.rank;
    k.kind = k_.kind, k.warp_dtype = k_.warp_dtype, k.in_double = k_.in_double;
    k.normalised = k_.normalised, k.reversed = k_.reversed, k.sees_behind = k_.sees_behind;
    k.antialiases = k_.antialiases;
    static constexpr Filter<A> kNone{};
    stream_.launch({kernel, k, table_of(kNone)}, items, kThreads, call_);
  }

  void describe_source() {
    const Source& source = plan_.source;
    call_.batch = plan_.batch, call_.images = plan_.images, call_.warps = source.warps,
    call_.channels = plan_.channels;
    call_.count = plan_.batch * plan_.points;
    call_.image_step = plan_.images > 1 ? plan_.image_elements : 0;
    call_.points = divisor_of(plan_.points), call_.repeats = divisor_of(source.repeats);
    for (int a = 0; a < 3; ++a) call_.grid[a] = divisor_of(source.grid[a]);

    const int64_t largest = std::max({data_elements(p_), call_.count * plan_.channels,
                                      call_.count * plan_.rank, p_.warps * source.entries});
    k_.wide_indices = p_.general_only || !plan_.is_compact || largest > INT32_MAX;
    k_.sums_in_double = sizeof(A) == 8;
    k_.dtype = plan_.dtype, k_.output_dtype = plan_.output_dtype;
    k_.rank = plan_.rank, k_.unrolled = int32_t(plan_.unrolled), k_.antialiases = plan_.antialiases;
    k_.kind = source.kind, k_.warp_dtype = source.dtype, k_.in_double = source.in_double;
    k_.normalised = source.normalised, k_.reversed = source.reversed;
    k_.shared = source.shared, k_.sees_behind = source.sees_behind;
    k_.fills = int32_t(std::min<int64_t>(plan_.fills, 3));
    k_.indexed = call_.buffers.image_index != nullptr;
    const void* written = p_.results & kTfrGradWarp ? call_.buffers.grad_warp : nullptr;
    if (!source.is_matrix())
      k_.warp_pack = pack_for(plan_.rank, source.dtype, call_.buffers.warp, written);
  }

  void describe_axes(bool slopes) {
    for (int a = 0; a < plan_.rank; ++a) {
      const Axis<A>& axis = call_.axis[a] = plan_.axis[a];
      AxisConstants& k = k_.axis[a];
      k.fill_mode = axis.fill_mode, k.reflects_ties = axis.reflects_ties;
      k.bounded = axis.map32.bounded;
      int beyond_cell = 0;
      for (int is_slope = 0; is_slope <= slopes; ++is_slope) {
        const Rule<A>& r = axis.rule[is_slope];
        k.window[is_slope] = {r.order, r.two_sided, r.radius, r.lead, r.count, int32_t(r.total)};
        k.inner_begin = std::max(k.inner_begin, r.lead - r.two_sided);
        beyond_cell = std::max(beyond_cell, r.count - 1 - r.lead);
        k_.longest_window = std::max(k_.longest_window, r.count);
      }
      const int64_t end = axis.size - beyond_cell;
      call_.inner_end[a] = int64_t(float(end)) > end ? std::nextafter(float(end), 0.f) : float(end);
      taps_ *= axis.rule[0].count;
    }
  }

  // Divides the channels among threads, for a kernel that gathers. A small channel count becomes a
  // constant, and one thread takes all channels. With more channels, several threads share a point,
  // and each takes one vector load at a time.
  void share_for_reading(const void* upstream, bool several_points) {
    k_.pack = pack_for(plan_.channels, plan_.dtype, call_.buffers.data, upstream);
    k_.channels = plan_.channels <= kMaxChunk ? int32_t(plan_.channels) : 0;
    k_.chunk = k_.channels ? k_.channels : k_.pack;
    k_.lanes = k_.channels ? 1 : lanes_for(plan_.channels, std::max(k_.pack, 4));
    // With few taps, one point gives a thread too few loads in flight, so the thread takes two
    // points.
    const bool few_taps = taps_ <= 4 && !plan_.antialiases;
    k_.points = several_points && k_.channels && k_.channels <= 4 && few_taps ? 2 : 1;
    limit_unrolling();
  }

  void share_for_adding(bool may_add_four) {
    const TfrBuffers& b = call_.buffers;
    adds_four_ = sizeof(A) == 4 && may_add_four && stream_.architecture() >= 90 &&
                 pack_for(4, kTfrFloat32, call_.sink.sums) == 4;
    const bool packed =
        adds_four_ && pack_for(plan_.channels, plan_.dtype, b.grad_output, b.data) >= 4;
    k_.chunk = k_.pack = packed ? 4 : 1;
    k_.channels = plan_.channels <= 4 ? int32_t(plan_.channels) : 0;
    // Eight lanes fill a 32-byte memory sector. Unless the channels divide evenly, more lanes would
    // leave some idle.
    const int64_t packs = plan_.channels / k_.pack;
    k_.lanes = lanes_for(packs, packs <= 8 || packs % 16 == 0 ? 1 : 4);
    if (packs > 8) k_.lanes = std::max(k_.lanes, 8);
    k_.points = 1;
    limit_unrolling();
  }

  // Limits how many axes are unrolled. Unrolled loops keep weights in registers, but take time to
  // compile.
  void limit_unrolling() {
    const auto axes_within = [&](int64_t limit) {
      int axes = 0;
      for (int64_t work = k_.chunk + 2; axes < plan_.rank && k_.longest_window <= 12; ++axes) {
        const Window* window = k_.axis[axes].window;
        if ((work *= std::max(window[0].count, window[1].count)) > limit) break;
      }
      return axes;
    };
    k_.unrolled_inner = axes_within(384), k_.unrolled_general = axes_within(144);
  }

  // Launches the tiled scatter, or returns false if it does not suit the problem.
  bool scatter_in_tiles() {
    const bool bounded_weights = std::all_of(
        k_.axis, k_.axis + plan_.rank, [](const AxisConstants& k) { return k.window[0].total; });
    // The tiled kernel records a point's overflows in a 64-bit mask, with one bit for each tap and
    // channel. Hence the limit of 64 on taps times channels.
    if (sizeof(A) != 4 || k_.wide_indices || !k_.channels || !bounded_weights || taps_ < 4 ||
        taps_ * k_.channels > 64)
      return false;
    const int per_thread = plan_.rank == 3 && k_.channels > 1 ? 2 : 4;
    const int64_t tiles = choose_tiles(p_, kThreads * per_thread, call_.tiling);
    const bool mostly_full = tiles * kThreads * per_thread <= 2 * plan_.points;
    if (!mostly_full && !(p_.tiny_caches && tiles <= 2)) return false;
    k_.points = per_thread;
    k_.box_capacity = p_.tiny_caches ? 1 << 10 : k_.channels == 1 ? 6 << 10 : kMaxBoxCapacity;
    k_.box_pack = adds_four_ && plan_.axis[0].size * plan_.channels % 4 == 0 ? 4 : 1;
    launch("scatter_tiles", plan_.batch * tiles, 1);
    return true;
  }

  void launch(const char* kernel, int64_t items, int64_t per_block) {
    const auto table = plan_.antialiases ? table_of(filters_) : table_of(filters_[0]);
    stream_.launch({kernel, k_, table}, items, per_block, call_);
  }

  Stream& stream_;
  const TfrProblem& p_;
  const Plan<A> plan_;
  Filter<A> filters_[2];  // the plain filter, and the profile for stretched points
  Constants k_{};
  Call<A> call_{};
  int64_t taps_ = 1;  // the number of taps in one sample
  bool adds_four_ = false;
};

// Launches the kernels for every result that the problem asks for. The two gradients can share
// scratch memory, because the warp's gradient finishes before the scatter starts.
template <class A>
void run(Stream& stream, const TfrProblem& p, const TfrBuffers& buffers) {
  const bool has_work = p.batch * p.points * p.channels > 0;
  if (has_work && p.source != kTfrPoints)
    Launcher<A>(stream, p, buffers, Purpose::kValues).prepare_matrices();
  if (p.results == kTfrOutput && has_work)
    Launcher<A>(stream, p, buffers, Purpose::kValues).sample();
  if (p.results & kTfrGradWarp && has_work) {
    Launcher<A> launcher(stream, p, buffers, Purpose::kSlopes);
    if (launcher.can_do_both()) return launcher.differentiate_both();
    launcher.differentiate();
  } else if (p.results & kTfrGradWarp) {
    stream.clear(buffers.grad_warp, Launcher<A>::grad_warp_bytes(p));
  }
  if (p.results & kTfrGradData && data_elements(p) > 0) {
    has_work ? Launcher<A>(stream, p, buffers, Purpose::kValues).scatter()
             : stream.clear(buffers.grad_data, data_elements(p) * bytes_of(p.dtype));
  }
}

}  // namespace

void run_sampler(Stream& stream, const TfrProblem& p, const TfrBuffers& buffers) {
  (needs_double(p) ? run<double> : run<float>)(stream, with_exact_sums_if_crowded(p), buffers);
}

template <class A>
Description<A> description_of(Stream& stream, const TfrProblem& p, const TfrBuffers& buffers,
                              Purpose purpose, int chunk) {
  return Launcher<A>(stream, p, buffers, purpose).description(chunk);
}
template Description<float> description_of(Stream&, const TfrProblem&, const TfrBuffers&, Purpose,
                                           int);
template Description<double> description_of(Stream&, const TfrProblem&, const TfrBuffers&, Purpose,
                                            int);

}  // namespace tfr::cuda

int64_t tfr_cuda_scratch_bytes(const TfrProblem* p) {
  if (tfr_check(p)) return 0;
  using namespace tfr::cuda;
  const TfrProblem summed = with_exact_sums_if_crowded(*p);
  return bytes_of_maps(*p) +
         std::max(bytes_of_parts(*p),
                  bytes_of_sink(summed) + bytes_of_census(census_of(summed, true)));
}

const char* tfr_cuda_run(const TfrProblem* p, const TfrBuffers* buffers, void* handle) {
  if (const char* error = tfr_check(p)) return error;
  return tfr::cuda::cause_of_failure([&] {
    tfr::cuda::Stream stream(handle);
    tfr::cuda::run_sampler(stream, *p, *buffers);
  });
}
