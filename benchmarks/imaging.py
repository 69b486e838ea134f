"""Antialiased warps, splines and registration fields, against what users would do instead."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import scipy.ndimage
import tensorflow as tf

import tf_resampler
from benchmarks.jobs import Job, photograph, rotation, run
from benchmarks.workloads import Workload


def _antialiased() -> Iterator[Job]:
    photo = np.float32(photograph())
    tensor, turn = tf.constant(photo[None]), rotation(0.3, 1080, 1920)
    call = functools.partial(tf_resampler.affine_transform, tensor)
    yield Job(
        "antialias: nothing shrinks",
        lambda: call(turn, antialias=True),
        {"the plain call": lambda: call(turn)},
        1e-6,
    )


def _spline() -> Iterator[Job]:
    data, warp, _ = Workload("", (128, 128, 128), 1, 1, 1).arrays(1)
    coordinates = np.moveaxis(warp[0, ..., ::-1], -1, 0).copy()
    yield Job(
        "spline3 of 128³, with its prefilter",
        functools.partial(
            tf_resampler.resampler, tf.constant(data), tf.constant(warp), interpolation="spline3"
        ),
        {
            "SciPy": lambda: scipy.ndimage.map_coordinates(
                data[0, ..., 0], coordinates, mode="grid-constant"
            )
        },
        1e-5,
    )


def _integrate_by_gathers(velocity: tf.Tensor) -> tf.Tensor:
    size = velocity.shape[1]
    pixels = np.moveaxis(np.indices([size] * 3, np.float32), 0, -1)
    u = velocity[0] / 2**7
    for _ in range(7):
        x = tf.clip_by_value(pixels + u, 0, size - 1)
        low = tf.minimum(tf.floor(x), size - 2)
        ups, index = tf.split(x - low, 3, -1), tf.cast(low, tf.int32)
        first = (index[..., 0] * size + index[..., 1]) * size + index[..., 2]
        rows, sides = tf.reshape(u, [-1, 3]), [(1 - up, up) for up in ups]
        for i, j, k in itertools.product(range(2), repeat=3):
            u += tf.gather(rows, first + (i * size + j) * size + k) * (
                sides[0][i] * sides[1][j] * sides[2][k]
            )
    return u[None]


def _integration() -> Iterator[Job]:
    noise = np.random.default_rng(0).uniform(-4, 4, (1, 7, 7, 7, 3)).astype(np.float32)
    velocity = tf_resampler.fields.from_control_points(noise, (96, 96, 96), 24)

    def with_gradient(integrate: Callable[[tf.Tensor], tf.Tensor]) -> functools.partial:
        @tf.function
        def step(velocity: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as tape:
                tape.watch(velocity)
                loss = tf.nn.l2_loss(integrate(velocity))
            return tape.gradient(loss, velocity)

        return functools.partial(step, velocity)

    yield Job(
        "integrate 96³, with its gradient",
        with_gradient(tf_resampler.fields.integrate),
        {"gathers": with_gradient(_integrate_by_gathers)},
        1e-2,
    )


def _inversion() -> Iterator[Job]:
    fields = tf_resampler.fields
    for deviation in (3, 12, 30):
        noise = deviation * np.random.default_rng(0).standard_normal((1, 7, 7, 7, 3), np.float32)
        velocity = fields.from_control_points(noise, (96, 96, 96), 24)
        u = fields.integrate(velocity)
        volumes = fields.jacobian_determinant(u).numpy()
        yield Job(
            f"invert 96³, volumes changed {volumes.min():.2f} to {volumes.max():.1f}×",
            functools.partial(fields.invert, u),
            {"integrate": functools.partial(fields.integrate, velocity)},
            None,
        )


def imaging() -> None:
    run(
        "Antialiasing, splines and fields",
        itertools.chain(_antialiased(), _spline(), _integration(), _inversion()),
    )
