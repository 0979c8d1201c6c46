"""The cases of signals, children, the results of a `then` job, and SQL that commits once."""

from flow_cases import batched, racing

from scripts import Call, Job, call, describes, enqueue, inside_step, then

# A wait that the case ends with a signal. If the signal is lost, the job goes on after this, and gives a wrong result.
LONG_MS = 20_000


def signal(name, gives, ms=LONG_MS):
    return call("signal", gives, name=name, ms=ms)


def no_signal(name):
    return signal(name, None, ms=0)


def send(to, name, value, gives=None):
    return call("send_signal", gives, to=to, name=name, value=value)


def end_of(job):
    """A job that is dead in these cases has made the call `fatal`, and one that is never stored is a duplicate."""
    return {"state": job.state or "duplicate", "result": job.result, "error": "never" if job.state == "dead" else None}


def child(job, task=".run", **options):
    return job, {"task": task, "payload": job.payload, "options": options}


def call_all(name, *children):
    jobs = tuple(job for job, _ in children)
    fields = {"call": "call_all", "name": name, "jobs": [it for _, it in children]}
    return Call(fields, [end_of(job) for job in jobs], children=jobs)


def call_one(name, job, task=".run", **options):
    return Call({"call": "call_one", "name": name, **child(job, task, **options)[1]}, job.result, children=(job,))


def catch(inner):
    """It gives what the inner call gives in the attempt that counts."""
    return Call({"call": "catch", "inner": inner.fields}, inner.gives, children=inner.children)


def once(name, gives, *statements, database="main", fail_until=0):
    return call("once", gives, database=database, name=name, statements=statements, fail_until=fail_until)


def dies(label):
    return Job(label, call("fatal"), state="dead")


def invalid(label, *calls):
    """A job that one of its calls makes dead at once."""
    return Job(label, *calls, state="dead")


def never():
    return Job("never stored", state=None)


SIGNALS = {
    "a signal may come before the wait, also from the job's parent": [
        Job("a", enqueue(Job("b", signal("go", {"n": 1}, ms=None)), id="early"), send("early", "go", {"n": 1})),
    ],
    "a signal wakes a waiting job, and spends no attempt": [
        Job(
            "a",
            enqueue(Job("waits", signal("go", False, ms=None)), id="woken"),
            enqueue(Job("sends", send("woken", "go", False)), delay=200),
        ),
    ],
    "each wait takes the next signal of its name, and every attempt gets the same": [
        Job(
            "a",
            enqueue(
                Job(
                    "waits",
                    signal("x", 1),
                    signal("y", "why"),
                    signal("x", 2),
                    call("retry", until=2),
                    signal("x", 3),
                    no_signal("x"),
                    attempt=2,
                ),
                id="ordered",
            ),
            enqueue(Job("sends", *(send("ordered", "x", n) for n in (1, 2, 3)), send("ordered", "y", "why"))),
        ),
    ],
    "a timeout is for good, and a late signal goes to the next wait": [
        Job(
            "a",
            signal("go", None, ms=50),
            call_one("late", Job("sends", send("parent", "go", "late"))),
            signal("go", "late"),
        ),
    ],
    "a timeout of zero looks and never waits": [
        Job(
            "a",
            no_signal("go"),
            call_one("c", Job("sends", send("parent", "go", 1), send("parent", "sent", True))),
            signal("sent", True),
            signal("go", 1, ms=0),
        ),
    ],
    "signals have names apart from steps, by the same rules": [
        Job("a", call("step", 1, name="same"), no_signal("same"), no_signal("n" * 256)),
        *(invalid(f"waits {n}", no_signal(name)) for n, name in enumerate(["", "a\n", "n" * 257])),
        Job("sends", *(send("self", name, 1, "Invalid") for name in ["", "a\n", "n" * 257])),
    ],
    "null is no signal": [Job("a", send("self", "go", None, "Invalid"))],
    "a signal leaves only with its sender's success": [
        Job(
            "a",
            call_all(
                "c",
                child(Job("dies", send("parent", "go", "lost"), call("fatal"), state="dead")),
                child(Job("retries", send("parent", "go", "once"), call("retry", until=2), attempt=2)),
            ),
            signal("go", "once"),
            no_signal("go"),
        ),
    ],
    "a job that has sent a signal cannot wait": [
        invalid("signal", send("self", "go", 1), no_signal("go")),
        invalid("call", send("self", "go", 1), call_one("c", never())),
        invalid("wait", send("self", "go", 1), call("wait", name="w", ms=1)),
        Job("step", send("self", "go", 1), call("step", 1, name="s")),
    ],
    "a signal to a job that has ended or is unknown is dropped": [
        Job("a", enqueue(Job("ends"), id="ended")),
        Job("b", send("ended", "go", 1), send("no such job", "go", 1)),
        Job("c", send("too early", "go", 1), enqueue(Job("later", no_signal("go")), id="too early", delay=200)),
    ],
    "a signal to another plugin's job needs the grant to enqueue its task": [
        Job(
            "a",
            call_one("c", Job("has no grant", send("parent", "go", 1, "Denied")), "other.run"),
            no_signal("go"),
            enqueue(Job("granted", signal("go", 2)), "other.run", id="of other"),
            send("of other", "go", 2),
        ),
    ],
}

