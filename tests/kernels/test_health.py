"""The check on a GPU's first use, of emulated GPUs that are made to fail."""

import itertools

import pytest

from tests.kernels.running import ON_GPU, kernels

pytestmark = pytest.mark.skipif(ON_GPU, reason="only the emulation can be broken")
UNCHECKED = itertools.count(1)


def obstacle(device, broken=""):
    library = kernels().library
    library.tfr_emulation_break(broken.encode())
    try:
        return (library.tfr_cuda_obstacle(device) or b"").decode()
    finally:
        library.tfr_emulation_break(b"")


@pytest.mark.parametrize(
    ("kernel", "named"),
    [("sample", "result"), ("differentiate", "to the warp"), ("scatter_tiles", "to the data")],
)
def test_a_wrong_kernel_is_seen_and_remembered(kernel, named):
    device = next(UNCHECKED)
    assert named in obstacle(device, kernel)
    assert named in obstacle(device)


def test_a_lack_of_memory_only_puts_the_check_off():
    sound, unsound = next(UNCHECKED), next(UNCHECKED)
    assert obstacle(sound, "memory") == obstacle(unsound, "memory") == ""
    assert obstacle(sound) == ""
    assert "differs" in obstacle(unsound, "sample")
