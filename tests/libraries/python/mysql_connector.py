# package: mysql-connector-python==26.10.0
# work: insert and select on MariaDB
# plugin: network
# result: ["Grüße"]
# server: mariadb SELECT body FROM notes WHERE id = '{id}' -> Grüße
import os
from urllib.parse import urlsplit

import mysql.connector


def run(job):
    url = urlsplit(os.environ["MYSQL_URL"])
    account = {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}
    with mysql.connector.connect(**account, database="shop", autocommit=True) as shop, shop.cursor() as cursor:
        cursor.execute("INSERT INTO notes VALUES (%s, %s)", (job["id"], "Grüße"))
        cursor.execute("SELECT body FROM notes WHERE id = %s", (job["id"],))
        return cursor.fetchall()[0]
