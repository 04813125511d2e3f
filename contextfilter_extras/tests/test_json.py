# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""JSON as pages and as records."""

import json
import re

from .support import FilesCase


class Json(FilesCase):
    def test_search_replies(self):
        page = {"url": "u", "title": "t", "content": "otters"}
        links = {"internal": [{"href": "v", "text": "Home"}]}
        for reply in [
            {
                "query": {"original": "q"},
                "mixed": {"main": [{"type": "web"}]},
                "web": {"results": [page]},
            },
            {"success": True, "data": [page], "warnings": ["slow"]},
            {"success": True, "data": page},
            {"data": {"web": [page]}},
            {"text": "1 result", "results": [page], "images": [{"description": "a picture"}]},
            [{"title": "t", "markdown": {"raw_markdown": "otters"}, "links": links}],
            [{"results": [page]}],
            {
                "title": "t",
                "markdown": "otters",
                "pages": [{"markdown": "ott"}, {"markdown": "ers"}],
            },
            [[page, 0.5]],
            {"url": {"type": "template"}, "items": [page]},
            {"metadata": {"title": "t"}, "text_resource": {"text": "otters"}},
            {"title": "t", "description": "otters", "image": {"text": "logo"}},
        ]:
            self.assertEqual(self.read("a.json", json.dumps(reply)), [("t", "otters")], reply)
        for reply in (
            {"box": {"snippet": "42"}, "organic": [page]},
            {"a": {"text": "42"}, "b": page},
        ):
            self.assertEqual(self.read("a.json", json.dumps(reply)), [("", "42"), ("t", "otters")])

    def assert_read_whole(self, *records):
        """Each value that starts with a capital or is a number must be in the text."""

        def lost(record):
            text = "\n".join(self.contents(self.file("a.json", record)))
            words = re.findall(r"\w+", text)
            return [x for x in re.findall(r"\b[A-Z\d]\w*", record) if x not in words]

        self.assert_each(lost, {json.dumps(record): [] for record in records})

    def test_json_records_are_read_whole(self):
        ticket = {"id": 31, "subject": "Leak", "description": "It drips", "status": "Open"}
        self.assert_read_whole(
            [ticket, {**ticket, "id": 32}],
            {"tickets": [ticket]},
            [{"part": "Seal", "stock": 0, "bins": [4, 7], "maker": {"town": "Leeds"}}],
            {"description": "Rules", "chapters": [{"text": "Dogs stay outside"}]},
            {"url": "u", "body": "Leak", "fix": "Replace the seal and then tighten it"},
        )
        records = self.file("a.jsonl", '{"part": "seal", "stock": 3}\n{"part": "nut", "bin": null}')
        self.assertEqual(self.contents(records), ["part: seal\nstock: 3", "part: nut"])

    def test_a_record_is_read_whole_though_it_has_comments_an_address_or_a_text(self):
        self.assert_read_whole(
            [{"key": 7, "status": "Open", "subject": "Leak", "comments": [{"body": "Seen"}]}],
            [{"url": "https://a.example/7", "body": "Leak", "state": "Closed", "team": "Night"}],
            [{"url": "https://a.example/8", "body": "Leak", "due_date": "Friday"}],
            [{"source": "phone", "body": "Leak", "priority": "High"}],
            [{"text": "Order of 15", "boxes": 5}],
            [{"text": "Leak", "tags": ["Urgent"], "owner": {"team": "Night"}}],
        )