WAITING = {
    "a wait drops the writes and the follow-ups before it": [
        Job(
            "a",
            call("append", key="waited", value=1),
            enqueue(Job("stored once")),
            signal("go", None, ms=20),
            call_one("c", Job("child", call("get", None, key="waited"))),
        ),
        Job("b", call("get", [1], key="waited")),
    ],
    "a waiting job stays its group's head, and keeps its unique key": [
        Job(
            "a",
            enqueue(
                racing(
                    "head", True, "waiting head", call_one("c", Job("child", enqueue(never(), unique="held in a wait")))
                ),
                group="waits",
                unique="held in a wait",
            ),
            enqueue(racing("behind", False, "waiting head"), group="waits"),
        ),
    ],
    "a waiting job does not expire": [Job("a", enqueue(Job("waits", signal("go", None, ms=2100)), expires_in=2000))],
    "a wait that is caught ends the attempt all the same": [
        Job("a", catch(signal("go", None, ms=50))),
        Job("b", catch(call_one("c", Job("child", call("text", "x", size=1))))),
    ],
    "after a wait that is caught, no other begins": [
        # If the second call started its child at once, that child would win the race.
        Job(
            "a",
            catch(call_one("1", racing("first", True, "caught"), delay=200)),
            catch(call_one("2", racing("second", False, "caught"))),
        ),
    ],
    "a step cannot wait, call or send": [
        invalid("signal", inside_step("s", no_signal("go"))),
        invalid("call", inside_step("s", call_one("c", never()))),
        Job("send", inside_step("s", send("self", "go", 1, "Invalid"))),
    ],
    "a batch handler cannot wait, call, send or read results": [
        Job("a", batched(invalid("signal", no_signal("go")))),
        Job("b", batched(invalid("call", call_one("c", never())))),
        Job("c", batched(Job("send", send("self", "go", 1, "Invalid")))),
        Job("d", batched(invalid("results", call("results")))),
    ],
    "each wait and each call counts as a step": [
        Job("fits", call("steps", count=998), no_signal("go"), call_one("c", Job("child"))),
        invalid("signal", call("steps", count=1000), no_signal("go")),
        invalid("call", call("steps", count=1000), call_one("c", never())),
        invalid("step", no_signal("go"), call_one("c", Job("counted")), call("steps", count=999)),
    ],
}

