"""Numbers in every wrapper, TensorFlow 1's sessions, numeric checks and small stacks."""

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.every_function import CALLS, IMAGE, with_gradients
from tests.helpers.sampling import sampled, sampled_when_portable
from tests.helpers.support import (
    BACKENDS,
    BAD_ARGUMENT,
    BEST_BACKEND,
    Case,
    needs_kernels,
    run_python,
)
from tf_resampler import image

_SESSION = """
    import sys
    import numpy as np, pytest, tensorflow as tf
    tf.compat.v1.disable_v2_behavior()
    import tf_resampler as tfr
    from tests.helpers.every_function import CALLS, IMAGE
    from tests.helpers.support import BACKENDS

    placeholder = tf.compat.v1.placeholder
    found = {}
    for backend in BACKENDS:
        for name in sys.argv[2:]:
            function, other = CALLS[name]
            with tfr.backend(backend), tf.Graph().as_default(), tf.compat.v1.Session() as session:
                shapes = [None, *IMAGE.shape[1:]], other.shape
                inputs = [placeholder(tf.float32, shape) for shape in shapes]
                result = function(*inputs)
                fetches = [result, *map(tf.convert_to_tensor, tf.gradients(result**2, inputs))]
                for k, value in enumerate(session.run(fetches, dict(zip(inputs, (IMAGE, other))))):
                    found[f"{backend} {name} {k}"] = value
        for call, value, cause in (
            (lambda s: tfr.scale_and_translate(IMAGE, (2, 2), s, [0, 0]), [0.0, 1.0], "not zero"),
            (lambda i: tfr.crop_and_resize(IMAGE, [[0, 0, 1, 1]], i, (2, 2)), [2], "box_ind|index"),
            (lambda k: tfr.image.rotate(np.int32(IMAGE), 1, fill_value=k), np.nan, "cannot be NaN"),
            (lambda n: tfr.affine_transform(IMAGE, np.eye(3), [n, 0]), 2**32 + 3, "at most"),
        ):
            with tfr.backend(backend), tf.Graph().as_default(), tf.compat.v1.Session() as session:
                fed = placeholder(tf.constant(value).dtype, np.shape(value))
                with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
                    session.run(call(fed), {fed: value})
    np.savez(sys.argv[1], **found)
"""

_SMALL_STACK = """
    import threading
    import numpy as np, tensorflow as tf
    from tests.helpers.every_function import CALLS, IMAGE, with_gradients

    def work():
        for dtype in (np.float16, np.float32, np.float64):
            for function, other in CALLS.values():
                other = other.astype(np.result_type(dtype, np.float32))
                image = tf.constant(IMAGE[..., :3].astype(dtype))
                with_gradients(function)(image, tf.constant(other))
        print("done")

    threading.stack_size(128 << 10)
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
"""


def wrappings(values):
    """Two numbers, in each way that a user may hold them."""
    first, second = values
    yield np.array(values)
    yield tf.constant(values)
    yield tf.Variable(values)
    yield [np.array(first), np.array(second)]
    yield [np.int64(first), second]
    yield [tf.constant(int(first)), second]
    yield (tf.Variable(int(first), dtype=tf.int64), np.array(second))


