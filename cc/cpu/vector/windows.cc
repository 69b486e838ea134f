// The third stage: splits coordinates into cells and fractions, and finds each point's window of
// pixels and its weights. The weights absorb the fill mode, so every window lies inside the image.
#include "cc/cpu/vector/points.h"
#include "cc/cpu/vector/stages.h"

namespace tfr {
inline namespace TFR_ISA {
namespace {

template <class A, class V>
TFR_RARE void store_huge_cells(int count, int a, int first, V cell, int64_t period, Windows<A>& w) {
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    const int i = first + lane;
    int32_t safe =
        fabs(cell[lane]) < kMostSafeCell ? int32_t(cell[lane]) : to_safe_int32(cell[lane], period);
    if (safe == kNanCell) {
      safe = 0;
      if (i < count) w.nan_points.add(i);
    }
    w.cell[a][i] = safe;
    if (w.fraction[a][i] != w.fraction[a][i]) w.fraction[a][i] = 0;
  }
}

// Stores a vector of cells as integers. Their fractions must have been stored already.
template <class A, class V>
TFR_INLINE void store_cells(const Plan<A>& plan, int count, int a, int i, V cell, Windows<A>& w) {
  if (__builtin_expect(any(~(VectorMath::magnitude(cell) < Element<V>(kMostSafeCell))), false))
    return store_huge_cells(count, a, i, cell, plan.axis[a].period, w);
  store(w.cell[a] + i, convert<int32_t>(cell));
}

template <int kRank, class X, class A>
__attribute__((noinline, flatten)) void locate_as(const Plan<A>& plan, const WindowsInput<A>& b,
                                                  int begin, int end, Windows<A>& w) {
  using V = Vec<X>;
  const PositionReader<kRank, X, A> positions(plan, b);
  for (int i = begin; i < end; i += kLanes<X>) {
    Coordinate<V> x[kRank];
    positions.read(i, x);
    unroll<kRank>([&](auto a) {
      V cell, fraction;
      split<VectorMath, X>(x[a], splitting_of(plan, a), cell, fraction);
      if constexpr (sizeof(X) > sizeof(A)) fraction = keep_off_centre(fraction);
      store(w.fraction[a] + i, convert<A>(fraction));
      store_cells(plan, b.count, a, i, cell, w);
    });
  }
}

}  // namespace

template <class A>
void locate(const Plan<A>& plan, const WindowsInput<A>& b, int begin, int end, Windows<A>& w) {
  unroll<3>([&](auto a) {
    if (b.rank != a + 1) return;
    (b.in_double ? locate_as<a + 1, double, A> : locate_as<a + 1, float, A>)(plan, b, begin, end,
                                                                             w);
  });
}

namespace {

// Applies the fill mode along one axis, for a vector of points with taps outside the image.
// `weight` holds kSets sets of `taps` weights. Each weight moves to the pixel that its tap reads,
// in a window of `extent` pixels whose start is returned. Under `wrap` a window may run past the
// image's end, and continues at pixel 0.
template <int kTaps, int kSets, class A>
TFR_INLINE Ints<A> fold_window(const Axis<A>& axis, Ints<A> first, int count, int window,
                               Vec<A>* weight, bool filled, Vec<A>* outside, const A* total) {
  using I = Ints<A>;
  using V = Vec<A>;
  constexpr int kRoom = kTaps ? kTaps : kMaxWindow;
  const int taps = kTaps ? kTaps : count, extent = kTaps ? kTaps : window;
  const int32_t size = int32_t(axis.size), period = int32_t(axis.period);
  const TfrFillMode mode = axis.fill_mode;
  if (mode == kTfrWrap && extent == taps) return VectorMath::modulo(first, period);

  // A shortcut for vectors with no tap in the image, as in the corners of a rotation.
  if (kTaps && mode == kTfrConstant && !signs(~((first + (taps - 1)) | (size - 1 - first)))) {
    unroll<kSets * kTaps>([&](auto k) { weight[k] = V{}; });
    unroll<kSets>([&](auto set) { outside[set] = V{} + total[set]; });
    return first < 0 ? I{} : I{} + (size - extent);
  }

  I pixel[kRoom], start = I{} + (size - extent);
  TFR_UNROLL
  for (int tap = 0; tap < taps; ++tap) {
    pixel[tap] = fold<VectorMath>(first + tap, mode, size, period);
    start = lesser(start, pixel[tap]);
  }
  start = greater(start, I{});
  V moved[kSets][kRoom], reaches[kSets] = {};
  unroll<kSets>([&](auto set) {
    TFR_UNROLL
    for (int k = 0; k < extent; ++k) moved[set][k] = V{};
  });
  TFR_UNROLL
  for (int tap = 0; tap < taps; ++tap) {
    const V place = convert<A>(pixel[tap] - start);
    unroll<kSets>([&](auto set) {
      const V w = weight[set * taps + tap];
      TFR_UNROLL
      for (int k = 0; k < extent; ++k)
        moved[set][k] = place != A(k) ? moved[set][k] : tap ? moved[set][k] + w : w;
      if (!filled) return;
      const V inside = VectorMath::magnitude(place - A(extent - 1) / 2) < A(extent) / 2 ? w : V{};
      outside[set] += w - inside;
      reaches[set] += VectorMath::magnitude(inside);
    });
  }
  unroll<kSets>([&](auto set) {
    TFR_UNROLL
    for (int k = 0; k < extent; ++k) weight[set * taps + k] = moved[set][k];
    if (filled) outside[set] = reaches[set] == 0 ? V{} + total[set] : outside[set];
  });
  return start;
}

// A point with a NaN coordinate has no taps, and lies outside on every axis.
template <class A>
void clear_nan_points(const Plan<A>& plan, const Layout<A>& b, int derivative_axis, int sets,
                      Windows<A>& w) {
  for (const int i : w.nan_points) {
    for (int a = 0; a < b.rank; ++a) {
      for (int k = 0; k < sets * w.extent[a]; ++k) w.weight[k][a][i] = 0;
      w.outside[0][a][i] = plan.axis[a].rule[a == derivative_axis].total;
      w.outside[1][a][i] = 0;
    }
  }
}

// Resets `w`. Returns how many of the image's last rows are so near the tensor's end that a window
// on them may start beyond `last_offset`.
template <class Shape, class A>
TFR_INLINE int size_windows(const Plan<A>& plan, const WindowsInput<A>& b, WindowsRequest request,
                            Windows<A>& w) {
  const int rank = Shape::kTaps ? Shape::kRank : b.rank;
  int64_t room = b.room - b.channels - request.overread, exact = plan.image_elements - b.channels;
  for (int a = 0; a < rank; ++a) {
    w.extent[a] = Shape::kTaps
                      ? Shape::kTaps
                      : lesser(plan.axis[a].rule[a == request.derivative_axis].count, b.size[a]);
    room -= int64_t{w.extent[a] - 1} * b.stride[a];
    exact -= int64_t{w.extent[a] - 1} * b.stride[a];
  }
  w.last_offset = int32_t(greater<int64_t>(lesser<int64_t>(room, INT32_MAX), -1));
  w.nan_points.count = w.irregular.count = 0, w.reads_fill = w.all_outside = 0,
  w.edge = ~uint64_t{0};
  w.has_centres = false;
  return room < exact ? divide_up(request.overread, b.stride[rank - 1]) : 0;
}

// Writes the windows of the vector of points at `i` from their cells and fractions, wherever they
// lie. An unrolled shape gets the weights of values, and also those of slopes if kSets is 2. Other
// shapes get those of the slope along `derivative_axis`, or of values if that is -1. If `cuts` is
// set, `w.kept` says which points lie within the cutoff.
template <class Shape, int kSets, class A>
TFR_INLINE void make_window_vector(const Plan<A>& plan, const WindowsInput<A>& b,
                                   WindowsRequest request, int i, bool cuts, Windows<A>& w) {
  constexpr int kTaps = Shape::kTaps;
  using I = Ints<A>;
  using V = Vec<A>;
  const bool filled = b.filled, wraps = b.wraps;
  I offset{}, past_end{};
  bool at_border = cuts;
  const V kept = cuts ? load<kLanes<A>>(w.kept + i) : V{};
  TFR_UNROLL
  for (int a = 0; a < (kTaps ? Shape::kRank : b.rank); ++a) {
    const Axis<A>& axis = plan.axis[a];
    const Rule<A>& rule = axis.rule[a == request.derivative_axis];
    const int taps = kTaps ? kTaps : rule.count, extent = kTaps ? kTaps : w.extent[a];
    V fraction = load<kLanes<A>>(w.fraction[a] + i);
    I cell = load<kLanes<A>>(w.cell[a] + i);
    if constexpr (kSets == 2) {
      w.has_centres |= any(fraction == 0);
      if (request.leftward)
        cell += convert<int32_t>(fraction == 0), fraction = fraction == 0 ? 1 : fraction;
    }
    V weight[kTaps ? kSets * kTaps : kMaxWindow], outside[kSets] = {};
    if constexpr (kTaps > 0) {
      unroll<kSets * kTaps>([&](auto k) {
        weight[k] = unrolled_weight<kTaps>(plan.filter.coefficient[k % kTaps], k % kTaps,
                                           k >= kTaps, axis.rule[1].scale, fraction);
      });
    } else {
      V unblurred[kMaxTaps + 1];
      filter_weights(plan.filter, rule, fraction, unblurred);
      for (int k = 0; k < taps; ++k) weight[k] = tap_weight(rule, unblurred, k);
    }
    I start = cell - (kTaps == 1 || kTaps == 2 ? 0 : rule.lead), safe = start;
    const int32_t last = b.size[a] - extent;
    // A point beyond the cutoff has no weights, so its window is just clamped into the image.
    if (cuts)
      safe = start = convert<int32_t>(kept) != 0 ? start : greater(lesser(start, I{} + last), I{});
    if (extent < taps || signs(start | (last - start))) {
      const A total[] = {rule.total, 0};
      safe = start =
          fold_window<kTaps, kSets>(axis, start, taps, extent, weight, filled, outside, total);
      if (wraps) past_end |= last - start, safe = lesser(start, I{} + last);
      at_border = true;
    }
    if (cuts) {
      unroll<kSets * kTaps>([&](auto k) { weight[k] *= kept; });
      unroll<kSets>([&](auto set) { outside[set] = kept != 0 ? outside[set] : V{} + A(set == 0); });
    }
    store(w.start[a] + i, start);
    offset += safe * b.stride[a];
    if constexpr (kTaps > 0) {
      unroll<kSets * kTaps>([&](auto k) { store(w.weight[k][a] + i, weight[k]); });
    } else {
      for (int k = 0; k < extent; ++k) store(w.weight[k][a] + i, weight[k]);
      if (extent % 2) store(w.weight[extent][a] + i, V{});  // gather_narrow.h reads pairs
    }
    if (filled) unroll<kSets>([&](auto set) { store(w.outside[set][a] + i, outside[set]); });
  }
  const uint32_t near_end = signs(w.last_offset - offset), wrapping = wraps ? signs(past_end) : 0;
  if (near_end) offset = offset > w.last_offset ? I{} : offset;
  w.irregular.add_lanes(i, near_end | wrapping, b.count);
  if (filled && (at_border || w.nan_points.count)) w.reads_fill |= bit_of_vector<A>(i);
  store(w.offset + i, offset);
}

// Writes the windows of a vector of points that have no tap in the image.
template <class Shape, int kSets, class A>
TFR_INLINE void make_outer_windows(const WindowsInput<A>& b, int i, Windows<A>& w) {
  unroll<Shape::kRank>([&](auto a) {
    store(w.start[a] + i, Ints<A>{});
    unroll<kSets * Shape::kTaps>([&](auto k) { store(w.weight[k][a] + i, Vec<A>{}); });
    unroll<kSets>([&](auto set) { store(w.outside[set][a] + i, Vec<A>{} + A(set == 0)); });
  });
  store(w.offset + i, Ints<A>{});
  w.all_outside |= bit_of_vector<A>(i);
  if (b.filled) w.reads_fill |= bit_of_vector<A>(i);
}

// Makes the windows of points with all taps in the image. Loops keep this object in registers.
template <class Shape, int kSets, class A>
class InnerWindows {
  static constexpr int kTaps = Shape::kTaps, kRank = Shape::kRank;
  using Bits = std::conditional_t<sizeof(A) == 4, uint32_t, uint64_t>;

