# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The command's flags, and the settings that they make."""

from __future__ import annotations

import argparse
import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .. import __version__
from ..core import Settings, asked_mode, check_query
from .reading_flags import add_reading_flags


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    options = _parser().parse_intermixed_args(argv)
    _check_options(options)
    return options


_DESCRIPTION = """\
Print the parts of some files that are worth reading for a question.

examples:
  contextfilter "When is the lift due?" docs/
  contextfilter "notice period" docs/ --budget 4000 --explain
  contextfilter "notice period" docs/ --convert '*.pdf=pdftotext -layout {} -'
  contextfilter "notice period" docs/ --index docs.index --within contracts
  contextfilter --update docs/ --index docs.index
  contextfilter --questions questions.txt docs/ > answers.jsonl
  cat page.html | contextfilter "opening hours"
"""
_COMMON_SETTINGS = "budget", "mode"
_SETTINGS: dict[str, tuple[type, str]] = {  # An `object` is a function, which is imported by name.
    "mode": (str, "auto, keyword, contextual, hybrid, rerank, jev, embeddings, custom or none"),
    "budget": (int, "the most characters, or units of --measure"),
    "max_page_chars": (int, "use only this much of each page"),
    "passthrough_chars": (int, "pass smaller input whole"),
    "chunk_size": (int, "characters in a chunk"),
    "chunk_overlap": (int, "characters that neighbours may share (a tenth)"),
    "sections": (bool, "follow headings, code and tables (the default)"),
    "max_passages": (int, "keep at most this many, in any mode"),
    "keyword_max_passages": (int, "the same for keyword, contextual and hybrid only"),
    "keyword_threshold": (float, "keep this share of the best BM25 score"),
    "contextual_margin": (float, "keep scores this close to the best"),
    "dedupe": (bool, "drop copies and repeats"),
    "allow_empty": (bool, "when nothing qualifies, give nothing and not a best guess"),
    "tokenize": (object, "a function text -> terms"),
    "measure": (object, "a function text -> size, for the budget"),
    "shortlist": (int, "send a model only BM25's best N chunks"),
    "jev_min_score": (float, "keep Jev scores from this up"),
    "scorer": (object, "a function (query, texts) -> scores, for custom mode"),
    "scorer_threshold": (float, "keep its or a reranker's scores from this up"),
    "rerank": (object, "a function (query, texts) -> scores, in place of a rerank server"),
    "rerank_margin": (float, "keep scores this many logits from the best"),
    "rerank_scale": (str, "what a reranker gives: logits, probabilities or auto"),
    "embed": (object, "a function texts -> vectors, in place of an embedding server"),
    "hybrid_threshold": (float, "keep this share of the best hybrid score"),
    "similarity_threshold": (float, "keep cosines above this"),
    "relative_similarity": (float, "keep only cosines of this share of the best"),
    "query_prefix": (str, "put before the query, for the embedder"),
    "passage_prefix": (str, "put before each chunk, for the embedder"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="contextfilter",
        usage="%(prog)s [options] (QUERY | --questions FILE | --update) [PATH ...]",
        description=_DESCRIPTION,
        epilog="Exit status: 0 with context, 1 with none, 2 for bad usage or input.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        add_help=False,
    )
    add = parser.add_argument_group("common").add_argument
    add("query", metavar="QUERY", nargs="?", help="the question")
    add("paths", metavar="PATH", nargs="*", default=[], help="a file, a folder, or - for a pipe")
    for name in _COMMON_SETTINGS:
        _add_flag(functools.partial(add, default=argparse.SUPPRESS), name)
    add("--also", metavar="TEXT", action="append", default=[], help="reword the question")
    add("--explain", action="store_true", help="show why each passage was kept or dropped")
    add("--html", action="store_true", help="draw that as a web page, with the dropped text")
    add("--json", action="store_true", help="print the whole selection as JSON")
    add("-h", "--help", action="help", help="show this help")
    add("--version", action="version", version=f"%(prog)s {__version__}", help="show the version")
    add_reading_flags(parser)
    add = parser.add_argument_group("asking many times").add_argument
    add("--index", metavar="FILE", help="keep what was read in FILE, and read only what changes")
    add("--update", action="store_true", help="ask nothing; renew --index or --save-pages")
    add("--within", metavar="GLOB", action="append", default=[], help="ask only these files")
    add("--questions", metavar="FILE", help="answer each line of FILE, or of -, in a line of JSON")
    add("--save-pages", metavar="FILE", help="also write the pages as JSON Lines, to ask again")
    group = parser.add_argument_group("other settings", argument_default=argparse.SUPPRESS)
    for name in _SETTINGS:
        if name not in _COMMON_SETTINGS:
            _add_flag(group.add_argument, name)
    return parser


def _add_flag(add: Callable[..., object], name: str) -> None:
    (kind, text), flag = _SETTINGS[name], "--" + name.replace("_", "-")
    default = getattr(Settings, name)
    if kind is bool and default:
        add(f"--no-{flag[2:]}", dest=name, action="store_false", help=f"do not {text}")
    elif kind is bool:
        add(flag, action="store_true", help=text)
        if default is None:
            add(f"--no-{flag[2:]}", dest=name, action="store_false", help="do not")
    elif kind is object:
        add(flag, type=_import, metavar="MODULE:NAME", help=text)
    else:
        text += f" ({default})" if default and name != "max_page_chars" else ""  # Files are whole.
        add(flag, type=kind, metavar="TEXT" if kind is str else "N", help=text)


def _import(name: str) -> Any:
    """Return the object that MODULE:NAME stands for, looking in the current folder too."""
    import pkgutil

    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the caller's code.
        raise argparse.ArgumentTypeError(f"cannot load {name}: {error!r:.500}") from None


def _check_options(options: argparse.Namespace) -> None:
    """Refuse what can be refused before the reading, which may take long."""
    if not (options.questions or options.update):
        check_query(options.query or "")
    elif options.query is not None:
        options.paths = [options.query, *options.paths]
    if options.also:
        from ..choosing.rewordings import check_wordings

        check_wordings(options.also)
    if options.explain + options.html + bool(options.json or options.questions) > 1:
        raise ValueError("choose one of --json, --explain, --html and --questions")
    _check_paths(options.paths, options.questions)
    _check_keeping(options)


def _check_keeping(options: argparse.Namespace) -> None:
    if options.update:
        _check_update(options)
    if options.index is not None:
        _check_index(options)
    if options.save_pages:
        _check_saving(options.save_pages, options.query, options.paths)


def _check_index(options: argparse.Namespace) -> None:
    if options.save_pages:
        raise ValueError("choose one of --index and --save-pages")
    if "-" in (options.paths or ["-"]):
        raise ValueError("--index follows files, so name its files or folders at every run")


def _check_update(options: argparse.Namespace) -> None:
    if not (options.index or options.save_pages):
        raise ValueError("--update needs --index FILE or --save-pages FILE")
    asking = "questions", "also", "within", "explain", "json", "html"
    if given := [name for name in asking if getattr(options, name)]:
        raise ValueError(f"--update asks nothing, so it takes no --{given[0]}")


def _check_paths(paths: list[str], questions: str | None) -> None:
    if not paths and os.isatty(0):
        raise ValueError("name a file or folder after the query, or pipe text in")
    if questions == "-" and "-" in (paths or ["-"]):
        raise ValueError("standard input can give the pages or the questions, not both")


def _check_saving(target: str, query: str | None, paths: list[str]) -> None:
    from ..reading.formats import JSON
    from ..reading.saved import earlier_pages

    if not target.lower().endswith(JSON):
        raise ValueError("--save-pages needs a name that ends in .jsonl, to be read back")
    if query and not paths and os.path.exists(query):
        raise ValueError(f"{query} was taken for the question; put one before it, or - after it")
    earlier_pages(target)


def settings_of(options: argparse.Namespace) -> Settings:
    given = {name: getattr(options, name) for name in _SETTINGS if name in options}
    settings = Settings.from_env(**given)
    modes = {"scorer": ["custom"], "embed": ["hybrid", "embeddings"], "rerank": ["rerank"]}
    for name in given.keys() & modes.keys():
        if asked_mode(settings) not in modes[name]:
            raise ValueError(f"--{name} needs --mode {' or '.join(modes[name])}")
    return settings
