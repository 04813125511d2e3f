"""What each release stored, named and documented still works. The released commits make it all."""

import io
import json
import pickle
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import contextfilter as cf
import test_contextfilter as shared
from checks import release_probe as probe
from checks.support import BARE, EXTRAS, MODULES, ROOT, run
from contextfilter_extras import old_pickles

RELEASES = {
    "0.1.0": "43ac2019289938d6e696e8c833507898ef2c3c9d",
    "0.2.0": "7a7e020e0a31c4bff85b5b7342ba41e9ca8aa801",
    "0.3.0": "e49dbde44161be028f064bfa3462e4dcd6abb5aa",
    "0.4.0": "756d8cedb37b903e7cffdb7d358d925d7078d2ec",
}
# Examples in released docs whose result has been corrected since. None of them may raise.
# (version, page, the example's first line) -> why its result is different now
CORRECTED = {
    **{
        (version, "algorithm.md", line): why
        for version in ("0.1.0", "0.2.0", "0.3.0")
        for line, why in {
            "selection.context": "the page of a dropped copy is named",
            "kept(broad, budget=97), kept(broad, budget=96), kept(broad, budget=42)": (
                "that name counts toward the budget"
            ),
        }.items()
    },
    (
        "0.3.0",
        "algorithm.md",
        '[round(score, 2) for score in BM25(["7200 rpm", "7 of 200"]).scores("7,200")]',
    ): "a typed word has one word's weight",
}
UNDOCUMENTED = "bm25.BM25.counted", "collection"  # They served the index of 0.4.0 alone.

QUESTION = "What causes spring tides?", "examples/pages"
MAIL = """From: a@example.org
Content-Type: application/pdf
Content-Disposition: attachment; filename="scan.pdf"

Voles and otters share clause 7.
"""
TODAY = *BARE, str(ROOT / "contextfilter.py")


def respond(request):
    asked = request.json
    request.server.requests.clear()  # The server searches them all at each request.
    if (asked["model"], request.headers["Authorization"]) != ("stored-model", "Bearer stored-key"):
        return 401, ""
    if request.path == "/v1/systemone":
        return shared.answer(3 if "eats fish" in asked["state"] else 0)
    if request.path == "/v1/embeddings":
        rows = [{"embedding": probe.vector(text)} for text in asked["input"]]
    else:
        rows = [{"score": 5 if "eats fish" in text else -5} for text in asked["documents"]]
    return 200, {"data": [{"index": i, **row} for i, row in enumerate(rows)]}


def unpack(commit, folder):
    if run(ROOT, "git", "cat-file", "-e", commit, status=None).returncode:
        raise AssertionError(f"the history lacks {commit}, a release; run `git fetch --unshallow`")
    folder.mkdir()
    run(ROOT, "git", "archive", "--output", folder / "release.tar", commit)
    shutil.unpack_archive(folder / "release.tar", folder, filter="data")


def paths(value, path=""):
    """Return the path of each field in some JSON."""
    if isinstance(value, list):
        return set().union(*(paths(item, f"{path}[]") for item in value))
    items = value.items() if isinstance(value, dict) else []
    return {path}.union(*(paths(item, f"{path}.{key}") for key, item in items))


def as_far_as(old, new):
    """Return `new` without the fields that `old` lacks."""
    if isinstance(old, dict):
        return {key: as_far_as(old[key], new[key]) for key in old}
    if isinstance(old, list):
        return [as_far_as(*pair) for pair in zip(old, new, strict=True)]
    return new


def private_names(data):
    """Return each class or function in a pickle whose name starts with an underscore."""
    found = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith(("contextfilter", "bm25", "jev_client")) and name[0] == "_":
                found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Unpickler(io.BytesIO(data)).load()
    return found


def open_filter(label, data):
    return old_pickles.loads(data) if "0.2.0" in label else pickle.loads(data)