 public:
  TFR_INLINE InnerWindows(const Plan<A>& plan, const Layout<A>& b, int spare_slices) {
    memcpy(coefficient_, plan.filter.coefficient, sizeof coefficient_);
    unroll<kRank>([&](auto a) {
      lead_[a] = kTaps == 4 ? plan.axis[a].rule[0].lead : 0;
      // A spline's padding, which reduces `lead`, may lie beyond the cutoff. So windows in the
      // padding go to `make_window_vector`, as do those in the slices near the tensor's end.
      const int spare = 2 * (kTaps == 4) * (1 - lead_[a]) + (a == kRank - 1) * spare_slices;
      limit_[a] = bit_cast<Bits>(A(lesser(greater(b.size[a] - kSpan + 1 - spare, 0), 1 << 22)));
      scale_[a] = plan.axis[a].rule[1].scale, stride_[a] = b.stride[a];
    });
  }

  TFR_INLINE bool holds(const Vec<A>* cell) const {
    Vec<Bits> margins{};
    unroll<kRank>([&](auto a) {
      // Floats that are not negative are ordered as their bits are, with NaN last.
      const Vec<Bits> bits = Vec<Bits>(kTaps == 2 ? cell[a] : cell[a] - 1);
      margins |= bits | (limit_[a] - 1 - bits);
    });
    return !any_top_bit(margins);
  }

