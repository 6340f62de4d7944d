"""Checking that a person may open a card's windows. A refusal is audited, like any refused click."""

from collections.abc import Callable

from sayso.base.refusals import Cause, Refused
from sayso.rich_text.blocks import Block
from sayso.service import Service
from sayso.service.card_views import CardView
from sayso.service.cards import UNKNOWN_CARD, Access
from sayso_bot import modals
from sayso_bot.bot import Bot
from sayso_bot.cards.bookmark import Bookmark, lane_of
from sayso_bot.modals import CannotShow
from sayso_bot.slack.api import Json

CHANGED = "This request has changed since you saw it. Close this, and look at its card again."
CLOSED = "This request is no longer waiting for a decision. Its card says why."

_CATCH_UP_SECONDS = 5


async def open_modal(bot: Bot, click: Json, title: str, build: Callable[[str, Bookmark], Block]) -> None:
    """`build` takes the person and their bookmark, and runs off the event loop."""
    user, bookmark = click["user"]["id"], Bookmark.of(click)

    async def look_up_and_build() -> Block:
        await modals.require_lookup(bot, user, bookmark.ticket)
        # The person's last ticks, or their refused decline, may still be waiting their turn.
        await bot.inbox.drained(lane_of(bookmark.ticket), at_most=_CATCH_UP_SECONDS)
        return await bot.run(build, user, bookmark)

    await modals.open_for(bot, click, bookmark.reply_address(click), title, look_up_and_build)


def admit(service: Service, user: str, view: CardView | None) -> tuple[CardView, Access]:
    """Raises CannotShow unless the person may read the card."""
    if not view:
        raise CannotShow(service.cards.refuse_click("", user, UNKNOWN_CARD).reason)
    access = service.cards.access_to(view, user)
    if view.waiting and not access.decide:  # A new policy may have made them an approver.
        view = service.cards.reassessed(view)
        access = service.cards.access_to(view, user)
    if not access.read:
        who = "its approvers, its requester, admins and auditors"
        raise refusal(service, view, user, f"Only {who} can open this request.")
    return service.cards.unmasked(view) if access.edit else view, access


def refusal(service: Service, view: CardView, user: str, reason: str) -> CannotShow:
    return CannotShow(
        service.cards.refuse_click(view.ticket, user, Refused(Cause.NOT_ALLOWED, reason)).reason
    )
