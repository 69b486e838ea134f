"""The sampler's options: declared once, parsed once, and then carried as one value.

To add an option, declare it in `CommonOptions`, and read it in `_parse` into a field of `Options`.
"""

import functools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar

import numpy as np
import tensorflow as tf

from tf_resampler._core.filters import SAMPLER_NAMES
from tf_resampler._core.shapes import TensorLike, is_tensor

_T = TypeVar("_T")

# These interpolations never reach an op: splines.py rewrites them as a prefilter and a B-spline.
SPLINE_DEGREES = {f"spline{degree}": degree for degree in (2, 3, 4, 5)}
ONE_PIXEL = ("nearest", "nearest_away")
# These interpolations return one of the data's own values, whatever its dtype.
FOR_LABELS = (*ONE_PIXEL, "majority")
INTERPOLATIONS = {name: name for name in FOR_LABELS} | SAMPLER_NAMES
INTERPOLATIONS |= {name: name for name in SPLINE_DEGREES}
FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
PERIODIC = FILL_MODES[2:]
GRADIENTS = ("symmetric", "right", "smooth")
CHANNELS_FIRST = {"channels_last": False, "channels_first": True}
MAX_SMOOTHING = 8


class CommonOptions(TypedDict, total=False):
    """The options that no function takes by position.

    Each annotation holds the option's type, its default, and the description that users see.
    """

    gradient: Annotated[
        str,
        "symmetric",
        'The rule for the gradient to the coordinates: `"symmetric"`, `"right"` or `"smooth"`.',
    ]
    smoothing: Annotated[
        float,
        0.0,
        'Under `"smooth"`, the width in pixels, at most 8, of a Gaussian that blurs the gradient '
        "but not the values.",
    ]
    antialias: Annotated[
        bool,
        False,
        "Widens the kernel where the map shrinks the data. A warp's points must then form a grid "
        "of R axes.",
    ]
    cutoff: Annotated[
        float | None,
        None,
        "A hard edge: a point more than this many pixels beyond the outermost centres gets the "
        "fill value, whatever the fill mode.",
    ]
    skip_nan: Annotated[
        bool,
        False,
        "A NaN pixel or fill value loses its weight, and the rest are normalised. A sample is NaN "
        "only where less than `min_valid` of the weight is left.",
    ]
    min_valid: Annotated[
        float,
        0.5,
        "Under `skip_nan`, the share of a sample's weight, from 0 to 1, that must lie on pixels "
        "that are not NaN. At 0.5 holes neither grow nor shrink. At 0 one such pixel is enough, "
        "which suits sparse data.",
    ]


class SamplerOptions(CommonOptions, total=False):
    """All of the sampler's options.

    A function takes them as `**options: Unpack[SamplerOptions]`.
    """

    interpolation: Annotated[
        str,
        "linear",
        '`"nearest"`, `"linear"`, `"cubic"`, `"cubic_sharp"`, `"quintic"`, `"lanczos3"`, '
        '`"lanczos5"`, `"bspline2"` to `"bspline5"`, or `"spline2"` to `"spline5"`; and for labels '
        '`"nearest_away"` or `"majority"`.',
    ]
    fill_mode: Annotated[
        str | Sequence[str],
        "constant",
        'How the data extends beyond its edges: `"constant"`, `"nearest"`, `"wrap"`, `"mirror"` '
        'or `"reflect"`; or a list of one per spatial axis, ordered as in the data.',
    ]
    fill_value: Annotated[
        TensorLike,
        0.0,
        'The value outside under `"constant"`, beyond `cutoff` and at a NaN coordinate: a '
        "scalar, or one per channel.",
    ]
    indexing: Annotated[
        str,
        "xy",
        '`"xy"` orders coordinates as (x, y, z), and `"ij"` as the axes are, (z, y, x).',
    ]
    shared_warp: Annotated[
        bool,
        False,
        "Lets coordinates of batch 1 serve any batch of data, with no copy. Their gradient is "
        "summed over the batch.",
    ]


DEFAULTS = {name: hint.__metadata__[0] for name, hint in SamplerOptions.__annotations__.items()}


