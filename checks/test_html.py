"""The HTML reader against html5lib's tree, on generated pages and on real manuals.

CONTEXTFILTER_MANUALS names a folder that has the manuals.
"""

import os
import random
import re
import unittest
from pathlib import Path

import html5lib

from contextfilter import read_html, read_pages

MANUALS = os.environ.get("CONTEXTFILTER_MANUALS")
UNSEEN = {"head", "script", "style", "template", "svg", "rt", "rp"}
# Any other element ends a word, as a browser shows it. A superscript must not join its base.
INLINE = set(
    "a abbr acronym b big cite code dfn em font i kbd q samp small span strong sub tt u var".split()
)
ROMAN = "i ii iii iv v vi vii viii ix x".split()


def parse(markup):
    return html5lib.parse(markup, namespaceHTMLElements=False)


def is_furniture(element):
    """Know the furniture that Sphinx, DocBook and AsciiDoc write."""
    return (
        element.tag == "nav"
        or element.get("role") in ("navigation", "contentinfo")
        or element.get("class") in ("navheader", "navfooter")
        or "footer" in (element.get("id"), element.get("class"))
        or "display: none" in element.get("style", "")
    )


def mark(item, parent):
    """Return what a browser puts before a list's next item, as far as the markup tells."""
    if parent is None or parent.tag != "ol":
        return ""
    number, kind = int(item.get("value", parent.get("start", 1))), parent.get("type", "1")
    parent.set("start", str(number + 1))
    if kind == "1":
        return str(number)
    letters = ROMAN[number - 1] if kind in "iI" else chr(ord("a") + number - 1)
    return letters.upper() if kind.isupper() else letters


def visible(element, in_list=None):
    name = element.tag.rpartition("}")[2] if isinstance(element.tag, str) else "comment"
    if name in UNSEEN or name == "comment" or is_furniture(element):
        return ""
    if name == "img":
        return f" {element.get('alt', '')} "
    if name == "input" and element.get("type") == "submit":
        return f" {element.get('value', '')} "
    if name == "figure":  # A picture's alt text is not given twice.
        caption = "".join(visible(child) for child in element.iter("figcaption"))
        for picture in element.iter("img"):
            if words(picture.get("alt", "")) == words(caption):
                picture.set("alt", "")
    in_list = element if name in ("ol", "ul") else in_list
    text = (f"{mark(element, in_list)} " if name == "li" else "") + (element.text or "")
    text += "".join(visible(child, in_list) + (child.tail or "") for child in element)
    return text if name in INLINE else f" {text} "


def words(text):
    return re.findall(r"[^\W_]+", text.replace("<br>", " "))  # our line end within a cell


def without_repeats(found):
    return list(dict.fromkeys(found))


def random_list(rng, depth=0):
    tag = rng.choice(["ul", "ol", "ol start=3", "ol type=a", "ol type=I start=2"])
    items = [
        f"<li{rng.choice(['', '', '', ' value=4'])}>{rng.choice(['', '<p>'])}w{rng.random()}"
        + (random_list(rng, depth + 1) if depth < 2 and rng.random() < 0.3 else "")
        + rng.choice(["", "</li>"])
        for _ in range(rng.randint(1, 4))
    ]
    return f"<{tag}>{''.join(items)}</{tag[:2]}>"


def random_table(rng, width, height):
    """Tile a grid with cells. Rows keep two cells of their own, since a lone one is a title."""
    taken, rows = set(), []
    for y in range(height):
        cells = [f"<td>r{y}<td>s{y}"]
        for x in range(width):
            if (y, x) not in taken:
                free = next((n for n in range(x, width) if (y, n) in taken), width) - x
                across, down = rng.randint(1, free), rng.randint(1, min(3, height - y))
                taken |= {(y + j, x + i) for j in range(down) for i in range(across)}
                cells.append(f"<td colspan={across} rowspan={down}>c{y}x{x}")
        rows.append("<tr>" + "".join(cells))
    return f"<table>{''.join(rows)}</table>"


def grid(table):
    """Lay a table out as a browser would, with a merged cell in each of its places."""
    places = {}
    for y, row in enumerate(table.iter("tr")):
        x = 0
        for cell in row:
            while (y, x) in places:
                x += 1
            for down in range(int(cell.get("rowspan", 1))):
                for across in range(int(cell.get("colspan", 1))):
                    places[y + down, x + across] = cell.text
    return [places[place] for place in sorted(places)]


class Html(unittest.TestCase):
    def test_lists_keep_their_numbers(self):
        rng = random.Random(1)
        for _ in range(200):
            markup = f"<nav>{random_list(rng)}</nav>{random_list(rng)}<p>and{random_list(rng)}"
            ours = read_html(markup)["raw_content"]
            self.assertEqual(words(ours), words(visible(parse(markup))), markup)

    def test_a_span_repeats_in_each_of_its_places(self):
        rng = random.Random(2)
        for _ in range(200):
            width, height = rng.randint(1, 5), rng.randint(1, 6)
            markup = random_table(rng, width, height)
            rows = list(map(words, read_html(markup)["raw_content"].split("\n")))
            self.assertEqual(list(map(len, rows)), [width + 2] * height, markup)
            self.assertEqual(sum(rows, []), grid(parse(markup)), markup)

    @unittest.skipUnless(MANUALS, "CONTEXTFILTER_MANUALS is not set")
    def test_real_pages_give_the_visible_words_in_order_less_the_furniture(self):
        files = sorted(file for file in Path(MANUALS).rglob("*.html") if file.is_file())
        self.assertGreater(len(files), 50)
        furnished = 0
        for file in files[:: len(files) // 100 + 1]:
            markup, (page,) = file.read_text("utf-8"), read_pages(file)
            tree = parse(markup)
            ours, theirs = words(page["raw_content"]), words(visible(tree))
            furnished += any(map(is_furniture, tree.iter()))
            with self.subTest(file.name):
                if re.search(r'(row|col)span="?(?!1\b)', markup):
                    remaining = iter(ours)
                    self.assertTrue(all(word in remaining for word in theirs))
                    ours, theirs = without_repeats(ours), without_repeats(theirs)
                self.assertEqual(ours, theirs)
        self.assertGreater(furnished, 5)
