#include "cc/cpu/point_passes.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "cc/core/point.h"
#include "cc/core/stretched_point.h"
#include "cc/cpu/ballot.h"

namespace tfr {
namespace {

constexpr int kChunk = 64;  // channels that the general path sums at a time

template <class A>
StretchedPoint<A> point_of(const Plan<A>& plan, const StretchedTask<A>& t) {
  const int64_t origin = image_of(plan, t.job.buffers, t.batch) * plan.image_elements;
  return {plan,
          *t.job.profile,
          t.job.buffers,
          t.footprint,
          t.site,
          origin,
          (t.batch * plan.points + t.point) * plan.channels};
}

// Calls f(a value of the data's type, first channel, count) for each run of up to kChunk channels.
template <class A, class F>
void for_each_chunk(const Plan<A>& plan, F f) {
  for (int64_t first = 0; first < plan.channels; first += kChunk) {
    with_type(plan.dtype, [&](auto s) {
      if constexpr (std::is_same_v<SumType<decltype(s)>, A>)
        f(s, first, int(lesser<int64_t>(plan.channels - first, kChunk)));
    });
  }
}

// The map's Jacobian at one point, and how it stretches the kernel. Empty without `antialias`.
template <class A>
struct Neighbourhood {
  std::optional<MatrixJacobian<A, A>> of_matrix;
  std::optional<WarpJacobian<A>> of_warp;
  std::optional<Stretching<ScalarMath, A>> stretching;

  Neighbourhood(const Job<A>& job, const PointSource<A>& source, int64_t batch, int64_t point) {
    const Plan<A>& plan = job.values;
    if (!plan.antialiases) return;
    int32_t index[3] = {};
    index_in_grid(plan.source, plan.rank, point, index);
    if (plan.source.is_matrix()) {
      const A place[] = {A(index[0]), A(index[1]), A(index[2])};
      of_matrix.emplace(plan, source.matrix.template in<A>(), place);
    } else {
      of_warp.emplace(plan, job.buffers.warp, first_entry(plan.source, batch) + point * plan.rank,
                      index);
    }
    stretching.emplace(of_matrix ? of_matrix->value() : of_warp->value, plan.rank);
  }

  bool is_stretched() const { return stretching && stretching->is_stretched(); }
};

template <class A>
class PointPasses final : public StretchedPasses<A> {
 public:
  explicit PointPasses(const Job<A>& job) : job_(job), plan_(job.values) {}

  void find_stretched(int64_t begin, int64_t end, uint8_t* stretched) const override {
    for_each_point(plan_.source.repeats, begin, end, [&](const Visit& v) {
      stretched[in_warps(v.task.batch, v.task.point)] = v.near.is_stretched();
    });
  }

  void sample(int64_t begin, int64_t end) const override {
    if constexpr (sizeof(A) == 4) {
      if (plan_.votes) return vote(begin, end);
    }
    std::vector<A> values(plan_.antialiases ? plan_.channels : 0);
    for_each_point(1, begin, end, [&](const Visit& v) {
      if (!v.near.is_stretched()) return v.plain(plan_).template sample<kChunk>(0, plan_.channels);
      v.task.sample(values.data());
      const int64_t first = (v.task.batch * plan_.points + v.task.point) * plan_.channels;
      selected_kernels<A>().narrow(values.data(), plan_.channels, job_.buffers.output,
                                   plan_.output_dtype, first);
    });
  }

  void differentiate(int64_t begin, int64_t end) const override {
    for_each_point(job_.sharers, begin, end, [&](const Visit& v) {
      PointGradient<A> gradient{};
      Square<A> to_jacobian{};
      if (v.near.is_stretched()) {
        for (StretchedTask<A> t = v.task; t.batch < v.task.batch + job_.sharers; ++t.batch)
          t.differentiate(gradient);
        to_jacobian = v.near.stretching->pull_back(gradient.to_inverse);
      } else {
        differentiate_point(job_, v.task.batch, v.task.point, gradient.to_point);
      }
      plan_.source.is_matrix() ? add_to_matrix(v, gradient.to_point, to_jacobian)
                               : write_entries(v, gradient.to_point, to_jacobian);
    });
  }

  void scatter(const Band<A>& band) const override {
    for (int64_t k = 0; k < band.batch_count; ++k) {
      const int64_t begin = band.batch_elements[k] * job_.blocks;
      for_each_point(1, begin, begin + job_.blocks, [&](const Visit& v) {
        if (v.near.is_stretched()) return v.task.scatter(band);
        v.plain(plan_).scatter(0, plan_.channels, [&](int64_t element, A term) {
          if (uint64_t(element - band.first) < uint64_t(band.count))
            band.sums[element - band.first] += term;
        });
      });
    }
  }

 private:
  struct Visit {
    int64_t block;
    const PointSource<A>& source;
    const Neighbourhood<A>& near;
    StretchedTask<A> task;

    Point<A> plain(const Plan<A>& plan) const {
      return {plan, task.job.buffers, task.batch, task.point, task.site};
    }
  };

  void vote(int64_t begin, int64_t end) const {
    Ballot ballot;
    for_each_point(1, begin, end, [&](const Visit& v) {
      const int64_t first = (v.task.batch * plan_.points + v.task.point) * plan_.channels;
      for (int64_t c = 0; c < plan_.channels; ++c) {
        const auto add = [&](int64_t element, A weight) {
          ballot.add(key_of_tap(plan_, job_.buffers, element, c), weight);
        };
        v.near.is_stretched() ? point_of(plan_, v.task).for_each_vote(add)
                              : v.plain(plan_).for_each_weight(add);
        write_label(job_.buffers.output, plan_.dtype, first + c, ballot.take_winner());
      }
    });
  }

