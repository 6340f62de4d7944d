"""Replies that only one person sees."""

import secrets
from collections.abc import Awaitable, Callable

import structlog

from sayso_bot.inbox import Inbox
from sayso_bot.slack import NO_UNFURL, Json, Slack, SlackRefused, SlackUnavailable

log = structlog.get_logger()


class Replies:
    def __init__(self, slack: Slack, inbox: Inbox) -> None:
        self._slack = slack
        self._inbox = inbox
        inbox.handle("reply", self._send)

    async def send(
        self, user: str, message: Json, channel: str | None, thread_ts: str | None, response_url: str | None
    ) -> None:
        """If Slack is away, the reply waits in the inbox."""
        reply = {
            "user": user,
            "message": message | NO_UNFURL,
            "channel": channel,
            "thread_ts": thread_ts,
            "response_url": response_url,
        }
        try:
            await self._send(reply)
        except SlackUnavailable:
            await self._inbox.put("reply", secrets.token_hex(16), reply)

    async def _send(self, reply: Json) -> None:
        slack, user, message = self._slack, reply["user"], reply["message"]
        in_place = message | ({"thread_ts": reply["thread_ts"]} if reply["thread_ts"] else {})
        ways: list[Callable[[], Awaitable[object]]] = []
        if url := reply["response_url"]:
            # After a click, Slack's default is to put the reply in the place of the message that was clicked.
            private = {"response_type": "ephemeral", "replace_original": False}
            ways.append(lambda: slack.respond(url, in_place | private))
        if channel := reply["channel"]:
            ways.append(lambda: slack.call("chat.postEphemeral", channel=channel, user=user, **in_place))
        ways.append(lambda: slack.call("chat.postMessage", channel=user, **message))
        for way in ways:
            try:
                await way()
            except SlackRefused as refusal:
                log.info("reply_refused", user=user, error=refusal.code)
            else:
                return
