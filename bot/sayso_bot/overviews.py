"""What one person can see of Sayso: help, their tools, their runs, and what waits for them."""

from collections import defaultdict
from collections.abc import Iterable

from sayso.approvals.views import cards_waiting_for, view_card
from sayso.config.schema import REQUESTER
from sayso.gate.own_tools import OWN_TOOLS
from sayso.policy import catalogue
from sayso.policy.people import People, said_to_them
from sayso.policy.rules import CompiledRule, describe_budget
from sayso.runs.core import Core
from sayso.runs.views import RunView, recent_runs, view_run
from sayso.tools.definition import ToolSpec
from sayso_bot import blocks, cards
from sayso_bot.blocks import Block, Inline, Rendered, context, line, rich, said, section, shorten, text
from sayso_bot.bot import Bot
from sayso_bot.run_messages import cancel_button, progress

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
    db, policy = bot.core.db, bot.core.policy
    entries = []
    for card_id in await bot.run(cards_waiting_for, db, policy, user, limit=MOST_ENTRIES + 1):
        view = await bot.run(view_card, db, policy, card_id)
        if view.waiting:
            entries.append(cards.summary_blocks(view, await bot.card_link(view.run.id, card_id)))
    return entries


async def run_entries(bot: Bot, user: str) -> Entries:
    run_ids = await bot.run(recent_runs, bot.core.db, user, limit=5)
    return [
        _run_entry(await bot.run(view_run, bot.core.db, run_id), await bot.run_link(run_id))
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


def tools_of(core: Core, user: str) -> list[Rendered]:
    """The person's tools, grouped by what happens when one is called."""
    groups: defaultdict[tuple[str, ...], list[ToolSpec]] = defaultdict(list)
    terms: dict[tuple[str, ...], list[Inline]] = {}
    with core.db.read() as tx:
        people = People(tx, core.policy.config)
        if unfit := people.why_not_start(user):
            return [said(f"You cannot use Sayso's tools: {said_to_them(unfit)}.")]
        for name, tool in sorted(catalogue.published(tx).items()):
            if name not in OWN_TOOLS and core.policy.may_ever_use(tool, people, user):
                these = _terms(core.policy.outlook(tool, people, user), people, user)
                groups[key := tuple(map(str, these))].append(tool)
                terms[key] = these
    if not groups:
        return [said("There are no tools that you can use yet. An admin adds them in sayso.toml.")]
    described = sum(map(len, groups.values())) <= DESCRIBED_TOOLS
    parts = [
        rich(*([] if start else [line(*terms[key])]), _tool_list(groups[key][start : start + 20], described))
        for key in sorted(groups, key=len)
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


def _terms(rules: list[CompiledRule], people: People, user: str) -> list[Inline]:
    pieces: list[Inline] = []
    for number, rule in enumerate(rules):
        conditions = [f"when {shorten(rule.settings.when, 200)}"] if rule.settings.when else []
        if rule.settings.budget:
            conditions.append(f"within a budget of {describe_budget(rule.settings)}")
        if opening := " and ".join(conditions) or ("otherwise" if number else ""):
            pieces.append(f"{chr(10) if number else ''}{opening[0].upper()}{opening[1:]}: ")
        pieces += _verdict(rule, people, user)
    return pieces


def _verdict(rule: CompiledRule, people: People, user: str) -> Iterable[Inline]:
    if not (needs := rule.requirement):
        return [text("No approval needed" if rule.settings.action == "allow" else "Not allowed", bold=True)]
    if not people.could_reach(needs.approvers, needs.quorum, user):
        return [text("Needs approval", bold=True), ", and too few people can give it"]
    ids = [id for id in people.ids(needs.approvers) if id != user]  # Only "requester" lets them approve.
    named: list[Inline] = [
        piece for id in ids[:10] for piece in (", ", "you" if id == REQUESTER else blocks.mention(id))
    ]
    whom = " from " + (f"{needs.quorum} of " if needs.quorum > 1 else "one of " if len(ids) > 1 else "")
    return [text("Needs approval", bold=True), whom, *named[1:], " and others" if len(ids) > 10 else ""]
