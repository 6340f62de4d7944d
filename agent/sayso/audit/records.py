"""Audit records: calls and runs as plain JSON. Their field names are public, and never change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from sayso.audit.display import ERASED, gist, identifying_first, utc
from sayso.audit.jobs import job_of
from sayso.audit.known_outcomes import FOUND, KNOWN_OUTCOME
from sayso.audit.reading import Found, Selection, decoded, start_of_payload, whole
from sayso.audit.secrets import mask_of, masks_of
from sayso.base.outcomes import RAN, Code
from sayso.plans import references
from sayso.store.database import Database
from sayso.store.states import TURNED_DOWN, ProposalState
from sayso.store.tables import Run, calls, payloads, people, proposals, runs, votes
from sayso.store.transaction import Transaction, among

Record = dict[str, Any]

CALL_FIELDS = (
    *("call_id", "run_id", "requester", "requester_name", "task", "step", "script_id", "rehearsal"),
    *("tool", "scope", "arguments", "executed_arguments", "valid", "rule", "decisions", "outcome", "result"),
    *("late_outcome", "late_result", "attempts", "duration_ms", "requested_at", "executed_at", "erased"),
    *("caller", "facts", "resolution", "channel", "policy", "undoes", "undone_by", "account", "origins"),
)
_TEXTS = ("arguments", "executed_arguments", "result", "late_result", "facts")


def _payload(chain: sa.ColumnElement[str], digest: sa.ColumnElement[str]) -> sa.ScalarSelect[str]:
    found = sa.select(start_of_payload()).where(payloads.c.chain == chain, payloads.c.digest == digest)
    return found.scalar_subquery()


def _never_made() -> sa.Subquery:
    known: dict[str, sa.ColumnElement[Any]] = {
        **{
            name: proposals.c[name]
            for name in ("id", "run_id", "tool", "scope", "arguments", "facts", "lineage")
        },
        "requester": runs.c.requester,
        "rehearsal": sa.literal(False),
        "valid": sa.literal(True),
        "rule": proposals.c.requirements[0]["rule"].as_string(),
        "outcome": sa.func.coalesce(proposals.c.refusal_code, Code.NOT_REACHED),
        "attempts": sa.literal(0),
        "requested_at": proposals.c.created_at,
    }
    columns = (known.get(each.name, sa.cast(sa.null(), each.type)).label(each.name) for each in calls.c)
    closed = proposals.c.state.in_([*TURNED_DOWN, ProposalState.LAPSED])
    found = sa.select(*columns, proposals.c.templated).join_from(proposals, runs)
    return found.where(proposals.c.call_id.is_(None), closed).subquery("never_made")


NEVER_MADE = _never_made()
"""The calls that a card listed and that will not be made, with the columns of `calls`."""


def _selection_from(source: sa.FromClause) -> Selection:
    names = (*CALL_FIELDS, "id", "lineage", "resolved_by", "resolved_at", "templated")
    return sa.select(
        *(source.c[name] for name in names if name in source.c),
        (source.c.id if source is calls else sa.null()).label("call_id"),
        *(_payload(source.c.run_id, source.c[name]).label(f"{name}_text") for name in _TEXTS),
    )


_BY_ID = [_selection_from(each).where(each.c.id.in_(sa.bindparam("ids"))) for each in (calls, NEVER_MADE)]

_RUNS = (
    sa.select(runs.c.id, runs.c.task, runs.c.caller, runs.c.origin_channel, runs.c.erased_at, people.c.name)
    .add_columns(_payload(runs.c.id, runs.c.task).label("text"))
    .outerjoin(people, people.c.id == runs.c.requester)
    .where(runs.c.id.in_(sa.bindparam("ids")))
)
_UNDONE = sa.select(calls.c.undoes, calls.c.id).where(
    calls.c.undoes.in_(sa.bindparam("ids")), among(KNOWN_OUTCOME, RAN)
)
_VOTES = (
    sa.select(votes, _payload(votes.c.run_id, votes.c.reason).label("text"))
    .where(votes.c.lineage.in_(sa.bindparam("lineages")))
    .order_by(votes.c.at, votes.c.id)
)


def rows_by_id(tx: Transaction, ids: list[str]) -> list[Found]:
    """The rows of `calls` or `NEVER_MADE` that `records_of` needs, in the order of their ids here.

    One is missing if it was only listed when it was found, and the call has been made since.
    """
    rows = {row.id: row for by_id in _BY_ID for row in tx.execute(by_id, {"ids": ids})}
    return [rows[id] for id in ids if id in rows]


def records_of(db: Database, rows: Sequence[Found]) -> Iterator[Record]:
    """One record for each row, made lazily."""
    with db.read() as tx:
        their_runs = tx.execute(_RUNS, {"ids": list({row.run_id for row in rows})}).all()
        undone_by = {row.undoes: row.id for row in tx.execute(_UNDONE, {"ids": [row.id for row in rows]})}
        masks = masks_of(tx, (run.id for run in their_runs))
    of_run = {
        run.id: {
            "requester_name": run.name,
            "caller": run.caller,
            "channel": run.origin_channel or None,
            "task": _value(db, run.id, run.task, run.text),
            "erased": run.erased_at is not None,
        }
        for run in their_runs
    }
    decisions = _decisions(db, [row.lineage for row in rows if row.lineage])
    for row in rows:
        call = row._asdict()
        call |= of_run.get(call["run_id"], {})
        for name in _TEXTS:
            call[name] = _value(db, call["run_id"], call[name], call[f"{name}_text"])
        if call["resolution"]:
            found = {"found": call["resolution"], "user": call["resolved_by"], "at": utc(call["resolved_at"])}
            call["resolution"] = found
        if isinstance(facts := call["facts"], dict):
            call["account"] = facts.pop("account", None)
            facts["fetched_at"] = utc(facts.get("fetched_at"))
            call["origins"] = facts.pop("origins", None)
            call["facts"] = facts if any(facts.values()) else None
        if call.get("templated"):
            call["arguments"] = references.in_words(call["arguments"])
        call["undone_by"] = undone_by.get(call["id"])
        call["decisions"] = decisions.get(call["lineage"], [])
        call["requested_at"], call["executed_at"] = utc(call["requested_at"]), utc(call["executed_at"])
        if mask := masks.get(call["run_id"]):
            call |= {name: mask.over(call.get(name)) for name in (*_TEXTS, "task", "decisions", "origins")}
        yield {name: call.get(name) for name in CALL_FIELDS}


def _decisions(db: Database, lineages: Sequence[str]) -> dict[str, list[Record]]:
    with db.read() as tx:
        cast = tx.execute(_VOTES, {"lineages": lineages}).all() if lineages else ()
    decisions = defaultdict(list)
    for vote in cast:
        reason = _value(db, vote.run_id, vote.reason, vote.text)
        decisions[vote.lineage].append(
            {"user": vote.voter, "name": vote.name, "decision": vote.decision}
            | {"at": utc(vote.at), "reason": reason}
            | ({"void": True} if vote.void else {})
        )
    return decisions


def run_record(db: Database, run: Run) -> Record:
    with db.read() as tx:
        texts = [tx.payload_text(run.id, name) for name in (run.task, run.answer, run.reason)]
        ending = job_of(tx, run.id).ending if run.ended_at else None
        undos = sorted(tx.where(Run, undoes=run.id), key=lambda each: each.created_at)
        undone_by = [each.id for each in undos if any(write.certain for write in job_of(tx, each.id).writes)]
        task, answer, reason = mask_of(tx, run.id).over([*map(decoded, texts)])
    return {
        "run_id": run.id,
        "requester": run.requester,
        "caller": run.caller,
        "origin": run.origin,
        "channel": run.origin_channel or None,
        "task": task,
        "status": run.state,
        "ending": ending,
        "answer": answer,
        "reason": reason,
        "cancelled_by": run.cancelled_by,
        "undoes": run.undoes,
        "undone_by": undone_by,
        "steps": run.steps,
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "cached_tokens": run.cached_tokens,
        "requested_at": utc(run.created_at),
        "ended_at": utc(run.ended_at),
        "erased": run.erased_at is not None,
    }


def known_outcome_of(call: Record) -> tuple[str, str]:
    """A record's outcome as now known and, if its caller was told another, how that came to be known."""
    if call["late_outcome"]:
        return call["late_outcome"], f"came late, after {call['outcome']}"
    if resolution := call["resolution"]:
        return FOUND[resolution["found"]], f"found by a person, after {call['outcome']}"
    return call["outcome"], ""


def gist_of_arguments(call: Record, length: int) -> str:
    """The arguments that the call ran with or, if it never ran, those that it asked for."""
    arguments = call["arguments"] if call["executed_arguments"] is None else call["executed_arguments"]
    if isinstance(arguments, dict):
        arguments = identifying_first(arguments)
    return ERASED if call["erased"] else gist(arguments, length) or "no arguments"


def as_on_card(facts: Any) -> Record | None:
    """A call's facts with only what its card showed. They may come from a tool that is denied to everyone."""
    return facts | {"values": None, "preview": None} if isinstance(facts, dict) else None


def _value(db: Database, chain: str, digest: str | None, start: str | None) -> Any:
    return None if start is None else decoded(whole(db, chain, digest, start))
