"""Converts ragged annotations and pictures to the dense tensors that the other modules need."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_resampler._core.assertions import require
from tf_resampler._transforms.maps import Sizes


def padded(
    values: Any, name: str, widths: Sequence[int] = ()
) -> tuple[tf.Tensor, Callable[..., Any]]:
    """Pads ragged `values` with ones. Returns the dense tensor, and a function to unpad a result.

    If `widths` is given and the last axis is ragged, each row along that axis must have one of the
    lengths in `widths`, and is padded to the length `widths[-1]`.
    """
    if not isinstance(values, tf.RaggedTensor):
        return values, lambda result: result
    shape = values.shape.as_list()
    if widths and shape[-1] is None and values.flat_values.shape.rank == 1:
        lengths, shape[-1] = values.nested_row_lengths()[-1], widths[-1]
        message = f"each entry of {name} must have {' or '.join(map(str, widths))} numbers; got"
        require((lengths >= widths[0]) & (lengths <= widths[-1]), message, lengths)

    def unpadded(result: tf.Tensor) -> tf.RaggedTensor:
        flat = values.flat_values
        is_given = values.with_flat_values(tf.ones_like(flat, tf.bool)).to_tensor(
            False, shape=shape
        )
        kept = tf.reshape(tf.boolean_mask(result, is_given), tf.shape(flat))
        return values.with_flat_values(tf.ensure_shape(kept, flat.shape))

    return values.to_tensor(tf.ones((), values.dtype), shape=shape), unpadded


def rectangular(picture: Any, name: str) -> tf.Tensor:
    """Converts one picture of a ragged batch to a dense tensor, checking that it is rectangular."""
    if not isinstance(picture, tf.RaggedTensor):
        return picture
    dense = picture.to_tensor()
    is_full = tf.equal(tf.size(picture.flat_values), tf.size(dense))
    require(is_full, f"each picture in ragged {name} must be rectangular")
    return dense


def sizes_in(batch: tf.RaggedTensor, first_axis: int, rank: int) -> Sizes:
    """The spatial shape of each picture in a ragged batch."""
    ones = tf.ones([batch.nrows()], tf.int64)
    sizes = [
        tf.cast(batch.row_lengths(axis), tf.int64) if batch.shape[axis] is None else None
        for axis in range(first_axis, first_axis + rank)
    ]
    known = tuple(batch.shape.as_list()[first_axis : first_axis + rank])
    longest = [
        size * ones if lengths is None else tf.reduce_max(lengths, [*range(1, lengths.shape.rank)])
        for size, lengths in zip(known, sizes, strict=True)
    ]
    return Sizes(tf.cast(tf.maximum(tf.stack(longest, 1), 0), tf.int32), known)
