# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a site puts around its articles: menus, headers, footers and sidebars."""

from __future__ import annotations

import re
from collections import Counter

from .html_element import BOXES, HEADINGS, Element

# By tag, role, class or id: what is furniture anywhere, and what is so only outside the article.
_NAVIGATION = {*"nav navigation navheader navfooter navbar breadcrumb breadcrumbs".split()}
_AROUND = {*"header footer banner contentinfo".split()}
_BESIDE = {*"aside complementary sidebar search nav menu menubar dialog".split()}
_MAIN = re.compile(r"""(?i)<main\b|role=["']?main""")
_OWNS_ITS_PARTS = {*"article section blockquote figure details".split()}
_OUT_OF_SIGHT = re.compile(r"(?i)(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)")
_MANUALS_OWN = re.compile(  # boxes and footnotes, and what a click unfolds
    rf"""
    (?<!tool) (?:{"|".join(BOXES)}) s?\b | callout
    | \btab(?!le) | collaps | accordion | answer | faq | spoiler
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ENDED_BY_THE_NEXT = "p", "li", "dt", "dd"


def is_hidden(attrs: dict[str, str]) -> bool:
    by_attribute = attrs.get("hidden", "until-found") != "until-found"
    return by_attribute or bool(_OUT_OF_SIGHT.search(attrs.get("style", "")))


class Furniture:
    """Takes a site's menus, header, footer, sidebars and hidden elements back out of the text.

    Invariant: text goes only at the end tag of the element that holds it, and never if that holds
    <main>, an article's <h1> or the page's only one. So markup that is left open, or hidden until
    a script runs, costs some noise but not the article.
    """

    def __init__(self, markup: str) -> None:
        lower = markup.lower()
        before_title, title, _ = lower.partition("<h1")
        # An <article> with the page's title in it is the page's own. Another may be a teaser.
        in_article = title and before_title.rfind("<article") > before_title.rfind("</article")
        self.is_marked = in_article or _MAIN.search(markup)
        self.has_article = self.is_marked or "<article" in lower
        self.has_one_title = lower.count("<h1") == 1
        self.owning = _OWNS_ITS_PARTS if in_article else _OWNS_ITS_PARTS | {"main"}
        self.outer = _AROUND | (_BESIDE if self.has_article else set())
        self.depth: Counter[str] = Counter()  # An open element goes by its tag and its depth in it.
        self.open: dict[tuple[str, int], tuple[list[str], int]] = {}  # where each one's text starts
        self.owners: set[tuple[str, int]] = set()  # Inside these, a header is their own.
        self.taken = Element("")  # for a page that has nothing else

    def start(self, tag: str, attrs: dict[str, str], parts: list[str]) -> None:
        self.depth[tag] += tag not in _ENDED_BY_THE_NEXT
        key, role = (tag, self.depth[tag]), attrs.get("role", "")
        self.open.pop(key, None)
        if tag in HEADINGS and not self.has_article:  # From here on, a header is not the site's.
            self.outer.discard("header")
            if tag != "h1":  # which may be the site's name
                self.open.pop(("header", self.depth["header"]), None)
        if "main" in (tag, role) or (tag == "h1" and (self.has_one_title or self.depth["article"])):
            self.open.clear()
        elif tag not in ("html", "body", "dd") and self.is_furniture(tag, attrs):
            self.open[key] = parts, len(parts)
        if self.owning & {tag, role}:
            self.owners.add(key)

    def is_furniture(self, tag: str, attrs: dict[str, str]) -> bool:
        role, given = attrs.get("role", ""), f"{attrs.get('class', '')} {attrs.get('id', '')}"
        classes = set() if tag in self.owning else set(attrs.get("class", "").split())
        is_menu = {tag, role, *classes} & _NAVIGATION
        # A name may be that of a wrapper around everything, so only a marked article is safe from
        # it. A "banner" by name is often a warning.
        words = set(re.findall("[a-z]+", given.lower())) - {"banner"}
        names = words if self.is_marked else {"footer"}.intersection(given.split())
        is_outside = {tag, role, *names} & self.outer and not self.owners
        if not (is_menu or is_outside or is_hidden(attrs)):
            return False
        return tag == "nav" or not _MANUALS_OWN.search(f"{role} {given}")

    def end(self, tag: str) -> None:
        key = tag, self.depth[tag]
        self.depth[tag] -= tag not in _ENDED_BY_THE_NEXT
        self.owners.discard(key)
        if key in self.open:
            parts, length = self.open.pop(key)
            self.taken.parts += parts[length:]
            del parts[length:]
