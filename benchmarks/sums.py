"""The sums of samples, against the same composed from `resampler`, and against PyTorch."""

import importlib.util
import multiprocessing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tf_resampler
from benchmarks.scaling import _resident
from benchmarks.timing import Call, Table, milliseconds, race, ratio

_random = np.random.default_rng(0)
Function = Callable[..., Any]


@dataclass
class Job:
    arrays: Sequence[np.ndarray]
    ours: Function
    composed: Function
    peer: Function | None = None  # of PyTorch's tensors, in its layouts; gives channels last
    orders: dict[int, tuple[int, ...]] = field(default_factory=dict)  # those layouts, by array
    needs: str = "torch"
    composed_arrays: Sequence[np.ndarray] = ()  # if they are others


def _noise(*shape: int) -> np.ndarray:
    return _random.standard_normal(shape, np.float32)


def attention(factor: int = 1) -> Job:
    sides, heads, width, count = (80, 40, 20), 8, 32, 8400 * factor
    levels = [_noise(1, n * factor, n, heads * width) for n in sides]
    points = _random.random((1, count, heads, 3, 4, 2), np.float32)

    def composed(points: Any, weights: Any, *levels: Any) -> Any:
        points, weights = (
            tf.transpose(points[0], [2, 1, 0, 3, 4]),
            tf.transpose(weights[0], [2, 1, 0, 3]),
        )
        total = 0
        for n, (side, data) in enumerate(zip(sides, levels, strict=True)):
            planes = tf.transpose(tf.reshape(data, [side, side, heads, width]), [2, 0, 1, 3])
            samples = tf_resampler.resampler(planes, points[n] * side - 0.5)
            total += tf.reduce_sum(samples * weights[n][..., None], 2)
        return tf.reshape(tf.transpose(total, [1, 0, 2]), [1, count, -1])

    def peer(points: Any, weights: Any, *levels: Any) -> Any:
        import torch

        grids, samples = 2 * points[0].permute(2, 1, 0, 3, 4) - 1, []
        for grid, side, data in zip(grids, sides, levels, strict=True):
            planes = data.reshape(heads, width, side, side)
            samples.append(torch.nn.functional.grid_sample(planes, grid, align_corners=False))
        factors = weights[0].permute(1, 0, 2, 3).reshape(heads, 1, count, -1)
        return (torch.cat(samples, -1) * factors).sum(-1).reshape(1, -1, count).movedim(1, -1)

    return Job(
        [points, _noise(*points.shape[:-1]), *levels],
        lambda points, weights, *levels: tf_resampler.deformable_attention(levels, points, weights),
        composed,
        peer,
        dict.fromkeys((2, 3, 4), (0, 3, 1, 2)),
    )


def roi_align(factor: int = 1) -> Job:
    count, extent = 512 * factor, np.array([100 * factor, 152])
    sides = _random.uniform(4, 56, (count, 2))
    low = _random.random((count, 2)) * (extent - 1 - sides) + 0.5
    boxes, indices = np.float32(np.hstack([low, low + sides])), np.arange(count) * 2 // count

    def composed(data: Any, boxes: Any) -> Any:
        shares = (np.arange(14, dtype=np.float32) + 0.5) / 14
        y, x = (
            boxes[:, k, None] + (boxes[:, k + 2] - boxes[:, k])[:, None] * shares - 0.5
            for k in (0, 1)
        )
        warp = tf.stack([x[:, None] + tf.zeros([14, 1]), y[..., None] + tf.zeros([14])], -1)
        samples = tf_resampler.resampler(data, tf.reshape(warp, [2, -1, 2]), fill_mode="nearest")
        return tf.nn.avg_pool2d(tf.reshape(samples, [count, 14, 14, -1]), 2, 2, "VALID")

    def peer(data: Any, boxes: Any) -> Any:
        import torchvision

        by_image = list(boxes.detach()[:, [1, 0, 3, 2]].chunk(2))
        return torchvision.ops.roi_align(data, by_image, 7, 1.0, 2, True).movedim(1, -1)

    return Job(
        [_noise(2, *extent, 256), boxes],
        lambda data, boxes: tf_resampler.roi_align(data, boxes, indices, (7, 7), sampling_ratio=2),
        composed,
        peer,
        {0: (0, 3, 1, 2)},
        "torchvision",
    )


def convolution() -> Job:
    pixels = np.moveaxis(np.indices((64, 64, 3, 3), np.float32), 0, -1)
    pixels = (pixels[..., :2] + pixels[..., 2:] - 1).reshape(64, 64, 9, 2)

    def composed(data: Any, offsets: Any, filters: Any, mask: Any) -> Any:
        warp = tf.reshape(offsets, [2, 64, 64, 9, 2]) + pixels
        columns = tf_resampler.resampler(data, warp, indexing="ij") * mask[..., None]
        products = tf.reshape(columns, [-1, 9 * 128]) @ tf.reshape(filters, [-1, 128])
        return tf.reshape(products, [2, 64, 64, 128])

    def peer(data: Any, offsets: Any, filters: Any, mask: Any) -> Any:
        import torchvision

        return torchvision.ops.deform_conv2d(data, offsets, filters, padding=1, mask=mask).movedim(
            1, -1
        )

    arrays = [
        _noise(2, 64, 64, 128),
        _noise(2, 64, 64, 18),
        _noise(3, 3, 128, 128),
        _noise(2, 64, 64, 9),
    ]
    orders = {0: (0, 3, 1, 2), 1: (0, 3, 1, 2), 2: (3, 2, 0, 1), 3: (0, 3, 1, 2)}
    return Job(arrays, tf_resampler.deformable_conv, composed, peer, orders, "torchvision")


