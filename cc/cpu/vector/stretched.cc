// The passes over the points that `antialias` stretches. Their footprints are found a vector of
// points at a time, and then each point takes its own taps.
#include <new>
#include <optional>

#include "cc/cpu/vector/footprints.h"
#include "cc/cpu/vector/stretched_rows.h"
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
      : job_(job), plan_(job.values), b_(job, layout_of(plan_)), jacobians_(job, b_) {
    if (b_.channels <= StretchedRows::kMostChannels) rows_.emplace(job, b_);
  }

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
      for (int i = 0, run = 0; i <= b_.count; ++i) {
        if (i < b_.count && is_stretched(i)) {
          sample(i, b_.staged + i * b_.channels), ++run;
        } else if (const int first = i - std::exchange(run, 0); first < i) {
          narrow_array(b_.staged + first * b_.channels, (i - first) * b_.channels,
                       job_.buffers.output, plan_.output_dtype, (b_.first + first) * b_.channels);
        }
      }
    });
  }

  void differentiate(int64_t begin, int64_t end) {
    for_each_block(job_, b_, job_.sharers, begin, end, [&](int64_t block) {
      if (!prepare()) return;
      std::fill_n(pulls_, divide_up(b_.count, N) * N, Pull<A>{});
      for_each_sharer(job_, b_, [&](int64_t) {
        const A* upstream = upstream_of(job_, b_);
        for (int i = 0; i < b_.count; ++i) {
          if (is_stretched(i) && !is_void_[i]) differentiate(i, upstream + i * b_.channels);
        }
      });
      pull_back(block);
    });
  }

  void scatter(const Band<A>& band) {
    for (int64_t k = 0; k < band.batch_count; ++k) {
      const int64_t begin = band.batch_elements[k] * job_.blocks;
      for_each_block(job_, b_, 1, begin, begin + job_.blocks, [&](int64_t) {
        if (!prepare()) return;
        const A* upstream = upstream_of(job_, b_);
        // Neighbours write overlapping bytes, so they are kept apart in time.
        for (int first = 0; first < kSlotStep; ++first) {
          for (int i = first; i < b_.count; i += kSlotStep) {
            if (is_stretched(i) && !is_void_[i]) scatter(i, upstream + i * b_.channels, band);
          }
        }
      });
    }
  }

 private:
  bool is_stretched(int i) const { return !b_.left_out || b_.left_out[i]; }

  // Finds the block's cells, footprints and boxes of taps. Returns whether any point is stretched.
  bool prepare() {
    if (b_.left_out && !memchr(b_.left_out, 1, b_.count)) return false;
    if (plan_.source.kind == Source::kWarp) number_points(plan_.source, b_.rank, b_, b_);
    b_.voids.count = 0;
    locate(sites_, b_, 0, divide_up(b_.count, N) * N, b_);
    memset(is_void_, 0, sizeof is_void_);
    for (const int i : b_.voids) is_void_[i] = true;
    Footprint<V> footprint;
    for (int i = 0; i < b_.count; i += N) {
      if (i == 0 || plan_.source.kind != Source::kAffine)
        footprint = Stretching<VectorMath, A, V>(jacobians_.at(i), b_.rank).footprint();
      footprints_[i / N] = footprint;
      for (int a = 0; a < 3; ++a) {
        Boxes& boxes = boxes_[i / N];
        if (a >= b_.rank) {
          boxes.first[a] = Ints<A>{}, boxes.count[a] = Ints<A>{} + 1, boxes.distance[a] = V{};
          continue;
        }
        const V fraction = load<N>(b_.fraction[a] + i);
        const TapRange<VectorMath, V> taps(*job_.profile, fraction, footprint.reach[a]);
        boxes.first[a] = load<N>(b_.cell[a] + i) + convert<int32_t>(taps.lead);
        boxes.count[a] = convert<int32_t>(taps.count), boxes.distance[a] = fraction - taps.lead;
      }
    }
    return true;
  }

  StretchedTask<A> task_of(int i) const {
    StretchedTask<A> task{job_, b_.batch, b_.point(i), {{}, is_void_[i]}, {}};
    const Footprint<V>& found = footprints_[i / N];
    for (int a = 0; a < b_.rank; ++a) {
      task.site.at[a] = {b_.cell[a][i], b_.fraction[a][i]};
      task.footprint.reach[a] = found.reach[a][i % N];
      for (int c = 0; c < b_.rank; ++c)
        task.footprint.inverse.at[a][c] = found.inverse.at[a][c][i % N];
    }
    return task;
  }

  TFR_INLINE TapBox box_of(unsigned i) const {
    TapBox box;
    const Boxes& boxes = boxes_[i / N];
    unroll<3>([&](auto a) {
      box.first[a] = boxes.first[a][i % N], box.count[a] = boxes.count[a][i % N];
      box.distance[a] = float(boxes.distance[a][i % N]);
      unroll<3>([&](auto c) {
        box.inverse.at[a][c] = float(footprints_[i / N].inverse.at[a][c][i % N]);
      });
    });
    return box;
  }

  // A point's taps take too long for the processor to look ahead to the next ones'.
  TFR_INLINE void fetch_ahead(int i) const {
    constexpr int kAhead = 6;
    const unsigned k = i + kAhead;
    if (int(k) >= b_.count || i % 2) return;
    const Boxes& boxes = boxes_[k / N];
    if (boxes.count[2][k % N] > 1) return;
    const int64_t stride = int64_t{b_.stride[1]} * b_.element_bytes;
    uintptr_t row =
        reinterpret_cast<uintptr_t>(b_.image) + boxes.first[1][k % N] * stride +
        (int64_t{boxes.first[0][k % N]} + boxes.count[0][k % N]) * b_.streams.pixel_bytes;
    for (int y = lesser(boxes.count[1][k % N], 16); y > 0; --y, row += stride) prefetch(row, 1);
  }

  TFR_INLINE void sample(int i, A* values) {
    if (rows_ && !is_void_[i]) {
      fetch_ahead(i);
      const TapBox box = box_of(i);
      if (!rows_->misses(box) && rows_->sample(box, values)) return;
    }
    task_of(i).sample(values);
  }

  TFR_INLINE void differentiate(int i, const A* upstream) {
    fetch_ahead(i);
    const TapBox box = box_of(i);
    if (rows_ && (rows_->misses(box) || rows_->differentiate(box, upstream, pulls_[i]))) return;
    task_of(i).differentiate(pulls_[i]);
  }

  TFR_INLINE void scatter(int i, const A* upstream, const Band<A>& band) {
    const TapBox box = box_of(i);
    if (rows_ && (rows_->misses(box) || rows_->scatter(box, upstream, band))) return;
    task_of(i).scatter(band);
  }

  // From the block's pulls to the warp or the matrix.
  void pull_back(int64_t block) {
    const int rank = b_.rank;
    Matrix<V> sums{};
    for (int i = 0; i < b_.count; i += N) {
      Pull<V> pull{};
      for (int lane = 0; lane < N; ++lane) {
        const Pull<A>& own = pulls_[i + lane];
        each_axis(rank, [&](int a) { pull.to_point[a][lane] = own.to_point[a]; });
        each_pair(rank,
                  [&](int a, int c) { pull.to_inverse.at[a][c][lane] = own.to_inverse.at[a][c]; });
      }
      const Square<V> to_jacobian =
          Stretching<VectorMath, A, V>(jacobians_.at(i), rank).pull_back(pull.to_inverse);
      if (plan_.source.is_matrix()) {
        jacobians_.of_matrix(i).pull_back(pull.to_point, to_jacobian, sums);
        continue;
      }
      for (int lane = 0; lane < lesser(N, b_.count - i); ++lane) {
        if (!is_stretched(i + lane)) continue;
        const int64_t point = b_.warp_first + i + lane;
        int start[3];
        Square<A> own;
        each_pair(rank, [&](int a, int c) { own.at[a][c] = to_jacobian.at[a][c][lane]; });
        each_axis(rank, [&](int a) {
          start[a] = jacobians_.start[a][lane];
          write_float(job_.buffers.grad_warp, plan_.source.dtype,
                      point * rank + plan_.axis[a].component, pulls_[i + lane].to_point[a]);
        });
        write_debts(rank, start, own, job_.debts + point * debts_per_point(rank));
      }
    }
    if (!plan_.source.is_matrix()) return;
    for_each_matrix_entry(plan_, [&](int row, int column, int) {
      job_.matrix_sums[block].at[row][column] += add_lanes<1>(sums.at[row][column]);
    });
  }

  // The plan, but with cells that start at the pixel below, whatever the kernel.
  static Plan<A> unrounded(Plan<A> plan) {
    plan.filter.rounding = Rounding::kNone;
    return plan;
  }

  struct Boxes {
    Ints<A> first[3], count[3];
    V distance[3];
  };

  const Job<A>& job_;
  const Plan<A>& plan_;
  const Plan<A> sites_ = unrounded(plan_);
  Block<A> b_;
  Jacobians<A> jacobians_;
  std::optional<StretchedRows> rows_;
  bool is_void_[kBlockPoints];
  Footprint<V> footprints_[kBlockPoints / N];
  Boxes boxes_[kBlockPoints / N];
  Pull<A> pulls_[kBlockPoints];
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
