"""Routes `http.client`, urllib3 and httpx to the test's fake server. urllib, requests and boto3 are built on those.

Only the connection is replaced, so each library's own redirects, retries, cookies and errors still run.
"""

import http.client
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest import mock

from .._errors import Denied, HostError
from .._report import note_refusal
from ._servers import Servers

# From a host and a port to what answers for them, or to `None` for a real connection.
Router = Callable[[str, int], Servers | None]

_PORTS = {"http": 80, "https": 443}


def patch(patches: ExitStack, route: Router) -> None:
    """Libraries that are installed are imported now, since a handler may import one as it runs."""
    modules = [http.client, *([import_module("urllib3.connection")] if find_spec("urllib3") else [])]
    for module in modules:
        for scheme, kind in (("http", module.HTTPConnection), ("https", module.HTTPSConnection)):
            patches.enter_context(mock.patch.object(kind, "connect", _connector(kind.connect, scheme, route)))
    if find_spec("httpx"):
        _patch_httpx(patches, import_module("httpx"), route)


def _connector(real_connect: Callable[[Any], None], scheme: str, route: Router) -> Callable[[Any], None]:
    def connect(connection: Any) -> None:
        servers = route(connection.host, connection.port)
        if servers is None:
            return real_connect(connection)
        port = "" if connection.port == _PORTS[scheme] else f":{connection.port}"
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        connection.sock, far_end = socket.socketpair()
        # urllib3 warns of an HTTPS connection that does not say this.
        connection.is_verified = True
        threading.Thread(target=_serve, args=(far_end, f"{scheme}://{host}{port}", servers), daemon=True).start()

    return connect


def _serve(stream: socket.socket, origin: str, servers: Servers) -> None:
    # If the test's function raises, the client sees the connection break, and `servers` keeps what fails the test.
    with stream, suppress(BaseException):
        _Exchange(stream, origin, servers)


class _Exchange(BaseHTTPRequestHandler):
    """Answers one request and closes, so that no pool keeps a connection to a finished attempt."""

    protocol_version = "HTTP/1.1"

    def __init__(self, stream: socket.socket, origin: str, servers: Servers) -> None:
        self._origin, self._servers = origin, servers
        no_server: Any = None
        super().__init__(stream, ("", 0), no_server)

    def handle(self) -> None:
        self.raw_requestline = self.rfile.readline()
        if not self.raw_requestline or not self.parse_request():
            return
        # `self.path` has lost any second slash at its start.
        url = self._origin + self.requestline.split()[1]
        try:
            reply = self._servers.http(self.command, url, self.headers.items(), b"".join(self._body()))
        except Denied as error:
            # The client sees only a broken connection, so the job's error has to give the reason.
            note_refusal(str(error))
            raise
        self.send_response_only(reply.status)
        for name, value in (reply.headers | {"content-length": str(len(reply.body)), "connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    def _body(self) -> Iterator[bytes]:
        if self.headers["transfer-encoding"] != "chunked":
            yield self.rfile.read(int(self.headers["content-length"] or 0))
            return
        while length := int(self.rfile.readline().partition(b";")[0], 16):
            yield self.rfile.read(length)
            self.rfile.readline()
        self.rfile.readline()


def _patch_httpx(patches: ExitStack, httpx: Any, route: Router) -> None:
    real_send, real_send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request

    def servers_for(request: Any) -> Servers | None:
        return route(request.url.host, request.url.port or _PORTS.get(request.url.scheme, 0))

    def answer(servers: Servers, request: Any, body: bytes) -> object:
        try:
            reply = servers.http(request.method, str(request.url), request.headers.multi_items(), body)
        except HostError as error:
            # On a node too, a server's failure shows when the response is read.
            raise httpx.ReadError(str(error), request=request) from error
        return httpx.Response(reply.status, headers=reply.headers, stream=httpx.ByteStream(reply.body))

    def send(transport: object, request: Any) -> object:
        servers = servers_for(request)
        return answer(servers, request, request.read()) if servers else real_send(transport, request)

    async def send_async(transport: object, request: Any) -> object:
        servers = servers_for(request)
        if servers is None:
            return await real_send_async(transport, request)
        return answer(servers, request, await request.aread())

    patches.enter_context(mock.patch.object(httpx.HTTPTransport, "handle_request", send))
    patches.enter_context(mock.patch.object(httpx.AsyncHTTPTransport, "handle_async_request", send_async))
