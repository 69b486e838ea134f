"""`layers.RandomWarp`, against Keras's layers in a row and against SciPy. The draws differ."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.ndimage
import tensorflow as tf
from scipy.spatial.transform import Rotation

from benchmarks.jobs import Job, photograph, run
from tf_resampler.layers import RandomWarp

_random = np.random.default_rng(0)


def _photographs() -> Iterator[Job]:
    layers = tf.keras.layers
    theirs = tf.keras.Sequential(
        [layers.RandomRotation(0.1), layers.RandomZoom(0.2), layers.RandomTranslation(0.1, 0.1)]
    )
    ours = RandomWarp(rotation=0.1, zoom=0.2, translation=0.1)
    batch = tf.constant(np.float32([photograph(224, 224) for _ in range(32)]))
    for mode, wrap in (("eager", lambda layer: layer), ("in a tf.function", tf.function)):
        calls = [functools.partial(wrap(layer), batch, training=True) for layer in (ours, theirs)]
        yield Job(f"32 photographs of 224², {mode}", calls[0], {"Keras": calls[1]}, None)


def _scan() -> Iterator[Job]:
    shape = (128, 128, 128)
    scan, labels = _random.random(shape, np.float32), _random.integers(0, 30, shape, np.uint8)
    centred = np.indices(shape, np.float32) - 63.5

    def with_scipy(order: int) -> tuple[np.ndarray, ...]:
        turn = Rotation.from_euler("xyz", _random.uniform(-0.3, 0.3, 3)).as_matrix()
        controls = 3 * _random.standard_normal((3, 5, 5, 5), np.float32)
        moves = [scipy.ndimage.zoom(part, 128 / 5, order=order) for part in controls]
        points = (
            np.tensordot(np.float32(turn * _random.uniform(0.9, 1.1)), centred + moves, 1) + 63.5
        )
        sample = functools.partial(
            scipy.ndimage.map_coordinates, coordinates=points, mode="reflect"
        )
        return sample(scan, order=1), sample(labels, order=0)

    layer = RandomWarp(rotation=0.05, zoom=0.1, elastic=3, rank=3)
    record = {"images": tf.constant(scan[..., None]), "segmentation_masks": tf.constant(labels)}
    for order, name in ((3, "cubic"), (1, "linear")):
        peer = {f"SciPy, by a {name} field": functools.partial(with_scipy, order)}
        yield Job("a 128³ scan with labels, elastic", functools.partial(layer, record), peer, None)


def augmentation() -> None:
    run("Augmentation", (job for jobs in (_photographs, _scan) for job in jobs()))