class Options(NamedTuple):
    """The parsed options. Each field has the name and the default of an attribute of the ops."""

    interpolation: str = "linear"
    fill_mode: str = "constant"
    gradient: str = "symmetric"
    smoothing: float = 0.0
    coordinates: str = "pixels"
    # the order of the derivative along each component of the warp; empty for a plain sample
    order: tuple[int, ...] = ()
    fill_modes: tuple[str, ...] = ()  # per spatial axis, ordered as in data; replaces `fill_mode`
    indexing: str = "usual"  # "usual" means "ij" for a flow, and otherwise "xy"
    shared_warp: bool = False  # a warp of batch 1 serves every image
    # Under `reflect`, reflect a coordinate into the data before rounding a tie.
    reflect_ties: bool = False
    # Sample a homography's points of negative depth too, instead of giving them the fill value.
    sees_behind: bool = False
    # Each warp serves this many consecutive images. Only the native kernels support it.
    repeats: int = 1
    antialias: bool = False
    # For spline coefficients: the extra pixels at each end of every axis that is not periodic.
    margin: int = 0
    cutoff: float = -1.0  # negative for no cutoff
    skip_nan: bool = False
    min_valid: float = 0.5

    def fill_mode_of(self, axis: int) -> str:
        """The fill mode along `axis`. Axis 0 is x, which is the data's last spatial axis."""
        return self.fill_modes[-1 - axis] if self.fill_modes else self.fill_mode

    def component_of(self, axis: int, rank: int) -> int:
        """The index of the warp's component that holds the coordinate along `axis`. Axis 0 is x."""
        usual = "ij" if self.coordinates == "flow" else "xy"
        rows_first = (usual if self.indexing == "usual" else self.indexing) == "ij"
        return rank - 1 - axis if rows_first else axis

    def margin_of(self, axis: int) -> int:
        return 0 if self.fill_mode_of(axis) in PERIODIC else self.margin

    def picks_one_pixel(self) -> bool:
        return self.interpolation in ONE_PIXEL

    def votes(self) -> bool:
        return self.interpolation == "majority"

    def keeps_labels(self) -> bool:
        return self.interpolation in FOR_LABELS

    def flat(self) -> "Options":
        """Returns options for a `nearest` sample, whose derivatives to the warp are all zero.

        `majority` has no derivatives of its own, so its gradients and slopes use these options.
        """
        return self._replace(
            interpolation="nearest", gradient="right", smoothing=0.0, antialias=False
        )

    def edge(self) -> float | None:
        """The cutoff in effect, or None. Box coordinates have a cutoff of 0 by default."""
        return self.cutoff if self.cutoff >= 0 else 0.0 if self.coordinates == "box" else None

    def derivative_along(self, component: int, rank: int) -> "Options":
        """The options of the derivative along one component of the warp."""
        order = self.order or (0,) * rank
        return self._replace(order=tuple(n + (i == component) for i, n in enumerate(order)))

    def ties_away(self) -> "Options":
        """Returns options under which `nearest` rounds as TensorFlow's image ops do.

        Those ops first reflect a coordinate into the data, under `reflect`, and then round a tie
        away from zero.
        """
        if self.interpolation != "nearest":
            return self
        return changed(self, interpolation="nearest_away", reflect_ties=True)


@functools.lru_cache(maxsize=256)
def changed(options: Options, **fields: Any) -> Options:
    """A cached `options._replace`. Uncached, it would noticeably slow a small eager call."""
    return options._replace(**fields)


def with_default_fill_mode(given: Mapping[str, Any], default: str) -> dict[str, Any]:
    """Returns the caller's options, with `default` as the fill mode if they name none.

    Without a cutoff, only `"constant"` reads the fill value outside the data. So a `fill_value`
    given with no fill mode and no cutoff selects `"constant"` instead, and is never ignored.
    """
    has_lone_fill_value = "fill_value" in given and given.get("cutoff") is None
    return {"fill_mode": "constant" if has_lone_fill_value else default, **given}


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
    if is_tensor(value) or value not in (None, False, True):
        raise ValueError(f"{argument} must be True or False; got {value!r}")
    return bool(value)


def _known(value: Any) -> Any:
    """Converts a constant scalar tensor to a float, and returns any other value unchanged."""
    if hasattr(value, "dtype") and np.ndim(known := tf.get_static_value(value)) == 0:
        return value if known is None else float(known)
    return value


