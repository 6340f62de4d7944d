"""Cards as they stand now, with everything that is needed to show one."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, partial
from itertools import count, product
from string import ascii_uppercase
from typing import Any, Literal

from sayso.approvals import proposals, revisions, twins, voting
from sayso.approvals.audience import Audience, Viewer
from sayso.approvals.editing import authors, differences
from sayso.approvals.proposals import on_card, requirements, versions
from sayso.approvals.revisions import Listed as Listed
from sayso.approvals.shown import Change, ChangedLines, Part, changed_values, since_last_asked, since_shown
from sayso.approvals.twins import Twin as Twin
from sayso.approvals.twins import Twins
from sayso.approvals.unticks import Unticks
from sayso.audit.jobs import APPROVAL_ONLY, known_outcome, setbacks_before
from sayso.audit.secrets import mask_of
from sayso.audit.undos import UndoPlan, left_by
from sayso.base.earlier import Earlier
from sayso.base.outcomes import RAN, Code, Outcome
from sayso.config.values import REQUESTER
from sayso.on_call.resolving import FINDINGS
from sayso.plans import private_results, references, steps
from sayso.plans.following import Plan
from sayso.plans.references import Reference, in_words
from sayso.plans.steps import Step
from sayso.policy import catalogue, seats
from sayso.policy.evidence import Evidence
from sayso.policy.people import People
from sayso.policy.rules import Policy, Requirement, Role
from sayso.store.states import UNSETTLED, UNUSED, Decision, ProposalState
from sayso.store.tables import Call, Card, Hold, Person, Proposal, Run, Vote
from sayso.store.transaction import Transaction
from sayso.tools import roles
from sayso.tools.definition import ToolSpec
from sayso.tools.inverses import NO_UNDO
from sayso.undo.status import UndoStatus, undo_status

_RECENT_STEPS = 5
"""Of the steps that ran before a card was made, only the last few are shown with their arguments."""

_Sees = Callable[[str | None], bool]
"""`Audience.includes`, for the readers of one card."""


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


_RENAMED = {
    ProposalState.OPEN: Status.WAITING,
    ProposalState.REPLACED: Status.MOVED,
    ProposalState.LAPSED: Status.NOT_NEEDED,
}
_NEVER_BEGUN = {
    Code.DECLINED: Status.DECLINED,
    Code.CHANGES_REQUESTED: Status.SENT_BACK,
    Code.EXPIRED: Status.EXPIRED,
    Code.CANCELLED: Status.CANCELLED,
    Code.SKIPPED: Status.SKIPPED,
}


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


def masked(tx: Transaction, view: CardView) -> CardView:
    """The card without its run's secret arguments, or any result that belongs elsewhere."""
    readers = Viewer.of_cards(item.proposal for item in view.items)
    results = private_results.mask_for(tx, view.run, readers, _private_rows(tx, view, readers))
    if not ((mask := mask_of(tx, view.run.id)) or results):
        return view
    hidden = mask.over(results.over(view))
    hides_result = any(results.over(item.arguments) != item.arguments for item in view.waiting)
    hides_recipient = any(
        before != after and item.tool and roles.is_recipient(item.tool, path)
        for item, shown in zip(view.items, hidden.items, strict=True)
        for (path, before), (_, after) in zip(
            *map(roles.leaves, (item.arguments, shown.arguments)), strict=True
        )
    )
    return replace(
        hidden, has_secrets=hidden != view, hides_recipient=hides_recipient, hides_result=hides_result
    )


def _private_rows(tx: Transaction, view: CardView, readers: Viewer) -> Iterator[tuple[str, str]]:
    """A SQL undo spells out its change's result. This is all such text that belongs elsewhere."""
    if not view.run.undoes or not (plan := UndoPlan.of(tx, view.run)):
        return
    audience = Audience(tx, tx.get(Run, view.run.undoes))
    private = {
        step.arguments["sql"]
        for step in plan.steps
        if isinstance(step.arguments.get("sql"), str)
        and not audience.includes(readers, tx.get(Call, step.undoes).lineage)
    }
    yield from (("sql", sql) for sql in private)
    for item in (each for each in view.items if each.arguments.get("sql") in [*private]):
        changed = (each for each in item.differs if isinstance(each, ChangedLines))
        lines = (line for each in changed for line in (each.heading, *each.old, *each.new))
        texts = (item.preview, item.facts.earlier and item.facts.earlier.rows, *lines)
        yield from (("rows", text) for text in texts if text and isinstance(text, str))


