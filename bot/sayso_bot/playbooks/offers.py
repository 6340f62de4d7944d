"""Buttons that open a playbook's form: in `/sayso playbooks`, on Home, and under a model's answer."""

import re
from contextlib import suppress

from sayso.config.schema import Playbook
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered, context, shorten
from sayso.service.runs import RunView
from sayso_bot.bot import Bot
from sayso_bot.playbooks import form, words
from sayso_bot.playbooks.form import Order

ON_HOME = 6
IN_ONE_ANSWER = 3

_COMMAND = re.compile(r"`\s*/sayso do ([\w-]+)([^`]*)`")


async def playbook_messages(bot: Bot, user: str, channel: str | None) -> list[Rendered]:
    if not (offered := await bot.run(bot.service.playbooks.open_to, user)):
        return [blocks.said("There are no playbooks that you can run. An admin adds them in sayso.toml.")]
    return blocks.titled("Your playbooks", [_playbook(name, each, channel) for name, each in offered.items()])


async def playbooks_on_home(bot: Bot, user: str) -> list[Block]:
    if not (offered := [*(await bot.run(bot.service.playbooks.open_to, user)).items()]):
        return []
    shown = [_playbook(name, each, None) for name, each in offered[:ON_HOME]]
    if rest := [name for name, _ in offered[ON_HOME:]]:
        shown.append(context("`/sayso playbooks` also has:", blocks.plain(", ".join(rest), 2000)))
    return [blocks.header("Your playbooks"), *shown, blocks.divider()]


def _playbook(name: str, playbook: Playbook, channel: str | None) -> Block:
    keys = (f"{key}=…" for key in playbook.inputs_schema["properties"])
    usage = shorten(" ".join(["do", name, *keys]), 200)
    button = blocks.button("Run…", form.OPEN, str(Order(name, channel)))
    return blocks.section(f"`/sayso {blocks.escape(usage)}`\n{blocks.escape(playbook.description)}", button)


async def offers_in(bot: Bot, view: RunView) -> list[Rendered]:
    """A model offers a playbook by writing its command in an answer. Each such command gets a button."""
    run = view.run
    if run.source or not (commands := dict.fromkeys(_COMMAND.findall(view.answer))):
        return []
    theirs, orders = await bot.run(bot.service.playbooks.open_to, run.requester), []
    for name, inputs in commands:
        if name in theirs:
            with suppress(words.Unreadable):
                orders.append(Order(name, run.channel, run.thread_ts, words.read_inputs(inputs.strip())))
    return [offer(order) for order in orders if order.fits_a_button][:IN_ONE_ANSWER]


def offer(order: Order) -> Rendered:
    said = f"The playbook `{order.playbook}` has not been run. Check its inputs in the form."
    return form.with_button(said, "Open the form", order)
