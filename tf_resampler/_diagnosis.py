"""What works on this machine."""

import tensorflow as tf

import tf_resampler
from tf_resampler._native import loader


def info() -> None:
    rows = {"tf_resampler": tf_resampler.__version__, "TensorFlow": tf.__version__}
    if library := loader.library:
        rows["built for"] = f"TensorFlow {library.built_for}"
        rows["instruction set"] = f"{library.isa} (supported: {', '.join(library.supported_isas)})"
        rows["GPU kernels"] = "present" if library.has_cuda else "absent (built without nvcc)"
        rows["XLA"] = (
            "native kernels" if library.has_xla else f"portable path: {library.why_no_xla}"
        )
        rows["folder"] = str(library.folder)
    else:
        rows["kernels"] = f"none, so calls take the portable path: {loader.why_missing}"
    rows["GPUs visible"] = str(len(tf.config.get_visible_devices("GPU")))
    for label, value in rows.items():
        print(f"{label + ':':17}{value}")
