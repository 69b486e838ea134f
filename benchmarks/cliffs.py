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


def sharing() -> None:
    """Each against the nearest call that does without it."""
    names = ["a mode per axis", "a fill per channel", "ij", "shared_warp"]
    table = Table("Time over the nearest plain call's, forward / backward", ["workload", *names])
    for workload in SUITE.values():
        data, warp, upstream = workload.arrays(max(workload.cpu_batch, 2))
        data, upstream, tiled = map(tf.constant, (data, upstream, warp[:1].repeat(len(warp), 0)))
        run = functools.partial(ours, interpolation=workload.interpolation)
        plain, modes = (data, tiled, upstream), ["nearest", "wrap", "constant"][: warp.shape[-1]]
        contenders = {
            "plain": run(plain),
            "wrap": run(plain, fill_mode="wrap"),
            "one fill": run(plain, fill_value=0.5),
            "a mode per axis": run(plain, fill_mode=modes),
            "a fill per channel": run(plain, fill_value=tf.linspace(0.5, 1.0, workload.channels)),
            "ij": run((data, tiled[..., ::-1], upstream), indexing="ij"),
            "shared_warp": run((data, warp[:1], upstream), shared_warp=True),
        }
        rows = [
            shuffled_rounds({k: getattr(c, way) for k, c in contenders.items()}, 11)
            for way in ("forward", "backward")
        ]
        pairs = zip(names, ["wrap", "one fill", "plain", "plain"], strict=True)
        table.add(
            workload.name,
            *(" / ".join(f"{paired_ratio(row, *pair):.2f}" for row in rows) for pair in pairs),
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
