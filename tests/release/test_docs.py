"""The manual's code runs, and its reference is up to date."""

import re

from tests.helpers.support import ROOT, Case
from tools import api_reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class DocsTest(Case):
    backend = "auto"

    def test_snippets_run(self):
        count = 0
        for page in PAGES:
            names = {}
            for snippet in re.findall(
                r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
            ):
                exec(compile(snippet, str(page), "exec"), names)
                count += 1
        self.assertGreater(count, 5)

    def test_api_reference_matches_the_docstrings(self):
        self.assertEqual(api_reference.PAGE.read_text("utf-8"), api_reference.render())

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
                self.assertTrue((page.parent / target).exists(), f"{page.name}: {target}")
