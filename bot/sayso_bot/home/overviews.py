"""The replies to `/sayso help` and `/sayso tools`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sayso.base.refusals import Refused
from sayso.config.values import REQUESTER
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline, Rendered, context, line, rich, said, shorten, text
from sayso.service.people import Term, ToolTerms
from sayso.tools.definition import ToolSpec

DESCRIBED_TOOLS = 40
"""With more tools than this, only their names are listed."""

_COMMANDS = {
    "/sayso <task>": "Start a run. You can also mention Sayso, or send it a direct message.",
    "/sayso do <playbook> key=value": "Run a saved script, with no model.",
    "/sayso playbooks, schedules": "The playbooks that you can run, and what starts by itself.",
    "/sayso status": "Your runs.",
    "/sayso pending": "What is waiting for your decision.",
    "/sayso tools": "The tools that you can use, and whose approval they need.",
    "/sayso accounts": "Connect and disconnect your own accounts at other services.",
    "/sayso cancel <run id>": "Stop a run. In its thread, say cancel or stop.",
    "/sayso token <name>": "A token for your coding agent, if an admin has turned that on.",
    "/sayso undo <run id>": "Take a run's changes back. In its thread, say undo.",
    "/sayso freeze, thaw, status all": "For admins: hold all writes, release them, list everyone's runs.",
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


def tool_pages(tools: list[ToolTerms] | Refused) -> list[Rendered]:
    """A person's tools, grouped by what happens when one is called."""
    if isinstance(tools, Refused):
        return [said(tools.reason)]
    groups: defaultdict[tuple[Term, ...], list[ToolSpec]] = defaultdict(list)
    for each in tools:
        groups[each.terms].append(each.tool)
    if not groups:
        return [said("There are no tools that you can use yet. An admin adds them in sayso.toml.")]
    parts = []
    for terms in sorted(groups, key=lambda terms: len(_terms(terms))):
        alike, described = groups[terms], len(tools) <= DESCRIBED_TOOLS
        first, *rest = (_tool_list(alike[n : n + 20], described) for n in range(0, len(alike), 20))
        parts += [rich(line(*_terms(terms)), first), *map(rich, rest)]
    return blocks.titled("Your tools", parts)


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
            pieces.append(("\n" if number else "") + f"{lead[0].upper()}{lead[1:]}: ")
        pieces += _verdict(term)
    return pieces


def _verdict(term: Term) -> Iterable[Inline]:
    if term.action != "approve":
        return [text("No approval needed" if term.action == "allow" else "Not allowed", bold=True)]
    if term.looked_up:
        return [text("Needs approval", bold=True), " from someone whom Sayso looks up for each call"]
    if not term.roles:
        return [text("Needs approval", bold=True), ", and too few people can give it"]
    each = [piece for role in term.roles for piece in ("; and", *_from_whom(role.approvers, role.quorum))]
    return [text("Needs approval", bold=True), *each[1:]]


def _from_whom(ids: Sequence[str], quorum: int) -> list[Inline]:
    named: list[Inline] = [
        piece for id in ids[:10] for piece in (", ", "you" if id == REQUESTER else blocks.mention(id))
    ]
    whom = " from " + (f"{quorum} of " if quorum > 1 else "one of " if len(ids) > 1 else "")
    return [whom, *named[1:], " and others" if len(ids) > 10 else ""]
