"""How `sayso audit summary` is laid out for a person."""

from collections.abc import Iterator

from rich.cells import cell_len

from sayso.audit.display import gist, visible
from sayso.audit.records import Record
from sayso.audit.reports.summary import Summary, waited
from sayso.base.wording import count
from sayso_cli.audit_terminal import Line

_COUNTS = {
    "calls": "Calls",
    "ok": "OK",
    "failed": "Failed",
    "not_run": "Not run",
    "asked": "Asked",
    "approved": "Approved",
    "declined": "Declined",
    "edited": "Edited",
    "expired": "Expired",
    "clicks": "Clicks",
}


def table(summary: Summary) -> Iterator[Line]:
    if not summary.total["runs"]:
        yield [("No calls match.", "")]
        return
    rows = [
        [summary.by.capitalize(), *_COUNTS.values(), "Median wait", "Longest", "Tokens"],
        *([_label(summary, group), *_figures(group)] for group in summary.groups),
        ["Total", *_figures(summary.total)],
    ]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for number, (label, *figures) in enumerate(rows):
        cells = (figure.rjust(width + 2) for figure, width in zip(figures, widths[1:], strict=True))
        line = label + " " * (widths[0] - cell_len(label)) + "".join(cells)
        yield [(line, "bold" if number in (0, len(rows) - 1) else "")]
    if summary.by == "rule" and summary.never_declined:
        yield []
        yield [("Never declined, the most clicks first:", "bold")]
        for group in summary.never_declined:
            cost = f"{count(group['clicks'], 'click')} for {count(group['approved'], 'approved call')}"
            edits = f", {group['edited']:,} edited" if group["edited"] else ""
            yield [(f"  {_label(summary, group)}", "cyan"), (f": {cost}{edits}", "")]
    if summary.by in ("rule", "tool"):
        yield []
        yield [(f"A click, and a run's tokens, count for each {summary.by} that they involve.", "dim")]
    if any((group.get("rule") or "").startswith("rules[") for group in summary.groups):
        yield [("rules[N] is whichever unnamed rule had that place at the time. Name your rules.", "dim")]


def _label(summary: Summary, group: Record) -> str:
    key = group[summary.by] or f"(no {summary.by})"
    return visible(gist(f"{group['name']} ({key})" if group.get("name") else key, 60))


def _figures(group: Record) -> list[str]:
    return [
        *(f"{group[name]:,}" for name in _COUNTS),
        waited(group["median_wait_seconds"]),
        waited(group["longest_wait_seconds"]),
        f"{group['input_tokens'] + group['output_tokens']:,}",
    ]
