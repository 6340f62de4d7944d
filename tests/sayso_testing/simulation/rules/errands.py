"""Errands: Eve's short runs beside the job, which the real drivers work on, and which may die at any commit.

However one was started, its writes keep the same promises, which `check_write` holds them to.
"""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from sayso import ToolError
from sayso.models.conversation import Reply, Stop, ToolRequest
from sayso.runs.starting import Task
from sayso.service.cards import Click, Counted
from sayso.store.states import Resolution
from sayso.store.tables import Call, Card, Run
from sayso.worker import claiming, job
from sayso_testing.simulation.driver import APPROVERS, HOUR
from sayso_testing.simulation.record import Approval, Shown
from sayso_testing.simulation.rules.world import World, pick, picks
from sayso_testing.simulation.screens import STOPPABLE, names
from sayso_testing.simulation.worker import LEASE
from sayso_testing.team import ADMIN

EVE = "U0EVE"
NOTE = ("send_note", {"text": "Chased."})
deaths = st.none() | st.sampled_from(range(1, 5))
fates = st.sampled_from(["ok", "record_all", "ok", "run", "fails"]) | st.sampled_from(range(1, 11))
"""Of a worker: its write is "ok" or "fails", or it dies at that boundary."""
voters = st.sampled_from([*APPROVERS, EVE])


@dataclass
class Errand:
    id: str
    judge: Callable
    """It is given the errand, and the tool and arguments of each write."""
    calls: list
    """What the model asks for, one in each reply."""
    cards: list = field(default_factory=list)
    """Every state that its cards have been in while they had buttons."""
    votes: list[Approval] = field(default_factory=list)
    declined: bool = False
    let_through: bool = False
    deaths: int = 0
    written: list[str] = field(default_factory=list)
    ended: bool = False

    def reply(self, _prompt, history, _cancelling):
        if (step := sum(isinstance(turn, Reply) for turn in history)) >= len(self.calls):
            return Reply(stop=Stop.FINISHED, text="Done.")
        name, arguments = self.calls[step]
        call = ToolRequest(id=f"call{step}", name=name, arguments=json.dumps(arguments))
        return Reply(stop=Stop.CALLS, calls=(call,))


