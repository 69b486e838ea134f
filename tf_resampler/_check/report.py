"""What `info` and `check` print."""

import platform
from collections.abc import Iterator

import tensorflow as tf

import tf_resampler
from tf_resampler._check import trials
from tf_resampler._native import gpu, loader


def _rows() -> Iterator[tuple[str, str]]:
    yield "tf_resampler", tf_resampler.__version__
    yield "TensorFlow", tf.__version__
    yield "Python", f"{platform.python_version()} on {platform.platform()}"
    library = loader.library
    if library is None:
        yield "kernels", f"none, so calls take the portable path: {loader.why_missing}"
        return
    yield "built for", f"TensorFlow {library.built_for}"
    yield "folder", str(library.folder)
    yield "instruction set", f"{library.isa} (supported: {', '.join(library.supported_isas)})"
    if library.faster_isa:
        yield "faster", f"this processor has {library.faster_isa}: run `{loader.BUILD_COMMAND}`"
    ordinals = gpu.ordinals()
    for index, ordinal in enumerate(ordinals):
        cause = gpu.obstacle(ordinal)
        state = f"portable path: {cause}" if cause else f"native kernels, {gpu.describe(ordinal)}"
        yield f"GPU:{index}", state
    if not ordinals:
        yield "GPU", "TensorFlow sees none"
    yield "XLA", "native kernels" if library.has_xla else f"portable path: {library.why_no_xla}"


def info() -> None:
    for label, value in _rows():
        print(f"{label + ':':17}{value}")


def _outcome(trial: trials.Trial, device: str, xla: bool) -> tuple[bool, str]:
    try:
        error = trial.error_on(device, xla)
    except tf.errors.OpError as failure:
        return False, f"FAILED: {failure.message}"
    passed = error <= trial.tolerance
    return passed, f"{'ok' if passed else 'FAILED'} ({error:.0e})"


def check() -> bool:
    """Prints `info`, and compares each device with the portable path. True if all agree."""
    info()
    library = loader.library
    if library is None:
        print("FAILED: there are no kernels to check")
        return False
    gpus = {f"GPU:{index}": gpu.obstacle(ordinal) for index, ordinal in enumerate(gpu.ordinals())}
    modes = {"eager": False, "XLA": True} if library.has_xla else {"eager": False}
    every_trial, results = trials.every_trial(), []
    for device, obstacle in {"CPU:0": "", **gpus}.items():
        if obstacle:
            print(f"\n{device} FAILED: {obstacle}")
            results.append(False)
            continue
        print(f"\n{device}, with each error relative to the largest value")
        for trial in every_trial:
            outcomes = {mode: _outcome(trial, device, xla) for mode, xla in modes.items()}
            results += [passed for passed, _ in outcomes.values()]
            cells = "  ".join(f"{mode} {text}" for mode, (_, text) in outcomes.items())
            print(f"  {trial.name:44}{cells}", flush=True)
    print(f"\n{sum(results)} of {len(results)} checks passed")
    return all(results)
