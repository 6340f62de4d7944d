"""What a model is told of the cards under which it is asked something.

Its answer goes in that thread, so it gets only what may be shown there.
"""

from dataclasses import replace
from typing import Any

from sayso.attachments.reading import Attached
from sayso.base.canonical import encode
from sayso.plans import references
from sayso.service.card_views import CardView, Item
from sayso_bot.bot import Bot
from sayso_bot.intake.events import Request
from sayso_bot.intake.handover import Handover
from sayso_bot.intake.thread import Thread
from sayso_bot.slack.channels import Channels

_LATEST_CARDS = 3
_ROOM = 20_000
"""Characters. Longer cards go in a file, which a script can read whole."""
_FILE = "cards.json"
_WITHHELD = "(It may not be shown in this thread. Review shows the task.)"


async def with_cards(bot: Bot, request: Request, thread: Thread, given: Handover) -> Handover:
    """Add the thread's cards that the person may open, with every call, the task and the script."""
    cards, told = bot.service.cards, []
    for card_id in thread.cards[-_LATEST_CARDS:]:
        view = await bot.run(cards.view, card_id)
        await bot.directory.refresh_for_card(request.user, view.ticket)
        if (await bot.run(cards.access_to, view, request.user)).read:
            run, here = view.run, request.channel or ""
            quoted = await Channels(bot.slack).may_quote(run.origin_channel, here, run.channel)
            script = await bot.run(cards.script_of, view) if quoted else None
            told.append(_card(view, script, quoted=quoted))
    if not told:
        return given
    text, files = encode(told), given.attachments
    if len(text) > _ROOM:
        files = (Attached(_FILE, text.encode()), *files)
        brief = [
            card | {"calls": len(card["calls"]), "other_steps": len(card["other_steps"])} for card in told
        ]
        text = f"{encode(brief)[:_ROOM]}\nThe calls are in the file {_FILE}."
    shared = f"{given.shared}\nSayso's record of the cards in this thread: {text}".strip()
    return replace(given, shared=shared, attachments=files)


def _card(view: CardView, script: str | None, *, quoted: bool) -> dict[str, Any]:
    return {
        "requester": view.requester_name,
        "task": view.task if quoted else _WITHHELD,
        "calls": [_call(item) for item in view.items],
        "other_steps": [
            {"tool": step.tool, "kind": step.kind, "status": step.status, "after_call": step.after}
            | {"arguments": references.in_words(step.arguments) if step.templated else step.arguments}
            for step in view.others
        ],
        "script": script,
    }


def _call(item: Item) -> dict[str, Any]:
    call = {
        "number": item.proposal.position,
        "tool": item.proposal.tool,
        "status": item.status,
        "arguments": references.in_words(item.arguments) if item.templated else item.arguments,
        "dry_run": item.preview,
        "facts": dict(item.facts.shown),
        "present_state": item.facts.earlier and (item.facts.earlier.rows or item.facts.earlier.shown),
    }
    return {name: value for name, value in call.items() if value}
