"""Alembic's entry point, for `sayso migrate` and for `alembic revision --autogenerate`."""

import os

from alembic import context
from sqlalchemy import Connection

from sayso.store.database import Database
from sayso.store.tables import runs


def _run(connection: Connection) -> None:
    context.configure(connection, target_metadata=runs.metadata, render_as_batch=True)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    _run(given)
else:
    with Database(os.environ["DATABASE_URL"]).write() as tx:
        # On SQLite it was begun on the driver, so Alembic would not see it, and would commit by itself.
        if not tx.connection.in_transaction():
            tx.connection.begin()
        _run(tx.connection)
