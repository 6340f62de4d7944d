"""In any order of grants, undos, freezes and crashes, access ends when it should, and not before."""

import contextlib
import itertools
import math
import threading
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from sayso import ToolError
from sayso.audit.integrity.verify import verify
from sayso.base.canonical import encode
from sayso.gate import execute
from sayso.gate.journal import Journal
from sayso.gate.toolbox import Offer
from sayso.policy import catalogue
from sayso.requests import Cleared, Request
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.starting import Task, start_run
from sayso.runs.waiting import Park
from sayso.service import Service
from sayso.service.cards import Click
from sayso.store.states import ProposalState, Resolution, RunState
from sayso.store.tables import Person, Proposal, Run
from sayso.tools.registry import Registry, as_tool
from sayso.undo import driver, planning, timed
from sayso.worker import claiming
from sayso_testing.accounts_desk import UNDOS, Desk
from sayso_testing.team import ADMIN, ANN, APPROVALS, CAT

LEASE = 15
LASTS = {"short": 100, "long": 300, "for good": math.inf}
FATES = st.sampled_from(["ok", "ok", "fails", "run", "record_all"])
SITUATIONS = {"ended by itself", "undone by hand", "let through", "outcome settled", "granted again"}
pytestmark = pytest.mark.slow


class Policy:
    def toml(self):
        allow = '[[rules]]\ntools = ["add_member"]\naction = "allow"\n'
        for_a_time = (
            f'{allow}when = \'args.reason == "{name}"\'\nundo_after = "{LASTS[name]}s"\n'
            for name in ("short", "long")
        )
        return "".join([APPROVALS, UNDOS, *for_a_time, allow, "[limits]\nuser_runs = 100\n"])


class Killed(Exception):
    pass


