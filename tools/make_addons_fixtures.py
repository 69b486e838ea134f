"""Stores what TensorFlow Addons computes, and a model saved with it, under tests/data.

Run it with TensorFlow 2.15 and tensorflow-addons 0.23: `python -m tools.make_addons_fixtures`.
It writes only what is missing.
"""

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa

from tests.helpers import addons_cases, sums_cases
from tools import ROOT


class Shifter(tf.Module):
    def __init__(self) -> None:
        self.shift = tf.Variable([0.0, 0.0])

    @tf.function(input_signature=[tf.TensorSpec([None] * 4), tf.TensorSpec([None, None, None, 2])])
    def __call__(self, image: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
        return tfa.image.resampler(image, grid + self.shift)

    @tf.function(input_signature=[tf.TensorSpec([None] * 4), tf.TensorSpec([None, None, None, 2])])
    def slope(self, image: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
        return tf.gradients(self(image, grid), grid)[0]


def main() -> None:
    folder = ROOT / "tests" / "data"
    for name, results in (
        ("addons_values.npz", addons_cases.results),
        ("addons_geometry.npz", addons_cases.geometry_results),
    ):
        if not (folder / name).exists():
            np.savez_compressed(folder / name, **results(tfa.image))
    if not (folder / "addons_costs.npz").exists():
        costs = sums_cases.cost_results(tfa.layers.CorrelationCost)
        np.savez_compressed(folder / "addons_costs.npz", **costs)
    if not (folder / "addons_model").exists():
        tf.saved_model.save(Shifter(), str(folder / "addons_model"))


if __name__ == "__main__":
    main()
