"""What the HTTPS server answers: a few general routes, and imitations of the services that SDKs call."""

import base64
import gzip
import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl, urlsplit

API_KEY = "sk_test_local"
MEETING_SECONDS = 15


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def fields(self) -> Any:
        """The body, whether it is a form or JSON."""
        if "urlencoded" in self.headers.get("Content-Type", ""):
            return dict(parse_qsl(self.body.decode()))
        return json.loads(self.body or "{}")

    def has_key(self) -> bool:
        scheme, _, credentials = self.headers.get("Authorization", "").partition(" ")
        basic = base64.b64decode(credentials).decode() if scheme == "Basic" else ""
        return any(API_KEY in text for text in [basic, self.target, *self.headers.values()])


@dataclass(frozen=True)
class Response:
    # A list is sent in chunks.
    body: bytes | list[bytes]
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 200


def as_json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value).encode(), {"Content-Type": "application/json"}, status)


def as_events(events: list[str]) -> Response:
    return Response([f"{event}\n\n".encode() for event in events], {"Content-Type": "text/event-stream"})


def echo(request: Request) -> Response:
    """Gives the request back, in gzip if the client takes that."""
    response = as_json({"method": request.method, "query": request.query, "body": request.fields})
    if isinstance(response.body, bytes) and "gzip" in request.headers.get("Accept-Encoding", ""):
        return Response(gzip.compress(response.body), response.headers | {"Content-Encoding": "gzip"})
    return response


def redirect(request: Request) -> Response:
    return Response(b"", {"Location": request.target.replace("/redirect", "/echo", 1)}, 307)


def slow(request: Request) -> Response:
    time.sleep(int(request.query["ms"]) / 1000)
    return as_json({"slept": int(request.query["ms"])})


_meetings: dict[str, threading.Barrier] = {}


def meet(request: Request) -> Response:
    """Answers once `n` requests with the same `id` wait here together, which proves that they overlap."""
    meeting = _meetings.setdefault(request.query["id"], threading.Barrier(int(request.query["n"])))
    try:
        meeting.wait(MEETING_SECONDS)
    except threading.BrokenBarrierError:
        return as_json({"error": "the requests did not overlap"}, 409)
    return as_json({"met": meeting.parties})


def stripe_customer(request: Request) -> Response:
    return as_json({"id": "cus_1", "object": "customer", "email": request.fields["email"]})


def elasticsearch_index(request: Request) -> Response:
    headers = {"Content-Type": "application/json", "X-Elastic-Product": "Elasticsearch"}
    return Response(b'{"_id": "1", "result": "created"}', headers, 201)


def answer_words(request: Request) -> list[str]:
    """A model's answer is the prompt in upper case."""
    return [f"{word} " for word in request.fields["messages"][-1]["content"].upper().split()]


def openai_chat(request: Request) -> Response:
    head = {"id": "chatcmpl-1", "created": 1, "model": request.fields["model"]}
    if not request.fields.get("stream"):
        message = {"role": "assistant", "content": "".join(answer_words(request)).strip()}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return as_json(head | {"object": "chat.completion", "choices": [choice]})
    choices = [{"index": 0, "delta": {"content": word}, "finish_reason": None} for word in answer_words(request)]
    chunks = [json.dumps(head | {"object": "chat.completion.chunk", "choices": [choice]}) for choice in choices]
    return as_events([f"data: {chunk}" for chunk in [*chunks, "[DONE]"]])


def anthropic_message(request: Request) -> Response:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.fields["model"], "usage": usage}
    if not request.fields.get("stream"):
        content = [{"type": "text", "text": "".join(answer_words(request)).strip()}]
        return as_json(message | {"content": content, "stop_reason": "end_turn"})
    deltas = [{"type": "text_delta", "text": word} for word in answer_words(request)]
    events: list[dict[str, object]] = [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    return as_events([f"event: {event['type']}\ndata: {json.dumps(event)}" for event in events])


Route = Callable[[Request], Response]

OPEN_ROUTES: dict[str, Route] = {
    "/echo": echo,
    "/redirect": redirect,
    "/slow": slow,
    "/meet": meet,
    "/v1/traces": lambda request: Response(b""),
    "/metrics/job/billing": lambda request: Response(b""),
}

# These refuse a request that lacks the key.
SERVICE_ROUTES: dict[str, Route] = {
    "/v1/customers": stripe_customer,
    "/v1/chat/completions": openai_chat,
    "/v1/messages": anthropic_message,
    "/api/1/envelope/": lambda request: as_json({}),
    "/api/chat.postMessage": lambda request: as_json({"ok": True, "channel": request.fields["channel"]}),
    "/2010-04-01/Accounts/AC1/Messages.json": lambda request: as_json({"sid": "SM1", "status": "queued"}, 201),
    "/v3/mail/send": lambda request: Response(b"", status=202),
    "/repos/shop/site/issues": lambda request: as_json({"number": 1, "title": request.fields["title"]}, 201),
    "/rest/v1/orders": lambda request: as_json([request.fields], 201),
    "/orders/_doc": elasticsearch_index,
}


def respond(request: Request) -> Response:
    route = OPEN_ROUTES.get(request.path) or SERVICE_ROUTES.get(request.path)
    if route is None:
        return as_json({"error": {"message": f"there is no {request.path}"}}, 404)
    if request.path in SERVICE_ROUTES and not request.has_key():
        return as_json({"error": {"message": "the key is wrong"}}, 401)
    try:
        return route(request)
    except (KeyError, ValueError) as error:
        return as_json({"error": {"message": f"a bad request: {error!r}"}}, 400)
