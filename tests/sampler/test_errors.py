"""Bad arguments get an error that names the cause."""

import numpy as np
import tensorflow as tf

import tf_resampler
from tests.helpers.support import BAD_ARGUMENT, Case, gradients
from tf_resampler import image, resampler, splat
from tf_resampler._native import loader

IMAGE, WARP = np.zeros((2, 4, 5, 3), np.float32), np.zeros((2, 6, 2), np.float32)
BAD_SHAPES = [
    ((4, 5), (4, 6, 2), r"data must be \[B, W, C\]"),
    ((1, 2, 2, 2, 2, 1), (1, 6, 3), r"data must be \[B, W, C\]|R is the number"),
    ((2, 4, 5, 3), (2, 6, 3), "R is the number"),
    ((2, 4, 5, 3), (2,), r"warp must be \[B, ..., R\]"),
    ((2, 4, 5, 3), (3, 6, 2), "batch must be warp's, or 1"),
]


class ErrorsTest(Case):
    def test_shapes_fail_eagerly_and_at_trace_time_with_both_shapes(self):
        for data, warp, cause in BAD_SHAPES:
            shapes = ".*".join(", ?".join(map(str, shape)) for shape in (data, warp))
            with self.assertRaisesRegex(BAD_ARGUMENT, f"({cause}).*{shapes}"):
                resampler(tf.zeros(data), tf.zeros(warp))
            with self.assertRaisesRegex(ValueError, cause):
                tf.function(resampler).get_concrete_function(
                    tf.TensorSpec(data), tf.TensorSpec(warp)
                )

    def test_shapes_unknown_at_trace_time_fail_when_run(self):
        dynamic = tf.function(
            resampler, input_signature=[tf.TensorSpec([None] * 4), tf.TensorSpec([None] * 3)]
        )
        for warp, cause in (((2, 6, 3), "R is the number"), ((3, 6, 2), "batch must be")):
            with self.assertRaisesRegex(tf.errors.InvalidArgumentError, cause):
                dynamic(IMAGE, tf.zeros(warp))

    def test_options(self):
        for options, cause in (
            ({"interpolation": "sinc"}, "interpolation must be one of .*'quintic'.*got 'sinc'"),
            ({"interpolation": ["linear"]}, "interpolation must be one of"),
            ({"fill_mode": "zeros"}, "fill_mode must be one of .*'mirror'"),
            ({"gradient": None}, "gradient must be one of"),
            ({"smoothing": 1}, "smoothing needs gradient='smooth'"),
            ({"smoothing": 8.5, "gradient": "smooth"}, "from 0 to 8"),
            ({"smoothing": float("nan"), "gradient": "smooth"}, "from 0 to 8"),
            ({"fill_value": [[1, 2, 3]]}, "fill_value must have shape"),
        ):
            with self.assertRaisesRegex(ValueError, cause):
                resampler(IMAGE, WARP, **options)
        with (
            self.assertRaisesRegex(ValueError, "backend must be one of"),
            tf_resampler.backend("fast"),
        ):
            pass

    def test_names_ignore_case(self):
        data, warp = self.noise(1, 6, 1), self.noise(1, 9, 1)
        loud = resampler(
            data, warp, interpolation="BernsteinQuintic", fill_mode="WRAP", gradient="Right"
        )
        self.assertAllEqual(loud, resampler(data, warp, interpolation="quintic", fill_mode="wrap"))

    def test_kernel_passed_as_the_name(self):
        with self.assertRaisesRegex(ValueError, "interpolation='bernsteinquintic'"):
            resampler(IMAGE, WARP, "bernsteinquintic")

    def test_dtypes(self):
        for call, cause in (
            (lambda: resampler([["a"]], WARP), "data must hold .* not string"),
            (lambda: resampler(IMAGE, WARP * 1j), "warp must hold real numbers"),
            (lambda: resampler(IMAGE, WARP, fill_value=1j), "fill_value is complex"),
            (lambda: splat(WARP.astype(int), WARP, (3, 3)), "values must hold floats"),
        ):
            with self.assertRaisesRegex(TypeError, cause):
                call()
        with self.assertRaisesRegex(ValueError, "cannot be NaN"):
            resampler(IMAGE.astype(np.uint8), WARP, fill_value=float("nan"))

    def test_front_ends(self):
        box = [[0, 0, 1, 1.0]]
        for call, cause in (
            (lambda: resampler(IMAGE[:, :0], WARP, fill_mode="wrap"), "empty spatial axis"),
            (lambda: splat(WARP[:, :5], WARP, (3, 3)), "values must have"),
            (lambda: splat(WARP, WARP, (3, 3, 3)), "size must list 2 sizes"),
            (lambda: splat(WARP, WARP, (3, -1)), "size must be at least 0"),
            (lambda: splat(WARP, WARP, (3, 2.5)), "size must hold integers"),
            (
                lambda: image.dense_image_warp(IMAGE, tf.zeros((2, 5, 4, 2))),
                "flow must have image's spatial shape",
            ),
            (lambda: image.interpolate_bilinear(IMAGE, WARP, "yx"), "indexing must be one of"),
            (lambda: image.transform(IMAGE, [1.0] * 9), r"transforms must have shape \[8\]"),
            (lambda: image.rotate(IMAGE, [1.0, 2, 3]), "one transform, or one per image"),
            (lambda: image.translate(IMAGE[None], [1.0, 2]), r"images must be \[H, W\]"),
            (
                lambda: tf_resampler.grid_sample(IMAGE, WARP, padding_mode="circular"),
                "padding_mode must be one of",
            ),
            (lambda: tf_resampler.grid_sample(IMAGE, WARP, "area"), "mode must be one of"),
            (
                lambda: tf_resampler.grid_sample(IMAGE, WARP, data_format="NCHW"),
                "data_format must be one of",
            ),
            (
                lambda: tf_resampler.affine_grid(tf.zeros((1, 2, 3)), (1, 3, 4, 5)),
                "size must list 2 sizes",
            ),
            (
                lambda: tf_resampler.affine_grid(tf.zeros((1, 2, 2)), (4, 5)),
                r"theta must have shape \[B, 2, 3\]",
            ),
            (
                lambda: tf_resampler.spatial_transformer_sampler(IMAGE, IMAGE),
                r"grid must have shape \[B, 2, h, w\]",
            ),
            (
                lambda: tf_resampler.crop_and_resize(IMAGE, box, [2], (2, 2)),
                "box_indices must be at least 0 and less",
            ),
            (
                lambda: tf_resampler.crop_and_resize(IMAGE, box, [-1], (2, 2)),
                "box_indices must be at least 0 and less",
            ),
            (lambda: tf_resampler.crop_and_resize(IMAGE, box, [0, 1], (2, 2)), "one entry per box"),
            (
                lambda: tf_resampler.crop_and_resize(IMAGE, box, [0], (0, 2)),
                "crop_size must be at least 1",
            ),
            (lambda: tf_resampler.resize(IMAGE, (2, 2), "sinc"), "method must be one of"),
            (lambda: tf_resampler.resize(IMAGE, 2), "size must list"),
            (lambda: tf_resampler.resize(IMAGE[:, :0], (2, 2)), "empty axis cannot be resized"),
            (
                lambda: tf_resampler.scale_and_translate(IMAGE, (2, 2), [1, 0], [0, 0]),
                "scale must be finite and not zero",
            ),
            (
                lambda: tf_resampler.scale_and_translate(IMAGE, (2, 2), [1], [0, 0]),
                r"scale must have shape \[2\]",
            ),
        ):
            with self.assertRaisesRegex(BAD_ARGUMENT, cause):
                call()

    def test_values_unknown_at_trace_time_fail_when_run(self):
        crop = tf.function(
            lambda i: tf_resampler.crop_and_resize(IMAGE, [[0, 0, 1, 1.0]], i, (2, 2))
        )
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "box_indices must|image index"):
            crop(tf.constant([2]))
        scale = tf.function(lambda s: tf_resampler.scale_and_translate(IMAGE, (2, 2), s, [0, 0]))
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "not zero"):
            scale(tf.zeros(2))


