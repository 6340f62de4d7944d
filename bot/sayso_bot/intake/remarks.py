"""Replies in a run's thread, or under its card, that are no new task: corrections, and words that do nothing.

A reply that looks meant for Sayso has an effect or gets a private word.
"""

from sayso.base.refusals import Refused
from sayso.service.card_views import CardView
from sayso.service.runs import Answer
from sayso.store.states import RunKind
from sayso_bot.bot import Bot
from sayso_bot.cards import receipts
from sayso_bot.intake import handover, intent
from sayso_bot.intake.events import Request
from sayso_bot.intake.thread import Thread, decidable_by, open_cards
from sayso_bot.slack.channels import Channels

ONLY_BUTTONS = "Words approve nothing. An approver presses Approve on the card."
NOT_MENTIONED = "If that was for Sayso, send it again and mention @Sayso. Nothing has changed."
NOT_THEIR_QUESTION = "Only the person who started the run can answer Sayso's question, so it is still open."


async def correct(bot: Bot, request: Request, text: str, thread: Thread) -> list[str] | None:
    """Send back the waiting card that a message to Sayso corrects. None if the message is a task of its own.

    All that its requester says, short of a question, counts: the model can list the same calls again, but
    nothing would stop people from approving both of two cards.
    """
    if not thread.runs or intent.is_question(text):
        return None
    if await bot.run(bot.service.cards.has_counted, [run.id for run in thread.runs], request.key):
        return []  # The bot died after it had sent the card back.
    if not (waiting := [view for view in await open_cards(bot, thread) if view.waiting]):
        return None
    if intent.agrees(text) or (intent.is_courtesy(text) and not request.extras):
        return [f"The card still waits. {ONLY_BUTTONS}"]
    revisable = [view for view in waiting if view.run.kind == RunKind.AGENT]
    meant = [view for view in revisable if view.run.requester == request.user]
    if not meant and intent.corrects(text):
        meant = await decidable_by(bot, request.user, revisable)
    return await _send_back(bot, request, text, meant[-1]) if meant else None


async def _send_back(bot: Bot, request: Request, text: str, view: CardView) -> list[str]:
    channels, here = Channels(bot.slack), request.channel or ""
    quotable = [
        await channels.may_quote(here, each or view.run.channel, view.run.channel) for each in view.channels
    ]
    async with handover.collect(bot, request, with_thread=False) as given:
        where = here, request.thread_ts or ""
        reply = Answer(request.key, request.user, *where, text, given.shared, given.attachments)
        result, notes = await bot.run(bot.service.cards.correct, view, reply, private=not all(quotable))
    said = result.reason if isinstance(result, Refused) else receipts.of_correction(result)
    return ["\n".join([said, *given.notes, *notes])]


async def unmentioned(bot: Bot, request: Request, text: str, thread: Thread) -> list[str]:
    """A private hint, if a reply that did not mention Sayso and did nothing seems meant for it."""
    if not thread.runs or intent.is_courtesy(text) or intent.is_for_someone_else(request.text):
        return []
    is_requester = any(run.requester == request.user for run in thread.runs)
    if intent.agrees(text) and any(view.waiting for view in await open_cards(bot, thread)):
        return [ONLY_BUTTONS]
    is_involved = is_requester or bool(thread.cards and thread.unfinished)
    if intent.names_sayso(text) or (is_involved and intent.wants_something(text)):
        return [NOT_MENTIONED]
    others = [await bot.run(bot.service.runs.view, run.id) for run in thread.unfinished if not is_requester]
    return [NOT_THEIR_QUESTION] if any(view.waiting_question for view in others) else []
