# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Word files, made here."""

import io
import re
import unittest
import zipfile

from ..reading.formats import unwrap

MOST = 250_000_000
TRANSITIONAL = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def package(main, **parts):
    """Zip a main part and others, each named for its link's type. Each links to all the others."""

    def links(names):
        items = (f'<Relationship Id="{n}" Type="x/{n}" Target="/in/{n}.xml"/>' for n in names)
        return f"<Relationships>{''.join(items)}</Relationships>"

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", links(["officeDocument"]))
        for name, xml in {"officeDocument": main, **parts}.items():
            archive.writestr(f"in/{name}.xml", xml)
            archive.writestr(f"in/_rels/{name}.xml.rels", links(parts))
    return buffer.getvalue()


def repacked(data, rename=str, **more):
    """Rename a zip's entries, drop those that get no name, and add others."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in filter(rename, old.namelist()):
            new.writestr(rename(name), old.read(name))
        for name, content in more.items():
            new.writestr(name, content)
    return buffer.getvalue()


def docx(body, namespace=TRANSITIONAL, **parts):
    def part(root, xml):
        xml = re.sub(r" (\w+=\")", r" w:\1", re.sub("<(/?)", r"<\1w:", xml))
        return f'<w:{root} xmlns:w="{namespace}">{xml}</w:{root}>'

    parts = {name: part(name, xml) for name, xml in parts.items()}
    return package(part("document", f"<body>{body}</body>"), **parts)


def word(body, **parts):
    return read(body, **parts).content


def read(body, **parts):
    return unwrap(".docx", docx(body, **parts), MOST)[0]


def place_of(part, text):
    at = part.content.index(text)
    return ["", *(place for start, place in part.outline.places if start <= at)][-1]


def headers(part):
    return [table.header for table in part.outline.tables]


def r(text, look=""):
    return f"<r><rPr>{look}</rPr><t>{text}</t></r>"


def p(content, look="", style=""):
    look += f'<pStyle val="{style}"/>' * bool(style)
    return f"<p><pPr>{look}</pPr>{content if content.startswith('<') else r(content)}</p>"


def style(key, name="", parent="", inner=""):
    return f'<style styleId="{key}"><name val="{name}"/><basedOn val="{parent}"/>{inner}</style>'


def tc(text, look=""):
    content = text if text.startswith(("<p>", "<tbl>")) else p(text)
    return f"<tc><tcPr>{look}</tcPr>{content}</tc>"


def tbl(*rows, look=""):
    """A row is XML, or a list of cells' texts."""
    rows = [row if isinstance(row, str) else "".join(map(tc, row)) for row in rows]
    return f"<tbl><tblPr>{look}</tblPr><tr>{'</tr><tr>'.join(rows)}</tr></tbl>"


def h(content, level=1):
    return p(content, f'<outlineLvl val="{level - 1}"/>')


def mark(name):
    return f'<bookmarkStart name="{name}"/>'


def field(code, result=None, data=""):
    step = '<r><fldChar fldCharType="{}">{}</fldChar></r>'.format
    shown = "" if result is None else step("separate", "") + r(result)
    return f"{step('begin', data)}<r><instrText>{code}</instrText></r>{shown}{step('end', '')}"


MARKED = "<trPr><tblHeader/></trPr>"


