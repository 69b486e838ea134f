"""The layer that draws a random `Transform`, and applies it."""

import inspect
import numbers
import random
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler import _backend
from tf_resampler._core.arguments import as_sizes, shaped
from tf_resampler._core.assertions import with_assertions
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import CHANNELS_FIRST, choose, parse
from tf_resampler._core.shapes import TensorLike, is_tensor
from tf_resampler._tf_private import hide_from_autograph
from tf_resampler._transforms import fitting, records
from tf_resampler._transforms.box_formats import BOX_FORMATS
from tf_resampler._transforms.keypoints import as_flip_pairs
from tf_resampler._transforms.maps import Maps, Sizes
from tf_resampler._transforms.records import BOXES, IMAGES, KEYPOINTS, MASKS, Record
from tf_resampler._transforms.transform import Transform, transform_of
from tf_resampler.layers._base import LayerOptions, OptionsLayer, serializable
from tf_resampler.layers._random_maps import Limits, drawn

_EXPORTERS = (
    "keras.src.export",
    "tf_keras.src.export",
    "tensorflow.lite",
    "tensorflow.python.saved_model.save",
    "tf2onnx",
)
# Each layer's `tf.function` for eager calls. Keras would try to save the function if it were an
# attribute of the layer.
_GRAPHS = weakref.WeakKeyDictionary[Any, Any]()


class _Warper:
    """The callable from which a layer's `tf.function` is traced.

    With a plain function, TensorFlow would count the traces of all layers together, and warn of
    retracing.
    """

    def __init__(self, layer: "RandomWarp") -> None:
        self._layer = weakref.proxy(layer)

    def __call__(self, record: Record, training: bool, seed: Any, _key: str) -> Any:
        return self._layer._warp(record, training, seed)


def _is_exporting() -> bool:
    """Whether the layer is being traced by an exporter, rather than by `tf.data`.

    Both call a model without `training`, so only the call stack tells them apart.
    """
    frame = None if tf.executing_eagerly() else inspect.currentframe()
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith((*_EXPORTERS, "tensorflow.python.data")):
            return module.startswith(_EXPORTERS)
        frame = frame.f_back
    return False


def _as_seed(seed: TensorLike) -> tf.Tensor:
    if isinstance(seed, list | tuple) and len(seed) == 2:
        seed = [tf.cast(tf.convert_to_tensor(x), tf.int64) if _is_whole(x) else x for x in seed]
    pair = tf.convert_to_tensor(seed)
    if not pair.dtype.is_integer or not pair.shape.is_compatible_with([2]):
        raise ValueError(f"a call's seed must be two integers, as in seed=(7, step); got {seed!r}")
    return tf.cast(shaped(pair, "seed", 2), tf.int64)


def _is_whole(number: Any) -> bool:
    return bool(tf.convert_to_tensor(number).dtype.is_integer)


