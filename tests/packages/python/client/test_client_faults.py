"""Lost replies, servers that are down, and answers that are not a node's."""

import pickle
import ssl
import threading
import traceback

import pytest
from support import wait_for
from support.certificates import certify
from support.proxy import Proxy, lose_reply, lose_request
from support.redis_server import redis_server

from thallo.client import (
    Client,
    Conflict,
    JobDead,
    NewJob,
    Refused,
    Unauthorized,
    Unavailable,
    UnexpectedAnswer,
    Unreachable,
)

STORE_AWAY = 503, b'{"error": {"code": "store_unavailable", "message": "Redis is away"}}', {}


@pytest.mark.parametrize(
    "fault", [lose_reply, lose_request, lambda request: request.forward() and (502, b"", {}), lambda _: STORE_AWAY]
)
def test_a_lost_reply_makes_no_second_job(proxied, proxy, name, store, fault):
    proxy.once("POST", fault)
    handles = proxied.enqueue_all(NewJob("a.b", queue=name) for _ in range(2))
    first, second = proxy.sent("POST")
    assert (first.headers["idempotency-key"], first.body) == (second.headers["idempotency-key"], second.body)
    assert [handle.duplicate for handle in handles] == [False, False]
    assert {job.id for job in proxied.jobs(queue=name)} == {handle.id for handle in handles}


def test_a_lost_reply_makes_no_second_job_when_the_unique_key_is_free_again(proxied, proxy, node, name, store):
    holder = proxied.enqueue("a.b", queue=name, unique="key")

    def end_the_holder(request):
        request.forward()
        node.http.post(f"/v1/jobs/{holder.id}/cancel").raise_for_status()

    proxy.once("POST", end_the_holder)
    handle = proxied.enqueue("a.b", queue=name, unique="key")
    assert (handle.id, handle.duplicate) == (holder.id, True)
    assert [job.id for job in proxied.jobs(queue=name)] == [holder.id]


def test_a_resend_to_another_node_gets_the_answer_of_the_node_that_crashed(connect, start_node, store):
    first = start_node('[node]\nname = "first"', store=store)
    second = start_node('[node]\nname = "second"', store=first.store)

    def crash(request):
        request.forward()
        first.stop()
        proxy.upstream = second.url

    with Proxy(first.url) as proxy:
        proxy.once("POST", crash)
        client = connect(proxy.url, timeout=60, retry_for=60)
        handle = client.enqueue("a.b", queue="unserved")
        assert (handle.duplicate, len(proxy.sent("POST"))) == (False, 2)
        assert [job.id for job in client.jobs()] == [handle.id]


def test_a_unique_job_that_has_ended_before_the_resend_runs_once(proxied, proxy, node, name, store):
    def wait_for_the_end(request):
        request.forward()
        wait_for(lambda: node.http.get("/v1/jobs", params={"group": name, "state": "succeeded"}).json()["jobs"])

    proxy.once("POST", wait_for_the_end)
    handle = proxied.enqueue("math.add", {"a": 1, "b": 2}, group=name, unique=name)
    assert (handle.duplicate, handle.result(60)) == (False, 3)
    assert [job.id for job in proxied.jobs(group=name)] == [handle.id]


def test_jobs_in_doubt_can_be_sent_again(connect, client, proxy, node, name):
    proxy.once("POST", lose_reply, skip=1)
    with pytest.raises(Unreachable) as caught:
        jobs = (NewJob("a.b", "x" * 400_000, queue=name) for _ in range(5))
        connect(proxy.url, token=node.token, retry_for=0, timeout=60).enqueue_all(jobs)
    assert (len(caught.value.stored), len(caught.value.in_doubt)) == (2, 2)
    assert [handle.duplicate for handle in client.enqueue_all(caught.value.in_doubt)] == [True, True]
    assert len(list(client.jobs(queue=name))) == 4