class PortableErrorsTest(ErrorsTest):
    backend = "portable"


class RawOpErrorsTest(Case):
    def test_raw_ops_check_as_much_as_python(self):
        ops, upstream = loader.require().ops, np.zeros((2, 6, 3), np.float32)
        for call, cause in (
            (lambda: ops.resampler_v2_grad(IMAGE, WARP[:1], upstream[:1], [], []), "batch must be"),
            (
                lambda: ops.resampler_v2_grad(IMAGE, WARP, upstream[:1], [], []),
                r"grad_output must have shape \[2,6,3\]",
            ),
            (lambda: ops.resampler_v2(IMAGE, WARP, [[1.0]], []), "fill_value must have shape"),
            (lambda: ops.resampler_v2(IMAGE, WARP, [1.0, 2.0], []), "at most one tensor"),
            (lambda: ops.resampler_v2(IMAGE, WARP, [], [[0]]), "image_index must have shape"),
            (
                lambda: ops.resampler_v2(IMAGE, WARP, [], [], order=[1]),
                "one entry per spatial axis",
            ),
            (lambda: ops.resampler_v2(IMAGE, WARP, [], [], order=[0, -1]), "cannot be negative"),
            (
                lambda: ops.resampler_v2(IMAGE, WARP, [], [], order=[0, 99], gradient="smooth"),
                "limited to 14",
            ),
            (
                lambda: ops.resampler_v2(IMAGE, WARP, [], [], smoothing=9, gradient="smooth"),
                "between 0 and 8",
            ),
            (lambda: ops.resampler_v2(IMAGE, WARP, [], [], smoothing=1), "needs gradient='smooth'"),
            (lambda: ops.resampler_v2(IMAGE, WARP, [], [], interpolation="sinc"), "sinc"),
            (
                lambda: ops.resampler_v2(tf.zeros((1, 2**30 + 1, 0)), WARP[..., :1], [], []),
                "limited to 2\\^30",
            ),
            (lambda: ops.resampler_v2_splat(upstream, WARP, tf.zeros((2, 0)), []), "layout"),
            (lambda: ops.resampler_v2_axis(IMAGE, [0], [0], [1.0], axis=-5), "one of data's"),
            (lambda: ops.resampler_v2_axis(IMAGE, [0], [0], [1.0], axis=1), "from the end"),
            (lambda: ops.resampler_v2_axis(IMAGE, [[0]], [0], [1.0]), "row_starts must be"),
            (
                lambda: ops.resampler_v2_axis(WARP, [0, 1], [0], [1.0, 2.0]),
                "weights must have shape",
            ),
        ):
            with self.assertRaisesRegex(tf.errors.InvalidArgumentError, cause, msg=cause):
                call()

    def test_fourth_derivative_of_lanczos_is_an_error(self):
        def function(warp):
            return resampler(IMAGE, warp, interpolation="lanczos3")

        for _ in range(4):
            function = lambda warp, f=function: gradients(f, warp)[1]  # noqa: E731
        with self.assertRaisesRegex(
            tf.errors.InvalidArgumentError, "lanczos3 has at most 3 derivatives"
        ):
            function(WARP)
