"""Word files, workbooks and man pages against other programs, and bombs under a memory cap."""

import datetime
import gzip
import io
import random
import re
import shutil
import struct
import subprocess
import sys
import unittest
from pathlib import Path

import docx
import html5lib
import openpyxl
import xlsxwriter

from contextfilter_extras.reading.formats import unwrap
from contextfilter_extras.reading.man import macros as man
from contextfilter_extras.tests.test_word import package
from contextfilter_extras.tests.test_workbook import declared, xlsx

ROOT = Path(__file__).parents[1]
MOST = 250_000_000
WORDS = "otter Größe 潮汐 <b> &amp; a|b # 12 café".split()


def phrase(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, 4)))


def word(data):
    (part,) = unwrap(".docx", data, MOST)
    return part


def cells(lines):
    """Return the cells of some rows, one after another."""
    rows = [line[2:-2].split(" | ") for line in lines.strip().splitlines()]
    return [cell.replace("\\|", "|") for row in rows for cell in row]


def text(element):
    return " ".join("".join(element.itertext()).split())


def saved(document):
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


class PythonDocx(unittest.TestCase):
    def test_paragraphs_headings_and_title(self):
        rng, document = random.Random(0), docx.Document()
        document.core_properties.title = "Tides"
        for _ in range(200):
            document.add_paragraph(phrase(rng), rng.choice(["Normal", "Heading 1", "Heading 3"]))
        data = saved(document)
        part, theirs = word(data), docx.Document(io.BytesIO(data)).paragraphs
        headings = [(p.style.name, p.text) for p in theirs if p.style.name != "Normal"]
        self.assertEqual([(f"Heading {h.level}", h.name) for h in part.outline.headings], headings)
        marks = {"Normal": "", "Heading 1": "# ", "Heading 3": "### "}
        ours = [block.removeprefix("\\") for block in part.content.split("\n\n")]
        self.assertEqual(ours, [marks[p.style.name] + p.text for p in theirs])
        self.assertEqual(part.title, "Tides")

    def test_lists_through_styles(self):
        document = docx.Document()
        for style in "List Number", "List Bullet", "List Number":
            document.add_paragraph("x", style)
        self.assertEqual(word(saved(document)).content, "1. x\n- x\n2. x")

    def test_page_headers_and_comments(self):
        document = docx.Document()
        document.sections[0].header.paragraphs[0].text = "Superseded"
        document.add_comment(document.add_paragraph("20 days").runs, "Now 25", "Ann")
        self.assertEqual(
            word(saved(document)).content,
            "[Page header: Superseded]\n\n20 days\n\n[Comment by Ann: Now 25]",
        )

    def test_merged_cells(self):
        rng, document = random.Random(0), docx.Document()
        for _ in range(20):
            table = document.add_table(4, 6)
            for left in 0, 3:
                a, b = (table.cell(rng.randrange(4), left + rng.randrange(3)) for _ in "ab")
                a.merge(b)
            for row in table.rows:
                for cell in row.cells:
                    cell.text = phrase(rng)
        data = saved(document)
        tables = docx.Document(io.BytesIO(data)).tables
        theirs = [[cell.text for row in table.rows for cell in row.cells] for table in tables]
        part = word(data)
        ours = [cells(t.header) + cells(part.content[t.start : t.end]) for t in part.outline.tables]
        self.assertEqual(ours, theirs)


def pandoc(data, *options):
    return subprocess.run(["pandoc", *options], input=data, capture_output=True, check=True).stdout


@unittest.skipUnless(shutil.which("pandoc"), "pandoc is not on the PATH")
class Pandoc(unittest.TestCase):
    def test_our_own_docs_read_as_pandoc_reads_them(self):
        source = b"\n\n".join(page.read_bytes() for page in sorted(ROOT.glob("docs/*.md")))
        data = pandoc(re.sub(rb"!\[.*", b"", source), "-f", "gfm", "-t", "docx", "-o", "-")
        markup = pandoc(data, "-f", "docx", "-t", "html", "--no-highlight").decode()
        ours, theirs = word(data), html5lib.parse(markup, namespaceHTMLElements=False)
        headings = [(x.tag, text(x)) for x in theirs.iter() if re.fullmatch(r"h\d", x.tag)]
        self.assertEqual([(f"h{h.level}", h.name) for h in ours.outline.headings], headings)
        names = [name for table in ours.outline.tables for name in cells(table.header)]
        self.assertEqual(
            list(filter(None, names)), list(filter(None, map(text, theirs.iter("th"))))
        )
        # HTML leaves the numbers of items to the browser.
        self.assertEqual(*(re.sub(r"[\W\d]", "", x) for x in (ours.content, text(theirs))))

    def test_numbers_notes_and_tracked_changes(self):
        source = "3. a\n    i. b\n    ii. c\n4. d\n\ne[^n] [f]{.deletion}[g]{.insertion}\n\n"
        source += "(a) h\n\n[^n]: note"
        ours = word(pandoc(source.encode(), "-t", "docx", "-o", "-")).content
        self.assertEqual(ours, "3. a\ni. b\nii. c\n4. d\n\ne[^1] g\n\n[^1]: note\n\n(a) h")


