# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The macros of mdoc(7), in which BSD's man pages are written."""

from __future__ import annotations

import re

from .escapes import unescape
from .page import Page
from .roff import Line, arguments

# A NUL stands where no space is to be.
_PAIRS = {"A": "⟨⟩", "B": "[]", "Br": "{}", "D": "“”", "O": "[]", "P": "()", "Q": '""', "S": "‘’"}
_ENCLOSING = {f"{name}q": pair for name, pair in _PAIRS.items()} | {"Op": "[]", "Ql": "‘’"}
_SAYS = {
    **{f"{name}o": pair[0] + "\0" for name, pair in _PAIRS.items()},
    **{f"{name}c": "\0" + pair[1] for name, pair in _PAIRS.items()},
    # These only choose a font.
    **dict.fromkeys("Ad An Cd Cm Dv Em Er Ev Fa Fd Ft Ic Lb Li Lk Ms Mt No Pa Sx".split(), ""),
    **dict.fromkeys("St Sy Tn Va Vt Xo Xc Eo Ec".split(), ""),
}
_SAYS |= {"Ns": "\0", "Ap": "\0'\0", "Fc": "\0)", "Nd": "—", "Ta": "\t"}
_SAYS |= {"Ux": "UNIX", "At": "AT&T UNIX", "Bx": "BSD", "Bsx": "BSD/OS"}
_SAYS |= {"Dx": "DragonFly", "Fx": "FreeBSD", "Nx": "NetBSD", "Ox": "OpenBSD"}
_INLINE = {*_ENCLOSING, *_SAYS, *"Fl Ar Nm Xr Fn Fo In Pf".split()}
_CLOSING, _OPENING = {*".,:;)]?!"}, {*"(["}
_MARKS = {*_CLOSING, *_OPENING, "|"}
_SETTINGS = ("An", "-split"), ("An", "-nosplit")
_STANDARD = {
    "Ex": "The {} utility exits 0 on success, and >0 if an error occurs.",
    "Rv": "The {}() function returns the value 0 if successful; otherwise the value -1 is returned"
    " and the global variable errno is set to indicate the error.",
}
_SILENT = {*"Bk Ek Bf Ef Db Tg".split()}
NAMES = {*_INLINE, *_SILENT, *"Dt Dd Os Sh Ss Pp Lp Bl It El Bd Ed Dl D1 Sm Rs Re Ex Rv".split()}
_TAGGED = {*"-tag -hang -ohang -inset -diag".split()}


class _List:
    def __init__(self, options: list[str]) -> None:
        self.options, self.count = set(options), 0
        self.rows: list[tuple[str, list[str]]] = []  # of a list in columns: a place, and cells


