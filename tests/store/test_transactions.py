"""A commit is on disk, and a transaction that fails leaves no row, no lock and no signal."""

import pytest

from sayso.store.database import Database
from sayso.store.tables import UserGroup
from sayso.store.transaction import Signal
from sayso_testing.team import on_both_databases


def test_a_commit_on_sqlite_waits_for_the_disk(tmp_path):
    """Most other tests turn that off."""
    db = Database(f"sqlite:///{tmp_path}/sayso.db")
    with db.write() as tx:
        assert tx.connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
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
