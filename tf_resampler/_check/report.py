"""What `info` and `check` print."""

import platform
from collections.abc import Iterator

import tensorflow as tf

import tf_resampler
from tf_resampler._check import known_answers, trials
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
    except RuntimeError as failure:  # An earlier trial found that this GPU cannot run the kernels.
        return False, f"FAILED: {failure}"
    passed = error <= trial.tolerance
    return passed, f"{'ok' if passed else 'FAILED'} ({error:.0e})"


def _run_trials(every_trial: list[trials.Trial], device: str, with_xla: bool) -> list[bool]:
    print(f"\n{device}, with each error relative to the largest value")
    modes = {"eager": False, "XLA": True} if with_xla else {"eager": False}
    results = []
    for trial in every_trial:
        outcomes = {mode: _outcome(trial, device, xla) for mode, xla in modes.items()}
        results += [passed for passed, _ in outcomes.values()]
        cells = "  ".join(f"{mode} {text}" for mode, (_, text) in outcomes.items())
        print(f"  {trial.name:44}{cells}", flush=True)
    return results


def _check_kernels(library: loader.Library) -> list[bool]:
    every_trial = trials.every_trial()
    results = _run_trials(every_trial, "CPU:0", library.has_xla)
    for index, ordinal in enumerate(gpu.ordinals()):
        if not gpu.obstacle(ordinal):
            results += _run_trials(every_trial, f"GPU:{index}", library.has_xla)
        # Ask for the GPU's obstacle again after the trials: if a kernel failed on the GPU, a trial
        # may have passed by falling back to the CPU.
        if obstacle := gpu.obstacle(ordinal):
            print(f"\nGPU:{index} FAILED: {obstacle}")
            results.append(False)
    return results


def _check_portable_path() -> list[bool]:
    print("\nThe portable path is compared with NumPy.")
    every_trial = known_answers.every_trial()
    results = _run_trials(every_trial, "CPU:0", with_xla=True)
    for index in range(len(gpu.ordinals())):
        # XLA does not compile for the GPUs that plugins add, such as Apple's.
        results += _run_trials(every_trial, f"GPU:{index}", tf.test.is_built_with_cuda())
    return results


def check() -> bool:
    """Prints `info`, then tests the backend in use on each device.

    Returns whether all tests passed.
    """
    info()
    results = _check_kernels(loader.library) if loader.library else _check_portable_path()
    print(f"\n{sum(results)} of {len(results)} checks passed")
    return all(results)