def view_card(tx: Transaction, people: People, policy: Policy, card_id: str) -> CardView:
    """It has only the text that belongs where the card is posted. Its secrets are not yet `masked`."""
    card = tx.get(Card, card_id)
    run = tx.get(Run, card.run_id)
    shown = on_card(tx, card_id)
    tools = catalogue.published(tx)
    unticks = Unticks(tx, people, run)
    same = twins.of(tx, [each for each in shown if each.state == ProposalState.OPEN], time.time())
    sees = partial(Audience(tx, run).includes, Viewer.of_cards(shown))
    items = [
        _item(tx, people, run, each, tools.get(each.tool), same.get(each.id, {}), unticks, sees)
        for each in shown
    ]
    items = [_with_undo(tx, policy, item) for item in items]
    task = tx.payload(run.id, run.task) or ""
    planned = steps.load(tx, run.id, card.plan)
    later = Counter(step.tool for step in planned if step.role == "later" and step.may_ask)
    holds = [
        HoldView(hold, tx.payload(run.id, hold.reason) or "", voting.ticket_of_hold(hold))
        for hold in sorted(tx.where(Hold, card_id=card.id), key=lambda hold: hold.revision)
    ]
    others = [
        _step_with_undo(policy, tools.get(step.tool), step)
        for step in _other_steps(tx, run, card, items, planned, sees)
    ]
    pauses = {step.key: step.pause for step in planned if step.pause}
    return CardView(
        card,
        voting.ticket_of(card),
        run,
        task,
        items,
        people.name(run.requester),
        others,
        later,
        holds,
        pauses,
        revision=_revision(tx, people, run, card, items, sees),
        left_alone=dict(Counter(f"{each.tool} ({each.reason.in_words})" for each in left_by(tx, run))),
        undo=undo_status(tx, run.id, shown),
    )


def _with_undo(tx: Transaction, policy: Policy, item: Item) -> Item:
    if not item.tool or not policy.undo_tool(item.tool):
        return item
    if policy.undo_for(item.tool.name):
        return replace(item, can_be_undone=True)
    dry_run = tx.payload(item.proposal.run_id, item.proposal.preview_facts) or {}
    obstacle = str(item.facts.no_undo or dry_run.get(NO_UNDO) or "")
    return replace(item, can_be_undone=not obstacle, no_undo=obstacle)


def _step_with_undo(policy: Policy, tool: ToolSpec | None, step: OtherStep) -> OtherStep:
    if not tool or not policy.undo_tool(tool):
        return replace(step, no_undo="")
    obstacle = "" if policy.undo_for(tool.name) else step.no_undo
    return replace(step, can_be_undone=not obstacle, no_undo=obstacle, is_sql=tool.target.startswith("sql:"))


def _revision(
    tx: Transaction, people: People, run: Run, card: Card, items: list[Item], sees: _Sees
) -> Revision | None:
    replaced = [old for old, new in revisions.replacements(tx, run.id).items() if new == card.id]
    if not replaced:
        return None
    tools, unticks = catalogue.published(tx), Unticks(tx, people, run)
    sent_back = (each for each in on_card(tx, replaced[0]) if each.state == ProposalState.SENT_BACK)
    old = [
        _item(tx, people, run, each, tools.get(each.tool), {}, unticks, sees)
        for each in sent_back
        if sees(each.lineage)
    ]
    before, after = ({item.proposal.position: _listed(item) for item in each} for each in (old, items))
    asked = (
        (vote.name, item.reason)
        for item in old
        for vote in item.votes
        if vote.decision == Decision.REQUEST_CHANGES
    )
    name, words = next(asked, ("", ""))
    return Revision(name, words, before, after)


def _listed(item: Item) -> Listed:
    proposal = item.proposal
    arguments = in_words(item.arguments) if item.templated else item.arguments
    return Listed(proposal.tool, arguments, f"{proposal.tool} {proposal.given or proposal.arguments}")


