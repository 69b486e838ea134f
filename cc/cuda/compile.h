// Turns a kernel's variant into code that the driver can load, through NVRTC and a disk cache.
#pragma once

#include <vector>

#include "cc/cuda/stream.h"

namespace tfr::cuda {

struct Target {
  int architecture;  // 90 for sm_90
  int driver;        // 12080 for CUDA 12.8
};

// image_of returns a variant's machine code or PTX. `describe` returns a line that names the GPU's
// architecture, its driver and the NVRTC in use. Both functions throw on failure.
std::string image_of(const Variant&, Target);
std::string describe(Target);

inline std::string entry_name(const Variant& variant) {
  return std::string("tfr_") + variant.kernel;
}

struct Header {
  const char *name, *text;
};
// Returns every header that device code includes. The library embeds its own copies.
const std::vector<Header>& device_headers();

// The disk cache, in cache.cc. `identity` must contain everything that the compiled code depends
// on. Any failure counts as a cache miss.
std::string read_cached(const std::string& identity);
void write_cached(const std::string& identity, const std::string& image);

}  // namespace tfr::cuda
