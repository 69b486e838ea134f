"""`python -m tools.api_reference` writes docs/api.md from the docstrings."""

import inspect
import re
import textwrap
from typing import Any

import tf_resampler
from tf_resampler._core.options import SamplerOptions
from tf_resampler._frontends.public import OPTIONS_HEADING
from tools import ROOT

PAGE = ROOT / "docs" / "api.md"

_METHODS = ("Transform.resizing", "Transform.apply", "Transform.inverse", "layers.RandomWarp.draw")
# The page's sections, and the names in each.
_TOPICS = {
    "Sampling at points": "resampler splat slopes spline_filter layers.Resampler",
    "Matrices and normalised grids": """
        affine_transform grid_sample affine_grid spatial_transformer_sampler
        layers.SpatialTransformer
    """,
    "Resizing and cropping": "resize scale_and_translate crop_and_resize roi_align",
    "Augmentation": """
        layers.RandomWarp layers.RandomWarp.draw
        Transform Transform.resizing Transform.apply Transform.inverse
    """,
    "Displacement fields": """
        fields.warp fields.warp_points fields.compose fields.invert fields.integrate
        fields.jacobian_determinant fields.resize fields.from_matrix fields.from_control_points
    """,
    "Sums of samples": """
        weighted_sum correlate correlation_lookup deformable_attention deformable_conv
        layers.DeformableConv layers.CorrelationCost
    """,
    "Warps from TensorFlow Addons": """
        image.resampler image.dense_image_warp layers.DenseImageWarp image.interpolate_bilinear
        image.sparse_image_warp image.interpolate_spline
    """,
    "Projective transforms from TensorFlow Addons": """
        image.transform image.rotate image.translate image.translate_xy image.shear_x image.shear_y
        image.compose_transforms image.angles_to_projective_transforms
        image.translations_to_projective_transforms
        image.transform_ops.flat_transforms_to_matrices
        image.transform_ops.matrices_to_flat_transforms
    """,
    "Backends and export": "backend register_onnx_ops register_addons_ops",
}
_OPENING = """\
# API reference

Every public function, layer and method of `tf_resampler`. [Conventions](conventions.md) compares
their coordinate orders, units, signs and defaults in one place. The examples assume
`import numpy as np`, `import tensorflow as tf` and `import tf_resampler`.

`python -m tools.api_reference` writes this page from the docstrings.

## Index

| Topic | Names |
| --- | --- |
{index}

## Shapes

| Symbol | Meaning |
| --- | --- |
| `B` | The batch size. |
| `D`, `H`, `W` | Depth, height and width: the axes along z, y and x. |
| `d`, `h`, `w` | The result's depth, height and width, where they may differ from the input's. |
| `C` | The number of channels. |
| `R` | The number of spatial axes: 1 for signals, 2 for images and 3 for volumes. |
| `N` | The number of boxes or points. In Addons' projective transforms, the batch size. |
| `G` | The number of equal groups that the channels are divided into. |
| `K` | The number of points that are sampled for each query and group. |
| `Q` | The number of queries. |
| `F` | The number of filters, which is the number of channels in a convolution's result. |
| `*spatial` | The `R` spatial axes: `W`, or `H, W`, or `D, H, W`. |
| `*size`, `*crop_size` | The `R` spatial axes of the result. |
| `*window`, `taps` | A filter's spatial shape, and the number of pixels in that shape. |
| `*places` | The spatial shape of a convolution's result. |
| `*counts` | The number of control points along each axis. |
| `...` | Any number of axes, or none. The result has the same axes in their place. |

So a warp `[B, ..., R]` for images may be a list of points `[B, N, 2]` or a grid `[B, h, w, 2]`.
Coordinates that are "ordered as the axes are" have the order (y, x) in an image and (z, y, x) in a
volume.

## Options

The functions and layers below share these keyword options. Each signature shows which options it
takes, and their defaults there. [The sampler](sampler.md) explains them in full.

{options}"""


