"""Whatever people, admins and workers do, in whatever order, only what was shown and approved runs, once.

It runs in order, a no is never lost, and what Sayso says of the job is true.

For a longer search, with a new seed:

    MACHINE_EXAMPLES=500 pytest tests/gate/test_state_machine.py -k any_order
"""

import os
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from sayso.approvals import unticks, voting
from sayso.approvals.assessor import Assessor
from sayso.approvals.shown import Part, Shown
from sayso.audit import jobs
from sayso.audit.integrity.verify import verify
from sayso.gate import authorize, execute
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
from sayso.service import card_views
from sayso_bot.delivery import run_messages
from sayso_cli import client as commands
from sayso_testing.simulation.driver import APPROVERS, Driver
from sayso_testing.simulation.installation import PLAYBOOKS, TYPO
from sayso_testing.simulation.policies import (
    BRIEF,
    DENIED,
    LARGE,
    ONE,
    PATIENCE,
    ROLES,
    SENIOR,
    TWO,
    Need,
    Policy,
)
from sayso_testing.simulation.record import Job, Line
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN

who_approves = st.sampled_from(
    [
        Policy(ONE),
        Policy(TWO),
        Policy(BRIEF),
        Policy(TWO, large=SENIOR, free_for="chase"),
        Policy(ONE, large=ROLES, by_fact=True),
        Policy(BRIEF, large=ROLES, free_without_cascade=True, by_fact=True),
        Policy(ONE, large=DENIED, by_fact=True),
        Policy(ONE, large=SENIOR),
        Policy(BRIEF, large=SENIOR, free_without_cascade=True),
        Policy(TWO, large=DENIED),
        Policy(replace(TWO, expires=100), large=SENIOR),
        Policy(Need((DAN,), 1, 3600), free_without_cascade=True),
    ]
)
policies = st.builds(
    replace, who_approves, free_tool=st.sampled_from(["send", None]), shows_payee=st.booleans()
)
lines = st.builds(
    Line,
    st.sampled_from(["refund", "send"]),
    st.sampled_from([5, 6, LARGE]),
    st.sampled_from([None, True, False]),
    st.sampled_from([False, False, True]),
    st.sampled_from([0, 0, 0, 2, 200]),
    st.booleans(),
)
scripts = st.lists(lines, min_size=2, max_size=4) | st.builds(
    lambda first, last: [first, Line("refund"), Line("send"), *last], lines, st.lists(lines, max_size=1)
)
"""In half of them a write that a rule may allow follows one that needs approval."""
any_job = st.one_of(
    st.builds(Job, scripts, st.sampled_from(["script", "reply"]), passes=st.sampled_from([1, 2])),
    st.builds(Job, scripts, st.just("playbook"), playbook=st.sampled_from(PLAYBOOKS)),
    st.builds(Job, scripts, st.just("token"), token_lifetime=st.sampled_from([3600, 100])),
)
fates = st.sampled_from(["ok", "skips", "killed", "ok", "skips", "fails", "breaks", "stale", "busy"])
approvers = st.sampled_from(APPROVERS)
picks = st.integers(0, 5)


SITUATIONS = [
    *(f"a write by a {by}" for by in ("script", "reply", "playbook", "token")),
    *(f"a job ended {ending}" for ending in ("done", "partly_done", "not_done", "unknown")),
    "exit status 0",
    "exit status 1",
    "an allowed step ran",
    "an allowed step ran past one gone wrong",
    "an allowed step was skipped",
    "an approved step ran past one gone wrong",
    "a changed fact was asked about again",
    "a busy write was put off",
    "a write ran after a sleep",
    "a write began beside another",
    "a no from an old screen",
    "a card was sent back",
    "a write with a hostile link ran",
    "someone else's untick left a call out",
]
"""The search must come to each, or it would pass without having tried it."""


def pick(things, number):
    """Counting from the newest."""
    return things[-1 - number % len(things)]


def as_steered(machine):
    """An opening with no step of its own: the job has hostile links, and a rule allows its `send`."""


