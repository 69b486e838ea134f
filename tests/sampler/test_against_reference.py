"""Every combination of options against the reference: values, and first and second derivatives."""

import numpy as np
import tensorflow as tf

import tf_resampler
from tests.helpers import reference
from tests.helpers.sampling import sampled, sampled_when_portable
from tests.helpers.support import Case, gradients
from tf_resampler._native import loader


def with_extras(options, random):
    smoothing = float(random.choice([0, 0.75, 1.5])) if options["gradient"] == "smooth" else 0.0
    return {**options, "smoothing": smoothing, "fill_value": float(random.choice([0, -1.5]))}


class NativeTest(Case):
    def cases(self, rank):
        axes = (1, 2, 3), reference.INTERPOLATIONS, reference.FILL_MODES, reference.GRADIENTS
        return [
            with_extras({"interpolation": i, "fill_mode": f, "gradient": g}, self.random)
            for r, i, f, g in self.pairwise(*axes)
            if r == rank
        ]

    def check_to_second_order(self, rank):
        for options in self.cases(rank):
            data, warp, upstream = reference.scene(self.random, rank, self.random.integers(1, 4))
            d, w, g = inputs = [tf.constant(x) for x in (data, warp, upstream)]
            data_step, warp_step = (
                self.noise(*data.shape, dtype=float),
                self.noise(*warp.shape, dtype=float),
            )
            with tf.GradientTape() as outer:
                outer.watch(inputs)
                values, to_data, to_warp = gradients(
                    lambda d, w, o=options: tf_resampler.resampler(d, w, **o), d, w, upstream=g
                )
                change = tf.reduce_sum(to_data * data_step) + tf.reduce_sum(to_warp * warp_step)
            self.close(values, reference.sample(data, warp, **options), 1e-12, options)
            self.close(
                to_data, reference.grad_data(data.shape, warp, upstream, **options), 1e-12, options
            )
            self.close(
                to_warp, reference.grad_warp(data, warp, upstream, **options), 1e-11, options
            )

            unfilled = {**options, "fill_value": 0}
            expected = [
                0,
                reference.grad_warp(data_step, warp, upstream, **unfilled),
                reference.sample(data_step, warp, **unfilled),
            ]
            for i, order in enumerate(np.eye(rank, dtype=int).tolist()):
                step = warp_step[..., i : i + 1]
                expected[0] += reference.grad_data(
                    data.shape, warp, step * upstream, order=order, **options
                )
                expected[1] += reference.grad_warp(
                    data, warp, step * upstream, order=order, **options
                )
                expected[2] += step * reference.sample(data, warp, order=order, **options)
            for actual, wanted in zip(outer.gradient(change, inputs), expected, strict=True):
                self.close(actual, wanted, 1e-9, options)

    @sampled
    def test_1d(self):
        self.check_to_second_order(1)

    @sampled
    def test_2d(self):
        self.check_to_second_order(2)

    @sampled
    def test_3d(self):
        self.check_to_second_order(3)

    def instruction_sets(self):
        library = loader.require()
        self.addCleanup(library.select_isa, library.isa)
        for isa in library.supported_isas:
            library.select_isa(isa)
            yield isa

    def check_first_order(self, data, warp, upstream, options, tolerance):
        wide = [
            x.astype(np.complex128 if np.iscomplexobj(x) else np.float64)
            for x in (data, warp, upstream)
        ]
        expected = [
            reference.sample(*wide[:2], **options),
            reference.grad_data(data.shape, *wide[1:], **options),
            reference.grad_warp(*wide, **options),
        ]
        for isa in self.instruction_sets():
            results = gradients(
                lambda d, w: tf_resampler.resampler(d, w, **options),
                data,
                warp,
                upstream=tf.constant(upstream),
            )
            for actual, wanted, like in zip(results, expected, (data, data, warp), strict=True):
                self.assertEqual(actual.dtype, tf.as_dtype(like.dtype))
                self.close(
                    actual.numpy().astype(wanted.dtype),
                    wanted,
                    tolerance,
                    (isa, data.shape, data.dtype, warp.dtype, options),
                )

    @sampled
    def test_float32(self):
        for rank in (1, 2, 3):
            for options in self.cases(rank):
                channels = self.random.choice([1, 2, 3, 4, 5, 16, 21])
                self.check_first_order(
                    *reference.scene(self.random, rank, channels, np.float32), options, 5e-6
                )

    @sampled_when_portable
    def test_specialised_shapes(self):
        for rank, interpolation in ((2, "linear"), (3, "linear"), (2, "cubic")):
            for index, channels in self.thinned(
                enumerate([1, 2, 3, 4, 5, 8, 16, 21, 64, 130]), 3, rank - 2
            ):
                options = {
                    "interpolation": interpolation,
                    "fill_mode": reference.FILL_MODES[index % 5],
                    "fill_value": index % 3,
                }
                data, warp, upstream = reference.scene(
                    self.random, rank, channels, np.float32, 300, [6, 9, 7][:rank]
                )
                warp[:, :200] = (
                    1 + warp[:, :200] % 3
                )  # whole vectors of points that are off the rim
                self.check_first_order(data, warp, upstream, options, 5e-6)

    @sampled_when_portable
    def test_every_pair_of_dtypes(self):
        roundings = {
            tf.float16: 2**-10,
            tf.bfloat16: 2**-7,
            tf.float32: 5e-6,
            tf.float64: 1e-12,
            tf.complex64: 5e-6,
            tf.complex128: 1e-12,
        }
        warp_dtypes = tf.float16, tf.bfloat16, tf.float32, tf.float64
        shapes = (2, "linear", 1), (3, "linear", 3), (2, "cubic", 20), (1, "quintic", 2)
        for data_dtype, warp_dtype, shape in self.pairwise(roundings, warp_dtypes, shapes):
            rank, interpolation, channels = shape
            data, warp, upstream = reference.scene(
                self.random, rank, channels, spatial=[5, 6, 4][:rank]
            )
            options = {"interpolation": interpolation, "fill_value": 0.5}
            if data_dtype.is_complex:
                data, upstream = data + 1j * data[::-1], upstream - 2j * upstream[::-1]
                options["fill_value"] = 0.5 - 2j
            data, upstream = (x.astype(data_dtype.as_numpy_dtype) for x in (data, upstream))
            tolerance = max(roundings[data_dtype], roundings[warp_dtype])
            self.check_first_order(
                data, warp.astype(warp_dtype.as_numpy_dtype), upstream, options, tolerance
            )

    @sampled
    def test_splat(self):
        for rank in (1, 2, 3):
            for options in self.cases(rank)[::4]:
                options = {
                    name: options[name] for name in ("interpolation", "fill_mode", "gradient")
                }
                image, warp, values = reference.scene(self.random, rank)
                size = image.shape[1:-1]
                results = gradients(
                    lambda v, w, s=size, o=options: tf_resampler.splat(v, w, s, **o),
                    values,
                    warp,
                    upstream=image,
                )
                self.close(
                    results[0],
                    reference.grad_data(image.shape, warp, values, **options),
                    1e-12,
                    options,
                )
                self.close(results[1], reference.sample(image, warp, **options), 1e-12, options)
                self.close(
                    results[2], reference.grad_warp(image, warp, values, **options), 1e-11, options
                )


class PortableTest(NativeTest):
    backend = "portable"

    def cases(self, rank):
        """Each option at every rank, but each combination at only one: eager ops are slow."""
        cases = super().cases(rank)
        if not self.in_full:
            return cases
        return [case for i, case in enumerate(cases) if (i + i // 3 + i // 15) % 3 == rank - 1]

    def instruction_sets(self):
        yield "portable"
