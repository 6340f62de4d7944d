"""What a card says about its calls: who asked, why, what to watch for, who may decide, and how it went."""

import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from sayso.audit.jobs import APPROVAL_ONLY
from sayso.plans import references
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView, Item, Status, Tally, Twin
from sayso.store.states import Decision
from sayso.store.tables import Vote
from sayso_bot.cards.layout import changes, names, revision, seats, undo, values
from sayso_bot.render.brief import tool_in_words

K = TypeVar("K", bound=Hashable)

STATUSES = {
    Status.PREPARING: "🔍 Preparing",
    Status.WAITING: "✋ Waiting",
    Status.APPROVED: "👍 Approved",
    Status.RUNNING: "⏳ Running",
    Status.DONE: "✅ Done",
    Status.GRANTED: "👍 Approved",
    Status.FAILED: "❌ Failed",
    Status.UNKNOWN: "⚠️ Outcome unknown",
    Status.DECLINED: "🚫 Declined",
    Status.SENT_BACK: "✏️ Changes requested",
    Status.EXPIRED: "⌛ Expired",
    Status.CANCELLED: "⏹️ Cancelled",
    Status.UNDELIVERABLE: "❌ Undeliverable",
    Status.REFUSED: "⛔ Refused",
    Status.WITHDRAWN: "↩️ Withdrawn",
    Status.MOVED: "➡️ Moved to a new card",
    Status.NOT_NEEDED: "➖ Not needed",
    Status.SKIPPED: "⏭️ Skipped",
}
_TWINS = {
    Twin.RAN: ("already ran", "for another request"),
    Twin.MAY_HAVE_RUN: ("may already have run", "for another request"),
    Twin.DECLINED: ("was declined", "on another card"),
    Twin.APPROVED: ("is approved and yet to run", "on another card"),
    Twin.WAITING: ("is also waiting", "on another card"),
}
_MISHAPS = {
    Status.FAILED: "failed",
    Status.UNKNOWN: "may not have run",
    Status.DECLINED: "was declined",
    Status.SENT_BACK: "was sent back",
    Status.EXPIRED: "expired",
    Status.CANCELLED: "was cancelled",
    Status.UNDELIVERABLE: "reached no approver",
    Status.REFUSED: "was refused",
    Status.SKIPPED: "was skipped",
}
_VOTES: dict[str, str] = {
    Decision.APPROVE: "Approved",
    Decision.DECLINE: "Declined",
    Decision.REQUEST_CHANGES: "Sent back",
}
_REMARKS = 4
_NAMED_FROM = 13
"""On a card of so many calls, a number is too hard to look up, so the call is named as well."""


@dataclass(frozen=True)
class Links:
    """The messages that a card points to. Each is missing until it has been posted."""

    run: str | None = None
    waits_for: str | None = None
    """The card that must be decided before this one's approved calls can run."""
    moved_to: tuple[str, ...] = ()


def subject(view: CardView) -> str:
    """For example "Send email", or "Send email × 12"."""
    tools = _numbers_by(view, lambda item: item.proposal.tool)
    if len(tools) > 3:
        return f"{len(view.items)} calls of {len(tools)} tools"
    counted = (tool + (f" × {len(numbers)}" if len(numbers) > 1 else "") for tool, numbers in tools.items())
    return tool_in_words(", ".join(counted))


def state(view: CardView) -> str:
    """The card as a whole, in a word or two."""
    statuses = {item.status for item in view.items}
    if Status.WAITING in statuses:
        return "✋ Approval needed"
    if view.undo.undone and not (view.undo.standing or view.declinable):
        return "↩️ Undone"
    if len(statuses) > 1:
        statuses.discard(Status.NOT_NEEDED)
    if len(statuses) == 1:
        return STATUSES[statuses.pop()]
    for status in (Status.PREPARING, Status.UNKNOWN, Status.RUNNING, Status.APPROVED):
        if status in statuses:
            return STATUSES[status]
    return "☑️ Partly done" if Status.DONE in statuses else "⏹️ Not done"