  TFR_INLINE void write(int64_t i, const Vec<A>* cell, const Vec<A>* fraction, Windows<A>& w,
                        bool offsets_only = false) const {
    Ints<A> offset{};
    unroll<kRank>([&](auto a) {
      const Ints<A> start = convert<int32_t>(cell[a]) - (kTaps == 4 ? lead_[a] : 0);
      offset += start * stride_[a];
      if (offsets_only) return;
      store(w.start[a] + i, start);
      unroll<kSets * kTaps>([&](auto k) {
        store(w.weight[k][a] + i, unrolled_weight<kTaps>(coefficient_[k % kTaps], k % kTaps,
                                                         k >= kTaps, scale_[a], fraction[a]));
      });
    });
    store(w.offset + i, offset);
  }

 private:
  // A single tap must have both neighbours in the image too. Its point then lies between pixel
  // centres, as those of wider windows do, and so within any cutoff.
  static constexpr int kSpan = kTaps == 1 ? 3 : kTaps;
  std::remove_extent_t<decltype(Filter<A>::coefficient)> coefficient_[kTaps];
  A scale_[kRank];
  int32_t stride_[kRank], lead_[kRank];
  Bits limit_[kRank];
};

// Returns how an unrolled shape rounds coordinates, with constants where the compiler can use them.
template <class Shape, class A>
TFR_INLINE Splitting unrolled_splitting(const Plan<A>& plan, int a, bool may_be_flow) {
  if (Shape::kTaps != 1) return {};
  Splitting how = splitting_of(plan, a);
  how.has_origin &= may_be_flow;
  if (how.rounding != Rounding::kAway) how.rounding = Rounding::kToEven;
  return how;
}

// Writes the coordinates of a matrix's points to `w.fraction`, and the windows of vectors that lie
// well inside the image. Returns a bit for each vector whose windows may still have to be made.
template <class Shape, bool kNormalised, class A>
__attribute__((noinline, flatten)) uint64_t map_points(const Plan<A>& plan,
                                                       const WindowsInput<A>& b, int spare_slices,
                                                       bool offsets_only, Windows<A>& w) {
  constexpr int N = kLanes<A>, kRank = Shape::kRank;
  const Transform<A> matrix = b.matrix.template in<A>();  // A copy stays in registers.
  const InnerWindows<Shape, 1, A> inner(plan, b, spare_slices);
  // Inside the image, every axis rounds alike.
  const Splitting how = unrolled_splitting<Shape>(plan, 0, false);
  uint64_t unsure = b.count % N ? bit_of_vector<A>(b.count) : 0;
  for_each_grid_vector<N>(plan.source, b, [&](int64_t i, const auto* index) {
    Vec<A> places[kRank], cell[kRank], fraction[kRank];
    unroll<kRank>([&](auto a) { places[a] = convert<A>(index[a]); });
    const Projection<Vec<A>> point(plan, kRank, matrix, places, kNormalised);
    unroll<kRank>([&](auto a) {
      const auto x =
          unbounded_in_pixels<VectorMath>(point.mapped[a], Vec<A>{}, Source::kAffine, kNormalised,
                                          map_in<A>(plan.axis[a]), matrix.snap);
      store(w.fraction[a] + i, x.offset);
      split<VectorMath, A>(x, how, cell[a], fraction[a]);
    });
    if (__builtin_expect(inner.holds(cell), true))
      return inner.write(i, cell, fraction, w, Shape::kTaps == 1 && offsets_only);
    unsure |= bit_of_vector<A>(i) | bit_of_vector<A>(lesser<int64_t>(i + N, b.count) - 1);
  });
  unroll<kRank>([&](auto a) { repeat_last(w.fraction[a], b.count); });
  return unsure;
}

// The vectors of points that `make_inner_windows` leaves unfinished, with a bit for each.
struct Leftovers {
  uint64_t located;  // The vector has its cells and fractions, but no windows yet.
  uint64_t cut;      // The vector also has a point beyond the cutoff.
};

// The fast path: writes the windows of vectors that lie well inside the image, or wholly outside.
template <class Shape, int kSets, bool kPlain, class A>
__attribute__((noinline, flatten)) Leftovers make_inner_windows(const Plan<A>& plan,
                                                                const WindowsInput<A>& b,
                                                                WindowsRequest request,
                                                                int spare_slices, Windows<A>& w) {
  constexpr int N = kLanes<A>, kTaps = Shape::kTaps, kRank = Shape::kRank;
  using V = Vec<A>;
  const PositionReader<kRank, A, A, kPlain> positions(plan, b);
  const bool is_flow = !kPlain && plan.source.kind == Source::kFlow;
  uint64_t wanted = ~uint64_t{0} >> (64 - divide_up(b.count, N));
  const bool is_matrix = !kPlain && plan.source.is_matrix(), normalised = plan.source.normalised;
  if (is_matrix) {
    const auto map = normalised ? map_points<Shape, true, A> : map_points<Shape, false, A>;
    const uint64_t unsure = map(plan, b, spare_slices, request.offsets_only, w);
    if (kSets == 1 && !(wanted = unsure)) return {};
  }
  // Coordinates get a loop of their own, which keeps each dependency chain short enough to overlap.
  for (int64_t i = 0, count = kPlain || is_matrix ? 0 : b.count; i < count; i += N) {
    Coordinate<V> x[kRank];
    positions.template read<false>(i, x);
    unroll<kRank>([&](auto a) { store(w.fraction[a] + i, x[a].offset); });
  }
  const InnerWindows<Shape, kSets, A> inner(plan, b, spare_slices);
  A first_cell[kRank], last_cell[kRank];  // Outside this range, all taps read the fill value.
  Splitting how[kRank];
  unroll<kRank>([&](auto a) {
    const bool is_constant = plan.axis[a].fill_mode == kTfrConstant;
    const A lead = A(plan.axis[a].rule[0].lead);
    first_cell[a] = is_constant ? lead - kTaps : -INFINITY;
    last_cell[a] = is_constant ? lead + A(b.size[a]) * A(1 + 0x1p-22) : INFINITY;
    how[a] = unrolled_splitting<Shape>(plan, a, !kPlain);
  });
  const bool leftward = kSets == 2 && request.leftward;
  Leftovers others{};
  V least = V{} + 1;
  for (; wanted; wanted &= wanted - 1) {
    const int64_t i = __builtin_ctzll(wanted) * N;
    Coordinate<V> x[kRank];
    V cell[kRank], fraction[kRank], kept = V{} + 1;
    !kPlain ? unroll<kRank>([&](auto a) { x[a].offset = load<N>(w.fraction[a] + i); })
            : positions.template read<false>(i, x);
    if (is_flow) unroll<kRank>([&](auto a) { x[a].origin = convert<A>(load<N>(b.index[a] + i)); });
    unroll<kRank>([&](auto a) {
      split<VectorMath, A>(x[a], how[a], cell[a], fraction[a]);
      if (leftward) {
        const V below = -1 - VectorMath::down(-x[a].offset);
        cell[a] = below + x[a].origin, fraction[a] = x[a].offset - below;
      }
    });
    if (__builtin_expect(inner.holds(cell), true)) {
      if (kSets == 2) unroll<kRank>([&](auto a) { least = lesser(least, fraction[a]); });
      inner.write(i, cell, fraction, w, kTaps == 1 && request.offsets_only);
      continue;
    }
    if (plan.axis[0].map32.bounded)
      unroll<kRank>([&](auto a) { kept = is_kept(x[a], map_in<A>(plan.axis[a])) ? kept : V{}; });
    auto outside = kept == 0;
    unroll<kRank>([&](auto a) { outside |= (cell[a] < first_cell[a]) | (cell[a] > last_cell[a]); });
    if (!any(~outside)) {
      make_outer_windows<Shape, kSets>(b, i, w);
      continue;
    }
    others.located |= bit_of_vector<A>(i);
    if (any(kept == 0)) store(w.kept + i, kept), others.cut |= bit_of_vector<A>(i);
    unroll<kRank>([&](auto a) {
      store(w.float_cell[a] + i, cell[a]), store(w.fraction[a] + i, fraction[a]);
    });
  }
  w.has_centres |= kSets == 2 && any(least == 0);
  return others;
}

template <class Shape, int kSets, class A>
__attribute__((flatten)) void make_windows(const Plan<A>& plan, const WindowsInput<A>& b,
                                           WindowsRequest request, Windows<A>& w) {
  constexpr int N = kLanes<A>;
  assert(b.count > 0 && b.count <= kBlockPoints);
  const int spare = size_windows<Shape>(plan, b, request, w);
  if constexpr (Shape::kTaps > 0) {
    request.derivative_axis = -1;
    Leftovers others{~uint64_t{0} >> (64 - divide_up(b.count, N)), 0};
    const bool is_direct = b.in_double == (sizeof(A) == 8);
    if (is_direct) {
      others = plan.source.kind == Source::kWarp && !plan.source.normalised
                   ? make_inner_windows<Shape, kSets, true>(plan, b, request, spare, w)
                   : make_inner_windows<Shape, kSets, false>(plan, b, request, spare, w);
    } else {
      locate(plan, b, 0, divide_up(b.count, N) * N, w);
    }
    w.edge = others.located;
    for (uint64_t rest = others.located; rest; rest &= rest - 1) {
      const int i = __builtin_ctzll(rest) * N;
      for (int a = 0; is_direct && a < Shape::kRank; ++a)
        store_cells(plan, b.count, a, i, load<N>(w.float_cell[a] + i), w);
      make_window_vector<Shape, kSets>(plan, b, request, i, others.cut >> (i / N) & 1, w);
    }
  } else {
    locate(plan, b, 0, divide_up(b.count, N) * N, w);
    for (int i = 0; i < b.count; i += N)
      make_window_vector<Shape, kSets>(plan, b, request, i, false, w);
  }
  for (int i = 0; b.left_out && i < b.count; ++i) {
    if (b.left_out[i]) w.nan_points.add(i), w.edge |= bit_of_vector<A>(i);
  }
  clear_nan_points(plan, b, request.derivative_axis, kSets, w);
}

}  // namespace

template <class A>
void choose_windows(const Plan<A>& plan, Stages<A>& stages) {
  stages.windows = make_windows<AnyShape, 1, A>;
  if constexpr (kUnrollsAny && sizeof(A) == 4) {
    if (stages.taps == 1)
      stages.windows =
          plan.rank == 2 ? make_windows<Shape<1, 2>, 1, A> : make_windows<Shape<1, 3>, 1, A>;
  }
  with_unrolled_shape(plan, stages, [&](auto shape) {
    stages.windows = make_windows<decltype(shape), 1, A>;
    stages.windows_with_slopes = make_windows<decltype(shape), 2, A>;
  });
}

template void locate(const Plan<float>&, const WindowsInput<float>&, int, int, Windows<float>&);
template void locate(const Plan<double>&, const WindowsInput<double>&, int, int, Windows<double>&);
template void choose_windows(const Plan<float>&, Stages<float>&);
template void choose_windows(const Plan<double>&, Stages<double>&);

}  // namespace TFR_ISA
}  // namespace tfr
