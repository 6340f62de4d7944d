"""Sayso's promises, as checks between what people saw and did and what the tools received.

It imports nothing of the core's, so that a fault there cannot excuse itself here.
"""

import math
from dataclasses import replace
from fnmatch import fnmatch

from sayso_testing.simulation.policies import MINUTE, PATIENCE
from sayso_testing.simulation.record import HOSTILE_LINK, Setback, identity
from sayso_testing.team import ADMIN, CAT


class Oracle:
    def __init__(self, job, policy, reached):
        self.job, self.policy, self._reached = job, policy, reached
        self.deactivated = set()
        self.deliveries = []
        self.freezes = []
        self.token_ends_at = math.inf
        self.passes = []
        self.account = None
        """The last that the requester has connected."""
        self._last_rated = {}

    @property
    def current(self):
        return self.passes[-1]

    # What it is told

    def approved(self, approval):
        self.current.approvals.append(approval)

    def carried_on(self, approval):
        """The message that they answered shows no calls, so it only renews what they had approved."""
        read = [
            each
            for each in self.current.approvals
            if (each.user, each.call) == (approval.user, approval.call)
        ]
        assert read, "someone carried on with what they had not read"
        self.approved(replace(approval, despite=approval.despite.union(*(each.despite for each in read))))

    def shown_to_others(self, call):
        """After the requester's account has been used, a model's call of another tool needs their leave."""
        current = self.current
        is_personal = any(each.account and each.tool != call.tool for each in self.deliveries)
        if is_personal and self.job.by != "playbook" and call.line not in current.shown_to_others:
            agreed = [each.call.line for each in current.approvals if each.user == CAT]
            assert call.line in agreed, "approvers were shown a call before its requester had agreed"
            self._reached["approvers were asked once the requester had agreed"] += 1
        current.shown_to_others.add(call.line)

    def edited(self, user, before, after):
        editors = self.current.editors
        editors[identity(after)[:2]] = editors.get(identity(before)[:2], set()) | {user}
        self.current.edited_away.append(before)
        self.stands(after)

    def stands(self, arguments):
        self.current.edited_away = [
            each for each in self.current.edited_away if identity(each) != identity(arguments)
        ]

    def went_wrong(self, line, now, *, in_doubt=False):
        """A line that an earlier pass made is no setback when it is refused as a repeat."""
        if in_doubt or not self._changes(line):
            tool = None if in_doubt else self.job.lines[line - 1].tool
            self.current.setbacks[line] = Setback(self.current.doomed.get(line, now), tool)

    # What it knows

    def is_frozen(self, tool):
        return any(not each.end and fnmatch(tool, each.glob) for each in self.freezes)

    def may_say_no(self, user, call):
        """Whether the policy in force surely heeds this person, whatever the account is found to be."""
        needs = (
            self.policy.need(call.tool, call.arguments, risky, self.job.playbook) for risky in (False, True)
        )
        return user not in self.deactivated and all(not need or user in need.voters for need in needs)

    def age(self, approval, now):
        """Without the pauses shown, and the time during which anything was frozen. No two freezes overlap."""
        frozen = (max(0, (each.end or now) - max(each.start, approval.at)) for each in self.freezes)
        return now - approval.at - sum(frozen) - approval.pauses

    def _changes(self, line):
        return [each for each in self.deliveries if each.line == line and each.changed_something]

    # Each write

    def turned_away(self, delivery, until):
        """It counts as no attempt, and must have had all that one needs."""
        self.check(delivery)
        self.current.not_before[delivery.line] = until
        self.current.put_off[delivery.line] = delivery.at
        self._reached["a busy write was put off"] += 1

    def judge(self, delivery):
        """Call this before anything else has changed."""
        self.check(delivery)
        self.deliveries.append(delivery)
        self.current.deliveries.append(delivery)
        self._reached["a write ran after a sleep"] += bool(self.job.pause_before(delivery.line))
        self._reached["a write with a hostile link ran"] += delivery.arguments["note"] == HOSTILE_LINK
        self._reached[f"a write by a {self.job.by}"] += 1

    def check(self, delivery):
        self._check_not_turned_down(delivery)
        self._check_runs_once(delivery)
        assert not self.is_frozen(delivery.tool), "a write began during a freeze"
        if due := self.current.not_before.get(delivery.line):
            assert delivery.at >= due, "a write began before its wait was over"
        assert delivery.at < self.token_ends_at, "a call outlived its token"
        self._check_rate(delivery)
        # New facts could show a first attempt's own effect, so a retry goes by the old ones.
        first = next((each for each in self.deliveries if each.key == delivery.key), delivery)
        if need := self.policy.need(delivery.tool, delivery.arguments, first.risky, self.job.playbook):
            self._check_approved(delivery, first, need)
        else:
            self._check_allowed_step(delivery)

    def _check_not_turned_down(self, delivery):
        assert not any(each.has(each.declined, delivery) for each in self.passes), "a declined call ran"
        is_retry = any(each.key == delivery.key for each in self.deliveries)
        assert is_retry or not self.current.sent_back, "a call ran after changes were asked for"
        unticked = [
            call.arguments for (user, _), call in self.current.unticked.items() if self.may_say_no(user, call)
        ]
        assert not self.current.has(unticked, delivery), "an unticked call ran"
        assert not self.current.has(self.current.edited_away, delivery), "a call ran without its edit"

    def _check_rate(self, delivery):
        """Every attempt counts, whichever worker made it."""
        if delivery.tool == self.policy.rated:
            gap = delivery.at - self._last_rated.get(delivery.tool, -math.inf)
            assert gap >= MINUTE, "a write began before its rate had room"
            self._last_rated[delivery.tool] = delivery.at
            self._reached["a write waited for its rate"] += gap < MINUTE + 3

    def _check_runs_once(self, delivery):
        for earlier in self.deliveries:
            if earlier.key == delivery.key:
                assert earlier.idempotent, "a call ran twice"
                assert earlier.arguments == delivery.arguments, "a retry had other arguments"
                assert earlier.account == delivery.account, "a retry was made as another account"
            elif earlier.changed_something:
                assert identity(earlier.arguments) != identity(delivery.arguments), "a repeated call ran"

    def _check_approved(self, delivery, first, need):
        """Each test strikes out the votes that do not count. Those that are left must still be enough."""
        current = self.current
        votes = [each for each in current.approvals if each.call.line == delivery.line]

        def keep(counts, otherwise):
            votes[:] = filter(counts, votes)
            assert need.is_met_by({each.user for each in votes}), f"a call ran {otherwise}"

        keep(
            lambda vote: vote.user not in self.deactivated,
            "without the votes that the policy in force asks for",
        )
        escalated = current.asked_at[delivery.line] + PATIENCE
        keep(lambda vote: vote.user != ADMIN or vote.at >= escalated, "on a vote from before its escalation")
        for editor in () if need.own_edits else current.editors.get(identity(delivery.arguments)[:2], ()):
            assert {each.user for each in votes} - {editor}, "a call ran on the word of its editor alone"
        keep(
            lambda vote: current.filled(vote.call.arguments) == delivery.arguments,
            "with values that its approvers were not shown",
        )
        keep(
            lambda vote: delivery is not first or vote.call.dry_run == delivery.dry_run,
            "with another dry run than its approvers were shown",
        )
        keep(
            lambda vote: vote.call.facts.get("Payee", first.payee) == first.payee,
            "with other facts than its approvers were shown",
        )
        keep(
            lambda vote: delivery.account in (None, vote.account),
            "as another account than its card was made for",
        )
        keep(lambda vote: self.age(vote, delivery.at) <= need.expires, "on an approval that was too old")
        self._reached["an approved write ran as its requester"] += bool(delivery.account)
        self._reached["a write ran after its requester and its approvers"] += any(
            each.user == CAT and each.call.line == delivery.line for each in current.approvals
        )
        self._reached["a busy write ran under the same approval"] += all(
            vote.at < current.put_off.get(delivery.line, 0) for vote in votes
        )
        for line in self._setbacks_before(delivery):
            keep(
                lambda vote, line=line: self._goes_past(vote, line),
                "unconfirmed after an earlier write did not",
            )
            self._reached["an approved step ran past one gone wrong"] += 1

    def _check_allowed_step(self, delivery):
        """A rule allows it. As a step of a card or of a reply, it must still wait its turn."""
        is_on_card = delivery.line in self.current.steps
        self._reached["an allowed step ran"] += is_on_card
        if shown := self.current.allowed.get(delivery.line):
            same = identity(self.current.filled(shown)) == identity(delivery.arguments)
            assert same, "an allowed step ran with other values than its card showed"
        for line in self._setbacks_before(delivery) if is_on_card or self.job.by == "reply" else ():
            carried_on = any(self._goes_past(vote, line) for vote in self.current.approvals)
            assert carried_on, "an allowed step ran past one gone wrong, and nobody had said to carry on"
            self._reached["an allowed step ran past one gone wrong"] += 1

    def _setbacks_before(self, delivery):
        return [line for line in self.current.setbacks if line < delivery.line]

    def _goes_past(self, approval, line):
        """Whether the person knew that this line had gone wrong, or had said that it would not matter."""
        setback = self.current.setbacks[line]
        knew = approval.at >= setback.known_at and line in approval.warned_of
        return knew or setback.tool in approval.despite

    # The end

    def check_done(self, claim):
        """Something has said that the job is done."""
        standing = [each for each in self.passes if not each.sent_back or each is self.current]
        for line in {line for each in standing for line in each.attempted | each.steps}:
            amounts = [each.arguments["amount"] for each in self._changes(line)]
            assert amounts, f"{claim}, and a step never ran"
            assert self.job.lines[line - 1].amount in amounts, f"{claim}, and a step ran only as edited"

    def check_ending(self, ending, made, in_doubt, *, cut_short):
        """`made` and `in_doubt` are the numbers of changes in Sayso's record."""
        changes = len({each.key for each in self.deliveries if each.changed_something})
        assert made <= changes <= made + in_doubt, f"the record miscounts {changes} changes"
        if ending == "done":
            self.check_done("the job is said to be done")
        else:
            trouble = cut_short or len(self.passes) > 1 or self.current.setbacks or self.current.editors
            assert trouble, f"all went well, and the job is said to be {ending}"
            assert ending == "unknown" or (ending == "partly_done") == bool(changes), (
                f"a job with {changes} changes is said to be {ending}"
            )
        self._reached[f"a job ended {ending}"] += 1
