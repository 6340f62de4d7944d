"""Approving, declining and asking for changes, and telling the person what their click counted for.

Each click is on disk before Slack hears that it arrived. A card's clicks share a lane of the inbox, so they
count in the order of their arrival. Only a known approver's no passes a click whose lookup is slow.
"""

import asyncio
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Literal

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.base.refusals import Cause, Refused
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView, Status
from sayso.service.cards import MAX_REASON, Click, Counted
from sayso.store.states import RunKind
from sayso_bot import modals
from sayso_bot.bot import Bot
from sayso_bot.cards import controls, receipts
from sayso_bot.cards.admission import CLOSED, admit, open_modal, refusal
from sayso_bot.cards.bookmark import Bookmark, lane_of, numbers_in
from sayso_bot.cards.layout import wording
from sayso_bot.cards.review.window import start_again
from sayso_bot.modals import CannotShow
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import BRIEF_WAIT, NOT_LOOKED_UP

_DECISION = "decision"
_CarryOn = Literal["once", "always"]
_CARRY_ON: dict[str, _CarryOn] = {controls.CARRY_ON: "once", controls.CARRY_ON_ALWAYS: "always"}
_APPROVING = (controls.APPROVE, *_CARRY_ON)
_REASON = "reason"
_INSTEAD = "instead"
_NO_REASON = "Write a few words. To decline without any, cancel this and press Decline."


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
    """These two are as in `Bookmark`."""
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
        if not (reason := _reason_in(body["view"])):
            await ack(response_action="errors", errors={_REASON: _NO_REASON})
            return
        await self._queue(body, approve=False, reason=reason, changes=_asks_for_changes(body))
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
        """An approval waits for Slack. A known approver's no does not, since it may be stopping calls."""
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
                await self._count_noes_behind(click, passed)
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

    async def _count_noes_behind(self, slow: Click, passed: set[str | None]) -> None:
        """Adds their keys to `passed`. When the turn of such a click comes, `decide` only recalls it."""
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


def reason_modal(view: CardView, bookmark: Bookmark, kept: str = "", *, may_decline: bool = True) -> Block:
    """The one window for a no with words. `kept` is those of a refused no, offered for a second try."""
    count = len(view.declinable)
    element = {"type": "plain_text_input", "action_id": "text", "multiline": True, "max_length": MAX_REASON}
    content = [
        blocks.rich(blocks.line(blocks.text(wording.subject(view), bold=True)), wording.request(view)),
        {
            "type": "input",
            "block_id": _REASON,
            "label": blocks.plain("What should change?" if bookmark.changes else "Reason"),
            "element": element | {"focus_on_load": True} | ({"initial_value": kept} if kept else {}),
            "hint": blocks.plain("The agent reads this. It also goes on the card and in the audit log.", 150),
        },
    ]
    if kept:
        content.append(blocks.context("These are the words from your last try, which did not count."))
    if bookmark.changes:
        content.append(
            blocks.context("Nothing more on this card runs. The agent's new list gets a new card.")
        )
        content += [_decline_instead()] if may_decline else []
        return bookmark.modal("Ask for changes", content, controls.REASON_MODAL, "Send")
    submit = f"Decline all {count}" if count > 1 else "Decline"
    return bookmark.modal("Decline", content, controls.REASON_MODAL, submit)


def _decline_instead() -> Block:
    option = {"text": blocks.plain("Decline for this reason, and do not ask again"), "value": _INSTEAD}
    return {
        "type": "input",
        "block_id": _INSTEAD,
        "optional": True,
        "label": blocks.plain("Or decline"),
        "element": {"type": "checkboxes", "action_id": _INSTEAD, "options": [option]},
    }


def _asks_for_changes(body: Json) -> bool:
    box = body["view"]["state"]["values"].get(_INSTEAD, {}).get(_INSTEAD, {})
    return Bookmark.of(body).changes and not box.get("selected_options")


def _reason_in(submitted: Json) -> str:
    """Slack may report an untouched input as empty, so an empty one means the reason that was offered."""
    offered = next(block["element"] for block in submitted["blocks"] if block.get("block_id") == _REASON)
    entered = submitted["state"]["values"].get(_REASON, {}).get("text", {}).get("value")
    return str(entered or offered.get("initial_value", "")).strip()
