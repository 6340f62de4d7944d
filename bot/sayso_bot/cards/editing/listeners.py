"""Opening the Edit form, and saving it."""

import json
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView, Item, Status
from sayso_bot import modals
from sayso_bot.bot import Bot
from sayso_bot.cards import controls
from sayso_bot.cards.admission import CHANGED, CLOSED, admit, open_modal, refusal
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.editing.form import EditForm, typed_in
from sayso_bot.cards.layout.messages import editable
from sayso_bot.cards.review.listeners import Reviewing
from sayso_bot.modals import CannotShow
from sayso_bot.render import inputs
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import NOT_LOOKED_UP

_LOOKUP_SECONDS = 2
"""A form's errors travel in the acknowledgement, which Slack waits three seconds for."""
_PREPARING = "Nothing was saved yet, because someone's edit is being checked. Press Save again in a moment."
_OUTDATED = (
    "Nothing was saved, because the call or its tool has changed. Copy what you need, and open it again."
)


class _Overtaken(Exception):
    """Someone else has edited the call, and this form takes the place of the one that was submitted."""

    def __init__(self, form: Block) -> None:
        self.form = form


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
            lookup = bot.directory.refresh_for_card(user, bookmark.ticket)
            known = await bot.directory.briefly(lookup, _LOOKUP_SECONDS)
            errors = await bot.run(self._save, user, bookmark, modal, known)
        except _Overtaken as overtaken:
            await ack(response_action="update", view=overtaken.form)
            return
        except CannotShow as why:
            await ack(response_action="update", view=modals.notice("Edit", str(why)))
            return
        await (ack(response_action="errors", errors=errors) if errors else ack())
        if not errors and (beneath := modal.get("previous_view_id")):
            await self._reviewing.show_after_edit(beneath, user, bookmark)

    # The rest blocks, and runs off the event loop.

    def _form(self, proposal_id: str, user: str, bookmark: Bookmark) -> Block:
        view = self._admit(user, proposal_id)
        if not (item := next((each for each in view.items if each.proposal.id == proposal_id), None)):
            raise CannotShow(CHANGED)
        if not editable(item):
            raise CannotShow(_why_not(item))
        return EditForm(view, item).modal(self._reviewing.bookmark_for_edit(bookmark, view, item))

    def _save(self, user: str, bookmark: Bookmark, modal: Json, known: bool) -> dict[str, str]:
        """Returns the form's errors, which leave it open with all that was typed."""
        view = self._admit(user, bookmark.proposal)
        if not (item := next((i for i in view.items if i.proposal.lineage == bookmark.lineage), None)):
            raise CannotShow(CHANGED)
        form, cards = EditForm(view, item), self._service.cards
        if not editable(item):
            return form.errors(
                modal, {None: _PREPARING if item.status == Status.PREPARING else _why_not(item)}
            )
        if not known:
            return form.errors(modal, {None: cards.refuse_click(bookmark.ticket, user, NOT_LOOKED_UP).reason})
        if form.digest != bookmark.form or not form.can_carry(modal):
            return form.errors(modal, {None: _OUTDATED})
        if item.proposal.id != bookmark.proposal:
            raise _Overtaken(form.modal(bookmark, typed_in(modal)))
        arguments, problems = form.read(modal)
        text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        if not problems and (refused := cards.edit(item.proposal.id, user, text)):
            problems = {refused.field: refused.reason}
        return form.errors(modal, problems)

    def _admit(self, user: str, proposal_id: str) -> CardView:
        view, access = admit(self._service, user, self._service.cards.of_proposal(proposal_id))
        if not access.edit:
            raise refusal(
                self._service, view, user, "Only its approvers and its requester can edit this request."
            )
        return view


def _why_not(item: Item) -> str:
    return "This call cannot be edited." if item.status == Status.WAITING else CLOSED
