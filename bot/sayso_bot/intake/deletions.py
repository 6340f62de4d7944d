"""Noting that one of the bot's messages was deleted, so that one which is still needed comes back."""

from sayso import notices
from sayso.notices import Kind, Priority
from sayso.store.tables import Post, Run
from sayso_bot.bot import Bot
from sayso_bot.slack import Json


async def handle(bot: Bot, body: Json) -> None:
    def note() -> None:
        with bot.core.db.write() as tx:
            for post in tx.where(Post, ts=body["ts"], channel=body["channel"]):
                if post.kind not in (Kind.CARD, Kind.QUESTION, Kind.RUN):
                    continue
                run = tx.get(Run, post.run_id, lock=True)
                tx.update(Post, {"id": post.id, "ts": post.ts}, {"deleted": True})
                if not run.ended_at:
                    notices.post(tx, Kind(post.kind), post.subject, run.id, Priority.DECISION)

    await bot.run(note)
