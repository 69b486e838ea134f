"""Stores, under tests/data/releases/VERSION, what every later version must still open.

Run it once per release that adds to the ops or the layers, first with the oldest TensorFlow, which
writes the SavedModel and the Keras 2 file, and then with Keras 3. It overwrites nothing.
"""

import json

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.framework import op_def_registry

import tf_resampler as tfr
from tests.helpers.every_function import CALLS, IMAGE, with_gradients
from tf_resampler import layers
from tools import ROOT, api_reference

_OPS = [
    f"ResamplerV2{suffix}"
    for suffix in (
        "",
        "Grad",
        "Splat",
        "Matrix",
        "MatrixGrad",
        "Matrices",
        "Sums",
        "Resize",
        "Prefilter",
        "Axis",
        "AxisProducts",
    )
]
_STORED = (
    "resampler",
    "smooth",
    "splat",
    "dense_image_warp",
    "crop_and_resize",
    "grid_sample",
    "scale_and_translate",
    "affine_transform",
    "spline",
    "slopes",
    "rotate",
    "resize",
)
_WARP, _BOXES = CALLS["resampler"][1], 7 * np.sort(CALLS["crop_and_resize"][1])
_GROUPED = CALLS["grid_sample"][1] * 4 + 3
_CALLS = {name: CALLS[name] for name in _STORED} | {
    "antialias": (lambda x, w: tfr.resampler(x, w, antialias=True), _GROUPED),
    "holes": (lambda x, w: tfr.resampler(x, w, skip_nan=True, cutoff=0.5), _WARP),
    "majority": (
        lambda x, w: tfr.resampler(tf.round(x), w, interpolation="majority") + x[0, 0, 0],
        _WARP,
    ),
    "planes": (
        lambda x, g: tfr.grid_sample(x, g, data_format="channels_first"),
        CALLS["grid_sample"][1],
    ),
    "weighted_sum": (lambda x, w: tfr.weighted_sum(x, w, x[:, 0, :3, :4]), _GROUPED),
    "correlate": (lambda x, w: tfr.correlate(x, w, x[:, 0, 0]), _GROUPED),
    "correlation_lookup": (lambda x, w: tfr.correlation_lookup(x, w, x[:, 0, :5], 1), _WARP),
    "roi_align": (lambda x, b: tfr.roi_align(x, b, [1, 0], (2, 3)), _BOXES),
}


def _saved_model(folder: str) -> None:
    model, values = tf.Module(), {"image": IMAGE}
    for name, (function, other) in _CALLS.items():
        signature = [tf.TensorSpec(IMAGE.shape), tf.TensorSpec(other.shape)]
        setattr(model, name, tf.function(with_gradients(function), input_signature=signature))
        results = getattr(model, name)(IMAGE, other)
        values |= {name: other, **{f"{name}/{k}": x for k, x in enumerate(results)}}
    tf.saved_model.save(model, folder)
    np.savez_compressed(f"{folder}.npz", **values)


def _keras_file(stem: str) -> None:
    arrays = [IMAGE, CALLS["dense_image_warp"][1], CALLS["affine_grid"][1], CALLS["resampler"][1]]
    image, flow, theta, warp = inputs = [tf.keras.Input(x.shape[1:]) for x in arrays]
    result = layers.DenseImageWarp(fill_mode=["wrap", "nearest"])(
        [tf.keras.layers.Dense(2)(image), flow]
    )
    result = layers.SpatialTransformer((5, 6), padding_mode="border", antialias=True)(
        [result, theta]
    )
    result = tfr.image.rotate(result, np.float32(0.3), "bilinear")
    result = tfr.image.shear_x(tfr.resize(result, (6, 7), "gaussian"), 0.1, 0.0)
    result = layers.DeformableConv(2, 3, modulated=True, activation="tanh")(result)
    result = layers.CorrelationCost(1, 1, 1, 1, 1, "channels_last")([result, result])
    # Ranges of no width, so that the stored result does not depend on a draw.
    result = layers.RandomWarp(rotation=(0.1, 0.1), zoom=(0.2, 0.2), size=(6, 6), seed=1)(result)
    result = tfr.affine_transform(tf.keras.layers.Dense(2)(result), -np.eye(3), cutoff=0.5)
    sampler = layers.Resampler(interpolation="spline3", fill_value=[1, 2], indexing="ij")
    model = tf.keras.Model(inputs, sampler([result, warp]))
    model.save(f"{stem}.keras")
    np.savez_compressed(f"{stem}.npz", *arrays, model(arrays))


def main() -> None:
    folder = ROOT / "tests" / "data" / "releases" / tfr.__version__
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "saved_model").exists():
        _saved_model(str(folder / "saved_model"))
        (folder / "ops.pbtxt").write_text(
            str(OpList(op=[op_def_registry.get(name) for name in _OPS]))
        )
        lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in api_reference.parameters().items()]
        (folder / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    stem = folder / f"keras{3 if hasattr(tf.keras, 'ops') else 2}"
    if not stem.with_suffix(".keras").exists():
        _keras_file(str(stem))


if __name__ == "__main__":
    main()
