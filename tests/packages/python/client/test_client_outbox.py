"""`enqueue_in` with each database library, through the outbox source of a real node."""

import asyncio
import sqlite3
import subprocess
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from urllib.parse import urlsplit

import aiomysql
import aiosqlite
import asyncpg
import psycopg
import psycopg2
import pymysql
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker
from support import BINARY, wait_for
from support.certificates import certify
from support.databases import mariadb, postgres
from support.process import server_folder

from thallo.client import AsyncClient, Client, NotFound, Refused, ResultTimeout

# It holds what each library takes for a placeholder or a quote.
PAYLOAD = {"text": "%s %(a)s ? $1 :job ' \" \\ \0 🦀 \ud800"}
TABLES = {"postgres": "public.jobs_out", "mariadb": "thallo_outbox", "sqlite": "thallo_outbox"}


def schema(database):
    command = [BINARY, "outbox", "schema", database, "--table", TABLES[database]]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="session")
def urls(tmp_path_factory):
    with ExitStack() as stack:
        certificates = certify(stack.enter_context(server_folder()))
        servers = {start.__name__: stack.enter_context(start(certificates)) for start in (postgres, mariadb)}
        for database, server in servers.items():
            server.ask("SELECT 1;" + schema(database))
        file = tmp_path_factory.mktemp("outbox") / "shop.db"
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(schema("sqlite"))
        yield {database: server.sql for database, server in servers.items()} | {"sqlite": f"sqlite:{file}"}


@pytest.fixture(scope="module")
def fed(urls, start_shared_node, store):
    """A node whose queues are named after the databases that feed them."""
    config = "".join(
        f'[partition.{database}]\nsource = {{ url = "{url}", table = "{TABLES[database]}" }}\n'
        for database, url in urls.items()
    )
    node = start_shared_node(config, plugins={"probe": "probe-wasip2"}, store=store)
    yield node
    node.stop()


@pytest.fixture(scope="module")
def django_db(urls):
    import django
    from django.conf import settings

    pymysql.install_as_MySQLdb()
    databases = {"default": {}, "sqlite": {"ENGINE": "django.db.backends.sqlite3", "NAME": sqlite_file(urls["sqlite"])}}
    for database, backend in {"postgres": "postgresql", "mariadb": "mysql"}.items():
        options = server_options(urls[database])
        options["name"] = options.pop("database")
        databases[database] = {"ENGINE": f"django.db.backends.{backend}"} | {k.upper(): v for k, v in options.items()}
    databases["default"] = databases["sqlite"]
    # Other tests of this process may have settings of their own, so the connections get theirs directly.
    if not settings.configured:
        settings.configure()
        django.setup()
    from django.db import connections
    from django.db.utils import ConnectionHandler

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(connections), "settings", ConnectionHandler(databases).settings)
        yield
        for connection in connections.all(initialized_only=True):
            connection.close()
            del connections[connection.alias]


def sqlite_file(url):
    return url.removeprefix("sqlite:")


def server_options(url):
    it = urlsplit(url)
    return {"host": "127.0.0.1", "port": it.port, "user": it.username, "password": it.password, "database": it.path[1:]}


def alchemy_url(url, driver):
    scheme, _, rest = url.partition(":")
    return f"{scheme}+{driver}:{'///' if scheme == 'sqlite' else ''}{rest}"


def dbapi(connect, as_cursor=False):
    @contextmanager
    def transaction(url, commits):
        with closing(connect(url)) as connection:
            yield connection.cursor() if as_cursor else connection
            connection.commit() if commits else connection.rollback()

    return transaction


def alchemy(driver, open):
    @contextmanager
    def transaction(url, commits):
        engine = sqlalchemy.create_engine(alchemy_url(url, driver), poolclass=sqlalchemy.NullPool)
        with closing(open(engine)) as connection:
            yield connection
            connection.commit() if commits else connection.rollback()

    return transaction


def django(alias, as_cursor=False):
    @contextmanager
    def transaction(url, commits):
        from django import db

        with db.transaction.atomic(using=alias):
            connection = db.connection if alias == "default" else db.connections[alias]
            yield connection.cursor() if as_cursor else connection
            db.transaction.set_rollback(not commits, using=alias)

    return transaction


def async_dbapi(connect):
    @asynccontextmanager
    async def transaction(url, commits):
        connection = await connect(url)
        yield connection
        await (connection.commit() if commits else connection.rollback())
        # aiomysql's `close` is not a coroutine.
        await (connection.ensure_closed() if isinstance(connection, aiomysql.Connection) else connection.close())

    return transaction


