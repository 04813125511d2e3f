"""The files as users get them: copied, vendored or installed, away from this checkout."""

import ast
import gzip
import re
import shutil
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

import contextfilter
from checks.support import BARE, EXTRAS, MODULES, ROOT, run

FILES = [*MODULES, "test_contextfilter.py"]
SHIPPED = [*ROOT.glob("*.py"), *ROOT.glob(f"{EXTRAS}/**/*.py")]
QUESTION = ["What causes spring tides?", str(ROOT / "examples" / "pages")]
NETWORK = {"socket", "ssl", "http", "urllib.request", "ftplib", "smtplib", "asyncio"}

OFFLINE = """
import sys
import contextfilter as cf
pages = [f"otter {i} " * 90 for i in range(30)]
own = {"embed": lambda texts: [[1]] * len(texts), "scorer": lambda query, texts: map(len, texts)}
for mode in "keyword", "contextual", "none", "custom", "embeddings":
    settings = cf.Settings.from_env(mode=mode, **own)
    assert cf.select_passages("otter", pages, settings).mode == mode
    assert cf.build_context([("otter", pages)], settings)
for mode in "keyword", "contextual", "none":
    assert cf.main([*sys.argv[1:], "--mode", mode]) == 0
assert cf.select_context("otter", pages, cf.Settings())
network = {"socket", "_socket", "ssl", "http.client", "subprocess", "ctypes"}
offline = network & sys.modules.keys()
try:  # auto with a server, to show that the test can see network code
    cf.select_context("otter", pages)
    print(offline, "socket" in sys.modules)
except ValueError as error:
    print(offline, error)
"""
SERVER = {
    "TYPESAFE_API_KEY": "key",
    "TYPESAFE_BASE_URL": "http://127.0.0.1:1",
    "JEV_DEADLINE": "0.3",
}


