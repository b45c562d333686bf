"""The tour with a DB-API driver: dbapi.py URL MODULE [prepared] [OPTION...]."""

import importlib
import sys
from urllib.parse import urlsplit

url = urlsplit(sys.argv[1])
driver = importlib.import_module(sys.argv[2])
options = dict.fromkeys(sys.argv[3:], True)
cursor_options = {"prepared": True} if options.pop("prepared", False) else {}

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


cursor.execute(
    "select stream_key, id, state from vreplication where workflow = %s order by 1", ("cust2cust",)
)
for key, id_, state in cursor.fetchall():
    print(f"read: {key} {id_:d} {state:s}")

try:
    cursor.execute("update vreplication set tags = %s", ("everything",))
except driver.DatabaseError as error:
    print("refused:", *error.args[:2])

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
