"""Normalised grids, against PyTorch."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import reference
from tests.helpers.sampling import exhaustive_when_portable, sampled_when_portable
from tests.helpers.support import Case, gradients, op_types
from tf_resampler import affine_grid, grid_sample, spatial_transformer_sampler


def with_torch(function, *arrays, upstream):
    torch = pytest.importorskip("torch")
    inputs = [torch.tensor(x, requires_grad=True) for x in arrays]
    result = function(torch.nn.functional, *inputs)
    return [
        result.detach().numpy(),
        *(g.numpy() for g in torch.autograd.grad(result, inputs, torch.tensor(upstream))),
    ]


class GridsTest(Case):
    @sampled_when_portable
    def test_grid_sample_equals_pytorch(self):
        for rank, mode, padding, corners in self.pairwise(
            (2, 3),
            ("bilinear", "nearest", "bicubic"),
            ("zeros", "border", "reflection"),
            (False, True),
        ):
            if (rank, mode) == (3, "bicubic"):
                continue
            data = self.noise(2, 3, *[4, 5, 6][:rank], dtype=float)
            grid = self.random.uniform(-2.5, 2.5, (2, *[3, 7, 2][:rank], rank))
            upstream = self.noise(2, 3, *grid.shape[1:-1], dtype=float)
            settings = mode, padding, corners
            expected = with_torch(
                lambda F, d, g, s=settings: F.grid_sample(d, g, *s), data, grid, upstream=upstream
            )
            actual = gradients(
                lambda d, g, s=settings: grid_sample(d, g, *s, data_format="channels_first"),
                data,
                grid,
                upstream=upstream,
            )
            for ours, theirs in zip(actual, expected, strict=True):
                self.close(ours, theirs, 1e-12, (rank, *settings))

    @exhaustive_when_portable
    def test_channels_first_to_the_second_order_and_mapped(self):
        data, grid = self.noise(2, 3, 5, 6, dtype=float), self.noise(2, 4, 3, 2, dtype=float)

        def derivatives(sample, data, grid):
            def energy(data, grid):
                return sum(
                    tf.reduce_sum(x**2) for x in gradients(lambda *x: sample(*x) ** 2, data, grid)
                )

            return gradients(energy, data, grid)

        first = functools.partial(grid_sample, mode="bicubic", data_format="channels_first")
        last = lambda d, g: grid_sample(tf.transpose(d, [0, 2, 3, 1]), g, "bicubic")  # noqa: E731
        for ours, expected in zip(
            derivatives(first, data, grid), derivatives(last, data, grid), strict=True
        ):
            self.close(ours, expected, 1e-12)
        mapped = tf.vectorized_map(lambda g: gradients(first, data, g), tf.stack([-grid, grid]))
        for ours, expected in zip(mapped, gradients(first, data, grid), strict=True):
            self.close(ours[1], expected, 1e-12)

    @sampled_when_portable
    def test_channels_first_is_read_in_place(self):
        first = functools.partial(grid_sample, data_format="channels_first", fill_value=0.5)
        cases = (
            (3, 2, 2, False),
            (37, 2, 2, False),
            (32, 1, 3, False),
            (6, 3, 1, True),
            (2, 0, 0, False),
        )
        for channels, images, grids, shared in self.thinned(cases, 5):
            data, grid = self.noise(images, channels, 5, 6), self.noise(grids, 4, 3, 2)

            def last(data, grid, shared=shared):
                data = tf.transpose(data, [0, 2, 3, 1])
                result = grid_sample(data, grid, fill_value=0.5, shared_warp=shared)
                return tf.transpose(result, [0, 3, 1, 2])

            sample = functools.partial(first, shared_warp=shared)
            specs = [tf.TensorSpec([None, channels, None, None]), tf.TensorSpec([None] * 3 + [2])]
            traced = tf.function(sample).get_concrete_function(*specs)
            kinds = op_types(traced)
            self.assertEqual("Transpose" in kinds, "ResamplerV2" not in kinds)
            for function in (sample, traced):
                pairs = gradients(function, data, grid), gradients(last, data, grid)
                for ours, expected in zip(*pairs, strict=True):
                    self.close(ours, expected, 1e-5, (channels, images, grids))
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "batch"):
            traced(tf.ones((2, channels, 5, 6)), tf.ones((3, 4, 3, 2)))

    def test_nearest_ties_equal_pytorch(self):
        x = np.arange(-3, 3, 0.125)
        grid = np.stack([x, 0 * x], -1)[None, None]
        for padding, (corners, width) in itertools.product(
            ("zeros", "border", "reflection"), ((False, 4), (True, 5))
        ):
            data, settings = (
                np.arange(1.0, width + 1).reshape(1, 1, 1, width),
                ("nearest", padding, corners),
            )
            expected = with_torch(
                lambda F, d, g, s=settings: F.grid_sample(d, g, *s),
                data,
                grid,
                upstream=np.ones((1, 1, 1, 48)),
            )[0]
            self.assertAllEqual(
                grid_sample(data, grid, *settings, data_format="channels_first"), expected, settings
            )

    def test_affine_grid_equals_pytorch(self):
        for size, corners in itertools.product(((3, 5), (2, 3, 4), (1, 3)), (False, True)):
            if corners and 1 in size:
                continue  # which PyTorch warns about
            theta, upstream = (
                self.noise(2, len(size), len(size) + 1, dtype=float),
                self.noise(2, *size, len(size), dtype=float),
            )
            expected = with_torch(
                lambda F, t, s=size, c=corners: F.affine_grid(t, (2, 1, *s), c),
                theta,
                upstream=upstream,
            )
            for ours, theirs in zip(
                gradients(
                    functools.partial(affine_grid, size=size, align_corners=corners),
                    theta,
                    upstream=upstream,
                ),
                expected,
                strict=True,
            ):
                self.close(ours, theirs, 1e-13)

    def test_spatial_transformer_sampler_equals_pytorch_with_corners(self):
        x, grid, upstream = (
            self.noise(2, 3, 4, 5, dtype=float),
            self.noise(2, 2, 6, 7, dtype=float),
            self.noise(2, 3, 6, 7, dtype=float),
        )
        expected = with_torch(
            lambda F, x, g: F.grid_sample(x, g.movedim(1, -1), align_corners=True),
            x,
            grid,
            upstream=upstream,
        )
        for ours, theirs in zip(
            gradients(spatial_transformer_sampler, x, grid, upstream=upstream),
            expected,
            strict=True,
        ):
            self.close(ours, theirs, 1e-12)

    def test_bicubic_volumes_and_the_smooth_rule(self):
        data, grid = (
            self.noise(1, 4, 5, 6, 2, dtype=float),
            self.random.uniform(-1.3, 1.3, (1, 2, 3, 4, 3)),
        )
        size = np.array([6, 5, 4])
        options = {"gradient": "smooth", "smoothing": 0.5}
        values, _, to_grid = gradients(
            lambda d, g: grid_sample(d, g, "bicubic", "border", **options), data, grid
        )
        warp, options = (
            ((grid + 1) * size - 1) / 2,
            {**options, "interpolation": "cubic_sharp", "fill_mode": "nearest"},
        )
        self.close(values, reference.sample(data, warp, **options), 1e-12)
        self.close(
            to_grid,
            reference.grad_warp(data, warp, np.ones(values.shape), **options) * size / 2,
            1e-12,
        )

    @sampled_when_portable
    def test_identity_is_exact_at_every_size(self):
        cases = itertools.product((False, True), [*range(1, 131), 224, 1024])
        for corners, n in self.thinned(cases, 7):
            image = self.noise(1, n, max(131 - n, 3), 1)
            grid = affine_grid(np.eye(2, 3, dtype=np.float32)[None], image.shape[1:3], corners)
            self.assertAllEqual(
                grid_sample(image, grid, align_corners=corners), image, (corners, n)
            )

    def test_identity_has_symmetric_gradients(self):
        for corners in (False, True):
            image = self.noise(1, 28, 27, 1)
            grid = affine_grid(np.eye(2, 3, dtype=np.float32)[None], (28, 27), corners)
            to_grid = gradients(functools.partial(grid_sample, image, align_corners=corners), grid)[
                1
            ]
            slopes = reference.grad_warp(image, reference.pixel_grid(28, 27), np.ones_like(image))
            self.close(to_grid, slopes * (np.array([27, 28]) - corners) / 2, 1e-6)


class PortableGridsTest(GridsTest):
    backend = "portable"
