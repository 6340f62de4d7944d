"""No digest that leaves the database, or outlives erasure, confirms a guess at a text or a setting."""

import json
import re

import pytest
import sqlalchemy as sa

from sayso.audit.integrity.verify import verify
from sayso.audit.reports import feed
from sayso.base.canonical import call_fingerprint, digest
from sayso.ledger.retention import erase_older_than
from sayso.ledger.sealing import seal_all
from sayso.store.tables import metadata, payloads, snapshots
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.team import on_both_databases


@pytest.fixture
def guesses(team, office):
    """What someone would compute who had guessed every text of a run, and every setting."""
    team.start('[tools.send_email]\nsecret = ["body"]', tools=office.tools)
    run = team.ask(Calls(refund(1, 4821), email("ann", body="hunter2")))
    team.approve(run.card())
    run.ended()
    with team.db.read() as tx:
        texts = [
            text for table in (payloads, snapshots) for text in tx.execute(sa.select(table.c.body)).scalars()
        ]
    assert '{"order":1,"amount":4821}' in texts
    return {*map(digest, texts), call_fingerprint(*refund(1, 4821))}


def digests_in(text):
    found = set(re.findall(r"[0-9a-f]{64}", text))
    assert found
    return found


def test_the_feed_confirms_no_guess(team, guesses):
    seal_all(team.db)
    lines = json.dumps(list(feed.all_after(team.db, None)))
    assert not digests_in(lines) & {*guesses, team.core.settings.digest}


def everything(team):
    with team.db.read() as tx:
        return repr([tx.execute(table.select()).all() for table in metadata.tables.values()])


@on_both_databases
def test_an_erased_run_confirms_no_guess(team, guesses):
    assert digests_in(everything(team)) & guesses
    assert erase_older_than(team.db, 0) == 1
    assert not digests_in(everything(team)) & guesses
    assert "hunter2" not in everything(team)


def test_a_run_verifies_before_and_after_its_erasure(team, guesses):
    assert verify(team.db).faults == {}
    erase_older_than(team.db, 0)
    assert verify(team.db).faults == {}
