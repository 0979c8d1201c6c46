"""Checks a request of `ctx.http` and follows its redirects, as a node does. Libraries do both for themselves."""

import re
from dataclasses import replace
from urllib.parse import urljoin, urlsplit

from .._errors import Failed, Invalid
from ._records import Request
from ._rules import quoted
from ._secrets import has_placeholder
from ._servers import HttpReply, Servers, origin_of

_MAX_REDIRECTS = 10
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NODES_HEADERS = {"connection", "host", "http2-settings", "keep-alive", "transfer-encoding", "upgrade"}
_NODES_HEADERS |= {"proxy-authenticate", "proxy-authorization", "proxy-connection"}
_BODY_HEADERS = {"content-encoding", "content-type"}
# Any other header may be a credential, and does not follow a redirect to another origin.
_HARMLESS_HEADERS = {"accept", "accept-encoding", "accept-language", "range", "traceparent", "tracestate", "user-agent"}
_HARMLESS_HEADERS |= _BODY_HEADERS


def send(servers: Servers, request: Request) -> tuple[str, HttpReply]:
    """Gives the last reply, and the URL that it came from."""
    _check(request)
    for _ in range(_MAX_REDIRECTS + 1):
        reply = servers.http(request.method, request.url, request.headers.items(), request.body)
        is_followed = reply.status in (303, 307, 308) or (reply.status in (301, 302) and request.method != "POST")
        if not is_followed or "location" not in reply.headers:
            return request.url, reply
        kept = {name: it for name, it in request.headers.items() if not has_placeholder(servers.secrets, name, it)}
        request = _redirected(replace(request, headers=kept), reply)
    raise Failed(f"HTTP to {origin_of(request.url)}: more than {_MAX_REDIRECTS} redirects")


def _check(request: Request) -> None:
    for name, value in request.headers.items():
        if not _TOKEN.fullmatch(name):
            raise Invalid(f"{quoted(name)} is not a header's name")
        if name in _NODES_HEADERS:
            raise Invalid(f"the header `{name}` is the node's to set")
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise Invalid(f"the header `{name}` has a control character")
    if not _TOKEN.fullmatch(request.method):
        raise Invalid(f"{quoted(request.method)} is not an HTTP method")
    url = urlsplit(request.url)
    if not url.scheme:
        raise Invalid("the URL does not parse: relative URL without a base")
    if url.scheme not in ("http", "https"):
        raise Invalid("the URL starts with neither http:// nor https://")
    if url.username or url.password:
        raise Invalid("the URL holds credentials; send them in an `authorization` header")


def _redirected(request: Request, reply: HttpReply) -> Request:
    url, names = urljoin(request.url, reply.headers["location"]), set(request.headers)
    if urlsplit(url).scheme not in ("http", "https"):
        raise Failed(f"HTTP to {origin_of(request.url)}: it redirects to no HTTP URL")
    if origin_of(url) != origin_of(request.url):
        names &= _HARMLESS_HEADERS
    if reply.status == 303 and request.method != "HEAD":
        request, names = replace(request, method="GET", body=b""), names - _BODY_HEADERS
    return replace(request, url=url, headers={name: value for name, value in request.headers.items() if name in names})
