"""What a node does, case by case. Each case is a list of jobs that run one after another, each to its end.

On the real node the cases share a store, so each has state keys, ids and unique keys of its own.
"""

import hmac
from base64 import b64encode

from flow_cases import FLOW
from workflow_cases import WORKFLOWS

from scripts import Job, call, describes, enqueue, http, inside_step, then

MIB = 1 << 20
YEARS_101 = 101 * 365 * 86_400_000
LONG_NAME = "n" * 257
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
ECHOED_HEADERS = ["accept", "authorization", "content-type", "traceparent", "x-key"]
SECRETS = {"API_KEY": b"k/e+y$&=", "PHRASE": b"a b~*(c)", "BINARY": bytes(range(250, 256))}


def redirects(other_origin):
    """By path: the status, and where it leads, with the request's query. The server echoes any other request."""
    same_origin = {str(status): (status, "/echo") for status in (301, 302, 303, 307, 308)}
    return same_origin | {"away": (307, f"{other_origin}/echo"), "loop": (302, "/loop"), "ftp": (302, "ftp://a/b")}


def awaited(succeeded=0, dead=0, duplicates=0):
    return describes(awaited={"succeeded": succeeded, "dead": dead, "cancelled": 0, "duplicates": duplicates})


def refused(error, task=".run", **options):
    return enqueue(Job("refused"), task, error, **options)


def in_order(key, *labels):
    """Checks the order in which the jobs of `noting` succeeded."""
    return Job("order", call("get", list(labels), key=key))


def noting(key, label, *calls, **expected):
    return Job(label, *calls, call("append", key=key, value=label), **expected)


def racing(label, wins):
    """Each enqueues the same id, so only the follow-up of the first to succeed is stored."""
    return Job(label, enqueue(Job(f"after {label}", state="succeeded" if wins else None), id="winner"))


STATE = {
    "a job sees its own writes, and the next job sees them too": [
        Job("a", call("get", key="own"), call("set", key="own", value=[1]), call("get", [1], key="own")),
        Job("b", call("get", [1], key="own"), call("delete", key="own"), call("get", key="own")),
        Job("c", call("get", key="own")),
    ],
    "writes and follow-ups count only with success": [
        Job("dies", call("set", key="lost", value=1), enqueue(Job("lost")), call("fatal"), state="dead"),
        noting("once", "retries", enqueue(Job("once")), call("retry", until=3), attempt=3),
        Job("check", call("get", key="lost"), call("get", ["retries"], key="once")),
    ],
    "each plugin has its own state": [
        Job("a", call("set", key="mine", value=1), enqueue(Job("b", call("get", key="mine")), "other.run")),
    ],
    "a key is neither empty nor long": [
        Job("a", call("get", "Invalid", key=""), call("set", "Invalid", key=LONG_NAME, value=1)),
        Job("b", call("delete", "Invalid", key=LONG_NAME), call("set", key="é" * 128, value=1)),
    ],
    "a value is at most 4 MiB, and all effects 32 MiB": [
        Job("a", call("fill", "TooLarge", key="big", size=4 * MIB - 1), call("fill", key="big", size=4 * MIB - 2)),
        Job(
            "b",
            *(call("fill", key=f"big-{n}", size=4 * MIB - 2) for n in range(7)),
            call("fill", "TooLarge", key="big-7", size=4 * MIB - 2),
            *(call("delete", key=f"big-{n}") for n in range(7)),
        ),
    ],
}

