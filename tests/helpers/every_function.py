"""Each public function, as a function of an image and one more tensor, with that tensor."""

import numpy as np
import tensorflow as tf

import tf_resampler as tfr

_random = np.random.RandomState(0)  # whose stream never changes


def _uniform(*shape, scale=1.0):
    return (_random.uniform(-1, 1, shape) * scale).astype(np.float32)


IMAGE = _uniform(2, 7, 7, 6)
CALLS = {
    "resampler": (lambda x, w: tfr.resampler(x, w, fill_value=0.5), _uniform(2, 5, 2, scale=8)),
    "quintic": (
        lambda x, w: tfr.resampler(x, w, interpolation="quintic", fill_mode="mirror"),
        _uniform(2, 5, 2, scale=8),
    ),
    "smooth": (
        lambda x, w: tfr.resampler(x, w, gradient="smooth", smoothing=1),
        _uniform(2, 5, 2, scale=8),
    ),
    "splat": (lambda x, w: tfr.splat(x, w, (4, 3)), _uniform(2, 7, 7, 2, scale=4)),
    "dense_image_warp": (tfr.image.dense_image_warp, _uniform(2, 7, 7, 2)),
    "interpolate_bilinear": (tfr.image.interpolate_bilinear, _uniform(2, 5, 2, scale=8)),
    "transform": (
        lambda x, t: tfr.image.transform(x, t, "bilinear", output_shape=(3, 4)),
        _uniform(2, 8, scale=0.1) + np.float32([1, 0, 0, 0, 1, 0, 0, 0]),
    ),
    "rotate": (lambda x, a: tfr.image.rotate(x, a, "bilinear"), _uniform(2)),
    "translate": (lambda x, t: tfr.image.translate(x, t, "bilinear"), _uniform(2, 2)),
    "grid_sample": (tfr.grid_sample, _uniform(2, 3, 4, 2)),
    "affine_grid": (lambda x, t: tfr.grid_sample(x, tfr.affine_grid(t, (3, 4))), _uniform(2, 2, 3)),
    "spatial_transformer_sampler": (tfr.spatial_transformer_sampler, _uniform(2, 2, 3, 4)),
    "crop_and_resize": (
        lambda x, b: tfr.crop_and_resize(x, b, [1, 0], (3, 4)),
        abs(_uniform(2, 4)),
    ),
    "resize": (lambda x, k: k * tfr.resize(x, (3, 9), "lanczos3", antialias=True), _uniform(1)),
    "scale_and_translate": (
        lambda x, p: tfr.scale_and_translate(x, (4, 9), p[0] + 1, p[1]),
        _uniform(2, 2, scale=0.5),
    ),
    "affine_transform": (
        lambda x, m: tfr.affine_transform(x, m, (4, 5), fill_mode=("wrap", "constant")),
        _uniform(2, 3, 3, scale=0.05) + np.eye(3, dtype=np.float32),
    ),
    "spline": (
        lambda x, w: tfr.resampler(x, w, interpolation="spline2", fill_mode=("nearest", "wrap")),
        _uniform(2, 5, 2, scale=8),
    ),
    "slopes": (tfr.slopes, _uniform(2, 5, 2, scale=8)),
}


def with_gradients(function):
    def run(image, other):
        with tf.GradientTape() as tape:
            tape.watch([image, other])
            result = function(image, other)
            loss = result**2
        return [result, *map(tf.convert_to_tensor, tape.gradient(loss, [image, other]))]

    return run
