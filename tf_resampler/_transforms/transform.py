"""The public `Transform`. It stores `Maps` in a form that `tf.function` and `tf.data` can carry."""

from collections.abc import Sequence
from typing import Any, Optional

import numpy as np
import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core.arguments import as_map, as_sizes, holds_tensors
from tf_resampler._core.assertions import require, with_assertions
from tf_resampler._core.options import CHANNELS_FIRST, SamplerOptions, choose, translate
from tf_resampler._core.shapes import TensorLike, same, size_of, static_shape, static_value
from tf_resampler._frontends.public import documented, options_of, unknown_keywords
from tf_resampler._tf_private import hide_from_autograph
from tf_resampler._transforms import fitting, records
from tf_resampler._transforms.box_formats import BOX_FORMATS
from tf_resampler._transforms.keypoints import as_flip_pairs
from tf_resampler._transforms.maps import Maps, Sizes, adjugates_and_determinants


def _as_sizes(sizes: TensorLike, name: str, ranks: Sequence[int]) -> tuple[Sizes, bool]:
    """Checks a spatial shape. Also returns whether `sizes` has one row for each example."""
    is_nested = isinstance(sizes, list | tuple) and any(isinstance(x, Sequence) for x in sizes)
    if not is_nested and len(getattr(sizes, "shape", ())) != 2:
        return Sizes.of(as_sizes(sizes, name, ranks, least=1)), False
    rows = tf.convert_to_tensor(sizes)
    if not rows.dtype.is_integer or rows.shape[1] not in ranks:
        raise ValueError(f"{name} must hold one integer per spatial axis; got {sizes}")
    require(rows > 0, f"{name} must be at least 1 on every axis; got", rows)
    return Sizes(tf.cast(rows, tf.int32), (None,) * rows.shape[1]), True


def _as_matrices(matrix: TensorLike, indexing: str) -> tuple[tf.Tensor, bool]:
    """Returns a batch of matrices ordered (x, y, z), and whether `matrix` had a batch axis."""
    is_constant, matrix = (
        not holds_tensors(matrix),
        as_map(matrix, "matrix") if holds_tensors(matrix) else np.asarray(matrix),
    )
    shape: list[Any] = list(matrix.shape) if is_constant else static_shape(matrix) or []
    if len(shape) not in (2, 3) or shape[-2:] not in ([2, 3], [3, 3], [3, 4], [4, 4]):
        raise ValueError(
            "matrix must be [R, R + 1] or [R + 1, R + 1] with R = 2 or 3, and may have a batch "
            f"axis; got {matrix.shape}"
        )
    rank = shape[-1] - 1
    if is_constant:
        is_affine = (matrix[..., rank:, :] == np.eye(rank + 1)[rank]).all()
        rows = matrix[..., :rank, :] if is_affine else matrix
        matrix = tf.constant(rows, tf.float32 if rows.dtype == np.float32 else tf.float64)
    if translate("indexing", indexing, {"xy": False, "ij": True}):
        order = [*range(rank - 1, -1, -1), rank]
        matrix = tf.gather(tf.gather(matrix, order, axis=-1), order[: matrix.shape[-2]], axis=-2)
    return (matrix, True) if len(shape) == 3 else (matrix[None], False)


