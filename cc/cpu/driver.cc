// Divides a sampling problem among threads, and between the block kernels and the general path.
//
// The scatter has no atomics. Each task owns a band of rows of one image's gradient, and skips the
// blocks of points that miss the band. So sums keep their order for any number of threads.
#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <vector>

#include "cc/cpu/crowding.h"
#include "cc/cpu/parallel.h"
#include "cc/cpu/passes.h"
#include "cc/cpu/point_passes.h"

namespace tfr {
namespace {

std::atomic<int32_t> routes{0};

// Lists the batch elements that sample each image, in ascending order.
class Samplers {
 public:
  template <class A>
  Samplers(const Plan<A>& p, const TfrBuffers& buffers) : first_(p.images + 1), elements_(p.batch) {
    for (int64_t n = 0; n < p.batch; ++n) ++first_[image_of(p, buffers, n)];
    std::partial_sum(first_.begin(), first_.end(), first_.begin());
    for (int64_t n = p.batch - 1; n >= 0; --n) elements_[--first_[image_of(p, buffers, n)]] = n;
  }
  const int64_t* of(int64_t image) const { return elements_.data() + first_[image]; }
  int64_t count(int64_t image) const { return first_[image + 1] - first_[image]; }

 private:
  std::vector<int64_t> first_, elements_;
};

template <class A>
class Driver {
 public:
  Driver(const TfrProblem& problem, const TfrBuffers& buffers, const TfrThreads* pool)
      : p_(job_.values), results_(problem.results), pool_(pool), kernels_(selected_kernels<A>()) {
    job_.values = make_plan<A>(problem, Purpose::kValues);
    if (results_ & kTfrGradWarp) job_.slopes = make_plan<A>(problem, Purpose::kSlopes);
    if (p_.antialiases) job_.profile = &profile_for<A>(problem.interpolation);
    job_.buffers = buffers;
    job_.warp = buffers.warp;
    job_.megabyte = problem.tiny_caches ? 1 << 6 : 1 << 20;
    if (results_ & kTfrGradWarp &&
        (p_.batch == 0 || (job_.slopes.is_flat && !problem.general_only))) {
      std::fill_n(static_cast<char*>(buffers.grad_warp), grad_warp_bytes(), 0);
      results_ &= ~kTfrGradWarp;
    }
    const bool sums_points = results_ & kTfrGradWarp && p_.source.shared && !p_.source.is_matrix();
    job_.sharers = sums_points ? p_.source.repeats : 1;

    // Only the general path returns an integer beyond 2^53 exactly from a pixel centre.
    const bool in_blocks = !problem.general_only && p_.is_compact &&
                           p_.channels <= kBlockElements &&
                           (p_.dtype < kTfrInt64 || p_.copies_pixels || p_.votes);
    const int64_t fitting =
        in_blocks ? std::min<int64_t>(kBlockElements / p_.channels, kBlockPoints) : 16;
    job_.block_points = int(fitting >= 16 ? fitting / 16 * 16 : fitting);
    job_.blocks = divide_up<int64_t>(p_.points, job_.block_points);
    double work = double(p_.batch) * p_.points * (p_.channels + 3);
    for (int a = 0; a < p_.rank; ++a) work *= p_.axis[a].rule[0].count;
    if (results_ & kTfrGradData) work += double(p_.images) * p_.image_elements;
    // The block kernels finish a small image in the time that another thread takes to wake.
    const double pace = in_blocks && !problem.tiny_caches ? 4 : 1;
    threads_ = useful_threads(pool, (results_ == kTfrOutput ? work : 2 * work) / pace);

    if (p_.antialiases) threads_ = useful_threads(pool, 8 * work);
    if (!in_blocks) {
      note_route(kTfrPointByPoint);
      others_ = new_point_passes(job_);
      return;
    }
    if (p_.antialiases) find_stretched();
    if (others_) threads_ = useful_threads(pool, 32 * work), note_route(kTfrStretched);
    if (others_ && !job_.stretched) return;
    // Batch elements share windows in groups of up to 32, to limit the images read at one time.
    for (int few = 2; few <= 32 && results_ == kTfrOutput && !job_.stretched; ++few) {
      if (p_.source.repeats % few == 0) job_.sharers = few;
    }
    passes_.reset(kernels_.new_plain_passes(job_));
    if (!job_.stretched)
      sorted_ = sort_points(job_, *passes_, pool, threads_, results_ & kTfrGradData);
  }

