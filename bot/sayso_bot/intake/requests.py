"""Deciding what a command or message is (a task, an answer, a stop, a listing…), and acting on it."""

from collections.abc import Sequence
from contextlib import suppress

from sayso.base.refusals import Refused
from sayso.service.runs import Task
from sayso_bot.accounts.listeners import own_accounts
from sayso_bot.bot import Bot
from sayso_bot.home import lists, overviews
from sayso_bot.intake import (
    answers,
    cancelling,
    card_questions,
    handover,
    intent,
    names,
    own_tokens,
    remarks,
    whole_message,
)
from sayso_bot.intake.events import Request
from sayso_bot.intake.thread import Thread, thread_of
from sayso_bot.on_call import freezing
from sayso_bot.playbooks.offers import playbook_messages
from sayso_bot.playbooks.schedules import schedule_messages
from sayso_bot.playbooks.starting import Command, command_in, start_command
from sayso_bot.replies import Reply
from sayso_bot.slack.api import Json, SlackRefused
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_bot.slack.markup import as_typed, mentioned
from sayso_bot.undo import listeners as undo_listeners

NO_WORDS = "Reply in that message's thread, and tell @Sayso what you would like done with it."


async def handle(bot: Bot, row: Json) -> Sequence[Reply]:
    """Returns the private replies."""
    request = Request(**row)
    user, text = request.user, as_typed(request.text, bot.slack.identity.user_id)
    if request.origin == "button":
        return [await cancelling.cancel(bot, user, text)]
    if request.origin == "shortcut":  # Its words are about the message, so they are no command or answer.
        if not await _look_up(bot, request, patient=True):
            return [LOOKUP_FAILED]
        return await _start(bot, request, text, await command_in(bot, request.text))
    if command := cancelling.COMMAND.fullmatch(text):
        return await _cancel(bot, request, command[1])
    is_stop = intent.means_stop(text) and not await answers.may_answer_with(bot, request, text)
    if is_stop and (stopped := await cancelling.cancel_in_thread(bot, request)):
        return stopped
    thread = await bot.run(thread_of, bot, request)
    undo = undo_listeners.COMMAND.fullmatch(text)
    if undo and (undo[1] or not await bot.run(answers.is_asked_in_thread, bot, request)):
        return await _undo(bot, request, thread, undo[1])
    offered = await cancelling.offer_to_stop(bot, request, text, thread)
    if request.thread_ts:
        notes = await answers.in_thread(bot, request, text, request.thread_ts)
        if notes is not None:
            return [*notes, *await freezing.warnings_for_answer(bot, user, text)]
    if request.origin == "reply":
        return [] if offered else await remarks.unmentioned(bot, request, text, thread)
    if not text:
        with suppress(SlackRefused):
            request = await whole_message.completed(bot, request)
    if text.lower() == "help" or not (text or request.extras):
        return [overviews.HELP]
    if await freezing.obey(bot, request.reply_address, text, request.key):
        return []
    # A task that looks like a freeze is in the inbox's freeze lane, so it must not hold that up.
    patient = not (request.origin == "command" and freezing.may_be_command(text))
    if not await _look_up(bot, request, patient=patient):
        return [LOOKUP_FAILED]
    match text.lower():
        case "status":
            return [await (await lists.own_runs(bot, user)).message()]
        case "status all":
            everyones = await lists.everyones_runs(bot, user)
            return [everyones.reason if isinstance(everyones, Refused) else await everyones.message()]
        case "pending":
            return [await (await lists.waiting(bot, user)).message()]
        case "tools":
            return overviews.tool_pages(await bot.run(bot.service.people.tools_of, user))
        case "accounts":
            return await own_accounts(bot, user)
        case "playbooks":
            return await playbook_messages(bot, user, request.channel)
        case "schedules":
            return await schedule_messages(bot, user)
    if request.origin == "command" and (command := own_tokens.COMMAND.fullmatch(text)):
        return await own_tokens.make(bot, request.reply_address, command[1])
    if playbook := await command_in(bot, request.text):
        return await _start(bot, request, text, playbook)
    if text and (corrected := await remarks.correct(bot, request, text, thread)) is not None:
        return corrected
    if is_stop and not request.thread_ts and not request.extras:
        return await _cancel(bot, request, None)
    if request.origin == "dm" and not request.thread_ts:
        replies = await answers.in_main_box(bot, request, text)
        if replies is not None:
            return replies
    return await _start(bot, request, text) if text else [NO_WORDS]


async def _look_up(bot: Bot, request: Request, *, patient: bool) -> bool:
    if not (found := await bot.directory.refresh_with_retries(request.user, patient=patient)):
        await bot.run(bot.service.runs.refuse, request.user, request.channel, LOOKUP_FAILED)
    return found


async def _cancel(bot: Bot, request: Request, run_id: str | None) -> Sequence[Reply]:
    user, is_for_sayso = request.user, request.origin != "reply"
    if run_id:
        return [await cancelling.cancel(bot, user, run_id.lower())] if is_for_sayso else []
    replies = await cancelling.cancel_in_thread(bot, request)
    if replies or not is_for_sayso:
        return replies
    return [await (await lists.stoppable_runs(bot, user)).message()]


async def _undo(bot: Bot, request: Request, thread: Thread, run_id: str | None) -> Sequence[Reply]:
    if request.origin == "reply" and not thread.runs:
        return []
    if not (meant := run_id.lower() if run_id else await undo_listeners.meant_in_thread(bot, thread.runs)):
        return [undo_listeners.WHICH_RUN]
    origin = request.origin if request.origin in ("command", "dm") else "mention"
    return [await undo_listeners.start(bot, request.user, meant, request.key, origin)]


async def _start(bot: Bot, request: Request, text: str, playbook: Command | None = None) -> Sequence[Reply]:
    assert request.origin in ("command", "mention", "dm", "shortcut")
    channel = request.channel or ""
    # Nothing is fetched for someone whom the core is about to refuse.
    may_start = await bot.run(bot.service.people.may_start, request.user)
    if may_start:
        text = names.spelt_out(text, await names.look_up(bot, mentioned(request.text)))
    # No model chooses among a playbook's files, so it must not get a bystander's from the thread.
    collecting = handover.collect(bot, request, with_thread=not playbook, with_previews=not playbook)
    async with collecting if may_start else handover.NOTHING as given:
        if may_start and not playbook:
            thread = await bot.run(thread_of, bot, request)
            given = await card_questions.with_cards(bot, request, thread, given)
        task = Task(
            request.key,
            request.user,
            text,
            request.origin,
            channel,
            request.thread_ts or request.ts,
            context=given.context,
            shared=given.shared,
            channel_name=await bot.channel_names.of(channel),
            attachments=given.attachments,
        )
        if playbook:
            return [*given.notes, *await start_command(bot, task, playbook)]
        started = await bot.run(bot.service.runs.start, task)
    if isinstance(started, Refused):
        return [started.reason]
    notes = [*given.notes, *started.notes]
    return ["\n".join(notes)] if notes else []