ATTEMPTS = {
    "a job dies when its attempts run out": [
        Job("a", enqueue(Job("b", call("retry", until=9), state="dead", attempt=2), max_attempts=2)),
    ],
    "a result is at most 4 MiB": [Job("a", call("text", size=4 * MIB), state="dead")],
    "a step runs once": [
        Job("a", call("step", 1, name="early"), call("retry", until=2), call("step", 2, name="late"), attempt=2),
    ],
    "a wait spends no attempt": [Job("a", call("wait", name="1", ms=30), call("wait", name="2", ms=30))],
    "a step needs a valid name of its own": [
        Job("twice", call("step", name="a"), call("step", name="a"), state="dead"),
        Job("empty", call("step", name=""), state="dead"),
        Job("control", call("step", name="a\nb"), state="dead"),
    ],
    "a step uses no state and adds no follow-up": [
        Job(
            "a",
            inside_step("set", call("set", "Invalid", key="in a step", value=1)),
            inside_step("delete", call("delete", "Invalid", key="in a step")),
            inside_step("enqueue", refused("Invalid")),
            inside_step("get", call("get", "Invalid", key="in a step")),
            call("set", key="in a step", value=2),
            inside_step("get its own write", call("get", "Invalid", key="in a step")),
        ),
    ],
    "a job has at most 1000 steps": [
        Job("a", call("steps", count=1000)),
        Job("b", call("steps", count=1001), state="dead"),
    ],
}

FOLLOW_UPS = {
    "a follow-up has its fields, and takes its parent's queue and trace": [
        Job(
            "a",
            describes(has_parent=False),
            enqueue(
                Job(
                    "b",
                    describes(queue="second", group="g", max_attempts=3, headers={"k": "v", "traceparent": TRACE}),
                    enqueue(Job("c", describes(queue="second", headers={"traceparent": TRACE}))),
                    enqueue(
                        Job("d", describes(queue="second", headers={"traceparent": "own"})),
                        headers={"traceparent": "own"},
                    ),
                ),
                queue="second",
                group="g",
                max_attempts=3,
                headers={"k": "v", "traceparent": TRACE},
            ),
        ),
    ],
    "then counts how the follow-ups ended": [
        Job(
            "a",
            then(Job("then", awaited(succeeded=2, dead=1, duplicates=2))),
            enqueue(Job("first"), id="same"),
            enqueue(Job("same id", state=None), id="same"),
            enqueue(Job("slow", call("retry", until=2), attempt=2), unique="counted"),
            enqueue(Job("same key", state=None), unique="counted"),
            enqueue(Job("dies", call("fatal"), state="dead")),
        ),
    ],
    "then with no follow-ups runs at once": [Job("a", then(Job("then", awaited())))],
    "a job has one then, with no id or delay": [
        Job(
            "a",
            then(Job("id"), gives="Invalid", id="then"),
            then(Job("delay"), gives="Invalid", delay=1),
            then(Job("then")),
            then(Job("second"), gives="Invalid"),
        ),
    ],
    "a unique key is free once its job ends, unless it is held for longer": [
        Job("a", enqueue(Job("brief"), unique="brief"), enqueue(Job("held"), unique="held", unique_for=3_600_000)),
        Job(
            "b",
            enqueue(Job("brief again"), unique="brief"),
            enqueue(Job("held again", state=None), unique="held"),
            enqueue(Job("in another queue"), unique="held", queue="second"),
        ),
    ],
    "an id stays taken after its job ends": [
        Job("a", enqueue(Job("first"), id="kept")),
        Job("b", enqueue(Job("again", state=None), id="kept")),
    ],
    "a higher priority goes first": [
        Job("a", *(enqueue(racing(str(rank), wins=rank == 5), priority=rank) for rank in (0, -1, 5, 2))),
    ],
    "a group keeps its order through retries, deaths and priorities": [
        Job(
            "a",
            enqueue(noting("group", "retries", call("retry", until=3), attempt=3), group="g"),
            enqueue(Job("dies", call("fatal"), state="dead"), group="g"),
            enqueue(noting("group", "waits", call("wait", name="w", ms=30)), group="g"),
            enqueue(noting("group", "urgent"), group="g", priority=9),
        ),
        in_order("group", "retries", "waits", "urgent"),
    ],
    "a delayed job joins its group when it is due": [
        Job("a", enqueue(noting("due", "late"), group="d", delay=100), enqueue(noting("due", "early"), group="d")),
        in_order("due", "early", "late"),
    ],
    "another plugin and an exclusive job need the grant": [
        Job(
            "a",
            refused("Denied", "stranger.run"),
            refused("Denied", "absent.other"),
            refused("Denied", exclusive="partition"),
            enqueue(Job("exclusive"), "other.run", exclusive="cluster"),
        ),
    ],
    "a job for a missing plugin is parked": [Job("a", enqueue(Job("b", state="parked", attempt=0), "absent.run"))],
    "a follow-up's fields are checked": [
        Job(
            "a",
            *(refused("Invalid", task) for task in ("script.a b", "script.", "", f"script.{LONG_NAME}")),
            *(refused("Invalid", **{field: ""}) for field in ("id", "queue", "group", "unique")),
            *(refused("Invalid", **{field: LONG_NAME}) for field in ("id", "queue", "group", "unique")),
            *(refused("Invalid", **{field: "a\n"}) for field in ("id", "queue")),
            *(refused("Invalid", **{field: 0}) for field in ("max_attempts", "timeout")),
            refused("Invalid", delay=YEARS_101),
            refused("Invalid", unique_for=1),
            refused("Invalid", "other.run", exclusive="cluster", group="g"),
            refused("Invalid", headers={LONG_NAME: "v"}),
            refused("Invalid", headers={"k": "v" * 65_536}),
        ),
    ],
}


