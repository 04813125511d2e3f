"""The Jev client against code that others wrote, and over real TLS. All on loopback."""

import os
import socket
import socketserver
import threading
from unittest import mock

import typesafe_sdk
from jevcompat.mock import MockConfig, Running
from typesafe_sdk._core.errors import parse_retry_after
from typesafe_sdk._schemas.models import SystemOneRequest

import jev_client
import test_contextfilter as shared
from evals import tls_server
from jev_client import JevClient, JevError, Usage

PASSAGES = [f"passage {i}, 潮水 \ud800" for i in range(200)]


class Jevcompat(shared.ServerCase):
    def setUp(self):
        super().setUp()
        self.enter(mock.patch.object(socketserver.TCPServer, "request_queue_size", 256))

    def test_scores_equal_the_sdks_from_the_same_mock(self):
        url, usage = self.enter(Running(MockConfig(key=shared.KEY))).url, Usage()
        client = JevClient(base_url=url, api_key=shared.KEY, instruction="{query}")
        scores = client.score("why?", PASSAGES, usage=usage)
        self.assertEqual((usage.requests, usage.model), (200, "jevcompat-mock-0.1"))
        self.assertGreater(usage.input_tokens, 200)
        sdk = self.enter(typesafe_sdk.TypeSafeClient(api_key=shared.KEY, base_url=url))
        question = typesafe_sdk.Score(instructions="why?", criteria=list(client.levels))
        for passage, score in list(zip(PASSAGES, scores))[::20]:
            state = passage.replace("\ud800", "\ufffd")
            reply = sdk.system_one(state=state, questions={"usefulness": question})
            self.assertEqual(score, reply.answers["usefulness"].score)
        self.assertGreater(len(set(scores)), 100)

    def test_its_errors_fall_back(self):
        url = self.enter(Running(MockConfig(key=shared.KEY))).url
        for options, cause in [
            ({}, "403"),
            ({"api_key": "wrong"}, "401"),
            ({"api_key": shared.KEY, "model": "jev-0"}, "HTTP 4.*model"),
        ]:
            client = JevClient(base_url=url, **options)
            self.assert_fell_back(shared.select("otter", shared.PAGES, jev=client), cause)

    def test_its_rate_limit_is_ridden_out(self):
        url, usage = self.enter(Running(MockConfig(busy_every=5))).url, Usage()
        scores = JevClient(base_url=url, concurrency=1).score("q", PASSAGES[:20], usage=usage)
        self.assertEqual((None in scores, usage.requests), (False, 24))


class Sdk(shared.ServerCase):
    def test_our_request_fits_its_schema_and_defaults(self):
        self.select(shared.by_table)
        sent = self.server.requests[0].json
        self.assertEqual(SystemOneRequest.model_validate(sent).model_dump(exclude_unset=True), sent)
        service, policy = JevClient()._service, typesafe_sdk.RetryPolicy()
        self.assertEqual(
            (
                service.url.geturl(),
                sent["model"],
                service.timeout,
                service.deadline,
                jev_client._ATTEMPTS,
            ),
            (
                typesafe_sdk.constants.DEFAULT_BASE_URL + "/v1/systemone",
                typesafe_sdk.constants.DEFAULT_MODEL,
                typesafe_sdk.constants.DEFAULT_TIMEOUT,
                policy.timeout,
                policy.max_retries + 1,
            ),
        )

    def test_we_retry_the_same_statuses_after_the_same_waits(self):
        service = JevClient(base_url="http://127.0.0.1")._service
        host, retried = jev_client._Host(service.url, None), set()
        for status in range(201, 600):
            try:
                service._retry_time(jev_client._Reply(status, "", {}), 1, float("inf"), host)
            except JevError:
                continue
            retried.add(status)
        self.assertEqual(retried, typesafe_sdk.RetryPolicy().http_statuses)
        for seconds in "2", "0.5", "-1", "nan", "soon", "Wed, 21 Oct 2015 07:28:00 GMT":
            for more in {}, {"retry-after-ms": "250"}, {"retry-after-ms": "x"}:
                headers = {"retry-after": seconds, **more}
                theirs = parse_retry_after(headers)
                self.assertEqual(jev_client._retry_after(headers), theirs and theirs / 1000)


class Tls(shared.ServerCase):
    def test_connections_are_reused(self):
        server = self.enter(tls_server.running(reply=0.02))
        os.environ["SSL_CERT_FILE"] = server.certificate
        for _ in range(3):
            self.assertEqual(JevClient(base_url=server.url).score("q", PASSAGES), [2] * 200)
        self.assertLessEqual(server.connections.value, 64)

    def test_an_untrusted_certificate_is_refused_at_once(self):
        server = self.enter(tls_server.running())
        selection = shared.select(
            "otter", shared.PAGES, jev=JevClient(base_url=server.url, concurrency=1)
        )
        self.assert_fell_back(selection, "CERTIFICATE_VERIFY_FAILED")
        self.assertEqual(server.connections.value, 1)

    def test_a_hang_ends_at_the_deadline(self):
        server = self.enter(tls_server.running(reply=60))
        os.environ["SSL_CERT_FILE"] = server.certificate
        client = JevClient(base_url=server.url, deadline=1, timeout=60)
        self.assert_fell_back(shared.select("otter", shared.PAGES, jev=client), "deadline")
        for thread in threading.enumerate():
            if thread.name == "jev_client":
                thread.join(shared.PATIENCE)
                self.assertFalse(thread.is_alive())

    def test_through_a_proxys_tunnel(self):
        server = self.enter(tls_server.running())

        def pipe(source, sink):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

        def tunnel(request):
            with socket.create_connection(
                ("127.0.0.1", int(server.url.rsplit(":")[-1]))
            ) as upstream:
                request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                outward = threading.Thread(target=pipe, args=(request.connection, upstream))
                outward.start()
                pipe(upstream, request.connection)
                outward.join()

        proxy = self.enter(shared.Server(tunnel))
        os.environ.update(SSL_CERT_FILE=server.certificate, https_proxy=proxy.url)
        client = JevClient(base_url="https://jev.invalid", api_key=shared.KEY, concurrency=1)
        self.assertEqual(client.score("q", PASSAGES[:5]), [2] * 5)
        self.assertEqual(
            [(r.command, r.path) for r in proxy.requests], [("CONNECT", "jev.invalid:443")]
        )
