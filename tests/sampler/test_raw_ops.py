"""The raw ops, with random attributes and shapes: each call runs or is refused."""

import numpy as np
import tensorflow as tf

from tests.helpers.support import Case
from tf_resampler._native import loader, ops
from tf_resampler._tf_private import op_definition

_INTEGERS = [0, 1, 2, 3, 15, -1, -2, -4, 2**31 - 1, 2**31, -(2**31), 2**63 - 1, -(2**63)]
_REALS = [0, 0, 0, 0, 0.5, 8, 9, -1, 1e-40, np.inf, np.nan]


class RawOpsTest(Case):
    def pick(self, items):
        return items[self.random.integers(len(items))]

    def attribute(self, definition, rank):
        names = [name.decode() for name in definition.allowed_values.list.s]
        one = {
            "string": lambda: self.pick(names),
            "int": lambda: self.pick(_INTEGERS),
            "float": lambda: float(self.pick(_REALS)),
            "bool": lambda: self.pick([False, True]),
        }
        if definition.type.startswith("list("):
            return [
                one[definition.type[5:-1]]() for _ in range(self.pick([rank, rank, rank, 1, 4]))
            ]
        return one[definition.type]()

    def inputs(self, op, rank):
        """Shapes that fit, but for one size in every few calls."""
        spatial, points = (self.random.integers(1, 5, rank).tolist() for _ in range(2))
        shapes = {
            "data": [2, *spatial, 2],
            "warp": [2, *spatial, rank],
            "matrix": [2, self.pick([rank, rank + 1]), rank + 1],
            "values": [2, *spatial, 2],
            "grad_output": [2, *spatial, 2],
            "layout": [2, *points, 0],
            "fill_value": self.pick([[], [2]]),
            "image_index": [2],
            "parameters": [2, rank],
            "row_starts": [3],
            "columns": [5],
            "weights": [5],
            "source": [1, *spatial, 0],
            "target": [1, *points, 0],
            "queries": [2, 3, 2],
            "boxes": [2, 1 + rank],
            "corners": [2, 2 * rank],
            "scales": self.pick([[], [1], [3]]),
            "levels": [2],
        }
        shapes |= {
            "ResamplerV2Matrices": {"parameters": self.pick([[2], [2], [2, 2], [2, 2 * rank]])},
            "ResamplerV2Sums": {"warp": [2, 3, 2, 4, rank], "weights": [2, 3, 2, 4]},
        }.get(op.name, {})
        found = {}
        for argument in op.input_arg:
            shape = list(shapes[argument.name])
            if shape and self.random.random() < 0.05:
                shape[self.random.integers(len(shape))] = self.pick([0, 1, 7])
            value = self.random.uniform(-1, 4, shape) * self.pick([1, 1, 1, 1e30])
            if argument.type == tf.int32:
                value = self.random.integers(self.pick([0, 0, -2]), self.pick([2, 2, 6]), shape)
            tensor = tf.cast(value, argument.type or tf.float32)
            count = self.pick(
                {"levels": [1], "binned": [0, 0, 0, 1]}.get(argument.number_attr, [0, 1])
            )
            found[argument.name] = [tensor] * count if argument.number_attr else tensor
        return found

    def test_random_attributes(self):
        module = loader.require().ops
        names = [n for n in dir(module) if n.startswith("ResamplerV2")]
        self.assertGreaterEqual(len(names), 7)
        for name in names:
            op, ran = op_definition(name), 0
            inferred = {x.number_attr for x in op.input_arg}
            for _ in range(150):
                rank = self.pick([1, 2, 3])
                attributes = {
                    a.name: tf.float32 if a.name == "Tout" else self.attribute(a, rank)
                    for a in op.attr
                    if a.name == "Tout"
                    or (a.type != "type" and a.name not in inferred and self.random.random() < 0.3)
                }
                try:
                    ops.wrapper_of(name)(**self.inputs(op, rank), **attributes)
                    ran += 1
                except tf.errors.InvalidArgumentError as error:
                    self.assertNotIn("Check failed", error.message)
            self.assertBetween(ran, 5, 149, name)

    def test_the_largest_order_gives_zeros_or_a_refusal(self):
        data, warp = tf.ones((1, 4, 1)), tf.constant([[[0.25]]])
        raw = loader.require().ops
        settings = {"order": [2**31 - 1], "coordinates": "edges"}
        self.assertAllEqual(raw.resampler_v2(data, warp, [], [], **settings), [[[0]]])
        with self.assertRaisesRegex(
            tf.errors.InvalidArgumentError, "at most 2147483647 derivatives"
        ):
            raw.resampler_v2_grad(data, warp, warp, [], [], **settings)