def title(view: CardView) -> str:
    return f"{state(view)}: {subject(view)}"


def in_the_audit_log(view: CardView) -> str:
    return f"The audit log has the arguments: `/sayso-audit run:{view.run.id}`"


def request(view: CardView, most: int = 240, *, quoted: bool = True) -> Block:
    # By name, since a mention would call the requester to a card that is not theirs to decide.
    name = blocks.text(blocks.shorten(view.requester_name, 40), bold=True)
    if view.run.token:
        return blocks.line(
            "The token ", blocks.text(view.run.caller or "", bold=True), " asked, for ", name, "."
        )
    asked: list[blocks.Inline] = [name, " started a playbook" if view.run.source else " asked"]
    if view.run.trigger:
        asked = ["The trigger ", blocks.text(view.run.trigger, bold=True), " asked, for ", name]
    if view.run.schedule:
        asked = ["The schedule ", blocks.text(view.run.schedule, bold=True), " asked, for ", name]
    if not quoted:
        return blocks.line(*asked, " in private." + (" Review shows the task." if view.waiting else ""))
    return blocks.line(*asked, f": “{blocks.shorten(view.task, most)}”")


def pointers(links: Links) -> list[str]:
    """The other cards that this one depends on or has led to, in mrkdwn."""
    said = [f"➡️ Moved to <{link}|a new card>." for link in links.moved_to[:_REMARKS]]
    if links.waits_for:
        said.append(f"⏸️ Its approved calls wait until <{links.waits_for}|an earlier call> is decided.")
    return said


def held(view: CardView) -> list[str]:
    if view.run.held and any(item.status == Status.APPROVED for item in view.items):
        return ["❄️ *Held:* an admin has frozen writes. It carries on after the thaw."]
    return []


def background(view: CardView) -> Block:
    """What the tools do, and why they need approval."""
    tools = {item.proposal.tool: item.tool.description if item.tool else "" for item in view.items}
    said = [
        f"{name}: {opening}" if (opening := _opening(about)) else name
        for name, about in list(tools.items())[:3]
    ]
    whys = dict.fromkeys(tally.requirement.why for item in view.items for tally in item.tallies)
    reasons = " ".join(blocks.shorten(each, 200) for each in list(whys)[:3])
    why = f"Why it {'needs' if view.waiting else 'needed'} approval: {reasons}"
    return blocks.context(*(blocks.plain(each, 3000) for each in (*said, why, *undo.in_brief(view))))


def _opening(description: str) -> str:
    """Its first paragraph, or as many of that paragraph's sentences as fit."""
    short = blocks.shorten(description.strip().split("\n\n")[0], 140)
    cut = re.fullmatch(r"(.*\.) [A-Z].*…", short)
    return cut[1] if cut else short


def warnings(view: CardView) -> Iterator[Block]:
    """Lines for someone who is about to decide."""
    if view.waiting:
        yield from _steps_that_do_not_run(view)
    yield from revision.described(view)
    yield from undo.left_alone(view)
    yield from _unticks(view)
    yield from _twins(view)
    again = _numbers_by(view, lambda item: item.status == Status.WAITING and item.asked_again)
    for why, numbers in [(why, numbers) for why, numbers in again.items() if why][:_REMARKS]:
        what = "Asked again" if len(numbers) == len(view.items) else f"{calls_named(numbers)}, asked again"
        yield blocks.line(blocks.text(f"🔄 {what}: ", bold=True), blocks.shorten(str(why), 200))
    if len(view.waiting) == 1 and (item := view.waiting[0]).differs and str(item.preview).count("\n") > 20:
        # A long dry run leaves the mark of what changed several screens above the buttons.
        yield blocks.quote(blocks.revealed(blocks.clip(changes.described(item.differs), 400)))
    referenced = (
        each for item in view.waiting if item.templated for each in references.within(item.arguments)
    )
    if example := next(referenced, None):
        yield blocks.line(
            "🔗 A value such as ",
            blocks.text(f"‹{view.label_of(example)}›", bold=True, code=True),
            " is not known yet. Sayso fills it in from that call's result.",
        )
    if view.later and view.waiting:
        later = ", ".join(f"{tool} × {count}" for tool, count in view.later.items())
        yield blocks.line(
            blocks.text("🕓 Asked later: ", bold=True),
            f"{blocks.shorten(later, 200)}. These need earlier results, so this card does not approve them.",
        )
    if view.card.incomplete and view.waiting:
        yield blocks.line(
            blocks.text("ℹ️ More calls may follow", bold=True),
            f", because {view.card.incomplete}. They would be asked about on a new card.",
        )