class Mdoc:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.lists: list[_List] = []
        self.name = self.section = ""  # what the page is about, and the last heading
        self.is_spaced = True
        self.in_tag = False  # An item's tag goes on, from .Xo to .Xc.

    def read(self, line: Line) -> None:
        name = line.request
        words = arguments(line.rest.replace("\t", " Ta ") if name == "It" else line.rest)
        if name == "Dt":
            self.page.name(list(map(unescape, words)))
        elif name in ("Dd", "Os"):  # The date may be written as $Mdocdate: May 1 2031 $.
            self.page.add(" ".join(unescape(word) for word in words if "$" not in word))
        elif name in ("Sh", "Ss"):
            self.heading(name, words)
        elif name == "Bl":
            self.page.indent()
            self.lists.append(_List(words))
        elif name in ("It", "El"):
            self.item(name, words)
        elif name in ("Bd", "Ed", "Dl", "D1", "Pp", "Lp", "Rs", "Re"):
            self.display(name, words)
        elif name == "Sm":
            self.is_spaced = words == ["on"] or not (words or self.is_spaced)
            self.page.is_glued = False
        elif name not in _SILENT and (name, *words[:1]) not in _SETTINGS:
            self.add(name, words)

    def add(self, macro: str, words: list[str], ends_tag: bool = False) -> None:
        page, text = self.page, self.printed(macro, words)
        if macro in ("Nm", "Ft", "In", "Fd") and self.section == "SYNOPSIS":
            page.break_line()
        page.is_glued = page.is_glued or text.startswith("\0")
        page.add(text.replace("\0", "").strip(" "))
        page.is_glued = text.endswith("\0") or not self.is_spaced
        if self.in_tag and (ends_tag or "Xc" in (macro, *words)):
            self.in_tag = False
            page.tag(page.take())

    def heading(self, macro: str, words: list[str]) -> None:
        while self.lists:
            self.item("El", [])
        self.page.end_section()
        self.section = self.text("No", words)
        self.page.heading(1 if macro == "Sh" else 2, self.section, self.page.number)

    def display(self, macro: str, words: list[str]) -> None:
        page = self.page
        if self.lists and self.lists[-1].count and "-column" in self.lists[-1].options:
            page.add(self.text("No", words) if macro in ("Dl", "D1") else "")  # The row goes on.
            return
        page.end_paragraph()
        if macro in ("Bd", "Ed"):
            page.set_filled(not {"-literal", "-unfilled"}.intersection(words))
        elif macro in ("Dl", "D1"):
            page.set_filled(macro == "D1")
            page.add(self.text("No", words))
            page.end_paragraph()
            page.set_filled(True)

    def item(self, macro: str, words: list[str]) -> None:
        """End an item, and then begin the next or end the list."""
        page, own = self.page, self.lists[-1] if self.lists else _List(["-tag"])
        if "-column" in own.options and page.pieces:
            own.rows.append((f":{page.start}", "".join(page.pieces).split("\t")))
            page.pieces = []
        if macro == "It":
            page.begin_item()
            own.count += 1
            self.in_tag = bool(own.options & _TAGGED)
            if own.options & {"-enum", "-bullet", "-dash", "-hyphen"}:
                page.tag(f"{own.count}." if "-enum" in own.options else "•")
            self.add("No", words, ends_tag="Xo" not in words)
        elif self.lists:
            if rows := self.lists.pop().rows:
                page.writer.table([], (cells for _, cells in rows), (place for place, _ in rows))
            page.outdent()

    def text(self, macro: str, words: list[str]) -> str:
        return self.printed(macro, words).replace("\0", "")

    def printed(self, macro: str, words: list[str]) -> str:
        """Return the text of a line, whose words may be macros in turn: Op Fl o gives [-o]."""
        if macro in _STANDARD:
            return unescape(_STANDARD[macro].format(", ".join(words[1:]) or self.name))
        end = len(words)
        while end and words[end - 1] in _CLOSING:  # These stay outside any brackets.
            end -= 1
        line = [macro, *words[:end]]
        starts = [n for n, word in enumerate(line) if n == 0 or word in _INLINE]
        pieces, closers = [], []
        for start, stop in zip(starts, [*starts[1:], len(line)]):
            if pair := _ENCLOSING.get(line[start]):
                pieces.append(pair[0] + "\0")
                closers.append("\0" + pair[1])
            pieces += self.phrase(line[start], line[start + 1 : stop])
        pieces += [*reversed(closers), *map(_spaced, words[end:])]
        text = (" " if self.is_spaced else "\0").join(filter(None, pieces))
        return unescape(re.sub(r"(?<=[^\0 ]) ?\0[\0 ]*(?=[^\0 ])", "", text))

    def phrase(self, macro: str, words: list[str]) -> list[str]:
        count = next((n for n, word in enumerate(words) if word in _MARKS), len(words))
        own, rest = words[:count], words[count:]
        if macro == "Fl":
            flags = [_spaced(word) if word in _MARKS else f"-{word}" for word in words]
            return flags if own else ["-" if rest else "-\0", *flags]
        if macro == "Pf":
            return [*words[:1], "\0", *map(_spaced, words[1:])]
        text = " ".join(own) if self.is_spaced else "".join(own)
        if macro == "Nm":
            self.name = self.name or text[:100]
        elif macro in ("Xr", "Fn") and own:
            text = f"{own[0]}({', '.join(own[1:])})"
        text = text or {"Nm": self.name, "Ar": "file ..."}.get(macro, "")
        forms = {"Fo": f"{text}(\0", "In": f"#include <{text}>"}
        head = forms.get(macro) or f"{_SAYS.get(macro, '')} {text}".strip(" ")
        return [head, *map(_spaced, rest)]


def _spaced(word: str) -> str:
    return "\0" + word if word in _CLOSING else word + "\0" if word in _OPENING else word