def async_alchemy(driver, open):
    @asynccontextmanager
    async def transaction(url, commits):
        async with open(create_async_engine(alchemy_url(url, driver), poolclass=sqlalchemy.NullPool)) as connection:
            yield connection
            await (connection.commit() if commits else connection.rollback())

    return transaction


@asynccontextmanager
async def asyncpg_pooled(url, commits):
    async with asyncpg.create_pool(url, min_size=1) as pool, pool.acquire() as connection:
        transaction = connection.transaction()
        await transaction.start()
        yield connection
        await (transaction.commit() if commits else transaction.rollback())


BLOCKING = {
    "sqlite sqlite3": dbapi(lambda url: sqlite3.connect(sqlite_file(url))),
    "sqlite sqlite3 cursor": dbapi(lambda url: sqlite3.connect(sqlite_file(url)), as_cursor=True),
    "sqlite SQLAlchemy Session": alchemy("pysqlite", Session),
    "sqlite Django": django("default"),
    "sqlite Django cursor": django("sqlite", as_cursor=True),
    "postgres psycopg": dbapi(psycopg.connect),
    "postgres psycopg2": dbapi(psycopg2.connect),
    "postgres SQLAlchemy Connection": alchemy("psycopg", sqlalchemy.Engine.connect),
    "postgres SQLAlchemy scoped_session": alchemy("psycopg", lambda engine: scoped_session(sessionmaker(engine))),
    "postgres Django": django("postgres"),
    "mariadb PyMySQL": dbapi(lambda url: pymysql.connect(**server_options(url))),
    "mariadb SQLAlchemy Session": alchemy("pymysql", Session),
    "mariadb Django": django("mariadb"),
}
ASYNC = {
    "postgres asyncpg": asyncpg_pooled,
    "postgres psycopg": async_dbapi(psycopg.AsyncConnection.connect),
    "postgres SQLAlchemy AsyncConnection": async_alchemy("asyncpg", lambda engine: engine.connect()),
    "postgres SQLAlchemy AsyncSession": async_alchemy("psycopg", AsyncSession),
    "sqlite aiosqlite": async_dbapi(lambda url: aiosqlite.connect(sqlite_file(url))),
    "mariadb aiomysql": async_dbapi(lambda url: aiomysql.connect(**aiomysql_options(url))),
}


def aiomysql_options(url):
    options = server_options(url)
    return {"db": options.pop("database"), **options}


def check_only_the_committed_job_ran(fed, rolled_back, committed):
    with Client(fed.url, timeout=60) as client:
        # The feeder takes rows in order, so it would have taken the earlier one by now.
        with pytest.raises(NotFound):
            client.job(rolled_back.id)
        assert (client.job(committed.id).state, committed.duplicate) == ("succeeded", None)


@pytest.mark.parametrize("library", BLOCKING)
def test_a_job_runs_after_a_commit_and_never_after_a_rollback(request, urls, fed, library):
    if "Django" in library:
        request.getfixturevalue("django_db")
    database, handles = library.split()[0], []
    with Client(fed.url, timeout=60) as client:
        for commits in (False, True):
            with BLOCKING[library](urls[database], commits) as connection:
                handles += [
                    client.enqueue_in(connection, "probe.echo", PAYLOAD, queue=database, table=TABLES[database])
                ]
        assert handles[1].result(60) == PAYLOAD
    check_only_the_committed_job_ran(fed, *handles)


@pytest.mark.parametrize("library", ASYNC)
def test_the_same_holds_for_async_libraries(urls, fed, library):
    database, handles = library.split()[0], []

    async def main():
        async with AsyncClient(fed.url, timeout=60) as client:
            for commits in (False, True):
                async with ASYNC[library](urls[database], commits) as connection:
                    options = {"queue": database, "table": TABLES[database]}
                    handles.append(await client.enqueue_in(connection, "probe.echo", b"\xff\0", **options))
            return await handles[1].result(60)

    assert asyncio.run(main()) == b"\xff\0"
    check_only_the_committed_job_ran(fed, *handles)