class Word(unittest.TestCase):
    def test_headings_go_by_name_or_outline_level_through_inheritance(self):
        styles = style("Titre2", "heading 2") + style("Mine", parent="Titre2")
        styles += style("Contents", "", "Titre2", '<pPr><outlineLvl val="9"/></pPr>')
        styles += style("Heading1", "Impostor") + style("Loop", parent="Loop")
        body = "".join(p(s, style=s) for s in ["Titre2", "Mine", "Contents", "Heading1", "Loop"])
        part = read(body + h("deep", 8) + p(r("Bold", "<b/>")), styles=styles)
        found = [(heading.level, heading.name) for heading in part.outline.headings]
        self.assertEqual(found, [(2, "Titre2"), (2, "Mine"), (8, "deep")])

    def test_the_title_code_quotations_and_contents(self):
        styles = style("T", "Title") + style("C", "Source Code") + style("N", "toc 1")
        body = p("A &amp; B", style="T") + "".join(p(x, style="C") for x in ("# a", "", "  b"))
        body += p("<r><t>Fees</t><tab/><t>3</t></r>", style="N")
        link = f'<hyperlink anchor="x">{r("Fines")}</hyperlink>'
        body += p(link) + p(r("See ") + link) + p("Said.", style="Q")
        part = read(body, styles=styles + style("Q", "Quote"))
        self.assertEqual(part.title, "A & B")
        code = [part.content[start:end] for start, end in part.outline.blocks]
        menus = [part.content[start:end] for start, end in part.outline.menus]
        self.assertEqual((code, menus), (["```\n# a\n\n  b\n```"], ["Fees .... 3", "Fines"]))
        self.assertIn("\n> Said.", part.content)

    def test_strict_reads_like_transitional(self):
        strict = "http://purl.oclc.org/ooxml/wordprocessingml/main"
        self.assertEqual(word(p("x"), namespace=strict), "x")

    def test_text_stays_text(self):
        part = read(p("&lt;h1>&amp;amp;") + p("# a") + p("| b | c |"))
        self.assertEqual(part.content, "<h1>&amp;\n\n\\# a\n\n| b | c |")
        self.assertFalse(any(part.outline))

    def test_marks_within_a_line(self):
        up, down = '<vertAlign val="superscript"/>', '<vertAlign val="subscript"/>'
        body = r("10") + r("1", up) + r("2", up) + "<r><tab/><t>a</t><br/><noBreakHyphen/></r>"
        body += r("ol", "<strike/>") + r("d ", "<dstrike/>") + r("H") + r("2", down)
        self.assertEqual(word(p(body + r("O 11") + r("2", down))), "10^12 a\n-~~old~~ H2O 11_2")

    def test_symbol_fonts(self):
        symbol, ticks = '<rFonts ascii="Symbol" hAnsi="Symbol"/>', '<rFonts ascii="Wingdings"/>'
        styles = style("S", inner=f"<rPr>{symbol}</rPr>")
        for run, shown in [
            (r("m", symbol) + r("\uf06d", symbol) + r("5 £ μ", symbol), "μμ5 ≤ μ"),
            (r("m", '<rStyle val="S"/>'), "μ"),
            (r("m", '<rStyle val="S"/><rFonts asciiTheme="minorHAnsi"/>'), "m"),
            (r("m", '<rFonts cs="Symbol" hAnsi="Symbol"/>'), "m"),
            (r("üû4", ticks), "✓✗\ufffd"),
            ('<r><sym font="Symbol" char="F06D"/><sym char="F001"/><sym char="2713"/></r>', "μ�✓"),
            (field(r"SYMBOL 109 \f &quot;Symbol&quot;"), "μ"),
        ]:
            self.assertEqual(word(p(run), styles=styles), shown)

    def test_equations_keep_their_meaning(self):
        x, y = f"<e>{r('x')}</e>", f"<e>{r('y')}</e>"
        halves = f"<num>{r(1)}</num><den>{r(2)}</den>"
        for equation, shown in [
            (
                f"<f>{halves}</f><sSup>{x}<sup>{r(4)}</sup></sSup><d>{x}{y}</d>",
                "(1)/(2)x^(4)(x, y)",
            ),
            (f'<f><fPr><type val="noBar"/></fPr>{halves}</f>', "(1)¦(2)"),
            (f'<d><dPr><begChr val="|"/><endChr val="|"/></dPr>{x}</d>', "|x|"),
            (f'<d><dPr><begChr val="{{"/><endChr val=""/></dPr><eqArr>{x}{y}</eqArr></d>', "{x; y"),
            (f'<acc>{x}</acc><bar><barPr><pos val="top"/></barPr>{y}</bar>', "x\u0302y\u0305"),
            (f'<nary><naryPr><chr val="∑"/></naryPr><sub>{r("i")}</sub><sup/>{x}</nary>', "∑_(i)x"),
            (f"<func><fName>{r('sin')}</fName>{x}</func><del>{r('no')}</del>", "sin x"),
            (f"<rad><deg>{r(3)}</deg>{x}</rad><m><mr>{x}{y}</mr></m>", "√([3]x)[x, y]"),
        ]:
            self.assertEqual(word(p(f"<oMath>{equation}</oMath>")), shown)

    def test_what_wraps_text_does_not_hide_it(self):
        wraps = "<ins>{}</ins> <moveTo>{}</moveTo> <unheardOf>{}</unheardOf>"
        wraps += ' <fldSimple instr="PAGE">{}</fldSimple><sdt><sdtContent>{}</sdtContent></sdt>'
        body = f"<sdt><sdtContent>{p(wraps.format(*map(r, 'abcde')))}</sdtContent></sdt>"
        self.assertEqual(word(body + r("stray") + p(r("f") + p("g"))), "abcde\n\nstray\n\nf\n\ng")

    def test_deleted_moved_and_hidden_text_goes(self):
        hidden = '<rStyle val="H"/>'
        body = f"<del>{r('x')}</del><moveFrom>{r('x')}</moveFrom>{r('x', '<vanish/>')}"
        body += r("x", hidden) + r("a", hidden + '<vanish val="false"/>')
        body += r("b", "<rPrChange><rPr><vanish/></rPr></rPrChange>")
        table = tbl("<trPr><del/></trPr>" + tc("x"))
        self.assertEqual(
            word(p(body) + table, styles=style("H", inner="<rPr><vanish/></rPr>")), "ab"
        )

    def test_a_deleted_paragraph_mark_joins_two_paragraphs(self):
        self.assertEqual(word(p("a", "<rPr><del/></rPr>") + p("b")), "ab")
        self.assertEqual(word(p("a", "<rPr><del/></rPr>")), "a")

    def test_a_field_gives_only_its_result(self):
        steps = "begin", "separate", "end"
        begin, separate, end = (f'<r><fldChar fldCharType="{step}"/></r>' for step in steps)
        code = f"<r><instrText>IF</instrText></r>{begin}{separate}{r('x')}{end}"
        self.assertEqual(word(p(begin + code + separate + r("a") + end + r("b"))), "ab")
        self.assertRaises(ValueError, word, p(begin) + p("lost"))

    def test_form_fields(self):
        choices = '<ddList><result val="1"/><listEntry val="No"/><listEntry val="Yes"/></ddList>'
        for data, result, shown in [
            ('<checkBox><default val="0"/><checked/></checkBox>', None, "☒"),
            ('<checkBox><default val="1"/><checked val="0"/></checkBox>', "", "☐"),
            ('<checkBox><default val="1"/></checkBox>', None, "☒"),
            (choices, None, "Yes"),
            (choices, "Yes", "Yes"),
        ]:
            self.assertEqual(word(p(field("FORM", result, f"<ffData>{data}</ffData>"))), shown)

    def test_a_text_box_comes_once_and_is_no_heading(self):
        box = f"<drawing><txbxContent>{h('box')}</txbxContent></drawing>"
        both = f"<AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback>"
        self.assertEqual(word(p(f"{r('a')}<r>{both}</AlternateContent></r>")), "a\n\nbox")

    def test_alt_text_is_read_where_nothing_else_says_it(self):
        def picture(alt, inner=""):
            return p(f'<r><drawing><docPr descr="{alt}"/>{inner}</drawing></r>')

        self.assertEqual(word(picture("A red valve")), "[Picture: A red valve]")
        self.assertEqual(word(picture("A valve") + p("Figure 1: A valve")), "Figure 1: A valve")
        self.assertEqual(word(picture("Box", f"<txbxContent>{p('a')}</txbxContent>")), "a")
        self.assertEqual(word(picture("C:/My files/a.PNG")), "")

    def test_charts_smartart_and_wordart(self):
        point = '<pt idx="0"><v>{}</v></pt>'.format
        series = f"<tx>{point('Sales')}</tx><cat>{point('May')}</cat>"
        series += f"<val><formatCode>0%</formatCode>{point(0.25)}</val>"
        shown = '<chart id="chart"/><relIds dm="data"/><textpath string="DRAFT"/>'
        chart, data = f"<title>{p('Share')}</title><ser>{series}</ser>", f"<t>{p('Plan')}</t>"
        self.assertEqual(
            word(p(f"<r><drawing>{shown}</drawing></r>"), chart=chart, data=data),
            "[Chart: Share; Sales (May = 25%)]\n\nPlan\n\nDRAFT",
        )

    def test_notes_and_comments_follow_their_paragraph_and_cannot_loop(self):
        foot, end, comment = (
            f'<r><{kind}Reference id="7"/></r>' for kind in ("footnote", "endnote", "comment")
        )
        text = word(
            p(r("30") + foot + end + comment) + p("next"),
            footnotes=f'<footnote id="7">{p(r(" net") + foot)}</footnote>',
            endnotes=f'<endnote id="7">{p("later")}</endnote>',
            comments=f'<comment id="7" author="Ann">{h("No,")}{p(r("40") + comment)}</comment>',
        )
        wanted = ["30[^1][^i]", "[^1]: net", "[^i]: later", "[Comment by Ann: No, 40]", "next"]
        self.assertEqual(text.split("\n\n"), wanted)

    def test_page_headers_and_footers_come_once_and_under_no_heading(self):
        names = [
            ("header", "a"),
            ("header", "b"),
            ("footer", "c"),
            ("footer", "d"),
            ("footer", "e"),
        ]
        section = "".join(f'<{kind}Reference id="{name}"/>' for kind, name in names)
        parts = {"a": h("Old"), "b": p("Old"), "c": p("555"), "d": p(field("PAGE", "2"))}
        self.assertEqual(
            word(h("Leave") + f"<sectPr>{section}</sectPr>" * 2, **parts),
            "[Page header: Old]\n\n[Page footer: 555]\n\n# Leave",
        )

    def test_a_place_is_a_bookmark_of_the_same_section(self):
        body = p("first") + h(mark("fees") + r("Fees")) + p("ten") + p(mark("x") + r("twenty"))
        body += p(mark("empty")) + h("Fines") + p(mark("_GoBack") + r("thirty"))
        body += mark("dues") + h("Dues") + tbl(["a", "b"], ["c", "d"], [mark("row") + r("e1"), "f"])
        part = read(body)
        texts = "first", "# Fees", "ten", "twenty", "# Fines", "thirty", "# Dues", "| c", "| e1"
        self.assertEqual(
            [place_of(part, text) for text in texts],
            ["", "#fees", "#fees", "#x", "", "", "#dues", "#dues", "#row"],
        )

    def test_a_merged_in_file_is_named_for_its_type(self):
        data = docx('<altChunk id="more"/>', more="x")
        self.assertEqual(
            [part.attachment for part in unwrap(".docx", data, MOST)], ["", "more.xml"]
        )
        for kind, name in ("message/rfc822", "more.eml"), ("text/html", "more.html"):
            types = f'<Types><Override PartName="/in/more.xml" ContentType="{kind}"/></Types>'
            parts = unwrap(".docx", repacked(data, **{"[Content_Types].xml": types}), MOST)
            self.assertEqual(parts[1].attachment, name)


