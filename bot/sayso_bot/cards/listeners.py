"""Registering the cards' listeners, and turning away a window that was open during an upgrade."""

import re

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso_bot import modals
from sayso_bot.bot import Bot
from sayso_bot.cards.bookmark import is_from_another_release
from sayso_bot.cards.clicks import Clicks
from sayso_bot.cards.editing.listeners import Editing
from sayso_bot.cards.review.listeners import Reviewing
from sayso_bot.slack.api import Json

_UPGRADED = "Sayso was upgraded while this window was open, so nothing was done. Close it, and open it again."


def register(app: AsyncApp, bot: Bot) -> None:
    _turn_away_old_windows(app, bot)  # First, since Bolt runs only the first listener that matches.
    Clicks(bot).register(app)
    reviewing = Reviewing(bot)
    reviewing.register(app)
    Editing(bot, reviewing).register(app)


def _turn_away_old_windows(app: AsyncApp, bot: Bot) -> None:
    any_id, notice = re.compile(""), modals.notice("Sayso", _UPGRADED)

    @app.action(any_id, matchers=[is_from_another_release])
    async def on_click(ack: AsyncAck, body: Json) -> None:
        await ack()
        await modals.show(bot, body["view"]["id"], notice)

    @app.view(any_id, matchers=[is_from_another_release])
    async def on_submit(ack: AsyncAck) -> None:
        await ack(response_action="update", view=notice)