def _unticks(view: CardView) -> Iterator[Block]:
    by = _numbers_by(view, lambda item: item.status == Status.WAITING and unticked_by(item))
    groups = [(said, numbers) for said, numbers in by.items() if said]
    if len(groups) > _REMARKS:
        groups = [("Unticked by several people", sorted(n for _, numbers in groups for n in numbers))]
    for said, numbers in groups:
        left_out = sorted({*numbers, *view.referencing(numbers)} & view.unticked)
        which = calls_in_words(view, left_out, capital=False)
        what = f": {which}. Approving leaves {'them' if left_out[1:] else 'it'} out."
        alone = ". If anyone else approves it, it is declined."
        yield blocks.line(blocks.text(f"☐ {said}", bold=True), what if len(view.items) > 1 else alone)


def unticked_by(item: Item) -> str:
    """For example "Unticked by Ann Archer". Empty if nobody has."""
    names = " and ".join(item.unticked_by.values())
    return names and f"Unticked by {blocks.shorten(names, 80)}"


def _steps_that_do_not_run(view: CardView) -> Iterator[Block]:
    """Said beside the buttons, since a long card may not show those steps at all."""
    foreseen = {"refused": "will be refused", "dropped": "is no longer expected"}
    fates = [
        (step, fate)
        for step in view.others
        if (fate := (step.status and _MISHAPS.get(step.status)) or foreseen.get(step.kind))
    ]
    for step, fate in fates[:_REMARKS]:
        what = f"⚠️ Step {view.names[step.key]}, {blocks.shorten(step.tool, 64)}, {fate}"
        why = f": {blocks.shorten(step.detail, 200)}" if step.detail else "."
        yield blocks.line(blocks.text(what, bold=True), why)
    if (more := len(fates) - _REMARKS) > 0:
        yield values.note(f"The same goes for {more} more of the steps with a letter.")


def outcomes(view: CardView, *, numbered: bool = False) -> Iterator[Block]:
    """Lines on what became of the calls. `numbered` is for a card with no room to mark each one."""
    statuses = _numbers_by(view, lambda item: item.status)
    if len(statuses) > 1:
        counts = (
            f"{STATUSES[status]}: {calls_in_words(view, each, capital=False) if numbered else len(each)}"
            for status, each in statuses.items()
        )
        yield blocks.line(("\n" if numbered else "   ").join(counts))
    remarks = [(remark, numbers) for remark, numbers in _numbers_by(view, _remark).items() if remark]
    for remark, numbers in remarks[:_REMARKS]:
        which = "" if len(numbers) == len(view.items) else f"{calls_in_words(view, numbers)}: "
        yield blocks.line(blocks.text(which, bold=True), blocks.shorten(remark, 300))
    if len(remarks) > _REMARKS:
        yield values.note("The audit log has the other reasons.")


def votes(view: CardView) -> list[str]:
    """Who decided what and when, in mrkdwn."""
    cast: dict[tuple[str, str], list[Vote]] = {}
    for vote in sorted((vote for item in view.items for vote in item.votes), key=lambda vote: vote.at):
        if vote.decision != Decision.EDIT:
            cast.setdefault((vote.decision, vote.voter), []).append(vote)
    said = []
    for (decision, voter), each in list(cast.items())[-8:]:
        verb = _VOTES[decision]
        share = "" if len(each) == len(view.items) else f" ({len(each)} of {len(view.items)} calls)"
        said.append(f"{verb} by {blocks.who(voter)}{share} · {blocks.when(each[-1].at)}")
    return said


