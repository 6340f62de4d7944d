"""The Review modal: every call in full, a page at a time, with Approve at the end of the last."""

from collections.abc import Iterator
from dataclasses import replace

from sayso.base.canonical import fingerprint
from sayso.base.wording import count
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView, Status
from sayso.service.cards import Access
from sayso_bot.cards import controls, ticks
from sayso_bot.cards.bookmark import Bookmark, numbers_in
from sayso_bot.cards.layout import summary, values, wording
from sayso_bot.cards.layout.messages import changes_button, csv_button, editable, history
from sayso_bot.cards.review.pages import Layout, Passage
from sayso_bot.render import inputs

SEARCH_INPUT = "words"
_SEARCH_FROM = 10
"""Calls on the card."""


def start_again(words: str, bookmark: Bookmark) -> Block:
    """A modal with a message, whose button opens Review afresh."""
    content = blocks.said(words).blocks
    return replace(bookmark, page=-1, search="").modal(
        "Review", content, controls.REVIEW_MODAL, "Review again"
    )


def review_modal(view: CardView, layout: Layout, access: Access, bookmark: Bookmark) -> Block:
    page = _Page(view, layout, access, bookmark)
    return page.found() if bookmark.search else page.modal()


def search_modal(bookmark: Bookmark) -> Block:
    element = {"type": "plain_text_input", "max_length": 60, "focus_on_load": True}
    hint = "A name, a number or any other part of a call."
    content = [inputs.block(SEARCH_INPUT, "Search for", element, optional=False, hint=hint)]
    return bookmark.modal("Search", content, controls.SEARCH_MODAL, "Search")


