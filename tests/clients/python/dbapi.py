"""The tour with a DB-API driver: dbapi.py URL MODULE [prepared | cursor] [OPTION...]."""

import importlib
import os
import sys
from urllib.parse import urlsplit

url = urlsplit(sys.argv[1])
driver = importlib.import_module(sys.argv[2])
options = dict.fromkeys(sys.argv[3:], True)
cursor_options = {"prepared": True} if options.pop("prepared", False) else {}
if options.pop("cursor", False):
    read_only = importlib.import_module("mariadb.constants.CURSOR").READ_ONLY
    cursor_options = {"cursor_type": read_only, "prefetch_size": 5, "buffered": False}

connection = driver.connect(
    host=url.hostname,
    port=url.port,
    user=url.username,
    password=url.password,
    database=url.path[1:],
    **options,
)
cursor = connection.cursor(**cursor_options)


def begin():
    if "autocommit" in options:
        connection.begin()


def tag(workflow, tags):
    cursor.execute("update vreplication set tags = %s where workflow = %s", (tags, workflow))
    return cursor.rowcount


def tags_of(workflow):
    cursor.execute("select tags from vreplication where workflow = %s limit %s", (workflow, 1))
    return cursor.fetchall()[0][0]


cursor.execute(os.environ["EVERY_ROW"].replace("?", "%s"), ("",))
for row in cursor.fetchall():
    print("row:", row)

cursor.execute(
    "select stream_key, id, state from vreplication where workflow = %s order by 1", ("cust2cust",)
)
for key, id_, state in cursor.fetchall():
    print(f"read: {key} {id_:d} {state:s}")

try:
    cursor.execute("update vreplication set tags = %s", ("everything",))
except driver.Error as error:
    print("refused:", *([error.errno, error] if len(error.args) == 1 else error.args[:2]))

print("tagged:", tag("cust2cust", "l'été\\🙂"))
if "autocommit" not in options:
    connection.commit()

begin()
tag("sales", "committed")
print("before commit:", tags_of("sales"))
connection.commit()

begin()
tag("pii_customer", "rolled-back")
connection.rollback()
print("after rollback:", tags_of("pii_customer"))
connection.close()
