"""Taking a message as the answer to a run's question."""

from sayso.service import Answer
from sayso.store.notices import Kind
from sayso.store.tables import Post, Question
from sayso_bot.bot import Bot
from sayso_bot.intake import handover
from sayso_bot.intake.events import Request
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Rendered
from sayso_bot.slack.replies import Reply

_NEW_TASK = "To start a new task, use /sayso."


async def in_thread(bot: Bot, request: Request, text: str, thread_ts: str) -> list[str] | None:
    """What to tell the person of their files, or None if the message answers nothing."""
    user, channel = request.user, request.channel or ""
    waiting = await bot.run(_asked_before, bot, user, channel, request.ts or "")
    if not (is_asked := any(thread == thread_ts for _, thread in waiting)):
        thread_ts = ""  # With no thread, this finds only an answer that is being handled again.
    async with handover.collect(bot, request, with_thread=False) if is_asked else handover.NOTHING as given:
        answer = Answer(request.key, user, channel, thread_ts, text, given.shared, given.attachments)
        answered = await bot.run(bot.service.answer, answer)
    return [*given.notes, *answered.notes] if answered else None


async def in_main_box(bot: Bot, request: Request, text: str) -> list[Reply] | None:
    """For a DM outside any thread. The private replies, or None if no question waits there."""
    ts = request.ts or ""
    waiting = await bot.run(_asked_before, bot, request.user, request.channel or "", ts)
    notes = await in_thread(bot, request, text, waiting[0][1] if len(waiting) == 1 else "")
    if notes is not None:
        return [f"Sayso took that as your answer to its open question. {_NEW_TASK}", *notes]
    if len(waiting) < 2:
        return None
    which = f"{len(waiting)} questions are open. Reply in the thread of the one that you mean. {_NEW_TASK}"
    entries = [await _entry(bot, question) for question, _ in waiting[:10]]
    return [Rendered(which, [blocks.rich(blocks.line(which), blocks.bullets(entries))])]


def _asked_before(bot: Bot, user: str, channel: str, ts: str) -> list[tuple[Question, str]]:
    """A message cannot be the answer to a question that its writer had not yet seen.

    A post with no `ts` is on its way, or Slack has not confirmed it, so it may have been seen.
    """
    waiting = bot.service.questions_awaiting(user, channel)
    with bot.db.read() as tx:
        return [
            (question, thread)
            for question, thread in waiting
            if any(
                not post.ts or float(post.ts) < float(ts)
                for post in tx.where(Post, run_id=question.run_id, kind=Kind.QUESTION, subject=question.id)
            )
        ]


async def _entry(bot: Bot, question: Question) -> blocks.Block:
    _, words = await bot.run(bot.service.view_question, question.id)
    link = await bot.run_link(question.run_id)
    return blocks.line(blocks.shorten(words, 100), " ", blocks.link(link, "Open the thread") if link else "")
