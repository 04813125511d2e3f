# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Each word of a generated file comes out once, under its heading and column, or is left out."""

import itertools
import random
import re
import unittest

from . import test_word, test_workbook
from .test_word import MARKED, field, h, mark, p, place_of, r, tbl, tc

WORD = re.compile(r"w\d+x")


def found(part):
    """Return each word's heading, and its column's name if it is in a row, by the outline alone."""
    places = {}
    for word in WORD.finditer(part.content):
        at, column = word.start(), None
        above = [heading.name for heading in part.outline.headings if heading.start <= at]
        for table in part.outline.tables:
            if table.start <= at < table.end:
                before = part.content[part.content.rindex("\n", 0, at) : at]
                column = table.header.split("|")[before.count("|")].strip()
        places.setdefault(word[0], []).append((above[-1] if above else None, column))
    return places


class Maker:
    """Makes words, and notes where each should come out."""

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), itertools.count()
        self.wanted, self.links, self.heading = {}, {}, None

    def unseen(self):
        return f"w{next(self.numbers)}x"

    def word(self, column=None):
        word = self.unseen()
        self.wanted[word] = [(self.heading, column)]
        return word

    def title(self):
        self.heading = self.unseen()
        self.wanted[self.heading] = [(self.heading, None)]
        return self.heading


class WordMaker(Maker):
    def __init__(self, seed):
        super().__init__(seed)
        self.parts = {"header": p(self.word()), "footnotes": "", "comments": ""}

    def shown(self, column):
        word, kind = self.word(column), self.rng.choice(["footnote", "comment"])
        box = f"<drawing><txbxContent>{h(word)}</txbxContent></drawing>"
        forms = [
            r(word[:2]) + r(word[2:], "<b/>"),
            r(word, "<strike/>"),
            f"<ins><smartTag><unheardOf>{r(word)}</unheardOf></smartTag></ins>",
            field(self.unseen(), word),
            f"<oMath><f><num>{r(word)}</num></f></oMath>",
            f'<r><drawing><docPr descr="{word}"/></drawing></r>',
            f"<r><AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent></r>",
            f'<r><{kind}Reference id="{word}"/></r>',
        ]
        self.parts[kind + "s"] += f'<{kind} id="{word}">{p(word)}</{kind}>'
        return self.rng.choice(forms)

    def left_out(self):
        word = self.unseen()
        forms = [f"<del>{r(word)}</del>", f"<moveFrom>{r(word)}</moveFrom>", r(word, "<vanish/>")]
        return self.rng.choice([*forms, field(word), ""])

    def paragraph(self, column=None):
        count = self.rng.randint(1, 3)
        return p("".join(self.shown(column) + self.left_out() + r(" ") for _ in range(count)))

    def table(self):
        names = [self.word() for _ in range(self.rng.randint(2, 4))]
        rows = [self.rng.choice([MARKED, ""]) + "".join(map(tc, names))]
        for _ in range(self.rng.randint(1, 4)):
            skipped = self.rng.randrange(len(names) - 1)
            cells = [
                tc(self.paragraph(x) if self.rng.random() < 0.8 else "") for x in names[skipped:-1]
            ]
            before = f'<trPr><gridBefore val="{skipped}"/></trPr>'
            rows.append(before + "".join(cells) + tc(self.word(names[-1])))
        return tbl(*rows)

    def section(self):
        name, has_bookmark = self.title(), self.rng.random() < 0.5
        self.links[name] = f"#at_{name}" * has_bookmark
        body = h(mark(f"at_{name}") * has_bookmark + r(name), self.rng.randint(1, 9))
        return body + "".join(self.rng.choice([self.paragraph, self.table])() for _ in range(3))


class SheetMaker(Maker):
    def __init__(self, seed):
        super().__init__(seed)
        self.title()
        self.rows, self.declared, self.comments, self.strings = [], [], "", []

    def cell(self, column, letter):
        word, number = self.word(column), len(self.rows) + 1
        self.links[word] = f"#{self.heading}!A{number}"
        if self.rng.random() < 0.2:
            text = f"<text><t>{self.word(column)}</t></text>"
            self.comments += f'<comment ref="{letter}{number}">{text}</comment>'
        reading = f"<rPh><t>{self.unseen()}</t></rPh>"
        self.strings.append(f"<si><r><t>{word[:2]}</t></r><r><t>{word[2:]}</t></r>{reading}</si>")
        shared = f'<c t="s"><v>{len(self.strings) - 1}</v></c>'
        return self.rng.choice(
            [word, shared, f'<c t="str"><f>{self.unseen()}</f><v>{word}</v></c>']
        )

    def table(self):
        left, width = self.rng.randrange(3), self.rng.randint(2, 4)
        letters = "ABCDEFGH"[left : left + width + 1]
        self.rows += [[]] * self.rng.randint(1, 2)
        if self.rng.random() < 0.5:
            self.rows.append([""] * left + [self.word()])
        names = [self.word() for _ in range(width)]
        self.rows.append([""] * left + names + ["Count"])
        top = len(self.rows)
        for _ in range(self.rng.randint(1, 5)):
            cells = [
                self.cell(*x) if self.rng.random() < 0.8 else ""
                for x in zip(names[1:], letters[1:])
            ]
            self.rows.append([""] * left + [self.cell(names[0], letters[0]), *cells, 7])
        if self.rng.random() < 0.5:
            self.declared.append(f'ref="{letters[0]}{top}:{letters[-1]}{len(self.rows)}"')


class EveryWord(unittest.TestCase):
    def check(self, maker, part):
        self.assertEqual(found(part), maker.wanted)
        self.assertEqual({word: place_of(part, word) for word in maker.links}, maker.links)

    def test_word(self):
        for seed in range(60):
            maker = WordMaker(seed)
            body = maker.paragraph() + "".join(maker.section() for _ in range(4))
            body += '<sectPr><headerReference id="header"/></sectPr>'
            with self.subTest(seed):
                self.check(maker, test_word.read(body, **maker.parts))

    def test_workbook(self):
        for seed in range(200):
            maker = SheetMaker(seed)
            for _ in range(3):
                maker.table()
            part = test_workbook.read(
                maker.rows,
                sheet=f'name="{maker.heading}"',
                sharedStrings=f"<sst>{''.join(maker.strings)}</sst>",
                comments=f"<comments><commentList>{maker.comments}</commentList></comments>",
                **test_workbook.declared(*maker.declared),
            )
            with self.subTest(seed):
                self.check(maker, part)
