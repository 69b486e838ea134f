"""Which of TensorFlow's GPUs can run the kernels."""

import ctypes
import functools

import tensorflow as tf

from tf_resampler._native import loader
from tf_resampler._native.gpu_libraries import nvrtc_libraries

# Register NVRTC's paths on import, so that the ops of a loaded SavedModel find it. Nothing is
# opened until a GPU is used.
if loader.library:
    for _path in nvrtc_libraries():
        loader.library.kernels.tfr_cuda_offer_nvrtc(bytes(_path))


def ordinals() -> list[int]:
    """Returns the CUDA driver's number for each of GPU:0, GPU:1 and so on.

    The numberings differ if a GPU is hidden, or split into logical devices. The list is empty in a
    graph for a Session, whose `visible_device_list` is not known yet. Each op then checks the GPU
    that it runs on.
    """
    visible = tf.config.get_visible_devices("GPU")
    if not visible or not tf.compat.v1.executing_eagerly_outside_functions():
        return []
    # TensorFlow numbers the visible GPUs in the driver's order, whatever order they were given in.
    return sorted(
        int(gpu.name.rpartition(":")[2])
        for gpu in set(visible)
        for _ in tf.config.get_logical_device_configuration(gpu) or [gpu]
    )


def _ask(name: str, ordinal: int) -> str:
    function = getattr(loader.require().kernels, name)
    function.restype = ctypes.c_char_p
    return str((function(ordinal) or b"").decode(errors="replace"))


def failed_count() -> int:
    """Returns the number of GPUs on which a kernel has failed.

    The result of `obstacle` changes only when this count does, so the count is its cache key.
    """
    return int(loader.library.kernels.tfr_cuda_failed_gpus()) if loader.library else 0


@functools.cache
def _obstacle(ordinal: int, _failed_count: int) -> str:
    return _ask("tfr_cuda_obstacle", ordinal)


def obstacle(ordinal: int) -> str:
    """Returns why this GPU cannot run the kernels, or "" if it can.

    For example, its results disagreed with the CPU's, or a kernel failed on it.
    """
    return _obstacle(ordinal, failed_count())


def describe(ordinal: int) -> str:
    return _ask("tfr_cuda_describe", ordinal)
