"""Calls that are made once with Addons, and in every test run with this package."""

import numpy as np
import tensorflow as tf


def _with_gradients(name, function, *inputs):
    inputs = [tf.constant(x) for x in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = function(*inputs)
        loss = result**2
    found = [result, *map(tf.convert_to_tensor, tape.gradient(loss, inputs))]
    return {
        f"{name} {part}": x
        for part, x in zip(("value", "to data", "to points"), found, strict=True)
    }


def results(image):
    random = np.random.RandomState(0)  # whose stream never changes
    data = random.rand(2, 6, 7, 2).astype(np.float32)
    points = random.uniform(-2, 8, (2, 30, 2)).astype(np.float32)
    flow = random.uniform(-2, 2, (2, 6, 7, 2)).astype(np.float32)
    found = {
        **_with_gradients("resampler", image.resampler, data, points),
        **_with_gradients(
            "resampler float64", image.resampler, data.astype(float), points.astype(float)
        ),
        **_with_gradients("dense_image_warp", image.dense_image_warp, data, flow),
        **_with_gradients("interpolate_bilinear", image.interpolate_bilinear, data, points),
        "resampler on centres": image.resampler(data, np.rint(points)),
        "interpolate_bilinear xy": image.interpolate_bilinear(data, points, indexing="xy"),
    }
    matrices = np.float32(
        [[0.9, 0.2, -1, -0.1, 1.1, 0.7, 0.01, -0.02], [1, 0, 0, 0, 1, 0, -0.25, 0]]
    )
    for interpolation in ("nearest", "bilinear"):
        for fill_mode in ("constant", "nearest", "reflect"):
            options, label = (
                {"interpolation": interpolation, "fill_mode": fill_mode, "fill_value": 2.0},
                f"{interpolation} {fill_mode}",
            )
            found[f"transform {label}"] = image.transform(
                data, matrices, output_shape=[5, 9], **options
            )
            found[f"rotate {label}"] = image.rotate(data, [0.4, np.pi / 2], **options)
            found[f"translate {label}"] = image.translate(
                data, [[2.5, -0.5], [-2.5, 1.5]], **options
            )
    for dtype in (np.uint8, np.int32, np.int64, np.float16, np.float64):
        found[f"rotate {np.dtype(dtype)}"] = image.rotate((data * 200).astype(dtype), 1.0)
    found["rank 2"] = image.translate(data[0, ..., 0], [1, 2], "BILINEAR")
    found["rank 3"] = image.transform(data[0], matrices[0])
    return {name: value.numpy() for name, value in found.items()}
