"""Judging the promises afterwards, by what the tools recorded, Slack shows and the callers were told."""

from collections import Counter, defaultdict

import sqlalchemy as sa

from benchmarks.chaos.jobs import Job
from sayso.store.states import EventKind
from sayso.store.tables import Call, Run, calls, events
from sayso_bot.cards.controls import CSV
from sayso_bot.on_call.outcomes import DID_NOT_HAPPEN, HAPPENED


class Oracle:
    def __init__(self, team, slack, witness, people):
        self._team, self._slack, self._witness, self._people = team, slack, witness, people
        with team.db.read() as tx:
            self.runs = tx.where(Run)
            self._jobs = {
                run.id: Job.named_in(str(tx.payload(run.id, run.submitted or run.inputs or run.task)))
                for run in self.runs
            }
            self._reasons = {run.id: tx.payload(run.id, run.reason) for run in self.runs if run.reason}
            self._calls = tx.select(Call, sa.select(calls).where(~calls.c.rehearsal))
            recovered = sa.select(events.c.chain).where(events.c.kind == EventKind.RUN_RECOVERED)
            self._recovered = set(tx.execute(recovered).scalars())
        self._ran = defaultdict(dict)
        """By job, when each tool and subject first reached the tool."""
        for entry in witness.entries():
            self._ran[self._jobs[entry["run"]]].setdefault((entry["tool"], entry["subject"]), entry["at"])

    def broken(self, count, strict_spells):
        ids = {job: id for id, job in self._jobs.items()}
        approved = {(ids[job], *call) for job, *call in self._people.approved}
        started = Counter(self._jobs.values())
        return [
            *(f"{job} started {started[job]} runs" for job in map(Job, range(count)) if started[job] != 1),
            *self._witness.violations(self._jobs, approved),
            *self._wrong_references(),
            *(
                f"{job} made a note unasked, {seconds:.1f} s after a reload had required approval"
                for job, seconds, asked in self._notes_in(strict_spells)
                if not asked
            ),
            *self._wrong_envelopes(),
            *self._wrong_messages(),
        ]

    def figures(self, strict_spells):
        figures = Counter(f"runs of kind {job.kind}" for job in self._jobs.values())
        figures.update(f"runs {run.state} {self._reasons.get(run.id, '')}".strip() for run in self.runs)
        figures.update(f"writes {call.outcome}" for call in self._calls if call.scope == "write")
        figures.update(f"scripts {call.outcome}" for call in self._calls if call.tool == "run_script")
        figures["writes ok, with a reference filled in"] = sum(
            bool(call.listed_as) and call.outcome == "ok" for call in self._calls
        )
        figures["writes that needed approval because of a reload"] = len([*self._notes_in(strict_spells)])
        figures["runs taken over from a dead worker"] = len(self._recovered)
        figures["Slack calls failed"] = sum(call.injected for call in self._slack.calls)
        return figures

    def _wrong_references(self):
        for job, ran in self._ran.items():
            *_, source, last = expected = [(tool, arguments["subject"]) for tool, arguments in job.steps]
            yield from (f"{job} ran {call}, which is not one of its steps" for call in ran.keys() - expected)
            if job.kind == "chain" and last in ran and source not in ran:
                yield f"{job} used the result of a write that never ran"

    def _notes_in(self, spells):
        """For each note that began and ran in a spell: its job, how far in, and whether it was approved."""
        for call in self._calls:
            job = self._jobs[call.run_id]
            note = ("note", job.steps[1][1]["subject"])
            if call.tool == "note" and call.executed_at and (ran_at := self._ran[job].get(note)):
                for start, end in spells:
                    if start < call.executed_at and ran_at < end:
                        yield job, call.executed_at - start, (job, *note) in self._people.approved

    def _wrong_envelopes(self):
        for job, (first, *repeats) in self._people.told.items():
            if any(repeat != first for repeat in repeats):
                yield f"the caller of {job} was told {first}, and then {repeats}"
            in_doubt = not first["ok"] and first["error"]["code"] == "outcome_unknown"
            if job.outside_call[0] != "run_script" and not in_doubt and first["ok"] != bool(self._ran[job]):
                yield f"the caller of {job} was told {first}, and the tools saw {[*self._ran[job]]}"

    def _wrong_messages(self):
        said = (message.plain for message in self._slack.messages("C0SUPPORT"))
        answers = Counter(Job.named_in(text) for text in said if "Finished job" in text)
        for run in self.runs:
            if run.state == "done" and (job := self._jobs[run.id]).kind != "outside" and answers[job] != 1:
                yield f"{job} was answered {answers[job]} times"
        for message in self._slack.messages():
            if set(message.action_ids) - {CSV, HAPPENED, DID_NOT_HAPPEN}:
                yield f"a message still has buttons: {message.plain[:200]}"
