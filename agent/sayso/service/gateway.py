"""Outside programs' tokens, and their calls. A call is only stored here: a worker runs it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from sayso.base.outcomes import Outcome
from sayso.base.refusals import Cause, Refused
from sayso.on_call import restores
from sayso.policy import catalogue
from sayso.policy.people import People
from sayso.policy.tokens import why_stopped
from sayso.runs.core import Core
from sayso.runs.drivers.outside import calls, offer, tokens
from sayso.runs.drivers.outside.calls import Submission, Submitted
from sayso.store.tables import Token
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec

__all__ = ["Bearer", "Gateway", "Submission", "Submitted"]


@dataclass(frozen=True)
class Bearer:
    """A caller whose token has been checked."""

    token: Token
    rate: int
    """The requests that it may make in a minute."""


class Gateway:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db
        self._catalogue: tuple[str | None, dict[str, ToolSpec]] = (None, offer.for_tokens([]))

    # For an admin

    def create_token(
        self,
        name: str,
        user: str,
        *,
        tools: Sequence[str] = ("*",),
        lifetime: float | None = None,
        actor: str,
    ) -> str | Refused:
        """Returns the secret. `tools` are globs, and `lifetime` is in seconds."""
        return tokens.create(self._core, name, user, tools, lifetime, actor)

    def revoke_token(self, name: str, *, actor: str) -> int | Refused:
        """Returns how many of its calls were cancelled."""
        return tokens.revoke(self._db, name, actor)

    def tokens(self) -> list[Token]:
        with self._db.read() as tx:
            return tokens.unrevoked(tx)

    # For anyone, if the configuration lets them

    def create_own_token(self, name: str, user: str) -> str | Refused:
        """Returns the secret of a token that can call only `agent_action`."""
        return tokens.create_own(self._core, name, user)

    # For a token's holder

    def authenticate(self, secret: str) -> Bearer | Refused:
        """NOT_FOUND is for a token that is no good, and NOT_ALLOWED for one that the policy now rules out."""
        with self._db.read() as tx:
            if not (token := tokens.recognise(tx, secret)):
                return Refused(Cause.NOT_FOUND, "That is not one of this Sayso's tokens.")
            if stopped := why_stopped(token, time.time()):
                return Refused(Cause.NOT_FOUND, stopped)
            if restores.is_unreviewed(tx):
                return Refused(Cause.NOT_ALLOWED, restores.SUSPENDED)
            config = self._core.in_force.read(tx).config
            return tokens.why_not_allowed(tx, config, token) or Bearer(token, config.limits.token_rate)

    def tools(self, token: Token) -> list[ToolSpec]:
        with self._db.read() as tx:
            policy = self._core.in_force.read(tx)
            usable = offer.offered(policy, People.stored(tx, policy.config), token, self._tools(tx).values())
        return [offer.as_listed(tool) for tool in usable]

    def submit(self, token: Token, submission: Submission, id: str) -> Submitted | Refused:
        """A new call gets this `id`, so that the caller can watch for it first. A retry keeps its old id."""
        with self._db.read() as tx:
            tool = self._tools(tx).get(submission.tool)
        return calls.submit(self._core, token, submission, tool, id)

    def outcome(self, token: Token, id: str) -> Outcome | Refused | None:
        """The call's outcome, or None while it is under way."""
        return calls.outcome_of(self._db, token, id)

    def why_waiting(self, token: Token, id: str) -> str | None:
        return calls.why_waiting(self._db, token, id)

    def mark_collected(self, id: str) -> None:
        """Note that the caller has the outcome. Do so just before it is sent to one that still listens."""
        calls.mark_collected(self._db, id)

    def cancel(self, token: Token, id: str) -> None:
        """Withdraw the call. It may already have run: `outcome` says how it ended."""
        calls.cancel(self._db, token, id)

    def _tools(self, tx: Transaction) -> dict[str, ToolSpec]:
        if (latest := catalogue.published_digest(tx)) != self._catalogue[0]:
            self._catalogue = latest, offer.for_tokens(catalogue.published(tx).values())
        return self._catalogue[1]
