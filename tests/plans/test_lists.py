"""An approved list rests on its earlier writes, and is asked again only when one of them lets it down."""

import threading
from functools import partial
from unittest.mock import Mock

import pytest

from sayso import ToolError, tool
from sayso.approvals import proposals
from sayso.ledger.ledger import Ledger
from sayso.store.notices import Kind
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.team import ADMIN, ANN, BOB, DAN, on_both_databases, script
from sayso_testing.waiting import until

ONE_FREE_REFUND = """
[[rules]]
tools = ["refund"]
action = "allow"
budget = { max = 1 }

[[rules]]
tools = ["refund"]
action = "deny"
"""


def making(caller, *calls):
    return script(f"for each in {calls!r}: call(*each)") if caller == "script" else Calls(*calls)


def next_card(run):
    """The card that the run waits on next, or None if it ends without one."""
    until(lambda: run.row.ended_at or run.waiting_card())
    return run.waiting_card()


@pytest.mark.parametrize("caller", ["script", "model"])
def test_a_delete_does_not_outlive_a_backup_that_the_gate_refused(team, office, caller):
    team.start(ONE_FREE_REFUND, tools=office.tools)
    run = team.ask(making(caller, email("a"), refund(1, 1), email("b")))
    card = run.card()
    assert team.ask(Calls(refund(2, 1))).outcomes() == ["ok"]
    team.approve(card)
    assert next_card(run)
    assert office.emailed == ["a"]


@pytest.mark.parametrize("caller", ["script", "model"])
def test_a_refusal_that_the_rehearsal_foresaw_costs_no_card(team, office, caller):
    team.start('[[rules]]\ntools = ["refund"]\naction = "deny"', tools=office.tools)
    run = team.ask(making(caller, email("a"), refund(1, 1), email("b"), refund(2, 1), email("c")))
    team.approve(run.card())
    assert (next_card(run), office.emailed) == (None, ["a", "b", "c"])


@pytest.mark.parametrize("backup", ['call("refund", {"order": "bad", "amount": 1})', "1 / 0"])
def test_a_delete_does_not_outlive_a_backup_in_a_script_of_the_same_reply(team, office, backup):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a"), ("run_script", {"code": backup}), email("b")))
    team.approve(run.card())
    assert next_card(run)
    assert office.emailed == ["a"]


def test_an_edit_does_not_hide_that_the_backup_was_declined_on_another_card(team, office):
    rules = (
        '[[rules]]\ntools = ["refund"]\nwhen = "args.order == 1"\naction = "approve"\napprovers = ["U0DAN"]\n'
        '[[rules]]\ntools = ["refund"]\naction = "approve"\napprovers = ["U0ADMIN"]\n'
    )
    team.start(rules, tools=office.tools)
    run = team.ask(Calls(email("a"), refund(1, 1), refund(2, 1)))
    run.card()
    first, backup, delete = sorted(run.cards(), key=lambda card: card.items[0].arguments.get("order", 0))
    team.decline(backup, DAN)
    team.edit(delete.items[0], ADMIN, amount=2)
    team.approve(team.card(delete), ADMIN)
    team.approve(first)
    assert next_card(run)
    assert office.done == [("send_email", "a", "Hello")]


def test_calls_whose_dry_runs_fail_cost_the_rest_of_the_list_no_card(team, office):
    team.start(tools=[office.purge])
    run = team.ask(Calls(*[("purge", {"folder": name}) for name in ("a", "missing1", "b", "missing2", "c")]))
    team.approve(run.card())
    assert (next_card(run), office.done) == (None, ["a", "b", "c"])


def test_a_listed_call_that_expired_but_was_never_made_is_not_asked_again(team, office):
    team.start(
        '[worker]\nlease = "3s"\n[[rules]]\ntools = ["send_email"]\naction = "approve"\nexpires = "1ms"',
        tools=office.tools,
    )
    loop = 'for to in "ab":\n  if not call("send_email", {"to": to})["ok"]: break'
    assert team.ask(script(loop), Calls(email("b"))).outcomes() == ["expired", "duplicate_call"]


def test_a_list_that_is_asked_again_stays_within_its_budget(team, office):
    rules = (
        '[[rules]]\ntools = ["refund"]\naction = "approve"\nbudget = { max = 2 }\n'
        '[[rules]]\ntools = ["refund"]\naction = "deny"\n'
    )
    team.start(rules, tools=office.tools)
    run = team.ask(Calls(email("bounce"), refund(1, 1), refund(2, 1), refund(3, 1)))
    team.approve(run.card())
    assert [item.arguments["order"] for item in run.card().waiting] == [1, 2]


SKIPPING = """
call("send_email", {"to": "notice"})
if call("lookup", {"key": "backup"})["result"] == "backup":
    call("refund", {"order": 1, "amount": 1})
call("send_email", {"to": "delete"})
"""
TWO_OF_THREE = f'[approvals]\napprovers = {[ANN, BOB, DAN]}\nchannel = "C0APPROVALS"\nquorum = 2\n'


