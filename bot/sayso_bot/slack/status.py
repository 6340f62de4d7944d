"""Showing and clearing Slack's own status line under a thread: "Sayso is working…"."""

import time
import warnings

import structlog

from sayso_bot.slack.api import Slack, SlackRefused, SlackUnavailable

WORKING = "is working…"

_RENEWED_AFTER = 60
"""Seconds. Slack drops a status that has not been set again for about two minutes."""
_NOT_FOR_THIS_APP = ("feature_disabled", "missing_scope", "not_agent_app", "not_authorized", "unknown_method")
_ASKED_AGAIN_AFTER = 3600
"""Seconds, once Slack has said that the app may not set a status."""

log = structlog.get_logger()

# The method that replaces it is for apps with Slack's agent view, which guests cannot use.
warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")


class ThreadStatus:
    """A run's first message says the same, so a failure here is only logged."""

    def __init__(self, slack: Slack) -> None:
        self._slack = slack
        self._set_at: dict[tuple[str, str], float] = {}
        self._off_until = 0.0

    async def show(self, channel: str, thread_ts: str, *, working: bool) -> None:
        now = time.monotonic()
        if now < self._off_until:
            return
        self._set_at = {thread: at for thread, at in self._set_at.items() if at > now - _RENEWED_AFTER}
        self._set_at.pop((channel, thread_ts), None)
        if working:
            self._set_at[channel, thread_ts] = now
        try:
            await self._slack.call(
                "assistant.threads.setStatus",
                channel_id=channel,
                thread_ts=thread_ts,
                status=WORKING if working else "",
            )
        except (SlackRefused, SlackUnavailable) as error:
            log.info("status_not_set", error=error.code)
            if error.code in _NOT_FOR_THIS_APP:
                self._off_until = now + _ASKED_AGAIN_AFTER

    def is_fresh(self, channel: str, thread_ts: str) -> bool:
        """Whether this bot has lately said that Sayso is working there."""
        at = self._set_at.get((channel, thread_ts))
        return at is not None and at > time.monotonic() - _RENEWED_AFTER
