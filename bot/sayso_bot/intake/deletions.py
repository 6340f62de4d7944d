"""Noting that one of the bot's messages was deleted, so that one which is still needed comes back."""

from sayso.store.notices import Kind
from sayso.store.tables import Post
from sayso_bot.bot import Bot
from sayso_bot.slack.api import Json


async def handle(bot: Bot, body: Json) -> None:
    def note() -> None:
        with bot.db.write() as tx:
            found = tx.where(Post, ts=body["ts"], channel=body["channel"])
            needed = [post for post in found if post.kind in (Kind.CARD, Kind.QUESTION, Kind.RUN)]
            for post in needed:
                tx.update(Post, {"id": post.id, "ts": post.ts}, {"deleted": True})
        for post in needed:
            bot.service.announce_again(post.run_id, Kind(post.kind), post.subject)

    await bot.run(note)
