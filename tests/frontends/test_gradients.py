"""Every public function's gradient to every float argument, against its own central differences."""

import inspect
import itertools

import numpy as np
import tensorflow as tf

from tests.helpers import reference
from tests.helpers.sampling import sampled
from tests.helpers.support import Case
from tools.api_reference import parameters, public_objects

_random = np.random.default_rng(5)


def noise(*shape, scale=1.0, mean=0.0):
    return np.asarray(mean + scale * _random.standard_normal(shape))


PHOTO, FILL = noise(2, 7, 8, 2), noise(2)
WARP = 1.7 * reference.pixel_grid(4, 5, dtype=float) + noise(2, 4, 5, 2, scale=0.3)
GRID, FLOW = WARP / 4 - 1, noise(2, 7, 8, 2, scale=0.8)
THETA = noise(2, 2, 3, scale=0.1) + np.eye(2, 3)
HOMOGRAPHY = noise(2, 3, 3, scale=0.02) + np.diag([1.6, 1.3, 1])
FLAT = HOMOGRAPHY.reshape(2, 9)[:, :8]
POINTS = noise(2, 5, 2, scale=1.5, mean=3.5)
SAMPLED = {"data": PHOTO, "warp": WARP, "fill_value": FILL}
GROUPED = SAMPLED | {"warp": WARP.reshape(2, 2, 2, 5, 2)}

# Each function's arguments. Those that are float arrays are differentiated.
CASES = {
    "affine_grid": {"theta": THETA, "size": (3, 4)},
    "affine_transform": {"data": PHOTO, "matrix": HOMOGRAPHY, "size": (4, 5), "fill_value": FILL},
    "crop_and_resize": {
        "image": PHOTO,
        "boxes": np.float64([[0.13, 0.07, 0.88, 1.21], [0.9, 0.83, 0.21, 0.02]]),
        "box_indices": [1, 0],
        "crop_size": (3, 4),
        "extrapolation_value": FILL,
    },
    "grid_sample": {"input": PHOTO, "grid": GRID, "fill_value": FILL},
    "resampler": SAMPLED,
    "resize": {"data": PHOTO, "size": (3, 11)},
    "scale_and_translate": {
        "data": PHOTO,
        "size": (4, 9),
        "scale": np.float64([-0.57, 1.21]),
        "translation": np.float64([4.1, -0.33]),
        "fill_value": FILL,
    },
    "slopes": SAMPLED,
    "spatial_transformer_sampler": {
        "x": np.moveaxis(PHOTO, -1, 1),
        "grid": np.moveaxis(GRID, -1, 1),
        "fill_value": FILL,
    },
    "splat": {"values": noise(2, 4, 5, 2), "warp": WARP, "size": (6, 7)},
    "spline_filter": {"data": PHOTO},
    "image.angles_to_projective_transforms": {
        "angles": noise(2),
        "image_height": noise(2, mean=9),
        "image_width": noise(2, mean=9),
    },
    "image.compose_transforms": {"transforms": np.stack([FLAT, FLAT[::-1]])},
    "image.dense_image_warp": {"image": PHOTO, "flow": FLOW, "fill_value": FILL},
    "image.interpolate_bilinear": {"grid": PHOTO, "query_points": POINTS, "fill_value": FILL},
    "image.interpolate_spline": {
        "train_points": POINTS,
        "train_values": noise(2, 5, 3),
        "query_points": noise(2, 4, 2, mean=3),
        "order": 2,
        "regularization_weight": np.array(0.1),
    },
    "image.resampler": SAMPLED,
    "image.rotate": {"images": PHOTO, "angles": noise(2), "fill_value": FILL},
    "image.shear_x": {"image": PHOTO, "level": noise(2, scale=0.6), "replace": FILL},
    "image.shear_y": {"image": PHOTO, "level": noise(2, scale=0.6), "replace": FILL},
    "image.sparse_image_warp": {
        "image": PHOTO,
        "source_control_point_locations": POINTS + noise(2, 5, 2, scale=0.4),
        "dest_control_point_locations": POINTS,
        "regularization_weight": np.array(0.1),
        "fill_value": FILL,
    },
    "image.transform": {"images": PHOTO, "transforms": FLAT, "fill_value": FILL},
    "image.translate": {"images": PHOTO, "translations": noise(2, 2), "fill_value": FILL},
    "image.translate_xy": {"image": PHOTO, "translate_to": noise(2, 2), "replace": FILL},
    "image.translations_to_projective_transforms": {"translations": noise(2, 2)},
    "image.transform_ops.flat_transforms_to_matrices": {"transforms": FLAT},
    "image.transform_ops.matrices_to_flat_transforms": {"transform_matrices": HOMOGRAPHY},
    "fields.compose": {"u": FLOW, "v": FLOW[::-1]},
    "fields.from_control_points": {
        "points": noise(2, 6, 6, 2),
        "size": (7, 8),
        "spacing": np.float64([2.7, 3.1]),
    },
    "fields.from_matrix": {"matrix": HOMOGRAPHY, "size": (4, 5)},
    "fields.invert": {"u": 0.15 * FLOW, "tolerance": 1e-14},
    "fields.warp_points": {"points": POINTS, "u": FLOW},
    "fields.integrate": {"velocity": FLOW, "steps": 2},
    "fields.jacobian_determinant": {"u": FLOW},
    "fields.resize": {"u": FLOW, "size": (5, 11)},
    "fields.warp": {"data": PHOTO, "u": FLOW, "fill_value": FILL},
    "weighted_sum": GROUPED | {"weights": noise(2, 2, 2, 5)},
    "correlate": GROUPED | {"queries": noise(2, 2, 2)},
    "correlation_lookup": SAMPLED | {"queries": noise(2, 4, 5, 2), "radius": 1},
    "deformable_attention": {
        "levels": [PHOTO, PHOTO[:, ::2]],
        "points": noise(2, 3, 2, 2, 3, 2, scale=0.3, mean=0.5),
        "weights": noise(2, 3, 2, 2, 3),
        "fill_value": FILL,
    },
    "deformable_conv": {
        "data": PHOTO,
        "offsets": noise(2, 4, 5, 8),
        "filters": noise(2, 1, 2, 3),
        "mask": noise(2, 4, 5, 4),
        "strides": 2,
        "padding": 1,
        "dilations": (2, 3),
        "fill_value": FILL,
    },
    "roi_align": {
        "data": PHOTO,
        "boxes": np.float64([[0.13, 1.07, 6.88, 9.21], [-2.9, 0.83, 3.21, 1.32]]),
        "box_indices": [1, 0],
        "size": (2, 3),
        "scale": np.array(0.9),
        "levels": [0, 0],
    },
    "layers.DenseImageWarp": {"image": PHOTO, "flow": FLOW},
    "layers.Resampler": {"data": PHOTO, "warp": WARP},
    "layers.SpatialTransformer": {"image": PHOTO, "theta": 1.4 * THETA},
}
PUBLIC = public_objects()
# The arguments that may be complex, except where a function means coordinates by that name.
COMPLEX = {"data", "image", "images", "input", "x", "grid", "values", "levels"}
COMPLEX |= {"fill_value", "extrapolation_value", "replace", "weights", "queries", "filters"}
REAL_ONLY = {"grid_sample": {"grid"}, "spatial_transformer_sampler": {"grid"}}
REAL_ONLY |= {"roi_align": {"levels"}}
NOT_NUMERICAL = {"backend", "register_addons_ops", "register_onnx_ops"}
RANDOM = {"layers.RandomWarp", "Transform"}  # see test_random_warp.py and test_transform.py
BY_THEMSELVES = {"layers.CorrelationCost", "layers.DeformableConv"}  # see both test_sums.py

