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


def _matrix_results(image, random):
    ops = image.transform_ops
    rows = (np.eye(3).ravel()[:8] + random.uniform(-0.1, 0.1, (3, 2, 8))).astype(np.float32)
    angles = random.uniform(-7, 7, 3).astype(np.float32)
    matrices = np.eye(3) + random.uniform(-0.3, 0.3, (2, 3, 3))
    sizes = tf.constant([5.0, 8, 13]), tf.constant([7.5])
    return {
        "angles": image.angles_to_projective_transforms(angles, 48, 31),
        "one angle": image.angles_to_projective_transforms(angles[0], 4.0, 9.0),
        "a size per angle": image.angles_to_projective_transforms(angles, *sizes),
        "translations": image.translations_to_projective_transforms(rows[0, :, :2]),
        "one translation": image.translations_to_projective_transforms([3, -2]),
        "composed": image.compose_transforms(list(rows)),
        "composed with one": image.compose_transforms([rows[0, 0], rows[1]]),
        "composed alone": image.compose_transforms([rows[0, 0]]),
        "to matrices": ops.flat_transforms_to_matrices(rows[0]),
        "to one matrix": ops.flat_transforms_to_matrices(rows[0, 0]),
        "to flat float64": ops.matrices_to_flat_transforms(matrices),
        "one to flat": ops.matrices_to_flat_transforms(np.float32(matrices[0])),
        "integers to flat": ops.matrices_to_flat_transforms([[1, 0, 3], [0, 1, 5], [0, 0, 2]]),
    }


def _shear_results(image, random):
    found = {}
    for dtype in (np.uint8, np.int32, np.float16, np.float32):
        picture = random.uniform(0, 255, (*random.randint(3, 12, 2), 3)).astype(dtype)
        label, level = np.dtype(dtype).name, random.uniform(-1, 1)
        found[f"shear_x {label}"] = image.shear_x(picture, level, 128)
        found[f"shear_y {label}"] = image.shear_y(picture, level, [124, 116, 104])
        found[f"shear_x on ties {label}"] = image.shear_x(picture, -0.5, tf.constant([1, 2, 3]))
        found[f"translate_xy {label}"] = image.translate_xy(picture, [1.5, 3 * level], [9, 8, 7])
    return found


def _spline_results(image, random):
    """In float64, since Addons' float32 splines have only two or three digits."""
    found = {}
    for order in (1, 2, 3, 4, 5, 6):
        count, rank = random.randint(6, 10), random.randint(2, 4)
        points, values, queries = (
            random.uniform(0, 3, shape) for shape in ((2, count, rank), (2, count, 2), (2, 4, rank))
        )
        for weight in (0.0, 0.02):
            found[f"spline {order} {weight} float64"] = image.interpolate_spline(
                points, values, queries, order, weight
            )
    found["spline, shared queries float64"] = image.interpolate_spline(
        points, values, queries[:1], 2
    )
    found["one spline float64"] = image.interpolate_spline(points[:1], values[:1], queries, 3)
    found |= _with_gradients(
        "spline float64", lambda c, q: image.interpolate_spline(c, values, q, 3), points, queries
    )
    height, width = random.randint(5, 10, 2)
    pictures = random.rand(2, height, width, 2)
    source = random.uniform(0.5, 3.5, (2, 4, 2))
    dest = source + random.uniform(-0.4, 0.4, source.shape)
    for label, arguments in {
        "plain": (pictures, source, dest),
        "corners": (pictures, source, dest, 3, 0.1, 1),
        "shared": (pictures, source[:1], dest[:1], 2, 0.0, 4),
        "rank 3": (pictures[0], source[:1], dest[:1], 4, 0.0, 2),
        "rank 2": (pictures[0, ..., 0], source[:1, :1], dest[:1, :1], 2, 0.0, 2),
    }.items():
        warped, flow = image.sparse_image_warp(*arguments)
        found |= {f"sparse {label} float64": warped, f"sparse {label} flow float64": flow}
    return found


def geometry_results(image, seed=0):
    """The matrix helpers, the shears, the splines, and arguments that Addons broadcasts."""
    random = np.random.RandomState(seed)
    data = random.rand(2, 6, 7, 2).astype(np.float32)
    found = _matrix_results(image, random) | _shear_results(image, random)
    found |= _spline_results(image, random)
    points = random.uniform(-2, 8, (1, 5, 2)).astype(np.float32)
    found |= _with_gradients("shared points", image.interpolate_bilinear, data, points)
    for shape in ((1, 1, 1, 2), (2, 1, 1, 2), (1, 6, 7, 2), (2, 6, 1, 2), (2, 1, 7, 2), (2,)):
        flow = random.uniform(-2, 2, shape).astype(np.float32)
        # Addons reshapes a flow to the whole batch, so one of batch 1 fits only a single image.
        images = data if shape[:-1] and shape[0] == 2 else data[:1]
        found |= _with_gradients(f"flow {shape}", image.dense_image_warp, images, flow)
    return {name: value.numpy() for name, value in found.items()}


def tolerance(name):
    """For one of `geometry_results`."""
    if name.startswith("spline 1 "):
        return 1e-3  # Addons' φ(0) is 1e-5 at this order, and ours is 0
    return 1e-9 if "float64" in name else 2e-6
