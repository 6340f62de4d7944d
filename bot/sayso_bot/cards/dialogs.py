"""Opening the modals, turning Review's pages, and saving an edit."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.service import UNKNOWN_CARD, Access, CardView, Cause, Item, Refused, Status
from sayso_bot.bot import Bot
from sayso_bot.cards import controls, review
from sayso_bot.cards.bookmark import Bookmark, bits_of, lane_of
from sayso_bot.cards.edit_form import EditForm
from sayso_bot.cards.messages import editable
from sayso_bot.cards.reason_form import reason_modal
from sayso_bot.render.blocks import Block
from sayso_bot.slack import modals
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import LOOKUP_FAILED, NOT_LOOKED_UP
from sayso_bot.slack.modals import CannotShow

_LOOKUP_SECONDS = 2
"""A form's errors travel in the acknowledgement, which Slack waits three seconds for."""
_CATCH_UP_SECONDS = 5
_CHANGED = "This request has changed since you saw it. Close this, and look at its card again."
_CLOSED = "This request is no longer waiting for a decision. Its card says why."
_PREPARING = "🔍 A new dry run is being computed. Give it a moment."


class Dialogs:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._service = bot.service
        self._lookups: set[asyncio.Task[bool]] = set()
        self._layouts = review.Layouts()

    def register(self, app: AsyncApp) -> None:
        app.action(controls.REVIEW)(self.on_review)
        app.action(controls.EDIT)(self.on_edit)
        app.action(controls.DECLINE_WITH_REASON)(self.on_decline_with_reason)
        app.action(controls.PREVIOUS_PAGE)(self.on_previous_page)
        app.view(controls.REVIEW_MODAL)(self.on_next_page)
        app.view(controls.EDIT_MODAL)(self.on_save)

    async def on_review(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        await self._open(body, "Review", partial(self._page, new_window=True))

    async def on_edit(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        proposal = body["actions"][0].get("value", "")
        await self._open(body, "Edit", lambda user, mark: self._form(user, replace(mark, proposal=proposal)))

    async def on_decline_with_reason(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        await self._open(body, "Decline", self._reason)

    async def on_previous_page(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        await modals.show(self._bot, body["view"]["id"], await self._turn(body, -1))

    async def on_next_page(self, ack: AsyncAck, body: Json) -> None:
        await ack(response_action="update", view=await self._turn(body, +1))

    async def on_save(self, ack: AsyncAck, body: Json) -> None:
        bot, user, modal = self._bot, body["user"]["id"], body["view"]
        bookmark = Bookmark.of(body)
        try:
            errors = await bot.run(self._save, user, bookmark, modal, await self._known_in_time(user))
        except CannotShow as refusal:
            await ack(response_action="update", view=modals.notice("Edit", str(refusal)))
            return
        await (ack(response_action="errors", errors=errors) if errors else ack())
        if not errors and (beneath := modal.get("previous_view_id")):
            # There is a new version to read, so Review starts again. The ticks stay.
            await modals.show(bot, beneath, await self._review(user, replace(bookmark, page=0)))

    async def _open(self, body: Json, title: str, build: Callable[[str, Bookmark], Block]) -> None:
        bot, user, bookmark = self._bot, body["user"]["id"], Bookmark.of(body)

        async def look_up_and_build() -> Block:
            if not await bot.directory.refresh(user):
                raise CannotShow(LOOKUP_FAILED)
            # The person's last ticks, or their refused decline, may still be waiting their turn.
            await bot.inbox.drained(lane_of(bookmark.ticket), at_most=_CATCH_UP_SECONDS)
            return await bot.run(build, user, bookmark)

        await modals.open_for(bot, body, bookmark.reply_address(body), title, look_up_and_build)

    async def _turn(self, body: Json, by: int) -> Block:
        bookmark = Bookmark.of(body)
        return await self._review(body["user"]["id"], replace(bookmark, page=bookmark.page + by))

    async def _review(self, user: str, bookmark: Bookmark) -> Block:
        return await modals.built("Review", lambda: self._bot.run(self._page, user, bookmark))

    async def _known_in_time(self, user: str) -> bool:
        # A slow lookup is left to finish, since others may be waiting on it too.
        lookup = asyncio.create_task(self._bot.directory.refresh(user))
        self._lookups.add(lookup)
        lookup.add_done_callback(self._lookups.discard)
        done, _ = await asyncio.wait([lookup], timeout=_LOOKUP_SECONDS)
        return bool(done) and lookup.result()

    # The rest blocks, and runs off the event loop.

    def _page(self, user: str, bookmark: Bookmark, *, new_window: bool = False) -> Block:
        """The first page is of the card as it is now, however old the button. The others follow from it."""
        view, access = self._admit(user, self._service.card_of_ticket(bookmark.ticket))
        if new_window:
            bookmark = replace(bookmark, unticked=bits_of(self._service.draft_of(view, user)[0]))
        if any(item.status == Status.PREPARING for item in view.items):
            return review.start_again(_PREPARING, bookmark)
        if bookmark.page and view.ticket != bookmark.ticket:
            return review.start_again("This request has changed since you saw it.", bookmark)
        return review.review_modal(
            view, self._layouts.of(view), access, replace(bookmark, ticket=view.ticket)
        )

    def _reason(self, user: str, bookmark: Bookmark) -> Block:
        view, access = self._admit(user, self._service.card_of_ticket(bookmark.ticket))
        if not access.decide:
            raise self._refuse(view.ticket, user, "Only its approvers can decline this request.")
        if not view.waiting or view.ticket != bookmark.ticket:
            raise CannotShow(_CHANGED if view.waiting else _CLOSED)
        return reason_modal(view, bookmark, self._service.draft_of(view, user)[1])

    def _form(self, user: str, bookmark: Bookmark) -> Block:
        view, item = self._to_edit(user, bookmark.proposal)
        return EditForm(item).modal(replace(bookmark, ticket=view.ticket))

    def _save(self, user: str, bookmark: Bookmark, modal: Json, known: bool) -> dict[str, str]:
        """Returns the form's errors."""
        _, item = self._to_edit(user, bookmark.proposal)
        form = EditForm(item)
        if form.digest != bookmark.form:
            raise CannotShow("The tool has changed since you opened this, so nothing was saved.")
        if not known:
            return form.error(self._service.refuse_click(bookmark.ticket, user, NOT_LOOKED_UP).reason)
        arguments, errors = form.read(modal["state"]["values"])
        if errors:
            return errors
        text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        refused = self._service.edit(item.proposal.id, user, text)
        return form.error(refused.reason, refused.field) if refused else {}

    def _to_edit(self, user: str, proposal_id: str) -> tuple[CardView, Item]:
        view, access = self._admit(user, self._service.card_of_proposal(proposal_id))
        if not access.edit:
            raise self._refuse(
                view.ticket, user, "Only its approvers and its requester can edit this request."
            )
        if not (item := next((each for each in view.items if each.proposal.id == proposal_id), None)):
            raise CannotShow(_CHANGED)
        if not editable(item):
            raise CannotShow("This call cannot be edited." if item in view.waiting else _CLOSED)
        return view, item

    def _admit(self, user: str, view: CardView | None) -> tuple[CardView, Access]:
        if not view:
            raise CannotShow(self._service.refuse_click("", user, UNKNOWN_CARD).reason)
        access = self._service.access_to(view, user)
        if view.waiting and not access.decide:  # A new policy may have made them an approver.
            view = self._service.card_as_it_stands(view)
            access = self._service.access_to(view, user)
        if not access.read:
            who = "its approvers, its requester, admins and auditors"
            raise self._refuse(view.ticket, user, f"Only {who} can open this request.")
        return view, access

    def _refuse(self, ticket: str, user: str, reason: str) -> CannotShow:
        """Audited, like any other click by someone who has no say."""
        return CannotShow(self._service.refuse_click(ticket, user, Refused(Cause.NOT_ALLOWED, reason)).reason)
