"""The class runs, its labels are true, and docs/lesson.md quotes what the programs print."""

import doctest
import json
import re
import shlex
import shutil
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from statistics import fmean

from bm25 import BM25, above_threshold
from checks.support import BARE, ROOT, run
from contextfilter import Settings
from examples.lesson import grid

LESSON = (ROOT / "docs/lesson.md").read_text("utf-8")
LABELS = json.loads((grid.HERE / "questions.json").read_text("utf-8"))
EVIDENCE = {question.text: question.evidence for question in grid.QUESTIONS}
ANSWERABLE = [question for question in grid.QUESTIONS if question.evidence]
COMMANDS = re.findall(r"(?m)^(?:\$ )?(python .*)", LESSON)
DOCTOR, STORM = "When does the doctor come to the island?", "What happened in the storm of 1953?"


def name(position):
    chunk = grid.CHUNKS[position]
    return f"{chunk.page}: {re.search('## (.*)', chunk.text)[1]}"


def best(question):
    return max(grid.INDEX.scores(question))


def ranking(question):
    return grid.best_first(grid.INDEX.scores(question))


def kept(question, share=0.5):
    return above_threshold(grid.INDEX.scores(question), share)


def cell(ranker, cut, questions=ANSWERABLE):
    """Work out a cell of the grid again, without the script's `measure`."""
    pairs = [(grid.CUTS[cut](grid.RANKERS[ranker](q.text)), q.evidence) for q in questions]
    precision = fmean(sum(i in wanted for i in got) / max(len(got), 1) for got, wanted in pairs)
    recall = fmean(sum(i in got for i in wanted) / len(wanted) for got, wanted in pairs)
    return round(100 * precision), round(100 * recall), round(fmean(len(got) for got, _ in pairs))


class Data(unittest.TestCase):
    def test_each_quotation_stands_once_in_its_page(self):
        self.assertIn("model-labelled", LABELS["about"].lower())
        for row in LABELS["questions"]:
            for label in row["evidence"]:
                page = (grid.HERE / "pages" / label["page"]).read_text("utf-8")
                self.assertEqual(page.count(label["quote"]), 1, label)

    def test_the_kinds_mean_what_the_lesson_says(self):
        sizes = {"narrow": [1], "reworded": [1], "broad": range(2, 10), "unanswerable": [0]}
        self.assertEqual(len(EVIDENCE), len(LABELS["questions"]))  # No question stands twice.
        for row in LABELS["questions"]:
            self.assertIn(len(row["evidence"]), sizes[row["kind"]], row)
            self.assertEqual(len(EVIDENCE[row["question"]]), len(row["evidence"]), row)

    def test_there_are_over_a_hundred_chunks_of_one_section_each(self):
        self.assertGreater(len(grid.CHUNKS), 100)
        self.assertEqual([chunk for chunk in grid.CHUNKS if chunk.text.count("## ") != 1], [])


