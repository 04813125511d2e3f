"""The command line of the benchmarks."""

from __future__ import annotations

import argparse
import json
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from jev_client import JevError

from . import build, judge, replay, strategies, table, tasks
from .journal import Journal
from .studies import abstain, plot, thresholds


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)


def _strategies(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not set(names) <= set(strategies.NAMES):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(strategies.NAMES)}")
    return names


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m evals", description="Benchmarks for contextfilter.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in {
        "build": "build the labelled sets from clones of their public sources",
        "replay": "run strategies on tasks, and judge them from labels",
        "judge": "write a report from each strategy's context, and judge it with an LLM",
        "thresholds": "trace precision against recall as each threshold moves",
        "fit": "fit contextual mode's weights, and test each signal on left-out sets",
        "abstain": "test whether the best score tells that there is no answer",
        "speed": "time the offline modes beside GPT Researcher, bm25s and rank_bm25",
        "index": "measure the command with an index, and compare its answers with none",
        "transport": "time the Jev client beside GPT Researcher's, on loopback",
    }.items():
        add = commands.add_parser(name, help=purpose, description=purpose).add_argument
        if name == "build":
            add("clones", type=Path, help="a folder of clones; it names those that are missing")
            add("out", type=Path, nargs="?", default=Path("data"), help="where to write (data)")
        elif name == "speed":
            add("files", metavar="FILE", nargs="*", help="labelled sets (the report, on data/fit)")
        elif name == "index":
            add("folder", type=Path, help="any folder; it is only read")
            add("--questions", metavar="FILE", help="JSON Lines of query, also and answers")
            add("--only", choices=["speed", "answers"], help="run one half")
            add("--times", type=_positive, default=10, help="the larger size (%(default)s)")
            add("--beside", type=Path, metavar="FOLDER", help="also time the release in this")
        elif name != "transport":
            add("files", metavar="FILE", nargs="+", help="a run, a labelled or SQuAD set, a folder")
        if name in ("replay", "judge", "thresholds"):
            add("--limit", type=_positive, metavar="N", help="each set's first N answerable tasks")
            add("--journal", default="results/journal.jsonl", help="finished work (%(default)s)")
        if name in ("replay", "judge"):
            usual = strategies.OFFLINE if name == "replay" else ["keyword", "contextual"]
            choices = f"from {', '.join(strategies.NAMES)} (default: {', '.join(usual)})"
            add("--strategies", type=_strategies, default=usual, metavar="A,B", help=choices)
            base = "the strategy to compare with (%(default)s)"
            add("--baseline", choices=strategies.NAMES, default="keyword", metavar="A", help=base)
            add("--json", action="store_true", help="print {set: {strategy: figures}}")
        if name == "judge":
            add("--base-url", required=True, help="ends in /v1; it is sent OPENAI_API_KEY, if set")
            add("--model", required=True, help="the writer")
            add("--judge-model", help="the judge (the writer)")
            add("--max-tokens", type=_positive, metavar="N", help="limit each reply")
        if name == "thresholds":
            add("--svg", metavar="PATH", help="draw the curves here")
        if name == "fit":
            add("--guard", metavar="FILE", nargs="+", default=[], help="sets that must keep recall")
        if name == "speed":
            add("--chars", type=_positive, default=150_000, help="in a task (%(default)s)")
            add("--queries", type=_positive, default=1, help="on each task's pages (%(default)s)")
    return parser


def _labelled(paths: list[str], limit: int | None = None) -> dict[str, list[tasks.Task]]:
    sets = {name: tasks.answerable(found, limit) for name, found in tasks.load(paths).items()}
    for name, found in sets.items():
        if not found or not all(task.evidence for task in found):
            raise ValueError(f"{name} has no labelled evidence, which this command needs")
    return sets


def _compare(options: argparse.Namespace) -> None:
    sets = {
        k: tasks.answerable(found, options.limit) for k, found in tasks.load(options.files).items()
    }
    baseline, journal = options.baseline, Journal(options.journal)
    names = list(dict.fromkeys([baseline, *options.strategies]))
    if options.command == "replay":
        report, show = replay.replay(sets, names, baseline, journal), replay.show
    else:
        key = os.getenv("OPENAI_API_KEY", "")
        writer, rater = (
            judge.Chat(options.base_url, key, model, options.max_tokens, journal)
            for model in (options.model, options.judge_model or options.model)
        )
        report, show = judge.judge_all(sets, names, baseline, writer, rater, journal), judge.show
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        show(report, baseline)


def _index(options: argparse.Namespace) -> None:
    from .studies import index

    questions = index.load(options.questions) if options.questions else index.draw(options.folder)
    if not questions:
        raise ValueError("there are no questions; give some with --questions")
    if options.only != "answers":
        index.speed(options.folder, questions, options.times, options.beside)
    if options.only != "speed":
        index.answers(options.folder, questions)


def _run(options: argparse.Namespace) -> None:
    if options.command in ("replay", "judge"):
        _compare(options)
    elif options.command == "build":
        build.run(options.clones, options.out)
    elif options.command == "thresholds":
        sets = _labelled(options.files, options.limit)
        results, not_run = thresholds.study(sets, Journal(options.journal))
        thresholds.show(results, not_run)
        if options.svg:
            Path(options.svg).write_text(plot.svg(results), "utf-8")
    elif options.command == "abstain":
        abstain.run(tasks.load(options.files))
    elif options.command == "index":
        _index(options)
    # The rest need packages, so they are imported only when asked for.
    elif options.command == "fit":
        from .studies import fit

        fit.run(_labelled(options.files), _labelled(options.guard))
    elif options.command == "speed":
        from .studies import speed

        if options.files:
            speed.run(_labelled(options.files), options.chars, options.queries)
        elif Path("data/fit").is_dir():
            speed.report(_labelled(["data/fit"]))
        else:
            raise ValueError("name some sets, or first make data/ with: python -m evals build")
    else:
        from .studies import transport

        transport.run()


def main(argv: Sequence[str] | None = None) -> int:
    # A fallback is reported as "not run", so its warning would mislead.
    logging.getLogger("contextfilter").disabled = True
    try:
        _run(_parser().parse_args(argv))
    except ImportError as error:
        print(f"evals: {error}; checks/requirements.txt lists what to install", file=sys.stderr)
        return 2
    except (ValueError, OSError, JevError) as error:
        print(table.printable(f"evals: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("evals: interrupted; the journal keeps the work that was finished", file=sys.stderr)
        return 130
    finally:
        logging.getLogger("contextfilter").disabled = False
    return 0


if __name__ == "__main__":
    sys.exit(main())
