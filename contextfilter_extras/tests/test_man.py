# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Man pages, in the macros of man(7) and mdoc(7)."""

import itertools
import random
import re
import tempfile
import unittest
from pathlib import Path

from ..reading.man import macros as man
from ..reading.skipped import Refused
from .outlines import column, place, section, spans
from .support import cf


def page(lines):
    return man.read(".TH PUMP 8\n" + lines.replace("|", "\n"))


def mdoc(lines):
    return man.read(".Dt PUMP 8\n" + lines.replace("|", "\n"))


class Man(unittest.TestCase):
    def assert_texts(self, read, table):
        for source, text in table.items():
            with self.subTest(source):
                self.assertEqual(read(source).content, text)

    def test_what_is_a_man_page(self):
        def title(name, text):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, name).write_bytes(text.encode())
                return cf.read_pages(Path(folder, name))[0]["title"]

        for opening in '\ufeff.\\" a\r\n', "\\\n", '\\" a\n', "\n'\\\" t\n":
            self.assertEqual(title("b.man", opening + ".TH A 1\nc"), "A(1)", opening)
        self.assertEqual(title("b.1", "/* a slip */\n.Dd May\n.Dt A 1"), "A(1)")
        for name, text in ("b.txt", "Start so:\n.TH A 1"), ("b.1", ".THE END"), ("b", ".a { }"):
            self.assertEqual(title(name, text), "b", text)
        self.assertTrue(man.is_man_page(".so man1/a.1\n"))

    def test_registers(self):
        self.assert_texts(
            page,
            {
                r".nr a 1|.if \na x|.if !\n[a] y|.if r a z|.rr a|.if \na y|.if r a y": "x z",
                r".nr a 1+2*3|.nr a -2|\na|.nr b 20/(\na-2)|\nb|.nr c 1/0|\nc": "7 4 0",
                r".nr a 2|.if (\na>1)&(\nb=0) x|.if (\na<1):\nb y|.if \na>-1 z": "x z",
                r".nr s 0 1|.IP \n+s.|a|.IP \n+s.|b": "1. a\n\n2. b",
                r".nr a 9|" + r".nr a \na*\na|" * 99 + r".if \na x": "x",
                r"a\n(yr|.cp 0|.mc b": "a",
            },
        )

    def test_indents_that_never_end_lose_no_word(self):
        self.assertEqual(page(".TP|ab|cd|.RS|" * 99).content.count("cd"), 99)

    def test_title_date_and_line_ends(self):
        part = man.read('\ufeff.TH "A\\-B" 1 2031 "Kit 2"\r\n.SH "SEE ALSO"\r\nc\r\n')
        self.assertEqual((part.title, part.content), ("A-B(1)", "2031, Kit 2\n\n# SEE ALSO\n\nc"))

    def test_escapes_and_fonts(self):
        self.assert_texts(
            page,
            {
                r"\fB\-\-a\fP\s-1b\s0\f(CW\&c\f[R] \e \(lq5\ \(*mg\[rq]": "--abc \\ “5 μg”",
                r"\[u00E9]\(:u\N'65' a\[odd]b": "éüA a[odd]b",
                r"a \" no|.\" no|b\|c\c|.B d": "a bcd",
                r'.BR ls (1),|.I "a ""b"""|.B|c': 'ls(1), a "b" c',
                "a|.br|b||c| d": "a\nb\n\nc\nd",
                ".UR http://a|b|.UE ,|.Odd c d|.ne 5|.IX Item e": "b <http://a>, c d",
            },
        )

    def test_strings_macros_and_conditions(self):
        self.assert_texts(
            page,
            {
                r".ds Nm pump|\*(Nm \*[Nm]\*(Tm": "pump pump™",
                r".de Say|.B \\$2 \\$1|..|.Say a b": "b a",
                r".de All|\\$1|.shift|.if \\n(.$ .All \\$@|..|.All a b c": "a b c",
                r".ie t \{\|a|.\}|.el \{\|b|.\}|.if !'x'y' c|.if \n(.g d|.if \nF>0 e": "b c d",
                ".ig|a|..|b": "b",
            },
        )

    def test_options_are_terms(self):
        for source in [
            ".TP 4|.B \\-a|.TQ|.B \\-b|otter|.PP|eel",
            ".IP \\-a 4|.PD 0|.IP \\-b|x|.IP|otter|.PP|eel",
            ".PP|\\-a|.br|\\-b|.RS 4|x.|.RS|.IP \\(bu|otter|.RE|.RE|eel",
        ]:
            part = page(f".SH|A|.SS B|{source}")
            self.assertEqual(section(part, "otter"), ("A", "B", "-a, -b"), source)
            self.assertEqual(section(part, "eel"), ("A", "B"), source)

    def test_examples_tables_and_places(self):
        table = ".TS|tab(:);|lb lb|l l.|Kind:Food|otter:T{|.B fish|T}|\\^:crab|.TE"
        part = page(f".EX|a  b||# c|.EE|{table}|eel")
        self.assertEqual(spans(part, "blocks"), ["```\na  b\n\n# c\n```"])
        self.assertIn("| otter | fish |\n| otter | crab |", part.content)
        self.assertEqual(column(part, "crab"), "Food")
        self.assertEqual([place(part, word) for word in ("a", "crab", "eel")], [":3", ":15", ":17"])

    def test_mdoc(self):
        self.assert_texts(
            mdoc,
            {
                ".Sh NAME|.Nm pump|.Nd moves water|.Pp|.Nm": "# NAME\n\npump — moves water\n\npump",
                ".Op Fl o Ar file ,|.Xr ls 1 .|.Dq Li a Ns b": "[-o file], ls(1). “ab”",
                ".Sm off|.Oo Ar user @ Oc|.Ar host|.Sm on|a": "[user@]host a",
                ".Bl -tag -width Ds|.It Fl a Xo|.Ar b|.Xc|c|.El|d": "-a b\n: c\n\nd",
                ".Bl -enum|.It|a|.It|b|.El": "1. a\n\n2. b",
                ".Bl -column x y|.It a Ta b|.It c\td|.El": "| a | b |\n| c | d |",
                ".Bd -literal|a  b|.Ed|.Dl c": "```\na  b\n```\n\n```\nc\n```",
            },
        )

    def test_endless_expansion_is_refused(self):
        for source in ".de a|.a|..|.a", ".ds a xx|" + r".as a \*a|" * 60:
            self.assertRaises(Refused, page, source)

    def test_every_word_comes_out_under_its_own_heading_and_column(self):
        for seed in range(200):
            lines, sections, columns = random_page(random.Random(seed))
            part = man.read("\n".join(lines))
            with self.subTest(seed):
                self.assertEqual(re.findall(r"w\d+", part.content), list(sections))
                self.assertEqual({word: section(part, word) for word in sections}, sections)
                self.assertEqual({word: column(part, word) for word in columns}, columns)


