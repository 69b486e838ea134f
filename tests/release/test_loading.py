"""Builds that are missing, foreign or damaged, and the command line."""

import json
import shutil
import warnings
from pathlib import Path
from unittest import mock

import tensorflow as tf

import tf_resampler
from tests.helpers.support import Case, op_types, run_python
from tf_resampler import _backend
from tf_resampler._build import compiler, recipe, store
from tf_resampler._native import loader


class LoadingTest(Case):
    backend = "auto"

    def setUp(self):
        super().setUp()
        self.store = Path(self.get_temp_dir())
        self.stack.enter_context(mock.patch.object(store, "stores", lambda: {self.store}))
        self.addCleanup(_backend._warn_once.cache_clear)

    def plant(self, **changes):
        """A build whose libraries would fail to load."""
        folder = self.store / "tensorflow-planted"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "build.json").write_text(json.dumps(vars(loader.require().manifest) | changes))
        (folder / recipe.KERNELS).write_text("damaged")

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

    def test_unusable_builds_fall_back_and_name_the_cure(self):
        for changes, cause in (
            ({"tensorflow": "2.1.0"}, "built for TensorFlow 2.1.0"),
            ({"kernel_sources": "other"}, "other sources"),
            ({"machine": "riscv64"}, "another machine"),
            ({"unknown": 1}, "not built"),
            ({}, "does not load"),
        ):
            self.plant(**changes)
            library, why = loader._load()
            with mock.patch.multiple(loader, library=library, why_missing=why):
                self.assertRegex(self.fallback_warning(), f"{cause}.*python -m tf_resampler build")
                with tf_resampler.backend("native"), self.assertRaisesRegex(RuntimeError, cause):
                    tf_resampler.resampler([[[1.0]]], [[[0.0]]])

    def test_missing_compiler_says_what_to_install(self):
        with mock.patch.dict("os.environ", CXX="no-such-compiler", TF_RESAMPLER_CUDA="0"):
            self.assertIn("apt install g++", loader._load()[1])
            with self.assertRaisesRegex(compiler.BuildError, "apt install g"):
                store.build(self.store)
        self.assertEmpty(list(self.store.iterdir()))

    def test_devices_without_kernels_fall_back(self):
        for device, cause in (
            ("GPU", "built without CUDA.*tf_resampler build"),
            ("TPU", "no TPU kernels"),
        ):
            visible = mock.patch.object(
                tf.config, "get_visible_devices", lambda kind, d=device: [kind] * (kind == d)
            )
            with visible, mock.patch.object(loader.Library, "has_cuda", False):
                self.assertRegex(self.fallback_warning(), cause)

    def test_xla_without_its_kernels_falls_back(self):
        without = loader.Library(**vars(loader.require()) | {"has_xla": False})
        with mock.patch.object(loader, "library", without):
            self.assertIn("XLA cannot call", self.fallback_warning(jit_compile=True))

    def test_info_and_the_environment(self):
        program = """
            import sys, tensorflow as tf, tf_resampler.__main__
            sys.argv[1:] = ["info"]
            tf_resampler.__main__.main()
            with tf.Graph().as_default():
                print("op:", tf_resampler.resampler([[[1.0]]], [[[0.0]]]).op.type)
        """
        output = run_python(program, TF_RESAMPLER_ISA="baseline", TF_RESAMPLER_BACKEND="portable")
        for line in (
            f"built for: +TensorFlow {tf.__version__}",
            "instruction set: baseline",
            "GPU kernels: +(present|absent)",
            "op: Reshape",
        ):
            self.assertRegex(output, line)

    def test_unknown_instruction_set(self):
        with self.assertRaisesRegex(ValueError, "TF_RESAMPLER_ISA must be one of .*baseline"):
            loader.require().select_isa("mmx")
