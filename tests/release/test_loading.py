"""What an import does about builds that are missing, foreign or damaged, and the command line."""

import contextlib
import dataclasses
import io
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

import tf_resampler
from tests.helpers.support import BEST_BACKEND, ROOT, Case, needs_kernels, op_types, run_python
from tests.release.test_store import FAKE_COMPILER
from tf_resampler import __main__, _backend
from tf_resampler._build import compiler, recipe, store, targets
from tf_resampler._check import report
from tf_resampler._native import loader

CURE = ".*python -m tf_resampler build"


@needs_kernels
class LoadingTest(Case):
    """Starts from empty stores. The libraries that get built are those that are loaded already."""

    backend = "auto"

    def setUp(self):
        super().setUp()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.kernels, self.binding = store.find(*targets.kernels_with())[0], loader.require().folder
        self.set(XDG_CACHE_HOME=str(self.folder), CALLS=str(self.folder / "calls"))
        self.set(CXX=FAKE_COMPILER, TF_RESAMPLER_BUILD="", TF_RESAMPLER_ISA="")
        self.patch(store, "stores", lambda: [store.user_store()])
        self.addCleanup(_backend._warn_once.cache_clear)
        self.addCleanup(_backend._eager_obstacles.cache_clear)

        def make(_sets, folder, _scratch):
            (folder / recipe.KERNELS).symlink_to(self.kernels / recipe.KERNELS)

        self.patch(targets, "_make_kernels", make)
        self.link = compiler.link_by_names
        self.patch(compiler, "link_by_names", self.link_to_loaded)

    def link_to_loaded(self, unit, output, libraries):
        self.link(unit, output, libraries)
        if output.name != os.environ.get("DAMAGE") and (self.binding / output.name).exists():
            output.unlink()
            output.symlink_to(self.binding / output.name)

    def set(self, **variables):
        self.stack.enter_context(mock.patch.dict(os.environ, variables))

    def patch(self, *arguments):
        self.stack.enter_context(mock.patch.object(*arguments))

    def load(self):
        """Imports again, and returns what that prints."""
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            library, why = loader._load()
        self.stack.enter_context(mock.patch.multiple(loader, library=library, why_missing=why))
        _backend._eager_obstacles.cache_clear()
        return printed.getvalue()

    def fallback_warning(self, jit_compile=False):
        """The one warning of two calls, which must work and use none of our ops."""
        _backend._warn_once.cache_clear()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(2):
                function = tf.function(
                    lambda: tf_resampler.resampler([[[2.0], [4.0]]], [[[0.5]]]),
                    jit_compile=jit_compile,
                    autograph=False,
                )
                self.assertAllEqual(function(), [[[3]]])
                self.assertNotIn("ResamplerV2", op_types(function.get_concrete_function()))
        (warning,) = [str(w.message) for w in caught if "tf_resampler" in str(w.message)]
        return warning

    def assert_portable(self, cause):
        self.assertRegex(self.fallback_warning(), cause)
        with tf_resampler.backend("native"), self.assertRaisesRegex(RuntimeError, cause):
            tf_resampler.resampler([[[1.0]]], [[[0.0]]])

    def test_import_builds_once_for_each_tensorflow(self):
        self.assertRegex(self.load(), "compiles its kernels.*\n.*compiles its binding")
        self.assertEqual(self.load(), "")
        self.patch(tf, "__version__", "2.99.0")
        self.assertRegex(self.load(), "^tf_resampler compiles its binding to TensorFlow 2.99.0")
        self.assertEqual(loader.require().built_for, "2.99.0")

    def test_stale_kernels_are_rebuilt_and_the_binding_is_not(self):
        self.load()
        self.patch(recipe, "KERNEL_FLAGS", ("-O2",))
        self.assertRegex(self.load(), "^tf_resampler compiles its kernels.*\n$")

    def test_damaged_builds_are_made_again(self):
        self.load()
        kernels, binding = store.find(targets.kernels())[0], loader.require().folder

        def replace(path, content):
            path.unlink(missing_ok=True)
            path.write_bytes(content)

        start = (self.binding / recipe.OPS).read_bytes()[:8192]
        for damage, news in (
            (lambda: replace(binding / recipe.OPS, start), "binding"),
            (lambda: replace(binding / targets.XLA_LOG, b""), "binding"),
            (lambda: max(binding.glob("*.so")).unlink(), "binding"),
            (lambda: replace(kernels / recipe.KERNELS, start), "kernels"),
            (lambda: (shutil.rmtree(kernels), kernels.touch()), "kernels"),
        ):
            damage()
            self.assertRegex(self.load(), f"^tf_resampler compiles its {news}.*\n$")
            self.assertEqual(loader.require().has_xla, (self.binding / recipe.XLA).exists())

    def test_build_for_another_processor_serves_until_a_faster_one_is_asked_for(self):
        fastest = recipe.runnable_sets()[0]
        if fastest == "baseline":
            self.skipTest("this processor has only the baseline")
        store.add(targets.kernels([]), store.user_store())
        self.assertNotIn("kernels", self.load())
        self.patch(loader.Library, "supported_isas", ["baseline"])
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            __main__.main(["info"])
            self.assertEmpty(store.find(targets.kernels()))
            __main__.main(["build", "--user"])
        self.assertRegex(printed.getvalue(), f"this processor has {fastest}{CURE}")
        self.assertLen(store.find(targets.kernels()), 1)

    def test_variable_turns_building_off(self):
        self.set(TF_RESAMPLER_BUILD="0")
        self.assertEqual(self.load(), "")
        self.assert_portable("TF_RESAMPLER_BUILD is 0" + CURE)

    def test_missing_compiler_says_what_to_install(self):
        self.set(CXX="no-such-compiler")
        self.load()
        self.assert_portable("apt install g")

    def test_failure_is_remembered_until_the_compiler_changes(self):
        self.set(REFUSE="ops.o")
        self.assertIn("compiles its binding", self.load())
        self.set(REFUSE="")
        self.assertEqual(self.load(), "")
        self.assert_portable(r"ops.o: error: refused \(see .*\.log\)" + CURE)
        self.set(CXX=f"{FAKE_COMPILER} -another")
        self.load()
        self.assertIsNotNone(loader.library)

    def test_binding_that_does_not_load(self):
        self.set(DAMAGE=recipe.OPS)
        self.load()
        self.assertEqual(self.load(), "")
        self.assert_portable(f"cannot load its binding.*{recipe.OPS}{CURE} --force")

    def test_xla_binding_is_optional(self):
        ops = recipe.binding_units()[-1]
        self.patch(recipe, "binding_units", lambda: [ops])
        self.load()
        self.assertIn("lacks XLA's headers", loader.require().why_no_xla)
        self.patch(recipe, "binding_units", lambda: [dataclasses.replace(ops, name="xla"), ops])
        for variables, cause in (
            ({"REFUSE": "xla.o"}, "did not build: xla.o: error"),
            ({"REFUSE": recipe.XLA}, f"did not build: {recipe.XLA}: error"),
            ({"REFUSE": "", "DAMAGE": recipe.XLA}, "does not load"),
        ):
            shutil.rmtree(store.user_store(), ignore_errors=True)
            self.set(**variables)
            self.load()
            self.assertIn(cause, loader.require().why_no_xla)
            self.assertLen(loader.require().bindings, 1)
            self.assertIn("XLA cannot call", self.fallback_warning(jit_compile=True))

    def test_release_binding_serves_its_minor_version_as_compiled_alike(self):
        self.patch(tf, "__version__", "2.99.0")
        shipped = store.add(targets.binding(for_release=True), store.user_store())
        for version, built_by, serves in (
            ("2.99.3", tf.version.COMPILER_VERSION, True),
            ("2.99.3", "another compiler", False),
            ("2.99.0-rc1", tf.version.COMPILER_VERSION, False),
            ("2.98.0", tf.version.COMPILER_VERSION, False),
        ):
            self.patch(tf, "__version__", version)
            self.patch(tf.version, "COMPILER_VERSION", built_by)
            self.load()
            self.assertEqual(loader.require().folder == shipped, serves, version)

    def test_release_binding_that_does_not_load_is_replaced(self):
        with mock.patch.dict(os.environ, DAMAGE=recipe.OPS):
            store.add(targets.binding(for_release=True), store.user_store())
        self.load()
        self.assertEqual(loader.require().built_for, tf.__version__)

    def test_other_systems_take_the_portable_path(self):
        for platform in ("darwin", "win32"):
            with mock.patch.object(sys, "platform", platform):
                self.assertEqual(self.load(), "")
            self.assert_portable("Linux only")

    def test_undefined_symbol_fails_the_load_before_any_code_runs(self):
        self.set(CXX="c++")
        source = self.folder / "unit.cc"
        source.write_text(
            "int absent(); int call() { return absent(); } int x = (__builtin_trap(), 0);"
        )
        unit = recipe.Unit("unit", str(source), recipe.COMMON_FLAGS)
        (self.folder / "out").mkdir()
        needed = [recipe.KERNELS, *recipe.tensorflow_libraries(recipe.XLA)]
        objects = compiler.compile_units([unit], self.folder)
        self.link(objects["unit"], self.folder / "out" / recipe.OPS, needed)
        with self.assertRaisesRegex(OSError, "undefined symbol: .*absent"):
            loader.open_binding(self.folder / "out", loader.require().kernels)

    @pytest.mark.exhaustive
    def test_build_command_reads_its_flags_before_anything_is_built(self):
        self.set(LIBRARIES=f"{self.kernels}{os.pathsep}{self.binding}", TF_RESAMPLER_CUDA="0")
        command = [sys.executable, "-m", "tf_resampler", "build", "--user", "--force"]
        output = subprocess.check_output(command, cwd=ROOT, text=True)
        self.assertIn(f"built for TensorFlow {tf.__version__} in {store.user_store()}", output)
        calls = (self.folder / "calls").read_text().split()
        self.assertEqual([calls.count(name) for name in ("ops_api.o", "ops.o")], [1, 1])


