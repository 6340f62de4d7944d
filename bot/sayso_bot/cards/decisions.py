"""Approving and declining. A click is on disk before Slack hears that it arrived."""

from dataclasses import asdict, dataclass

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.service import Decision
from sayso_bot.bot import Bot
from sayso_bot.cards import controls, review
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.reason_form import reason_in
from sayso_bot.render.blocks import Block
from sayso_bot.slack import modals
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_bot.slack.replies import ReplyAddress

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


class Decisions:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot

    def register(self, app: AsyncApp) -> None:
        app.action(controls.APPROVE)(self.on_button)
        app.action(controls.DECLINE)(self.on_button)
        app.view(controls.REASON_MODAL)(self.on_reason)
        self._bot.inbox.handle(_KIND, self._handle, again=self._handle_again, give_up=self._bot.apologise)

    async def on_button(self, ack: AsyncAck, body: Json) -> None:
        bookmark, modal = Bookmark.of(body), modals.clicked_in(body)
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
        bookmark = Bookmark.of(body)
        click = Click(
            body["user"]["id"],
            bookmark.ticket,
            approve=False,
            reason=reason_in(body["view"]),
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
            refusal = await bot.run(bot.service.refuse_click, click.ticket, click.user, LOOKUP_FAILED)
        await self._answer(click, refusal)

    async def _handle_again(self, stored: Json) -> None:
        """A click that was counted just before a crash is no second click."""
        if await self._bot.run(self._was_counted, click := Click(**stored)):
            await self._answer(click, None)
        else:
            await self._handle(stored)

    async def _answer(self, click: Click, refusal: str | None) -> None:
        shown = click.modal and await modals.show(self._bot, click.modal, _receipt(click, refusal))
        if refusal and not shown:
            await self._bot.tell(ReplyAddress.stored_in(asdict(click)), refusal)

    def _was_counted(self, click: Click) -> bool:
        if not (view := self._bot.service.card_of_ticket(click.ticket)):
            return False
        unticked = review.unticked_proposals(view, click.unticked)
        agreeing = [
            (vote.decision == Decision.APPROVE) == (click.approve and item.proposal.id not in unticked)
            for item in view.items
            for vote in [vote for vote in item.votes if vote.voter == click.user][-1:]
            if vote.decision != Decision.EDIT
        ]
        return view.ticket == click.ticket and bool(agreeing) and all(agreeing)

    def _decide(self, click: Click) -> str | None:
        service = self._bot.service
        unticked: list[str] = []
        if click.unticked and (view := service.card_of_ticket(click.ticket)):
            unticked = review.unticked_proposals(view, click.unticked)
        return service.decide(
            click.ticket, click.user, approve=click.approve, reason=click.reason, unticked=unticked
        )


def _receipt(click: Click, refusal: str | None) -> Block:
    """What takes Review's place."""
    if refusal:
        bookmark = Bookmark(
            click.ticket, unticked=click.unticked, channel=click.channel, thread_ts=click.thread_ts
        )
        return review.start_again(refusal, bookmark)
    if not click.approve:
        return modals.notice("Review", "🚫 You declined this request.")
    if click.unticked:
        return modals.notice("Review", "👍 You approved the ticked calls, and declined the others.")
    return modals.notice("Review", "👍 Your approval is recorded.")
