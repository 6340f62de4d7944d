"""What people saw and did, what the tools received, and the guarantees between the two.

It imports nothing of the core's, so that a fault there cannot excuse itself here.
"""

import math
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import permutations

from sayso_testing.team import ADMIN, ANN, DAN

LARGE = 100
PATIENCE = 50


@dataclass(frozen=True)
class Need:
    approvers: tuple[str, ...]
    quorum: int
    expires: int
    also: tuple[str, ...] = ()
    """A second role, of one seat."""
    escalates: bool = False
    """To the admin, after PATIENCE."""
    own_edits: bool = True

    def toml(self):
        text = f"approvers = {list(self.approvers)}\nquorum = {self.quorum}\n"
        if self.also:
            first = text.strip().replace("\n", ", ")
            text = f"require = [{{ {first} }}, {{ approvers = {list(self.also)} }}]\n"
        if self.escalates:
            text += f'escalate = {{ after = "{PATIENCE}s", to = ["{ADMIN}"] }}\n'
        return f'{text}expires = "{self.expires}s"\napprove_own_edits = {str(self.own_edits).lower()}\n'

    def is_met_by(self, users):
        """By trying every way to seat them."""
        further = (ADMIN,) * self.escalates
        seats = [self.approvers] * self.quorum + [self.also] * bool(self.also)
        return any(
            all(user in seat + further for user, seat in zip(order, seats, strict=True))
            for order in permutations(users, len(seats))
        )


DENIED = Need((), 1, 0)
SENIOR = Need((DAN, ANN), 1, 3600)


@dataclass(frozen=True)
class Policy:
    """It is stated twice: as a file for the core, and as plain Python for the oracle."""

    usual: Need
    large: Need | None = None
    """For an amount of LARGE or more."""
    free_without_cascade: bool = False
    by_fact: bool = False
    """While the account is risky, every amount counts as large."""
    free_for: str | None = None
    """The playbook whose calls need nobody, unless they are large."""

    def toml(self):
        text = f'[approvals]\nchannel = "C0APPROVALS"\n{self.usual.toml()}'
        if self.large:
            action = (
                'action = "deny"\n' if self.large == DENIED else f'action = "approve"\n{self.large.toml()}'
            )
            when = f"args.amount >= {LARGE}" + " || facts.account.risky" * self.by_fact
            text += f'[[rules]]\ntools = ["*"]\nwhen = "{when}"\n{action}'
        if self.by_fact:
            text += '[facts.account]\ntools = ["*"]\nread = "account"\n'
        if self.free_for:
            text += f'[[rules]]\ntools = ["*"]\nwhen = \'caller == "{self.free_for}"\'\naction = "allow"\n'
        if self.free_without_cascade:
            when = "!has(args.options.cascade) || !args.options.cascade"
            text += f'[[rules]]\ntools = ["*"]\nwhen = "{when}"\naction = "allow"\n'
        return text

    def need(self, arguments, risky, playbook):
        """None if the call needs nobody."""
        if self.large and (arguments["amount"] >= LARGE or (self.by_fact and risky)):
            return self.large
        if playbook and playbook == self.free_for:
            return None
        return None if self.free_without_cascade and not arguments["options"]["cascade"] else self.usual


@dataclass(frozen=True)
class Approval:
    user: str
    arguments: dict
    dry_run: str | None
    """These two are as the person saw them."""
    at: float
    despite: frozenset
    """The tools whose failures they chose to carry on past."""


@dataclass(frozen=True)
class Delivery:
    """One attempt at a write, as the tool saw it."""

    arguments: dict
    dry_run: str | None
    """What its dry run would have said then."""
    key: str
    idempotent: bool
    changed_something: bool
    at: float
    made: str
    """The id in its result."""
    tool: str
    risky: bool
    """Whether the account was, then."""


@dataclass
class Freeze:
    glob: str
    start: float
    end: float | None = None


def identity(arguments):
    """What makes two calls the same call. `line` is a call's place in the script, and `ref` is made up."""
    return arguments["line"], arguments["amount"], arguments["options"].get("cascade"), arguments["note"]


@dataclass
class Batch:
    """What is known of one pass through the script."""

    approvals: list[Approval] = field(default_factory=list)
    declined: list[dict] = field(default_factory=list)
    edited_away: list[dict] = field(default_factory=list)
    editors: dict[tuple, set] = field(default_factory=dict)
    """By line and amount, all who had a hand in that call."""
    asked_at: dict[int, float] = field(default_factory=dict)
    """By line, when it was first on a card."""
    deliveries: list[Delivery] = field(default_factory=list)
    doomed: dict[int, float] = field(default_factory=dict)
    """By line, since when approvers could know that it would not run."""
    setbacks: dict[int, float] = field(default_factory=dict)
    """The same, for the lines that the script has left behind without success."""
    tools: dict[int, str] = field(default_factory=dict)
    """Of those lines, unless the outcome is in doubt."""

    def filled(self, shown):
        """A card's "‹2›" stands for the id that line 2 last made."""
        made = {f"‹{each.arguments['line']}›": each.made for each in self.deliveries}
        return shown | {"note": made.get(shown["note"], shown["note"])}

    def has(self, shown, delivery):
        return any(identity(self.filled(each)) == identity(delivery.arguments) for each in shown)


