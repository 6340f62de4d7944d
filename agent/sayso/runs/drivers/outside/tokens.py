"""Making, recognising and revoking tokens. Only the hash of a token's secret is stored."""

import re
import secrets
import time
from collections.abc import Sequence

import sqlalchemy as sa

from sayso.audit.display import utc
from sayso.base.canonical import digest
from sayso.base.refusals import Cause, Refused
from sayso.config import Config
from sayso.ledger.chain import global_chain
from sayso.ledger.ledger import open_ledger
from sayso.ledger.outages import skipping_on_error
from sayso.policy.people import People
from sayso.policy.tokens import name_clash, why_stopped
from sayso.runs.core import Core
from sayso.runs.drivers.outside.calls import open_calls, withdraw
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.states import UNFINISHED, EventKind, RunState
from sayso.store.tables import Run, Token, runs, tokens
from sayso.store.transaction import Transaction
from sayso.tools.own import AGENT_ACTION

PREFIX = "sayso_"
"""So that a secret scanner can find a token."""
OWN_TOKENS = 5
"""How many a person may make for themselves. Each has its own allowance of cards."""

_OWN_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,19}")
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,39}")
_UNREVOKED = sa.select(tokens).where(tokens.c.revoked_at.is_(None))


def create(
    core: Core, name: str, user: str, tools: Sequence[str], lifetime: float | None, actor: str
) -> str | Refused:
    """Returns the secret, which cannot be had again. `tools` are globs, and `lifetime` is in seconds."""
    if not _NAME.fullmatch(name):
        why = (
            "A token's name is up to 40 lower-case letters, digits, dots, dashes and underscores, "
            "and starts with a letter or a digit."
        )
        return Refused(Cause.INVALID, why)
    secret, now = PREFIX + secrets.token_hex(32), time.time()
    token = Token(
        id=new_id("token"),
        name=name,
        secret_hash=digest(secret),
        user=user,
        tools=list(tools),
        created_at=now,
        expires_at=None if lifetime is None else now + lifetime,
    )
    with core.db.write() as tx, global_chain(core.db, tx) as chain:
        if refused := why_not_allowed(tx, core.in_force.read(tx).config, token):
            return refused
        if _named(tx, name):
            return Refused(Cause.REPEATED, f"A token is named {name} already. Revoke it, or choose another.")
        tx.insert(token)
        terms = {"tools": token.tools, "expires_at": utc(token.expires_at)}
        chain.append(EventKind.TOKEN_CREATED, _identity(token) | terms, actor=actor)
    return secret


def create_own(core: Core, name: str, user: str) -> str | Refused:
    """A token for a person's coding agent, which replaces theirs of that name.

    Its name starts with their id, so that nobody can take a name that a rule trusts as `caller`.
    """
    with core.db.read() as tx:
        api = core.in_force.read(tx).config.api
        prefix, tools = f"{user.lower()}.", [AGENT_ACTION.name]
        theirs = [each for each in unrevoked(tx) if (each.user, each.tools) == (user, tools)]
    names = [each.name.removeprefix(prefix) for each in theirs if each.name.startswith(prefix)]
    if not (api and api.self_service):
        return Refused(Cause.NOT_ALLOWED, "Ask an admin for a token: self_service is off in this Sayso.")
    if not _OWN_NAME.fullmatch(name):
        why = "A token's name is up to 20 letters, digits, dots, dashes and underscores, such as laptop."
        return Refused(Cause.INVALID, why)
    if name in names:
        revoke(core.db, prefix + name, user)
    elif len(names) >= OWN_TOKENS:
        why = f"You may have {OWN_TOKENS} tokens. Give one of their names to replace it: {', '.join(names)}."
        return Refused(Cause.LIMIT, why)
    return create(core, prefix + name, user, tools, None, user)


def revoke(db: Database, name: str, actor: str) -> int | Refused:
    """Returns how many of its calls were cancelled."""
    with db.write() as tx, global_chain(db, tx) as chain:
        if not (token := _named(tx, name)):
            return Refused(Cause.NOT_FOUND, f"No token is named {name}. `sayso token list` has the names.")
        tx.update(Token, {"id": token.id}, {"revoked_at": chain.now})
        chain.append(EventKind.TOKEN_REVOKED, _identity(token), actor=actor)
        ids = open_calls(tx, token)
    cancel_calls_of_stopped(db)
    with db.read() as tx:  # A worker's sweep may have reached some of them first.
        return sum(tx.get(Run, id).state == RunState.CANCELLED for id in ids)


def cancel_calls_of_stopped(db: Database) -> None:
    """Take down the cards of revoked and expired tokens. `assess` refuses their calls in any case."""
    stopped = tokens.c.revoked_at.is_not(None) | (tokens.c.expires_at <= time.time())
    theirs = sa.select(runs.c.id, runs.c.token).join(tokens, tokens.c.id == runs.c.token)
    with db.read() as tx:
        found = tx.execute(theirs.where(runs.c.state.in_(UNFINISHED), stopped)).all()
    for run_id, token_id in found:
        with skipping_on_error(run_id), open_ledger(db, run_id) as ledger:
            if why := why_stopped(ledger.tx.get(Token, token_id), ledger.now):
                withdraw(ledger, why)


def recognise(tx: Transaction, secret: str) -> Token | None:
    """The token with this secret, even if it has been revoked or has expired."""
    return tx.first(Token, secret_hash=digest(secret))


def why_not_allowed(tx: Transaction, config: Config, token: Token) -> Refused | None:
    """Why the token cannot be used under the present policy, if it cannot."""
    if unfit := People.stored(tx, config).why_not_start(token.user):
        return Refused(Cause.NOT_ALLOWED, f"The token {token.name} is for {token.user}, who {unfit}.")
    if token.name in config.playbooks:
        return Refused(Cause.NOT_ALLOWED, name_clash(token.name))
    return None


def unrevoked(tx: Transaction) -> list[Token]:
    return tx.select(Token, _UNREVOKED.order_by(tokens.c.name))


def _named(tx: Transaction, name: str) -> Token | None:
    return next((token for token in unrevoked(tx) if token.name == name), None)


def _identity(token: Token) -> dict[str, object]:
    return {"token": token.id, "name": token.name, "user": token.user}