class ArgumentsTest(Case):
    @sampled_when_portable
    def test_numbers_in_any_wrapper(self):
        warp = CALLS["splat"][1]
        cases = (
            (lambda v: image.translate(IMAGE, v, "bilinear"), [1.0, 0.5]),
            (lambda v: image.rotate(IMAGE, v, "bilinear"), [1.0, 0.5]),
            (lambda v: image.rotate(IMAGE[..., :2], 1, fill_value=v), [1.0, 0.5]),
            (lambda v: tfr.resampler(IMAGE[:1], [[v]]), [1.0, 0.5]),
            (lambda v: tfr.scale_and_translate(IMAGE, (3, 3), v, v), [1.0, 0.5]),
            (lambda v: tfr.resize(IMAGE, v), [3, 4]),
            (lambda v: tfr.splat(IMAGE, warp, v), [3, 4]),
            (lambda v: tfr.affine_grid(np.eye(2, 3)[None], v), [3, 4]),
            (lambda v: tfr.affine_transform(IMAGE, np.eye(3), v), [3, 4]),
            (lambda v: image.transform(IMAGE, [1, 0, 0, 0, 1, 0, 0, 0], output_shape=v), [3, 4]),
            (lambda v: tfr.crop_and_resize(IMAGE, [[0, 0, 1, 1]], [0], v), [3, 4]),
            (lambda v: tfr.crop_and_resize(IMAGE, [[0, 0, 1, 1]] * 2, v, (2, 2)), [1, 0]),
        )
        for call, values in self.thinned(cases, 3):
            expected = call(values)
            for wrapped in wrappings(values):
                self.close(call(wrapped), expected, 2e-6, wrapped)
            mixed = tf.function(lambda x, c=call, v=values: c([x, v[1]]), autograph=False)
            self.close(mixed(tf.constant(int(values[0]), tf.int64)), expected, 2e-6)

    def test_a_variable_in_a_list_gets_its_gradient(self):
        dx = tf.Variable(0.25)
        with tf.GradientTape(persistent=True) as tape:
            listed = image.translate(IMAGE, [dx, 1], "bilinear")
            stacked = image.translate(IMAGE, tf.stack([dx, 1.0]), "bilinear")
        self.assertAllEqual(tape.gradient(listed, dx), tape.gradient(stacked, dx))

    def test_a_tape_keeps_the_values_that_an_array_had(self):
        # TensorFlow can share the memory of an array that is aligned to 64 bytes.
        memory = np.empty(IMAGE.size + 16, np.float32)
        array = memory[-memory.ctypes.data % 64 // 4 :][: IMAGE.size].reshape(IMAGE.shape)
        array[...], warp = IMAGE, tf.constant(CALLS["resampler"][1])
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(warp)
            samples = tfr.resampler(array, warp)
        expected = tape.gradient(samples, warp)
        array[...] = 0
        self.assertAllEqual(tape.gradient(samples, warp), expected)

    def test_a_repeated_fill_value_follows_the_dtype(self):
        for dtype, expected in ((np.float32, 300.5), (np.uint8, 255), (np.int16, 300)) * 2:
            for fill in (300.5, [300.5]):
                data = np.zeros((1, 2, 1), dtype)
                self.assertAllEqual(
                    tfr.resampler(data, [[[-5.0]]], fill_value=fill), [[[expected]]]
                )

    def test_numbers_that_do_not_fit(self):
        labels, warp = np.int32(IMAGE), CALLS["splat"][1]
        for call, value, cause in (
            (lambda n: tfr.splat(IMAGE[..., :0], warp, [n, 1]), 2**32 + 3, r"at most 2\^30"),
            (
                lambda n: image.transform(IMAGE, [1] * 8, output_shape=[n, 0]),
                2**32 + 3,
                r"at most 2\^30",
            ),
            (
                lambda n: tfr.crop_and_resize(IMAGE, [[0, 0, 1, 1]], [n], (2, 2)),
                2**32,
                "box_indices|image index",
            ),
            (lambda k: tfr.resampler(labels, warp, fill_value=k), np.nan, "cannot be NaN"),
        ):
            for run, given in (
                (call, value),
                (call, tf.constant(value)),
                (tf.function(call), tf.constant(value)),
            ):
                with self.assertRaisesRegex(BAD_ARGUMENT, cause):
                    run(given)

    @sampled
    def test_numeric_checks_raise_no_false_alarm(self):
        tf.debugging.enable_check_numerics()
        self.addCleanup(tf.debugging.disable_check_numerics)
        for function, other in self.thinned(CALLS.values(), 13):
            traced = tf.function(with_gradients(function), autograph=False)
            self.assertLen(traced(tf.constant(IMAGE), tf.constant(other)), 3)

    def test_errors_use_the_callers_words(self):
        picture, flow = IMAGE[0], CALLS["dense_image_warp"][1]
        for call, cause in (
            (lambda: tfr.resize(picture[..., 0], (3, 3)), "channel axis"),
            (
                lambda: image.dense_image_warp(picture, flow[0]),
                "batch axis .* of image missing.*and flow",
            ),
            (lambda: tfr.grid_sample(picture, flow), "batch axis .* of input missing.*and grid"),
            (lambda: tfr.grid_sample(IMAGE, flow[:1]), "input's batch must be grid's"),
            (
                lambda: image.interpolate_bilinear(IMAGE, tf.zeros((3, 1, 2))),
                "grid's batch must be query_points",
            ),
            (lambda: image.rotate(IMAGE, "right"), "angles must hold real numbers"),
        ):
            with self.assertRaisesRegex((ValueError, TypeError), cause):
                call()

    def test_the_rule_never_changes_values(self):
        row = np.float32([1, 2, 3, 4]).reshape(1, 1, 4, 1)
        x = np.arange(-4, 4, 0.25, np.float32)
        grid = np.stack([x, 0 * x], -1)[None, None]
        for call in (
            lambda **rule: tfr.grid_sample(row, grid, "nearest", "reflection", **rule),
            lambda **rule: image.translate(row, [6.5, 0], "nearest", "reflect", **rule),
        ):
            self.assertAllEqual(call(gradient="smooth"), call())


class PortableArgumentsTest(ArgumentsTest):
    backend = "portable"


class OtherProcessesTest(Case):
    backend = BEST_BACKEND

    @sampled
    def test_every_function_runs_in_a_session_and_keeps_its_checks(self):
        path = f"{self.get_temp_dir()}/session.npz"
        calls = dict(self.thinned(CALLS.items(), 13))
        run_python(_SESSION, path, *calls)
        found = np.load(path)
        for name, (function, other) in calls.items():
            expected = with_gradients(function)(tf.constant(IMAGE), tf.constant(other))
            for backend in BACKENDS:
                for k, wanted in enumerate(expected):
                    self.close(found[f"{backend} {name} {k}"], wanted, 1e-5, (backend, name))

    @needs_kernels
    def test_a_thread_with_a_small_stack(self):
        self.assertEqual(run_python(_SMALL_STACK, TF_RESAMPLER_BACKEND="native").strip(), "done")
