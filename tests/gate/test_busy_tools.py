"""Rates, and tools that ask to be called later."""

import time

import fakeredis
import pytest
import redis

from sayso import ToolError, TryAgain, tool
from sayso.audit.integrity.verify import verify
from sayso.gate import pacing
from sayso.ledger.ledger import open_ledger
from sayso.service.on_call import EVERYTHING
from sayso.store.rates import Rates
from sayso.store.tables import Call
from sayso_testing.model_server import Calls
from sayso_testing.team import ADMIN, CAT, DAN, on_both_databases, script
from sayso_testing.waiting import until

FACT = '[facts.account]\ntools = ["move"]\nread = "look"\narguments.id = "args.id"\n'
ALLOWED = '[[rules]]\ntools = ["move"]\naction = "allow"\n'
THREE = "for id in range(3): call('move', {'id': id})"


class Crm:
    def __init__(self):
        self.tried, self.done = [], []
        self.errors = {}
        """By what is asked, the errors to raise before it succeeds."""

        def preview(id: int) -> str:
            return self._answer("preview", id)

        @tool(scope="read")
        def look(id: int) -> str:
            """Look at a customer."""
            return self._answer("look", id)

        @tool(scope="write")
        def move(id: int) -> str:
            """Move a customer."""
            return self._answer("move", id)

        @tool(scope="write", idempotent=True)
        def charge(id: int) -> str:
            """Charge a customer."""
            return self._answer("charge", id)

        @tool(scope="write", preview=preview)
        def drop(id: int) -> str:
            """Drop a customer."""
            return self._answer("drop", id)

        self.tools = [look, move, charge, drop]

    def _answer(self, *asked):
        self.tried.append(time.time())
        if errors := self.errors.get(asked):
            raise errors.pop(0)
        self.done.append(asked)
        return "Fine."

    @property
    def moved(self):
        return [id for name, id in self.done if name == "move"]


@pytest.fixture
def crm():
    return Crm()


def parked(run):
    return until(lambda: (row := run.row).waiting_for and not row.lease and row, "the run to park")


def put_off_for_long(team, crm):
    crm.errors["move", 1] = [TryAgain(600)]
    team.start(tools=crm.tools)
    run = team.ask(script(THREE))
    team.approve(card := run.card())
    parked(run)
    return run, card


@on_both_databases
@pytest.mark.parametrize("job", [script(THREE), Calls(*[("move", {"id": id}) for id in range(3)])])
def test_a_busy_write_is_tried_again_under_the_same_approval(team, crm, job):
    crm.errors["move", 1] = [TryAgain(0), TryAgain(0)]
    team.start(FACT, tools=crm.tools)
    run = team.ask(job)
    team.approve(card := run.card())
    assert (run.outcomes(), crm.moved) == (["ok"] * 3, [0, 1, 2])
    assert (len(run.cards()), team.card(card).holds) == (1, [])
    assert verify(team.db).intact


def test_a_long_wait_holds_no_thread(team, crm):
    row = put_off_for_long(team, crm)[0].row
    assert (row.waiting_for, row.wake_at) == ("`move` is busy, and will be tried again", row.waiting_until)
    assert row.wake_at >= crm.tried[-1] + 600


def test_a_run_that_is_woken_early_does_not_try_early(team, crm):
    run, _ = put_off_for_long(team, crm)
    with open_ledger(team.db, run.id) as ledger:
        ledger.wake()
    until(lambda: len(run.events("run.parked")) == 2, "the run to park again")
    assert len(crm.tried) == 2


def test_a_cancel_during_the_wait_leaves_nothing_in_doubt(team, crm):
    run, _ = put_off_for_long(team, crm)
    team.service.runs.cancel(run.id, CAT)
    assert (run.outcomes(), crm.moved) == (["ok", "cancelled"], [0])


def test_a_decline_during_the_wait_counts(team, crm):
    run, card = put_off_for_long(team, crm)
    team.click(team.card(card), approve=False)
    assert (run.outcomes(), crm.moved) == (["ok", "declined", "declined"], [0])


