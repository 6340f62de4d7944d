"""`/sayso-audit summary`: what was typed, and the summary as a Slack message."""

import re

from sayso.audit.display import gist
from sayso.audit.records import Record
from sayso.audit.reports.summary import GROUPINGS, Summary, waited
from sayso.base.wording import count
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline, Rendered

REGROUP = "sayso_audit_summary_by"
"""The start of the action ids of the buttons."""
GROUPS_SHOWN = 10

_RULES_NAMED = 5
_VERB = re.compile(r"summary(?!\S)", re.IGNORECASE)
# A quoted phrase is passed over. A keyboard may have made a dash of the two hyphens.
_BY = re.compile(r"""["“][^"”]*["”]|(?<!\S)[-–—]{0,2}by[\s:=]+(\S+)""", re.IGNORECASE)


def asked_for(text: str) -> tuple[str, str | None] | None:
    """The filters and the grouping as typed, if the text asks for a summary."""
    if not (verb := _VERB.match(text)):
        return None
    rest = text[verb.end() :]
    if by := next((found for found in _BY.finditer(rest) if found[1]), None):
        return (rest[: by.start()] + rest[by.end() :]).strip(), by[1]
    return rest.strip(), None


def render(summary: Summary, description: str, query: int) -> Rendered:
    """`query` is the number of the event that recorded it."""
    title = f"Audit summary by {summary.by}"
    top = [blocks.rich(blocks.line(blocks.text(title, bold=True), " · ", blocks.clip(description, 1200)))]
    if not summary.total["runs"]:
        return Rendered(title, [*top, blocks.section("No calls match.")])
    top.append(_figures(blocks.text("Total", bold=True), summary.total))
    if summary.by == "rule" and (costly := summary.never_declined[:_RULES_NAMED]):
        heading = blocks.line(blocks.text("Never declined, the most clicks first", bold=True))
        lines = (blocks.line(_label(summary, each), f": {count(each['clicks'], 'click')}") for each in costly)
        top.append(blocks.rich(heading, blocks.bullets(lines)))
    top.append(blocks.divider())
    rows = [_figures(_label(summary, group), group) for group in summary.groups[:GROUPS_SHOWN]]
    while not blocks.fits([*top, *rows], blocks.MESSAGE_SIZE - 1500):
        rows.pop()
    others = (
        blocks.button(f"By {by}", f"{REGROUP}_{by}", str(query)) for by in GROUPINGS if by != summary.by
    )
    note = "The most clicks first. A click on a list is one click."
    if summary.by in ("rule", "tool"):
        note += f" A click, and a run's tokens, count for each {summary.by} that they involve."
    if hidden := len(summary.groups) - len(rows):
        note += f" {hidden:,} more not shown: `sayso audit summary --by {summary.by}` lists them all."
    return Rendered(title, [*top, *rows, blocks.actions(*others), blocks.context(note)])


def _label(summary: Summary, group: Record) -> Inline:
    key = group[summary.by]
    if summary.by == "channel" and re.fullmatch("[CG][A-Z0-9]+", key or ""):
        return {"type": "channel", "channel_id": key}
    return blocks.text(gist(group.get("name") or key or f"(no {summary.by})", 60), bold=True)


def _figures(label: Inline, group: Record) -> Block:
    def listed(*names: str) -> str:
        said = ", ".join(f"{group[name]:,} {name.replace('_', ' ')}" for name in names if group[name])
        return f" ({said})" if said else ""

    calls = count(group["calls"], "call") + listed("ok", "failed", "not_run", "pending")
    words = f" · {calls} · {count(group['input_tokens'] + group['output_tokens'], 'token')}"
    if group["asked"]:
        words += f"\n{count(group['clicks'], 'click')} for {group['asked']:,} asked"
        words += listed("approved", "declined", "edited", "expired")
    if group["median_wait_seconds"] is not None:
        words += f" · median wait {waited(group['median_wait_seconds'])}"
        words += f", longest {waited(group['longest_wait_seconds'])}"
    return blocks.rich(blocks.line(label, words))
