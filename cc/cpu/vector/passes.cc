// Implements the interface of ../passes.h for one instruction set.
#include <new>

#include "cc/cpu/vector/data_gradient.h"
#include "cc/cpu/vector/sums.h"

#define TFR_PASTE(a, b) a##b
#define TFR_KERNELS_OF(isa) TFR_PASTE(isa, _kernels)

namespace tfr {
namespace {

template <class A>
class BlockPasses final : public PlainPasses<A> {
 public:
  explicit BlockPasses(const Job<A>& job)
      : job_(job), values_(choose_stages(job.values, Purpose::kValues)) {
    const Plan<A>& plan = job.values;
    if (job.slopes.rank) slopes_ = choose_stages(job.slopes, Purpose::kSlopes);
    layout_ = layout_of(plan), layout_.fill = fill_, layout_.filled = plan.skips_nan;
    for (int c = 0; c < plan.channels; ++c) {
      fill_[c] = Fill(plan, job.buffers).at<A>(c);
      layout_.filled |= fill_[c] != 0;
    }
    note_route(values_.taps ? kTfrUnrolled : kTfrAnyShape);
  }

  void sample(int64_t begin, int64_t end) const override {
    Block<A>& block = new_worker().block;
    block.needs_index = !(values_.taps && job_.values.source.is_matrix());
    // The `copy` stage writes the fill value directly, so the fill value's weight is not needed.
    if (values_.copy) block.filled = false;
    (values_.copy            ? copy_blocks<A>
     : job_.values.skips_nan ? skip_nan_in_blocks<A>
                             : sample_blocks<A>)(job_, values_, block, begin, end);
  }
  void differentiate(int64_t begin, int64_t end) const override {
    Worker& worker = new_worker();
    differentiate_blocks(job_, worker.block, worker.warp_gradient, begin, end);
  }
  void survey(int64_t begin, int64_t end, Reach* reach) const override {
    survey_blocks(job_, values_, new_worker().block, begin, end, reach);
  }
  void find_strips(int64_t begin, int64_t end, uint8_t* strips) const override {
    tfr::find_strips(job_, values_, new_worker().block, begin, end, strips);
  }
  void scatter(const Band<A>& band) const override {
    Worker& worker = new_worker();
    scatter_band(job_, values_, worker.block, worker.warp_gradient, band);
  }

 private:
  struct Worker {
    explicit Worker(const BlockPasses& p)
        : block(p.job_, p.layout_), warp_gradient(p.job_, p.slopes_, block) {}
    Block<A> block;
    WarpGradient<A> warp_gradient;
  };
  static_assert(sizeof(Worker) <= kWorkspaceBytes);
  Worker& new_worker() const { return *new (workspace()) Worker(*this); }

  const Job<A>& job_;
  Stages<A> values_, slopes_{};
  Layout<A> layout_;
  A fill_[kBlockElements];
};

template <class A>
PlainPasses<A>* new_plain_passes(const Job<A>& job) {
  return new BlockPasses<A>(job);
}

template <class A>
constexpr Kernels<A> kKernels{new_plain_passes<A>, gather_sums<A>, scatter_sums<A>, narrow_array<A>,
                              line_kernels<A>};

}  // namespace

const InstructionSet TFR_KERNELS_OF(TFR_ISA){kKernels<float>, kKernels<double>,
                                             new_stretched_passes};

}  // namespace tfr