@pytest.mark.parametrize(
    ("click", "outcome"),
    [({}, "declined"), ({"reason": "Wait", "changes": True}, "declined"), ({"user": DAN}, "ok")],
)
def test_an_approvers_no_during_an_attempt_counts_if_it_is_turned_away(team, crm, click, outcome):
    @tool(scope="write")
    def move(id: int) -> None:
        """Move a customer."""
        crm.tried.append(id)
        if len(crm.tried) == 1:
            team.click(card, approve=False, **click)
            raise TryAgain(0)

    team.start(tools=[move])
    run = team.ask(Calls(("move", {"id": 1})))
    team.approve(card := run.card())
    assert (run.outcomes(), len(crm.tried)) == ([outcome], 2 if outcome == "ok" else 1)


def test_a_freeze_during_the_wait_holds_the_write(team, crm):
    @tool(scope="write")
    def move(id: int) -> None:
        """Move a customer."""
        crm.tried.append(id)
        if len(crm.tried) == 1:
            team.service.on_call.freeze(EVERYTHING, ADMIN)
            raise TryAgain(0)

    team.start(ALLOWED, tools=[move])
    run = team.ask(Calls(("move", {"id": 1})))
    until(lambda: run.row.held, "the run to be frozen")
    assert crm.tried == [1]
    team.service.on_call.thaw(ADMIN)
    assert run.outcomes() == ["ok"]


def test_a_busy_read_is_waited_out_during_a_freeze(team, crm):
    crm.errors["look", 1] = [TryAgain(0)]
    team.start(ALLOWED, tools=crm.tools)
    team.service.on_call.freeze(EVERYTHING, ADMIN)
    run = team.ask(Calls(("look", {"id": 1}), ("move", {"id": 1})))
    until(lambda: run.row.held, "the run to be frozen")
    assert crm.done == [("look", 1)]


def test_time_in_a_freeze_does_not_count_against_a_busy_write(team, crm):
    run, _ = put_off_for_long(team, crm)
    crm.errors["move", 1] = [TryAgain(0)]
    team.service.on_call.freeze(EVERYTHING, ADMIN)
    with open_ledger(team.db, run.id) as ledger:
        ledger.run.retrying_since -= 2 * pacing.PATIENCE
        ledger.tx.update(Call, {"run_id": run.id}, {"retry_at": None})
        ledger.wake()
    until(lambda: run.row.held, "the run to be frozen")
    team.service.on_call.thaw(ADMIN)
    assert (run.outcomes(), len(run.cards()), crm.moved) == (["ok"] * 3, 1, [0, 1, 2])


def test_a_wait_past_the_bound_fails_at_once(team, crm):
    crm.errors["look", 1] = [TryAgain(7200)]
    team.start(tools=crm.tools)
    run = team.ask(Calls(("look", {"id": 1})))
    assert run.outcomes() == ["tool_failed"]
    assert "no longer than 1 hour" in run.calls()[0].envelope["error"]["message"]


