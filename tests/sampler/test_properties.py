"""Seeded properties, over random shapes and options."""

import functools

import numpy as np
import tensorflow as tf

from tests.helpers import reference
from tests.helpers.support import BEST_BACKEND, Case, gradients, needs_kernels
from tf_resampler import resampler, splat


class PropertiesTest(Case):
    backend = BEST_BACKEND

    def scenes(self, count=40, dtype=np.float64, **fixed):
        every = list(reference.every_option())
        for _ in range(count):
            options = {**every[self.random.integers(len(every))], **fixed}
            data, warp, upstream = reference.scene(
                self.random, self.random.integers(1, 4), self.random.integers(1, 7), dtype, 150
            )
            # On a lattice, so that flips and shifts are exact; with no ties for `nearest`.
            warp = np.where(warp % 1 == 0, warp, np.floor(warp * 32) / 32 + 1 / 64).astype(dtype)
            yield functools.partial(resampler, **options), options, data, warp, upstream

    def test_splat_is_the_transpose(self):
        for sample, options, data, warp, values in self.scenes():
            pushed = splat(values, warp, data.shape[1:-1], **options)
            self.close(np.sum(pushed * data), np.sum(sample(data, warp) * values), 1e-12, options)

    def test_a_flip_flips_the_gradient(self):
        for gradient in ("symmetric", "smooth"):
            for sample, options, data, warp, upstream in self.scenes(20, gradient=gradient):
                mirrored = warp.copy()
                mirrored[..., 0] = data.shape[-2] - 1 - warp[..., 0]
                plain = gradients(sample, data, warp, upstream=upstream)
                flipped = gradients(sample, np.flip(data, -2), mirrored, upstream=upstream)
                self.close(flipped[0], plain[0], 1e-12, options)
                self.close(flipped[1], np.flip(plain[1], -2), 1e-12, options)
                self.close(flipped[2], plain[2] * [-1, 1, 1][: warp.shape[-1]], 1e-11, options)

    def test_an_integer_shift_shifts(self):
        for sample, options, data, warp, upstream in self.scenes(fill_mode="wrap"):
            shift = self.random.integers(-9, 9, warp.shape[-1])
            roll = functools.partial(np.roll, shift=shift[::-1], axis=range(1, data.ndim - 1))
            plain = gradients(sample, data, warp, upstream=upstream)
            moved = gradients(sample, roll(data), warp + shift, upstream=upstream)
            for actual, expected in zip(moved, (plain[0], roll(plain[1]), plain[2]), strict=True):
                self.close(actual, expected, 1e-12, options)

    def test_batching_of_points_does_not_matter(self):
        for sample, options, data, warp, upstream in self.scenes(dtype=np.float32):
            whole = gradients(sample, data[:1], warp[:1], upstream=upstream[:1])
            order = self.random.permutation(150)
            regroup = lambda x, order=order: np.reshape(np.asarray(x)[0, order], (5, 3, 10, -1))  # noqa: E731
            parts = gradients(sample, data[:1], regroup(warp), upstream=regroup(upstream))
            for actual, expected in zip(
                parts, (regroup(whole[0]), whole[1], regroup(whole[2])), strict=True
            ):
                self.close(actual, expected, 3e-6, options)

    @needs_kernels
    def test_threads_within_one_image_agree_with_float64(self):
        """Float32 takes the specialised kernels, and float64 does not."""
        for spatial, channels in (
            ((150, 170), 1),
            ((150, 170), 3),
            ((90, 70), 21),
            ((30, 31, 33), 1),
            ((30, 31, 33), 3),
        ):
            for fill_mode in reference.FILL_MODES:
                grid = reference.pixel_grid(*spatial)
                warp = grid + np.round(self.noise(*grid.shape) * 8) / 4
                data, upstream = (
                    self.noise(1, *spatial, channels),
                    self.noise(1, *spatial, channels),
                )
                sample = functools.partial(resampler, fill_mode=fill_mode)
                expected = gradients(
                    sample, tf.cast(data, tf.float64), tf.cast(warp, tf.float64), upstream=upstream
                )
                for actual, wanted in zip(
                    gradients(sample, data, warp, upstream=upstream), expected, strict=True
                ):
                    self.close(actual, wanted, 2e-6, (spatial, channels, fill_mode))
