"""A spatial transformer, which starts as the identity, learns to straighten and shrink shapes."""

import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from tqdm import tqdm

import tf_resampler

keras = tf.keras
SIZE, ZOOM, EPOCHS = 32, 3, 15


def shapes(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Large, tilted, shifted and grainy letters T, and the same small and upright."""
    y, x = np.abs(np.indices((SIZE, SIZE)) - np.reshape([9, 15.5], (2, 1, 1)))
    arm, leg = random.uniform(6, 10, (2, count, 1, 1))
    below = np.arange(SIZE)[:, None] > 9
    upright = np.float32(((y < 2.5) & (x < arm)) | ((x < 2) & below & (y < leg + 8)))[..., None]
    large = tf_resampler.resize(upright, (ZOOM * SIZE, ZOOM * SIZE), "nearest")
    tilted = tf_resampler.image.rotate(large, random.uniform(-0.7, 0.7, count), "bilinear")
    shifts = ZOOM * random.uniform(-2, 2, (count, 2))
    shifted = tf_resampler.image.translate(tilted, shifts, "bilinear").numpy()
    return shifted + 0.2 * random.standard_normal(shifted.shape, np.float32), upright


def transformer(antialias: bool) -> keras.Model:
    keras.utils.set_random_seed(0)
    image = keras.Input((ZOOM * SIZE, ZOOM * SIZE, 1))
    overview = keras.layers.Flatten()(keras.layers.AveragePooling2D(ZOOM)(image))
    features = keras.layers.Dense(64, "relu")(overview)
    identity = keras.initializers.Constant([1, 0, 0, 0, 1, 0])
    theta = keras.layers.Dense(6, kernel_initializer="zeros", bias_initializer=identity)(features)
    sampler = tf_resampler.layers.SpatialTransformer((SIZE, SIZE), antialias=antialias)
    return keras.Model(image, sampler([image, theta]))


def main() -> None:
    random = np.random.default_rng(0)
    training, (tilted, upright) = shapes(2048, random), shapes(512, random)
    rows = {"input": tilted}
    for label, antialias in (("plain", False), ("antialias", True)):
        model = transformer(antialias)
        before = np.mean((model(tilted) - upright) ** 2)
        model.compile(keras.optimizers.Adam(1e-3), "mse")
        with tqdm(total=EPOCHS, desc=label) as bar:
            progress = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_, bar=bar: bar.update())
            model.fit(*training, batch_size=32, epochs=EPOCHS, verbose=0, callbacks=[progress])
        rows[label] = model(tilted).numpy()
        after = np.mean((rows[label] - upright) ** 2)
        print(f"{label}: test loss {before:.4f} at first and {after:.4f} at last")

    figure, axes = plt.subplots(3, figsize=(9, 3.2), layout="constrained")
    for axis, (label, images) in zip(axes, rows.items(), strict=True):
        axis.imshow(np.hstack(images[:10, ..., 0]), cmap="gray")
        axis.set(ylabel=label, xticks=[], yticks=[])
    figure.savefig("spatial_transformer.png", dpi=90)
    print("saved spatial_transformer.png")


if __name__ == "__main__":
    main()
