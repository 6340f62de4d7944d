"""Sending the core's alerts to each admin, by DM."""

import asyncio

import structlog

from sayso.rich_text.blocks import Rendered, said
from sayso.service.undos import TimedUndoView
from sayso.store.tables import Alert
from sayso_bot.bot import Bot
from sayso_bot.queues.retries import logging_failures
from sayso_bot.slack.api import INERT, SlackRefused
from sayso_bot.undo import views as undo_views

POLL_SECONDS = 5

log = structlog.get_logger()


async def serve(bot: Bot) -> None:
    while True:
        with logging_failures("alerts"):
            for alert in await bot.run(bot.service.on_call.claim_alerts):
                await _send(bot, alert)
        await asyncio.sleep(POLL_SECONDS)


def render(alert: Alert, undo: TimedUndoView | None = None, link: str | None = None) -> Rendered:
    """`undo` is the timed undo that it is about, and `link` leads to that one's run."""
    words = said(alert.text)
    return Rendered(
        words.text, [*words.blocks, *(undo_views.alert_blocks(alert, undo, link) if undo else [])]
    )


async def _send(bot: Bot, alert: Alert) -> None:
    """If Slack fails half-way, the alert is sent again, and some admins get it twice."""
    on_call, message = bot.service.on_call, render(alert)
    if alert.timed_undo:  # Its arguments are not in the alert, which retention never erases.
        view = await bot.run(bot.service.undos.view, alert.timed_undo)
        message = render(alert, view, await bot.run_link(view.undo.run_id))
    for admin in await bot.run(on_call.admins):
        try:
            dm = await bot.slack.open_dm(admin)
            await bot.slack.call(
                "chat.postMessage", channel=dm, text=message.text, blocks=message.blocks, **INERT
            )
        except SlackRefused as refusal:
            log.warning("admin_unreachable", user=admin, error=refusal.code)
    await bot.run(on_call.mark_alert_sent, alert.id)
