"""What one person can see of Sayso: help, their tools, their runs, and what waits for them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sayso.config.schema import REQUESTER
from sayso.service import Refused, RunView, Term, ToolSpec, ToolTerms
from sayso_bot import cards
from sayso_bot.bot import Bot
from sayso_bot.delivery.run_messages import cancel_button, progress
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block, Inline, Rendered, context, line, rich, said, section, shorten, text

Entries = list[list[Block]]

DESCRIBED_TOOLS = 40
"""With more tools than this, only their names are listed."""
MOST_ENTRIES = 20
NOTHING_PENDING = "Nothing is waiting for your decision."
NO_RUNS = "You have no runs yet. Start one with `/sayso` and a task."

_COMMANDS = {
    "/sayso <task>": "Start a run. You can also mention Sayso, or send it a direct message.",
    "/sayso status": "Your runs.",
    "/sayso pending": "What is waiting for your decision.",
    "/sayso tools": "The tools that you can use, and whose approval they need.",
    "/sayso cancel <run id>": "Stop a run.",
    "/sayso-audit": "What Sayso did, and who approved it.",
}
_INTRODUCTION = (
    "Give Sayso a task in plain words. It asks before it changes anything, unless a rule allows it."
)
HELP = Rendered(
    _INTRODUCTION,
    [
        rich(
            line(_INTRODUCTION),
            blocks.bullets(line(text(usage, code=True), f"  {what}") for usage, what in _COMMANDS.items()),
        ),
        context("To follow up on a run, mention Sayso in its thread."),
    ],
)


async def pending_entries(bot: Bot, user: str) -> Entries:
    entries = []
    for card_id in await bot.run(bot.service.cards_waiting_for, user, limit=MOST_ENTRIES + 1):
        view = await bot.run(bot.service.view_card, card_id)
        if view.waiting:
            entries.append(cards.summary_blocks(view, await bot.card_link(view.run.id, card_id)))
    return entries


async def run_entries(bot: Bot, user: str) -> Entries:
    run_ids = await bot.run(bot.service.recent_runs, user, limit=5)
    return [
        _run_entry(await bot.run(bot.service.view_run, run_id), await bot.run_link(run_id))
        for run_id in run_ids[: MOST_ENTRIES + 1]
    ]


def listing(entries: Entries, empty: str, *, most_blocks: int, room: int) -> list[Block]:
    """As many entries as fit, and word of it if that is not all."""
    shown: list[Block] = []
    for number, entry in enumerate(entries):
        longer = [*shown, *([blocks.divider()] if shown else []), *entry]
        if number == MOST_ENTRIES or len(longer) >= most_blocks or blocks.size(longer) > room:
            return [*shown, context(f"There are more than these {number}.")]
        shown = longer
    return shown or [section(empty)]


def as_message(title: str, entries: Entries, empty: str) -> Rendered:
    shown = listing(entries, empty, most_blocks=blocks.MESSAGE_BLOCKS - 1, room=blocks.MESSAGE_SIZE - 400)
    return Rendered(title, [blocks.header(title), *shown]) if entries else Rendered(empty, shown)


def _run_entry(view: RunView, link: str | None) -> list[Block]:
    run = view.run
    facts = [progress(view), blocks.when(run.created_at), f"`{run.id}`"]
    if link:
        facts.append(f"<{blocks.escape(link)}|Open the thread>")
    task = {"type": "section", "text": blocks.plain(shorten(view.task, 150) or "(erased)", 400)}
    return [task if run.ended_at else task | {"accessory": cancel_button(run)}, context(" · ".join(facts))]


def tool_pages(tools: list[ToolTerms] | Refused) -> list[Rendered]:
    """A person's tools, grouped by what happens when one is called."""
    if isinstance(tools, Refused):
        return [said(tools.reason)]
    groups: defaultdict[tuple[Term, ...], list[ToolSpec]] = defaultdict(list)
    for each in tools:
        groups[each.terms].append(each.tool)
    if not groups:
        return [said("There are no tools that you can use yet. An admin adds them in sayso.toml.")]
    described = sum(map(len, groups.values())) <= DESCRIBED_TOOLS
    parts = [
        rich(*([] if start else [line(*_terms(key))]), _tool_list(groups[key][start : start + 20], described))
        for key in sorted(groups, key=lambda terms: len(_terms(terms)))
        for start in range(0, len(groups[key]), 20)
    ]
    pages = blocks.pages([blocks.header("Your tools"), *parts], most=blocks.MESSAGE_BLOCKS)
    return [Rendered("Your tools", page) for page in pages]


def _tool_list(tools: list[ToolSpec], described: bool) -> Block:
    if not described:
        return blocks.quote(", ".join(tool.name for tool in tools))
    return blocks.bullets(
        line(text(tool.name, code=True), "  ", shorten(tool.description.partition("\n")[0], 90))
        for tool in tools
    )


def _terms(terms: Iterable[Term]) -> list[Inline]:
    pieces: list[Inline] = []
    for number, term in enumerate(terms):
        conditions = [f"when {shorten(term.when, 200)}"] if term.when else []
        if term.channels:
            conditions.append(f"when asked in {shorten(' or '.join(term.channels), 200)}")
        if term.budget:
            conditions.append(f"within a budget of {term.budget}")
        if lead := " and ".join(conditions) or ("otherwise" if number else ""):
            pieces.append(f"{chr(10) if number else ''}{lead[0].upper()}{lead[1:]}: ")
        pieces += _verdict(term)
    return pieces


def _verdict(term: Term) -> Iterable[Inline]:
    if term.action != "approve":
        return [text("No approval needed" if term.action == "allow" else "Not allowed", bold=True)]
    if not term.roles:
        return [text("Needs approval", bold=True), ", and too few people can give it"]
    each = [piece for role in term.roles for piece in ("; and", *_from(role.approvers, role.quorum))]
    return [text("Needs approval", bold=True), *each[1:]]


def _from(ids: Sequence[str], quorum: int) -> list[Inline]:
    named: list[Inline] = [
        piece for id in ids[:10] for piece in (", ", "you" if id == REQUESTER else blocks.mention(id))
    ]
    whom = " from " + (f"{quorum} of " if quorum > 1 else "one of " if len(ids) > 1 else "")
    return [whom, *named[1:], " and others" if len(ids) > 10 else ""]
