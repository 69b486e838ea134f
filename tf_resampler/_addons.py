"""What code written for TensorFlow Addons expects of its modules and functions."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import tensorflow as tf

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
        AdaptiveMaxPooling1D AdaptiveMaxPooling2D AdaptiveMaxPooling3D CRF CorrelationCost ESN
        EmbeddingBag FilterResponseNormalization GELU GroupNormalization InstanceNormalization
        MaxUnpooling2D MaxUnpooling2DV2 Maxout MultiHeadAttention NoisyDense PoincareNormalize
        PolynomialCrossing Snake Sparsemax SpatialPyramidPooling2D SpectralNormalization
        StochasticDepth TLU WeightNormalization adaptive_pooling crf embedding_bag esn gelu
        max_unpooling_2d max_unpooling_2d_v2 maxout multihead_attention netvlad noisy_dense
        normalizations optical_flow poincare polynomial snake sparsemax spatial_pyramid_pooling
        spectral_normalization stochastic_depth tlu wrappers
    """,
}


def explain_missing(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`. Hide it from type checkers, which would then accept any name."""

    def refuse(name: str) -> NoReturn:
        message = f"module {module!r} has no attribute {name!r}"
        if name in _NOT_COVERED[module].split():
            message += (
                ": it is a part of TensorFlow Addons that tf_resampler does not cover, since it "
                "replaces only the image geometry. docs/migration.md lists what to use instead"
            )
        raise AttributeError(message)

    return refuse


class _Attributes(dict[str, Any]):
    """Does not list a `tf.function`'s members. Decorators copy what is listed, so a real
    `tf.function` around ours would have its own `get_concrete_function` replaced."""

    def __iter__(self) -> Iterator[str]:
        hidden = ("get_concrete_function", "python_function")
        return (name for name in super().__iter__() if name not in hidden)

    def keys(self) -> Any:
        return list(self)


def add_tracing(function: Callable[..., Any]) -> None:
    """Gives a function the usual members of a `tf.function`, without the cost of calling one."""

    def get_concrete_function(*args: Any, **kwargs: Any) -> Any:
        # A new one each time, since a trace keeps its backend.
        return tf.function(function, autograph=False).get_concrete_function(*args, **kwargs)

    function.__dict__ = _Attributes(
        function.__dict__, get_concrete_function=get_concrete_function, python_function=function
    )
