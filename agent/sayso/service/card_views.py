"""What the bot is given of a card: everything that is needed to show it as it stands now."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import count, product
from string import ascii_uppercase
from typing import Any, Literal

from sayso.approvals import proposals, revisions
from sayso.approvals.revisions import Listed as Listed
from sayso.approvals.shown import Change
from sayso.approvals.twins import Twin as Twin
from sayso.approvals.twins import Twins
from sayso.base.earlier import Earlier
from sayso.plans.references import Reference
from sayso.policy.evidence import Evidence
from sayso.policy.rules import Requirement, Role
from sayso.store.states import UNSETTLED
from sayso.store.tables import Card, Hold, Proposal, Run, Vote
from sayso.tools.definition import ToolSpec
from sayso.undo.status import UndoStatus


class Status(StrEnum):
    PREPARING = "preparing"
    """Its dry run is being computed, so it cannot be decided yet."""
    WAITING = "waiting"
    APPROVED = "approved"
    RUNNING = "running"
    DONE = "done"
    GRANTED = "granted"
    """It was approved, and a token's holder acts on that by itself."""
    FAILED = "failed"
    UNKNOWN = "unknown"
    DECLINED = "declined"
    SENT_BACK = "sent_back"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    UNDELIVERABLE = "undeliverable"
    REFUSED = "refused"
    WITHDRAWN = "withdrawn"
    """It is asked again, on another card, if it is still needed."""
    MOVED = "moved"
    """Its next version is on another card."""
    NOT_NEEDED = "not needed"
    SKIPPED = "skipped"
    """Only of a step that is not decided on the card."""


@dataclass(frozen=True)
class Seats:
    """Who may fill one role's seats, and who has."""

    role: Role
    approvers: list[str]
    approvals: list[Vote]
    has_room: bool = False
    """Whether one more approval in this role would count. In a full one, it frees someone for another."""


@dataclass(frozen=True)
class Tally:
    requirement: Requirement
    approvers: list[str]
    """User ids, user-group ids and "requester", with the configuration's group names resolved."""
    approvals: list[Vote]
    """The approvals that count towards the quorum."""
    roles: list[Seats] = field(default_factory=list)
    """Empty unless the rule has `require`."""
    escalated_to: list[str] = field(default_factory=list)
    unseconded: list[str] = field(default_factory=list)
    """The editors who still need someone else's approval."""

    @property
    def missing(self) -> int:
        """How many seats are empty."""
        return self.requirement.quorum - len(self.approvals)


@dataclass(frozen=True)
class Item:
    """One call on a card."""

    proposal: Proposal
    tool: ToolSpec | None
    """None if the tool has left the catalogue."""
    arguments: dict[str, Any]
    preview: Any
    """What the dry run said, where `proposal.preview` is set."""
    status: Status
    detail: str
    """For a call that did not succeed, why not. It may quote a tool's or a person's words."""
    asked_again: str | None
    changes: dict[str, dict[str, Any]]
    """What edits changed; see `differences`."""
    tallies: list[Tally]
    """One for each requirement. The call is approved when all have reached their quorum."""
    votes: list[Vote]
    twins: Twins
    """While it waits, how the same call stands in other runs."""
    editor: str | None
    """The name of the last person to edit it."""
    reason: str
    """What the person who declined it wrote."""
    templated: bool = False
    """Whether `arguments` contain references (see `references.pieces`). Those to private calls stay so."""
    facts: Evidence = field(default_factory=Evidence)
    """The facts on which it ran or was refused. Until then, those that people were last asked about."""
    differs: list[Change] = field(default_factory=list)
    """How it differs from the card before, or from what was approved if other facts then refused it."""
    unticked_by: dict[str, str] = field(default_factory=dict)
    """The names of those who have unticked it, by their ids."""
    authors: dict[str, list[str]] = field(default_factory=dict)
    """By argument, the names of those who have edited it."""
    can_be_undone: bool = False
    no_undo: str = ""
    """Why not, where other calls of its tool can."""
    pinned: Collection[str] = ()
    """The arguments that Sayso sets, and that no edit may change."""


@dataclass(frozen=True)
class OtherStep:
    """A step of the card's reply or script that is not decided on this card."""

    key: str
    tool: str
    kind: Literal["past", "allowed", "elsewhere", "later", "refused", "dropped"]
    """A past step had ended when the card was made. A dropped one was on an earlier card's list only."""
    after: int
    """The number of the card's call that it follows, or 0 if it comes before them all."""
    arguments: dict[str, Any] | None = None
    """None where the card tells only its tool and its status."""
    templated: bool = False
    status: Status | None = None
    """None while it is only expected."""
    detail: str = ""
    """Why it did not run, or will not. It may quote a tool's or a person's words."""
    undo_after: float | None = None
    earlier: Earlier | None = None
    """What an allowed step would have changed when the card was made."""
    can_be_undone: bool = False
    no_undo: str = ""
    is_sql: bool = False


