#include "cc/cpu/point_passes.h"

#include <algorithm>

#include "cc/core/point.h"
#include "cc/cpu/parallel.h"
#include "cc/cpu/stretched_kernels.h"

namespace tfr {
namespace {

// A point's place in the grid, kept without dividing.
struct Cursor {
  int64_t index[3] = {};

  Cursor(const Source& source, int64_t point) { index_in_grid(source, 3, point, index); }
  void advance(const Source& source) {
    for (int a = 0; a < 3 && ++index[a] == source.grid[a]; ++a) index[a] = 0;
  }
};

template <class X, class A>
void add_to_matrix(const Job<A>& job, int64_t batch, int64_t point, const A* gradient,
                   MatrixSums& sums) {
  const Plan<A>& plan = job.values;
  const X terms[] = {X(gradient[0]), X(gradient[1]), X(gradient[2])};
  Matrix<X> share{};
  project_point<X>(plan, job.buffers.warp, batch, point)
      .pull_back(plan.rank, plan.source.kind == Source::kProjective, terms, share);
  for_each_matrix_entry(
      plan, [&](int row, int column, int) { sums.at[row][column] += share.at[row][column]; });
}

}  // namespace

template <class A>
PointPasses<A>::PointPasses(const Job<A>& job, const Filter<A>* profile,
                            StretchedKernels<A> vectorised, const TfrThreads* pool, int threads)
    : job_(job), profile_(profile), stretched_{} {
  const Plan<A>& plan = job.values;
  const Source& source = plan.source;
  if (!profile || plan.batch * plan.points == 0) return;
  with_type(plan.dtype, [&](auto s) {
    if constexpr (std::is_same_v<SumType<decltype(s)>, A>)
      stretched_ = StretchedWork<A, decltype(s), OneLane<A>>::all();
  });
  if (vectorised.sample) stretched_ = vectorised;

  const int64_t warps = source.warps;
  if (source.kind == Source::kAffine) {
    // Its footprint is the same at every point.
    const auto stretches = [&](int64_t n) {
      return footprint_at(plan, job.buffers.warp, n * source.repeats, 0, Cursor(source, 0).index)
          .is_stretched;
    };
    int64_t count = 0;
    for (int64_t n = 0; n < warps; ++n) count += stretches(n);
    any_ = count > 0;
    for (int64_t n = 0; any_ && count < warps && n < warps; ++n)
      mask_.insert(mask_.end(), plan.points, stretches(n));
    return;
  }
  mask_.resize(warps * plan.points);
  run_ranges(pool, threads, mask_.size(), [&](int64_t begin, int64_t end) {
    int64_t batch = begin / plan.points * source.repeats, point = begin % plan.points;
    Cursor cursor(source, point);
    for (int64_t i = begin; i < end; ++i, cursor.advance(source)) {
      mask_[i] = footprint_at(plan, job.buffers.warp, batch, point, cursor.index).is_stretched;
      if (++point == plan.points) point = 0, batch += source.repeats;
    }
  });
  const size_t count = std::count(mask_.begin(), mask_.end(), 1);
  any_ = count > 0;
  if (count == 0 || count == mask_.size()) mask_ = {};
}

// Calls f(block, task, whether the point is stretched).
template <class A>
template <class F>
void PointPasses<A>::for_each_point(bool all, int64_t sharers, int64_t begin, int64_t end,
                                    F f) const {
  const Plan<A>& plan = job_.values;
  StretchedTask<A> task{job_, profile_ ? *profile_ : plan.filter, {}, 0, 0};
  for (int64_t block = begin; block < end; ++block) {
    task.batch = block / job_.blocks * sharers,
    task.point = block % job_.blocks * job_.block_points;
    const int64_t last = std::min(task.point + job_.block_points, plan.points);
    const uint8_t* mask =
        mask_.empty() ? nullptr : &mask_[plan.source.warp_of(task.batch) * plan.points];
    bool has_footprint = false;
    for (Cursor cursor(plan.source, task.point); task.point < last;
         ++task.point, cursor.advance(plan.source)) {
      const bool stretched = mask ? mask[task.point] : any_;
      if (stretched && !has_footprint) {
        task.footprint =
            footprint_at(plan, job_.buffers.warp, task.batch, task.point, cursor.index);
        has_footprint = plan.source.kind == Source::kAffine;
      }
      if (stretched || all) f(block, task, stretched);
    }
  }
}

template <class A>
void PointPasses<A>::sample(bool all, int64_t begin, int64_t end) const {
  for_each_point(all, job_.sharers, begin, end,
                 [&](int64_t, const StretchedTask<A>& task, bool stretched) {
                   if (stretched) return stretched_.sample(task);
                   Point<A>(job_.values, job_.buffers, task.batch, task.point)
                       .template sample<64>(0, job_.values.channels);
                 });
}

template <class A>
void PointPasses<A>::differentiate(bool all, int64_t begin, int64_t end) const {
  const Plan<A>& plan = job_.slopes;
  const Source& source = plan.source;
  for_each_point(
      all, job_.sharers, begin, end, [&](int64_t block, StretchedTask<A> task, bool stretched) {
        const int64_t batch = task.batch, point = task.point;
        A gradient[3] = {};
        if (!stretched)
          differentiate_point(plan, job_.buffers, batch, job_.sharers, point, gradient);
        for (; stretched && task.batch < batch + job_.sharers; ++task.batch)
          stretched_.differentiate(task, gradient);
        if (source.is_matrix()) {
          return (source.in_double ? add_to_matrix<double, A>
                                   : add_to_matrix<float, A>)(job_, batch, point, gradient,
                                                              job_.matrix_sums[block]);
        }
        for (int a = 0; a < plan.rank; ++a) {
          write_float(job_.buffers.grad_warp, source.dtype,
                      first_entry(source, batch) + point * plan.rank + plan.axis[a].component,
                      gradient[a]);
        }
      });
}

template <class A>
void PointPasses<A>::scatter(bool all, const Band<A>& band, int64_t first, int64_t count) const {
  if (all) std::fill_n(band.sums, count, A(0));
  for (int64_t k = 0; k < band.batch_count; ++k) {
    const int64_t begin = band.batch_elements[k] * job_.blocks;
    for_each_point(all, 1, begin, begin + job_.blocks,
                   [&](int64_t, const StretchedTask<A>& task, bool stretched) {
                     if (stretched) return stretched_.scatter(task, band, first, count);
                     Point<A>(job_.values, job_.buffers, task.batch, task.point)
                         .scatter(0, job_.values.channels, [&](int64_t element, A term) {
                           if (uint64_t(element - first) < uint64_t(count))
                             band.sums[element - first] += term;
                         });
                   });
  }
}

template class PointPasses<float>;
template class PointPasses<double>;

}  // namespace tfr
