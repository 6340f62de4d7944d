"""Giving a test's database its tables."""

import contextlib
import sqlite3
import threading

import sqlalchemy as sa

from sayso_migrations import migrate

_migrating = threading.Lock()  # Alembic keeps its context in globals.
_template = sqlite3.connect(":memory:", check_same_thread=False)


def create_tables(db):
    """Migrate it. An empty SQLite database gets a copy of the first that was migrated, which is quicker."""
    with _migrating:
        if db.engine.name != "sqlite" or sa.inspect(db.engine).get_table_names():
            migrate(db)
            return
        with contextlib.closing(sqlite3.connect(db.engine.url.database)) as file:
            if _template.execute("SELECT 1 FROM sqlite_master").fetchall():
                _template.backup(file)
            else:
                migrate(db)
                file.backup(_template)
