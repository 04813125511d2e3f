# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Files and folders."""

import contextlib
import gzip
import hashlib
import json
import re
import sys
import tracemalloc
from email.message import EmailMessage
from unittest import mock

from ..folder.api import Folder
from ..reading.files import read_files
from ..reading.options import Options
from ..reading.skipped import Skipped, note_each
from ..reading.walk import list_files
from .support import (
    LOG,
    FilesCase,
    cf,
)


class Folders(FilesCase):
    def skipped(self):
        return [note.message for note in Folder(self.folder).skipped()]

    def causes(self, *arguments):
        err = self.main("q", self.folder, *arguments)[2]
        return [line for line in err.splitlines() if "file_skipped" in line]

    def test_generated_files_are_skipped_with_a_note_unless_named(self):
        generated = {
            "searchindex.js": "Search.setIndex({})",
            "search/search_index.json": '["otter"]',
            "lib.min.js": "/* licence */\n" + "a=1;" * 300,
            "_sources/use/den.rst.txt": "twin",
        }
        others = {"use/den.html": "den", "_sources/b.rst.txt": "b", "a.js": "a", "c.txt": "c" * 999}
        paths = {name: self.file(name, text) for name, text in {**generated, **others}.items()}
        self.assertCountEqual(self.contents(self.folder), others.values())
        self.assertIn("twin", self.contents(self.folder, exclude="*.html"))
        notes = "\n".join(self.skipped())
        for name in generated:
            self.assertIn(paths[name], notes)
            self.assertTrue(self.contents(paths[name]))

    def test_skipped_files_make_one_line_for_each_cause_with_a_remedy(self):
        for n in range(13):
            self.file(f"{n}.pdf", "%PDF-1.5"), self.file(f"{n}.txt", b"caf\xe9")
            self.file(f"{n}.png", b"\x89PNG" + bytes(40)), self.file(f"{n}.json", "\n" * n + "{")
        notes, lines = self.skipped(), self.causes()
        with self.assertLogs(LOG, "WARNING") as logs:
            cf.read_pages(self.folder)
        self.assertEqual(len(set(notes)), 52)
        patterns = r"\.json", r"\.pdf.*--convert", r"\.png.*--convert", r"\.txt.*--encoding"
        self.assertEqual((len(lines), len(logs.output)), (len(patterns),) * 2)
        for line, logged, pattern in zip(lines, logs.output, patterns):
            self.assertRegex(line, rf"\b13\b.*{pattern}")
            self.assertRegex(logged, r"\b13\b.*" + re.sub(r"--(\w+)", r" \1=", pattern))

    def test_a_small_file_needs_little_memory(self):
        paths = [self.file(name, '["otter"]') for name in ("a.html", "a.json", "a.txt", "a", "a.x")]
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        cf.read_pages(*paths, convert={"*.x": bytes.decode})
        self.assertLess(tracemalloc.get_traced_memory()[1], 10_000_000)

    def test_a_comment_is_no_title(self):
        self.assertEqual(self.read("pumprc", "# Do not edit.\nport 22")[0][0], "pumprc")

    def test_a_function_converts_the_files_that_match(self):
        self.file("a.PDF", "%PDF-otter"), self.file("b.txt", "owl")
        convert = {"*.pdf": lambda data: f"# Den\n\n{data[5:].decode()}", "a.*": repr}
        found = [
            (p["title"], p["raw_content"]) for p in cf.read_pages(self.folder, convert=convert)
        ]
        self.assertEqual(found, [("Den", "# Den\n\notter"), ("b", "owl")])
        for bad in {"*.pdf": "pdftotext"}, {"*.pdf": ["pdftotext"]}, 5:
            self.assertRaises(ValueError, cf.read_pages, self.folder, convert=bad)

    def test_a_function_that_fails_loses_only_its_file(self):
        path, _ = self.file("a.pdf", "%PDF-"), self.file("b.txt", "owl")
        for function, cause in (
            (lambda data: 1 / 0, "ZeroDivisionError"),
            (lambda data: " \f", "OCR"),
            (lambda data: data, "text"),
        ):
            with self.assertLogs(LOG, "WARNING") as logs:
                self.assertEqual(self.contents(self.folder, convert={"*.pdf": function}), ["owl"])
            self.assertRegex(logs.output[0], f"a.pdf.*{cause}")
            with self.refuses(f"a.pdf.*{cause}"):
                cf.read_pages(path, convert={"*.pdf": function})

    def test_a_program_converts_the_files_that_match(self):
        path = self.file("a b;$c.pdf", "%PDF-otter")
        self.file("d.pdf.gz", gzip.compress(b"%PDF-owl"))
        program = f"'{sys.executable}' -IS -c 'import sys; print(open(sys.argv[1]).read()[5:])'"
        out = self.main("q", self.folder, f"--convert=*.pdf={program} {{}}")[1]
        self.assertEqual(re.findall("Content: (.*)", out), ["otter", "owl"])
        (line,) = self.causes(f"--convert=*.pdf='{self.folder / 'no-such-tool'}'")
        self.assertRegex(line, r"\b2 files.*no-such-tool")
        for option in "*.pdf", "*.pdf=", "*.pdf='tool":
            self.assertEqual(self.main("q", path, "--convert", option)[:2], (2, ""))

    def test_a_wrapped_file_is_read_by_its_own_type(self):
        for name, content in {
            "a.html": b"<title>Den</title><p>otter",
            "a.jsonl": b'"otter"\n"owl"',
            "a.md": b"# Den\r\notter",
        }.items():
            self.assertEqual(
                self.read(f"{name}.GZ", gzip.compress(content)), self.read(name, content)
            )
        latin = self.read("a.txt.gz", gzip.compress(b"caf\xe9"), "--encoding=cp1252")
        self.assertEqual(latin, [("a", "café")])

    def test_a_mail_gives_its_body_and_each_attachment_or_a_note(self):
        mail = EmailMessage()
        mail["Subject"] = "Census"
        mail.set_content("Otters: 12, café.", cte="base64")
        for name, data in ("n.html.gz", gzip.compress(b"<p>owl")), ("scan.pdf", b"%PDF-"):
            mail.add_attachment(data, "application", "octet-stream", filename=name)
        path = self.file("a.eml", bytes(mail))
        body, attached = cf.read_pages(path)
        self.assertEqual((body["title"], "12, café." in body["raw_content"]), ("Census", True))
        self.assertEqual((attached["url"], attached["raw_content"]), (f"{path}#n.html.gz", "owl"))
        self.assertRegex(*self.causes(), "a.eml#scan.pdf.*--convert")
        self.assertEqual(self.contents(path, convert={"*.pdf": bytes.decode})[2], "%PDF-")

    def test_a_damaged_or_endless_wrapping_loses_only_itself(self):
        data = b"otter"
        for _ in range(9):
            data = gzip.compress(data)
        self.file("a" + ".gz" * 9, data), self.file("owl.txt", "owl")
        for name in "b.gz", "c.docx", "d.xlsx":
            self.file(name, data[:20])
        self.assertEqual((self.contents(self.folder), len(self.skipped())), (["owl"], 4))


