"""A real node sends jobs to FastAPI and to Django, on each kind of store."""

import base64
import uuid

import pytest
from app_support import OTHER_SECRET, SECRET, app_config, enqueue, job_in_state
from support import wait_for


@pytest.fixture(scope="module", params=["fastapi", "django-wsgi", "django-asgi"])
def app(request, shop):
    return shop(request.param)


@pytest.fixture(scope="module")
def node(start_shared_node, store, app):
    config = app_config("billing", app.url) + 'enqueue = ["mail.send"]\n' + app_config("mail", app.url)
    config += app_config("stranger", app.url, OTHER_SECRET) + app_config("small", f"{app.url}/small")
    node = start_shared_node(config, store=store)
    yield node
    node.stop()


def test_a_handler_gets_its_job_and_gives_a_result_and_a_log(node):
    job = node.run("billing", ["é", 2**70], group="g", headers={"a": "b"}, max_attempts=3, tenant="acme")
    told = {"id": job["id"], "queue": "default", "attempt": 1, "max_attempts": 3, "group": "g", "headers": {"a": "b"}}
    told |= {"task": job["task"], "tenant": "acme"}
    assert job["result"] == {"payload": ["é", 2**70], "job": told, "parent": None}
    assert [(line["level"], line["message"]) for line in job["log"]] == [("warn", f"got ['é', {2**70}]")]


def test_bytes_stay_bytes(node):
    data = bytes(range(256)) * 1000
    job_id = enqueue(node, "billing.reverse", payload_base64=base64.b64encode(data).decode())
    assert base64.b64decode(job_in_state(node, job_id, "succeeded")["result_base64"]) == data[::-1]


def test_a_payload_is_validated(node):
    assert node.run("billing.total", [{"cents": 1}, {"cents": 2}])["result"] == 3
    job = node.run("billing.total", [{"cents": "many"}])
    assert job["state"] == "dead"
    assert "0.cents: Input should be a valid integer" in job["error"]


def test_fatal_ends_the_job_at_once(node):
    job = node.run("billing.refuse")
    assert (job["state"], job["attempt"], job["error"]) == ("dead", 1, "the card is stolen")


def test_retry_spends_an_attempt_and_chooses_the_delay(node):
    job = node.run("billing.retry", 0)
    assert (job["state"], job["attempt"]) == ("succeeded", 2)
    waiting = job_in_state(node, enqueue(node, "billing.retry", payload=86400 * 800), "retrying")
    assert waiting["error"] == "the bank is busy"
    assert int(waiting["run_at"][:4]) >= int(waiting["enqueued_at"][:4]) + 2


def test_snooze_spends_no_attempt(node):
    assert node.run("billing.snooze", max_attempts=1)["result"] == 1


def test_a_throttle_holds_the_tenants_other_jobs_and_spends_no_attempt(node):
    assert job_in_state(node, enqueue(node, "billing.throttle", tenant="slow"), "scheduled")["attempt"] == 0
    held = enqueue(node, "billing.total", payload=[], tenant="slow")
    assert node.run("billing.total", [], tenant="quick")["state"] == "succeeded"
    assert node.http.get(f"/v1/jobs/{held}").json()["waiting_for"]["reason"] == "throttle"


def test_debounced_follow_ups_run_once_with_the_last_payload_and_their_parents_tenant(node):
    first, *_ = node.run("billing.update", [1, 2, 3], tenant="acme")["result"]
    job = job_in_state(node, first, "succeeded")
    assert (job["result"]["payload"], job["tenant"], job["cost"], job["expires_in"]) == (3, "acme", 2, "1h")


def test_a_crash_shows_on_the_job_and_in_the_applications_log(node, app):
    job = node.run("billing.crash", max_attempts=1)
    assert job["error"].startswith("KeyError: 'customer'\n")
    assert 'return {}["customer"]' in job["error"]
    assert job["log"][0]["message"] == "about to crash"
    assert "the task billing.crash failed\nTraceback" in app.log()


