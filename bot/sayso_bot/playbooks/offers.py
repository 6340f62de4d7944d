"""A model offers a playbook by writing its command. Sayso adds a button that opens the form, filled in."""

import re
from contextlib import suppress

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Rendered
from sayso.service.runs import RunView
from sayso_bot.bot import Bot
from sayso_bot.playbooks import form, words
from sayso_bot.playbooks.form import Order

MOST = 3

_COMMAND = re.compile(r"`\s*/sayso do ([\w-]+)([^`]*)`")


async def offers_in(bot: Bot, view: RunView) -> list[Rendered]:
    run = view.run
    if run.source or not (commands := dict.fromkeys(_COMMAND.findall(view.answer))):
        return []
    theirs, orders = await bot.run(bot.service.playbooks.open_to, run.requester), []
    for name, inputs in commands:
        if name in theirs:
            with suppress(words.Unreadable):
                orders.append(Order(name, run.channel, run.thread_ts, words.read_inputs(inputs.strip())))
    return [offer(order) for order in orders if order.fits_a_button][:MOST]


def offer(order: Order) -> Rendered:
    said = blocks.said(f"The playbook `{order.playbook}` has not been run. Check its inputs in the form.")
    button = blocks.button("Open the form", form.OPEN, str(order))
    return Rendered(said.text, [*said.blocks, blocks.actions(button)])
