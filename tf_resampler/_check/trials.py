"""The trials that `check` runs on the kernels. Together they launch every GPU kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tf_resampler._tf_private import disable_op_determinism

Array = np.ndarray[Any, Any]


def _upstream(shape: tuple[int, ...]) -> Array:
    return (np.arange(np.prod(shape)) % 7).reshape(shape)


def _central_differences(function: Callable[..., Array], inputs: list[Array], source: int) -> Array:
    """The gradient to `inputs[source]`, for the upstream gradient that every trial uses."""
    step, gradient = 2.0**-20, np.zeros(inputs[source].shape)
    for index in np.ndindex(gradient.shape):
        above, below = ([x.copy() for x in inputs] for _ in range(2))
        above[source][index] += step
        below[source][index] -= step
        change = function(*above) - function(*below)
        gradient[index] = np.sum(change * _upstream(change.shape)) / (2 * step)
    return gradient


@dataclass
class Trial:
    """One call that tests the kernels against the portable path.

    With a `reference`, it tests the portable path against NumPy instead.
    """

    name: str
    function: Callable[..., tf.Tensor]
    inputs: list[Array]
    sources: tuple[int, ...] = ()  # the inputs whose gradients are compared too
    tolerance: float = 2e-5
    deterministic: bool = False
    reference: Callable[..., Array] | None = None  # the same function, in NumPy

    def _call(self, *inputs: tf.Tensor) -> list[tf.Tensor]:
        sources = [inputs[k] for k in self.sources]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            result = self.function(*inputs)
        upstream = tf.cast(_upstream(tuple(result.shape)), result.dtype)
        return [result, *(tape.gradient(result, sources, upstream) if sources else ())]

    @cached_property
    def expected(self) -> list[Array]:
        if self.reference:
            exact = [x.astype(float) for x in self.inputs]
            gradients = [_central_differences(self.reference, exact, k) for k in self.sources]
            return [self.reference(*exact), *gradients]
        # The portable path is an independent reference: it shares no code with the kernels.
        with tfr.backend("portable"), tf.device("CPU:0"):
            return [x.numpy().astype(float) for x in self._call(*map(tf.constant, self.inputs))]

    def error_on(self, device: str, xla: bool) -> float:
        """The largest error in the result or a gradient, relative to that tensor's largest value.

        The error is NaN if a result has a NaN where none is expected.
        """
        # Wrap the method afresh, or TensorFlow would warn that one function is retraced too often.
        call: Any = partial(self._call)
        call = tf.function(call, jit_compile=True, autograph=False) if xla else call
        if self.deterministic:
            tf.config.experimental.enable_op_determinism()
        try:
            with tfr.backend("portable" if self.reference else "native"), tf.device(device):
                results = call(*map(tf.identity, self.inputs))
        finally:
            if self.deterministic:
                disable_op_determinism()
        found = [
            np.where(np.isnan(a) & np.isnan(b), 0, a)
            for a, b in zip(results, self.expected, strict=True)
        ]
        pairs = zip(found, map(np.nan_to_num, self.expected), strict=True)
        return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs]))


def every_trial() -> list[Trial]:
    random, sample, both = np.random.default_rng(0), tfr.resampler, (0, 1)

    def noise(*shape: int, dtype: type = np.float32) -> Array:
        return random.uniform(0, 100, shape).astype(dtype)

    def scene(
        size: tuple[int, ...], channels: int, batch: int = 2, dtype: type = np.float32
    ) -> list[Array]:
        """Data, and a warp that moves each pixel by up to 2, so that some points fall outside.

        About a quarter of the coordinates are integers.
        """
        grid = np.moveaxis(np.indices(size)[::-1], 0, -1)
        warp = grid + random.integers(-8, 9, (batch, *grid.shape)) / 4
        return [noise(batch, *size, channels, dtype=dtype), warp.astype(np.float32)]

    photo, features, small = scene((32, 32), 3), scene((6, 7), 16), scene((9, 8), 3)
    stamps, points = scene((5, 6), 1, 9)
    halves, volume = scene((9, 8), 2, dtype=np.float16), scene((5, 6, 7), 1, dtype=np.float64)
    octets, wide = scene((9, 8), 3, dtype=np.uint8), noise(2, 20, 90, 3, dtype=np.uint8)
    matrix = np.array([[[0.875, 0.25, -1], [-0.25, 1.125, 2], [0, 0.0078125, 1]]] * 2)
    shrunk = [photo[0], small[1] * 3 + noise(2, 9, 8, 2) / 300]
    planes = partial(tfr.grid_sample, data_format="channels_first")
    lanczos = partial(sample, interpolation="lanczos3", fill_mode="wrap")
    nearest = partial(sample, interpolation="nearest", fill_value=7)
    rotate = partial(tfr.image.rotate, interpolation="linear")
    holed = [np.where(photo[0] < 20, np.nan, photo[0]).astype(np.float32), photo[1]]
    labels, vote = (photo[0] // 25).astype(np.int32), partial(sample, interpolation="majority")
    resize = partial(tfr.resize, size=(7, 9))
    scale = partial(tfr.scale_and_translate, size=(6, 5), scale=[1.3, 1.7], translation=[0.4, -1])
    listed = [features[0], noise(2, 5, 2, 3, 2) // 3 / 4 - 1]
    lookup = partial(tfr.correlation_lookup, radius=2)
    align = partial(tfr.roi_align, box_indices=[1, 0], size=(2, 3))
    boxes = np.array([[0.5, -1.25, 5, 6.5], [1, 2, 3.25, 4]], np.float32)
    # With so many points in a 2 x 2 patch of a larger image, the GPU sums the data's gradient with
    # its kernels for points that pile up, which round stochastically.
    piled = [noise(1, 12, 12, 1), noise(1, 400, 1, 100, 2) // 25 / 4 + 5]
    return [
        Trial("3 channels", sample, photo, both),
        Trial("16 channels, reflect", partial(sample, fill_mode="reflect"), features, both),
        Trial("deterministic gradients", sample, photo, both, deterministic=True),
        Trial("float16, cubic", partial(sample, interpolation="cubic"), halves, both, 2**-10),
        Trial("float64, 3-D, lanczos3, wrap", lanczos, volume, tolerance=1e-12),
        Trial("uint8, nearest, a fill value", nearest, octets, tolerance=0),
        Trial("a shared warp", partial(sample, shared_warp=True), [stamps, points[:1]], (1,)),
        Trial("a perspective", tfr.affine_transform, [photo[0], matrix], (1,)),
        Trial("a rotation", rotate, [photo[0], np.array([0.3, -2], np.float32)]),
        Trial("channels first", planes, [noise(3, 3, 4, 8), points[:3] / 4 - 1], both),
        Trial("antialiased", partial(sample, antialias=True), shrunk, both),
        Trial("skip_nan and a cutoff", partial(sample, skip_nan=True, cutoff=0.5), holed),
        Trial("majority", vote, [labels, photo[1]], tolerance=0),
        Trial("resize by majority", partial(resize, method="majority", antialias=True), [labels]),
        Trial("resize, upwards", partial(resize, size=(17, 20)), small[:1], (0,)),
        Trial("resize, uint8, antialiased", partial(resize, antialias=True), [wide]),
        Trial("resize, nearest, 16 channels", partial(resize, method="nearest"), features[:1]),
        Trial("resize by a scale", partial(scale, method="lanczos3"), small[:1], (0,)),
        Trial("spline prefilter", tfr.spline_filter, [noise(2, 40, 3)]),
        Trial("weighted sums", tfr.weighted_sum, [*listed, noise(2, 5, 2, 3)], (0, 1, 2)),
        Trial("correlation lookup", lookup, [*features, features[0]], (0, 1, 2)),
        Trial("points that pile up", sample, piled, (0,), 1e-3),
        Trial("sums that pile up", tfr.weighted_sum, [*piled, noise(1, 400, 1, 100)], (0,), 1e-3),
        Trial("RoIAlign, deterministic", align, [features[0], boxes], both, deterministic=True),
    ]
