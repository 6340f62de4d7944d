"""A coding agent goes ahead only by a rule or that action's own approval, and is stopped only for a cause."""

import json
import uuid
from dataclasses import dataclass

from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from sayso.service.gateway import Submission
from sayso.store.ids import new_id
from sayso_cli.client import words_of
from sayso_testing.coding_agents import RECIPE
from sayso_testing.simulation.driver import HOUR
from sayso_testing.simulation.policies import Need
from sayso_testing.simulation.rules.errands import EVE, Errand, Errands, fates
from sayso_testing.simulation.rules.world import pick, picks
from sayso_testing.team import ADMIN, ANN

EVERYDAY = "git status"
commands = st.sampled_from(["make", f"{EVERYDAY}; make", EVERYDAY])


@dataclass
class Action:
    submission: Submission
    errand: Errand
    asked_at: float
    given_up: bool = False
    due: str = "stopped"
    answer: str | None = None


class Hooks(Errands):
    SITUATIONS = (
        *(f"an action was {answer}" for answer in ("allowed", "approved", "stopped")),
        "an approved action was asked for again",
    )
    OPENINGS = ("again", "decline")

    def sections(self):
        return f"[api]\n{RECIPE}{super().sections()}"

    def begin(self, policy, job):
        super().begin(policy, job)
        secret = self.bot.gateway.create_token(uuid.uuid4().hex, EVE, actor=ADMIN)
        self.token, self.actions = self.bot.gateway.authenticate(secret).token, {}

    def open(self, data):
        for command in (EVERYDAY, "make"):
            self.act(command, data.draw(fates))
        if self.opening == "again":
            self.act_again_after_an_approval(0)
        elif self.opening == "decline":
            self.press_a_button_of_an_errand(0, ANN, False, data.draw(fates))
        super().open(data)

    def play_on(self):
        super().play_on()
        self.each_action_gets_the_answer_that_is_due()

    @rule(command=commands, fate=fates)
    def act(self, command, fate):
        shell = {"tool": "Bash", "input": {}, "command": command, "words": words_of(command)}
        # A folder of its own, since the same action is refused for a while after a decline.
        self._submit(json.dumps({"agent": "codex", "cwd": f"/{uuid.uuid4()}", "host": "laptop", **shell}))
        self.work_on_errands(fate)

    @rule(which=picks)
    def act_again_after_an_approval(self, which):
        self.approve_errands("ok")
        if approved := [each for each in self.actions.values() if each.due == "approved"]:
            self._submit(pick(approved, which).submission.arguments)
            self.work_on_errands("ok")
            self.reached["an approved action was asked for again"] += 1

    @rule(which=picks)
    def send_an_action_again(self, which):
        action = pick([*self.actions.values()], which)
        again = self.bot.gateway.submit(self.token, action.submission, new_id("run"))
        assert again.id == action.errand.id, "a retry began a second run"

    @rule(which=picks)
    def give_up(self, which):
        action = pick([*self.actions.values()], which)
        self.bot.gateway.cancel(self.token, action.errand.id)
        action.given_up = True

    @invariant()
    def each_action_gets_the_answer_that_is_due(self):
        for action in (each for each in self.actions.values() if not each.answer):
            if outcome := self.bot.gateway.outcome(self.token, action.errand.id):
                action.answer = outcome.result["decision"] if outcome.code == "ok" else "stopped"
                assert action.answer == action.due, f"an action was {action.answer}, and not {action.due}"
                assert self._has_cause(action, outcome.code), f"an action ended {outcome.code} for no cause"
                self.reached[f"an action was {action.answer}"] += 1

    def _has_cause(self, action, code):
        return {
            "ok": True,
            "declined": action.errand.declined,
            "cancelled": action.given_up or action.errand.deaths >= 3,
            "expired": self.site.now - action.asked_at >= HOUR,
            "not_permitted": self.eve_has_left,
            "no_approver": self.oracle.deactivated,
            "outcome_unknown": action.errand.deaths,
        }.get(code)

    def _submit(self, arguments):
        self.site.now += 1
        submission = Submission("agent_action", arguments, uuid.uuid4().hex)
        run_id = self.bot.gateway.submit(self.token, submission, new_id("run")).id
        assert run_id not in self.actions, "a new action was given an earlier one's answer"
        self.actions[run_id] = Action(submission, self.take_on(run_id, self._judge_action), self.site.now)

    def _judge_action(self, errand, tool, arguments):
        action, usual = self.actions[errand.id], self.oracle.policy.usual
        need = None if arguments["command"] == EVERYDAY else Need(usual.approvers, usual.quorum, HOUR)
        self.check_write(errand, tool, arguments, need)
        assert arguments == json.loads(action.submission.arguments), "another action was approved"
        # One that a dead worker had begun cannot be taken back.
        assert errand.deaths or not action.given_up, "an action went ahead after its agent had given up"
        action.due = "approved" if need else "allowed"
