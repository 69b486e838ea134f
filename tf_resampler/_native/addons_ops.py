"""Stands in for the ops of TensorFlow Addons, so that models saved with it still load."""

import threading

import tensorflow as tf

from tf_resampler._native import gradients, loader, vectorize
from tf_resampler._tf_private import RegisterPFor, op_definition

_lock = threading.Lock()


def register_addons_ops() -> None:
    """Lets a SavedModel that holds `Addons>Resampler` load, run and train.

    Call it before loading the model. The op gives Addons' values, and the `symmetric` gradient.
    Nothing happens if the op exists already. Addons' own resampler cannot be used afterwards in the
    same process.

    Raises:
        RuntimeError: If the kernels are not built for this TensorFlow.
    """
    with _lock:
        if op_definition("Addons>Resampler"):
            return
        for binding in loader.require().bindings:
            binding.tfr_register_addons_ops()
        tf.RegisterGradient("Addons>Resampler")(gradients.sample_gradient)
        tf.RegisterGradient("Addons>ResamplerGrad")(gradients.second_gradient)
        RegisterPFor("Addons>Resampler")(vectorize.convert_sample)
        RegisterPFor("Addons>ResamplerGrad")(vectorize.convert_gradient)
