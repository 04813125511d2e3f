# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Why a chunk is kept or dropped, in words. Most keys are those of `kept_for` and `reason`."""

from typing import NamedTuple


class Verdict(NamedTuple):
    look: str  # "kept", "held" if it is a copy or lost its place to a limit, or "dropped"
    word: str
    why: str


_CAUSES = {
    "": ("kept", "this selection is from a release that did not record why"),
    "score": ("by score", "its score clears the threshold"),
    "no_threshold": ("by score", "no threshold is set, so the best few are kept"),
    "top_k": ("top k", "it is among the best k, whatever its score"),
    "whole": ("whole", "nothing was scored, so pages pass whole"),
    "opening": ("opening", "no chunk matches, so the pages' openings were taken, unranked"),
    "best_guess": ("best guess", "no chunk clears the threshold, and it comes nearest"),
    "refused": ("refused", "the model refused to score it, and keyword mode would keep it"),
    "wording": ("wording", "it is the best for one wording of the question"),
    "meaning": ("meaning", "it is the best by meaning alone"),
    "continuation": ("continuation", "the best passage goes on in it"),
    "question_part": ("question part", "it is the best for one part of the question"),
    "other_page": ("other page", "it has all the question's words, and is its page's best"),
    "unscored_word": ("unscored word", "it has a word of the question in text that earns no score"),
}
_REASONS = {
    "max_passages": ("held", "over limit", "the limit on passages was reached"),
    "budget": ("held", "no room", "the budget was spent"),
    "duplicate": ("held", "copy", "it is a copy of another chunk"),
    "repeated_text": ("held", "banner", "it matches by a banner that the context already has"),
    "below_threshold": ("dropped", "", "its score does not clear the threshold"),
    "past_k": ("dropped", "", "it is not among the best k"),
    "no_match": ("dropped", "", "it has no term of the question that counts"),
    "not_shortlisted": ("dropped", "not scored", "it was not on the shortlist, so has no score"),
    "deadline": ("dropped", "too late", "the deadline passed before the model scored it"),
    "refused": ("dropped", "refused", "the model refused to score it"),
}
KEPT = {key: Verdict("kept", word, f"Kept: {why}.") for key, (word, why) in _CAUSES.items()}
DROPPED = {key: Verdict(*row[:2], f"Dropped: {row[2]}.") for key, row in _REASONS.items()}
