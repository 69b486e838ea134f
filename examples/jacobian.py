"""The Jacobian of a photograph to its shift, at shift zero, against finite differences."""

import argparse
import functools
from collections.abc import Callable

import matplotlib.pyplot as plt
import numdifftools
import numpy as np
import skimage.data
import tensorflow as tf

import tf_resampler

Function = Callable[[tf.Tensor], tf.Tensor]


def jacobian(function: Function, shift: tf.Tensor) -> np.ndarray:
    """Forward mode takes one pass per parameter, where `batch_jacobian` takes one per pixel."""
    columns = []
    for direction in tf.eye(2):
        with tf.autodiff.ForwardAccumulator(shift, direction[None]) as accumulator:
            image = function(shift)
        columns.append(accumulator.jvp(image)[0])
    return np.stack(columns, -1)


def residuals(resample: Callable[..., tf.Tensor], photo: np.ndarray) -> np.ndarray:
    """|automatic - measured| per pixel and component of the shift."""
    grid = np.float32(np.meshgrid(*map(np.arange, photo.shape))).transpose(1, 2, 0)

    def shifted(shift: tf.Tensor) -> tf.Tensor:
        warp = grid.reshape(1, -1, 2) + tf.cast(shift, tf.float32)[:, None]
        return resample(photo[None, ..., None], warp)[..., 0]

    automatic = jacobian(shifted, tf.zeros((1, 2)))
    measured = numdifftools.Jacobian(lambda s: shifted(s[None])[0].numpy(), order=4, step=0.04)(
        [0, 0]
    )
    return np.abs(automatic - measured).reshape(*photo.shape, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="jacobian.png")
    arguments = parser.parse_args()
    before = functools.partial(tf_resampler.resampler, gradient="right")

    photo = skimage.data.camera()[::4, ::4].astype(np.float32)
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
    axes[0].imshow(photo, cmap="gray")
    axes[0].set_title("the image")
    for axis, name, resample in (
        (axes[2], "after: symmetric", tf_resampler.resampler),
        (axes[1], "before: one-sided", before),
    ):
        print(name)
        error = residuals(resample, photo).max(-1)
        print(f"  largest residual {error.max():.3g}")
        shown = axis.imshow(error, cmap="magma", vmin=0, vmax=60)
        axis.set_title(f"{name}\nlargest error {error.max():.3g}")
    figure.colorbar(shown, label="error of the Jacobian", extend="max")
    for axis in axes:
        axis.set_axis_off()
    figure.savefig(arguments.output, dpi=90)
    print(f"saved {arguments.output}")


if __name__ == "__main__":
    main()
