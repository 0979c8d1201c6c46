"""Jobs get the trace of the code that enqueues them, from the real OpenTelemetry."""

import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest
from opentelemetry import propagate, trace
from opentelemetry.sdk.trace import TracerProvider

from thallo.client import AsyncClient, Client, NewJob

TRACER = TracerProvider().get_tracer("tests")
OWN = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def current():
    """The headers that OpenTelemetry's own propagator writes."""
    propagate.inject(headers := {})
    assert "traceparent" in headers
    return headers


def test_a_job_gets_the_current_span_and_its_state(client, name):
    # The flags say that this trace is not sampled.
    incoming = propagate.extract({"traceparent": OWN[:-1] + "0", "tracestate": "a=1,b=2"})
    with TRACER.start_as_current_span("request", incoming):
        handle, expected = client.enqueue("a.b", queue=name, headers={"k": "v", "TraceState": "old=1"}), current()
    assert expected["tracestate"] == "a=1,b=2"
    assert client.job(handle.id).headers == {"k": "v"} | expected


def test_a_job_outside_a_trace_gets_none(client, name):
    with trace.NoOpTracer().start_as_current_span("no SDK"):
        inside = client.enqueue("a.b", queue=name)
    assert [client.job(it.id).headers for it in (inside, client.enqueue("a.b", queue=name))] == [{}, {}]


def test_each_job_of_a_batch_gets_it_unless_it_has_its_own_or_no_room(client, name):
    own, full = {"TraceParent": OWN}, {"k": "v" * 65_500}
    jobs = [NewJob("a.b", queue=name, headers=headers) for headers in (None, own, full)]
    # The same objects are enqueued twice, and keep nothing of the first trace.
    for _ in range(2):
        with TRACER.start_as_current_span("request"):
            handles, expected = client.enqueue_all(jobs), current()
        assert [client.job(handle.id).headers for handle in handles] == [expected, own, full]


def test_a_job_in_an_outbox_gets_it():
    with closing(sqlite3.connect(":memory:")) as connection, TRACER.start_as_current_span("request"):
        connection.execute("CREATE TABLE thallo_outbox (queue, job)")
        Client().enqueue_in(connection, "a.b")
        [(job,)] = connection.execute("SELECT job FROM thallo_outbox")
        assert json.loads(job)["headers"] == current()


@pytest.fixture
def instrumented(monkeypatch):
    """Makes httpx send the current span with each request, as its instrumentation does."""
    send = httpx.AsyncHTTPTransport.handle_async_request

    def send_with_trace(transport, request):
        propagate.inject(request.headers)
        return send(transport, request)

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", send_with_trace)


@pytest.mark.usefixtures("instrumented")
def test_calls_that_share_a_request_each_keep_their_own_trace_or_none(node, proxy, name):
    async def traced(client):
        with TRACER.start_as_current_span("request"):
            return await client.enqueue("a.b", queue=name), current()

    async def untraced(client):
        return await client.enqueue("a.b", queue=name), {}

    async def main():
        async with AsyncClient(proxy.url, token=node.token, timeout=60) as client:
            calls = await asyncio.gather(traced(client), untraced(client), traced(client))
            calls.append(await traced(client))
            assert [(await client.job(handle.id)).headers for handle, _ in calls] == [it for _, it in calls]
            return calls[-1][1]

    lone = asyncio.run(main())
    assert [request.headers.get("traceparent") for request in proxy.sent("POST")] == [None, lone["traceparent"]]


def test_a_program_without_opentelemetry_does_not_load_it(node, name):
    script = """
import asyncio, sys
from thallo.client import AsyncClient, Client
url, token, queue = sys.argv[1:]
Client(url, token=token, timeout=60).enqueue("a.b", queue=queue)
asyncio.run(AsyncClient(url, token=token, timeout=60).enqueue("a.b", queue=queue))
print([name for name in sys.modules if name.startswith("opentelemetry")])
"""
    command = [sys.executable, "-c", script, node.url, node.token, name]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
