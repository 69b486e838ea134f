// The values of each option, as X(enumerator, name). The enums, the ops' attributes and the parsing
// of names all come from these tables. Saved models contain the names, so no name may change.
#pragma once

#include "cc/core/target.h"

// filter.cc has the formula of each interpolation.
#define TFR_INTERPOLATIONS(X)        \
  X(kTfrNearest, "nearest")          \
  X(kTfrLinear, "linear")            \
  X(kTfrCubic, "cubic")              \
  X(kTfrCubicSharp, "cubic_sharp")   \
  X(kTfrBspline, "bspline")          \
  X(kTfrQuintic, "quintic")          \
  X(kTfrLanczos3, "lanczos3")        \
  X(kTfrLanczos5, "lanczos5")        \
  X(kTfrNearestAway, "nearest_away") \
  X(kTfrBspline2, "bspline2")        \
  X(kTfrBspline4, "bspline4")        \
  X(kTfrBspline5, "bspline5")        \
  X(kTfrMajority, "majority")

// The kernels that only resizes have. kTfrOwnProfile selects the kernel that `interpolation` names.
#define TFR_PROFILES(X)              \
  X(kTfrOwnProfile, "interpolation") \
  X(kTfrArea, "area")                \
  X(kTfrGaussian, "gaussian")        \
  X(kTfrMitchell, "mitchellcubic")

#define TFR_FILL_MODES(X)     \
  X(kTfrConstant, "constant") \
  X(kTfrClamp, "nearest")     \
  X(kTfrWrap, "wrap")         \
  X(kTfrMirror, "mirror")     \
  X(kTfrReflect, "reflect")

#define TFR_GRADIENTS(X)        \
  X(kTfrSymmetric, "symmetric") \
  X(kTfrRight, "right")         \
  X(kTfrSmooth, "smooth")

// The units of a warp or a matrix. Under "box", a call that sets no cutoff gets a cutoff of 0.
#define TFR_COORDINATES(X)                                                              \
  X(kTfrPixels, "pixels")                                                               \
  X(kTfrCorners, "corners") /* -1 and 1 are the outermost pixels' centres */            \
  X(kTfrEdges, "edges")     /* -1 and 1 are the image's outer edges */                  \
  X(kTfrFlow, "flow")       /* a displacement, subtracted from the point's own pixel */ \
  X(kTfrUnit, "unit")       /* 0 and 1 are the image's outer edges */                   \
  X(kTfrBox, "box")         /* 0 and 1 are the outermost pixels' centres */

#define TFR_INDEXINGS(X)                                \
  X(kTfrUsual, "usual") /* "xy", but "ij" for a flow */ \
  X(kTfrXy, "xy")       /* (x, y, z) */                 \
  X(kTfrIj, "ij")       /* (z, y, x) */

// The names are TensorFlow's. The floats come first, so `dtype <= kTfrFloat64` tests for a float.
#define TFR_DTYPES(X)         \
  X(kTfrFloat16, "half")      \
  X(kTfrBfloat16, "bfloat16") \
  X(kTfrFloat32, "float")     \
  X(kTfrFloat64, "double")    \
  X(kTfrInt8, "int8")         \
  X(kTfrUint8, "uint8")       \
  X(kTfrInt16, "int16")       \
  X(kTfrUint16, "uint16")     \
  X(kTfrInt32, "int32")       \
  X(kTfrUint32, "uint32")     \
  X(kTfrInt64, "int64")       \
  X(kTfrUint64, "uint64")

template <class Enum>
struct TfrNames;

#define TFR_ENUMERATOR(enumerator, name) enumerator,
#define TFR_NAME(enumerator, name) name,
#define TFR_OPTION(Enum, TABLE)                                 \
  enum Enum : int32_t { TABLE(TFR_ENUMERATOR) };                \
  template <>                                                   \
  struct TfrNames<Enum> {                                       \
    static constexpr const char* kAll[] = {TABLE(TFR_NAME)};    \
    static constexpr int kCount = sizeof kAll / sizeof kAll[0]; \
  }

TFR_OPTION(TfrInterpolation, TFR_INTERPOLATIONS);
TFR_OPTION(TfrProfile, TFR_PROFILES);
TFR_OPTION(TfrFillMode, TFR_FILL_MODES);
TFR_OPTION(TfrGradient, TFR_GRADIENTS);
TFR_OPTION(TfrCoordinates, TFR_COORDINATES);
TFR_OPTION(TfrIndexing, TFR_INDEXINGS);
TFR_OPTION(TfrDtype, TFR_DTYPES);
