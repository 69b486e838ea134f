"""Registers two volumes with a Keras model whose field starts at zero, and judges the result."""

import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from tqdm import tqdm

import tf_resampler
from tf_resampler import fields

keras = tf.keras
SHAPE, SPACING, STEPS = (33, 41, 49), 4, 150


def control_points(spacing: int) -> tuple[int, ...]:
    return (1, *((size - 1) // spacing + 3 for size in SHAPE), 3)


class Registration(keras.layers.Layer):
    """Warps by a B-spline field. As a velocity that is integrated, it is a diffeomorphism."""

    def __init__(self, diffeomorphic: bool) -> None:
        super().__init__()
        self.diffeomorphic = diffeomorphic
        self.controls = self.add_weight(
            name="controls", shape=control_points(SPACING), initializer="zeros"
        )

    def displacement(self) -> tf.Tensor:
        field = fields.from_control_points(self.controls, SHAPE, SPACING)
        return fields.integrate(field, 5) if self.diffeomorphic else field

    def call(self, volume: tf.Tensor) -> tf.Tensor:
        return fields.warp(volume, self.displacement())


def register(moving: tf.Tensor, fixed: tf.Tensor, layer: Registration, title: str) -> list[float]:
    model = keras.Sequential([layer])
    model.compile(keras.optimizers.Adam(0.3), "mse")
    with tqdm(total=STEPS, desc=title) as bar:
        progress = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: bar.update())
        fit = model.fit(moving, fixed, epochs=STEPS, verbose=0, callbacks=[progress])
    return fit.history["loss"]


def judge(u: tf.Tensor, truth: tf.Tensor, labels: tf.Tensor, landmarks: np.ndarray) -> str:
    """Carries the moving volume's labels and landmarks across, by the field and by the truth."""
    ours, theirs = (fields.warp(labels, x, interpolation="nearest").numpy() for x in (u, truth))
    overlaps = [
        2 * np.sum((ours == k) & (theirs == k)) / (np.sum(ours == k) + np.sum(theirs == k))
        for k in np.unique(labels)
    ]
    # A field says where each pixel of the fixed volume lies in the moving one.
    in_fixed = fields.warp_points(landmarks, fields.invert(truth))
    distance = np.linalg.norm(fields.warp_points(in_fixed, u) - landmarks, axis=-1).mean()
    return f"Dice overlap {np.mean(overlaps):.3f}, landmarks {distance:.2f} voxels off"


def main() -> None:
    random = np.random.default_rng(0)
    noise = random.standard_normal((1, 6, 7, 8, 1), np.float32)
    moving = tf.sigmoid(4 * tf_resampler.resize(noise, SHAPE, "bicubic"))
    velocity = 6 * random.standard_normal(control_points(8), np.float32)
    truth = fields.integrate(fields.from_control_points(velocity, SHAPE, 8))
    fixed = fields.warp(moving, truth)
    print(f"mean displacement to find: {np.linalg.norm(truth, axis=-1).mean():.2f} voxels")
    labels = tf.cast(3.999 * moving, tf.uint8)
    landmarks = np.float32(random.uniform(0.2, 0.8, (1, 50, 3)) * SHAPE)
    print(f"at first: {judge(0 * truth, truth, labels, landmarks)}")

    figure, axes = plt.subplots(1, 4, figsize=(13, 3), layout="constrained")
    middle = SHAPE[0] // 2
    axes[0].imshow((moving - fixed)[0, middle, ..., 0], cmap="RdBu", vmin=-1, vmax=1)
    axes[0].set_title("the difference at first")
    for axis, title in zip(axes[1:3], ("displacement", "velocity"), strict=True):
        layer = Registration(diffeomorphic=title == "velocity")
        losses = register(moving, fixed, layer, title)
        volume_change = fields.jacobian_determinant(layer.displacement())[0].numpy()
        print(
            f"{title}: loss {losses[0]:.3g} at first and {losses[-1]:.3g} at last; "
            f"{np.sum(volume_change <= 0)} of {volume_change.size} voxels are folded"
        )
        print(f"{title}: {judge(layer.displacement(), truth, labels, landmarks)}")
        colours = plt.get_cmap("viridis").with_extremes(under="red")
        axis.imshow(volume_change[middle], cmap=colours, vmin=0, vmax=3)
        axis.set_title(f"{title}: change of volume, folds in red")
        axes[3].semilogy(losses, label=title)
    for axis in axes[:3]:
        axis.set_axis_off()
    axes[3].set(xlabel="step", ylabel="loss")
    axes[3].legend()
    figure.savefig("registration.png", dpi=90)
    print("saved registration.png")


if __name__ == "__main__":
    main()
