"""Whole jobs, called as a user would, each against the fastest peer that does the job."""

import functools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.ndimage
import tensorflow as tf
import torch
import torch.nn.functional as F

import tf_resampler
from benchmarks import peers
from benchmarks.suite import ours
from benchmarks.timing import Call, Table, milliseconds, race, ratio
from benchmarks.workloads import SUITE, Workload
from tf_resampler import image

_INVERSE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_random = np.random.default_rng(0)


@dataclass
class Job:
    """Calls return channels last. The mean difference from each peer must be within `tolerance`."""

    name: str
    ours: Call
    peers: dict[str, Call]
    tolerance: float | None


def photograph(height: int = 1080, width: int = 1920) -> np.ndarray:
    coarse = _random.integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    return cv2.resize(coarse, (width, height))


def rotation(angle: float, height: int, width: int) -> np.ndarray:
    return cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -np.degrees(angle), 1)


def _first(array: np.ndarray) -> torch.Tensor:
    """PyTorch's view of a channels-last array."""
    return torch.from_numpy(array).movedim(-1, 1)


def _rotation_job(name: str, photo: np.ndarray) -> Job:
    matrix, size = rotation(0.3, *photo.shape[:2]), photo.shape[1::-1]
    theirs = functools.partial(cv2.warpAffine, photo, matrix, size, flags=_INVERSE)
    return Job(
        name,
        functools.partial(image.rotate, tf.constant(photo), 0.3, "bilinear"),
        {"OpenCV": theirs},
        0.1,
    )


def _photographs() -> Iterator[Job]:
    photo = photograph()
    tensor = tf.constant(photo)
    row = [0.9, 0.08, 20, -0.05, 0.95, 30, 4e-5, -6e-5]
    yield Job(
        "transform, perspective, 1080p uint8",
        lambda: image.transform(tensor, row, "bilinear"),
        {
            "OpenCV": lambda: cv2.warpPerspective(
                photo, np.reshape([*row, 1], (3, 3)), (1920, 1080), flags=_INVERSE
            )
        },
        0.1,
    )
    yield _rotation_job("rotate, 1080p uint8", photo)
    yield _rotation_job("rotate, 1080p float32", np.float32(photo))
    yield _rotation_job("rotate, 224² uint8", photograph(224, 224))
    warp = Workload("", (1080, 1920), 3, 1, 1).arrays(1)[1]
    maps = [np.ascontiguousarray(warp[0, ..., k]) for k in range(2)]
    yield Job(
        "resampler, 1080p uint8",
        functools.partial(tf_resampler.resampler, tensor[None], tf.constant(warp)),
        {
            "OpenCV": lambda: cv2.remap(photo, warp[0], None, cv2.INTER_LINEAR),
            "OpenCV/planes": lambda: cv2.remap(photo, *maps, cv2.INTER_LINEAR),
        },
        0.1,
    )


def _resize_job(name: str, data: np.ndarray, size: tuple[int, int], antialias: bool) -> Job:
    tensor, view = tf.constant(data), _first(data)
    theirs = {
        "TensorFlow": lambda: tf.image.resize(tensor, size, antialias=antialias),
        "PyTorch": lambda: F.interpolate(view, size, mode="bilinear", antialias=antialias).movedim(
            1, -1
        ),
    }
    if not antialias:
        theirs["OpenCV"] = lambda: [np.float32(cv2.resize(picture, size[::-1])) for picture in data]
    return Job(name, lambda: tf_resampler.resize(tensor, size, antialias=antialias), theirs, 0.5)


def _resizes() -> Iterator[Job]:
    photo = photograph()[None]
    yield _resize_job("resize, 1080p uint8 to 224×398", photo, (224, 398), False)
    yield _resize_job("the same, antialiased", photo, (224, 398), True)
    features = _random.random((4, 64, 64, 64), np.float32)
    yield _resize_job("2× upsampling, 64 channels", features, (128, 128), False)


