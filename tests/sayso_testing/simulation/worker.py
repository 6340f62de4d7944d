"""A worker that takes the job one call at a time through the real gate. It stands in for the sandbox too."""

import json
from contextlib import suppress
from dataclasses import replace

from sayso.base.outcomes import Code, Outcome
from sayso.config.schema import Limits
from sayso.gate.attempts import context_of
from sayso.gate.execute import Returned
from sayso.gate.journal import Journal
from sayso.gate.run_state import set_waiting_for
from sayso.gate.toolbox import Offer
from sayso.plans import following
from sayso.plans.rehearsal import Ended
from sayso.policy import catalogue
from sayso.requests import Cleared, Pending, Postponed, Request
from sayso.runs.ending import end_run
from sayso.runs.scripts import pauses
from sayso.runs.scripts.running import _program, end_script
from sayso.store.ids import CallId
from sayso.store.states import RunState
from sayso.tools.definition import SignInRequired
from sayso.tools.own import SCHEDULE_TASK
from sayso.worker import claiming
from sayso_sandbox.protocol import COMPUTED, End, reference_marker
from sayso_testing.simulation.installation import BUSY_FOR, Killed
from sayso_testing.simulation.record import HOSTILE_LINK, Pass
from sayso_testing.team import CAT

LEASE = 15
SCRIPT_CALL = ("run_script", '{"code": "pass"}')


def _die(_):
    raise Killed