@pytest.mark.parametrize("fault", [lose_reply, lose_request])
def test_cancel_and_delete_report_no_false_failure_after_a_loss(proxied, proxy, name, fault):
    handle = proxied.enqueue("a.b", queue=name)
    proxy.once("POST", fault)
    proxied.cancel(handle.id)
    assert proxied.job(handle.id).state == "cancelled"
    proxy.once("DELETE", fault)
    proxied.delete(handle.id)
    assert not list(proxied.jobs(queue=name))


@pytest.mark.parametrize("action", ["cancel", "retry"])
def test_a_true_conflict_is_reported_after_a_lost_reply(proxied, proxy, action):
    handle = proxied.enqueue("math.add", {"a": 1, "b": 2})
    handle.result(60)
    proxy.once("POST", lose_reply)
    with pytest.raises(Conflict, match="succeeded"):
        getattr(proxied, action)(handle.id)


@pytest.mark.parametrize("is_forwarded", [True, False])
def test_a_retry_acts_once_though_the_job_is_dead_again_before_the_resend(proxied, proxy, node, store, is_forwarded):
    handle = proxied.enqueue("probe.fatal", "no")
    with pytest.raises(JobDead) as first:
        handle.result(60)

    def let_it_die_again(request):
        request.forward()
        node.http.get(f"/v1/jobs/{handle.id}?wait=60s").raise_for_status()

    proxy.once("POST", let_it_die_again if is_forwarded else lose_request)
    proxied.retry(handle.id)
    with pytest.raises(JobDead) as second:
        handle.result(60)
    assert second.value.job.finished_at > first.value.job.finished_at
    assert sum(request.path.endswith("/retry") for request in proxy.requests) == (1 if is_forwarded else 2)


def test_a_retry_that_timed_out_is_not_sent_again(connect, proxy, node, client, name):
    handle = client.enqueue("a.b", queue=name)
    client.cancel(handle.id)
    proxy.once("POST", lambda _: (504, b"", {}))
    with pytest.raises(Unreachable, match="504") as caught:
        connect(proxy.url, token=node.token, retry_for=0.2).retry(handle.id)
    assert (caught.value.may_have_acted, len(proxy.sent("POST"))) == (True, 1)


def test_waiting_for_a_result_goes_on_after_a_broken_connection(proxied, proxy):
    handle = proxied.enqueue("math.add", {"a": 1, "b": 2})
    proxy.once("GET", lose_reply)
    assert handle.result(60) == 3


def test_a_server_that_is_down_is_unreachable(connect, closed_url):
    client = connect(closed_url, retry_for="100ms")
    with pytest.raises(Unreachable, match=closed_url) as caught:
        client.enqueue("a.b")
    assert (caught.value.may_have_acted, caught.value.in_doubt) == (False, ())
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(Unreachable):
        client.result("some-id", timeout=0.1)


def test_a_server_that_never_answers_is_given_up(connect):
    released = threading.Event()
    with Proxy() as silent:
        silent.script = lambda _: released.wait() and None
        with pytest.raises(Unreachable, match="timed out") as caught:
            connect(silent.url, timeout=0.1, retry_for=0.1).enqueue("a.b")
        released.set()
    assert [job.task for job in caught.value.in_doubt] == ["a.b"]


def test_a_node_that_has_crashed_is_unreachable_until_it_is_back(connect, start_node, store):
    node = start_node(store=store)
    client = connect(node.url, timeout=60, retry_for=0.1)
    before = client.enqueue("a.b", queue="unserved")
    node.stop()
    with pytest.raises(Unreachable, match=node.url):
        client.enqueue("a.b", queue="unserved")
    node.start()
    after = client.enqueue("a.b", queue="unserved")
    assert {job.id for job in client.jobs()} == {before.id, after.id}


def test_a_wrong_path_is_not_taken_for_a_missing_job(connect, node):
    with pytest.raises(UnexpectedAnswer, match="no such route"):
        connect(f"{node.url}/v1", token=node.token).job("a")


