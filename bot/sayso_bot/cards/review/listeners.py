"""What a reader does in Review: opening it, turning its pages, unticking calls and taking the list away."""

import asyncio
from contextlib import suppress
from dataclasses import asdict, replace
from weakref import WeakValueDictionary

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView, Item, Status
from sayso_bot import modals
from sayso_bot.bot import Bot
from sayso_bot.cards import controls, receipts, ticks
from sayso_bot.cards.admission import admit, open_modal
from sayso_bot.cards.bookmark import Bookmark, bits_of, lane_of
from sayso_bot.cards.review.pages import Layouts
from sayso_bot.cards.review.spreadsheet import as_csv
from sayso_bot.cards.review.window import SEARCH_INPUT, review_modal, search_modal, start_again
from sayso_bot.modals import CannotShow
from sayso_bot.render import inputs
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json, SlackRefused, SlackUnavailable

_TICK = "tick"
_PREPARING = "🔍 A new dry run is being computed. Give it a moment."
_BEFORE_ACK = 1
"""Seconds for which an acknowledgement may be held back, of the three that Slack allows."""
_REDRAWS_KEPT = 200


class Reviewing:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._service = bot.service
        self._layouts = Layouts()
        self._drawing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._redrawn: dict[str, str] = {}
        """For a window that was drawn again after a tick, its hash before and after."""

    def register(self, app: AsyncApp) -> None:
        app.action(controls.REVIEW)(self.on_review)
        app.action(controls.PREVIOUS_PAGE)(self.on_previous_page)
        app.action(controls.TICK)(self.on_tick)
        app.action(controls.CSV)(self.on_csv)
        app.action(controls.SEARCH)(self.on_search)
        app.action(controls.END_SEARCH)(self.on_end_search)
        app.view(controls.SEARCH_MODAL)(self.on_search_words)
        app.view(controls.REVIEW_MODAL)(self.on_next_page)
        self._bot.inbox.handle(_TICK, self._store_ticks, give_up=self._bot.apologise)

    async def on_review(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        await open_modal(self._bot, body, "Review", self._page)

    async def on_previous_page(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        await modals.show(self._bot, body["view"]["id"], await self._turn(body, -1))

    async def on_next_page(self, ack: AsyncAck, body: Json) -> None:
        await ack(response_action="update", view=await self._turn(body, +1))

    async def on_search(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        await open_modal(self._bot, body, "Search", lambda _user, bookmark: search_modal(bookmark))

    async def on_search_words(self, ack: AsyncAck, body: Json, view: Json) -> None:
        await ack()
        words = inputs.text_in(view, SEARCH_INPUT).strip()
        await modals.show(self._bot, view["previous_view_id"], await self._turn(body, 0, search=words))

    async def on_end_search(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        await modals.show(self._bot, body["view"]["id"], await self._turn(body, 0))

    async def on_tick(self, ack: AsyncAck, body: Json, action: Json) -> None:
        bookmark, modal = Bookmark.of(body), body["view"]
        now = ticks.clicked(modal, action)
        row = asdict(bookmark.reply_address(body)) | {"ticket": bookmark.ticket, "ticks": [*now.items()]}
        await self._bot.inbox.put(_TICK, body["trigger_id"], row, lane=lane_of(bookmark.ticket))
        # The box is busy until it is acknowledged, so the next click is usually on the new page.
        redraw = asyncio.create_task(self._redraw(modal, body["user"]["id"], bookmark, now))
        await asyncio.wait([redraw], timeout=_BEFORE_ACK)
        await ack()
        await redraw

    async def on_csv(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        bot, user, bookmark = self._bot, body["user"]["id"], Bookmark.of(body)

        async def send() -> Block:
            await modals.require_lookup(bot, user, bookmark.ticket)
            name, content = await bot.run(self._spreadsheet, user, bookmark.ticket)
            await bot.slack.send_file(user, name, content)
            return modals.notice("CSV", f"The list is in your direct messages with Sayso, as `{name}`.")

        await modals.open_for(bot, body, bookmark.reply_address(body), "CSV", send)

    def bookmark_for_edit(self, bookmark: Bookmark, view: CardView, item: Item) -> Bookmark:
        """A bookmark that resumes Review at the edited call, unless the card changed while it was open."""
        if bookmark.ticket != view.ticket or bookmark.search:  # A search may have found it on an unread page.
            return replace(bookmark, ticket=view.ticket, resume_at=0)
        number = item.proposal.position
        return replace(bookmark, resume_at=number, passed=self._layouts.of(view).digest_before(number))

    async def show_after_edit(self, view_id: str, user: str, bookmark: Bookmark) -> None:
        await modals.show(self._bot, view_id, await self._built(user, replace(bookmark, page=0)))

    async def _turn(self, body: Json, by: int, *, search: str = "") -> Block:
        bookmark = replace(Bookmark.of(body), search=search)
        await self._bot.inbox.drained(lane_of(bookmark.ticket), at_most=_BEFORE_ACK)
        return await self._built(body["user"]["id"], replace(bookmark, page=bookmark.page + by))

    async def _built(self, user: str, bookmark: Bookmark) -> Block:
        return await modals.built("Review", lambda: self._bot.run(self._page, user, bookmark))

    async def _store_ticks(self, row: Json) -> None:
        """The person was looked up when they opened Review, so an untick waits for no lookup."""
        bot, ticks = self._bot, dict(row["ticks"])
        counted = await bot.run(self._service.cards.set_ticks, row["ticket"], row["user"], ticks)
        is_late = counted.declined or counted.missed
        if is_late and (view := await bot.run(self._service.cards.of_ticket, row["ticket"])):
            await bot.tell(ReplyAddress.stored_in(row), receipts.of_late_untick(counted, view))

    async def _redraw(self, modal: Json, user: str, bookmark: Bookmark, ticked: dict[int, bool]) -> None:
        """Draw the page again after a tick. If the person has turned the page, Slack refuses the hash."""
        async with self._drawing.setdefault(modal["id"], asyncio.Lock()):
            before = modal["hash"]
            while before in self._redrawn:
                before = self._redrawn[before]
            with suppress(CannotShow, SlackRefused, SlackUnavailable):
                if page := await self._bot.run(self._same_page, user, bookmark, ticked):
                    done = await self._bot.slack.call(
                        "views.update", view_id=modal["id"], hash=before, view=page
                    )
                    if (after := done["view"]["hash"]) != before:
                        self._redrawn = dict([*self._redrawn.items(), (before, after)][-_REDRAWS_KEPT:])

    # The rest blocks, and runs off the event loop.

    def _page(self, user: str, bookmark: Bookmark) -> Block:
        """Page 1 shows the card as it is now. A later page is shown only if the card has not changed."""
        view, access = admit(self._service, user, self._service.cards.of_ticket(bookmark.ticket))
        if any(item.status == Status.PREPARING for item in view.items):
            return start_again(_PREPARING, bookmark)
        layout, number = self._layouts.of(view), bookmark.resume_at
        if bookmark.page and (view.ticket, layout.breaks) != (bookmark.ticket, bookmark.breaks):
            return start_again("This request has changed since you saw it.", bookmark)
        resumes = number and layout.digest_before(number) == bookmark.passed
        bookmark = replace(
            _with_unticks(bookmark, view, user),
            ticket=view.ticket,
            page=layout.page_of(number) if resumes else bookmark.page,
            breaks=layout.breaks,
            resume_at=0,
        )
        return review_modal(view, layout, access, bookmark)

    def _same_page(self, user: str, bookmark: Bookmark, ticked: dict[int, bool]) -> Block | None:
        """None if the card has changed, since a tick must never put a new version under someone's cursor."""
        view, access = admit(self._service, user, self._service.cards.of_ticket(bookmark.ticket))
        layout = self._layouts.of(view)
        if (view.ticket, layout.breaks) != (bookmark.ticket, bookmark.breaks):
            return None
        bookmark = _with_unticks(bookmark, view, user).ticking(ticked)
        return review_modal(view, layout, access, bookmark)

    def _spreadsheet(self, user: str, ticket: str) -> tuple[str, bytes]:
        view, _ = admit(self._service, user, self._service.cards.of_ticket(ticket))
        if view.run.erased_at:
            raise CannotShow("This run's arguments have been erased, so there is no list to give.")
        return f"calls-{view.card.id}.csv", as_csv(self._service.cards.view(view.card.id))


def _with_unticks(bookmark: Bookmark, view: CardView, user: str) -> Bookmark:
    if len(view.items) == 1:
        return bookmark  # It has no box.
    own = {item.proposal.position for item in view.items if user in item.unticked_by}
    others = {item.proposal.position for item in view.waiting if item.unticked_by} - own
    left_out = others | view.referencing(others)
    return replace(bookmark, unticked=bookmark.unticked | bits_of(own), left_out=bits_of(left_out))
