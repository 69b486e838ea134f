"""Kernels that fail after their GPU has passed its check, on emulated GPUs."""

import itertools
import sys

import numpy as np
import pytest

if sys.platform != "linux":
    pytest.skip("the kernels are for Linux only", allow_module_level=True)

from tests.kernels.running import ON_GPU, gradients, kernels, sample

pytestmark = pytest.mark.skipif(ON_GPU, reason="only the emulation can be broken")
UNUSED_DEVICES = itertools.count(1000)
LABELS = np.array([[[3], [7]]], np.float32)
POINTS = np.array([[[0.25], [0.75]]], np.float32)


@pytest.fixture
def device():
    """A GPU that no other test has seen."""
    library, ordinal = kernels().library, next(UNUSED_DEVICES)
    library.tfr_emulation_use_device(ordinal)
    yield ordinal
    library.tfr_emulation_use_device(0)
    library.tfr_emulation_refuse(b"", False)
    library.tfr_emulation_break(b"")


def obstacle(device):
    found = kernels().library.tfr_cuda_obstacle(device)
    kernels().library.tfr_emulation_use_device(device)
    return (found or b"").decode()


def vote():
    """Its kernel is not among those of the health check."""
    return sample(LABELS, POINTS, interpolation="majority").ravel().tolist()


def test_a_kernel_that_does_not_compile_moves_its_gpu_to_the_host(device):
    library = kernels().library
    library.tfr_emulation_refuse(b"vote", False)
    failed_before = library.tfr_cuda_failed_gpus()
    assert obstacle(device) == ""
    assert vote() == vote() == [3, 7]
    assert obstacle(device) == "the kernel vote failed: it does not compile"
    assert library.tfr_cuda_failed_gpus() == failed_before + 1
    assert obstacle(next(UNUSED_DEVICES)) == ""

    # No kernel is launched on that GPU again, so one that does nothing goes unnoticed.
    library.tfr_emulation_use_device(device)
    library.tfr_emulation_break(b"differentiate")
    assert gradients(LABELS, POINTS, np.ones_like(LABELS))[1].ravel().tolist() == [4, 4]


@pytest.mark.parametrize("kernel", [b"vote", b"sample"], ids=["later", "in the health check"])
def test_a_lack_of_memory_is_an_error_that_passes(device, kernel):
    library = kernels().library
    library.tfr_emulation_refuse(kernel, True)
    with pytest.raises(RuntimeError, match="no room") as raised:
        vote()
    assert library.tfr_is_out_of_memory(str(raised.value).encode())
    library.tfr_emulation_refuse(b"", False)
    assert vote() == [3, 7]
    assert obstacle(device) == ""


def test_bad_arguments_are_no_lack_of_memory(device):
    with pytest.raises(RuntimeError, match="smoothing") as raised:
        sample(LABELS, POINTS, smoothing=1.0)
    assert not kernels().library.tfr_is_out_of_memory(str(raised.value).encode())
    assert obstacle(device) == ""
