// The kernels' C interface. It knows nothing of TensorFlow: cc/ops and the fuzzer enter here.
#pragma once

#include "cc/core/options.h"

extern "C" {

enum TfrResult : int32_t { kTfrOutput = 1, kTfrGradData = 2, kTfrGradWarp = 4 };

// What `warp` holds. A matrix maps the result's grid to the data's, both in `coordinates`.
enum TfrSource : int32_t {
  kTfrPoints,       // [warps, points, rank]
  kTfrAffine,       // [warps, rank, rank + 1]
  kTfrPerspective,  // [warps, rank + 1, rank + 1]; a point of depth zero or less is void
  kTfrProjective    // the same, but only one of depth zero is
};

// Only plan.cc interprets the options.
struct TfrProblem {
  int32_t results;  // kTfrOutput, or any of the two gradients
  int32_t rank;
  TfrDtype dtype;  // complex channels count as two real ones
  TfrDtype warp_dtype;
  TfrSource source;
  TfrInterpolation interpolation;
  TfrFillMode fill_mode[3];  // x first
  TfrGradient gradient;
  TfrCoordinates coordinates;
  TfrIndexing indexing;
  int32_t converts;  // the output and the fill value have `output_dtype`, and not the data's
  TfrDtype output_dtype;
  int32_t antialias;
  int32_t skips_nan;      // in plain values of floats; all else under `skip_nan` is composed
  int32_t margin;         // axes that are not periodic hold this many extra pixels at each end
  int32_t reflect_ties;   // under `reflect`, a tie rounds as its mirror image in the data does
  int32_t order[3];       // derivatives to take, per component of the warp
  int32_t deterministic;  // CUDA only: the CPU always is
  int32_t general_only;   // bypasses the specialised paths, so that tests can compare the two
  int32_t tiny_caches;    // lets tests reach, at small sizes, what is meant for large images
  int32_t cuts_off;       // points more than `cutoff` pixels beyond the outermost centres are void
  double cutoff, smoothing;
  double min_valid;  // under `skips_nan`, the share of its weight that a sample needs
  int64_t batch;     // the samples' batch
  int64_t images;    // data's batch: `batch` or 1, or any with an image index
  int64_t
      warps;  // divides `batch`: consecutive elements share a warp, and their gradients are summed
  int64_t points;  // per batch element
  int64_t channels;
  int64_t fills;    // fill values, which repeat along the channels; none means zero
  int64_t size[3];  // data's spatial shape, x first; 1 beyond `rank`
  int64_t grid[3];  // the points' shape, fastest axis first; the product is `points`
};

// All dense, channels last, and in the memory of the device that runs the problem.
struct TfrBuffers {
  const void* data;
  const void* warp;
  const void* fill;            // of the output's dtype
  const int32_t* image_index;  // the image that each batch element samples; may be null
  const void* grad_output;
  void* output;
  void* grad_data;
  void* grad_warp;  // of the warp's shape
  void* scratch;    // CUDA only: of the size that tfr_cuda_scratch_bytes asks for
};

// A sparse matrix, in compressed rows, applied to the middle axis of [outer, columns, inner].
// Entries whose column is out of range count as zero. With `products` set, the result is instead
// the gradient to the weights: per entry, its column of `data` times its row of `grad_output`.
struct TfrAxisProblem {
  int64_t dtype;  // kTfrFloat32 or kTfrFloat64, of data and weights alike
  int64_t products;
  int64_t outer, columns, inner, rows, entries;
};

struct TfrAxisBuffers {
  const void* data;
  const int32_t* row_starts;  // rows + 1
  const int32_t* columns;
  const void* weights;
  const void* grad_output;
  void* output;
};

// Only resize.cc interprets the options.
struct TfrResizeProblem {
  int32_t rank;
  TfrDtype dtype, output_dtype, parameter_dtype;
  TfrInterpolation interpolation;
  TfrProfile profile;
  int32_t antialias, align_corners, has_parameters, skips_nan;
  int32_t transposed;  // the data then has the sizes `to`, and the output `from`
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

// Along the middle axis of [outer, size, inner].
struct TfrPrefilterProblem {
  TfrDtype dtype;  // kTfrFloat32 or kTfrFloat64
  int32_t degree;
  TfrFillMode fill_mode;
  int32_t transposed;
  int64_t outer, size, inner;
};

struct TfrThreads;  // in cc/cpu/threads.h

// Every function that returns a string returns null on success and the cause otherwise.
TFR_EXPORT const char* tfr_check(const TfrProblem*);
TFR_EXPORT const char* tfr_check_resize(const TfrResizeProblem*);
TFR_EXPORT const char* tfr_check_prefilter(const TfrPrefilterProblem*);
// Whether each result is one of the data's values, in its dtype.
TFR_EXPORT int32_t tfr_resize_keeps_labels(const TfrResizeProblem*);

TFR_EXPORT const char* tfr_cpu_run(const TfrProblem*, const TfrBuffers*, const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_axis(const TfrAxisProblem*, const TfrAxisBuffers*,
                                        const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_resize(const TfrResizeProblem*, const TfrResizeBuffers*,
                                          const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_prefilter(const TfrPrefilterProblem*, const void* data,
                                             void* output, const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_select_isa(const char* name);
// These two return names: the instruction set in use, and those this machine can run.
TFR_EXPORT const char* tfr_cpu_isa();
TFR_EXPORT const char* tfr_cpu_supported_isas();
// The routes that calls have taken since this was last asked, for tests.
enum TfrRoute : int32_t {
  kTfrPointByPoint = 1,
  kTfrAnyShape = 2,
  kTfrUnrolled = 4,
  kTfrSorted = 8,
  kTfrPastCache = 16,
  kTfrStretched = 32
};
TFR_EXPORT int32_t tfr_cpu_take_routes();

// Names an NVRTC library to try before the system's. It opens nothing.
TFR_EXPORT void tfr_cuda_offer_nvrtc(const char* path);
// Why the GPU of this ordinal cannot run the kernels, or null. The first call runs a small check.
TFR_EXPORT const char* tfr_cuda_obstacle(int32_t device);
// For a GPU with no obstacle: its architecture, its driver, and the NVRTC that serves it.
TFR_EXPORT const char* tfr_cuda_describe(int32_t device);
// Scratch memory must be aligned to 8 bytes. A null stream is the current context's default one.
TFR_EXPORT int64_t tfr_cuda_scratch_bytes(const TfrProblem*);
TFR_EXPORT const char* tfr_cuda_run(const TfrProblem*, const TfrBuffers*, void* stream);
TFR_EXPORT int64_t tfr_cuda_resize_scratch_bytes(const TfrResizeProblem*);
TFR_EXPORT const char* tfr_cuda_run_resize(const TfrResizeProblem*, const TfrResizeBuffers*,
                                           void* stream);
TFR_EXPORT const char* tfr_cuda_run_prefilter(const TfrPrefilterProblem*, const void* data,
                                              void* output, void* stream);
}
