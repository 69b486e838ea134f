"""Converters for `tf.vectorized_map`, which merge the iterations into the batch of one op.

Data that all iterations share is never copied: `image_index` points each batch element at it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_resampler._core.algebra import guarded_product, product_no_nan
from tf_resampler._core.dtypes import narrow, sum_dtype, to_real
from tf_resampler._core.sampling import Sampling, layout_of
from tf_resampler._core.shapes import size_of, static_size
from tf_resampler._native import gradients, ops
from tf_resampler._tf_private import RegisterPFor, add_conversion, wrap


class Iterations:
    """The inputs of an op under `tf.vectorized_map`.

    An input that differs between iterations has a leading axis of iterations.
    """

    def __init__(self, pfor_input: Any) -> None:
        self.op, self.pfor = pfor_input.op, pfor_input.pfor
        self.count = pfor_input.pfor.loop_len_vector[0]
        # One tensor may be both mapped over and captured whole. `tf.identity` lets `varies` tell
        # the two uses apart.
        self.tensors = [tf.identity(x.t) if x.is_stacked else x.t for x in pfor_input.inputs]
        self._stacked = [
            t for t, x in zip(self.tensors, pfor_input.inputs, strict=True) if x.is_stacked
        ]

    def varies(self, tensor: tf.Tensor | None) -> bool:
        return any(tensor is stacked for stacked in self._stacked)

    def stacked(self, tensor: tf.Tensor) -> tf.Tensor:
        if self.varies(tensor):
            return tensor
        repeated = tf.tile(
            tensor[None], tf.concat([[self.count], tf.ones_like(tf.shape(tensor))], 0)
        )
        repeated.set_shape(tf.TensorShape([None]).concatenate(tensor.shape))
        return repeated

    def merged(self, tensor: tf.Tensor) -> tf.Tensor:
        """Merges the axis of iterations with the tensor's first axis."""
        tensor = self.stacked(tensor)
        shape = tf.shape(tensor)
        result = tf.reshape(tensor, tf.concat([[shape[0] * shape[1]], shape[2:]], 0))
        result.set_shape(tf.TensorShape([None]).concatenate(tensor.shape[2:]))
        return result

    def leading_size(self, tensor: tf.Tensor) -> tf.Tensor:
        return tf.shape(tensor)[int(self.varies(tensor))]

    def layout(self, tensor: tf.Tensor) -> tf.Tensor:
        """Returns an empty tensor with the batch and spatial shape of one iteration."""
        layout = layout_of(tensor)
        return tf.reduce_sum(layout, 0) if self.varies(tensor) else layout

    def split(self, result: tf.Tensor, *leading: tf.Tensor) -> tf.Tensor:
        """Undoes `merged`: the first axis becomes the iterations and then `leading`."""
        return tf.reshape(result, tf.concat([[self.count, *leading], tf.shape(result)[1:]], 0))

    def one_by_one(self, run: Callable[[list[tf.Tensor]], list[tf.Tensor]]) -> list[Any]:
        """Calls `run` on each iteration's inputs in a loop, for ops that cannot be merged."""
        found = tf.map_fn(
            lambda k: run([x[k] if self.varies(x) else x for x in self.tensors]),
            tf.range(self.count),
            fn_output_signature=[x.dtype for x in self.op.outputs],
        )
        return [wrap(x, True) for x in found]

    def shifted(self, index: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        """Turns indices into each iteration's `size` items into indices into the merged items.

        An index that is out of range becomes -1, and so stays invalid.
        """
        index = self.stacked(index)
        moved = index + size * tf.range(self.count)[:, None]
        return tf.reshape(tf.where((index >= 0) & (index < size), moved, -1), [-1])


def _batch_of(loop: Iterations, s: Sampling) -> tf.Tensor:
    """Returns the batch size of the samples in one iteration."""
    if s.image_index is not None:
        return loop.leading_size(s.image_index)
    images, warps = loop.leading_size(s.data), loop.leading_size(s.warp)
    if s.options.shared_warp:
        return tf.where(tf.equal(warps, 1), images, warps)
    return warps * s.options.repeats


def _is_shared(s: Sampling) -> bool:
    return s.options.shared_warp or s.options.repeats > 1


def _merged_sampling(loop: Iterations, s: Sampling, own_images: bool) -> Sampling:
    images, batch = loop.leading_size(s.data), _batch_of(loop, s)
    index = tf.broadcast_to(tf.range(images), [batch]) if s.image_index is None else s.image_index
    warp = loop.merged(s.warp)
    if _is_shared(s):
        warp = tf.repeat(warp, batch // tf.maximum(loop.leading_size(s.warp), 1), 0)
    return s._replace(
        data=loop.merged(s.data) if own_images else s.data,
        warp=warp,
        options=s.options._replace(shared_warp=False, repeats=1),
        fill=None if loop.varies(s.fill) else s.fill,
        image_index=loop.shifted(index, images) if own_images else loop.merged(index),
        grid=None if s.grid is None else loop.layout(s.grid),
    )


def _fill_per_sample(loop: Iterations, s: Sampling, like: tf.Tensor) -> tf.Tensor:
    """Returns each iteration's fill values, shaped to broadcast against the merged samples."""
    fills = tf.repeat(tf.reshape(s.fill, [loop.count, -1]), _batch_of(loop, s), 0)
    ones = tf.ones_like(tf.shape(like)[2:])
    return tf.reshape(fills, tf.concat([tf.shape(fills)[:1], ones, tf.shape(fills)[1:]], 0))


@RegisterPFor("ResamplerV2Matrix")
@RegisterPFor("ResamplerV2")
def convert_sample(pfor_input: Any) -> Any:
    loop = Iterations(pfor_input)
    s = ops.read_sampling(loop.op, loop.tensors)
    merged = _merged_sampling(loop, s, loop.varies(s.data))
    if not loop.varies(s.fill):
        return wrap(loop.split(ops.sample(merged), _batch_of(loop, s)), True)
    dtype = s.result_dtype()
    # `skip_nan` and `majority` are not linear in the fill value, so each iteration's fill value
    # cannot be added to the merged samples afterwards.
    if s.options.skip_nan or s.options.votes():
        return loop.one_by_one(lambda own: [ops.sample(ops.read_sampling(loop.op, own))])
    wide = dtype if dtype.is_complex else sum_dtype(dtype)
    samples = ops.sample(merged._replace(data=tf.cast(merged.data, wide), converts_to=None))
    weights = ops.sample(gradients.fill_weights(merged, wide.real_dtype))
    fills = tf.cast(_fill_per_sample(loop, s, samples), wide)
    samples += product_no_nan(fills, tf.cast(weights, wide))
    return wrap(loop.split(narrow(samples, dtype), _batch_of(loop, s)), True)


def _splat(loop: Iterations, s: Sampling, values: tf.Tensor) -> tf.Tensor:
    values, images = loop.merged(values), loop.leading_size(s.data)
    if s.grid is not None:
        merged = _merged_sampling(loop, s, own_images=True)
        return loop.split(ops.gradients(merged, values, to_warp=False)[0], images)
    layout = s._replace(data=loop.layout(s.data), fill=None)
    return loop.split(ops.splat(_merged_sampling(loop, layout, own_images=True), values), images)


@RegisterPFor("ResamplerV2Splat")
def convert_splat(pfor_input: Any) -> Any:
    loop = Iterations(pfor_input)
    return wrap(_splat(loop, ops.read_sampling(loop.op, loop.tensors), loop.tensors[0]), True)


def _from_shared_slopes(s: Sampling, upstream: tf.Tensor, summed: Sequence[int] = ()) -> tf.Tensor:
    """Returns the warp's gradient when only the upstream gradient varies, as in a Jacobian.

    The slopes are then the same for all iterations, and the warp needs no copies. The result is
    summed over the warp's axes that `summed` lists.
    """
    rank, last = size_of(s.warp, -1), s.warp.shape.rank - 1
    wide = s.data.dtype if s.data.dtype.is_complex else sum_dtype(s.data.dtype)
    s = s._replace(
        data=tf.cast(s.data, wide), fill=None if s.fill is None else tf.cast(s.fill, wide)
    )
    upstream, axes = (
        to_real(tf.cast(upstream, wide)),
        [1 + axis for axis in sorted({*summed, last})],
    )
    parts: list[tf.Tensor] = []
    for slope in s.slopes(rank):
        with tf.control_dependencies(parts):  # so that one product is in memory at a time
            terms = guarded_product(upstream, to_real(ops.sample(slope)))
            parts.append(tf.reduce_sum(terms, axes))
    return tf.cast(tf.add_n(parts) if last in summed else tf.stack(parts, -1), s.warp.dtype)


def _convert_sums(loop: Iterations, s: Sampling, upstream: tf.Tensor) -> None:
    """Vectorises each Sum op that consumes the warp's gradient, without building that gradient.

    Such a Sum is the gradient of a parameter that was broadcast into the warp. The graph can then
    prune the warp's gradient. In a Jacobian that is the largest tensor, with a whole warp per row.
    """
    for consumer in loop.op.outputs[1].consumers():
        if consumer.type == "Sum" and (axes := tf.get_static_value(consumer.inputs[1])) is not None:
            summed = sorted({int(axis) % s.warp.shape.rank for axis in axes.ravel()})
            sums = _from_shared_slopes(s, upstream, summed)
            for axis in summed if consumer.get_attr("keep_dims") else ():
                sums = tf.expand_dims(sums, 1 + axis)
            add_conversion(loop.pfor, consumer.outputs[0], sums)


def _warp_gradient(loop: Iterations, s: Sampling, upstream: tf.Tensor) -> tf.Tensor:
    per_point = (
        s.grid is None and not (_is_shared(s) or s.options.antialias) and static_size(s.warp, -1)
    )
    if per_point and not any(map(loop.varies, (s.data, s.warp, s.fill, s.image_index))):
        _convert_sums(loop, s, upstream)
        return _from_shared_slopes(s, upstream)
    merged, upstream = _merged_sampling(loop, s, loop.varies(s.data)), loop.merged(upstream)
    gradient = ops.gradients(merged, upstream, to_data=False)[1]
    if loop.varies(s.fill):
        fills = _fill_per_sample(loop, s, upstream)
        conjugate = tf.math.conj(fills) if fills.dtype.is_complex else fills
        products = tf.reduce_sum(guarded_product(upstream, conjugate), -1, keepdims=True)
        weights = gradients.fill_weights(merged, products.dtype)
        gradient += ops.gradients(weights, products, to_data=False)[1]
    warps = loop.leading_size(s.warp)
    if not _is_shared(s):
        return loop.split(gradient, warps)
    return tf.reduce_sum(loop.split(gradient, warps, _batch_of(loop, s) // tf.maximum(warps, 1)), 2)


@RegisterPFor("ResamplerV2MatrixGrad")
@RegisterPFor("ResamplerV2Grad")
def convert_gradient(pfor_input: Any) -> Any:
    loop = Iterations(pfor_input)
    s, upstream = ops.read_sampling(loop.op, loop.tensors), loop.tensors[2]
    ours = not loop.op.type.startswith("Addons>")
    results = [wrap(tf.zeros([0], tensor.dtype), False) for tensor in (s.data, s.warp)]
    if not ours or loop.op.get_attr("to_data"):
        results[0] = wrap(_splat(loop, s, upstream), True)
    if not ours or loop.op.get_attr("to_warp"):
        results[1] = wrap(_warp_gradient(loop, s, upstream), True)
    return results
