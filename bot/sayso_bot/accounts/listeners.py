"""Connecting and disconnecting. Slack says who typed or clicked, and only that decides whose account it is.

The methods of `service.accounts` wait for other servers, so they are kept off the core's few threads.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.rich_text.blocks import Block
from sayso.service.accounts import AccountProblem
from sayso_bot import modals
from sayso_bot.accounts import views
from sayso_bot.bot import Bot
from sayso_bot.render import inputs
from sayso_bot.replies import Reply, ReplyAddress
from sayso_bot.slack.api import Json


def register(app: AsyncApp, bot: Bot) -> None:
    bot.answer_rows("disconnect", _disconnect, patient=True)

    @app.action(views.CONNECT)
    async def connect(ack: AsyncAck, body: Json, action: Json) -> None:
        await ack()
        where = ReplyAddress.of(body)
        window = partial(_window, bot, where.user, action["value"])
        await modals.open_for(bot, body, where, views.TITLE, window)

    @app.view(views.FORM)
    async def finish(ack: AsyncAck, body: Json, view: Json) -> None:
        """The address is a secret, so it does not go through the inbox."""
        await ack(response_action="update", view=modals.notice(views.TITLE, "Connecting…"))
        address = inputs.text_in(view, views.ADDRESS)
        outcome = partial(_finish, bot, body["user"]["id"], view["private_metadata"], address)
        await modals.show(bot, view["id"], await modals.built(views.TITLE, outcome))

    @app.action(views.DISCONNECT)
    async def disconnect(ack: AsyncAck, body: Json, action: Json) -> None:
        await bot.store_click("disconnect", body, service=action["value"])
        await ack()


async def own_accounts(bot: Bot, user: str) -> Sequence[Reply]:
    try:
        return views.account_lists(await asyncio.to_thread(bot.service.accounts.of, user))
    except AccountProblem as problem:
        return [str(problem)]


async def _window(bot: Bot, user: str, service: str, problem: str = "") -> Block:
    await modals.require_lookup(bot, user)
    try:
        link = await asyncio.to_thread(bot.service.accounts.start, user, service)
    except AccountProblem as why:
        raise modals.CannotShow(problem or str(why)) from None
    return views.sign_in_window(service, bot.service.accounts.name_of(service), link, problem)


async def _finish(bot: Bot, user: str, service: str, address: str) -> Block:
    try:
        await asyncio.to_thread(bot.service.accounts.finish, user, service, address)
    except AccountProblem as problem:
        return await _window(bot, user, service, str(problem))
    return views.connected(bot.service.accounts.name_of(service))


async def _disconnect(bot: Bot, click: Json) -> list[str]:
    accounts, service = bot.service.accounts, click["service"]
    try:
        revoked = await asyncio.to_thread(accounts.disconnect, click["user"], service)
    except AccountProblem as problem:
        return [f"Your account was not disconnected. {problem}"]
    return [views.disconnected(accounts.name_of(service), revoked=revoked)]
