"""NVRTC compiles every kernel, and the cache on disk serves only what is whole."""

import ctypes
import functools

import numpy as np
import pytest

from tests.helpers import reference
from tests.kernels.running import (
    ON_GPU,
    gradients,
    kernels,
    prepare_bins,
    resize,
    run,
    sample,
    sums,
)

pytestmark = pytest.mark.skipif(ON_GPU, reason="the other tests then compile what they run")
# An architecture beyond NVRTC's would give PTX, which ptxas has not seen.
OLDEST, NEWEST = 60, 121


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    kernels()  # whose build is found through the user's own cache
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("CUDA_FORCE_PTX_JIT", raising=False)
    return tmp_path / "tf_resampler" / "cuda"


def ask(function, *arguments):
    function = getattr(kernels().library, f"tfr_emulation_{function}")
    function.restype = ctypes.c_char_p
    return (function(*arguments) or b"").decode()


def compile_last(kernel, architecture=OLDEST):
    """Compiles the variant that was emulated last, and returns the cause of a failure."""
    return ask("compile", kernel.encode(), architecture)


def sample_noise(*shape):
    sample(np.ones(shape, np.float32), np.ones((shape[0], 3 * shape[1], 2), np.float32))


def make_matrix():
    run("ResamplerV2Matrices", [np.ones(1), *np.zeros((2, 1, 3, 4, 0), np.float32)])


def launch_every_kernel():
    image, warp = np.ones((1, 32, 32, 3), np.float32), reference.pixel_grid(32, 32)
    many = np.ones((9, 2, 2, 16), np.float16)
    sample(
        many,
        np.ones((9, 1, 2)),
        interpolation="quintic",
        fill_mode="wrap",
        fill_value=1,
        skip_nan=True,
        cutoff=0.5,
    )
    gradients(image, warp, image, antialias=True, fill_mode="nearest")
    gradients(image, warp, image)
    gradients(many[:1], warp[:, :2, :2], many[:1])
    gradients(many, warp[:, :2, :2], many, shared_warp=True, deterministic=True)
    run("ResamplerV2MatrixGrad", [image, np.eye(3)[None], image], Twarp="double", to_data=False)
    sample(image.astype(np.int64), warp, interpolation="majority", antialias=True)
    resize(image, (5, 6), interpolation="majority", antialias=True)
    resize(image, (40, 50))
    resize(image, (5, 6), [[1, 2], [3, 4]], transposed=True)
    run("ResamplerV2Prefilter", [image])
    sums(
        many,
        np.ones((9, 1, 2, 3, 2), np.float16),
        np.ones((9, 1, 2, 3), np.float16),
        many[:, :1, 0],
    )
    boxes = np.ones((1, 2, 2), np.float32), np.ones((1, 2, 2, 0), np.float32), image[:, :2, :2]
    bins = {"arrangement": "bins", "binned": 1, "indices": 1, "to_weights": False}
    only_data = {"to_warp": False, "to_queries": False}
    sums(image, *boxes, np.int32([[0, 2, 2]]), np.int32([0]), **bins, **only_data)
    make_matrix()
    prepare_bins(np.ones((1, 4), np.float32), np.ones(1, np.float32), (2, 2))


@pytest.mark.parametrize("architecture", [OLDEST, NEWEST])
@pytest.mark.exhaustive
def test_every_kernel_compiles(architecture, cache):
    launch_every_kernel()
    names = ask("kernels").split()
    assert {name: compile_last(name, architecture) for name in names} == dict.fromkeys(names, "")
    assert [b"\x7fELF" in path.read_bytes()[:40] for path in cache.iterdir()] == [True] * len(names)


@pytest.mark.exhaustive
def test_antialiasing_compiles():
    image, warp = np.ones((1, 4, 4, 3), np.float32), 2 * reference.pixel_grid(4, 4)
    sample(image.astype(np.uint8), warp, antialias=True)
    gradients(image, warp, image, antialias=True, deterministic=True)
    for kernel in ("sample", "differentiate", "scatter"):
        assert compile_last(kernel) == ""


@pytest.mark.exhaustive
def test_windows_and_bins_compile():
    image, ones = np.ones((1, 4, 4, 8), np.float32), functools.partial(np.ones, dtype=np.float32)
    window = ones((1, 2)), ones((1, 9)), ones((1, 8))
    bins = ones((1, 2, 2)), ones((1, 4, 4, 0)), image, np.int32([[0, 2, 2]]), np.int32([0])
    for inputs, attributes in (
        (window, {"arrangement": "window", "radius": 1}),
        (
            bins,
            {
                "arrangement": "bins",
                "binned": 1,
                "indices": 1,
                "to_weights": False,
                "deterministic": True,
            },
        ),
    ):
        sums(image, *inputs, **attributes)
        for kernel in ("sum_samples", "correlate_samples", "differentiate_sums", "scatter_sums"):
            assert compile_last(kernel) == ""


def test_sizes_are_not_compiled_in(cache):
    for shape in ((1, 8, 8, 3), (70, 5, 300, 3)):
        sample_noise(*shape)
        resize(np.ones(shape, np.uint8), (7, 9))
        assert {compile_last(name) for name in ("sample", "tabulate_windows", "resize")} == {""}
    assert len(list(cache.iterdir())) == 3


def test_a_damaged_or_unwritable_cache_costs_only_time(cache, monkeypatch):
    make_matrix()
    assert compile_last("make_matrices") == ""
    (path,) = cache.iterdir()
    whole, inode = path.read_bytes(), path.stat().st_ino
    assert compile_last("make_matrices") == ""
    assert path.stat().st_ino == inode, "it was compiled again"
    for damaged in (b"", whole[:-9], whole[:-1] + bytes([whole[-1] ^ 1])):
        path.write_bytes(damaged)
        assert compile_last("make_matrices") == ""
        assert path.read_bytes() == whole
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert compile_last("make_matrices") == ""


def test_a_later_gpu_gets_ptx(cache):
    sample_noise(1, 8, 8, 1)
    assert compile_last("sample", 990) == ""
    (path,) = cache.iterdir()
    assert b".entry tfr_sample" in path.read_bytes()


def test_missing_nvrtc_names_the_cure(monkeypatch):
    sample_noise(1, 8, 8, 1)
    assert "cannot compile the kernels for sm_52" in compile_last("sample", 52)
    monkeypatch.setenv("TF_RESAMPLER_NVRTC", "/no/such/libnvrtc.so")
    assert "pip install nvidia-cuda-nvrtc-cu12" in compile_last("sample")
