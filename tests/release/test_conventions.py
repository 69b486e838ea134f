"""The tables in docs/conventions.md describe what the code does.

Each public name is called on a small image, with arguments in the order and the units that its row
states. The result must match a NumPy model that uses the row's sign, kernel and fill.
"""

import functools
import re
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.support import BAD_ARGUMENT, BEST_BACKEND, ROOT, Case
from tf_resampler import fields, image, layers
from tools.api_reference import public_objects

NONE = "–"
N = 6
SIZE = (N, N)
PICTURE = np.random.default_rng(0).integers(1, 256, (N, N, 1))
# These fractions put points between the cutoffs 0, 0.5 and 1, and avoid ties under `nearest`.
SHIFT = np.float32([1.75, -2.25])
ANGLE, SHEAR = 0.5, 0.35
SKEW = np.float32([[1.1, 0.2, 0.3], [-0.4, 0.8, 0.6]])

# Each converts a position from pixels, with centres at the integers.
UNITS = {
    "pixels": lambda p: p,
    "pixels, edges": lambda p: p + 0.5,
    "-1 to 1, edges": lambda p: (2 * p + 1) / N - 1,
    "-1 to 1, centres": lambda p: 2 * p / (N - 1) - 1,
    "0 to 1, edges": lambda p: (p + 0.5) / N,
    "0 to 1, centres": lambda p: p / (N - 1),
    "fraction of the size": lambda p: p / N,
}
KERNELS = {
    "nearest": lambda r: 1.0 * (r < 0.5),
    "linear": lambda r: np.maximum(1 - r, 0),
    "bspline3": lambda r: (np.maximum(2 - r, 0) ** 3 - 4 * np.maximum(1 - r, 0) ** 3) / 6,
}
# The modes of `np.pad`. With a linear kernel, renormalising equals repeating the edge.
PADDINGS = {
    "constant": "constant",
    "nearest": "edge",
    "renormalised": "edge",
    "cutoff": "edge",
    "reflect": "symmetric",
    "mirror": "reflect",
}


class Row(NamedTuple):
    order: str
    units: str
    sign: str
    kernel: str
    fill: str
    uint8_gives: str
    batch_axis: str
    follows: str


def read_rows():
    """Returns (name, row) for each name in the tables of conventions."""
    lines = (ROOT / "docs" / "conventions.md").read_text("utf-8").splitlines()
    table = [
        re.split(r" *\| *", line.replace("`", ""))[1:-1] for line in lines if line[:3] == "| `"
    ]
    table = [cells for cells in table if len(cells) == 1 + len(Row._fields)]
    return [(name, Row(*cells)) for names, *cells in table for name in names.split(", ")]


class Trial:
    """The arguments for one call, and the model of its result, as a row describes them."""

    def __init__(self, row, dtype=np.float32, has_batch=True):
        self.row, self.has_batch = row, has_batch
        self.sign = {"moves": -1, "clockwise": -1}.get(row.sign, 1)
        in_units = UNITS.get(row.units, UNITS["pixels"])
        self.step = in_units(1) - in_units(0)
        self.pixels = self.reordered(np.indices(SIZE, np.float32).transpose(1, 2, 0))
        self.image = self.batch(PICTURE.astype(dtype))
        self.points = self.batch(in_units(self.pixels + SHIFT))
        self.corners = self.points.reshape(-1, 2)[[0, -1]]
        self.shift = SHIFT * self.step
        self.flow = self.batch(np.tile(self.shift, (N, N, 1)))
        self.matrix = self.batch(np.float32(np.c_[np.eye(2), self.shift]))
        self.flat = self.batch(np.float32([1, 0, self.shift[0], 0, 1, self.shift[1], 0, 0]))
        # A field that varies, but too little to fold.
        self.field = np.float32(SHIFT + np.dstack([PICTURE, PICTURE[::-1]]) / 1000)
        self.ones = np.ones_like(self.image, np.float32)

    def batch(self, example):
        return np.asarray(example)[None] if self.has_batch else np.asarray(example)

    def reordered(self, vectors):
        """Converts between (y, x) and the row's order."""
        return np.asarray(vectors)[..., :: -1 if self.row.order == "xy" else 1]

    def weights(self, positions):
        """Returns each pixel's weight along one axis. A dash stands for `linear` or `constant`."""
        kernel = KERNELS[self.row.kernel.replace(NONE, "linear")]
        mode, _, cutoff = self.row.fill.replace(NONE, "constant").partition(" ")
        extended = np.pad(np.eye(N), [(N, N), (0, 0)], PADDINGS[mode])
        positions = positions[..., None]
        is_inside = abs(positions - (N - 1) / 2) <= (N - 1) / 2 + float(cutoff or "inf")
        return kernel(abs(positions - np.arange(-N, 2 * N))) @ extended * is_inside

    def sample(self, data, y, x):
        return np.einsum("hwy,hwx,yxc->hwc", self.weights(y), self.weights(x), data)

    def moved(self, data=PICTURE, by=SHIFT):
        """Moves `data` by vectors that have the row's order and sign."""
        points = self.reordered(self.pixels + self.sign * np.asarray(by))
        return self.sample(data, points[..., 0], points[..., 1])


