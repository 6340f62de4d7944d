"""Looking up channels: their names, and whether Sayso may post in them."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

from sayso.store.ids import is_dm
from sayso_bot.slack.api import Slack, SlackRefused, SlackUnavailable

SHARED = "people from another organisation can read it"
NOT_INVITED = "Sayso has not been invited to it"
ARCHIVED = "it is archived"
CLOSED = "Sayso is not allowed to post there"

_CAUSES = {"channel_not_found": NOT_INVITED, "not_in_channel": NOT_INVITED, "is_archived": ARCHIVED}
_BUSY_FROM = 25
"""Lookups in the last minute: half of what Slack allows."""
_TRUSTED_WHEN_BUSY = 30
"""Seconds for which a channel that was fit is then not looked up again."""
_NAMES_KEPT = 3600
"""Seconds."""


def cause_of(refusal: SlackRefused) -> str:
    return _CAUSES.get(refusal.code, f"{CLOSED} ({refusal.code})")


class Channels:
    def __init__(self, slack: Slack) -> None:
        self._slack = slack
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._latest: dict[str, tuple[float, str | None]] = {}
        self._public: set[str] = set()

    async def why_unfit(self, channel: str) -> str | None:
        """Why Sayso must not post there, if so. Slack is asked each time, unless its allowance is short."""
        if is_dm(channel):
            # A DM has no other reader, and one that is not the bot's own refuses the post.
            return None
        asked_at = time.time()
        async with self._turns[channel]:
            at, cause = self._latest.get(channel, (0, None))
            busy = self._slack.calls_in_last_minute("conversations.info") >= _BUSY_FROM
            if at <= asked_at - (_TRUSTED_WHEN_BUSY if busy and not cause else 0):
                self._latest[channel] = time.time(), await self._look_up(channel)
            return self._latest[channel][1]

    async def is_public(self, channel: str) -> bool:
        """Whether the channel was public at its last lookup. One that cannot be looked up is not."""
        if channel not in self._latest:
            with suppress(SlackUnavailable):
                await self.why_unfit(channel)
        return channel in self._public

    async def may_quote(self, origin: str, channel: str, home: str) -> bool:
        """A task from a private place is quoted only there, and in its requester's DM.

        `origin` is empty for a run that came through the API. `home` is where the run's thread is.
        """
        is_own_dm = channel == home and is_dm(channel)
        return origin in ("", channel) or is_own_dm or await self.is_public(origin)

    async def _look_up(self, channel: str) -> str | None:
        try:
            found = (await self._slack.call("conversations.info", channel=channel))["channel"]
        except SlackRefused as refusal:
            self._public.discard(channel)
            return cause_of(refusal)
        if any(found.get(flag) for flag in ("is_private", "is_im", "is_mpim")):
            self._public.discard(channel)
        else:
            self._public.add(channel)
        if found.get("is_ext_shared") or found.get("is_pending_ext_shared"):
            return SHARED
        if found.get("is_archived"):
            return ARCHIVED
        return None if found.get("is_member") else NOT_INVITED


class ChannelNames:
    """A task starts without its channel's name rather than wait for a failing lookup."""

    def __init__(self, slack: Slack) -> None:
        self._slack = slack
        self._known: dict[str, tuple[float, str]] = {}

    async def of(self, channel: str) -> str:
        """The channel's name. Empty for a DM, and where Slack does not say."""
        at, name = self._known.get(channel, (0, ""))
        if not is_dm(channel) and at < time.time() - _NAMES_KEPT:
            self._known[channel] = time.time(), name  # One lookup serves a burst of tasks.
            with suppress(SlackRefused, SlackUnavailable):
                found = await self._slack.call("conversations.info", channel=channel)
                name = found["channel"].get("name", "")
                self._known[channel] = time.time(), name
        return name