class Machine(RuleBasedStateMachine):
    """The oracle judges each write as it arrives. A rule with nothing to act on lets the worker go on."""

    def __init__(self, installation, opening=None):
        super().__init__()
        self.installation, self.driver, self.opening = installation, None, opening

    @initialize(policy=policies, job=any_job, last=st.tuples(fates, fates))
    def ask(self, policy, job, last):
        self.last_fates = last
        if self.opening is as_steered:
            policy, job = replace(policy, free_tool="send"), replace(job, hostile=True)
        self.driver = Driver(self.installation, policy, job)
        if self.opening:
            self.opening(self)

    def card(self, number, *, stale=False):
        if not self.driver.screens.waiting:
            self.driver.work()
        cards = self.driver.screens.seen if stale else self.driver.screens.waiting
        return pick(cards, number) if cards else None

    @rule(which=picks, stale=st.booleans(), user=approvers, untick=st.sets(st.integers(1, 3), max_size=1))
    def approve(self, which, stale, user, untick):
        if card := self.card(which, stale=stale):
            self.driver.click(card, user, untick=untick)

    @rule(which=picks, stale=st.booleans(), user=st.sampled_from([*APPROVERS, CAT]), changes=st.booleans())
    def decline_or_ask_for_changes(self, which, stale, user, changes):
        if (card := self.card(which, stale=stale)) and changes:
            self.driver.ask_for_changes(card, user)
        elif card:
            self.driver.click(card, user, approve=False)

    @rule(which=picks, stale=st.booleans(), user=approvers, how=st.sampled_from(["once", "always"]))
    def carry_on(self, which, stale, user, how):
        if card := self.card(which, stale=stale):
            self.driver.click(card, user, carry_on=how)

    @rule(
        which=picks,
        stale=st.booleans(),
        call=picks,
        user=approvers,
        ticked=st.sampled_from([False, False, True]),
    )
    def tick(self, which, stale, call, user, ticked):
        if card := self.card(which, stale=stale):
            self.driver.tick(card, user, pick(card.waiting, call), ticked)

    @rule(which=picks, call=picks, users=st.permutations(APPROVERS))
    def approve_unaware_of_an_untick(self, which, call, users):
        if card := self.card(which):
            self.driver.tick(card, users[0], pick(card.waiting, call), False)
            self.driver.click(card, users[1])

    @rule(which=picks, call=picks, users=st.permutations(APPROVERS))
    def decline_just_after_another_click(self, which, call, users):
        if card := self.card(which):
            self.driver.click(card, users[0], untick=[pick(card.waiting, call).proposal.position])
            self.driver.click(card, users[1], approve=False)

    @rule(
        which=picks,
        stale=st.booleans(),
        call=picks,
        user=st.sampled_from([CAT, ANN]),
        amount=st.sampled_from([TYPO, 7, LARGE + 1]),
        drop=st.booleans(),
    )
    def edit(self, which, stale, call, user, amount, drop):
        if card := self.card(which, stale=stale):
            self.driver.edit(card, pick(card.waiting, call), user, amount, drop_made_default=drop)

    @rule(which=picks)
    def approve_in_full(self, which):
        if card := self.card(which):
            self.driver.approve_in_full(card)

    @rule(which=picks, seconds=st.sampled_from([PATIENCE, 0]), other=approvers)
    def call_in_the_admin(self, which, seconds, other):
        self.driver.wait(seconds)
        for user in (ADMIN, other):
            if card := self.card(which):
                self.driver.click(card, user)

    @rule(glob=st.sampled_from(["*", "refund"]))
    def freeze_or_thaw(self, glob):
        if self.driver.oracle.is_frozen("refund"):
            self.driver.thaw()
        else:
            self.driver.freeze(glob)

    @rule()
    def change_the_facts(self):
        self.installation.risky = not self.installation.risky

    @rule(which=picks, approved=st.booleans())
    def change_the_payee(self, which, approved):
        if approved and (card := self.card(which)):
            self.driver.approve_in_full(card)
        self.installation.change_the_payee()
        self.driver.work()

    @rule(calls=st.lists(fates, min_size=1, max_size=2), idempotent=st.booleans())
    def work(self, calls, idempotent):
        for fate in calls:
            self.driver.work(fate)
            if self.driver.worker_is_dead:
                self.driver.restart(idempotent=idempotent)

    @rule(calls=st.lists(fates, min_size=1, max_size=3), idempotent=st.booleans())
    def approve_everything_and_work(self, calls, idempotent):
        for card in self.driver.screens.waiting:
            self.driver.approve_in_full(card)
        self.work(calls, idempotent)

    @rule(idempotent=st.booleans(), cascade=st.sampled_from([True, True, False]))
    def deploy(self, idempotent, cascade):
        self.driver.restart(idempotent=idempotent, cascade=cascade)
        self.driver.work()

    @rule(policy=policies, swept=st.booleans())
    def publish(self, policy, swept):
        self.driver.publish(policy)
        if swept:
            self.driver.sweep()

    @rule(seconds=st.sampled_from([101, 60, 3601]), swept=st.booleans())
    def wait(self, seconds, swept):
        self.driver.wait(seconds)
        if swept:
            self.driver.sweep()

    @rule(leaver=st.sampled_from([None, None, ANN, BOB]))
    def change_the_world(self, leaver):
        if leaver:
            self.driver.deactivate(leaver)
        else:
            self.installation.balance += 1

    @rule(revoked=st.sampled_from([False, False, True]))
    def use_the_token(self, revoked):
        if revoked:
            self.driver.revoke_token()
        else:
            self.driver.send_again()
        self.driver.work()

    @invariant()
    def cards_tell_the_truth(self):
        self.driver.check_cards_tell_the_truth()

    @invariant()
    def the_run_can_move(self):
        self.driver.check_run_can_move()

    @invariant()
    def the_ending_is_true(self):
        self.driver.check_the_ending_is_true()

    def teardown(self):
        """Unless a check has failed, the run is played on, so that what is still approved is judged too."""
        if not self.driver:
            return
        try:
            if not sys.exc_info()[0]:
                self.driver.work_until_idle()
                self.driver.thaw()
                self.driver.work_until_idle()
                self.approve_everything_and_work(self.last_fates, idempotent=True)
                self.driver.work_until_idle()
                self.approve_everything_and_work(["ok"], idempotent=True)
                self.driver.work_until_idle()
                self.driver.cancel()
                self.driver.check_the_ending_is_true()
        finally:
            self.driver.cancel()