def _cutoff(value: Any) -> float:
    """Checks a cutoff and rounds it to float32, as the ops' attribute does. None becomes -1."""
    if value is None:
        return -1.0
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise ValueError(f"cutoff must be None, or a number of pixels from 0 up; got {value!r}")
    return float(np.float32(value)) if value < 2**127 else np.inf


def check_skip_nan(interpolation: str) -> None:
    if interpolation in SPLINE_DEGREES:
        raise ValueError(
            f"skip_nan=True cannot go with {interpolation!r}, whose prefilter spreads a NaN along "
            "whole lines: use another interpolation, such as 'cubic'"
        )
    if interpolation == "majority":
        raise ValueError("skip_nan=True cannot go with 'majority', which counts NaN as a label")


def parse_min_valid(value: Any, skip_nan: bool) -> float:
    """Checks `min_valid` and rounds it to float32, as the ops' attribute does."""
    if type(value) is float and value == DEFAULTS["min_valid"]:
        return value
    value = _known(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"min_valid must be a number from 0 to 1; got {value!r}")
    if value != DEFAULTS["min_valid"] and not skip_nan:
        raise ValueError(f"min_valid={value!r} needs skip_nan=True")
    return float(np.float32(value))


def _parse(coordinates: str, **given: Any) -> Options:
    given = DEFAULTS | given
    gradient = choose("gradient", given["gradient"], GRADIENTS)
    smoothing = _known(given["smoothing"])
    if not isinstance(smoothing, numbers.Real) or not 0 <= float(smoothing) <= MAX_SMOOTHING:
        raise ValueError(f"smoothing must be a number from 0 to {MAX_SMOOTHING}; got {smoothing!r}")
    if smoothing and gradient != "smooth":
        raise ValueError(f"smoothing needs gradient='smooth'; got gradient={gradient!r}")
    modes: tuple[str, ...] = ()
    fill_mode = given["fill_mode"]
    if isinstance(fill_mode, list | tuple) and fill_mode:
        modes, fill_mode = tuple(choose("fill_mode", m, FILL_MODES) for m in fill_mode), "constant"
    indexing = choose("indexing", given["indexing"], ("xy", "ij"))
    interpolation = translate("interpolation", given["interpolation"], INTERPOLATIONS)
    antialias = flag("antialias", given["antialias"]) and interpolation not in ONE_PIXEL
    if antialias and gradient == "smooth":
        raise ValueError("antialias=True cannot go with gradient='smooth'")
    if antialias and interpolation in SPLINE_DEGREES:
        raise ValueError(
            f"antialias=True cannot go with {interpolation!r}, which prefilters the data: use "
            f"another interpolation, such as 'cubic' or 'b{interpolation}'"
        )
    if skip_nan := flag("skip_nan", given["skip_nan"]):
        check_skip_nan(interpolation)
    return Options(
        interpolation,
        choose("fill_mode", fill_mode, FILL_MODES),
        gradient,
        float(smoothing),
        coordinates,
        fill_modes=modes,
        indexing="usual" if (indexing == "ij") == (coordinates == "flow") else indexing,
        shared_warp=flag("shared_warp", given["shared_warp"]),
        antialias=antialias,
        cutoff=_cutoff(_known(given["cutoff"])),
        skip_nan=skip_nan,
        min_valid=parse_min_valid(given["min_valid"], skip_nan),
    )


_parse_cached = functools.lru_cache(maxsize=256, typed=True)(_parse)


def parse(options: Mapping[str, Any], coordinates: str = "pixels", **more: Any) -> Options:
    """Checks the user's keyword `options`, and returns them as `Options`.

    `more` holds options that the calling function takes by position, or sets itself. The fill value
    may be a tensor, so it is left out of the result.
    """
    given = {**options, **more, "fill_value": None}
    if type(given.get("fill_mode")) is list:
        given["fill_mode"] = tuple(given["fill_mode"])
    try:
        return _parse_cached(coordinates, **given)
    # The cache raises TypeError for an unhashable option. Parse without the cache, so that an
    # invalid option gets an error that names it.
    except TypeError:
        return _parse(coordinates, **given)
