"""`python -m benchmarks [section ...]` times the CPU kernels, and prints Markdown tables."""

import argparse
import os
from importlib import import_module, metadata

_SECTIONS = {
    "suite": "suite",
    "jobs": "jobs",
    "other_sizes": "jobs",
    "imaging": "imaging",
    "augmentation": "augmentation",
    "awkward": "suite",
    "options": "cliffs",
    "sharing": "cliffs",
    "wrappers": "cliffs",
    "measured": "measured",
    "front_ends": "others",
    "special": "others",
    "scaling": "scaling",
    "memory": "scaling",
    "portable": "portable",
    "portable_memory": "portable",
    "onnx": "onnx",
    "sums": "sums",
    "sums_memory": "sums",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", default="suite", choices=[*_SECTIONS, "all"])
    parser.add_argument("--chart", metavar="PNG", help="where to save the suite's chart")
    arguments = parser.parse_args()
    sections = [arguments.sections] if isinstance(arguments.sections, str) else arguments.sections

    os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu", TF_RESAMPLER_BACKEND="native")
    from benchmarks import peers
    from tf_resampler._native import loader

    libraries = ("tensorflow", "torch", "opencv", "jax", "galsim", "onnxruntime")
    versions = sorted(
        {
            f"{d.name} {d.version}"
            for d in metadata.distributions()
            if d.name.lower().startswith(libraries)
        }
    )
    print(f"{len(os.sched_getaffinity(0))} cores, {loader.require().isa}; {', '.join(versions)}")
    if peers.MISSING:
        print(f"not installed, so not timed: {', '.join(peers.MISSING)}")
    for section in _SECTIONS if "all" in sections else sections:
        result = getattr(import_module(f"benchmarks.{_SECTIONS[section]}"), section)()
        if section == "suite" and arguments.chart:
            import_module("benchmarks.chart").save(result, arguments.chart)


if __name__ == "__main__":
    main()
