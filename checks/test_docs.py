"""The docs' claims that a program can check. Their Python examples run as doctests in .ci/run."""

import dataclasses
import re
import shlex
import subprocess
import sys
import unittest
from pathlib import Path

import contextfilter

ROOT = Path(__file__).parents[1]


def read(name):
    return (ROOT / name).read_text("utf-8")


class Docs(unittest.TestCase):
    def test_the_readme_shows_real_output(self):
        arguments = shlex.split(re.search("```sh\npython (.*)", read("README.md"))[1])
        command = [sys.executable, *arguments, "--mode=keyword", "--explain"]
        output = subprocess.check_output(command, cwd=ROOT, text=True)
        shown = re.search(r"(?s)```text\n(.*?)\.\.\.\n```", read("README.md"))[1]
        self.assertEqual(output[: len(shown)], shown)

    def test_the_audit_names_real_functions_and_tests(self):
        rows = re.findall(r"\| `(?:(\w+)\.)?(\w+)` \| `(test_\w+)` \|", read("docs/audit.md"))
        self.assertGreater(len(rows), 20)
        for module, function, test in rows:
            self.assertIn(f"def {function}(", read(f"{module or 'contextfilter'}.py"))
            self.assertIn(f"def {test}(", read("test_contextfilter.py"))

    def test_the_reference_is_complete(self):
        source = read("contextfilter.py")
        classes = contextfilter.Settings, contextfilter.Selection, contextfilter.Passage
        names = [field.name for kind in classes for field in dataclasses.fields(kind)]
        names += contextfilter.__all__
        names += re.findall(r'(?m)^    "(\w+)": "', source)  # the reasons
        names += re.findall(r'(?i)note\(\s*"(\w+)"', source) + re.findall(
            r'"([A-Z]+_[A-Z_]+)"', source
        )
        self.assertEqual(
            [name for name in names if f"`{name}" not in read("docs/reference.md")], []
        )

    def test_links_lead_somewhere(self):
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
            for target, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", read(page)):
                text = read(page.parent / target if target else page)
                headings = re.findall("(?m)^#+ (.*)", text.lower())
                anchors = [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
                self.assertIn(anchor, ["", *anchors], (page.name, target))