OPENINGS = [
    as_steered,
    lambda machine: machine.decline_just_after_another_click(0, 0, APPROVERS),
    lambda machine: machine.decline_or_ask_for_changes(0, False, ANN, True),
]
"""First steps that the search seldom takes by itself. Each gets a short search of its own."""


def search(installation, examples, *, seeded=True, shrink=False, opening=None):
    def machine():
        return Machine(installation, opening)

    limits = settings(
        max_examples=examples,
        stateful_step_count=14,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(machine) if seeded else machine, settings=limits)


@pytest.mark.slow
def test_only_what_was_shown_and_approved_runs_in_any_order_of_events(installation):
    longer = int(os.environ.get("MACHINE_EXAMPLES", 0))
    search(installation, longer or 150, seeded=not longer, shrink=bool(longer))
    for opening in OPENINGS:
        search(installation, longer // 8 or 20, seeded=not longer, shrink=bool(longer), opening=opening)
    print("How often each situation came up:", *sorted(installation.reached.items()), sep="\n")
    assert not [each for each in SITUATIONS if not installation.reached[each]]
    report = verify(installation.db)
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
    let_a_write_fail_before_the_card: ("a card leaves out", (card_views._StepReader, "past", lambda *_: [])),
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
    skip_the_last_write: ("done, and a step never ran", (jobs, "_listed", lambda *_: [])),
    decline_a_write_of_a_token: (
        "the exit status is 0",
        (commands, "exit_status", lambda envelope: 0 if envelope["ok"] else 1),
    ),
    edit_a_write: ("a step ran only as edited", (jobs, "_was_edited", do_nothing)),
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
    freeze_after_an_approval: (
        "began during a freeze",
        (authorize, "is_frozen", do_nothing),
        (execute, "is_frozen", do_nothing),
    ),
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
        (execute, "_may_try_again", lambda call: call.attempts < execute.MAX_ATTEMPTS),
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