KERNELS = ["linear", "cubic", "nearest", "bspline2", "lanczos3", "spline3"]
# The values to try, wherever a function has the keyword.
OPTIONS = {
    "interpolation": KERNELS,
    "mode": KERNELS,
    "method": KERNELS,
    "fill_mode": reference.FILL_MODES,
    "padding_mode": ["zeros", "border", "reflection", "wrap"],
    "gradient": ["symmetric", "right"],  # `smooth` is no derivative of the values, by design
    "indexing": ["xy", "ij"],
    "antialias": [False, True],
    "shared_warp": [False, True],
    "align_corners": [False, True],
    "cutoff": [None, 0.3],
    "skip_nan": [False, False, True],
    "min_valid": [0.2],
    "clip_behind": [False, True],
    "centred": [False, True],
    "preserve_aspect_ratio": [False, True],
    "expand": [False, True],
    "aligned": [True, False],
    "sampling_ratio": [0, 2],
    "degree": [3, 2, 4, 5],
    "num_boundary_points": [0, 1],
    "interpolation_order": [2, 3],
}
# Keywords that change no derivative, or only a layout.
OTHERS = {"name", "smoothing", "data_format", "size", "output_shape", "kwargs", "fill_value"}
OTHERS |= {"rank", "dtype"}  # The second has its own tests, in test_result_dtypes.py.
KEYWORDS = {name: {p[0] for p in listed} for name, listed in parameters().items()}
REFUSED = {
    "fields.invert": {"interpolation": ["nearest"]},  # a staircase has no inverse
    "scale_and_translate": {"method": ["spline3", "nearest"]},
    "spline_filter": {"fill_mode": ["constant", "nearest"]},
}


