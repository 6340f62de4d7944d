"""Giving a test's database its tables, and sparing it work that no test needs."""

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
            file.execute("PRAGMA synchronous = OFF")
            if _template.execute("SELECT 1 FROM sqlite_master").fetchall():
                _template.backup(file)
            else:
                migrate(db)
                file.backup(_template)


class _CompiledStatements:
    """One cache for all engines. SQLAlchemy's own key begins with the dialect object of one engine."""

    def __init__(self):
        self._cache = sa.util.LRUCache(2000)

    def get(self, key):
        return self._cache.get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        self._cache[key[0].name, *key[1:]] = compiled


_compiled = _CompiledStatements()


def speed_up(db):
    """It reuses the SQL that earlier tests compiled, and SQLite's commits do not wait for the disk."""
    db.close()  # Only new connections take these settings.
    db.engine.update_execution_options(compiled_cache=_compiled)
    if db.engine.name == "sqlite":
        sa.event.listen(db.engine, "connect", lambda made, _: made.execute("PRAGMA synchronous = OFF"))
