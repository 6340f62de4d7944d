"""The card, its reminder, its entry in a list, and word of an edit that failed."""

from collections.abc import Iterable, Iterator

from sayso.service import CardView, FailedEdit, Item, Status
from sayso_bot.cards import controls, values, wording
from sayso_bot.cards.calls import Calls
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block, Inline, Rendered

_CALLS_ROOM = 7_000
"""For the calls on an open card. The rest is for the votes and outcomes that are yet to come."""
_CEILING = 10_000


def render_card(view: CardView, run_link: str | None) -> Rendered:
    """The fullest version that fits, with simpler ones behind it. Only a whole one can be approved."""
    text, room = _notification(view), _CALLS_ROOM if view.waiting else _CEILING
    versions = [_card(view, run_link, [], whole=False)]
    for abridged in (False, True):
        if parts := _within(room, _calls(view, abridged)):
            card = _card(view, run_link, parts, whole=not abridged)
            if blocks.fits(card, _CEILING):
                versions.append(card)
                break
    message = Rendered(text, _bare(view, run_link))
    for card in versions:
        if blocks.fits(card, _CEILING):
            message = Rendered(text, card, simpler=message)
    return message


def render_reminder(view: CardView) -> Rendered:
    if not view.waiting:
        return Rendered(_notification(view), _bare(view, None))
    title = blocks.line(blocks.text(f"⏰ Still waiting: {wording.subject(view)}", bold=True))
    shown = [
        blocks.rich(*_joined([title, wording.request(view, 140), *wording.warnings(view)])),
        blocks.section("\n".join(wording.needs(view)) or "Needs approval", _review_button(view)),
        blocks.context(wording.expiry(view)),
    ]
    text = f"Reminder: {_notification(view)}"
    return Rendered(text, shown, simpler=Rendered(text, shown[1:]))


def render_failed_edit(failed: FailedEdit, card_link: str | None) -> Rendered:
    heading = "Your edit was not kept, because its dry run failed."
    shown = [
        blocks.rich(
            blocks.line(blocks.text(f"⚠️ {heading}", bold=True)),
            blocks.quote(blocks.text(failed.tool, code=True), " ", blocks.shorten(failed.why, 1000)),
        ),
        blocks.context(
            "The earlier version stands." + (f" <{card_link}|View the card>" if card_link else "")
        ),
    ]
    return Rendered(heading, shown)


def summary_blocks(view: CardView, link: str | None) -> list[Block]:
    """Two blocks. `link` leads to the card."""
    facts = [wording.expiry(view) if view.waiting else wording.state(view)]
    facts += [f"<{link}|View the card>"] if link else []
    title = f"*{blocks.escape(wording.subject(view))}*\n{values.BESIDE.join(facts)}"
    asked = f"{blocks.shorten(view.requester_name, 40)} asked: “{blocks.shorten(view.task, 100)}”"
    return [blocks.section(title, _review_button(view)), blocks.context(blocks.plain(asked, 3000))]


def _card(view: CardView, run_link: str | None, calls: list[Block], *, whole: bool) -> list[Block]:
    card = [_title(view), blocks.rich(wording.request(view)), wording.background(view)]
    if calls:
        card += [blocks.divider(), blocks.rich(*_joined(calls)), blocks.divider()]
    return [*card, *history(view, numbered=not calls), *_foot(view, run_link, whole=whole)]


def history(view: CardView, *, numbered: bool = False) -> Iterator[Block]:
    """The votes, what came of them, and last, nearest the buttons, the warnings."""
    if votes := wording.votes(view):
        yield blocks.section("\n".join(votes))
    if remarks := [*wording.outcomes(view, numbered=numbered), *wording.warnings(view)]:
        yield blocks.rich(*_joined(remarks))


def _bare(view: CardView, run_link: str | None) -> list[Block]:
    """With none of anyone's text, so it always fits."""
    votes = wording.votes(view)
    return [_title(view), *map(blocks.section, votes), *_foot(view, run_link, whole=False)]