def _networks() -> Iterator[Job]:
    data, warp, _ = Workload("", (256, 256), 3, 8, 8).arrays(8)
    planes, grid = np.ascontiguousarray(np.moveaxis(data, -1, 1)), warp / np.float32(127.5) - 1
    tensors, views = (
        [tf.constant(planes), tf.constant(grid)],
        [torch.from_numpy(planes), torch.from_numpy(grid)],
    )
    yield Job(
        "grid_sample, channels first",
        lambda: tf_resampler.grid_sample(*tensors, data_format="channels_first"),
        {"PyTorch": lambda: F.grid_sample(*views, align_corners=False)},
        1e-4,
    )

    images, target = _random.random((2, 64, 64, 64, 3), np.float32)
    theta = np.float32(np.eye(2, 3) + _random.uniform(-0.2, 0.2, (64, 2, 3)))
    layer, variable = tf_resampler.layers.SpatialTransformer(), tf.Variable(theta)

    @tf.function
    def step(images: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(layer([images, variable]) - target)
        return tape.gradient(loss, variable)

    pair, parameter = (
        [_first(x).contiguous() for x in (images, target)],
        torch.tensor(theta, requires_grad=True),
    )

    def their_step() -> torch.Tensor:
        result = F.grid_sample(
            pair[0], F.affine_grid(parameter, pair[0].shape, False), align_corners=False
        )
        return torch.autograd.grad(F.mse_loss(result, pair[1], reduction="sum") / 2, parameter)[0]

    yield Job(
        "a spatial transformer's training step",
        functools.partial(step, tf.constant(images), tf.constant(target)),
        {"PyTorch": their_step},
        1.0,  # of gradients in the thousands
    )


def _volumes() -> Iterator[Job]:
    data, warp, _ = Workload("", (96, 96, 96), 1, 1, 1).arrays(1)
    coordinates = np.moveaxis(warp[0, ..., ::-1], -1, 0).copy()
    yield Job(
        "3-D B-spline, 96³",
        functools.partial(
            tf_resampler.resampler,
            tf.constant(data),
            tf.constant(warp),
            interpolation="bspline",
            fill_mode="mirror",
        ),
        {
            "SciPy": lambda: scipy.ndimage.map_coordinates(
                data[0, ..., 0], coordinates, mode="mirror", prefilter=False
            )
        },
        1e-5,
    )
    scan = _random.integers(-1000, 3000, (1, 160, 192, 224, 1), np.int16)
    theta = np.float32([[0.95, 0.2, 0.05, 0.01], [-0.2, 0.95, 0.1, 0], [-0.03, -0.1, 1, 0.02]])
    half = (np.array([224, 192, 160]) - 1) / 2
    linear = theta[:, :3] * half[:, None] / half
    matrix = np.c_[linear, half * (theta[:, 3] + 1) - linear @ half]

    def with_pytorch() -> torch.Tensor:
        grid = F.affine_grid(torch.from_numpy(theta[None]), (1, 1, 160, 192, 224), True)
        return F.grid_sample(_first(scan).float(), grid, align_corners=True).round().short()

    yield Job(
        "an int16 volume by a matrix",
        functools.partial(tf_resampler.affine_transform, tf.constant(scan), matrix),
        {
            "PyTorch": with_pytorch,
            "SciPy": lambda: scipy.ndimage.affine_transform(
                scan[0, ..., 0], matrix[::-1, [2, 1, 0, 3]], order=1, mode="grid-constant"
            ),
        },
        0.1,
    )


def _both_ways(name: str, arrays: tuple[np.ndarray, ...]) -> Iterator[Job]:
    own, others = ours(arrays), list(peers.pytorch(*arrays, "linear"))
    for peer in others:
        peers.check_agreement(
            peer, own.values(own.forward()), own.gradients(own.backward()), arrays[1]
        )
    for way in ("forward", "backward"):
        theirs = {f"PyTorch/{i}": getattr(peer, way) for i, peer in enumerate(others)}
        yield Job(f"{name}, {way}", getattr(own, way), theirs, None)


def _lookups() -> Iterator[Job]:
    # As in RAFT: each pixel of a 46×62 frame has a map of correlations, read in a 9×9 window.
    count, window = 46 * 62, np.moveaxis(np.indices((9, 9))[::-1], 0, -1) - 4
    centres = _random.uniform(0, (61, 45), (count, 1, 1, 2))
    upstream = _random.standard_normal((count, 9, 9, 1), np.float32)
    maps = _random.random((count, 46, 62, 1), np.float32)
    yield from _both_ways("correlation lookup", (maps, np.float32(centres + window), upstream))
    yield from _both_ways(
        "float64 stamps", tuple(np.float64(x) for x in SUITE["stamps"].arrays(64))
    )


def all_jobs() -> Iterator[Job]:
    for group in (_photographs, _resizes, _networks, _volumes, _lookups):
        yield from group()


def run(title: str, jobs: Iterator[Job]) -> tuple[Table, list[float]]:
    table, speedups = (
        Table(f"{title}: ms", ["job", "ours", "fastest peer", "theirs", "speed-up"]),
        [],
    )
    for job in jobs:
        for name, call in job.peers.items() if job.tolerance else ():
            error = np.abs(
                np.float64(job.ours()).ravel() - np.float64(np.asarray(call())).ravel()
            ).mean()
            if not error <= job.tolerance:
                raise AssertionError(f"{job.name}: {name} disagrees by {error:.2g}")
        times = race({"ours": job.ours, **job.peers})
        own, fastest = times.pop("ours"), min(times, key=times.__getitem__)
        speedups.append(times[fastest] / own)
        table.add(
            job.name,
            milliseconds(own),
            fastest.split("/")[0],
            milliseconds(times[fastest]),
            ratio(speedups[-1]),
        )
    return table, speedups


def jobs() -> None:
    table, speedups = run("Whole jobs", all_jobs())
    table.add("geometric mean", "", "", "", ratio(statistics.geometric_mean(speedups)))
