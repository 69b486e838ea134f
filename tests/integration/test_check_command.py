"""`check` where there are no kernels, and what calls do once a GPU's kernel has failed."""

import dataclasses
import warnings

import numpy as np
import pytest

import tf_resampler
from tf_resampler import _backend
from tf_resampler._check import known_answers, report, trials
from tf_resampler._native import gpu, loader

needs_kernels = pytest.mark.skipif(loader.library is None, reason="there are no kernels")


@pytest.mark.parametrize("trial", known_answers.every_trial(), ids=lambda trial: trial.name)
def test_the_portable_path_gives_the_known_answers(trial):
    assert trial.error_on("CPU:0", xla=False) <= trial.tolerance


@pytest.mark.parametrize(("factor", "passes"), [(1, True), (1.001, False)])
def test_check_tests_the_portable_path(monkeypatch, capsys, factor, passes):
    right = known_answers.every_trial()[0]
    trial = dataclasses.replace(right, function=lambda *x: factor * right.function(*x), sources=())
    monkeypatch.setattr(loader, "library", None)
    monkeypatch.setattr(known_answers, "every_trial", lambda: [trial])
    assert report.check() == passes
    assert ("eager ok" if passes else "eager FAILED") in capsys.readouterr().out


@pytest.fixture
def causes(monkeypatch):
    """Pretends that there is one GPU. Adding a cause to this list makes a kernel fail on it."""
    found = []
    monkeypatch.setattr(gpu, "ordinals", lambda: [0])
    monkeypatch.setattr(gpu, "failed_count", lambda: len(found))
    monkeypatch.setattr(gpu, "_ask", lambda *_: "".join(found))
    caches = (gpu._obstacle, _backend._has_gpus, _backend._eager_obstacles, _backend._warn_once)
    for cache in caches:
        cache.cache_clear()
    yield found
    for cache in caches:
        cache.cache_clear()


@needs_kernels
def test_calls_after_a_failed_kernel_take_the_portable_path_and_warn_once(causes):
    data = np.ones((1, 2, 1), np.float32)
    with tf_resampler.backend("auto"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert _backend.is_native(data)
        causes.append("the kernel vote failed")
        assert not _backend.is_native(data) and not _backend.is_native(data)
    (warning,) = caught
    assert "GPU:0 cannot run the kernels: the kernel vote failed" in str(warning.message)


@needs_kernels
def test_check_fails_if_a_kernel_fails_in_its_last_trial(causes, monkeypatch, capsys):
    def error_on(_, device, xla):
        if device == "GPU:0" and not causes:
            causes.append("the kernel vote failed")
        return 0.0

    monkeypatch.setattr(trials.Trial, "error_on", error_on)
    assert not report.check()
    assert "GPU:0 FAILED: the kernel vote failed" in capsys.readouterr().out
