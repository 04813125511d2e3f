"""The files as users get them: copied, vendored or installed, away from this checkout."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

import contextfilter

ROOT = Path(__file__).parents[1]
MODULES = ["contextfilter.py", "bm25.py", "jev_client.py"]
FILES = [*MODULES, "test_contextfilter.py"]
QUESTION = ["What causes spring tides?", str(ROOT / "examples" / "pages")]
BARE = [sys.executable, "-S"]  # no site-packages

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


class Distribution(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def copy(self, names, *inside):
        target = self.folder.joinpath(*inside)
        target.mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copy(ROOT / name, target)
        return target

    def run_here(self, *command, **variables):
        env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | variables
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, (done.stdout + done.stderr)[-3000:])
        return done.stdout

    def test_the_top_level_is_four_files_that_import_only_the_standard_library(self):
        self.assertEqual(sorted(path.name for path in ROOT.glob("*.py")), sorted(FILES))
        for name in FILES:
            source = (ROOT / name).read_text("utf-8")
            self.assertTrue(source.startswith("# SPDX-License-Identifier: MIT\n"))
            self.assertIn(f'\n__version__ = "{contextfilter.__version__}"\n', source)
            nodes = list(ast.walk(ast.parse(source)))
            imported = [a.name for n in nodes if isinstance(n, ast.Import) for a in n.names]
            imported += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module]
            others = {
                module.split(".")[0] + ".py"
                for module in imported
                if module.split(".")[0] not in sys.stdlib_module_names
            }
            self.assertLessEqual(others, set() if name in MODULES[1:] else set(MODULES), name)

    def test_loose(self):
        self.copy(FILES)
        self.run_here(*BARE, "test_contextfilter.py", "Layout", "Keyword", "JevWire")
        self.assertIn("new moon", self.run_here(*BARE, "contextfilter.py", *QUESTION))

    def test_vendored_beside_another_bm25(self):
        vendor = self.copy(FILES, "yourapp", "_vendor")
        for package in vendor, vendor.parent:
            (package / "__init__.py").touch()
        self.run_here(sys.executable, "-m", "mypy", "--strict", *(vendor / m for m in MODULES))
        for name in MODULES:
            (self.folder / name).write_text("raise SystemExit('the wrong module')")
        decoys = {"PYTHONPATH": str(self.folder)}
        self.run_here(*BARE, "-m", "unittest", "yourapp._vendor.test_contextfilter", **decoys)
        self.run_here(*BARE, str(vendor / "test_contextfilter.py"), "Layout", **decoys)
        self.assertIn(
            "new moon", self.run_here(*BARE, "-m", "yourapp._vendor.contextfilter", *QUESTION)
        )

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
        self.copy(MODULES)
        out = self.run_here(*BARE, "-c", OFFLINE, *QUESTION, **SERVER)
        self.assertEqual(out.splitlines()[-1], "set() True")

    def test_offline_use_needs_two_files_and_a_server_names_the_third(self):
        self.copy(MODULES[:2])
        out = self.run_here(*BARE, "-c", OFFLINE, *QUESTION, **SERVER)
        self.assertRegex(out.splitlines()[-1], r"^set\(\) .*jev_client\.py")

    def test_bm25_without_its_last_section_gives_the_same_selection(self):
        self.copy(MODULES[:2])
        command = *BARE, "-B", "contextfilter.py", *QUESTION, "--mode=contextual", "--json"
        whole = self.run_here(*command)
        plain, _ = (ROOT / "bm25.py").read_text("utf-8").split("# ---- A faster index")
        (self.folder / "bm25.py").write_text(plain, "utf-8")
        self.assertEqual(self.run_here(*command), whole)

    def test_no_module_uses_anothers_private_names(self):
        for path in [*ROOT.glob("*.py"), *ROOT.glob("evals/**/*.py"), *ROOT.glob("examples/*.py")]:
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
            self.assertEqual({n for n in archive.namelist() if "/" not in n}, set(MODULES))
        for name, source in ("a", str(wheel)), ("b", f"git+{(self.folder / 'clone').as_uri()}"):
            self.run_here(sys.executable, "-m", "venv", name)
            self.run_here(f"{name}/bin/pip", "install", "-q", source)
            self.assertIn("new moon", self.run_here(f"{name}/bin/contextfilter", *QUESTION))
            self.assertEqual(len(self.run_here(f"{name}/bin/pip", "freeze").splitlines()), 1)
