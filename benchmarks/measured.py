"""What hard edges, missing pixels and label maps cost, as multiples of the plain linear call."""

import functools

import numpy as np
import tensorflow as tf

import tf_resampler
from benchmarks.timing import Call, Table, paired_ratio, shuffled_rounds
from benchmarks.workloads import SUITE

_HOLES, _LABELS = 0.07, 100
_COLUMNS = ["cutoff", "skip_nan", "majority, int32", "int64", "uint8", "float32"]


def _add_row(table: Table, name: str, function: functools.partial, data: np.ndarray) -> None:
    """The plain call's data has no holes. Holes and labels fall at random, pixel by pixel."""
    random, resizes = np.random.default_rng(0), function.func is tf_resampler.resize

    def call(array: np.ndarray, **options: object) -> Call:
        return functools.partial(function, tf.constant(array), **options)

    labels = random.integers(_LABELS, size=data.shape)
    holed = np.where(random.random(data.shape) < _HOLES, np.float32("nan"), data)
    calls = {"plain": call(data), "skip_nan": call(holed, skip_nan=True)}
    if not resizes:
        calls["cutoff"] = call(data, cutoff=0.5, fill_mode="nearest")
    for column in _COLUMNS[2:] if data.shape[-1] == 1 else ():
        votes = {"method" if resizes else "interpolation": "majority"}
        calls[column] = call(labels.astype(column.split()[-1]), **votes)
    rounds = shuffled_rounds(calls, 11)
    cells = (f"{paired_ratio(rounds, c, 'plain'):.2f}" if c in calls else "" for c in _COLUMNS)
    table.add(name, *cells)


def measured() -> None:
    table = Table("Forward time over the plain linear call's, in float32", ["job", *_COLUMNS])
    for workload in SUITE.values():
        if workload.interpolation == "linear":
            data, warp, _ = workload.arrays(workload.cpu_batch)
            sample = functools.partial(tf_resampler.resampler, warp=tf.constant(warp))
            _add_row(table, workload.name, sample, data)
    random = np.random.default_rng(0)
    image, volume = random.random((1, 1024, 1024, 1), "f4"), random.random((1, *[96] * 3, 1), "f4")
    turn = np.float32([[0.9, 0.3, 0, -8], [-0.3, 0.9, 0.2, 9], [0, -0.2, 1, 9]])
    rotate, affine, resize = (
        functools.partial(functools.partial, function)
        for function in (
            tf_resampler.image.rotate,
            tf_resampler.affine_transform,
            tf_resampler.resize,
        )
    )
    for name, function, data in (
        ("rotate 1024² by 30°", rotate(angles=np.pi / 6, interpolation="linear"), image),
        ("affine_transform of 96³", affine(matrix=turn), volume),
        ("resize 1024² to 1400²", resize(size=(1400, 1400)), image),
        ("resize 96³ to 128³", resize(size=[128] * 3), volume),
        ("resize 96³ to 40³, antialiased", resize(size=[40] * 3, antialias=True), volume),
    ):
        _add_row(table, name, function, data)