def test_follow_ups_run_under_their_ids_and_then_counts_them(node):
    parent = node.run("billing.fan_out", [".main", ".refuse", "mail.send"])
    assert parent["follow_ups"]["first"] == parent["result"]
    counts = job_in_state(node, parent["follow_ups"]["then"], "succeeded")["result"]
    assert counts == {"succeeded": 2, "dead": 1, "cancelled": 0, "duplicates": 0}
    told = job_in_state(node, parent["result"][0], "succeeded")["result"]
    assert told["payload"] == {"a": 1, "b": 2}
    assert (told["parent"], told["job"]["headers"]) == (parent["id"], {"from": "fan_out"})


def test_a_follow_up_for_another_plugin_needs_the_grant(node):
    job = node.run("billing.fan_out", [".main", "mail.purge"], max_attempts=1)
    assert (job["state"], job.get("follow_ups")) == ("dead", None)
    assert "mail.purge" in job["error"]
    assert "enqueue" in job["error"]


def test_a_group_keeps_its_order_through_retries(node):
    group = str(uuid.uuid4())
    ids = [enqueue(node, "billing.append", payload=number, group=group) for number in range(10)]
    assert job_in_state(node, ids[-1], "succeeded")["result"] == list(range(10))


def test_follow_ups_join_a_group_in_the_order_that_they_were_added(node):
    ids = node.run("billing.append_all", list(range(10)))["result"]
    assert job_in_state(node, ids[-1], "succeeded")["result"] == list(range(10))


def test_a_wrong_secret_is_named_on_the_job(node):
    error = node.run("stranger.task", max_attempts=1)["error"]
    assert "401" in error
    assert "the signature does not match" in error
    assert not any(secret[6:] in error + node.log() for secret in (SECRET, OTHER_SECRET))


def test_the_secret_is_masked_if_a_handler_quotes_it(node):
    job = node.run("billing.quote_secret", max_attempts=1)
    assert (job["error"].splitlines()[0], job["log"][0]["message"]) == ("ValueError: ***", "I know ***")


def test_a_body_past_the_limit_is_named_on_the_job(node):
    error = node.run("small.task", "x" * 4_000_000, max_attempts=1)["error"]
    assert "413: the body is larger than the receiver's `max_body` of 1000 bytes" in error


def test_a_running_job_survives_a_stop_only_if_the_server_finishes_its_requests(node, app):
    job_id = enqueue(node, "billing.outlast", payload=app.port, max_attempts=1)
    wait_for((app.folder / job_id).exists, "the handler to start")
    # At SIGTERM, uvicorn finishes its requests, and Django's development server exits at once.
    expected = "succeeded" if "Uvicorn running" in app.log() else "dead"
    app.stop()
    app.start()
    assert job_in_state(node, job_id, expected)["attempt"] == 1


def test_a_deployment_costs_no_attempt_and_brings_the_task_that_a_job_is_parked_for(node, app):
    new_task = f"billing.{uuid.uuid4()}"
    parked = enqueue(node, new_task, max_attempts=1)
    job_in_state(node, parked, "parked")
    app.stop()
    try:
        waiting = enqueue(node, "billing.total", payload=[], max_attempts=1)
        job_in_state(node, waiting, "scheduled")
    finally:
        app.start(NEW_TASK=new_task)
    jobs = [job_in_state(node, job_id, "succeeded") for job_id in (waiting, parked)]
    assert [(job["result"], job["attempt"]) for job in jobs] == [(0, 1), ("deployed", 1)]


@pytest.mark.parametrize("app", ["django-wsgi", "django-asgi"], indirect=True)
def test_a_django_model_is_saved_only_by_an_attempt_that_succeeds(node):
    customer = str(uuid.uuid4())
    for ending, state in [("crash", "dead"), ("return", "succeeded")]:
        assert node.run("billing.invoice", {"customer": customer, "ending": ending}, max_attempts=1)["state"] == state
    assert node.run("billing.invoices", customer)["result"] == 1
