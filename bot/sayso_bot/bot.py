"""`Bot`: the service, the Slack client, the directory and the inbox, which every listener uses."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict

from sayso.rich_text.blocks import Rendered, said
from sayso.service import Service
from sayso.store.notices import Kind
from sayso.store.tables import Post
from sayso_bot.queues.inbox import Inbox
from sayso_bot.queues.retries import describe_failure
from sayso_bot.replies import Replies, Reply, ReplyAddress
from sayso_bot.slack.api import Json, Slack
from sayso_bot.slack.channels import ChannelNames
from sayso_bot.slack.directory import Directory
from sayso_bot.slack.status import ThreadStatus
from sayso_bot.thread_pool import ThreadPool

Act = Callable[["Bot", Json], Awaitable[Sequence[Reply]]]

READING_AT_ONCE = 2
"""Requests whose files are in memory or being parsed. The other core threads stay free for clicks."""


class Bot:
    def __init__(self, service: Service, slack: Slack, threads: ThreadPool) -> None:
        self.service = service
        self.db = service.core.db
        """For the bot's own tables (inbox, posts, notices and people), and for reading the audit log."""
        self.slack = slack
        self.run = threads.run
        """`await bot.run(function, *args)` calls the core off the event loop."""
        self.directory = Directory(service, slack, threads)
        self.channel_names = ChannelNames(slack)
        self.thread_status = ThreadStatus(slack)
        self.reading_files = asyncio.Semaphore(READING_AT_ONCE)
        self.inbox = Inbox(self.db, service.settings.config.worker.lease, threads)
        self._replies = Replies(slack, self.inbox)

    async def tell(self, where: ReplyAddress, what: Reply) -> None:
        """Reply privately: by the response URL, else in the channel, else by DM."""
        await self._replies.send(where, said(what) if isinstance(what, str) else what)

    async def tell_secret(self, where: ReplyAddress, what: Rendered) -> None:
        """As `tell`, but the reply is never stored. Raises SlackUnavailable."""
        await self._replies.send_now(where, what)

    def answer_rows(self, kind: str, act: Act, *, patient: bool = False) -> None:
        """Have `act` handle the inbox's rows of this kind. What it returns is told to the row's person."""

        async def handle(row: Json) -> None:
            for reply in await act(self, row):
                await self.tell(ReplyAddress.stored_in(row), reply)

        self.inbox.handle(kind, handle, give_up=self.apologise, patient=patient)

    async def store_click(self, kind: str, click: Json, *, lane: str | None = None, **details: str) -> None:
        """Put a click in the inbox: who made it, where, and `details`. Acknowledge it only after this."""
        await self.inbox.put(kind, click["trigger_id"], asdict(ReplyAddress.of(click)) | details, lane=lane)

    async def apologise(self, body: Json, error: Exception) -> None:
        """Tell the person that their request or click in the inbox could not be handled."""
        await self.tell(ReplyAddress.stored_in(body), describe_failure(error))

    async def run_link(self, run_id: str) -> str | None:
        """The address of the run's first message, once it has one."""
        return await self.run(self._link, run_id, Kind.RUN, run_id)

    async def card_link(self, run_id: str, card_id: str) -> str | None:
        return await self.run(self._link, run_id, Kind.CARD, card_id)

    def _link(self, run_id: str, kind: Kind, subject: str) -> str | None:
        with self.db.read() as tx:
            found = tx.where(Post, run_id=run_id, kind=kind, subject=subject, deleted=False)
        if not (post := max(found, key=lambda post: float(post.ts or 0), default=None)) or not post.ts:
            return None
        link = f"{self.slack.identity.url}archives/{post.channel}/p{post.ts.replace('.', '')}"
        return f"{link}?thread_ts={post.thread_ts}&cid={post.channel}" if post.thread_ts else link
