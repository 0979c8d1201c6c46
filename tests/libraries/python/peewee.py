# package: peewee==4.5.5 PyMySQL==1.2.4
# work: insert and select on MariaDB, with TLS
# plugin: network
# result: "Grüße"
# server: mariadb SELECT body FROM notes WHERE id = '{id}' -> Grüße
import os
import ssl

from peewee import CharField, Model
from playhouse.db_url import connect

shop = connect(os.environ["MYSQL_URL"], ssl=ssl.create_default_context())


class Note(Model):
    id = CharField(primary_key=True)
    body = CharField()

    class Meta:
        database = shop
        table_name = "notes"


def run(job):
    with shop:
        Note.create(id=job["id"], body="Grüße")
        return Note.get_by_id(job["id"]).body
