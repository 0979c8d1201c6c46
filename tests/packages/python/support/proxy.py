"""An HTTP server that a test scripts. In front of a node, it can lose, delay or replace requests and replies."""

import threading
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes
    client_port: int
    upstream: str | None

    def forward(self):
        """The node's reply, as a script gives it."""
        connection = HTTPConnection(self.upstream.removeprefix("http://"))
        try:
            connection.request(self.method, self.path, self.body, self.headers | {"host": "localhost"})
            response = connection.getresponse()
            return response.status, response.read(), {"content-type": response.headers["content-type"]}
        finally:
            connection.close()


class Proxy(ThreadingHTTPServer):
    """`script(request)` gives a reply as (status, body, headers), or None to close the connection without one."""

    def __init__(self, upstream=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.script = [], Seen.forward

    def once(self, method, script, *, skip=0):
        """Scripts one request with this method, after `skip` such requests. All others are forwarded."""
        matches = []

        def choose(request):
            matches.extend([request] if request.method == method else [])
            is_chosen = len(matches) == skip + 1 and matches[-1] is request
            return script(request) if is_chosen else request.forward()

        self.script = choose

    def sent(self, method):
        return [request for request in self.requests if request.method == method]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that has given up closes its connection, which is no fault here."""


def lose_reply(request):
    request.forward()


def lose_request(request):
    return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Seen(self.command, self.path, headers, body, self.client_address[1], self.server.upstream)
        self.server.requests.append(request)
        if (reply := self.server.script(request)) is None:
            self.close_connection = True
            return
        status, body, headers = reply
        self.send_response(status)
        for name, value in (headers | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass
