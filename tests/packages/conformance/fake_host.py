"""Runs the cases on standard input on Python's fake host, and prints their jobs."""

import json
import sys
from contextlib import ExitStack
from dataclasses import asdict
from datetime import timedelta
from urllib.parse import urlsplit

from thallo import Failed, Fatal, HostError, Retry
from thallo.testing import HttpReply, TestJob, TestNode


def run(ctx, script):
    return [make(ctx, **call) for call in script["calls"]]


def make(ctx, call, **it):
    match call:
        case "job":
            job = {name: getattr(ctx.job, name) for name in ("task", "queue", "max_attempts", "group", "headers")}
            return job | {"has_parent": ctx.parent is not None, "awaited": ctx.awaited and asdict(ctx.awaited)}
        case "env":
            return shown(ctx.env, it["name"])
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
            return shown(request, ctx, **it)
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


def shown(function, *arguments, **keywords):
    """The value, or the name of the kind of error."""
    try:
        return function(*arguments, **keywords)
    except HostError as error:
        return type(error).__name__


def add_follow_up(add, task, payload, options):
    durations = {
        name: timedelta(milliseconds=options[name]) for name in options.keys() & {"delay", "timeout", "unique_for"}
    }
    add(task, payload, **options | durations)


def request(ctx, method, url, headers, body):
    response = ctx.http.request(method, url, headers=headers, body=body)
    return {"status": response.status, "url": response.url, "seen": response.json()}


def execute(transaction, statement):
    transaction.execute(statement)


def answer_sql(statement, _):
    if "missing" in statement:
        raise Failed("no such table")
    return [{"one": 1}]


def answer_http(request):
    if redirect := given["redirects"].get(urlsplit(request.url).path[1:]):
        return HttpReply(redirect[0], "null", headers={"location": redirect[1]})
    headers = {name: value for name, value in request.headers.items() if name in given["echoed_headers"]}
    return HttpReply(json={"method": request.method, "headers": headers, "body": request.text})


def run_case(payloads):
    node = TestNode().task("script.run", run).task("other.run", run).enqueue("other.*").enqueue("absent.run")
    node.env("KEY", "granted").http(answer_http).sql("main", answer_sql).redis("cache", lambda words: words[1])
    for payload in payloads:
        node.run_to_end(TestJob(payload, task="script.run"))
    return [
        {"payload": job.payload, "state": job.state, "attempt": job.attempt}
        | ({"result": job.result} if job.state == "succeeded" else {})
        for job in node.jobs()
    ]


given = json.load(sys.stdin)
json.dump({name: run_case(payloads) for name, payloads in given["cases"].items()}, sys.stdout)