def test_a_store_that_stays_away_is_named(connect, start_node):
    with redis_server() as url:
        node = start_node(store={"url": url})
    with pytest.raises(Unavailable, match=url.removeprefix("redis://")) as caught:
        connect(node.url, timeout=20, retry_for=0).enqueue("a.b")
    assert (caught.value.code, [job.task for job in caught.value.in_doubt]) == ("store_unavailable", ["a.b"])


@pytest.mark.parametrize(("token", "cause"), [("a-wrong-secret", "refused the token"), ("", "needs a token")])
def test_a_wrong_token_is_named_and_never_printed(connect, proxy, store, token, cause):
    client = connect(proxy.url, token=token)
    with pytest.raises(Unauthorized, match=cause) as caught:
        client.enqueue("a.b")
    report = traceback.TracebackException.from_exception(caught.value.with_traceback(None), capture_locals=True)
    assert "a-wrong-secret" not in "".join(report.format()) + repr(client)
    assert len(proxy.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        (200, b"<html>", {"content-type": "text/html"}),
        (200, b"{}", {}),
        (200, b"[]", {}),
        (404, b'{"detail": "Not Found"}', {}),
        (500, b'{"error": "oops"}', {}),
        (307, b"", {"location": "/elsewhere"}),
    ],
)
def test_an_answer_that_is_not_a_nodes_is_named(connect, reply):
    with Proxy() as server:
        server.script = lambda _: reply
        client = connect(server.url)
        calls = [lambda: client.enqueue("a.b"), lambda: client.result("x"), lambda: client.cancel("x")]
        calls += [lambda: next(client.jobs()), lambda: next(client.events()), lambda: next(client.schedules())]
        for call in calls:
            with pytest.raises(UnexpectedAnswer, match=f"not Thallo's: {reply[0]}"):
                call()
    assert len(server.requests) == len(calls)


def test_the_url_and_the_token_come_from_the_environment(connect, node, monkeypatch):
    assert repr(Client()) == "Client('http://127.0.0.1:7420')"
    monkeypatch.setenv("THALLO_URL", f"{node.url}/")
    monkeypatch.setenv("THALLO_TOKEN", f"{node.token}\n")
    assert connect(None).enqueue("math.add", {"a": 1, "b": 2}).result(60) == 3


def test_a_url_may_have_a_path(connect):
    with Proxy() as server:
        server.script = lambda _: (200, b'{"schedules": []}', {})
        list(connect(f"{server.url}/thallo").schedules())
    assert [request.path for request in server.requests] == ["/thallo/v1/schedules"]


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "redis://:secret@localhost"},
        {"url": "http://user:secret@localhost"},
        {"url": "http://localhost:secret"},
        {"url": "localhost:1"},
        {"token": "secret\r\nx: y"},
        {"retry_for": "2m"},
        {"timeout": 0},
    ],
)
def test_wrong_settings_are_refused_without_their_secrets(settings):
    with pytest.raises(Refused) as caught:
        Client(**settings)
    assert "secret" not in "".join(traceback.format_exception(caught.value.with_traceback(None)))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1"])
def test_a_proxy_of_the_environment_is_not_used_for_a_loopback_node(connect, node, proxy, monkeypatch, host):
    for variable in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(variable, proxy.url)
    for variable in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(variable, raising=False)
    assert connect(node.url.replace("127.0.0.1", host), token=node.token).enqueue("probe.echo", 1).result(60) == 1
    assert proxy.requests == []


def test_tls_trusts_the_given_context_and_does_not_retry_an_unknown_certificate(connect, node, tmp_path):
    certificates, server, handshakes = certify(tmp_path), Proxy(node.url), []
    context = certificates.server_context()
    context.sni_callback = lambda *_: handshakes.append(1)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = f"https://localhost:{server.server_port}"
    with server:
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            list(connect(url, token=node.token).schedules())
        assert len(handshakes) == 1
        trusting = ssl.create_default_context(cafile=certificates.authority)
        assert connect(url, token=node.token, tls=trusting).enqueue("probe.echo", 1).result(60) == 1
