"""How `sayso audit` lays out calls, events, stories, verdicts and summaries for a person."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

from sayso.audit.display import gist, local, visible
from sayso.audit.integrity.verify import MAX_FAULTS, Report, Seal
from sayso.audit.records import Record, gist_of_arguments, known_outcome_of
from sayso.audit.reports.story import VERBS, Passage, Story
from sayso.audit.reports.summary import Summary, waited
from sayso.base.outcomes import Code
from sayso.base.wording import count
from sayso.ledger.chain import GLOBAL
from sayso_cli.terminal import Line, table

_COLOURS: dict[str, str] = {Code.OK: "green", Code.PENDING: "yellow", Code.OUTCOME_UNKNOWN: "bold red"}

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


def call_table(records: Iterable[Record]) -> Iterator[Line]:
    def row(call: Record) -> Line:
        votes = (f"{each['name']} {VERBS.get(each['decision'], '')}" for each in call["decisions"])
        outcome, how_known = known_outcome_of(call)
        via = f" via {call['caller']}" if call["caller"] else ""
        return [
            (_time(call["requested_at"]), "dim"),
            (call["run_id"], "cyan"),
            ((call["requester_name"] or call["requester"]) + via, ""),
            (gist(call["tool"], 40) + (" (rehearsal)" if call["rehearsal"] else ""), "bold"),
            (f"{outcome} ({how_known})" if how_known else outcome, _COLOURS.get(outcome, "red")),
            (", ".join(votes), ""),
            (gist_of_arguments(call, 200), "dim"),
        ]

    headings = ("Run", "Asked by", "Tool", "Outcome", "Decisions", "Arguments")
    return _table(headings, map(row, records), "call", " `sayso audit show RUN` tells a run's whole story.")


def event_table(records: Iterable[Record]) -> Iterator[Line]:
    def row(event: Record) -> Line:
        return [
            (_time(event["at"]), "dim"),
            (event["kind"], "bold"),
            (event["actor_name"] or event["actor"] or "", ""),
            (event["run_id"] or "", "cyan"),
            (_details(event["data"]), ""),
        ]

    return _table(("Event", "Who", "Run", "Details"), map(row, records), "event", clip=False)


def _details(data: Any) -> str:
    match data:
        case {"process": process, "changes": [*changes]} if changes:
            return f"{process}: " + "; ".join(map(_change, changes))
    return gist(data, 1000)


def _change(change: Record) -> str:
    values = (json.dumps(change[side], ensure_ascii=False) for side in ("from", "to") if side in change)
    return f"{change['setting']} {change['change']} {' → '.join(values)}".rstrip()


def story(told: Story) -> Iterator[Line]:
    run = told.run
    yield [
        (run.id, "bold cyan"),
        (f"  {run.state}", "bold"),
        (local(run.created_at, None, "  times in %Z"), "dim"),
    ]
    day = None
    for entry in told.entries():
        yield []
        if day != (day := local(entry.at, None, "%A %Y-%m-%d")):
            yield [(day, "underline")]
        indent = "  " * entry.depth
        title = [(local(entry.at, None, "%H:%M:%S  "), "dim"), (indent + entry.title, "bold")]
        yield [*title, (f"  {entry.outcome}", _COLOURS.get(entry.outcome, "red"))] if entry.outcome else title
        margin = (" " * 12 + indent, "")
        for line in entry.lines:
            if not isinstance(line, Passage):
                yield [margin, (line, "")]
            elif len(parts := line.text.removesuffix("\n").split("\n")) == 1:
                yield [margin, (f"{line.label}: ", "dim"), (parts[0], "")]
            else:
                # The bar keeps stored text from passing for a line of the story.
                yield [margin, (f"{line.label}:", "dim")]
                yield from ([margin, ("│ ", "dim"), (part, "")] for part in parts)


def verdict(report: Report, kept: Seal | None, *, keyed: bool) -> Iterator[Line]:
    if report.wrong_key:
        yield [("The record could not be verified. ", "bold red"), (report.wrong_key, "")]
        return
    checked = f"{count(report.runs, 'run')}, {count(report.events, 'event')}"
    checked += f" and {count(report.payloads, 'payload')} checked, {'with' if keyed else 'without'} a key."
    if report.faults:
        yield [("The record has been altered. ", "bold red"), (checked, "")]
        for name, fault in report.faults.items():
            yield [(f"  {'the global chain' if name == GLOBAL else name}", "cyan"), (f": {fault}", "")]
        if len(report.faults) == MAX_FAULTS:
            yield [(f"Only the first {MAX_FAULTS} are listed.", "")]
        return
    yield [("The record is intact. ", "bold green"), (checked, "")]
    if kept:
        yield [(f"It matches the seal that you gave, up to global event {kept.length}.", "")]
    if report.unsealed_runs:
        yield [
            (f"Changed since the last seal, and not yet under it: {count(report.unsealed_runs, 'run')}.", "")
        ]
    if report.seal:
        yield [("Seal: ", ""), (str(report.seal), "bold")]
        yield [("Keep it away from the database, and pass it to --seal next time.", "dim")]


def _table(
    headings: Sequence[str], rows: Iterator[Line], noun: str, advice: str = "", *, clip: bool = True
) -> Iterator[Line]:
    """With the time as its first column, and the number of rows below it."""
    if not (first := next(rows, None)):
        yield [(f"No {noun}s match.", "")]
        return
    total = -1  # The headings are no row.
    for line in table(
        (f"Time ({local(time.time(), None, '%Z')})", *headings), chain([first], rows), clip=clip
    ):
        total += 1
        yield line
    yield [(f"{count(total, noun)}.{advice}", "dim")]


def _time(utc: str) -> str:
    return local(datetime.fromisoformat(utc).timestamp(), None)


def summary_table(summary: Summary) -> Iterator[Line]:
    if not summary.total["runs"]:
        yield [("No calls match.", "")]
        return
    headings = [summary.by.capitalize(), *_COUNTS.values(), "Median wait", "Longest", "Tokens"]
    rows = [[_label(summary, group), *_figures(group)] for group in summary.groups]
    total = [(text, "bold") for text in ("Total", *_figures(summary.total))]
    yield from table(headings, [*rows, total], figures=True)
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
