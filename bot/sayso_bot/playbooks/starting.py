"""Starting a playbook from a command, a message or the form."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.base.refusals import Refused
from sayso.config.schema import Playbook
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered
from sayso.service.runs import Started, Task
from sayso_bot import modals
from sayso_bot.bot import Bot
from sayso_bot.playbooks import form, words
from sayso_bot.playbooks.form import Order
from sayso_bot.replies import Reply, ReplyAddress
from sayso_bot.slack.api import Json, SlackRefused, SlackUnavailable
from sayso_bot.slack.directory import NOT_LOOKED_UP

_SUBMITTED = "playbook"
_TYPED_ROOM = 6_000


@dataclass(frozen=True)
class Command:
    playbook: str
    inputs: str


def register(app: AsyncApp, bot: Bot) -> None:
    bot.answer_rows(_SUBMITTED, _start_submitted)

    @app.action(form.OPEN)
    async def open_form(ack: AsyncAck, body: Json, action: Json) -> None:
        await ack()
        where = ReplyAddress.of(body)
        build = partial(_form_for, bot, where.user, Order.read(action["value"]))
        await modals.open_for(bot, body, where, form.TITLE, build)

    @app.view(form.SUBMIT)
    async def submit(ack: AsyncAck, body: Json, view: Json) -> None:
        user = body["user"]["id"]
        order = Order.read(view["private_metadata"])
        playbook = await _open_to(bot, user, order.playbook)
        order = replace(order, words=form.entered(view, playbook))
        if playbook and (errors := await bot.run(form.errors, order, playbook, view)):
            await ack(response_action="errors", errors=errors)
            return
        where = ReplyAddress(user, order.channel, order.thread_ts)
        await bot.inbox.put(_SUBMITTED, view["id"], asdict(where) | {"key": view["id"], "order": str(order)})
        await ack()


async def command_in(bot: Bot, message: str) -> Command | None:
    """`do` is a command only before a playbook's name, so "do the usual" stays a task."""
    if not (split := words.split_command(message, bot.slack.identity.user_id)):
        return None
    name = await bot.run(bot.service.playbooks.find, split[0])
    return Command(name, split[1]) if name else None


async def start_command(bot: Bot, task: Task, command: Command) -> Sequence[Reply]:
    """`task` says who asked and where, and has their files. Returns the private replies."""
    try:
        order = Order(command.playbook, task.channel, task.thread_ts, words.read_inputs(command.inputs))
    except words.Unreadable as why:
        return [_with_typed(f"The playbook `{command.playbook}` was not started. {why}", command)]
    playbook = await _open_to(bot, task.requester, order.playbook)
    if not playbook or not (missing := form.missing(playbook, order.words)):
        started = await _start(bot, replace(task, context="", shared=""), order)
        if not isinstance(started, Refused):
            return started.notes
        return [_with_typed(started.reason, command, order if playbook and not task.attachments else None)]
    needs = f"The playbook `{order.playbook}` needs {', '.join(f'`{name}`' for name in missing)}."
    if task.attachments or not order.fits_a_button:  # A form would lose them.
        with_file = ", with the file," if task.attachments else ""
        return [_with_typed(f"{needs} Send it again{with_file} and add `{missing[0]}=…`.", command)]
    # A command's key is its trigger, which opens a window for three seconds. A message has none.
    if task.origin == "command":
        with suppress(SlackRefused, SlackUnavailable):
            await bot.slack.call("views.open", trigger_id=task.key, view=form.modal(order, playbook))
            return []
    return [_with_form(needs, order)]


def _with_typed(text: str, command: Command, order: Order | None = None) -> Rendered:
    """A refusal that repeats what was typed, since Slack keeps no copy of a slash command."""
    said = _with_form(text, order) if order else blocks.said(text)
    typed = blocks.clip(f"do {command.playbook} {command.inputs}", _TYPED_ROOM)
    copy = blocks.rich(blocks.line("You typed:"), blocks.code_block(typed))
    return Rendered(said.text, [said.blocks[0], copy, *said.blocks[1:]]) if command.inputs else said


def _with_form(text: str, order: Order) -> Rendered:
    return form.with_button(text, "Fill in the form", order)


async def _form_for(bot: Bot, user: str, order: Order) -> Block:
    await modals.require_lookup(bot, user)
    if not (playbook := await _open_to(bot, user, order.playbook)):
        raise modals.CannotShow(f"`{order.playbook}` is no longer among the playbooks that you can run.")
    return form.modal(order, playbook)


async def _start_submitted(bot: Bot, body: Json) -> Sequence[Reply]:
    order, user = Order.read(body["order"]), body["user"]
    started: Started | Refused = NOT_LOOKED_UP
    if await bot.directory.refresh(user):
        channel = order.channel or await bot.slack.open_dm(user)
        task = Task(body["key"], user, "", "form", channel, order.thread_ts)
        started = await _start(bot, task, order)
    # The window has closed by now, so a refusal must not cost what was typed.
    return [_with_form(started.reason, order)] if isinstance(started, Refused) else started.notes


async def _start(bot: Bot, task: Task, order: Order) -> Started | Refused:
    return await bot.run(bot.service.playbooks.start, task, order.playbook, order.words)


async def _open_to(bot: Bot, user: str, name: str) -> Playbook | None:
    return (await bot.run(bot.service.playbooks.open_to, user)).get(name)