def settings_of(name):
    """Each value of each option, and each again under `antialias`, in few calls."""
    keywords, refused = KEYWORDS[name], REFUSED.get(name, {})
    values = {
        key: [value for value in listed if value not in refused.get(key, ())]
        for key, listed in OPTIONS.items()
        if key in keywords
    }
    stretches = [{"antialias": value} for value in values.pop("antialias", ())] or [{}]
    for k, stretch in itertools.product(
        range(max(map(len, values.values()), default=1)), stretches
    ):
        setting = {key: listed[k % len(listed)] for key, listed in values.items()} | stretch
        if setting.get("skip_nan") and "spline3" in setting.values():
            setting["skip_nan"] = False
        if not setting.get("skip_nan"):
            setting.pop("min_valid", None)
        if not (setting.get("antialias") and "spline3" in setting.values()):
            yield setting


def complex_keys(name):
    return COMPLEX.intersection(CASES[name]) - REAL_ONLY.get(name, set())


def with_skip_nan(settings):
    return [setting for setting in settings if setting.get("skip_nan")]


def is_differentiated(argument):
    return all(isinstance(x, np.ndarray) for x in tf.nest.flatten(argument))


def real_dot(a, b):
    """The dot product of the real parts and the imaginary parts, as TensorFlow's gradients use."""
    return np.vdot(tf.convert_to_tensor(a), b).real


class GradientsTest(Case):
    def test_every_function_and_option_is_covered(self):
        self.assertEqual(PUBLIC.keys() - NOT_NUMERICAL - RANDOM - BY_THEMSELVES, CASES.keys())
        for name, arguments in CASES.items():
            self.assertEqual(
                KEYWORDS[name] - arguments.keys() - OPTIONS.keys() - OTHERS, set(), name
            )

    @sampled
    def test_gradients_equal_central_differences(self):
        for name, arguments in CASES.items():
            for setting in self.real_settings(name):
                self.check(name, arguments, setting)

    @sampled
    def test_complex_gradients_equal_central_differences(self):
        for name, arguments in CASES.items():
            if chosen := {key: arguments[key] for key in complex_keys(name)}:
                turned = arguments | tf.nest.map_structure(self.with_phases, chosen)
                for setting in self.complex_settings(list(settings_of(name))):
                    self.check(name, turned, setting)

    def real_settings(self, name):
        return settings_of(name)

    def complex_settings(self, settings):
        return settings if self.in_full else [*settings[:1], *with_skip_nan(settings)[:1]]

    def with_phases(self, values):
        return np.asarray(values * np.exp(1j * self.noise(*values.shape, dtype=float)))

    def like(self, values):
        """Random numbers of this shape, which are complex if `values` is."""
        real, imaginary = self.noise(2, *values.shape, dtype=float)
        return tf.constant(real + 1j * imaginary if values.dtype.is_complex else real)

    def check(self, name, arguments, setting):
        function = PUBLIC[name]
        if inspect.isclass(function):
            layer = function(dtype="float64", **setting)
        floats = {k: v for k, v in arguments.items() if is_differentiated(v)}

        def call(values):
            if inspect.isclass(function):
                return layer([values[key] for key in floats])
            results = tf.nest.flatten(function(**(arguments | setting | values)))
            flat = [tf.cast(tf.reshape(x, [-1]), results[0].dtype) for x in results]
            return tf.concat(flat, 0)

        if setting.get("skip_nan") and (first := next(iter(floats))) in complex_keys(name):
            floats[first] = floats[first].copy()
            floats[first].flat[37] = np.nan
        tensors = tf.nest.map_structure(tf.constant, floats)
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            result = call(tensors)
        is_known = ~np.isnan(result) if setting.get("skip_nan") else True
        upstream = tf.where(is_known, self.like(result), 0)
        found = tape.gradient(result, tensors, upstream)
        # A sample of the tests moves all arguments at once, where a wrong gradient still shows.
        for keys in [[key] for key in floats] if self.in_full else [list(floats)]:
            start, gradients = ({key: nest[key] for key in keys} for nest in (tensors, found))
            moves = tf.nest.map_structure(self.like, start)
            below, above = (
                call(tensors | tf.nest.map_structure(lambda x, m, h=h: x + h * m, start, moves))
                for h in (-1e-7, 1e-7)
            )
            slope = sum(map(real_dot, tf.nest.flatten(gradients), tf.nest.flatten(moves)))
            expected = real_dot(upstream, np.where(is_known, above - below, 0)) / 2e-7
            self.assertTrue(np.isfinite(expected))
            self.close(slope, expected, 2e-6, f"{name} {setting} to {keys}")


class PortableGradientsTest(GradientsTest):
    """Eager gathers are slow, so this takes few settings."""

    backend = "portable"

    def real_settings(self, name):
        """The plain and the antialiased default, and one more. A sample takes only the first, and
        only if the complex test does not."""
        settings = list(settings_of(name))
        if not self.in_full:
            return [] if complex_keys(name) else settings[:1]
        return [*settings[:2], *self.random.permutation(settings[2:])[:1]]

    def complex_settings(self, settings):
        return [*settings[:2], *with_skip_nan(settings)[:1]] if self.in_full else settings[:1]
