"""The commands of `python -m tf_resampler`."""

import argparse
import sys
from pathlib import Path

from tf_resampler._build import compiler, recipe, store, targets
from tf_resampler._check import report
from tf_resampler._native import loader


def build(force: bool, user: bool, every_isa: bool) -> None:
    """Builds the kernels and their TensorFlow binding if they are missing, and then loads them."""
    if cause := recipe.why_no_kernels():
        raise compiler.BuildError(cause)
    in_package = not user and store.is_writable(store.PACKAGE_STORE)
    destination = store.PACKAGE_STORE if in_package else store.store_for_imports()

    def add(target: targets.Target) -> Path:
        elsewhere = None if force else next(iter(store.find(target)), None)
        return store.add(target, destination, force, elsewhere)

    needed = list(recipe.instruction_sets()) if every_isa else recipe.runnable_sets()[:1]
    built = [target for target in targets.kernels_with(*needed) if store.find(target)]
    kernels = loader.open_kernels(add(built[0] if built else targets.kernels(needed)))
    if in_package:
        store.remove_other_kernels(destination)
    # Without a compiler, the only possible binding is one that came in a release wheel.
    shipped = [] if recipe.find_compiler() else store.find(targets.binding(for_release=True))
    binding = shipped[0] if shipped else add(targets.binding())
    # Load the binding, since an undefined symbol shows up only on loading.
    library = loader.library or loader.open_binding(binding, kernels)
    print(f"built for TensorFlow {library.built_for} in {binding.parent}")
    if not library.has_xla:
        print(f"XLA takes the portable path, since {library.why_no_xla}")


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tf_resampler")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show what works on this machine")
    commands.add_parser("check", help="test each device, and print a report")
    builder = commands.add_parser("build", help="build what is missing, even if it failed before")
    builder.add_argument("--force", action="store_true", help="rebuild, even if a build exists")
    builder.add_argument("--user", action="store_true", help="build into the per-user cache")
    builder.add_argument("--every-isa", action="store_true", help="build for every instruction set")
    arguments = parser.parse_args(words)
    if arguments.command == "info":
        report.info()
    elif arguments.command == "check":
        sys.exit(0 if report.check() else 1)
    else:
        try:
            build(arguments.force, arguments.user, arguments.every_isa)
        except (compiler.BuildError, OSError) as error:
            sys.exit(f"tf_resampler could not be built: {error}")


if __name__ == "__main__":
    main()
