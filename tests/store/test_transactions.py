"""A commit is on disk, and a transaction that fails leaves no row, no lock and no signal."""

import contextlib
import sqlite3

import pytest
from sqlalchemy import exc

from sayso.store.database import Database, DatabaseUnavailable
from sayso.store.tables import UserGroup
from sayso.store.transaction import Signal
from sayso_testing.team import on_both_databases

GROUP = {"id": "S0NEW", "members": ["U0ANN", "é"], "refreshed_at": 1.5}


def test_a_commit_on_sqlite_waits_for_the_disk(tmp_path):
    """Most other tests turn that off."""
    db = Database(f"sqlite:///{tmp_path}/sayso.db")
    with db.write() as tx:
        assert tx.connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
    db.close()


def test_a_commit_that_sqlite_refuses_leaves_no_transaction_open(tmp_path):
    db = Database(f"sqlite:///{tmp_path}/sayso.db")
    with db.write() as tx:
        tx.connection.exec_driver_sql(
            "CREATE TABLE t (a PRIMARY KEY, b REFERENCES t DEFERRABLE INITIALLY DEFERRED)"
        )
    with pytest.raises(exc.IntegrityError), db.write() as tx:
        tx.connection.exec_driver_sql("INSERT INTO t VALUES (1, 2)")
    with db.write() as tx:
        assert tx.connection.exec_driver_sql("SELECT * FROM t").all() == []
    db.close()


@on_both_databases
def test_a_failed_write_is_rolled_back_and_holds_up_nobody(team):
    team.configure()
    rung = []
    db = Database(team.core.settings.database_url, ring=lambda *signal: rung.append(signal))

    def fail():
        with db.write() as tx:
            tx.insert(UserGroup(id="S0NEW", members=[], refreshed_at=0))
            tx.signal(Signal.NOTICE)
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    team.set_group("S0OTHER", [])
    with db.write() as tx:
        assert (tx.find(UserGroup, "S0NEW"), tx.get(UserGroup, "S0OTHER").members, rung) == (None, [], [])
    db.close()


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


@on_both_databases
def test_a_snapshot_does_not_see_what_is_committed_meanwhile(team):
    team.configure()
    with team.db.snapshot() as tx:
        assert not tx.find(UserGroup, "S0NEW")
        team.set_group("S0NEW", [])
        assert not tx.find(UserGroup, "S0NEW")