def test_a_result_is_awaited_while_the_job_is_still_in_its_transaction(urls, fed):
    with Client(fed.url, timeout=60) as client, psycopg.connect(urls["postgres"]) as connection:
        handle = client.enqueue_in(connection, "probe.echo", 1, queue="postgres", table=TABLES["postgres"])
        with pytest.raises(ResultTimeout, match="has not committed"):
            handle.result("150ms")
        connection.commit()
        assert handle.result() == 1


def test_a_job_that_a_unique_key_absorbs_is_not_awaited_forever(urls, fed):
    with Client(fed.url, timeout=60) as client, closing(sqlite3.connect(sqlite_file(urls["sqlite"]))) as connection:
        with connection:
            fields = {"queue": "sqlite", "unique": "once", "unique_for": "1h"}
            first, second = (client.enqueue_in(connection, "probe.echo", it, **fields) for it in (1, 2))
        assert first.result(60) == 1
        wait_for(lambda: not connection.execute("SELECT 1 FROM thallo_outbox").fetchall())
        with pytest.raises(ResultTimeout, match="another job held its `unique` key"):
            second.result(0)
        with pytest.raises(Refused, match="give a timeout"):
            second.result()


@pytest.fixture
def outbox():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(schema("sqlite"))
        yield connection


def test_it_is_one_insert_and_needs_no_node(outbox, closed_url):
    statements = []
    outbox.set_trace_callback(statements.append)
    handle = Client(closed_url).enqueue_in(outbox, "a.b")
    assert [statement.split()[0] for statement in statements] == ["BEGIN", "INSERT"]
    rows = outbox.execute("SELECT route, job FROM thallo_outbox").fetchall()
    assert rows == [("default", f'{{"id":"{handle.id}","task":"a.b"}}')]


@pytest.mark.parametrize("wrong", [{"task": "a b"}, {"delay": "soon"}, {"payload": {1}}, {"table": "t; DROP TABLE u"}])
def test_a_wrong_job_is_refused_before_anything_is_written(outbox, closed_url, wrong):
    with pytest.raises(Refused):
        Client(closed_url).enqueue_in(outbox, **{"task": "a.b"} | wrong)
    assert not outbox.in_transaction


def test_what_would_write_outside_the_transaction_or_not_at_all_is_refused(urls, outbox, closed_url):
    client, async_client = Client(closed_url), AsyncClient(closed_url)

    async def main():
        async with asyncpg.create_pool(urls["postgres"], min_size=1) as pool, pool.acquire() as connection:
            with pytest.raises(TypeError, match="has your transaction, not a Pool"):
                await async_client.enqueue_in(pool, "a.b")
            async with await psycopg.AsyncConnection.connect(urls["postgres"]) as other:
                for awaited in (connection, other, other.cursor(), AsyncSession()):
                    with pytest.raises(TypeError, match="enqueue_in of AsyncClient"):
                        client.enqueue_in(awaited, "a.b")
        with pytest.raises(TypeError, match="enqueue_in of Client"):
            await async_client.enqueue_in(outbox, "a.b")

    asyncio.run(main())
    for wrong in (sqlalchemy.create_engine("sqlite://"), "a.b", None):
        with pytest.raises(TypeError, match="has your transaction"):
            client.enqueue_in(wrong, "a.b")


def test_the_intake_of_a_store_in_postgres_takes_the_same_row(urls, start_shared_node):
    node = start_shared_node(
        "", plugins={"probe": "probe-wasip2"}, store={"url": urls["postgres"], "namespace": "shop"}
    )
    with Client(node.url, timeout=60) as client, psycopg.connect(urls["postgres"]) as connection:
        rolled_back = client.enqueue_in(connection, "probe.echo", 1, table="shop.intake")
        connection.rollback()
        committed = client.enqueue_in(connection, "probe.echo", PAYLOAD, table="shop.intake")
        connection.commit()
        assert committed.result() == PAYLOAD
    check_only_the_committed_job_ran(node, rolled_back, committed)
    node.stop()


def test_debounced_rows_of_one_transaction_run_once_with_the_last_payload(urls, fed, name):
    fields = {"queue": "sqlite", "tenant": name, "cost": 2, "unique": name, "debounce": "50ms", "expires_in": "1h"}
    with Client(fed.url, timeout=60) as client:
        with BLOCKING["sqlite sqlite3"](urls["sqlite"], True) as connection:
            first, *_ = [client.enqueue_in(connection, "probe.echo", number, **fields) for number in range(3)]
        assert first.result(60) == 2
        assert [(job.id, job.cost) for job in client.jobs(tenant=name)] == [(first.id, 2)]
