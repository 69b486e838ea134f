// The C interface of the kernels. It does not depend on TensorFlow; cc/ops and the fuzzers in
// cc/check call it.
//
// A call is described by two plain structs: a problem, which holds the options and the sizes, and a
// set of buffers. The `tfr_check` functions validate a problem, and the `tfr_cpu_run` and
// `tfr_cuda_run` functions compute it. A "NaN point" is a point that samples nothing, such as one
// with a NaN coordinate or one beyond the cutoff. It yields the fill value and zero gradients.
#pragma once

#include "cc/core/options.h"

extern "C" {

enum TfrResult : int32_t { kTfrOutput = 1, kTfrGradData = 2, kTfrGradWarp = 4 };

// What the `warp` buffer holds. A matrix maps the output grid to the data's grid, and both grids
// are measured in the problem's `coordinates`. The "depth" of a point is the homogeneous coordinate
// that the matrix's last row gives.
enum TfrSource : int32_t {
  kTfrPoints,       // [warps, points, rank]
  kTfrAffine,       // [warps, rank, rank + 1]
  kTfrPerspective,  // [warps, rank + 1, rank + 1]; a depth of zero or less gives a NaN point
  kTfrProjective    // [warps, rank + 1, rank + 1]; only a depth of zero gives a NaN point
};

// The options and sizes of one call of the sampler. Only plan.cc interprets the options; the
// kernels read the Plan that it makes.
struct TfrProblem {
  int32_t results;  // kTfrOutput, or a mask of kTfrGradData and kTfrGradWarp
  int32_t rank;
  TfrDtype dtype;  // of the data; a complex channel counts as two real channels
  TfrDtype warp_dtype;
  TfrSource source;
  TfrInterpolation interpolation;
  TfrFillMode fill_mode[3];  // x first
  TfrGradient gradient;
  TfrCoordinates coordinates;
  TfrIndexing indexing;
  int32_t converts;  // if set, the output and the fill value have `output_dtype`, not `dtype`
  TfrDtype output_dtype;
  int32_t antialias;
  // The `skip_nan` option. The kernels support it only for plain samples of float data; Python
  // composes every other use of the option from plain samples.
  int32_t skips_nan;
  int32_t margin;  // extra pixels that the data holds at each end of every non-periodic axis
  // Under fill mode `reflect`, a point midway between two pixels of a mirrored copy of the data
  // picks the same pixel as the corresponding point inside the data.
  int32_t reflect_ties;
  int32_t order[3];       // the order of the derivative along each component of the warp
  int32_t deterministic;  // CUDA only: the CPU kernels are always deterministic
  // bypasses the specialised paths, so that tests can compare them with the general path
  int32_t general_only;
  int32_t tiny_caches;  // lets tests reach the code for large images with small ones
  // If set, a point more than `cutoff` pixels beyond the outermost pixel centres is a NaN point.
  int32_t cuts_off;
  double cutoff, smoothing;
  // under `skips_nan`, the share of a sample's weight that must be on valid pixels
  double min_valid;
  int64_t batch;  // the batch size of the samples
  // the batch size of the data: `batch` or 1, or any size if there is an image index
  int64_t images;
  // The number of warps or matrices, which divides `batch`. Consecutive batch elements share a
  // warp, and their gradients to that warp are summed.
  int64_t warps;
  int64_t points;  // per batch element
  int64_t channels;
  int64_t fills;    // the number of fill values, which repeat along the channels; 0 fills with zero
  int64_t size[3];  // data's spatial shape, x first; 1 beyond `rank`
  int64_t grid[3];  // the shape of the points, fastest axis first; its product is `points`
};

// The tensors of one call. All are dense, with channels last, and lie in the memory of the device
// that runs the problem.
struct TfrBuffers {
  const void* data;
  const void* warp;
  const void* fill;            // has the output's dtype
  const int32_t* image_index;  // the image that each batch element samples; may be null
  const void* grad_output;
  void* output;
  void* grad_data;
  void* grad_warp;  // has the warp's shape
  void* scratch;    // CUDA only: at least tfr_cuda_scratch_bytes() bytes
};

// Multiplies the middle axis of data of shape [outer, columns, inner] by a sparse matrix in CSR
// form. Entries whose column is out of range count as zero. If `products` is set, the result is
// instead the gradient to the weights: for each entry, the dot product of that entry's column of
// `data` with its row of `grad_output`.
struct TfrAxisProblem {
  int64_t dtype;  // kTfrFloat32 or kTfrFloat64, for both the data and the weights
  int64_t products;
  int64_t outer, columns, inner, rows, entries;
};

struct TfrAxisBuffers {
  const void* data;
  const int32_t* row_starts;  // [rows + 1]
  const int32_t* columns;
  const void* weights;
  const void* grad_output;
  void* output;
};

// The options and sizes of one separable resize. Only resize.cc interprets the options.
struct TfrResizeProblem {
  int32_t rank;
  TfrDtype dtype, output_dtype, parameter_dtype;
  TfrInterpolation interpolation;
  TfrProfile profile;
  int32_t antialias, align_corners, has_parameters, skips_nan;
  int32_t transposed;  // if set, the data has the sizes `to` and the output has the sizes `from`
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

// The spline prefilter, applied along the middle axis of data of shape [outer, size, inner].
struct TfrPrefilterProblem {
  TfrDtype dtype;  // kTfrFloat32 or kTfrFloat64
  int32_t degree;
  TfrFillMode fill_mode;
  int32_t transposed;
  int64_t outer, size, inner;
};

struct TfrThreads;  // in cc/cpu/threads.h

// Unless noted otherwise, a function that returns a string returns null on success and an error
// message on failure.
TFR_EXPORT const char* tfr_check(const TfrProblem*);
TFR_EXPORT const char* tfr_check_resize(const TfrResizeProblem*);
TFR_EXPORT const char* tfr_check_prefilter(const TfrPrefilterProblem*);
// Whether every output of the resize is one of the data's own values, in the data's dtype.
TFR_EXPORT int32_t tfr_resize_keeps_labels(const TfrResizeProblem*);

TFR_EXPORT const char* tfr_cpu_run(const TfrProblem*, const TfrBuffers*, const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_axis(const TfrAxisProblem*, const TfrAxisBuffers*,
                                        const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_resize(const TfrResizeProblem*, const TfrResizeBuffers*,
                                          const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_prefilter(const TfrPrefilterProblem*, const void* data,
                                             void* output, const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_select_isa(const char* name);
// These two return names, not errors: the instruction set in use, and the instruction sets that
// this machine can run.
TFR_EXPORT const char* tfr_cpu_isa();
TFR_EXPORT const char* tfr_cpu_supported_isas();
// The code paths of the CPU sampler. For tests, tfr_cpu_take_routes returns a mask of the paths
// that calls have taken, and clears the mask.
enum TfrRoute : int32_t {
  kTfrPointByPoint = 1,
  kTfrAnyShape = 2,
  kTfrUnrolled = 4,
  kTfrSorted = 8,
  kTfrPastCache = 16,
  kTfrStretched = 32
};
TFR_EXPORT int32_t tfr_cpu_take_routes();

// Names an NVRTC library to try before the system's. The library is not opened until it is needed.
TFR_EXPORT void tfr_cuda_offer_nvrtc(const char* path);
// Returns why the GPU with this ordinal cannot run the kernels, or null if it can. The first call
// for a GPU runs a small self-test.
TFR_EXPORT const char* tfr_cuda_obstacle(int32_t device);
// Describes a usable GPU: its architecture, its driver and the NVRTC that compiles for it.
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
