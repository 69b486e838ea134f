"""Every combination of ordinary jobs, kernels, dtypes and channels, beside the fastest peer.

Sizes and angles come from a seed, so no result rests on one shape. Each peer's values are checked
against ours before anything is timed.
"""

import collections
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import tensorflow as tf
import torch
from torch.nn import functional

import tf_resampler
from benchmarks.timing import Call, Table, race, ratio

# A case's factors, and a function that prepares its contenders, of which ours is the first.
Case = tuple[tuple[str, ...], Callable[[], list[Call]]]

_OPENCV = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic_sharp": cv2.INTER_CUBIC}
_PYTORCH = {"nearest": "nearest", "linear": "bilinear", "cubic_sharp": "bicubic"}


def _check(ours: Any, theirs: Any, tolerance: float) -> None:
    """A few values may differ, where rounding moves a point across a pixel's edge or a kink."""
    ours, theirs = (np.squeeze(np.asarray(x, np.float32)) for x in (ours, theirs))
    assert ours.shape == theirs.shape, (ours.shape, theirs.shape)
    share = np.mean(abs(ours - theirs) > tolerance)
    assert share < 0.03, f"{share:.1%} of a peer's values differ from ours"


def _warps(job: str, kernel: str, image: np.ndarray, random: np.random.Generator) -> list[Call]:
    (height, width), batch, flag = image.shape[:2], tf.constant(image[None]), _OPENCV[kernel]
    if job == "remap":
        ys, xs = np.indices((height, width), np.float32)
        points = np.stack([xs + 3 * np.sin(ys / 9), ys + 3 * np.sin(xs / 9)], -1)
        warp = tf.constant(points[None])
        calls = [
            lambda: tf_resampler.resampler(batch, warp, interpolation=kernel),
            lambda: cv2.remap(image, points, None, flag),
        ]
    else:
        angle, scale = random.uniform(8, 25), random.uniform(0.8, 1)
        rows, theirs = (
            cv2.getRotationMatrix2D((width / 2, height / 2), angle, scale),
            cv2.warpAffine,
        )
        if job == "perspective":
            rows, theirs = np.vstack([rows, [0.05 / width, 0.08 / height, 1]]), cv2.warpPerspective
        matrix = tf.constant(rows, tf.float32)
        calls = [
            lambda: tf_resampler.affine_transform(batch, matrix, interpolation=kernel),
            lambda: theirs(image, rows, (width, height), flags=flag | cv2.WARP_INVERSE_MAP),
        ]
    _check(calls[0](), calls[1](), 1)
    return calls


def _resizes(job: str, kernel: str, image: np.ndarray, random: np.random.Generator) -> list[Call]:
    factor = random.uniform(1.4, 1.8) if job == "enlarge" else random.uniform(0.3, 0.45)
    size, batch = [int(n * factor) for n in image.shape[:2]], tf.constant(image[None])
    method, flag = ("area", cv2.INTER_AREA) if job == "area" else (kernel, _OPENCV[kernel])
    calls = [
        lambda: tf_resampler.resize(batch, size, method, dtype=batch.dtype),
        lambda: cv2.resize(image, size[::-1], interpolation=flag),
    ]
    # The peers' usual `nearest` reads from the corner of a new pixel, and ours from its centre. So
    # it is checked on a ramp, where that can move a value only so far.
    checked, tolerance = image, 1.0
    if method == "nearest":
        checked = np.indices(image.shape[:2], np.float32).sum(0)[..., None]
        tolerance = 2 * np.ceil(0.5 / factor)
    theirs = cv2.resize(checked, size[::-1], interpolation=flag)
    _check(tf_resampler.resize(checked, size, method, dtype=checked.dtype), theirs, tolerance)
    if image.dtype != np.uint16 and job != "area":
        planes, mode = torch.from_numpy(image[None]).movedim(-1, 1), _PYTORCH[kernel]
        calls.append(lambda: functional.interpolate(planes, size, mode=mode))
        # PyTorch saturates uint8 between its two passes, so the check is in floats.
        theirs = functional.interpolate(
            torch.from_numpy(np.float32(checked[None])).movedim(-1, 1), size, mode=mode
        )
        _check(tf_resampler.resize(checked, size, method), theirs.movedim(1, -1), tolerance)
    return calls


def _picture_cases(low: Sequence[int], high: Sequence[int], seed: int) -> Iterator[Case]:
    random = np.random.default_rng(seed)
    size = random.integers(low, high)
    jobs = ("affine", "perspective", "remap", "enlarge", "shrink", "area")
    for job, kernel, dtype, channels in itertools.product(
        jobs, _OPENCV, ("uint8", "uint16", "float32"), (1, 3, 4)
    ):
        if job == "area" and kernel != "linear":
            continue

        def prepare(j: str = job, k: str = kernel, d: str = dtype, c: int = channels) -> list[Call]:
            image = random.integers(0, 255, (*size, c), np.uint8).astype(d)
            return (_warps if j in jobs[:3] else _resizes)(j, k, image, random)

        yield (job, kernel, dtype, f"{channels} channels"), prepare


