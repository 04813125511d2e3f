# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A web page as Markdown, less the furniture, with its outline.

>>> part = read("<nav>Home</nav><h2 id=fees>Fees</h2><p>Ten euros.")
>>> part.content, part.outline.places
('## Fees\\n\\nTen euros.', ((0, '#fees'),))
"""

from __future__ import annotations

import re

from ..parts import Part
from ..writer import Writer
from .blocks import write_page
from .furniture import remove_furniture
from .marks import drop_repeated_alt, mark_struck, struck_classes
from .tree import Tree

_MAY_STRIKE = re.compile(r"(?i)<(?:del|s|strike)[\s>]")


def read(markup: str) -> Part:
    tree, writer = parse(markup), Writer()
    write_page(tree.root, writer)
    return writer.finish(tree.title)


def parse(markup: str, *, is_site: bool = True) -> Tree:
    """Return the tree of what is to be read. Only a site's page has furniture."""
    tree = Tree(markup.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    remove_furniture(tree.root, is_site)
    drop_repeated_alt(tree.root)
    if _MAY_STRIKE.search(markup) or "line-through" in markup.lower():
        mark_struck(tree.root, struck_classes(tree.styles))
    return tree
