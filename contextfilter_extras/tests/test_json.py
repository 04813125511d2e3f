# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""JSON as pages and as records."""

import json
import random
import re

from .support import FilesCase, cf

PAGE = {"url": "u", "title": "t", "content": "otters"}
# Keys that pages and search replies have too
USUAL_KEYS = "id text body content description title url source results data pages score".split()


def generated(rng, words, depth):
    """Return any JSON value. `words` gains each word in it, with the key that it stands under."""

    def word(key):
        words.append((rng.choice(["w{}", "{}"]).format(len(words) + 1000), key))
        return words[-1][0]

    def value(key, depth):
        kind = rng.choice(["word", "word", "other", "list", "dict", "dict"][: 6 if depth else 3])
        if kind == "word":
            found = word(key)
            return int(found) if found.isdigit() else found
        if kind == "list":
            return [value(key, depth - 1) for _ in range(rng.randrange(4))]
        return record(depth - 1) if kind == "dict" else rng.choice([None, True, "", {}])

    def record(depth):
        keys = rng.sample(USUAL_KEYS, rng.randrange(4)) + [f"k{len(words)}x{n}" for n in range(2)]
        words.extend((key, key) for key in keys)
        return {keys[-1]: word(keys[-1]), **{key: value(key, depth) for key in keys[:-1]}}

    return record(depth)


class Json(FilesCase):
    def pages(self, value):
        return cf.read_pages(self.file("a.json", json.dumps(value, indent=1)))

    def test_a_search_reply_or_a_scraped_page_is_reduced_to_its_text(self):
        hit = {**PAGE, "engine": "e", "thumbnail": {"src": "x"}, "score": 0.5}
        scraped = {
            "markdown": "otters",
            "html": "<p>",
            "metadata": {"sourceURL": "u", "title": "t"},
        }
        links = {"internal": [{"href": "v", "text": "Home"}]}
        for reply in [
            {"query": "q", "results": [hit], "seconds": 1},
            {"query": {"original": "q"}, "mixed": [{"type": "web"}], "web": {"results": [hit]}},
            {"searchParameters": {"q": "q"}, "organic": [hit]},
            {"url": {"type": "template"}, "queries": {}, "items": [hit]},
            {"status": "completed", "data": [scraped]},
            {"success": True, "data": {**scraped, "pages": [{"markdown": "ott"}]}},
            {"data": {"web": [PAGE]}},
            [{"url": "u", "title": "t", "markdown": {"raw_markdown": "otters"}, "links": links}],
            [{"page_content": "otters", "metadata": {"source": "u", "title": "t"}}],
            [{"results": [PAGE]}],
            [{**PAGE, "score": 0.5, "raw_content": None}],
            [[PAGE, 0.5]],
        ]:
            expected = [{"url": "u", "title": "t", "raw_content": "otters"}]
            self.assertEqual(self.pages(reply), expected, reply)

    def test_a_scraped_page_keeps_its_other_fields_above_its_headings(self):
        text = "A kettle.\n\n## Others\n\nA pan."
        for record, facts in [
            ({"url": "u", "markdown": text, "price": 0, "html": "<p>"}, "price: 0"),
            ({"page_content": text, "metadata": {"source": "u", "pages": 3}}, "metadata pages: 3"),
            ({"url": "u", "raw_content": text, "by": [{"text": "Good"}]}, "by text: Good"),
        ]:
            for value in record, {"data": [record]}, {"query": "q", "results": [record]}:
                (page,) = self.pages(value)
                self.assertEqual((page["url"], page["raw_content"]), ("u", f"{facts}\n\n{text}"))
        (page,) = self.pages({"url": "u", "raw_content": "<html><p>A kettle.", "price": 39})
        self.assertEqual(page["raw_content"], "price: 39\n\nA kettle.")

    def test_what_stands_beside_pages_is_kept(self):
        found = self.pages({"owner": "Ann", "results": [PAGE]})
        self.assertEqual([page["raw_content"] for page in found], ["otters", "owner: Ann"])

    def test_a_record_is_read_whole_and_cited_by_its_file(self):
        ticket = {"url": "https://a.example/7", "body": "Leak", "state": "Closed"}
        for record in [
            ticket,
            {"results": [ticket]},
            {"key": 7, "comments": [{"body": "Seen"}]},
            {"France": {"description": "Leave"}, "Japan": {"description": "Rest"}},
            {"patient": "Bob", "results": ["Negative"]},
            {"query": "Stock", "rows": [{"text": "Seal", "count": 4}]},
            {"text": "Good", "score": 5},
            {"id": 3, "markdown": "Draft"},
            [["Apples", 317], ["Pears", 5.5]],
        ]:
            (page,) = self.pages(record)
            lost = set(re.findall(r"\w+", json.dumps(record)))
            lost -= set(re.findall(r"\w+", page["raw_content"]))
            self.assertEqual((lost, page["url"]), (set(), str(self.folder / "a.json")))

    def test_every_key_and_value_comes_out_and_each_value_beside_its_key(self):
        for seed in range(200):
            rng, words = random.Random(seed), []
            records = [generated(rng, words, rng.randrange(6)) for _ in range(rng.randrange(1, 4))]
            text = "\n".join(page["raw_content"] for page in self.pages(records))
            lines = [set(re.findall(r"\w+", line)) for line in text.split("\n")]
            lost = [pair for pair in words if not any(line >= set(pair) for line in lines)]
            self.assertEqual(lost, [], seed)

    def test_values_stay_as_they_were_written(self):
        path = self.file("a.json", '{"v": 1.10, "on": false, "bin": null, "v": 1e400, "no": []}')
        self.assertEqual(self.contents(path), ["v: 1.10, 1e400\non: false\nbin: null\nno: []"])

    def test_a_long_key_is_given_in_full_just_once(self):
        key = "long " * 999 + "end"
        (page,) = self.pages({key: {f"k{n}": n for n in range(999)}})
        self.assertEqual(page["raw_content"].count(key), 1)
        self.assertLess(len(page["raw_content"]), 100_000)

    def test_a_link_leads_to_the_line_of_the_record(self):
        records = [json.dumps({"id": n, "beast": x}) for n, x in enumerate(["owl", "otter"])]
        for name, text in ("a.json", "[{},\r\n\r\n {}]"), ("a.jsonl", "{}\n\n{}\n"):
            path = self.file(name, text.format(*records))
            passages = cf.select_passages("otter", cf.read_pages(path)).passages
            self.assertEqual([p.link for p in passages], [f"{path}:1", f"{path}:3"])
