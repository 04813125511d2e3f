"""Mutate the three files and the package with mutmut's operators, and see what the tests miss.

    python -m checks.mutation [PREFIX ...]      for example: bm25._stem "contextfilter, Copies"

`mutmut run` leaves out constants and dataclasses, where the thresholds are. So each mutant is
written out here as a file, and tested in a fork. It is a report, not a gate: it prints each
survivor, and a reader judges whether that change could alter a result.
"""

from __future__ import annotations

import ast
import os
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import unittest
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import coverage
import libcst
from libcst.metadata import MetadataWrapper, WhitespaceInclusivePositionProvider
from mutmut.mutation.mutators import mutation_operators

ROOT = Path(__file__).parents[1]
EXTRAS = "contextfilter_extras"
FILES = {  # by module
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.relative_to(ROOT)
    for path in sorted([*ROOT.glob("*.py"), *ROOT.glob(f"{EXTRAS}/**/*.py")])
}
TESTS = [module for module, path in FILES.items() if path.name.startswith("test_")]
MODULES = [module for module in FILES if module not in TESTS and ".tests." not in module]
WORKERS = 1 + (os.cpu_count() or 1)  # Many tests wait on a server.
SLOW = 0.6  # seconds under the tracer. Slower tests are left out, or a run would take hours.
CONTROL_EVERY = 250  # mutants between runs of the intact code, which show that load fails no test
BANNER = re.compile(r"(?m)^# ---- ([^:.\n]*?)(?:[:.]| -)")  # a section's name


class Mutant(NamedTuple):
    name: str  # "module.function: the line, with [old => new] in it"
    module: str
    source: str
    lines: range  # of its function's body; empty for code that runs at import
    section: str  # its module, and the banner that it stands under

    def matches(self, prefixes: tuple[str, ...]) -> bool:
        return self.name.startswith(prefixes) or self.section.startswith(prefixes)


class Test(NamedTuple):
    name: str
    seconds: float
    reaches: set[tuple[str, int]]  # (module, line)


def _nodes(node: libcst.CSTNode) -> Iterator[libcst.CSTNode]:
    if not isinstance(node, libcst.Annotation):  # Annotations never run.
        yield node
        for child in node.children:
            yield from _nodes(child)


def _place(body: list[ast.stmt], line: int) -> tuple[str, range]:
    """Name the function, constant or field that holds a line."""
    node = next(node for node in body if (node.end_lineno or 0) >= line)
    if isinstance(node, ast.ClassDef):
        if line <= node.lineno:
            return node.name, range(0)
        name, lines = _place(node.body, line)
        return f"{node.name}.{name}", lines
    if isinstance(node, ast.FunctionDef):
        lines = range(node.body[0].lineno, (node.end_lineno or 0) + 1)
        return node.name, lines if line in lines else range(0)
    return re.split("[ :]", ast.unparse(node))[0], range(0)


def _change(before: str, old: str, new: str, after: str) -> str:
    """Show the words that differ, within their line."""
    a, b = (re.findall(r"\w+|\W", re.sub(r"\s+", " ", before + x + after)) for x in (old, new))
    head = len(os.path.commonprefix([a, b]))
    tail = len(os.path.commonprefix([a[head:][::-1], b[head:][::-1]]))
    old, new = ("".join(words[head : len(words) - tail]) for words in (a, b))
    left, right = "".join(a[:head])[-40:], "".join(a[len(a) - tail :])[:25]
    return f"{left}[{old} => {new}]{right}".strip()


def mutants(module: str) -> Iterator[Mutant]:
    source = (ROOT / FILES[module]).read_text("utf-8")
    wrapper, body = MetadataWrapper(libcst.parse_module(source)), ast.parse(source).body
    positions = wrapper.resolve(WhitespaceInclusivePositionProvider)
    starts = [0, 0, *accumulate(len(line) + 1 for line in source.split("\n"))]
    for node in _nodes(wrapper.module):
        for kind, _, operator in mutation_operators:
            for mutated in operator(node) if isinstance(node, kind) else []:
                first, last = positions[node].start, positions[node].end
                start, end = starts[first.line] + first.column, starts[last.line] + last.column
                old, new = map(wrapper.module.code_for_node, (node, mutated))
                before = source[starts[first.line] : start]
                after = source[end : starts[last.line + 1]].partition("  # ")[0]
                place, lines = _place(body, first.line)
                name = f"{module}.{place}: {_change(before, old, new, after)}"
                section = ", ".join([module, *BANNER.findall(source, 0, start)[-1:]])
                yield Mutant(name, module, source[:start] + new + source[end:], lines, section)