class _Page:
    def __init__(self, view: CardView, layout: Layout, access: Access, bookmark: Bookmark) -> None:
        self._view = view
        self._layout = layout
        self._access = access
        self._bookmark = bookmark
        self._items = dict(enumerate(view.items, 1))
        self._listed = len(view.items) > 1
        waiting = (n for n, item in self._items.items() if item.status == Status.WAITING)
        self._tickable = set(waiting) if access.decide and self._listed else set()
        unticked = set(numbers_in(bookmark.unticked | bookmark.left_out))
        unticked |= {n for n, item in self._items.items() if len(item.unticked_by) > 1}
        self._unticked = self._tickable & (unticked | view.referencing(unticked))
        # These have no box, since this person's tick could not make them run.
        self._unticked_with = self._tickable & view.referencing(self._unticked)
        self._left_out = self._tickable & set(numbers_in(bookmark.left_out))

    def modal(self) -> Block:
        page, last = self._bookmark.page, len(self._layout.pages) - 1
        passages = self._layout.pages[page]
        content = [blocks.context(f"*Page {page + 1} of {last + 1}*")] if last else []
        if page == 0:
            content += self._opening(last)
        elif passages[0].numbers and not self._layout.pages[0][0].numbers:
            content.append(blocks.context("What these calls share, or refer to, begins on page 1."))
        if len(self._items) >= _SEARCH_FROM:
            content.append(blocks.actions(self._search_button()))
        first_call = next((each for each in passages if each.numbers), None)
        for passage in passages:
            if passage is first_call:
                content += [blocks.divider(), *self._legend(passages)]
            content += self._passage(passage)
        content.append(blocks.divider())
        content += self._tally()
        content += self._ending() if page == last else [blocks.context("Continued on the next page.")]
        if page:
            back = blocks.button("← Previous page", controls.PREVIOUS_PAGE, self._view.ticket)
            content.append(blocks.actions(back))
        # Approve is never the submit button, or one click too many on "Next page" would approve.
        submit = "Next page" if page < last else None
        return self._window(content, submit)

    def found(self) -> Block:
        """The calls that match the search. It has no Approve, since it does not show them all."""
        words, total = self._bookmark.search, len(self._items)
        numbers, passages = self._layout.search(words)
        heading = (
            f"{len(numbers) or 'None'} of {total} calls {'has' if len(numbers) < 2 else 'have'} “{words}”"
        )
        back = blocks.button(
            f"← Back to page {self._bookmark.page + 1}", controls.END_SEARCH, self._view.ticket
        )
        content = [
            blocks.rich(blocks.line(blocks.text(heading, bold=True))),
            blocks.actions(back, self._search_button()),
            *self._legend(passages),
            *(block for passage in passages for block in self._passage(passage)),
        ]
        if len(passages) < len(numbers):
            content.append(blocks.context(f"These are the first {len(passages)}. Add a word to find fewer."))
        if any(self._layout.calls.group_of(number).shared for number in numbers):
            content.append(blocks.context("What these calls share with others begins on page 1."))
        return self._window([*content, blocks.divider(), *self._tally()], None)

    def _window(self, content: list[Block], submit: str | None) -> Block:
        """Its blocks keep their ids when a tick redraws it, so that the reader keeps their place."""
        place = fingerprint([self._view.ticket, self._bookmark.page, self._bookmark.search])[:8]
        named = [{"block_id": f"{place}-{number}"} | block for number, block in enumerate(content)]
        return self._bookmark.modal("Review", named, controls.REVIEW_MODAL, submit)

    def _search_button(self) -> Block:
        return blocks.button("Search…", controls.SEARCH, self._view.ticket)

    def _opening(self, last: int) -> Iterator[Block]:
        view = self._view
        title = blocks.line(blocks.text(wording.title(view), bold=True))
        yield blocks.rich(title, *summary.lines(view, self._unticked), wording.request(view, 600))
        yield wording.background(view)
        if self._access.decide and view.waiting:
            untick = "Untick any call that should not run. " if self._listed else ""
            advice = f"{untick}Approve is at the end{' of the last page' if last else ''}."
            yield blocks.section(advice, csv_button(view) if self._listed else None)
        elif self._listed:
            yield blocks.actions(csv_button(view))

    def _legend(self, passages: list[Passage]) -> Iterator[Block]:
        """The headings of the rows on this page."""
        calls = self._layout.calls
        groups = (calls.group_of(n) for passage in passages if not passage.parts for n in passage.numbers)
        lines = {group.name: values.RULE.join(group.headings) for group in groups}
        if lines:
            yield blocks.rich(
                *(
                    blocks.line(blocks.text(f"Each {name} row: ", italic=True), blocks.text(row, bold=True))
                    for name, row in lines.items()
                )
            )

    def _passage(self, passage: Passage) -> Iterator[Block]:
        """Two blocks at most."""
        if passage.continued:
            what = f"Call {passage.numbers[0]}, continued" if passage.numbers else "Shared values, continued"
            yield blocks.context(what if self._listed else "Continued from the previous page.")
        elif self._listed:
            labels = {number: self._layout.labels[number] for number in passage.numbers}
            editing = self._edit_control(passage.numbers)
            free = self._tickable - self._unticked_with - self._left_out
            if tickable := {number: label for number, label in labels.items() if number in free}:
                yield ticks.boxes(self._view.ticket, tickable, self._unticked, *editing)
                editing = []
            lines = [self._line(number, label) for number, label in labels.items() if number not in tickable]
            if parts := [*lines, *passage.parts]:
                yield blocks.rich(*parts)
            if editing:
                yield blocks.actions(*editing)
            return
        yield blocks.rich(*passage.parts)

    def _line(self, number: int, label: str) -> Block:
        status = wording.STATUSES[self._items[number].status]
        if number in self._unticked_with:
            label, status = f"☐ {label}", "Unticked, because it uses the result of an unticked call"
        elif number in self._left_out:
            label, status = f"☐ {label}", wording.unticked_by(self._items[number])
        return blocks.line(blocks.revealed(label), blocks.text(values.BESIDE + status, italic=True))

    def _edit_control(self, numbers: list[int]) -> list[Block]:
        ids = {
            n: self._items[n].proposal.id for n in numbers if self._access.edit and editable(self._items[n])
        }
        if len(numbers) == 1 or not ids:
            return [blocks.button("Edit…", controls.EDIT, id) for id in ids.values()]
        menu = inputs.menu({id: f"{number}. {self._layout.names[number]}" for number, id in ids.items()})
        return [menu | {"action_id": controls.EDIT, "placeholder": blocks.plain("Edit…")}]

    def _tally(self) -> Iterator[Block]:
        if self._unticked:
            which = wording.calls_in_words(self._view, sorted(self._unticked), capital=False)
            said = f"{count(len(self._unticked), 'call')} unticked, of {len(self._tickable)}: {which}."
            left = values.note("That leaves:")
            lines = summary.lines(self._view, self._unticked)
            yield blocks.rich(blocks.line(blocks.text(said, bold=True)), left, *lines)
        elif self._tickable:
            yield blocks.section(f"No call is unticked, of {len(self._tickable)}.")

    def _ending(self) -> Iterator[Block]:
        view, access, listed = self._view, self._access, self._listed
        yield from history(view)
        if needs := wording.needs(view):
            yield blocks.section("\n".join(needs))
        if not view.waiting:
            return
        buttons = []
        if access.decide:
            approve, decline = ("Approve ticked calls", "Decline all") if listed else ("Approve", "Decline")
            buttons = [
                blocks.button(approve, controls.APPROVE, view.ticket, "primary"),
                blocks.button(decline, controls.DECLINE, view.ticket, "danger"),
                changes_button(view),
            ]
        if not listed:
            buttons += self._edit_control([1])
        if buttons:
            yield blocks.actions(*buttons)
        note = "Unticked calls are declined. " if listed else ""
        if not access.decide:
            note = "You are not one of its approvers. "
        yield blocks.context(f"{note}{wording.expiry(view)}.")
