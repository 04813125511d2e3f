"""Hold the writer constant: an LLM writes a report from each context, and an LLM judges it."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import contextfilter
import jev_client

from . import metrics, replay, strategies, table
from .journal import Journal, progress
from .tasks import Task, whole_pages

WRITE = """Sources:

{context}

Using only these sources, write a short report that answers the question below. Give the answer
first, and say so if the sources do not hold it.

Question: {query}"""
RATE = """Question: {query}

Passage:
{passage}

Would this passage help someone to answer the question? Reply with one word: YES or NO."""
GRADE = """Question: {query}
Accepted answers: {answers}

Report:
{report}

Does the report commit to an accepted answer, in any wording? Reply with one word: YES or NO."""
COMPARE = """Question: {query}

First report:
{first}

Second report:
{second}

Which report answers the question more correctly and completely? Length and order are no merit.
Reply with one word: FIRST, SECOND or TIE."""


class Chat:
    """A model behind an OpenAI-compatible endpoint. No prompt is paid for twice."""

    def __init__(
        self, base_url: str, api_key: str, model: str, max_tokens: int | None, journal: Journal
    ) -> None:
        url = base_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._service = jev_client.Service(url, api_key, 1, 600, 1800, 2**24)
        self._options = {"model": model, **({"max_tokens": max_tokens} if max_tokens else {})}
        self._journal = journal

    def ask(self, prompt: str) -> str:
        payload = {**self._options, "messages": [{"role": "user", "content": prompt}]}

        def send() -> str:
            (text,) = self._service.post_all([prompt], 1, lambda _: payload, _content)
            if text is None:
                raise jev_client.JevError(
                    "the chat server refused a prompt for its size or content"
                )
            return str(text)

        return str(self._journal.once("chat", [self._service.url.geturl(), payload], send))


def _content(reply: Any) -> list[str]:
    with contextlib.suppress(LookupError, TypeError):
        if isinstance(content := reply["choices"][0]["message"]["content"], str):
            return [content]
    # A model that spends its tokens on reasoning sends null. That is no report.
    raise jev_client.JevError(
        "the chat reply has no choices[0].message.content; try more --max-tokens"
    )


def verdict(reply: str, *options: str) -> str:
    """Return the option that stands alone on a line. With none, or several, it is unreadable."""
    words = {re.sub(r"^\W+|\W+$", "", line[:50]).lower() for line in reply.splitlines()}
    found = words.intersection(options)
    return found.pop() if len(found) == 1 else "unreadable"


def head_to_head(judge: Chat, query: str, ours: str, theirs: str) -> str:
    """Ask in both orders, without names. A win or a loss needs both."""
    verdicts = tuple(
        verdict(judge.ask(COMPARE.format(query=query, first=a, second=b)), "first", "second", "tie")
        for a, b in [(ours, theirs), (theirs, ours)]
    )
    if "unreadable" in verdicts:
        return "unreadable"
    return {"first second": "wins", "second first": "losses"}.get(" ".join(verdicts), "ties")


class _Written(NamedTuple):
    report: str
    ratings: list[str]  # one for each passage
    grade: str | None  # None if the task has no known answer


def _write(task: Task, outcome: replay.Outcome, writer: Chat, judge: Chat, rate: bool) -> _Written:
    passages = []
    for (query, pages), call in zip(task.calls, outcome):
        read = {p.page_index: p for p in whole_pages(query, pages)}
        passages += [
            replace(read[n], text=read[n].text[s:e]) for n, s, e in call["kept"] if n in read
        ]
    records = [{"url": p.url, "title": p.title, "text": p.text} for p in passages]
    unfiltered = contextfilter.Settings(mode="none", max_page_chars=None)
    context = contextfilter.select_context(task.query, records, unfiltered)
    report = writer.ask(WRITE.format(query=task.query, context=context))
    prompts = [RATE.format(query=task.query, passage=p.text) for p in passages if rate]
    grading = GRADE.format(query=task.query, answers="; ".join(task.answers), report=report)
    grade = verdict(judge.ask(grading), "yes", "no") if task.answers else None
    return _Written(report, [verdict(judge.ask(p), "yes", "no") for p in prompts], grade)


def _share(verdicts: list[str]) -> dict[str, Any]:
    counts = Counter(verdicts)
    readable = counts["yes"] + counts["no"]
    share = counts["yes"] / readable if readable else None
    return {"share": share, **{key: counts[key] for key in ("yes", "no", "unreadable")}}


def judge_all(
    sets: dict[str, list[Task]],
    names: list[str],
    baseline: str,
    writer: Chat,
    judge: Chat,
    journal: Journal,
) -> replay.Report:
    report: replay.Report = {}
    for label, tasks in sets.items():
        rows = report[label] = {}
        written = {}
        for name in names:
            try:
                pairs = list(zip(tasks, replay.outcomes(label, name, tasks, journal)))
            except strategies.NotRun as error:
                rows[name] = {"not_run": str(error)}
                continue
            rate = name != "none"  # It keeps pages, not passages.
            work = [
                _write(*p, writer, judge, rate) for p in progress(f"{label} {name} reports", pairs)
            ]
            written[name] = [item.report for item in work]
            rows[name] = {
                "passages": _share([rating for item in work for rating in item.ratings]),
                "answers": _share([item.grade for item in work if item.grade]),
            }
        for name in written:
            if name != baseline and baseline in written:
                games = list(zip([task.query for task in tasks], written[name], written[baseline]))
                tally = Counter(
                    head_to_head(judge, *g) for g in progress(f"{label} {name} duels", games)
                )
                rows[name]["versus"] = {
                    "baseline": baseline,
                    **{key: tally[key] for key in ("wins", "ties", "losses", "unreadable")},
                    "p": metrics.sign_test(tally["wins"], tally["losses"]),
                }
    return report


def show(report: replay.Report, baseline: str) -> None:
    def cells(row: dict[str, Any]) -> list[object]:
        if "not_run" in row:
            return ["not run", *[""] * 4]
        duel = row.get("versus")
        return [
            table.percent(row["passages"]["share"]),
            table.percent(row["answers"]["share"]),
            "{wins} / {ties} / {losses}".format(**duel) if duel else "",
            f"{duel['p']:.3f}" if duel else "",
            sum(part["unreadable"] for part in row.values()),
        ]

    table.show(
        ["set", "strategy", "precision", "accuracy", f"W / T / L vs {baseline}", "p", "unreadable"],
        [
            [label, name, *cells(row)]
            for label, rows in report.items()
            for name, row in rows.items()
        ],
    )
    replay.show_not_run(report)
