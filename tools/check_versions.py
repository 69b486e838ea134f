"""`python -m tools.check_versions [requirement ...]` runs the tests under other TensorFlows."""

import argparse

from tools import ROOT, environments

_OLDEST_MIDDLE_NEWEST = ["tensorflow==2.15.*", "tensorflow-cpu==2.19.*", "tensorflow"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.check_versions", description=__doc__)
    parser.add_argument("requirements", nargs="*", default=_OLDEST_MIDDLE_NEWEST)
    environments.add_keep_option(parser)
    arguments = parser.parse_args()
    for requirement in arguments.requirements:
        packages = requirement, *environments.FOR_TESTS
        with environments.with_packages(*packages, keep=arguments.keep) as python:
            environments.run(python, "-m", "tf_resampler", "info", cwd=ROOT)
            # tests/kernels does not depend on TensorFlow.
            tests = ["pytest", "-q", "-n2", "--ignore=tests/kernels"]
            environments.run(python, "-m", *tests, cwd=ROOT)


if __name__ == "__main__":
    main()
