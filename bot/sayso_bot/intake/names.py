"""Adding people's names to a message's mentions, which Slack gives as ids alone."""

import asyncio
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sayso.config.values import USER_ID
from sayso_bot.bot import Bot
from sayso_bot.slack.markup import mentioned

MOST_LOOKUPS = 25
"""Of people who are new to Sayso, for one message or thread."""
_INERT = str.maketrans("@()`\n", " []' ")
"""Keeps a name apart from the task's own words, so that an address in a name is not trusted as typed."""


def people_in(node: Any) -> Iterator[str]:
    """The authors of these messages, and those whom they mention."""
    if isinstance(node, str):
        yield from mentioned(node)
    elif isinstance(node, list):
        for child in node:
            yield from people_in(child)
    elif isinstance(node, dict):
        for key, child in node.items():
            if key in ("user", "user_id", "author_id") and USER_ID.fullmatch(str(child)):
                yield child
            elif key != "files":
                yield from people_in(child)


async def look_up(bot: Bot, people: Iterable[str]) -> dict[str, str]:
    """People's names, by their ids. Someone who cannot be looked up is named by their id."""
    me = bot.slack.identity.user_id
    if not (others := [id for id in dict.fromkeys(people) if id != me]):
        return {me: "Sayso"}
    names = await bot.run(bot.service.people.names_of, others)
    if unknown := [id for id in others if names[id] == id][:MOST_LOOKUPS]:
        await asyncio.gather(*(bot.directory.refresh(id, patient=True) for id in unknown))
        names = await bot.run(bot.service.people.names_of, others)
    return names | {me: "Sayso"}


def spelt_out(text: str, names: Mapping[str, str]) -> str:
    """Each "@U0BOB" becomes "@Bob (U0BOB)": people read the name, and tools need the id."""
    spelt = {id: f"@{name.translate(_INERT)} ({id})" for id, name in names.items() if name != id}
    # Straight after a letter, a mention would read as an email address.
    text = re.sub(r"(?<=\w)@(\w+)", lambda found: " " * (found[1] in spelt) + found[0], text)
    return re.sub(r"@(\w+)", lambda found: spelt.get(found[1], found[0]), text)
