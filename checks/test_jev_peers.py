"""The Jev client against code that others wrote, and over real TLS. All on loopback."""

import os
import socket
import socketserver
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import typesafe_sdk
from jevcompat.mock import MockConfig, Running
from typesafe_sdk._core.errors import parse_retry_after
from typesafe_sdk._schemas.models import SystemOneRequest

import test_contextfilter as shared
from evals.studies import tls_server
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
        self.assertIn(typesafe_sdk.constants.DEFAULT_BASE_URL + "/v1/systemone", repr(JevClient()))
        self.assertEqual(sent["model"], typesafe_sdk.constants.DEFAULT_MODEL)

    def test_we_retry_the_same_statuses_as_often(self):
        client, policy = (
            self.client(lambda r: (int(r.json["state"]), "")),
            typesafe_sdk.RetryPolicy(),
        )
        for status in {*range(400, 600)} - {413, 501}:  # One loses its chunk; one is for good.
            usage = Usage()
            with self.assertRaises(JevError):
                client.score("q", [str(status)], usage=usage)
            self.assertEqual(
                usage.requests, 1 + policy.max_retries * (status in policy.http_statuses)
            )

    def test_we_wait_as_long(self):
        for seconds in "200", "70.5":
            for more in {}, {"retry-after-ms": "250000"}, {"retry-after-ms": "x"}:
                headers = {"retry-after": seconds, **more}
                wait = parse_retry_after(headers) / 1000
                self.assertAlmostEqual(self.seconds_until_retry(headers), wait + 15, delta=15)

    def seconds_until_retry(self, headers):
        """Run on a clock that jumps 10 s at a time, and stands still while a request is out."""

        def tick(done, total):
            if not any(thread.name == "jev_client" for thread in threading.enumerate()):
                clock.return_value += 10

        client = self.client(
            lambda r: (429, "", headers) if r.attempt == 1 else shared.answer(2), deadline=9999
        )
        start = round(time.monotonic())  # whole seconds, so that the jumps add up exactly
        with mock.patch("time.monotonic", return_value=start) as clock:
            client.score("q", ["a"], progress=tick)
        first, second = self.server.requests
        return second.at - first.at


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

    def test_a_private_authority_needs_no_extensions_but_is_still_verified(self):
        folder = Path(self.enter(tempfile.TemporaryDirectory()))
        (folder / "empty.cnf").write_text("[req]\ndistinguished_name=name\n[name]\n")
        new = "req -config empty.cnf -newkey rsa:2048 -nodes"

        def openssl(command):
            subprocess.run(
                ["openssl", *command.split()], cwd=folder, check=True, capture_output=True
            )

        def score(address, trusted):
            (folder / "names").write_text(f"subjectAltName=IP:{address}")
            openssl("x509 -req -in csr -CA ca -CAkey ca.key -set_serial 2 -extfile names -out pem")
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(folder / "pem", folder / "key")
            server = shared.Server(lambda request: shared.answer(2))
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            os.environ["SSL_CERT_FILE"] = str(folder / trusted)
            with server:
                return JevClient(base_url=server.url.replace("http", "https")).score("q", ["a"])

        def as_from_python_3_13(create=ssl.create_default_context):
            context = create()
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            return context

        self.enter(mock.patch("ssl.create_default_context", as_from_python_3_13))
        for name in "ca", "stranger":
            authority = f"-x509 -addext basicConstraints=CA:TRUE -subj /CN={name}"
            openssl(f"{new} {authority} -keyout {name}.key -out {name}")
        openssl(f"{new} -subj /CN=server -keyout key -out csr")
        self.assertEqual(score("127.0.0.1", "ca"), [2])
        for address, trusted in ("127.0.0.2", "ca"), ("127.0.0.1", "stranger"):
            with self.assertRaises(JevError) as caught:
                score(address, trusted)
            self.assertEqual(caught.exception.status, 495)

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