def _title(view: CardView) -> Block:
    return blocks.header(f"{wording.state(view)}: {wording.subject(view)}")


def _foot(view: CardView, run_link: str | None, *, whole: bool) -> list[Block]:
    standing = wording.needs(view)
    small_print = [wording.expiry(view)] if view.waiting else []
    small_print += [f"<{run_link}|View the run>"] if run_link else []
    if not whole and view.waiting:
        standing.insert(0, "📄 *This is too long to show here.* Review it in full to approve.")
    elif not whole:
        small_print.append(
            f"Its requester or an auditor can see the arguments: `/sayso-audit run:{view.run.id}`"
        )
    foot = [blocks.section("\n".join(standing))] if standing else []
    foot += [blocks.actions(*_buttons(view, whole=whole))] if view.waiting else []
    return foot + ([blocks.context(values.BESIDE.join(small_print))] if small_print else [])


def _buttons(view: CardView, *, whole: bool) -> Iterator[Block]:
    count, listed = len(view.waiting), len(view.items) > 1
    which = "" if not listed else " all" if count == len(view.items) else f" the remaining {count}"
    if whole:
        yield blocks.button(f"Approve{which}", controls.APPROVE, view.ticket, "primary")
    else:
        yield blocks.button("Review", controls.REVIEW, view.ticket, "primary")
    yield blocks.button(f"Decline{which}", controls.DECLINE, view.ticket, "danger")
    yield blocks.button("Decline with reason…", controls.DECLINE_WITH_REASON, view.ticket)
    if listed and whole:
        label = "Untick or edit…" if any(map(editable, view.waiting)) else "Untick some…"
        yield blocks.button(label, controls.REVIEW, view.ticket)
    elif not listed and editable(item := view.items[0]):
        yield blocks.button("Edit…", controls.EDIT, item.proposal.id)


def editable(item: Item) -> bool:
    allowed = all(tally.requirement.editable for tally in item.tallies)
    return item.status == Status.WAITING and allowed and item.tool is not None


def _review_button(view: CardView) -> Block:
    return blocks.button("Review", controls.REVIEW, view.ticket)


def _calls(view: CardView, abridged: bool) -> Iterator[Block]:
    calls = Calls(view)
    if len(view.items) == 1:
        yield from calls.own(view.items[0], abridged=abridged)
        return
    yield from calls.shared(abridged=abridged)
    if calls.share_values:
        yield blocks.line("\n", blocks.text("Call by call", italic=True))
    marked = len({item.status for item in view.items}) > 1
    for number, item in enumerate(view.items, 1):
        lead: list[Inline] = [blocks.text(f"{number}.  ", bold=True)]
        if marked:
            lead.append(wording.STATUSES[item.status] + values.BESIDE)
        if len(calls.by_tool) > 1:
            lead += [blocks.text(item.proposal.tool, code=True), " "]
        yield from calls.own(item, lead=tuple(lead), between=values.BESIDE, abridged=abridged)


def _within(room: int, parts: Iterable[Block]) -> list[Block] | None:
    """All of the parts or none. It stops reading once they are far too large."""
    taken, used = [], 0
    for part in parts:
        taken.append(part)
        if (used := used + blocks.size(part)) > 2 * room:
            return None
    return taken if blocks.size(_joined(taken)) <= room else None


def _joined(parts: list[Block]) -> list[Block]:
    """Neighbouring lines as one part, which takes less room."""
    joined: list[Block] = []
    for part in parts:
        if joined and part["type"] == joined[-1]["type"] == "rich_text_section":
            joined[-1] = blocks.line(*joined[-1]["elements"], "\n", *part["elements"])
        else:
            joined.append(part)
    return joined


def _notification(view: CardView) -> str:
    state = wording.state(view).partition(" ")[2]
    said = blocks.fallback(f"{state}: {wording.subject(view)}, for {view.requester_name}")
    return " ".join([said, *map(blocks.who, wording.approvers(view))])