class Commands(unittest.TestCase):
    """They run in a folder with only the two offline files and the class."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        shutil.copytree(grid.HERE, self.folder / "examples/lesson")
        for file in "contextfilter.py", "bm25.py":
            shutil.copy(ROOT / file, self.folder)

    def output(self, command, **variables):
        done = run(self.folder, *BARE, *shlex.split(command)[1:], **variables)
        self.assertEqual(done.stderr, "")
        return done.stdout

    def test_each_runs(self):
        plain = {command for command in COMMANDS if "--html" not in command}
        self.assertGreater(len(plain), 10)
        for command in plain:
            self.assertGreater(self.output(command).count("\n"), 2, command)
            for question in re.findall('"(.*)"', command):
                self.assertIn(question, EVIDENCE)  # Otherwise no evidence would be marked.

    def test_the_picture(self):
        [command] = [command for command in COMMANDS if "--html" in command]
        page = run(ROOT, *BARE, *shlex.split(command.partition(" > ")[0])[1:]).stdout
        self.assertIn("<html", page.lower())
        self.assertIn("Dogs may run loose here all year", re.sub("<[^>]*>", "", page))

    def test_the_lesson_shows_real_output(self):
        shown = re.findall(r"(?ms)^\$ ([^\n]*)\n(.*?)(?=^\$ |^```)", LESSON)
        self.assertGreater(len(shown), 5)
        for command, quoted in shown:
            with self.subTest(command):
                fresh = self.output(command)
                if fresh != quoted:
                    self.fail(f"docs/lesson.md should show:\n$ {command}\n{fresh}")

    def test_the_grid_holds_for_any_hash_seed_and_for_pages_saved_on_windows(self):
        command = "python examples/lesson/grid.py"
        first = self.output(command, PYTHONHASHSEED="1")
        for file in self.folder.glob("examples/lesson/**/*.*"):
            if file.suffix in (".md", ".json"):
                file.write_bytes(file.read_text("utf-8").replace("\n", "\r\n").encode("utf-8-sig"))
        self.assertEqual(self.output(command, PYTHONHASHSEED="2"), first)
        printed = [tuple(map(int, c)) for c in re.findall(r"(\d+) / (\d+) \((\d+)\)", first)]
        self.assertEqual(printed, [cell(r, cut) for r in grid.RANKERS for cut in grid.CUTS])

    def test_a_false_quotation_is_named(self):
        file = self.folder / "examples/lesson/questions.json"
        file.write_text(file.read_text("utf-8").replace("117 steps", "118 steps"), "utf-8")
        done = run(self.folder, *BARE, "examples/lesson/grid.py", status=1)
        self.assertRegex(done.stderr, r"lighthouse\.md.*118 steps")

    def test_a_question_without_labels_says_so(self):
        command = 'python examples/lesson/grid.py "Where are the otters?"'
        self.assertIn("not in questions.json", self.output(command))

    def test_the_python_example(self):
        result = doctest.testfile(str(ROOT / "docs/lesson.md"), False, encoding="utf-8")
        self.assertEqual((result.failed, result.attempted > 0), (0, True))


class Figures(unittest.TestCase):
    """Each figure in the lesson's prose and tables, worked out afresh."""

    def says(self, *phrases):
        text = " ".join(LESSON.split())
        if missing := [phrase for phrase in phrases if phrase not in text]:
            self.fail("\n".join(["docs/lesson.md should say:", *missing]))

    def test_the_timetable(self):
        minutes = sum(map(int, re.findall(r"(?m)^\| (\d+) \| \[", LESSON)))
        self.says(f"class of {minutes} minutes")

    def test_the_data(self):
        pages, birds = {chunk.page for chunk in grid.CHUNKS}, "Which birds nest on the island?"
        found = len(EVIDENCE[birds].intersection(kept(birds)))
        self.says(
            f"{len(pages)} pages give {len(grid.CHUNKS)} chunks",
            *(f"| {kind} | {n} |" for kind, n in Counter(q.kind for q in grid.QUESTIONS).items()),
            f"are evidence, here {found} of {len(kept(birds))}.",
            f"was kept, here {found} of {len(EVIDENCE[birds])}.",
            f"on the {len(ANSWERABLE)} questions",
            f"move a mean by {100 / len(ANSWERABLE):.0f} points",
        )

    def test_the_score_by_hand(self):
        question, index = "How long is the cheese ripened?", grid.INDEX
        scores, postings = index.scores(question), index.postings(question)
        n = {term: len(chunks) for term, chunks in postings.items()}
        self.assertEqual(list(n), ["long", "chees", "ripen"])
        first, second = ranking(question)[:2]
        for i in first, second:
            counts = " | ".join(str(chunks.get(i, 0)) for chunks in postings.values())
            self.says(f"| {name(i)} | {index.lengths[i]} | {counts} |")
            for part in index.explain(question)[i]:
                self.says(
                    f"| {name(i)} | {part.length_factor:.2f} | `{part.term}` | {part.idf:.2f}"
                    f" | {part.contribution:.2f} |"
                )
        texts = [chunk.text for chunk in grid.CHUNKS]
        texts[second] = texts[second].replace("thrives", "ripens")
        twice = BM25(texts).scores(question)[second]
        self.assertTrue(scores[second] < scores[first] / 2 <= twice)
        self.says(
            f"N = {len(texts)} chunks, {n['long']} have its term `long`, {n['chees']} have `chees`"
            f" and {n['ripen']} have `ripen`",
            f"avgdl, is {fmean(index.lengths):.1f} words",
            f"scores {scores[first]:.2f}, and half of that is {scores[first] / 2:.2f}, so",
            f"would score {twice:.2f}, and",
        )

    def test_one_k(self):
        few, many = (max(map(ranking(q).index, EVIDENCE[q])) + 1 for q in (DOCTOR, STORM))
        precision = grid.measure(ranking(DOCTOR)[:many], EVIDENCE[DOCTOR])[0]
        recall = grid.measure(ranking(STORM)[:few], EVIDENCE[STORM])[1]
        self.says(
            f"The doctor needs k = {few}, and the storm k = {many}.",
            f"With k = {many} the doctor's precision is {precision:.0%}",
            f"with k = {few} the storm's recall is {recall:.0%}",
            f"Half of the best keeps {len(kept(DOCTOR))} and {len(kept(STORM))},",
        )

    def test_the_moved_threshold(self):
        dogs = "What are the rules for dogs?"
        share = max(n / 100 for n in range(101) if EVIDENCE[dogs] <= set(kept(dogs, n / 100)))
        self.assertEqual(set(kept(dogs, share)), EVIDENCE[dogs])  # "The ranking is perfect"
        self.says(
            f"A share of {share} keeps all {len(EVIDENCE[dogs])}, and would keep"
            f" {len(kept(DOCTOR, share))} chunks for the doctor"
        )

    def test_what_is_read_from_the_grid(self):
        top_1, top_3, top_10, half = (cell("BM25", cut) for cut in grid.CUTS)
        start, cut = cell("word overlap", "top 10")[0], cell("word overlap", "half of best")[0]
        self.says(
            f"From a precision of {start}, BM25 leads to {top_10[0]},",
            f"and half of the best to {cut}. Both together give {half[0]}.",
            f"keeps {half[2]} chunks on average",
            f"stops at {Settings().keyword_max_passages} chunks,",
        )
        self.assertGreater(cut, top_10[0])
        self.assertTrue(top_3[0] < half[0] < top_1[0] and top_3[1] < half[1] < top_10[1])
        narrow = [question for question in ANSWERABLE if question.kind == "narrow"]
        self.assertEqual(cell("BM25", "top 1", narrow), (100, 100, 1))
        luck = cell("random", "top 1", narrow)
        self.assertEqual(luck[0], 100 / len(narrow))
        self.says(f"{luck[0]} / {luck[1]} is one lucky hit")

    def test_the_floor(self):
        hardest = max((q.text for q in grid.QUESTIONS if not q.evidence), key=best)
        refused = [q for q in ANSWERABLE if best(q.text) <= best(hardest)]
        lost = [q for q in refused if q.evidence.intersection(kept(q.text))]
        self.says(
            f'over {best(hardest):.2f}, the best score for "{hardest}"',
            f"refuses {len(refused)} of the {len(ANSWERABLE)} questions",
            f"for {len(lost)} of those",
        )
        self.assertEqual(kept("Are there any snakes?"), [])
        first, second = ranking("When was the chapel built?")[:2]
        self.assertIn("heaters in the school, the chapel", grid.CHUNKS[first].text)
        self.assertEqual(name(second), "calf.md: The monks")
