# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Files that are damaged, encrypted or too large, in every wrapped format."""

import gzip
import random
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

from ..reading.formats import unwrap
from ..reading.office import package as office
from ..reading.parts import Part
from .test_mail import letter
from .test_word import MOST, docx, p, package, repacked, tc, word
from .test_workbook import declared, lines, xlsx

PACKAGE = __spec__.parent.removesuffix("tests") + "reading"


class BadFiles(unittest.TestCase):
    FILES = {
        ".gz": gzip.compress(b"text " * 100),
        ".eml": bytes(letter("text " * 100)),
        ".docx": docx(p("text " * 100)),
        ".xlsx": xlsx([["text " * 100]]),
    }

    def test_a_gzip_may_have_several_members_and_fill_the_limit(self):
        self.assertEqual(unwrap(".gz", gzip.compress(b"ab") * 2, 4), [Part(b"abab")])
        self.assertRaises(ValueError, unwrap, ".gz", gzip.compress(b"ab") * 2, 3)

    def test_the_limit_and_the_wrong_format(self):
        for suffix, data in self.FILES.items():
            self.assertRaises(ValueError, unwrap, suffix, data, 400)
            for other in {*self.FILES, ".pdf"} - {suffix}:
                self.assertRaises(ValueError, unwrap, other, data, MOST)

    def test_damage_is_refused_or_harmless(self):
        rng = random.Random(0)
        for suffix in ".gz", ".docx", ".xlsx":
            data = self.FILES[suffix]
            self.assertRaises(ValueError, unwrap, suffix, data[:-9], MOST)
            for _ in range(200):
                changed = bytearray(data)
                changed[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
                try:
                    parts = unwrap(suffix, bytes(changed), MOST)
                except ValueError:
                    continue
                self.assertEqual(parts, unwrap(suffix, data, MOST))

    def test_macro_and_template_files_are_the_same_formats(self):
        for suffix, others in (".docx", ".docm .dotx .dotm"), (".xlsx", ".xlsm .xltx .xltm"):
            data = self.FILES[suffix]
            for other in others.split():
                self.assertEqual(unwrap(other, data, MOST), unwrap(suffix, data, MOST))

    def test_names_as_other_programs_zip_them(self):
        for suffix in ".docx", ".xlsx":
            data = self.FILES[suffix]
            for rename in str.upper, "/".__add__, lambda name: name.replace("/", "\\"):
                renamed = repacked(data, rename)
                self.assertEqual(unwrap(suffix, renamed, MOST), unwrap(suffix, data, MOST))

    def test_a_missing_part_is_damage_only_if_it_is_a_sheet_or_the_body(self):
        def without(part):
            data = xlsx([["otter"]], styles="<s/>", comments="<c/>")
            return unwrap(".xlsx", repacked(data, lambda name: name * (part not in name)), MOST)

        self.assertIn("otter", without("comments")[0].content)
        self.assertRaises(ValueError, without, "/a.xml")

    def test_a_password_is_named(self):
        for suffix in ".docx", ".xlsx":
            with self.assertRaisesRegex(ValueError, "password"):
                unwrap(suffix, b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), MOST)

    def test_a_doctype_in_any_encoding(self):
        xml = '<!DOCTYPE d [<!ENTITY e "x">]><document><body>&e;</body></document>'
        for encoding in "utf-8", "utf-16", "utf-16-be":
            with self.assertRaisesRegex(ValueError, "DOCTYPE"):
                unwrap(".docx", package(xml.encode(encoding)), MOST)

    def test_shapes_that_would_swell(self):
        strings = f"<sst><si><t>{'x' * 30_000}</t></si></sst>"
        diagonal = [[""] * n + ["x", "y"] for n in range(20)]
        span = tc("x", '<gridSpan val="999999999"/>')
        wide = tc("x", '<gridSpan val="900"/>')
        for suffix, data in [
            (".docx", docx("<sdt>" * 500 + "</sdt>" * 500)),
            (".docx", docx(f"<tbl><tr>{span}</tr></tbl>")),
            (".xlsx", xlsx([['<c t="s"><v>0</v></c>'] * 10], sharedStrings=strings)),
            (".docx", docx("<tbl>" + f"<tr>{wide}{tc('x')}</tr>" * 100 + "</tbl>")),
            (".docx", docx(p('<r><pict><chart id="c"/></pict></r>') * 99, c=p("x" * 2_000))),
            (".xlsx", xlsx([[1, 2]] * 100, sheet=f'name="{"x" * 2_000}"')),
            (".xlsx", xlsx([[1]] * 600, **declared('ref="A1:ZZZ600"'))),
            (".xlsx", xlsx([["x" * 10_000], *diagonal], ["A1:Z30"])),
        ]:
            self.assertRaises(ValueError, unwrap, suffix, data, 100_000)

    def test_limits_on_xml(self):
        data = docx(f'<p a="{"x" * 500}"/>' + p("x") * 50)
        for name in "_MAX_TAGS", "_MAX_HELD", "_PIECE":
            with self.subTest(name), mock.patch.object(office, name, 100):
                self.assertRaises(ValueError, unwrap, ".docx", data, MOST)

    def test_too_many_definitions(self):
        for part in "styles", "numbering":
            self.assertRaises(ValueError, word, "", **{part: "<a/>" * 50_001})

    def test_rows_are_not_held(self):
        with mock.patch.object(office, "_MAX_HELD", 100):
            self.assertEqual(len(lines([[1] * 10] * 30)), 30)

    def test_nothing_loads_what_could_connect_or_start_a_program(self):
        files = {suffix: data for suffix, data in self.FILES.items() if suffix != ".eml"}
        code = f"""import sys, {PACKAGE}.formats as formats
for suffix, data in {files}.items(): formats.unwrap(suffix, data, 10_000)
assert not {{"socket", "ssl", "subprocess"}} & set(sys.modules)"""
        top = Path(__file__).parents[PACKAGE.count(".") + 1]
        subprocess.run([sys.executable, "-S", "-"], input=code.encode(), cwd=top, check=True)
