// The passes over the points whose kernel `antialias` widens, or stretches. They take a vector of
// points at a time, and leave to the general path any point that meets a NaN or the tensor's end.
#include <new>

#include "cc/cpu/vector/footprints.h"
#include "cc/cpu/vector/stretched_taps.h"
#include "cc/cpu/vector/warp_gradient.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

using A = float;

class Worker {
  static constexpr int N = kLanes<A>;
  using V = Vec<A>;

 public:
  explicit Worker(const Job<A>& job)
      : job_(job),
        plan_(job.values),
        b_(job, layout_of(plan_)),
        jacobians_(job, b_),
        taps_(job, b_) {}

  void find_stretched(int64_t begin, int64_t end, uint8_t* stretched) {
    for_each_block(job_, b_, plan_.source.repeats, begin, end, [&](int64_t) {
      number_points(plan_.source, b_.rank, b_, b_);
      for (int i = 0; i < b_.count; i += N) {
        const Square<V> j = jacobians_.at(i);
        if (!any(may_stretch<VectorMath, A>(j, b_.rank))) continue;  // the flags start as zeros
        const auto found = Stretching<VectorMath, A, V>(j, b_.rank).is_stretched();
        for (int lane = 0; lane < lesser(N, b_.count - i); ++lane)
          stretched[b_.warp_first + i + lane] = found[lane] != 0;
      }
    });
  }

  void sample(int64_t begin, int64_t end) {
    for_each_block(job_, b_, 1, begin, end, [&](int64_t) {
      if (!prepare()) return;
      const int channels = b_.channels;
      for_each_vector([&](int i, Lanes stretched, Lanes reading) {
        const Lanes undone = taps_.sample(boxes_, reading, stretched & ~reading);
        for_each_lane(undone, [&](int lane) { task_of(i, lane).sample(taps_.values(lane)); });
        for_each_lane(stretched, [&](int lane) {
          for (int c = 0; c < channels; c += 4)
            store(b_.staged + (i + lane) * channels + c, load<4>(taps_.values(lane) + c));
        });
      });
      for (int first = 0, end; first < b_.count; first = end + 1) {
        const void* gap = b_.left_out ? memchr(b_.left_out + first, 0, b_.count - first) : nullptr;
        end = gap ? int(static_cast<const uint8_t*>(gap) - b_.left_out) : b_.count;
        if (first == end) continue;
        narrow_array(b_.staged + first * channels, (end - first) * channels, job_.buffers.output,
                     plan_.output_dtype, (b_.first + first) * channels);
      }
    });
  }

  void differentiate(int64_t begin, int64_t end) {
    for_each_block(job_, b_, job_.sharers, begin, end, [&](int64_t block) {
      if (!prepare()) return;
      std::fill_n(gradients_, divide_up(b_.count, N), PointGradient<V>{});
      for_each_sharer(job_, b_, [&](int64_t) {
        const A* upstream = upstream_of(job_, b_);
        for_each_vector([&](int i, Lanes, Lanes reading) {
          if (!reading) return;
          PointGradient<V>& gradient = gradients_[i / N];
          const Lanes undone =
              taps_.differentiate(boxes_, reading, upstream + i * b_.channels, gradient);
          for_each_lane(undone, [&](int lane) {
            PointGradient<A> own{};
            task_of(i, lane).differentiate(own);
            each_axis(b_.rank, [&](int a) { gradient.to_point[a][lane] += own.to_point[a]; });
            each_pair(b_.rank, [&](int a, int c) {
              gradient.to_inverse.at[a][c][lane] += own.to_inverse.at[a][c];
            });
          });
        });
      });
      plan_.source.is_matrix() ? pull_to_matrix(block) : pull_to_warp();
    });
  }

