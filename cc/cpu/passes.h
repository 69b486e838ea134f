// What the driver, which is built once, asks of vector/, which is built per instruction set.
#pragma once

#include "cc/core/footprint.h"
#include "cc/cpu/lines.h"
#include "cc/cpu/memory.h"

namespace tfr {

constexpr int kBlockPoints = 256;
constexpr int kBlockElements = 4096;  // points times channels
// A result of this size would push the data out of a core's own cache, so it is written past it.
constexpr int64_t kUncachedMegabytes = 2;

using MatrixSums = Matrix<double>;  // a block's share of a prepared matrix's gradient

template <class A>
struct Job {
  Plan<A> values;
  Plan<A> slopes;            // only where the warp's gradient is wanted
  const Filter<A>* profile;  // under `antialias`
  TfrBuffers buffers;
  int64_t megabyte;  // of cache, in bytes
  int block_points;
  int64_t blocks;               // per batch element
  int64_t sharers;              // consecutive batch elements that take one block's windows
  bool scatter_differentiates;  // the scatter also finds the warp's gradient
  const uint8_t* stretched;     // per point of the warps, whether the blocks leave it out; or null
  MatrixSums* matrix_sums;      // per block of the whole batch
  A* neighbour_gradients;       // of stretched points to their neighbours in a warp
  const void* warp;             // in the order in which points are visited
  const int32_t* visits = nullptr;  // each warp's points, if not in their own order
  int strip_shift;                  // they are then sorted by their row, shifted right by this
};

// Pixels [begin, end) of the outermost spatial axis.
struct Rows {
  int32_t begin, end;
};

// The rows that a block of points may write, and one of them, which decides the band it belongs to.
struct Reach {
  Rows rows;
  int32_t anchor;
};

// Part of one image's gradient, which one thread sums alone.
template <class A>
struct Band {
  Rows rows;
  A* sums;               // the first of those rows
  int64_t first, count;  // their elements in the data
  const int64_t* batch_elements;
  int64_t batch_count;
  const Reach* reach;  // per block of the whole batch; null if the band is the whole image
};

// The passes over one job's blocks. A range of blocks is counted through the batch: for `sample`
// and `differentiate`, through its groups of sharers.
template <class A>
class Passes {
 public:
  virtual ~Passes() = default;
  virtual void sample(int64_t begin, int64_t end) const = 0;
  virtual void differentiate(int64_t begin, int64_t end) const = 0;
  virtual void scatter(const Band<A>&) const = 0;
};

// They leave out the stretched points. Their scatter also clears the band.
template <class A>
class PlainPasses : public Passes<A> {
 public:
  virtual void survey(int64_t begin, int64_t end, Reach*) const = 0;
  // Per point, the strip that its window starts in.
  virtual void find_strips(int64_t begin, int64_t end, uint8_t* strips) const = 0;
};

// They take only the stretched points, after the plain passes.
template <class A>
class StretchedPasses : public Passes<A> {
 public:
  // Writes the job's `stretched`, for a range of blocks that is counted through the warps.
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

// A build may lack any of them.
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

void note_route(TfrRoute);

}  // namespace tfr
