// The ops, as a C interface: their definitions, their shape rules and how they run. A binding only
// translates this for one TensorFlow, so it is small, and does not change when an op does.
#pragma once

#include "cc/cpu/threads.h"

#define TFR_EXPORT __attribute__((visibility("default")))

extern "C" {

// The lists are in the syntax of REGISTER_OP, each item on a line.
struct TfrOp {
  const char *name, *inputs, *outputs, *attributes;
  int32_t is_addons;  // registered only on request, since Addons itself may have done so
};

// -1 stands for an unknown size or rank. Under XLA a size may be only a bound; it then has a tag
// other than 0, which the outputs' sizes that equal it inherit. Its padding must be zeros.
struct TfrDim {
  int64_t size;
  int32_t tag;
};
struct TfrShape {
  int32_t rank;
  const TfrDim* dims;
};

struct TfrArray {
  void* data;
  int64_t bytes;
};

// Where a call runs: on `threads` or, if that is null, on a CUDA stream.
struct TfrExecutor {
  const TfrThreads* threads;
  void* stream;
  void* scratch;
};

// One op's attributes and shapes. It is plain data, so XLA can carry it from compile to run time.
struct TfrCall {
  int64_t words[72];
};

// An attribute as text, or null if the op has none of that name. The items of a list are separated
// by spaces, a bool is 0 or 1, a float is its bits as an integer, and a dtype has its name in
// TensorFlow. The text is read before the next call.
typedef const char* (*TfrFindAttribute)(void* context, const char* name);
typedef void (*TfrAddOutput)(void* context, TfrShape shape);

// The last op has a null name.
TFR_EXPORT const TfrOp* tfr_ops();

// These three return null, or the cause of an error, which lasts until the thread's next call.
TFR_EXPORT const char* tfr_call_prepare(TfrCall*, const char* op, TfrFindAttribute, void* context);
// Checks the inputs' shapes and reports the outputs'. If all are known, the call is ready to run.
TFR_EXPORT const char* tfr_call_resolve(TfrCall*, const TfrShape* inputs, int32_t deterministic,
                                        TfrAddOutput, void* context);
// A call on a GPU that cannot run the kernels, or whose kernel fails, is done on the host.
TFR_EXPORT const char* tfr_call_run(const TfrCall*, const TfrArray* inputs, const TfrArray* outputs,
                                    const TfrExecutor*);
// Whether the cause of an error is a lack of memory. Such a cause starts with "out of memory".
TFR_EXPORT int32_t tfr_is_out_of_memory(const char* cause);
TFR_EXPORT int64_t tfr_call_cuda_scratch_bytes(const TfrCall*);
// Whether this stream's GPU can run the kernels; a null stream stands for a GPU that is not CUDA's.
// If not, this says once on stderr that the caller takes the work to the host.
TFR_EXPORT int32_t tfr_serves_stream(void* stream);

// A batch of images whose size is only bounded may turn out to be the one image that all share, so
// it needs an image index. If the call has such a batch and no index, this makes it expect one as
// its last input, names the inputs whose first axes count the images and the samples, and
// returns 1.
TFR_EXPORT int32_t tfr_call_add_image_index(TfrCall*, const TfrShape* inputs, int32_t* images,
                                            int32_t* samples);
}
