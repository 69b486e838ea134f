// Prepares matrices and, under `antialias`, handles stretched points: those whose kernel is widened
// because the map shrinks the image. The arithmetic is in cc/core, and this file connects it to the
// kernels.
#pragma once

#include "cc/core/stretched_point.h"
#include "cc/cuda/device/position.h"

namespace tfr::cuda {

// Computes what all of a matrix's points share, with one thread per matrix.
template <class A, class I>
TFR_DEVICE void prepare_matrices(const Call<A>& call) {
  const I n = group_number<I>(1);
  if (n >= I(call.warps)) return;
  const LocalPlan<A> plan(call);
  Prepared<A> found{prepare_matrix(plan, call.buffers.warp, n), {}, false};
  if (K.antialiases && K.kind == Source::kAffine) {
    const A anywhere[3] = {};
    const Stretching<ScalarMath, A> stretching(
        MatrixJacobian<A, A>(plan, found.template in<A>(), anywhere).value(), K.rank);
    found.footprint = stretching.footprint(), found.is_stretched = stretching.is_stretched();
  }
  call.matrices[n] = found;
}

// The map's Jacobian and footprint at one point, and the gradients that pass through them.
template <class A, class I>
class Neighbourhood {
 public:
  TFR_DEVICE Neighbourhood(const Call<A>& call, I index) : call_(call), plan_(call), batch_(index) {
    point_ = split_off(batch_, call.points);
    grid_index_of(call, point_, place_);
  }

  // Returns whether the point is stretched.
  TFR_DEVICE bool find_footprint(Footprint<A>& footprint) const {
    if (K.kind == Source::kAffine) {
      footprint = matrix_of(call_, batch_).footprint;
      return matrix_of(call_, batch_).is_stretched;
    }
    const Square<A> jacobian =
        K.kind == Source::kProjective ? of_matrix().value() : of_warp().value;
    if (!may_stretch<ScalarMath, A>(jacobian, K.rank)) return false;
    const Stretching<ScalarMath, A> stretching(jacobian, K.rank);
    footprint = stretching.footprint();
    return stretching.is_stretched();
  }

  TFR_DEVICE void pull_back_to_matrix(const Square<A>& to_inverse, Matrix<A>& sums) const {
    const MatrixJacobian<A, A> jacobian = of_matrix();
    const A none[3] = {};
    jacobian.pull_back(
        none, Stretching<ScalarMath, A>(jacobian.value(), K.rank).pull_back(to_inverse), sums);
  }

  TFR_DEVICE void record_neighbour_gradients(const Square<A>& to_inverse) const {
    const WarpJacobian<A> jacobian = of_warp();
    write_neighbour_gradients(
        K.rank, jacobian.start,
        Stretching<ScalarMath, A>(jacobian.value, K.rank).pull_back(to_inverse),
        call_.neighbour_gradients +
            int64_t(place_in_warps()) * neighbour_gradients_per_point(K.rank));
  }

 private:
  TFR_DEVICE I place_in_warps() const {
    return warp_of(call_, batch_) * I(call_.points.value) + point_;
  }
  TFR_DEVICE MatrixJacobian<A, A> of_matrix() const {
    const A place[] = {A(place_[0]), A(place_[1]), A(place_[2])};
    return {plan_, matrix_of(call_, batch_).template in<A>(), place};
  }
  TFR_DEVICE WarpJacobian<A> of_warp() const {
    return {plan_, call_.buffers.warp, I(place_in_warps() * K.rank), place_};
  }

  const Call<A>& call_;
  const LocalPlan<A> plan_;
  I batch_, point_;
  int32_t place_[3] = {};
};

// Adds the terms that stretched points stored for their neighbours to the warp's gradient, with one
// thread for each point of each warp.
template <class A, class I>
TFR_DEVICE void add_neighbour_gradients(const Call<A>& call) {
  const I point = group_number<I>(1);
  I warp = point;
  int32_t place[3] = {};
  grid_index_of(call, split_off(warp, call.points), place);
  if (warp < I(call.warps))
    collect_neighbour_gradients(LocalPlan<A>(call), call.neighbour_gradients, point, place,
                                call.buffers.grad_warp);
}

enum Dtypes { kAnyDtype, kFloats, kLabels };

// If point `index` exists and is stretched, calls f(its StretchedPoint, a value of the storage
// type) and returns true.
template <Dtypes kDtypes, class A, class I, class F>
TFR_DEVICE bool if_stretched(const Call<A>& call, I index, F f) {
  if constexpr (TFR_FIXED(K.antialiases != 0, true)) {
    Footprint<A> footprint;
    if (!K.antialiases || index >= I(call.count) || lacks_image(call, index) ||
        !Neighbourhood<A, I>(call, index).find_footprint(footprint))
      return false;
    const LocalPlan<A> plan(call);
    const GeneralPoint<A, I> site(call, index, true);
    const StretchedPoint<A, decltype(signed_like(I{}))> point(
        plan, table<Filter<A>[2]>()[1], call.buffers, footprint, site, site.origin,
        index * channels_of<I>(call));
    if constexpr (kDtypes == kLabels) {
      f(point, A{});  // labels are not summed, so their storage type is not needed
    } else {
      with_type(TfrDtype(K.dtype), [&](auto s) {
        using S = decltype(s);
        if constexpr (std::is_same_v<SumType<S>, A> &&
                      (kDtypes == kAnyDtype || !std::is_integral_v<S>))
          f(point, s);
      });
    }
  }
  return K.antialiases;
}

}  // namespace tfr::cuda
