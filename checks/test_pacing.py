"""Retries, limits and deadlines, against servers on loopback. These tests have to wait."""

import email.utils
import http.client
import json
import math
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import contextfilter as cf
import jev_client
import test_contextfilter as shared
from test_contextfilter import (
    PAGES,
    PATIENCE,
    answer,
    by_table,
    codes,
    reasons,
    select,
    settings,
    texts,
)


class Pacing(shared.ServerCase):
    def test_the_wait_doubles_and_no_header_shortens_it(self):
        self.jitter.side_effect = random.Random(1).uniform
        past = email.utils.formatdate(0, usegmt=True)
        for reply in (500, ""), (429, "", {"Retry-After": "0"}), (503, "", {"Retry-After": past}):
            with self.assertRaises(jev_client.JevError):
                self.client(lambda r, reply=reply: reply).score("q", ["a"])
            first, second, third = (request.at for request in self.server.requests)
            self.assertGreaterEqual(second - first, 0.375)
            self.assertGreaterEqual(third - second, 0.75)

    def test_a_deadline_holds_while_another_thread_is_answered(self):
        def respond(request):
            return request.hang() if request.json["state"] == "stuck" else answer(2)

        for concurrency in 1, 64:  # With 1, the two threads also compete for the one place.
            other = self.client(respond, concurrency=concurrency)
            client = jev_client.JevClient(
                base_url=self.server.url, concurrency=concurrency, deadline=0.5
            )
            with ThreadPoolExecutor(1) as pool:
                stuck, end = pool.submit(client.score, "q", ["stuck"]), time.monotonic() + PATIENCE
                while not stuck.done() and time.monotonic() < end:
                    other.score("q", [str(time.monotonic())])
                self.assertLess(time.monotonic(), end)
            self.assertEqual((stuck.exception().status, stuck.exception().unfinished), (408, True))

    def test_a_deadline_holds_while_another_thread_has_every_place(self):
        busy = self.client(lambda r: time.sleep(0.01) or answer(2), concurrency=1, deadline=600)
        client = jev_client.JevClient(base_url=self.server.url, concurrency=1, deadline=0.5)
        many, stop = [str(i) for i in range(3000)], threading.Event()

        def progress(done, total):
            if stop.is_set():
                raise InterruptedError

        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(busy.score, "other", many, progress=progress)
            with self.assertRaises(jev_client.JevError) as caught:
                client.score("q", many)
            stop.set()
        self.assertEqual(caught.exception.status, 408)
        self.assertIsInstance(other.exception(), InterruptedError)  # It had not finished.

    def test_a_server_that_answers_a_whole_wave_late_is_not_sent_all_of_it_again(self):
        def respond(request):
            time.sleep(max(0, request.server.requests[0].at + 2.6 - time.monotonic()))
            return answer(2)

        scores = self.client(respond, timeout=2).score("q", [str(i) for i in range(64)])
        self.assertEqual(scores, [2] * 64)
        self.assertLess(len(self.server.requests), 64 + 48)

    def test_a_probe_that_meets_a_busy_server_is_tried_again(self):
        def respond(request):
            if request.json["state"] == "blocked":
                return 403, shared.CLOUDFLARE
            return (503, "") if request.attempt == 1 else answer(2)

        self.assertEqual(self.client(respond).score("q", ["blocked"]), [None])
        self.assertEqual(len(self.server.requests), 3)

    def test_the_deadline_and_the_grace_after_a_failure_end_on_their_tick(self):
        clock = self.enter(mock.patch("time.monotonic"))
        usage, both = jev_client.Usage(), threading.Barrier(2, timeout=PATIENCE)

        def tick(done, total):  # Time stands still until a reply has been read.
            clock.return_value += 0.5 * bool(usage.input_tokens) or 1e-4

        for score, cause, end in (2, "30 s deadline", 30), (99, "holds 99", 1):
            clock.return_value, usage.input_tokens = 0, 0

            def respond(request, score=score):
                both.wait()
                return request.hang() if request.json["state"] == "a" else answer(score)

            with self.assertRaisesRegex(jev_client.JevError, cause):
                self.client(respond, timeout=99).score("q", ["a", "b"], usage=usage, progress=tick)
            self.assertAlmostEqual(clock.return_value, end, delta=0.2)

    def test_only_a_rate_limit_pauses_everyone(self):
        for status, second in (429, "a"), (503, "b"), (529, "b"), (500, "b"):
            busy = status, "", {"Retry-After": "0.3"}
            client = self.client(
                lambda r, x=busy: answer(2) if r.server.requests[1:] else x, concurrency=1
            )
            client.score("q", ["a", "b"])
            self.assertEqual(self.server.requests[1].json["state"], second)

    def test_a_wait_is_obeyed_on_the_wire(self):
        for status in 429, 503:
            busy = status, "", {"retry-after-ms": "150"}
            self.assert_scored(
                self.select(
                    lambda r, busy=busy: busy if len(r.server.requests) == 1 else by_table(r),
                    concurrency=1,
                )
            )
            first, *later = self.server.requests
            waited = [r for r in later if status == 429 or r.json == first.json]
            self.assertGreaterEqual(min(r.at for r in waited) - first.at, 0.14)

    def test_waiting_retries_keep_their_places(self):
        def respond(request):  # Each passage fails once, and all must wait for the same moment.
            return (500, "", {"Retry-After": "0.3"}) if request.attempt == 1 else answer(2)

        self.client(respond).score("q", [str(i) for i in range(65)])
        sent = [request.json["state"] for request in self.server.requests]
        self.assertGreater(sent.index("64"), 64)

    def test_the_limit_shrinks_when_busy_and_grows_when_calm(self):
        wave = None

        def respond(request):
            if wave:
                wave.wait()
            return answer(2) if request.server.requests[1:] else (503, "")

        client = self.client(respond)
        client.score("q", ["a"])
        wave = threading.Barrier(32, timeout=PATIENCE)
        client.score("q", [str(i) for i in range(32)])
        wave, clock = None, time.monotonic
        with mock.patch("time.monotonic", lambda: clock() + 10):
            self.assertEqual(self.server.peak, 32)
            client.score("q", [str(i) for i in range(32)])
            wave = threading.Barrier(64, timeout=PATIENCE)
            self.assertEqual(client.score("q", [str(i) for i in range(64)]), [2] * 64)

    def test_a_server_that_admits_few_is_served_at_its_pace(self):
        admitted = threading.Semaphore(8)

        def respond(request):
            if not admitted.acquire(blocking=False):
                return 503, "", {"Retry-After": "0.2"}
            time.sleep(0.03)
            admitted.release()
            return answer(2)

        self.assertEqual(self.client(respond).score("q", [str(i) for i in range(80)]), [2] * 80)


