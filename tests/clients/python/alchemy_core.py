"""The tour with SQLAlchemy Core: alchemy_core.py URL."""

import sys

from sqlalchemy import MetaData, create_engine, exc, select, update

engine = create_engine(sys.argv[1], pool_pre_ping=True)
metadata = MetaData()
metadata.reflect(engine)
streams = metadata.tables["vreplication"]
print("primary key:", *streams.primary_key.columns.keys())


def tag(connection, workflow, tags):
    statement = update(streams).where(streams.c.workflow == workflow).values(tags=tags)
    return connection.execute(statement).rowcount


def tags_of(connection, workflow):
    return connection.scalar(select(streams.c.tags).where(streams.c.workflow == workflow).limit(1))


with engine.connect() as connection:
    query = select(streams).where(streams.c.workflow == "cust2cust").order_by(streams.c.stream_key)
    for stream in connection.execute(query):
        print(f"read: {stream.stream_key} {stream.id:d} {stream.state:s}")

    try:
        connection.execute(update(streams).values(tags="everything"))
    except exc.DBAPIError as error:
        print("refused:", *error.orig.args[:2])

with engine.begin() as connection:
    print("tagged:", tag(connection, "cust2cust", "l'été\\🙂"))

with engine.begin() as connection:
    tag(connection, "sales", "committed")
    print("before commit:", tags_of(connection, "sales"))

with engine.connect() as connection:
    tag(connection, "pii_customer", "rolled-back")
    connection.rollback()
    print("after rollback:", tags_of(connection, "pii_customer"))
