"""Numbers held as the sum of two float32s, which gives about 45 bits where float64 is missing.

This is Dekker's double-word arithmetic. The products that must be exact are taken between 12-bit
halves, which float32 multiplies without rounding. So the results stay right if a compiler fuses a
multiplication with an addition.
"""

from typing import NamedTuple

import tensorflow as tf

from tf_resampler._core.algebra import as_floats
from tf_resampler._core.shapes import Size


class DoubleWord(NamedTuple):
    high: tf.Tensor
    low: tf.Tensor | float = 0.0

    @staticmethod
    def of_integers(whole: Size, like: tf.Tensor) -> "DoubleWord":
        """Converts any int32 exactly, except the largest 127. `like` is passed to `as_floats`."""
        low = whole % 128
        return _exact_sum(as_floats(whole - low, like), as_floats(low, like))

    def plus(self, other: "DoubleWord") -> "DoubleWord":
        total = _exact_sum(self.high, other.high)
        return _exact_sum(total.high, total.low + (self.low + other.low))

    def times(self, other: "DoubleWord") -> "DoubleWord":
        (a, b), (c, d) = _halves(self.high), _halves(other.high)
        first = _exact_sum(a * c, a * d)
        second = _exact_sum(first.high, b * c)
        small_terms = b * d + (self.high * other.low + self.low * other.high)
        return DoubleWord(second.high, first.low + second.low + small_terms)

    def over(self, other: "DoubleWord") -> "DoubleWord":
        quotient = self.high / other.high
        remainder = self.plus(other.times(DoubleWord(-quotient)))
        return DoubleWord(quotient, remainder.high / other.high)


def _exact_sum(a: tf.Tensor, b: tf.Tensor) -> DoubleWord:
    """Returns the rounded sum of `a` and `b` and its rounding error, by Knuth's TwoSum."""
    total = a + b
    share_of_b = total - a
    return DoubleWord(total, (a - (total - share_of_b)) + (b - share_of_b))


def _halves(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Splits `x` into two floats of at most 12 significant bits each, whose sum is `x`."""
    shifted = x * 4096
    upper = (shifted + x) - shifted
    return upper, x - upper
