# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Every format, on files made here. This travels with the folder."""

import base64
import doctest
import gzip
import io
import random
import re
import subprocess
import sys
import unittest
import zipfile
from email.message import EmailMessage
from importlib import import_module
from pathlib import Path
from unittest import mock

from . import Part, mail, office, unwrap
from .workbook_numbers import show

MOST = 250_000_000
PACKAGE = __spec__.parent
TRANSITIONAL = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def load_tests(loader, tests, pattern):
    for name in ".", ".convert", ".word_styles", ".workbook_numbers":
        tests.addTests(doctest.DocTestSuite(import_module(name, PACKAGE)))
    return tests


def package(main, **parts):
    """Zip a main part and those that it links to, each named for its link's type."""

    def links(names):
        items = (f'<Relationship Id="{n}" Type="x/{n}" Target="/in/{n}.xml"/>' for n in names)
        return f"<Relationships>{''.join(items)}</Relationships>"

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", links(["officeDocument"]))
        archive.writestr("in/_rels/officeDocument.xml.rels", links(parts))
        for name, xml in {"officeDocument": main, **parts}.items():
            archive.writestr(f"in/{name}.xml", xml)
    return buffer.getvalue()


def docx(body, namespace=TRANSITIONAL, **parts):
    def part(root, xml):
        xml = re.sub(r" (\w+=\")", r" w:\1", re.sub("<(/?)", r"<\1w:", xml))
        return f'<w:{root} xmlns:w="{namespace}">{xml}</w:{root}>'

    parts = {name: part(name, xml) for name, xml in parts.items()}
    return package(part("document", f"<body>{body}</body>"), **parts)


def word(body, **parts):
    return unwrap(".docx", docx(body, **parts), MOST)[0].content.replace("\n", "")


def r(text, look=""):
    return f"<r><rPr>{look}</rPr><t>{text}</t></r>"


def p(content, look="", style=""):
    look += f'<pStyle val="{style}"/>' * bool(style)
    return f"<p><pPr>{look}</pPr>{content if content.startswith('<') else r(content)}</p>"


def style(key, name="", parent="", inner=""):
    return f'<style styleId="{key}"><name val="{name}"/><basedOn val="{parent}"/>{inner}</style>'


def tc(text, look=""):
    return f"<tc><tcPr>{look}</tcPr>{p(text)}</tc>"


