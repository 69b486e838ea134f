"""Whether any ordinary dtype, channel count or size is much slower than its neighbours."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

import tf_resampler
from benchmarks.timing import Call, Table, race, ratio

_KERNELS = ("nearest", "linear", "cubic", "quintic")
_DTYPES = ("float32", "uint8", "int8", "uint16", "int16", "float16", "bfloat16")
_ELEMENTS = 120_000  # pixels of a typical case


def _call(job: str, kernel: str, spatial: Sequence[int], channels: int, dtype: str) -> Call:
    rank = len(spatial)
    noise = np.random.default_rng(0).integers(0, 100, (1, *spatial, channels), np.int8)
    data = tf.cast(noise, dtype)
    if job == "warp":
        pixels = np.indices(spatial, np.float32)
        points = np.moveaxis(pixels[::-1] + 2 * np.sin(pixels / 9), 0, -1)
        warp = tf.constant(points[None])
        return functools.partial(tf_resampler.resampler, data, warp, interpolation=kernel)
    if job == "matrix":
        matrix = tf.constant(0.9 * np.eye(rank, rank + 1) + 0.04, tf.float32)
        return functools.partial(tf_resampler.affine_transform, data, matrix, interpolation=kernel)
    size = [int(n * (1.3 if job == "enlarge" else 0.7)) for n in spatial]
    return functools.partial(tf_resampler.resize, data, size, kernel, dtype=dtype)


def _cases(seed: int) -> Iterator[tuple[str, str, np.ndarray]]:
    random = np.random.default_rng(seed)
    for job, kernel, rank in itertools.product(
        ("warp", "matrix", "enlarge", "shrink"), _KERNELS, (1, 2, 3)
    ):
        yield job, kernel, np.int32(_ELEMENTS ** (1 / rank) * random.uniform(0.9, 1.4, rank))


def _times(calls: dict[str, Call]) -> dict[str, float]:
    return race(calls, rounds=7, burst=0.002, pause=0)


def dtypes_and_channels(seeds: Sequence[int]) -> None:
    """Each dtype is timed with one to four channels."""
    columns = ["case", "float32 RGB, ms", "slowest", "its time", "slowest grey", "its time"]
    table = Table("Time over that of float32 RGB", columns)
    for job, kernel, spatial in _cases(seeds[0]):
        pairs = itertools.product(_DTYPES, (1, 2, 3, 4))
        times = _times({f"{d} × {c}": _call(job, kernel, spatial, c, d) for d, c in pairs})
        base, cells = times["float32 × 3"], []
        for names in (times, [name for name in times if name.endswith("× 1")]):
            slowest = max(names, key=times.__getitem__)
            cells += [slowest, ratio(times[slowest] / base)]
        table.add(f"{job}, {kernel}, {len(spatial)}-D", f"{base * 1e3:.2f}", *cells)


def sizes(seeds: Sequence[int]) -> None:
    """The first axis grows by a tenth at a time, from a small picture to a large one."""
    table = Table("Change of time per byte, from one size to the next", ["case", "most", "at rows"])
    width = int(np.random.default_rng(seeds[0]).integers(200, 300))
    for job, (channels, most) in itertools.product(
        ("warp", "matrix", "enlarge", "shrink"), ((1, 12_000), (3, 6_000), (64, 600))
    ):
        heights = [int(most / 1.1**k) for k in range(36)]
        steps = {}
        for pair in itertools.pairwise(heights):
            times = _times({n: _call(job, "linear", (n, width), channels, "float32") for n in pair})
            per_row = [time / n for n, time in times.items()]
            steps[pair] = max(per_row) / min(per_row)
        pair = max(steps, key=steps.__getitem__)
        table.add(f"{job}, {channels} channels", ratio(steps[pair]), f"{pair[1]} to {pair[0]}")
