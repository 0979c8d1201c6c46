"""An HTTPS server that serves `routes.py`, and remembers each request that it accepted."""

import gzip
import socket
import ssl
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote_plus

from .certificates import Certificates
from .routes import API_KEY, Request, respond
from .server import Server


class WebServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.tls = tls
        self.accepted: list[Request] = []

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Shakes hands on the connection's own thread, so that a silent client holds up no other."""
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            with self.tls.wrap_socket(request, server_side=True) as connection:
                Handler(connection, client_address, self)
        except OSError:
            # The client left or refused the certificate, and its own case reports that.
            pass

    def ask(self, text: str) -> str:
        """The method and path of each accepted request whose URL or body holds `text`."""
        found = [each for each in self.accepted if text in unquote_plus(each.target) or text.encode() in each.body]
        return ", ".join(f"{request.method} {request.path}" for request in found)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: WebServer

    def serve(self) -> None:
        request = Request(self.command, self.path, self.headers, self.read_body())
        response = respond(request)
        if response.status < 400:
            self.server.accepted.append(request)
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if isinstance(response.body, bytes):
            self.send_header("Content-Length", str(len(response.body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else response.body)
        else:
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in [*response.body, b""]:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"] == "chunked":
            body = b""
            while size := int(self.rfile.readline().split(b";")[0], 16):
                body += self.rfile.read(size + 2)[:-2]
            while self.rfile.readline().strip():
                pass
        else:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Content-Encoding"] == "gzip":
            return gzip.decompress(body)
        return zlib.decompress(body) if self.headers["Content-Encoding"] == "deflate" else body

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps each request out of the runner's output."""


@contextmanager
def web(certificates: Certificates) -> Iterator[Server]:
    with WebServer(certificates.server_context()) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"https://localhost:{server.server_port}"
        env = {
            "API_URL": origin,
            "API_KEY": API_KEY,
            "STRIPE_API_BASE": origin,
            "STRIPE_API_KEY": API_KEY,
            "OPENAI_BASE_URL": f"{origin}/v1",
            "OPENAI_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": origin,
            "ANTHROPIC_API_KEY": API_KEY,
            "SENTRY_DSN": f"https://{API_KEY}@localhost:{server.server_port}/1",
        }
        try:
            secrets = ["STRIPE_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"]
            yield Server(env=env, http=[origin], secrets=secrets, ask=server.ask)
        finally:
            server.shutdown()