class Word(unittest.TestCase):
    def test_headings_go_by_name_or_outline_level_through_inheritance(self):
        styles = style("Titre2", "heading 2") + style("Mine", parent="Titre2")
        styles += style("Contents", "", "Titre2", '<pPr><outlineLvl val="9"/></pPr>')
        styles += style("Heading1", "Impostor") + style("Loop", parent="Loop")
        body = "".join(p("x", style=s) for s in ["Titre2", "Mine", "Contents", "Heading1", "Loop"])
        body += p("y", '<outlineLvl val="7"/>')
        self.assertEqual(
            word(body, styles=styles), "<h2>x</h2>" * 2 + "<p>x</p>" * 3 + "<h6>y</h6>"
        )

    def test_the_title_code_and_contents(self):
        styles = style("T", "Title") + style("C", "Source Code") + style("N", "toc 1")
        body = p("A &amp; B", style="T") + p("# a", style="C") + p("  b", style="C")
        body += p("<r><t>Fees</t><tab/><t>3</t></r>", style="N")
        (part,) = unwrap(".docx", docx(body, styles=styles), MOST)
        self.assertEqual((part.suffix, part.title), (".html", "A & B"))
        self.assertIn("<pre># a\n  b</pre><p>Fees .... 3</p>", part.content)

    def test_strict_reads_like_transitional(self):
        strict = "http://purl.oclc.org/ooxml/wordprocessingml/main"
        self.assertEqual(word(p("x"), namespace=strict), "<p>x</p>")

    def test_text_stays_text(self):
        self.assertEqual(word(p("&lt;h1>&amp;amp;")), "<p>&lt;h1&gt;&amp;amp;</p>")

    def test_marks_within_a_line(self):
        up = '<vertAlign val="superscript"/>'
        body = r("10") + r("1", up) + r("2", up) + "<r><tab/><t>a</t><br/><noBreakHyphen/></r>"
        body += r("old", "<strike/>") + '<r><sym font="Symbol" char="F06D"/><sym char="F001"/></r>'
        self.assertEqual(word(p(body)), "<p>10<sup>12</sup>\ta<br>-<s>old</s>μ\ufffd</p>")

    def test_equations_keep_their_numbers_apart(self):
        body = f"<oMath><f><num>{r(1)}</num><den>{r(2)}</den></f><sSup><e>{r(3)}</e>"
        body += f"<sup>{r(4)}</sup></sSup><d><e>{r(5)}</e><e>{r(6)}</e></d></oMath>"
        self.assertEqual(word(p(body)), "<p>(1)/(2)3^(4)(5, 6)</p>")

    def test_what_wraps_text_does_not_hide_it(self):
        wraps = "<ins>{}</ins> <moveTo>{}</moveTo> <hyperlink>{}</hyperlink>"
        wraps += ' <fldSimple instr="PAGE">{}</fldSimple><sdt><sdtContent>{}</sdtContent></sdt>'
        body = f"<sdt><sdtContent>{p(wraps.format(*map(r, 'abcde')))}</sdtContent></sdt>"
        self.assertEqual(word(body), "<p>abcde</p>")

    def test_deleted_moved_and_hidden_text_goes(self):
        hidden = '<rStyle val="H"/>'
        body = f"<del>{r('x')}</del><moveFrom>{r('x')}</moveFrom>{r('x', '<vanish/>')}"
        body += r("x", hidden) + r("a", hidden + '<vanish val="false"/>')
        body += r("b", "<rPrChange><rPr><vanish/></rPr></rPrChange>")
        table = f"<tbl><tr><trPr><del/></trPr>{tc('x')}</tr></tbl>"
        text = word(p(body) + table, styles=style("H", inner="<rPr><vanish/></rPr>"))
        self.assertEqual(text, "<p>ab</p><table></table>")

    def test_a_deleted_paragraph_mark_joins_two_paragraphs(self):
        self.assertEqual(word(p("a", "<rPr><del/></rPr>") + p("b")), "<p>ab</p>")
        self.assertEqual(word(p("a", "<rPr><del/></rPr>")), "<p>a</p>")

    def test_a_field_gives_only_its_result(self):
        steps = "begin", "separate", "end"
        begin, separate, end = (f'<r><fldChar fldCharType="{step}"/></r>' for step in steps)
        code = f"<r><instrText>IF</instrText></r>{begin}{separate}{r('x')}{end}"
        self.assertEqual(word(p(begin + code + separate + r("a") + end + r("b"))), "<p>ab</p>")
        self.assertRaises(ValueError, word, p(begin) + p("lost"))

    def test_a_text_box_comes_once_and_is_no_heading(self):
        box = "<txbxContent>" + p("box", '<outlineLvl val="0"/>') + "</txbxContent>"
        both = f"<AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback>"
        self.assertEqual(word(p(f"{r('a')}<r>{both}</AlternateContent></r>")), "<p>a</p><p>box</p>")

    def test_notes_follow_their_paragraph_and_cannot_loop(self):
        foot, end = '<r><footnoteReference id="7"/></r>', '<r><endnoteReference id="7"/></r>'
        text = word(
            p(r("30") + foot + end) + p("next"),
            footnotes=f'<footnote id="7">{p(r(" net") + foot)}</footnote>',
            endnotes=f'<endnote id="7">{p("later")}</endnote>',
        )
        self.assertEqual(text, "<p>30[^1][^i]</p><p>[^1]: net</p><p>[^i]: later</p><p>next</p>")

    def test_merged_cells(self):
        wide, tall = '<gridSpan val="2"/>', '<vMerge val="restart"/>'
        rows = [
            "<trPr><tblHeader/></trPr>" + tc("a", wide) + tc("b"),
            tc("c", wide) + tc("d", tall),
        ]
        rows += ['<trPr><gridBefore val="1"/></trPr>' + tc("e") + tc("", "<vMerge/>")]
        text = word("<tbl><tr>" + "</tr><tr>".join(rows) + "</tr></tbl>")
        self.assertEqual(
            re.sub("</?p>", "", text),
            '<table><thead><tr><th colspan="2">a</th><th>b</th></tr></thead>'
            '<tr><td colspan="2">c</td><td rowspan="2">d</td></tr>'
            "<tr><td></td><td>e</td></tr></table>",
        )

    def test_a_heading_style_in_a_row_of_cells_is_no_heading(self):
        cell = "<tc>" + p("a", '<outlineLvl val="0"/>') + "</tc>"
        self.assertNotIn("<h1>", word(f"<tbl><tr>{cell}{cell}</tr></tbl>"))
        self.assertIn("<h1>", word(f"<tbl><tr>{cell}</tr></tbl>"))

    def test_an_embedded_part_is_an_attachment(self):
        parts = unwrap(".docx", docx('<altChunk id="more"/>', more="x"), MOST)
        self.assertEqual([part.attachment for part in parts], ["", "more.xml"])


