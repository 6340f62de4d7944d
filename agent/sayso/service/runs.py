"""Starting, cancelling and reading runs, and answering their questions."""

import base64
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from sayso.approvals.audience import THREAD, Audience, Viewer
from sayso.audit.jobs import Job, job_of
from sayso.audit.secrets import mask_of
from sayso.audit.writes import Write
from sayso.base.masking import Mask
from sayso.base.outcomes import Code
from sayso.base.refusals import Cause, Refused
from sayso.ledger.ledger import open_ledger
from sayso.plans import private_results, references
from sayso.runs import questions, starting
from sayso.runs.core import Core
from sayso.runs.ending import end_run
from sayso.runs.questions import Answer, Answered
from sayso.runs.starting import LATE_AFTER, Origin, Started, Task
from sayso.store import notices
from sayso.store.ids import RUN_ID
from sayso.store.notices import Kind
from sayso.store.states import Decision, EventKind, ProposalState, QuestionState, RunState
from sayso.store.tables import Call, Card, File, Proposal, Question, Run, Vote, calls, runs
from sayso.store.transaction import NoSuchRow, Signal, Transaction
from sayso.undo.starting import has_undo
from sayso.undo.status import UndoStatus, undo_status

__all__ = ["LATE_AFTER", "Answer", "CallView", "Origin", "QuestionView", "RunView", "Runs", "Started", "Task"]


@dataclass(frozen=True)
class RunView:
    run: Run
    task: str
    answer: str
    """The model's Markdown. It can be empty even when the run is done."""
    reason: str
    """Why it failed or was cancelled."""
    latest_tool: str | None
    waiting_cards: list[str]
    waiting_question: bool
    job: Job
    """A write whose text belongs elsewhere than in the run's thread has no arguments and no `why`."""
    cards: list[str] = field(default_factory=list)
    """The ids of all its cards, the oldest first."""
    can_be_undone: bool = False
    undo: UndoStatus = field(default_factory=UndoStatus)

    @property
    def writes(self) -> list[Write]:
        """The writes that ran, or may have."""
        return self.job.changes


@dataclass(frozen=True)
class CallView:
    call: Call
    arguments: dict[str, Any]
    """As the tool received them."""
    cards: list[str]
    """The ids of the cards that showed it."""
    approvers: list[str]
    in_thread: dict[str, Any] = field(default_factory=dict)
    """The arguments, if they belong in the run's thread."""
    on_card: dict[str, Any] = field(default_factory=dict)
    """The arguments, with a reference in place of any result that the readers of its card may not see."""


@dataclass(frozen=True)
class QuestionView:
    question: Question
    text: str
    thread_ts: str
    """The thread of its run, or "" until the run has one."""