@serializable("RandomWarp")
class RandomWarp(OptionsLayer, without=("shared_warp",), interpolation="bilinear", fill_mode=None):
    """Augments each example by a random `Transform` about the example's centre.

    The layer takes images, or a dict of `images` with their `segmentation_masks`, `keypoints` and
    `bounding_boxes`. `Transform.apply` gives each entry's shape and rule. Images are resampled
    once, and get the layer's dtype, so `dtype="uint8"` keeps photographs in uint8.

    With `training=False`, as in `predict` and in an export, the layer does nothing random, and only
    fits its input to `size`. Otherwise the layer augments. A call may be given a `seed` of two
    integers, which then decides that call's transforms, whatever the layer's own `seed`.

    If no `fill_mode` is given, the layer uses `"reflect"`, as Keras does, except in three cases. It
    uses `"constant"` with boxes or keypoints, since a reflected object would have no annotation;
    under `fit="pad"`; and if a `fill_value` or a `mask_fill_value` is given.

    `rotation`, `zoom`, `shear` and `translation` are drawn from ranges. Each takes a number f,
    which means the range (-f, f); a (low, high) range; or one range per axis.

    >>> layer = tf_resampler.layers.RandomWarp(rotation=0.1, flip="horizontal", size=(16, 16))
    >>> layer({"images": tf.ones((4, 20, 30, 3))}, seed=(7, 0))["images"].shape
    TensorShape([4, 16, 16, 3])

    Args:
        rotation: In full turns, counterclockwise. A volume gets a rotation about each axis.
        zoom: The fraction by which the view widens, so a positive value zooms out. A single range
            keeps the proportions.
        shear: How far an axis slides for each pixel along another axis. The sign is random.
        translation: A fraction of the result's size. Positive values move the picture down or to
            the right.
        flip: The spatial axes that are each flipped half of the time, counted from 0; or one of
            the modes of Keras's `RandomFlip`.
        elastic: The standard deviation, in pixels, of the control points of a cubic B-spline field:
            one number, or one per axis. A value over about `spacing / 4` may fold the picture.
        rank: 2 for images, or 3 for volumes.
        spacing: The distance between the elastic field's control points, in pixels of the result:
            one number, or one per axis. `None` keeps the field constant along an axis, as for the
            frames of a video.
        size: The result's spatial shape; by default the images'.
        fit: How the images are fitted to `size`, as for `Transform.resizing`. In training, a
            `"crop"` or a `"patch"` lies at a random place.
        voxel_size: A pixel's length along each axis, in any unit. Rotations and shears then act in
            physical space. `elastic` and `spacing` are still measured in pixels.
        probability: Each example's chance of being warped. The other examples are only fitted to
            `size`.
        seed: Decides the sequence of maps for calls that have no seed of their own. In a parallel
            `tf.data` map, the order in which examples receive those maps varies.
        bounding_box_format: As for `Transform.apply`.
        mask_fill_value: The label that masks get outside the picture; by default 0.
        flip_pairs: As for `Transform.apply`.
        data_format: As for `Resampler`.
    """

    def __init__(
        self,
        rotation: TensorLike = 0,
        zoom: TensorLike = 0,
        shear: TensorLike = 0,
        translation: TensorLike = 0,
        flip: Sequence[int] | str = (),
        elastic: float | Sequence[float] = 0,
        *,
        rank: int = 2,
        spacing: float | Sequence[float | None] = 32,
        size: Sequence[int] | None = None,
        fit: str = "stretch",
        voxel_size: Sequence[float] | None = None,
        probability: float = 1.0,
        seed: int | None = None,
        bounding_box_format: str | None = None,
        mask_fill_value: TensorLike = None,
        flip_pairs: Sequence[Sequence[int]] = (),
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
            "fit": choose("fit", fit, fitting.FITS),
            "voxel_size": voxel_size,
            "probability": probability,
            "seed": seed,
            "bounding_box_format": bounding_box_format
            and choose("bounding_box_format", bounding_box_format, BOX_FORMATS),
            "mask_fill_value": mask_fill_value,
            "flip_pairs": as_flip_pairs(flip_pairs),
        }
        super().__init__(settings, data_format, **options)
        Limits.of(self)
        self._copies = parse(self._options(), fill_mode=self.fill_mode or "reflect").keeps_labels()
        # Use a `tf.random.Generator`, since it advances atomically and Keras's seed generator does
        # not. The seed becomes the key of the Philox generator, since two seeds placed in Philox's
        # counter would give overlapping sequences. With no seed, the key comes from Python's
        # `random`, which `keras.utils.set_random_seed` seeds.
        key = random.getrandbits(62) if seed is None else self.seed % 2**62
        with tf.init_scope():
            self._generator = tf.random.Generator.from_key_counter(key, [0, 0], "philox")

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Passes Keras only the images and their annotations, and then restores the other entries.

        The other entries of a dict may be plain strings, which Keras refuses as inputs.
        """
        record = self._record_of(inputs)
        # Keras refuses a seed such as `(7, step)` that mixes a number and a tensor, so stack it.
        if isinstance(seed := kwargs.get("seed"), list | tuple) and any(map(tf.is_tensor, seed)):
            kwargs["seed"] = _as_seed(seed)
        if not isinstance(inputs, Mapping):
            return super().__call__(record[IMAGES], *args, **kwargs)
        return records.with_entries(inputs, super().__call__(record, *args, **kwargs))

    def call(self, inputs: Any, training: Any = None, seed: TensorLike = None) -> Any:
        record = dict(inputs) if isinstance(inputs, Mapping) else {IMAGES: inputs}
        seed = None if seed is None else _as_seed(seed)
        if is_tensor(training):
            moved = tf.cond(
                tf.cast(training, tf.bool),
                lambda: self._warp(record, True, seed),
                lambda: self._warp(record, False, seed),
            )
        else:
            training = not _is_exporting() if training is None else bool(training)
            is_plain = tf.executing_eagerly() and not tf.distribute.has_strategy()
            moved = (self._warp_in_a_graph if is_plain else self._warp)(record, training, seed)
        return moved if isinstance(inputs, Mapping) else moved[IMAGES]

    def draw(self, inputs: Any, seed: TensorLike = None) -> Transform:
        """Returns the `Transform` that the layer would apply in training.

        With a seed, the result is the transform that `layer(inputs, seed=seed)` applies. Without a
        seed, the result is the next transform in the layer's own sequence.

        >>> layer = tf_resampler.layers.RandomWarp(rotation=0.1, size=(16, 16))
        >>> transform = layer.draw(tf.ones((4, 20, 30, 3)), seed=(7, 0))
        >>> transform.inverse().apply(tf.ones((4, 16, 16, 1))).shape
        TensorShape([4, 20, 30, 1])

        Args:
            inputs: Images or a dict, as for a call of the layer. Only the images' shape is read.
            seed: Two integers, as for TensorFlow's stateless random ops.
        """
        record = self._record_of(inputs)
        maps = self._maps(record, True, None if seed is None else _as_seed(seed))
        return transform_of(maps, not records.is_one_example(record, self.rank))

    def compute_output_shape(self, input_shape: Any) -> Any:
        is_record = isinstance(input_shape, Mapping)
        images = input_shape[IMAGES] if is_record else input_shape
        while not _is_shape(images):
            images = next(iter(images.values() if isinstance(images, Mapping) else images))
        batch_axes = len(images) - self.rank - 1

        def resized(shape: Any) -> Any:
            if isinstance(shape, Mapping):
                return {key: resized(item) for key, item in shape.items()}
            if not _is_shape(shape):
                return type(shape)(map(resized, shape))
            has_channels = len(shape) == len(images)
            first = batch_axes + (has_channels and CHANNELS_FIRST[self.data_format])
            sizes = list(shape)
            sizes[first : first + self.rank] = self.size or sizes[first : first + self.rank]
            return type(shape)(sizes)

        if not is_record:
            return resized(input_shape)
        return {k: resized(v) if k in (IMAGES, MASKS) else v for k, v in input_shape.items()}

    def _record_of(self, inputs: Any) -> Record:
        record = records.entries_to_move(inputs)
        if not tf.nest.flatten(record.get(IMAGES, [])):
            raise ValueError(f"RandomWarp needs the key 'images'; got {list(inputs)}")
        return record

    def _next_seed(self) -> tf.Tensor:
        """Advances the layer's sequence. Each replica of a strategy gets a different seed."""
        seed = self._generator.uniform_full_int([2], tf.int64)
        replica = tf.distribute.get_replica_context()
        if replica is None or replica.num_replicas_in_sync == 1:
            return seed
        return seed ^ tf.cast(replica.replica_id_in_sync_group, tf.int64)

    def _maps(self, record: Record, training: bool, seed: tf.Tensor | None) -> Maps:
        batch, size = records.batch_and_sizes(record, self.rank, CHANNELS_FIRST[self.data_format])
        new_size = Sizes.of(self.size) if self.size else size
        if not training:
            return fitting.resizing(size, new_size, self.fit)
        return drawn(
            Limits.of(self), self._next_seed() if seed is None else seed, batch, size, new_size
        )

    def _image_dtype(self, given: tf.DType) -> tf.DType:
        """Returns the result's dtype for images of dtype `given`: usually the compute dtype.

        Complex images keep their dtype. Under an interpolation that only copies values, such as
        `"nearest"`, floats keep theirs too, and integers never become half precision.
        """
        own = tf.as_dtype(self.compute_dtype)
        if given.is_complex or (self._copies and given.is_floating):
            return given
        return sum_dtype(given) if self._copies and own.is_floating else own

    def _rules(self, record: Record, training: bool) -> records.Rules:
        options = self._options()
        if not training and self.fit in ("stretch", "crop"):  # No pixel lies outside the picture.
            options |= {"fill_mode": "nearest", "cutoff": None}
        elif options["fill_mode"] is None:
            has_mask_fill = self.mask_fill_value is not None and options["cutoff"] is None
            is_filled = has_mask_fill or self.fit == "pad" or KEYPOINTS in record or BOXES in record
            options["fill_mode"] = "constant" if is_filled else "reflect"
        return records.Rules(
            options,
            self.bounding_box_format,
            0 if self.mask_fill_value is None else self.mask_fill_value,
            self.flip_pairs,
            CHANNELS_FIRST[self.data_format],
            self._image_dtype,
        )

    def _warp(self, record: Record, training: bool, seed: tf.Tensor | None) -> Record:
        single = bool(records.is_one_example(record, self.rank))
        if not training and not self.size:
            images = tf.nest.map_structure(
                lambda x: tf.cast(x, self._image_dtype(x.dtype)), record[IMAGES]
            )
            return record | {IMAGES: images}
        rules = self._rules(record, training)
        return with_assertions(
            lambda: records.moved(record, self._maps(record, training, seed), single, rules)
        )

    def _warp_in_a_graph(self, record: Record, training: bool, seed: tf.Tensor | None) -> Record:
        """Runs an eager call through a `tf.function`.

        Run one by one, the many small ops that build the maps would take longer than the warp.
        """
        if self not in _GRAPHS:
            _GRAPHS[self] = tf.function(_Warper(self), autograph=False, reduce_retracing=True)
        # `reduce_retracing` may make shapes unknown. Whatever must stay static goes into a string
        # argument, since each different string gets a trace of its own.
        ranks = [x.shape.rank for x in tf.nest.flatten(record)]
        width = record[KEYPOINTS].shape[-1:] if KEYPOINTS in record else None
        settings = [getattr(self, name) for name in self._setting_names]
        key = repr((ranks, width, settings, _backend.current()))
        moved: Record = _GRAPHS[self](record, training, seed, key)
        return moved


def _is_shape(value: Any) -> bool:
    """Whether `value` is one shape, rather than a list or a dict of shapes."""
    is_nest = isinstance(value, list | tuple) and not all(isinstance(x, int | None) for x in value)
    return not (is_nest or isinstance(value, Mapping))


for _method in (RandomWarp, RandomWarp.__call__, RandomWarp.draw):
    hide_from_autograph(_method)