  void scatter(const Band<A>& band) {
    const int outer = b_.rank - 1;
    for (int64_t k = 0; k < band.batch_count; ++k) {
      const int64_t begin = band.batch_elements[k] * job_.blocks;
      for_each_block(job_, b_, 1, begin, begin + job_.blocks, [&](int64_t) {
        if (!prepare()) return;
        const A* upstream = upstream_of(job_, b_);
        for_each_vector([&](int i, Lanes, Lanes reading) {
          // The fill mode may fold a box that crosses the image's border into any band.
          const Ints<A> first = boxes_.first[outer], end = first + boxes_.count[outer];
          const Lanes folding = signs(first | (b_.size[outer] - end));
          if (!(reading & (folding | signs((first - band.rows.end) & (band.rows.begin - end)))))
            return;
          for_each_lane(taps_.scatter(boxes_, reading, upstream + i * b_.channels, band),
                        [&](int lane) { task_of(i, lane).scatter(band); });
        });
      });
    }
  }

 private:
  // Finds the block's cells and footprints. Returns whether any point is stretched.
  bool prepare() {
    if (b_.left_out && !memchr(b_.left_out, 1, b_.count)) return false;
    if (plan_.source.kind == Source::kWarp) number_points(plan_.source, b_.rank, b_, b_);
    const int vectors = divide_up(b_.count, N);
    b_.nan_points.count = 0;
    locate(sites_, b_, 0, vectors * N, b_);
    for (int v = 0; v < vectors; ++v) {
      nan_points_[v] = 0, stretched_[v] = (1u << lesser(N, b_.count - v * N)) - 1;
      if (!is_uniform_) footprints_[v] = stretching(v * N).footprint();
    }
    if (is_uniform_ && std::exchange(footprint_owner_, b_.matrix_number) != b_.matrix_number)
      footprints_[0] = stretching(0).footprint();
    for (const int i : b_.nan_points) nan_points_[i / N] |= 1u << i % N;
    for (int i = 0; b_.left_out && i < b_.count; ++i) stretched_[i / N] ^= !b_.left_out[i] << i % N;
    return true;
  }

  __attribute__((noinline)) Stretching<VectorMath, A, V> stretching(int i) {
    return {jacobians_.at(i), b_.rank};
  }

  const Footprint<V>& footprint_at(int i) const { return footprints_[is_uniform_ ? 0 : i / N]; }

  // Sets `boxes_` for each vector, and calls f(first point, stretched lanes, lanes that read data).
  template <class F>
  TFR_INLINE void for_each_vector(F f) {
    for (int i = 0; i < b_.count; i += N) {
      if (const Lanes stretched = stretched_[i / N])
        f(i, stretched, find_boxes(i, stretched & ~nan_points_[i / N]));
    }
  }

  __attribute__((noinline)) Lanes find_boxes(int i, Lanes lanes) {
    const Footprint<V>& footprint = footprint_at(i);
    Ints<A> counts[3];
    boxes_.inverse = footprint.inverse;
    for (int a = 0; a < b_.rank; ++a) {
      const V fraction = load<N>(b_.fraction[a] + i);
      const TapRange<VectorMath, V> taps(*job_.profile, fraction, footprint.reach[a]);
      const Ints<A> first = load<N>(b_.cell[a] + i) + convert<int32_t>(taps.lead);
      boxes_.first[a] = first, boxes_.distance[a] = fraction - taps.lead;
      counts[a] = convert<int32_t>(taps.count);
      if (plan_.axis[a].fill_mode == kTfrConstant)
        lanes &= signs((first - b_.size[a]) & (-first - counts[a]));
    }
    if (i + N < b_.count) {
      boxes_.ahead = 0;
      for (int a = 0; a < b_.rank; ++a)
        boxes_.ahead += (int64_t{b_.cell[a][i + N]} - b_.cell[a][i]) * b_.stride[a];
    }
    const auto counts_too = mask_of(lanes);
    for (int a = 0; a < b_.rank; ++a)
      boxes_.count[a] = greatest_lane(counts_too ? counts[a] : Ints<A>{} + 1);
    return lanes;
  }

  StretchedTask<A> task_of(int i, int lane) const {
    StretchedTask<A> task{job_, b_.batch, b_.point(i + lane), {}, {}};
    const Footprint<V>& found = footprint_at(i);
    for (int a = 0; a < b_.rank; ++a) {
      task.site.at[a] = {b_.cell[a][i + lane], b_.fraction[a][i + lane]};
      task.footprint.reach[a] = found.reach[a][lane];
      for (int c = 0; c < b_.rank; ++c)
        task.footprint.inverse.at[a][c] = found.inverse.at[a][c][lane];
    }
    return task;
  }

