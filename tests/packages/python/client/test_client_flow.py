"""Tenants, debouncing and expiry, against a real node. The fixture `either` also holds the fake clients to it."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
from support.proxy import lose_reply, lose_request

from thallo.client import AsyncClient, JobCancelled, NewJob, Refused, ResultTimeout

HOUR = timedelta(hours=1)
LATER = datetime(2090, 1, 2, tzinfo=UTC)
DEBOUNCED = {"unique": "key", "debounce": "1h"}


def test_the_fields_reach_the_node_and_are_shown(either, name):
    fields = {"tenant": "å", "cost": 12, "debounce": HOUR, "debounce_max": 2 * HOUR, "expires_in": 3 * HOUR}
    job = either.job(either.enqueue("a.b", queue=name, unique="key", **fields).id)
    assert ({field: getattr(job, field) for field in fields}, job.state) == (fields, "scheduled")
    assert abs(job.expires_at - job.enqueued_at - 3 * HOUR) < timedelta(seconds=10)
    job = either.job(either.enqueue("a.b", queue=name, tenant=UUID(int=7), expires_at=LATER).id)
    assert (job.tenant, job.expires_at, job.expires_in, job.cost) == (str(UUID(int=7)), LATER, None, None)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"debounce": "5s"}, "`debounce` needs a `unique` key"),
        ({"debounce_max": "5s"}, "`debounce_max` needs `debounce`"),
        (DEBOUNCED | {"unique_for": "1h"}, "`debounce` or `unique_for`"),
        (DEBOUNCED | {"delay": "0s"}, "takes no `delay` or `run_at`"),
        (DEBOUNCED | {"run_at": LATER}, "takes no `delay` or `run_at`"),
        (DEBOUNCED | {"debounce_max": "59m"}, "at least as long"),
        (DEBOUNCED | {"expires_in": "1h"}, "expire before its `debounce`"),
        ({"expires_in": "1h", "delay": "1h"}, "expire before its `delay`"),
        ({"expires_in": "1h", "run_at": LATER}, "expire before its `run_at`"),
        ({"expires_at": LATER, "run_at": LATER}, "expire before its `run_at`"),
        ({"expires_at": LATER, "expires_in": "1h"}, "not both"),
        ({"expires_in": "0s"}, "longer than zero"),
        ({"expires_at": LATER.replace(year=9000)}, "100 years"),
        ({"cost": 0}, "`cost` must be"),
        ({"tenant": ""}, "is empty"),
        ({"tenant": "a\n"}, "control character"),
    ],
)
def test_a_job_is_refused_before_it_is_sent_as_the_node_would_refuse_it(node, fields, cause):
    with pytest.raises(Refused, match=cause):
        NewJob("a.b", **fields)
    body = json.dumps({"task": "a.b"} | fields, default=datetime.isoformat)
    response = node.http.post("/v1/jobs", content=body, headers={"content-type": "application/json"})
    assert (response.status_code, cause in response.text) == (400, True), response.text


def test_a_debounced_job_takes_the_last_payload_and_headers(either, name):
    first = either.enqueue("a.b", b"\xff", queue=name, headers={"n": "1"}, **DEBOUNCED)
    last = either.enqueue("a.b", 2, queue=name, **DEBOUNCED)
    plain = either.enqueue("a.b", 3, queue=name, unique="key")
    assert [(it.id, it.duplicate) for it in (last, plain)] == [(first.id, True)] * 2
    assert [(job.payload, job.headers) for job in either.jobs(queue=name)] == [(2, {})]


def test_updates_behind_another_holder_of_the_key_become_one_more_job(either, name):
    holder = either.enqueue("a.b", 0, queue=name, unique="key")
    successor, update = (either.enqueue("a.b", value, queue=name, **DEBOUNCED) for value in (1, 2))
    assert (successor.duplicate, update.duplicate, update.id) == (False, True, successor.id)
    assert {job.id: job.payload for job in either.jobs(queue=name)} == {holder.id: 0, successor.id: 2}


def test_a_fake_records_the_fields_and_the_last_payload(fake):
    for value in (1, 2):
        fake.enqueue_in(object(), "a.b", value, tenant=7, cost=3, expires_at=LATER, **DEBOUNCED)
    [job] = fake.enqueued
    assert (job.payload, job.tenant, job.cost, job.debounce, job.expires_at) == (2, "7", 3, HOUR, LATER)


@pytest.mark.parametrize("fault", [lose_reply, lose_request])
def test_the_last_of_concurrent_debounced_calls_wins_through_a_resend(node, proxy, name, store, fault):
    async def main():
        async with AsyncClient(proxy.url, token=node.token, timeout=60, retry_for=60) as client:
            # These fill three requests.
            calls = [client.enqueue("a.b", number, queue=name, **DEBOUNCED) for number in range(2500)]
            [id] = {handle.id for handle in await asyncio.gather(*calls)}
            return await client.job(id)

    proxy.once("POST", fault, skip=1)
    assert (asyncio.run(main()).payload, len(proxy.sent("POST"))) == (2499, 4)


def test_a_request_that_arrives_after_its_resend_and_a_later_update_changes_nothing(proxied, proxy, name, store):
    handle = proxied.enqueue("a.b", "first", queue=name, **DEBOUNCED)
    proxy.once("POST", lose_request)
    for value in ("delayed", "last"):
        proxied.enqueue("a.b", value, queue=name, **DEBOUNCED)
    status, *_ = proxy.sent("POST")[1].forward()
    assert (status // 100, proxied.job(handle.id).payload) == (2, "last")


def test_an_expired_job_says_so(client, store):
    with pytest.raises(JobCancelled, match="was cancelled: it expired") as caught:
        client.enqueue("math.add", expires_at=datetime.now(UTC) - HOUR).result(60)
    assert (caught.value.job.error, caught.value.job.attempt) == ("expired", 0)


def test_a_job_says_what_it_waits_for(client, name):
    holder = client.enqueue("a.b", unique=name, run_at=LATER)
    successor = client.enqueue("a.b", unique=name, debounce=1)
    waits = [client.job(handle.id).waiting_for for handle in (holder, successor)]
    assert [(it.reason, it.job, it.until) for it in waits] == [("time", None, LATER), ("unique_key", holder.id, None)]
    with pytest.raises(ResultTimeout) as caught:
        successor.result(0)
    assert waits[1].message in str(caught.value)


def test_jobs_are_filtered_by_tenant_and_tenants_are_listed_by_backlog(either, name):
    either.enqueue_all(NewJob("a.b", queue=name, tenant=tenant) for tenant in (7, "big", "big", None))
    assert [job.tenant for job in either.jobs(queue=name, tenant=7)] == ["7"]
    big, small = either.tenants(queue=name)
    assert [(it.queue, it.tenant, it.backlog, it.ready, it.running) for it in (big, small)] == [
        (name, "big", 2, 2, 0),
        (name, "7", 1, 1, 0),
    ]
    assert big.waiting_since <= datetime.now(UTC)
    assert (either.tenants(queue=name, limit=1), either.tenants(queue=name, tenant=7)) == ([big], [small])


@pytest.mark.parametrize("tenant", ["acme", "..", "a/b?c é"])
def test_a_tenant_is_limited_paused_and_resumed(either, name, tenant):
    def status():
        [it] = either.tenants(queue=name, tenant=tenant)
        return it.concurrency, it.rate, it.weight, it.overridden, it.paused, it.paused_until

    either.enqueue("a.b", queue=name, tenant=tenant)
    assert either.limit_tenant(name, tenant, concurrency=2, rate="5/s") is None
    either.limit_tenant(name, tenant, weight=3)
    either.pause_tenant(name, tenant)
    assert status() == (2, "5/s", 3, True, True, None)
    either.pause_tenant(name, tenant, duration="1h")
    assert abs(status()[-1] - datetime.now(UTC) - HOUR) < timedelta(minutes=1)
    either.resume_tenant(name, tenant)
    either.limit_tenant(name, tenant, reset=True)
    assert status() == (None, None, 1, False, False, None)


def test_a_paused_tenants_job_runs_once_it_is_resumed(client, name, store):
    assert name in client.pause_tenant("default", name)
    handle = client.enqueue("math.add", {"a": 1, "b": 2}, tenant=name)
    assert client.job(handle.id).waiting_for.reason == "tenant_paused"
    client.resume_tenant("default", name)
    assert handle.result(60) == 3


def test_a_change_is_sent_again_after_a_lost_reply(proxied, proxy, name):
    proxy.once("POST", lose_reply)
    proxied.limit_tenant(name, "acme", concurrency=4)
    assert ([it.concurrency for it in proxied.tenants(queue=name)], len(proxy.sent("POST"))) == ([4], 2)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda client: client.limit_tenant("q", "t"), "give a `concurrency`"),
        (lambda client: client.limit_tenant("q", "t", rate="fast"), "is not a rate"),
        (lambda client: client.limit_tenant("q", "t", concurrency=0), "above zero"),
        (lambda client: client.limit_tenant("q", "t", rate=HOUR), "do not encode"),
        (lambda client: client.pause_tenant("q", ""), "the tenant is empty"),
        (lambda client: client.pause_tenant("q", "t", duration="soon"), "`duration` must be"),
        (lambda client: client.tenants(limit=0), "`limit` is from 1"),
    ],
)
def test_a_wrong_request_about_tenants_is_refused(client, mistake, cause):
    with pytest.raises(Refused, match=cause):
        mistake(client)
