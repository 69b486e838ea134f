"""The sampler's options, parsed once and then carried as one value."""

import functools
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")

INTERPOLATIONS = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "cubic": "cubic",
    "bicubic": "cubic",
    "keyscubic": "cubic",
    "cubic_sharp": "cubic_sharp",
    "bspline": "bspline",
    "quintic": "quintic",
    "bernsteinquintic": "quintic",
    "lanczos3": "lanczos3",
    "lanczos5": "lanczos5",
}
FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
GRADIENTS = ("symmetric", "right", "smooth")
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
    indexing: str = "xy"
    shared_warp: bool = False  # the warp has a batch of 1, and serves every image
    reflect_ties: bool = False  # under `reflect`, a tie rounds as its mirror image in the data does
    sees_behind: bool = False  # a matrix's points of negative depth are not void

    def fill_mode_of(self, axis: int) -> str:
        """`axis` counts from x, which is data's last spatial axis."""
        return self.fill_modes[-1 - axis] if self.fill_modes else self.fill_mode

    def component_of(self, axis: int, rank: int) -> int:
        """The warp's component that holds the coordinate along `axis`, which counts from x."""
        return rank - 1 - axis if self.coordinates == "flow" or self.indexing == "ij" else axis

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


def _parse(
    interpolation: str, fill_mode: str, gradient: str, smoothing: float, coordinates: str
) -> Options:
    gradient = choose("gradient", gradient, GRADIENTS)
    if not isinstance(smoothing, numbers.Real) or not 0 <= smoothing <= MAX_SMOOTHING:
        raise ValueError(f"smoothing must be a number from 0 to {MAX_SMOOTHING}; got {smoothing!r}")
    if smoothing and gradient != "smooth":
        raise ValueError(f"smoothing needs gradient='smooth'; got gradient={gradient!r}")
    interpolation = translate("interpolation", interpolation, INTERPOLATIONS)
    fill_mode = choose("fill_mode", fill_mode, FILL_MODES)
    return Options(interpolation, fill_mode, gradient, float(smoothing), coordinates)


_parse_cached = functools.lru_cache(maxsize=256)(_parse)


def parse(
    interpolation: str = "linear",
    fill_mode: str = "constant",
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    coordinates: str = "pixels",
) -> Options:
    try:
        return _parse_cached(interpolation, fill_mode, gradient, smoothing, coordinates)
    except TypeError:  # unhashable, and so invalid: let the checks say which
        return _parse(interpolation, fill_mode, gradient, smoothing, coordinates)
