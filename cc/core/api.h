// The kernels' C interface. It knows nothing of TensorFlow: the op kernels, the XLA handlers and
// the standalone checks all enter here.
#pragma once

#include <stdint.h>

#define TFR_EXPORT __attribute__((visibility("default")))

extern "C" {

enum TfrDtype : int32_t {
  kTfrFloat16,
  kTfrBfloat16,
  kTfrFloat32,
  kTfrFloat64,
  kTfrInt8,
  kTfrUint8,
  kTfrInt16,
  kTfrUint16,
  kTfrInt32,
  kTfrUint32,
  kTfrInt64,
  kTfrUint64
};
enum TfrInterpolation : int32_t {
  kTfrNearest,
  kTfrLinear,
  kTfrCubic,
  kTfrCubicSharp,
  kTfrBspline,
  kTfrQuintic,
  kTfrLanczos3,
  kTfrLanczos5,
  kTfrNearestAway
};
enum TfrFillMode : int32_t { kTfrConstant, kTfrClamp, kTfrWrap, kTfrMirror, kTfrReflect };
enum TfrGradient : int32_t { kTfrSymmetric, kTfrRight, kTfrSmooth };
enum TfrCoordinates : int32_t {
  kTfrPixels,   // (x, y, z) in pixels
  kTfrCorners,  // (x, y, z); -1 and 1 are the centres of the outermost pixels
  kTfrEdges,    // (x, y, z); -1 and 1 are their outer edges
  kTfrFlow,     // (z, y, x), subtracted from the point's own pixel
  kTfrBox       // (x, y, z); 0 and 1 are the outermost centres, and points beyond them are void
};
enum TfrResult : int32_t { kTfrOutput = 1, kTfrGradData = 2, kTfrGradWarp = 4 };

struct TfrProblem {
  int32_t results;  // kTfrOutput, or any of the two gradients
  int32_t rank;
  TfrDtype dtype;
  TfrDtype warp_dtype;
  TfrInterpolation interpolation;
  TfrFillMode fill_mode;
  TfrGradient gradient;
  TfrCoordinates coordinates;
  int32_t order[3];       // derivatives to take, per component of the warp
  int32_t complex;        // channels are (real, imaginary) pairs, and so is the fill value
  int32_t deterministic;  // CUDA only: the CPU always is
  int32_t general_only;   // bypasses the specialised paths, so that tests can compare the two
  double smoothing;
  int64_t images;  // data's batch
  int64_t batch;   // the warp's batch
  int64_t points;  // per batch element
  int64_t channels;
  int64_t size[3];  // data's spatial shape, x first; 1 beyond `rank`
  int64_t grid[3];  // the points' shape, fastest axis first; the product is `points`
};

// All dense, channels last, and in the memory of the device that runs the problem.
struct TfrBuffers {
  const void* data;
  const void* warp;
  const void* fill;            // one value of data's dtype; null means zero
  const int32_t* image_index;  // the image that each batch element samples; may be null
  const void* grad_output;
  void* output;
  void* grad_data;
  void* grad_warp;
  void* scratch;  // CUDA only: of the size that tfr_cuda_scratch_bytes asks for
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

// The caller's thread pool. `count` includes the calling thread.
struct TfrThreads {
  int32_t count;
  void* pool;
  void (*schedule)(void* pool, void (*work)(void*), void* argument);
};

// Every function that returns a string returns null on success and the cause otherwise.
TFR_EXPORT const char* tfr_check(const TfrProblem*);

TFR_EXPORT const char* tfr_cpu_run(const TfrProblem*, const TfrBuffers*, const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_run_axis(const TfrAxisProblem*, const TfrAxisBuffers*,
                                        const TfrThreads*);
TFR_EXPORT const char* tfr_cpu_select_isa(const char* name);
// These two return names: the instruction set in use, and those this machine can run.
TFR_EXPORT const char* tfr_cpu_isa();
TFR_EXPORT const char* tfr_cpu_supported_isas();

TFR_EXPORT int32_t tfr_cuda_built();
TFR_EXPORT int64_t tfr_cuda_scratch_bytes(const TfrProblem*);
TFR_EXPORT const char* tfr_cuda_run(const TfrProblem*, const TfrBuffers*, void* stream);
TFR_EXPORT const char* tfr_cuda_run_axis(const TfrAxisProblem*, const TfrAxisBuffers*,
                                         void* stream);
}
