"""Making a playbook of a run's script, with what a person should look over before trusting it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sayso.base.outcomes import Code
from sayso.base.refusals import Cause, Refused
from sayso.base.wording import count
from sayso.runs.drivers.playbooks.lint import calls_of
from sayso.store.database import Database
from sayso.store.tables import Call, Proposal, Run, Script

_FIXED_DATE = re.compile(r"\b(19|20)\d\d[-/]\d\d?\b|\bdate(time)?\(\s*(year\s*=\s*)?(19|20)\d\d\b")
_OF_THAT_RUN = {
    "load": "loads a result of that run, which a playbook will not have. Call the tool instead",
    "attachment": "reads an attached file, so one must come with each start",
    "text": "reads an attached file, so one must come with each start",
    "rows": "reads an attached file, so one must come with each start",
}


@dataclass(frozen=True)
class Draft:
    source: str
    task: str
    notes: list[str]


def draft_from(db: Database, run_id: str) -> Draft | Refused:
    with db.snapshot() as tx:
        if not (run := tx.find(Run, run_id)):
            return Refused(Cause.NOT_FOUND, f"There is no run {run_id} in this database.")
        if run.erased_at:
            return Refused(Cause.TOO_LATE, "That run's text was erased by the retention setting.")
        calls = {call.id: call for call in tx.where(Call, run_id=run_id, rehearsal=False)}
        # A script that the model's provider ran has no call, and is written for other built-ins.
        sources = {each.id: each.source for each in tx.where(Script, run_id=run_id) if each.id in calls}
        if not (scripts := [call for id, call in calls.items() if id in sources]):
            return Refused(
                Cause.NOT_FOUND, "That run ran no script in Sayso's sandbox, so there is none to save."
            )
        scripts.sort(key=lambda call: call.id.order)
        writes = [call for call in calls.values() if call.scope == "write"]
        writing = {write.script_id for write in writes}
        # The last that succeeded. One that writes is preferred, since a later one often only checks on it.
        chosen = max(reversed(scripts), key=lambda call: (call.outcome == Code.OK, call.id in writing))
        source = tx.payload(run_id, sources[chosen.id])
        edited = any(each.edited_by for each in tx.where(Proposal, run_id=run_id, batch=chosen.id))
        notes = [*_about_the_run(run, scripts, chosen, writes, edited), *_about_the_source(source)]
        return Draft(source, tx.payload(run_id, run.task), notes)


def _about_the_run(
    run: Run, scripts: list[Call], chosen: Call, writes: list[Call], edited: bool
) -> Iterator[str]:
    if len(scripts) > 1:
        yield (
            f"The run had {len(scripts)} scripts, and this is number {scripts.index(chosen) + 1}. "
            f"It may hold values that another one found. `sayso audit show {run.id}` shows them all."
        )
    if chosen.outcome != Code.OK:
        yield f"The script did not succeed in that run ({chosen.outcome})."
    if others := [write.tool for write in writes if write.script_id != chosen.id]:
        tools = ", ".join(sorted(set(others)))
        yield f"The run asked for {count(len(others), 'write')} outside this script, which it lacks: {tools}."
    if edited:
        yield "Someone edited a call on its card. The script has what was first asked for."
    if run.inputs:
        yield f"It ran as the playbook {run.caller}. Copy that one's schema, for its inputs."


def _about_the_source(source: str) -> Iterator[str]:
    for number, line in enumerate(source.split("\n"), 1):
        if _FIXED_DATE.search(line):
            yield f"Line {number} has a fixed date. Compute it from date.today(), or make it an input."
    for function, note in _OF_THAT_RUN.items():
        yield from (f"Line {call.lineno} {note}." for call in calls_of(function, source))
