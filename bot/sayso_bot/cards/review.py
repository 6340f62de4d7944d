"""The Review modal: every call in full, a page at a time, with Approve at the end of the last."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from sayso.service import Access, CardView, Item, Status
from sayso_bot.cards import controls, wording
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.calls import Calls
from sayso_bot.cards.messages import editable, history
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block

_PAGE_ROOM = 21_000
_CALLS_PER_PAGE = 20
"""Each takes up to four of a modal's hundred blocks."""
_LAYOUTS_KEPT = 8


@dataclass
class _Passage:
    """The part of one call that is on one page."""

    index: int | None
    """The call's place on the card, or None for the values that calls share."""
    continued: bool
    parts: list[Block]


@dataclass(frozen=True)
class Layout:
    pages: list[list[_Passage]]
    shares_values: bool

    @classmethod
    def of(cls, view: CardView) -> Self:
        calls = Calls(view)
        return cls(_paginate(view, calls), calls.share_values)


class Layouts:
    """A cache of page layouts. A large card is slow to lay out, and one version's pages never change."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Layout] = {}

    def of(self, view: CardView) -> Layout:
        if not view.waiting:
            return Layout.of(view)  # Retention may have erased its arguments since.
        version = tuple((item.proposal.id, item.proposal.preview) for item in view.items)
        layout = self._kept.get(version) or Layout.of(view)
        # Replaced and never changed, since several threads come here.
        self._kept = dict([*self._kept.items(), (version, layout)][-_LAYOUTS_KEPT:])
        return layout


def start_again(words: str, bookmark: Bookmark) -> Block:
    """A modal with a message, whose button opens Review at its first page."""
    content = blocks.said(words).blocks
    return replace(bookmark, page=-1).modal("Review", content, controls.REVIEW_MODAL, "Review again")


def review_modal(view: CardView, layout: Layout, access: Access, bookmark: Bookmark) -> Block:
    pages = layout.pages
    page, last = bookmark.page, len(pages) - 1
    content = [blocks.context(f"*Page {page + 1} of {len(pages)}*")] if last else []
    if page == 0:
        title = blocks.line(blocks.text(f"{wording.state(view)}: {wording.subject(view)}", bold=True))
        content += [blocks.rich(title, wording.request(view, 600)), wording.background(view)]
        if access.decide and view.waiting:
            untick = "Untick any call that should not run. " if len(view.items) > 1 else ""
            content.append(
                blocks.section(f"{untick}Approve is at the end{' of the last page' if last else ''}.")
            )
    elif layout.shares_values and pages[page][0].index is not None:
        content.append(blocks.context("The values that these calls share begin on page 1."))
    for passage in pages[page]:
        content += _passage(view, access, bookmark, passage)
    content.append(blocks.divider())
    if page == last:
        content += _ending(view, access)
    else:
        content.append(blocks.context("Continued on the next page."))
    if page:
        content.append(blocks.actions(blocks.button("← Previous page", controls.PREVIOUS_PAGE, view.ticket)))
    # Approve is never the submit button, or one click too many on "Next page" would approve.
    return bookmark.modal("Review", content, controls.REVIEW_MODAL, "Next page" if page < last else None)


def _paginate(view: CardView, calls: Calls) -> list[list[_Passage]]:
    sources: list[tuple[int | None, Iterator[Block]]] = [(None, calls.shared())]
    sources += [(index, calls.own(item)) for index, item in enumerate(view.items)]
    pages: list[list[_Passage]] = [[]]
    used = 0
    for index, source in sources:
        sized = [(part, blocks.size(part)) for part in source]
        total = sum(size for _, size in sized)
        # A call that could have a page to itself is not split over two.
        stays_whole = used + total > _PAGE_ROOM >= total
        if stays_whole or sum(passage.index is not None for passage in pages[-1]) == _CALLS_PER_PAGE:
            pages.append([])
            used = 0
        for number, (part, size) in enumerate(sized):
            if pages[-1] and used + size > _PAGE_ROOM:
                pages.append([])
                used = 0
            if not pages[-1] or pages[-1][-1].index != index:
                pages[-1].append(_Passage(index, number > 0, []))
            pages[-1][-1].parts.append(part)
            used += size
    return pages


def _passage(view: CardView, access: Access, bookmark: Bookmark, passage: _Passage) -> Iterator[Block]:
    index, listed = passage.index, len(view.items) > 1
    item = view.items[index] if listed and index is not None and not passage.continued else None
    yield blocks.divider()
    if passage.continued:
        what = "Shared values, continued" if index is None else f"Call {index + 1}, continued"
        yield blocks.context(what if listed else "Continued from the previous page.")
    elif item and index is not None:
        yield _heading(item, index, access, bookmark)
    yield blocks.rich(*passage.parts)
    if item and access.edit and editable(item):
        yield blocks.actions(blocks.button("Edit…", controls.EDIT, item.proposal.id))


def _heading(item: Item, index: int, access: Access, bookmark: Bookmark) -> Block:
    name = f"{index + 1}. {item.proposal.tool}"
    if item.status != Status.WAITING or not access.decide:
        return blocks.section(f"*{blocks.escape(name)}* · {wording.STATUSES[item.status]}")
    option = {"text": blocks.plain(name), "value": "approve"}
    box: Block = {"type": "checkboxes", "action_id": controls.TICK, "options": [option]}
    if not bookmark.unticked >> index & 1:
        box["initial_options"] = [option]
    return blocks.actions(box) | {"block_id": f"{bookmark.ticket}.{index}"}


def _ending(view: CardView, access: Access) -> Iterator[Block]:
    yield from history(view)
    if needs := wording.needs(view):
        yield blocks.section("\n".join(needs))
    if not view.waiting:
        return
    listed, buttons = len(view.items) > 1, []
    if access.decide:
        buttons = [
            blocks.button(
                "Approve ticked calls" if listed else "Approve", controls.APPROVE, view.ticket, "primary"
            ),
            blocks.button("Decline all" if listed else "Decline", controls.DECLINE, view.ticket, "danger"),
            blocks.button("Decline with reason…", controls.DECLINE_WITH_REASON, view.ticket),
        ]
    if not listed and access.edit and editable(item := view.items[0]):
        buttons.append(blocks.button("Edit…", controls.EDIT, item.proposal.id))
    if buttons:
        yield blocks.actions(*buttons)
    if not access.decide:
        yield blocks.context(f"You are not one of its approvers. {wording.expiry(view)}.")
    else:
        yield blocks.context(("Unticked calls are declined. " if listed else "") + f"{wording.expiry(view)}.")
