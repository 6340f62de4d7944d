"""Approving and declining. A click is on disk before Slack hears that it arrived."""

from dataclasses import asdict, dataclass

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.approvals import voting
from sayso.approvals.views import view_card
from sayso_bot.cards import controls, modals, review
from sayso_bot.cards.modals import Bookmark
from sayso_bot.context import Bot
from sayso_bot.slack import Json

LOOKUP_FAILED = "You could not be looked up in Slack just now, so nothing was done. Try again in a moment."

_KIND = "decision"


@dataclass(frozen=True)
class Click:
    user: str
    ticket: str
    approve: bool
    reason: str = ""
    unticked: int = 0
    modal: str | None = None
    """The id of the Review modal, if the button was there."""
    channel: str | None = None
    thread_ts: str | None = None
    response_url: str | None = None


def open_modal_of(body: Json) -> Json | None:
    """The modal in which a button was clicked. The Home tab is a view too."""
    view: Json = body.get("view") or {}
    return view if view.get("type") == "modal" else None


def bookmark_of(body: Json) -> Bookmark:
    """Where a button was clicked, and on which version of the card."""
    if modal := open_modal_of(body):
        return review.read_bookmark(modal)
    container = body.get("container") or {}
    ticket = body["actions"][0].get("value", "")
    return Bookmark(ticket, channel=container.get("channel_id"), thread_ts=container.get("thread_ts"))


class Decisions:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot

    def register(self, app: AsyncApp) -> None:
        app.action(controls.APPROVE)(self.on_button)
        app.action(controls.DECLINE)(self.on_button)
        app.view(controls.REASON_MODAL)(self.on_reason)
        self._bot.inbox.handle(_KIND, self._handle)

    async def on_button(self, ack: AsyncAck, body: Json) -> None:
        bookmark, modal = bookmark_of(body), open_modal_of(body)
        click = Click(
            body["user"]["id"],
            bookmark.ticket,
            approve=body["actions"][0]["action_id"] == controls.APPROVE,
            unticked=bookmark.unticked,
            modal=modal["id"] if modal else None,
            channel=bookmark.channel,
            thread_ts=bookmark.thread_ts,
            response_url=body.get("response_url"),
        )
        await self._bot.inbox.put(_KIND, body["trigger_id"], asdict(click))
        await ack()

    async def on_reason(self, ack: AsyncAck, body: Json) -> None:
        bookmark = Bookmark.of(body["view"])
        click = Click(
            body["user"]["id"],
            bookmark.ticket,
            approve=False,
            reason=body["view"]["state"]["values"][modals.REASON]["text"]["value"] or "",
            channel=bookmark.channel,
            thread_ts=bookmark.thread_ts,
        )
        await self._bot.inbox.put(_KIND, body["trigger_id"], asdict(click))
        await ack(response_action="clear")

    async def _handle(self, stored: Json) -> None:
        bot, click = self._bot, Click(**stored)
        refusal: str | None
        if await bot.directory.refresh(click.user):
            refusal = await bot.run(self._decide, click)
        else:
            refusal = await bot.run(voting.refuse_click, bot.core.db, click.ticket, click.user, LOOKUP_FAILED)
        shown = click.modal and await modals.show(
            bot, click.modal, modals.notice("Review", refusal or _receipt(click))
        )
        if refusal and not shown:
            await bot.tell(
                click.user,
                refusal,
                channel=click.channel,
                thread_ts=click.thread_ts,
                response_url=click.response_url,
            )

    def _decide(self, click: Click) -> str | None:
        db, policy = self._bot.core.db, self._bot.core.policy
        unticked: list[str] = []
        if click.unticked and (card := voting.find_card(db, click.ticket)):
            unticked = review.unticked_proposals(view_card(db, policy, card.id), click.unticked)
        return voting.decide(
            db,
            policy,
            click.ticket,
            click.user,
            approve=click.approve,
            reason=click.reason,
            unticked=unticked,
        )


def _receipt(click: Click) -> str:
    if not click.approve:
        return "🚫 You declined this request."
    if click.unticked:
        return "👍 You approved the ticked calls, and declined the others."
    return "👍 Your approval is recorded."
