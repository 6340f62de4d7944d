import time

import pytest
import sqlalchemy as sa

from sayso.audit.integrity.verify import verify
from sayso.audit.search import query
from sayso.audit.search.filters import Filter
from sayso.config import ConfigError, parse_config
from sayso.ledger.retention import erase_older_than
from sayso.ledger.sealing import seal
from sayso.store.tables import Run, payloads
from sayso_testing.model_server import Calls
from sayso_testing.office import lookup
from sayso_testing.records import new_database, write_run
from sayso_testing.team import RunHandle, on_both_databases
from sayso_testing.waiting import until

DAY = 86400
LONG_AGO = time.time() - 4000 * DAY


@on_both_databases
def test_retention_erases_only_old_ended_runs_and_the_chain_still_verifies(database_url):
    with new_database(database_url) as db:
        old = write_run(db, {"to": "secret"}, at=LONG_AGO)
        kept = {write_run(db, {"to": "secret"}), write_run(db, {"to": "secret"}, at=LONG_AGO, end=False)}
        seal(db)
        before = verify(db).seal
        assert [erase_older_than(db, DAY), erase_older_than(db, DAY)] == [1, 0]
        assert verify(db, before).intact
        with db.read() as tx:
            assert set(tx.execute(sa.select(payloads.c.chain)).scalars()) == kept
        [call] = query.matching(db, Filter(runs=[old]))
        assert (call["erased"], call["arguments"], call["result"], call["outcome"]) == (
            True,
            None,
            None,
            "ok",
        )
        assert {call["run_id"] for call in query.matching(db, Filter(words=["secret"]))} == kept


def test_nothing_is_erased_until_retention_is_configured(team, office, cli):
    team.configure()
    old = RunHandle(team, write_run(team.db, {"to": "secret"}, at=LONG_AGO))
    team.start(tools=office.tools)
    team.ask(Calls(lookup("a"))).ended()
    assert "secret" in cli("show", old.id).out
    team.start('[audit]\nretain = "30d"')
    until(lambda: old.row.erased_at, "the run to be erased")
    for shown in (cli("show", old.id).out, cli(old.id).out):
        assert "[erased]" in shown
        assert "secret" not in shown
    assert cli("verify").status == 0


def test_a_pass_does_not_revisit_the_runs_that_were_erased(database_url):
    def steps_of_a_pass():
        steps = []
        with db.read() as tx:  # The pool hands this same connection to the pass.
            tx.connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        assert erase_older_than(db, DAY) == 0
        return len(steps)

    with new_database(database_url) as db:
        costs = []
        for runs in (2, 30):
            last = [write_run(db, at=LONG_AGO) for _ in range(runs)][-1]
            erase_older_than(db, DAY)
            costs.append(steps_of_a_pass())
        with db.read() as tx:
            assert tx.get(Run, last).erased_at
        assert 0 < costs[1] <= costs[0]


@pytest.mark.parametrize("months", ["6m", "12M"])
def test_retention_meant_in_months_is_not_taken_for_minutes(months):
    with pytest.raises(ConfigError, match=f"audit.retain: '{months}' would mean minutes"):
        parse_config(f'[audit]\nretain = "{months}"')
