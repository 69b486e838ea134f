"""The same bits for any number of threads, and small gradients beside large ones."""

import numpy as np

import tf_resampler
from tests.helpers.support import Case, run_python

_PROGRAM = """
    import hashlib, sys
    import numpy as np, tensorflow as tf
    tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
    tf.config.experimental.enable_op_determinism()
    import tf_resampler
    from tests.helpers import reference
    from tests.helpers.support import gradients

    random = np.random.default_rng(0)
    def show(results):
        print(hashlib.sha256(b"".join(x.numpy().tobytes() for x in results)).hexdigest())

    for dtype in (np.float16, np.float32, np.float64):
        for channels, kernel in ((1, "linear"), (3, "cubic"), (20, "linear"), (2, "quintic")):
            data = random.random((1, 6, 7, channels)).astype(dtype)
            warp = random.uniform(-1, 7, (2, 20_000, 2)).astype(np.float32)
            upstream = random.standard_normal((2, 20_000, channels))
            options = {"interpolation": kernel, "fill_mode": "wrap"}
            sample = lambda d, w: tf_resampler.resampler(d, w, **options)
            show(gradients(sample, data, warp, upstream=upstream))

    image, boxes = random.random((3, 20, 20, 3), np.float32), random.random((200, 4), np.float32)
    crop = lambda x, b: tf_resampler.crop_and_resize(x, b, np.arange(200) % 3, (9, 9)) ** 2
    show(gradients(crop, image, boxes))

    photo = random.random((1, 90, 100, 3), np.float32)
    matrix = np.float32([[1, 0, 0], [0, 1, 0], [0, -0.004, 1]])
    for options in ({"antialias": True}, {"interpolation": "spline3"}):
        transform = lambda x, m: tf_resampler.affine_transform(x, m, **options) ** 2
        show(gradients(transform, photo, matrix))
    resize = lambda x: tf_resampler.resize(x, (200, 70), "lanczos3") ** 2
    show(gradients(resize, photo.repeat(5, 0)))
    flow = random.standard_normal((1, 90, 100, 2), np.float32)
    show(gradients(tf_resampler.image.dense_image_warp, photo.repeat(5, 0), flow))

    features = random.random((1, 30, 40, 80), np.float32)
    points = random.uniform(0, 30, (1, 3000, 2, 5, 2)).astype(np.float32)
    queries, weights = random.random((1, 3000, 80), np.float32), points[..., 0]
    lookup = lambda x, p, q: tf_resampler.correlation_lookup(x, p[:, :, 0, 0], q, 2)
    align = lambda x, b: tf_resampler.roi_align(x, 30 * b, [0] * 200, (5, 5)) ** 2
    show(gradients(tf_resampler.weighted_sum, features, points, weights))
    show(gradients(tf_resampler.correlate, features, points, queries))
    show(gradients(lookup, features, points, queries))
    show(gradients(align, features, boxes))

    # Each band of four rows gets gradients of its own magnitude.
    magnitudes = 10.0 ** np.arange(-20, 21, 5)
    band = random.integers(len(magnitudes), size=(1, 30_000))
    warp = np.float32(random.uniform(0, 3, (*band.shape, 2)) + np.stack([0 * band, 4 * band], -1))
    values = (magnitudes[band] * random.uniform(0.5, 1, band.shape))[..., None].astype(np.float32)
    sums = tf_resampler.splat(values, warp, (4 * len(magnitudes), 4))
    expected = reference.grad_data(sums.shape.as_list(), warp, values)
    np.testing.assert_allclose(sums, expected, rtol=1e-5)
    show([sums])
"""


class DeterminismTest(Case):
    def test_bits_do_not_depend_on_threads(self):
        outputs = [
            run_python(_PROGRAM, threads, TF_RESAMPLER_BACKEND="native") for threads in (1, 2, 7)
        ]
        self.assertLen(outputs[0].split(), 22)
        self.assertEqual(outputs[0], outputs[1])
        self.assertEqual(outputs[0], outputs[2])

    def test_bilinear_bits_do_not_depend_on_the_place_in_the_batch(self):
        # The last image's last pixels are read by other code, which stops at the tensor's end.
        warp = np.float32(np.random.default_rng(0).uniform(-1, 5, (1, 3000, 2))).repeat(2, 0)
        for channels in (1, 2, 3, 5, 9, 19):
            first, last = tf_resampler.resampler(self.noise(1, 5, 5, channels).repeat(2, 0), warp)
            self.assertAllEqual(first, last)
