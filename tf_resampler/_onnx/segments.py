"""`tf.math.unsorted_segment_sum`, for segments that are all in range."""

import tensorflow as tf

from tf_resampler._onnx.translation import onnx_node


def _flat(values: tf.Tensor, segments: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """[N, row] and [N]."""
    rows = tf.reshape(values, [tf.size(segments), tf.reduce_prod(_row_shape(values, segments))])
    return rows, tf.cast(tf.reshape(segments, [-1]), tf.int64)


def _row_shape(values: tf.Tensor, segments: tf.Tensor) -> tf.Tensor:
    return tf.shape(values)[segments.shape.rank :]


def _scattered(rows: tf.Tensor, places: tf.Tensor, count: tf.Tensor, **how: str) -> tf.Tensor:
    # Not ScatterND, whose threads in onnxruntime may add to one row at once.
    zeros = tf.zeros([tf.cast(count, tf.int32), tf.shape(rows)[1]], rows.dtype)
    inputs = [zeros, tf.broadcast_to(places[:, None], tf.shape(rows)), rows]
    return onnx_node("ScatterElements", inputs, [None, None], axis=0, **how)


def _shaped(sums: tf.Tensor, values: tf.Tensor, segments: tf.Tensor) -> tf.Tensor:
    return tf.reshape(sums, tf.concat([tf.shape(sums)[:1], _row_shape(values, segments)], 0))


def by_scatter(values: tf.Tensor, segments: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Needs opset 16."""
    return _shaped(_scattered(*_flat(values, segments), count, reduction="add"), values, segments)


def by_sort(values: tf.Tensor, segments: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Sorts the rows, and doubles the run that each has summed until it covers its segment."""
    rows, places = _flat(values, segments)
    size, count = tf.size(places, tf.int64), tf.cast(count, tf.int64)
    index = tf.range(size)
    keys = onnx_node("TopK", [places * size + index, size[None]], [None], outputs=2, largest=0)
    rows, places = tf.gather(rows, keys % size), keys // size

    def joins(reach: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        earlier = tf.maximum(index - reach, 0)
        return earlier, (index >= reach) & tf.equal(tf.gather(places, earlier), places)

    def step(reach: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        earlier, joined = joins(reach)
        more = tf.where(joined[:, None], tf.gather(sums, earlier), tf.zeros((), sums.dtype))
        return 2 * reach, tf.ensure_shape(sums + more, sums.shape)

    start = tf.ones((), tf.int64), rows
    _, sums = tf.while_loop(lambda reach, _: tf.reduce_any(joins(reach)[1]), step, start)
    # Indices must be unique, so each row but a segment's last goes to a spare place of its own.
    is_last = tf.not_equal(places, tf.concat([places[1:], [-1]], 0))
    totals = _scattered(sums, tf.where(is_last, places, count + index), count + size)
    return _shaped(totals[:count], values, segments)