class Files(FilesCase):
    def test_files_as_people_save_them(self):
        self.assertEqual(self.read("a.md", "\ufeff# Té\r\n\r\nx\0y"), [("Té", "# Té\n\nx\0y")])
        self.assertEqual(
            self.read("a.txt", "café".encode("cp1252"), "--encoding=cp1252"), [("a", "café")]
        )
        self.assertEqual(self.read("a.txt", '{"text": "b"}'), [("a", '{"text": "b"}')])
        self.assertEqual(self.read("a.txt", "<html>b"), [("a", "<html>b")])
        for name, content in [
            ("a.json", '[{"text": "one"}, "two"]'),
            ("a.JSONL", '\ufeff{"text": "one"}\r\n\r\n{"Text": "two"}\r\n'),
            ("a.json", '{"query": "q", "results": [{"content": "one"}, {"content": "two"}]}'),
            ("a.ndjson", '{"text": "one", "title": null}\n"two"'),
            ("piped", ' {"pages": ["one", "two"]}'),
        ]:
            self.assertEqual(self.read(name, content), [("", "one"), ("", "two")])

    def test_piped_html_may_open_with_a_declaration_or_a_comment(self):
        for start in '<?xml version="1.0"?>\n', "<!-- a > b -->\n<!-- c -->", "":
            self.assertEqual(self.read("piped", start + "<html><p>a"), [("piped", "a")])
        self.assertEqual(self.read("piped", "<!-- c -->\na < b"), [("piped", "<!-- c -->\na < b")])

    def test_titles(self):
        for text, title in {
            "---\ndate: 1\ntitle: 'Rye: a loaf'\n---\n# Other": "Rye: a loaf",
            '+++\r\nTitle = "Rye"\r\n+++\r\n': "Rye",
            "---\ntitle: >-\n  Rye\n  loaf\nx: y\n---\n": "Rye loaf",
            "---\n# a comment\ndate: 1\n---\n\n# Rye\n": "Rye",
            "---\n\ntitle: no front matter\n\n---\n": "a",
            "```\n# code\n```": "a",
            "# " + "x" * 9999: "x" * 297 + "...",
        }.items():
            self.assertEqual(self.read("a.md", text)[0][0], title)

    def test_reading_stops_at_the_limit(self):
        self.file("1.txt", b"x" * 30_000_000), self.file("2.txt", b"x" * 20_000_001)
        self.file("3.json", "{")  # It would be reported, but is never reached.
        status, _, err = self.main("q", self.folder)
        self.assertEqual((status, "3.json" in err), (2, False))
        self.assertRegex(err, "2.txt.*50,000,000")

    def test_the_limit_counts_text_and_not_markup(self):
        page = self.file("a.html", f"<script>{'x' * 50_000_001}</script>otters")
        self.assertEqual(cf.read_pages(page)[0]["raw_content"], "otters")
        with self.refuses("250,000,000"):
            cf.read_pages(*[page] * 5)

    def test_read_pages(self):
        html = self.file("a.html", "<title>A</title><p>otters")
        (
            self.file("b.json", '{"Body": "owls", "link": "u", "rank": 1}'),
            self.file("c.html", b"\xe9"),
        )
        with self.assertLogs(LOG, "WARNING") as logs:
            pages = cf.read_pages(self.folder)
        self.assertEqual(
            pages,
            [
                {"url": html, "title": "A", "raw_content": "otters"},
                {"url": "u", "title": "", "raw_content": "owls"},
            ],
        )
        self.assertRegex(logs.output[0], "c.html.*encoding=")
        self.assertRaises(ValueError, cf.read_pages, [html])
        self.assertRaises(ValueError, cf.read_pages, html, encoding="klingon")
        with self.refuses("c.html"):
            cf.read_pages(self.folder / "c.html")
        self.assertEqual(
            cf.read_pages(self.folder / "c.html", encoding="cp1252")[0]["raw_content"], "é"
        )

    def test_include_and_exclude(self):
        for name in "a.md", "b.txt", "old/c.md", "old/deep/d.md":
            self.file(name, name)
        for options, found in [
            ({"include": "*.md"}, "acd"),
            ({"include": ["a.*", "b.*"]}, "ab"),
            ({"exclude": ["./old"]}, "ab"),
            ({"exclude": [str(self.folder / "old")]}, "ab"),
            ({"include": ["old/**/*.md"]}, "cd"),
            ({"exclude": ["old/deep/"]}, "abc"),
            ({"include": ["*.md"], "exclude": ["c.*", ".*"]}, "ad"),
        ]:
            self.assertEqual(
                "".join(p["title"] for p in cf.read_pages(self.folder, **options)), found
            )
        out = self.main("q", self.folder, "--include=*.md", "--exclude=a*", "--exclude=c*")[1]
        self.assertEqual(re.findall("Title: (.*)", out), ["d"])

    def test_a_folder_skips_and_names_what_it_cannot_read(self):
        for name in "b.txt", "a.txt", "sub/c.txt", ".hidden", ".git/x":
            self.file(name, name)
        self.file("scan.pdf", "%PDF-1.4")
        skipped = [("scan.pdf", "PDF")]
        with contextlib.suppress(OSError):  # Windows may not allow links.
            (self.folder / "up").symlink_to(self.folder)
            skipped.append(("up", "regular file"))
        status, out, err = self.main("q", self.folder)
        self.assertEqual(
            (status, re.findall("Content: (.*)", out)), (0, ["a.txt", "b.txt", "sub/c.txt"])
        )
        note = r"file_skipped: .*[/\\](.*) was skipped: it is (?:not )?a ([\w ]*)"
        self.assertCountEqual(re.findall(note, err), skipped)

    def test_a_folder_that_cannot_be_listed_is_named(self):
        with mock.patch("os.scandir", side_effect=PermissionError(13, "Permission denied")):
            status, _, err = self.main("q", self.folder)
        self.assertEqual(status, 1)
        self.assertIn(f"{self.folder} was skipped: Permission denied", err)

    def test_a_named_file_is_read_whatever_is_included_and_never_left_out_in_silence(self):
        self.file("docs/a.html", "<p>otter"), self.file("docs/b.txt", "heron")
        paths = self.folder / "docs", self.file("c.txt", "owl")
        self.assertEqual(self.contents(*paths, include="*.html"), ["otter", "owl"])
        with self.assertLogs(LOG, "WARNING") as logs:
            self.assertEqual(self.contents(*paths, exclude="*.txt"), ["otter"])
        self.assertIn("c.txt", logs.output[0])

    def test_a_document_knows_its_path_and_whether_its_lines_are_the_files(self):
        self.file("a.md", "otter"), self.file("b.x", "otter"), self.file("in/c.html", "<p>otter")
        named = self.file("in/deep/d.txt.gz", gzip.compress(b"otter"))
        pages = cf.read_pages(self.folder, named, convert={"*.x": bytes.decode})
        self.assertEqual(
            [(page.path, page.line_mark) for page in pages],
            [
                ("a.md", ":"),
                ("b.x", ""),
                ("in/c.html", ""),
                ("in/deep/d.txt.gz", ":"),
                ("d.txt.gz", ":"),
            ],
        )

    def test_an_anchor_in_converted_text_is_no_place_in_the_file(self):
        markup = '<html><h1 id="den">Den</h1><p>otter'
        pages = cf.read_pages(
            self.file("a.html", markup),
            self.file("a.epub", markup),
            convert={"*.epub": bytes.decode},
        )
        self.assertEqual([bool(page.outline.places) for page in pages], [True, False])
        self.assertEqual(pages[0].outline.headings, pages[1].outline.headings)

    def test_html_is_decoded_as_it_declares_also_without_a_suffix(self):
        data = '<html><meta charset="windows-1252"><p>café'.encode("cp1252")
        for name, content in ("a.html", data), ("piped", data), ("a.htm.gz", gzip.compress(data)):
            self.assertEqual(self.contents(self.file(name, content)), ["café"])

    def test_a_man_page_is_known_by_its_content(self):
        source = b".TH PUMP 8\n.SH OPTIONS\n\\fB\\-\\-prime\\fR fills it.\n"
        for name, content in ("pump", source), ("pump.8.gz", gzip.compress(source)):
            (page,) = cf.read_pages(self.file(name, content))
            self.assertIn("--prime fills it.", page["raw_content"])
            self.assertEqual(page.outline.headings[-1].name, "OPTIONS")
        self.assertEqual(self.contents(self.file("log.8", ".THE END")), [".THE END"])

    def test_other_formats_are_named_and_never_pass_as_text(self):
        suffixes = "pptx odt ods odp fodt epub rtf mbox msg doc xls ppt mht".split()
        files = {f"a.{suffix}": b"plain words" for suffix in suffixes}
        files["b.txt"], files["c.rtf.gz"] = rb"{\rtf1 words}", gzip.compress(b"words")
        files["Inbox"] = b"From a@example.org Thu Apr 17 09:00:00 2031\r\nSubject: Lunch\r\n"
        for name, content in files.items():
            path = self.file(name, content)
            self.assertRegex(self.main("q", path)[2], "it is .*--convert")
            with self.refuses("it is .* convert="):
                cf.read_pages(path)
            self.assertEqual(self.contents(path, convert={name: lambda data: "owl"}), ["owl"])
        self.assertEqual(self.contents(self.folder), [])
        self.assertTrue(self.contents(self.file("letter", "From here on, at 09:00:\nNote: wait")))


