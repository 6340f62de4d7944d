"""Opening the Edit form, and saving it."""

import json
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView, Item
from sayso_bot import modals
from sayso_bot.bot import Bot
from sayso_bot.cards import controls
from sayso_bot.cards.admission import CHANGED, CLOSED, admit, open_modal, refusal
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.editing.form import EditForm
from sayso_bot.cards.layout.messages import editable
from sayso_bot.cards.review.listeners import Reviewing
from sayso_bot.modals import CannotShow
from sayso_bot.render import inputs
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import NOT_LOOKED_UP

_LOOKUP_SECONDS = 2
"""A form's errors travel in the acknowledgement, which Slack waits three seconds for."""


class Editing:
    def __init__(self, bot: Bot, reviewing: Reviewing) -> None:
        self._bot = bot
        self._service = bot.service
        self._reviewing = reviewing

    def register(self, app: AsyncApp) -> None:
        app.action(controls.EDIT)(self.on_edit)
        app.view(controls.EDIT_MODAL)(self.on_save)

    async def on_edit(self, ack: AsyncAck, body: Json, action: Json) -> None:
        await ack()
        await open_modal(self._bot, body, "Edit", partial(self._form, inputs.value_of(action)))

    async def on_save(self, ack: AsyncAck, body: Json) -> None:
        bot, user, modal = self._bot, body["user"]["id"], body["view"]
        bookmark = Bookmark.of(body)
        try:
            known = await self._known_in_time(user, bookmark.ticket)
            errors = await bot.run(self._save, user, bookmark, modal, known)
        except CannotShow as why:
            await ack(response_action="update", view=modals.notice("Edit", str(why)))
            return
        await (ack(response_action="errors", errors=errors) if errors else ack())
        if not errors and (beneath := modal.get("previous_view_id")):
            await self._reviewing.show_after_edit(beneath, user, bookmark)

    async def _known_in_time(self, user: str, ticket: str) -> bool:
        directory = self._bot.directory
        groups = await self._bot.run(self._service.people.groups_for_card, ticket)
        return await directory.briefly(directory.refresh(user, groups=groups), _LOOKUP_SECONDS)

    # The rest blocks, and runs off the event loop.

    def _form(self, proposal_id: str, user: str, bookmark: Bookmark) -> Block:
        view, item = self._to_edit(user, proposal_id)
        return EditForm(view, item).modal(self._reviewing.bookmark_for_edit(bookmark, view, item))

    def _save(self, user: str, bookmark: Bookmark, modal: Json, known: bool) -> dict[str, str]:
        """Returns the form's errors."""
        view, item = self._to_edit(user, bookmark.proposal)
        form = EditForm(view, item)
        if form.digest != bookmark.form:
            raise CannotShow("The tool or the list has changed since you opened this, so nothing was saved.")
        if not known:
            return form.error(self._service.cards.refuse_click(bookmark.ticket, user, NOT_LOOKED_UP).reason)
        arguments, errors = form.read(modal["state"]["values"])
        if errors:
            return errors
        text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        refused = self._service.cards.edit(item.proposal.id, user, text)
        return form.error(refused.reason, refused.field) if refused else {}

    def _to_edit(self, user: str, proposal_id: str) -> tuple[CardView, Item]:
        view, access = admit(self._service, user, self._service.cards.of_proposal(proposal_id))
        if not access.edit:
            raise refusal(
                self._service, view, user, "Only its approvers and its requester can edit this request."
            )
        if not (item := next((each for each in view.items if each.proposal.id == proposal_id), None)):
            raise CannotShow(CHANGED)
        if not editable(item):
            raise CannotShow("This call cannot be edited." if item in view.waiting else CLOSED)
        return view, item
