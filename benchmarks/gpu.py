"""The CUDA kernels against cuDNN, PyTorch and JAX. `python -m tools.gpu` runs this."""

import ctypes
import dataclasses
import functools
import os
import statistics
from collections.abc import Iterable

import numpy as np
import torch

from benchmarks import peers
from benchmarks.timing import Call, Table, milliseconds, race, ratio, wall_clock
from benchmarks.workloads import AWKWARD, SUITE, Workload
from tools import standalone
from tools.c_interface import Kernels

# isort: split
from _native.gpu_libraries import nvrtc_libraries

_WAYS = ("forward", "backward")


def _ours(
    kernels: Kernels,
    arrays: Iterable[np.ndarray],
    device: str,
    dtype: torch.dtype = torch.float32,
    **options: object,
) -> peers.Contender:
    data, warp, upstream = (torch.from_numpy(array).to(device) for array in arrays)
    data, upstream = data.to(dtype), upstream.to(dtype)

    def allocate(shape: tuple[int, ...], like: torch.Tensor | None) -> torch.Tensor:
        return torch.empty(shape, dtype=torch.uint8 if like is None else like.dtype, device=device)

    return peers.Contender(
        "ours",
        kernels.bind("ResamplerV2", [data, warp], allocate, Twarp="float", **options),
        kernels.bind("ResamplerV2Grad", [data, warp, upstream], allocate, Twarp="float", **options),
        lambda results: results[0].cpu().numpy(),
        lambda results: [result.cpu().numpy() for result in results],
    )


def _gpu_clock(call: Call, repeats: int = 10) -> float:
    """Wall time, the one clock that all contenders share. Most workloads overflow the cache."""

    def burst() -> None:
        for _ in range(repeats):
            call()
        torch.cuda.synchronize()

    torch.cuda.synchronize()
    return wall_clock(burst) / repeats


def _race(contenders: list[peers.Contender]) -> list[dict[str, float]]:
    rows = []
    for way in _WAYS:
        times = race(
            {f"{c.name}/{i}": getattr(c, way) for i, c in enumerate(contenders)}, 3, _gpu_clock
        )
        rows.append(
            {
                name.split("/")[0]: time
                for name, time in sorted(times.items(), key=lambda item: -item[1])
            }
        )
    return rows


def _against_peers(
    kernels: Kernels, title: str, workloads: Iterable[Workload], device: str
) -> None:
    names = ["ours", "PyTorch", "cuDNN", "JAX"]
    table = Table(f"{title}: ms, forward / backward", ["workload", *names, "speed-up"])
    speedups = []
    for workload in workloads:
        arrays, kernel = workload.arrays(workload.gpu_batch), workload.interpolation
        others = list(peers.pytorch(*arrays, kernel, device))
        others += peers.jax(*arrays, kernel) if "JAX" in peers.INSTALLED else []
        same = _ours(kernels, arrays, device, interpolation=kernel.replace("cubic", "cubic_sharp"))
        for peer in others:
            peers.check_agreement(
                peer, same.values(same.forward()), same.gradients(same.backward()), arrays[1]
            )
        rows = _race([_ours(kernels, arrays, device, interpolation=kernel), *others])
        speedups.append(
            [
                min(time for name, time in row.items() if name != "ours") / row["ours"]
                for row in rows
            ]
        )
        cells = [
            " / ".join(milliseconds(row[name]) for row in rows if name in row) for name in names
        ]
        table.add(workload.name, *cells, " / ".join(map(ratio, speedups[-1])))
    means = [ratio(statistics.geometric_mean(column)) for column in zip(*speedups, strict=True)]
    table.add("geometric mean", *[""] * len(names), " / ".join(means))


def _options(kernels: Kernels, device: str) -> None:
    variants = {
        "wrap": {"fill_mode": "wrap"},
        "mirror": {"fill_mode": "mirror"},
        "float16": {"dtype": torch.float16},
    }
    variants |= {"smooth": {"gradient": "smooth"}, "deterministic": {"deterministic": True}}
    table = Table(
        "Time over the plain call's, forward / backward", ["workload", "identity", *variants]
    )
    for workload in SUITE.values():
        run = functools.partial(_ours, kernels, device=device, interpolation=workload.interpolation)
        arrays = workload.arrays(workload.gpu_batch)
        contenders = {
            "plain": run(arrays),
            "identity": run(
                dataclasses.replace(workload, pattern="identity").arrays(workload.gpu_batch)
            ),
        }
        contenders |= {name: run(arrays, **options) for name, options in variants.items()}
        rows = _race([dataclasses.replace(c, name=name) for name, c in contenders.items()])
        table.add(
            workload.name,
            *(
                " / ".join(f"{row[name] / row['plain']:.2f}" for row in rows)
                for name in list(contenders)[1:]
            ),
        )


def main(device: str = "cuda") -> None:
    kernels = Kernels(ctypes.CDLL(str(standalone.kernels_library())), nvrtc_libraries())
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    _against_peers(kernels, "The suite", SUITE.values(), device)
    _against_peers(kernels, "Awkward cases", AWKWARD, device)
    _options(kernels, device)


if __name__ == "__main__":
    main()
