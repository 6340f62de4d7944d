"""The card, its reminder, its entry in a list, and the message that says an edit failed."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from sayso.base import cpu
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered
from sayso.service.card_views import CardView, Item, Status
from sayso.service.cards import FailedEdit
from sayso.store.states import RunKind
from sayso_bot.cards import controls
from sayso_bot.cards.bookmark import button_value
from sayso_bot.cards.layout import notation, summary, undo, values, wording
from sayso_bot.cards.layout.calls import LONG_LIST, Calls
from sayso_bot.cards.layout.listing import Listing
from sayso_bot.cards.layout.steps import all_steps
from sayso_bot.cards.layout.wording import Links
from sayso_bot.undo import views as undo_views

MAX_SECONDS = 3
"""Of processor time, after which a card shows no calls, and leaves them to Review."""
_CALLS_ROOM = 7_000
"""For the calls on an open card. The rest is for the votes and outcomes that are yet to come."""
_CEILING = 10_000
_MOST_CALLS = 100
"""A longer list would bury the channel, even if it fitted."""
_STARTS = (10, 3, 1, 0)
"""How many calls to show of a list that is too long: the first number that fits."""


def render_card(view: CardView, links: Links, *, quoted: bool = True) -> Rendered:
    """The fullest card that fits, with simpler fallbacks. Only one that shows every call has Approve.

    `quoted` is whether those who can see this copy may read the task.
    """
    text, card = _notification(view), _Card(view, links, quoted)
    versions = [card.showing([], whole=False, numbered=True)]
    with suppress(cpu.Overrun), cpu.limit(MAX_SECONDS):
        if fullest := replace(card, lead=tuple(summary.lines(view))).fullest():
            versions.append(fullest)
    message = Rendered(text, card.bare())
    for version in versions:
        if blocks.fits(version, _CEILING):
            message = Rendered(text, version, simpler=message)
    return message


def render_reminder(view: CardView) -> Rendered:
    """A reply in the card's thread, which is edited whenever the card changes."""
    if not view.waiting:
        title = blocks.text(wording.title(view), bold=True)
        return Rendered(
            _notification(view), [blocks.rich(blocks.line(title, "\nThis no longer waits for you."))]
        )
    title = blocks.line(blocks.text(f"⏰ Still waiting: {wording.subject(view)}", bold=True))
    shown = [
        blocks.section("\n".join(wording.needs(view)) or "Needs approval", review_button(view)),
        blocks.context(wording.expiry(view)),
    ]
    text = f"Reminder: {_notification(view)}"
    fullest = [blocks.rich(*_joined([title, *wording.warnings(view)])), *shown]
    return Rendered(text, fullest, simpler=Rendered(text, [blocks.rich(title), *shown]))


def render_failed_edit(failed: FailedEdit, card_link: str | None) -> Rendered:
    heading = f"Your edit was not kept, because {failed.cause}."
    shown = [
        blocks.rich(
            blocks.line(blocks.text(f"⚠️ {heading}", bold=True)),
            blocks.quote(blocks.text(failed.tool, code=True), " ", blocks.shorten(failed.why, 1000)),
        ),
        blocks.context("The call is unchanged." + (f" <{card_link}|View the card>" if card_link else "")),
    ]
    return Rendered(heading, shown)


def summary_blocks(view: CardView, link: str | None) -> list[Block]:
    """Two blocks. `link` leads to the card."""
    notes = [wording.expiry(view) if view.waiting else wording.state(view)]
    notes += [f"<{link}|View the card>"] if link else []
    title = f"*{blocks.escape(wording.subject(view))}*\n{values.BESIDE.join(notes)}"
    asked = f"{blocks.shorten(view.requester_name, 40)} asked: “{blocks.shorten(view.task, 100)}”"
    return [blocks.section(title, review_button(view)), blocks.context(blocks.plain(asked, 3000))]


