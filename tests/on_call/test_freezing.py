"""Once a freeze is acknowledged no write begins, and nothing is refused or lost."""

import threading

import pytest
import sqlalchemy as sa

from sayso.audit.integrity.verify import verify
from sayso.gate import beginning
from sayso.on_call import freezes
from sayso.service.metrics import read_figures
from sayso_testing.model_server import Calls
from sayso_testing.office import email, lookup, refund
from sayso_testing.team import ADMIN, on_both_databases, script
from sayso_testing.waiting import until

FREE_REFUNDS = '[[rules]]\ntools = ["refund"]\naction = "allow"\n'


def held(run):
    until(lambda: run.row.held, "the run to be held")
    run.parked()
    return run


@on_both_databases
def test_a_freeze_holds_approved_and_allowed_writes_through_a_restart(team, office):
    team.start(FREE_REFUNDS, tools=office.tools)
    card = (approved := team.ask(script("call('send_email', {'to': 'ann'})"))).card()
    assert not team.service.on_call.freeze("*", ADMIN)
    team.approve(card)
    held(approved)
    allowed = held(team.ask(Calls(lookup("stock"), refund(7, 5))))
    team.start(FREE_REFUNDS)
    figures = read_figures(team.db)
    assert (office.done, office.reads, figures.freezes, figures.frozen_runs) == ([], ["stock"], 1, 2)

    team.service.on_call.thaw(ADMIN)
    assert (approved.outcomes(), allowed.outcomes()) == (["ok"], ["ok", "ok"])
    assert (len(office.done), read_figures(team.db).frozen_runs) == (2, 0)
    assert verify(team.db).intact


def test_a_script_that_is_held_midway_carries_on_from_there(team, office):
    team.start(FREE_REFUNDS, tools=office.tools)
    team.service.on_call.freeze("refund", ADMIN)
    code = "call('send_email', {'to': 'ann'})\nfor n in (1, 2): call('refund', {'order': n, 'amount': 5})"
    team.approve((run := team.ask(script(code))).card())
    held(run)
    team.service.on_call.thaw(ADMIN)
    assert (run.outcomes(), run.printed(), len(office.done)) == (["ok"] * 3, "", 3)


@pytest.mark.parametrize("action", ["deny", "approve"])
def test_a_held_call_is_judged_again_after_the_thaw(team, office, action):
    team.start(FREE_REFUNDS, tools=office.tools)
    team.service.on_call.freeze("*", ADMIN)
    run = held(team.ask(Calls(refund(7, 5))))
    team.start(FREE_REFUNDS.replace("allow", action))
    team.service.on_call.thaw(ADMIN)
    if action == "approve":
        card = run.card()
        assert office.done == []
        team.approve(card)
    assert run.outcomes() == ["ok" if action == "approve" else "not_permitted"]
    assert verify(team.db).intact


def test_a_glob_freezes_only_its_tools_and_must_match_a_write(team, office):
    team.start(FREE_REFUNDS, tools=office.tools)
    on_call = team.service.on_call
    assert on_call.freeze("lookup", ADMIN).code == on_call.freeze("refunds", ADMIN).code == "not_found"
    for _ in range(2):
        on_call.freeze("send_*", ADMIN)
    run = team.ask(Calls(refund(7, 5), email("ann")))
    team.approve(run.card())
    assert (held(run).row.held, office.done) == ("send_email", [("refund", 7, 5)])
    assert len(on_call.freeze_state().freezes) == 1
    team.service.runs.cancel(run.id, ADMIN)
    on_call.thaw(ADMIN)
    assert run.outcomes() == ["ok", "cancelled"]


def test_the_sweeper_finishes_a_thaw_that_was_cut_short(team, office, monkeypatch):
    team.start(FREE_REFUNDS, tools=office.tools)
    team.service.on_call.freeze("*", ADMIN)
    run = held(team.ask(Calls(refund(7, 5))))
    with monkeypatch.context() as patch:
        patch.setattr(freezes, "wake_thawed_runs", lambda db: None)
        team.service.on_call.thaw(ADMIN)
    assert run.outcomes() == ["ok"]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_freeze_is_not_acknowledged_while_a_write_is_beginning(team, office, monkeypatch):
    looked, go_on, is_frozen = threading.Event(), threading.Event(), beginning.is_frozen

    def pause_after_looking(ledger, tool):
        answer = is_frozen(ledger, tool)
        looked.set()
        go_on.wait(60)
        return answer

    def freeze_is_waiting():
        with team.db.read() as tx:
            waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
            return tx.execute(sa.text(waiting)).scalar()

    monkeypatch.setattr(beginning, "is_frozen", pause_after_looking)
    team.start(FREE_REFUNDS, tools=office.tools)
    run = team.ask(Calls(refund(7, 5)))
    assert looked.wait(60)
    (admin := threading.Thread(target=team.service.on_call.freeze, args=("*", ADMIN))).start()
    until(lambda: freeze_is_waiting() or not admin.is_alive(), "the freeze to wait")
    assert admin.is_alive()
    go_on.set()
    admin.join()
    assert run.calls()[0].attempts == 1
    assert run.outcomes() == ["ok"]
