# package: sqlite3
# work: sum a table in memory
# plugin: standard
# result: 3
import sqlite3


def run(job):
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE sales (amount); INSERT INTO sales VALUES (1), (2)")
    return database.execute("SELECT sum(amount) FROM sales").fetchone()[0]
