"""The files that a folder gives, against those that `rg --files` lists, on generated trees."""

import os
import random
import shutil
import tempfile
import unittest
from pathlib import Path

from checks.support import run
from contextfilter_extras.reading.options import Options
from contextfilter_extras.reading.walk import list_files

FOLDERS = ["a", "b", "ab", "a b", ".c"]
FILES = ["a.md", "b.md", "ab.txt", "B.md", "c", ".d", "#e", "!f", "[a].md", "g ", "{a}", "a*"]
WILD = [
    *("*", "**", "*.md", "a*", "*b*", "?", "?.md", ".*", "a**", "**.md", "*.{md,txt}", "{a,c}"),
    *(
        "[ab]",
        "[a-b].md",
        "[!a].md",
        "[^b].md",
        "[]a]*",
        r"\#e",
        r"\!f",
        r"\[a\].md",
        r"a\*",
        "g\\ ",
    ),
]
NAMES = [*FOLDERS * 3, *WILD, *(name for name in FILES if "{" not in name)]


def glob(rng, most=3):
    path = "/".join(rng.choices(NAMES, k=rng.randint(1, most)))
    return rng.choice(["", "", "/", "**/"][: most + 1]) + path + rng.choice(["", "", "/"])


def grow(rng, folder, depth, ignores):
    folder.mkdir()
    for name in rng.sample(FILES, 5):
        (folder / name).touch()
    if ignores and rng.random() < 0.3:
        (folder / ".git/info").mkdir(parents=True)
    for name in ".gitignore", ".ignore", ".git/info/exclude":
        if ignores and (folder / name).parent.exists() and rng.random() < 0.6:
            lines = [rng.choice(["", "", "", "!", "!", "#"]) + glob(rng, ignores) for _ in range(4)]
            (folder / name).write_text(rng.choice(["\n", "\r\n", "\n\n"]).join(lines))
    for name in rng.sample(FOLDERS, depth):
        grow(rng, folder / name, depth - 1, ignores)


@unittest.skipUnless(shutil.which("rg") and os.name == "posix", "needs ripgrep")
class Ripgrep(unittest.TestCase):
    def trees(self, ignores, count=300):
        for seed in range(count):
            with tempfile.TemporaryDirectory() as folder:
                rng, root = random.Random(seed), Path(folder, "top")
                grow(rng, root, 3, ignores)
                yield seed, rng, root

    def ours(self, root, **options):
        return {file.path for file in list_files([root], Options(**options)).files}

    def theirs(self, root, *flags):
        command = "rg", "--files", "--no-config", "--no-ignore-global", "-j1", *flags
        paths = run(root, *command, status=None).stdout.splitlines()
        return {path for path in paths if ".git" not in path.split("/")}  # No rule takes it back.

    def test_ignore_files(self):
        for seed, _, root in self.trees(ignores=3):
            self.assertEqual(self.ours(root), self.theirs(root), seed)

    def test_ignore_files_above_the_folder(self):
        """With names alone: ripgrep 13 matches a parent's paths from the wrong folder."""
        for seed, rng, root in self.trees(ignores=1):
            folder = rng.choice(sorted(x for x in root.glob("[ab]*") if x.is_dir()))
            self.assertEqual(self.ours(folder), self.theirs(folder), seed)

    def test_exclude(self):
        for seed, rng, root in self.trees(ignores=0):
            pattern = glob(rng, 2)
            if pattern.strip() == pattern and "[a].md" not in pattern:  # It also stands for itself.
                ours = self.ours(root, exclude=(pattern,))
                self.assertEqual(ours, self.theirs(root, f"--glob=!{pattern}"), (seed, pattern))

    def test_every_file_is_listed_or_accounted_for(self):
        for seed, _, root in self.trees(ignores=3, count=50):
            found = list_files([root], Options())
            names = {Path(x.name) for x in found.files + found.skipped}
            files = (x for x in root.rglob("*") if x.is_file())
            self.assertEqual([x for x in files if names.isdisjoint([x, *x.parents])], [], seed)
