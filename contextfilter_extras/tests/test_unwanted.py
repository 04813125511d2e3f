# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Which files a folder gives: ignore files, the table of names, and globs."""

import gzip
import os
import unicodedata
import unittest
from email.message import EmailMessage

from ..folder.api import Folder
from .support import FilesCase, cf


class Case(FilesCase):
    def add(self, *names):
        return [self.file(name, name) for name in names]

    def assert_reads(self, names, root="", **options):
        self.assertCountEqual(self.contents(self.folder / root, **options), names)


class Ignored(Case):
    def test_gitignore_counts_in_its_own_repository_and_ignore_everywhere(self):
        self.add("a.log", "a.out", "in/b.log", "in/b.out", "in/b.md")
        self.file(".gitignore", "*.log"), self.file(".ignore", "*.out")
        self.assert_reads(["a.log", "in/b.log", "in/b.md"])
        self.add(".git/HEAD")
        self.assert_reads(["in/b.md"])
        self.assert_reads(["in/b.md"], "in")
        self.add("in/.git")
        self.assert_reads(["in/b.log", "in/b.md"])

    def test_the_nearest_and_last_rule_counts(self):
        self.add(".git/HEAD", "a.md", "b.md", "in/a.md", "in/c.md", "in/out/d.md", "in/e/out/f.md")
        self.file(".gitignore", "\ufeff?.md\r\n![bdf].md \r\n[z-a]\r\n/in/out/\r\n")
        self.file("in/.gitignore", "!c.md\n!out/d.md")
        self.assert_reads(["b.md", "in/c.md", "in/e/out/f.md"])
        self.assert_reads(["in/c.md", "in/e/out/f.md"], "in")
        self.assert_reads(["in/out/d.md"], "in/out")

    def test_only_a_name_with_no_wildcard_brings_a_file_back(self):
        self.add("a.yaml", "own.yaml", ".ci.yaml", ".hub/ci/b.yaml", ".hub/c.yaml", "prod.env")
        self.add("out/d.yaml", "out/e.yaml", ".hub/ci/b.yaml~")
        self.file(".ignore", "own.yaml\nout")
        for include, more in {
            "**/*.{yaml,env}": [],
            "own.yaml": ["own.yaml"],
            ".ci.yaml": [".ci.yaml"],
            "prod.env": ["prod.env"],
            "out/d.yaml": ["out/d.yaml"],
            "out/*": [],
            ".hub/ci": [".hub/ci/b.yaml"],
            str(self.folder / ".hub"): [".hub/ci/b.yaml", ".hub/c.yaml"],
        }.items():
            with self.subTest(include):
                self.assert_reads(["a.yaml", *more], include=["*.yaml", include])
        self.assert_reads([], include="own.yaml", exclude="own.*")

    def test_each_cause_has_one_line_and_each_file_a_note(self):
        names = [form.format(n) for n in "12" for form in (".{}", "~${}", "{}~", "{}i")]
        paths = [*self.add(*names), self.file(".ignore", "*i")]
        self.assertCountEqual([note.source for note in Folder(self.folder).skipped()], paths)
        self.assertEqual(self.main("q", self.folder)[2].count("file_skipped"), 4)

    @unittest.skipUnless(os.name == "posix", "needs links")
    def test_no_link_brings_back_what_is_left_out(self):
        self.add(".env", "out/a.md", "own.md", ".data/b.md"), self.file(".ignore", "out\nown.md")
        for n, target in enumerate([".env", "out/a.md", "own.md", ".data/b.md"]):
            (self.folder / f"{n}.txt").symlink_to(target)
        self.assert_reads([".data/b.md"])


