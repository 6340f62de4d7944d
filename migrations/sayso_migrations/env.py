"""Alembic's entry point, for `sayso migrate` and for `alembic revision --autogenerate`."""

import os
from typing import Literal

from alembic import context
from sqlalchemy import Connection, TypeDecorator

from sayso.store.database import Database
from sayso.store.tables import metadata


def _render(_kind: str, item: object, _context: object) -> str | Literal[False]:
    """A revision never changes, so it names SQLAlchemy's plain types, and not SQLModel's or Sayso's."""
    return f"sa.{item.impl_instance!r}" if isinstance(item, TypeDecorator) else False


def _run(connection: Connection) -> None:
    context.configure(connection, target_metadata=metadata, render_as_batch=True, render_item=_render)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    _run(given)
else:
    with Database(os.environ["DATABASE_URL"]).write() as tx:
        _run(tx.connection)