class Transform(tf.experimental.BatchableExtensionType):
    """A geometric map for each example, from pictures of one size to another, in 2-D or 3-D.

    `apply` moves images together with their masks, keypoints and boxes, and `inverse` returns the
    transform that moves them back. A transform passes through `tf.function` and `tf.data`, where it
    can be batched too. `layers.RandomWarp.draw` returns a random transform.

    >>> letterbox = tf_resampler.Transform.resizing((30, 60), (20, 20), "pad")
    >>> moved = letterbox.apply({"images": tf.ones((30, 60, 3)), "keypoints": [[1.0, 1.0]]})
    >>> letterbox.inverse().apply({"keypoints": moved["keypoints"]})["keypoints"].numpy().round(3)
    array([[1., 1.]], dtype=float32)

    Args:
        matrix: Maps each pixel of the result to the input, as for `affine_transform`. The shape is
            `[R, R + 1]`, or `[R + 1, R + 1]` for a homography, with or without a batch axis.
        size: The input's spatial shape; or `[B, R]`, for a ragged batch.
        new_size: The result's spatial shape; by default `size`.
        indexing: `"xy"` if the matrix multiplies (x, y, z, 1), or `"ij"` for (z, y, x, 1). The
            attribute `matrix` is always ordered as for `"xy"`.
    """

    __name__ = "tf_resampler.Transform"

    # TensorFlow reads these annotations, and does not know the spelling `X | None`.
    matrix: tf.Tensor
    size: tf.Tensor
    new_size: tf.Tensor
    _controls: Optional[tf.Tensor]  # noqa: UP045
    _known_size: tuple[Optional[int], ...]  # noqa: UP045
    _known_new_size: tuple[Optional[int], ...]  # noqa: UP045
    _spacing: tuple[Optional[float], ...]  # noqa: UP045
    _undoes_field: bool
    _is_resize: bool

    def __init__(
        self,
        matrix: TensorLike,
        size: TensorLike,
        new_size: TensorLike = None,
        *,
        indexing: str = "xy",
    ) -> None:
        if isinstance(matrix, _Stored):
            maps, has_batch = matrix.maps, matrix.has_batch
        else:
            matrices, has_batch = _as_matrices(matrix, indexing)
            ranks = [matrices.shape[-1] - 1]
            old, is_listed = _as_sizes(size, "size", ranks)
            new, is_new_listed = (
                (old, False) if new_size is None else _as_sizes(new_size, "new_size", ranks)
            )
            determinants = adjugates_and_determinants(matrices)[1]
            require(
                abs(determinants) > 0, "matrix must be finite and have an inverse; got", matrices
            )
            maps, has_batch = Maps(matrices, old, new), has_batch or is_listed or is_new_listed
        tensors = [maps.matrix, maps.size.values, maps.new_size.values]
        self.matrix, self.size, self.new_size = (
            _with_one_batch(tensors) if has_batch else (tensor[0] for tensor in tensors)
        )
        self._controls = maps.controls if has_batch or maps.controls is None else maps.controls[0]
        self._known_size, self._known_new_size = maps.size.known, maps.new_size.known
        self._spacing = tuple(step and float(step) for step in maps.spacing)
        self._undoes_field, self._is_resize = maps.undoes_field, maps.is_resize

    @staticmethod
    def resizing(size: TensorLike, new_size: TensorLike, fit: str = "stretch") -> "Transform":
        """Returns the transform that fits pictures of one size to another size.

        >>> letterbox = tf_resampler.Transform.resizing((1, 2), (3, 2), "pad")
        >>> letterbox.apply(np.uint8([[[1], [2]]]))[..., 0].numpy().tolist()
        [[0, 0], [1, 2], [0, 0]]

        Args:
            size: The input's spatial shape; or `[B, R]`, for a ragged batch.
            new_size: The result's spatial shape.
            fit: `"stretch"` changes the proportions. `"pad"` keeps the proportions, and centres the
                whole picture in a letterbox. `"crop"` keeps the proportions, scales the picture to
                fill the result, and cuts off the excess. `"patch"` cuts or pads about the centre,
                with no change of scale.
        """
        old, is_listed = _as_sizes(size, "size", [2, 3])
        new, is_new_listed = _as_sizes(new_size, "new_size", [len(old.known)])
        maps = fitting.resizing(old, new, choose("fit", fit, fitting.FITS))
        return transform_of(maps, is_listed or is_new_listed)

    def inverse(self) -> "Transform":
        """Returns the transform from the results back to the inputs, elastic part included.

        Whatever this transform moved out of the picture is lost, and comes back as the fill value.

        >>> halve = tf_resampler.Transform.resizing((8, 8), (4, 4))
        >>> halve.inverse().apply(tf.ones((4, 4, 3))).shape
        TensorShape([8, 8, 3])
        """
        return transform_of(self._maps().inverse(), self.matrix.shape.rank == 3)

    def apply(
        self,
        inputs: Any,
        *,
        bounding_box_format: str | None = None,
        mask_fill_value: TensorLike = 0,
        flip_pairs: Sequence[Sequence[int]] = (),
        data_format: str = "channels_last",
        **options: Unpack[SamplerOptions],
    ) -> Any:
        """Moves images, or a dict of images and their annotations.

        The batch axis may be left out, and any entry may be ragged. Other keys pass through, but
        a key that resembles one of the four below, such as `mask` or `bboxes`, is refused.

        - `images` are `[B, *size, C]`, or a list or a dict of several. They keep their dtype. Under
          `fill_mode="constant"`, a pixel gets `fill_value` if its centre maps outside the picture.
        - `segmentation_masks` have the forms of `images`, and may lack the channel axis. They keep
          their labels and their dtype.
        - `keypoints` are `[B, ..., R]`, in pixels, with pixel centres at the integers. One more
          number may follow as a visibility, which becomes 0 where the point leaves the picture.
          A keypoint that is all -1, has a NaN or has a visibility of 0 is padding, and stays put.
        - `bounding_boxes` are `[B, N, 2 R]`, or a dict with such `boxes` and their `labels` or
          `classes`. Each new box encloses the part of the moved box that is still in the picture.
          If no part is left, the box becomes all 0 and its label -1. A box that has a negative
          label or a NaN, or is all 0 or all -1, is padding, and is not moved.

        >>> shift = tf_resampler.Transform([[1, 0, -1], [0, 1, 0]], size=(1, 3))  # 1 to the right
        >>> moved = shift.apply({"images": np.uint8([[[1], [2], [3]]]), "keypoints": [[1.0, 0.0]]})
        >>> moved["images"].numpy().ravel().tolist(), moved["keypoints"].numpy().tolist()
        ([0, 1, 2], [[2.0, 0.0]])

        Args:
            inputs: Images, or a dict with any of the four keys above.
            bounding_box_format: `"xyxy"`, `"yxyx"`, `"xywh"`, `"center_xywh"` or `"center_yxhw"`,
                in pixels from the picture's corner. The prefix `"rel_"` means fractions of the
                picture's size. In a volume the order is (x, y, z), or (z, y, x) for a format with y
                first.
            mask_fill_value: The label that masks get where images get `fill_value`.
            flip_pairs: Pairs of keypoints, such as a left and a right eye, as indices along the
                keypoints' second last axis. Each pair is swapped if the map mirrors the picture.
            data_format: `"channels_last"` or `"channels_first"`, for images and masks.

        Returns:
            `inputs`, moved. A ragged batch of pictures becomes dense if `new_size` is one shape.
        """
        if options.keys() - _OPTIONS.keys():
            raise unknown_keywords("apply", options, [*_KEYWORDS, *_OPTIONS])
        rules = records.Rules(
            _OPTIONS | options,
            bounding_box_format and choose("bounding_box_format", bounding_box_format, BOX_FORMATS),
            mask_fill_value,
            as_flip_pairs(flip_pairs),
            translate("data_format", data_format, CHANNELS_FIRST),
        )
        maps, record = self._maps(), records.entries_to_move(inputs)
        single = records.is_one_example(record, maps.rank)
        if single is None:
            single = self.matrix.shape.rank == 2 and not _is_batch_of_masks(record, maps, rules)
        return records.with_entries(
            inputs, with_assertions(lambda: records.moved(record, maps, bool(single), rules))
        )

    def _maps(self) -> Maps:
        if self.matrix.shape.rank not in (2, 3):
            raise ValueError(
                "a transform has at most one batch axis, but this one was batched twice"
            )
        matrix, size, new_size, controls = tf.nest.map_structure(
            lambda x: x if x is None or self.matrix.shape.rank == 3 else x[None],
            (self.matrix, self.size, self.new_size, self._controls),
        )
        if not tf.executing_eagerly() and (known := static_value(self.matrix)) is not None:
            # Embed a known matrix as a constant, so that an export can choose simpler ops for it.
            matrix = tf.constant(known.reshape(matrix.shape))
        sizes = Sizes(size, self._known_size), Sizes(new_size, self._known_new_size)
        return Maps(matrix, *sizes, controls, self._spacing, self._undoes_field, self._is_resize)


