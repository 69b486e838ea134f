"""Runs an op's CUDA kernels on NumPy arrays.

They run as host code, unless TF_RESAMPLER_TEST_ON_GPU is set, as `python -m tools.gpu` does.
PyTorch then provides the memory.
"""

import ctypes
import functools
import os

import numpy as np
import pytest

from tools import c_interface

# isort: split
from _build import recipe, store, targets
from _native.gpu_libraries import nvrtc_libraries

ON_GPU = bool(os.environ.get("TF_RESAMPLER_TEST_ON_GPU"))


@functools.cache
def kernels():
    if not (recipe.on_linux() and (recipe.may_build() or store.find(*targets.kernels_with()))):
        pytest.skip("needs the kernels")
    from tools import standalone  # which Windows cannot import

    path = standalone.kernels_library() if ON_GPU else standalone.emulated_library()
    found = c_interface.Kernels(ctypes.CDLL(str(path)), nvrtc_libraries())
    found.require_gpu()
    return found


def _on_device(array):
    if not ON_GPU:
        return np.require(array, requirements="C")
    import torch

    return torch.tensor(np.require(array, requirements="C"), device="cuda")


def _stale(shape, like):
    """Memory that shows if it is not written."""
    dtype = np.dtype(np.uint8 if like is None else str(like.dtype).removeprefix("torch."))
    return _on_device(np.full(shape, np.nan if dtype.kind == "f" else 0x55, dtype))


def run(op, inputs, **attributes):
    outputs = kernels().bind(op, [_on_device(x) for x in inputs], _stale, **attributes)()
    return [output.cpu().numpy() for output in outputs] if ON_GPU else outputs


def _run_sampler(op, data, warp, *more, fill_value=0, image_index=None, **options):
    fills = [np.asarray(fill_value, data.dtype)] if fill_value else []
    indices = [] if image_index is None else [image_index]
    options |= {"Twarp": c_interface.dtype_name(warp), "fills": len(fills), "indices": len(indices)}
    return run(op, [data, warp, *more, *fills, *indices], **options)


def resize(data, size, parameters=None, dtype=None, **options):
    copies = options.get("interpolation") == "nearest" and not options.get("transposed")
    result = c_interface.dtype_name(data) if copies or data.dtype == np.float64 else "float"
    inputs = [data, np.zeros((1, *size, 0), np.float32)]
    if parameters is not None:
        inputs.append(np.asarray(parameters, np.float64))
        options |= {"scaled": 1, "Tparameters": "double"}
    if dtype is not None:
        options["likes"] = [np.zeros(0, dtype)]
        result = c_interface.dtype_name(options["likes"][0])
    return run("ResamplerV2Resize", inputs, Tout=result, **options)[0]


def prepare_bins(corners, scales, bins, **options):
    inputs = [corners, scales, np.zeros((1, *bins, 0), np.float32)]
    return run("ResamplerV2Bins", inputs, likes=[corners, np.int32([])], **options)


def sample(*arrays, **options):
    return _run_sampler("ResamplerV2", *arrays, **options)[0]


def sums(*arrays, **options):
    """By default, all four derivatives."""
    wanted = dict.fromkeys(("to_data", "to_warp", "to_weights", "to_queries"), True)
    return run("ResamplerV2Sums", arrays, **(wanted | options))


def gradients(*arrays, **options):
    return _run_sampler("ResamplerV2Grad", *arrays, **options)