def level(depth, text, form="decimal", start=1, more=""):
    inner = f'<start val="{start}"/><numFmt val="{form}"/><lvlText val="{text}"/>{more}'
    return f'<lvl ilvl="{depth}">{inner}</lvl>'


def num(key, definition=0, more=""):
    return f'<num numId="{key}"><abstractNumId val="{definition}"/>{more}</num>'


def numbered(depth, key=1):
    return f'<numPr><ilvl val="{depth}"/><numId val="{key}"/></numPr>'


class WordLists(unittest.TestCase):
    def markers(self, levels, items, more="", styles=""):
        """An item is a depth, or a paragraph's properties."""
        body = "".join(p("@", numbered(item) if isinstance(item, int) else item) for item in items)
        numbering = f'<abstractNum abstractNumId="0">{levels}</abstractNum>{num(1)}{more}'
        return re.findall("([^>]*?) ?@", word(body, numbering=numbering, styles=styles))

    def test_levels_forms_and_starts(self):
        levels = level(0, "%1.", "upperRoman", 4) + level(1, "(%2)", "lowerLetter")
        levels += level(2, "%1.%2.%3", more="<isLgl/>") + level(3, "o", "bullet")
        self.assertEqual(
            self.markers(levels, [0, 1, 1, 2, 3, 0, 1]),
            ["IV.", "(a)", "(b)", "4.2.1", "-", "V.", "(a)"],
        )

    def test_a_skipped_level_and_one_that_never_restarts(self):
        levels = level(0, "%1") + level(1, "%1.%2", more='<lvlRestart val="0"/>')
        self.assertEqual(self.markers(levels, [1, 0, 1]), ["1.1", "2", "2.2"])

    def test_another_list_goes_on_unless_it_restarts(self):
        restart = '<lvlOverride ilvl="0"><startOverride val="1"/></lvlOverride>'
        other = f'<lvlOverride ilvl="0">{level(0, "%1)")}</lvlOverride>'
        items = [0, numbered(0, 2), numbered(0, 3), numbered(0, 3), numbered(0, 0)]
        markers = self.markers(level(0, "%1"), items, num(2, 0, other) + num(3, 0, restart))
        self.assertEqual(markers, ["1", "2)", "1", "2", ""])

    def test_headings_are_numbered_through_their_styles(self):
        levels = level(0, "%1", more='<pStyle val="A"/>')
        levels += level(1, "%1.%2", more='<pStyle val="B"/>')
        inner = '<pPr><numPr><numId val="1"/></numPr></pPr>'
        styles = style("A", "heading 1", "", inner) + style("B", "heading 2", "A", inner)
        items = [f'<pStyle val="{key}"/>' for key in "ABCA"]
        markers = self.markers(levels, items, styles=styles + style("C", parent="B"))
        self.assertEqual(markers, ["1", "1.1", "1.2", "2"])

    def test_a_list_style(self):
        more = '<abstractNum abstractNumId="1"><numStyleLink val="L"/></abstractNum>' + num(2, 1)
        styles = style("L", inner=f"<pPr>{numbered(0)}</pPr>")
        self.assertEqual(self.markers(level(0, "%1"), [numbered(0, 2)], more, styles), ["1"])

    def test_a_deleted_item_takes_no_number(self):
        gone = p(f"<del>{r('x')}</del>", numbered(0) + "<rPr><del/></rPr>")
        numbering = f'<abstractNum abstractNumId="0">{level(0, "%1")}</abstractNum>{num(1)}'
        text = word(p("a", numbered(0)) + gone + p("b", numbered(0)), numbering=numbering)
        self.assertEqual(text, "<ul><li>1 a</li><li>2 b</li></ul>")

    def test_a_huge_start_is_written_in_digits(self):
        self.assertEqual(self.markers(level(0, "%1", "lowerLetter", 10**9), [0]), [str(10**9)])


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


def letter(body="Hello", **options):
    message = EmailMessage()
    message["Subject"], message["From"] = "Café prices", "Büro <office@example.com>"
    message.set_content(body, **options)
    return message


def opened(message):
    return unwrap(".eml", bytes(message), MOST)


