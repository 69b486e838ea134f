"""What each release offered and stored still works. The fixtures are never rewritten."""

import json

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.framework import op_def_registry

from tests.helpers.support import BEST_BACKEND, DATA, Case, keras_version, needs_kernels
from tools.api_reference import parameters

RELEASES = sorted((DATA / "releases").iterdir())
# A default that was changed on purpose, with an upgrade step in CHANGELOG.md, and its old value.
CHANGED_DEFAULTS = {"layers.RandomWarp": [["fill_mode", "KEYWORD_ONLY", "'reflect'"]]}


class CompatibilityTest(Case):
    backend = BEST_BACKEND

    def setUp(self):
        super().setUp()
        self.assertNotEmpty(RELEASES)

    def test_signatures_only_grow(self):
        current = parameters()
        for release in RELEASES:
            for name, old in json.loads((release / "signatures.json").read_text("utf-8")).items():
                positional = [p for p in old if p[1] == "POSITIONAL_OR_KEYWORD"]
                self.assertEqual(current[name][: len(positional)], positional, name)
                changed = [p for p in old if p not in current[name]]
                self.assertIn(changed, ([], CHANGED_DEFAULTS.get(name)), name)
                self.assertContainsSubset([p[0] for p in old], [p[0] for p in current[name]])
                self.assertEqual(
                    [p for p in current[name] if p not in old and "empty" in p[2]], [], name
                )

    @needs_kernels
    def test_op_definitions_only_grow(self):
        for release in RELEASES:
            for old in text_format.Parse((release / "ops.pbtxt").read_text("utf-8"), OpList()).op:
                new = op_def_registry.get(old.name)
                self.assertEqual(
                    [*new.input_arg, *new.output_arg], [*old.input_arg, *old.output_arg]
                )
                attributes = {attribute.name: attribute for attribute in new.attr}
                for before in old.attr:
                    after = attributes.pop(before.name)
                    self.assertEqual(
                        (after.type, after.default_value), (before.type, before.default_value)
                    )
                    for kind in ("s", "type"):
                        self.assertContainsSubset(
                            getattr(before.allowed_values.list, kind),
                            getattr(after.allowed_values.list, kind),
                        )
                self.assertEqual(
                    [
                        name
                        for name, added in attributes.items()
                        if not added.HasField("default_value")
                    ],
                    [],
                )

    @needs_kernels
    def test_saved_models(self):
        for release in RELEASES:
            model, stored = (
                tf.saved_model.load(str(release / "saved_model")),
                np.load(release / "saved_model.npz"),
            )
            results = [key.split("/") for key in stored.files if "/" in key]
            self.assertNotEmpty(results)
            for name, k in results:
                self.close(
                    getattr(model, name)(stored["image"], stored[name])[int(k)],
                    stored[f"{name}/{k}"],
                    1e-5,
                    name,
                )

    def test_keras_files(self):
        stem = "keras3" if hasattr(tf.keras, "ops") else "keras2"
        if stem == "keras3" and keras_version() < (3, 16):
            self.skipTest(
                "the files are from Keras 3.16, whose own layers an older Keras cannot read"
            )
        for release in RELEASES:
            *inputs, expected = np.load(release / f"{stem}.npz").values()
            self.close(
                tf.keras.models.load_model(str(release / f"{stem}.keras"))(inputs), expected, 1e-5
            )
