"""A stand-in for Jev on loopback, over TLS, with set delays. It needs the trustme package."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import ssl
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import trustme

_REPLY = json.dumps({"answers": {"usefulness": {"score": 2}}, "usage": {"input_tokens": 600}})


class Running(NamedTuple):
    url: str
    certificate: str  # the path for SSL_CERT_FILE
    connections: Any  # .value counts them


def _serve(pem: str, handshake: float, reply: float, port: Any, connections: Any) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(reply)
            head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(_REPLY)}\r\n\r\n"
            self.wfile.write((head + _REPLY).encode())

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

        def finish_request(self, request: Any, client_address: Any) -> None:
            with connections.get_lock():
                connections.value += 1
            time.sleep(handshake)
            with contextlib.suppress(OSError), context.wrap_socket(request, True) as secure:
                Handler(secure, client_address, self)

    server = Server(("127.0.0.1", 0), Handler)
    port.put(server.server_port)
    server.serve_forever()


@contextlib.contextmanager
def running(handshake: float = 0, reply: float = 0) -> Iterator[Running]:
    """Serve from another process, so that the server does not share the client's interpreter."""
    authority, processes = trustme.CA(), multiprocessing.get_context("spawn")
    identity = authority.issue_cert("127.0.0.1", "jev.invalid").private_key_and_cert_chain_pem
    port, connections = processes.Queue(), processes.Value("i", 0)
    with identity.tempfile() as pem, authority.cert_pem.tempfile() as certificate:
        server = processes.Process(target=_serve, args=(pem, handshake, reply, port, connections))
        server.start()
        try:
            yield Running(f"https://127.0.0.1:{port.get(timeout=60)}", certificate, connections)
        finally:
            server.kill()
            server.join()