class Steps(FilesCase):
    def test_a_skipped_file_is_plain_data_and_its_name_is_never_reworded(self):
        path = self.file("tar --exclude a.pdf", "%PDF-")
        files = list_files([self.folder], Options()).files
        for convert, may_pass in ((), False), ((("*.pdf", lambda data: 1 / 0),), True):
            (contents,) = read_files(files, Options(convert=convert))
            (skipped,) = contents.skipped
            self.assertEqual(Skipped(*json.loads(json.dumps(skipped))), skipped)
            (note,) = note_each([skipped], in_python=True)
            self.assertEqual((note.source, skipped.may_pass), (path, may_pass))
            self.assertIn(path, note.message)

    def test_a_conversion_is_reported_and_can_be_recalled(self):
        mail = EmailMessage()
        mail.add_attachment(b"c", "application", "pdf", filename="c.pdf")
        self.file("a.pdf", b"a"), self.file("b.pdf.gz", gzip.compress(b"b"))
        self.file("c.eml", bytes(mail))
        program = sys.executable, "-IS", "-c", "print(input(), end='')"
        digests = [hashlib.sha256(x).hexdigest() for x in (b"a", b"b", b"c")]
        for converter in bytes.decode, program:
            options = Options(convert=(("*.pdf", converter),))
            files = list_files([self.folder], options).files
            read = read_files(files, options, lambda digest, _: {digests[1]: "old"}.get(digest))
            self.assertEqual(
                [x for contents in read for x in contents.conversions],
                [(x, converter, text) for x, text in zip(digests, ["a", "old", "c"])],
            )

    def test_files_are_listed_in_order_without_being_opened(self):
        for name in "b/z.txt", "b/a/y.txt", "c.pdf", "a.txt", "node_modules/x.txt":
            self.file(name, name)
        with mock.patch("builtins.open", side_effect=AssertionError):
            files, notes = list_files([self.folder], Options())
        paths = ["a.txt", "c.pdf", "b/z.txt", "b/a/y.txt"]
        self.assertEqual([(x.path, x.stat.st_size) for x in files], [(x, len(x)) for x in paths])
        self.assertEqual(len(notes), 1)
        read = read_files([files[2], files[1]], Options())
        self.assertEqual([(len(x.documents), len(x.skipped)) for x in read], [(1, 0), (0, 1)])

    def test_only_a_file_has_a_limit_and_not_the_total(self):
        self.file("a.txt", b"x" * 30_000_000), self.file("b.txt", b"x" * 50_000_001)
        small, large = list_files([self.folder], Options()).files
        read = read_files([small, small, large], Options())
        self.assertEqual([len(contents.documents) for contents in read], [1, 1, 0])
