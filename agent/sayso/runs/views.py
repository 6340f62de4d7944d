"""Runs as they stand now, with everything that is needed to show one."""

import base64
from dataclasses import dataclass

import sqlalchemy as sa

from sayso.base.outcomes import Code
from sayso.gate.writes import Write, writes_of
from sayso.store.database import Database
from sayso.store.states import ProposalState, QuestionState
from sayso.store.tables import Call, File, Proposal, Question, Run, calls, runs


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
    writes: list[Write]


def view_run(db: Database, run_id: str) -> RunView:
    """Raises LookupError if there is no such run."""
    with db.snapshot() as tx:
        run = tx.get(Run, run_id)
        made = sa.select(calls.c.tool).where(calls.c.run_id == run_id, sa.not_(calls.c.rehearsal))
        undecided = tx.where(Proposal, run_id=run_id, state=ProposalState.OPEN)
        return RunView(
            run=run,
            task=tx.payload(run_id, run.task) or "",
            answer=tx.payload(run_id, run.answer) or "",
            reason=tx.payload(run_id, run.reason) or "",
            latest_tool=tx.execute(made.order_by(calls.c.requested_at.desc()).limit(1)).scalar(),
            waiting_cards=list(dict.fromkeys(proposal.card_id for proposal in undecided)),
            waiting_question=tx.exists(Question, run_id=run_id, state=QuestionState.OPEN),
            writes=writes_of(tx, run_id),
        )


def recent_runs(db: Database, requester: str, *, limit: int = 10) -> list[str]:
    """The ids of the person's unfinished runs, then of their latest finished ones."""
    theirs = sa.select(runs.c.id).where(runs.c.requester == requester).order_by(runs.c.created_at.desc())
    theirs = theirs.where(runs.c.token.is_(None) | runs.c.thread_ts.is_not(None))  # Not the silent ones.
    with db.read() as tx:
        unfinished = tx.execute(theirs.where(runs.c.ended_at.is_(None))).scalars().all()
        return [*unfinished, *tx.execute(theirs.where(runs.c.ended_at.is_not(None)).limit(limit)).scalars()]


def saved_files(db: Database, run_id: str) -> dict[str, bytes]:
    """What the run's scripts saved, by name. A later file replaces an earlier one of the same name.

    One from a script that then failed says so in its name, and replaces none that is complete.
    """
    found: dict[str, bytes] = {}
    with db.read() as tx:
        for file in sorted(tx.where(File, run_id=run_id), key=lambda file: file.id.order):
            found.pop(incomplete := f"incomplete-{file.name}", None)
            script = tx.get(Call, file.id.rpartition(".")[0])
            name = file.name if script.outcome == Code.OK else incomplete
            found[name] = base64.b64decode(tx.payload(run_id, file.content) or "")
    return found
