// Resizes by `majority`, which cannot work axis by axis.
#include "cc/core/resize.h"
#include "cc/cpu/ballot.h"
#include "cc/cpu/memory.h"
#include "cc/cpu/parallel.h"
#include "cc/cpu/passes.h"

namespace tfr {
namespace {

// Where no kernel is widened, a resize equals sampling by an affine map with clamped edges.
const char* sample_labels(const TfrResizeProblem& r, const TfrResizeBuffers& given,
                          const TfrThreads* pool) {
  const ResizePlan<float> plan = make_resize_plan<float>(r);
  TfrProblem p{};
  p.results = kTfrOutput, p.rank = r.rank, p.dtype = r.dtype, p.interpolation = kTfrMajority;
  p.source = kTfrAffine, p.warp_dtype = kTfrFloat64;
  p.batch = p.images = r.batch, p.warps = p.points = 1, p.channels = r.channels;
  double matrix[12] = {};
  for (int a = 0; a < 3; ++a) {
    p.fill_mode[a] = kTfrClamp, p.size[a] = plan.axis[a].from;
    p.points *= p.grid[a] = plan.axis[a].to;
    if (a >= r.rank) continue;
    const AxisWeights<float> axis(plan, a, nullptr);
    matrix[a * (r.rank + 2)] = axis.step(), matrix[a * (r.rank + 1) + r.rank] = axis.start();
  }
  TfrBuffers buffers{};
  buffers.data = given.data, buffers.warp = matrix, buffers.output = given.output;
  return tfr_cpu_run(&p, &buffers, pool);
}

struct Taps {
  int64_t first;
  std::vector<float> weights;

  Taps(const AxisWeights<float>& axis, int64_t index) {
    const auto row = axis.row(index);
    for (int64_t pixel = first = row.first; pixel <= row.last; ++pixel)
      weights.push_back(axis.weight(row, pixel));
  }
};

template <class S>
void add_votes(const S* row, int64_t stride, const Taps& x, double weight, Ballot& ballot) {
  for (size_t k = 0; k < x.weights.size(); ++k)
    ballot.add(key_of(row[(x.first + k) * stride]), weight * x.weights[k]);
}

void count_votes(const TfrResizeProblem& p, const TfrResizeBuffers& buffers,
                 const TfrThreads* pool) {
  const ResizePlan<float> plan = make_resize_plan<float>(p);
  const ResizeAxis* const size = plan.axis;
  std::vector<Taps> taps[3];
  double work = 16.0 * p.batch * p.channels;
  for (int a = 0; a < 3; ++a) {
    const AxisWeights<float> axis(plan, a, nullptr);
    for (int64_t i = 0; i < size[a].to; ++i) taps[a].emplace_back(axis, i);
    work *= double(size[a].to) * axis.most_taps();
  }
  const int64_t rows = p.batch * size[2].to * size[1].to;
  run_ranges(pool, useful_threads(pool, work), rows, [&](int64_t begin, int64_t end) {
    Ballot ballot;
    int64_t result = begin * size[0].to * p.channels;
    for (int64_t row = begin; row < end; ++row) {
      const Taps &y = taps[1][row % size[1].to], &z = taps[2][row / size[1].to % size[2].to];
      const int64_t slice = row / size[1].to / size[2].to * size[2].from + z.first;
      for (const Taps& x : taps[0]) {
        for (int64_t c = 0; c < p.channels; ++c) {
          for (size_t k = 0; k < z.weights.size(); ++k) {
            for (size_t j = 0; j < y.weights.size(); ++j) {
              const int64_t line = (slice + k) * size[1].from + y.first + j;
              with_type(p.dtype, [&](auto s) {
                const auto* data = static_cast<const decltype(s)*>(buffers.data);
                add_votes(data + line * size[0].from * p.channels + c, p.channels, x,
                          double(z.weights[k]) * y.weights[j], ballot);
              });
            }
          }
          write_label(buffers.output, p.dtype, result++, ballot.take_winner());
        }
      }
    }
  });
}

}  // namespace

const char* resize_labels(const TfrResizeProblem& p, const TfrResizeBuffers& buffers,
                          const TfrThreads* pool) {
  bool shrinks = false;
  for (int a = 0; a < p.rank; ++a) shrinks |= p.from[a] > p.to[a];
  if (!p.antialias || !shrinks) return sample_labels(p, buffers, pool);
  return unless_out_of_memory([&] { count_votes(p, buffers, pool); });
}

}  // namespace tfr
