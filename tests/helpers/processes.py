"""Runs Python source in another process, where tf_resampler has not been imported yet.

Importing TensorFlow takes seconds. So on Linux one server imports it, and `run_python` forks that
server. This module must import neither package, because each forked process imports this module.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
_TIMEOUT_SECONDS = 600
# Environment variables that still take effect once TensorFlow has been imported.
_READ_LATE = ("TF_RESAMPLER_", "CUDA_VISIBLE_DEVICES", "TF_FORCE_GPU_ALLOW_GROWTH")


def start_python(source, *arguments, folder=ROOT, **environment):
    """Starts a new interpreter. Pass the result to `output_of`."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
    return subprocess.Popen(command, cwd=folder, env={**os.environ, **environment}, **pipes)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=_TIMEOUT_SECONDS)
    finally:
        process.kill()
    assert process.returncode == 0, output[-4000:] + errors[-4000:]
    return output


def _run_forked(source, arguments, folder, environment, logs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[:] = ["-c", *arguments]
    for descriptor, log in enumerate(logs, 1):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), descriptor)
    exec(source, {"__name__": "__main__"})


def run_python(source, *arguments, folder=ROOT, **environment):
    """Returns what the source prints, and fails if its process does.

    TensorFlow may be imported already, but has run nothing. Use `start_python` where that matters.
    """
    if sys.platform != "linux" or not all(name.startswith(_READ_LATE) for name in environment):
        return output_of(start_python(source, *arguments, folder=folder, **environment))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow"])
    with tempfile.TemporaryDirectory() as scratch:
        logs = Path(scratch, "output"), Path(scratch, "errors")
        job = textwrap.dedent(source), [*map(str, arguments)], folder, os.environ | environment
        process = context.Process(target=_run_forked, args=(*job, logs))
        process.start()
        try:
            process.join(_TIMEOUT_SECONDS)
        finally:
            process.kill()
        output, errors = (log.read_text("utf-8", "replace") for log in logs)
    assert process.exitcode == 0, output[-4000:] + errors[-4000:]
    return output
