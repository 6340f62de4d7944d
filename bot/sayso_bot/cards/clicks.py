"""Approving, declining and asking for changes, and telling the person what their click counted for.

Each click is on disk before Slack hears that it arrived. A card's clicks share a lane of the inbox, so they
count in the order of their arrival. The exception: while a click waits for a slow lookup in Slack, a known
approver's decline is counted ahead of it.
"""

import asyncio
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Literal

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.base.refusals import Cause, Refused
from sayso.rich_text.blocks import Block
from sayso.service.card_views import Status
from sayso.service.cards import Click, Counted
from sayso.store.states import RunKind
from sayso_bot import modals
from sayso_bot.bot import Bot
from sayso_bot.cards import controls, receipts
from sayso_bot.cards.admission import CLOSED, admit, open_modal, refusal
from sayso_bot.cards.bookmark import Bookmark, lane_of, numbers_in
from sayso_bot.cards.reason import NO_REASON, asks_for_changes, reason_in, reason_modal
from sayso_bot.cards.review.window import start_again
from sayso_bot.modals import CannotShow
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import BRIEF_WAIT, NOT_LOOKED_UP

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
    key: str
    reason: str = ""
    unticked: int = 0
    left_out: int = 0
    """These two have one bit for each call, as in `Bookmark`."""
    modal: str | None = None
    """The id of the Review modal, if the button was there."""
    channel: str | None = None
    thread_ts: str | None = None
    response_url: str | None = None
    carry_on: _CarryOn | None = None
    changes: bool = False

    def as_click(self) -> Click:
        unticked = numbers_in(self.unticked | self.left_out)
        return Click(
            self.ticket, self.user, self.approve, self.reason, unticked, self.key, self.carry_on, self.changes
        )


