"""What people saw and did, what the tools received, and the guarantees between the two.

It imports nothing of the core's, so that a fault there cannot excuse itself here.
"""

from dataclasses import dataclass, field

from support.team import ANN, DAN

LARGE = 100


@dataclass(frozen=True)
class Need:
    approvers: tuple[str, ...]
    quorum: int
    expires: int

    def toml(self):
        return f'approvers = {list(self.approvers)}\nquorum = {self.quorum}\nexpires = "{self.expires}s"\n'


DENIED = Need((), 1, 0)
SENIOR = Need((DAN, ANN), 1, 3600)


@dataclass(frozen=True)
class Policy:
    """It is stated twice: as a file for the core, and as plain Python for the oracle."""

    usual: Need
    large: Need | None = None
    """For an amount of LARGE or more."""
    free_without_cascade: bool = False

    def toml(self):
        text = f'[approvals]\nchannel = "C0APPROVALS"\n{self.usual.toml()}'
        if self.large:
            action = (
                'action = "deny"\n' if self.large == DENIED else f'action = "approve"\n{self.large.toml()}'
            )
            text += f'[[rules]]\ntools = ["*"]\nwhen = "args.amount >= {LARGE}"\n{action}'
        if self.free_without_cascade:
            when = "!has(args.options.cascade) || !args.options.cascade"
            text += f'[[rules]]\ntools = ["*"]\nwhen = "{when}"\naction = "allow"\n'
        return text

    def need(self, arguments):
        """None if the call needs nobody."""
        if self.large and arguments["amount"] >= LARGE:
            return self.large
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


def identity(arguments):
    """What makes two calls the same call. `line` is a call's place in the script, and `ref` is made up."""
    return arguments["line"], arguments["amount"], arguments["options"].get("cascade"), arguments["note"]


@dataclass
class Batch:
    """What is known of one pass through the script."""

    approvals: list[Approval] = field(default_factory=list)
    declined: list[dict] = field(default_factory=list)
    edited_away: list[dict] = field(default_factory=list)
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
    def __init__(self, policy):
        self.policy = policy
        self.deactivated = set()
        self.deliveries = []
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

    def edited(self, before, after):
        gone = [*self.batch.edited_away, before]
        self.batch.edited_away = [each for each in gone if identity(each) != identity(after)]

    def judge(self, delivery):
        """Call this before anything else has changed."""
        self.check(delivery)
        self.deliveries.append(delivery)
        self.batch.deliveries.append(delivery)

    def check(self, delivery):
        self.check_not_turned_down(delivery)
        self.check_runs_once(delivery)
        if need := self.policy.need(delivery.arguments):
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
            assert len({each.user for each in approvals}) >= need.quorum, f"a call ran {otherwise}"

        line, retry = delivery.arguments["line"], any(each.key == delivery.key for each in self.deliveries)
        able = set(need.approvers) - self.deactivated
        votes = [
            each for each in self.batch.approvals if each.user in able and each.arguments["line"] == line
        ]
        require(votes, "without the votes that the policy in force asks for")
        votes = [each for each in votes if self.batch.filled(each.arguments) == delivery.arguments]
        require(votes, "with values that its approvers were not shown")
        votes = [each for each in votes if retry or each.dry_run == delivery.dry_run]
        require(votes, "with another dry run than its approvers were shown")
        votes = [each for each in votes if delivery.at - each.at <= need.expires]
        require(votes, "on an approval that was too old")
        for earlier, at in self.batch.setbacks.items():
            if earlier < line:
                votes = [
                    each for each in votes if each.at >= at or self.batch.tools.get(earlier) in each.despite
                ]
        require(votes, "unconfirmed after an earlier write did not")
