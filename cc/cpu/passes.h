// The interface between the drivers, compiled once, and vector/, compiled per instruction set.
#pragma once

#include <memory>

#include "cc/core/footprint.h"
#include "cc/cpu/lines.h"
#include "cc/cpu/memory.h"

namespace tfr {

constexpr int kBlockPoints = 256;
constexpr int kBlockElements = 4096;  // points times channels
// A result of this size would evict the data from a core's cache, so its stores bypass the cache.
constexpr int64_t kUncachedMegabytes = 2;

using MatrixSums = Matrix<double>;  // one block's share of a matrix's gradient

// What the passes of one call read. `A` is the type in which sums are taken: float or double.
template <class A>
struct Job {
  Plan<A> values;
  Plan<A> slopes;            // set only if the warp's gradient is wanted
  const Filter<A>* profile;  // the kernel that `antialias` stretches
  TfrBuffers buffers;
  int64_t megabyte;  // the bytes of a megabyte of cache; tests shrink it
  int block_points;
  int64_t blocks;               // per batch element
  int64_t sharers;              // how many consecutive batch elements share a warp's windows
  bool scatter_differentiates;  // the scatter also finds the warp's gradient
  const uint8_t* stretched;     // flags the warps' points that plain passes skip; may be null
  MatrixSums* matrix_sums;      // per block of the whole batch
  A* neighbour_gradients;       // terms that stretched points add to their neighbours' gradients
  const void* warp;             // in the order in which points are visited
  const int32_t* visits = nullptr;  // each warp's point indices in sorted order; null if unsorted
  int strip_shift;                  // points are sorted by strip: their row >> strip_shift
};

// Pixels [begin, end) of the outermost spatial axis.
struct Rows {
  int32_t begin, end;
};

// The rows that a block may write. The band holding row `anchor` finds the block's warp gradient.
struct Reach {
  Rows rows;
  int32_t anchor;
};

// A range of rows of one image's gradient, which one thread sums alone.
template <class A>
struct Band {
  Rows rows;
  A* sums;               // the band's accumulators, from its first row on
  int64_t first, count;  // the range of the data's elements that the rows hold
  const int64_t* batch_elements;
  int64_t batch_count;
  const Reach* reach;  // per block of the whole batch; null if the band is the whole image
};

// The passes over one job's blocks. `begin` and `end` count blocks through the whole batch, in
// which each group of `sharers` batch elements counts once for `sample` and `differentiate`.
template <class A>
class Passes {
 public:
  virtual ~Passes() = default;
  virtual void sample(int64_t begin, int64_t end) const = 0;
  virtual void differentiate(int64_t begin, int64_t end) const = 0;
  virtual void scatter(const Band<A>&) const = 0;
};

// The passes over all points that are not stretched. Their `scatter` also zeroes the band.
template <class A>
class PlainPasses : public Passes<A> {
 public:
  virtual void survey(int64_t begin, int64_t end, Reach*) const = 0;
  // Writes, for each point, the strip of rows in which its window starts.
  virtual void find_strips(int64_t begin, int64_t end, uint8_t* strips) const = 0;
};

// The passes over the points whose kernel `antialias` widens. They run after the plain passes.
template <class A>
class StretchedPasses : public Passes<A> {
 public:
  // Flags the stretched points. `begin` and `end` count blocks through the warps, not the batch.
  virtual void find_stretched(int64_t begin, int64_t end, uint8_t* stretched) const = 0;
};

template <class A>
struct SumsJob;
struct Slice;

template <class A>
struct Kernels {
  PlainPasses<A>* (*new_plain_passes)(const Job<A>&);
  void (*gather_sums)(const SumsJob<A>&, int64_t begin, int64_t end);
  bool (*scatter_sums)(const SumsJob<A>&, const Slice&);
  void (*narrow)(const A* source, int64_t count, void* array, TfrDtype, int64_t first);
  LineKernels<A> (*lines)();
};

struct InstructionSet {
  Kernels<float> floats;
  Kernels<double> doubles;
  StretchedPasses<float>* (*new_stretched_passes)(const Job<float>&);
};

// These symbols are weak, since a build may lack any of the instruction sets.
extern const InstructionSet baseline_kernels __attribute__((weak)),
    avx2_kernels __attribute__((weak)), avx512_kernels __attribute__((weak));

const InstructionSet& selected_set();

template <class A>
const Kernels<A>& selected_kernels() {
  if constexpr (sizeof(A) == 4) {
    return selected_set().floats;
  } else {
    return selected_set().doubles;
  }
}

// Sorts the points if that saves time. Sets the job's `visits` and `warp`; returns their memory.
template <class A>
std::unique_ptr<int32_t[]> sort_points(Job<A>&, const PlainPasses<A>&, const TfrThreads* pool,
                                       int threads, bool scatters);

// Runs tfr_cpu_run_resize for `majority`. The problem must be valid and not empty.
const char* resize_labels(const TfrResizeProblem&, const TfrResizeBuffers&, const TfrThreads*);

void note_route(TfrRoute);  // records which paths a call took, for the tests

}  // namespace tfr