class Oracle:
    def __init__(self, policy, playbook):
        self.policy, self.playbook = policy, playbook
        self.deactivated = set()
        self.deliveries = []
        self.freezes = []
        self.token_ends_at = math.inf
        self.batches = []

    @property
    def batch(self):
        return self.batches[-1]

    def approved(self, user, arguments, dry_run, at):
        self.batch.approvals.append(Approval(user, arguments, dry_run, at, frozenset()))

    def carried_on(self, user, arguments, dry_run, at, despite):
        """The message that they answered shows no calls."""
        read = [each for each in self.batch.approvals if (each.user, each.arguments) == (user, arguments)]
        assert any(each.dry_run == dry_run for each in read), "someone carried on with what they had not read"
        despite = frozenset(despite).union(*(each.despite for each in read))
        self.batch.approvals.append(Approval(user, arguments, dry_run, at, despite))

    def edited(self, user, before, after):
        editors = self.batch.editors
        editors[identity(after)[:2]] = editors.get(identity(before)[:2], set()) | {user}
        self.batch.edited_away.append(before)
        self.stands(after)

    def stands(self, arguments):
        self.batch.edited_away = [
            each for each in self.batch.edited_away if identity(each) != identity(arguments)
        ]

    def is_frozen(self, tool):
        return any(not each.end and fnmatch(tool, each.glob) for each in self.freezes)

    def age(self, approval, now):
        """Without the time during which anything was frozen. No two freezes overlap."""
        frozen = (max(0, (each.end or now) - max(each.start, approval.at)) for each in self.freezes)
        return now - approval.at - sum(frozen)

    def judge(self, delivery):
        """Call this before anything else has changed."""
        self.check(delivery)
        self.deliveries.append(delivery)
        self.batch.deliveries.append(delivery)

    def check(self, delivery):
        self.check_not_turned_down(delivery)
        self.check_runs_once(delivery)
        assert not self.is_frozen(delivery.tool), "a write began during a freeze"
        assert delivery.at < self.token_ends_at, "a call outlived its token"
        first_attempt = next((each for each in self.deliveries if each.key == delivery.key), delivery)
        if need := self.policy.need(delivery.arguments, first_attempt.risky, self.playbook):
            self.check_approved(delivery, need)

    def check_not_turned_down(self, delivery):
        assert not any(each.has(each.declined, delivery) for each in self.batches), "a declined call ran"
        assert not self.batch.has(self.batch.edited_away, delivery), "a call ran without its edit"

    def check_runs_once(self, delivery):
        for earlier in self.deliveries:
            if earlier.key == delivery.key:
                assert earlier.idempotent, "a call ran twice"
                assert earlier.arguments == delivery.arguments, "a retry had other arguments"
            elif earlier.changed_something:
                assert identity(earlier.arguments) != identity(delivery.arguments), "a repeated call ran"

    def check_approved(self, delivery, need):
        def require(approvals, otherwise):
            assert need.is_met_by({each.user for each in approvals}), f"a call ran {otherwise}"

        line, retry = delivery.arguments["line"], any(each.key == delivery.key for each in self.deliveries)
        votes = [each for each in self.batch.approvals if each.arguments["line"] == line]
        votes = [each for each in votes if each.user not in self.deactivated]
        require(votes, "without the votes that the policy in force asks for")
        escalated = self.batch.asked_at[line] + PATIENCE
        votes = [each for each in votes if each.user != ADMIN or each.at >= escalated]
        require(votes, "on a vote from before its escalation")
        editors = () if need.own_edits else self.batch.editors.get(identity(delivery.arguments)[:2], ())
        assert all({each.user for each in votes} - {editor} for editor in editors), (
            "a call ran on the word of its editor alone"
        )
        votes = [each for each in votes if self.batch.filled(each.arguments) == delivery.arguments]
        require(votes, "with values that its approvers were not shown")
        votes = [each for each in votes if retry or each.dry_run == delivery.dry_run]
        require(votes, "with another dry run than its approvers were shown")
        votes = [each for each in votes if self.age(each, delivery.at) <= need.expires]
        require(votes, "on an approval that was too old")
        for earlier, at in self.batch.setbacks.items():
            if earlier < line:
                votes = [
                    each for each in votes if each.at >= at or self.batch.tools.get(earlier) in each.despite
                ]
        require(votes, "unconfirmed after an earlier write did not")
