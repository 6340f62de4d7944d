"""Recognising a call that was turned down before its tool changed.

A fingerprint covers the tool's defaults, so a deploy that adds or changes one gives the same call another.
"""

from typing import Any

import sqlalchemy as sa

from sayso.base.canonical import fingerprint
from sayso.base.outcomes import Code
from sayso.policy.cases import Identity
from sayso.store.states import ProposalState
from sayso.store.tables import Proposal, proposals
from sayso.store.transaction import Transaction, among

# Every version of the request, since a no to an edited call is also a no to what was first sent.
_versions = proposals.alias("versions")
_TURNED_DOWN = (
    sa.select(proposals.c.state, _versions.c.run_id, _versions.c.given, _versions.c.arguments)
    .join_from(proposals, _versions, _versions.c.lineage == proposals.c.lineage)
    .where(_versions.c.tool == sa.bindparam("tool"), _versions.c.tool_digest != sa.bindparam("tool_digest"))
)
_IN_RUN = _TURNED_DOWN.where(
    proposals.c.run_id == sa.bindparam("run_id"),
    among(proposals.c.state, (ProposalState.DECLINED, ProposalState.EXPIRED)),
)


def in_run(tx: Transaction, run_id: str, call: Identity, own: Proposal | None) -> Code | None:
    """Whether the run's same call was declined or expired. `own` is this call's proposal, if it has one."""
    found = tx.fetch(_IN_RUN, _of_tool(call) | {"run_id": run_id})
    given = tx.payload(run_id, own.given) if found and own and own.fingerprint == call.as_shown else None
    return next((Code(row["state"]) for row in found if _is_same(tx, row, call, given)), None)


def anywhere(tx: Transaction, call: Identity, *conditions: sa.ColumnElement[bool]) -> bool:
    """Whether the same call is among the proposals that meet the conditions."""
    found = tx.execute(_TURNED_DOWN.where(*conditions).params(_of_tool(call))).mappings().all()
    return any(_is_same(tx, dict(row), call) for row in found)


def _of_tool(call: Identity) -> dict[str, str]:
    return {"tool": call.tool.name, "tool_digest": call.tool.digest}


def _is_same(tx: Transaction, row: dict[str, Any], call: Identity, given: Any = None) -> bool:
    given = next(each for each in (call.given, given, call.arguments) if each is not None)
    if row["given"]:
        return fingerprint(given) == fingerprint(tx.payload(row["run_id"], row["given"]))
    # Of an edit, and of what 1.1.0 stored, only the arguments with their defaults are known.
    return _is_part_of(given, tx.payload(row["run_id"], row["arguments"]))


def _is_part_of(given: Any, shown: Any) -> bool:
    """Whether filling in defaults, at any depth, could have made `shown` from `given`."""
    if isinstance(given, dict) and isinstance(shown, dict):
        return all(name in shown and _is_part_of(value, shown[name]) for name, value in given.items())
    if isinstance(given, list) and isinstance(shown, list):
        return len(given) == len(shown) and all(map(_is_part_of, given, shown))
    return fingerprint(given) == fingerprint(shown)
