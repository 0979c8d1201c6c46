"""Builds a plugin that has batch handlers and throttles, and runs it on a real node."""

import subprocess
import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from support import BINARY, wait_for
from support.plugins import build_plugin

from thallo.client import Client, JobDead, NewJob, Task

SOURCE = (Path(__file__).parent / "flow/plugin.py").read_text()
# The build has no such variable, so it stops here and has to read the tasks from the source.
FIRST_LINES = {"in the build": "", "only in a node": 'import os\nREGION = os.environ["REGION"]\n'}
# A batch starts when it is full, so no test depends on how quickly its jobs arrive.
CONFIG = """
[partition.default]
backoff = { initial = "1h", max = "1h" }

[plugin.flow]
env = { REGION = "north" }

[task."flow.mixed"]
batch = { size = 7, wait = "1m" }

[task."flow.reverse"]
batch = { size = 4, wait = "1m" }

[task."flow.silent"]
batch = { size = 2, wait = "1m" }
"""


@pytest.fixture(scope="module", params=FIRST_LINES)
def client(request, tmp_path_factory, start_shared_node):
    folder = tmp_path_factory.mktemp("project") / "flow"
    subprocess.run([BINARY, "plugin", "new", "flow", "--lang", "python"], cwd=folder.parent, check=True)
    (folder / "plugin.py").write_text(FIRST_LINES[request.param] + SOURCE)
    node = start_shared_node(CONFIG, plugins=[build_plugin(folder)])
    with Client(node.url, timeout=60) as client:
        yield client
    node.stop()


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


def in_state(client, handle, state):
    return wait_for(lambda: (job := client.job(handle.id)).state == state and job, f"the job to be {state}")


def test_each_job_of_a_batch_has_its_own_outcome_and_follow_ups(client, tenant):
    payloads = [b"not json", "fatal", "retry", "fine", "snooze", "throttle", "crash"]
    handles = client.enqueue_all(NewJob("flow.mixed", payload, tenant=tenant) for payload in payloads)
    states = ["dead", "dead", "retrying", "succeeded", "scheduled", "scheduled", "retrying"]
    jobs = [in_state(client, handle, state) for handle, state in zip(handles, states, strict=True)]
    undecoded, fatal, retry, fine, snooze, throttle, crash = jobs
    assert [job.attempt for job in jobs] == [1, 1, 1, 1, 0, 0, 1]
    assert undecoded.error.startswith("the payload does not decode")
    assert (fatal.error, retry.error, crash.error.splitlines()[0]) == ("never", "later", "KeyError: 'customer'")
    assert (fine.result["size"], fine.result["tenant"]) == (6, tenant)
    assert abs(snooze.run_at - throttle.run_at - timedelta(seconds=3000)) < timedelta(minutes=1)

    [follow_up] = client.jobs(task="flow.whose", tenant=tenant)
    assert (follow_up.id, follow_up.parent) == (fine.result["follow_up"], fine.id)
    assert (follow_up.cost, follow_up.expires_in) == (2, timedelta(hours=1))
    [status] = client.tenants(tenant=tenant)
    assert abs(status.throttled_until - throttle.run_at) < timedelta(minutes=1)


def test_a_batch_that_raises_is_split_until_the_job_at_fault_is_alone(client):
    payloads = [b"\xff1", b"ab", b"poison", b"cd"]
    handles = client.enqueue_all(NewJob(Task("flow.reverse", decode=bytes), payload) for payload in payloads)
    with pytest.raises(JobDead, match="poisoned"):
        handles[2].result(60)
    assert [handles[index].result(60) for index in (0, 1, 3)] == [b"1\xff", b"ba", b"dc"]
    assert [client.job(handle.id).attempt for handle in handles] == [1] * 4


def test_returning_none_makes_all_succeed_and_state_is_refused(client):
    for handle in client.enqueue_all([NewJob("flow.silent"), NewJob("flow.silent")]):
        assert handle.result(60) is None
        assert [line.message for line in client.job(handle.id).log] == ["a batch handler cannot use state"]


def test_a_wrong_count_of_outcomes_is_fatal(client):
    with pytest.raises(JobDead, match="gives one outcome for each item, and this one gave 0 for 1$"):
        client.enqueue("flow.forgetful").result(60)


def test_a_throttle_holds_its_tenant_and_a_later_snooze_holds_none(client, tenant):
    assert in_state(client, client.enqueue("flow.fail", "throttle", tenant=tenant), "scheduled").attempt == 0
    held, other = client.enqueue("flow.whose", tenant=tenant), f"not-{tenant}"
    in_state(client, client.enqueue("flow.fail", "snooze", tenant=other), "scheduled")
    assert client.enqueue("flow.whose", tenant=other).result(60) == other
    assert client.job(held.id).waiting_for.reason == "throttle"


def test_debounced_follow_ups_run_once_with_the_last_payload(client):
    first, *_ = client.enqueue("flow.update", ["a", "b", "c"]).result(60)
    assert client.result(first, 60) == "c"
