"""`python -m tools.plots` draws the manual's figures with the sampler itself."""

import matplotlib.pyplot as plt
import numpy as np
import skimage
import tensorflow as tf

from tf_resampler import affine_transform, resampler, splat
from tools import ROOT

_ROW = np.float32([1, 4, 2, 3])


def _along(row: np.ndarray, x: np.ndarray, **options: object) -> tuple[np.ndarray, np.ndarray]:
    """Samples `row` at the points `x`, and returns the values and their slopes."""
    warp = tf.constant(x.reshape(1, -1, 1), tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(warp)
        values = resampler(row.reshape(1, -1, 1), warp, **options)
    return values.numpy().ravel(), tape.gradient(values, warp).numpy().ravel()


def _panels(titles: list[str], rows: int = 1) -> list[tuple[plt.Axes, str]]:
    shared = {"sharex": True, "sharey": True, "layout": "constrained"}
    _, axes = plt.subplots(rows, len(titles) // rows, figsize=(10, 0.5 + 1.8 * rows), **shared)
    for axis, title in zip(axes.flat, titles, strict=True):
        axis.set_title(title)
    return list(zip(axes.flat, titles, strict=True))


def coordinates() -> None:
    _, axis = plt.subplots(figsize=(5, 3.6), layout="constrained")
    x, y = np.meshgrid(np.linspace(-1.5, 4.5, 300), np.linspace(-1.5, 3.5, 250))
    image = np.arange(4, 16, dtype=np.float32).reshape(1, 3, 4, 1)
    axis.pcolormesh(
        x, y, resampler(image, np.stack([x, y], -1)[None])[0, ..., 0], cmap="Blues", vmax=20
    )
    axis.plot(*np.meshgrid(range(4), range(3)), "k.")
    axis.add_patch(plt.Rectangle((-0.5, -0.5), 4, 3, fill=False, linestyle="--"))
    axis.set(xlabel="x = warp[..., 0]", ylabel="y = warp[..., 1]", aspect=1, ylim=(3.5, -1.5))
    axis.set_title("a 3×4 image: pixel centres and edges")


def kernels() -> None:
    names = [
        "nearest",
        "linear",
        "cubic",
        "cubic_sharp",
        "bspline",
        "quintic",
        "lanczos3",
        "lanczos5",
    ]
    x = np.linspace(-5, 5, 1001)
    for axis, name in _panels(names, rows=2):
        axis.axhline(0, color="grey", linewidth=0.5)
        axis.plot(x, _along(np.float32([1]), x, interpolation=name)[0])


def fill_modes() -> None:
    x, centres = np.linspace(-5, 8, 651), np.arange(-5, 9)
    for axis, name in _panels(["constant", "nearest", "wrap", "mirror", "reflect"]):
        axis.axvspan(-0.5, 3.5, color="0.9")
        axis.plot(x, _along(_ROW, x, fill_mode=name)[0])
        axis.plot(centres, _along(_ROW, centres, fill_mode=name)[0], "k.")


def gradient_rules() -> None:
    x, centres = np.arange(-2, 5, 0.02) + 0.01, np.arange(-2, 6)
    (first, _), *others = _panels(["the values", "symmetric", "right", "smooth"])
    first.plot(x, _along(_ROW, x)[0], "grey")
    for axis, name in others:
        axis.plot(x, _along(_ROW, x, gradient=name)[1], ".", markersize=2)
        axis.plot(centres, _along(_ROW, centres, gradient=name)[1], "ro", markersize=4)


def antialias() -> None:
    squares = np.kron([[0, 1], [1, 0]], np.ones((8, 8))).astype(np.float32)[None, ..., None]
    # The horizon is row 20, and a pixel's distance goes as one over its height below that.
    camera = [[1, 0, -200], [0, 0, 400], [0, 1 / 40, -20 / 40]]
    _, axes = plt.subplots(1, 2, figsize=(10.4, 2.8), layout="constrained")
    for axis, on in zip(axes, (False, True), strict=True):
        view = affine_transform(
            squares, camera, (200, 400), fill_mode="wrap", fill_value=0.5, antialias=on
        )
        axis.imshow(view[0, ..., 0], cmap="gray", interpolation="none")
        axis.set(title=f"antialias={on}", xticks=[], yticks=[])


def sums() -> None:
    random, steps = np.random.default_rng(1), np.indices((3, 3)).reshape(2, -1).T - 1.0
    bins = 1.2 + (np.indices((4, 6)).reshape(2, -1).T + 0.5) * (1.1, 0.8)
    centre, window = np.array([3.3, 3.6]), np.indices((5, 5)).reshape(2, -1).T - 2
    moved = 4 + steps + random.normal(0, 0.55, steps.shape)
    points = [random.uniform(0.5, 6.5, (8, 2)), bins, moved, centre + window]
    titles = ["deformable_attention", "roi_align", "deformable_conv", "correlation_lookup"]
    axes = [axis for axis, _ in _panels(titles)]
    for axis, own in zip(axes, points, strict=True):
        axis.plot(*np.indices((8, 8)).reshape(2, -1), ".", color="0.75", markersize=3)
        axis.scatter(*own.T, random.uniform(5, 110, 8) if axis is axes[0] else 16, zorder=3)
        axis.set(aspect=1, xticks=[], yticks=[], ylim=(7.5, -0.5))
    for corner in np.ndindex(2, 3):
        axes[1].add_patch(
            plt.Rectangle(1.2 + np.multiply(corner, (2.2, 1.6)), 2.2, 1.6, fill=False)
        )
    axes[2].plot(*np.stack([4 + steps, moved]).transpose(2, 0, 1), color="black", linewidth=0.8)
    axes[3].plot(*centre, "k+", markersize=14)


def rectify() -> None:
    poster = skimage.data.coffee()[::2, ::2]
    height, width = poster.shape[:2]
    to_view = np.array([[0.55, -0.25, 75], [-0.05, 0.55, 40], [-0.0007, -0.0012, 1]])
    view = affine_transform(poster, np.linalg.inv(to_view), (260, 400), fill_value=220)
    corners = to_view @ [[0, width - 1, width - 1, 0], [0, 0, height - 1, height - 1], [1] * 4]
    rectified = affine_transform(view, to_view, (height, width), interpolation="cubic")
    _, axes = plt.subplots(1, 2, figsize=(7, 2.6), layout="constrained")
    for axis, title, shown in zip(axes, ("input", "result"), (view, rectified), strict=True):
        axis.imshow(shown)
        axis.set(title=title, xticks=[], yticks=[])
    axes[0].plot(*corners[:2] / corners[2], "bo")


def flux() -> None:
    pixels = np.float32(np.stack(np.meshgrid(*[np.arange(-7, 8)] * 2), -1))
    counts = 100 * np.exp(-(pixels**2) @ np.float32([[1 / 14], [1 / 6]]))
    positions = 3 * pixels @ np.float32([[0.94, 0.34], [-0.34, 0.94]]) + 32
    panels = {"input": counts}
    for on in (False, True):
        moved = splat(counts[None], positions[None], (65, 65), antialias=on)
        panels[f"antialias={on}"] = moved[0].numpy()
    _, axes = plt.subplots(1, 3, figsize=(8.4, 3), layout="constrained")
    for axis, (title, shown) in zip(axes, panels.items(), strict=True):
        axis.imshow(shown[..., 0], cmap="magma")
        axis.set(title=f"{title}: sum {shown.sum():.0f}", xticks=[], yticks=[])


if __name__ == "__main__":
    for draw in (coordinates, kernels, fill_modes, gradient_rules, antialias, sums, rectify, flux):
        draw()
        plt.savefig(ROOT / "docs" / "images" / f"{draw.__name__}.png", dpi=80)
