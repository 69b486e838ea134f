"""How time and memory grow with the work and with threads. Each figure has a process of its own."""

import dataclasses
import multiprocessing
import os
import re
from pathlib import Path

from benchmarks.timing import Table, race, ratio
from benchmarks.workloads import SUITE


def _resident(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def _measure(name: str, factor: int, threads: int) -> dict[str, float]:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    from benchmarks.suite import ours

    workload = SUITE[name]
    batch = workload.cpu_batch
    if batch == 1 and workload.pattern == "smooth":
        workload = dataclasses.replace(
            workload, spatial=(factor * workload.spatial[0], *workload.spatial[1:])
        )
    else:
        batch *= factor
    arrays = workload.arrays(batch)
    contender = ours(arrays, interpolation=workload.interpolation)
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before = _resident("VmRSS")
    results = contender.forward(), contender.backward()
    memory = (_resident("VmHWM") - before) / sum(array.nbytes for array in arrays)
    del results
    return {
        **race({"forward": contender.forward, "backward": contender.backward}),
        "memory": memory,
    }


def _extra_memory(name: str, factor: int) -> float:
    """The peak beyond the result, in megabytes."""
    import tensorflow as tf

    import tf_resampler

    height = 1080 * factor
    call = {
        "rotate": lambda x: tf_resampler.image.rotate(x, 0.3, "bilinear"),
        "resize to a third, antialiased": lambda x: tf_resampler.resize(
            x, (x.shape[1] // 3, 640), antialias=True
        ),
        "resize to double": lambda x: tf_resampler.resize(x, (2 * x.shape[1], 3840)),
    }[name]
    photo = tf.ones((1, height, 1920, 3), tf.uint8)
    call(photo[:, :8])
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    result = call(photo)
    peak = _resident("VmHWM") - before
    return (peak - result.shape.num_elements() * result.dtype.size) / 1e6


def memory() -> None:
    table = Table("Peak memory beyond the result: MB", ["job", "1080p uint8", "ten times that"])
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in ("rotate", "resize to a third, antialiased", "resize to double"):
            table.add(name, *(f"{pool.apply(_extra_memory, (name, k)):.1f}" for k in (1, 10)))


def scaling() -> None:
    cores = len(os.sched_getaffinity(0))
    columns = [
        "time at 10× the size",
        "peak memory over the results', 1× and 10×",
        f"speed-up on {cores} threads",
    ]
    table = Table("Scaling, forward / backward", ["workload", *columns])
    for name in SUITE:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            usual, large, serial = (
                pool.apply(_measure, (name, *case)) for case in ((1, cores), (10, cores), (1, 1))
            )
        growth, gain = (
            " / ".join(ratio(other[way] / usual[way]) for way in ("forward", "backward"))
            for other in (large, serial)
        )
        table.add(name, growth, f"{ratio(usual['memory'])} and {ratio(large['memory'])}", gain)
