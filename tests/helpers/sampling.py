"""Lets the quick tests run a sample of a matrix of cases, while `-m exhaustive` runs all of it."""

import functools
import inspect
import itertools

import pytest


def covering_pairs(*axes):
    """A few rows of the axes' product, in which every two values of different axes meet."""
    axes = [list(axis) for axis in axes]
    rows = itertools.product(*(range(len(axis)) for axis in axes))
    pairs_in = {row: set(itertools.combinations(enumerate(row), 2)) for row in rows}
    missing, chosen = set().union(*pairs_in.values()), []
    while missing:
        best = max(pairs_in, key=lambda row: len(pairs_in[row] & missing))
        missing -= pairs_in[best]
        chosen.append(best)
    return [tuple(axis[k] for axis, k in zip(axes, row, strict=True)) for row in sorted(chosen)]


def sampled(test):
    """Makes two tests of one that takes its cases from `self.pairwise` or `self.thinned`.

    The first keeps the name, runs a sample, and has the marker `sample`. The second ends in
    `_in_full`, runs every case, and has the marker `exhaustive`.
    """
    test.sampled_under = ("native", "portable", "auto")
    return test


def sampled_when_portable(test):
    """As `sampled`, for a test that the kernels run quickly in full."""
    test.sampled_under = ("portable",)
    return test


def exhaustive_when_portable(test):
    """Marks a test's portable variant as exhaustive: it is slow, and has no cases to sample."""
    test.exhaustive_under = ("portable",)
    return test


def _variant(test, marker, in_full):
    @functools.wraps(test)
    def run(self):
        self.in_full = in_full
        test(self)

    run.sampled_under = run.exhaustive_under = ()
    return marker(run)


class Sampling:
    """A base for test classes, which gives the decorators above their effect."""

    backend = "native"
    in_full = True

    def __init_subclass__(cls, **keywords):
        super().__init_subclass__(**keywords)
        for name, test in inspect.getmembers(cls, inspect.isfunction):
            if cls.backend in getattr(test, "sampled_under", ()):
                setattr(cls, name, _variant(test, pytest.mark.sample, in_full=False))
                setattr(cls, f"{name}_in_full", _variant(test, pytest.mark.exhaustive, True))
            elif cls.backend in getattr(test, "exhaustive_under", ()):
                setattr(cls, name, _variant(test, pytest.mark.exhaustive, in_full=True))

    def pairwise(self, *axes):
        """The product of the axes. A sample of it still holds every pair of values."""
        return list(itertools.product(*axes)) if self.in_full else covering_pairs(*axes)

    def thinned(self, cases, step, start=0):
        """The cases. A sample of them is `cases[start::step]`."""
        return list(cases) if self.in_full else list(cases)[start::step]
