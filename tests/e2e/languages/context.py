"""A task for each part of the context. context.js has the same, and context.rs runs both."""

import logging
import random
from datetime import datetime, timedelta

import jinja2

from thallo import Fatal, HostError, Retry, task


@task
def echo(ctx, payload: bytes):
    return payload


@task
def info(ctx):
    logging.getLogger("info").warning("at level %s", "warn")
    print("with no line break", end="")
    ctx.progress(1, 2)
    return {**vars(ctx.job), "year": ctx.now().year, "parent": ctx.parent, "awaited": ctx.awaited}


def explode():
    raise ValueError("boom")


@task
def end(ctx, how):
    if how == "fatal":
        raise Fatal("as asked")
    if how == "retry":
        raise Retry("as asked", after=timedelta(days=1))
    if how == "crash":
        explode()
    if how == "write in a step":
        ctx.step("s", lambda: ctx.state.set("key", 1))
    if how == "enqueue in a step":
        ctx.step("s", lambda: ctx.enqueue(".echo"))
    if how == "step twice":
        ctx.step("s", lambda: 1)
        ctx.step("s", lambda: 2)
    if how == "number for a key":
        ctx.state.get(7)
    if how == "delayed then":
        ctx.then(".echo", delay=1)
    if how == "unknown option":
        ctx.enqueue(".echo", qeue="a")
    if how == "late statement":
        with ctx.sql("main").transaction() as tx:
            pass
        tx.query("SELECT 1")
    if how == "denied":
        ctx.env("UNSET")
    return explode


@task
def denials(ctx, url):
    calls = [
        lambda: ctx.env("UNSET"),
        lambda: ctx.http.get(url),
        lambda: ctx.sql("other").query("SELECT 1"),
        lambda: ctx.redis("other").command("PING"),
        lambda: ctx.enqueue("other.task"),
    ]
    names = []
    for call in calls:
        try:
            call()
        except HostError as error:
            names.append(type(error).__name__)
    return names


@task
def reach(ctx, url):
    response = ctx.http.post(url, json={"é": 1}, headers={"X-Key": ctx.env("KEY")}, timeout=100)

    db = ctx.sql("main")
    db.execute("CREATE TABLE t (n INTEGER, r REAL, t TEXT, b BLOB, z TEXT)")
    with db.transaction() as tx:
        changed = tx.execute("INSERT INTO t VALUES (?, ?, ?, ?, ?)", 2**53 + 1, 1.5, "é'", b"\0\xff", None)
    try:
        with db.transaction() as tx:
            tx.execute("DELETE FROM t")
            explode()
    except ValueError:
        pass
    db.execute("UPDATE t SET r = r + ?", 1)
    [row] = db.query("SELECT * FROM t")

    cache = ctx.redis("cache")
    cache.command("SET", "k", 7)
    text, nil = cache.command("MGET", "k", "missing")
    return {
        "http": [response.status, response.headers["x-key"], response.json()],
        "sql": [changed, {**row, "n": str(row["n"]), "b": list(row["b"])}],
        "redis": [text.decode(), nil, cache.command("INCR", "k")],
    }


@task
def flow(ctx):
    runs = ctx.step("count", lambda: ctx.redis("cache").command("INCR", "runs"))
    ctx.state.set("writes", ctx.state.get("writes", 0) + 1)
    ctx.state.set("gone", 1)
    ctx.state.delete("gone")
    if ctx.job.attempt == 1:
        raise Retry("once", after=0)
    ctx.wait("pause", 0.5)
    ctx.enqueue(".info", group="g", headers={"k": "v"}, delay=0.001, max_attempts=3, timeout=100)
    ctx.enqueue(".end", "fatal", run_at=ctx.now())
    for _ in range(2):
        ctx.enqueue(".echo", b"\xff", unique="u", unique_for=timedelta(hours=1))
    return {"runs": runs, "last": ctx.then(".done")}


@task
def done(ctx):
    return {"ends": vars(ctx.awaited), "parent": ctx.parent, "state": [ctx.state.get("writes"), ctx.state.get("gone")]}


GENERATOR, SEEDED = random.Random(), random.Random(42)


@task
def dice(ctx):
    if SEEDED.random() != random.Random(42).random():
        raise Fatal("a generator lost the seed that it was given")
    return [random.random(), GENERATOR.random()]


@task
def same(ctx, value):
    return value


@task
def carry(ctx, value):
    ctx.state.set("carried", ctx.step("s", lambda: value))
    return ctx.enqueue(".same", ctx.state.get("carried"))


@task
def library(ctx):
    day = datetime.strptime("2030-01-02 +0000", "%Y-%m-%d %z")
    return jinja2.Template("{{ text }} {{ day.day }}", autoescape=True).render(text="<b>", day=day)
