"""The sampler's options, parsed once and then carried as one value."""

import functools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from tf_resampler._core.filters import SAMPLER_NAMES

_T = TypeVar("_T")

# These never reach an op: see splines.py.
SPLINE_DEGREES = {f"spline{degree}": degree for degree in (2, 3, 4, 5)}
INTERPOLATIONS = {"nearest": "nearest", **SAMPLER_NAMES, **{name: name for name in SPLINE_DEGREES}}
FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
PERIODIC = FILL_MODES[2:]
GRADIENTS = ("symmetric", "right", "smooth")
CHANNELS_FIRST = {"channels_last": False, "channels_first": True}
MAX_SMOOTHING = 8


class Options(NamedTuple):
    """The ops' shared attributes, under their names."""

    interpolation: str = "linear"
    fill_mode: str = "constant"
    gradient: str = "symmetric"
    smoothing: float = 0.0
    coordinates: str = "pixels"
    order: tuple[int, ...] = ()  # derivatives per component of the warp; empty for none
    fill_modes: tuple[str, ...] = ()  # per spatial axis, ordered as in data; replaces `fill_mode`
    indexing: str = "usual"  # which is "xy", but "ij" for a flow
    shared_warp: bool = False  # a warp of batch 1 serves every image
    reflect_ties: bool = False  # under `reflect`, a tie rounds as its mirror image in the data does
    sees_behind: bool = False  # a matrix's points of negative depth are not void
    repeats: int = 1  # each warp serves this many consecutive images; only on the kernels
    antialias: bool = False
    margin: int = 0  # axes that are not periodic hold this many extra pixels at each end

    def fill_mode_of(self, axis: int) -> str:
        """`axis` counts from x, which is data's last spatial axis."""
        return self.fill_modes[-1 - axis] if self.fill_modes else self.fill_mode

    def component_of(self, axis: int, rank: int) -> int:
        """The warp's component that holds the coordinate along `axis`, which counts from x."""
        usual = "ij" if self.coordinates == "flow" else "xy"
        rows_first = (usual if self.indexing == "usual" else self.indexing) == "ij"
        return rank - 1 - axis if rows_first else axis

    def margin_of(self, axis: int) -> int:
        return 0 if self.fill_mode_of(axis) in PERIODIC else self.margin

    def picks_one_pixel(self) -> bool:
        return self.interpolation in ("nearest", "nearest_away")

    def raised(self, component: int, rank: int) -> "Options":
        """The options of the derivative along one component of the warp."""
        order = self.order or (0,) * rank
        return self._replace(order=tuple(n + (i == component) for i, n in enumerate(order)))

    def ties_away(self) -> "Options":
        """Rounds `nearest` as TensorFlow's image ops do, which reflect a coordinate first."""
        if self.interpolation != "nearest":
            return self
        return self._replace(interpolation="nearest_away", reflect_ties=True)


def choose(argument: str, value: Any, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(
            f"{argument} must be one of {', '.join(map(repr, choices))}; got {value!r}"
        )
    return value.lower()


def translate(argument: str, value: Any, meanings: Mapping[str, _T]) -> _T:
    return meanings[choose(argument, value, meanings)]


def flag(argument: str, value: Any) -> bool:
    if type(value) is bool:
        return value
    if tf.is_tensor(value) or value not in (None, False, True):
        raise ValueError(f"{argument} must be True or False; got {value!r}")
    return bool(value)


def _parse(
    interpolation: str,
    fill_mode: str | Sequence[str],
    gradient: str,
    smoothing: float,
    coordinates: str,
    indexing: str,
    shared_warp: bool,
    antialias: bool,
) -> Options:
    gradient = choose("gradient", gradient, GRADIENTS)
    if hasattr(smoothing, "dtype") and np.ndim(known := tf.get_static_value(smoothing)) == 0:
        smoothing = smoothing if known is None else float(known)
    if not isinstance(smoothing, numbers.Real) or not 0 <= smoothing <= MAX_SMOOTHING:
        raise ValueError(f"smoothing must be a number from 0 to {MAX_SMOOTHING}; got {smoothing!r}")
    if smoothing and gradient != "smooth":
        raise ValueError(f"smoothing needs gradient='smooth'; got gradient={gradient!r}")
    modes: tuple[str, ...] = ()
    if isinstance(fill_mode, list | tuple) and fill_mode:
        modes, fill_mode = tuple(choose("fill_mode", m, FILL_MODES) for m in fill_mode), "constant"
    indexing = choose("indexing", indexing, ("xy", "ij"))
    interpolation = translate("interpolation", interpolation, INTERPOLATIONS)
    antialias = flag("antialias", antialias) and interpolation != "nearest"
    if antialias and gradient == "smooth":
        raise ValueError("antialias=True cannot go with gradient='smooth'")
    if antialias and interpolation in SPLINE_DEGREES:
        raise ValueError(
            f"antialias=True cannot go with {interpolation!r}; 'b{interpolation}' takes it"
        )
    return Options(
        interpolation,
        choose("fill_mode", fill_mode, FILL_MODES),
        gradient,
        float(smoothing),
        coordinates,
        fill_modes=modes,
        indexing="usual" if (indexing == "ij") == (coordinates == "flow") else indexing,
        shared_warp=flag("shared_warp", shared_warp),
        antialias=antialias,
    )


_parse_cached = functools.lru_cache(maxsize=256)(_parse)


def parse(
    interpolation: str = "linear",
    fill_mode: str | Sequence[str] = "constant",
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    coordinates: str = "pixels",
    indexing: str = "xy",
    shared_warp: bool = False,
    antialias: bool = False,
) -> Options:
    modes = tuple(fill_mode) if type(fill_mode) is list else fill_mode
    arguments = (
        interpolation,
        modes,
        gradient,
        smoothing,
        coordinates,
        indexing,
        shared_warp,
        antialias,
    )
    try:
        return _parse_cached(*arguments)
    except TypeError:  # unhashable: let the checks say which, if any, is invalid
        return _parse(*arguments)