_KEYWORDS = ("bounding_box_format", "mask_fill_value", "flip_pairs", "data_format")
_OPTIONS = options_of(Transform.apply, without=("shared_warp",))
Transform.apply.__doc__ = documented(Transform.apply.__doc__, _OPTIONS)
Transform.apply.__dict__["option_defaults"] = _OPTIONS
for _method in (Transform.resizing, Transform.inverse, Transform.apply):
    hide_from_autograph(_method)


class _Stored:
    """Passes finished maps to `Transform.__init__`, the only method that may set the fields."""

    def __init__(self, maps: Maps, has_batch: bool) -> None:
        self.maps, self.has_batch = maps, has_batch


def transform_of(maps: Maps, has_batch: bool) -> Transform:
    return Transform(_Stored(maps, has_batch), None)


def _with_one_batch(tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    """Repeats each tensor of batch 1 to the others' batch size, so `tf.data` can slice them."""
    counts = [size_of(tensor, 0) for tensor in tensors if tensor.shape[0] != 1] or [1]
    for count in counts[1:]:
        message = "the matrices and the sizes must have one batch; got"
        require(same(count, counts[0]), message, counts[0], "and", count)
    return [tf.repeat(x, counts[0], 0) if x.shape[0] == 1 else x for x in tensors]


def _is_batch_of_masks(record: records.Record, maps: Maps, rules: records.Rules) -> bool:
    """Decides from the masks' sizes whether they are `[B, *size]` or `[*size, C]`.

    This is the last resort, for a record in which no entry's rank shows a batch axis.
    """
    masks = tf.nest.flatten(record.get(records.MASKS, []))
    if not masks:
        return False
    shape, size = masks[0].shape, maps.size.known
    is_batch = shape[1:].is_compatible_with(size)
    if is_batch and (rules.channels_first or shape[:-1].is_compatible_with(size)):
        if rules.channels_first:  # A batch of masks and a mask's channels are moved alike.
            return True
        raise ValueError(
            f"segmentation_masks {shape} may be a batch, or one mask with channels: give them both "
            "a batch axis and a channel axis"
        )
    return bool(is_batch)