class Mail(unittest.TestCase):
    def test_headers_and_body_are_decoded(self):
        for charset, cte in ("utf-8", "base64"), ("latin-1", "quoted-printable"), ("cp850", "8bit"):
            message = letter("£340 " * 30, charset=charset, cte=cte)
            message["Date"] = "Tue, 06 Feb 2024 09:12:00 +0000"
            head = f"Subject: Café prices\nFrom: Büro <office@example.com>\nDate: {message['Date']}"
            text = f"{head}\n\n{'£340 ' * 30}\n"
            self.assertEqual(opened(message), [Part(text, ".txt", "Café prices")])

    def test_raw_utf_8_and_an_odd_sender(self):
        (part,) = opened('\ufeffSubject: é\r\nFrom: "<@\r\n\r\né'.encode())
        self.assertEqual(part.content, 'Subject: é\nFrom: "<@\n\né')

    def test_one_of_the_alternatives(self):
        for markup, suffix in ("<b>Hello</b>", ".html"), (" ", ".txt"):
            message = letter()
            message.add_alternative(markup, subtype="html")
            (part,) = opened(message)
            self.assertEqual((part.suffix, part.content.count("Hello")), (suffix, 1))
            self.assertEqual("&lt;office@" in part.content, suffix == ".html")

    def test_a_body_in_pieces_is_whole(self):
        message = letter("before")
        message.add_attachment(b"x", "image", "png", disposition="inline")
        message.add_attachment("after", disposition="inline")
        text, image = opened(message)
        self.assertRegex(text.content, r"before\s+after")
        self.assertTrue(image.attachment.endswith(".png"))

    def test_flowed_lines_are_joined(self):
        head = b"Content-Type: text/plain; format=flowed%s\n\n"
        (part,) = opened(head % b"" + b"a \nb\n> c \n> d \ne\n-- \nf")
        self.assertEqual(part.content, "a b\n> c d \ne\n-- \nf")
        self.assertEqual(opened(head % b"; delsp=yes" + b"a \nb")[0].content, "ab")

    def test_attachments(self):
        message = letter()
        message.add_attachment(b"\0\xff", "application", "octet-stream", filename="../é\x1b.xlsx")
        message.add_attachment("é", charset="latin-1", filename="notes")
        message.add_attachment(letter("£5", cte="8bit"), filename="Re: v1.2")
        _, book, notes, inner = opened(message)
        self.assertEqual(book, Part(b"\0\xff", attachment="é.xlsx"))
        self.assertEqual(notes, Part("é\n".encode(), attachment="notes.txt"))
        self.assertEqual(inner.attachment, "Re: v1.2.eml")
        self.assertEqual(opened(inner.content), opened(letter("£5")))

    def test_an_encoded_name_and_an_encoded_message(self):
        head = b'Content-Type: message/rfc822; name="=?utf-8?q?=C3=A9?="\n'
        head += b"Content-Transfer-Encoding: base64 \n\n"
        _, inner = opened(head + base64.encodebytes(bytes(letter())))
        self.assertEqual(inner, Part(bytes(letter()), attachment="é.eml"))

    def test_what_cannot_be_read_is_refused(self):
        whole = letter()
        whole.add_attachment("x" * 50, filename="a.txt")
        nested = b"Content-Type: message/rfc822\n\n" * 5000
        many = b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\n" * 5000 + b"--b--"
        for data in [
            *(b"", b"no headers here", bytes(whole)[:-60], nested, many),
            b"Content-Type: application/pkcs7-mime\n\nx",
            b"Subject: a\n\n-----BEGIN PGP MESSAGE-----\n",
            b"Subject: a\n\n\xff",
            b"Subject: " + b"a" * 9000,
            b'Content-Type: text/plain; a="' + b";" * 900,
            b"Subject: a\n" + b"\n" * mail._MAX_LINES,
            b"Content-Type: text/plain; charset=none\n\nx",
            b"Content-Transfer-Encoding: base64\n\nAAAAA",
        ]:
            with self.subTest(data[:50]):
                self.assertRaises(ValueError, opened, data)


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
        for suffix, data in [
            (".docx", docx("<sdt>" * 500 + "</sdt>" * 500)),
            (".docx", docx(f"<tbl><tr>{span}</tr></tbl>")),
            (".xlsx", xlsx([['<c t="s"><v>0</v></c>'] * 10], sharedStrings=strings)),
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
            self.assertEqual(len(lines([[1] * 10] * 30)), 31)

    def test_nothing_loads_what_could_connect_or_start_a_program(self):
        files = {suffix: data for suffix, data in self.FILES.items() if suffix != ".eml"}
        code = f"""import sys, {PACKAGE} as formats
for suffix, data in {files}.items(): formats.unwrap(suffix, data, 10_000)
assert not {{"socket", "ssl", "subprocess"}} & set(sys.modules)
formats.convert.parse("x")"""
        top = Path(__file__).parents[PACKAGE.count(".") + 1]
        subprocess.run([sys.executable, "-S", "-"], input=code.encode(), cwd=top, check=True)
