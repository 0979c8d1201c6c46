"""The cases of tenants, throttles, debouncing, expiry and batches."""

from scripts import Job, call, enqueue, then

YEARS_101 = 101 * 365 * 86_400_000


def refused(**options):
    return enqueue(Job("refused"), gives="Invalid", **options)


def racing(label, wins, race, *calls):
    """Each enqueues the id `race`, so only the follow-up of the first to succeed is stored."""
    return Job(label, *calls, enqueue(Job(f"after {label}", state="succeeded" if wins else None), id=race))


def counts(succeeded=0, dead=0, cancelled=0, duplicates=0):
    job = {"task": "script.run", "queue": "default", "max_attempts": 25, "group": None, "headers": {}}
    awaited = {"succeeded": succeeded, "dead": dead, "cancelled": cancelled, "duplicates": duplicates}
    return call("job", job | {"has_parent": True, "awaited": awaited})


def batched(job, **options):
    """The task takes up to 4 jobs in a batch."""
    return enqueue(job, ".run_batch", **options)


def in_batch_of(size, label, *calls, **expected):
    return Job(label, call("batch_size", size), *calls, **expected)


def on_context(inner):
    return call("on_context", inner.gives, inner=inner.fields)


TENANTS = {
    "a follow-up has its parent's tenant, unless it names one": [
        Job(
            "a",
            call("tenant"),
            enqueue(
                Job(
                    "b",
                    call("tenant", "acme"),
                    enqueue(Job("c", call("tenant", "acme")), cost=5),
                    enqueue(Job("d", call("tenant", "other")), tenant="other"),
                    then(Job("then", call("tenant", "acme"))),
                ),
                tenant="acme",
            ),
        ),
    ],
    "tenants take turns": [
        Job(
            "a",
            enqueue(Job("large 1"), tenant="large"),
            enqueue(racing("large 2", False, "turns"), tenant="large"),
            enqueue(racing("small", True, "turns"), tenant="small"),
        ),
    ],
    "a throttle holds only its tenant, and spends no attempt": [
        Job(
            "a",
            enqueue(Job("throttles", call("throttle_once", ms=1500)), tenant="slow"),
            enqueue(racing("held", False, "throttle"), tenant="slow"),
            enqueue(racing("free", True, "throttle"), tenant="quick", delay=100),
        ),
    ],
    "contradictory fields are refused": [
        Job(
            "a",
            *(refused(tenant=name) for name in ("", "a\n", "n" * 257)),
            refused(cost=0),
            refused(debounce=5),
            refused(unique="k", debounce_max=5),
            refused(unique="k", debounce=5, debounce_max=4),
            refused(unique="k", debounce=5, delay=1),
            refused(unique="k", debounce=5, unique_for=9),
            refused(unique="k", debounce=5, expires_in=5),
            refused(expires_in=0),
            refused(expires_in=YEARS_101),
            refused(expires_in=5, delay=5),
            then(Job("debounced then"), gives="Invalid", unique="k", debounce=5),
        ),
    ],
}

DEBOUNCE = {
    "a debounced job runs once, with the last payload": [
        Job(
            "a",
            enqueue(Job("first", state=None), unique="debounced", debounce=50),
            enqueue(Job("last"), unique="debounced", debounce=50),
            enqueue(Job("not debounced", state=None), unique="debounced"),
            then(Job("then", counts(succeeded=1, duplicates=2))),
        ),
    ],
    "a key that outlasts its job drops no update": [
        Job("a", enqueue(Job("holder"), unique="outlasts", unique_for=3_600_000)),
        Job("b", enqueue(Job("update"), unique="outlasts", debounce=1)),
    ],
    "updates behind another holder of the key become one more job": [
        Job(
            "a",
            enqueue(racing("holder", True, "successor", call("wait", name="w", ms=200)), unique="taken"),
            enqueue(Job("first update", state=None), unique="taken", debounce=1),
            enqueue(racing("last update", False, "successor"), unique="taken", debounce=1),
        ),
    ],
}

EXPIRY = {
    "an expired job is cancelled, its group goes on, and then counts it": [
        Job(
            "a",
            enqueue(Job("expires", state="cancelled", attempt=0), "absent.run", group="e", expires_in=100),
            enqueue(Job("behind"), group="e"),
            then(Job("then", counts(succeeded=1, cancelled=1))),
        ),
    ],
    "a job wakes from a wait after its expiry": [
        Job("a", enqueue(Job("waits", call("wait", name="w", ms=2100)), expires_in=2000)),
    ],
}

BATCHES = {
    "a batch has up to its size, of one tenant, and one job of a group": [
        Job("a", *(batched(in_batch_of(4 if n < 4 else 2, f"plain {n}")) for n in range(6))),
        Job("b", *(batched(in_batch_of(1, f"of {name}", call("tenant", name)), tenant=name) for name in "xy")),
        Job("c", *(batched(in_batch_of(1, f"in group {n}"), group="batch") for n in range(2))),
    ],
    "each job of a batch has its own outcome and follow-ups": [
        Job(
            "a",
            batched(in_batch_of(3, "succeeds", enqueue(Job("stored", call("tenant", "t")))), tenant="t"),
            batched(Job("dies", enqueue(Job("dropped")), call("fatal"), state="dead"), tenant="t"),
            batched(in_batch_of(1, "retries", call("retry", until=2), attempt=2), tenant="t"),
        ),
    ],
    "a batch that fails as a whole is split, with no attempt spent": [
        Job(
            "a",
            batched(in_batch_of(2, "first")),
            batched(in_batch_of(2, "second")),
            batched(Job("bad", call("fail_batch"), state="dead")),
            batched(in_batch_of(1, "fourth")),
        ),
    ],
    "a batch handler has no state, steps or follow-ups of its own": [
        Job(
            "a",
            batched(
                Job(
                    "asks",
                    call("get", "Invalid", key="k"),
                    call("set", "Invalid", key="k", value=1),
                    on_context(refused()),
                    on_context(then(Job("then"), gives="Invalid")),
                ),
            ),
            batched(Job("steps", call("step", name="s"), state="dead")),
            batched(Job("waits", call("wait", name="w", ms=1), state="dead")),
        ),
    ],
}

FLOW = TENANTS | DEBOUNCE | EXPIRY | BATCHES
