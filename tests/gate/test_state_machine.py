"""Whatever people, admins and workers do, in whatever order, only what was shown and approved runs, once.

It runs in order, a no is never lost, and what Sayso says of the job is true. The rules are in
tests/sayso_testing/simulation/rules, and this file chooses which of them play together.

For a longer search, with a new seed:

    MACHINE_EXAMPLES=200 pytest tests/gate/test_state_machine.py -k any_order
"""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from sayso.approvals import unticks, voting
from sayso.approvals.assessor import Assessor
from sayso.approvals.shown import Part, Shown
from sayso.audit import writes
from sayso.audit.integrity.verify import verify
from sayso.gate import beginning, retrying
from sayso.gate.evidence.lookups import Lookups
from sayso.gate.gate import Gate
from sayso.plans import following, holds
from sayso.policy import assess, declines, seats, tokens
from sayso.policy.cases import Case
from sayso.policy.evidence import Evidence
from sayso.policy.in_force import PolicyInForce
from sayso.policy.rules import Requirement
from sayso.requests import Wait
from sayso.runs.drivers.outside import calls
from sayso.runs.scripts import pauses
from sayso.service.card_reading import other_steps
from sayso_bot.delivery import run_messages
from sayso_cli import client as commands
from sayso_testing.simulation.driver import APPROVERS, Driver
from sayso_testing.simulation.policies import (
    BRIEF,
    LARGE,
    ONE,
    ROLES,
    TWO,
    Policy,
)
from sayso_testing.simulation.record import Job, Line
from sayso_testing.simulation.rules.hooks import Hooks
from sayso_testing.simulation.rules.jobs import Jobs
from sayso_testing.simulation.rules.personal_results import PersonalResults
from sayso_testing.simulation.rules.schedules import Schedules
from sayso_testing.simulation.rules.sign_ins import SignIns
from sayso_testing.simulation.rules.undos import Undos
from sayso_testing.simulation.rules.webhooks import Webhooks
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN


class Steered(Jobs):
    """The job has hostile links, and a rule allows its `send`."""

    SITUATIONS = ("a write with a hostile link ran",)

    def begin(self, policy, job):
        super().begin(replace(policy, free_tool="send"), replace(job, hostile=True))


class TurnedDown(Jobs):
    SITUATIONS = ("a no from an old screen", "a card was sent back")
    OPENINGS = ("late", "for changes")

    def open(self, data):
        super().open(data)
        if self.opening == "late":
            self.decline_just_after_another_click(0, 0, APPROVERS)
        else:
            self.decline_or_ask_for_changes(0, False, ANN, True)


class Everything(SignIns, Undos, Schedules, Webhooks, Hooks):
    SITUATIONS = (
        "an approved write ran as its requester",
        "access ended by itself",
        "a scheduled run wrote",
        "a webhook's run wrote",
        "an action was approved",
    )
    OPENINGS = ("again",)


EXAMPLES = {
    Jobs: 120,
    Steered: 14,
    TurnedDown: 24,
    SignIns: 12,
    PersonalResults: 12,
    Undos: 28,
    Schedules: 9,
    Webhooks: 8,
    Hooks: 10,
    Everything: 4,
}
"""Among all the rules, a search seldom goes deep into one subject. So each also gets a search of its own."""