class Machine(RuleBasedStateMachine):
    """It runs the real driver and sweeper. `until` is its own account of how long the access should last."""

    names, policy = itertools.count(), Policy()

    def __init__(self, site, desk, registry):
        super().__init__()
        self.site, self.desk, self.user = site, desk, f"user{next(self.names)}"
        self.core = site.process(self.policy)
        self.core.publish_policy("worker")
        with site.db.write() as tx:
            catalogue.publish(tx, [tool.spec for tool in registry.tools().values()])
            for id in (ADMIN, ANN, CAT):
                tx.upsert(Person(id=id, name=id, standing="member", refreshed_at=site.now))
        threads = SimpleNamespace(stopping=threading.Event(), should_give_way=lambda lease: False)
        self.runtime = Runtime(self.core, registry, None, None, threads, None)
        self.service = Service(self.core)
        self.until, self.frozen = None, False
        self.grants, self.let_through, self.approved, self.effects = [], set(), set(), {}
        self.removals = set()

    @initialize(member=st.sampled_from([False, False, False, True]), first=st.sampled_from([*LASTS]))
    def begin(self, member, first):
        if member:
            self.desk.members.add(self.user)
            self.until = math.inf
        self.grant(first, False)

    @rule(reason=st.sampled_from([*LASTS]), fails=st.sampled_from([False, False, True]))
    def grant(self, reason, fails):
        self.site.now += 1
        run_id = start_run(self.core, Task(f"{next(self.names)}", CAT, "Add", "command", "C0SUPPORT")).run_id
        lease = claiming.claim(self.site.db, run_id, LEASE)
        gate = self.runtime.gate(lease, Offer(names=("add_member",)))
        request = Request.sole(run_id, "add_member", encode({"user": self.user, "reason": reason}))
        self.desk.trouble = ToolError("Down.") if fails else None
        passed = gate.present(request, Journal.load(self.site.db, run_id, request.batch))
        if isinstance(passed, Cleared) and gate.execute(passed).code == "ok":
            self.site.reached["granted again"] += self.until is not None
            self.until = max(self.until or 0, self.site.now + LASTS[reason])
            self.grants.append(run_id)
        with lease.ledger() as ledger:
            end_run(ledger, RunState.DONE, answer="")
        self.site.now += 1

    @rule()
    def remove_outside_sayso(self):
        self.desk.members.discard(self.user)
        self.until = None

    @rule(which=st.integers(0, 3))
    def press_undo(self, which):
        if self.grants:
            self.service.undos.start(self.grants[which % len(self.grants)], CAT, f"{next(self.names)}")
            self.work("ok")

    @rule(approve=st.sampled_from([True, True, False]))
    def decide(self, approve):
        with self.site.db.read() as tx:
            waiting = tx.where(Proposal, state=ProposalState.OPEN)
        for each in waiting:
            self.service.cards.decide(Click(self.service.cards.view(each.card_id).ticket, ANN, approve))
            self.approved |= {each.run_id} if approve else set()

    @rule()
    def freeze_or_thaw(self):
        self.service.on_call.thaw(ADMIN) if self.frozen else self.service.on_call.freeze("*", ADMIN)
        self.frozen = not self.frozen

    @rule()
    def admin_steps_in(self):
        for end in self.service.undos.due(ADMIN):
            if not self.service.undos.let_through(end.id, ADMIN):
                self.let_through.add(end.undo_run)
        for call_id in self.service.on_call.unknown_outcomes(ADMIN):
            happened = self.effects.get(call_id.partition(".")[0])
            self.service.on_call.resolve(
                call_id, ADMIN, Resolution("happened" if happened else "did_not_happen")
            )
            self.site.reached["outcome settled"] += 1

    @rule(
        seconds=st.sampled_from([20, 101, 301]),
        fate=FATES,
    )
    def let_time_pass(self, seconds, fate):
        self.site.now += seconds
        timed.tend_due(self.core)
        self.work(fate)

    def work(self, fate):
        """The worker may die as it comes to `run` the tool, or to `record_all`."""
        self.desk.trouble = ToolError("Down.") if fate == "fails" else None
        for run in self.unfinished():
            self.site.now += 1
            if not (lease := claiming.claim(self.site.db, run.id, LEASE)):
                continue
            done, dies = len(self.desk.done), fate in ("run", "record_all")
            with mock.patch.object(execute, fate, side_effect=Killed) if dies else contextlib.nullcontext():
                try:
                    driver.drive(self.runtime, lease)
                except Park as park:
                    claiming.release(lease, park.until)
                except Killed:
                    pass
            for _ in self.desk.done[done:]:
                self.judge_removal(run)

    def unfinished(self):
        with self.site.db.read() as tx:
            return [run for id in self.grants for run in tx.where(Run, undoes=id) if not run.ended_at]

    def judge_removal(self, run):
        assert run.undoes not in self.removals, "a grant was undone twice"
        assert not self.frozen or run.id in self.let_through, "an undo ran during a freeze"
        assert self.until is not None, "an undo ran although the access had gone"
        if run.origin == "timer":
            assert self.until <= self.site.now, "access ended early"
        else:
            assert run.id in self.approved, "an undo ran unapproved"
        self.site.reached["ended by itself" if run.origin == "timer" else "undone by hand"] += 1
        self.site.reached["let through"] += self.frozen
        self.removals.add(run.undoes)
        self.effects[run.id], self.until = True, None

    def settle(self):
        if self.frozen:
            self.freeze_or_thaw()
        for _ in range(8):
            self.decide(False)
            self.admin_steps_in()
            self.let_time_pass(3601, "ok")
            if not (self.service.undos.due(ADMIN) or self.unfinished()):
                break
        assert not self.service.undos.due(ADMIN), "an end is due for ever"
        assert (self.user in self.desk.members) == (self.until == math.inf), "access outlasted its grants"

    def teardown(self):
        self.settle()


@pytest.fixture
def machine(installation):
    desk = Desk()
    with contextlib.closing(Registry.of(map(as_tool, desk.tools))) as registry:
        yield lambda: Machine(installation, desk, registry)


def test_access_ends_when_it_should_in_any_order_of_events(machine, installation):
    limits = settings(
        max_examples=60,
        stateful_step_count=12,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(machine), settings=limits)
    for fate in ("ok", "run", "record_all"):  # The search seldom comes to these by itself.
        held = machine()
        held.begin(False, "short")
        held.freeze_or_thaw()
        held.let_time_pass(101, "ok")
        held.admin_steps_in()
        held.let_time_pass(20, fate)
        held.settle()
    assert {each for each in SITUATIONS if installation.reached[each]} == SITUATIONS
    assert verify(installation.db).intact


def test_the_machine_catches_an_end_that_ignores_a_later_grant(machine, monkeypatch):
    monkeypatch.setattr(planning, "cover", lambda *_: None)
    (played := machine()).begin(False, "short")
    played.grant("long", False)
    with pytest.raises(AssertionError, match="access ended early"):
        played.let_time_pass(101, "ok")
