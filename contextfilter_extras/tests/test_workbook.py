# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Workbooks, made here."""

import re
import unittest

from ..reading.formats import unwrap
from ..reading.workbook.numbers import show
from .test_word import MOST, headers, p, package, place_of


def xlsx(rows, merged=(), settings="", sheet='name="S"', more="", **parts):
    """A row is XML, or a list of numbers, texts and cells' XML."""

    def cell(item):
        if not isinstance(item, str):
            return f"<c><v>{item}</v></c>"
        return item if item[:2] == "<c" else f'<c t="inlineStr"><is><t>{item}</t></is></c>'

    data = "".join(x if isinstance(x, str) else f"<row>{''.join(map(cell, x))}</row>" for x in rows)
    merges = "".join(f'<mergeCell ref="{area}"/>' for area in merged)
    main = f'<workbook>{settings}<sheets><sheet {sheet} r:id="a"/></sheets></workbook>'
    xml = f"<sheetData>{data}</sheetData><mergeCells>{merges}</mergeCells>{more}"
    return package(main, a=f"<worksheet>{xml}</worksheet>", **parts)


def read(*args, **kwargs):
    return unwrap(".xlsx", xlsx(*args, **kwargs), MOST)[0]


def declared(*tables):
    """Return the arguments that declare tables, each given by its attributes."""
    parts = {f"t{n}": f"<table {attributes}/>" for n, attributes in enumerate(tables)}
    return {"more": "".join(f'<tablePart r:id="{name}"/>' for name in parts), **parts}


def lines(*args, **kwargs):
    """Return the lines under the heading, with the rule under a header as "-"."""
    text = read(*args, **kwargs).content
    text = re.sub(r"(?m)^\|(---\|)+$", "-", text).replace(" | ", ",")
    return [line.strip("| ") for line in text.split("\n")[1:] if line]