def public_objects() -> dict[str, Any]:
    found = {}
    for prefix, module in (
        ("", tf_resampler),
        ("image.", tf_resampler.image),
        ("fields.", tf_resampler.fields),
        ("layers.", tf_resampler.layers),
    ):
        found |= {prefix + name: getattr(module, name) for name in module.__all__}
    for name in ("flat_transforms_to_matrices", "matrices_to_flat_transforms"):
        found[f"image.transform_ops.{name}"] = getattr(tf_resampler.image.transform_ops, name)
    return {name: value for name, value in found.items() if not inspect.ismodule(value)}


def _parameters(value: Any) -> list[inspect.Parameter]:
    found = inspect.signature(value.__init__ if inspect.isclass(value) else value).parameters
    named = [
        p.replace(annotation=p.empty) for p in found.values() if p.name not in ("self", "options")
    ]
    options = getattr(value, "option_defaults", {}).items()
    named += [inspect.Parameter(k, inspect.Parameter.KEYWORD_ONLY, default=v) for k, v in options]
    takes_keras_keywords = inspect.isclass(value) and "options" in found
    return (
        named + [inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)] * takes_keras_keywords
    )


def parameters() -> dict[str, list[list[str]]]:
    """Each parameter's name, kind and default."""
    return {
        name: [[p.name, p.kind.name, repr(p.default)] for p in _parameters(value)]
        for name, value in public_objects().items()
    }


def public_methods() -> dict[str, Any]:
    objects = public_objects()
    owners = (name.rpartition(".") for name in _METHODS)
    return {f"{owner}.{name}": getattr(objects[owner], name) for owner, _, name in owners}


def _paragraph(text: str) -> str:
    """Converts one paragraph of a Google-style docstring to Markdown."""
    if text.startswith(">>>"):
        return f"```pycon\n{text}\n```"
    text = re.sub(r"\n {8}", " ", text)
    text = re.sub(r"^ {4}(\w+): ", r"- `\1`: ", text, flags=re.M)
    text = re.sub(r"^(Args|Raises):$", r"**\1**\n", text, flags=re.M)
    return re.sub(r"\n {4}", " ", text.replace("Returns:", "**Returns**"))


def _markdown(docstring: str) -> str:
    """Converts a docstring, without its section on the options, which the page lists once."""
    text = inspect.cleandoc(docstring).partition(OPTIONS_HEADING)[0]
    return "\n\n".join(map(_paragraph, text.split("\n\n")))


def _link(name: str) -> str:
    return f"[`{name}`](#{name.lower().replace('.', '')})"


def _entry(name: str, value: Any) -> str:
    if name == "image.resampler":
        return f"### `{name}`\n\nThe same function as {_link('resampler')}."
    call = f"{name}{inspect.Signature(_parameters(value))}"
    call = textwrap.fill(call, 96, subsequent_indent="    ")
    return f"### `{name}`\n\n```text\n{call}\n```\n\n{_markdown(value.__doc__)}"


def render() -> str:
    entries = public_objects() | public_methods()
    topics = {topic: names.split() for topic, names in _TOPICS.items()}
    if misfits := entries.keys() ^ {name for names in topics.values() for name in names}:
        raise ValueError(f"_TOPICS must list exactly the public names; check {sorted(misfits)}")
    index = [f"| {topic} | {', '.join(map(_link, names))} |" for topic, names in topics.items()]
    options = [
        f"- `{name}`: {hint.__metadata__[1]}"
        for name, hint in SamplerOptions.__annotations__.items()
    ]
    parts = [_OPENING.format(index="\n".join(index), options="\n".join(options))]
    for topic, names in topics.items():
        parts.append(f"## {topic}")
        if names[0].startswith("fields."):
            parts.append(_markdown(tf_resampler.fields.__doc__))
        parts += [_entry(name, entries[name]) for name in names]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
