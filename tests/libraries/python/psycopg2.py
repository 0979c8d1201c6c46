# package: psycopg2-binary==2.9.13
# work: insert a row
# result: 1
# fails: needs native code -> it needs libpq. Use pg8000 or `ctx.sql`.
# server: postgres SELECT body FROM notes WHERE id = '{id}' -> Grüße
import os

import psycopg2


def run(job):
    with psycopg2.connect(os.environ["POSTGRES_URL"]) as connection, connection.cursor() as cursor:
        cursor.execute("INSERT INTO notes VALUES (%s, %s)", (job["id"], "Grüße"))
        return cursor.rowcount