@dataclass(frozen=True)
class HoldView:
    hold: Hold
    reason: str
    """What went wrong. It may quote a tool's or a person's words."""
    ticket: str
    """What the hold's buttons carry. A click counts only while the card has the same ticket."""


@dataclass(frozen=True)
class Revision:
    """How a card differs from the one that was sent back."""

    asked_by: str
    words: str
    """Empty if they were written in private, or on a card of other approvers."""
    before: dict[int, Listed]
    """By their numbers, the calls that were sent back."""
    after: dict[int, Listed]

    @cached_property
    def difference(self) -> revisions.Difference:
        return revisions.compare(self.before, self.after)


@dataclass(frozen=True)
class CardView:
    card: Card
    ticket: str
    run: Run
    task: str
    items: list[Item]
    requester_name: str
    others: list[OtherStep] = field(default_factory=list)
    """In order."""
    later: dict[str, int] = field(default_factory=dict)
    """By tool, how many calls of its plan will be asked about when they are made."""
    holds: list[HoldView] = field(default_factory=list)
    """Oldest first."""
    pauses: dict[str, float] = field(default_factory=dict)
    """By the key of a call or another step, for how many seconds the script sleeps just before it."""
    revision: Revision | None = None
    has_secrets: bool = False
    """Some of its text is masked, and Review shows that to approvers."""
    hides_recipient: bool = False
    """A mask covers where a call goes, so it can be approved only in Review."""
    hides_command: bool = False
    """A masked part of a coding agent's command may be something that it runs or acts on."""
    left_alone: dict[str, int] = field(default_factory=dict)
    """On an undo's card, how many writes it does not take back, by their tool and the reason."""
    undo: UndoStatus = field(default_factory=UndoStatus)
    hides_result: bool = False
    """A call is asked about with the real value of a private result, which only Review shows."""

    def label_of(self, reference: Reference) -> str:
        """For example "url from 1". A call that is not on the card goes by a letter, or by several."""
        return f"{reference.name} from {self.names.get(reference.source, '?')}"

    @cached_property
    def names(self) -> dict[str, str]:
        """By key, what the card calls each of its calls and other steps."""
        numbers = {item.proposal.asked_fingerprint: str(item.proposal.position) for item in self.items}
        letters = ("".join(each) for length in count(1) for each in product(ascii_uppercase, repeat=length))
        return numbers | dict(zip((step.key for step in self.others), letters, strict=False))

    def referencing(self, numbers: Collection[int]) -> set[int]:
        """The calls that cannot run without these, because they use their results."""
        listed = ((item.proposal, item.arguments if item.templated else None) for item in self.items)
        return proposals.referencing(listed, numbers)

    @property
    def waiting(self) -> list[Item]:
        return [item for item in self.items if item.status == Status.WAITING]

    @property
    def unticked(self) -> set[int]:
        """The numbers of the waiting calls that an approval would leave out."""
        numbers = {item.proposal.position for item in self.waiting if item.unticked_by}
        waiting = {item.proposal.position for item in self.waiting}
        return numbers and waiting & (numbers | self.referencing(numbers))

    @property
    def declinable(self) -> list[Item]:
        """The calls that may yet run, and have not begun."""
        return [item for item in self.items if item.proposal.state in UNSETTLED]

    @property
    def channels(self) -> list[str | None]:
        """Where its approvers look for it. A member's id is their DM, and None the run's thread."""
        needed = (tally.requirement for item in self.items for tally in item.tallies)
        return list(dict.fromkeys(place for need in needed for place in need.places))

    @property
    def looked_up(self) -> set[str]:
        """Its approvers whom an `approvers_from` gave."""
        needed = (tally.requirement for item in self.items for tally in item.tallies)
        return {user for need in needed if need.looked_up for user in need.approvers}


@dataclass(frozen=True)
class Related:
    """The ids of the other cards of a run that bear on one card."""

    waits_for: str | None
    """The card with an undecided call that comes before this card's approved calls."""
    moved_to: list[str]
    """The cards with the next versions of calls that were on this card."""
    pointing_here: list[str]
    """The unsettled cards, and those whose calls moved to this one. They are redrawn along with it."""
