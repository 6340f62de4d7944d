"""Taking a message as the answer to a run's question."""

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Rendered
from sayso.service.runs import Answer, QuestionView
from sayso.store.notices import Kind
from sayso.store.tables import Post
from sayso_bot.bot import Bot
from sayso_bot.intake import handover, intent
from sayso_bot.intake.events import Request
from sayso_bot.replies import Reply

NOT_AN_ANSWER = (
    "That looked meant for someone else, so Sayso's question is still open. "
    "If it was your answer, send it again and mention @Sayso."
)
_NEW_TASK = "To start a new task, use /sayso."


async def in_thread(bot: Bot, request: Request, text: str, thread_ts: str) -> list[str] | None:
    """Answer the thread's question. Returns the private replies, or None if none waits for the person."""
    is_asked = await bot.run(is_asked_in_thread, bot, request)
    if is_asked and request.origin == "reply" and intent.is_for_someone_else(request.text):
        return [NOT_AN_ANSWER]
    return await _answer(bot, request, text, thread_ts if is_asked else "")


async def may_answer_with(bot: Bot, request: Request, text: str) -> bool:
    """Whether words that would stop a run may be an answer, as "cancel it" is to "Refund it, or cancel?"."""
    return "cancel" in text.lower() and await bot.run(is_asked_in_thread, bot, request)


def is_asked_in_thread(bot: Bot, request: Request) -> bool:
    """Whether a question waits for the person in the thread where they wrote."""
    return any(each.thread_ts == request.thread_ts for each in _asked_before(bot, request))


async def _answer(bot: Bot, request: Request, text: str, thread_ts: str) -> list[str] | None:
    """With an empty `thread_ts`, the core only recognises an answer that it took before a crash."""
    user, channel = request.user, request.channel or ""
    async with handover.collect(bot, request, with_thread=False) if thread_ts else handover.NOTHING as given:
        answer = Answer(request.key, user, channel, thread_ts, text, given.shared, given.attachments)
        answered = await bot.run(bot.service.runs.answer, answer)
    return [*given.notes, *answered.notes] if answered else None


async def in_main_box(bot: Bot, request: Request, text: str) -> list[Reply] | None:
    """Take a DM outside any thread as an answer. The private replies, or None if no question waits."""
    waiting = await bot.run(_asked_before, bot, request)
    notes = await _answer(bot, request, text, waiting[0].thread_ts if len(waiting) == 1 else "")
    if notes is not None:
        return [f"Sayso took that as your answer to its open question. {_NEW_TASK}", *notes]
    if len(waiting) < 2:
        return None
    which = f"{len(waiting)} questions are open. Reply in the thread of the one that you mean. {_NEW_TASK}"
    entries = [await _entry(bot, each) for each in waiting[:10]]
    return [Rendered(which, [blocks.rich(blocks.line(which), blocks.bullets(entries))])]


def _asked_before(bot: Bot, request: Request) -> list[QuestionView]:
    """The person's open questions, with their threads, that were posted before they wrote this message.

    A post with no `ts` is on its way, or Slack has not confirmed it, so it may have been seen.
    """
    waiting = bot.service.runs.questions_awaiting(request.user, request.channel or "")
    with bot.db.read() as tx:
        return [
            each
            for each in waiting
            if any(
                not post.ts or float(post.ts) < float(request.ts or "")
                for post in tx.where(
                    Post, run_id=each.question.run_id, kind=Kind.QUESTION, subject=each.question.id
                )
            )
        ]


async def _entry(bot: Bot, view: QuestionView) -> blocks.Block:
    link = await bot.run_link(view.question.run_id)
    return blocks.line(
        blocks.shorten(view.text, 100), " ", blocks.link(link, "Open the thread") if link else ""
    )
