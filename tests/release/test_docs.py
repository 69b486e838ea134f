"""The manual's code runs, and its reference is up to date."""

import doctest
import re

import numpy as np
import tensorflow as tf

import tf_resampler
from tests.helpers.support import HAS_KERNELS, ROOT, Case
from tools import api_reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These names need no example: they only convert a transform's format, or set the library up.
WITHOUT_EXAMPLE = {
    "image.angles_to_projective_transforms",
    "image.transform_ops.flat_transforms_to_matrices",
    "image.transform_ops.matrices_to_flat_transforms",
    "image.translations_to_projective_transforms",
    "register_addons_ops",
    "register_onnx_ops",
}


class DocsTest(Case):
    backend = "auto"

    def test_snippets_run(self):
        count = 0
        for page in PAGES:
            names = {}
            for snippet in re.findall(
                r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
            ):
                if "register_addons_ops" in snippet and not HAS_KERNELS:
                    continue
                exec(compile(snippet, str(page), "exec"), names)
                count += 1
        self.assertGreater(count, 5)

    def test_docstring_examples_run(self):
        entries = api_reference.public_objects() | api_reference.public_methods()
        runner, report = doctest.DocTestRunner(verbose=False), []
        for name, value in entries.items():
            names = {"np": np, "tf": tf, "tf_resampler": tf_resampler}
            test = doctest.DocTestParser().get_doctest(value.__doc__, names, name, None, None)
            self.assertTrue(test.examples or name in WITHOUT_EXAMPLE, f"{name} has no example")
            runner.run(test, out=report.append)
        self.assertEqual(runner.failures, 0, "".join(report))

    def test_api_index_links_to_every_entry(self):
        page = api_reference.render()
        headings = re.findall(r"^### `(.*)`$", page, re.M)
        anchors = [re.sub(r"\W", "", heading.lower()) for heading in headings]
        self.assertCountEqual(anchors, set(re.findall(r"\]\(#(\w+)\)", page)))

    def test_api_reference_matches_the_docstrings(self):
        self.assertEqual(api_reference.PAGE.read_text("utf-8"), api_reference.render())

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
                self.assertTrue((page.parent / target).exists(), f"{page.name}: {target}")
