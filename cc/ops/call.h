// The parts of an op. An Op has a definition and a `prepare` function, which reads attributes into
// a Call. Its Family checks the shapes and runs the kernels.
//
// Saved models depend on the definitions. So an op's inputs never change, and an added attribute
// needs a default that keeps the op's meaning.
#pragma once

#include "cc/core/bins.h"
#include "cc/core/maps.h"
#include "cc/core/sums.h"
#include "cc/ops/attributes.h"

namespace tfr {

struct SamplerCall {
  enum Kind : int32_t { kSample, kGrad, kSplat };
  Kind kind;
  int32_t parts;    // real numbers per channel: 2 for complex data
  int64_t repeats;  // each warp serves this many consecutive images
  bool by_matrix, sees_behind, shared_warp;
  bool single;      // the data and the result lack the batch axis, and maybe the channel axis
  bool one_matrix;  // the matrix lacks the batch axis
  // The lengths of the lists `fill_value`, `image_index`, `order` and `fill_modes`.
  int32_t fills, indices, orders, fill_modes;
  TfrFillMode listed_modes[3];  // ordered as the data's axes are
  TfrProblem problem;
};

struct SparseCall {
  int64_t axis;  // counted from the end
  TfrAxisProblem problem;
};

struct SumsCall {
  int32_t fills, indices, fill_modes;  // as in a SamplerCall
  TfrFillMode listed_modes[3];
  TfrSumsProblem problem;
};

struct ResizeCall {
  int32_t parts;
  TfrResizeProblem problem;
};

struct PrefilterCall {
  int64_t axis;  // counted from the end
  int32_t parts;
  TfrPrefilterProblem problem;
};

// The contents of a TfrCall.
struct Call {
  int32_t op;  // the op's index in the list of all ops
  int32_t inputs, outputs;
  union {
    SamplerCall sampler;
    SparseCall sparse;
    SumsCall sums;
    ResizeCall resize;
    PrefilterCall prefilter;
    MapsProblem maps;
    BinsProblem bins;
  };
};
static_assert(sizeof(Call) <= sizeof(TfrCall));

// The functions that a family of related ops shares. `run` returns its error message, and the
// others throw.
struct Family {
  Shapes (*resolve)(Call&, const Shapes& inputs, bool deterministic);
  const char* (*run)(const Call&, const TfrArray* inputs, const TfrArray* outputs,
                     const TfrExecutor&);
  int64_t (*cuda_scratch_bytes)(const Call&) = nullptr;
  bool (*add_image_index)(Call&, const Shapes& inputs, int32_t& images, int32_t& samples) = nullptr;
  const char* why_no_cuda = nullptr;  // if set, the reason why a call on a GPU runs on the CPU
};

struct Op {
  std::string name, inputs, outputs, attributes;
  void (*prepare)(Call&, const Attributes&);
  const Family* family;
};

// declare_options returns the declarations of the attributes that the sampling ops share, and
// read_options reads those attributes into a SamplerCall.
std::string declare_options();
void read_options(SamplerCall&, const Attributes&);

std::vector<Op> sampler_ops();
std::vector<Op> sums_ops();
std::vector<Op> separable_ops();
std::vector<Op> sparse_ops();
std::vector<Op> map_ops();
std::vector<Op> bins_ops();

}  // namespace tfr