@pytest.mark.parametrize("backup", ["approve", "allow"])
def test_a_delete_does_not_outlive_a_backup_that_the_script_skipped(team, office, backup):
    team.start(f'[[rules]]\ntools = ["refund"]\naction = "{backup}"', tools=office.tools)
    run = team.ask(script(SKIPPING))
    card = run.card()
    office.data["backup"] = "not needed"
    team.approve(card)
    again = run.card()
    assert (office.emailed, "has not been made" in again.waiting[0].asked_again) == (["notice"], True)
    team.approve(again)
    run.ended()
    assert [write[1] for write in office.done] == ["notice", "delete"]


@on_both_databases
def test_whoever_approved_a_delete_confirms_it_once_its_backup_is_unticked(team, office):
    team.start(TWO_OF_THREE, tools=office.tools)
    run = team.ask(Calls(refund(1, 1), email("delete")))
    team.approve(card := run.card(), ANN)
    team.approve(card, BOB, unticked={1})
    (delete,) = team.card(card).waiting
    assert ([vote.voter for vote in delete.votes], office.done) == ([BOB], [])
    assert team.click(card, DAN).code == "stale", "that screen still shows the backup"
    team.approve(run.card(), ANN)
    assert (run.outcomes(), len(run.cards())) == (["declined", "ok"], 1)


def test_whoever_approved_a_delete_confirms_it_once_its_backup_is_edited(team, office):
    team.start(TWO_OF_THREE, tools=office.tools)
    run = team.ask(Calls(email("first"), refund(1, 1), email("delete")))
    team.approve(card := run.card(), ANN)
    team.edit(card.items[1], BOB, order=2)
    assert [len(item.votes) for item in run.card().items] == [1, 0, 0]


def test_an_untick_outlives_its_window_and_an_edit(team, office):
    team.start(TWO_OF_THREE, tools=office.tools)
    run = team.ask(Calls(email("a"), email("b"), email("c")))
    card = run.card()
    team.service.cards.set_ticks(card.ticket, ANN, {2: False, 3: False})
    team.service.cards.set_ticks(card.ticket, ANN, {2: True})
    team.edit(card.items[2], BOB, to="z")
    counted = team.click(run.card(), ANN)
    assert (counted.approved, counted.declined) == ([1, 2], [3])
    team.approve(run.card(), BOB)
    assert (run.outcomes(), office.emailed) == (["ok", "ok", "declined"], ["a", "b"])


def workers_notices(monkeypatch):
    """The kinds of notice that the worker posts from now on."""
    kinds, notify = [], Ledger.notify

    def noting(ledger, kind, subject):
        if threading.current_thread() is not threading.main_thread():  # Not a click's own notices.
            kinds.append(kind)
        notify(ledger, kind, subject)

    monkeypatch.setattr(Ledger, "notify", noting)
    return kinds


class Tracker:
    """Every third issue is locked once the list has been shown. `how` is the way that Sayso finds out."""

    def __init__(self, team, how):
        self.team, self.how, self.locking = team, how, how == "dry run"

        @tool(scope="read")
        def is_locked(issue: int) -> bool:
            """Say whether an issue is locked."""
            return self.locking and issue % 3 == 0

        def refuse_if_locked(issue: int) -> str:
            if self.locking and issue % 3 == 0:
                raise ToolError("It is locked.")
            return "Closes it."

        @tool(scope="write", preview=refuse_if_locked if how == "dry run" else None)
        def close(issue: int) -> None:
            """Close an issue."""
            refuse_if_locked(issue)

        fact = '[facts.locked]\ntools = ["close"]\nread = "is_locked"\narguments.issue = "args.issue"\n'
        rule = '[[rules]]\ntools = ["close"]\nwhen = "facts.locked"\naction = "deny"'
        team.start(fact + rule if how == "rule" else "", tools=[is_locked, close])

    def close_all(self, count):
        """The run, and what gives the last approval that it needs."""
        run = self.team.ask(script(f'for n in range({count}):\n  call("close", {{"issue": n}})'))
        card = run.card()
        if self.locking:
            return run, partial(self.team.approve, card)
        self.locking = True
        self.team.approve(card)
        held = run.card()  # The first mishap holds the list.
        return run, partial(self.team.approve, held, carry_on="always")


@pytest.mark.parametrize("how", ["tool", "rule", "dry run"])
def test_a_call_that_fails_or_is_refused_in_mid_list_is_paced_progress_like_any_other(team, monkeypatch, how):
    run, approve = Tracker(team, how).close_all(30)
    kinds = workers_notices(monkeypatch)
    approve()
    assert run.outcomes().count("ok") == 20
    assert kinds.count(Kind.CARD) == 1


@pytest.mark.parametrize("how", ["tool", "rule", "dry run"])
def test_a_lists_votes_are_not_all_read_again_at_each_mishap(team, monkeypatch, how):
    run, approve = Tracker(team, how).close_all(60)
    monkeypatch.setattr(proposals, "approvals", reads := Mock(wraps=proposals.approvals))
    approve()
    run.ended()
    assert 40 <= reads.call_count < 6 * 60
