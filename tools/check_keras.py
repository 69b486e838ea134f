"""`python -m tools.check_keras [version ...]` runs the Keras tests under older releases of Keras 3.

It needs uv, and a Python that TensorFlow 2.16 supports (3.12 or older).
"""

import argparse

from tools import ROOT, environments

# This is the only supported TensorFlow that accepts every Keras 3.
_TENSORFLOW = "tensorflow-cpu==2.16.*"
_VERSIONS = ["3.0.0", "3.12.*"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.check_keras", description=__doc__)
    parser.add_argument("versions", nargs="*", default=_VERSIONS)
    environments.add_keep_option(parser)
    arguments = parser.parse_args()
    packages = _TENSORFLOW, *environments.FOR_TESTS
    with environments.with_packages(*packages, keep=arguments.keep) as python:
        for version in arguments.versions:
            environments.install(python, _TENSORFLOW, f"keras=={version}")
            tests = ["pytest", "-q", "-n2", "-k", "keras or random_warp"]
            environments.run(python, "-m", *tests, cwd=ROOT)


if __name__ == "__main__":
    main()
