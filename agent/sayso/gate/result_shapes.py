"""What a run is told to expect from each tool, so that it can chain calls without looking first."""

from collections.abc import Iterable
from contextlib import suppress

import sqlalchemy as sa
from pydantic_core import from_json

from sayso.base.canonical import encode
from sayso.base.outcomes import Code
from sayso.schemas import shapes
from sayso.schemas.shapes import Shape
from sayso.store.tables import calls, payloads, runs
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec

RESULTS_READ = 8
CALLS_SEARCHED = 1000
CHARACTERS_READ = 8000

_LATEST = (
    sa.select(calls.c.run_id, calls.c.result, calls.c.outcome, calls.c.requester)
    .where(calls.c.tool == sa.bindparam("tool"))
    .order_by(calls.c.requested_at.desc())
    .limit(CALLS_SEARCHED)
    .subquery()
)
_RESULTS = (
    sa.select(sa.func.substr(payloads.c.body, 1, CHARACTERS_READ))
    .join_from(
        _LATEST, payloads, (payloads.c.chain == _LATEST.c.run_id) & (payloads.c.digest == _LATEST.c.result)
    )
    .join(runs, runs.c.id == _LATEST.c.run_id)
    .where(runs.c.personal.is_(None))
    .where(_LATEST.c.outcome == Code.OK, _LATEST.c.requester == sa.bindparam("requester"))
    .limit(RESULTS_READ)
)


def result_shapes(tx: Transaction, tools: Iterable[ToolSpec], requester: str) -> dict[str, Shape]:
    """By tool, where anything useful is known.

    Keys are learnt only from the requester's own calls, since a key can be data, such as a login.
    None comes from a run that used their own account, since the next run may answer in a channel.
    """
    known = {}
    for tool in tools:
        shape = shapes.declared(tool.returns)
        if shapes.is_vague(shape):
            shape = _seen(tx, tool, requester)
        if not shapes.is_vague(shape):
            known[tool.name] = shape
    return known


def _seen(tx: Transaction, tool: ToolSpec, requester: str) -> Shape:
    starts = tx.execute(_RESULTS, {"tool": tool.name, "requester": requester}).scalars()
    results = []
    for start in dict.fromkeys(starts):
        with suppress(ValueError):  # This parser refuses a lone surrogate.
            results.append(from_json(start, allow_partial=True).get("result"))
    # One result cannot show which of its keys are data, and an empty one shows nothing.
    telling = [each for each in results if each]
    return shapes.shared_by(telling) if len(telling) > 1 else shapes.ANY


def described(tool: ToolSpec, shape: Shape | None) -> str:
    """The tool's description, as the model reads it."""
    if shape is None:
        return tool.description
    lead = "Earlier results had" if shapes.is_vague(shapes.declared(tool.returns)) else "Its result is"
    return f"{tool.description}\n{lead}: {encode(shape)}"