class SlowServers(shared.ClientsCase):
    def test_a_queue_longer_than_the_timeout_is_not_sent_again(self):
        lock = threading.Lock()

        def one_at_a_time(respond):
            def slow(request):
                with lock:
                    time.sleep(0.02 if "state" in request.json else 0.15)
                return respond(request)

            return slow

        for chosen, size in self.each_client(one_at_a_time, timeout=0.5):
            self.assert_by_model(found := cf.select_passages("otter", self.PAGES, chosen), chosen)
            self.assertLessEqual(found.usage.requests, 1.15 * math.ceil(len(self.PAGES) / size))

    def test_a_server_that_resets_all_but_a_few_connections(self):
        def capped(respond):
            places = threading.Semaphore(2)

            def admit(request):
                if not places.acquire(blocking=False):
                    return request.reset()
                time.sleep(0.02)
                places.release()
                return respond(request)

            return admit

        self.jitter.return_value = 0.2
        for chosen, _ in self.each_client(capped):
            self.assert_by_model(cf.select_passages("otter", self.PAGES, chosen), chosen)

    def test_a_connection_that_a_working_server_ignores_is_given_up_at_no_cost(self):
        stuck, release = [True], threading.Event()
        self.addCleanup(release.set)

        def connect(connection, connect=http.client.HTTPConnection.connect):
            release.wait(PATIENCE) if stuck and stuck.pop() else connect(connection)

        client = self.client(lambda request: time.sleep(0.7) or by_table(request), deadline=9)
        with mock.patch("http.client.HTTPConnection.connect", connect):
            self.assert_scored(selection := select("otter", PAGES, jev=client))
        self.assertEqual(selection.usage.requests, 4)

    def test_being_told_to_wait_is_no_failure_while_others_are_answered(self):
        def limited(respond):
            def admit(request):
                if '"otter bad"' in json.dumps(request.json) and request.attempt < 6:
                    return 429, "", {"Retry-After": "0.1"}
                return respond(request)

            return admit

        for chosen, _ in self.each_client(limited):
            self.assert_by_model(cf.select_passages("otter", self.PAGES, chosen), chosen)

    def test_scores_in_hand_are_used_if_they_cover_what_keyword_mode_would_keep(self):
        for chosen, _ in self.each_client(self.stalling_on("good eel"), deadline=1):
            found = cf.select_passages("otter", self.PAGES, chosen)
            self.assert_by_model(found, chosen, ["partial_scores"], ["otter good"])
            scored = sum(p.score is not None for p in found.passages + found.dropped)
            self.assertRegex(found.notes[0].message, f"^{scored} of 113.*JEV_DEADLINE")
            self.assertEqual(reasons(found)["good eel"], "deadline")

    def test_with_less_or_after_a_real_failure_it_falls_back(self):
        for wrap, deadline, cause in (
            (self.stalling_on("otter bad"), 0.5, "JEV_DEADLINE"),
            (self.stalling_on("good eel", lambda r: (402, "")), PATIENCE, "_API_KEY"),
        ):
            for chosen, _ in self.each_client(wrap, deadline=deadline):
                found = cf.select_passages("otter", self.PAGES, chosen)
                self.assertEqual(
                    (texts(found), found.mode, codes(found)),
                    (self.PAGES[110:112], "keyword", ["fallback"]),
                )
                self.assertIn(cause, found.notes[0].message)

    def test_waiting_behind_our_own_sub_queries_does_not_count(self):
        client = self.client(
            lambda r: time.sleep(0.1) or answer(3 * ("good" in r.json["state"])),
            deadline=1,
            concurrency=4,
        )
        searches = [("otter", [*self.PAGES[:7], f"good {n}"]) for n in range(10)]  # 2 s in all
        context = cf.build_context(searches, settings(jev=client))
        self.assertEqual(re.findall("Content: (.*)", context), [f"good {n}" for n in range(10)])
        self.assertEqual(len(self.server.requests), 80)

    def test_a_longer_deadline_lengthens_the_timeout(self):
        clock, late = time.monotonic, []

        def slow(respond):
            return lambda request: (late.append(40), time.sleep(0.1), respond(request))[2]

        with mock.patch("time.monotonic", lambda: clock() + sum(late)):
            for chosen, _ in self.each_client(slow, deadline=150):
                found = cf.select_passages("otter", ["otter good"], chosen)
                self.assertEqual((found.mode, found.usage.requests), (chosen.mode, 1))
