"""Tests for the benchmark. They need no package and no network but loopback."""

import asyncio
import contextlib
import gzip
import io
import json
import os
import random
import re
import tempfile
import unittest
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import contextfilter
import test_contextfilter as shared

from . import build, judge, metrics, models, peer, sources, strategies, tasks
from .__main__ import main
from .journal import Journal
from .record import Recorder


def page(name, fact):
    """Ten chunks of about 900 characters. The fact opens the sixth."""
    paragraphs = [f"{name}{i}x " * (900 // (len(name) + 3)) for i in range(10)]
    paragraphs[5] = f"{fact} {paragraphs[5]}"
    return {"url": name, "title": name, "raw_content": "\n\n".join(paragraphs)}


PAGES = [page("aa", "Herons wade."), page("bb", "Otters eat fish."), page("cc", "Otters play.")]
START = PAGES[1]["raw_content"].index("Otters")
LABELLED = {
    "pages": PAGES,
    "tasks": [
        {"id": 1, "query": "otters", "pages": [2, 1], "evidence": [[1, START, START + 16]]},
        {"id": 2, "query": "fish", "pages": [0, 1], "evidence": [[1, START, START + 16]]},
        {"id": 3, "query": "herons fly", "pages": [0, 1], "evidence": []},
    ],
}


class Case(shared.Case):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.enter(tempfile.TemporaryDirectory()))
        self.journal = self.folder / "work.jsonl"
        missing = mock.Mock(side_effect=ImportError("No module named 'that'"))
        self.enter(mock.patch.object(peer, "keyword_filter", missing))
        self.enter(mock.patch.multiple(models, embedder=missing, cross_encoder=missing))

    def file(self, name, data):
        (self.folder / name).write_text(json.dumps(data), "utf-8")
        return str(self.folder / name)

    def main(self, command, *arguments):
        journal = [] if command in ("abstain", "build", "index") else ["--journal", self.journal]
        with contextlib.redirect_stdout(io.StringIO()) as out:
            with contextlib.redirect_stderr(io.StringIO()) as err:
                status = main([str(word) for word in (command, *arguments, *journal)])
        return status, out.getvalue(), err.getvalue()

    def report(self, *arguments):
        status, out, err = self.main(*arguments, "--json")
        self.assertEqual(status, 0, err)
        return json.loads(out)


class Metrics(Case):
    def test_relevant_means_half_of_the_shorter_span(self):
        for passage, expected in [
            ((0, 0, 105), True),
            ((0, 0, 104), False),
            ((0, 109, 111), True),
            ((1, 100, 110), False),
        ]:
            self.assertEqual(metrics.is_relevant(passage, [(0, 100, 110)]), expected)
        self.assertEqual(metrics.precision([(0, 0, 9), (1, 0, 9)], [(0, 0, 9)]), 0.5)
        self.assertEqual(metrics.precision([], [(0, 0, 9)]), 0)

    def test_recall_equals_counting_characters(self):
        rng = random.Random(0)
        for _ in range(200):
            starts = [(rng.randrange(2), rng.randrange(30)) for _ in range(6)]
            spans = [(p, start, start + rng.randint(1, 15)) for p, start in starts]
            kept, wanted = (
                {(p, i) for p, a, b in x for i in range(a, b)} for x in (spans[:3], spans[3:])
            )
            self.assertEqual(metrics.recall(spans[:3], spans[3:]), len(kept & wanted) / len(wanted))

    def test_sign_test(self):
        for wins, losses, p in (
            (15, 3, 0.0075),
            (14, 6, 0.1153),
            (3, 15, 0.0075),
            (5, 5, 1),
            (0, 0, 1),
        ):
            self.assertEqual(round(metrics.sign_test(wins, losses), 4), p)

    def test_bootstrap_is_paired(self):
        steady = metrics.paired_bootstrap([1, 5, 9], [0, 4, 8])
        self.assertEqual(steady, {"difference": 1, "low": 1, "high": 1})
        coin = metrics.paired_bootstrap([1, 0] * 200, [0] * 400)  # 1.96 * 0.5 / 20 = 0.049
        self.assertAlmostEqual(coin["low"], 0.451, delta=0.007)
        self.assertAlmostEqual(coin["high"], 0.549, delta=0.007)

    def test_auc_and_interpolation(self):
        self.assertEqual(metrics.auc([1, 3], [1, 2]), 0.625)
        self.assertEqual(metrics.precision_at([(0.25, 0.75), (0.75, 0.25)], 0.375), 0.625)
        self.assertIsNone(metrics.precision_at([(0.25, 0.75), (0.75, 0.25)], 0.9))


class Files(Case):
    def test_a_recording_loads_and_replays(self):
        async def select(query, pages, suffix):
            return f"{len(list(pages))}{suffix}"

        recorder = Recorder(self.folder / "runs", id="r1", query="Otters?", answer="水獭")
        self.assertEqual(asyncio.run(recorder.wrap(select)("fish", iter(PAGES), suffix="!")), "3!")
        context = recorder.wrap(contextfilter.select_context)("owl", ["owl \ud800", None])
        self.assertIn("owl", context)
        saved = json.loads(recorder.path.read_text("utf-8"))
        self.assertEqual(list(saved), ["id", "query", "kind", "answer", "calls"])
        self.assertIn("水獭", recorder.path.read_text("utf-8"))
        (task,) = tasks.load([recorder.path.parent])["runs"]
        second = "owl", [{"url": "", "title": "", "raw_content": "owl \ud800"}]
        self.assertEqual(task, tasks.Task("r1", "Otters?", [("fish", PAGES), second], ["水獭"]))
        row = self.report("replay", recorder.path)["runs"]["none"]
        total = sum(len(page["raw_content"]) for page in PAGES) + 5
        self.assertEqual((row["precision"], row["characters"]), (None, total))
        for name, cause in ("r1", "already recorded"), ("../r", "names a file"):
            with self.refuses(cause):
                Recorder(self.folder / "runs", id=name, query="q")

    def test_a_recorder_writes_each_call_once_and_survives_a_full_disk(self):
        recorder = Recorder(self.folder, id="r", query="q")
        select = recorder.wrap(lambda query, pages: None)
        select("first", ["a"])
        recorder.path.write_text(recorder.path.read_text().replace("first", "mark!"))
        select("second", ["b"])

        class Full(io.FileIO):
            def write(self, data):
                return super().write(data[:9])

        with mock.patch.object(Path, "open", lambda path, *_, **__: Full(path, "r+")):
            self.assertRaises(OSError, select, "third", ["c"])
        calls = json.loads(recorder.path.read_text())["calls"]
        self.assertEqual([call["query"] for call in calls], ["mark!", "second"])

    def test_a_built_set_keeps_each_answer_where_its_evidence_says(self):
        def paragraph(text, answer):
            found = {"text": answer, "answer_start": text.index(answer) + 1}  # one out, as some are
            qa = {"id": answer, "question": f"{answer}?", "answers": [found]}
            return {"context": text, "qas": [qa]}

        long = [paragraph("filler " * 7000 + "kelp", "kelp"), paragraph("x " * 999 + "eel", "eel")]
        articles = [
            {"title": "Sea", "paragraphs": long},
            {"paragraphs": [paragraph("an owl", "owl")]},
        ]
        questions = list(sources.squad("x")(lambda path: json.dumps({"data": articles}).encode()))
        data = build.labelled(questions, 2)
        self.assertEqual((data, len(data["pages"])), (build.labelled(questions, 2), 3))
        for task in tasks.read(Path(self.file("built.json", data)))[1]:
            ((page, start, end),), ((_, pages),) = task.evidence, task.calls
            self.assertEqual((pages[page]["raw_content"][start:end], len(pages)), (task.id, 3))

    def test_build_names_the_clones_that_it_needs(self):
        status, _, err = self.main("build", self.folder, self.folder / "data")
        self.assertEqual(
            (status, err.count("git clone https://github.com/")), (2, len(build.COMMITS))
        )

    def test_gpt_researchers_recordings_have_more_fields_and_failed_pages(self):
        failed = {"url": "u", "title": None, "raw_content": None}
        calls = [{"query": "fish", "pages": [failed, *PAGES]}]
        self.file(
            "q1.json",
            {"id": "q1", "query": "q", "kind": "open", "research_cost": 1, "calls": calls},
        )
        self.assertEqual(
            self.report("replay", self.folder)[self.folder.name]["keyword"]["characters"], 916
        )

    def test_gzip_and_a_byte_order_mark(self):
        (self.folder / "zoo.json.gz").write_bytes(
            gzip.compress(json.dumps(LABELLED).encode("utf-8-sig"))
        )
        first = tasks.load([self.folder])["zoo"][0]
        self.assertEqual(
            (first.calls, first.evidence), ([("otters", PAGES[:0:-1])], [(1, START, START + 16)])
        )

    def test_squad(self):
        qas = [
            {
                "id": "a",
                "question": "Who eats?",
                "answers": [{"text": "Otters", "answer_start": 3}],
            },
            {"id": "b", "question": "Who flies?", "answers": []},
        ]
        own = {
            "title": "Sea_otter",
            "paragraphs": [
                {"context": "One.", "qas": []},
                {"context": "So Otters eat.", "qas": qas},
            ],
        }
        others = [{"paragraphs": [{"context": text, "qas": []}]} for text in ["x"] * 20 + ["eat"]]
        first, second = tasks.load([self.file("s.json", {"data": [*others, own]})])["s"]
        pages, ((number, start, end),) = first.calls[0][1], first.evidence
        self.assertEqual(
            (pages[number]["raw_content"][start:end], pages[number]["title"]),
            ("Otters", "Sea otter"),
        )
        self.assertEqual((len(pages), first.answers, second.evidence), (12, ["Otters"], []))
        self.assertIn("eat", [page["raw_content"] for page in pages])

    def test_bad_files_name_their_cause(self):
        def task(**changes):
            return {"pages": PAGES, "tasks": [{**LABELLED["tasks"][0], **changes}]}

        for data, cause in [
            ([], "expected an object"),
            ({"calls": []}, "the field 'id' is missing"),
            ({"tasks": 5}, "wrong type"),
            (task(pages=[1, 7]), "names a page"),
            (task(evidence=[[1, 5, 10**6]]), "outside its page"),
            (task(query=" "), "needs a query"),
        ]:
            status, _, err = self.main("replay", self.file("bad.json", data))
            self.assertEqual(status, 2)
            self.assertRegex(err, f"bad.json: .*{cause}")
        self.assertIn("No such file", self.main("replay", self.folder / "gone.json")[2])


class Replay(Case):
    def test_figures(self):
        path = self.file("zoo.json", LABELLED)
        rows = self.report("replay", path)["zoo"]
        self.assertEqual(list(rows), strategies.OFFLINE)
        self.assertEqual(rows.pop("gpt_researcher"), {"not_run": "No module named 'that'"})
        figures = {
            name: (round(r["precision"], 2), r["recall"], r["tasks"]) for name, r in rows.items()
        }
        self.assertEqual(figures["keyword"], (0.75, 1, 2))
        self.assertEqual(figures["bm25_top10"], (0.1, 1, 2))
        self.assertEqual(figures["round_robin"], (0, 0, 2))
        self.assertEqual(figures["none"], (0.5, 1, 2))
        self.assertEqual(
            rows["none"]["versus"]["precision"], {"difference": -0.25, "low": -0.5, "high": 0}
        )
        self.assertRegex(
            self.main("replay", path, self.file("b.json", LABELLED))[1],
            r"mean +\| keyword +\| 75.0 / 100.0",
        )

    def test_a_strategy_that_falls_back_is_not_scored_and_resumes(self):
        def respond(request):
            query = request.json["questions"]["usefulness"]["instructions"]
            if "fish" in query and broke:
                return 402, "empty"
            return shared.answer(3 if "eat" in request.json["state"] else 0)

        arguments = (
            "replay",
            self.file("zoo.json", LABELLED),
            "--strategies=jev,jev_top10,cross_encoder",
        )
        self.assertIn("TYPESAFE_API_KEY", self.report(*arguments)["zoo"]["jev"]["not_run"])
        server, broke = self.enter(shared.Server(respond)), True
        os.environ["TYPESAFE_BASE_URL"] = server.url
        rows = self.report(*arguments)["zoo"]
        self.assertEqual(
            (list(rows["jev"]), list(rows["cross_encoder"])), (["not_run"], ["not_run"])
        )
        self.assertIn("402", rows["jev"]["not_run"])
        broke, server.requests = False, []
        rows = self.report(*arguments)["zoo"]
        self.assertEqual((rows["jev"]["precision"], rows["jev_top10"]["precision"]), (1, 0.1))
        self.assertAlmostEqual(rows["jev"]["cost"], 20 * 100 * 0.042e-6)
        self.assertEqual(len(server.requests), 2 * 20)  # only the second task, for two strategies

    def test_a_journal_survives_an_interrupt_and_a_torn_line(self):
        self.assertEqual(Journal(self.journal).once("k", 1, lambda: "kept"), "kept")
        with self.assertRaises(KeyboardInterrupt):
            Journal(self.journal).once("k", 2, mock.Mock(side_effect=KeyboardInterrupt))
        self.journal.write_bytes(self.journal.read_bytes() + b'123\n{}\n[]\n{"format": 1, "ki\xe6')
        Journal(self.journal).once("k", 2, lambda: "later")
        again = Journal(self.journal)
        self.assertEqual([again.once("k", n, self.fail) for n in (1, 2)], ["kept", "later"])
        self.journal.write_text(re.sub(', "seconds"[^}]*', "", self.journal.read_text("latin-1")))
        self.assertEqual(Journal(self.journal).once("k", 1, self.fail), "kept")  # as 0.4.0 wrote it
        with self.refuses("not a journal"):
            Journal(self.file("zoo.json", LABELLED))

    def test_modes_share_saved_vectors_and_each_is_charged_their_time(self):
        embed = mock.Mock(side_effect=lambda text: [re.search("fish|^otters", text) is not None, 1])
        models.embedder = lambda: embed
        self.enter(mock.patch("time.perf_counter", lambda: embed.call_count))  # a second for each
        path = self.file("zoo.json", LABELLED)
        rows = self.report("replay", path, "--strategies=hybrid_0.5,hybrid")["zoo"]
        self.assertEqual([row["precision"] for row in rows.values()], [0.75, 0.75, 1])
        self.assertEqual([row["seconds"] for row in rows.values()], [0, 21, 21])
        self.assertRegex(self.main("thresholds", path)[1], r"hybrid .* best +\| 100.0 / 100.0")
        self.assertEqual(embed.call_count, 32)  # each chunk and each query

    def test_thresholds_table_and_picture(self):
        models.cross_encoder = lambda: (
            lambda query, texts: [9.0 * ("eat" in text) for text in texts]
        )
        picture = self.folder / "curves.svg"
        out = self.main("thresholds", self.file("zoo.json", LABELLED), "--svg", picture)[1]
        self.assertRegex(out, r"BM25 +\| 10.0 / 100.0 \| 0.5 of the best +\| 75.0 / 100.0")
        self.assertRegex(
            out, r"cross-encoder +\| 10.0 / 100.0 \| within 4 of the best \| 100.0 / 100.0"
        )
        self.assertRegex(out, r"MiniLM +\| No module")
        labels = [element.text for element in ElementTree.parse(picture).iter()]
        self.assertEqual(("cross-encoder" in labels, "MiniLM" in labels), (True, False))
        lines = ElementTree.parse(picture).findall(".//{*}polyline[@stroke-dasharray]")
        *top_k, _key = (line.get("points").split() for line in lines)
        # One for each scorer that ran, with a point for each k up to its cap.
        self.assertEqual([len(points) for points in top_k], [25, 25, 10])
        for points in top_k:
            x, y = zip(*(map(float, point.split(",")) for point in points))
            self.assertEqual(list(x), sorted(x))  # Recall never falls as k grows.
            self.assertGreater(y[-1], y[0])  # Precision does, and y runs down the page.
            self.assertTrue(0 < min(x) <= max(x) < 800 and 0 < min(y) <= max(y) < 480)

    def test_abstain(self):
        self.assertRegex(
            self.main("abstain", self.file("zoo.json", LABELLED))[1], r"zoo \| 1 of 3 +\| 0.50"
        )


def chat(text):
    return 200, {"choices": [{"message": {"content": text}}]}


class Index(Case):
    @unittest.skipUnless(os.path.exists("/proc/self/io"), "only Linux counts the bytes written")
    def test_it_compares_answers_and_its_copies_all_differ(self):
        self.enter(mock.patch("time.sleep"))
        (self.folder / "docs").mkdir()
        for one in PAGES:
            (self.folder / "docs" / f"{one['url']}.txt").write_text(one["raw_content"], "utf-8")
        lines = [{"query": "herons", "answers": [x]} for x in ("herons WADE", "herons fly")]
        (self.folder / "q").write_text("\n".join(map(json.dumps, lines)), "utf-8")
        arguments = "index", self.folder / "docs", "--times=3", "--questions"
        out = self.main(*arguments, self.folder / "q", "--only=answers")[1]
        self.assertRegex(out, r"keyword +\| 2 +\| 2 +\| 1 +\| 1 ")
        out = self.main(*arguments, self.file("one", lines[0]), "--only=speed")[1]
        one, three = map(int, re.findall(r"--update, vectors .* (\d+) +\|\n", out))
        self.assertGreaterEqual(three - one, 2 * 30)


class Judge(Case):
    def scripted(self, request):
        """The writer reports whether it saw the fact, and the judge likes reports that did."""
        prompt = request.json["messages"][0]["content"]
        if request.json["model"] == "writer":
            return chat("GOOD" if "eat fish" in prompt else "POOR")
        if "Passage:" in prompt:
            return chat(
                "Hmm" if "Otters play" in prompt else "**Yes.**" if "eat" in prompt else "no"
            )
        if "Accepted" in prompt:
            return chat("YES" if "GOOD" in prompt else "NO")
        return chat("FIRST" if "First report:\nGOOD" in prompt else "SECOND")

    def test_whole_protocol_and_its_resumption(self):
        server = self.enter(shared.Server(self.scripted))
        os.environ["OPENAI_API_KEY"] = shared.KEY
        data = {**LABELLED, "tasks": [{**task, "answers": ["fish"]} for task in LABELLED["tasks"]]}
        arguments = [
            *("judge", self.file("zoo.json", data), f"--base-url={server.url}/v1"),
            *("--model=writer", "--judge-model=judge", "--baseline=round_robin"),
            "--strategies=keyword,none,jev",
        ]
        rows = self.report(*arguments)["zoo"]
        self.assertEqual(
            rows["keyword"]["passages"], {"share": 1, "yes": 2, "no": 0, "unreadable": 1}
        )
        self.assertEqual(
            [rows[name]["answers"]["share"] for name in ("keyword", "round_robin")], [1, 0]
        )
        self.assertEqual(
            [rows[name]["passages"]["share"] for name in ("none", "round_robin")], [None, 0]
        )
        counts = {"wins": 2, "ties": 0, "losses": 0, "unreadable": 0}
        duel = {"baseline": "round_robin", **counts, "p": 0.5}
        self.assertEqual((rows["keyword"]["versus"], list(rows["jev"])), (duel, ["not_run"]))
        self.assertEqual({request.path for request in server.requests}, {"/v1/chat/completions"})
        self.assertFalse(
            any("keyword" in str(request.json) for request in server.requests)
        )  # blind
        self.assertNotIn(shared.KEY, self.journal.read_text("utf-8"))
        server.requests.clear()
        self.assertIn("2 / 0 / 0", self.main(*arguments)[1])
        self.assertEqual(server.requests, [])

    def test_a_win_needs_both_orders(self):
        for replies, result in [
            (["FIRST", "SECOND"], "wins"),
            (["SECOND", "FIRST"], "losses"),
            (["FIRST", "FIRST"], "ties"),
            (["FIRST", "TIE"], "ties"),
            (["FIRST", "The first, I suppose"], "unreadable"),
        ]:
            model = mock.Mock(**{"ask.side_effect": replies})
            self.assertEqual(judge.head_to_head(model, "q", "ours", "theirs"), result)

    def test_a_verdict_stands_alone_on_its_line(self):
        for reply, expected in (
            ("It helps.\n\nYes!", "yes"),
            ("yes\nno", "unreadable"),
            ("not yes", "unreadable"),
            ("", "unreadable"),
        ):
            self.assertEqual(judge.verdict(reply, "yes", "no"), expected)

    def test_a_failing_server_is_named(self):
        for reply, cause in (
            ((401, "bad key"), "401"),
            ((200, {}), "no choices"),
            ((200, {"choices": [{"message": {"content": None}}]}), "no choices"),
            ((413, ""), "refused"),
        ):
            server = self.enter(shared.Server(lambda request, reply=reply: reply))
            status, _, err = self.main(
                "judge", self.file("zoo.json", LABELLED), f"--base-url={server.url}", "--model=m"
            )
            self.assertEqual((status, cause in err), (2, True), err)
