"""`resampler` against the fastest peer, on the CPU."""

import functools
import statistics
from collections.abc import Iterable

import numpy as np

import tf_resampler
from benchmarks import peers
from benchmarks.timing import Call, Table, milliseconds, race, ratio
from benchmarks.workloads import AWKWARD, SUITE, Workload

Speedups = dict[str, dict[str, float]]


def ours(arrays: Iterable[np.ndarray], **options: object) -> peers.Contender:
    return peers.taped("ours", functools.partial(tf_resampler.resampler, **options), *arrays)


def _copier(*arrays: np.ndarray) -> Call:
    """Reads and writes, on one thread, as many bytes in all as the arrays hold."""
    source = np.ones(sum(array.nbytes for array in arrays) // 2, np.uint8)
    return functools.partial(np.copyto, np.ones_like(source), source)


def _times(workload: Workload) -> dict[str, dict[str, float]]:
    data, warp, upstream = arrays = workload.arrays(workload.cpu_batch)
    others = [c for make in peers.INSTALLED.values() for c in make(*arrays, workload.interpolation)]
    # The peers' cubic has other coefficients, and the same cost.
    same = ours(arrays, interpolation=workload.interpolation.replace("cubic", "cubic_sharp"))
    expected = same.values(same.forward()), same.gradients(same.backward())
    for peer in others:
        peers.check_agreement(peer, *expected, warp)

    contenders = [ours(arrays, interpolation=workload.interpolation), *others]
    floors = {"forward": _copier(*arrays), "backward": _copier(data, warp, upstream, data, warp)}
    result = {}
    for direction, floor in floors.items():
        calls = {f"{c.name}/{i}": getattr(c, direction) for i, c in enumerate(contenders)}
        times = race({name: call for name, call in {**calls, "copy/": floor}.items() if call})
        slowest_first = sorted(times.items(), key=lambda item: -item[1])
        result[direction] = {name.split("/")[0]: time for name, time in slowest_first}
    return result


def against_peers(title: str, workloads: Iterable[Workload]) -> Speedups:
    names = ["ours", *peers.INSTALLED, "copy"]
    table = Table(f"{title}: ms, forward / backward", ["workload", *names, "speed-up"])
    speedups: Speedups = {"forward": {}, "backward": {}}
    for workload in workloads:
        times = _times(workload)
        for direction, row in times.items():
            if others := [row[name] for name in peers.INSTALLED if name in row]:
                speedups[direction][workload.name] = min(others) / row["ours"]
        cells = [
            [milliseconds(row[name]) for row in times.values() if name in row] for name in names
        ]
        cells.append([ratio(d[workload.name]) for d in speedups.values() if workload.name in d])
        table.add(workload.name, *map(" / ".join, cells))
    means = [ratio(statistics.geometric_mean(d.values())) for d in speedups.values() if d]
    table.add("geometric mean", *[""] * len(names), " / ".join(means))
    return speedups


def suite() -> Speedups:
    return against_peers("The suite", SUITE.values())


def awkward() -> None:
    against_peers("Awkward cases", AWKWARD)
