"""What options cost, as multiples of the plain call's time."""

import dataclasses
import functools

import numpy as np
import tensorflow as tf

import tf_resampler
from benchmarks.suite import ours
from benchmarks.timing import Table, paired_ratio, ratio, shuffled_rounds
from benchmarks.workloads import SUITE


def options() -> None:
    modes = ["nearest", "wrap", "mirror", "reflect"]
    halves = [tf.float16, tf.bfloat16]
    names = ["identity", *modes, *(dtype.name for dtype in halves)]
    table = Table("Time over the plain call's, forward / backward", ["workload", *names])
    for workload in SUITE.values():
        data, warp, upstream = workload.arrays(workload.cpu_batch)
        arrays = [tf.constant(x) for x in (data, warp, upstream)]  # shared, as placement matters
        run = functools.partial(ours, interpolation=workload.interpolation)
        contenders = {"plain": run(arrays), **{mode: run(arrays, fill_mode=mode) for mode in modes}}
        contenders["identity"] = run(
            dataclasses.replace(workload, pattern="identity").arrays(workload.cpu_batch)
        )
        for dtype in halves:
            narrow = dtype.as_numpy_dtype
            contenders[dtype.name] = run((data.astype(narrow), warp, upstream.astype(narrow)))
        rows = [
            shuffled_rounds({k: getattr(c, way) for k, c in contenders.items()})
            for way in ("forward", "backward")
        ]
        table.add(
            workload.name,
            *(
                " / ".join(f"{paired_ratio(row, name, 'plain'):.2f}" for row in rows)
                for name in names
            ),
        )


def wrappers() -> None:
    columns = ["XLA", "grid_sample", "dense_image_warp"]
    table = Table("Forward time over resampler's on the same points", ["workload", *columns])
    for workload in SUITE.values():
        data, warp, _ = workload.arrays(workload.cpu_batch)
        last = np.array(workload.spatial[::-1], np.float32) - 1
        pixels = np.moveaxis(np.indices(workload.spatial, np.float32), 0, -1)
        tensors = data, warp, warp / last * 2 - 1, pixels - warp[..., ::-1]
        data, warp, grid, flow = map(tf.constant, tensors)
        kernel = workload.interpolation
        sample = functools.partial(tf_resampler.resampler, interpolation=kernel)
        calls = {
            "plain": (sample, warp),
            "graph": (tf.function(sample), warp),
            "XLA": (tf.function(sample, jit_compile=True), warp),
            "grid_sample": (
                functools.partial(tf_resampler.grid_sample, mode=kernel, align_corners=True),
                grid,
            ),
            "dense_image_warp": (
                functools.partial(tf_resampler.image.dense_image_warp, interpolation=kernel),
                flow,
            ),
        }
        rounds = shuffled_rounds(
            {name: functools.partial(f, data, points) for name, (f, points) in calls.items()},
        )
        table.add(
            workload.name,
            *(
                ratio(paired_ratio(rounds, name, "graph" if name == "XLA" else "plain"))
                for name in columns
            ),
        )
