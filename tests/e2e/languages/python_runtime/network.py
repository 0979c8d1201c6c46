"""Sockets, TLS and asyncio, against the servers that python_runtime.rs starts."""

import asyncio
import errno
import os
import select
import socket
import ssl
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from thallo import Denied, Invalid, task

from .checks import check, raises


def address(name):
    return "127.0.0.1", int(os.environ[name])


def private_context(with_identity=True):
    context = ssl.create_default_context(cafile="/keys/private.crt")
    if with_identity:
        context.load_cert_chain("/keys/client.crt", "/keys/client.key")
    return context


@check
def urllib_sends_a_large_body_over_https():
    body = os.urandom(1_000_000)
    with urllib.request.urlopen(os.environ["WEB"] + "/echo", body) as response:
        assert response.read() == body


@check
def a_socket_peeks_times_out_and_can_be_selected():
    with socket.create_connection(address("REDIS"), timeout=0.02) as sock:
        with raises(TimeoutError):
            sock.recv(1)
        sock.setblocking(False)
        with raises(BlockingIOError):
            sock.recv(1)
        assert select.select([sock], [sock], []) == ([], [sock], [])
        sock.setblocking(True)
        sock.sendall(b"PING\r\n")
        assert select.select([sock], [], []) == ([sock], [], [])
        assert sock.recv(3, socket.MSG_PEEK) == b"+PO"
        assert sock.recv(7, socket.MSG_WAITALL) == b"+PONG\r\n"
        sock.sendall(b"QUIT\r\n")
        with sock.makefile("rb") as file:
            assert file.read() == b"+OK\r\n"
    with raises(OSError, "Bad file descriptor"):
        sock.send(b"x")


@check
def a_thread_that_holds_a_lock_waits_for_its_server_alone():
    lock = threading.Lock()

    def ping():
        """A generator, so that its thread cannot be set aside."""
        lock.acquire()
        with socket.create_connection(address("REDIS")) as sock:
            select.select([sock], [], [], 0.01)
            sock.sendall(b"PING\r\n")
            yield sock.recv(7, socket.MSG_WAITALL)
        lock.release()

    with ThreadPoolExecutor(3) as pool:
        replies = pool.map(list, [ping() for _ in range(3)])
        assert [list(ping()), *replies] == [[b"+PONG\r\n"]] * 4


@check
def failures_to_connect_are_the_usual_exceptions():
    with raises(ConnectionRefusedError):
        socket.create_connection(address("CLOSED"))
    with socket.socket() as sock:
        assert sock.connect_ex(address("CLOSED")) == errno.ECONNREFUSED
    with raises(ConnectionRefusedError):
        asyncio.run(asyncio.open_connection(*address("CLOSED")))
    for kind in (PermissionError, Denied):
        with raises(kind, "plugin.p."):
            socket.create_connection(address("STRANGER"))
    with raises(OSError, "cannot listen"):
        socket.create_server(("", 0))


@check
def tls_uses_the_given_authority_and_identity():
    def connect(context, name="127.0.0.1"):
        return context.wrap_socket(socket.create_connection(address("REDIS_TLS")), server_hostname=name)

    with connect(private_context()) as sock:
        sock.sendall(b"PING\r\n")
        assert sock.recv(100) == b"+PONG\r\n"
        certificate = sock.getpeercert()
        assert certificate["subjectAltName"] == (("IP Address", "127.0.0.1"),)
        assert certificate["issuer"] == ((("commonName", "private"),),)
        assert ssl.cert_time_to_seconds(certificate["notBefore"]) < ssl.cert_time_to_seconds(certificate["notAfter"])
    with raises(ssl.SSLCertVerificationError):
        connect(ssl.create_default_context())
    with raises(ssl.SSLCertVerificationError):
        connect(private_context(), "other.example")
    with raises(OSError), connect(private_context(with_identity=False)) as sock:
        sock.sendall(b"PING\r\n")
        sock.recv(100)


@check
def a_socket_starts_tls_after_plain_text():
    with socket.create_connection(address("STARTTLS")) as plain:
        plain.sendall(b"start\n")
        assert plain.recv(3, socket.MSG_WAITALL) == b"go\n"
        with ssl.create_default_context().wrap_socket(plain, server_hostname="127.0.0.1") as sock:
            sock.sendall(b"secret\n")
            assert (sock.recv(100), sock.version()) == (b"SECRET\n", "TLSv1.3")


@check
async def asyncio_starts_tls_after_plain_text():
    reader, writer = await asyncio.open_connection(*address("STARTTLS"))
    writer.write(b"start\n")
    assert await reader.readline() == b"go\n"
    await writer.start_tls(ssl.create_default_context(), server_hostname="127.0.0.1")
    writer.write(b"secret\n")
    assert await reader.readline() == b"SECRET\n"
    writer.close()
    with raises(ssl.SSLCertVerificationError):
        await asyncio.open_connection(*address("REDIS_TLS"), ssl=True)


@check
async def the_context_has_awaitable_calls(ctx):
    db, cache = ctx.sql("main"), ctx.redis("cache")
    await db.execute_async("CREATE TABLE t (n INTEGER)")
    async with db.transaction_async() as tx:
        assert await asyncio.gather(*(tx.execute_async("INSERT INTO t VALUES (?)", n) for n in (1, 2))) == [1, 1]
    with raises(KeyError):
        async with db.transaction_async() as tx:
            await tx.execute_async("DELETE FROM t")
            raise KeyError
    found = await asyncio.gather(db.query_async("SELECT sum(n) AS n FROM t"), cache.command_async("ECHO", "x"))
    assert found == [[{"n": 3}], b"x"]
    with raises(Denied):
        await ctx.sql("other").query_async("SELECT 1")
    with raises(TimeoutError):
        await asyncio.wait_for(ctx.http.get_async(os.environ["WEB"] + "/never"), 0.02)


@check
async def an_async_step_guards_only_its_own_task(ctx):
    written = asyncio.Event()

    async def inside():
        await written.wait()
        with raises(Invalid, "inside the step"):
            ctx.state.set("key", 1)
        return (1, 2)

    async def outside():
        ctx.state.set("key", 2)
        written.set()

    assert await asyncio.gather(ctx.step_async("s", inside), outside()) == [[1, 2], None]
    with raises(Invalid, "step_async"):
        ctx.step("t", outside)


@task
async def overlap_tasks(ctx, url):
    async def with_asyncio():
        reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]), ssl=True)
        writer.write(f"GET / HTTP/1.1\r\nHost: {url.removeprefix('https://')}\r\n\r\n".encode())
        return int((await reader.readline()).split()[1])

    async def with_context():
        return (await ctx.http.get_async(url)).status

    return await asyncio.gather(with_asyncio(), with_context(), with_asyncio(), with_context())


@task
def overlap_threads(ctx, url):
    with ThreadPoolExecutor(4) as pool:
        return [response.status for response in pool.map(urllib.request.urlopen, [url] * 4)]


@task
def hide_a_denial(ctx):
    try:
        socket.create_connection(address("STRANGER"))
    except OSError:
        raise RuntimeError("connection error") from None
