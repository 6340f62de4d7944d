"""A run's thread: opened by its first message, and moved to the requester's DM when it must be."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from sayso.rich_text.blocks import Rendered
from sayso.service.runs import RunView
from sayso.store.ids import is_dm
from sayso.store.notices import Kind
from sayso.store.states import RunState
from sayso.store.tables import Post
from sayso_bot.bot import Bot
from sayso_bot.delivery.posting import Poster, Slot, is_about_content
from sayso_bot.delivery.run_messages import WITHHELD, first_message, moved_to_dm
from sayso_bot.slack.api import SlackRefused, SlackUnavailable
from sayso_bot.slack.channels import Channels, cause_of


class Moved(Exception):
    """The run has moved to a new thread, so the notice must be delivered again from its start."""


@dataclass(frozen=True)
class Place:
    channel: str
    thread_ts: str

    @classmethod
    def under(cls, first: Post) -> Self:
        """The thread that a run's first message is in, or that it begins."""
        return cls(first.channel, first.thread_ts or first.ts or "")


class RunThread:
    """Its methods raise SlackRefused if Sayso cannot post even in the requester's DM."""

    def __init__(self, bot: Bot, view: RunView, poster: Poster, channels: Channels) -> None:
        self._view = view
        self._bot = bot
        self._run = view.run
        self._poster = poster
        self._channels = channels
        self._first: Post | None = None
        self._held_up: SlackUnavailable | None = None

    async def place(self) -> Place:
        return Place.under(await self._first_message())

    async def say(self, kind: str, subject: str, part: str, message: Rendered) -> Post:
        place = await self.place()
        try:
            return await self._poster.post(Slot(kind, subject, place.channel, place.thread_ts, part), message)
        except SlackRefused as refusal:
            if is_about_content(refusal):
                raise
            await self._settle_in(await self._move(place.channel, cause_of(refusal)))
            raise Moved from refusal

    async def show_progress(self, check: Callable[[Post], None] = lambda _: None) -> None:
        """Bring the first message up to date. `check` may put that off."""
        first = await self._first_message()
        message = await self._render(first.note)
        if not await self._poster.edit(first, message, check=lambda: check(first)):
            self._first = None
            await self._first_message()

    async def show_status(self, *, only_renew: bool) -> None:
        """Show Slack's "is working…" line while any run in this thread is working, and else clear it."""
        place, status = await self.place(), self._bot.thread_status
        channel, thread_ts = place.channel, place.thread_ts
        if self._run.state == RunState.QUEUED or (only_renew and status.is_fresh(channel, thread_ts)):
            return
        here = await self._bot.run(self._bot.service.runs.unfinished_in, channel, thread_ts)
        working = any(run.state == RunState.RUNNING and not run.held for run in here)
        await status.show(channel, thread_ts, working=working)

    async def _render(self, moved_because: str = "") -> Rendered:
        waits = self._view.waiting_cards
        card_channels = (
            await self._bot.run(self._bot.service.cards.channels_of, self._run.id) if waits else []
        )
        return first_message(self._view, moved_because, card_channels)

    async def _first_message(self) -> Post:
        if self._held_up:
            raise self._held_up
        try:
            return self._first or await self._settle_in(await self._in_private(await self._open()))
        except SlackUnavailable as error:
            self._held_up = error
            raise

    async def _open(self) -> Post:
        earlier = await self._poster.posted(Kind.RUN, self._run.id)
        channel = earlier[-1].channel if earlier else self._run.channel
        channel = channel or await self._bot.slack.open_dm(self._run.requester)  # An outside call has none.
        if cause := await self._channels.why_unfit(channel):
            return await self._move(channel, cause)
        if earlier:
            return earlier[-1]
        slot = Slot(Kind.RUN, self._run.id, channel, self._run.thread_ts)
        try:
            return await self._poster.post(slot, await self._render())
        except SlackRefused as refusal:
            return await self._move(channel, cause_of(refusal))

    async def _in_private(self, first: Post) -> Post:
        """Move a run that uses its requester's own account to their DM, where only they read it."""
        if not self._run.personal or is_dm(first.channel):
            return first
        await self._bot.thread_status.show(first.channel, Place.under(first).thread_ts, working=False)
        return await self._move(first.channel, "Sayso is using your own account", moved_to_dm(self._run))

    async def _move(self, channel: str, cause: str, last_word: Rendered = WITHHELD) -> Post:
        if (dm := await self._bot.slack.open_dm(self._run.requester)) == channel:
            raise SlackRefused("the requester cannot be reached")
        for left_behind in await self._poster.posted(Kind.RUN, self._run.id):
            if left_behind.channel == channel:
                with suppress(SlackRefused):
                    await self._poster.edit(left_behind, last_word)
        slot = Slot(Kind.RUN, self._run.id, dm, None)
        return await self._poster.post(slot, await self._render(cause), note=cause)

    async def _settle_in(self, first: Post) -> Post:
        thread_ts = Place.under(first).thread_ts
        if (self._run.channel, self._run.thread_ts) != (first.channel, thread_ts):
            await self._bot.run(self._bot.service.runs.place, self._run.id, first.channel, thread_ts)
            self._run.channel, self._run.thread_ts = first.channel, thread_ts
        self._first = first
        return first
