# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Workbooks, made here."""

import re
import unittest

from ..reading.parts import Part
from ..reading.unwrap import unwrap
from ..reading.workbook_numbers import show
from .test_word import MOST, package


def xlsx(rows, merged=(), settings="", sheet='name="S"', **parts):
    """A row is XML, or a list of numbers, texts and cells' XML."""

    def cell(item):
        if not isinstance(item, str):
            return f"<c><v>{item}</v></c>"
        return item if item[:2] == "<c" else f'<c t="inlineStr"><is><t>{item}</t></is></c>'

    data = "".join(x if isinstance(x, str) else f"<row>{''.join(map(cell, x))}</row>" for x in rows)
    merges = "".join(f'<mergeCell ref="{area}"/>' for area in merged)
    main = f'<workbook>{settings}<sheets><sheet {sheet} r:id="a"/></sheets></workbook>'
    xml = f"<worksheet><sheetData>{data}</sheetData><mergeCells>{merges}</mergeCells></worksheet>"
    return package(main, a=xml, **parts)


def lines(*args, **kwargs):
    """Return the lines under the heading, with the rule under a header as "-"."""
    text = unwrap(".xlsx", xlsx(*args, **kwargs), MOST)[0].content
    text = re.sub(r"(?m)^\|(---\|)+$", "-", text).replace(" | ", ",")
    return [line.strip("| ") for line in text.split("\n")[1:] if line]


class Workbook(unittest.TestCase):
    def test_a_sheet_is_a_heading_and_a_table(self):
        data = xlsx([["a", "b"], ["", 2]], sheet='name="Fees" state="hidden"')
        text = "# Fees (hidden)\n\n| a | b |\n|---|---|\n|  | 2 |\n"
        self.assertEqual(unwrap(".xlsx", data, MOST), [Part(text, ".md")])

    def test_kinds_of_cell(self):
        rich = '<r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>3</t></r>'
        strings = f"<sst><si>{rich}<rPh><t>x</t></rPh></si><si><t>a_x000A_b</t></si></sst>"
        stored = [("s", 0), ("s", 1), ("b", 0), ("e", "#N/A"), ("str", "c"), ("d", "2024-02-29")]
        row = [f'<c t="{kind}"><v>{text}</v></c>' for kind, text in stored]
        self.assertEqual(lines([row], sharedStrings=strings), ["10^3 a b FALSE #N/A c 2024-02-29"])

    def test_a_formula_that_was_never_calculated_is_no_zero(self):
        rows = [[f"<c><f>A9</f><v>{stored}</v></c>" for stored in (5, 0, "")]]
        self.assertEqual(lines(rows), ["5 0 =A9"])
        self.assertEqual(lines(rows, settings='<calcPr fullCalcOnLoad="1"/>'), ["5 =A9 =A9"])

    def test_both_calendars(self):
        styles = '<styleSheet><cellXfs><xf numFmtId="14"/></cellXfs></styleSheet>'
        self.assertEqual(lines([[59, 61]], styles=styles), ["1900-02-28 1900-03-01"])
        mac = '<workbookPr date1904="true"/>'
        self.assertEqual(lines([[0]], styles=styles, settings=mac), ["1904-01-01"])

    def test_numbers_as_shown(self):
        for stored, code, shown in [
            ("4.0999999999999996", "General", "4.1"),
            ("1E-5", "", "0.00001"),
            ("2.675", "0.00", "2.68"),
            ("0.07", "0.0%", "7.0%"),
            ("7", '0"%"', "7%"),
            ("42", "00000", "00042"),
            ("1234.5", "[$€-407]\\ #,##0.00", "€ 1,234.50"),
            ("3.5", '0.0# "days"', "3.5 days"),
            ("-5", "0;[Red]0", "-5"),
            ("-5", "0_);(0)", "(5)"),
            ("-0.05", "+0%;-0%", "-5%"),
            ("1500", '0,"k"', "1500"),
            ("0.75", "# ?/?", "0.75"),
            ("1500", "0.0E+00", "1500"),
            ("15", '[>9]0"a";0"b"', "15"),
            ("1e300", "0.00", "1E+300"),
            ("45351", "dddd, mmmm d, yyyy;@", "Thursday, February 29, 2024"),
            ("45351.5", "dd.mm.yy hh:mm", "29.02.24 12:00"),
            ("45351", "ggge/m/d", "2024-02-29"),
            ("0.020833333", "h:mm AM/PM", "12:30 AM"),
            ("1.5", "[h]:mm", "36:00"),
            ("-0.5", "[h]:mm", "-12:00"),
            ("0.00071181", "mm:ss.0", "01:01.5"),
            ("-1", "yyyy-mm-dd", "-1"),
            ("1e9", "yyyy-mm-dd", "1000000000"),
        ]:
            with self.subTest(code):
                self.assertEqual(show(stored, code, False), shown)

    def test_text_stays_text(self):
        rows = [["# a"], ["```"], ["b|c", "d\n# e"], [1, 2]]
        self.assertEqual(lines(rows), ["\\# a", "\\```", "b\\|c,d # e", "-", "1,2"])

    def test_titles_are_not_the_header(self):
        rows = [["Fees"], ["As of", 2024], ["", "b", "c", "d"], ["x", 1, 2, 3]]
        wanted = ["Fees", "As of 2024", ",b,c,d", "-", "x,1,2,3"]
        self.assertEqual(lines(rows), wanted)
        self.assertEqual(lines(rows, ["A1:D1"]), wanted)

    def test_merged_cells_and_a_header_of_two_rows(self):
        rows = [["Site", 2024], ["", "Q1", "Q2"], ["N", 1, 2], ["", 3, 4], ["note"]]
        self.assertEqual(
            lines(rows, ["A1:A2", "B1:C1", "A3:A4", "A5:C5"]),
            ["Site,2024 Q1,2024 Q2", "-", "N,1,2", "N,3,4", "note,,"],
        )

    def test_an_empty_row_ends_a_table_only_before_a_header(self):
        rows = [["a", "b"], ["x", 1], [], ["y", 2], ["z", 3], [], ["Next"], ["c", "d"], ["w", 4]]
        self.assertEqual(lines(rows), "a,b - x,1 y,2 z,3 Next c,d - w,4".split())

    def test_a_bold_row_is_a_header_with_years_but_not_with_sums(self):
        styles = "<s><fonts><font/><font><b/></font></fonts>"
        styles += '<cellXfs><xf/><xf fontId="1"/></cellXfs></s>'
        for number, headers in (2024, 2), (500, 1):
            rows = [["a", "b"], [1, 2], [], [f'<c s="1"><v>{number}</v></c>'] * 2, [3, 4]]
            self.assertEqual(lines(rows, styles=styles).count("-"), headers)

    def test_far_cells_and_huge_merges_cost_nothing(self):
        rows = [["a", "b"], [1, 2], '<row r="1048576"><c r="XFD1048576"><v>3</v></c></row>']
        self.assertEqual(lines(rows), ["a,b,", "-", "1,2,", ",,3"])
        self.assertEqual(lines([["a"]], ["A1:XFD1048576"]), ["a"])