def _training_step(
    job: str, rank: int, kernel: str, dtype: str, channels: int, random: np.random.Generator
) -> list[Call]:
    """The values and all gradients. Both of PyTorch's layouts contend."""
    # These are large enough that the fixed cost of a `tf.function` does not decide.
    sizes = random.integers(*{2: (130, 200), 3: (28, 40)}[rank], rank)
    factor = {"enlarge": 0.7, "flow": 1, "shrink": 2.4 if rank == 2 else 1.8}[job]
    spatial, batch = [int(n * factor) for n in sizes], max(2, 24 // channels)
    data = random.random((batch, *spatial, channels), np.float32)
    inputs = [tf.cast(data, dtype)]
    planes, others = torch.from_numpy(data).to(getattr(torch, dtype)).movedim(-1, 1), []
    if job == "flow":
        axes = np.meshgrid(*[np.linspace(-1, 1, n) for n in spatial], indexing="ij")
        moved = [axis + 0.05 * np.sin(7 * axes[(a + 1) % rank]) for a, axis in enumerate(axes)]
        grid = np.float32(np.stack(moved[::-1], -1))[None].repeat(batch, 0)
        inputs.append(tf.constant(grid))
        others.append(torch.from_numpy(grid).requires_grad_())
    size = [2 * n if job == "enlarge" else n // 2 for n in spatial]

    def ours(data: tf.Tensor, *grid: tf.Tensor) -> tf.Tensor:
        if grid:
            return tf_resampler.grid_sample(data, *grid, _PYTORCH[kernel], "border")
        return tf_resampler.resize(data, size, kernel, dtype=dtype)

    def theirs(planes: torch.Tensor, *grid: torch.Tensor, mode: str = _PYTORCH[kernel]) -> Any:
        if grid:  # in float32, as under autocast
            sampled = functional.grid_sample(planes.float(), *grid, mode, "border", False)
            return sampled.to(planes.dtype)
        mode = "trilinear" if (rank, mode) == (3, "bilinear") else mode
        return functional.interpolate(planes, size, mode=mode)

    @tf.function
    def step(inputs: list[tf.Tensor], upstream: tf.Tensor) -> list[tf.Tensor]:
        values = ours(*inputs)
        return [values, *tf.gradients(values, inputs, upstream)]

    def their_step(planes: torch.Tensor) -> Call:
        leaves = [planes.detach().requires_grad_(), *others]
        ones = torch.ones_like(theirs(*leaves))
        return lambda: torch.autograd.grad(theirs(*leaves), leaves, ones)

    upstream, leaves = tf.ones_like(ours(*inputs)), [planes.float().requires_grad_(), *others]
    values = theirs(*leaves, mode=_PYTORCH[kernel].replace("st", "st-exact"))
    expected = [values.detach(), *torch.autograd.grad(values.sum(), leaves)]
    for k, found in enumerate(step(inputs, upstream)):
        wanted = expected[k].movedim(1, -1) if k < 2 else expected[k]
        _check(found, wanted, float(wanted.abs().max()) * (1e-3 if dtype == "float32" else 1e-2))
    return [lambda: step(inputs, upstream), their_step(planes.contiguous()), their_step(planes)]


def _training_cases(seed: int) -> Iterator[Case]:
    random = np.random.default_rng(seed)
    for case in itertools.product(
        ("flow", "enlarge", "shrink"),
        (2, 3),
        _OPENCV,
        ("float32", "bfloat16"),
        (1, 2, 3, 4, 8, 24, 64),
    ):
        job, rank, kernel, dtype, channels = case
        if (kernel, rank) != ("cubic_sharp", 3) and (kernel, job) != ("nearest", "flow"):
            factors = job, f"{rank}-D", kernel, dtype, f"{channels} channels"
            yield factors, lambda case=case: _training_step(*case, random)


def _survey(title: str, cases: Callable[[int], Iterator[Case]], seeds: Sequence[int]) -> None:
    """A case's speed-up is its median over the seeds."""
    speedups = collections.defaultdict(list)
    for factors, prepare in itertools.chain.from_iterable(map(cases, seeds)):
        calls = {str(k): call for k, call in enumerate(prepare())}
        ours, *peers = race(calls, rounds=2, burst=0.015, pause=0.004).values()
        speedups[factors].append(min(peers) / ours)
    medians = {factors: statistics.median(found) for factors, found in speedups.items()}
    table = Table(f"{title}, seeds {seeds}", ["cases", "geometric mean", "worst", "behind"])
    for factor in [*dict.fromkeys(itertools.chain(*zip(*medians, strict=True))), "all"]:
        found = [value for factors, value in medians.items() if factor in (*factors, "all")]
        behind = f"{sum(value < 1 for value in found)} of {len(found)}"
        table.add(factor, ratio(statistics.geometric_mean(found)), ratio(min(found)), behind)
    for factors in sorted(medians, key=medians.__getitem__)[:8]:
        print(f"- {', '.join(factors)}: {ratio(medians[factors])}")


def large_pictures(seeds: Sequence[int]) -> None:
    _survey("Large pictures", lambda seed: _picture_cases((900, 1300), (1200, 1900), seed), seeds)


def small_pictures(seeds: Sequence[int]) -> None:
    _survey("Small pictures", lambda seed: _picture_cases((200, 200), (330, 330), seed), seeds)


def training_steps(seeds: Sequence[int]) -> None:
    _survey("Training steps", _training_cases, seeds)
