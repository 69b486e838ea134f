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


def _markdown(docstring: str) -> str:
    text = re.sub(r"\n {8}", " ", inspect.cleandoc(docstring).partition(OPTIONS_HEADING)[0])
    text = re.sub(r"^ {4}(\w+): ", r"- `\1`: ", text, flags=re.M)
    text = re.sub(r"^(Args|Raises):$", r"**\1**\n", text, flags=re.M)
    return re.sub(r"\n {4}", " ", text.replace("Returns:", "**Returns**"))


def render() -> str:
    parts = [
        "# API reference",
        "Made from the docstrings by `python -m tools.api_reference`.",
        "## Options",
        "The functions and layers below share these. Each signature shows its own defaults.",
        "\n".join(
            f"- `{name}`: {hint.__metadata__[1]}"
            for name, hint in SamplerOptions.__annotations__.items()
        ),
    ]
    for name, value in public_objects().items():
        if name == "image.resampler":
            parts += [f"## `{name}`", "The same function as `resampler`."]
            continue
        call = textwrap.fill(
            f"{name}{inspect.Signature(_parameters(value))}", 96, subsequent_indent="    "
        )
        parts += [f"## `{name}`", f"```text\n{call}\n```", _markdown(value.__doc__)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
