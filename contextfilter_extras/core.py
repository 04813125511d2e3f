# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""All that the package takes from the three files. No other module imports those."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

# The files lie beside this package's folder: on the path if it is, or else in the same package.
if TYPE_CHECKING or "." not in __spec__.parent:
    import bm25  # type: ignore[import-not-found, unused-ignore]
    import contextfilter  # type: ignore[import-not-found, unused-ignore]
else:
    from .. import bm25, contextfilter

# One logger has all the notes.
log = logging.getLogger(__name__.removesuffix("_extras.core"))

Progress = Callable[[int, int], None]  # takes the work done, and its total

# Words and their worth
K1 = bm25.K1
worth = bm25.worth
BROKEN_LINE = bm25.BROKEN_LINE
UNSPACED_CHARS = bm25.UNSPACED_CHARS

# What users have too
BM25 = bm25.BM25
TermScore = bm25.TermScore
ContextFilter = contextfilter.ContextFilter
Note = contextfilter.Note
Passage = contextfilter.Passage
Selection = contextfilter.Selection
Settings = contextfilter.Settings
Signal = contextfilter.Signal

# The records
Page = contextfilter.Page
Chunk = contextfilter.Chunk
Query = contextfilter.Query
Ranking = contextfilter.Ranking
Pick = contextfilter.Pick
Decision = contextfilter.Decision

# What a new way to cut, to store or to rank builds on
Layout = contextfilter.Layout
Corpus = contextfilter.Corpus
Source = bm25.Source
Index = contextfilter.Index
Search = contextfilter.Search
Model = contextfilter.Model
Embeddings = contextfilter.Embeddings

# The steps
make_page = contextfilter.make_page
prepare = contextfilter.prepare
asked_mode = contextfilter.asked_mode
ranker_for = contextfilter.ranker_for
ask = contextfilter.ask
choose = contextfilter.choose

# What a page is
TEXT_KEYS = contextfilter.TEXT_KEYS
EXCERPT_KEYS = contextfilter.EXCERPT_KEYS
page_fields = contextfilter.page_fields
plain_key = contextfilter.plain_key
is_html = contextfilter.is_html

# Limits
MAX_CHARS = contextfilter.MAX_CHARS
MAX_TITLE_CHARS = contextfilter.MAX_TITLE_CHARS
MAX_CHUNKS = contextfilter.MAX_CHUNKS
too_many_chunks = contextfilter.too_many_chunks
check_query = contextfilter.check_query

# Text
number_around = contextfilter.number_around
printable = contextfilter.printable
shorten = contextfilter.shorten
