"""Runs the cases on standard input on Python's fake host, and prints their jobs."""

import json
import sys
from base64 import b64encode
from contextlib import ExitStack
from dataclasses import asdict
from datetime import timedelta
from urllib.parse import urlsplit

from thallo import Child, Failed, Fatal, HostError, Retry, Snooze, Throttle, batch
from thallo.testing import HttpReply, TestJob, TestNode

DURATIONS = {"delay", "timeout", "unique_for", "debounce", "debounce_max", "expires_in"}


def run(ctx, script):
    return [make(ctx, **call) for call in script["calls"]]


@batch
def run_batch(ctx, items):
    if any(call["call"] == "fail_batch" for item in items for call in item.payload["calls"]):
        raise Fatal("the whole batch fails")
    return [run_item(ctx, item, len(items)) for item in items]


def run_item(ctx, item, batch_size):
    try:
        return [make_for_item(ctx, item, batch_size, **call) for call in item.payload["calls"]]
    except (Fatal, HostError, Retry) as error:
        return error


def make_for_item(ctx, item, batch_size, call, **it):
    """The calls that concern one job go to its item, which has `job` and `enqueue` as a context does."""
    match call:
        case "batch_size":
            return batch_size
        case "on_context":
            return make(ctx, **it["inner"])
    return make(item if call in ("tenant", "enqueue", "retry") else ctx, call, **it)


def make(ctx, call, **it):
    match call:
        case "job":
            job = {name: getattr(ctx.job, name) for name in ("task", "queue", "max_attempts", "group", "headers")}
            return job | {"has_parent": ctx.parent is not None, "awaited": ctx.awaited and asdict(ctx.awaited)}
        case "env":
            return shown(ctx.env, it["name"])
        case "env_prefix":
            return ctx.env(it["name"])[: it["length"]]
        case "hmac":
            return shown(lambda: list(ctx.hmac(it["secret"], it["algorithm"], it["text"] * it["times"])))
        case "get" | "set" | "delete":
            return shown(getattr(ctx.state, call), **it)
        case "fill":
            return shown(ctx.state.set, it["key"], "x" * it["size"])
        case "append":
            return shown(ctx.state.set, it["key"], [*ctx.state.get(it["key"], []), it["value"]])
        case "step":
            return ctx.step(it["name"], lambda: ctx.job.attempt)
        case "inside_step":
            return ctx.step(it["name"], lambda: make(ctx, **it["inner"]))
        case "steps":
            for step in range(it["count"]):
                ctx.step(str(step), lambda: None)
        case "wait":
            ctx.wait(it["name"], timedelta(milliseconds=it["ms"]))
        case "enqueue" | "then":
            return shown(add_follow_up, getattr(ctx, call), **it)
        case "http":
            return shown(send, ctx, **it)
        case "query":
            return shown(ctx.sql(it["database"]).query, it["statement"])
        case "transaction":
            with ExitStack() as stack:
                transaction = stack.enter_context(ctx.sql("main").transaction())
                return [shown(execute, transaction, text) for text in it["statements"]] + [shown(stack.close)]
        case "redis":
            return shown(lambda: ctx.redis(it["server"]).command(*it["words"]).decode())
        case "text":
            return "x" * it["size"]
        case "retry":
            if ctx.job.attempt < it["until"]:
                raise Retry("later", after=timedelta(milliseconds=20))
        case "fatal":
            raise Fatal("never")
        case "tenant":
            return ctx.job.tenant
        case "throttle_once":
            first_run = []
            ctx.step("throttled", lambda: first_run.append(True))
            if first_run:
                raise Throttle(timedelta(milliseconds=it["ms"]))
        case "signal":
            return ctx.signal(it["name"], None if it["ms"] is None else timedelta(milliseconds=it["ms"]))
        case "send_signal":
            id = {"parent": ctx.parent, "self": ctx.job.id}.get(it["to"], it["to"])
            return shown(ctx.send_signal, id, it["name"], it["value"])
        case "call_all":
            children = [Child(job["task"], job["payload"], **with_durations(job["options"])) for job in it["jobs"]]
            return [shown_end(end) for end in ctx.call_all(it["name"], children)]
        case "call_one":
            return ctx.call(it["name"], it["task"], it["payload"], **with_durations(it["options"]))
        case "results":
            return [shown_end(end) for end in ctx.results()]
        case "catch":
            try:
                return make(ctx, **it["inner"])
            except (Exception, Snooze):  # noqa: BLE001 - The case is about a handler that catches too much.
                return "Caught"
        case "once":
            return ctx.sql(it["database"]).once(it["name"], lambda transaction: work_once(ctx, transaction, it))


def shown(function, *arguments, **keywords):
    """The value, or the name of the kind of error."""
    try:
        return function(*arguments, **keywords)
    except HostError as error:
        return type(error).__name__


def add_follow_up(add, task, payload, options):
    add(task, payload, **with_durations(options))


def with_durations(options):
    return options | {name: timedelta(milliseconds=options[name]) for name in options.keys() & DURATIONS}


def shown_end(end):
    error = end.error.message if end.state == "dead" else None
    return {"state": end.state, "result": None if end.error else end.result, "error": error}


def work_once(ctx, transaction, it):
    for statement in it["statements"]:
        transaction.execute(statement)
    make(ctx, "retry", until=it.get("fail_until", 0))
    return ctx.job.attempt


def send(ctx, request, secret):
    placeholder = ctx.env(secret) if secret else "SECRET"
    it = json.loads(json.dumps(request).replace("SECRET", placeholder))
    if it["password"]:
        it["headers"]["authorization"] = "Basic " + b64encode(f"ada:{it['password']}".encode()).decode()
    response = ctx.http.request(it["method"], it["url"], headers=it["headers"], body=it["body"])
    return {"status": response.status, "url": response.url.replace(placeholder, "SECRET"), "seen": response.json()}


def execute(transaction, statement):
    transaction.execute(statement)


def answer_sql(statement, _):
    if "missing" in statement:
        raise Failed("no such table")
    return [{"one": 1}]


def answer_http(request):
    _, mark, query = request.url.partition("?")
    if redirect := given["redirects"].get(urlsplit(request.url).path[1:]):
        return HttpReply(redirect[0], "null", headers={"location": redirect[1] + mark + query})
    headers = {name: value for name, value in request.headers.items() if name in given["echoed_headers"]}
    seen = {"method": request.method, "headers": headers, "body": request.text}
    return HttpReply(json=seen | ({"query": query} if query else {}))


def run_case(payloads):
    node = TestNode().task("script.run", run).task("other.run", run).enqueue("other.*").enqueue("absent.run")
    node.task("script.run_batch", run_batch).batch_size("script.run_batch", 4)
    node.env("KEY", "granted").http(answer_http).sql("main", answer_sql).redis("cache", lambda words: words[1])
    for name, key in given["secrets"].items():
        node.secret(name, bytes(key))
    for payload in payloads:
        node.run_to_end(TestJob(payload, task="script.run"))
    return [
        {"payload": job.payload, "state": job.state, "attempt": job.attempt}
        | ({"result": job.result} if job.state == "succeeded" else {})
        for job in node.jobs()
    ]


given = json.load(sys.stdin)
json.dump({name: run_case(payloads) for name, payloads in given["cases"].items()}, sys.stdout)
