"""`tf.math.unsorted_segment_sum` for the ONNX export. Every segment index must be in range."""

import tensorflow as tf

from tf_resampler._onnx.translation import onnx_node


def _flat(values: tf.Tensor, segments: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Flattens `values` to [N, row size], and `segments` to [N]."""
    rows = tf.reshape(values, [tf.size(segments), tf.reduce_prod(_row_shape(values, segments))])
    return rows, tf.cast(tf.reshape(segments, [-1]), tf.int64)


def _row_shape(values: tf.Tensor, segments: tf.Tensor) -> tf.Tensor:
    return tf.shape(values)[segments.shape.rank :]


def _scattered(rows: tf.Tensor, places: tf.Tensor, count: tf.Tensor, **how: str) -> tf.Tensor:
    # Avoid ScatterND: in onnxruntime, several of its threads may add to one row at once.
    zeros = tf.zeros([tf.cast(count, tf.int32), tf.shape(rows)[1]], rows.dtype)
    inputs = [zeros, tf.broadcast_to(places[:, None], tf.shape(rows)), rows]
    return onnx_node("ScatterElements", inputs, [None, None], axis=0, **how)


def _shaped(sums: tf.Tensor, values: tf.Tensor, segments: tf.Tensor) -> tf.Tensor:
    return tf.reshape(sums, tf.concat([tf.shape(sums)[:1], _row_shape(values, segments)], 0))


def by_scatter(values: tf.Tensor, segments: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Sums the segments with one ScatterElements node that adds, which needs opset 16."""
    return _shaped(_scattered(*_flat(values, segments), count, reduction="add"), values, segments)


def by_sort(values: tf.Tensor, segments: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Sums the segments without a scatter that adds, for opset 15.

    The rows are sorted by segment. Each step then doubles the run of earlier rows that every row
    has summed, until the last row of each segment holds the total.
    """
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
    # Scatter indices must be unique, so every row but a segment's last goes to its own spare place.
    is_last = tf.not_equal(places, tf.concat([places[1:], [-1]], 0))
    totals = _scattered(sums, tf.where(is_last, places, count + index), count + size)
    return _shaped(totals[:count], values, segments)
