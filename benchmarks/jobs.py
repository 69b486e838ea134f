"""Whole jobs that the surveys do not cover, each against the fastest peer that does the job."""

import functools
from collections.abc import Callable, Iterator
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


def photograph(height: int = 1080, width: int = 1920, colours: int = 3) -> np.ndarray:
    coarse = _random.integers(0, 256, (height // 4, width // 4, colours), np.uint8)
    return cv2.resize(coarse, (width, height)).reshape(height, width, colours)


def rotation(angle: float, height: int, width: int) -> np.ndarray:
    return cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -np.degrees(angle), 1)


def _first(array: np.ndarray) -> torch.Tensor:
    """PyTorch's view of a channels-last array."""
    return torch.from_numpy(array).movedim(-1, 1)


def _pipeline_job(photo: np.ndarray) -> Job:
    angles = np.linspace(-0.5, 0.5, 64, dtype=np.float32)

    def with_opencv(angle: float) -> np.ndarray:
        matrix = rotation(float(angle), *photo.shape[:2])
        turned = cv2.warpAffine(photo, matrix, photo.shape[1::-1], flags=_INVERSE)
        return turned.reshape(photo.shape)

    def pipeline(turn: Callable[[tf.Tensor], tf.Tensor]) -> Call:
        examples = tf.data.Dataset.from_tensor_slices(angles).map(turn, tf.data.AUTOTUNE)
        return examples.batch(len(angles)).get_single_element

    return Job(
        "64 thumbnails rotated in tf.data",
        pipeline(lambda angle: image.rotate(photo, angle, "bilinear")),
        {
            "OpenCV": pipeline(lambda angle: tf.numpy_function(with_opencv, [angle], tf.uint8)),
            "OpenCV/loop": lambda: np.stack([with_opencv(angle) for angle in angles]),
        },
        0.1,
    )


def _antialiased_job(photo: np.ndarray, factor: int) -> Job:
    (height, width), start = photo.shape[:2], (factor - 1) / 2
    matrix = rotation(0.3, height, width) @ [[factor, 0, start], [0, factor, start], [0, 0, 1]]
    size, taps = (height // factor, width // factor), 2 * factor + 1

    def blur_and_warp() -> np.ndarray:
        # The Gaussian whose variance, with bilinear sampling's, is the stretched triangle's.
        blurred = cv2.GaussianBlur(photo, (taps, taps), np.sqrt((factor**2 - 1) / 6))
        return cv2.warpAffine(blurred, matrix, size[::-1], flags=_INVERSE)

    arguments = tf.constant(photo[None]), matrix, size
    call = functools.partial(tf_resampler.affine_transform, *arguments, antialias=True)
    return Job(f"antialiased, rotated and shrunk {factor}×", call, {"OpenCV": blur_and_warp}, 2.0)


def _photographs() -> Iterator[Job]:
    yield _pipeline_job(photograph(224, 224))
    for factor in (2, 4):
        yield _antialiased_job(np.float32(photograph()), factor)


def _planes_job(batch: int, channels: int, *spatial: int) -> Job:
    data, warp, _ = Workload("", spatial, channels, batch, batch).arrays(batch)
    grid = np.float32((2 * warp + 1) / spatial[::-1] - 1)
    arrays = np.ascontiguousarray(np.moveaxis(data, -1, 1)), grid
    tensors, views = [*map(tf.constant, arrays)], [*map(torch.from_numpy, arrays)]
    return Job(
        f"grid_sample, {channels} channels first",
        lambda: tf_resampler.grid_sample(*tensors, data_format="channels_first"),
        {"PyTorch": lambda: F.grid_sample(*views, align_corners=False)},
        1e-4,
    )


def _networks() -> Iterator[Job]:
    for shape in ((8, 3, 256, 256), (2, 32, 128, 128)):
        yield _planes_job(*shape)

    images, target = _random.random((2, 64, 64, 64, 3), np.float32)
    theta = np.float32(np.eye(2, 3) + _random.uniform(-0.2, 0.2, (len(images), 2, 3)))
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
        # Of gradients near a thousand. Ours is two-sided at the points that fall on a pixel centre.
        images[0].size / 12288,
    )


def _volumes() -> Iterator[Job]:
    data, warp, _ = Workload("", (96, 96, 96), 1, 1, 1).arrays(1)
    coordinates = np.moveaxis(warp[0, ..., ::-1], -1, 0).copy()
    yield Job(
        "3-D B-spline",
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
    shape = 160, 192, 224
    scan = _random.integers(-1000, 3000, (1, *shape, 1), np.int16)
    theta = np.float32([[0.95, 0.2, 0.05, 0.01], [-0.2, 0.95, 0.1, 0], [-0.03, -0.1, 1, 0.02]])
    half = (np.array(shape[::-1]) - 1) / 2
    linear = theta[:, :3] * half[:, None] / half
    matrix = np.c_[linear, half * (theta[:, 3] + 1) - linear @ half]

    def with_pytorch() -> torch.Tensor:
        grid = F.affine_grid(torch.from_numpy(theta[None]), (1, 1, *shape), True)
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
    # As in RAFT: each pixel of a frame has a map of correlations, read in a 9×9 window.
    height, width = 46, 62
    count, window = height * width, np.moveaxis(np.indices((9, 9))[::-1], 0, -1) - 4
    centres = _random.uniform(0, (width - 1, height - 1), (count, 1, 1, 2))
    upstream = _random.standard_normal((count, 9, 9, 1), np.float32)
    maps = _random.random((count, height, width, 1), np.float32)
    yield from _both_ways("correlation lookup", (maps, np.float32(centres + window), upstream))
    stamps = SUITE["stamps"].arrays(SUITE["stamps"].cpu_batch)
    yield from _both_ways("float64 stamps", tuple(map(np.float64, stamps)))


def _times(job: Job) -> tuple[dict[str, float], str]:
    """The times, and the fastest peer."""
    for name, call in job.peers.items() if job.tolerance else ():
        error = np.abs(
            np.float64(job.ours()).ravel() - np.float64(np.asarray(call())).ravel()
        ).mean()
        if not error <= job.tolerance:
            raise AssertionError(f"{job.name}: {name} disagrees by {error:.2g}")
    times = race({"ours": job.ours, **job.peers})
    return times, min(job.peers, key=times.__getitem__)


def run(title: str, jobs: Iterator[Job]) -> None:
    table = Table(f"{title}: ms", ["job", "ours", "fastest peer", "theirs", "speed-up"])
    for job in jobs:
        times, fastest = _times(job)
        peer = fastest.split("/")[0], milliseconds(times[fastest])
        speedup = ratio(times[fastest] / times["ours"])
        table.add(job.name, milliseconds(times["ours"]), *peer, speedup)


def jobs() -> None:
    groups = _photographs, _networks, _volumes, _lookups
    run("Whole jobs", (job for group in groups for job in group()))
