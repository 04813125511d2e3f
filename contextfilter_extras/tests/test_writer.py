# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The writer's text, and the outline that goes with it."""

import unittest

from ..reading.writer import Writer
from .outlines import header, place, section, spans


class Writing(unittest.TestCase):
    def test_each_kind_of_block_is_stated(self):
        writer = Writer()
        writer.heading(1, " Fees\n"), writer.heading(2, " "), writer.paragraph("# no")
        writer.paragraph("Home", is_item=True, is_menu=True), writer.code("\n```\n")
        writer.table([["a", "b"]], [["c|", "d"], ["e", "f"]], ["#2", ""])
        part = writer.finish()
        table = "| a | b |\n|---|---|\n| c\\| | d |\n| e | f |"
        self.assertEqual(part.content, f"# Fees\n\n\\# no\nHome\n\n````\n```\n````\n\n{table}")
        self.assertEqual(spans(part, "menus") + spans(part, "blocks"), ["Home", "````\n```\n````"])
        self.assertEqual((header(part, "f"), place(part, "f")), ("| a | b |", "#2"))

    def test_a_term_has_all_its_definitions_and_no_more(self):
        writer = Writer()
        writer.heading(1, "Top"), writer.terms(["-a", "-b"])
        writer.open_definition(), writer.heading(1, "Inner"), writer.paragraph("one")
        writer.close(), writer.open_definition(), writer.table([["h"], ["i"]], [["two"]])
        writer.close(), writer.paragraph("three")
        part = writer.finish()
        self.assertEqual(section(part, "one"), ("Top", "-a, -b", "Inner"))
        self.assertEqual(section(part, "two"), ("Top", "-a, -b"))
        self.assertEqual(section(part, "three"), ("Top",))
        self.assertIn(header(part, "two") + "\n  |---|", part.content)

    def test_a_quotation_marks_each_line_and_keeps_its_headings_to_itself(self):
        writer = Writer()
        writer.heading(2, "Ours"), writer.open_aside("> "), writer.heading(1, "Theirs")
        writer.open_aside("> "), writer.paragraph("a\n\nb"), writer.close(), writer.close()
        writer.paragraph("c")
        part = writer.finish()
        self.assertEqual(part.content, "## Ours\n\n> # Theirs\n\n> > a\n> >\n> > b\n\nc")
        self.assertEqual((section(part, "b"), section(part, "c")), (("Ours", "Theirs"), ("Ours",)))
