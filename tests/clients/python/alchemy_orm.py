"""The tour with SQLAlchemy's ORM, on a reflected model: alchemy_orm.py URL."""

import sys

from sqlalchemy import Table, create_engine, exc, inspect, select, update
from sqlalchemy.orm import DeclarativeBase, Session

engine = create_engine(sys.argv[1])


class Base(DeclarativeBase):
    pass


class Stream(Base):
    __table__ = Table("vreplication", Base.metadata, autoload_with=engine)


def streams_of(workflow):
    query = select(Stream).where(Stream.workflow == workflow).order_by(Stream.stream_key)
    return session.scalars(query).all()


def tag(workflow, tags):
    statement = update(Stream).where(Stream.workflow == workflow).values(tags=tags)
    return session.execute(statement).rowcount


print("primary key:", *(column.name for column in inspect(Stream).primary_key))

with Session(engine) as session:
    for stream in streams_of("cust2cust"):
        print(f"read: {stream.stream_key} {stream.id:d} {stream.state:s}")

    try:
        session.execute(update(Stream).values(tags="everything"))
    except exc.DBAPIError as error:
        print("refused:", *error.orig.args[:2])

    print("tagged:", tag("cust2cust", "l'été\\🙂"))
    session.commit()

    tag("sales", "committed")
    with session.begin_nested() as savepoint:
        tag("sales", "rolled-back")
        savepoint.rollback()
    print("before commit:", streams_of("sales")[0].tags)
    session.commit()

    tag("pii_customer", "rolled-back")
    session.rollback()
    print("after rollback:", streams_of("pii_customer")[0].tags)

    for stream in streams_of("move_events"):
        session.refresh(stream, with_for_update=True)
        stream.tags = "saved"
    session.commit()
