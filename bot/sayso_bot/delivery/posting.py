"""Posting a run's messages exactly once, and keeping them current.

The intent to post is committed first, with a marker that the message carries. When it is not known
whether Slack took a message, the marker is looked for before anything is sent again.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
import structlog

from sayso.base.canonical import fingerprint
from sayso.rich_text.blocks import Rendered, line, rich
from sayso.store.tables import Post, notices, posts
from sayso.store.transaction import Transaction
from sayso_bot.bot import Bot
from sayso_bot.slack.api import INERT, NO_AUTOLINK, TIMEOUT, Json, SlackRefused, SlackUnavailable

CLOCK_SKEW = 300
_BAD_CONTENT = ("invalid_blocks", "invalid_arguments", "msg_blocks_too_long", "msg_too_long", "no_text")
_BEYOND_EDITING = ("message_not_found", "cant_update_message", "edit_window_closed")
_LOST_CLAIM = "the claim has passed to another bot"

log = structlog.get_logger()


def is_about_content(refusal: SlackRefused) -> bool:
    """Whether Slack refused the message itself. Other refusals are about the channel."""
    return refusal.code.startswith(_BAD_CONTENT)


@dataclass(frozen=True)
class Slot:
    """Identifies one message, so that it is posted only once."""

    kind: str
    subject: str
    channel: str
    thread_ts: str | None
    part: str = ""

    @property
    def id(self) -> str:
        return f"{self.kind} {self.subject} {self.channel} {self.part}"


class Poster:
    """Posts and edits one run's messages, for as long as one claim on its notices lasts."""

    def __init__(
        self,
        bot: Bot,
        run_id: str,
        claim: str,
        known: list[Post],
        channel_limits: Mapping[str, asyncio.Semaphore],
    ) -> None:
        self._bot = bot
        self._run_id = run_id
        self._claim = claim
        self._posts = {post.id: post for post in known}
        self._channel_limits = channel_limits
        self._held_up: dict[str, SlackUnavailable] = {}

    def subjects(self, kind: str) -> set[str]:
        return {post.subject for post in self._posts.values() if post.kind == kind}

    async def posted(self, kind: str, subject: str) -> list[Post]:
        """The messages about a subject that are in Slack, oldest first."""
        mine = [post for post in self._posts.values() if (post.kind, post.subject) == (kind, subject)]
        found = [post for post in mine if await self._settled(post.id) and not post.deleted]
        return sorted(found, key=lambda post: float(post.ts or 0))

    async def post(self, slot: Slot, message: Rendered, *, note: str = "") -> Post:
        """Post the message, unless the slot has one."""
        if (post := await self._settled(slot.id)) and not post.deleted:
            return post
        marker = secrets.token_hex(12)

        async def send() -> Json:
            where = {"channel": slot.channel, "thread_ts": slot.thread_ts}
            sent = await self._send_fullest("chat.postMessage", message, marker, **where, **INERT)
            return {"ts": sent["ts"], "thread_ts": sent["message"].get("thread_ts")}

        return await self._send_once(slot, send, marker=marker, rendering=_rendering(message), note=note)

    async def attach(self, slot: Slot, name: str, content: bytes) -> None:
        """Share the file, unless the slot has one. Its id is its marker."""
        if await self._settled(slot.id):
            return
        with self._in_order(slot.channel):
            file_id = await self._bot.slack.upload_file(name, content)

        async def send() -> Json:
            await self._bot.slack.share_file(file_id, name, slot.channel, slot.thread_ts)
            return {"ts": ""}  # Slack does not say which message holds it.

        await self._send_once(slot, send, marker=file_id, rendering="")

    async def edit(self, post: Post, message: Rendered, *, check: Callable[[], None] = lambda: None) -> bool:
        """False if Slack will never edit it, so that it counts as deleted. `check` may raise, to delay."""
        if post.rendering == (rendering := _rendering(message)):
            return True
        async with self._channel_limits[post.channel]:
            self._bot.slack.check_allowed("chat.update")
            check()
            # Until Slack has answered, nobody knows which version the message shows.
            await self._change(post, rendering="", fenced=True)
            check()
            try:
                where = {"channel": post.channel, "ts": post.ts}
                await self._send_fullest(
                    "chat.update", _with_rich_text(message), None, **where, **NO_AUTOLINK
                )
            except SlackRefused as refusal:
                if refusal.code not in _BEYOND_EDITING:
                    raise
                await self.mark_deleted(post)
                return False
        await self._change(post, rendering=rendering, sent_at=time.time())
        return True

    async def mark_deleted(self, post: Post) -> None:
        await self._change(post, deleted=True)

    async def _send_fullest(
        self, method: str, message: Rendered, marker: str | None, **arguments: Any
    ) -> Json:
        """The message, or the first of its simpler versions that Slack takes."""
        first, *rest = message.blocks
        # Not in the metadata, which Slack may drop from a message whose type the manifest does not declare.
        shown = [first | {"block_id": marker}, *rest] if marker else message.blocks
        try:
            return await self._bot.slack.call(method, text=message.text, blocks=shown, **arguments)
        except SlackRefused as refusal:
            if not (message.simpler and is_about_content(refusal)):
                raise
            log.warning("message_simplified", run_id=self._run_id, error=refusal.code)
            return await self._send_fullest(method, message.simpler, marker, **arguments)

    @contextmanager
    def _in_order(self, channel: str) -> Iterator[None]:
        """Once a post is held up, so are the later ones to that channel."""
        if channel in self._held_up:
            raise self._held_up[channel]
        try:
            yield
        except SlackUnavailable as error:
            self._held_up[channel] = error
            raise

    async def _send_once(self, slot: Slot, send: Callable[[], Awaitable[Json]], **columns: str) -> Post:
        with self._in_order(slot.channel):
            async with self._channel_limits[slot.channel]:
                self._bot.slack.check_allowed("chat.postMessage", slot.channel)
                post = self._posts[slot.id] = await self._bot.run(self._record_intent, slot, columns)
                try:
                    landed = await send()
                except (SlackRefused, SlackUnavailable) as error:
                    if isinstance(error, SlackUnavailable) and error.may_have_happened:
                        await self._change(post, settles_at=time.time() + max(error.retry_after, 1))
                    else:
                        await self._forget(post)
                    raise
        await self._change(post, **landed)
        return post

    async def _settled(self, id: str) -> Post | None:
        """The slot's message, if Slack ever took one."""
        if not (post := self._posts.get(id)) or post.ts is not None:
            return post
        with self._in_order(post.channel):
            wait = post.settles_at - time.time()
            if found := await self._search(post, post.thread_ts):
                thread_ts = found.get("thread_ts")
                await self._change(
                    post, ts=found["ts"], thread_ts=None if thread_ts == found["ts"] else thread_ts
                )
                return post
            if wait > 0:
                raise SlackUnavailable("a post may still be on its way", retry_after=wait)
        await self._forget(post)
        return None

    async def _search(self, post: Post, thread_ts: str | None) -> Json | None:
        slack = self._bot.slack
        oldest = f"{post.sent_at - CLOCK_SKEW:.6f}"
        try:
            async for message in slack.messages(post.channel, thread_ts, oldest=oldest):
                if message.get("user") == slack.identity.user_id and post.marker in _markers(message):
                    return message
        except SlackRefused as refusal:
            # A reply to a deleted message lands in the channel.
            if refusal.code == "thread_not_found" and thread_ts:
                return await self._search(post, None)
        return None

    def _record_intent(self, slot: Slot, columns: dict[str, Any]) -> Post:
        with self._bot.db.write() as tx:
            self._check_claim(tx)
            tx.execute(sa.delete(posts).where(posts.c.id == slot.id))
            post = Post(
                id=slot.id,
                run_id=self._run_id,
                kind=slot.kind,
                subject=slot.subject,
                channel=slot.channel,
                thread_ts=slot.thread_ts,
                sent_at=time.time(),
                settles_at=time.time() + TIMEOUT,
                **columns,
            )
            tx.insert(post)
            return post

    def _check_claim(self, tx: Transaction) -> None:
        ours = sa.select(notices.c.kind).where(
            notices.c.run_id == self._run_id,
            notices.c.claim == self._claim,
            notices.c.claimed_until > time.time(),
        )
        if not tx.execute(ours).first():
            raise SlackUnavailable(_LOST_CLAIM)

    async def _change(self, post: Post, *, fenced: bool = False, **changes: Any) -> None:
        def write() -> None:
            with self._bot.db.write() as tx:
                if fenced:
                    self._check_claim(tx)
                tx.update(Post, {"id": post.id, "marker": post.marker}, changes)

        await self._bot.run(write)
        vars(post).update(changes)

    async def _forget(self, post: Post) -> None:
        def write() -> None:
            with self._bot.db.write() as tx:
                tx.execute(sa.delete(posts).where(posts.c.id == post.id, posts.c.marker == post.marker))

        await self._bot.run(write)
        del self._posts[post.id]


def _with_rich_text(message: Rendered) -> Rendered:
    """Add blank rich text if there is none, since Slack refuses an edit that removes all of it."""
    has_some = any(block["type"] == "rich_text" for block in message.blocks)
    shown = message.blocks if has_some else [*message.blocks, rich(line(" "))]
    return Rendered(message.text, shown, message.simpler and _with_rich_text(message.simpler))


def _rendering(message: Rendered) -> str:
    return fingerprint([message.text, message.blocks])


def _markers(message: Json) -> list[str | None]:
    block_ids = [block.get("block_id") for block in message.get("blocks") or ()]
    return [*block_ids, *(file.get("id") for file in message.get("files") or ())]
