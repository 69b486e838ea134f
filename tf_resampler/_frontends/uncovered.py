"""Tells code written for TensorFlow Addons which of its names this package lacks."""

from collections.abc import Callable
from typing import NoReturn

_NOT_COVERED = {
    "tf_resampler": """
        activations callbacks losses metrics optimizers options register register_all rnn seq2seq
        text types utils version
    """,
    "tf_resampler.image": """
        adjust_hsv_in_yiq blend color_ops compose_ops connected_components cutout cutout_ops
        distance_transform distort_image_ops equalize euclidean_dist_transform filters
        gaussian_filter2d mean_filter2d median_filter2d random_cutout random_hsv_in_yiq sharpness
        utils
    """,
    "tf_resampler.image.dense_image_warp": "dense_image_warp_annotated",
    "tf_resampler.layers": """
        AdaptiveAveragePooling1D AdaptiveAveragePooling2D AdaptiveAveragePooling3D
        AdaptiveMaxPooling1D AdaptiveMaxPooling2D AdaptiveMaxPooling3D CRF ESN
        EmbeddingBag FilterResponseNormalization GELU GroupNormalization InstanceNormalization
        MaxUnpooling2D MaxUnpooling2DV2 Maxout MultiHeadAttention NoisyDense PoincareNormalize
        PolynomialCrossing Snake Sparsemax SpatialPyramidPooling2D SpectralNormalization
        StochasticDepth TLU WeightNormalization adaptive_pooling crf embedding_bag esn gelu
        max_unpooling_2d max_unpooling_2d_v2 maxout multihead_attention netvlad noisy_dense
        normalizations poincare polynomial snake sparsemax spatial_pyramid_pooling
        spectral_normalization stochastic_depth tlu wrappers
    """,
}


def explain_missing(module: str) -> Callable[[str], NoReturn]:
    """Returns a `__getattr__` for `module`, whose error explains a missing Addons name.

    Assign the result under `if not TYPE_CHECKING`. A type checker that saw a module's `__getattr__`
    would accept any attribute of that module.
    """

    def refuse(name: str) -> NoReturn:
        message = f"module {module!r} has no attribute {name!r}"
        if name in _NOT_COVERED[module].split():
            message += (
                ": it is a part of TensorFlow Addons that tf_resampler does not cover, since it "
                "replaces only the image geometry. docs/migration.md lists what to use instead"
            )
        raise AttributeError(message)

    return refuse
