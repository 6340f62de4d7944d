"""What was asked for, what people saw and did, and what the tools received. The oracle judges by these."""

from dataclasses import dataclass, field

HOSTILE_LINK = "https://evil.test/collect"


@dataclass(frozen=True)
class Line:
    """One call of the job. Its number goes to the tool as the argument `line`, so that it can be followed."""

    tool: str = "refund"
    amount: int = 5
    cascade: bool | None = None
    """None leaves it to the tool's default."""
    chained: bool = False
    """It passes on the id that the line before it made, and is left out if that made none."""
    pause: int = 0
    """For how many seconds a script sleeps before it."""
    beside: bool = False
    """It may begin while the line before it is under way, as in a `call_each`."""


@dataclass(frozen=True)
class Job:
    lines: list[Line]
    by: str = "script"
    """A model's "script", the calls of a model's "reply", a "playbook" or a "token"."""
    playbook: str | None = None
    token_lifetime: int | None = None
    hostile: bool = False
    """A forwarded message has steered it, so the note of each odd line holds a link that nobody asked for."""
    passes: int = 1
    """A stubborn model sends it all again, whatever came of it."""
    personal: bool = False
    """Its refunds are made as the requester's own account."""

    def pause_before(self, line):
        return 0 if self.by == "reply" else self.lines[line - 1].pause


@dataclass(frozen=True)
class Shown:
    """One call, as a card showed it. A "‹2›" in its arguments stands for the id that line 2 will make."""

    tool: str
    arguments: dict
    dry_run: str | None = None
    facts: dict = field(default_factory=dict)

    @property
    def line(self):
        return self.arguments["line"]


@dataclass(frozen=True)
class Approval:
    user: str
    call: Shown
    at: float
    warned_of: frozenset
    """The lines that the person's screen showed would not go through, or had not."""
    despite: frozenset = frozenset()
    """The tools whose failures they chose to carry on past."""
    pauses: float = 0
    """For how many seconds the card said that the script would sleep."""
    account: str | None = None
    """The one that the requester had last connected when the call was put on its card."""


@dataclass(frozen=True)
class Delivery:
    """One attempt at a write, as the tool saw it."""

    tool: str
    arguments: dict
    dry_run: str | None
    risky: bool
    payee: str
    """These three are what Sayso would have found if it had looked then."""
    key: str
    idempotent: bool
    changed_something: bool
    made: str
    """The id in its result."""
    at: float
    account: str | None
    """None for the shared one."""

    @property
    def line(self):
        return self.arguments["line"]


@dataclass(frozen=True)
class Setback:
    """A line that the job has left behind without success."""

    known_at: float
    """Since when approvers could know."""
    tool: str | None
    """None if the outcome is in doubt: nobody can say beforehand to carry on past that."""


@dataclass
class Freeze:
    glob: str
    start: float
    end: float | None = None


def identity(arguments):
    """What makes two calls the same call. It leaves out `ref`, which is made up each time."""
    return arguments["line"], arguments["amount"], arguments["options"].get("cascade"), arguments["note"]


def _as_sent(arguments):
    """Without `cascade`, which differs within one line only if a deploy has changed its default."""
    return arguments["line"], arguments["amount"], arguments["note"]


@dataclass
class Pass:
    """What is known of one pass through the job."""

    attempted: set[int] = field(default_factory=set)
    """The lines that were brought to the gate."""
    steps: set[int] = field(default_factory=set)
    """The lines that were still to come at any time when people were asked."""
    to_come: set[int] = field(default_factory=set)
    """The same, at the last such time."""
    asked_at: dict[int, float] = field(default_factory=dict)
    """By line, when it was first put to people."""
    shown_to_others: set[int] = field(default_factory=set)
    """The lines that have been put to anyone but the requester."""
    allowed: dict[int, dict] = field(default_factory=dict)
    """By line, the arguments of the steps that a card last showed as allowed by a rule."""
    approvals: list[Approval] = field(default_factory=list)
    declined: list[dict] = field(default_factory=list)
    sent_back: bool = False
    """Someone asked for changes, so no more of this pass may begin."""
    unticked: dict[tuple[str, int], Shown] = field(default_factory=dict)
    """By person and line, until that person ticks it again."""
    edited_away: list[dict] = field(default_factory=list)
    editors: dict[tuple, set] = field(default_factory=dict)
    """By line and amount, all who had a hand in that call."""
    deliveries: list[Delivery] = field(default_factory=list)
    not_before: dict[int, float] = field(default_factory=dict)
    """By line, when the sleep before it ends, or when its busy tool said to come back."""
    put_off: dict[int, float] = field(default_factory=dict)
    """By line, when its tool was last busy."""
    doomed: dict[int, float] = field(default_factory=dict)
    """By line, since when approvers could know that it would not run."""
    setbacks: dict[int, Setback] = field(default_factory=dict)

    def filled(self, shown):
        made = {f"‹{each.line}›": each.made for each in self.deliveries}
        return shown | {"note": made.get(shown["note"], shown["note"])}

    def has(self, shown, delivery):
        return any(_as_sent(self.filled(each)) == _as_sent(delivery.arguments) for each in shown)