  void run() {
    if (results_ == kTfrOutput) return sample();
    const bool scatters = results_ & kTfrGradData && p_.images * p_.image_elements > 0;
    const bool differentiates = results_ & kTfrGradWarp;
    job_.scatter_differentiates = differentiates && scatters && passes_ && job_.sharers == 1;
    std::vector<MatrixSums> sums(differentiates && p_.source.is_matrix() ? p_.batch * job_.blocks
                                                                         : 0);
    job_.matrix_sums = sums.data();
    const bool to_neighbours =
        differentiates && p_.antialiases && others_ && !p_.source.is_matrix();
    std::vector<A> neighbour_gradients(
        to_neighbours ? p_.source.warps * p_.points * neighbour_gradients_per_point(p_.rank) : 0);
    job_.neighbour_gradients = neighbour_gradients.data();
    if (differentiates) ask_for_huge_pages(job_.buffers.grad_warp, grad_warp_bytes());
    const int64_t blocks = differentiates ? p_.batch / job_.sharers * job_.blocks : 0;
    if (passes_ && !job_.scatter_differentiates)
      run_ranges(pool_, threads_, blocks,
                 [&](int64_t begin, int64_t end) { passes_->differentiate(begin, end); });
    if (scatters) scatter();
    if (others_)
      run_ranges(pool_, threads_, blocks,
                 [&](int64_t begin, int64_t end) { others_->differentiate(begin, end); });
    if (to_neighbours) add_neighbour_gradients();
    if (differentiates && p_.source.is_matrix()) write_matrices();
  }

 private:
  // Sets `others_` if any point is stretched, and the job's `stretched` if only some points are.
  void find_stretched() {
    std::unique_ptr<StretchedPasses<A>> passes;
    if constexpr (sizeof(A) == 4) {
      if (!p_.votes) passes.reset(selected_set().new_stretched_passes(job_));
    }
    if (!passes) passes = new_point_passes(job_);
    const int64_t warps = p_.batch && p_.points ? p_.source.warps : 0;
    const bool is_uniform = p_.source.kind == Source::kAffine;
    stretched_.resize(is_uniform ? warps : warps * p_.points);
    if (is_uniform) {
      for (int64_t n = 0; n < warps; ++n) {
        const PreparedMatrix matrix = prepare_matrix(p_, job_.buffers.warp, n);
        const A anywhere[3] = {};
        const MatrixJacobian<A, A> jacobian(p_, matrix.in<A>(), anywhere);
        stretched_[n] = Stretching<ScalarMath, A>(jacobian.value(), p_.rank).is_stretched();
      }
    } else {
      run_ranges(pool_, threads_, warps * job_.blocks, [&](int64_t begin, int64_t end) {
        passes->find_stretched(begin, end, stretched_.data());
      });
    }
    const auto holds = [&](int flag) {
      return !stretched_.empty() && memchr(stretched_.data(), flag, stretched_.size());
    };
    if (!holds(1)) return;
    others_ = std::move(passes);
    if (!holds(0)) return;
    if (is_uniform) {
      for (const uint8_t flag : std::exchange(stretched_, {}))
        stretched_.insert(stretched_.end(), p_.points, flag);
    }
    job_.stretched = stretched_.data();
  }

  void add_neighbour_gradients() const {
    run_ranges(pool_, threads_, p_.source.warps * p_.points, [&](int64_t begin, int64_t end) {
      int32_t index[3];
      index_in_grid(p_.source, 3, begin % p_.points, index);
      for (int64_t point = begin; point < end; ++point) {
        collect_neighbour_gradients(p_, job_.neighbour_gradients, point, index,
                                    job_.buffers.grad_warp);
        for (int a = 0; a < 3 && ++index[a] == p_.source.grid[a]; ++a) index[a] = 0;
      }
    });
  }

  int64_t grad_warp_bytes() const {
    return p_.source.warps * p_.source.entries * bytes_of(p_.source.dtype);
  }

  void sample() const {
    if (p_.channels == 0) return;
    ask_for_huge_pages(job_.buffers.output,
                       p_.batch * p_.points * p_.channels * bytes_of(p_.output_dtype));
    run_ranges(pool_, threads_, p_.batch / job_.sharers * job_.blocks,
               [&](int64_t begin, int64_t end) {
                 if (passes_) passes_->sample(begin, end);
                 if (others_) others_->sample(begin, end);
               });
  }

  // Writes each matrix's gradient. Blocks are summed in order, so threads cannot change the result.
  void write_matrices() const {
    const int64_t blocks = p_.source.repeats * job_.blocks;
    for (int64_t n = 0; n < p_.source.warps; ++n) {
      MatrixSums total{};
      for (int64_t block = n * blocks; block < (n + 1) * blocks; ++block) {
        for (int k = 0; k < 16; ++k)
          total.at[k / 4][k % 4] += job_.matrix_sums[block].at[k / 4][k % 4];
      }
      const double divisor = prepare_matrix(p_, job_.buffers.warp, n).divisor;
      for_each_matrix_entry(p_, [&](int row, int column, int k) {
        write_float(job_.buffers.grad_warp, p_.source.dtype, n * p_.source.entries + k,
                    total.at[row][column] / divisor);
      });
    }
  }

