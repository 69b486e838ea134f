"""What an eager call costs when its tensors are so small that the kernel's time is nothing."""

import functools

import numpy as np
import tensorflow as tf

import tf_resampler
from benchmarks.timing import Table, paired_ratio, ratio, shuffled_rounds


def fixed_costs() -> None:
    image, size = tf.ones((1, 8, 8, 3)), (4, 4)
    boxes, indices = tf.constant([[0.0, 0, 1, 1]] * 2), tf.constant([0, 0])
    listed = boxes.numpy().tolist(), indices.numpy().tolist()
    layer = tf_resampler.layers.RandomWarp(
        0.1, 0.2, translation=0.1, flip="horizontal", bounding_box_format="xyxy"
    )
    record = {
        "images": image,
        "segmentation_masks": tf.ones((1, 8, 8), tf.uint8),
        "keypoints": tf.ones((1, 3, 2)),
        "bounding_boxes": {"boxes": tf.constant([[[1.0, 1, 5, 5]]]), "labels": tf.constant([[1]])},
    }
    warp = tf.ones((1, *size, 2))
    arguments = {
        "resampler": (tf_resampler.resampler, image, warp),
        "resampler, of NumPy arrays": (tf_resampler.resampler, image.numpy(), warp.numpy()),
        "resize": (tf_resampler.resize, image, size),
        "affine_transform": (tf_resampler.affine_transform, image, tf.eye(2, 3)),
        "affine_transform, by a list": (tf_resampler.affine_transform, image, np.eye(3).tolist()),
        "image.rotate, by a tensor": (tf_resampler.image.rotate, image, tf.constant(0.3)),
        "image.rotate, by a number": (tf_resampler.image.rotate, image, 0.3),
        "crop_and_resize": (tf_resampler.crop_and_resize, image, boxes, indices, size),
        "crop_and_resize, by lists": (tf_resampler.crop_and_resize, image, *listed, size),
        "roi_align": (tf_resampler.roi_align, image, boxes, indices, size),
        "RandomWarp, with masks, points and boxes": (layer, record),
    }
    calls = {name: functools.partial(*call) for name, call in arguments.items()}
    raw = functools.partial(tf.raw_ops.ResizeBilinear, images=image, size=tf.constant(size))
    rounds = shuffled_rounds({"raw": raw, **calls})
    table = Table("A tiny eager call, over tf.raw_ops.ResizeBilinear", ["call", "time"])
    for name in calls:
        table.add(name, ratio(paired_ratio(rounds, name, "raw")))