def _other_steps(
    tx: Transaction, run: Run, card: Card, items: list[Item], planned: list[Step], sees: _Sees
) -> list[OtherStep]:
    here = {
        item.proposal.asked_fingerprint: item.proposal.position
        for item in items
        if item.status != Status.MOVED
    }
    setbacks = setbacks_before(tx, run.id, items[0].proposal.batch) if planned else []
    if not planned or (
        not setbacks and (card.asked_by or 0) <= 1 and all(step.key in here for step in planned)
    ):
        return []
    reader = _StepReader(tx, run, card, items[0].proposal, sees)
    others, after = [*reader.earlier(setbacks), *reader.past({step.key for step in planned})], 0
    for step in planned:
        if step.key in here:
            after = here[step.key]
        else:
            others.append(reader.planned(step, after))
    return others


class _StepReader:
    """Of a step whose text belongs elsewhere, it tells only the tool and the status."""

    def __init__(self, tx: Transaction, run: Run, card: Card, own: Proposal, sees: _Sees) -> None:
        self._tx, self._run, self._card, self._batch = tx, run, card, own.batch
        self._plan = Plan.of(tx, run.id, own.batch)
        asked = sorted(tx.where(Proposal, run_id=run.id), key=lambda each: (each.created_at, each.version))
        asked = [each for each in asked if each.state != ProposalState.DISCARDED]
        self._asked = {each.asked_fingerprint: each for each in asked if each.batch == own.batch}
        self._sees = sees

    def earlier(self, setbacks: list[Call]) -> Iterator[OtherStep]:
        for number, call in enumerate(setbacks, 1):
            step = self._as_made(OtherStep(f"earlier {number}", call.tool, "past", 0), call)
            if number <= len(setbacks) - _RECENT_STEPS:
                step = replace(step, arguments=None)
            yield self._told(step, call.lineage or call.fingerprint)

    def past(self, planned: Collection[str]) -> Iterator[OtherStep]:
        asked_by = self._card.asked_by or 0
        before = [each for each in self._plan.past if each.known_from <= asked_by and each.key not in planned]
        for number, each in enumerate(before, 1):
            step = OtherStep(f"past {number}", each.tool, "past", 0, status=Status.SKIPPED)
            if not (call := each.call):
                yield step
            elif each.ran and number <= len(before) - _RECENT_STEPS:
                yield replace(step, status=Status.DONE)
            else:
                yield self._told(self._as_made(step, call), call.lineage or call.fingerprint)

    def planned(self, step: Step, after: int) -> OtherStep:
        kind = "dropped" if step.dropped_by else "elsewhere" if step.role == "asked" else step.role
        shown = OtherStep(step.key, step.tool, kind, after, undo_after=step.undo_after)
        if kind in ("allowed", "refused"):
            shown = replace(
                shown, arguments=step.arguments, templated=step.templated, detail=step.refusal or ""
            )
            found = Evidence.of(step.found)
            shown = replace(shown, earlier=found.earlier, no_undo=found.no_undo)
        # A call that a rule was to allow may have been asked about since, and edited.
        if proposal := self._asked.get(step.key):
            arguments, templated = _arguments(self._tx, proposal, self._sees)
            status, _ = _status(self._tx, self._run, proposal)
            kind = "dropped" if step.dropped_by else "elsewhere"
            shown = OtherStep(step.key, step.tool, kind, after, arguments, templated, status)
        elif kind != "later" and (call := self._plan.made.get(step.key)):
            shown = self._as_made(shown, call)
        elif kind == "allowed" and (step.key in self._plan.made or self._run.ended_at):
            shown = replace(shown, status=Status.NOT_NEEDED)
        if shown.arguments is not None and not _sees_sources(step.unfilled, self._sees):
            shown = replace(shown, arguments=step.unfilled, templated=True, detail="", earlier=None)
        asked = self._asked.get(step.key) or self._asked.get(step.fingerprint or "")
        return self._told(shown, asked.lineage if asked else None)

    def _as_made(self, step: OtherStep, call: Call) -> OtherStep:
        sent = self._tx.payload(call.run_id, call.executed_arguments or call.arguments)
        status, detail = _status_of_call(self._tx, call)
        arguments = sent if isinstance(sent, dict) else {}
        return replace(step, arguments=arguments, templated=False, status=status, detail=detail)

    def _told(self, step: OtherStep, call: str | None) -> OtherStep:
        return step if self._sees(call) else replace(step, arguments=None, detail="", earlier=None)


def _sees_sources(arguments: Any, sees: _Sees) -> bool:
    """Whether the results that fill these arguments' references may be shown."""
    return all(map(sees, references.sources(arguments)))