class Errands(World):
    def sections(self):
        return "[limits]\nuser_runs = 100\n" + super().sections()

    def begin(self, policy, job):
        super().begin(policy, job)
        self.bot, self.errands = self.driver.bot, {}
        self.driver.set_standing(EVE, "member")

    def play_on(self):
        self.driver.thaw()
        for _ in range(10):
            self.approve_errands("ok")
            self.admin_steps_in()
            self.wind_down()
            if not (self.unfinished() or self.is_more_due()):
                break
            self.let_time_pass(HOUR + 1, "ok")
        else:
            raise AssertionError("something is due for ever")
        super().play_on()

    # For the subjects

    @property
    def eve_has_left(self):
        return EVE in self.oracle.deactivated

    def wind_down(self):
        """Stop whatever would go on starting runs."""

    def is_more_due(self):
        return False

    def look_for_errands(self):
        """Take on the runs that Sayso has started by itself."""

    def ask_for(self, call, judge):
        self.site.now += 1
        started = self.bot.runs.start(Task(uuid.uuid4().hex, EVE, "Do it", "command", "C0SUPPORT"))
        return None if self.eve_has_left else self.take_on(started.run_id, judge, call)

    def take_on(self, run_id, judge, *calls):
        self.errands[run_id] = Errand(run_id, judge, [*calls])
        return self.errands[run_id]

    def new_runs(self, **where):
        found = (run for run in self.rows(Run, **where) if run.id not in self.errands)
        return sorted(found, key=lambda run: run.created_at)

    def rows(self, table, **where):
        with self.site.db.read() as tx:
            return tx.where(table, **where)

    def run_of(self, errand):
        return self.rows(Run, id=errand.id)[0]

    def unfinished(self):
        return [errand for errand in self.errands.values() if not errand.ended]

    def check_write(self, errand, tool, arguments, need):
        """`need` is None if the call needs nobody."""
        assert tool not in errand.written, "a call ran twice"
        errand.written.append(tool)
        assert errand.let_through or not self.oracle.is_frozen(tool), "a write began during a freeze"
        assert not errand.declined, "a declined call ran"
        if not need:
            return
        assert not self.eve_has_left, "a write ran for someone who had left"
        counted = {
            vote.user
            for vote in errand.votes
            if vote.user not in self.oracle.deactivated
            and (vote.call.tool, vote.call.arguments) == (tool, arguments)
            and self.oracle.age(vote, self.site.now) <= need.expires
        }
        assert need.is_met_by(counted), "a call ran without the votes that the policy in force asks for"

    # People

    @rule(which=picks, user=voters, approve=st.sampled_from([True, True, False]), fate=fates)
    def press_a_button_of_an_errand(self, which, user, approve, fate):
        """On a card as it is, or as it was."""
        for errand in self.unfinished():
            self._look_at(errand)
        if seen := [(errand, card) for errand in self.errands.values() for card in errand.cards]:
            self._click(*pick(seen, which), user, approve)
        self.work_on_errands(fate)

    @rule(fate=fates)
    def approve_errands(self, fate):
        self.approve_errands_only()
        self.work_on_errands(fate)

    @rule()
    def approve_errands_only(self):
        for errand in self.unfinished():
            for user in (*APPROVERS, EVE):
                for card in self._look_at(errand):
                    self._click(errand, card, user, True)

    @rule(which=picks, user=voters)
    def edit_an_errand(self, which, user):
        if cards := [card for errand in self.unfinished() for card in self._look_at(errand)]:
            (item,) = pick(cards, which).waiting
            words = {"text", "task", "user", "cwd"} & {*item.arguments}
            other = {key: f"{item.arguments[key]}!" for key in words}
            refused = self.bot.cards.edit(item.proposal.id, user, json.dumps(item.arguments | other))
            self.reached["an errand was edited"] += not refused
        self.work_on_errands("ok")

    @rule(really=st.sampled_from([False, False, True]))
    def let_eve_leave(self, really):
        if really:
            self.driver.deactivate(EVE)

    @rule()
    def admin_steps_in(self):
        for errand in (each for each in self.errands.values() if each.deaths):
            for call in self.rows(Call, run_id=errand.id, outcome="outcome_unknown"):
                found = Resolution("happened" if call.tool in errand.written else "did_not_happen")
                refused = call.resolution or self.bot.on_call.resolve(call.id, ADMIN, found)
                self.reached["an unknown outcome was settled"] += not refused

    def _click(self, errand, card, user, approve):
        self.site.now += 1
        (item,) = card.waiting
        (now,) = self.bot.cards.view(card.card.id).items
        is_theirs = names(now, user) and user in self.oracle.policy.usual.voters - self.oracle.deactivated
        must_count = is_theirs and now.status in STOPPABLE and now.arguments == item.arguments
        receipt = self.bot.cards.decide(Click(card.ticket, user, approve))
        counted = receipt if isinstance(receipt, Counted) else SimpleNamespace(approved=(), declined=())
        if counted.approved:
            shown = Shown(item.proposal.tool, item.arguments)
            errand.votes.append(Approval(user, shown, self.site.now, frozenset()))
        errand.declined |= not approve and bool(must_count or counted.declined)

    def _look_at(self, errand):
        """Returns the cards that wait."""
        views = (self.bot.cards.view(card.id) for card in self.rows(Card, run_id=errand.id))
        waiting, seen = [card for card in views if card.waiting], {card.ticket for card in errand.cards}
        errand.cards += [card for card in waiting if card.ticket not in seen]
        return waiting

    # The worker

    @rule(seconds=st.sampled_from([20, 101, 301, HOUR + 1]), fate=fates, sweeper_dies_at=deaths)
    def let_time_pass(self, seconds, fate, sweeper_dies_at=None):
        self.driver.wait(seconds)
        self.sweep(sweeper_dies_at)
        self.work_on_errands(fate)

    def sweep(self, dies_at=None):
        super().sweep()
        self.driver.set_standing(EVE, "deactivated" if self.eve_has_left else "member")  # A bot has looked.
        with self.site.dying_at(dies_at) as life:
            self.do_chores(self.driver.runtime.core)
        self.look_for_errands()
        if not life.ended:
            self.check_chores_are_done()

    def do_chores(self, core):
        """The sweeper's."""

    def check_chores_are_done(self):
        pass

    def work_on_errands(self, fate):
        self.site.desk.trouble = ToolError("Down.") if fate == "fails" else None
        for errand in self.unfinished():
            self.site.now += 1
            if claiming.is_due(run := self.run_of(errand), self.site.now):
                self._work_on(errand, run, None if fate in ("ok", "fails") else fate)
            errand.ended = bool(self.run_of(errand).ended_at)

    def _work_on(self, errand, run, dies_at):
        lease, self.site.desk_writes = claiming.claim(self.site.db, run.id, LEASE), []
        with self.site.dying_at(dies_at) as life:
            if lease:
                job._work(replace(self.driver.runtime, model=errand), lease, job.DRIVERS[run.kind])
        for write in (*self.site.desk_writes, *self._own_writes(errand)):
            errand.judge(errand, *write)
        if life.ended:
            errand.deaths += 1
            self.site.now += LEASE + 1

    def _own_writes(self, errand):
        """Sayso's own tools reach nothing outside it, so only its record tells of them."""
        with self.site.db.read() as tx:
            return [
                (call.tool, tx.payload(errand.id, call.executed_arguments))
                for call in tx.where(Call, run_id=errand.id, outcome="ok")
                if call.tool in {"agent_action", "schedule_task"} - {*errand.written}
            ]

    @invariant()
    def errands_can_move(self):
        for errand in self.unfinished():
            run, waiting = self.run_of(errand), self._look_at(errand)
            held = run.held and self.oracle.is_frozen(run.held)
            assert run.ended_at or run.lease or run.wake_at or waiting or held, "an errand waits for nobody"
            assert not (run.ended_at and waiting), "a card outlived its run"
