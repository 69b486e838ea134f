"""Trains a tiny 3-D network on patches of an MRI scan, and tests it with augmented views.

The scan is `example4d.nii.gz`, which comes with nibabel. The task is a toy: to find the brain in a
noisy copy of the scan. The true mask is a threshold of the clean scan.
"""

from importlib import resources

import matplotlib.pyplot as plt
import nibabel
import numpy as np
import tensorflow as tf
from scipy import ndimage

from tf_resampler.layers import RandomWarp

keras = tf.keras
PATCH, STEPS, VIEWS, NOISE = (6, 24, 24), 150, 8, 0.5
ROTATION = [(-0.1, 0.1), (-0.02, 0.02), (-0.02, 0.02)]  # in turns, about the z, y and x axes


def load_scan() -> tuple[np.ndarray, np.ndarray, tuple[float, ...]]:
    """Returns the scan and its mask, both [z, y, x, 1], and a voxel's size in millimetres."""
    image = nibabel.load(resources.files("nibabel") / "tests" / "data" / "example4d.nii.gz")
    x_size, y_size, z_size = map(float, image.header.get_zooms()[:3])
    # Dropping every other slice makes the voxels far from cubic, as in many clinical scans.
    scan = np.float32(image.get_fdata()[16:112, :, ::2, 0].T)
    mask = ndimage.binary_fill_holes(scan > 100)
    scan /= scan[mask].mean()
    return scan[..., None], np.uint8(mask)[..., None], (2 * z_size, y_size, x_size)


def distortion(scan: np.ndarray, true_size: tuple[float, ...], tell_layer: bool) -> float:
    """The most that the random rotations change the length of a 40 mm rod, in millimetres."""
    layer = RandomWarp(ROTATION, rank=3, voxel_size=true_size if tell_layer else None)
    lengths = np.float32(true_size[::-1])  # Keypoints are ordered (x, y, z).
    rod = np.float32([[90, 90, 10], [114, 90, 42]]) / lengths
    rods = [layer.draw(scan, seed=(0, i)).apply({"keypoints": rod})["keypoints"] for i in range(8)]
    return max(abs(np.linalg.norm((end - start) * lengths) - 40) for start, end in rods)


def patches(scan: np.ndarray, mask: np.ndarray, voxel_size: tuple[float, ...]) -> tf.data.Dataset:
    """Yields batches of noisy patches with their masks, without end."""
    cut = RandomWarp(
        ROTATION, zoom=0.1, flip=[2], rank=3, size=PATCH, fit="patch", voxel_size=voxel_size
    )

    def prepare(step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        patch = cut({"images": scan, "segmentation_masks": mask}, seed=(1, step))
        noise = tf.random.stateless_normal((*PATCH, 1), seed=(2, step), stddev=NOISE)
        return patch["images"] + noise, patch["segmentation_masks"]

    return tf.data.Dataset.counter().map(prepare, tf.data.AUTOTUNE).batch(4)


def train(dataset: tf.data.Dataset) -> keras.Model:
    model = keras.Sequential(
        [
            keras.layers.Conv3D(4, 3, padding="same", activation="relu"),
            keras.layers.Conv3D(1, 3, padding="same", activation="sigmoid"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    model.fit(dataset, steps_per_epoch=STEPS, shuffle=False, verbose=0)
    return model


def mean_over_views(
    model: keras.Model, scan: np.ndarray, voxel_size: tuple[float, ...]
) -> np.ndarray:
    """Averages the predictions for the scan and for random views of it, on the scan's grid."""
    views = RandomWarp(ROTATION, flip=[2], rank=3, voxel_size=voxel_size)
    predictions = [model(scan[None])[0]]
    for index in range(VIEWS):
        transform = views.draw(scan, seed=(3, index))
        prediction = model(transform.apply(scan, fill_mode="reflect")[None])[0]
        # NaN marks the voxels that were outside this view, so that the mean leaves them out.
        predictions.append(transform.inverse().apply(prediction, fill_value=np.nan))
    return np.nanmean(predictions, axis=0)


def dice(found: np.ndarray, mask: np.ndarray) -> float:
    return float(2 * np.sum(found & (mask > 0)) / (found.sum() + mask.sum()))


def main() -> None:
    keras.utils.set_random_seed(0)
    scan, mask, voxel_size = load_scan()
    print(f"scan: {scan.shape[:3]} voxels of {np.round(voxel_size, 1)} mm")
    print(
        f"rotations change a 40 mm rod by up to {distortion(scan, voxel_size, False):.2g} mm "
        f"without voxel_size, and {distortion(scan, voxel_size, True):.2g} mm with it"
    )
    dataset = patches(scan, mask, voxel_size)
    model = train(dataset)
    noisy = scan + NOISE * np.random.default_rng(0).standard_normal(scan.shape, np.float32)
    results = {
        "one prediction": model(noisy[None])[0].numpy(),
        f"with {VIEWS} more views": mean_over_views(model, noisy, voxel_size),
    }
    for title, scores in results.items():
        print(f"{title}: Dice overlap {dice(scores > 0.5, mask):.3f}")

    figure, axes = plt.subplots(1, 5, figsize=(11, 2.5), layout="constrained")
    patch, patch_mask = (batch[0] for batch in next(iter(dataset)))
    panels = {"the scan": scan, "a training patch": patch, "the noisy scan": noisy, **results}
    for axis, (title, volume) in zip(axes, panels.items(), strict=True):
        middle, outline = len(volume) // 2, patch_mask if volume is patch else mask
        axis.imshow(volume[middle, ..., 0], cmap="gray", origin="lower")
        axis.contour(outline[middle, ..., 0], [0.5], colors="cyan", linewidths=0.8)
        axis.set_title(title)
        axis.set_axis_off()
    figure.savefig("volume_pipeline.png", dpi=80)
    print("saved volume_pipeline.png")


if __name__ == "__main__":
    main()