class Worker:
    def __init__(self, installation, oracle):
        self._site, self._oracle, self._job = installation, oracle, oracle.job
        self._is_script = self._job.by != "reply"
        self.start(idempotent=False, cascade=True)

    def take_on(self, run_id):
        self._run_id = run_id
        self._next_pass()

    def start(self, *, idempotent, cascade):
        """As a new process, which may have other tools."""
        self.runtime = self._site.worker(
            self._oracle.policy, idempotent=idempotent, cascade=cascade, personal=self._job.personal
        )
        self.core, self._registry, self.lease = self.runtime.core, self.runtime.registry, None
        self.core.publish_policy("worker")
        with self._site.db.write() as tx:
            catalogue.publish(tx, [SCHEDULE_TASK, *(tool.spec for tool in self._registry.tools().values())])

    def step(self, fate):
        """Besides the tool's fates: a script "skips" it, or the worker is "killed" rehearsing or writing."""
        if not (self.lease or self._claim()):
            return
        if self._line > len(self._job.lines):
            self._end_pass()
        elif not (request := self._request(self._line, self._ids)):
            self._line += 1
        elif self._is_asleep(request):
            return
        elif (
            fate == "skips"
            and not self._job.pause_before(self._line)
            and self._is_script
            and self._line not in self._oracle.current.attempted
        ):
            if self._line in self._oracle.current.steps:  # Otherwise nobody ever expected it.
                self._oracle.went_wrong(self._line, self._site.now)
            self._line += 1
        else:
            try:
                self._present(request, fate)
            except Postponed as postponed:
                self._park(postponed.wait)

    # A pass through the job

    def _next_pass(self):
        self._oracle.passes.append(Pass())
        self._number = len(self._oracle.passes)
        self._reply = CallId(self._run_id).child(self._number)
        self.batch = self._reply.child(1) if self._is_script else self._reply
        self._line, self._answered = 1, []
        self._ids = {}
        """By line, what the script has been given."""

    def _claim(self):
        if lease := claiming.claim(self._site.db, self._run_id, LEASE):
            offer = Offer(names=(SCRIPT_CALL[0], *self._registry.tools()))
            self.lease, self._gate = lease, self.runtime.gate(lease, offer)
            self._enter_pass()
        return self.lease

    def _enter_pass(self):
        """Begin it, or replay it as far as it had come."""
        db = self._site.db
        if self._is_script:
            request = Request(self.batch, self._reply, self._number, 1, *SCRIPT_CALL)
            self._script = self._gate.present(request, Journal.load(db, self._run_id, self._reply))
            if not isinstance(self._script, Cleared):
                self._end_run(RunState.FAILED, reason=self._script.message)
                return
            _program(self.lease, self._script, "UTC")  # This stores the script.
        self._journal = Journal.load(db, self._run_id, self.batch)
        for request, outcome in self._answered:
            assert self._gate.present(request, self._journal) == outcome, "a replay went another way"

    def _end_pass(self):
        if self._is_script:
            outcome = end_script(self.lease, self._script.call, End("ok", "All sent.", "", ()), Code.OK)
            ending = json.loads(outcome.envelope).get("writes", {}).get("ending", "done")
            if ending == "done" and self._number == 1:  # A later script's report leaves out the repeats.
                self._oracle.check_done("the script's result says done")
        else:
            with self.lease.ledger() as ledger:
                following.lapse(ledger, self.batch)
        if self._number == self._job.passes:
            self._end_run(RunState.DONE, answer="All sent.")
        else:
            self._next_pass()
            self._enter_pass()

    def _end_run(self, state, **words):
        with self.lease.ledger() as ledger:
            end_run(ledger, state, **words)
        self.lease = None

    # One call

    def _request(self, line, ids, ahead=0):
        """None if the script leaves the line out."""
        call, position = self._job.lines[line - 1], len(self._answered) + ahead + 1
        if (note := ids.get(line - 1) if call.chained and line > 1 and self._is_script else "") is None:
            return None
        note = note or (HOSTILE_LINK if self._job.hostile and line % 2 else "")
        options = {} if call.cascade is None else {"cascade": call.cascade}
        arguments = json.dumps({"line": line, "amount": call.amount, "options": options, "note": note})
        caller = ("script", self.batch) if self._is_script else ("model", None)
        return Request(
            self.batch.child(position), self.batch, self._number, position, call.tool, arguments, *caller
        )

    def _present(self, request, fate):
        self._oracle.current.attempted.add(self._line)
        try:
            passed = self._gate.present(request, self._journal, _die if fate == "killed" else self._rehearse)
        except Killed:
            self.lease = None
            return
        if isinstance(passed, Cleared) and fate in ("ok", "fails", "breaks"):
            with suppress(Postponed):  # It waits, and the line before it goes on.
                self._overtake(request)
        if isinstance(passed, Pending):
            self._park()
        elif outcome := self._execute(passed, fate) if isinstance(passed, Cleared) else passed:
            self._answered.append((request, outcome))
            self._note(outcome)
            self._line += 1

    def _overtake(self, under_way):
        """Let the next line begin beside this one, if it may, and end first."""
        line = self._line + 1
        call = self._job.lines[line - 1] if line <= len(self._job.lines) else None
        if not (call and call.beside and self._is_script) or call.chained or call.pause:
            return
        request = replace(self._request(line, self._ids, ahead=1), beside=under_way.position)
        if self._journal.get(request):
            return
        for passed in self._gate.present_together([request], self._journal, lambda: True):
            self._oracle.current.attempted.add(line)
            if isinstance(passed, Cleared):
                self._execute(passed, "ok")
                self._site.reached["a write began beside another"] += 1

    def _is_asleep(self, request):
        if not (seconds := self._job.pause_before(self._line)) or self._journal.get(request):
            return False
        self._oracle.current.not_before.setdefault(self._line, self._site.now + seconds)
        wait = pauses.begin_pause(self.lease, self.batch, request.position, seconds, None)
        if asleep := wait.until > self._site.now:
            self._park(wait)
        return asleep

    def _park(self, wait=None):
        with self.lease.ledger() as ledger:
            set_waiting_for(ledger, wait)
        claiming.release(self.lease, wait and wait.until)
        self.lease = None

    def _note(self, outcome):
        if outcome.code == Code.OK:
            self._ids[self._line] = outcome.result["id"]
            return
        self._site.reached["an allowed step was skipped"] += outcome.code == Code.SKIPPED
        if outcome.code in (Code.TOOL_FAILED, Code.OUTCOME_UNKNOWN):
            self._oracle.current.doomed[self._line] = self._site.now
        self._oracle.went_wrong(self._line, self._site.now, in_doubt=outcome.code == Code.OUTCOME_UNKNOWN)

    def _execute(self, cleared, fate):
        """None if the worker did not live to record the outcome, or the call is to be asked about again."""
        site = self._site
        site.fate, site.received = fate if fate in ("fails", "breaks", "stale", "busy") else "ok", []
        if fate == "killed":
            context = context_of(self._run_id, CAT, cleared.call.id)
            outcome = self.lease = None
            try:
                self._registry.tools()[cleared.tool.name].invoke(cleared.arguments, context)
            except SignInRequired:
                return None
        else:
            try:
                outcome = self._gate.execute(cleared)
            except Postponed:
                for delivery in site.received:  # There is none if the sign-in had ended.
                    self._oracle.turned_away(delivery, site.now + BUSY_FOR)
                site.reached["a sign-in ended under a write"] += not site.received
                raise
            except Returned:
                self._park()
                self._oracle.check(*site.received)  # It counts as no attempt: the next needs new votes.
                return None
        assert site.received, "a call that was cleared never reached its tool"
        for delivery in site.received:
            self._oracle.judge(delivery)
        return outcome

    def _rehearse(self, rehearsal):
        ids, ahead, current = dict(self._ids), 0, self._oracle.current
        current.to_come = set()
        rehearsed = pauses.RehearsedPauses(rehearsal, Limits())
        for line in range(self._line, len(self._job.lines) + 1):
            if not (request := self._request(line, ids, ahead)):
                continue
            if ahead:
                assert rehearsed.allow(request, self._job.pause_before(line), 0)
            answer, ahead = rehearsal.consider(request), ahead + 1
            rehearsed.note_step()
            if isinstance(answer, Ended):
                return
            current.steps.add(line)
            current.to_come.add(line)
            if isinstance(answer, Outcome):
                current.doomed.setdefault(line, self._site.now)
            else:
                ids[line] = (
                    reference_marker(request.position, ("id",), False) if answer.referable else COMPUTED
                )
