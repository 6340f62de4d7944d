"""Opening and replacing modals, so that none is left saying "Loading…"."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.store.database import DatabaseUnavailable
from sayso_bot.bot import Bot
from sayso_bot.queues.retries import describe_failure, retry_delay
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json, SlackRefused, SlackUnavailable
from sayso_bot.slack.directory import LOOKUP_FAILED

Build = Callable[[], Awaitable[Block]]

_TRIES = 3
_LONGEST_WAIT = 10

log = structlog.get_logger()


class CannotShow(Exception):
    """Why a window or a result cannot be shown, in words for the person who asked."""


def modal(
    title: str, content: list[Block], *, callback_id: str = "", metadata: str = "", submit: str | None = None
) -> Block:
    view = {"type": "modal", "title": blocks.plain(title, 24), "blocks": content}
    view["close"] = blocks.plain("Cancel" if any(block["type"] == "input" for block in content) else "Close")
    if callback_id:
        view |= {"callback_id": callback_id, "private_metadata": metadata}
    return view | ({"submit": blocks.plain(submit, 24)} if submit else {})


def notice(title: str, words: str) -> Block:
    return modal(title, blocks.said(words).blocks)


def clicked_in(click: Json) -> Json | None:
    """The modal in which a button was clicked. The Home tab is a view too."""
    view: Json = click.get("view") or {}
    return view if view.get("type") == "modal" else None


async def require_lookup(bot: Bot, user: str, ticket: str | None = None) -> None:
    """Raises CannotShow unless Slack has just said who the person is. `ticket` is of the card to be shown."""
    groups = await bot.run(bot.service.people.groups_to_read_card, ticket) if ticket else None
    if not await bot.directory.refresh(user, groups=groups):
        raise CannotShow(LOOKUP_FAILED)


async def built(title: str, build: Build) -> Block:
    """The modal that `build` makes or, if that fails, one that says why."""
    try:
        return await build()
    except CannotShow as why:
        return notice(title, str(why))
    except Exception as error:
        log.warning("modal_not_built", error=repr(error), exc_info=not isinstance(error, DatabaseUnavailable))
        return notice(title, describe_failure(error))


async def open_for(bot: Bot, click: Json, where: ReplyAddress, title: str, build: Build) -> None:
    """Open "Loading…" at once, since a click's trigger id lasts three seconds, and then fill it in."""
    method = "views.push" if clicked_in(click) else "views.open"
    loading = modal(title, [blocks.context("Loading…")])
    try:
        opened = await bot.slack.call(method, trigger_id=click["trigger_id"], view=loading)
    except (SlackRefused, SlackUnavailable) as error:
        await bot.tell(where, f"Slack did not open the window ({error.code}). Click the button again.")
    else:
        await show(bot, opened["view"]["id"], await built(title, build))


async def show(bot: Bot, view_id: str, view: Block) -> bool:
    """Replace an open modal. False if it has been closed, or Slack will not show this."""
    for attempt in range(_TRIES):
        try:
            await bot.slack.call("views.update", view_id=view_id, view=view)
        except SlackUnavailable as error:
            log.info("modal_delayed", error=error.code)
            if error.retry_after > _LONGEST_WAIT:
                break
            await asyncio.sleep(retry_delay(error, attempt))
        except SlackRefused as refusal:
            log.info("modal_not_updated", error=refusal.code)
            if refusal.code != "not_found":
                apology = notice(view["title"]["text"], describe_failure(refusal))
                with suppress(SlackRefused, SlackUnavailable):
                    await bot.slack.call("views.update", view_id=view_id, view=apology)
            break
        else:
            return True
    return False