class XlsxWriter(unittest.TestCase):
    # A format, a value for it, and how Python writes what openpyxl reads.
    COLUMNS = [
        ("General", phrase, str),
        ("General", lambda rng: rng.randrange(999) / 10 + 0.2, "{:.10g}".format),
        ("General", lambda rng: rng.random() < 0.5, lambda x: str(x).upper()),
        ("0.0%", lambda rng: rng.uniform(0.01, 2), "{:.1%}".format),
        ("#,##0.00", lambda rng: rng.uniform(-1e6, 1e6), "{:,.2f}".format),
        (14, lambda rng: rng.randrange(61, 60_000), "{:%Y-%m-%d}".format),
        ("ddd dd mmm yyyy", lambda rng: rng.randrange(61, 60_000), "{:%a %d %b %Y}".format),
        ("hh:mm:ss AM/PM", lambda rng: rng.randrange(86_400) / 86_400, "{:%I:%M:%S %p}".format),
    ]

    def test_every_value_is_under_its_column(self):
        for options in {}, {"date_1904": True}, {"constant_memory": True}:
            rng, buffer = random.Random(0), io.BytesIO()
            with xlsxwriter.Workbook(buffer, options) as book:
                sheet = book.add_worksheet()
                styles = [book.add_format({"num_format": code}) for code, _, _ in self.COLUMNS]
                sheet.write_row(0, 2, "abcdefgh")
                for y in range(1, 200):
                    for x in sorted(rng.sample(range(8), 6)):
                        sheet.write(y, x + 2, self.COLUMNS[x][1](rng), styles[x])
            rows = openpyxl.load_workbook(buffer).active.iter_rows(2, min_col=3, values_only=True)
            theirs = [
                ["" if x is None else column[2](x) for x, column in zip(row, self.COLUMNS)]
                for row in rows
            ]
            lines = unwrap(".xlsx", buffer.getvalue(), MOST)[0].content.splitlines()[4:]
            ours = [line[2:-2].replace("\\|", "|").split(" | ") for line in lines]
            self.assertEqual(ours, theirs)

    def test_titles_formulas_and_stacked_tables(self):
        buffer = io.BytesIO()
        with xlsxwriter.Workbook(buffer) as book:
            book.set_properties({"title": "Upkeep"})
            sheet, bold = book.add_worksheet("Fees & dates"), book.add_format({"bold": True})
            sheet.merge_range("A1:C1", "Fees", bold)
            sheet.write_row("A3", ["Item", "Due", "Fee"], bold)
            sheet.write_rich_string("A4", "Goods ", bold, "lift")
            sheet.write("B4", datetime.date(2031, 4, 17), book.add_format({"num_format": 15}))
            sheet.write_formula("C4", "=2*3", None, 6)
            sheet.write_formula("C5", "=SUM(C4)")
            sheet.write_row("A7", ["Room", "Use"], bold)
            sheet.write_row("A8", ["Attic", "store"])
            book.add_worksheet("Empty")
        (part,) = unwrap(".xlsx", buffer.getvalue(), MOST)
        self.assertEqual(part.title, "Upkeep")
        self.assertEqual(
            part.content,
            "# Fees & dates\n\nFees\n\n| Item | Due | Fee |\n|---|---|---|\n"
            "| Goods lift | 17-Apr-31 | 6 |\n|  |  | =SUM(C4) |\n\n"
            "| Room | Use |\n|---|---|\n| Attic | store |",
        )

    def test_a_declared_table_a_comment_and_drawings(self):
        buffer = io.BytesIO()
        with xlsxwriter.Workbook(buffer) as book:
            sheet = book.add_worksheet("Loads")
            sheet.write("B1", "rough")
            columns = [{"header": "Van"}, {"header": "10"}]
            sheet.add_table("A2:B3", {"columns": columns, "data": [["Blue", 7]]})
            sheet.write_comment("B3", "Weighed twice", {"author": "Ann"})
            sheet.insert_textbox("D5", "Ask first")
            sheet.set_footer("&LInternal&R&P")
            chart = book.add_chart({"type": "bar"})
            chart.add_series({"values": "=Loads!B3:B3", "name": "Tons"})
            chart.set_title({"name": "By van"})
            book.add_chartsheet("Plot").set_chart(chart)
        (part,) = unwrap(".xlsx", buffer.getvalue(), MOST)
        self.assertEqual(
            part.content,
            "# Loads\n\n[Page footer: Internal #]\n\nrough\n\n| Van | 10 |\n|---|---|\n"
            "| Blue | 7 [Comment on B3 by Ann: Weighed twice] |\n\nAsk first\n\n"
            "# Plot\n\n[Chart: By van; Tons]",
        )


