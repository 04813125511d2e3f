"""The docs' claims that a program can check. Their Python examples run as doctests in .ci/run."""

import dataclasses
import functools
import importlib
import re
import shlex
import subprocess
import sys
import unittest
from pathlib import Path

import bm25
import contextfilter
import jev_client

ROOT = Path(__file__).parents[1]
EXTRAS = "contextfilter_extras"
PACKAGE = [path for path in ROOT.glob(f"{EXTRAS}/**/*.py") if path.parent.name != "tests"]
MODULES = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in PACKAGE]
SHIPPED = [ROOT / "contextfilter.py", ROOT / "bm25.py", ROOT / "jev_client.py", *PACKAGE]


def read(name):
    return (ROOT / name).read_text("utf-8")


def rules(heading):
    """Return the (function, test) of every row of a table of rules."""
    section = read("docs/audit.md").split(f"### {heading}\n")[1].split("\n#")[0]
    rows = re.findall(r"(?m)^\|.*", section)[2:]
    return [re.fullmatch(r".* \| `([\w.]+)` \| `(test_\w+)` \|", row).groups() for row in rows]


def look_up(module, dotted):
    return functools.reduce(getattr, dotted.split("."), importlib.import_module(module))


class Docs(unittest.TestCase):
    def test_the_readme_shows_real_output(self):
        arguments = shlex.split(re.search("```sh\npython (.*)", read("README.md"))[1])
        command = [sys.executable, *arguments, "--mode=keyword", "--explain"]
        output = subprocess.check_output(command, cwd=ROOT, text=True)
        shown = re.search(r"(?s)```text\n(.*?)\.\.\.\n```", read("README.md"))[1]
        self.assertEqual(output[: len(shown)], shown)

    def test_the_audit_names_real_functions_and_tests_of_the_three_files(self):
        self.assertGreater(len(rows := rules("In the three files")), 20)
        for name, test in rows:
            in_sibling = name.startswith(("bm25.", "jev_client."))
            module, function = name.split(".", 1) if in_sibling else ("contextfilter", name)
            self.assertEqual(look_up(module, function).__module__, module)
            self.assertTrue(f"def {test}(" in read("test_contextfilter.py"), test)

    def test_the_audit_names_real_functions_and_tests_of_the_package(self):
        tests = "".join(map(read, ROOT.glob(f"{EXTRAS}/tests/*.py")))
        self.assertGreater(len(rows := rules("In the package")), 5)
        for name, test in rows:
            (module,) = [x for x in MODULES if f"{EXTRAS}.{name}".startswith(f"{x}.")]
            function = f"{EXTRAS}.{name}".removeprefix(f"{module}.")
            self.assertEqual(look_up(module, function).__module__, module)
            self.assertTrue(f"def {test}(" in tests, test)

    def test_the_audit_names_every_module_that_writes_a_file(self):
        writes = r"""open\([^)]*["'][wax]b?\+?["']|\.write_(text|bytes)\(|O_CREAT|import tempfile"""
        writers = {f"{p.parent.name}/{p.name}" for p in SHIPPED if re.search(writes, read(p))}
        claim = re.search(r"(?s)In the package, only (.*?) write files", read("docs/audit.md"))
        self.assertEqual(set(re.findall("`(.*?)`", claim[1])), writers)

    def test_the_reference_is_complete(self):
        source = "".join(map(read, SHIPPED))
        classes = contextfilter.Settings, contextfilter.Selection, contextfilter.Passage
        package = importlib.import_module(EXTRAS)
        names = [field.name for kind in classes for field in dataclasses.fields(kind)]
        names += contextfilter.__all__ + bm25.__all__ + jev_client.__all__
        names += [f"{EXTRAS}.{name}" for name in getattr(package, "__all__", [])]
        names.append(f"{EXTRAS}.old_pickles.loads")
        for pattern, text in [
            (r'(?m)^    "(\w+)": "', read("contextfilter.py")),  # the reasons
            (r'Note\(\s*"(\w+)"', source),
            (r'"([A-Z]+_[A-Z_]+)"', source),  # the variables
            (r'\(\s*"(--[a-z-]+)"', "".join(map(read, ROOT.glob(f"{EXTRAS}/command/*.py")))),
        ]:
            self.assertTrue(found := re.findall(pattern, text), pattern)
            names += found
        listed = re.findall(r"`([\w.-]+)", read("docs/reference.md"))
        self.assertEqual([name for name in names if name not in listed], [])

    def test_the_readme_lists_every_page(self):
        listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", read("README.md"))
        self.assertCountEqual(listed, [page.name for page in ROOT.glob("docs/*.md")])

    def test_links_lead_somewhere(self):
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
            for target, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", read(page)):
                path = page.parent / target if target else page
                self.assertTrue(path.is_file(), (page.name, target))
                text = read(path) if anchor else ""  # A picture is no text.
                headings = re.findall("(?m)^#+ (.*)", text.lower())
                anchors = [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
                self.assertIn(anchor, ["", *anchors], (page.name, target))
