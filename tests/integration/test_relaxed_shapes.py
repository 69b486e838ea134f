"""After 32 traces of an op, forward mode forgets the sizes and ranks that have varied."""

import math
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import forwardprop

import tf_resampler as tfr
from tests.helpers.sampling import sampled
from tests.helpers.support import Case


class RelaxedShapesTest(Case):
    def setUp(self):
        super().setUp()
        self.stack.enter_context(mock.patch.object(forwardprop, "_TRACE_COUNT_LIMIT", 0))

    def check(self, function, *shapes):
        inputs, moves = ([self.noise(*s, dtype=float) for s in shapes] for _ in range(2))
        tensors = [tf.constant(x) for x in inputs]
        with tf.autodiff.ForwardAccumulator(tensors, [tf.constant(x) for x in moves]) as forward:
            result = function(*tensors)
        below, above = (
            function(*(x + h * move for x, move in zip(inputs, moves, strict=True)))
            for h in (-1e-7, 1e-7)
        )
        self.close(forward.jvp(result), (above - below) / 2e-7, 1e-6, shapes)

    @sampled
    def test_bins_that_vary(self):
        for count, size in self.thinned([(1, (2, 3)), (3, (2,)), (2, (3, 1)), (2, (1, 2, 2))], 2):
            rank = len(size)

            def pooled(data, boxes, count=count, size=size, rank=rank):
                corners = 0.2 * boxes + np.repeat([1.0, 4], rank)
                return tfr.roi_align(data, corners, [0] * count, size, sampling_ratio=2)

            self.check(pooled, [1, *[5] * rank, 2], [count, 2 * rank])

    @sampled
    def test_groups_that_vary(self):
        def summed(data, warp, weights, fill):
            return tfr.weighted_sum(data, warp, weights, fill_value=fill)

        cases = [(2, [3], 2, 2), (1, [], 1, 1), (2, [2], 4, 3), (3, [2, 2], 2, 2)]
        for rank, places, groups, points in self.thinned(cases, 2):
            rows = [2, *places, groups, points]
            self.check(summed, [2, *[3] * rank, 4], [*rows, rank], rows, [4])

    @sampled
    def test_windows_that_vary(self):
        def costs(data, warp, queries):
            return tfr.correlation_lookup(data, warp, queries, 1)

        for rank, places in self.thinned([(2, [3]), (1, []), (2, [2, 2])], 2):
            rows = [math.prod(places), *places]
            self.check(costs, [1, *[3] * rank, 2], [*rows, rank], [*rows, 2])
