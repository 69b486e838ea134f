// Sorts points by strips of image rows. Scattered points would fetch each pixel of a large image
// from memory several times, and sorted ones fetch it once. Threads do not affect the order.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

#include "cc/core/dtype.h"
#include "cc/cpu/parallel.h"
#include "cc/cpu/passes.h"

namespace tfr {
namespace {

constexpr int kMaxStrips = 256;
constexpr int64_t kStripsPerMegabyte = 8;  // a few strips fit the L2 cache
constexpr int64_t kLeastMegabytes = 24;    // a smaller image, with its gradient, stays cached
constexpr int64_t kLeastPixelBytes = 64;   // smaller pixels' results would share cache lines

template <class A>
bool reuses_pixels_of_a_large_image(const Job<A>& job, bool scatters) {
  const Plan<A>& p = job.values;
  if (p.dtype > kTfrFloat64 || p.filter.taps == 1 || p.votes || p.source.is_matrix()) return false;
  const int64_t element_bytes = bytes_of(p.dtype);
  const int64_t sum_bytes = scatters ? sizeof(A) : 0;
  double reads = double(p.points) * p.channels;
  for (int a = 0; a < p.rank; ++a) reads *= p.axis[a].rule[0].count;
  return p.batch > 0 && p.points <= INT32_MAX && reads >= 2.0 * p.image_elements &&
         p.channels * element_bytes >= kLeastPixelBytes &&
         p.image_elements * (element_bytes + sum_bytes) >= kLeastMegabytes * job.megabyte;
}

template <class A>
bool jumps_between_strips(const Job<A>& job, const PlainPasses<A>& passes) {
  constexpr int kSamples = 8;
  const Plan<A>& p = job.values;
  int steps = 0, jumps = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const int64_t block = p.batch * job.blocks * sample / kSamples;
    const int64_t count =
        std::min<int64_t>(job.block_points, p.points - block % job.blocks * job.block_points);
    uint8_t strips[kBlockPoints];
    passes.find_strips(block, block + 1, strips);
    for (int i = 1; i < count; ++i) ++steps, jumps += std::abs(strips[i] - strips[i - 1]) > 1;
  }
  return 2 * jumps > steps;
}

}  // namespace

template <class A>
std::unique_ptr<int32_t[]> sort_points(Job<A>& job, const PlainPasses<A>& passes,
                                       const TfrThreads* pool, int threads, bool scatters) {
  if (!reuses_pixels_of_a_large_image(job, scatters)) return nullptr;
  const Plan<A>& p = job.values;
  const Axis<A>& outermost = job.values.axis[p.rank - 1];
  int& shift = job.strip_shift = 0;
  while ((outermost.stride * bytes_of(p.dtype) << shift) < job.megabyte / kStripsPerMegabyte ||
         (outermost.size - 1) >> shift >= kMaxStrips)
    ++shift;
  if (!jumps_between_strips(job, passes)) return nullptr;

  note_route(kTfrSorted);
  const int64_t warps = p.source.warps;
  // A stable counting sort of each warp, in parts that threads can share.
  const int64_t parts = divide_up<int64_t>(threads, warps);
  const std::unique_ptr<uint8_t[]> strips(new uint8_t[warps * p.points]);
  const int64_t points = warps * p.points, entry_bytes = p.rank * bytes_of(p.source.dtype);
  const int64_t warp_words = divide_up<int64_t>(points * entry_bytes, sizeof(int32_t));
  std::unique_ptr<int32_t[]> sorted(new int32_t[warp_words + points]);
  int32_t* const visits = sorted.get() + warp_words;
  std::vector<std::array<int32_t, kMaxStrips>> places(warps * parts);
  const auto for_each_part = [&](auto f) {
    run_tasks(pool, threads, places.size(), [&](int64_t task) {
      const auto block = [&](int64_t part) { return job.blocks * part / parts; };
      const int64_t batch = task / parts, begin = block(task % parts),
                    end = block(task % parts + 1);
      f(batch, begin, end, int32_t(begin * job.block_points),
        int32_t(std::min(end * job.block_points, p.points)), places[task]);
    });
  };
  for_each_part(
      [&](int64_t batch, int64_t begin, int64_t end, int32_t first, int32_t last, auto& counts) {
        uint8_t* strip = strips.get() + batch * p.points;
        const int64_t first_block = batch * p.source.repeats * job.blocks;
        passes.find_strips(first_block + begin, first_block + end, strip + first);
        for (int32_t i = first; i < last; ++i) ++counts[strip[i]];
      });
  for (int64_t batch = 0; batch < warps; ++batch) {
    int32_t place = 0;
    for (int strip = 0; strip < kMaxStrips; ++strip) {
      for (int64_t part = batch * parts; part < (batch + 1) * parts; ++part)
        place += std::exchange(places[part][strip], place);
    }
  }
  for_each_part([&](int64_t batch, int64_t, int64_t, int32_t first, int32_t last, auto next) {
    const uint8_t* strip = strips.get() + batch * p.points;
    int32_t* visit = visits + batch * p.points;
    const char* warp = static_cast<const char*>(job.warp) + batch * p.points * entry_bytes;
    char* sorted_warp = reinterpret_cast<char*>(sorted.get()) + batch * p.points * entry_bytes;
    const auto move = [=, &next](auto bytes) {
      for (int64_t i = first; i < last; ++i) {
        const int64_t place = next[strip[i]]++;
        visit[place] = int32_t(i);
        memcpy(sorted_warp + place * bytes, warp + i * bytes, bytes);
      }
    };
    // A size that is known at compile time lets the compiler inline each `memcpy`.
    entry_bytes == 8    ? move(std::integral_constant<int, 8>{})
    : entry_bytes == 12 ? move(std::integral_constant<int, 12>{})
                        : move(entry_bytes);
  });
  job.warp = sorted.get(), job.visits = visits;
  return sorted;
}

template std::unique_ptr<int32_t[]> sort_points(Job<float>&, const PlainPasses<float>&,
                                                const TfrThreads*, int, bool);
template std::unique_ptr<int32_t[]> sort_points(Job<double>&, const PlainPasses<double>&,
                                                const TfrThreads*, int, bool);

}  // namespace tfr
