"""Letterboxes and augments photographs of different sizes in tf.data, and maps their boxes back.

The photographs come with scikit-image. Their boxes are model-labelled: an AI model
estimated them, so they are not ground truth.
"""

from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import skimage
import tensorflow as tf

from tf_resampler import Transform
from tf_resampler.layers import RandomWarp

Record = dict[str, Any]
SIZE, PADDING_GREY = (256, 256), 114
BOXES = {  # (x1, y1, x2, y2)
    "astronaut": [[153, 15, 302, 175], [354, 0, 462, 275], [133, 348, 209, 423]],
    "chelsea": [[134, 85, 208, 146], [295, 109, 342, 164], [232, 226, 290, 265]],
    "coffee": [[172, 17, 410, 309], [325, 66, 425, 326]],
    "rocket": [[307, 127, 338, 408]],
}
AUGMENT = RandomWarp(
    rotation=0.02, zoom=(-0.3, 0.1), translation=0.1, flip="horizontal", size=SIZE, fit="pad"
)


def photographs() -> Iterator[Record]:
    for name, boxes in BOXES.items():
        yield {"images": getattr(skimage.data, name)(), "bounding_boxes": np.float32(boxes)}


def batches(training: bool) -> tf.data.Dataset:
    """Yields pairs of a batch of examples and the batch of transforms that made them."""

    def prepare(step: tf.Tensor, example: Record) -> tuple[Record, Transform]:
        if training:  # A seed per call makes the parallel map repeatable.
            transform = AUGMENT.draw(example, seed=(0, step))
        else:
            transform = Transform.resizing(tf.shape(example["images"])[:2], SIZE, fit="pad")
        moved = transform.apply(
            example, bounding_box_format="xyxy", fill_value=PADDING_GREY, antialias=True
        )
        return moved, transform

    signature = {
        "images": tf.TensorSpec((None, None, 3), tf.uint8),
        "bounding_boxes": tf.TensorSpec((None, 4), tf.float32),
    }
    dataset = tf.data.Dataset.from_generator(photographs, output_signature=signature)
    # The number of boxes varies, so the boxes form a ragged batch.
    return dataset.enumerate().map(prepare, tf.data.AUTOTUNE).ragged_batch(len(BOXES))


def draw_boxes(axis: plt.Axes, boxes: Any, colour: str, style: str = "-") -> None:
    # A box is measured from the picture's edge, and the plot from the first pixel's centre.
    for left, top, right, bottom in np.array(boxes) - 0.5:
        size = right - left, bottom - top
        axis.add_patch(plt.Rectangle((left, top), *size, fill=False, color=colour, linestyle=style))


def main() -> None:
    figure, axes = plt.subplots(3, len(BOXES), figsize=(9, 6.4), layout="constrained")
    for axis, example in zip(axes[0], photographs(), strict=True):
        axis.imshow(example["images"])
        axis.set_title("{} × {}".format(*example["images"].shape))
    axes[0, 0].set_ylabel("boxes mapped back")
    true_boxes = np.concatenate(list(BOXES.values()))

    runs = [("letterboxed", False, "yellow", "-"), ("augmented", True, "cyan", "--")]
    for row, (title, training, colour, style) in zip(axes[1:], runs, strict=True):
        batch, transforms = next(iter(batches(training)))
        # The moved boxes stand in for the output of a perfect detector.
        detected = {"bounding_boxes": batch["bounding_boxes"]}
        restored = transforms.inverse().apply(detected, bounding_box_format="xyxy")
        errors = np.abs(restored["bounding_boxes"].flat_values - true_boxes)
        print(
            f"{title}: images {batch['images'].shape}, {batch['images'].dtype.name}; the edges of "
            f"{len(errors)} boxes come back {errors.mean():.2g} pixels off on average, "
            f"and {errors.max():.2g} at most"
        )
        for index, axis in enumerate(row):
            axis.imshow(batch["images"][index])
            draw_boxes(axis, batch["bounding_boxes"][index], colour, style)
            draw_boxes(axes[0, index], restored["bounding_boxes"][index], colour, style)
        row[0].set_ylabel(title)

    plt.setp(axes, xticks=[], yticks=[])
    figure.savefig("detection_pipeline.png", dpi=80)
    print("saved detection_pipeline.png")


if __name__ == "__main__":
    main()
