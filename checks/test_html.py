"""The HTML reader against html5lib, on real manual pages in the folder CONTEXTFILTER_MANUALS."""

import os
import re
import unittest
from pathlib import Path

import html5lib

from contextfilter import read_pages

MANUALS = os.environ.get("CONTEXTFILTER_MANUALS")
UNSEEN = {"head", "script", "style", "template", "svg", "rt", "rp"}
# Any other element ends a word, as a browser shows it. A superscript must not join its base.
INLINE = set(
    "a abbr acronym b big cite code dfn em font i kbd q samp small span strong sub tt u var".split()
)


def visible(element):
    name = element.tag.rpartition("}")[2] if isinstance(element.tag, str) else "comment"
    if name in UNSEEN or name == "comment":
        return ""
    text = (element.text or "") + "".join(visible(child) + (child.tail or "") for child in element)
    return text if name in INLINE else f" {text} "


def words(text):
    return re.findall(r"[^\W_]+", text)


@unittest.skipUnless(MANUALS, "CONTEXTFILTER_MANUALS is not set")
class Html(unittest.TestCase):
    def test_the_visible_words_are_html5libs_in_order(self):
        files = sorted(file for file in Path(MANUALS).rglob("*.html") if file.is_file())
        self.assertGreater(len(files), 50)
        for file in files[:: len(files) // 150 + 1]:
            markup, (page,) = file.read_text("utf-8"), read_pages(file)
            ours, theirs = words(page["raw_content"]), words(visible(html5lib.parse(markup)))
            with self.subTest(file.name):
                if "rowspan" in markup:  # We repeat such a cell in each of its rows.
                    remaining = iter(ours)
                    self.assertTrue(all(word in remaining for word in theirs))
                else:
                    self.assertEqual(" ".join(ours), " ".join(theirs))