class Workbook(unittest.TestCase):
    def test_a_sheet_is_a_heading_and_a_table(self):
        part = read([["a", "b"], ["", 2]], sheet='name="Fees" state="hidden"')
        self.assertEqual(part.content, "# Fees (hidden)\n\n| a | b |\n|---|---|\n|  | 2 |")
        self.assertEqual([heading.name for heading in part.outline.headings], ["Fees (hidden)"])
        self.assertEqual(headers(part), ["| a | b |"])

    def test_each_row_has_its_place(self):
        rows = [["Title"], [], ["a", "b"], ["x", 1], [], ["y", 2]]
        part = read(rows, sheet='name="Fees"')
        places = [place_of(part, text) for text in ("# Fees", "Title", "| a", "| x", "| y")]
        self.assertEqual(places, [f"#Fees!A{row}" for row in (1, 1, 3, 4, 6)])
        for name, quoted in ("Ann's list", "'Ann''s list'"), ("Q1", "'Q1'"), ("Größe", "Größe"):
            self.assertEqual(place_of(read(rows, sheet=f'name="{name}"'), "| y"), f"#{quoted}!A6")

    def test_no_header_is_better_than_a_false_one(self):
        for rows, header in [
            ([["x", 1], ["y", 2]], ""),
            ([["x", 2023], ["y", 2024]], ""),
            ([["Name:", "Ann"], ["Town:", "Leeds"]], ""),
            ([["x", 2023, 2024], ["y", 5, 6]], "| x | 2023 | 2024 |"),
            ([["", 10, 20], ["y", 5, 6]], "|  | 10 | 20 |"),
        ]:
            self.assertEqual(headers(read(rows)), [header])

    def test_declared_tables_have_their_own_headers(self):
        rows = [["", "rough"], ["a", 10, "c", "d"], ["x", 1, "y", "z", "remark"], ["p", "q"]]
        rows += [["r", "s"]]
        tables = declared('ref="C2:D3"', 'ref="A2:B3"', 'ref="A4:B5" headerRowCount="0"')
        self.assertEqual(
            lines(rows, **tables), "rough a,10 - x,1 c,d, - y,z,remark p,q r,s".split()
        )

    def test_rows_below_a_declared_table_are_not_under_the_header_above_it(self):
        rows = [["a", "b"], ["x", 1], ["c", "d"], ["y", 2], ["z", 3], ["w", 4]]
        self.assertEqual(
            headers(read(rows, **declared('ref="A3:B4"'))), ["| a | b |", "| c | d |", ""]
        )

    def test_a_cell_has_its_font_unless_a_run_has_its_own(self):
        fonts = '<font/><font><strike/></font><font><name val="Wingdings"/></font>'
        wrapped = '<AlternateContent><Choice><xf fontId="1"/></Choice><Fallback><xf/></Fallback>'
        formats = f'<xf/>{wrapped}</AlternateContent><xf fontId="2"/>'
        styles = f"<s><fonts>{fonts}</fonts><cellXfs>{formats}</cellXfs></s>"
        rich = '<r><t>20</t></r><r><rPr><rFont val="Symbol"/></rPr><t>m</t></r>'
        strings = f"<sst><si><t>ü</t></si><si>{rich}</si></sst>"
        row = [f'<c t="s" s="{s}"><v>{n}</v></c>' for s, n in [(0, 0), (1, 0), (2, 0), (1, 1)]]
        self.assertEqual(
            lines([[*row, '<c s="1"><v>7</v></c>']], styles=styles, sharedStrings=strings),
            ["ü ~~ü~~ ✓ ~~20~~μ ~~7~~"],
        )

    def test_comments_stay_in_their_cells_but_out_of_the_header(self):
        note = '<comment ref="{}" authorId="0"><text><t>{}</t></text></comment>'.format
        notes = note("B1", "Ann: net") + note("A2", "copy") + note("B2", "high") + note("Z9", "far")
        thread = '<threadedComment ref="A2" personId="7"><text>{}</text></threadedComment>'.format
        found = lines(
            [["a", "b"], ["x", 1]],
            comments=f"<c><author>Ann</author><commentList>{notes}</commentList></c>",
            threadedComment=f"<t>{thread('Why?')}{thread('So.')}</t>",
            person='<list><person id="7" displayName="Bob"/></list>',
        )
        row = "x [Comment on A2 by Bob: Why?] [Comment on A2 by Bob: So.],"
        row += "1 [Comment on B2 by Ann: high]"
        rest = ["[Comment on B1 by Ann: net]", "[Comment on Z9 by Ann: far]"]
        self.assertEqual(found, ["a,b", "-", row, *rest])

    def test_drawings_boxes_and_margins(self):
        box = f'<sp><nvSpPr><cNvPr id="9"/></nvSpPr>{p("Paid")}</sp>'
        things = [p("Note"), box, '<pic><cNvPr descr="A map"/></pic>', '<chart id="plot"/>']
        anchors = (f"<a><from><row>{n}</row></from>{x}</a>" for n, x in enumerate(things))
        header = '&L&"Arial,Bold"&12R&&D &Sold&S&RPage &P'.replace("&", "&amp;")
        margins = f"<oddHeader>{header}</oddHeader><evenHeader>{header}</evenHeader>"
        part = read(
            [],
            more=f'<headerFooter>{margins}</headerFooter><control shapeId="9" id="state"/>',
            drawing=f"<d>{''.join(anchors)}</d>",
            state='<s objectType="CheckBox" checked="Checked"/>',
            plot=f"<c><title>{p('Sales')}</title></c>",
        )
        wanted = ["[Page header: R&D ~~old~~ Page #]", "Note", "☒ Paid", "[Picture: A map]"]
        self.assertEqual(part.content.split("\n\n"), ["# S", *wanted, "[Chart: Sales]"])
        self.assertEqual(place_of(part, "A map"), "#S!A3")

    def test_cells_as_other_programs_write_them(self):
        row = ['<c r="a1"><v>word</v></c>', "<c><is><t>inline</t></is></c>", '<c t="s"><v/></c>']
        self.assertEqual(lines([row]), ["word inline"])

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

    def test_a_strict_date_is_shown_by_its_format(self):
        for stored, number, shown in [
            ("10:59:59.9999999999984025", 20, "11:00"),
            ("T08:05", 18, "8:05 AM"),
            ("2031-04-17T23:59:59.99999Z", 22, "2031-04-18 0:00"),
            ("1899-01-31", 15, "31-Jan-99"),
            ("1900-02-28T00:00:00", 14, "1900-02-28"),
            ("PT26H30M0.000S", 46, "26:30:00"),
            ("-P1DT5M", 46, "-24:05:00"),
            ("P1M", 46, "P1M"),
            ("2031-02-30", 14, "2031-02-30"),
        ]:
            styles = f'<styleSheet><cellXfs><xf numFmtId="{number}"/></cellXfs></styleSheet>'
            for settings in "", '<workbookPr date1904="1"/>':
                rows = [[f'<c t="d"><v>{stored}</v></c>']]
                self.assertEqual(lines(rows, styles=styles, settings=settings), [shown])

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
            ("21340001", r"00000\-0000", "02134-0001"),
            ("612345678", '0#" "##" "##" "##" "##', "06 12 34 56 78"),
            ("1234.5", r'#\ ##0.00\ "€"', "1 234.50 €"),
            ("34.5", r'#\ ##0.00\ "€"', "34.50 €"),
            ("1", '"Yes";"Yes";"No"', "Yes"),
            ("-1", '"Yes";"Yes";"No"', "Yes"),
            ("0", '"Yes";"Yes";"No"', "No"),
            ("0", "+0;-0;0", "0"),
            ("0", '0.00;(0.00);"-"??', "0.00"),
            ("5", ";;;", "5"),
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

    def test_lone_words_after_an_empty_row_are_a_row_only_within_a_table(self):
        rows = [["a", "b"], ["x", 1], [], ["North"], [], ["y", 2], [], ["", 3], [], ["Next"], []]
        rows += [["c", "d"], ["w", 4], [], ["Source"]]
        self.assertEqual(lines(rows), "a,b - x,1 North, y,2 ,3 Next c,d - w,4 Source".split())

    def test_a_bold_row_is_a_header_with_years_but_not_with_sums(self):
        styles = "<s><fonts><font/><font><b/></font></fonts>"
        styles += '<cellXfs><xf/><xf fontId="1"/></cellXfs></s>'
        for number, count in (2024, 2), (500, 1):
            rows = [["a", "b"], [1, 2], [], [f'<c s="1"><v>{number}</v></c>'] * 2, [3, 4]]
            self.assertEqual(lines(rows, styles=styles).count("-"), count)

    def test_far_cells_and_huge_merges_cost_nothing(self):
        rows = [["a", "b"], [1, 2], '<row r="1048576"><c r="XFD1048576"><v>3</v></c></row>']
        self.assertEqual(lines(rows), ["a,b,", "-", "1,2,", ",,3"])
        self.assertEqual(lines([["a"]], ["A1:XFD1048576"]), ["a"])
