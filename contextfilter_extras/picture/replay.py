# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Let the filter choose again from a run's scores. So the picture needs no copy of its rules."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..core import Chunk, Decision, Index, Pick, Query, Ranking, choose


class Replay(Index):  # type: ignore[misc, unused-ignore]
    """A run's index, that scores nothing and adds no follow-ups.

    It reads only the `loaded` chunks, since a folder's index file is closed by now.
    """

    def __init__(self, query: Query, ranking: Ranking, loaded: Iterable[Chunk]) -> None:
        corpus, settings = query.index.corpus, query.index.settings
        places, narrowed = {chunk.place for chunk in loaded}, copy.copy(corpus)
        vars(narrowed)["copies"] = lambda i: [x for x in corpus.copies(i) if x.place in places]
        self.__dict__.update(vars(query.index), corpus=narrowed)
        self.asked, self.ranking = replace(query, index=self), ranking
        # Each round looks for banners in the same texts.
        self.own = replace(settings, tokenize=functools.cache(lambda x: [*settings.tokenize(x)]))

    def choose(self, wanted: list[int], picks: Sequence[Pick] = (), **changes: Any) -> Decision:
        """Drop copies, and apply the limit and the budget. `changes` are to the settings."""
        self.settings = replace(self.own, **changes)
        ranking = replace(self.ranking, wanted=wanted, picks=picks)
        return choose(self.asked, lambda _: ranking, self.settings.budget)
