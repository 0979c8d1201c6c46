# package: SQLAlchemy==2.1.10 pg8000==1.31.8
# work: insert and select with the ORM on PostgreSQL, with TLS and SCRAM
# plugin: network
# result: "Grüße"
# server: postgres SELECT body FROM notes WHERE id = '{id}' -> Grüße
import os
import ssl

from sqlalchemy import create_engine, make_url, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

url = make_url(os.environ["POSTGRES_URL"]).set(drivername="postgresql+pg8000")
engine = create_engine(url, connect_args={"ssl_context": ssl.create_default_context()})


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"
    id: Mapped[str] = mapped_column(primary_key=True)
    body: Mapped[str]


def run(job):
    with Session(engine) as session:
        session.add(Note(id=job["id"], body="Grüße"))
        session.commit()
        return session.scalars(select(Note).where(Note.id == job["id"])).one().body
