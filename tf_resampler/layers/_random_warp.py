"""One random warp for images, masks, boxes and points together."""

import functools
import math
import numbers
import random
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core.arguments import as_data, as_parameters, as_sizes, shaped
from tf_resampler._core.assertions import require, with_assertions
from tf_resampler._core.axes import move_channels, reshape
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import CHANNELS_FIRST, choose, parse
from tf_resampler._core.shapes import MAX_SIZE, TensorLike, same, shape_of, size_of
from tf_resampler._frontends.resizes import resize
from tf_resampler.layers._base import LayerOptions, OptionsLayer, serializable
from tf_resampler.layers._boxes import BOX_FORMATS, moved_boxes
from tf_resampler.layers._random_maps import Limits, Maps

_MOST_PER_EDGE = {2: 129, 3: 17}


@serializable("RandomWarp")
class RandomWarp(
    OptionsLayer, without=("shared_warp",), interpolation="bilinear", fill_mode="reflect"
):
    """Draws one map for each example, about its centre, and resamples once.

    It takes images, `[B, *spatial, C]`, or a dict of them as `images` with any of these. The batch
    axis may be left out, and other keys pass through. With `training=False` it only resizes.

    - `segmentation_masks` have the images' size, with or without channels. They keep their labels
      and dtype, and get label 0 where the images get `fill_value`.
    - `keypoints` are `[B, N, R]`, as in a warp. One that leaves the picture keeps its true place.
    - `bounding_boxes` are `[B, N, 2 R]`, or a dict of those as `boxes` with their `labels`. Each
      becomes the box about its moved outline. As in Keras it is clipped to the picture, and gets
      the label -1 if it has left. Padding stays: a negative label, or a box of all 0 or all -1.

    The first four arguments are each a factor f for (-f, f), a range, or one range per axis.

    Args:
        rotation: In turns, counterclockwise. A volume gets a rotation about each axis.
        zoom: The share by which the view widens: a positive one zooms out. One range keeps the
            proportions.
        shear: How far an axis slides for each pixel along another. Its sign is random.
        translation: A share of the size, down or to the right.
        flip: The spatial axes that are each flipped half of the time, counted from 0; or one of
            the modes of Keras's `RandomFlip`.
        elastic: The standard deviation, in pixels, of the control points of a cubic B-spline field.
            From about a quarter of `spacing`, the picture may fold.
        rank: 2 for images, or 3 for volumes.
        spacing: Between those control points, in pixels of the result.
        size: The result's spatial shape; by default the images'.
        seed: The same one gives the same sequence of maps. In a parallel `tf.data` map, the order
            in which examples take them varies.
        bounding_box_format: `"xyxy"`, `"yxyx"`, `"xywh"`, `"center_xywh"` or `"center_yxhw"`, each
            also with `"rel_"` before it. In a volume z follows y, or comes before it if y is first.
        data_format: As for `Resampler`.
    """

    def __init__(
        self,
        rotation: TensorLike = 0,
        zoom: TensorLike = 0,
        shear: TensorLike = 0,
        translation: TensorLike = 0,
        flip: Sequence[int] | str = (),
        elastic: float = 0,
        *,
        rank: int = 2,
        spacing: float = 32,
        size: Sequence[int] | None = None,
        seed: int | None = None,
        bounding_box_format: str | None = None,
        data_format: str | None = None,
        **options: Unpack[LayerOptions],
    ) -> None:
        if rank not in (2, 3):
            raise ValueError(f"rank must be 2 or 3; got {rank!r}")
        if not isinstance(seed, numbers.Integral | None):
            raise ValueError(f"seed must be an integer or None; got {seed!r}")
        settings = {
            "rotation": rotation,
            "zoom": zoom,
            "shear": shear,
            "translation": translation,
            "flip": flip,
            "elastic": elastic,
            "rank": int(rank),
            "spacing": spacing,
            "size": None if size is None else as_sizes(size, "size", [rank], least=1),
            "seed": seed,
            "bounding_box_format": bounding_box_format
            and choose("bounding_box_format", bounding_box_format, BOX_FORMATS),
        }
        super().__init__(settings, data_format, **options)
        Limits.of(self)
        self._copies = parse(self._options()).keeps_labels()
        # Unlike Keras's, this advances atomically. `keras.utils.set_random_seed` seeds `random`.
        with tf.init_scope():
            self._generator = tf.random.Generator.from_seed(
                random.getrandbits(62) if seed is None else self.seed % 2**62
            )

    def call(self, inputs: Any, training: Any = True) -> Any:
        if tf.is_tensor(training):
            return tf.cond(
                training, lambda: self._warp(inputs, True), lambda: self._warp(inputs, False)
            )
        return self._warp(inputs, bool(training))

    def compute_output_shape(self, input_shape: Any) -> Any:
        if isinstance(input_shape, Mapping):
            pictures = {"images", "segmentation_masks"} & input_shape.keys()
            return {
                **input_shape,
                **{k: self.compute_output_shape(input_shape[k]) for k in pictures},
            }
        shape = list(input_shape)
        end = len(shape) - (not CHANNELS_FIRST[self.data_format])
        shape[end - self.rank : end] = self.size or shape[end - self.rank : end]
        return type(input_shape)(shape)

    def _seeds(self) -> tf.Tensor:
        replica = tf.distribute.get_replica_context()
        number = tf.cast(replica.replica_id_in_sync_group, tf.int32) if replica else 0
        return tf.bitwise.bitwise_xor(self._generator.uniform_full_int([2, 2], tf.int32), number)

    def _as_batch(self, values: tf.Tensor, single: bool) -> tf.Tensor:
        values = values[None] if single else values
        if values.shape.rank == self.rank + 1:
            return values[..., None]
        return move_channels(values, True) if CHANNELS_FIRST[self.data_format] else values

    def _as_given(self, batch: tf.Tensor, given: tf.Tensor, single: bool) -> tf.Tensor:
        if given.shape.rank + single == self.rank + 1:
            batch = tf.squeeze(batch, -1)
        elif CHANNELS_FIRST[self.data_format]:
            batch = move_channels(batch, False)
        return batch[0] if single else batch

    @tf.autograph.experimental.do_not_convert
    def _warp(self, inputs: Any, training: bool) -> Any:
        if not isinstance(inputs, Mapping):
            return self._warp({"images": inputs}, training)["images"]
        if "images" not in inputs:
            raise ValueError(f"RandomWarp needs the key 'images'; got {list(inputs)}")
        return with_assertions(lambda: self._warp_all(dict(inputs), training))

    def _warp_all(self, record: dict[str, Any], training: bool) -> dict[str, Any]:
        given, rank = as_data(record["images"], "images"), self.rank
        if given.shape.rank not in (rank + 1, rank + 2):
            raise ValueError(
                f"with rank={rank}, images must have {rank} spatial axes and a channel axis, "
                f"and may have a batch axis; got {given.shape}"
            )
        single = given.shape.rank == rank + 1
        images = self._as_batch(given, single)
        if not (images.dtype.is_complex or (self._copies and images.dtype.is_floating)):
            images = tf.cast(
                images, sum_dtype(images.dtype) if self._copies else self.compute_dtype
            )
        count, *old, _ = shape_of(images)
        new, dtype = list(self.size or old), sum_dtype(images.dtype)
        options = self._options() | {"indexing": "ij"}
        if training:
            maps = Maps.drawn(Limits.of(self), self._seeds(), count, old, new, dtype)
        else:
            maps = Maps.of(old, new, tf.eye(rank, batch_shape=[1], dtype=dtype), 0)
            options |= {"fill_mode": "nearest", "cutoff": None}
        sample: Any = maps.sampler() if training or self.size else lambda data, **_: data
        record["images"] = self._as_given(sample(images, **options), given, single)

        if record.get("segmentation_masks") is not None:
            given = as_data(record["segmentation_masks"], "segmentation_masks")
            message = "segmentation_masks must have the batch and size of images, "
            message += f"{images.shape[:-1]}; got {given.shape}"
            require(given.shape.rank in (rank + 1 - single, rank + 2 - single), message)
            masks = self._as_batch(given, single)
            for ours, theirs in zip(shape_of(masks), [count, *old], strict=False):
                require(same(ours, theirs), message)
            labelled = {"interpolation": "nearest_away", "fill_value": 0}
            labelled |= {"skip_nan": False, "min_valid": 0.5}
            if training:
                masks = sample(masks, **options | labelled)
            elif self.size:
                masks = resize(masks, new, "nearest")
            record["segmentation_masks"] = self._as_given(masks, given, single)

        def move(name: str, axes: int, points: tf.Tensor) -> tf.Tensor:
            """`axes` counts those between the batch and the coordinates."""
            message = f"{name} must have a batch axis if, and as, the images do; got {points.shape}"
            require(points.shape.rank == axes + 2 - single, message)
            require(single or same(size_of(points, 0), count), message)
            shape = shape_of(points)
            if not (training or self.size):
                return points
            return reshape(
                maps.landing(reshape(points, [count, math.prod(shape[-1 - axes : -1]), rank])),
                shape,
            )

        if record.get("keypoints") is not None:
            points = as_parameters(record["keypoints"], "keypoints")
            points = shaped(points, "keypoints", *"BN"[single:], rank)
            order = -1 if self.indexing.lower() == "xy" else 1
            record["keypoints"] = move("keypoints", 1, points[..., ::order])[..., ::order]
        if record.get("bounding_boxes") is not None:
            if not self.bounding_box_format:
                raise ValueError("with bounding_boxes, RandomWarp needs a bounding_box_format")
            # Four points for each span of a spline.
            longest = max(n if isinstance(n, int) else MAX_SIZE for n in new)
            per_edge = (
                2
                if maps.controls is None
                else min(int(4 * longest / self.spacing) + 2, _MOST_PER_EDGE[rank])
            )
            record["bounding_boxes"] = moved_boxes(
                record["bounding_boxes"],
                self.bounding_box_format,
                functools.partial(move, "boxes", 2),
                per_edge,
                (old, new),
                training,
            )
        return record
