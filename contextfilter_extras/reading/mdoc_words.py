# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a line of mdoc(7) prints. Its words may be macros in turn.

>>> Words().text("Op", "Fl o Ar file ,".split())
'[-o file],'
"""

from __future__ import annotations

import re

# A NUL stands where no space is to be.
_PAIRS = {"A": "⟨⟩", "B": "[]", "Br": "{}", "D": "“”", "O": "[]", "P": "()", "Q": '""', "S": "‘’"}
_ENCLOSING = {f"{name}q": pair for name, pair in _PAIRS.items()} | {"Op": "[]", "Ql": "‘’"}
_SAYS = {
    **{f"{name}o": pair[0] + "\0" for name, pair in _PAIRS.items()},
    **{f"{name}c": "\0" + pair[1] for name, pair in _PAIRS.items()},
    "Ns": "\0",
    "Ap": "\0'\0",
    "Fc": "\0)",
    "Nd": "—",
    "Ta": "\t",
    "Ux": "UNIX",
    "At": "AT&T UNIX",
    "Bx": "BSD",
    "Bsx": "BSD/OS",
    "Dx": "DragonFly",
    "Fx": "FreeBSD",
    "Nx": "NetBSD",
    "Ox": "OpenBSD",
    # These only choose a font.
    **dict.fromkeys("Ad An Cd Cm Dv Em Er Ev Fa Fd Ft Ic Lb Li Lk Ms Mt No Pa Sx".split(), ""),
    **dict.fromkeys("St Sy Tn Va Vt Xo Xc Eo Ec".split(), ""),
}
_TAKES_WORDS = {*"Fl Ar Nm Xr Fn Fo In Pf".split()}
MACROS = {*_ENCLOSING, *_SAYS, *_TAKES_WORDS}
_CLOSING, _OPENING = {*".,:;)]?!"}, {*"(["}
_STANDARD = {
    "Ex": "The {} utility exits 0 on success, and >0 if an error occurs.",
    "Rv": "The {}() function returns the value 0 if successful; otherwise the value -1 is returned"
    " and the global variable errno is set to indicate the error.",
}


class Words:
    def __init__(self) -> None:
        self.name = ""  # of what the page is about
        self.is_spaced = True

    def text(self, macro: str, words: list[str]) -> str:
        """Return the line's text. A NUL at either end means that it joins its neighbour there."""
        if macro in _STANDARD:
            return _STANDARD[macro].format(", ".join(words[1:]) or self.name)
        end = len(words)
        while end and words[end - 1] in _CLOSING:  # These stay outside any brackets.
            end -= 1
        pieces: list[str] = []
        closers: list[str] = []
        for name, own in _phrases(macro, words[:end]):
            if name in _ENCLOSING:
                pieces.append(_ENCLOSING[name][0] + "\0")
                closers.append("\0" + _ENCLOSING[name][1])
            pieces += self.phrase(name, own)
        pieces += [*reversed(closers), *map(_spaced, words[end:])]
        text = (" " if self.is_spaced else "\0").join(filter(None, pieces))
        return re.sub(r"(?<=[^\0 ]) ?\0[\0 ]*(?=[^\0 ])", "", text)

    def phrase(self, macro: str, words: list[str]) -> list[str]:
        count = next((n for n, word in enumerate(words) if _is_mark(word)), len(words))
        own, rest = words[:count], words[count:]
        if macro == "Fl":
            flags = [_spaced(word) if _is_mark(word) else f"-{word}" for word in words]
            return flags if own else ["-" if rest else "-\0", *flags]
        if macro == "Pf":
            return [*words[:1], "\0", *map(_spaced, words[1:])]
        return [self.head(macro, own), *map(_spaced, rest)]

    def head(self, macro: str, words: list[str]) -> str:
        text = " ".join(words) if self.is_spaced else "".join(words)
        if macro == "Nm":
            self.name = self.name or text[:100]
            return text or self.name
        if macro in ("Xr", "Fn") and words:
            return f"{words[0]}({', '.join(words[1:])})"
        forms = {"Fo": f"{text}(\0", "In": f"#include <{text}>", "Ar": text or "file ..."}
        return forms.get(macro) or f"{_SAYS.get(macro, '')} {text}".strip(" ")


def _phrases(macro: str, words: list[str]) -> list[tuple[str, list[str]]]:
    """Give each macro the words up to the next."""
    phrases: list[tuple[str, list[str]]] = [(macro, [])]
    for word in words:
        if word in MACROS:
            phrases.append((word, []))
        else:
            phrases[-1][1].append(word)
    return phrases


def _is_mark(word: str) -> bool:
    return word in _CLOSING or word in _OPENING or word == "|"


def _spaced(word: str) -> str:
    return "\0" + word if word in _CLOSING else word + "\0" if word in _OPENING else word
