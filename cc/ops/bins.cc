// The op that prepares the boxes of `roi_align` for ResamplerV2Sums.
#include "cc/ops/call.h"

namespace tfr {
namespace {

void prepare(Call& call, const Attributes& attributes) {
  BinsProblem& p = call.bins;
  const int64_t ratio = attributes.integer("sampling_ratio", 0);
  const int64_t has_levels = attributes.integer("has_levels", 0);
  if (ratio < 0 || ratio > kTfrMostSamples) refuse("sampling_ratio must lie between 0 and 2^20");
  if (has_levels > 1) refuse("levels holds at most one tensor");
  p.in_double = attributes.storage("T").dtype == kTfrFloat64;
  p.aligned = int32_t(attributes.integer("aligned", true));
  p.sampling_ratio = int32_t(ratio), p.has_levels = int32_t(has_levels);
  call.inputs = 3 + p.has_levels, call.outputs = 2;
}

Shapes resolve(Call& call, const Shapes& inputs, bool) {
  const Shape &corners = inputs[0], &scales = inputs[1], &layout = inputs[2];
  BinsProblem& p = call.bins;
  if (!layout.may_have_rank(3, 5))
    refuse("layout must be [1, *bins, 0] with 1 to 3 sizes; got " + layout.text());
  if (layout.rank() < 0) return {Shape::unknown(), Shape::unknown()};
  p.rank = layout.rank() - 2;
  corners.expect("corners", Dims{{kUnknown, 0}, {2 * p.rank, 0}});
  if (!scales.may_have_rank(0, 1) || (scales.rank() == 1 && scales[0] == 0))
    refuse("scales must hold one number for each level; got " + scales.text());
  if (p.has_levels) inputs[3].expect("levels", Dims{corners.dim(0)});
  p.boxes = corners[0], p.levels = scales.rank() == 0 ? 1 : scales[0];
  for (int a = 0; a < p.rank; ++a) {
    if ((p.bins[a] = layout[1 + a]) == 0) refuse("a box needs at least one bin along each axis");
  }
  return {Dims{corners.dim(0), {2, 0}, {p.rank, 0}}, Dims{corners.dim(0), {1 + p.rank, 0}}};
}

const char* run(const Call& call, const TfrArray* inputs, const TfrArray* outputs,
                const TfrExecutor& on) {
  const BinsProblem& p = call.bins;
  const BinsCall bins{p,
                      inputs[0].data,
                      inputs[1].data,
                      p.has_levels ? static_cast<const int32_t*>(inputs[3].data) : nullptr,
                      outputs[0].data,
                      static_cast<int32_t*>(outputs[1].data)};
  if (!on.threads) return cuda::run_bins(bins, on.stream);
  for (int64_t n = 0; n < p.boxes; ++n) {
    if (!(p.in_double ? make_bins<double>(bins, n) : make_bins<float>(bins, n)))
      return "a box is too large: a bin is limited to 2^20 samples, and takes about one per pixel";
  }
  return nullptr;
}

constexpr Family kFamily{resolve, run};

}  // namespace

// `layout` is an empty tensor whose shape gives the number of bins along each axis. cc/core/bins.h
// describes the outputs.
std::vector<Op> bins_ops() {
  return {{"ResamplerV2Bins", "corners: T\nscales: T\nlayout: float\nlevels: has_levels * int32",
           "frames: T\ncounts: int32",
           "T: {float, double}\nhas_levels: int >= 0 = 0\naligned: bool = true\n"
           "sampling_ratio: int = 0",
           prepare, &kFamily}};
}

}  // namespace tfr
