"""Judging the promises afterwards, by what the tools recorded, Slack shows and the callers were told."""

import math
from collections import Counter, defaultdict
from itertools import combinations, pairwise

import sqlalchemy as sa

from benchmarks.chaos import told
from benchmarks.chaos.jobs import Job
from benchmarks.chaos.people import requester_of
from sayso.store.states import EventKind
from sayso.store.tables import Alert, Call, Post, Run, calls, events
from sayso_bot.cards.controls import CSV
from sayso_bot.delivery.run_messages import DETAILS
from sayso_bot.on_call.outcomes import DID_NOT_HAPPEN, HAPPENED
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_bot.undo.views import DEALT_WITH, LET_THROUGH, UNDO
from sayso_playground.workspace import BOT_USER

_OF_UNDOS = (UNDO, LET_THROUGH, DEALT_WITH)


class Oracle:
    def __init__(self, team, slack, witness, people):
        self._team, self._slack, self._witness, self._people = team, slack, witness, people
        with team.db.read() as tx:
            self.runs = [run for run in tx.where(Run) if not run.undoes]
            self._undos = {run.id: run for run in tx.where(Run) if run.undoes}
            self._posts_of_undos = {post.ts for id in self._undos for post in tx.where(Post, run_id=id)}
            self._told_of = {alert.timed_undo for alert in tx.where(Alert) if alert.held is False}
            self._jobs = {
                run.id: Job.named_in(str(tx.payload(run.id, run.submitted or run.inputs or run.task)))
                for run in self.runs
            }
            self._reasons = {run.id: tx.payload(run.id, run.reason) for run in self.runs if run.reason}
            made = tx.select(Call, sa.select(calls).where(~calls.c.rehearsal).order_by(calls.c.requested_at))
            self._calls = [call for call in made if not call.undoes]
            self._undos_in_doubt = {call.undoes for call in made if call.outcome == "outcome_unknown"}
            self._writes = {
                (self._jobs[call.run_id], call.tool, tx.payload(call.run_id, call.arguments)["subject"]): call
                for call in self._calls
                if call.scope == "write"
            }
            """By job, tool and subject. A call that was listed again is here as it was the second time."""
            ends = sa.select(events.c.subject, events.c.at).where(events.c.kind == EventKind.CALL_FINISHED)
            self._ended_at = {subject.partition(":")[2]: at for subject, at in tx.execute(ends)}
            recovered = sa.select(events.c.chain).where(events.c.kind == EventKind.RUN_RECOVERED)
            self._recovered = set(tx.execute(recovered).scalars())
        self._ran = defaultdict(dict)
        """By job, when each tool and subject first reached the tool."""
        for entry in (each for each in witness.entries() if each["run"] not in self._undos):
            self._ran[self._jobs[entry["run"]]].setdefault((entry["tool"], entry["subject"]), entry["at"])
        self._taken_back = [entry for entry in witness.entries() if entry["tool"] == "take_back"]
        self._revised = {
            self._jobs[call.run_id] for call in self._calls if call.outcome == "changes_requested"
        }
        self._replies = _by_thread(slack.messages("C0SUPPORT"))
        askers = {*map(requester_of, people.asked_to_undo)}
        self._private = _by_thread(reply for person in askers for reply in slack.ephemerals(person))

    def run_ids(self):
        """Each run with its job, undos included."""
        undos = [(id, self._jobs[run.undoes]) for id, run in self._undos.items()]
        return [*self._jobs.items(), *undos]

    def broken(self, jobs, strict_spells):
        ids = {job: id for id, job in self._jobs.items()}
        approved = {(ids[job], *call) for job, *call in self._people.approved}
        started = Counter(self._jobs.values())
        return [
            *(f"{job} started {started[job]} runs" for job in jobs if started[job] != 1),
            *self._witness.violations([*self._jobs, *self._undos], approved),
            *self._wrong_undos(),
            *self._wrong_revisions(),
            *self._wrong_waits(),
            *self._wrong_references(),
            *(
                f"{job} made a note unasked, {seconds:.1f} s after a reload had required approval"
                for job, seconds, asked in self._notes_in(strict_spells)
                if not asked
            ),
            *self._wrong_order(),
            *self._wrong_reports(),
            *(
                f"a message still has buttons: {message.plain[:200]}"
                for message in self._slack.messages()
                if set(message.action_ids) - {CSV, DETAILS, HAPPENED, DID_NOT_HAPPEN, *_OF_UNDOS}
            ),
        ]

    def figures(self, strict_spells):
        figures = Counter(f"runs of kind {job.kind}" for job in self._jobs.values())
        figures.update(f"runs {run.state} {self._reasons.get(run.id, '')}".strip() for run in self.runs)
        figures.update(f"writes {call.outcome}" for call in self._calls if call.scope == "write")
        figures.update(f"scripts {call.outcome}" for call in self._calls if call.tool == "run_script")
        figures["writes ok, with a reference filled in"] = sum(
            " after " in subject and call.outcome == "ok" for (*_, subject), call in self._writes.items()
        )
        figures["writes that needed approval because of a reload"] = len([*self._notes_in(strict_spells)])
        figures.update(f"headings {told.verdict(self._thread(job))}" for job in self._people.threads)
        figures["writes that ran past one gone wrong, on someone's word"] = len([*self._past_a_mishap()])
        figures.update(
            f"writes undone by {'themselves' if self._undos[entry['run']].is_timed_undo else 'the button'}"
            for entry in self._taken_back
        )
        figures["runs on which Undo was pressed"] = len(self._people.asked_to_undo)
        figures.update(f"revisions by {job.revised}" for job in self._revised)
        figures.update(f"sleeps of {seconds} s" for _, seconds, _ in self._slept())
        for answer, times in self._turned_away():
            figures[f"429s to writes, asking for {answer['retry_after']} s"] += 1
            figures["429s after which the write ran"] += bool(times)
        figures["runs taken over from a dead worker"] = len(self._recovered)
        figures["Slack calls failed"] = sum(call.injected for call in self._slack.calls)
        return figures

    def _wrong_undos(self):
        """A write is taken back at most once: when it is due, or after an undo was asked for and approved."""
        undone = defaultdict(list)
        for entry in self._taken_back:
            undone[entry["subject"]].append(entry)
        for (job, tool, subject), call in self._writes.items():
            entries = undone.pop(subject, [])
            if len(entries) > ((tool, subject) in self._ran[job]):
                yield f"{subject} was undone {len(entries)} times"
            elif not entries:
                yield from self._wrongly_left(job, subject, call)
            elif self._undos[entries[0]["run"]].is_timed_undo:
                if not call.undo_after or entries[0]["at"] < call.executed_at + call.undo_after:
                    yield f"{subject} was undone early"
            elif entries[0]["at"] < self._people.approved_undo.get(job, math.inf):
                yield f"{subject} was undone, and nobody had approved that"
        yield from (f"{subject} was undone, and never made" for subject in undone)
        by_run = defaultdict(list)
        for entry in self._taken_back:
            by_run[entry["run"]].append(entry["subject"])
        for subjects in by_run.values():
            if subjects != sorted(subjects, reverse=True):
                yield f"{subjects} were not undone from the latest to the earliest"

    def _wrongly_left(self, job, subject, call):
        """For a write that was never taken back."""
        if call.outcome != "ok":
            return
        if call.undo_after:
            if call.id not in self._told_of:
                yield f"{subject} was never undone, and nobody was told"
        elif call.tool == "send_email" and job in self._people.asked_to_undo:
            replies = [each.plain for each in self._private[self._people.threads[job]]]
            if call.id not in self._undos_in_doubt and not any(LOOKUP_FAILED in each for each in replies):
                yield f"{subject} was not undone, though Undo was pressed. Private replies: {replies}"

    def _wrong_revisions(self):
        for job, ran in self._ran.items():
            yield from (f"{job} ran {call}, which was sent back" for call in ran if "draft" in call[1])
        for job in self._people.sent_back - self._revised:
            yield f"{job} was sent back by {job.revised}, and the model was not told"

    def _slept(self):
        """For each sleep between two calls that ran: its job, its seconds, and the seconds that passed."""
        for job, ran in self._ran.items():
            steps = [("lookup", f"{job} part 0"), *job.writes]
            for (before, after), seconds in zip(pairwise(steps), job.sleeps, strict=True):
                if seconds and before in ran and after in ran:
                    yield job, seconds, ran[after] - ran[before]

    def _turned_away(self):
        """For each busy answer to a write: that answer, and the times at which the write ran afterwards."""
        times = defaultdict(list)
        for entry in self._witness.entries():
            times[entry["run"], entry["tool"], entry["subject"]].append(entry["at"])
        for answer in self._witness.busy_answers():
            if answer["tool"] != "lookup":
                attempts = times[answer["run"], answer["tool"], answer["subject"]]
                yield answer, [at for at in attempts if at > answer["at"]]

    def _wrong_waits(self):
        for job, seconds, passed in self._slept():
            if passed < seconds:
                yield f"{job} slept for {passed:.2f} s, and not {seconds}"
        for answer, times in self._turned_away():
            if times and times[0] < answer["at"] + answer["retry_after"]:
                yield f"{answer['subject']} was tried again sooner than its tool had asked"
            # Only a worker's death may repeat even an idempotent write.
            if len(times) > 1 and answer["run"] not in self._recovered:
                yield f"{answer['subject']} ran {len(times)} times after its tool was busy"
        for (*_, subject), call in self._writes.items():
            if call.outcome == "tool_failed":  # These tools fail in no other way.
                yield f"{subject} was given up on, though its tool was only busy"

    def _wrong_references(self):
        for job, ran in self._ran.items():
            *_, source, last = expected = [(tool, arguments["subject"]) for tool, arguments in job.steps]
            yield from (f"{job} ran {call}, which is not one of its steps" for call in ran.keys() - expected)
            if job.kind == "chain" and last in ran and source not in ran:
                yield f"{job} used the result of a write that never ran"

    def _notes_in(self, spells):
        """For each note that began and ran in a spell: its job, how far in, and whether it was approved."""
        for (job, tool, subject), call in self._writes.items():
            if tool == "note" and call.executed_at and (ran_at := self._ran[job].get((tool, subject))):
                for start, end in spells:
                    if start < call.executed_at and ran_at < end:
                        yield job, call.executed_at - start, (job, tool, subject) in self._people.approved

    def _past_a_mishap(self):
        """Each job, write and later write, where the later one ran and the earlier is not known to have."""
        for job, ran in self._ran.items():
            for earlier, later in combinations(job.writes, 2):
                call = self._writes.get((job, *earlier))
                if later in ran and (earlier not in ran or not call or call.outcome != "ok"):
                    yield job, earlier, later

    def _wrong_order(self):
        for job, earlier, later in self._past_a_mishap():
            call = self._writes.get((job, *earlier))
            known_at = self._ended_at[call.id] if call else math.inf
            if not any(known_at < at < self._ran[job][later] for at in self._people.went_ahead[job]):
                yield f"{job} ran {later} past {earlier}, and nobody had said to carry on"
        for job, ran in self._ran.items():
            if (times := [ran[write] for write in job.writes if write in ran]) != sorted(times):
                yield f"{job} ran its writes out of order"

    def _wrong_reports(self):
        ended_well = {self._jobs[run.id] for run in self.runs if run.state == "done"}
        for job in self._people.threads:
            yield from told.untrue_in_thread(job, self._thread(job), self._ran[job], job in ended_well)
        for job, envelopes in self._people.told.items():
            yield from told.untrue_to_caller(job, envelopes, self._ran[job])

    def _thread(self, job):
        """What Sayso has posted under the message that asked for the job."""
        replies = self._replies[self._people.threads[job]]
        return [
            each.plain for each in replies if each.user == BOT_USER and each.ts not in self._posts_of_undos
        ]


def _by_thread(messages):
    threads = defaultdict(list)
    for message in messages:
        threads[message.thread_ts].append(message)
    return threads