class Table(Case):
    def test_secrets_and_stale_copies_stay_out_unless_named(self):
        paths = self.add(
            *"PROD.ENV app.env.local aws/credentials gcp-credentials.yaml secrets.toml".split(),
            *"_netrc ann_zsh_history a.tfstate.backup kubeconfig private-keys-v1.d/1.key".split(),
            *"a.md~ a.md.~2~ #a.md# a.BAK a.bak.md a.md.orig site.old/a.md a.conf.dpkg-old".split(),
            *("a (Ann's conflicted copy 2031-01-02).md", "a.sync-conflict-2031-A.md", "~$a.md"),
            *"env.production secrets.prod.yaml db-secrets.yml passwords.txt bash_history.1".split(),
            *"a.md.backup.2031 a.md_bak $RECYCLE.BIN/a.md #recycle/a.md go.sum".split(),
            *("a [Conflict].md", "a (copie en conflit de Ann 2031-01-02).md"),
        )
        self.file("b.env.gz", gzip.compress(b"KEY=1"))
        self.assert_reads([])
        self.assertEqual(len(self.contents(*paths)), len(paths))

    def test_documents_with_such_words_in_their_names_are_read(self):
        names = """prod.env.example sample.env credentials.md credentials/guide.md order_history
            process.env.md secrets.py backup.md old/a.md conflict.md a.bakery.md lock.md""".split()
        names += ["secrets.example.yaml", "Rules (conflict of interest 2031).md"]
        self.add(*names)
        self.assert_reads(names)

    def test_an_attachment_is_known_by_its_name_too(self):
        mail = EmailMessage()
        mail.add_attachment("KEY=991", filename="prod.env")
        path = self.file("a.eml", bytes(mail))
        self.assertEqual(
            ["991" in str(self.contents(x)) for x in (self.folder, path)], [False, True]
        )


class Globs(Case):
    def test_every_option_reads_a_glob_alike(self):
        pay = unicodedata.normalize("NFD", "Gehälter/é.md")
        names = ["a.md", "b [2].md", "old/a.md", "old/deep/c.txt", "new/old/d.txt", pay]
        for name in names:
            self.file(name, f"{name} \\u0021")

        def having(word, pages):
            paths = [
                os.path.relpath(x["url"], self.folder) for x in pages if word in x["raw_content"]
            ]
            return {names.index(path.replace(os.sep, "/")) for path in paths}

        for glob, expected in {
            "a.md": {0, 2},
            "./a.md": {0},
            "/a.md": {0},
            str(self.folder / "a.md"): {0},
            "b [2].md": {1},
            "old": {2, 3, 4},
            "old/": {2, 3, 4},
            "old/*": {2, 3},
            "old/*.*": {2},
            "**/old/**/*.txt": {3, 4},
            "{a,c}.*": {0, 2, 3},
            "Gehälter/?.md": {5},
        }.items():
            with self.subTest(glob):
                folder = Folder(self.folder, settings=cf.Settings(mode="none"))
                within = folder.select("q", within=glob).passages
                found = [
                    having("", cf.read_pages(self.folder, include=glob)),
                    set(range(6)) - having("", cf.read_pages(self.folder, exclude=glob)),
                    having("!", cf.read_pages(self.folder, convert={glob: lambda data: "!"})),
                    having("!", cf.read_pages(self.folder, encoding={glob: "raw_unicode_escape"})),
                    having("", [{"url": x.url, "raw_content": x.text} for x in within]),
                ]
                self.assertEqual(found, [expected] * 5)

    def test_many_stars_do_not_backtrack(self):
        self.add("a" * 99)
        self.assert_reads(["a" * 99], exclude="*a" * 30 + "*b")


class Encodings(Case):
    def test_a_glob_names_its_files_encoding_whatever_they_declare(self):
        latin = "café".encode("cp1252")
        self.file("a.txt", "café"), self.file("y=1/b.txt", latin)
        self.file("c.csv.gz", gzip.compress(latin))
        self.file("d.html", '<meta charset="latin1"><p>café')
        self.file("e.eml", b"Content-Type: text/plain; charset=utf-8\n\n" + latin)
        encoding = {"*.html": "utf-8", "y=1": "cp1252", "*.CSV": "cp1252", "[de].*": "cp1252"}
        self.assert_reads(["café"] * 5, encoding=encoding)
        flags = [f"--encoding={glob}={name}" for glob, name in encoding.items()]
        self.assertEqual(self.main("q", self.folder, "--mode=none", *flags)[1].count("café"), 5)

    def test_a_bare_name_serves_the_other_files(self):
        self.file("a.txt", "café"), self.file("b.txt", "café".encode("cp1252"))
        flags = "--mode=none", "--encoding=cp1252", "--encoding=a.txt=utf-8"
        self.assertEqual(self.main("q", self.folder, *flags)[1].count("café"), 2)

    def test_a_bad_encoding_is_refused(self):
        for encoding in {"*": "klingon"}, {"*": None}, {1: "utf-8"}, {"*": "hex"}, ["utf-8"]:
            self.assertRaises(ValueError, cf.read_pages, self.folder, encoding=encoding)
        for flag in "*.txt=", "*.txt=klingon", "utf-8=*.txt":
            self.assertEqual(self.main("q", self.folder, "--encoding", flag)[0], 2)
