"""Whatever people, admins and workers do, in whatever order, only what was shown and approved runs, once.

For a longer search, with a new seed:

    MACHINE_EXAMPLES=500 pytest tests/gate/test_state_machine.py -k any_order
"""

import contextlib
import os
import sys
import time
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from sayso.approvals import unticks, voting
from sayso.audit.integrity.verify import verify
from sayso.gate import authorize, execute
from sayso.gate.evidence.lookups import Lookups
from sayso.plans import following
from sayso.policy import assess, seats, tokens
from sayso.policy.evidence import Evidence
from sayso.policy.in_force import PolicyInForce
from sayso.policy.rules import Requirement
from sayso.runs.drivers.outside import calls
from sayso.service.card_views import Status
from sayso.service.cards import Counted
from sayso.store.tables import Notice
from sayso_testing.simulation.driver import APPROVERS, Driver, Line
from sayso_testing.simulation.installation import PLAYBOOKS, TYPO, Installation
from sayso_testing.simulation.oracle import DENIED, LARGE, PATIENCE, SENIOR, Need, Policy
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN

ONE, TWO = Need((ANN, BOB), 1, 3600), Need((ANN, BOB, DAN), 2, 3600)
BRIEF = replace(ONE, expires=100)
ROLES = Need((ANN, BOB), 1, 3600, also=(DAN, BOB), escalates=True, own_edits=False)

