"""Writes that go side by side, when they also meet a busy tool, a freeze, a cancel or a no."""

import threading

import pytest

from sayso import ToolError, TryAgain, tool
from sayso.audit.integrity.verify import verify
from sayso.service.on_call import EVERYTHING
from sayso_testing.team import ADMIN, CAT, on_both_databases, script
from sayso_testing.waiting import until

ALLOWED = '[[rules]]\ntools = ["move"]\naction = "allow"\n'
BY_FOUR = "[tools.move]\nconcurrency = 4\n"
EIGHT = script("call_each('move', [{'n': n} for n in range(8)])")


class Crm:
    """Its first four calls are under way together. `first_try` has what some of them do before they end."""

    def __init__(self, first_try):
        self.moved = []
        together, tried = threading.Barrier(4), set()

        @tool(scope="write")
        def move(n: int) -> None:
            """Move one customer."""
            if n < 4 and n not in tried:
                tried.add(n)
                if together.wait(20) == 0:
                    self.meanwhile()
                together.wait(20)
                if n in first_try:
                    raise first_try[n]
            self.moved.append(n)

        self.tools, self.meanwhile = [move], lambda: None


def parked(run):
    until(lambda: (row := run.row).waiting_for and not row.lease, "the run to park")


@on_both_databases
@pytest.mark.parametrize("more", ["", 'rate = "1000/s"\n', '[limits]\nwarm_wait = "0s"'])
def test_busy_writes_run_once_each_under_the_same_approval(team, more):
    team.start(BY_FOUR + more, tools=(crm := Crm({0: TryAgain(0), 2: TryAgain(0)})).tools)
    team.approve((run := team.ask(EIGHT)).card())
    assert (run.ended().job.ending, len(run.cards()), sorted(crm.moved)) == ("done", 1, [*range(8)])
    assert not verify(team.db, None, lambda *_: None).faults


@pytest.mark.parametrize("warm_wait", ["0s", "5m"])
def test_a_busy_write_is_not_tried_again_after_an_earlier_one_has_failed(team, warm_wait):
    crm = Crm({0: TryAgain(0), 1: ToolError("No."), 2: TryAgain(0), 3: TryAgain(0)})
    team.start(f'{ALLOWED}{BY_FOUR}[limits]\nwarm_wait = "{warm_wait}"', tools=crm.tools)
    assert team.ask(EIGHT).outcomes() == ["ok", "tool_failed"] + ["skipped"] * 6


def test_an_approved_busy_write_is_held_after_an_earlier_one_has_failed(team):
    team.start(BY_FOUR, tools=(crm := Crm({0: ToolError("No."), 2: TryAgain(0)})).tools)
    team.approve((run := team.ask(EIGHT)).card())
    until(lambda: run.events("hold.%"), "the hold")
    assert 2 not in crm.moved
    team.approve(run.card())
    assert (run.outcomes(), sorted(crm.moved)) == (["tool_failed"] + ["ok"] * 7, [*range(1, 8)])


@on_both_databases
def test_a_freeze_holds_the_busy_write_and_those_not_begun(team):
    team.start(BY_FOUR, tools=(crm := Crm({1: TryAgain(0)})).tools)
    crm.meanwhile = lambda: team.service.on_call.freeze(EVERYTHING, ADMIN)
    team.approve((run := team.ask(EIGHT)).card())
    until(lambda: run.row.held, "the run to be frozen")
    assert sorted(crm.moved) == [0, 2, 3]
    team.service.on_call.thaw(ADMIN)
    assert (run.ended().job.ending, sorted(crm.moved)) == ("done", [*range(8)])


@on_both_databases
def test_after_a_cancel_the_record_comes_to_say_which_writes_ran(team):
    team.start(BY_FOUR, tools=(crm := Crm({1: TryAgain(0)})).tools)
    run = team.ask(EIGHT)
    crm.meanwhile = lambda: team.service.runs.cancel(run.id, CAT)
    team.approve(run.card())
    until(lambda: sum(bool(call.late_outcome) for call in run.calls()) == 4, "the late results")
    assert [call.late_outcome for call in run.calls()[1:]] == ["ok", "tool_failed", "ok", "ok"]
    assert (run.ended().job.ending, sorted(crm.moved)) == ("partly_done", [0, 2, 3])


@pytest.mark.parametrize("changes", [False, True])
@pytest.mark.parametrize("when", ["under way", "parked"])
def test_a_no_stops_the_busy_write_and_ends_the_wait(team, when, changes):
    def say_no():
        team.click(card, approve=False, reason="Not now", changes=changes)

    team.start(BY_FOUR, tools=(crm := Crm(dict.fromkeys(range(4), TryAgain(600)))).tools)
    card = (run := team.ask(EIGHT)).card()
    if when == "under way":
        crm.meanwhile = say_no
    team.approve(card)
    if when == "parked":
        parked(run)
        say_no()
    assert (run.ended().job.ending, crm.moved) == ("not_done", [])
    assert not verify(team.db, None, lambda *_: None).faults
