"""`python -m benchmarks [section ...]` times the CPU kernels, and prints Markdown tables."""

import argparse
import os
from importlib import import_module, metadata

# Each section is a function, in the module that is named here. These take the seeds.
_SURVEYS = {
    **dict.fromkeys(("large_pictures", "small_pictures", "training_steps"), "surveys"),
    **dict.fromkeys(("dtypes_and_channels", "sizes"), "evenness"),
}
_SECTIONS = {
    **_SURVEYS,
    "fixed_costs": "fixed_costs",
    "suite": "suite",
    "jobs": "jobs",
    "imaging": "imaging",
    "augmentation": "augmentation",
    "pipelines": "pipelines",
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
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="of the surveys")
    parser.add_argument("--avx2", action="store_true", help="hold us and the peers to AVX2")
    arguments = parser.parse_args()
    sections = [arguments.sections] if isinstance(arguments.sections, str) else arguments.sections

    os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu", TF_RESAMPLER_BACKEND="native")
    if arguments.avx2:
        os.environ.update(TF_RESAMPLER_ISA="avx2", ATEN_CPU_CAPABILITY="avx2", OPENCV_IPP="avx2")
        os.environ.update(OPENCV_CPU_DISABLE="AVX512F,AVX512-SKX", ONEDNN_MAX_CPU_ISA="AVX2")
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
        run = getattr(import_module(f"benchmarks.{_SECTIONS[section]}"), section)
        result = run(arguments.seeds) if section in _SURVEYS else run()
        if section == "suite" and arguments.chart:
            import_module("benchmarks.chart").save(result, arguments.chart)


if __name__ == "__main__":
    main()
