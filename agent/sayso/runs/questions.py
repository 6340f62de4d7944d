"""What people say to a run that waits: the answer to its `ask_user`, or a correction of its card."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from sayso.approvals import voting
from sayso.attachments import stored
from sayso.attachments.reading import Attached, Reading
from sayso.base.outcomes import Code, Outcome
from sayso.base.refusals import Refused
from sayso.gate.finish import finish
from sayso.gate.run_state import set_waiting
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.ledger.outages import skipping_on_error
from sayso.requests import Cleared, Pending
from sayso.runs.core import Core
from sayso.runs.handed_files import notes_on, read_files
from sayso.store.database import Database
from sayso.store.notices import Kind
from sayso.store.states import EventKind, QuestionState, RunKind
from sayso.store.tables import Question, Run, questions, runs

_UNANSWERED = {
    QuestionState.EXPIRED: Outcome.error(Code.EXPIRED, "The requester did not answer in time."),
    QuestionState.UNDELIVERABLE: Outcome.error(Code.UNDELIVERABLE, "The question could not be posted."),
}


def ask(lease: Lease, cleared: Cleared, expires: float) -> Outcome | Pending:
    with lease.ledger() as ledger:
        if not (question := ledger.tx.find(Question, cleared.call.id)):
            question = Question(
                id=cleared.call.id,
                run_id=lease.run_id,
                question=ledger.put(cleared.arguments["question"]),
                state=QuestionState.OPEN,
                expires_at=ledger.now + expires,
            )
            ledger.insert(question, EventKind.QUESTION_ASKED)
            ledger.notify(Kind.QUESTION, question.id)
        set_waiting(ledger, question.state == QuestionState.OPEN)
        if question.state == QuestionState.OPEN:
            return Pending()
        unanswered = _UNANSWERED.get(question.state)
        return finish(ledger, cleared.call, unanswered or Outcome.success(ledger.value(question.answer)))


@dataclass(frozen=True)
class Answer:
    key: str
    """The same key answers nothing twice."""
    user: str
    channel: str
    thread_ts: str
    text: str
    shared: str = ""
    attachments: tuple[Attached, ...] = ()


@dataclass(frozen=True)
class Answered:
    notes: tuple[str, ...] = ()
    """What the person should know of their files."""


def awaiting(db: Database, user: str, channel: str) -> list[tuple[Question, str]]:
    """The open questions to this person in this channel, oldest first, each with its thread."""
    waiting = (
        sa.select(questions)
        .join(runs, runs.c.id == questions.c.run_id)
        .where(runs.c.channel == channel, runs.c.requester == user, questions.c.state == QuestionState.OPEN)
        .order_by(questions.c.expires_at)
    )
    with db.read() as tx:
        return [(each, tx.get(Run, each.run_id).thread_ts or "") for each in tx.select(Question, waiting)]


def answer(core: Core, reply: Answer) -> Answered | None:
    """Take the reply as the answer to a question. None if none waits for that person in that thread."""
    key, user = reply.key, reply.user
    waiting = awaiting(core.db, user, reply.channel) if reply.thread_ts else []
    found = [each for each, thread in waiting if thread == reply.thread_ts]
    with core.db.read() as tx:
        if tx.where(Question, answer_key=key):
            return Answered()
        if not found or not (reply.text.strip() or reply.shared or reply.attachments):
            return None
    readings = _read_files(core, found[0].run_id, reply)
    with open_ledger(core.db, found[0].run_id) as ledger:
        question = ledger.tx.get(Question, found[0].id)
        if question.state == QuestionState.OPEN:
            said = "\n".join([reply.text, *_keep_files(ledger, reply, readings)])
            payload = ledger.put(core.scrubber.text(said))
            _close(ledger, question, QuestionState.ANSWERED, actor=user, answer=payload, answer_key=key)
    return Answered(notes_on(readings)) if question.answer_key == key else None


def correct(
    core: Core, run_id: str, ticket: str, reply: Answer, *, private: bool
) -> tuple[voting.Counted | Refused, tuple[str, ...]]:
    """Send a card back with a message's words and files. Also returns what to say of those files."""
    readings = _read_files(core, run_id, reply)

    def hand_over(ledger: Ledger) -> str:
        return core.scrubber.text("\n".join(_keep_files(ledger, reply, readings)))

    click = voting.Click(
        ticket,
        reply.user,
        approve=False,
        reason=core.scrubber.text(reply.text),
        key=reply.key,
        changes=True,
        hand_over=hand_over,
        private=private,
    )
    return voting.decide(core.db, core.in_force, click), notes_on(readings)


def _read_files(core: Core, run_id: str, reply: Answer) -> list[Reading]:
    with core.db.read() as tx:
        taken = [file["name"] for file in stored.descriptions(tx, run_id)]
    return read_files(core, reply.attachments, RunKind.AGENT, reply.channel, reply.thread_ts, taken)


def _keep_files(ledger: Ledger, reply: Answer, readings: list[Reading]) -> list[str]:
    """Returns the lines that tell the model what came with the reply."""
    return stored.handed_over(reply.shared, [stored.keep(ledger, reading) for reading in readings])


def close_all(ledger: Ledger) -> None:
    for question in ledger.tx.where(Question, run_id=ledger.run.id, state=QuestionState.OPEN):
        _close(ledger, question, QuestionState.CANCELLED)


def mark_undeliverable(db: Database, question_id: str) -> None:
    with db.read() as tx:
        question = tx.get(Question, question_id)
    _close_if_open(db, question, QuestionState.UNDELIVERABLE)


def expire_due(db: Database) -> None:
    due = sa.select(questions).where(
        questions.c.state == QuestionState.OPEN, questions.c.expires_at <= time.time()
    )
    with db.read() as tx:
        found = tx.select(Question, due.limit(500))
    for question in found:
        with skipping_on_error(question.run_id):
            _close_if_open(db, question, QuestionState.EXPIRED)


def _close_if_open(db: Database, found: Question, state: QuestionState) -> None:
    with open_ledger(db, found.run_id) as ledger:
        if (question := ledger.tx.get(Question, found.id)).state == QuestionState.OPEN:
            _close(ledger, question, state)


def _close(
    ledger: Ledger,
    question: Question,
    state: QuestionState,
    actor: str | None = None,
    answer: str | None = None,
    answer_key: str | None = None,
) -> None:
    with ledger.changing(question, EventKind(f"question.{state}"), actor=actor):
        question.state, question.answer, question.answer_key = state, answer, answer_key
    ledger.notify(Kind.QUESTION, question.id)
    ledger.wake()
