// The kernels' C interface. It does not depend on TensorFlow. cc/ops and the fuzzer call it.
//
// A caller describes the work in a problem struct (options and sizes) and a buffers struct
// (pointers), and passes both to a tfr_cpu_run* or tfr_cuda_run* function. On a GPU the caller also
// provides scratch memory, whose size a *_scratch_bytes function gives.
#pragma once

#include "cc/core/options.h"

extern "C" {

enum TfrResult : int32_t { kTfrOutput = 1, kTfrGradData = 2, kTfrGradWarp = 4 };

// What the `warp` buffer holds: a list of points, or matrices. A matrix maps the result's grid to
// the data's grid, both in the units that `coordinates` names. The depth of a point is the divisor
// that a homography's last row gives it.
enum TfrSource : int32_t {
  kTfrPoints,       // [warps, points, rank]
  kTfrAffine,       // [warps, rank, rank + 1]
  kTfrPerspective,  // [warps, rank + 1, rank + 1]; depth <= 0 gives the fill value
  kTfrProjective    // as kTfrPerspective, but only depth == 0 gives the fill value
};

// The options and sizes of one call of the sampler. plan.cc turns them into a Plan.
struct TfrProblem {
  int32_t results;  // kTfrOutput, or one or both of the gradients
  int32_t rank;
  TfrDtype dtype;  // the data's dtype; a complex channel counts as two real channels
  TfrDtype warp_dtype;
  TfrSource source;
  TfrInterpolation interpolation;
  TfrFillMode fill_mode[3];  // x first
  TfrGradient gradient;
  TfrCoordinates coordinates;
  TfrIndexing indexing;
  int32_t converts;  // if set, the output and the fill value have `output_dtype`
  TfrDtype output_dtype;
  int32_t antialias;
  // The kernels support `skip_nan` only in the forward pass, on float data. The Python code builds
  // the other cases of `skip_nan` from plain samples.
  int32_t skips_nan;
  int32_t margin;  // extra pixels that the data holds at each end of a non-periodic axis
  // If set, under `reflect`, a point halfway between two pixels of a mirrored copy of the data
  // rounds to the same pixel as its mirror image in the data does.
  int32_t reflect_ties;
  int32_t order[3];       // the order of the derivative along each component of the warp
  int32_t deterministic;  // CUDA only; the CPU kernels are always deterministic
  int32_t general_only;   // bypasses the specialised paths, so that tests can compare results
  int32_t tiny_caches;    // lets small tests reach the code that is meant for large images
  // If set, points over `cutoff` pixels beyond the outermost pixel centres give the fill value.
  int32_t cuts_off;
  double cutoff, smoothing;
  double min_valid;  // under `skips_nan`, the least share of a sample's weight on valid pixels
  int64_t batch;     // the batch size of the result
  int64_t images;    // the data's batch size: `batch` or 1, or any size with an image index
  // The number of warps, which divides `batch`. Consecutive batch elements share a warp, and their
  // gradients to that warp are summed.
  int64_t warps;
  int64_t points;  // per batch element
  int64_t channels;
  int64_t fills;    // the number of fill values, which repeat along the channels; 0 fills with zero
  int64_t size[3];  // data's spatial shape, x first; 1 beyond `rank`
  int64_t grid[3];  // the points' shape, fastest axis first; the product is `points`
};

// Every array is dense, channels last, and in the memory of the device that runs the problem.
struct TfrBuffers {
  const void* data;
  const void* warp;
  const void* fill;            // has the output's dtype
  const int32_t* image_index;  // the image that each batch element samples; may be null
  const void* grad_output;
  void* output;
  void* grad_data;
  void* grad_warp;  // has the warp's shape
  void* scratch;    // CUDA only; tfr_cuda_scratch_bytes gives the size
};

// Applies a sparse matrix, in compressed rows, to the middle axis of [outer, columns, inner].
// Entries whose column is out of range count as zero. With `products` set, the result is instead
// the gradient to the weights: for each entry, the dot product of the entry's column of `data` with
// the entry's row of `grad_output`.
struct TfrAxisProblem {
  int64_t dtype;  // kTfrFloat32 or kTfrFloat64, for both the data and the weights
  int64_t products;
  int64_t outer, columns, inner, rows, entries;
};

struct TfrAxisBuffers {
  const void* data;
  const int32_t* row_starts;  // has rows + 1 elements
  const int32_t* columns;
  const void* weights;
  const void* grad_output;
  void* output;
};

// The options and sizes of one resize. resize.cc turns them into a ResizePlan.
struct TfrResizeProblem {
  int32_t rank;
  TfrDtype dtype, output_dtype, parameter_dtype;
  TfrInterpolation interpolation;
  TfrProfile profile;
  int32_t antialias, align_corners, has_parameters, skips_nan;
  int32_t transposed;  // if set, the data has the sizes `to` and the output has `from`
  double min_valid;    // as in TfrProblem
  int64_t batch, channels;
  int64_t from[3], to[3];  // x first
};

struct TfrResizeBuffers {
  const void* data;
  const void* parameters;  // [2, rank]: scales and translations, ordered as in the data
  void* output;
  void* scratch;  // CUDA only
};

// Applies the spline prefilter along the middle axis of [outer, size, inner].
struct TfrPrefilterProblem {
  TfrDtype dtype;  // kTfrFloat32 or kTfrFloat64
  int32_t degree;
  TfrFillMode fill_mode;
  int32_t transposed;
  int64_t outer, size, inner;
};

struct TfrThreads;  // in cc/cpu/threads.h

// Unless noted otherwise, a function that returns a string returns null on success, and an error
// message on failure.
TFR_EXPORT const char* tfr_check(const TfrProblem*);
TFR_EXPORT const char* tfr_check_resize(const TfrResizeProblem*);
TFR_EXPORT const char* tfr_check_prefilter(const TfrPrefilterProblem*);
// Returns whether every element of the result is a copy of a data value, in the data's dtype.
TFR_EXPORT int32_t tfr_resize_keeps_labels(const TfrResizeProblem*);

TFR_EXPORT const char* tfr_cpu_run(const TfrProblem*, const TfrBuffers*, const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_axis(const TfrAxisProblem*, const TfrAxisBuffers*,
                                        const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_resize(const TfrResizeProblem*, const TfrResizeBuffers*,
                                          const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_prefilter(const TfrPrefilterProblem*, const void* data,
                                             void* output, const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_select_isa(const char* name);
// tfr_cpu_isa returns the name of the instruction set in use. tfr_cpu_supported_isas returns the
// names of all the instruction sets that this machine can run.
TFR_EXPORT const char* tfr_cpu_isa();
TFR_EXPORT const char* tfr_cpu_supported_isas();
// The CPU code paths, as bits. For tests, tfr_cpu_take_routes returns the paths that have run since
// its last call.
enum TfrRoute : int32_t {
  kTfrPointByPoint = 1,
  kTfrAnyShape = 2,
  kTfrUnrolled = 4,
  kTfrSorted = 8,
  kTfrPastCache = 16,
  kTfrStretched = 32
};
TFR_EXPORT int32_t tfr_cpu_take_routes();

// Adds the path of an NVRTC library to try before the system's NVRTC. This function only records
// the path, and does not open the library.
TFR_EXPORT void tfr_cuda_offer_nvrtc(const char* path);
// Returns the reason why the GPU with this ordinal cannot run the kernels, or null if it can. The
// first call runs a small self-test on the GPU.
TFR_EXPORT const char* tfr_cuda_obstacle(int32_t device);
// Returns a description of a usable GPU: its architecture, its driver, and the NVRTC that compiles
// for it.
TFR_EXPORT const char* tfr_cuda_describe(int32_t device);
// Scratch memory must be aligned to 8 bytes. A null stream is the current context's default stream.
TFR_EXPORT int64_t tfr_cuda_scratch_bytes(const TfrProblem*);
TFR_EXPORT const char* tfr_cuda_run(const TfrProblem*, const TfrBuffers*, void* stream);
TFR_EXPORT int64_t tfr_cuda_resize_scratch_bytes(const TfrResizeProblem*);
TFR_EXPORT const char* tfr_cuda_run_resize(const TfrResizeProblem*, const TfrResizeBuffers*,
                                           void* stream);
TFR_EXPORT const char* tfr_cuda_run_prefilter(const TfrPrefilterProblem*, const void* data,
                                              void* output, void* stream);
}