@dataclass(frozen=True)
class _Card:
    view: CardView
    links: Links
    quoted: bool
    lead: tuple[Block, ...] = ()
    """What will happen, in plain words."""

    def fullest(self) -> list[Block] | None:
        """The card with all of its calls, or else with as many of the first as fit."""
        view, calls = self.view, Calls.on(self.view)
        listing, room = Listing(calls), _CALLS_ROOM if view.waiting else _CEILING
        choices = [(listing.start(most), False) for most in _STARTS]
        if len(view.items) <= _MOST_CALLS and not _why_hidden(view):
            choices.insert(0, (all_steps(view, calls), True))
        for listed, whole in choices:
            if parts := _within(room, listed):
                shown = self.showing(parts, whole=whole, numbered=bool(calls.rows) or not whole)
                if blocks.fits(shown, _CEILING):
                    return shown
        return None

    def showing(self, calls: list[Block], *, whole: bool, numbered: bool) -> list[Block]:
        view = self.view
        card = [
            blocks.header(wording.title(view)),
            *([blocks.rich(*_joined([*self.lead]))] if self.lead else []),
            blocks.rich(wording.request(view, quoted=self.quoted)),
            wording.background(view),
        ]
        if calls:
            card += [blocks.divider(), blocks.rich(*_joined(calls)), blocks.divider()]
        return [*card, *history(view, numbered=numbered), *self._foot(whole=whole)]

    def bare(self) -> list[Block]:
        """The last fallback: only the title, votes and buttons, so it always fits."""
        title = blocks.text(wording.title(self.view), bold=True)
        votes = map(blocks.section, wording.votes(self.view))
        return [blocks.rich(blocks.line(title)), *votes, *self._foot(whole=False)]

    def _foot(self, *, whole: bool) -> list[Block]:
        view = self.view
        standing = [*wording.held(view), *wording.pointers(self.links), *wording.needs(view)]
        standing += undo_views.status_lines(view.undo)
        small_print = [wording.expiry(view)] if view.waiting else []
        small_print += [f"<{self.links.run}|View the run>"] if self.links.run else []
        buttons = list(self._buttons(whole=whole)) if view.waiting else []
        if len(view.items) >= (LONG_LIST if whole and view.waiting else 2):
            buttons.append(csv_button(view))
        if not whole and view.waiting:
            standing.insert(0, f"{_why_not_whole(view)} Review it in full to approve.")
        elif not whole and not buttons:
            small_print.append(wording.in_the_audit_log(view))
        if undo.is_offered(view):
            buttons.append(undo_views.button(view.run.id))
        foot = [blocks.section("\n".join(standing))] if standing else []
        foot += [blocks.actions(*buttons)] if buttons else []
        return foot + ([blocks.context(values.BESIDE.join(small_print))] if small_print else [])

    def _buttons(self, *, whole: bool) -> Iterator[Block]:
        view = self.view
        listed = len(view.items) > 1

        def which(items: list[Item]) -> str:
            return f" the remaining {len(items)}" if len(items) < len(view.items) else " all" * listed

        if whole and listed and view.unticked:
            value = button_value(view.ticket, view.unticked)
            yield blocks.button("Approve ticked calls", controls.APPROVE, value, "primary")
        elif whole:
            yield blocks.button(f"Approve{which(view.waiting)}", controls.APPROVE, view.ticket, "primary")
        else:
            yield blocks.button("Review", controls.REVIEW, view.ticket, "primary")
        yield blocks.button(f"Decline{which(view.declinable)}", controls.DECLINE, view.ticket, "danger")
        yield changes_button(view)
        if not listed and editable(item := view.items[0]):
            yield blocks.button("Edit…", controls.EDIT, item.proposal.id)
        if whole and (view.has_secrets or not self.quoted):
            yield review_button(view)
        elif whole and listed:
            label = "Untick or edit…" if any(map(editable, view.waiting)) else "Untick some…"
            yield blocks.button(label, controls.REVIEW, view.ticket)


def history(view: CardView, *, numbered: bool = False) -> Iterator[Block]:
    """When the oldest fact was fetched, the votes and their outcome. Warnings come last, by the buttons."""
    if times := [item.facts.fetched_at or 0 for item in view.items if item.facts.shown]:
        source = f"{notation.FACT} Looked up by Sayso, not written by the model"
        again = " Sayso checks these again before a call runs." if view.waiting else ""
        yield blocks.context(f"{source} · {blocks.when(min(times))}.{again}")
    if votes := wording.votes(view):
        yield blocks.section("\n".join(votes))
    if remarks := [*wording.outcomes(view, numbered=numbered), *wording.warnings(view)]:
        yield blocks.rich(*_joined(remarks))


def editable(item: Item) -> bool:
    allowed = all(tally.requirement.editable for tally in item.tallies)
    return item.status == Status.WAITING and allowed and item.tool is not None


def _why_hidden(view: CardView) -> str:
    """Empty unless a mask covers something that approvers must see."""
    if view.hides_result:
        return "🔒 *A private result is masked here.*"
    if view.hides_recipient:
        return "🔒 *A recipient is masked here.*"
    return "🔒 *Part of the command is masked here.*" if view.hides_command else ""


def _why_not_whole(view: CardView) -> str:
    return _why_hidden(view) or "📄 *This is too long to show here.*"


def review_button(view: CardView) -> Block:
    return blocks.button("Review", controls.REVIEW, view.ticket)


def changes_button(view: CardView) -> Block:
    """Only a model can revise a list, so on other cards the same window takes a decline's reason."""
    label = "Ask for changes…" if view.run.kind == RunKind.AGENT else "Decline with reason…"
    return blocks.button(label, controls.REQUEST_CHANGES, view.ticket)


def csv_button(view: CardView) -> Block:
    return blocks.button("Get as CSV", controls.CSV, view.ticket)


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