def test_a_tool_that_stays_busy_is_given_up(team, crm, monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE", 0.5)
    crm.errors["move", 1] = [TryAgain(0)] * 100
    team.start(ALLOWED, tools=crm.tools)
    assert team.ask(Calls(("move", {"id": 1}))).outcomes() == ["tool_failed"]


@on_both_databases
def test_the_bound_on_waiting_holds_for_a_whole_list(team, crm, monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE", 0.5)
    crm.errors = {("look", id): [TryAgain(0)] * 100 for id in range(0, 48, 2)}
    team.start(tools=crm.tools)
    run = team.ask(script("call_each('look', [{'id': id} for id in range(48)])"))
    assert run.outcomes() == ["tool_failed", "ok"] * 24
    assert [len(crm.errors["look", id]) for id in range(24, 48, 2)] == [99] * 12


def test_the_bound_on_waiting_holds_for_the_facts_of_a_whole_list(team, crm, monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE", 0.5)
    crm.errors = {("look", id): [TryAgain(0)] * 100 for id in range(3)}
    team.start(FACT + ALLOWED, tools=crm.tools)
    team.ask(script(THREE)).ended()
    assert (crm.moved, len(crm.errors["look", 2])) == ([], 99)


def test_a_tool_that_was_given_up_costs_another_tool_no_patience(team, crm, monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE", 1.0)
    crm.errors = {("look", 1): [TryAgain(0), TryAgain(2)], ("move", 1): [TryAgain(0)]}
    team.start(ALLOWED, tools=crm.tools)
    run = team.ask(Calls(("look", {"id": 1})), Calls(("move", {"id": 1})))
    assert run.outcomes() == ["tool_failed", "ok"]


def test_giving_up_on_one_tool_leaves_the_next_its_patience_though_no_call_has_ended(team, crm):
    team.start(tools=crm.tools)
    run = team.ask(Calls(("move", {"id": 1})))
    run.card()
    with open_ledger(team.db, run.id) as ledger:
        ledger.run.retrying_since = ledger.now - pacing.PATIENCE
        assert not pacing.retry_time(ledger, "drop", TryAgain(1))
        assert pacing.retry_time(ledger, "move", TryAgain(1))


def test_a_busy_answer_does_not_clear_an_earlier_attempts_doubt(team, crm):
    crm.errors["charge", 1] = [ConnectionError(), TryAgain(0), ToolError("No."), ToolError("No.")]
    team.start(tools=crm.tools)
    run = team.ask(Calls(("charge", {"id": 1})))
    team.approve(run.card())
    assert (run.outcomes(), len(crm.tried)) == (["outcome_unknown"], 4)


def test_no_write_overtakes_a_busy_read(team, crm):
    crm.errors["look", 1] = [TryAgain(0)]
    team.start(ALLOWED, tools=crm.tools)
    run = team.ask(Calls(("look", {"id": 1}), ("look", {"id": 2}), ("move", {"id": 3})))
    assert (run.outcomes(), crm.done[-1]) == (["ok"] * 3, ("move", 3))


def test_facts_dry_runs_and_rehearsed_reads_are_waited_for(team, crm):
    crm.errors = {asked: [TryAgain(0)] for asked in [("look", 1), ("look", 2), ("preview", 3)]}
    team.start(FACT, tools=crm.tools)
    run = team.ask(
        script("call('move', {'id': 1})\ncall('look', {'id': 2})['result']\ncall('drop', {'id': 3})")
    )
    team.approve(run.card())
    assert (run.outcomes(), len(run.cards())) == (["ok"] * 3, 1)


@pytest.mark.parametrize(("name", "asked"), [("move", "look"), ("drop", "preview")])
def test_a_long_wait_for_a_fact_or_a_dry_run_parks_the_run(team, crm, name, asked):
    crm.errors[asked, 1] = [TryAgain(600)]
    team.start(FACT, tools=crm.tools)
    parked(run := team.ask(Calls((name, {"id": 1}))))
    with open_ledger(team.db, run.id) as ledger:
        ledger.wake()
    team.approve(run.card())
    assert run.outcomes() == ["ok"]


def test_a_rehearsal_that_would_wait_for_long_lists_what_it_has(team, crm):
    crm.errors["look", 2] = [TryAgain(600)]
    team.start(FACT, tools=crm.tools)
    card = team.ask(script(THREE)).card()
    assert (len(card.items), card.card.incomplete) == (2, "a tool was too busy for the rest to be listed")


def test_calls_facts_and_dry_runs_share_one_rate(team, crm):
    team.start(f'{FACT}[tools."*"]\nrate = "2/s"', tools=crm.tools)
    run = team.ask(Calls(("move", {"id": 1}), ("drop", {"id": 2})))
    team.approve(run.card())
    assert (run.outcomes(), len(crm.tried)) == (["ok"] * 2, 6)
    assert crm.tried[-1] - run.row.created_at >= 2


def test_asking_for_approval_takes_nothing_from_the_rate(team, crm):
    team.start('[tools.move]\nrate = "2/h"', tools=crm.tools)
    run = team.ask(script(THREE))
    team.approve(run.card())
    assert (parked(run).waiting_for, crm.moved) == ("`move` has reached its rate of 2/h", [0, 1])


def taken(*workers):
    return [each.take("crm_*", 2, 3600) is None for each in workers]


def test_workers_share_a_rate(redis_server):
    one, other = (Rates(redis.Redis.from_url(redis_server.url)) for _ in range(2))
    assert taken(one, other, one, other) == [True, True, False, False]


def test_a_worker_keeps_its_count_when_redis_is_emptied(redis_server):
    rates = Rates(client := redis.Redis.from_url(redis_server.url))
    assert taken(rates, rates) == [True, True]
    client.flushall()
    assert taken(rates) == [False]


@pytest.mark.parametrize("kind", ["away", "the demo's"])
def test_a_worker_keeps_to_the_rate_without_a_real_redis(kind, tmp_path):
    rates = Rates(
        redis.Redis.from_url(f"unix://{tmp_path}/none") if kind == "away" else fakeredis.FakeRedis()
    )
    assert taken(rates, rates, rates) == [True, True, False]
