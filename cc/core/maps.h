// Builds the sampler's matrices from rotations, shifts, shears, Addons' flat transforms and boxes.
#pragma once

#include "cc/core/dtype.h"

#define TFR_FORMS(X)                \
  X(kTfrRotation, "rotation")       \
  X(kTfrTranslation, "translation") \
  X(kTfrShearX, "shear_x")          \
  X(kTfrShearY, "shear_y")          \
  X(kTfrFlat, "flat")               \
  X(kTfrCornersOfBox, "box")
TFR_OPTION(TfrForm, TFR_FORMS);

namespace tfr {

struct MapsProblem {
  TfrForm form;
  int32_t in_double, rank;
  int32_t given, entries;  // the number of parameters and of matrix entries, for one map
  int64_t count;
  int64_t from[2], to[2];  // for a rotation: the data's and the result's sizes, x first
};

struct MapsCall {
  MapsProblem problem;
  const void* parameters;
  void* matrices;
};

namespace cuda {
const char* run_maps(const MapsCall&, void* stream);
}

// Builds a rotation that maps the result's centre to the data's centre. No float is exactly a right
// angle, so an angle within rounding of a multiple of 90° is treated as exactly that multiple.
template <class X>
TFR_INLINE void make_rotation(const MapsProblem& p, X angle, X* m) {
  X c = X(cos(double(angle))), s = X(sin(double(angle)));
  const X distance = fabs(c * s);  // near a multiple of 90°, the distance to that angle
  if (distance < X(0x1p-10) && distance <= fabs(angle) * X(0x1p-23)) c = rint(c), s = rint(s);
  const X right = X(p.to[0] - 1), bottom = X(p.to[1] - 1);
  m[0] = m[4] = c, m[1] = -s, m[3] = s;
  m[2] = (X(p.from[0] - 1) - (rounded_product(c, right) - rounded_product(s, bottom))) / 2;
  m[5] = (X(p.from[1] - 1) - (rounded_product(s, right) + rounded_product(c, bottom))) / 2;
}

template <class X>
TFR_INLINE void make_matrix(const MapsCall& call, int64_t n) {
  const MapsProblem& p = call.problem;
  const X* given = static_cast<const X*>(call.parameters) + n * p.given;
  X* m = static_cast<X*>(call.matrices) + n * p.entries;
  const int columns = p.rank + 1;
  for (int k = 0; k < p.entries; ++k) m[k] = k % (columns + 1) == 0;
  switch (p.form) {
    case kTfrRotation: return make_rotation(p, given[0], m);
    case kTfrTranslation: m[2] = -given[0], m[5] = -given[1]; return;
    case kTfrShearX: m[1] = given[0]; return;
    case kTfrShearY: m[3] = given[0]; return;
    case kTfrFlat:
      for (int k = 0; k < p.given; ++k) m[k] = given[k];
      return;
    case kTfrCornersOfBox:  // maps 0 and 1 to the corners, which are ordered as in the data
      for (int a = 0; a < p.rank; ++a) {
        const X low = given[p.rank - 1 - a], high = given[2 * p.rank - 1 - a];
        m[a * columns + a] = high - low, m[a * columns + p.rank] = low;
      }
  }
}

}  // namespace tfr
