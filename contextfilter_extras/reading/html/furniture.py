# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Take out of a page's tree what is hidden, and what a site puts around its articles.

In doubt, it stays. Markup that is left open, or hidden until a script runs, costs some noise but
not the article.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...guessing.headings import BOXES
from .tree import BREAKS, CELLS, HEADINGS, Node

# By tag, role, class or id: what is furniture anywhere, and what is so only outside the article.
_NAVIGATION = {*"nav navigation navheader navfooter navbar breadcrumb breadcrumbs".split()}
_AROUND = {*"header footer banner contentinfo".split()}
_BESIDE = {*"aside complementary sidebar search nav menu menubar dialog".split()}
_OUTER = _NAVIGATION | _AROUND | _BESIDE
_ANY_NAME = re.compile("|".join(sorted(_OUTER)))
_OWNS_ITS_PARTS = {*"article section blockquote figure details".split()}
_OUT_OF_SIGHT = re.compile(r"(?i)(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)")
_MANUALS_OWN = re.compile(  # boxes and footnotes, and what a click unfolds
    rf"""
    (?<!tool) (?:{"|".join(sorted(BOXES))}) s?\b | callout
    | \btab(?!le) | collaps | accordion | answer | faq | spoiler
    """,
    re.VERBOSE | re.IGNORECASE,
)


def remove_furniture(root: Node, is_site: bool) -> None:
    """Outside a site, as in a mail, only what is hidden goes."""
    _show_formulas(root)
    found = list(_Page(root, is_site).furniture(root, False, frozenset()))
    if is_site and sum(node.size for _, node in found) == root.size:
        return  # The page has nothing else.
    gone = {node for _, node in found}
    for parent in {parent for parent, _ in found}:
        parent.children = [child for child in parent.children if child not in gone]


def _show_formulas(parent: Node) -> None:
    """Read a formula's MathML, and not what is drawn in its place.

    MediaWiki hides it and shows a picture. KaTeX and MathJax hide their copy from screen readers.
    """
    elements = parent.elements()
    copies = [node for node in elements if node.attrs.get("aria-hidden") == "true"]
    is_wrapper = "math" in parent.holds and parent.tag not in BREAKS and parent.tag not in CELLS
    if is_wrapper and len(copies) == 1 and "math" not in {copies[0].tag, *copies[0].holds}:
        parent.children.remove(copies[0])
    for node, following in zip(elements, [*elements[1:], parent]):
        if node.tag == "math" or "math" in node.holds:
            if following.tag == "img" and "break" not in node.holds and _is_hidden(node):
                node.attrs, following.attrs = {}, {}
            _show_formulas(node)


class _Page:
    def __init__(self, root: Node, is_site: bool) -> None:
        self.size, self.is_site = root.size, is_site
        articles, titles = list(root.find("article")), list(root.find("h1"))
        self.has_one_title = len(titles) == 1
        # An <article> with the page's title in it is the page's own. Another may be a teaser.
        in_article = any(titles[0] in node.find("h1") for node in articles if titles)
        self.is_marked = in_article or "main" in root.holds
        self.has_article = self.is_marked or any(2 * node.size > root.size for node in articles)
        self.owning = _OWNS_ITS_PARTS if in_article else _OWNS_ITS_PARTS | {"main"}
        self.outer = _AROUND | (_BESIDE if self.has_article else set())

    def furniture(
        self, parent: Node, is_owned: bool, unclosed: frozenset[str]
    ) -> Iterator[tuple[Node, Node]]:
        """Yield each piece with its parent. `unclosed` has the tags above that never end."""
        for node in parent.elements():
            if node.tag in HEADINGS and not self.has_article:
                self.outer.discard("header")  # From here on, a header is not the site's.
            is_unwanted = _is_hidden(node) or self.is_around(node, parent, is_owned)
            if is_unwanted and not self.is_in_doubt(node, unclosed):
                yield parent, node
            elif node.children:
                owns = is_owned or not self.owning.isdisjoint([node.tag, node.attrs.get("role")])
                still_open = unclosed if node.is_closed else unclosed | {node.tag}
                yield from self.furniture(node, owns, still_open)

    def is_around(self, node: Node, parent: Node, is_owned: bool) -> bool:
        attrs = node.attrs
        role, given = attrs.get("role", ""), f"{attrs.get('class', '')} {attrs.get('id', '')}"
        if not (self.is_site and _ANY_NAME.search(f"{node.tag} {role} {given.lower()}")):
            return False
        classes = [] if node.tag in self.owning else attrs.get("class", "").split()
        if _NAVIGATION & {node.tag, role, *classes}:
            return True
        kinds = {node.tag, role, *self.names(given)} & self.outer
        return bool(kinds) and not is_owned and not self.is_part_of_a_card(node, parent, kinds)

    def names(self, given: str) -> set[str]:
        """A name may be that of a wrapper around everything, so only a marked article is safe."""
        if self.is_marked:  # A "banner" by name is often a warning.
            return set(re.findall("[a-z]+", given.lower())) - {"banner"}
        return {"footer"}.intersection(given.split())

    def is_part_of_a_card(self, node: Node, parent: Node, kinds: set[str]) -> bool:
        """Say whether a header or footer belongs to something less than the page."""
        if kinds == {"header"} and not self.has_article and node.holds & (HEADINGS - {"h1"}):
            return True
        is_page = parent.tag in ("", "html", "body") or parent.holds & {"h1", "main", "article"}
        has_text = parent.size > node.size and (parent.holds & HEADINGS or not self.is_marked)
        return kinds <= {"header", "footer"} and bool(has_text) and not is_page

    def is_in_doubt(self, node: Node, unclosed: frozenset[str]) -> bool:
        if node.tag in ("html", "body", "dd") or not node.is_closed or self.has_the_article(node):
            return True
        # Its end tag may be the one that an element above it lacks.
        if node.tag in unclosed and (2 * node.size > self.size or node.holds & {"p", *HEADINGS}):
            return True
        names = " ".join(node.attrs.get(name, "") for name in ("role", "class", "id"))
        return node.tag != "nav" and bool(_MANUALS_OWN.search(names))

    def has_the_article(self, node: Node) -> bool:
        if "main" in (node.tag, node.attrs.get("role")) or "main" in node.holds:
            return True
        has_title = node.tag == "h1" or "h1" in node.holds
        in_article = node.tag == "article" or "article" in node.holds
        return has_title and (self.has_one_title or in_article)


def _is_hidden(node: Node) -> bool:
    if node.attrs.get("hidden", "until-found") != "until-found":
        return True
    style = node.attrs.get("style")
    if not style or (node.tag in CELLS and "visibility" in style):  # That cell keeps its column.
        return False
    return bool(_OUT_OF_SIGHT.search(style))