class EnvironmentTest(Case):
    backend = BEST_BACKEND

    @needs_kernels
    def test_info_and_the_environment(self):
        program = """
            import sys, tensorflow as tf, tf_resampler.__main__
            sys.argv[1:] = ["info"]
            tf_resampler.__main__.main()
            with tf.Graph().as_default():
                print("op:", tf_resampler.resampler([[[1.0]]], [[[0.0]]]).op.type)
        """
        output = run_python(program, TF_RESAMPLER_ISA="baseline", TF_RESAMPLER_BACKEND="portable")
        for line in (tf.__version__, "instruction set: +baseline", "op: (?!Resampler)"):
            self.assertRegex(output, line)

    def test_check_gives_its_verdict_as_the_exit_status(self):
        self.stack.enter_context(mock.patch.object(sys, "argv", ["", "check"]))
        for passed, status in ((True, "0"), (False, "1")):
            verdict = mock.patch.object(report, "check", return_value=passed)
            with verdict, self.assertRaisesRegex(SystemExit, status):
                __main__.main()

    @pytest.mark.skipif(not recipe.on_linux(), reason="only Linux reads the variable")
    def test_unknown_instruction_set(self):
        self.stack.enter_context(mock.patch.dict(os.environ, TF_RESAMPLER_ISA="mmx"))
        with self.assertRaisesRegex(ValueError, "TF_RESAMPLER_ISA must be one of .*baseline"):
            loader._load()
