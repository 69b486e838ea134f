"""How a galaxy's measured ellipticity responds to shear, by autodiff and by finite differences."""

import itertools

import numpy as np
import tensorflow as tf

import tf_resampler

SIZE = 33
PADDED = 192  # at least four times the stamp, which keeps the interpolant's ghosts faint
OFFSETS = np.float64(np.meshgrid(*[np.arange(SIZE) - SIZE // 2] * 2)).transpose(1, 2, 0)


def galaxy(offsets: tf.Tensor) -> tf.Tensor:
    """An elliptical profile, a few pixels wide and slightly off centre."""
    x, y = offsets[..., 0] - 0.3, offsets[..., 1] + 0.2
    return (1 + (0.8 * x * x + 0.5 * x * y + 1.3 * y * y) / 12) ** -3


def sheared(shear: tf.Tensor) -> tf.Tensor:
    x, y = OFFSETS[..., 0], OFFSETS[..., 1]
    return tf.stack([(1 - shear[0]) * x - shear[1] * y, (1 + shear[0]) * y - shear[1] * x], -1)


def ellipticity(stamp: tf.Tensor) -> tf.Tensor:
    x, y = OFFSETS[..., 0], OFFSETS[..., 1]
    weighted = stamp * np.exp(-(x * x + y * y) / 32)
    size, *shape = (tf.reduce_sum(weighted * m) for m in (x * x + y * y, x * x - y * y, 2 * x * y))
    return tf.stack(shape) / size


def resampled(shear: tf.Tensor, **options: str) -> tf.Tensor:
    warp = sheared(shear)[None] + SIZE // 2
    return tf_resampler.resampler(galaxy(OFFSETS)[None, ..., None], warp, **options)[0, ..., 0]


def sheared_spectrum(stamp: tf.Tensor, shear: tf.Tensor) -> tf.Tensor:
    """The Fourier transform of the stamp, sheared about its middle pixel as GalSim does it."""
    padded = tf.pad(tf.cast(stamp, tf.complex128), [[0, PADDED - SIZE]] * 2)
    # The centre goes to index 0 exactly. Any offset is a phase ramp, which the shear would turn.
    spectrum = tf.signal.fft2d(tf.roll(padded, [-(SIZE // 2)] * 2, [0, 1]))
    kx, ky = np.meshgrid(*[np.fft.fftfreq(PADDED, 1 / PADDED)] * 2)
    g1, g2 = shear[0], shear[1]
    warp = tf.stack([(1 + g1) * kx + g2 * ky, g2 * kx + (1 - g1) * ky], -1)
    warp /= tf.sqrt(1 - g1**2 - g2**2)
    # Negative frequencies lie at the far end of each axis, where only "wrap" finds them.
    return tf_resampler.resampler(
        spectrum[None, ..., None], warp[None], interpolation="quintic", fill_mode="wrap"
    )[0, ..., 0]


def sheared_in_fourier_space(stamp: tf.Tensor, shear: tf.Tensor) -> tf.Tensor:
    padded = tf.math.real(tf.signal.ifft2d(sheared_spectrum(stamp, shear)))
    return tf.roll(padded, [SIZE // 2] * 2, [0, 1])[:SIZE, :SIZE]


def fourier_response() -> np.ndarray:
    zero, columns = tf.zeros(2, tf.float64), []
    for direction in tf.eye(2, dtype=tf.float64):
        with tf.autodiff.ForwardAccumulator(zero, direction) as accumulator:
            shape = ellipticity(sheared_in_fourier_space(galaxy(OFFSETS), zero))
        columns.append(accumulator.jvp(shape))
    return np.stack(columns, -1)


def main() -> None:
    # Here, so that the functions above can be imported without them.
    import matplotlib.pyplot as plt
    from tqdm import tqdm

    zero = tf.zeros(2, tf.float64)
    with tf.GradientTape() as tape:
        tape.watch(zero)
        true_shape = ellipticity(galaxy(sheared(zero)))
    truth = tape.jacobian(true_shape, zero).numpy()
    print(f"response of the analytic profile: R11 = {truth[0, 0]:.5f}, R22 = {truth[1, 1]:.5f}")
    response = fourier_response()
    print(
        f"quintic in Fourier space: R11 = {response[0, 0]:.5f}; "
        f"off the analytic response by {np.abs(response - truth).max():.1e}"
    )

    figure, axes = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
    cases = list(itertools.product(("linear", "quintic"), ("symmetric", "right")))
    for axis, (interpolation, gradient) in zip(axes, tqdm(cases), strict=True):
        options = {"interpolation": interpolation, "gradient": gradient}
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(zero)
            stamp = resampled(zero, **options)
            shape = ellipticity(stamp)
        response, per_pixel = (tape.jacobian(target, zero).numpy() for target in (shape, stamp))
        pairs = [(resampled(h, **options), resampled(-h, **options)) for h in 1e-6 * np.eye(2)]
        measured = np.stack([ellipticity(a) - ellipticity(b) for a, b in pairs], -1) / 2e-6
        error = per_pixel[..., 0] - (pairs[0][0] - pairs[0][1]) / 2e-6
        tqdm.write(
            f"{interpolation:8}{gradient:10} R11 = {response[0, 0]:.5f}; off finite differences by "
            f"{np.abs(response - measured).max():.1e} (per pixel {np.abs(error).max():.1e}), "
            f"off the analytic response by {np.abs(response - truth).max():.1e}"
        )
        shown = axis.imshow(error, cmap="RdBu", vmin=-0.1, vmax=0.1)
        axis.set_title(f"{interpolation}, {gradient}")
        axis.set_axis_off()
    figure.colorbar(shown, label="autodiff minus differences, ∂stamp/∂g₁")
    figure.savefig("shear_response.png", dpi=90)
    print("saved shear_response.png")


if __name__ == "__main__":
    main()
