// The ops as a C interface: their definitions, their shape rules and how they run. The binding in
// cc/tensorflow only translates this interface for one version of TensorFlow, so it is small, and
// does not change when an op changes.
//
// A call takes three steps: tfr_call_prepare reads the attributes, tfr_call_resolve checks the
// input shapes and infers the output shapes, and tfr_call_run computes the outputs.
#pragma once

#include "cc/cpu/threads.h"

#define TFR_EXPORT __attribute__((visibility("default")))

extern "C" {

// An op's definition. The lists use the syntax of REGISTER_OP, with one item per line.
struct TfrOp {
  const char *name, *inputs, *outputs, *attributes;
  int32_t is_addons;  // an op of Addons; registered only on request, since Addons may be loaded too
};

// The size of one axis. -1 stands for an unknown size or rank. Under XLA, a dynamic axis has its
// upper bound as `size` and a non-zero `tag`. An output axis of the same dynamic size inherits the
// tag. Inputs must be padded with zeros up to the bound.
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

// One op's attributes and shapes. This is plain data, so that XLA can carry it from compile time to
// run time.
struct TfrCall {
  int64_t words[72];
};

// Returns an attribute as text, or null if the op has no attribute of that name. The items of a
// list are separated by spaces, a bool is 0 or 1, a float is its bits as an integer, and a dtype is
// its TensorFlow name. The text need only stay valid until the callback is called again.
typedef const char* (*TfrFindAttribute)(void* context, const char* name);
typedef void (*TfrAddOutput)(void* context, TfrShape shape);

// Returns the definitions of all ops. An entry with a null name ends the array.
TFR_EXPORT const TfrOp* tfr_ops();

// The next three functions return null on success, or an error message that stays valid until the
// thread's next call.
TFR_EXPORT const char* tfr_call_prepare(TfrCall*, const char* op, TfrFindAttribute, void* context);
// Checks the inputs' shapes and reports the outputs' shapes. If every input shape is fully known,
// the call is then ready to run.
TFR_EXPORT const char* tfr_call_resolve(TfrCall*, const TfrShape* inputs, int32_t deterministic,
                                        TfrAddOutput, void* context);
// Runs the call. If the GPU cannot run the kernels, or a kernel fails, the call runs on the host.
TFR_EXPORT const char* tfr_call_run(const TfrCall*, const TfrArray* inputs, const TfrArray* outputs,
                                    const TfrExecutor*);
// Whether an error message reports a lack of memory. Such messages start with "out of memory".
TFR_EXPORT int32_t tfr_is_out_of_memory(const char* cause);
TFR_EXPORT int64_t tfr_call_cuda_scratch_bytes(const TfrCall*);
// Whether this stream's GPU can run the kernels. A null stream stands for a non-CUDA GPU. If the
// answer is no, the caller must run the call on the host, and this function warns of that once on
// stderr.
TFR_EXPORT int32_t tfr_serves_stream(void* stream);

// Under XLA, a dynamic batch of images may turn out at run time to hold one image that all samples
// share, so the call needs an image index. If the call has such a batch and no index, this function
// makes it expect an index as its last input, and returns 1. `images` and `samples` are then the
// positions of the inputs whose first axes count the images and the samples.
TFR_EXPORT int32_t tfr_call_add_image_index(TfrCall*, const TfrShape* inputs, int32_t* images,
                                            int32_t* samples);
}
