"""What an earlier release stored still opens, and its waiting approvals still work.

Each release that adds a revision adds a dump to `released/`.
"""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from sayso.audit.verify import verify
from sayso.store.tables import Run
from support.team import RunHandle

DUMPS = sorted(Path(__file__).with_name("released").glob("*.sql"))


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_a_script_that_was_waiting_goes_on_with_the_calls_that_were_shown(team, office, dump):
    with contextlib.closing(sqlite3.connect(team.folder / "sayso.db")) as stored:
        stored.executescript(dump.read_text("utf-8"))
    team.start(tools=office.tools)
    with team.db.read() as tx:
        (run,) = [RunHandle(team, row.id) for row in tx.where(Run, state="waiting")]
    card = run.card()
    team.approve(card)
    assert (run.outcomes(), len(run.cards()), office.reads) == (["ok"] * 4, 1, ["b"])
    assert office.done == [("send_email", *item.arguments.values()) for item in card.items]
    assert verify(team.db).intact
