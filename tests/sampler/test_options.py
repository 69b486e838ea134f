"""Fill modes per axis, fill values per channel, indexing, shared warps and bool masks."""

import functools
import itertools

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.support import BAD_ARGUMENT, Case, gradients
from tf_resampler import image, resampler, splat


class OptionsTest(Case):
    def test_all_together_against_the_reference(self):
        kernels = [("linear", "symmetric"), ("cubic", "right"), ("nearest", "smooth")]
        for rank, (interpolation, gradient) in itertools.product((1, 2, 3), kernels):
            for dtype, channels, tolerance in ((np.float64, 2, 1e-11), (np.float32, 5, 5e-6)):
                data, warp, upstream = reference.scene(self.random, rank, channels, dtype, batch=3)
                options = {
                    "interpolation": interpolation,
                    "gradient": gradient,
                    "fill_mode": self.random.choice(
                        [*reference.FILL_MODES, "constant"], rank
                    ).tolist(),
                    "fill_value": self.noise(channels).tolist(),
                }
                sample = functools.partial(resampler, indexing="ij", shared_warp=True, **options)
                actual = gradients(sample, data, warp[:1, :, ::-1], upstream=upstream)
                warp = warp[:1].repeat(3, 0)
                expected = [
                    reference.sample(data, warp, **options),
                    reference.grad_data(data.shape, warp, upstream, **options),
                    reference.grad_warp(data, warp, upstream, **options).sum(0)[None, :, ::-1],
                ]
                for ours, wanted in zip(actual, expected, strict=True):
                    self.close(ours, wanted, tolerance, options)

    def test_second_derivatives_and_those_of_the_fill_values(self):
        data, warp, upstream = reference.scene(self.random, 2, 2, points=4, spatial=(4, 5))
        warp = self.random.uniform(-1.5, 5, warp[:1].shape)

        def energy(warp, fill):
            options = {"fill_mode": ("constant", "wrap"), "indexing": "ij", "shared_warp": True}
            sample = functools.partial(
                resampler, data, interpolation="cubic", fill_value=fill, **options
            )
            values, slopes = gradients(sample, warp, upstream=upstream)
            return tf.reduce_sum(slopes**2) + tf.reduce_sum(values**2)

        fill = np.float64([0.5, -2])
        _, to_warp, to_fill = gradients(energy, warp, fill)
        self.close(to_warp, self.differences(lambda w: energy(w, fill), warp), 1e-7)
        self.close(to_fill, self.differences(lambda f: energy(warp, f), fill), 1e-7)

    def test_splat_is_the_transpose(self):
        data, warp, values = reference.scene(self.random, 3, spatial=(3, 4, 5))
        options = {
            "fill_mode": ["wrap", "constant", "mirror"],
            "indexing": "ij",
            "shared_warp": True,
        }
        _, to_data, to_warp = gradients(
            functools.partial(resampler, **options), data, warp[:1], upstream=values
        )
        sums, _, again = gradients(
            functools.partial(splat, size=(3, 4, 5), **options), values, warp[:1], upstream=data
        )
        self.close(sums, to_data, 1e-12)
        self.close(again, to_warp, 1e-12)

    def test_a_panorama(self):
        panorama = self.noise(1, 5, 8, 1)
        extended = np.pad(panorama, [(0, 0), (6, 6), (0, 0), (0, 0)], "edge")
        extended = np.pad(extended, [(0, 0), (0, 0), (6, 6), (0, 0)], "wrap")
        warp = np.float32(self.random.integers(-24, 80, (1, 200, 2)) / 8).clip(max=[10, 8])
        self.close(
            resampler(panorama, warp, interpolation="cubic", fill_mode=("nearest", "wrap")),
            resampler(extended, warp + 6, interpolation="cubic"),
            1e-6,
        )

    def test_a_fill_colour(self):
        colour, black = [124, 116, 104], np.zeros((20, 20, 3), np.uint8)
        for interpolation, fill in (("nearest", colour), ("bilinear", tf.constant(colour))):
            turned = image.rotate(black, 0.7, interpolation, fill_value=fill).numpy()
            self.assertAllEqual(turned[::19, ::19], np.tile(colour, (2, 2, 1)))
            self.assertAllEqual(turned[10, 10], [0, 0, 0])
        crop = tfr.crop_and_resize(
            black[None], [[-1, 0, 0, 1]], [0], (2, 1), extrapolation_value=[0.5, 1, 2]
        )
        self.assertAllEqual(crop[0, :, 0], [[0.5, 1, 2], [0, 0, 0]])
        outside = resampler(np.ones((1, 2, 2), np.complex64), [[[9.0]]], fill_value=[1j, 2])
        self.assertAllEqual(outside, [[[1j, 2]]])

    def test_bool_masks(self):
        mask, warp = self.noise(2, 6, 7, 1) > 0, self.noise(2, 6, 7, 2)
        for call in (
            lambda x: resampler(x, 4 * warp, interpolation="nearest", fill_value=True),
            lambda x: image.rotate(x, 0.7),
            lambda x: image.dense_image_warp(x, warp, interpolation="nearest"),
            lambda x: tfr.grid_sample(x, warp, "nearest"),
            lambda x: tfr.crop_and_resize(x, [[0, 0, 1.2, 1]], [1], (3, 9), "nearest"),
            lambda x: tfr.resize(x, (4, 9), "nearest"),
        ):
            result = call(mask)
            self.assertEqual(result.dtype, tf.bool)
            self.assertAllEqual(result, call(mask.astype(np.float32)) > 0)
        for call in (
            lambda: resampler(mask, warp),
            lambda: image.rotate(mask, 1, "bilinear"),
            lambda: tfr.resize(mask, (3, 3)),
        ):
            with self.assertRaisesRegex(TypeError, "bool.*nearest"):
                call()

    def test_front_ends_take_the_options(self):
        data, grid = self.noise(2, 5, 6, 2), self.noise(1, 5, 6, 2)
        tiled, swapped = grid.repeat(2, 0), grid[..., ::-1]
        shared = {"indexing": "ij", "shared_warp": True}
        self.assertAllEqual(tfr.grid_sample(data, swapped, **shared), tfr.grid_sample(data, tiled))
        self.assertAllEqual(
            image.dense_image_warp(data, swapped, indexing="xy"),
            image.dense_image_warp(data, tiled),
        )
        first = functools.partial(np.moveaxis, source=-1, destination=1)
        self.assertAllEqual(
            tfr.spatial_transformer_sampler(first(data), first(swapped), **shared),
            tfr.spatial_transformer_sampler(first(data), first(tiled)),
        )
        self.close(
            tfr.grid_sample(data, tiled, padding_mode=["border", "zeros"], align_corners=True),
            resampler(data, (tiled + 1) * np.float32([2.5, 2]), fill_mode=["nearest", "constant"]),
            1e-5,
        )

    def test_a_warp_whose_batch_is_unknown_may_be_shared(self):
        data, warp = self.noise(3, 5, 6, 2), self.noise(3, 4, 2) + 2

        @tf.function(input_signature=[tf.TensorSpec([None, 5, 6, 2]), tf.TensorSpec([None, 4, 2])])
        def run(data, warp):
            return gradients(functools.partial(resampler, shared_warp=True), data, warp)

        for given in (warp, warp[:1]):
            expected = gradients(lambda d, w: resampler(d, w + tf.zeros((3, 1, 1))), data, given)
            for actual, wanted in zip(run(data, given), expected, strict=True):
                self.close(actual, wanted, 1e-6)

    def test_lists_of_the_wrong_length_give_both_lengths(self):
        data, warp = self.noise(2, 4, 5, 3), self.noise(2, 6, 2)
        for call in (
            functools.partial(resampler, data, warp),
            functools.partial(image.rotate, data, 1),
        ):
            with self.assertRaisesRegex(BAD_ARGUMENT, "fill_mode lists 3 modes.* 2 spatial"):
                call(fill_mode=["wrap"] * 3)
            with self.assertRaisesRegex(BAD_ARGUMENT, r"one value per channel.*2.*\b3\b"):
                call(fill_value=[1, 2])
        with self.assertRaisesRegex(BAD_ARGUMENT, "shared_warp=True"):
            resampler(data, warp[:1])


class PortableOptionsTest(OptionsTest):
    backend = "portable"
