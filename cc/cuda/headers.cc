// Embeds the sources that NVRTC compiles in the library, with the assembler's .incbin.
#include "cc/cuda/compile.h"

// X(name, path): `name` becomes part of a symbol. The path is relative to the source root, which is
// on the include path.
#define TFR_DEVICE_HEADERS(X)                        \
  X(api, "cc/core/api.h")                            \
  X(coordinates, "cc/core/coordinates.h")            \
  X(dtype, "cc/core/dtype.h")                        \
  X(fill, "cc/core/fill.h")                          \
  X(filter, "cc/core/filter.h")                      \
  X(footprint, "cc/core/footprint.h")                \
  X(jacobian, "cc/core/jacobian.h")                  \
  X(labels, "cc/core/labels.h")                      \
  X(missing, "cc/core/missing.h")                    \
  X(matrix, "cc/core/matrix.h")                      \
  X(options, "cc/core/options.h")                    \
  X(plan, "cc/core/plan.h")                          \
  X(prefilter, "cc/core/prefilter.h")                \
  X(profile, "cc/core/profile.h")                    \
  X(resize, "cc/core/resize.h")                      \
  X(source, "cc/core/source.h")                      \
  X(bins, "cc/core/bins.h")                          \
  X(maps, "cc/core/maps.h")                          \
  X(stretched_point, "cc/core/stretched_point.h")    \
  X(sums, "cc/core/sums.h")                          \
  X(sums_call, "cc/cuda/sums_call.h")                \
  X(device_sums, "cc/cuda/device/sums.h")            \
  X(target, "cc/core/target.h")                      \
  X(weights, "cc/core/weights.h")                    \
  X(arguments, "cc/cuda/arguments.h")                \
  X(constants, "cc/cuda/constants.h")                \
  X(access, "cc/cuda/device/access.h")               \
  X(device_maps, "cc/cuda/device/maps.h")            \
  X(differentiate, "cc/cuda/device/differentiate.h") \
  X(kernels, "cc/cuda/device/kernels.h")             \
  X(piles, "cc/cuda/device/piles.h")                 \
  X(platform, "cc/cuda/device/platform.h")           \
  X(position, "cc/cuda/device/position.h")           \
  X(device_prefilter, "cc/cuda/device/prefilter.h")  \
  X(device_resize, "cc/cuda/device/resize.h")        \
  X(sample, "cc/cuda/device/sample.h")               \
  X(scatter, "cc/cuda/device/scatter.h")             \
  X(sink, "cc/cuda/device/sink.h")                   \
  X(standard, "cc/cuda/device/standard.h")           \
  X(stretched, "cc/cuda/device/stretched.h")         \
  X(taps, "cc/cuda/device/taps.h")                   \
  X(tiles, "cc/cuda/device/tiles.h")                 \
  X(votes, "cc/cuda/device/votes.h")

#define TFR_EMBED(name, path)                                         \
  asm(".pushsection .rodata\ntfr_text_of_" #name ":\n.incbin \"" path \
      "\"\n"                                                          \
      ".byte 0\n.popsection");                                        \
  extern "C" __attribute__((visibility("hidden"))) const char tfr_text_of_##name[];
TFR_DEVICE_HEADERS(TFR_EMBED)

namespace tfr::cuda {

const std::vector<Header>& device_headers() {
  const char* standard = "#include \"cc/cuda/device/standard.h\"\n";
#define TFR_HEADER(name, path) {path, tfr_text_of_##name},
  static const auto& headers = *new std::vector<Header>{{"math.h", standard},
                                                        {"stdint.h", standard},
                                                        {"string.h", standard},
                                                        {"type_traits", standard},
                                                        TFR_DEVICE_HEADERS(TFR_HEADER)};
  return headers;
}

}  // namespace tfr::cuda
