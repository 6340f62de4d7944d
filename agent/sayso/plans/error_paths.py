"""Telling a script's error path from a step that its card showed otherwise, or did not show.

A script makes the same calls whenever it is given the same answers. So a write that its rehearsal did not
find is its own answer to a mishap, provided that nothing else can account for it.
"""

import re
from typing import Any

import sqlalchemy as sa

from sayso.base.canonical import encode
from sayso.ledger.ledger import Ledger
from sayso.plans import references
from sayso.plans.following import Plan
from sayso.plans.steps import Step
from sayso.store.tables import Call, calls
from sayso.store.transaction import Transaction

_STEPS_COMPARED = 50
"""How far ahead to look for a step that is like the call. The bound keeps a long list's cost linear."""
_WORD = re.compile(r"[\w-]+")


def is_on_error_path(ledger: Ledger, plan: Plan, call: Call) -> bool:
    """For a write that is no step of the plan, and that follows a mishap. False if there is any doubt."""
    if not plan.asking or not plan.steps[0].exhaustive or _read_other_data(ledger.tx, plan.asking):
        return False
    sent = ledger.value(call.arguments)
    unasked = (step for step in plan.coming(_STEPS_COMPARED) if step.role in ("allowed", "later"))
    return not any(step.tool == call.tool and _is_like(sent, step) for step in unasked)


def _read_other_data(tx: Transaction, asking: Call) -> bool:
    """Whether a read since `asking` has given another result than it gave in a rehearsal."""
    real, rehearsed = calls.alias(), calls.alias()
    differs = sa.exists().where(
        real.c.run_id == asking.run_id,
        real.c.batch == asking.batch,
        real.c.position > asking.position,
        real.c.scope == "read",
        ~real.c.rehearsal,
        rehearsed.c.rehearsal,
        *(rehearsed.c[column] == real.c[column] for column in ("run_id", "batch", "tool", "arguments")),
        rehearsed.c.result != real.c.result,
    )
    return bool(tx.execute(sa.select(differs)).scalar())


def _is_like(sent: dict[str, Any], step: Step) -> bool:
    """Whether they differ only where a result, the clock or a random value could have changed the step."""
    shown = step.given if step.given is not None else step.arguments or {}
    unknown = references.unfilled(shown) if step.templated else ()
    known = (name for name in shown if name not in unknown)
    return all(_without_numbers(sent.get(name)) == _without_numbers(shown[name]) for name in known)


def _without_numbers(value: Any) -> list[str]:
    return [word for word in _WORD.findall(encode(value)) if not any(map(str.isdigit, word))]