policies = st.sampled_from(
    [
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
lines = st.builds(
    Line,
    st.sampled_from(["refund", "send"]),
    st.sampled_from([5, 6, LARGE]),
    st.sampled_from([None, True, False]),
    st.sampled_from([False, False, True]),
)
fates = st.sampled_from(["ok", "skips", "killed", "ok", "skips", "fails", "breaks", "stale"])
approvers = st.sampled_from(APPROVERS)
picks = st.integers(0, 5)


def pick(things, number):
    """Counting from the newest."""
    return things[-1 - number % len(things)]


class Machine(RuleBasedStateMachine):
    """The oracle judges each write as it arrives. A rule with nothing to act on lets the worker go on."""

    def __init__(self, installation):
        super().__init__()
        self.installation, self.driver = installation, None

    @initialize(
        policy=policies,
        script=st.lists(lines, min_size=3, max_size=4),
        last=st.tuples(fates, fates),
        playbook=st.sampled_from([None, *PLAYBOOKS]),
        token_lifetime=st.sampled_from([None, 100, 3600]),
    )
    def ask(self, policy, script, last, playbook, token_lifetime):
        self.last_fates = last
        self.driver = Driver(self.installation, policy, script, playbook, token_lifetime)

    def card(self, number, *, stale=False):
        if not self.driver.waiting:
            self.driver.work()
        cards = self.driver.seen if stale else self.driver.waiting
        return pick(cards, number) if cards else None

    @rule(which=picks, stale=st.booleans(), user=approvers, untick=st.sets(st.integers(1, 3), max_size=1))
    def approve(self, which, stale, user, untick):
        if card := self.card(which, stale=stale):
            self.driver.click(card, user, untick=untick)

    @rule(which=picks, stale=st.booleans(), user=st.sampled_from([*APPROVERS, CAT]))
    def decline(self, which, stale, user):
        if card := self.card(which, stale=stale):
            self.driver.click(card, user, approve=False)

    @rule(which=picks, stale=st.booleans(), user=approvers, how=st.sampled_from(["once", "always"]))
    def carry_on(self, which, stale, user, how):
        if card := self.card(which, stale=stale):
            self.driver.click(card, user, carry_on=how)

    @rule(which=picks, call=picks, user=approvers, ticked=st.sampled_from([False, False, True]))
    def tick(self, which, call, user, ticked):
        if card := self.card(which):
            self.driver.tick(card, user, pick(card.waiting, call), ticked)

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
            self.driver.edit(pick(card.waiting, call), user, amount, drop_made_default=drop)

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

    @rule(calls=st.lists(fates, min_size=1, max_size=2), idempotent=st.booleans())
    def work(self, calls, idempotent):
        for fate in calls:
            self.driver.work(fate)
            if self.driver.worker_is_dead:
                self.driver.restart(idempotent=idempotent)

    @rule(calls=st.lists(fates, min_size=1, max_size=3), idempotent=st.booleans())
    def approve_everything_and_work(self, calls, idempotent):
        for card in self.driver.waiting:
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
        finally:
            self.driver.cancel()


@pytest.fixture
def installation(tmp_path, monkeypatch):
    installation = Installation(tmp_path)
    monkeypatch.setattr(time, "time", lambda: installation.now)
    with contextlib.closing(installation.db):
        yield installation


def search(installation, examples, *, seeded=True, shrink=False):
    def machine():
        return Machine(installation)

    limits = settings(
        max_examples=examples,
        stateful_step_count=20,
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
    search(installation, longer or 40, seeded=not longer, shrink=bool(longer))
    report = verify(installation.db)
    assert report.intact, report.faults
    assert report.runs


# Known faults, put back. Each is reached by fixed steps, so that a new rule or seed cannot lose it.

THREE_REFUNDS = [Line(), Line(), Line()]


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


def ignoring_ages(by_the_votes):
    return lambda *given: by_the_votes(*given[:-1], dict.fromkeys(given[-1], 0))


def do_nothing(*_):
    pass


FAULTS = {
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
    untick_close_and_approve_all: ("an unticked call was approved", (unticks.Unticks, "of", lambda *_: [])),
    skip_the_second_write: (
        "unconfirmed after an earlier write",
        (following.Plan, "skipped_before", lambda *_: []),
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


BY_ROLE = Policy(ONE, large=replace(ROLES, also=(DAN,))), [Line(amount=LARGE)]
STARTS = {
    **dict.fromkeys([let_the_token_expire, send_the_call_again], (Policy(TWO), THREE_REFUNDS, None, 100)),
    approve_twice_from_one_role: BY_ROLE,
    vote_before_the_escalation: BY_ROLE,
    change_the_facts_after_an_approval: (Policy(ONE, large=ROLES, by_fact=True), [Line()]),
}
"""The policy and the script, where they are not the usual ones."""


@pytest.mark.slow
@pytest.mark.parametrize("steps", FAULTS)
def test_the_oracle_catches_a_fault_that_is_put_back(installation, monkeypatch, steps):
    def play():
        steps(driver := Driver(installation, *STARTS.get(steps, (Policy(TWO), THREE_REFUNDS))))
        driver.work_until_idle()

    play()
    finding, *patches = FAULTS[steps]
    for patch in patches:
        monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=finding):
        play()


@pytest.mark.parametrize("change", ["declined", "edited"])
def test_a_failed_edit_brings_back_no_vote_from_before_an_earlier_call_changed(installation, change):
    driver = Driver(installation, Policy(TWO), [Line("send"), Line()])
    driver.click(driver.card, ANN)
    assert not driver.edit(driver.card.items[1], CAT, TYPO)
    if change == "declined":
        driver.click(driver.card, BOB, untick=[1])
    else:
        assert not driver.edit(driver.card.items[0], CAT, 7)
    driver.work_until_idle()
    restored = driver.card.items[1]
    assert (restored.status, restored.arguments["amount"]) == (Status.WAITING, 5)
    assert not restored.tallies[0].approvals


@pytest.mark.parametrize(("playbook", "unasked"), [("chase", 3), ("tidy", 0), (None, 0)])
def test_only_the_playbook_that_a_rule_names_runs_unasked(installation, playbook, unasked):
    driver = Driver(installation, Policy(TWO, free_for="chase"), THREE_REFUNDS, playbook)
    driver.work_until_idle()
    assert len(driver.oracle.deliveries) == unasked


def test_the_oracle_fills_references_for_itself(installation):
    driver = Driver(installation, Policy(ONE), [Line("send"), Line("send", chained=True)])
    assert driver.click(driver.card, ANN).approved == [1, 2]
    driver.work_until_idle()
    first, second = driver.oracle.deliveries
    assert second.arguments["note"] == first.made
    driver.oracle.batches.pop()  # The second pass, which made nothing.
    with pytest.raises(AssertionError, match="values that its approvers were not shown"):
        driver.oracle.judge(replace(second, key="other", arguments=second.arguments | {"note": "other"}))


def test_a_failed_edit_alone_costs_no_vote(installation):
    driver = Driver(installation, Policy(TWO), [Line("send"), Line()])
    driver.click(driver.card, ANN)
    assert not driver.edit(driver.card.items[1], CAT, TYPO)
    driver.work_until_idle()
    assert [vote.voter for vote in driver.card.items[1].tallies[0].approvals] == [ANN]


def approve_around_an_edit(installation, amount):
    """Call 2 is approved while the dry run of an edit to call 1 is being computed."""
    driver = Driver(installation, Policy(ONE), [Line(), Line()])
    assert not driver.edit(driver.card.items[0], CAT, amount)
    assert driver.click(driver.card, ANN).approved == [2]
    driver.work_until_idle()
    return driver


def test_an_untick_does_not_confirm_the_approved_call_that_it_reopens(installation):
    driver = approve_around_an_edit(installation, 7)
    assert driver.click(driver.card, BOB, untick=[1]) == Counted(declined=[1])
    driver.work_until_idle()
    assert not driver.oracle.deliveries
    assert [item.status for item in driver.card.items] == [Status.DECLINED, Status.WAITING]


def test_declining_all_covers_the_approved_call_that_it_reopens(installation):
    driver = approve_around_an_edit(installation, 7)
    assert driver.click(driver.card, BOB, approve=False) == Counted(declined=[1, 2], outdated=True)


def test_an_approval_given_beside_an_edit_is_asked_again_if_the_edit_is_not_kept(installation):
    driver = approve_around_an_edit(installation, TYPO)
    assert [item.status for item in driver.card.items] == [Status.WAITING, Status.WAITING]


def test_nothing_expires_during_a_freeze_and_time_runs_again_after_it(installation):
    driver = Driver(installation, Policy(BRIEF, large=SENIOR), [Line(), Line("send"), Line(amount=LARGE)])
    driver.freeze("refund")
    driver.click(driver.waiting[0], ANN)
    driver.work_until_idle()
    for _ in range(3):
        driver.wait(3601)
        driver.sweep()
    driver.thaw()
    driver.work_until_idle()
    assert [each.tool for each in driver.oracle.deliveries] == ["refund", "send"]
    card = driver.card
    driver.wait(3601)
    driver.sweep()
    assert driver.cards[card.card.id].items[0].status == Status.EXPIRED


def test_a_write_that_was_interrupted_is_tried_again_only_after_the_thaw(installation):
    driver = Driver(installation, Policy(ONE), [Line("send")])
    driver.restart(idempotent=True)
    driver.click(driver.card, ANN)
    driver.work("killed")
    driver.freeze("*")
    driver.restart(idempotent=True)
    driver.work_until_idle()
    assert (driver.run.held, len(driver.oracle.deliveries)) == ("send", 1)
    driver.thaw()
    driver.work_until_idle()
    assert len(driver.oracle.deliveries) == 2


def test_an_escalation_is_announced_once_and_survives_a_restart(installation):
    driver = Driver(installation, *BY_ROLE)
    driver.click(driver.card, ANN)
    assert driver.click(card := driver.card, ADMIN).code == "not_allowed"
    driver.wait(PATIENCE)
    for _ in range(2):
        driver.restart()
        driver.sweep()
    with installation.db.read() as tx:
        assert [each.version for each in tx.where(Notice, kind="reminder", subject=card.card.id)] == [1]
    assert driver.bot.cards.waiting_for(ADMIN) == [card.card.id]
    assert driver.click(card, ADMIN).approved == [1]
    driver.work_until_idle()
    assert len(driver.oracle.deliveries) == 1


def test_whoever_edited_a_call_can_fill_one_of_its_seats(installation):
    driver = Driver(installation, *BY_ROLE)
    assert not driver.edit(driver.card.items[0], ANN, LARGE + 1)
    driver.work_until_idle()
    for user in (ANN, DAN):
        assert driver.click(driver.card, user).approved == [1]
    driver.work_until_idle()
    assert len(driver.oracle.deliveries) == 1
