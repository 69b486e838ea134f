// What an op consists of. Stored models depend on the definitions: inputs never change, and a new
// attribute needs a default that keeps the old meaning.
#pragma once

#include "cc/core/bins.h"
#include "cc/core/maps.h"
#include "cc/core/sums.h"
#include "cc/ops/attributes.h"

namespace tfr {

struct SamplerCall {
  enum Kind : int32_t { kSample, kGrad, kSplat };
  Kind kind;
  int32_t parts;    // of a channel
  int64_t repeats;  // each warp serves this many consecutive images
  bool by_matrix, sees_behind, shared_warp;
  bool single;      // the data and the result lack the batch axis, and maybe the channels'
  bool one_matrix;  // the matrix lacks the batch axis
  int32_t fills, indices, orders, fill_modes;  // the lengths of the lists of those names
  TfrFillMode listed_modes[3];                 // ordered as in data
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

// What a TfrCall holds.
struct Call {
  int32_t op;  // its place among all ops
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

// What the ops of one family share. Each function throws the cause of an error, but for `run`.
struct Family {
  Shapes (*resolve)(Call&, const Shapes& inputs, bool deterministic);
  const char* (*run)(const Call&, const TfrArray* inputs, const TfrArray* outputs,
                     const TfrExecutor&);
  int64_t (*cuda_scratch_bytes)(const Call&) = nullptr;
  bool (*add_image_index)(Call&, const Shapes& inputs, int32_t& images, int32_t& samples) = nullptr;
  const char* why_no_cuda = nullptr;  // if this is set, a call on a GPU runs on the host
};

struct Op {
  std::string name, inputs, outputs, attributes;
  void (*prepare)(Call&, const Attributes&);
  const Family* family;
};

// The attributes that every op which takes samples has.
std::string declare_options();
void read_options(SamplerCall&, const Attributes&);

std::vector<Op> sampler_ops();
std::vector<Op> sums_ops();
std::vector<Op> separable_ops();
std::vector<Op> sparse_ops();
std::vector<Op> map_ops();
std::vector<Op> bins_ops();

}  // namespace tfr