class Clicks:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot

    def register(self, app: AsyncApp) -> None:
        for action_id in (*_APPROVING, controls.DECLINE, controls.STOP):
            app.action(action_id)(self.on_button)
        for action_id in (controls.REQUEST_CHANGES, controls.DECLINE_WITH_REASON):
            app.action(action_id)(self.on_open_reason)
        app.view(controls.REASON_MODAL)(self.on_reason)
        self._bot.inbox.handle(_DECISION, self._decide, give_up=self._bot.apologise)

    async def on_button(self, ack: AsyncAck, body: Json, action: Json) -> None:
        pressed = action["action_id"]
        await self._queue(body, approve=pressed in _APPROVING, carry_on=_CARRY_ON.get(pressed))
        await ack()

    async def on_open_reason(self, ack: AsyncAck, body: Json, action: Json) -> None:
        await ack()
        changes = action["action_id"] == controls.REQUEST_CHANGES
        title = "Ask for changes" if changes else "Decline"
        await open_modal(self._bot, body, title, partial(self._reason_form, changes=changes))

    async def on_reason(self, ack: AsyncAck, body: Json) -> None:
        if not (reason := reason_in(body["view"])):
            await ack(response_action="errors", errors=NO_REASON)
            return
        await self._queue(body, approve=False, reason=reason, changes=asks_for_changes(body))
        await ack(response_action="clear")

    async def _queue(
        self,
        body: Json,
        *,
        approve: bool,
        reason: str = "",
        carry_on: _CarryOn | None = None,
        changes: bool = False,
    ) -> None:
        bookmark, modal = Bookmark.of(body), modals.clicked_in(body)
        click = StoredClick(
            ticket=bookmark.ticket,
            approve=approve,
            reason=reason,
            unticked=bookmark.unticked,
            left_out=bookmark.left_out,
            modal=modal["id"] if modal and modal["callback_id"] == controls.REVIEW_MODAL else None,
            key=body["trigger_id"],
            carry_on=carry_on,
            changes=changes,
            **asdict(bookmark.reply_address(body)),
        )
        await self._bot.inbox.put(_DECISION, click.key, asdict(click), lane=lane_of(click.ticket))

    async def _decide(self, row: Json) -> None:
        bot, stored = self._bot, StoredClick(**row)
        click = stored.as_click()
        result: Counted | Refused
        looked_up = await self._look_up(click)
        # If Slack cannot say who the person is, a no goes by what it last said. A click that was counted
        # just before a crash must not be refused now either: `decide` only recalls it.
        if looked_up or not click.approve or await bot.run(self._was_counted, click):
            result = await bot.run(bot.service.cards.decide, click)
        else:
            result = await bot.run(bot.service.cards.refuse_click, click.ticket, click.user, NOT_LOOKED_UP)
        if isinstance(result, Counted):
            # The card shows the result, so a private reply is needed only if the result is unexpected.
            if not ((is_unexpected := receipts.is_unexpected(click, result)) or stored.modal):
                return
            view = await bot.run(bot.service.cards.of_ticket, click.ticket)
            assert view  # The click was counted on it.
            receipt = receipts.of_click(click, result, view)
            private = receipt if is_unexpected else ""
            window = modals.notice("Review", receipt)
            go_on = any(each.code == Cause.STALE for each in result.missed.values())
        else:
            private, go_on = receipts.of_refusal(click, result), True
        if go_on:
            bookmark = Bookmark(
                stored.ticket, unticked=stored.unticked, channel=stored.channel, thread_ts=stored.thread_ts
            )
            window = start_again(private, bookmark)
        shown = stored.modal and await modals.show(bot, stored.modal, window)
        if private and not shown:
            await bot.tell(ReplyAddress.stored_in(row), private)

    async def _look_up(self, click: Click) -> bool:
        """Whether Slack said who clicked. A known approver's decline does not wait, as it stops calls."""
        bot, directory = self._bot, self._bot.directory
        groups = await bot.run(bot.service.people.groups_for_card, click.ticket)
        if not click.approve:
            if await directory.briefly(directory.refresh(click.user, groups=groups)):
                return True
            if await bot.run(self._may_decide, click):
                return False
        waiting = asyncio.create_task(self._wait_for_lookup(click, groups))
        passed = {click.key}
        try:
            while not (await asyncio.wait([waiting], timeout=BRIEF_WAIT))[0]:
                await self._count_declines_behind(click, passed)
            return waiting.result()
        finally:
            waiting.cancel()

    async def _wait_for_lookup(self, click: Click, groups: Collection[str]) -> bool:
        """Only a known approver is tried again, since the card's other clicks wait meanwhile."""
        directory = self._bot.directory
        return await directory.refresh(click.user, groups=groups) or (
            await self._bot.run(self._may_decide, click)
            and await directory.refresh_with_retries(click.user, patient=False, groups=groups)
        )

    async def _count_declines_behind(self, slow: Click, passed: set[str | None]) -> None:
        """Count approvers' declines that queue behind a slow click, and add their keys to `passed`."""
        bot = self._bot
        for row in await bot.inbox.unhandled(_DECISION, lane=lane_of(slow.ticket)):
            click = StoredClick(**row).as_click()
            if not click.approve and click.key not in passed and await bot.run(self._may_decide, click):
                passed.add(click.key)
                await bot.run(bot.service.cards.decide, click)

    def _may_decide(self, click: Click) -> bool:
        cards = self._bot.service.cards
        return bool((view := cards.of_ticket(click.ticket)) and cards.access_to(view, click.user).decide)

    def _reason_form(self, user: str, bookmark: Bookmark, *, changes: bool) -> Block:
        service = self._bot.service
        view, access = admit(service, user, service.cards.of_ticket(bookmark.ticket))
        changes = changes and view.run.kind == RunKind.AGENT
        if not (access.decide or (changes and user == view.run.requester)):
            raise refusal(service, view, user, "Only its approvers can decline this request.")
        if not view.declinable and all(item.status != Status.MOVED for item in view.items):
            raise CannotShow(CLOSED)
        kept = service.cards.kept_reason(view, user)
        return reason_modal(view, replace(bookmark, changes=changes), kept, may_decline=access.decide)

    def _was_counted(self, click: Click) -> bool:
        view = self._bot.service.cards.of_ticket(click.ticket)
        return bool(view and any(vote.click == click.key for item in view.items for vote in item.votes))
