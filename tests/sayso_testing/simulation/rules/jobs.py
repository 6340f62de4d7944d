"""One job of several writes: only what was shown and approved runs, once, in order and in its turn."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from sayso_testing.simulation.driver import APPROVERS
from sayso_testing.simulation.installation import PLAYBOOKS, TYPO
from sayso_testing.simulation.policies import LARGE, PATIENCE
from sayso_testing.simulation.record import Job, Line
from sayso_testing.simulation.rules.world import World, pick, picks
from sayso_testing.team import ADMIN, ANN, CAT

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


class Jobs(World):
    """The oracle judges each write as it arrives. A rule with nothing to act on lets the worker go on."""

    SITUATIONS = (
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
        "a busy write ran under the same approval",
        "a write waited for its rate",
        "a write ran after a sleep",
        "a write began beside another",
        "a no from an old screen",
        "someone else's untick left a call out",
    )
    jobs = any_job
    last_fates = ("ok",)

    def open(self, data):
        self.last_fates = data.draw(st.tuples(fates, fates))
        super().open(data)

    def play_on(self):
        self.driver.work_until_idle()
        self.driver.thaw()
        self.driver.work_until_idle()
        self.approve_everything_and_work(self.last_fates, idempotent=True)
        self.driver.work_until_idle()
        self.approve_everything_and_work(["ok"], idempotent=True)
        self.driver.work_until_idle()
        self.driver.cancel()
        self.driver.check_the_ending_is_true()
        super().play_on()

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

    @rule()
    def change_the_facts(self):
        self.site.risky = not self.site.risky

    @rule(which=picks, approved=st.booleans())
    def change_the_payee(self, which, approved):
        if approved and (card := self.card(which)):
            self.driver.approve_in_full(card)
        self.site.change_the_payee()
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

    @rule(revoked=st.sampled_from([False, False, True]))
    def use_the_token(self, revoked):
        if revoked:
            self.driver.revoke_token()
        else:
            self.driver.send_again()
        self.driver.work()
