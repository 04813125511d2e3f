"""Retries, limits and deadlines, against servers on loopback. These tests have to wait."""

import contextlib
import email.utils
import http.client
import itertools
import json
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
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

        self.client(respond, concurrency=64).score("q", [str(i) for i in range(65)])
        sent = [request.json["state"] for request in self.server.requests]
        self.assertGreater(sent.index("64"), 64)

    def test_the_limit_shrinks_when_busy_and_grows_when_calm(self):
        wave = None

        def respond(request):
            if wave:
                wave.wait()
            return answer(2) if request.server.requests[1:] else (503, "")

        client = self.client(respond, concurrency=64)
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


class LostRequests(shared.ClientsCase):
    def losing(self, *turns, lose=shared.Handler.hang):
        def wrap(respond):
            turn = itertools.count()
            return lambda r: lose(r) if r.attempt == 1 and next(turn) in turns else respond(r)

        return wrap

    def assert_sent_again(self, requests, turns, **how):
        for chosen, size in self.each_client(self.losing(*turns, **how), deadline=3):
            owls = size * requests - 2 - (chosen.mode == "embeddings")  # which embeds the query too
            pages = [f"owl {i:03}" for i in range(owls)] + ["otter good", "good eel"]
            with self.subTest(chosen.mode, turns=turns):
                self.assert_by_model(found := cf.select_passages("otter", pages, chosen), chosen)
                sent = len(self.server.requests)
                self.assertEqual((found.usage.requests, sent), (requests + len(turns),) * 2)

    def test_the_first_or_the_last_is_sent_again_and_counted(self):
        self.assert_sent_again(5, [0])
        self.assert_sent_again(5, [4])

    def test_losses_that_hold_more_places_than_a_first_wave_are_sent_again(self):
        self.assert_sent_again(20, [1, 4, 7, 10, 13])

    def test_a_connection_that_drops_before_or_in_its_reply_is_sent_again(self):
        def cut(request):
            request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{")
            request.close_connection = True

        self.assert_sent_again(5, [0], lose=cut)
        self.assert_sent_again(5, [0], lose=shared.Handler.reset)

    def test_a_lone_request_is_sent_again_at_the_default_deadline_if_the_server_was_quick(self):
        client, usage = self.client(self.losing(1)(lambda r: answer(2))), jev_client.Usage()
        client.score("q", ["a"])
        start, clock = time.monotonic(), time.monotonic
        with mock.patch("time.monotonic", lambda: start + 10 * (clock() - start)):
            self.assertEqual(client.score("q", ["b"], usage=usage), [2])
        self.assertEqual((usage.requests, usage.input_tokens), (2, 100))

    def test_a_text_that_always_hangs_is_sent_twice(self):
        def respond(request):
            return request.hang() if request.json["state"] == "stuck" else answer(2)

        other = self.client(respond)
        client = jev_client.JevClient(base_url=self.server.url, deadline=1.5)
        with self.assertRaises(jev_client.JevError):
            client.score("q", ["stuck"], progress=lambda *_: other.score("q", ["other"]))
        self.assertEqual(sum(r.json["state"] == "stuck" for r in self.server.requests), 2)

    def test_a_server_that_falls_silent_gets_only_a_first_wave_of_repeats(self):
        client = self.client(
            lambda r: r.hang() if r.json["state"] != "000" else answer(2), deadline=2
        )
        with self.assertRaises(jev_client.JevError):
            client.score("q", [f"{i:03}" for i in range(200)])
        sent = [request.json["state"] for request in self.server.requests]
        self.assertEqual(len(sent) - len(set(sent)), 4)


class Model:
    """A model that finishes every request, abandoned or not, on a clock that only its work moves.

    It works on `slots` requests at a time, for `seconds` each. With `slots` of None, all share one.
    So a minute passes in a moment. On a busy machine it may get ahead of the client, unless the
    client itself drives it, with `tick` as its `progress`.
    """

    def __init__(self, slots, seconds):
        self.slots, self.seconds = slots, seconds
        self.now, self.held, self.seen, self.closed = 0, [], None, threading.Event()
        self.stuck_at = time.perf_counter() + 3 * PATIENCE

    def serve(self, respond):
        def hold(request):
            self.held.append(job := SimpleNamespace(left=self.seconds, done=threading.Event()))
            job.done.wait(PATIENCE)
            return respond(request)

        return hold

    def work(self):
        while not self.closed.wait(0.003):
            self.tick()

    def tick(self, *progress):
        """Time stands still while a request or a reply is on its way."""
        calls = {thread for thread in threading.enumerate() if thread.name == "jev_client"}
        if self.held and self.seen == (calls, progress) and len(calls) <= len(self.held):
            self.finish_next()
        self.seen = calls, progress
        if time.perf_counter() > self.stuck_at:  # Let a deadline end a test that has gone wrong.
            self.now += 1

    def finish_next(self):
        jobs = self.held[: self.slots]
        step = min(job.left for job in jobs)
        self.now += step * (1 if self.slots else len(jobs))
        for job in jobs:
            job.left -= step
            if job.left < 1e-9:
                self.held.remove(job)
                job.done.set()

    def idle_at(self):
        while self.held:
            time.sleep(0.003)
        return self.now


class OwnServers(shared.ClientsCase):
    MANY = [f"owl {i}" for i in range(500)] + ["otter good"]

    @contextlib.contextmanager
    def running(self, slots, seconds):
        model = Model(slots, seconds)
        with mock.patch("time.monotonic", lambda: model.now), ThreadPoolExecutor(1) as pool:
            pool.submit(model.work)
            try:
                yield model
            finally:
                model.closed.set()

    def jev(self, model, **options):
        return self.client(model.serve(lambda request: answer(2)), **options)

    def test_no_backlog_outlasts_a_question(self):
        for slots, seconds in (1, 3), (1, 7), (3, 8), (None, 3):
            with self.subTest(slots=slots, seconds=seconds), self.running(slots, seconds) as model:
                for chosen, _ in self.each_client(model.serve):
                    for _ in range(2):  # The first knows no pace, as in a new process.
                        start = model.now
                        found = cf.select_passages("otter", self.MANY, chosen)
                        self.assertEqual(found.mode, chosen.mode, found.notes)
                        self.assertLessEqual(model.idle_at() - start, 30 + 2 * seconds)

    def test_a_serial_server_holds_a_short_queue_however_long_the_deadline(self):
        model = Model(1, 0.5)
        with mock.patch("time.monotonic", lambda: model.now):
            self.jev(model, deadline=600).score("q", self.MANY[:40], progress=model.tick)
        self.assertLessEqual(self.server.peak, 24)  # 6 if the first four arrive in order

    def test_a_parallel_server_soon_gets_64_and_the_next_question_starts_there(self):
        for seconds in 0.125, 2:
            model = Model(64, seconds)
            with mock.patch("time.monotonic", lambda model=model: model.now):
                client = self.jev(model)
                client.score("q", self.MANY[:150], progress=model.tick)
                self.assertLessEqual(model.now / seconds, 4)  # rounds of 4, 18 or more, 64 and 64
                start = model.now
                client.score("q", self.MANY[:64], progress=model.tick)
                self.assertEqual((model.now - start, self.server.peak), (seconds, 64))

    def test_what_is_merely_slow_is_sent_once(self):
        for slots, seconds, options in (
            (64, 14, {}),
            (1, 6, {}),
            (None, 6, {}),
            (1, 6, {"concurrency": 64}),
            (1, 100, {"deadline": 600}),
        ):
            with self.subTest(slots=slots, **options), self.running(slots, seconds) as model:
                for chosen, size in self.each_client(model.serve, **options):
                    pages = self.MANY[-(4 * size - 1) :]
                    found = cf.select_passages("otter", pages, chosen)
                    self.assert_by_model(found, chosen, kept=["otter good"])
                    self.assertEqual(len(self.server.requests), math.ceil(len(pages) / size))

    def test_a_long_queue_at_a_serial_server_is_not_taken_for_a_loss(self):
        for seconds, count, options in (0.5, 50, {"concurrency": 64}), (4, 7, {}):
            model = Model(1, seconds)
            with mock.patch("time.monotonic", lambda model=model: model.now):
                self.jev(model, **options).score("q", self.MANY[:count], progress=model.tick)
            self.assertEqual(len(self.server.requests), count)

    def test_a_quick_answer_to_a_short_text_does_not_make_a_long_one_seem_lost(self):
        clock = self.enter(mock.patch("time.monotonic", return_value=0))

        def respond(request):
            for _ in range(4):  # The client gets time to look at the clock.
                clock.return_value += len(request.json["state"]) / 2000
                time.sleep(0.05)
            return answer(2)

        client = self.client(respond)
        client.score("q", ["a" * 500]), client.score("q", ["a" * 10_000])
        self.assertEqual(len(self.server.requests), 2)

    def test_a_text_that_is_no_longer_but_has_more_tokens_does_not_seem_lost(self):
        clock = self.enter(mock.patch("time.monotonic", return_value=0))
        seconds = {"the cat sat": 4, "a[i]^=b>>3;": 20, "猫坐在垫子上晒着太阳。": 28}

        def respond(request):
            for _ in range(8):  # The client gets time to look at the clock.
                clock.return_value += seconds[request.json["state"]] / 8
                time.sleep(0.05)
            return answer(2)

        for dense in list(seconds)[1:]:
            client = self.client(respond)
            client.score("q", ["the cat sat"]), client.score("q", [dense])
            self.assertEqual(len(self.server.requests), 2)

    def test_the_queue_stays_shorter_than_an_explicit_timeout(self):
        with self.running(1, 0.0625) as model:
            self.jev(model, timeout=0.5).score("q", self.MANY[:40])
        self.assertEqual(len(self.server.requests), 40)

    def test_a_server_that_stalls_is_not_sent_its_old_share_again(self):
        client = self.client(lambda r: r.hang() if r.server.stalled else answer(2), deadline=0.5)
        self.server.stalled = False
        with mock.patch("time.monotonic", return_value=time.monotonic()):
            client.score("q", self.MANY[:8])
        self.server.stalled = True
        first, second = jev_client.Usage(), jev_client.Usage()
        for usage in first, second:
            with self.assertRaises(jev_client.JevError):
                client.score("q", self.MANY, usage=usage)
        self.assertEqual((first.requests > 4, second.requests), (True, 4))

    def test_a_sub_query_does_not_spend_its_deadline_behind_the_others(self):
        for size, seconds, options in (7, 3, {}), (12, 1, {"concurrency": 4}):
            searches = [("otter", [f"otter {n} {i}" for i in range(size)]) for n in range(3)]
            with self.running(1, seconds) as model, mock.patch.object(shared.LOG, "handle") as log:
                cf.build_context(searches, settings(jev=self.jev(model, **options)))
            self.assertEqual(len(self.server.requests), 3 * size)
            self.assertGreater(model.now, 30)  # One deadline for all would not do.
            log.assert_not_called()

    def test_sub_queries_overlap_on_a_parallel_server(self):
        searches = [("otter", [f"otter {n} {i}" for i in range(4)]) for n in range(16)]
        with self.running(64, 0.125) as model:
            cf.build_context(searches, settings(jev=self.jev(model)))
        self.assertGreater(self.server.peak, 4)