  void pull_to_matrix(int64_t block) {
    Matrix<V> sums{};
    Square<V> to_inverse{};
    for (int i = 0; i < b_.count; i += N) {
      const PointGradient<V>& gradient = gradients_[i / N];
      each_pair(b_.rank,
                [&](int a, int c) { to_inverse.at[a][c] += gradient.to_inverse.at[a][c]; });
      // An affine map has one footprint, so `to_inverse` is summed, and pulled back once per block.
      const bool waits = is_uniform_ && i + N < b_.count;
      const Square<V> to_jacobian =
          waits ? Square<V>{} : to_jacobian_of(i, std::exchange(to_inverse, {}));
      jacobians_.of_matrix(i).pull_back(gradient.to_point, to_jacobian, sums);
    }
    for_each_matrix_entry(plan_, [&](int row, int column, int) {
      job_.matrix_sums[block].at[row][column] += add_lanes<1>(sums.at[row][column]);
    });
  }

  void pull_to_warp() {
    const int rank = b_.rank;
    for (int i = 0; i < b_.count; i += N) {
      if (!stretched_[i / N]) continue;
      const Square<V> to_jacobian = to_jacobian_of(i, gradients_[i / N].to_inverse);
      for_each_lane(stretched_[i / N], [&](int lane) {
        const int64_t point = b_.warp_first + i + lane;
        int start[3];
        Square<A> own;
        each_pair(rank, [&](int a, int c) { own.at[a][c] = to_jacobian.at[a][c][lane]; });
        each_axis(rank, [&](int a) {
          start[a] = jacobians_.start[a][lane];
          write_float(job_.buffers.grad_warp, plan_.source.dtype,
                      point * rank + plan_.axis[a].component, gradients_[i / N].to_point[a][lane]);
        });
        write_neighbour_gradients(
            rank, start, own,
            job_.neighbour_gradients + point * neighbour_gradients_per_point(rank));
      });
    }
  }

  __attribute__((noinline)) Square<V> to_jacobian_of(int i, const Square<V>& to_inverse) {
    return stretching(i).pull_back(to_inverse);
  }

  // Returns the plan without rounding, so that a cell is the coordinate's floor for every kernel.
  static Plan<A> unrounded(Plan<A> plan) {
    plan.filter.rounding = Rounding::kNone;
    return plan;
  }

  const Job<A>& job_;
  const Plan<A>& plan_;
  const Plan<A> sites_ = unrounded(plan_);
  Block<A> b_;
  Jacobians<A> jacobians_;
  StretchedTaps taps_;
  const bool is_uniform_ = plan_.source.kind == Source::kAffine;
  int64_t footprint_owner_ = -1;  // the matrix that footprints_[0] was computed from
  Lanes stretched_[kBlockPoints / N], nan_points_[kBlockPoints / N];
  Footprint<V> footprints_[kBlockPoints / N];
  TapBoxes boxes_{{}, {}, {1, 1, 1}, {}, 0};
  PointGradient<V> gradients_[kBlockPoints / N];
};

class BlockPasses final : public StretchedPasses<A> {
 public:
  explicit BlockPasses(const Job<A>& job) : job_(job) {}

  void find_stretched(int64_t begin, int64_t end, uint8_t* stretched) const override {
    new_worker().find_stretched(begin, end, stretched);
  }
  void sample(int64_t begin, int64_t end) const override { new_worker().sample(begin, end); }
  void differentiate(int64_t begin, int64_t end) const override {
    new_worker().differentiate(begin, end);
  }
  void scatter(const Band<A>& band) const override { new_worker().scatter(band); }

 private:
  static_assert(sizeof(Worker) <= kWorkspaceBytes);
  Worker& new_worker() const { return *new (workspace()) Worker(job_); }

  const Job<A>& job_;
};

}  // namespace

StretchedPasses<float>* new_stretched_passes(const Job<float>& job) { return new BlockPasses(job); }

}  // namespace TFR_ISA
}  // namespace tfr
