"""Draws random warps of a photograph, with its mask, its keypoints and a box.

The photograph comes with scikit-image. Its annotations are model-labelled: an AI model
estimated them, so they are not ground truth.
"""

import matplotlib.pyplot as plt
import numpy as np
import skimage

from tf_resampler.layers import RandomWarp

DRAWS = 5


def main() -> None:
    photograph = skimage.data.chelsea()
    cat = skimage.draw.ellipse(150, 235, 135, 165, photograph.shape[:2])
    mask = np.zeros(photograph.shape[:2], np.uint8)
    mask[cat] = 1
    example = {
        "images": photograph,
        "segmentation_masks": mask,
        "keypoints": np.float32([[172, 115], [316, 136], [262, 241]]),  # the eyes and the nose
        "bounding_boxes": np.float32([[130, 80, 350, 275]]),
    }
    layer = RandomWarp(
        rotation=0.08,
        zoom=(-0.1, 0.3),
        shear=0.1,
        translation=0.1,
        flip="horizontal",
        elastic=10,
        spacing=64,
        seed=0,
        bounding_box_format="xyxy",
        dtype="uint8",
    )

    figure, axes = plt.subplots(2, 3, figsize=(9, 4.1), layout="constrained")
    for axis, drawn in zip(
        axes.flat, [example, *(layer(example) for _ in range(DRAWS))], strict=True
    ):
        axis.imshow(drawn["images"])
        axis.contour(drawn["segmentation_masks"], [0.5], colors="cyan", linewidths=1)
        axis.plot(*np.transpose(drawn["keypoints"]), "r+", markersize=9)
        # A box is measured from the picture's edge, and the plot from the first pixel's centre.
        left, top, right, bottom = np.array(drawn["bounding_boxes"][0]) - 0.5
        axis.add_patch(
            plt.Rectangle((left, top), right - left, bottom - top, fill=False, color="yellow")
        )
        axis.set_axis_off()
    figure.savefig("augmentation.png", dpi=80)
    print("saved augmentation.png")


if __name__ == "__main__":
    main()
