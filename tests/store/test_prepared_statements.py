"""Statements that skip SQLAlchemy on SQLite keep its conversions, its errors and its rollbacks."""

import contextlib
import sqlite3

import pytest
from sqlalchemy import exc

from sayso.store.database import DatabaseUnavailable
from sayso.store.tables import UserGroup
from sayso_testing.team import on_both_databases

GROUP = {"id": "S0NEW", "members": ["U0ANN", "é"], "refreshed_at": 1.5}


@on_both_databases
def test_values_come_back_as_they_were_stored(team):
    team.configure()
    with team.db.write() as tx:
        tx.insert(UserGroup(**GROUP))
        assert tx.update(UserGroup, {"id": "S0NEW"}, {"members": ["U0BOB"]})
        assert not tx.update(UserGroup, {"id": "S0NONE"}, {"members": []})
    with team.db.read() as tx:
        assert tx.get(UserGroup, "S0NEW").columns() == GROUP | {"members": ["U0BOB"]}


@on_both_databases
def test_a_broken_constraint_undoes_the_whole_transaction(team):
    team.configure()
    with pytest.raises(exc.IntegrityError), team.db.write() as tx:
        tx.insert(UserGroup(**GROUP), UserGroup(**GROUP))
    with team.db.write() as tx:
        assert tx.find(UserGroup, "S0NEW") is None


def test_a_locked_sqlite_file_is_an_outage(team):
    team.configure()
    with team.db.write() as tx:
        tx.connection.exec_driver_sql("PRAGMA busy_timeout = 0")
    with contextlib.closing(sqlite3.connect(team.db.engine.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(DatabaseUnavailable, match="locked"), team.db.write():
            pass