CHILDREN = {
    "a call gives each child's end, in their order": [
        Job(
            "a",
            call_all(
                "c",
                child(Job("slow", call("text", "x", size=1)), delay=200),
                child(dies("dies")),
                child(Job("expires", state="cancelled", attempt=0), "absent.run", expires_in=100),
                child(Job("retries", call("retry", until=2), attempt=2)),
            ),
        ),
    ],
    "children start once, whatever attempts their parent takes": [
        Job("a", call_one("1", Job("one")), call("retry", until=3), call_one("2", Job("two")), attempt=3),
    ],
    "a child's error makes its parent dead at once": [invalid("a", call_one("c", dies("child")))],
    "a call with no children gives an empty list": [Job("a", call_all("c"))],
    "a child has its parent's queue and tenant, and can call others": [
        Job(
            "a",
            enqueue(
                Job(
                    "parent",
                    call_one(
                        "c",
                        Job(
                            "child",
                            describes(queue="second"),
                            call("tenant", "acme"),
                            call_one(
                                "c", Job("grandchild", describes(), call("tenant", "t")), queue="default", tenant="t"
                            ),
                        ),
                    ),
                ),
                queue="second",
                tenant="acme",
            ),
        ),
    ],
    "a call shares the names of steps": [
        invalid("after a step", call("step", name="s"), call_one("s", never())),
        invalid("before a step", call_one("s", Job("child")), call("step", name="s")),
        invalid("twice", call_all("s"), call_all("s")),
    ],
    "a child takes nothing that could make it a duplicate": [
        invalid("id", call_one("c", never(), id="child")),
        invalid("unique", call_all("c", child(never()), child(never(), unique="child"))),
        invalid("debounce", call_one("c", never(), unique="child", debounce=5)),
        invalid("results", call_one("c", never(), results=True)),
    ],
    "a child cannot be in the group of a job that waits for it": [
        Job(
            "a",
            enqueue(invalid("own", call_one("c", never(), group="own")), group="own"),
            enqueue(invalid("top", call_one("c", invalid("middle", call_one("c", never(), group="top")))), group="top"),
            enqueue(Job("apart", call_one("c", Job("other queue"), group="apart", queue="second")), group="apart"),
            enqueue(Job("ends", enqueue(Job("follow-up", call_one("c", Job("free"), group="ends")))), group="ends"),
        ),
    ],
    "a child of another plugin needs the grant": [
        Job(
            "a",
            call_one("c", Job("granted"), "other.run"),
            enqueue(Job("denied", call_one("c", never(), "third.run"), state="dead", attempt=2), max_attempts=2),
        ),
    ],
    "children are not follow-ups for a then job": [
        Job("a", call_one("c", Job("child")), then(Job("then", call("results", [])), results=True)),
    ],
}

_FIRST, _SECOND = Job("first", call("text", "x", size=1)), dies("second")

RESULTS = {
    "a then job reads its follow-ups' ends, in the order of their arrival": [
        Job(
            "a",
            enqueue(_SECOND, delay=300),
            enqueue(_FIRST),
            then(Job("then", call("results", [end_of(_FIRST), end_of(_SECOND)])), results=True),
        ),
    ],
    "a follow-up that was never stored is among the results": [
        Job("a", enqueue(Job("holder"), id="has results")),
        Job(
            "b",
            enqueue(never(), id="has results"),
            then(Job("then", call("retry", until=2), call("results", [end_of(never())]), attempt=2), results=True),
        ),
    ],
    "only a then job that asked for them has results": [
        invalid("plain", call("results")),
        Job("a", enqueue(Job("follow-up")), then(invalid("then", call("results")))),
        Job("b", enqueue(never(), gives="Invalid", results=True)),
    ],
}

WORKFLOWS = SIGNALS | WAITING | CHILDREN | RESULTS


def add_note(body):
    return f"INSERT INTO notes VALUES (gen_random_uuid(), '{body}')"


def has_one_note(body):
    """The database of a fake host gives this answer to any query, so only a real node can fail it."""
    return call(
        "query", [{"one": 1}], database="main", statement=f"SELECT count(*) AS one FROM notes WHERE body = '{body}'"
    )


# On a real node, these need the database `main` to be a PostgreSQL.
ON_POSTGRES = {
    "once commits once, and later attempts get its result": [
        Job("a", once("o", 1, add_note("kept")), call("retry", until=3), has_one_note("kept"), attempt=3),
    ],
    "once rolls back if its work fails": [
        Job("a", once("o", 2, add_note("second"), fail_until=2), has_one_note("second"), attempt=2),
        Job("b", enqueue(Job("fails", once("o", 1, "DELETE FROM missing"), state="dead", attempt=2), max_attempts=2)),
    ],
    "once is a step": [
        invalid("name", call("step", name="o"), once("o", 1)),
        invalid("count", call("steps", count=1000), once("o", 1)),
        Job("a", batched(invalid("batch", once("o", 1)))),
    ],
    "once needs the grant": [
        Job("a", enqueue(Job("denied", once("o", 1, database="other"), state="dead", attempt=2), max_attempts=2)),
    ],
    "once does not begin after a wait that is caught": [
        # The child counts the notes while its parent waits, so the only one is the child's own.
        Job(
            "a",
            catch(call_one("c", Job("child", once("o", 1, add_note("caught")), has_one_note("caught")))),
            catch(once("o", 1, add_note("caught"))),
        ),
    ],
}