def needs(view: CardView) -> list[str]:
    """Whose approval is still missing, in mrkdwn that notifies them."""
    said: dict[str, list[int]] = {}
    for number, item in enumerate(view.items, 1):
        for need in dict.fromkeys(seats.need(view, tally) for tally in _unmet([item])):
            said.setdefault(need, []).append(number)
    return [
        need if len(numbers) == len(view.waiting) else f"{calls_named(numbers)}: {need}"
        for need, numbers in list(said.items())[:3]
    ]


def approvers(view: CardView) -> list[str]:
    """The ids of the people and groups who may still approve."""
    ids = (id for tally in _unmet(view.items) for id in seats.still_able(view, tally, tally.approvers))
    return list(dict.fromkeys(ids))[: seats.MENTIONS]


def expiry(view: CardView) -> str:
    return f"Expires {blocks.when(min(item.proposal.expires_at for item in view.waiting))}"


def _unmet(items: Iterable[Item]) -> list[Tally]:
    tallies = (tally for item in items if item.status == Status.WAITING for tally in item.tallies)
    return [tally for tally in tallies if tally.missing or tally.unseconded]


def _twins(view: CardView) -> Iterator[Block]:
    """Nothing is said of who asked or decided in the other run, or where: these readers may not know."""
    # Each call gets one warning, so that warnings do not crowd its arguments off the card.
    gravest = _numbers_by(view, lambda item: next((twin for twin in Twin if twin in item.twins), None))
    for twin, (words, where) in _TWINS.items():
        if twin == Twin.RAN and view.run.token and view.items[0].proposal.tool in APPROVAL_ONLY:
            words = "was already given the go-ahead"
        if times := {number: view.items[number - 1].twins[twin] for number in gravest.get(twin, ())}:
            which = "" if len(view.items) == 1 else f"{calls_in_words(view, list(times))}: "
            yield blocks.line(
                blocks.text(f"⚠️ {which}{'the' if which else 'This'} same call {words}", bold=True),
                f" {where} (",
                blocks.date(max(times.values())),
                ").",
            )
    if Twin.ALIKE in gravest:
        yield blocks.line(
            blocks.text("⚠️ Calls of the same kind are also waiting", bold=True),
            " for another task in the same thread. Check that both are meant.",
        )


def _remark(item: Item) -> str:
    if item.status == Status.DECLINED:
        return item.reason and f"Reason: “{item.reason}”"
    if item.status == Status.SENT_BACK:
        return f"Asked for: “{item.reason}”" if item.reason else "Changes were asked for elsewhere."
    if item.status == Status.NOT_NEEDED:
        return "Never called, so nothing ran."
    return item.detail


def _numbers_by(view: CardView, key: Callable[[Item], K]) -> dict[K, list[int]]:
    groups: dict[K, list[int]] = {}
    for number, item in enumerate(view.items, 1):
        groups.setdefault(key(item), []).append(number)
    return groups


def calls_named(numbers: list[int]) -> str:
    """For example "Calls 1–4, 7"."""
    return f"Call{'s' if len(numbers) > 1 else ''} {blocks.shorten(', '.join(_ranges(numbers)), 250)}"


def calls_in_words(view: CardView, numbers: list[int], *, capital: bool = True) -> str:
    """For example "Call 179 (INV-7178)". It holds other people's text, so it is not for mrkdwn."""
    said = calls_named(numbers) if capital else calls_named(numbers).lower()
    if len(view.items) < _NAMED_FROM or len(numbers) > 5:
        return said
    named = names.of_calls(view)
    which = ", ".join(dict.fromkeys(filter(None, map(named.get, numbers))))
    return said + (f" ({blocks.shorten(which, 200)})" if which else "")


def _ranges(numbers: Iterable[int]) -> Iterator[str]:
    for _, pairs in itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in pairs)
        yield f"{first}–{rest[-1]}" if rest else str(first)
