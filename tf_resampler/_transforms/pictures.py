"""Moves images and segmentation masks. Each is resampled only once."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core.arguments import as_fill
from tf_resampler._core.assertions import require, with_assertions
from tf_resampler._core.dtypes import narrow, promote
from tf_resampler._core.options import Options, parse
from tf_resampler._core.shapes import Size, TensorLike, shape_of, static_value
from tf_resampler._frontends.resizes import resize
from tf_resampler._transforms import ragged
from tf_resampler._transforms.maps import Maps, pixel_grid


class Resampler:
    """Resamples dense batches of pictures by one set of maps, computing any elastic field once."""

    def __init__(self, maps: Maps, channels_first: bool) -> None:
        self.maps, self.channels_first = maps, channels_first
        self.sizes = maps.new_size.largest()
        self._displacements: tf.Tensor | None = None

    def images(self, batch: tf.Tensor, options: Mapping[str, Any], dtype: tf.DType) -> tf.Tensor:
        """Resamples a batch of images.

        With the fill mode `constant`, a pixel gets the fill value only if its centre maps outside
        the picture. Passing that mode straight to the sampler would blend the fill value into the
        edge pixels, which shows when enlarging.
        """
        parsed, fill = parse(options, indexing="xy"), options["fill_value"]
        modes = parsed.fill_modes or (parsed.fill_mode,)
        if parsed.cutoff >= 0 or "constant" not in modes:
            return self._sample(batch, parsed, fill, dtype)
        if set(modes) == {"constant"}:
            clamped = parsed._replace(
                fill_mode="nearest", fill_modes=("nearest",) * len(parsed.fill_modes), cutoff=0.5
            )
            return self._sample(batch, clamped, fill, dtype)
        # Only some axes are `constant`, but a cutoff would act on all of them. So find the pixels
        # that lie outside by sampling a picture of ones.
        extended = tuple("nearest" if mode == "constant" else mode for mode in modes)
        result = self._sample(batch, parsed._replace(fill_modes=extended), fill, dtype)
        ones = tf.ones_like(batch[:, :1] if self.channels_first else batch[..., :1], tf.bool)
        inside = self._sample(ones, Options("nearest_away", fill_modes=modes), 0, tf.bool)
        fill = as_fill(fill, dtype)
        fill = tf.zeros((), dtype) if fill is None else fill
        if self.channels_first:
            fill = tf.reshape(fill, [-1, *[1] * self.maps.rank])
        return tf.where(inside, result, fill)

    def masks(self, batch: tf.Tensor, options: Mapping[str, Any], fill: TensorLike) -> tf.Tensor:
        """Resamples masks by the nearest label.

        A mask gets the label `fill` at the pixels where an image would get its fill value.
        """
        _check_label(fill, batch.dtype)
        # For a plain stretch, use `resize`, which rounds ties exactly as `tf.image.resize` does.
        if self.maps.is_resize and not self.channels_first:
            return resize(batch, self.sizes, "nearest")
        own = {name: options[name] for name in ("fill_mode", "cutoff")}
        return self.images(
            batch, own | {"interpolation": "nearest_away", "fill_value": fill}, batch.dtype
        )

    def _sample(
        self, batch: tf.Tensor, options: Options, fill: TensorLike, dtype: tf.DType
    ) -> tf.Tensor:
        maps, first = self.maps, self.channels_first
        if maps.controls is None:
            options, fill = options._replace(sees_behind=True), as_fill(fill, dtype)
            return _dispatch.sample_by_matrix(
                batch, maps.matrix, self.sizes, options, fill, dtype=dtype, channels_first=first
            )
        if self._displacements is None:
            self._displacements = maps.displacements(self.sizes)
        if None not in maps.size.known and maps.size.known == maps.new_size.known:
            warp, options = (
                -self._displacements,
                options._replace(coordinates="flow", indexing="xy"),
            )
        else:
            warp = pixel_grid(self.sizes, self._displacements) + self._displacements
        data = batch if batch.dtype == dtype else promote(batch)
        options = options._replace(shared_warp=True)
        return narrow(_dispatch.sample(data, warp, options, fill, channels_first=first), dtype)


def _check_label(fill: TensorLike, dtype: tf.DType) -> None:
    """Raises unless masks of `dtype` can hold `fill` exactly. Saturating would change the label."""
    if not isinstance(fill, numbers.Real) or dtype.is_floating or dtype.is_complex:
        return
    least, most = (0, 1) if dtype.is_bool else (dtype.min, dtype.max)
    if fill < least or not fill <= most or fill % 1 != 0:
        raise ValueError(f"masks of {dtype.name} cannot hold the mask_fill_value {fill!r}")


def spatial_shape(batch: tf.Tensor, channels_first: bool) -> list[Size]:
    return shape_of(batch)[2:] if channels_first else shape_of(batch)[1:-1]


def moved_pictures(
    resampler: Resampler,
    batch: Any,
    name: str,
    rule: Callable[[Resampler, tf.Tensor], tf.Tensor],
    dtype: tf.DType,
) -> Any:
    """Moves a batch of pictures by `rule`, which calls `Resampler.images` or `Resampler.masks`.

    The batch may be ragged, and may lack the channel axis.
    """
    maps, first = resampler.maps, resampler.channels_first
    has_channels = batch.shape.rank == maps.rank + 2
    known = static_value(maps.new_size.values)
    sizes_differ = known is not None and bool((known != known[:1]).any())
    if isinstance(batch, tf.RaggedTensor) or sizes_differ:
        return _one_by_one(resampler, batch, name, rule, dtype)
    channel_axis = 1 if first else -1
    batch = batch if has_channels else tf.expand_dims(batch, channel_axis)
    given, message = spatial_shape(batch, first), f"{name} must have the batch and size of the "
    message += "images, and the size that the transform starts from; got"
    for axis, (size, expected) in enumerate(zip(given, maps.size.known, strict=True)):
        is_static = isinstance(size, int) and expected is not None
        fits = size == expected if is_static else tf.equal(maps.size.values[:, axis], size)
        require(fits, message, *given, "for", maps.size.values)
    if None in maps.new_size.known and maps.new_size.values.shape[0] != 1:
        message = f"the results differ in size, so give {name} as a ragged batch; the sizes are"
        sizes = maps.new_size.values
        require(tf.equal(sizes, sizes[:1]), message, sizes)
    result = rule(resampler, batch)
    return result if has_channels else tf.squeeze(result, channel_axis)


def _one_by_one(
    resampler: Resampler,
    batch: Any,
    name: str,
    rule: Callable[[Resampler, tf.Tensor], tf.Tensor],
    dtype: tf.DType,
) -> Any:
    """Moves pictures of different sizes in a loop.

    The result is ragged, unless all results share one spatial shape that is known at trace time.
    """
    maps, first = resampler.maps, resampler.channels_first
    shape, is_ragged = list(maps.new_size.known), None in maps.new_size.known
    if batch.shape.rank == maps.rank + 2:
        shape.insert(0 if first else maps.rank, batch.shape[1 if first else -1])
    ragged_rank = maps.rank - 1 + (len(shape) > maps.rank and first)

    def one(index: tf.Tensor) -> Any:
        picture = ragged.rectangular(batch[index], name)[None]
        own = Resampler(maps.example(index), first)
        result = tf.ensure_shape(moved_pictures(own, picture, name, rule, dtype)[0], shape)
        return tf.RaggedTensor.from_tensor(result, ragged_rank=ragged_rank) if is_ragged else result

    count = batch.nrows() if isinstance(batch, tf.RaggedTensor) else tf.shape(batch)[0]
    spec = (
        tf.RaggedTensorSpec(shape, dtype, ragged_rank) if is_ragged else tf.TensorSpec(shape, dtype)
    )
    return tf.map_fn(
        lambda index: with_assertions(lambda: one(index)),
        tf.range(tf.cast(count, tf.int32)),
        fn_output_signature=spec,
    )