def transaction(*statements_and_outcomes, commit):
    statements, outcomes = zip(*statements_and_outcomes, strict=True)
    return call("transaction", [*outcomes, commit], statements=statements)


SERVERS = {
    "only what is granted can be reached": [
        Job(
            "a",
            call("env", "granted", name="KEY"),
            call("env", "Denied", name="HOME"),
            call("query", [{"one": 1}], database="main", statement="SELECT 1 AS one"),
            call("query", "Denied", database="other", statement="SELECT 1 AS one"),
            call("redis", "hello", server="cache", words=["ECHO", "hello"]),
            call("redis", "Denied", server="other", words=["ECHO", "hello"]),
        ),
    ],
    "a Redis command may not change its connection": [
        Job(
            "a",
            *(call("redis", "Invalid", server="cache", words=it) for it in ([], ["select", "1"], ["SUBSCRIBE", "a"])),
        ),
    ],
    "a statement may not start or end a transaction": [
        Job(
            "a",
            *(
                call("query", "Invalid", database="main", statement=statement)
                for statement in ("begin", "/* a */ -- b\n COMMIT", "SAVEPOINT a", "START TRANSACTION")
            ),
            transaction(("COMMIT", "Invalid"), ("SAVEPOINT a", None), commit=None),
        ),
    ],
    "after a failed statement, a transaction can only roll back": [
        Job(
            "a",
            transaction(("DELETE FROM missing", "Failed"), ("SAVEPOINT a", "Failed"), commit="Failed"),
            transaction(("SAVEPOINT a", None), ("DELETE FROM missing", "Failed"), ("ROLLBACK TO a", None), commit=None),
        ),
    ],
}


def http_cases(origin, other_origin):
    def echoed(method="GET", headers=None, body="", at=origin):
        return {"status": 200, "url": f"{at}/echo", "seen": {"method": method, "headers": headers or {}, "body": body}}

    def posted(path, gives):
        return http(f"{origin}/{path}", gives, "POST", {"content-type": "text/plain"}, "hello")

    secrets = {"authorization": "Bearer a", "x-key": "b", "accept": "text/plain"}
    accept = {"accept": "text/plain"}
    return {
        "redirects are followed": [
            Job(
                "a",
                *(http(f"{origin}/{status}", echoed(headers=secrets), headers=secrets) for status in (301, 302, 303)),
                *(posted(status, echoed("POST", {"content-type": "text/plain"}, "hello")) for status in (307, 308)),
                *(
                    posted(status, {"status": status, "url": f"{origin}/{status}", "seen": None})
                    for status in (301, 302)
                ),
                posted(303, echoed()),
                http(f"{origin}/away", echoed(headers=accept, at=other_origin), headers=secrets),
                http(f"{origin}/loop", "Failed"),
                http(f"{origin}/ftp", "Failed"),
            ),
        ],
        "a request is checked": [
            Job(
                "a",
                *(http(url, "Invalid") for url in ("/echo", "ftp://a/b", origin.replace("//", "//user:secret@"))),
                http(origin, "Invalid", method="A B"),
                http(origin, "Invalid", headers={"host": "a"}),
                http(origin, "Invalid", headers={"x-key": "a\x01b"}),
            ),
        ],
        "a request carries the job's trace": [
            Job(
                "a",
                enqueue(
                    Job("b", http(f"{origin}/echo", echoed(headers={"traceparent": TRACE}))),
                    headers={"traceparent": TRACE},
                ),
            ),
        ],
    }