def random_page(rng):
    lines, sections, columns, numbers = [".TH A 1"], {}, {}, itertools.count()
    forms = "{}", ".B {}", ".IR {} ,", r"\fI{}\fP", ".Odd {}", ".nf\n{}\n.fi", ".if n {}", ".sp\n{}"

    def word(path, is_name=False):
        new = f"w{next(numbers)}"
        sections[new] = (*path, new) if is_name else path
        return new

    def blocks(path, depth):
        for _ in range(rng.randint(1, 3)):
            inside = path
            if rng.random() < 0.5:
                inside = (*path, word(path, True))
            opening = rng.choice([".TP\n.B {}", ".IP {} 4"]) if inside != path else ".PP"
            lines.append(opening.format(inside[-1]))
            lines.extend(rng.choice(forms).format(word(inside)) for _ in range(2))
            lines.extend([rng.choice(['.\\" w0', ".if t w0", ".ig\nw0\n.."]), ".sp"])
            if rng.random() < 0.2:
                names, values = [word(inside), word(inside)], [word(inside), word(inside)]
                columns.update(zip(values, names))
                lines.extend([".TS", "l l.", "\t".join(names), "_", "\t".join(values), ".TE"])
            if depth < 2 and rng.random() < 0.3:
                lines.append(".RS"), blocks(inside, depth + 1), lines.append(".RE")

    for _ in range(3):
        top = word((), True)
        lines.append(f".SH {top}"), blocks((top,), 0)
        below = word((top,), True)
        lines.append(f".SS {below}"), blocks((top, below), 0)
    return lines, sections, columns
