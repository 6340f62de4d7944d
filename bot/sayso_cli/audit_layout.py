"""How `sayso audit` lays out calls, events, stories and verdicts for a person."""

import json
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any

from rich.cells import cell_len

from sayso.audit.display import gist, local, visible
from sayso.audit.integrity.verify import MAX_FAULTS, Report, Seal
from sayso.audit.records import Record, gist_of_arguments
from sayso.audit.reports.story import VERBS, Passage, Story
from sayso.base.outcomes import Code
from sayso.base.wording import count
from sayso.ledger.chain import GLOBAL
from sayso_cli.audit_terminal import Line

_MEASURED_ROWS = 200
_COLOURS: dict[str, str] = {Code.OK: "green", Code.PENDING: "yellow", Code.OUTCOME_UNKNOWN: "bold red"}


def call_table(records: Iterable[Record]) -> Iterator[Line]:
    def row(call: Record) -> Line:
        votes = (f"{each['name']} {VERBS.get(each['decision'], '')}" for each in call["decisions"])
        late = f", later {call['late_outcome']}" if call["late_outcome"] else ""
        via = f" via {call['caller']}" if call["caller"] else ""
        return [
            (_time(call["requested_at"]), "dim"),
            (call["run_id"], "cyan"),
            ((call["requester_name"] or call["requester"]) + via, ""),
            (gist(call["tool"], 40) + (" (rehearsal)" if call["rehearsal"] else ""), "bold"),
            (call["outcome"] + late, _COLOURS.get(call["outcome"], "red")),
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
    """Columns are sized by the first rows, so that a table of any length streams."""
    if not (first := list(islice(rows, _MEASURED_ROWS))):
        yield [(f"No {noun}s match.", "")]
        return
    header: Line = [(text, "bold") for text in (f"Time ({local(time.time(), None, '%Z')})", *headings)]
    widths = [max(cell_len(visible(text)) for text, _ in each) for each in zip(header, *first, strict=True)]
    room = shutil.get_terminal_size().columns - sum(width + 2 for width in widths[:-1])
    total = -1
    for *cells, (last, last_style) in chain([header], first, rows):
        total += 1
        padded = [
            (text + " " * (2 + max(0, width - cell_len(visible(text)))), style)
            for (text, style), width in zip(cells, widths, strict=False)
        ]
        yield [*padded, (gist(last, max(room, 30)) if clip and sys.stdout.isatty() else last, last_style)]
    yield [(f"{count(total, noun)}.{advice}", "dim")]


def _time(utc: str) -> str:
    return local(datetime.fromisoformat(utc).timestamp(), None)