class Releases(shared.Case):
    @classmethod
    def setUpClass(cls):
        cls.top = Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()
        cls.url = cls.enterClassContext(shared.Server(respond)).url
        cls.variables = {
            "TYPESAFE_BASE_URL": cls.url,
            "TYPESAFE_API_KEY": "stored-key",
            "JEV_MODEL": "stored-model",
        }
        cls.stored = {}
        for version, commit in RELEASES.items():
            unpack(commit, folder := cls.top / version)
            shutil.copy(probe.__file__, folder / "checks")
            save = f"from checks.release_probe import save; save({cls.url!r})"
            run(folder, *BARE, "-c", save, no_proxy="127.0.0.1", **cls.variables)
            cls.stored[version] = pickle.loads((folder / "stored.pickle").read_bytes())

    def each(self, kind):
        """Return the label, name and pickle of each stored object of a kind."""
        found = [
            (f"{name} from {version}, protocol {protocol}", name, data)
            for version, stored in self.stored.items()
            for (name, protocol), data in stored.get(kind, {}).items()
        ]
        self.assertTrue(found)
        return found

    def test_the_releases_themselves_wrote_the_pickles(self):
        for version, stored in self.stored.items():
            self.assertEqual(stored["source"], (version, str(self.top / version)))
        for kind, gone in ("filters", b"_Corpus"), ("from_env", b"_IdleJev"):
            self.assertTrue(any(gone in data for _, _, data in self.each(kind)))

    def test_settings_select_as_new_ones_do(self):
        def select(settings):
            return cf.select_passages(probe.QUERIES[0], probe.PAGES, settings)

        fresh = {name: select(settings) for name, settings in probe.settings(self.url).items()}
        for label, name, data in self.each("settings"):
            with self.subTest(label):
                selection = select(settings := pickle.loads(data))
                self.assertEqual(selection, fresh[name])
                self.assertEqual(selection.mode, settings.mode.replace("auto", "keyword"))

    def test_settings_from_the_environment_can_still_ask_jev(self):
        self.enter(mock.patch.dict("os.environ", self.variables))
        for label, name, data in self.each("from_env"):
            if "keyword from 0.4.0" in label:
                continue  # From then on, such settings had no client.
            with self.subTest(label):
                loads = pickle.loads if name == "jev" or "0.1.0" in label else old_pickles.loads
                settings = replace(loads(data), mode="jev", passthrough_chars=0)
                self.assertEqual(
                    cf.select_passages("fish", ["It eats fish."], settings).mode, "jev"
                )

    def test_clients_reach_their_server_with_their_key_and_model(self):
        texts = ["The otter eats fish.", "Owls hoot."]
        uses = {
            "jev": (lambda client: client.score("diet", texts), [3, 0]),
            "rerank": (lambda client: client("diet", texts), [5, -5]),
            "embed": (lambda client: client(texts), list(map(probe.vector, texts))),
        }
        for label, name, data in self.each("clients"):
            with self.subTest(label):
                use, expected = uses[name]
                self.assertEqual(use(pickle.loads(data)), expected)
                self.assertEqual(private_names(pickle.dumps(pickle.loads(data))), set())

    def test_selections_say_what_they_said(self):
        for version, stored in self.stored.items():
            for (name, protocol), data in stored["selections"].items():
                with self.subTest(name, version=version, protocol=protocol):
                    selection, said = pickle.loads(data), stored["said"][name]
                    self.assertEqual(as_far_as(said, probe.plain(selection)), said)
                    self.assertIn(selection.passages[0].url, selection.explain())
                    self.assertEqual(pickle.loads(pickle.dumps(selection)), selection)

    def test_filters_answer_as_new_ones_do(self):
        def answers(prepared, queries):
            return [replace(prepared.select(query), usage=None) for query in queries]

        settings, fresh = probe.settings(self.url), {}
        for label, (name, state), data in self.each("filters"):
            queries = probe.QUERIES[: 1 if name in ("jev", "embed", "rerank") else None]
            if (name, state) not in fresh:
                pages = probe.WITH_BLANKS if state == "blanks" else probe.PAGES
                fresh[name, state] = answers(cf.ContextFilter(pages, settings[name]), queries)
            with self.subTest(label):
                opened = open_filter(label, data)
                again = pickle.dumps(opened)
                self.assertEqual(answers(opened, queries), fresh[name, state])
                self.assertEqual(private_names(again), set())
                passages = pickle.loads(again).select(queries[0]).passages
                self.assertEqual(passages, fresh[name, state][0].passages)

    def test_old_pickles_opens_every_pickle_and_those_that_hold_others(self):
        for kind in "settings", "selections", "clients", "filters", "nested":
            for label, _, data in self.each(kind):
                with self.subTest(label):
                    opened = old_pickles.loads(data)
                    self.assertEqual(private_names(pickle.dumps(opened)), set())
                    if kind == "selections":
                        self.assertEqual(opened, pickle.loads(data))
                    elif kind == "nested":
                        self.assertIs(opened["kept"][0], opened["kept"][1])
                        self.assertIn("eats fish", opened["kept"][0].select("fish").context)

    def test_stored_vectors_are_not_embedded_again(self):
        for label, (name, state), data in self.each("filters"):
            if name == "function":
                opened = open_filter(label, data)
                for prepared in pickle.loads(pickle.dumps(opened)), opened:
                    with self.subTest(label):
                        probe.embedded.clear()
                        self.assertIn("badger eats", prepared.select("Who eats worms?").context)
                        self.assertEqual(probe.embedded == ["Who eats worms?"], state != "new")

    def test_a_filter_pickled_today_names_no_private_class(self):
        filters = probe.filters(self.url)
        with mock.patch.dict("os.environ", self.variables):
            for mode in "jev", "keyword":
                filters[mode, "from_env"] = cf.ContextFilter([], cf.Settings.from_env(mode=mode))
        for name, prepared in filters.items():
            with self.subTest(name):
                for protocol in probe.PROTOCOLS:
                    self.assertEqual(private_names(pickle.dumps(prepared, protocol)), set())

    def test_saved_pages_load(self):
        for version in list(RELEASES)[1:]:  # 0.2.0 was the first with the flag.
            self.check_saved_pages(self.top / version)

    def check_saved_pages(self, folder):
        run(folder, *BARE, "contextfilter.py", *QUESTION, "--save-pages", "saved.jsonl")
        saved = [json.loads(line) for line in (folder / "saved.jsonl").read_bytes().splitlines()]
        self.assertGreater(len(saved), 5)
        pages = cf.read_pages(folder / "saved.jsonl")
        self.assertEqual(pages, [{key: page[key] for key in pages[0]} for page in saved])
        self.assertEqual(any(page.outline for page in pages), "saved_pages" in saved[0])
        self.assertIn("new moon", run(folder, *TODAY, QUESTION[0], "saved.jsonl").stdout)

    def test_an_index_of_format_1_opens_with_its_converted_text(self):
        folder = self.top / "0.4.0"
        shutil.copytree(folder / QUESTION[1], folder / "drive")
        sheets = [f"Clause {n} gives {n} days. " * 60 + "\n\n\f" for n in range(9)]
        (folder / "drive/lease.pdf").write_text("".join(sheets) + "Otters need no notice.")
        (folder / "drive/a.eml").write_text(MAIL)
        convert = "--convert=*.pdf=sh -c 'echo >> runs; cat \"$0\"' {}"
        run(folder, *BARE, MODULES[0], "--update", "drive", "--index=old", convert)
        ask = *TODAY, "otters clause 7 voles", "--json", convert
        expected = run(folder, *ask, "drive").stdout
        self.assertRegex(expected, "(?s)Otters need no notice.*Voles|Voles.*Otters need no notice")
        (folder / "runs").unlink()
        for first in [], [*TODAY, "tides", "drive"], [*TODAY, "--update", "drive", convert]:
            with self.subTest(first):
                shutil.copy(folder / "old", folder / "idx")
                if first:
                    run(folder, *first, "--index=idx")
                for _ in range(2):
                    self.assertEqual(run(folder, *ask, "drive", "--index=idx").stdout, expected)
                self.assertFalse((folder / "runs").exists())

    def test_every_name_takes_the_arguments_that_it_took(self):
        today = probe.names()
        for version, stored in self.stored.items():
            self.assertGreater(len(stored["names"]), 50)
            for name, old in stored["names"].items():
                if name in UNDOCUMENTED:
                    continue
                with self.subTest(name, version=version):
                    self.assertIn(name, today)
                    if name.endswith("._fields"):  # Callers unpack a named tuple.
                        self.assertEqual(today[name], old)
                    elif old is not None:
                        self.assert_accepts(today[name], old)

    def assert_accepts(self, new, old):
        old = [parameter for parameter in old if parameter[0] not in UNDOCUMENTED]
        by_position = [name for name, has_position, _ in old if has_position]
        self.assertEqual([name for name, has, _ in new if has][: len(by_position)], by_position)
        self.assertLessEqual({name for name, *_ in old}, {name for name, *_ in new})
        required = [{name for name, _, is_required in x if is_required} for x in (new, old)]
        self.assertLessEqual(*required)

    def test_every_flag_is_there_and_takes_a_value_if_it_did(self):
        def flags(folder):
            text = run(folder, *BARE, "contextfilter.py", "--help").stdout
            return {(flag, bool(x)) for flag, x in re.findall(r"(?m)^  (--[\w-]+)( \S)?", text)}

        for version in RELEASES:
            old = flags(self.top / version)
            self.assertGreater(len(old), 15)
            self.assertEqual(old - flags(ROOT), set(), version)

    def test_every_json_field_is_there(self):
        arguments = *QUESTION, "--json", "--mode=contextual", "--budget=300"
        for version in RELEASES:
            old = paths(json.loads(run(self.top / version, *BARE, MODULES[0], *arguments).stdout))
            new = paths(json.loads(run(self.top / version, *TODAY, *arguments).stdout))
            self.assertLessEqual({".passages[].signals[].weight", ".notes[].code"}, old)
            self.assertEqual(old - new, set(), version)

    def test_the_released_docs_hold_after_an_upgrade(self):
        failed = {}
        for version, commit in RELEASES.items():
            unpack(commit, folder := self.top / f"{version}-upgraded")
            for name in MODULES:
                shutil.copy(ROOT / name, folder)
            for package in "contextfilter_formats", EXTRAS:
                shutil.rmtree(folder / package, ignore_errors=True)
            shutil.copytree(ROOT / EXTRAS, folder / EXTRAS)
            pages = [folder / "README.md", *folder.glob("docs/*.md")]
            pages = [page for page in pages if ">>>" in page.read_text("utf-8")]
            self.assertGreater(len(pages), 5)
            for page in pages:
                done = run(folder, *BARE, "-m", "doctest", page, status=None, no_proxy="127.0.0.1")
                self.assertNotIn("Exception raised", done.stdout)
                reports = re.findall(r"Failed example:\n +(.*)((?:\n[^*].*)*)", done.stdout)
                self.assertEqual(bool(reports), bool(done.returncode), done.stderr)
                failed |= {(version, page.name, line): report for line, report in reports}
        self.assertEqual({key: failed[key] for key in failed.keys() - CORRECTED.keys()}, {})
        self.assertEqual(CORRECTED.keys() - failed.keys(), set(), "these pass, so need no excuse")
