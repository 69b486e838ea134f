"""A deformable convolution learns, from offsets of zero, to undo a shift that each image encodes.

At zero every tap lies on a pixel centre, so the gradient rule decides the first steps.
"""

import numpy as np
import tensorflow as tf

import tf_resampler

keras = tf.keras
SIZE, EPOCHS, SEEDS = 24, 6, range(5)


def textures(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Textures with their shift in two more channels, and the same textures shifted."""
    noise = random.standard_normal((count, SIZE // 2, SIZE // 2, 1), np.float32)
    images = tf_resampler.resize(noise, (SIZE, SIZE), "bicubic").numpy()
    shifts = np.float32(random.uniform(-2, 2, (count, 1, 1, 2)) + np.zeros((SIZE, SIZE, 2)))
    shifted = tf_resampler.fields.warp(images, shifts, fill_mode="constant").numpy()
    return np.concatenate([images, shifts], -1), shifted


def trained_loss(gradient: str, seed: int) -> tuple[float, float]:
    """On other images, after the first epoch and after the last."""
    random = np.random.default_rng(seed)
    training, test = textures(512, random), textures(128, random)
    keras.utils.set_random_seed(seed)
    layer = tf_resampler.layers.DeformableConv(1, 3, gradient=gradient)
    model = keras.Sequential([keras.Input((SIZE, SIZE, 3)), layer])
    model.compile(keras.optimizers.Adam(0.01), "mse")
    history = model.fit(*training, batch_size=16, epochs=EPOCHS, validation_data=test, verbose=0)
    return history.history["val_loss"][0], history.history["val_loss"][-1]


def main() -> None:
    for gradient in ("symmetric", "right"):
        first, last = np.transpose([trained_loss(gradient, seed) for seed in SEEDS])
        print(
            f"{gradient}: test loss {first.mean():.4f} ± {first.std():.4f} after one epoch, and "
            f"{last.mean():.4f} ± {last.std():.4f} after {EPOCHS}, over {len(SEEDS)} seeds"
        )


if __name__ == "__main__":
    main()
