"""What channels are called. A task does without the name rather than wait for it."""

import time
from contextlib import suppress

from sayso_bot.slack.api import Slack, SlackRefused, SlackUnavailable

KEPT_SECONDS = 3600


class ChannelNames:
    def __init__(self, slack: Slack) -> None:
        self._slack = slack
        self._known: dict[str, tuple[float, str]] = {}

    async def of(self, channel: str) -> str:
        """Empty for a DM, and where Slack does not say."""
        at, name = self._known.get(channel, (0, ""))
        if not channel.startswith("D") and at < time.time() - KEPT_SECONDS:
            self._known[channel] = time.time(), name  # One lookup serves a burst of tasks.
            with suppress(SlackRefused, SlackUnavailable):
                found = await self._slack.call("conversations.info", channel=channel)
                name = found["channel"].get("name", "")
                self._known[channel] = time.time(), name
        return name
