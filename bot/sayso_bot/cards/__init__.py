"""Approval cards: how they look, and what their buttons and modals do."""

from slack_bolt.async_app import AsyncApp

from sayso_bot.bot import Bot
from sayso_bot.cards.clicks import Clicks
from sayso_bot.cards.editing.listeners import Editing
from sayso_bot.cards.layout.hold_message import is_open, render_hold
from sayso_bot.cards.layout.messages import render_card, render_failed_edit, render_reminder, summary_blocks
from sayso_bot.cards.layout.wording import Links
from sayso_bot.cards.review.listeners import Reviewing

__all__ = [
    "Links",
    "is_open",
    "register",
    "render_card",
    "render_failed_edit",
    "render_hold",
    "render_reminder",
    "summary_blocks",
]


def register(app: AsyncApp, bot: Bot) -> None:
    Clicks(bot).register(app)
    reviewing = Reviewing(bot)
    reviewing.register(app)
    Editing(bot, reviewing).register(app)