def signs(secret, algorithm, digest, text="déjà vu"):
    expected = list(hmac.digest(SECRETS[secret], text.encode(), digest))
    return call("hmac", expected, secret=secret, algorithm=algorithm, text=text, times=1)


def does_not_sign(error, secret="API_KEY", algorithm="sha256", times=1):
    return call("hmac", error, secret=secret, algorithm=algorithm, text="x", times=times)


SIGNING = {
    "a secret signs": [
        Job(
            "a",
            *(signs("API_KEY", name, name) for name in ("sha1", "sha256", "sha384", "sha512")),
            signs("PHRASE", "SHA-256", "sha256", text=""),
            signs("BINARY", "Sha512", "sha512"),
            inside_step("sign", signs("API_KEY", "sha1", "sha1")),
        ),
    ],
    "signing needs a secret and a known algorithm": [
        Job(
            "a",
            *(does_not_sign("Denied", secret=name) for name in ("OTHER", "KEY")),
            *(does_not_sign("Invalid", algorithm=name) for name in ("md5", "sha224", "")),
        ),
    ],
    "at most 32 MiB are signed": [Job("a", does_not_sign("TooLarge", times=32 * MIB + 1))],
}


def placeholder_cases(origin, other_origin):
    key, key_in_query = SECRETS["API_KEY"].decode(), "k%2Fe%2By%24%26%3D"

    def sends(path, gives, secret="API_KEY", **request):
        return http(f"{origin}/{path}", gives, secret=secret, **request)

    def echoed(url="echo", at=origin, **seen):
        return {"status": 200, "url": f"{at}/{url}", "seen": {"method": "GET", "headers": {}, "body": ""} | seen}

    def basic(password):
        return f"Basic {b64encode(f'ada:{password}'.encode()).decode()}"

    mixed = {"x-key": "SECRET", "accept": "text/plain"}
    return {
        "a handler gets a placeholder, and a server gets the secret": [
            Job(
                "a",
                call("env_prefix", "thallo_secret_", name="API_KEY", length=14),
                sends("echo", echoed(headers={"x-key": f"{key}, {key}"}), headers={"x-key": "SECRET, SECRET"}),
                sends("echo", echoed(headers={"authorization": basic(key)}), password="SECRET"),
                sends("echo?a=1&k=SECRET", echoed("echo?a=1&k=SECRET", query=f"a=1&k={key_in_query}")),
            ),
        ],
        "a placeholder in a path or a body is denied": [
            Job("a", sends("SECRET", "Denied"), sends("echo", "Denied", method="POST", body="key=SECRET")),
        ],
        "a header with a placeholder follows no redirect": [
            Job(
                "a",
                sends("307", echoed(headers={"accept": "text/plain"}), headers=mixed),
                sends("302", echoed(), password="SECRET"),
                sends("away", echoed(at=other_origin), headers={"accept": "SECRET"}),
            ),
        ],
        "a secret in a query is percent-encoded": [
            Job("a", sends("echo?k=SECRET", echoed("echo?k=SECRET", query="k=a%20b~%2A%28c%29"), "PHRASE")),
        ],
        "a redirect that repeats a secret does not show it to the handler": [
            Job("a", sends("302?k=SECRET", echoed("echo?k=SECRET", query=f"k={key_in_query}"))),
        ],
        "a placeholder in a header's name or in a TRACE request is denied": [
            Job(
                "a",
                sends("echo", "Denied", headers={"x-SECRET": "a"}),
                sends("echo", "Denied", method="TRACE", headers={"x-key": "SECRET"}),
            ),
        ],
    }


def all_cases(origin, other_origin):
    with_servers = http_cases(origin, other_origin) | placeholder_cases(origin, other_origin)
    return STATE | ATTEMPTS | FOLLOW_UPS | FLOW | WORKFLOWS | SERVERS | SIGNING | with_servers