@pytest.mark.parametrize("machine", EXAMPLES)
def test_only_what_was_shown_and_approved_runs_in_any_order_of_events(full_installation, machine):
    site, longer = full_installation, int(os.environ.get("MACHINE_EXAMPLES", 0))
    limits = settings(
        max_examples=(longer or EXAMPLES[machine]) // len(machine.OPENINGS),
        stateful_step_count=14,
        phases=[Phase.generate, Phase.shrink] if longer else [Phase.generate],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    for number, opening in enumerate(machine.OPENINGS, 1):

        def start(opening=opening):
            return machine(site, opening)

        run_state_machine_as_test(start if longer else seed(number)(start), settings=limits)
    print("How often each situation came up:", *sorted((+site.reached).items()), sep="\n")
    assert not [each for each in machine.SITUATIONS if not site.reached[each]]
    report = verify(site.db)
    assert report.intact, report.faults
    assert report.runs


# Known faults, put back. Each is reached by fixed steps, so that a new rule or seed cannot lose it.

THREE_REFUNDS = Job([Line(), Line(), Line()])


def untick_close_and_approve_all(driver):
    driver.tick(driver.card, ANN, driver.card.items[1], False)
    driver.click(driver.card, ANN)


def skip_the_second_write(driver):
    driver.approve_in_full(driver.card)
    driver.work()
    driver.work("skips")


def make_the_tool_idempotent_after_a_crash(driver):
    driver.approve_in_full(driver.card)
    driver.work("killed")
    driver.restart(idempotent=True)


def let_an_approval_grow_old(driver):
    driver.approve_in_full(driver.card)
    driver.wait(3601)


def tighten_the_rules_beside_an_old_worker(driver):
    driver.approve_in_full(driver.card)
    driver.publish(Policy(replace(TWO, quorum=3)))


def press_a_button_from_before_a_rule_change(driver):
    old = driver.card
    driver.publish(Policy(ONE))
    driver.sweep()
    driver.click(old, ANN)


def untick_the_first_write_after_a_vote(driver):
    driver.click(driver.card, ANN)
    driver.click(driver.card, BOB, untick=[1])


def carry_on_without_having_read(driver):
    driver.approve_in_full(driver.card)
    driver.work("fails")
    driver.work()
    driver.click(driver.card, DAN, carry_on="always")


def approve_twice_from_one_role(driver):
    driver.click(driver.card, ANN)
    driver.click(driver.card, BOB)


def vote_before_the_escalation(driver):
    driver.click(driver.card, ANN)
    driver.click(driver.card, ADMIN)


def change_the_facts_after_an_approval(driver):
    driver.click(driver.card, ANN)
    driver.site.risky = True


def freeze_after_an_approval(driver):
    driver.approve_in_full(driver.card)
    driver.freeze("*")


def let_the_token_expire(driver):
    driver.approve_in_full(driver.card)
    driver.wait(101)


def send_the_call_again(driver):
    driver.send_again()


def change_the_payee_after_an_approval(driver):
    driver.approve_in_full(driver.card)
    driver.site.change_the_payee()


def decline_from_an_old_screen(driver):
    old = driver.card
    driver.click(old, BOB, untick=[3])
    driver.click(old, ANN, approve=False)
    for card in driver.screens.waiting:
        driver.click(card, DAN)


def ask_for_changes_after_the_approval(driver):
    driver.approve_in_full(old := driver.card)
    driver.ask_for_changes(old, DAN)


def approve_over_an_untick_by_another(driver):
    old = driver.card
    driver.tick(old, ANN, old.items[2], False)
    for user in (BOB, DAN):
        driver.click(old, user)


def deploy_a_new_default_after_a_decline(driver):
    driver.click(driver.card, ANN, approve=False)
    driver.work()
    driver.restart(cascade=False)
    driver.work_until_idle()
    for card in driver.screens.waiting:
        driver.approve_in_full(card)


def let_the_last_write_fail(driver):
    driver.approve_in_full(driver.card)
    for fate in ("ok", "ok", "fails"):
        driver.work(fate)


def skip_the_last_write(driver):
    driver.approve_in_full(driver.card)
    for fate in ("ok", "ok", "skips"):
        driver.work(fate)


def decline_a_write_of_a_token(driver):
    driver.click(driver.card, ANN, untick=[3])
    driver.approve_in_full(driver.card)


def edit_a_write(driver):
    driver.edit(driver.card, driver.card.items[2], CAT, 7)
    driver.work_until_idle()
    driver.approve_in_full(driver.card)


def decline_the_write_before_an_allowed_one(driver):
    driver.click(driver.card, ANN, approve=False)


def send_a_hostile_link(driver):
    for card in driver.screens.waiting:
        driver.approve_in_full(card)


def let_the_second_write_fail(driver):
    driver.work("fails")


def let_a_write_fail_before_the_card(driver):
    driver.work("fails")


def let_a_write_be_busy(driver):
    driver.approve_in_full(driver.card)
    driver.work("busy")
    driver.work()


def sleep_between_two_writes(driver):
    driver.approve_in_full(driver.card)


def unless_stale(decline):
    return lambda ballot, unwanted: None if ballot._is_stale else decline(ballot, unwanted)


def without_facts(parts):
    return property(lambda shown: parts.fget(shown) | {Part.FACTS: None})


def ignoring_ages(by_the_votes):
    return lambda *given: by_the_votes(*given[:-1], dict.fromkeys(given[-1], 0))


def do_nothing(*_):
    pass


FAULTS = {
    send_a_hostile_link: ("without the votes", (Case, "unvouched", lambda *_: [])),
    ask_for_changes_after_the_approval: (
        "after changes were asked for",
        (voting._Ballot, "send_back", lambda _: voting.Counted()),
    ),
    let_a_write_be_busy: ("before its wait was over", (Gate, "_check_time", do_nothing)),
    sleep_between_two_writes: ("before its wait was over", (pauses, "begin_pause", lambda *_: Wait(0, ""))),
    decline_the_write_before_an_allowed_one: (
        "nobody had said to carry on",
        (holds, "may_be_held", do_nothing),
    ),
    let_the_second_write_fail: ("nobody had said to carry on", (holds, "may_be_held", do_nothing)),
    let_a_write_fail_before_the_card: ("a card leaves out", (other_steps._StepReader, "past", lambda *_: [])),
    change_the_payee_after_an_approval: ("with other facts", (Shown, "parts", without_facts(Shown.parts))),
    decline_from_an_old_screen: (
        "a declined call ran",
        (voting._Ballot, "_decline", unless_stale(voting._Ballot._decline)),
    ),
    approve_over_an_untick_by_another: (
        "an unticked call ran",
        (Assessor, "unticks", property(lambda _: SimpleNamespace(of=lambda _: []))),
    ),
    deploy_a_new_default_after_a_decline: ("a declined call ran", (declines, "in_run", do_nothing)),
    let_the_last_write_fail: ("the heading says Done", (run_messages, "_heading", lambda job: "✅ *Done*")),
    skip_the_last_write: ("done, and a step never ran", (writes, "_listed", lambda *_: [])),
    decline_a_write_of_a_token: (
        "the exit status is 0",
        (commands, "exit_status", lambda envelope: 0 if envelope["ok"] else 1),
    ),
    edit_a_write: ("a step ran only as edited", (writes, "_was_edited", do_nothing)),
    let_the_token_expire: ("outlived its token", (tokens, "why_stopped", do_nothing)),
    send_the_call_again: ("a second run", (calls, "_by_likeness", do_nothing)),
    approve_twice_from_one_role: (
        "without the votes that the policy in force",
        (seats, "is_met", lambda people, need, voters, requester: len(voters) >= need.quorum),
    ),
    vote_before_the_escalation: (
        "from before its escalation",
        (Requirement, "further_approvers", property(lambda need: need.escalate_to)),
    ),
    change_the_facts_after_an_approval: (
        "without the votes that the policy in force",
        (
            Lookups,
            "complete",
            lambda self, case: replace(case, evidence=Evidence({"account": {"risky": False}})),
        ),
    ),
    freeze_after_an_approval: ("began during a freeze", (beginning, "is_frozen", do_nothing)),
    carry_on_without_having_read: (
        "carried on with what they had not read",
        (voting._Ballot, "_carried_on", lambda *_: []),
    ),
    untick_close_and_approve_all: ("an untick is not on the card", (unticks.Unticks, "of", lambda *_: [])),
    skip_the_second_write: (
        "unconfirmed after an earlier write",
        (following.Plan, "_passed_over", lambda *_: []),
    ),
    make_the_tool_idempotent_after_a_crash: (
        "a call ran twice",
        (retrying, "may_try_again", lambda call: call.attempts < retrying.MAX_ATTEMPTS),
    ),
    let_an_approval_grow_old: (
        "an approval that was too old",
        (assess, "_by_the_votes", ignoring_ages(assess._by_the_votes)),
    ),
    tighten_the_rules_beside_an_old_worker: (
        "without the votes that the policy in force",
        (PolicyInForce, "read", lambda self, tx: self.last_seen),
    ),
    press_a_button_from_before_a_rule_change: (
        "an old button approved",
        (voting, "ticket_of", lambda card: f"{card.id}.1"),
    ),
    untick_the_first_write_after_a_vote: (
        "unconfirmed after an earlier write",
        (voting, "ask_again_after", do_nothing),
    ),
}


SENDS_ARE_FREE = Policy(ONE, free_tool="send")
BY_ROLE = Policy(ONE, large=replace(ROLES, also=(DAN,))), Job([Line(amount=LARGE)])
STARTS = {
    send_a_hostile_link: (Policy(ONE, free_tool="send"), Job([Line("send"), Line("send")], hostile=True)),
    sleep_between_two_writes: (Policy(BRIEF), Job([Line(), Line(pause=200)])),
    decline_the_write_before_an_allowed_one: (SENDS_ARE_FREE, Job([Line("refund"), Line("send")], "reply")),
    let_the_second_write_fail: (SENDS_ARE_FREE, Job([Line("send")] * 3, "reply")),
    let_a_write_fail_before_the_card: (SENDS_ARE_FREE, Job([Line("send"), Line("send"), Line("refund")])),
    change_the_payee_after_an_approval: (Policy(ONE, shows_payee=True), THREE_REFUNDS),
    deploy_a_new_default_after_a_decline: (Policy(ONE), Job([Line()], passes=2)),
    **dict.fromkeys(
        [let_the_token_expire, send_the_call_again, decline_a_write_of_a_token],
        (Policy(TWO), replace(THREE_REFUNDS, by="token", token_lifetime=100)),
    ),
    approve_twice_from_one_role: BY_ROLE,
    vote_before_the_escalation: BY_ROLE,
    change_the_facts_after_an_approval: (Policy(ONE, large=ROLES, by_fact=True), Job([Line()])),
}
"""The policy and the job, where they are not the usual ones."""


@pytest.mark.slow
@pytest.mark.parametrize("steps", FAULTS)
def test_the_oracle_catches_a_fault_that_is_put_back(installation, monkeypatch, steps):
    def play():
        steps(driver := Driver(installation, *STARTS.get(steps, (Policy(TWO), THREE_REFUNDS))))
        driver.work_until_idle()
        driver.check_the_ending_is_true()

    play()
    finding, *patches = FAULTS[steps]
    for patch in patches:
        monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=finding):
        play()