class WordTables(unittest.TestCase):
    def test_merged_cells(self):
        wide, tall = '<gridSpan val="2"/>', '<vMerge val="restart"/>'
        last = '<trPr><gridBefore val="1"/></trPr>' + tc("e") + tc("", "<vMerge/>")
        rows = MARKED + tc("a", wide) + tc("b"), tc("c", wide) + tc("d", tall), last
        self.assertEqual(
            word(tbl(*rows, tc("note", wide))),
            "| a | a | b |\n|---|---|---|\n| c | c | d |\n|  | e | d |\n| note |",
        )

    def test_a_header_is_declared_or_plain_to_see(self):
        styles = style("Banded", inner='<tblStylePr type="firstRow"/>') + style("Grid")
        look = '<tblStyle val="{}"/><tblLook {}/>'.format
        figures, words, bold = ["a", "10"], ["a", "b"], [r("a", "<b/>"), r("10", "<b/>")]
        for first, table_look, header in [
            (MARKED + tc("a") + tc("10"), "", "| a | 10 |"),
            (figures, look("Banded", 'val="04A0"'), "| a | 10 |"),
            (figures, look("Grid", 'firstRow="1"'), ""),
            (words, look("Banded", 'firstRow="0"'), ""),
            (words, "", "| a | b |"),
            (bold, "", "| a | 10 |"),
            (["", "10"], "", "|  | 10 |"),
            (["a", "2024"], "", "| a | 2024 |"),
            (["Name:", "Ann"], "", ""),
            (["Name", ""], "", ""),
        ]:
            with self.subTest(first=first, look=table_look):
                part = read(tbl(first, ["c", "5"], look=table_look), styles=styles)
                self.assertEqual(headers(part), [header])

    def test_a_title_is_no_header_and_a_header_may_have_two_rows(self):
        wide, tall = '<gridSpan val="2"/>', '<vMerge val="restart"/>'
        rows = tc("Site", tall) + tc("Cost", wide), tc("", "<vMerge/>") + tc("Low") + tc("High")
        part = read(tbl(["Costs"], *rows, ["N", "1", "2"]))
        self.assertEqual(headers(part), ["| Site | Cost | Cost |\n| Site | Low | High |"])
        self.assertTrue(part.content.startswith("Costs\n\n"))

    def test_only_a_row_of_one_cell_holds_headings(self):
        self.assertFalse(read(tbl([h("a"), h("b")])).outline.headings)
        part = read(tbl(["a", "b"], [h("One")], ["c", "d"], [h("Two")], ["e", "f"]))
        self.assertEqual([heading.name for heading in part.outline.headings], ["One", "Two"])
        self.assertEqual(headers(part), ["", "| a | b |", "| a | b |"])

    def test_a_nested_table_is_a_value_only_under_a_declared_header(self):
        row = ["x", tbl(["c", "d"], ["1", "2"])]
        self.assertIn("| x | c, d; 1, 2 |", word(tbl(MARKED + tc("a") + tc("b"), row)))
        self.assertEqual(word(tbl(row)), "x\n\n| c | d |\n|---|---|\n| 1 | 2 |")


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
        return re.findall("(?m)^(?:#+ )?(.*?) ?@", word(body, numbering=numbering, styles=styles))

    def test_levels_forms_and_starts(self):
        levels = level(0, "%1.", "upperRoman", 4) + level(1, "(%2)", "lowerLetter")
        levels += level(2, "%1.%2.%3", more="<isLgl/>") + level(3, "o", "bullet")
        self.assertEqual(
            self.markers(levels, [0, 1, 1, 2, 3, 0, 1]),
            ["IV.", "(a)", "(b)", "4.2.1", "-", "V.", "(a)"],
        )

    def test_a_list_keeps_its_own_signs(self):
        for form, start, markers in [
            ("russianUpper", 9, "И К"),
            ("ordinal", 11, "11th 12th"),
            ("ordinal", 102, "102nd 103rd"),
            ("ordinalText", 20, "Twentieth Twenty-first"),
            ("cardinalText", 12, "Twelve Thirteen"),
            ("hebrew1", 14, "יד טו"),
            ("chineseCountingThousand", 10, "十 十一"),
            ("chineseCountingThousand", 109, "一百零九 一百一十"),
            ("japaneseCounting", 110, "百十 百十一"),
            ("decimalFullWidth", 9, "９ １０"),
            ("decimalEnclosedCircle", 20, "⑳ 21"),
            ('custom" format="α, β, γ, ...', 2, "β γ"),
            ("unheardOf", 1, "1 2"),
        ]:
            self.assertEqual(self.markers(level(0, "%1", form, start), [0, 0]), markers.split())

    def test_english_words_number_only_an_english_document(self):
        styles = '<docDefaults><rPrDefault><rPr><lang val="{}"/></rPr></rPrDefault></docDefaults>'
        for language, marker in ("en-GB", "First"), ("de-DE", "1"):
            found = self.markers(level(0, "%1", "ordinalText"), [0], "", styles.format(language))
            self.assertEqual(found, [marker])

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
        self.assertEqual(text, "1 a\n2 b")

    def test_a_bullet_that_is_a_box_keeps_its_tick(self):
        levels = level(0, "☒", "bullet") + level(1, "☐", "bullet")
        self.assertEqual(self.markers(levels, [0, 1]), ["☒", "☐"])

    def test_a_huge_start_is_written_in_digits(self):
        self.assertEqual(self.markers(level(0, "%1", "lowerLetter", 10**9), [0]), [str(10**9)])
