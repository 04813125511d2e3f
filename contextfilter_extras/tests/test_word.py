# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Word files, made here."""

import io
import re
import unittest
import zipfile

from ..reading.unwrap import unwrap

MOST = 250_000_000
TRANSITIONAL = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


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
