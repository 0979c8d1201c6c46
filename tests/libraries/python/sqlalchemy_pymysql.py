# package: SQLAlchemy==2.1.10 PyMySQL==1.2.4
# work: reflect a table, insert and select on MariaDB
# plugin: network
# result: "Grüße"
# server: mariadb SELECT body FROM notes WHERE id = '{id}' -> Grüße
import os

from sqlalchemy import MetaData, Table, create_engine, make_url, select

engine = create_engine(make_url(os.environ["MYSQL_URL"]).set(drivername="mysql+pymysql"))


def run(job):
    notes = Table("notes", MetaData(), autoload_with=engine)
    with engine.begin() as connection:
        connection.execute(notes.insert().values(id=job["id"], body="Grüße"))
        return connection.scalar(select(notes.c.body).where(notes.c.id == job["id"]))
