"""Reading a message again, since its first event may lack its files and its links' previews."""

import asyncio
import time
from dataclasses import replace

from sayso_bot.bot import Bot
from sayso_bot.intake.events import Request
from sayso_bot.intake.message_text import beyond_words, preview_label, previewed_links
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json
from sayso_bot.slack.markup import web_links

PREVIEW_WAIT = 2.5
"""Seconds after a message with a link. Slack never says that a link will get no preview."""
TOO_LATE = (
    "A link's preview came after Sayso had read your message, so the model has only the link. "
    "To hand over the preview, mention Sayso in the thread."
)


async def completed(bot: Bot, request: Request, *, with_previews: bool = True) -> Request:
    """Reads the message again if its event may lack something. Raises SlackRefused."""
    if request.origin == "shortcut" or not (request.channel and request.ts):
        return request
    lacks_previews = with_previews and bool(web_links(request.text) - previewed_links(request.extras))
    if lacks_previews:
        await asyncio.sleep(min(float(request.ts) + PREVIEW_WAIT - time.time(), PREVIEW_WAIT))
    if lacks_previews or request.may_lack_files:
        only_it = {"oldest": request.ts, "latest": request.ts, "inclusive": "true"}
        async for message in bot.slack.messages(request.channel, request.thread_ts or request.ts, **only_it):
            if message["ts"] == request.ts:
                return replace(request, extras=request.extras | beyond_words(message), may_lack_files=False)
    return request


async def note_previews(bot: Bot, body: Json) -> None:
    """Tell the person if the model got their task or answer without one of these previews."""
    while await bot.inbox.unhandled("request", body["key"]):
        await asyncio.sleep(0.5)
    shared = await bot.run(bot.service.runs.shared_with, body["user"], body["key"])
    if shared is not None and any(preview_label(url) not in shared for url in body["links"]):
        await bot.tell(ReplyAddress.stored_in(body), TOO_LATE)
