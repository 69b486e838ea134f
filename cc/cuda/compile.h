// From a variant to code that the driver loads, through NVRTC and a cache on disk.
#pragma once

#include <vector>

#include "cc/cuda/stream.h"

namespace tfr::cuda {

struct Target {
  int architecture;  // 90 for sm_90
  int driver;        // 12080 for CUDA 12.8
};

// Machine code or PTX. These throw the cause of a failure.
std::string image_of(const Variant&, Target);
std::string describe(Target);

inline std::string entry_name(const Variant& variant) {
  return std::string("tfr_") + variant.kernel;
}

struct Header {
  const char *name, *text;
};
// All that device code includes. The library carries its own copy.
const std::vector<Header>& device_headers();

// cache.cc. `identity` is everything that the image depends on. A failure is a miss.
std::string read_cached(const std::string& identity);
void write_cached(const std::string& identity, const std::string& image);

}  // namespace tfr::cuda