def lookup(size: tuple[int, int] = (46, 62)) -> Job:
    """Its rival is `correlate`."""
    centres = np.moveaxis(np.indices(size, np.float32)[::-1], 0, -1) + 2 * _noise(1, *size, 2)
    steps = np.moveaxis(np.indices((9, 9), np.float32)[::-1], 0, -1).reshape(1, 81, 2) - 4
    data, queries = _noise(2, 1, *size, 256)
    return Job(
        [data, centres, queries],
        lambda data, warp, queries: tf_resampler.correlation_lookup(data, warp, queries, 4),
        tf_resampler.correlate,
        composed_arrays=[data, centres[..., None, None, :] + steps, queries],
    )


def _calls(function: Function, arrays: Sequence[Any]) -> tuple[Call, Call]:
    """Forward, and with every gradient."""
    inputs = [tf.constant(x) for x in arrays]
    upstream = tf.constant(_noise(*function(*inputs).shape))

    def both() -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            result = function(*inputs)
        return tape.gradient(result, inputs, upstream)

    return lambda: function(*inputs), both


def _peer_calls(job: Job, peer: Function) -> tuple[Call, Call]:
    import torch

    arrays = [
        x.transpose(job.orders.get(k, range(x.ndim))).copy() for k, x in enumerate(job.arrays)
    ]
    plain, watched = (
        [torch.tensor(x, requires_grad=flag) for x in arrays] for flag in (False, True)
    )
    upstream = torch.randn_like(peer(*plain))
    return (
        lambda: peer(*plain),
        lambda: torch.autograd.grad(peer(*watched), watched, upstream, allow_unused=True),
    )


_JOBS: dict[str, Callable[[], Job]] = {
    "attention": attention,
    "RoIAlign": roi_align,
    "deformable convolution": convolution,
    "lookup": lookup,
}


def sums(names: Sequence[str] = tuple(_JOBS)) -> None:
    columns = ["job", "ours", "composed", "speed-up", "PyTorch", "speed-up"]
    table = Table("Sums of samples: ms, forward / with all gradients", columns)
    for name in names:
        job = _JOBS[name]()
        others = job.composed_arrays or job.arrays
        calls = {
            "ours": _calls(job.ours, job.arrays),
            "eager": _calls(job.composed, others),
            "graph": _calls(tf.function(job.composed, autograph=False), others),
        }
        if job.peer and importlib.util.find_spec(job.needs):
            calls["peer"] = _peer_calls(job, job.peer)
        expected = np.ravel(calls["ours"][0]())
        for rival, (forward, _) in calls.items():
            if (error := np.abs(np.ravel(forward()) - expected).max()) > 1e-4 * expected.max():
                raise AssertionError(f"{name}: {rival} disagrees by {error:.2g}")
        races = [race({rival: pair[way] for rival, pair in calls.items()}) for way in (0, 1)]
        cells = [" / ".join(milliseconds(times["ours"]) for times in races)]
        for rivals in (["eager", "graph"], ["peer"] * ("peer" in calls)):
            best = [(min(t[rival] for rival in rivals), t["ours"]) for t in races if rivals]
            cells.append(" / ".join(milliseconds(theirs) for theirs, _ in best))
            cells.append(" / ".join(ratio(theirs / ours) for theirs, ours in best))
        table.add(name, *cells)


def _memory(name: str, large: bool) -> tuple[float, float]:
    """The bytes of the inputs, result and gradients, and the peak beyond them."""
    tf_resampler.weighted_sum(np.ones((1, 2, 1), "f"), [[[[0.0]]]], [[[1.0]]])
    if name == "lookup":
        job = lookup((135, 240) if large else (46, 62))
    else:
        job = {"attention": attention, "RoIAlign": roi_align}[name](10 if large else 1)
    inputs = [tf.identity(x) for x in job.arrays]
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = job.ours(*inputs)
    # The result serves as the upstream gradient.
    made = [result, *tape.gradient(result, inputs, result)]
    peak = _resident("VmHWM") - before
    given, kept = (sum(4 * x.shape.num_elements() for x in part) for part in (inputs, made))
    return given + kept, peak - kept


def sums_memory() -> None:
    columns = ["job", "inputs, result and gradients", "peak beyond them", "large job", "beyond"]
    table = Table("Sums of samples: MB", columns)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in ("attention", "RoIAlign", "lookup"):
            found = [x for large in (False, True) for x in pool.apply(_memory, (name, large))]
            table.add(name, *(f"{x / 1e6:.0f}" for x in found))