def imports(path):
    """Return the modules that a file imports. A relative one keeps its dots."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (f"{node.module}." if node.module else "")
            found |= {start + alias.name for alias in node.names}
    return found


def importers(modules):
    """Return the shipped files, tests aside, that import one of these."""
    return {
        path.relative_to(ROOT).as_posix()
        for path in SHIPPED
        if not (path.name.startswith("test_") or path.parent.name == "tests")
        and any(f"{name}.".startswith(f"{module}.") for name in imports(path) for module in modules)
    }


class Distribution(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def copy(self, names, *inside):
        target = self.folder.joinpath(*inside)
        target.mkdir(parents=True, exist_ok=True)
        for name in names:
            (shutil.copytree if name == EXTRAS else shutil.copy)(ROOT / name, target / name)
        return target

    def run_here(self, *command, **variables):
        return run(self.folder, *command, **variables).stdout

    def zipped(self):
        """Return a question about a file that only the package can read."""
        (self.folder / "zoo.txt.gz").write_bytes(gzip.compress(b"Otters eat fish."))
        return "otters", "zoo.txt.gz"

    def test_the_top_level_is_four_files_with_a_licence_and_one_version(self):
        self.assertEqual(sorted(path.name for path in ROOT.glob("*.py")), sorted(FILES))
        for path in SHIPPED:
            source = path.read_text("utf-8")
            self.assertTrue(source.startswith("# SPDX-License-Identifier: MIT\n"), path)
            if path.name in FILES or path == ROOT / EXTRAS / "__init__.py":
                self.assertIn(f'\n__version__ = "{contextfilter.__version__}"\n', source, path)

    def test_imports_are_of_the_standard_library_and_point_one_way(self):
        siblings = {
            "contextfilter.py": {"bm25"},
            "test_contextfilter.py": {"bm25", "contextfilter"},
            f"{EXTRAS}/core.py": {"bm25", "contextfilter"},
            f"{EXTRAS}/tests/support.py": {"test_contextfilter"},
        }
        for path in SHIPPED:
            inside = path.relative_to(ROOT)
            stays_inside = re.compile(
                rf"\.{{1,{len(inside.parts) - 1}}}\w" if inside.parts[1:] else "$"
            )
            names = {name for name in imports(path) if not stays_inside.match(name)}
            others = {name.lstrip(".").split(".")[0] for name in names} - sys.stdlib_module_names
            self.assertLessEqual(others, siblings.get(inside.as_posix(), set()), path)

    def test_one_file_has_the_network_code_and_one_starts_programs(self):
        self.assertEqual(importers(NETWORK), {"jev_client.py"})
        starters = {"subprocess", "multiprocessing", "pty", "ctypes", "webbrowser"}
        self.assertEqual(importers(starters), {f"{EXTRAS}/reading/convert.py"})
        for name in MODULES:
            source = (ROOT / name).read_text("utf-8")
            self.assertNotRegex(source, r"\bos\.(system|popen|fork|exec|spawn|posix_spawn)")

    def test_loose(self):
        self.copy([*FILES, EXTRAS])
        self.run_here(*BARE, "test_contextfilter.py", "Layout", "Keyword", "JevWire")
        self.assertIn("new moon", self.run_here(*BARE, "contextfilter.py", *QUESTION))

    def test_the_files_tests_skip_only_for_a_file_that_is_absent(self):
        self.copy([*MODULES[:2], "test_contextfilter.py"])
        command = *BARE, "-m", "unittest", "-v", "test_contextfilter"
        report = run(self.folder, *command).stderr
        self.assertGreater(report.count(" ... ok\n"), 100)
        why = set(re.findall(r" \.\.\. skipped '(.*)'", report))
        self.assertEqual(why, {"this copy leaves out jev_client.py"})
        self.copy(MODULES[2:])
        report = run(self.folder, *command[:-1], "test_contextfilter.Configuration").stderr
        self.assertNotIn("skipped", report)

    def test_vendored_beside_another_bm25(self):
        vendor = self.copy([*FILES, EXTRAS], "yourapp", "_vendor")
        for package in vendor, vendor.parent:
            (package / "__init__.py").touch()
        self.run_here(
            sys.executable, "-m", "mypy", "--strict", "--exclude=test_|/tests/", "yourapp"
        )
        for name in *MODULES, f"{EXTRAS}.py":
            (self.folder / name).write_text("raise SystemExit('the wrong module')")
        decoys = {"PYTHONPATH": str(self.folder)}
        self.run_here(*BARE, "-m", "unittest", "discover", "-s", vendor, "-t", ".", **decoys)
        self.run_here(*BARE, str(vendor / "test_contextfilter.py"), "Layout", **decoys)
        command = *BARE, "-m", "yourapp._vendor.contextfilter"
        self.assertIn("new moon", self.run_here(*command, *QUESTION))
        self.assertIn("eat fish", self.run_here(*command, *self.zipped()))
        self.assertIn("eat fish", self.run_here(*command, *self.zipped(), "--convert=*.gz=zcat {}"))

    def test_without_the_folder_a_file_that_needs_it_names_it(self):
        self.copy(MODULES[:2])
        query, name = self.zipped()
        command = *BARE, "contextfilter.py", query
        self.assertIn(EXTRAS, run(self.folder, *command, name, status=2).stderr)
        self.copy([EXTRAS])
        self.assertIn("eat fish", self.run_here(*command, name))

    def test_two_files_work_alone(self):
        for name, code in [
            ("bm25.py", "import bm25; assert bm25.BM25(['otters', 'owl']).scores('otter')[0]"),
            (
                "jev_client.py",
                "import jev_client; assert jev_client.JevClient(api_key='k').levels",
            ),
        ]:
            self.copy([name])
            self.run_here(*BARE, "-B", "-c", code)
            (self.folder / name).unlink()

    def test_offline_modes_load_no_network_code_even_with_a_key(self):
        self.copy([*MODULES, EXTRAS])
        out = self.run_here(*BARE, "-c", OFFLINE, *QUESTION, self.zipped()[1], **SERVER)
        self.assertEqual(out.splitlines()[-1], "set() True")

    def test_offline_use_needs_no_client_and_a_server_names_it(self):
        self.copy([*MODULES[:2], EXTRAS])
        out = self.run_here(*BARE, "-c", OFFLINE, *QUESTION, **SERVER)
        self.assertRegex(out.splitlines()[-1], r"^set\(\) .*jev_client\.py")

    def test_bm25_without_its_last_section_gives_the_same_selection(self):
        self.copy([*MODULES[:2], EXTRAS])
        command = *BARE, "-B", "contextfilter.py", *QUESTION, "--mode=contextual", "--json"
        whole = self.run_here(*command)
        plain, _ = (ROOT / "bm25.py").read_text("utf-8").split("# ---- A faster index")
        (self.folder / "bm25.py").write_text(plain, "utf-8")
        self.assertEqual(self.run_here(*command), whole)

    def test_no_module_uses_anothers_private_names(self):
        for path in [*SHIPPED, *ROOT.glob("evals/**/*.py"), *ROOT.glob("examples/*.py")]:
            source = re.sub("`.*?`", "", path.read_text("utf-8"))
            self.assertNotRegex(source, r"\b(bm25|jev_client|contextfilter|cf|search)\._[A-Za-z]")

    def test_results_do_not_depend_on_the_hash_seed_or_locale(self):
        command = (
            *BARE,
            str(ROOT / "contextfilter.py"),
            "spring tides 观潮",
            QUESTION[1],
            "--mode=contextual",
            "--json",
        )
        outputs = {
            self.run_here(*command, PYTHONHASHSEED=seed, LC_ALL=locale)
            for seed, locale in [("1", "C"), ("2", "C.UTF-8"), ("3", "POSIX")]
        }
        self.assertEqual(len(outputs), 1)

    def test_installed_from_a_wheel_and_from_git(self):
        self.run_here("git", "clone", "-q", str(ROOT), "clone")
        self.run_here(sys.executable, "-m", "build", "--outdir", "dist", "clone")
        (wheel,) = (self.folder / "dist").glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
        tracked = run(ROOT, "git", "ls-files", EXTRAS).stdout.split()
        folder = {name for name in tracked if "/tests/" not in name}
        self.assertEqual(shipped, {*MODULES, *folder})
        for name, source in ("a", str(wheel)), ("b", f"git+{(self.folder / 'clone').as_uri()}"):
            self.run_here(sys.executable, "-m", "venv", "--without-pip", name)
            pip = sys.executable, "-m", "pip", "--python", name
            self.run_here(*pip, "install", "-q", source)
            self.assertIn("new moon", self.run_here(f"{name}/bin/contextfilter", *QUESTION))
            self.assertIn("eat fish", self.run_here(f"{name}/bin/contextfilter", *self.zipped()))
            self.assertEqual(len(self.run_here(*pip, "freeze").splitlines()), 1)
