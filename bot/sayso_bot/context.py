"""What every listener is handed."""

from sayso.config.schema import USER_ID
from sayso.notices import Kind
from sayso.runs.core import Core
from sayso.store.tables import Post
from sayso_bot.blocks import Rendered, escape
from sayso_bot.directory import Directory
from sayso_bot.inbox import Inbox
from sayso_bot.offloading import Threads
from sayso_bot.replies import Replies
from sayso_bot.slack import Json, Slack


class Bot:
    def __init__(self, core: Core, slack: Slack, threads: Threads) -> None:
        self.core = core
        self.slack = slack
        self.client = slack.client
        self.run = threads.run
        """`await bot.run(function, *args)` calls the core off the event loop."""
        self.directory = Directory(core, slack, threads)
        self.inbox = Inbox(core, threads)
        self._replies = Replies(slack, self.inbox)

    async def tell(
        self,
        user: str,
        what: str | Rendered,
        *,
        channel: str | None = None,
        thread_ts: str | None = None,
        response_url: str | None = None,
    ) -> None:
        """Reply privately: by the response URL, else in the channel, else by DM. A string is escaped."""
        message: Json = (
            {"text": escape(what)} if isinstance(what, str) else {"text": what.text, "blocks": what.blocks}
        )
        await self._replies.send(user, message, channel, thread_ts, response_url)

    async def run_link(self, run_id: str) -> str | None:
        """The address of the run's first message, once it has one."""
        return await self.run(self._link, run_id, Kind.RUN, run_id)

    async def card_link(self, run_id: str, card_id: str) -> str | None:
        return await self.run(self._link, run_id, Kind.CARD, card_id)

    async def upload(self, channel: str, thread_ts: str | None, name: str, content: bytes) -> None:
        """A user id as `channel` means that person's DM. Raises SlackRefused or SlackUnavailable."""
        if USER_ID.fullmatch(channel):
            channel = await self.slack.open_dm(channel)
        await self.slack.share_file(await self.slack.stage_file(name, content), name, channel, thread_ts)

    def _link(self, run_id: str, kind: Kind, subject: str) -> str | None:
        with self.core.db.read() as tx:
            found = tx.where(Post, run_id=run_id, kind=kind, subject=subject, deleted=False)
        if not (post := max(found, key=lambda post: float(post.ts or 0), default=None)) or not post.ts:
            return None
        link = f"{self.slack.identity.url}archives/{post.channel}/p{post.ts.replace('.', '')}"
        return f"{link}?thread_ts={post.thread_ts}&cid={post.channel}" if post.thread_ts else link
