// A C interface to the ops: their definitions, their shape rules and their execution. A binding
// (cc/tensorflow) only adapts this interface to one version of TensorFlow, so it is small, and does
// not change when an op does.
//
// A binding registers the ops that tfr_ops lists. It then takes each call through three steps:
// tfr_call_prepare reads the attributes, tfr_call_resolve checks the shapes, and tfr_call_run
// computes the outputs.
#pragma once

#include "cc/cpu/threads.h"

#define TFR_EXPORT __attribute__((visibility("default")))

extern "C" {

// An op's definition. The lists are in the syntax of REGISTER_OP, with one item on each line.
struct TfrOp {
  const char *name, *inputs, *outputs, *attributes;
  int32_t is_addons;  // registered only on request, because Addons may have registered the op
};

// A size or a rank of -1 is unknown. Under XLA a size may be only an upper bound on a dynamic size.
// Such a size has a non-zero `tag`, and its array must be padded with zeros up to the bound. Output
// axes that take their size from a tagged axis get its tag too.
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

// Where a call runs: on `threads` or, if `threads` is null, on a CUDA stream.
struct TfrExecutor {
  const TfrThreads* threads;
  void* stream;
  void* scratch;
};

// One call's attributes and shapes. The struct is plain data, so that XLA can carry it from compile
// time to run time.
struct TfrCall {
  int64_t words[72];
};

// Returns an attribute as text, or null if the op has no attribute of that name. The items of a
// list are separated by spaces, a bool is 0 or 1, a float is its bits as an integer, and a dtype is
// its name in TensorFlow. The text need only stay valid until the next call.
typedef const char* (*TfrFindAttribute)(void* context, const char* name);
typedef void (*TfrAddOutput)(void* context, TfrShape shape);

// Returns an array of all ops, which ends with an entry whose name is null.
TFR_EXPORT const TfrOp* tfr_ops();

// tfr_call_prepare, tfr_call_resolve and tfr_call_run return null, or an error message that is
// valid until the thread's next call.
TFR_EXPORT const char* tfr_call_prepare(TfrCall*, const char* op, TfrFindAttribute, void* context);
// Checks the inputs' shapes, and reports the outputs' shapes. If all shapes are known, the call is
// then ready to run.
TFR_EXPORT const char* tfr_call_resolve(TfrCall*, const TfrShape* inputs, int32_t deterministic,
                                        TfrAddOutput, void* context);
// Runs the call. If the GPU cannot run the kernels, or a kernel fails, the call runs on the CPU.
TFR_EXPORT const char* tfr_call_run(const TfrCall*, const TfrArray* inputs, const TfrArray* outputs,
                                    const TfrExecutor*);
// Returns whether an error message reports a lack of memory. Such a message starts with "out of
// memory".
TFR_EXPORT int32_t tfr_is_out_of_memory(const char* cause);
TFR_EXPORT int64_t tfr_call_cuda_scratch_bytes(const TfrCall*);
// Returns whether this stream's GPU can run the kernels. A null stream stands for a GPU without
// CUDA. If the GPU cannot run the kernels, this function warns once on stderr that the work is
// copied to the CPU.
TFR_EXPORT int32_t tfr_serves_stream(void* stream);

// Under XLA, a dynamic batch of images may turn out to hold one image that all samples share, so it
// needs an image index. If the call has such a batch and no index, this function makes the call
// expect an index as its last input, and returns 1. `images` and `samples` then receive the
// positions of the inputs whose first axes count the images and the samples.
TFR_EXPORT int32_t tfr_call_add_image_index(TfrCall*, const TfrShape* inputs, int32_t* images,
                                            int32_t* samples);
}