  int64_t in_warps(int64_t batch, int64_t point) const {
    return plan_.source.warp_of(batch) * plan_.points + point;
  }

  void for_each_point(int64_t sharers, int64_t begin, int64_t end,
                      const std::function<void(const Visit&)>& f) const {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t batch = block / job_.blocks * sharers;
      const int64_t first = block % job_.blocks * job_.block_points;
      const PointSource<A> source(plan_, job_.buffers.warp, batch);
      for (int64_t i = first; i < std::min(first + job_.block_points, plan_.points); ++i) {
        if (job_.stretched && !job_.stretched[in_warps(batch, i)]) continue;
        const Neighbourhood<A> near(job_, source, batch, i);
        const auto footprint = near.is_stretched() ? near.stretching->footprint() : Footprint<A>{};
        f({block, source, near, {job_, batch, i, source.site(i, near.is_stretched()), footprint}});
      }
    }
  }

  void add_to_matrix(const Visit& v, const A* to_point, const Square<A>& to_jacobian) const {
    const auto add = [&](const auto& share) {
      for_each_matrix_entry(plan_, [&](int row, int column, int) {
        job_.matrix_sums[v.block].at[row][column] += share.at[row][column];
      });
    };
    const auto pull_back = [&](auto zero) {
      using X = decltype(zero);
      const X terms[] = {X(to_point[0]), X(to_point[1]), X(to_point[2])};
      Matrix<X> share{};
      v.source.template project<X>(v.task.point)
          .pull_back(plan_.rank, plan_.source.kind == Source::kProjective, terms, share);
      add(share);
    };
    if (!v.near.is_stretched()) return v.source.in_double() ? pull_back(0.0) : pull_back(0.0f);
    Matrix<A> share{};
    v.near.of_matrix->pull_back(to_point, to_jacobian, share);
    add(share);
  }

  void write_entries(const Visit& v, const A* to_point, const Square<A>& to_jacobian) const {
    const int64_t point = in_warps(v.task.batch, v.task.point);
    for (int a = 0; a < plan_.rank; ++a) {
      write_float(job_.buffers.grad_warp, plan_.source.dtype,
                  point * plan_.rank + plan_.axis[a].component, to_point[a]);
    }
    if (!v.near.is_stretched()) return;
    write_neighbour_gradients(
        plan_.rank, v.near.of_warp->start, to_jacobian,
        job_.neighbour_gradients + point * neighbour_gradients_per_point(plan_.rank));
  }

  const Job<A>& job_;
  const Plan<A>& plan_;
};

}  // namespace

template <class A>
std::unique_ptr<StretchedPasses<A>> new_point_passes(const Job<A>& job) {
  return std::make_unique<PointPasses<A>>(job);
}

template <class A>
void differentiate_point(const Job<A>& job, int64_t batch, int64_t point, A* gradient) {
  const Plan<A>& plan = job.slopes;
  const Site<A> site = PointSource<A>(plan, job.buffers.warp, batch).site(point);
  for (int64_t k = 0; k < job.sharers; ++k) {
    Point<A> sharer(plan, job.buffers, batch + k, point, site);
    for (int a = 0; a < plan.rank; ++a) {
      const A part = sharer.template gradient_along<kChunk>(a, 0, kChunk);
      gradient[a] = k ? gradient[a] + part : part;
    }
  }
}

template <class A>
void StretchedTask<A>::sample(A* values) const {
  const StretchedPoint<A> taps = point_of(job.values, *this);
  for_each_chunk(job.values, [&](auto s, int64_t first, int count) {
    taps.template sample<decltype(s), kChunk>(first, count, values + first);
  });
}

template <class A>
void StretchedTask<A>::differentiate(PointGradient<A>& gradient) const {
  const StretchedPoint<A> taps = point_of(job.slopes, *this);
  for_each_chunk(job.values, [&](auto s, int64_t first, int count) {
    if constexpr (!std::is_integral_v<decltype(s)>)
      taps.template differentiate<decltype(s), kChunk>(first, count, gradient);
  });
}

template <class A>
void StretchedTask<A>::scatter(const Band<A>& band) const {
  const StretchedPoint<A> taps = point_of(job.values, *this);
  if (!taps.may_reach(band.rows.begin, band.rows.end)) return;
  for (int64_t first = 0; first < job.values.channels; first += kChunk) {
    const int count = int(lesser<int64_t>(job.values.channels - first, kChunk));
    taps.template scatter<kChunk>(first, count, [&](int64_t element, const A* terms) {
      if (uint64_t(element - band.first) >= uint64_t(band.count)) return;
      for (int c = 0; c < count; ++c) band.sums[element - band.first + c] += terms[c];
    });
  }
}

template std::unique_ptr<StretchedPasses<float>> new_point_passes(const Job<float>&);
template std::unique_ptr<StretchedPasses<double>> new_point_passes(const Job<double>&);
template void differentiate_point(const Job<float>&, int64_t, int64_t, float*);
template void differentiate_point(const Job<double>&, int64_t, int64_t, double*);
template struct StretchedTask<float>;

}  // namespace tfr
