"""Sending a reply that only one person sees, by the first way that Slack accepts."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Self

import structlog

from sayso.rich_text.blocks import Rendered
from sayso_bot.queues.inbox import Inbox
from sayso_bot.slack.api import INERT, Json, Slack, SlackRefused, SlackUnavailable

Reply = str | Rendered

log = structlog.get_logger()


@dataclass(frozen=True)
class ReplyAddress:
    """Who typed or clicked something, and where."""

    user: str
    channel: str | None = None
    thread_ts: str | None = None
    response_url: str | None = None

    @classmethod
    def of(cls, body: Json) -> Self:
        """From a command or a click, as Slack sends it."""
        container = body.get("container") or {}
        return cls(
            body.get("user_id") or body["user"]["id"],
            body.get("channel_id") or container.get("channel_id"),
            container.get("thread_ts"),
            body.get("response_url"),
        )

    @classmethod
    def stored_in(cls, body: Json) -> Self:
        """From a body in the inbox."""
        return cls(body["user"], body["channel"], body["thread_ts"], body["response_url"])


def _as_stored(where: ReplyAddress, message: Rendered) -> Json:
    return asdict(where) | {"text": message.text, "blocks": message.blocks}


class Replies:
    def __init__(self, slack: Slack, inbox: Inbox) -> None:
        self._slack = slack
        self._inbox = inbox
        inbox.handle("reply", self._send)

    async def send(self, where: ReplyAddress, message: Rendered) -> None:
        """If Slack is away, the reply waits in the inbox."""
        try:
            await self.send_now(where, message)
        except SlackUnavailable:
            await self._inbox.put("reply", secrets.token_hex(16), _as_stored(where, message))

    async def send_now(self, where: ReplyAddress, message: Rendered) -> None:
        """Raises SlackUnavailable."""
        await self._send(_as_stored(where, message))

    async def _send(self, reply: Json) -> None:
        slack, where = self._slack, ReplyAddress.stored_in(reply)
        bare: Json = {"text": reply["text"], **INERT}
        message = bare | {"blocks": reply["blocks"]}
        in_place = message | ({"thread_ts": where.thread_ts} if where.thread_ts else {})
        ways: list[Callable[[], Awaitable[object]]] = []
        if url := where.response_url:
            # After a click, Slack's default is to put the reply in the place of the message that was clicked.
            private = {"response_type": "ephemeral", "replace_original": False}
            ways.append(lambda: slack.respond(url, in_place | private))
        if channel := where.channel:
            ways.append(
                lambda: slack.call("chat.postEphemeral", channel=channel, user=where.user, **in_place)
            )
        ways.append(lambda: slack.call("chat.postMessage", channel=where.user, **message))
        ways.append(lambda: slack.call("chat.postMessage", channel=where.user, **bare))
        for number, way in enumerate(ways):
            try:
                await way()
            except (SlackRefused, SlackUnavailable) as error:
                # A response URL gives only a status, so a 5xx there may be a refusal.
                if isinstance(error, SlackUnavailable) and (number or not where.response_url):
                    raise
                log.info("reply_refused", user=where.user, error=error.code)
            else:
                return