def _arguments(tx: Transaction, proposal: Proposal, sees: _Sees) -> tuple[dict[str, Any], bool]:
    """The arguments as shown, or as sent once the call has run; and whether they contain references."""
    listed = tx.payload(proposal.run_id, proposal.arguments) or {}
    if proposal.templated and proposal.state == ProposalState.USED and _sees_sources(listed, sees):
        call = tx.get(Call, proposal.call_id or "")
        return tx.payload(call.run_id, call.executed_arguments) or {}, False
    return listed, bool(proposal.templated)


def _tally(
    people: People, need: Requirement, approving: dict[str, Vote], requester: str, unseconded: list[str]
) -> Tally:
    filled = seats.seated(people, need, approving, requester)
    with_room = seats.roles_with_room(people, need, filled, requester) if need.roles else set()
    roles = [
        Seats(role, people.ids(role.approvers), [approving[id] for id in voters], number in with_room)
        for number, (role, voters) in enumerate(zip(need.all_roles, filled, strict=True))
    ]
    approvals = [vote for role in roles for vote in role.approvals]
    approvers = people.ids([*need.voters, REQUESTER] if unseconded and approvals else need.voters)
    further = people.ids(need.further_approvers)
    return Tally(need, approvers, approvals, roles if need.roles else [], further, unseconded)


def _item(
    tx: Transaction,
    people: People,
    run: Run,
    proposal: Proposal,
    tool: ToolSpec | None,
    same: Twins,
    unticks: Unticks,
    sees: _Sees,
) -> Item:
    arguments, templated = _arguments(tx, proposal, sees)
    cast = sorted((v for v in tx.where(Vote, proposal_id=proposal.id) if not v.void), key=lambda v: v.at)
    approving = {vote.voter: vote for vote in cast if vote.decision == Decision.APPROVE}
    status, detail = _status(tx, run, proposal)
    facts, differs = _facts_and_changes(tx, proposal)
    if templated and proposal.state == ProposalState.USED:
        # An error or a fact could quote the private result that filled its reference.
        detail, facts, differs = "", Evidence.of(tx.payload(run.id, proposal.facts)), []
    needed = requirements(proposal)
    unseconded = seats.unseconded(people, needed, approving, run.requester)
    edited = authors(tx, proposal) if proposal.edited_by else {}
    return Item(
        proposal=proposal,
        tool=tool,
        arguments=arguments,
        preview=tx.payload(run.id, proposal.preview),
        status=status,
        detail=detail,
        asked_again=tx.payload(run.id, proposal.asked_again),
        changes=_edits(tx, proposal) if proposal.edited_by else {},
        tallies=[_tally(people, each, approving, run.requester, unseconded) for each in needed],
        votes=cast,
        twins=same,
        editor=people.name(proposal.edited_by) if proposal.edited_by else None,
        reason=next((tx.payload(run.id, vote.reason) or "" for vote in cast if vote.reason), ""),
        templated=templated,
        facts=facts,
        differs=differs,
        unticked_by={user: people.name(user) for user in unticks.of(proposal)},
        authors={name: [*map(people.name, users)] for name, users in edited.items()},
        pinned=[*people.config.tool_settings(proposal.tool).pin],
    )


def _facts_and_changes(tx: Transaction, proposal: Proposal) -> tuple[Evidence, list[Change]]:
    shown = Evidence.of(tx.payload(proposal.run_id, proposal.facts))
    earlier = proposals.version_before(tx, proposal)
    changes = since_last_asked(tx, earlier, proposal) if earlier and not earlier.replaced_by else []
    if not proposal.call_id or proposal.state not in (ProposalState.USED, ProposalState.REFUSED):
        return shown, changes
    if proposal.refusal_code == Code.PREVIEW_CHANGED:
        changes = since_shown(tx, proposal) or changes
    last = Evidence.of(tx.payload(proposal.run_id, tx.get(Call, proposal.call_id).facts))
    if (last.fetched_at or 0) <= (shown.fetched_at or 0):
        return shown, changes
    if proposal.state == ProposalState.USED:
        return last, [] if shown.changing else changes
    of_dry_run = changed_values(Part.DRY_RUN, shown.preview or {}, last.preview or shown.preview or {})
    return last, [*changed_values(Part.FACTS, shown.shown, last.shown), *of_dry_run]


