"""Front ends and special cases, each against what a user would call instead."""

import functools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

import tf_resampler
from benchmarks.suite import ours
from benchmarks.timing import Call, Table, milliseconds, race, ratio
from benchmarks.workloads import SUITE

Pair = tuple[str, Call, str, Call]
_random = np.random.default_rng(0)


def _noise(*shape: int) -> np.ndarray:
    return _random.random(shape, np.float32)


def _crops() -> Iterator[Pair]:
    for name, image, boxes, size in (
        ("photos", _noise(4, 512, 512, 3), 64, 64),
        ("features", _noise(2, 64, 64, 256), 256, 7),
    ):
        corner = _noise(boxes, 2) / 2
        arguments = [
            image,
            np.hstack([corner, corner + _noise(boxes, 2) / 2]),
            np.arange(boxes, dtype=np.int32) % len(image),
        ]
        calls = [
            functools.partial(f, *map(tf.constant, arguments), (size, size))
            for f in (tf_resampler.crop_and_resize, tf.image.crop_and_resize)
        ]
        yield f"crop_and_resize, {boxes} boxes of {name}", calls[0], "tf.image", calls[1]


def _resizes() -> Iterator[Pair]:
    for old, new in ((1024, 400), (400, 1024)):
        image = tf.constant(_noise(1, old, old, 3))
        for method in ("nearest", "bilinear", "bicubic", "area", "lanczos3"):
            options = {"method": method, "antialias": method == "lanczos3"}
            calls = [
                functools.partial(f, image, (new, new), **options)
                for f in (tf_resampler.resize, tf.image.resize)
            ]
            yield f"resize, {method}, {old}² to {new}²", calls[0], "tf.image", calls[1]


def _rotations() -> Iterator[Pair]:
    image = tf.constant(_noise(1, 1024, 1024, 3))
    cos, sin, middle = np.cos(0.3), np.sin(0.3), 511.5
    matrix = [cos, -sin, middle * (1 - cos + sin), sin, cos, middle * (1 - sin - cos), 0, 0]
    transforms = tf.constant([matrix], tf.float32)

    def theirs(image: tf.Tensor, method: str) -> tf.Tensor:
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=image,
            transforms=transforms,
            output_shape=[1024, 1024],
            fill_value=0.0,
            interpolation=method.upper(),
        )

    for method in ("nearest", "bilinear"):
        call = functools.partial(tf_resampler.image.rotate, image, tf.constant(0.3), method)
        yield f"rotate, {method}", call, "tf.raw_ops", functools.partial(theirs, image, method)


def _quintic() -> Iterator[Pair]:
    import galsim

    stamps, warp, _ = SUITE["stamps"].arrays(8)
    stamps = (stamps + 1j * stamps[::-1]).astype(np.complex128)
    shear = galsim.Shear(g1=0.03, g2=0.02)
    centred = np.moveaxis(np.indices((128, 128))[::-1], 0, -1) - 63.5
    warp = np.broadcast_to(centred @ np.linalg.inv(shear.getMatrix()).T + 63.5, warp.shape)
    parts = [
        np.ascontiguousarray(part[..., 0]) for stamp in stamps for part in (stamp.real, stamp.imag)
    ]
    fixed = {"x_interpolant": "quintic", "calculate_stepk": False, "calculate_maxk": False}
    profiles = [
        galsim.InterpolatedImage(galsim.Image(part, scale=1), **fixed).shear(shear)
        for part in parts
    ]
    canvas = galsim.ImageD(128, 128, scale=1)
    call = functools.partial(
        tf_resampler.resampler, tf.constant(stamps), tf.constant(warp), interpolation="quintic"
    )
    np.testing.assert_allclose(
        call()[-1, ..., 0].numpy().imag,
        profiles[-1].drawImage(canvas, method="sb").array,
        atol=1e-9,
    )
    yield (
        "quintic, 8 complex128 stamps",
        call,
        "GalSim",
        lambda: [p.drawImage(canvas, method="sb") for p in profiles],
    )


def _smooth_case(name: str, data: np.ndarray, warp: np.ndarray, upstream: np.ndarray) -> Pair:
    import torch

    rank, channels = warp.shape[-1], data.shape[-1]
    image, grad_output = (torch.from_numpy(x).movedim(-1, 1) for x in (data, upstream))
    grid = torch.from_numpy(warp / (np.array(data.shape[-2:0:-1], np.float32) - 1) * 2 - 1)
    convolve = torch.nn.functional.conv2d if rank == 2 else torch.nn.functional.conv3d
    sample = functools.partial(torch.nn.functional.grid_sample, grid=grid, align_corners=True)
    result = sample(image.requires_grad_())

    def along(axis: int) -> torch.Tensor:
        shape = [3 if a == axis else 1 for a in range(rank)]
        kernel = torch.tensor([-0.5, 0, 0.5]).reshape(shape).expand(channels, 1, *shape)
        return (
            sample(convolve(image.detach(), kernel, padding="same", groups=channels)) * grad_output
        ).sum(1)

    def theirs() -> tuple[torch.Tensor, torch.Tensor]:
        (to_data,) = torch.autograd.grad(result, image, grad_output, retain_graph=True)
        return to_data, torch.stack([along(axis) for axis in reversed(range(rank))], -1)

    backward = ours((data, warp, upstream), gradient="smooth").backward
    np.testing.assert_allclose(backward()[1], theirs()[1], atol=5e-3)
    return f"smooth backward, {name}", backward, "PyTorch, convolved", theirs


def _smooth() -> Iterator[Pair]:
    yield _smooth_case("points", *SUITE["points"].arrays(1))
    yield _smooth_case(
        "100,000 points in 256³",
        _noise(1, 256, 256, 256, 1),
        _noise(1, 1, 1, 100_000, 3) * 255,
        _noise(1, 1, 1, 100_000, 1),
    )


def _in_graph(call: functools.partial) -> Call:
    """Its tensors stay arguments, so that no constant is folded."""
    tensors = [x for x in call.args if tf.is_tensor(x)]
    rest = call.args[len(tensors) :]
    graph = tf.function(lambda *inputs: call.func(*inputs, *rest, **call.keywords), autograph=False)
    return functools.partial(graph.get_concrete_function(*tensors), *tensors)


def front_ends() -> None:
    table = Table("Front ends: ms, eager / in a graph", ["case", "ours", "TensorFlow", "speed-up"])
    for name, call, _, theirs in (*_crops(), *_resizes(), *_rotations()):
        rows = [
            race({"ours": wrap(call), "theirs": wrap(theirs)}, rounds=7)
            for wrap in (lambda f: f, _in_graph)
        ]
        cells = [" / ".join(milliseconds(row[who]) for row in rows) for who in ("ours", "theirs")]
        table.add(name, *cells, " / ".join(ratio(row["theirs"] / row["ours"]) for row in rows))


def special() -> None:
    table = Table("Special cases: ms", ["case", "ours", "against", "theirs", "speed-up"])
    for name, call, rival, theirs in (*_quintic(), *_smooth()):
        times = race({"ours": call, "theirs": theirs}, rounds=7)
        speedup = ratio(times["theirs"] / times["ours"])
        table.add(name, milliseconds(times["ours"]), rival, milliseconds(times["theirs"]), speedup)
