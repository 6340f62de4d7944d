"""What a token has done across its runs, as far as that bears on its next call."""

from dataclasses import dataclass

import sqlalchemy as sa

from sayso.policy.cases import Case
from sayso.store.states import ProposalState
from sayso.store.tables import TOKEN_ASKED, Run, Token, proposals, runs
from sayso.store.transaction import Transaction

HOUR = 3600


@dataclass(frozen=True)
class TokenHistory:
    stopped: str | None = None
    """See `why_stopped`."""
    declined: bool = False
    """The same call of this token's was declined within `limits.token_repeats`."""
    approvals: int = 0
    """How many of its other runs have asked for approval in the past hour."""


def why_stopped(token: Token, now: float) -> str | None:
    """A sentence, or None while the token is good."""
    if token.revoked_at is not None:
        return f"The token {token.name} was revoked."
    if token.expires_at is not None and token.expires_at <= now:
        return f"The token {token.name} has expired."
    return None


def history_of(tx: Transaction, run: Run, case: Case, now: float, *, asked: bool) -> TokenHistory:
    """`asked` says that people already have this call before them, so that it can cost them no new card."""
    if not run.token:
        return TokenHistory()
    stopped = why_stopped(tx.get(Token, run.token), now)
    if asked or not any(match.rule.requirement for match in case.matches):
        return TokenHistory(stopped)
    others = sa.select(runs.c.id).where(TOKEN_ASKED, runs.c.token == run.token, runs.c.id != run.id)
    same = {case.fingerprint, case.asked_fingerprint}
    declined = sa.exists().where(
        proposals.c.run_id.in_(others),
        proposals.c.state == ProposalState.DECLINED,
        proposals.c.decided_at > now - case.policy.config.limits.token_repeats,
        proposals.c.asked_fingerprint.in_(same) | proposals.c.fingerprint.in_(same),
    )
    recent = others.where(runs.c.created_at > now - HOUR).with_only_columns(sa.func.count())
    was_declined, approvals = tx.execute(sa.select(declined, recent.scalar_subquery())).one()
    return TokenHistory(stopped, was_declined, 0 if run.approvals else approvals)
