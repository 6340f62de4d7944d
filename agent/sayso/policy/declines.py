"""Recognising a call that was turned down before its tool changed.

A fingerprint covers the tool's defaults, so a deploy that adds or changes one gives the same call another.
"""

from functools import partial
from typing import Any

import sqlalchemy as sa

from sayso.base.canonical import fingerprint
from sayso.base.outcomes import Code
from sayso.plans import references
from sayso.plans.references import Reference
from sayso.policy.cases import Identity
from sayso.store.states import ProposalState
from sayso.store.tables import Call, Proposal, proposals
from sayso.store.transaction import Transaction, among

# Every version of the request, since a no to an edited call is also a no to what was first sent.
_versions = proposals.alias("versions")
_VERSIONS = (
    sa.select(proposals.c.state, *_versions.c["run_id", "given", "arguments", "templated"])
    .join_from(proposals, _versions, _versions.c.lineage == proposals.c.lineage)
    .where(_versions.c.tool == sa.bindparam("tool"))
)
_TOOL_CHANGED = _versions.c.tool_digest != sa.bindparam("tool_digest")
# A reference names its source by a fingerprint too, so a change to the source's tool has the same effect.
_withdrawn = proposals.alias("withdrawn")
_SOURCE_MAY_HAVE_CHANGED = _versions.c.templated.is_not(None) & sa.exists().where(
    _withdrawn.c.run_id == sa.bindparam("run_id"), among(_withdrawn.c.state, [ProposalState.WITHDRAWN])
)
_IN_RUN = _VERSIONS.where(
    proposals.c.run_id == sa.bindparam("run_id"),
    among(proposals.c.state, (ProposalState.DECLINED, ProposalState.EXPIRED)),
    _TOOL_CHANGED | _SOURCE_MAY_HAVE_CHANGED,
)


def in_run(tx: Transaction, run_id: str, call: Identity, own: Proposal | None) -> Code | None:
    """Whether the same call was declined or expired earlier in the run. `own` is this call's proposal."""
    if not (found := tx.fetch(_IN_RUN, _of_tool(call) | {"run_id": run_id})):
        return None
    given = _given(call)
    if own and own.given and own.fingerprint == call.shown_fingerprint:
        given = _stored(tx, run_id, own.given, own.templated)
    return next((Code(row["state"]) for row in found if _is_same(tx, row, given)), None)


def anywhere(tx: Transaction, call: Identity, *conditions: sa.ColumnElement[bool]) -> bool:
    """Whether the same call is among the proposals that meet the conditions."""
    found = tx.execute(_VERSIONS.where(_TOOL_CHANGED, *conditions).params(_of_tool(call))).mappings().all()
    return any(_is_same(tx, dict(row), _given(call)) for row in found)


def _of_tool(call: Identity) -> dict[str, str]:
    return {"tool": call.tool.name, "tool_digest": call.tool.digest}


def _given(call: Identity) -> dict[str, Any]:
    return call.arguments if call.given is None else call.given


def _is_same(tx: Transaction, row: dict[str, Any], given: Any) -> bool:
    earlier = _stored(tx, row["run_id"], row["given"] or row["arguments"], row["templated"])
    if row["given"]:
        return fingerprint(given) == fingerprint(earlier)
    # Of an edit, and of what 1.1.0 stored, only the arguments with their defaults are known.
    return _is_part_of(given, earlier)


def _stored(tx: Transaction, run_id: str, digest: str, templated: bool | None) -> Any:
    """Stored arguments, with each reference filled whose source has run."""
    arguments = tx.payload(run_id, digest)
    return references.substitute(arguments, partial(_value, tx, run_id)) if templated else arguments


def _value(tx: Transaction, run_id: str, reference: Reference) -> str | int | None:
    source = tx.first(Proposal, run_id=run_id, asked_fingerprint=reference.source)
    if source and source.state == ProposalState.WITHDRAWN and source.given:  # It was listed anew.
        source = tx.first(
            Proposal, run_id=run_id, tool=source.tool, given=source.given, state=ProposalState.USED
        )
    which = {"lineage": source.lineage} if source else {"fingerprint": reference.source}
    call = tx.first(Call, run_id=run_id, outcome=Code.OK, **which)
    return reference.value_in((tx.payload(run_id, call.result) or {}).get("result")) if call else None


def _is_part_of(given: Any, shown: Any) -> bool:
    """Whether filling in defaults, at any depth, could have made `shown` from `given`."""
    if isinstance(given, dict) and isinstance(shown, dict):
        return all(name in shown and _is_part_of(value, shown[name]) for name, value in given.items())
    if isinstance(given, list) and isinstance(shown, list):
        return len(given) == len(shown) and all(map(_is_part_of, given, shown))
    return fingerprint(given) == fingerprint(shown)