def by_flat(t, transforms):
    return image.transform(t.image, transforms, "linear")


def by_deformable_layer(t):
    layer = layers.DeformableConv(1, 1, kernel_initializer="ones")
    layer.build(t.image.shape)
    layer.offset_bias.assign(t.shift[: t.image.ndim - 2])
    return layer(t.image)


def by_sparse_warp(t):
    source = np.float32([[[0, 0], [1, 4], [4, 2]]])
    return image.sparse_image_warp(t.image, source, source + t.shift)[0]


def by_scattered_spline(t):
    points = t.batch(t.pixels.reshape(-1, 2))
    return image.interpolate_spline(points, t.batch(t.image.reshape(-1, 1)), points, 2)


CALLS = {
    "resampler": lambda t: tfr.resampler(t.image, t.points),
    "splat": lambda t: tfr.splat(t.image, t.points, SIZE),
    "slopes": lambda t: tfr.slopes(t.image, t.points),
    "spline_filter": lambda t: tfr.spline_filter(t.image),
    "affine_transform": lambda t: tfr.affine_transform(t.image, t.matrix),
    "grid_sample": lambda t: tfr.grid_sample(t.image, t.points),
    "affine_grid": lambda t: tfr.affine_grid(t.matrix, SIZE),
    "spatial_transformer_sampler": lambda t: tfr.spatial_transformer_sampler(
        np.moveaxis(t.image, -1, -3), np.moveaxis(t.points, -1, -3)
    ),
    "resize": lambda t: tfr.resize(t.image, (2 * N, N)),
    "scale_and_translate": lambda t: tfr.scale_and_translate(t.image, SIZE, [1, 1], t.shift),
    "crop_and_resize": lambda t: tfr.crop_and_resize(t.image, t.corners.reshape(1, 4), [0], SIZE),
    "roi_align": lambda t: tfr.roi_align(
        t.image, t.corners.reshape(1, 4) + t.step * np.float32([-0.5, -0.5, 0.5, 0.5]), [0], SIZE
    ),
    "weighted_sum": lambda t: tfr.weighted_sum(
        t.image, t.points[..., None, None, :], t.ones[..., None]
    ),
    "correlate": lambda t: tfr.correlate(t.image, t.points[..., None, None, :], t.ones),
    "correlation_lookup": lambda t: tfr.correlation_lookup(t.image, t.points, t.ones, 0),
    "deformable_attention": lambda t: tfr.deformable_attention(
        [t.image], t.batch(t.points.reshape(-1, 1, 1, 1, 2)), t.batch(t.ones.reshape(-1, 1, 1, 1))
    ),
    "deformable_conv": lambda t: tfr.deformable_conv(t.image, t.flow, tf.ones((1, 1, 1, 1))),
    "image.resampler": lambda t: image.resampler(t.image, t.points),
    "image.dense_image_warp": lambda t: image.dense_image_warp(t.image, t.flow),
    "image.interpolate_bilinear": lambda t: image.interpolate_bilinear(
        t.image, t.batch(t.points.reshape(-1, 2))
    ),
    "image.sparse_image_warp": by_sparse_warp,
    "image.interpolate_spline": by_scattered_spline,
    "image.transform": lambda t: image.transform(t.image, t.flat),
    "image.rotate": lambda t: image.rotate(t.image, ANGLE),
    "image.translate": lambda t: image.translate(t.image, t.shift),
    "image.translate_xy": lambda t: image.translate_xy(t.image, t.shift, 0),
    "image.shear_x": lambda t: image.shear_x(t.image, SHEAR, 0),
    "image.shear_y": lambda t: image.shear_y(t.image, SHEAR, 0),
    "image.angles_to_projective_transforms": lambda t: by_flat(
        t, image.angles_to_projective_transforms(t.batch(ANGLE), N, N)
    ),
    "image.translations_to_projective_transforms": lambda t: by_flat(
        t, image.translations_to_projective_transforms(t.batch(t.shift))
    ),
    "image.compose_transforms": lambda t: by_flat(t, image.compose_transforms([t.flat])),
    "image.transform_ops.flat_transforms_to_matrices": lambda t: tfr.affine_transform(
        t.image, image.transform_ops.flat_transforms_to_matrices(t.flat)
    ),
    "image.transform_ops.matrices_to_flat_transforms": lambda t: by_flat(
        t,
        image.transform_ops.matrices_to_flat_transforms(
            t.batch(np.c_[np.eye(3, 2), [*t.shift, 1]])
        ),
    ),
    "fields.warp": lambda t: fields.warp(t.image, t.flow),
    "fields.warp_points": lambda t: fields.warp_points(t.points, t.batch(t.field)) - t.points,
    "fields.compose": lambda t: fields.compose(t.batch(t.field), t.flow) - t.flow,
    "fields.integrate": lambda t: fields.integrate(t.batch(2 * t.field), steps=1),
    "fields.invert": lambda t: fields.invert(t.batch(t.field)),
    "fields.from_matrix": lambda t: fields.from_matrix(t.batch(SKEW), SIZE),
    "fields.jacobian_determinant": lambda t: fields.jacobian_determinant(
        t.batch(t.pixels @ SKEW[:, :2].T - t.pixels)
    ),
    "fields.resize": lambda t: fields.resize(t.batch(t.field), (2 * N, N)),
    "fields.from_control_points": lambda t: fields.from_control_points(
        t.batch(t.field), (N - 2, N - 2), 1
    ),
    "layers.Resampler": lambda t: layers.Resampler()([t.image, t.points]),
    "layers.DenseImageWarp": lambda t: layers.DenseImageWarp()([t.image, t.flow]),
    "layers.SpatialTransformer": lambda t: layers.SpatialTransformer()([t.image, t.matrix]),
    "layers.DeformableConv": by_deformable_layer,
    # Of the 3 × 3 displacements, channel 5 is +1 along the fastest axis.
    "layers.CorrelationCost": lambda t: layers.CorrelationCost(1, 1, 1, 1, 1, "channels_last")(
        [np.ones_like(t.image), t.image]
    )[..., 5],
    "layers.RandomWarp": lambda t: layers.RandomWarp(translation=np.c_[t.shift, t.shift])(t.image),
    "Transform": lambda t: tfr.Transform(t.matrix, SIZE).apply(t.image),
}