def _edits(tx: Transaction, proposal: Proposal) -> dict[str, dict[str, Any]]:
    original = versions(tx, proposal.lineage)[0]
    before, after = (tx.payload(each.run_id, each.arguments) or {} for each in (original, proposal))
    return differences(before, after)


def _status(tx: Transaction, run: Run, proposal: Proposal) -> tuple[Status, str]:
    if proposal.state != ProposalState.USED:
        status = _RENAMED.get(proposal.state) or Status(proposal.state)
        if status == Status.SENT_BACK:
            return status, ""  # Its words are for the model, and may come from a card of other approvers.
        why = run.reason if status == Status.CANCELLED and run.cancelled_by else proposal.refusal
        return status, tx.payload(run.id, why) or ""
    call = tx.get(Call, proposal.call_id or "")
    if run.token and call.tool in APPROVAL_ONLY and call.outcome in RAN:
        return Status.GRANTED, ""
    return _status_of_call(tx, call)


def _status_of_call(tx: Transaction, call: Call) -> tuple[Status, str]:
    code = known_outcome(call)
    if call.resolution and call.resolved_by and not call.late_outcome:
        resolver = tx.find(Person, call.resolved_by)
        found = f"{resolver.name if resolver else call.resolved_by} found that {FINDINGS[call.resolution]}"
        return Status.DONE if code in RAN else Status.FAILED, f"Its outcome was unknown, and {found}."
    if code == Code.CHANGES_REQUESTED:
        return Status.SENT_BACK, ""
    if code == Code.PENDING or code in RAN:
        return Status.RUNNING if code == Code.PENDING else Status.DONE, ""
    envelope = tx.payload_text(call.run_id, call.late_result or call.result)
    detail = Outcome(code, envelope).message if envelope else ""
    if not call.executed_at:
        return _NEVER_BEGUN.get(code, Status.REFUSED), detail
    return Status.UNKNOWN if code == Code.OUTCOME_UNKNOWN else Status.FAILED, detail


@dataclass(frozen=True)
class Related:
    """The ids of the other cards of a run that bear on one card."""

    waits_for: str | None
    """The card with an undecided call that comes before this card's approved calls."""
    moved_to: list[str]
    """The cards with the next versions of calls that were on this card."""
    pointing_here: list[str]
    """The unsettled cards, and those whose calls moved to this one. They are redrawn along with it."""


def related_cards(tx: Transaction, card_id: str) -> Related:
    run_id = tx.get(Card, card_id).run_id
    plans = {card.id: card.plan for card in tx.where(Card, run_id=run_id)}
    if len(plans) == 1:
        return Related(None, [], [])
    order = {step.key: number for number, step in enumerate(steps.load(tx, run_id, plans[card_id]))}
    everything = tx.where(Proposal, run_id=run_id)

    def place(proposal: Proposal) -> int:
        return order.get(proposal.asked_fingerprint, 0)

    def precedes(one: Proposal, other: Proposal) -> bool:
        if plans[one.card_id] == plans[other.card_id] and one.batch == other.batch:
            return place(one) < place(other)
        return one.call_id is not None  # The run has stopped at that call, so it comes first.

    everything.sort(key=lambda each: (place(each), each.id))
    here = [each for each in everything if each.card_id == card_id]
    elsewhere = [each for each in everything if each.card_id != card_id]
    approved = [each for each in here if each.state == ProposalState.APPROVED]
    undecided = (each for each in elsewhere if each.state in (ProposalState.OPEN, ProposalState.PREPARING))
    waits_for = next((each.card_id for each in undecided if approved and precedes(each, approved[-1])), None)
    may_wait = [each.card_id for each in elsewhere if each.state in UNUSED]
    moved_to, moved_from = _cards_with(elsewhere, here, +1), _cards_with(elsewhere, here, -1)
    for old, new in revisions.replacements(tx, run_id).items():
        moved_to += [new] * (old == card_id)
        moved_from += [old] * (new == card_id)
    return Related(waits_for, moved_to, list(dict.fromkeys(may_wait + moved_from)))


def _cards_with(elsewhere: list[Proposal], here: list[Proposal], later_by: int) -> list[str]:
    versions = {(each.lineage, each.version + later_by) for each in here}
    found = (each for each in elsewhere if (each.lineage, each.version) in versions)
    return list(dict.fromkeys(each.card_id for each in found if each.state != ProposalState.DISCARDED))