@unittest.skipUnless(shutil.which("groff"), "groff is not on the PATH")
class Groff(unittest.TestCase):
    def test_registers_and_conditions(self):
        rng, lines = random.Random(0), [".TH A 1", ".SH B"]

        def expression(depth):
            if not depth:
                return rng.choice(["1", "2", "7", "(-3)", "\\n(un"])
            if rng.random() < 0.2:
                return f"{expression(depth - 1)}{rng.choice('/%')}3"
            sign = rng.choice("+ - * < <= > >= = == & :".split())
            return f"{expression(depth - 1)}{sign}({expression(depth - 1)})"

        for _ in range(500):
            lines += [f".nr a {expression(3)}", f".ie {expression(2)} yes\\na", ".el no\\na"]
        source = "\n".join(lines) + "\n"
        theirs = subprocess.check_output(["groff", "-man", "-Tascii"], input=source, text=True)
        theirs = re.sub(r"-\n *", "-", theirs)
        values = [re.findall(r"(?:yes|no)-?\d+", x) for x in (man.read(source).content, theirs)]
        self.assertEqual(len(values[0]), 500)
        self.assertEqual(*values)


def bombs():
    def body(xml):
        return package(f"<document><body>{xml}</body></document>")

    yield "a swelling gzip", ".gz", gzip.compress(bytes(10**7)) * 1000
    swollen = body(" " * 101_000_000)
    yield "a swelling zip", ".docx", swollen
    size = struct.pack("<I", 101_000_000 + len("<document><body></body></document>"))
    yield "a false size", ".docx", swollen.replace(size, struct.pack("<I", 1000))
    yield "deep nesting", ".docx", body("<p>" * 10**6)
    yield "many tags", ".docx", body("<p/>" * 7_000_000)
    yield "a long tag", ".docx", body("<p " + 'a="" ' * 4_000_000 + "/>")
    strings = f"<sst><si><t>{'x' * 30_000}</t></si></sst>"
    rows = ["<row>" + '<c t="s"><v>0</v></c>' * 1000 + "</row>"] * 1000
    yield "a repeated string", ".xlsx", xlsx(rows, sharedStrings=strings)
    rows = [list("x" * 5000), *[["x"]] * 5000]
    yield "a huge merge", ".xlsx", xlsx(rows, ["A1:XFD1048576"])
    row = '<tr><tc><tcPr><gridSpan val="1000"/></tcPr><p><t>x</t></p></tc></tr>'
    yield "wide spans", ".docx", body(f"<tbl>{row * 100_000}</tbl>")
    tables = declared(*['ref="A1:XFD5000"'] * 100)
    yield "huge tables", ".xlsx", xlsx([["x"]] * 5000, **tables)
    yield "a long name", ".xlsx", xlsx([[1, 2]] * 5000, sheet=f'name="{"x" * 10**6}"')
    yield "many lines", ".eml", b"a: b\n" * 5_000_000


@unittest.skipUnless(sys.platform == "linux", "needs a limit on address space")
class Bombs(unittest.TestCase):
    def test_each_is_refused_before_memory_runs_out(self):
        code = """import resource, sys, contextfilter_extras.reading.formats as formats
resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
try:
    formats.unwrap(sys.argv[1], sys.stdin.buffer.read(), 50_000_000)
except ValueError as error:
    print("exhausted" if isinstance(error.__context__, MemoryError) else "refused")"""
        for name, suffix, data in bombs():
            with self.subTest(name):
                command = [sys.executable, "-c", code, suffix]
                printed = subprocess.check_output(command, input=data, cwd=ROOT, timeout=120)
                self.assertEqual(printed, b"refused\n")
