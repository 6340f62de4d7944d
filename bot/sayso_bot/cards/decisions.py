"""Approving and declining.

Each click is on disk before Slack hears that it arrived. A card's clicks share a lane of the inbox, so they
count in the order of their arrival, however long anyone's lookup takes.
"""

from dataclasses import asdict, dataclass
from typing import Literal

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.base.canonical import fingerprint
from sayso.base.refusals import Cause, Refused
from sayso.service import Click, Counted
from sayso_bot.bot import Bot
from sayso_bot.cards import controls, receipts
from sayso_bot.cards.bookmark import Bookmark, lane_of, numbers_in
from sayso_bot.cards.reason_form import NO_REASON, reason_in
from sayso_bot.cards.review import window as review
from sayso_bot.slack import modals
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import NOT_LOOKED_UP
from sayso_bot.slack.replies import ReplyAddress

_DECISION = "decision"
_CarryOn = Literal["once", "always"]
_CARRY_ON: dict[str, _CarryOn] = {controls.CARRY_ON: "once", controls.CARRY_ON_ALWAYS: "always"}
_APPROVING = (controls.APPROVE, *_CARRY_ON)


@dataclass(frozen=True)
class StoredClick:
    """The body of a row in the inbox."""

    user: str
    ticket: str
    approve: bool
    reason: str = ""
    unticked: int = 0
    """As in `Bookmark`."""
    modal: str | None = None
    """The id of the Review modal, if the button was there."""
    channel: str | None = None
    thread_ts: str | None = None
    response_url: str | None = None
    key: str = ""
    """Empty in a row that 1.0.0 stored."""
    carry_on: _CarryOn | None = None


class Decisions:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot

    def register(self, app: AsyncApp) -> None:
        for action_id in (*_APPROVING, controls.DECLINE, controls.STOP):
            app.action(action_id)(self.on_button)
        app.view(controls.REASON_MODAL)(self.on_reason)
        self._bot.inbox.handle(_DECISION, self._decide, give_up=self._bot.apologise)

    async def on_button(self, ack: AsyncAck, body: Json, action: Json) -> None:
        pressed = action["action_id"]
        await self._queue(body, approve=pressed in _APPROVING, carry_on=_CARRY_ON.get(pressed))
        await ack()

    async def on_reason(self, ack: AsyncAck, body: Json) -> None:
        if not (reason := reason_in(body["view"])):
            await ack(response_action="errors", errors=NO_REASON)
            return
        await self._queue(body, approve=False, reason=reason)
        await ack(response_action="clear")

    async def _queue(
        self, body: Json, *, approve: bool, reason: str = "", carry_on: _CarryOn | None = None
    ) -> None:
        bookmark, modal = Bookmark.of(body), modals.clicked_in(body)
        click = StoredClick(
            ticket=bookmark.ticket,
            approve=approve,
            reason=reason,
            unticked=bookmark.unticked,
            modal=modal["id"] if modal and modal["callback_id"] == controls.REVIEW_MODAL else None,
            key=body["trigger_id"],
            carry_on=carry_on,
            **asdict(bookmark.reply_address(body)),
        )
        await self._bot.inbox.put(_DECISION, click.key, asdict(click), lane=lane_of(click.ticket))

    async def _decide(self, row: Json) -> None:
        bot, stored = self._bot, StoredClick(**row)
        unticked, key = numbers_in(stored.unticked), stored.key or fingerprint(row)
        click = Click(
            stored.ticket, stored.user, stored.approve, stored.reason, unticked, key, stored.carry_on
        )
        result: Counted | Refused
        # A click that was counted just before a crash must not be refused now. `decide` only recalls it.
        if await bot.directory.refresh(click.user) or await bot.run(self._was_counted, click):
            result = await bot.run(bot.service.decide, click)
        else:
            result = await bot.run(
                bot.service.refuse_click, click.ticket, click.user, NOT_LOOKED_UP, click.reason
            )
        if isinstance(result, Counted):
            listed = bool(stored.modal) and await bot.run(self._is_a_list, click.ticket)
            window = modals.notice("Review", receipts.counted(result, approve=click.approve, listed=listed))
            # The card shows what its own button did, unless that is other than the button said.
            private = receipts.surprise(result, approve=click.approve)
        else:
            private = receipts.refused(result, reason_kept=bool(click.reason) and _may_try_again(result))
            bookmark = Bookmark(
                stored.ticket, unticked=stored.unticked, channel=stored.channel, thread_ts=stored.thread_ts
            )
            window = review.start_again(private, bookmark)
        shown = stored.modal and await modals.show(bot, stored.modal, window)
        if private and not shown:
            await bot.tell(ReplyAddress.stored_in(row), private)

    def _was_counted(self, click: Click) -> bool:
        view = self._bot.service.card_of_ticket(click.ticket)
        return bool(view and any(vote.click == click.key for item in view.items for vote in item.votes))

    def _is_a_list(self, ticket: str) -> bool:
        view = self._bot.service.card_of_ticket(ticket)
        return bool(view and len(view.items) > 1)


def _may_try_again(refused: Refused) -> bool:
    return refused.code in (Cause.STALE, Cause.UNAVAILABLE)
