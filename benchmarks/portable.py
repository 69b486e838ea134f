"""The portable path against the gathers that a user would write: linear, float32, zero outside."""

import ctypes
import functools
import itertools
import math
import multiprocessing
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from unittest import mock

import tensorflow as tf

import tf_resampler
from benchmarks.timing import Call, Table, milliseconds, paired_ratio, ratio, shuffled_rounds
from benchmarks.workloads import Workload

WORKLOADS = [
    Workload("2-D, 1 channel", (128, 128), 1, 32, 0),
    Workload("2-D, 3 channels", (512, 512), 3, 2, 0),
    Workload("2-D, 64 channels", (128, 128), 64, 2, 0),
    Workload("3-D, 1 channel", (64, 80, 96), 1, 1, 0),
]
Sampler = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def gathers(data: tf.Tensor, warp: tf.Tensor) -> tf.Tensor:
    """One `tf.gather` from the flattened data per corner. It guards against no NaN."""
    batch, *spatial, channels = data.shape
    axes, stride = [], 1
    for x, size in zip(tf.unstack(warp, axis=-1), spatial[::-1], strict=True):
        cell = tf.floor(x)
        fraction, low, taps = x - cell, tf.cast(cell, tf.int32), []
        for index, weight in ((low, 1 - fraction), (low + 1, fraction)):
            pixel = tf.clip_by_value(index, 0, size - 1)
            taps.append((pixel * stride, weight * tf.cast(pixel == index, tf.float32)))
        axes.append(taps)
        stride *= size
    first = tf.reshape(tf.range(batch) * stride, [-1] + [1] * (warp.shape.rank - 2))
    axes[-1] = [(row + first, weight) for row, weight in axes[-1]]
    rows, terms = tf.reshape(data, [-1, channels]), []
    for corner in itertools.product(*axes):
        offsets, weights = zip(*corner, strict=True)
        terms.append(tf.gather(rows, sum(offsets)) * math.prod(weights)[..., None])
    return tf.add_n(terms)


def ours(data: tf.Tensor, warp: tf.Tensor) -> tf.Tensor:
    with tf_resampler.backend("portable"):
        return tf_resampler.resampler(data, warp)


def _call(sampler: Sampler, tensors: Sequence[tf.Tensor], backward: bool, xla: bool) -> Call:
    @tf.function(jit_compile=xla, autograph=False)
    def run(data: tf.Tensor, warp: tf.Tensor, upstream: tf.Tensor) -> list[tf.Tensor]:
        if not backward:
            return [sampler(data, warp)]
        with tf.GradientTape() as tape:
            tape.watch([data, warp])
            result = sampler(data, warp)
        return [result, *tape.gradient(result, [data, warp], upstream)]

    return functools.partial(run, *tensors)


def _tensors(workload: Workload) -> list[tf.Tensor]:
    return [tf.constant(x) for x in workload.arrays(workload.cpu_batch)]


def _resident(field: str) -> int:
    return int(re.search(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def _peak_bytes(call: Call) -> int:
    """The most that the process grows in five calls, results included, once compiled."""
    call()
    ctypes.CDLL(None).malloc_trim(0)
    before = _resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    for _ in range(5):
        call()
    return _resident("VmHWM") - before


def _peaks(workload: Workload, xla: bool) -> list[list[int]]:
    tensors = _tensors(workload)
    return [
        [_peak_bytes(_call(sampler, tensors, backward, xla)) for sampler in (ours, gathers)]
        for backward in (False, True)
    ]


def portable() -> None:
    columns = ["workload", "run as", "forward", "ms", "with both gradients", "ms"]
    table = Table("The portable path's speed-up over plain gathers, and its time", columns)
    for workload, xla in itertools.product(WORKLOADS, (False, True)):
        tensors, cells = _tensors(workload), []
        for backward in (False, True):
            calls = {f.__name__: _call(f, tensors, backward, xla) for f in (ours, gathers)}
            tf.debugging.assert_near(calls["ours"]()[0], calls["gathers"]()[0], atol=1e-5)
            rounds = shuffled_rounds(calls, 7)
            cells.append(ratio(paired_ratio(rounds, "gathers", "ours")))
            cells.append(milliseconds(min(times["ours"] for times in rounds)))
        table.add(workload.name, "XLA" if xla else "graph", *cells)


def portable_memory() -> None:
    columns = ["workload", "run as", "forward", "MB", "with both gradients", "MB"]
    table = Table("The portable path's peak memory over that of plain gathers", columns)
    # In a process whose allocator hands every large block back, so that resident means in use.
    with (
        mock.patch.dict(os.environ, MALLOC_MMAP_THRESHOLD_="65536", TF_ENABLE_ONEDNN_OPTS="0"),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        for workload, xla in itertools.product(WORKLOADS, (False, True)):
            peaks = pool.apply(_peaks, (workload, xla))
            cells = [(ratio(mine / theirs), f"{mine / 1e6:.0f}") for mine, theirs in peaks]
            table.add(workload.name, "XLA" if xla else "graph", *itertools.chain(*cells))
