// Finds a point's coordinates in pixels from its index, for a warp, a flow or a matrix. `V` is one
// coordinate of type X, or a SIMD vector of them.
#pragma once

#include "cc/core/matrix.h"

namespace tfr {
inline namespace TFR_ISA {

// Converts one coordinate to pixels. `entry` comes from the warp or from the matrix product. For a
// flow, `pixel` is the point's own index along the axis.
template <class Math, class V, class X>
TFR_INLINE Coordinate<V> unbounded_in_pixels(V entry, V pixel, Source::Kind kind, bool normalised,
                                             const Map<X>& map, X snap) {
  if (kind == Source::kFlow) return {-entry, pixel};
  if (!normalised) return {snap != 0 ? snapped<Math>(entry, snap) : entry};
  return {snapped<Math>(rounded_product(entry, map.scale) + map.shift, map.snap)};
}

// Returns whether a coordinate lies between `map.low` and `map.high`, the limits that the cutoff
// sets.
template <class V, class X>
TFR_INLINE auto is_kept(Coordinate<V> x, const Map<X>& map) {
  return (x.offset >= map.low - x.origin) & (x.offset <= map.high - x.origin);
}

// As unbounded_in_pixels, but returns NaN beyond the cutoff.
template <class Math, class V, class X>
TFR_INLINE Coordinate<V> in_pixels(V entry, V pixel, Source::Kind kind, bool normalised,
                                   const Map<X>& map, X snap) {
  Coordinate<V> x = unbounded_in_pixels<Math>(entry, pixel, kind, normalised, map, snap);
  if (map.bounded) x.offset = is_kept(x, map) ? x.offset : V{} + X(NAN);
  return x;
}

// Returns the offset of the first entry of a batch element's warp or matrix.
TFR_INLINE int64_t first_entry(const Source& source, int64_t batch) {
  return source.warp_of(batch) * source.entries;
}

template <class X>
TFR_INLINE void index_in_grid(const Source& source, int rank, int64_t point, X* index) {
  for (int a = 0; a < rank; ++a) {
    index[a] = X(point % source.grid[a]);
    point /= source.grid[a];
  }
}

// Reads the points of one batch element, one at a time.
template <class A>
class PointSource {
 public:
  PointSource(const Plan<A>& plan, const void* warp, int64_t batch)
      : plan_(plan), warp_(warp), first_(first_entry(plan.source, batch)) {
    if (plan.source.is_matrix()) matrix = prepare_matrix(plan, warp, plan.source.warp_of(batch));
  }

  bool in_double() const { return plan_.source.in_double || matrix.in_double; }

  template <class X>
  Projection<X> project(int64_t point) const {
    X index[3];
    index_in_grid(plan_.source, plan_.rank, point, index);
    return {plan_, plan_.rank, matrix.in<X>(), index};
  }

  // Returns a point's cells and fractions. For a point whose kernel `antialias` has stretched, the
  // cell is always the coordinate's floor, whatever rounding the filter has.
  Site<A> site(int64_t point, bool is_stretched = false) const {
    return in_double() ? site_in<double>(point, is_stretched) : site_in<float>(point, is_stretched);
  }

  PreparedMatrix matrix{};

 private:
  template <class X>
  Site<A> site_in(int64_t point, bool is_stretched) const {
    const Source& source = plan_.source;
    const Projection<X> projection = source.is_matrix() ? project<X>(point) : Projection<X>{};
    X pixel[3] = {};
    if (source.kind == Source::kFlow) index_in_grid(source, plan_.rank, point, pixel);
    Site<A> site{};
    for (int a = 0; a < plan_.rank; ++a) {
      const Axis<A>& axis = plan_.axis[a];
      const X entry =
          source.is_matrix()
              ? projection.mapped[a]
              : read_float<X>(warp_, source.dtype, first_ + point * plan_.rank + axis.component);
      site.at[a] = locate<A>(in_pixels<ScalarMath>(entry, pixel[a], source.kind, source.normalised,
                                                   map_in<X>(axis), matrix.in<X>().snap),
                             is_stretched ? Splitting{} : splitting_of(plan_, a), axis.period);
      site.is_nan_point |= site.at[a].cell == kNanCell;
    }
    return site;
  }

  const Plan<A>& plan_;
  const void* warp_;
  int64_t first_;
};

}  // namespace TFR_ISA
}  // namespace tfr
