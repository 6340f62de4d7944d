"""Finding the runs and cards that a message in a thread may be about."""

from dataclasses import dataclass, field

from sayso.service.card_views import CardView
from sayso.store.notices import Kind
from sayso.store.tables import Post, Run
from sayso_bot.bot import Bot
from sayso_bot.intake.events import Request


@dataclass(frozen=True)
class Thread:
    runs: list[Run] = field(default_factory=list)
    """The runs in the thread and, if it is under a card, that card's run. The oldest first."""
    cards: list[str] = field(default_factory=list)
    """The ids of the cards that were posted in it or head it, the oldest first."""

    @property
    def unfinished(self) -> list[Run]:
        return [run for run in self.runs if not run.ended_at]


def thread_of(bot: Bot, request: Request) -> Thread:
    channel, thread_ts = request.channel, request.thread_ts
    if not (channel and thread_ts):
        return Thread()
    with bot.db.read() as tx:
        runs = tx.where(Run, channel=channel, thread_ts=thread_ts)
        heading = tx.where(Post, ts=thread_ts, channel=channel, kind=Kind.CARD)
        inside = [
            post
            for run in runs
            for post in tx.where(Post, run_id=run.id, kind=Kind.CARD, channel=channel, thread_ts=thread_ts)
        ]
        runs += [tx.get(Run, post.run_id) for post in heading]
    posts = sorted([*heading, *inside], key=lambda post: post.sent_at)
    return Thread(sorted(runs, key=lambda run: run.created_at), [*dict.fromkeys(p.subject for p in posts)])


async def open_cards(bot: Bot, thread: Thread) -> list[CardView]:
    """The cards of the thread's unfinished runs, wherever they were posted, with calls that may yet run."""
    ids = [id for run in thread.unfinished for id in await bot.run(bot.service.cards.unsettled_of, run.id)]
    return [await bot.run(bot.service.cards.view, id) for id in ids]


async def decidable_by(bot: Bot, user: str, cards: list[CardView]) -> list[CardView]:
    """The cards that the person may decide. If a lookup is slow, what Slack last said of them counts."""
    found = []
    for view in cards:
        await bot.directory.briefly(bot.directory.refresh_for_card(user, view.ticket))
        if (await bot.run(bot.service.cards.access_to, view, user)).decide:
            found.append(view)
    return found