def _load(folder: Path) -> dict[str, Any]:
    """Import the modules afresh from `folder`, and return the tests by name."""
    for name in FILES:  # The package too, or it would hold on to the intact three files.
        sys.modules.pop(name.removesuffix(".__init__"), None)
    sys.path.insert(0, str(folder))
    return {test.id(): test for test in _each(unittest.defaultTestLoader.loadTestsFromNames(TESTS))}


def _each(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        yield from _each(item) if isinstance(item, unittest.TestSuite) else [item]


def _profile(folder: Path) -> list[Test]:
    """Run each test once, and return the quick ones, with the quickest first."""
    found = []
    for name, test in _load(folder).items():
        tracer = coverage.Coverage(data_file=None, config_file=False, include=f"{folder}/*")
        start = time.perf_counter()
        with tracer.collect():
            passed = test.run().wasSuccessful()
        seconds, data = time.perf_counter() - start, tracer.get_data()
        if seconds >= SLOW:
            continue
        if not passed:
            sys.exit(f"{name} fails before any mutation")
        reaches = {(m, n) for m in MODULES for n in data.lines(str(folder / FILES[m])) or []}
        found.append(Test(name, seconds, reaches))
    return sorted(found, key=lambda test: test.seconds)


def _start(mutant: Mutant, tests: list[Test], folder: Path) -> int:
    """Fork a process that runs tests until one fails, and exits with 0 if none does."""
    if process := os.fork():
        return process
    try:
        for descriptor in 0, 1, 2:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))
        (folder / FILES[mutant.module]).write_text(mutant.source, "utf-8")
        signal.alarm(20)
        loaded = _load(folder)
        for test in tests:
            (folder / "running").write_text(test.name)
            signal.alarm(round(4 + 8 * test.seconds))  # A mutant that hangs is caught.
            if not loaded[test.name].run().wasSuccessful():
                os._exit(1)
        os._exit(0)
    finally:
        os._exit(1)


def survivors(todo: list[Mutant]) -> Iterator[Mutant]:
    with tempfile.TemporaryDirectory() as temporary:
        intact = Path(temporary).resolve() / "intact"
        shutil.copytree(ROOT / EXTRAS, intact / EXTRAS)
        for path in ROOT.glob("*.py"):
            shutil.copy(path, intact)
        tests = _profile(intact)
        control = Mutant("intact", "bm25", (intact / "bm25.py").read_text("utf-8"), range(0), "")
        queue, killed_at = [], dict[str, int]()
        for n in range(0, len(todo), CONTROL_EVERY):
            queue += [*todo[n : n + CONTROL_EVERY], control]
        running: dict[int, tuple[Mutant, Path]] = {}
        n = 0
        while n < len(queue) or running:
            if n < len(queue) and len(running) < WORKERS:
                mutant, n = queue[n], n + 1
                lines = {(mutant.module, line) for line in mutant.lines}
                # A child process escapes the tracer, so a function that no test seems to reach
                # gets every test.
                chosen = [test for test in tests if lines & test.reaches] or list(tests)
                chosen.sort(key=lambda test: -killed_at.get(test.name, 0))  # Neighbours die alike.
                folder = shutil.copytree(intact, intact.with_name(str(n)))
                running[_start(mutant, chosen, folder)] = mutant, folder
                continue
            process, status = os.wait()
            mutant, folder = running.pop(process)
            last = (folder / "running").read_text() if (folder / "running").exists() else ""
            shutil.rmtree(folder)
            if status and mutant is control:
                sys.exit(f"{last} failed on the intact code, so no result can be trusted")
            if status:
                killed_at[last] = n
            elif mutant is not control:
                yield mutant


def main(prefixes: tuple[str, ...]) -> None:
    named = [m for m in MODULES if m.startswith(prefixes) or any(p.startswith(m) for p in prefixes)]
    todo = [m for module in named for m in mutants(module) if m.matches(prefixes)]
    if not todo:
        sys.exit(f"no mutant's name starts with {' or '.join(prefixes)}")
    alive = []
    for mutant in survivors(todo):
        alive.append(mutant)
        print("SURVIVED", mutant.name, flush=True)
    made, left = (Counter(m.section for m in x) for x in (todo, alive))
    for section in made:
        print(f"{section}: {made[section]:,} mutants, {left[section]:,} survived")


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or ("",))