class Runs:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db

    def start(self, task: Task) -> Started | Refused:
        return starting.start_run(self._core, task)

    def refuse(self, user: str, channel: str | None, reason: str) -> None:
        """Audit a task that the caller turned down without trying to `start` it."""
        starting.record_refusal(self._db, user, channel, reason)

    def cancel(self, run_id: str, user: str) -> Refused | None:
        missing = Refused(Cause.NOT_FOUND, "There is no run with that id. `/sayso status` lists yours.")
        if not RUN_ID.fullmatch(run_id):
            return missing
        try:
            with open_ledger(self._db, run_id) as ledger:
                people = self._core.people(ledger.tx)
                if user != ledger.run.requester and not people.is_admin(user):
                    refused = Refused(
                        Cause.NOT_ALLOWED, "Only the person who started a run, or an admin, can cancel it."
                    )
                elif ledger.run.is_timed_undo and not people.is_admin(user):
                    refused = Refused(
                        Cause.NOT_ALLOWED, "Only an admin can cancel an undo whose time has come."
                    )
                elif ledger.run.ended_at:
                    refused = Refused(Cause.TOO_LATE, f"That run has already ended ({ledger.run.state}).")
                else:
                    reason = f"{people.name(user)} cancelled the run."
                    end_run(ledger, RunState.CANCELLED, reason=reason, by=user)
                    ledger.tx.signal(Signal.STOP, run_id)
                    return None
                ledger.append(EventKind.CANCEL_REFUSED, {"reason": refused.reason}, actor=user)
                return refused
        except NoSuchRow:
            return missing

    # Showing

    def view(self, run_id: str) -> RunView:
        """Raises LookupError if there is no such run."""
        with self._db.snapshot() as tx:
            run = tx.get(Run, run_id)
            made = sa.select(calls.c.tool).where(calls.c.run_id == run_id, sa.not_(calls.c.rehearsal))
            undecided = tx.where(Proposal, run_id=run_id, state=ProposalState.OPEN)
            job, undo = _for_thread(tx, run), undo_status(tx, run_id)
            ran = (each.call for each in job.writes if each.certain and each.call)
            standing = {call.tool for call in ran if call.id not in undo.settled}
            view = RunView(
                run=run,
                task=tx.payload(run_id, run.task) or "",
                answer=tx.payload(run_id, run.answer) or "",
                reason=tx.payload(run_id, run.reason) or "",
                latest_tool=tx.execute(made.order_by(calls.c.requested_at.desc()).limit(1)).scalar(),
                waiting_cards=list(dict.fromkeys(proposal.card_id for proposal in undecided)),
                waiting_question=tx.exists(Question, run_id=run_id, state=QuestionState.OPEN),
                job=job,
                can_be_undone=has_undo(self._core, tx, run, standing),
                undo=undo,
                cards=[card.id for card in sorted(tx.where(Card, run_id=run_id), key=lambda c: c.created_at)],
            )
            return mask_of(tx, run_id).over(view)

    def recent(self, requester: str, *, limit: int = 10) -> list[str]:
        """The ids of the person's unfinished runs, then of their latest finished ones."""
        theirs = sa.select(runs.c.id).where(runs.c.requester == requester).order_by(runs.c.created_at.desc())
        # A token's call that never appeared in Slack is left out.
        theirs = theirs.where(runs.c.token.is_(None) | runs.c.thread_ts.is_not(None))
        with self._db.read() as tx:
            unfinished = tx.execute(theirs.where(runs.c.ended_at.is_(None))).scalars().all()
            finished = tx.execute(theirs.where(runs.c.ended_at.is_not(None)).limit(limit)).scalars().all()
        return [*unfinished, *finished]

    def unfinished_in(self, channel: str, thread_ts: str) -> list[Run]:
        """The thread's runs that have not ended, the oldest first."""
        with self._db.read() as tx:
            found = tx.where(Run, channel=channel, thread_ts=thread_ts)
        return sorted((run for run in found if not run.ended_at), key=lambda run: run.created_at)

    def shared_with(self, requester: str, key: str) -> str | None:
        return starting.shared_with(self._db, requester, key)

    def requester_of(self, run_id: str) -> str | None:
        """None if there is no such run."""
        with self._db.read() as tx:
            run = tx.find(Run, run_id) if RUN_ID.fullmatch(run_id) else None
        return run.requester if run else None

    def saved_files(self, run_id: str) -> dict[str, bytes]:
        """What the run's scripts saved, by name. A later file replaces an earlier one of the same name.

        The name of a file whose script then failed says so, and that file never replaces a complete one.
        """
        found: dict[str, bytes] = {}
        with self._db.read() as tx:
            mask = mask_of(tx, run_id)
            for file in sorted(tx.where(File, run_id=run_id), key=lambda file: file.id.order):
                found.pop(incomplete := f"incomplete-{file.name}", None)
                script = tx.get(Call, file.id.rpartition(".")[0])
                name = file.name if script.outcome == Code.OK else incomplete
                found[name] = _masked_file(mask, base64.b64decode(tx.payload(run_id, file.content) or ""))
        return found

    def view_call(self, call_id: str) -> CallView:
        with self._db.read() as tx:
            call = tx.get(Call, call_id)
            asked = tx.where(Proposal, lineage=call.lineage) if call.lineage else []
            votes = tx.where(Vote, lineage=call.lineage, decision=Decision.APPROVE) if call.lineage else []
            run, card_readers = tx.get(Run, call.run_id), Viewer.of_cards(asked)
            audience = Audience(tx, run)
            sent = tx.payload(call.run_id, call.executed_arguments) or {}
            last = max(asked, key=lambda each: each.version, default=None)
            listed = tx.payload(call.run_id, last.arguments) if last and last.templated else None
            card_sees = partial(audience.includes, card_readers)
            on_card = sent if all(map(card_sees, references.sources(listed))) else references.in_words(listed)
            in_thread = on_card if audience.includes(THREAD, call.lineage) else {}
            view = CallView(
                call,
                sent,
                sorted({proposal.card_id for proposal in asked}),
                sorted({vote.voter for vote in votes if not vote.void}),
                private_results.mask_for(tx, run, THREAD).over(in_thread),
                private_results.mask_for(tx, run, card_readers).over(on_card),
            )
            return mask_of(tx, call.run_id).over(view)

    # Questions

    def view_question(self, question_id: str) -> QuestionView:
        with self._db.read() as tx:
            return _question_view(tx, tx.get(Question, question_id))

    def questions_awaiting(self, user: str, channel: str) -> list[QuestionView]:
        """The open questions to this person in this channel, the oldest first."""
        waiting = questions.awaiting(self._db, user, channel)
        with self._db.read() as tx:
            return [_question_view(tx, question) for question, _ in waiting]

    def answer(self, reply: Answer) -> Answered | None:
        """Answer a run's question. None if no question in that thread waits for this person."""
        return questions.answer(self._core, reply)

    # What became of the run's messages in Slack

    def place(self, run_id: str, channel: str, thread_ts: str) -> None:
        """Note the thread that carries the run. What waits in an earlier thread is announced again."""
        with open_ledger(self._db, run_id) as ledger:
            if ((run := ledger.run).channel, run.thread_ts) == (channel, thread_ts):
                return
            if run.thread_ts:
                for proposal in ledger.tx.where(Proposal, run_id=run_id, state=ProposalState.OPEN):
                    ledger.notify(Kind.CARD, proposal.card_id)
                for question in ledger.tx.where(Question, run_id=run_id, state=QuestionState.OPEN):
                    ledger.notify(Kind.QUESTION, question.id)
            with ledger.changing(run, EventKind.RUN_PLACED):
                run.channel, run.thread_ts = channel, thread_ts

    def mark_private(self, run_id: str) -> None:
        """Note that the run's channel is private, so that cards elsewhere do not quote its calls."""
        with open_ledger(self._db, run_id) as ledger:
            ledger.run.private = True

    def announce_again(self, run_id: str, kind: Kind, subject: str) -> None:
        """Have a deleted message posted again, unless the run has ended."""
        with self._db.write() as tx:
            if not tx.get(Run, run_id, lock=True).ended_at:
                notices.post(tx, kind, subject, run_id)

    def mark_question_undeliverable(self, question_id: str) -> None:
        questions.mark_undeliverable(self._db, question_id)


def _for_thread(tx: Transaction, run: Run) -> Job:
    job, sees = job_of(tx, run.id), partial(Audience(tx, run).includes, THREAD)
    results = private_results.mask_for(tx, run, THREAD)
    writes = [
        results.over(write) if sees(write.lineage) else replace(write, arguments={}, why="", known=None)
        for write in job.writes
    ]
    return replace(job, writes=writes)


def _masked_file(mask: Mask, content: bytes) -> bytes:
    """Hide secret arguments in a text file. Any other file is left alone, since it would be damaged."""
    try:
        return mask.over(content.decode()).encode() if mask else content
    except UnicodeDecodeError:
        return content


def _question_view(tx: Transaction, question: Question) -> QuestionView:
    text = mask_of(tx, question.run_id).over(tx.payload(question.run_id, question.question) or "")
    return QuestionView(question, text, tx.get(Run, question.run_id).thread_ts or "")
