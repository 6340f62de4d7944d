"""Telling a token's retry of a call from a new call that is the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from sayso.audit.jobs import APPROVAL_ONLY
from sayso.audit.known_outcomes import KNOWN_OUTCOME, known_outcome
from sayso.base.canonical import digest, encode, fingerprint
from sayso.base.outcomes import Code
from sayso.policy.assess import REMEMBERED
from sayso.store.tables import Call, Run, Token, calls, runs
from sayso.store.transaction import Transaction

UNCOLLECTED_SECONDS = 600
"""An outcome that its caller never got waits at least this long, whatever `token_repeats` is."""

# A call has a fingerprint if it is a write, or needed approval. In a script, any such call will do.
_IS_REMEMBERED = sa.exists().where(
    calls.c.run_id == runs.c.id, calls.c.fingerprint.is_not(None), KNOWN_OUTCOME.in_(REMEMBERED)
)


@dataclass(frozen=True)
class Sent:
    """What a retry has in common with the call that it repeats."""

    tool: str
    arguments: object
    """With the defaults filled in, so that spelling one out makes no new call."""
    payload: str
    """The tool and the arguments as they came. Defaults can change in a deploy, and this cannot."""
    key: str | None

    def key_for(self, token_id: str | None) -> str:
        return digest(encode([token_id, self.key]))

    def fingerprint_for(self, token_id: str | None) -> str:
        return fingerprint([token_id, self.tool, self.arguments])

    def is_like(self, run: Run) -> bool:
        if run.erased_at:
            return True  # Nothing is left to compare, and its caller is told that its outcome was erased.
        same_text = run.submitted == digest(self.payload)
        return same_text or run.submitted_fingerprint == self.fingerprint_for(run.token)


def by_key(tx: Transaction, namesakes: Sequence[Token], sent: Sent) -> Run | None:
    """The call that has the key, whatever its tool and arguments.

    Revoking a token cancels its waiting calls, so one of its keys is free again if nothing came of the call.
    """
    unrevoked = [each.id for each in namesakes if each.revoked_at is None]
    taken = sa.select(runs).where(
        runs.c.key.in_([sent.key_for(each.id) for each in namesakes]),
        runs.c.token.in_(unrevoked) | runs.c.ended_at.is_(None) | _IS_REMEMBERED,
    )
    return next(iter(tx.select(Run, taken.order_by(runs.c.created_at.desc()))), None)


def by_likeness(
    tx: Transaction, namesakes: Sequence[Token], sent: Sent, now: float, window: float
) -> Run | None:
    """The same call, if it is under way, or ended within the window and still answers for this one."""
    ids = [each.id for each in namesakes]
    alike = sa.select(runs).where(
        runs.c.submitted_fingerprint.in_(map(sent.fingerprint_for, ids))
        | ((runs.c.submitted == digest(sent.payload)) & runs.c.token.in_(ids))
    )
    if sent.tool in APPROVAL_ONLY:
        alike = alike.where(runs.c.key == runs.c.id)  # An approval that was asked with a key is that key's.
    if under_way := tx.select(Run, alike.where(runs.c.ended_at.is_(None)).order_by(runs.c.created_at)):
        return under_way[0]
    uncollected = runs.c.collected_at.is_(None) & (runs.c.ended_at > now - UNCOLLECTED_SECONDS)
    lately = (runs.c.ended_at > now - window) | uncollected
    ended = alike.where(lately, _IS_REMEMBERED).order_by(runs.c.ended_at.desc()).limit(1)
    return next((run for run in tx.select(Run, ended) if not _is_spent(tx, run, ids)), None)


def _is_spent(tx: Transaction, run: Run, token_ids: list[str]) -> bool:
    """Whether the same call would now be a new one: its approval was used, or another write has followed."""
    if not run.collected_at:
        return False  # A caller that never got the outcome can only be retrying.
    made = [call for call in tx.where(Call, run_id=run.id) if call.fingerprint]
    if any(known_outcome(call) == Code.OUTCOME_UNKNOWN for call in made):
        return False  # Its caller was told not to repeat it until a person has checked.
    if any(call.tool in APPROVAL_ONLY and call.outcome == Code.OK for call in made):
        return True
    began = min(call.executed_at or run.collected_at for call in made)
    other_write = sa.exists().where(
        calls.c.run_id == runs.c.id,
        runs.c.id != run.id,
        runs.c.token.in_(token_ids),
        calls.c.scope == "write",
        calls.c.executed_at > began,
        KNOWN_OUTCOME != Code.TOOL_FAILED,
    )
    # Each of the two has an index: the writes that were asked for since then, and those that had waited.
    asked_since = other_write.where(calls.c.requester == run.requester, calls.c.requested_at > began)
    waited = other_write.where(calls.c.executed_at > calls.c.requested_at)
    return bool(tx.execute(sa.select(asked_since | waited)).scalar())
