"""What a token has done across its runs, as far as that bears on its next call."""

from dataclasses import dataclass, replace

import sqlalchemy as sa

from sayso.policy import declines
from sayso.policy.cases import Case
from sayso.store.states import ProposalState, RunKind
from sayso.store.tables import TOKEN_ASKED, Run, Token, calls, proposals, runs
from sayso.store.transaction import Transaction

HOUR = 3600


@dataclass(frozen=True)
class TokenHistory:
    stopped: str | None = None
    """Why the caller may make no more calls."""
    declined: bool = False
    """The same call of this token's was declined within `limits.token_repeats`."""
    approvals: int = 0
    """In how many of its other runs a rule asked for approval in the past hour. Zero if in this one too."""
    other_approvals: int = 0
    """How many of its other runs asked for any approval in the past hour, for origins too."""


def why_stopped(token: Token, now: float) -> str | None:
    """A sentence, or None while the token is good."""
    if token.revoked_at is not None:
        return f"The token {token.name} was revoked."
    if token.expires_at is not None and token.expires_at <= now:
        return f"The token {token.name} has expired."
    return None


def name_clash(name: str) -> str:
    """Why a token and a playbook with one name are both refused."""
    return (
        f"A token and a playbook are both named {name}, so a rule for that `caller` would fit both. "
        "An admin must give one of them another name."
    )


def namesakes(tx: Transaction, token: Token) -> list[Token]:
    """The token and the revoked ones that had its name, so that rotating it forgets none of its calls."""
    return tx.where(Token, name=token.name)


def history_of(tx: Transaction, run: Run, case: Case, now: float, *, asked: bool) -> TokenHistory:
    """`asked` means that the call is already on a card, so the token's limits on new cards do not apply."""
    if not run.token:
        named = tx.where(Token, name=run.caller) if run.kind == RunKind.PLAYBOOK else []
        clash = next((name_clash(each.name) for each in named if each.revoked_at is None), None)
        return TokenHistory(clash)
    token = tx.get(Token, run.token)
    stopped = why_stopped(token, now)
    if not stopped and token.name in case.policy.config.playbooks:
        stopped = name_clash(token.name)
    may_ask = case.tool.name in run.doubted_tools or any(
        match.rule.requirement or case.unvouched(match.rule) for match in case.matches
    )
    if asked or not (may_ask or case.tool.scope == "write"):
        return TokenHistory(stopped)
    if may_ask:
        tx.lock(f"approvals of {token.name}")  # Or calls that come together would not count each other.
    return replace(_in_other_runs(tx, token, run, case, now), stopped=stopped)


def _in_other_runs(tx: Transaction, token: Token, run: Run, case: Case, now: float) -> TokenHistory:
    """Whether this call was lately declined, and how many approvals the token has asked for this hour."""
    ids = [each.id for each in namesakes(tx, token)]
    others = sa.select(runs.c.id).where(TOKEN_ASKED, runs.c.token.in_(ids), runs.c.id != run.id)
    same = case.call.fingerprints
    lately = (
        proposals.c.run_id.in_(others),
        proposals.c.state == ProposalState.DECLINED,
        proposals.c.decided_at > now - case.policy.config.limits.token_repeats,
    )
    declined = sa.exists().where(
        *lately, proposals.c.asked_fingerprint.in_(same) | proposals.c.fingerprint.in_(same)
    )
    recent = others.where(runs.c.created_at > now - HOUR).with_only_columns(sa.func.count())
    for_origins = sa.select(sa.func.count()).where(calls.c.run_id == runs.c.id, calls.c.for_origins)
    by_rules = recent.where(runs.c.approvals > for_origins.correlate(runs).scalar_subquery())
    own_for_origins = sa.select(sa.func.count()).where(calls.c.run_id == run.id, calls.c.for_origins)
    counts = sa.select(declined, *(each.scalar_subquery() for each in (by_rules, recent, own_for_origins)))
    was_declined, asked_by_rules, asked_at_all, asked_here_for_origins = tx.execute(counts).one()
    return TokenHistory(
        declined=was_declined or declines.anywhere(tx, case.call, *lately),
        approvals=0 if run.approvals > asked_here_for_origins else asked_by_rules,
        other_approvals=asked_at_all,
    )