def rotated(t):
    y, x = np.indices(SIZE) - (N - 1) / 2
    angle = t.sign * ANGLE * {"radians": 1}[t.row.units]
    source = (x + 1j * y) * np.exp(1j * angle) + (N - 1) / 2 * (1 + 1j)
    return t.sample(PICTURE, source.imag, source.real)


def doubled_in_height(t, data=PICTURE):
    y, x = np.indices((2 * N, N))
    return t.sample(data, y / 2 - 0.25, x)


def inverted(t):
    inverse = 0
    for _ in range(12):
        inverse = -t.moved(t.field, inverse)
    return inverse


def spline_coefficients(t):
    inverse = np.linalg.inv(t.weights(np.arange(N)))
    return inverse @ PICTURE[..., 0] @ inverse.T


# The models of the calls that do something other than move the picture by `SHIFT`.
MODELS = {
    "slopes": lambda t: np.dstack([t.moved(by=SHIFT + h) - t.moved() for h in np.eye(2) / 8]) * 8,
    "spline_filter": spline_coefficients,
    "affine_grid": lambda t: UNITS[t.row.units](t.pixels + t.sign * SHIFT),
    "resize": doubled_in_height,
    "image.interpolate_spline": lambda t: PICTURE,
    "image.rotate": rotated,
    "image.angles_to_projective_transforms": rotated,
    "image.shear_x": lambda t: t.moved(by=t.pixels[..., ::-1] * [0, SHEAR]),
    "image.shear_y": lambda t: t.moved(by=t.pixels[..., ::-1] * [SHEAR, 0]),
    "fields.warp_points": lambda t: t.moved(t.field),
    "fields.compose": lambda t: t.moved(t.field),
    "fields.integrate": lambda t: t.field + t.moved(t.field, t.field),
    "fields.invert": inverted,
    "fields.from_matrix": lambda t: t.sign * (t.pixels @ SKEW[:, :2].T + SKEW[:, 2] - t.pixels),
    "fields.jacobian_determinant": lambda t: np.full(
        SIZE, np.linalg.det(np.eye(2) + t.sign * (SKEW[:, :2] - np.eye(2)))
    ),
    "fields.resize": lambda t: doubled_in_height(t, t.field) * t.reordered([2, 1]),
    "fields.from_control_points": lambda t: t.moved(t.field, 0)[1:-1, 1:-1],
    "layers.CorrelationCost": lambda t: t.moved(by=[1, 0]),
}
ROWS = {name: row for name, row in read_rows() if set(row) != {NONE}}


