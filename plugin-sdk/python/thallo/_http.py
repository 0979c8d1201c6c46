"""HTTP and HTTPS requests, to the origins of the plugin's `http` grant."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypedDict, Unpack

from ._errors import Duration, Failed, Invalid
from ._host import call, call_async, interface, millis, text, to_json

_http = interface("http")


class RequestOptions(TypedDict, total=False):
    headers: Mapping[str, str]
    body: bytes | str
    json: object
    """The alternative to `body`. Its type is `application/json` unless a header gives another."""
    timeout: Duration


@dataclass(frozen=True)
class Response:
    """A whole response."""

    status: int
    headers: Mapping[str, str]
    """Names are in lower case. The values of a repeated header are joined by commas."""
    body: bytes
    url: str
    """Where it came from, after any redirects."""

    @property
    def ok(self) -> bool:
        """Whether the status is 2xx."""
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        """The body as UTF-8, with anything else replaced."""
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        """The body as JSON."""
        return json.loads(self.body)

    def raise_for_status(self) -> Self:
        """Raises `Failed` unless the status is 2xx."""
        if not self.ok:
            raise Failed(f"the server answered {self.status}")
        return self


class Http:
    """Sends requests, and follows redirects. Any status is a response."""

    def get(self, url: str, **options: Unpack[RequestOptions]) -> Response:
        return self.request("GET", url, **options)

    def post(self, url: str, **options: Unpack[RequestOptions]) -> Response:
        return self.request("POST", url, **options)

    def request(self, method: str, url: str, **options: Unpack[RequestOptions]) -> Response:
        return _response(call(_http.send, _request(method, url, options)))

    async def get_async(self, url: str, **options: Unpack[RequestOptions]) -> Response:
        return await self.request_async("GET", url, **options)

    async def post_async(self, url: str, **options: Unpack[RequestOptions]) -> Response:
        return await self.request_async("POST", url, **options)

    async def request_async(self, method: str, url: str, **options: Unpack[RequestOptions]) -> Response:
        """`request`, while other tasks go on."""
        return _response(await call_async("http", _request(method, url, options)))


def _request(method: str, url: str, options: RequestOptions) -> Any:
    if unknown := options.keys() - RequestOptions.__optional_keys__:
        raise Invalid(f"a request takes `headers`, `body`, `json` and `timeout`, not `{min(unknown)}`")
    headers = {
        text(name, "a header's name").lower(): text(value, f"the header {name}")
        for name, value in options.get("headers", {}).items()
    }
    body = options.get("body", b"")
    if "json" in options:
        if "body" in options:
            raise Invalid("give a request `body` or `json`, not both")
        body = to_json(options["json"], "the request's body")
        headers.setdefault("content-type", "application/json")
    data = bytes(body) if isinstance(body, bytes | bytearray) else text(body, "a body that is not bytes").encode()
    timeout = millis(options["timeout"]) if "timeout" in options else None
    return _http.Request(text(method, "a method"), text(url, "a URL"), list(headers.items()), data, timeout)


def _response(response: Any) -> Response:
    received: dict[str, str] = {}
    for name, value in response.headers:
        received[name] = f"{received[name]}, {value}" if name in received else value
    return Response(response.status, received, response.body, response.url)
