"""Stores what torchvision computes: `python -m tools.make_torchvision_fixtures`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torchvision import ops

from tests.helpers import sums_cases as cases
from tools import ROOT


def _results(name: str, function: Callable[..., Any], *arrays: Any) -> dict[str, Any]:
    """The values, and the gradient to each array. All have their channels last."""
    inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    values = function(*inputs).movedim(1, -1)
    values.backward(torch.tensor(cases.upstream_like(values.shape), dtype=torch.float64))
    found = [values.detach(), *(x.grad for x in inputs)]
    return {f"{name} {k}": x.numpy().astype(np.float32) for k, x in enumerate(found)}


def _x_first(boxes: Any) -> Any:
    return torch.tensor(boxes[:, [1, 0, 3, 2]], dtype=torch.float64)


def main() -> None:
    found: dict[str, Any] = {}
    rois = torch.cat([torch.tensor(cases.INDICES)[:, None], _x_first(cases.BOXES)], 1)
    for n, keywords in enumerate(cases.ALIGNMENTS):

        def align(data: Any, keywords: Any = keywords) -> Any:
            return ops.roi_align(data.movedim(-1, 1), rois, (3, 4), 0.5, **keywords)

        found |= _results(f"roi_align {n}", align, cases.FEATURES)

    def pool(*levels: Any) -> Any:
        named = {str(n): x.movedim(-1, 1) for n, x in enumerate(levels)}
        boxes = [_x_first(cases.PYRAMID_BOXES), _x_first(cases.PYRAMID_BOXES[:0])]
        return ops.MultiScaleRoIAlign(list(named), 2, 2)(named, boxes, [(256, 192)] * 2)

    found |= _results("pyramid", pool, *cases.PYRAMID)
    for n, (*arrays, keywords) in enumerate(cases.CONVOLUTIONS):

        def convolve(data: Any, offsets: Any, filters: Any, mask: Any, k: Any = keywords) -> Any:
            steps = k.get("strides", 1), k["padding"], k.get("dilations", 1)
            data, offsets, mask = (x.movedim(-1, 1) for x in (data, offsets, mask))
            return ops.deform_conv2d(data, offsets, filters.permute(3, 2, 0, 1), None, *steps, mask)

        found |= _results(f"deformable_conv {n}", convolve, cases.FEATURES, *arrays)
    np.savez_compressed(ROOT / "tests" / "data" / "torchvision_values.npz", **found)


if __name__ == "__main__":
    main()