def agrees(name, row, has_batch=True):
    """Whether a call gives the values that the row predicts."""
    trial = Trial(row, has_batch=has_batch)
    actual, expected = np.ravel(CALLS[name](trial)), np.ravel(MODELS.get(name, Trial.moved)(trial))
    return actual.size == expected.size and np.allclose(actual, expected, rtol=1e-4, atol=2e-3)


class ConventionsTest(Case):
    backend = BEST_BACKEND

    def test_every_public_name_has_one_row(self):
        self.assertCountEqual([name for name, _ in read_rows()], public_objects())
        self.assertCountEqual(ROWS, CALLS)

    def test_order_units_sign_kernel_and_fill(self):
        self.assertEqual([name for name, row in ROWS.items() if not agrees(name, row)], [])

    def test_rows_whose_models_assume_pixels_say_so(self):
        names = [name for name in MODELS if name.startswith(("fields.", "layers."))]
        self.assertEqual({ROWS[name].units for name in names}, {"pixels"})

    def test_dtype_for_uint8(self):
        for name, row in ROWS.items():
            call = functools.partial(CALLS[name], Trial(row, np.uint8))
            if row.uint8_gives == "an error":
                self.assertRaises(TypeError, call)
            elif row.uint8_gives != NONE:
                self.assertEqual(call().dtype.name, row.uint8_gives, name)

    def test_batch_axis(self):
        for name, row in ROWS.items():
            try:
                is_optional = agrees(name, row, has_batch=False)
            except BAD_ARGUMENT:
                is_optional = False
            self.assertEqual("optional" if is_optional else "required", row.batch_axis, name)

    def test_keypoints_count_from_centres_and_boxes_from_edges(self):
        moved = tfr.Transform.resizing((4, 4), (4, 8)).apply(
            {"keypoints": [[1.0, 1.0]], "bounding_boxes": [[1.0, 1.0, 2.0, 2.0]]},
            bounding_box_format="xyxy",
        )
        self.close(moved["keypoints"], [[2.5, 1]], 1e-5)
        self.close(moved["bounding_boxes"], [[2, 1, 4, 2]], 1e-5)
