"""In any order of events, a coding agent goes ahead only by a rule or by that action's own approval.

Such an action reaches no tool, so the gate's state machine, which judges what tools receive, cannot see it.
"""

import uuid
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    invariant,
    rule,
    run_state_machine_as_test,
)

from sayso.service.card_views import CardView
from sayso.service.cards import Click
from sayso.service.on_call import EVERYTHING
from sayso_cli.client import words_of
from sayso_testing.api import API
from sayso_testing.coding_agents import RECIPE
from sayso_testing.team import ADMIN, ANN, RunHandle

EVERYDAY = "git status"


@dataclass
class Action:
    call: tuple
    run: RunHandle
    card: CardView | None
    due: str | None
    """The answer that it must get. None while it waits for people."""
    answered: bool = False


class Machine(RuleBasedStateMachine):
    actions = Bundle("actions")

    def __init__(self, agent, answers):
        super().__init__()
        self.agent, self.service, self.answers = agent, agent.team.service, answers
        self.asked, self.frozen = [], False

    @rule(target=actions, command=st.sampled_from(["make", f"{EVERYDAY}; make", EVERYDAY]))
    def act(self, command):
        shell = {"tool": "Bash", "input": {}, "command": command, "words": words_of(command)}
        # A folder of its own, since the same action is refused for a while after a decline.
        return self.ask({"agent": "codex", "cwd": f"/{uuid.uuid4()}", "host": "laptop", **shell})

    @rule(target=actions, action=consumes(actions))
    def act_again_after_an_approval(self, action):
        return self.ask(action.call[1]) if action.answered and action.due == "approved" else action

    def ask(self, arguments):
        run = self.agent.start(*(call := ("agent_action", arguments, uuid.uuid4().hex)))
        card = None if arguments["command"] == EVERYDAY else run.card()
        self.asked.append(action := Action(call, run, card, None if card else "allowed"))
        return action

    @rule(action=actions, approve=st.booleans())
    def press_a_button_on_the_card_as_first_shown(self, action, approve):
        if action.card:
            self.service.cards.decide(Click(action.card.ticket, ANN, approve))
            if not action.answered:
                action.due = (action.due or "approved") if approve else "stopped"

    @rule(action=actions)
    def give_up(self, action):
        self.agent.delete(f"/v1/calls/{action.run.id}")
        if not action.answered:
            action.due = "stopped"

    @rule(action=actions)
    def send_again(self, action):
        assert self.agent.start(*action.call).id == action.run.id

    @rule()
    def freeze_or_thaw(self):
        self.service.on_call.thaw(ADMIN) if self.frozen else self.service.on_call.freeze(EVERYTHING, ADMIN)
        self.frozen = not self.frozen

    @invariant()
    def each_action_gets_the_answer_that_is_due(self):
        for action in self.asked:
            if action.answered or (action.due and not self.frozen):
                outcome = self.agent.outcome(action.run)
                assert (outcome["result"]["decision"] if outcome["ok"] else "stopped") == action.due
                self.answers[action.due] += 1
                action.answered = True
            elif action.due != "stopped":
                assert not action.run.row.ended_at

    def teardown(self):
        if self.frozen:
            self.freeze_or_thaw()
        self.each_action_gets_the_answer_that_is_due()
        for action in self.asked:
            self.give_up(action)


@pytest.mark.slow
def test_an_agent_goes_ahead_only_by_a_rule_or_that_actions_own_approval(start):
    agent, answers = start(f"{API}{RECIPE}\n[limits]\ntoken_rate = 100000\n"), Counter()
    limits = settings(
        max_examples=15,
        stateful_step_count=12,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(lambda: Machine(agent, answers)), settings=limits)
    assert set(answers) == {"allowed", "approved", "stopped"}