  void scatter() {
    const int64_t elements = p_.image_elements, height = p_.axis[p_.rank - 1].size;
    ask_for_huge_pages(job_.buffers.grad_data, p_.images * elements * bytes_of(p_.dtype));
    const Samplers samplers(p_, job_.buffers);
    const bool images_suffice = p_.images % threads_ == 0 || p_.images >= 4 * threads_;
    const int64_t bands = images_suffice || p_.rank == 1 ? 1 : std::min<int64_t>(threads_, height);
    std::vector<Reach> reach(bands > 1 && passes_ ? p_.batch * job_.blocks : 0);
    run_ranges(pool_, threads_, reach.size(),
               [&](int64_t begin, int64_t end) { passes_->survey(begin, end, reach.data()); });

    run_tasks(pool_, threads_, p_.images * bands, [&](int64_t task) {
      const int64_t image = task / bands;
      Band<A> band{};
      band.batch_elements = samplers.of(image), band.batch_count = samplers.count(image);
      band.reach = reach.empty() ? nullptr : reach.data();
      band.rows = {edge(band, task % bands, bands), edge(band, task % bands + 1, bands)};
      const int64_t first = band.first = image * elements + band.rows.begin * (elements / height);
      const int64_t count = band.count = (band.rows.end - band.rows.begin) * (elements / height);
      if (count == 0) return;
      std::unique_ptr<A[]> own_sums;
      if (bytes_of(p_.dtype) != sizeof(A)) {
        own_sums.reset(band.sums = new A[count]);
        ask_for_huge_pages(band.sums, count * sizeof(A));
      } else {
        band.sums = static_cast<A*>(job_.buffers.grad_data) + first;
      }
      passes_ ? passes_->scatter(band) : void(std::fill_n(band.sums, count, A(0)));
      if (others_) others_->scatter(band);
      if (own_sums) kernels_.narrow(band.sums, count, job_.buffers.grad_data, p_.dtype, first);
    });
  }

  // Returns the first row of band `index`, chosen so that all bands get about as many blocks.
  int32_t edge(const Band<A>& band, int64_t index, int64_t bands) const {
    const int64_t height = p_.axis[p_.rank - 1].size, blocks = band.batch_count * job_.blocks;
    if (index == 0 || index == bands || !band.reach || blocks < 4 * bands) {
      return int32_t(height * index / bands);
    }
    std::vector<int32_t> anchors(std::min<int64_t>(blocks, 1024));
    for (size_t k = 0; k < anchors.size(); ++k) {
      const int64_t block = blocks * k / anchors.size();
      anchors[k] =
          band.reach[band.batch_elements[block / job_.blocks] * job_.blocks + block % job_.blocks]
              .anchor;
    }
    const auto quantile = anchors.begin() + anchors.size() * index / bands;
    std::nth_element(anchors.begin(), quantile, anchors.end());
    return *quantile;
  }

  Job<A> job_{};
  const Plan<A>& p_;
  int32_t results_;
  const TfrThreads* pool_;
  const Kernels<A>& kernels_;
  std::unique_ptr<PlainPasses<A>> passes_;  // null if `others_` takes every point
  std::unique_ptr<Passes<A>> others_;       // the general path, or the stretched points' passes
  std::vector<uint8_t> stretched_;
  std::unique_ptr<int32_t[]> sorted_;
  int threads_;
};

void run(TfrProblem p, const TfrBuffers& buffers, const TfrThreads* pool) {
  if (needs_double(p)) return Driver<double>(p, buffers, pool).run();
  if (p.results & kTfrGradData && crowds_a_pixel(make_plan<float>(p, Purpose::kValues), buffers)) {
    const int32_t rest = std::exchange(p.results, kTfrGradData) & ~kTfrGradData;
    Driver<double>(p, buffers, pool).run();
    if (!(p.results = rest)) return;
  }
  Driver<float>(p, buffers, pool).run();
}

}  // namespace

void note_route(TfrRoute route) {
  if (!(routes.load(std::memory_order_relaxed) & route)) routes |= route;
}

}  // namespace tfr

int32_t tfr_cpu_take_routes() { return tfr::routes.exchange(0); }

const char* tfr_cpu_run(const TfrProblem* p, const TfrBuffers* buffers, const TfrThreads* pool) {
  if (const char* error = tfr_check(p)) return error;
  for (int64_t n = 0; buffers->image_index && n < p->batch; ++n) {
    if (buffers->image_index[n] < 0 || buffers->image_index[n] >= p->images)
      return "an image index lies outside [0, data's batch)";
  }
  return tfr::unless_out_of_memory([&] { tfr::run(*p, *buffers, pool); });
}
