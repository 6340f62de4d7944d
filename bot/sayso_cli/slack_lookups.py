"""Looking up a person or user groups in Slack for a command, which cannot count on a running bot."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sayso.service import Service
from sayso_bot.slack.api import SlackRefused, SlackUnavailable, connected
from sayso_bot.slack.directory import Directory
from sayso_bot.slack.lookups import persistently
from sayso_bot.thread_pool import ThreadPool

NOT_FOUND = "could not be looked up in Slack. Check the id, and run `sayso doctor`."


def look_up(service: Service, user: str) -> bool:
    """Store what Slack says of the person. Raises ConfigError if the bot's token is missing or rejected."""

    async def refresh() -> bool:
        async with _directory(service) as directory:
            return await directory.refresh(user)

    return asyncio.run(refresh())


def look_up_groups(service: Service, groups: set[str]) -> bool:
    """Store the members of these user groups. False if Slack did not give them."""

    async def refresh() -> None:
        async with _directory(service) as directory:
            await persistently(partial(directory.read_groups, groups))

    try:
        asyncio.run(refresh())
    except (SlackRefused, SlackUnavailable):
        return False
    return True


@asynccontextmanager
async def _directory(service: Service) -> AsyncIterator[Directory]:
    async with connected(service.settings) as slack:
        with ThreadPool(1) as threads:
            yield Directory(service, slack, threads)
