"""The door to people's own accounts at other services. The OAuth SDK is loaded on first use."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sqlalchemy as sa

from sayso.config import ConfigError
from sayso.gate.sign_ins import wake_connected
from sayso.ledger.chain import global_chain
from sayso.policy.people import said_to_them
from sayso.runs.core import Core
from sayso.store.states import EventKind, Standing
from sayso.store.tables import SignIn, people, sign_ins
from sayso.tools.oauth.services import OAuthService, personal_services

if TYPE_CHECKING:
    from sayso.tools.oauth.personal import PersonalAccounts

_NOT_THE_ADDRESS = "That is not the address at which a recent sign-in ended. Copy all of it, and try again."
_IN_PLAIN_WORDS = {
    "wrong_user": "That sign-in began with someone else's link, so nothing was connected. "
    "Give that address to nobody: it would let them act as you. Use a link that Sayso shows you here.",
    "wrong_server": "That sign-in was for another service.",
    "unknown_state": _NOT_THE_ADDRESS,
    "invalid_callback": _NOT_THE_ADDRESS,
    "redirect_uri_mismatch": _NOT_THE_ADDRESS,
    "expired": "That link was more than 30 minutes old. Sign in again.",
    "access_denied": "The sign-in was declined, so nothing was connected.",
}


class AccountProblem(Exception):
    """What went wrong, addressed to the person."""


@dataclass(frozen=True)
class Account:
    service: str
    """Its key, such as `openapi.gitea`."""
    name: str
    connected: bool


class Accounts:
    """`user` is the sender, as Slack names them. Methods wait for the service, and raise AccountProblem."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db
        self._services = personal_services(core.settings.config)

    def name_of(self, service: str) -> str:
        return self._service(service).name

    def of(self, user: str) -> list[Account]:
        found = []
        for key, service in self._services.items():
            with self._open(key) as accounts:
                found.append(Account(key, service.name, accounts.is_connected(user)))
        return found

    def start(self, user: str, service: str) -> str:
        """The address at which this person, and nobody else, can begin to sign in."""
        self._require_user(user)
        with self._open(service) as accounts:
            return accounts.start(user)

    def finish(self, user: str, service: str, address: str) -> None:
        """Take the address at which the person's browser ended, and wake their runs that wait for it."""
        self._require_user(user)
        address = address.strip()
        with self._open(service) as accounts:
            is_new = accounts.finish(user, address if "://" in address else f"http://{address}")
            if not is_new and not accounts.is_connected(user):
                raise AccountProblem("That address has been used before. Sign in again.")
        with self._db.write() as tx, global_chain(self._db, tx) as chain:
            tx.upsert(SignIn(user=user, service=service, connected_at=time.time()))
            if is_new:
                chain.append(EventKind.ACCOUNT_CONNECTED, {"user": user, "service": service}, actor=user)
        wake_connected(self._db)

    def disconnect(self, user: str, service: str, *, left: bool = False) -> bool:
        """Delete the person's tokens. True if the service also revoked them."""
        with self._open(service) as accounts:
            revoked = accounts.disconnect(user)
        theirs = sa.delete(sign_ins).where(sign_ins.c.user == user, sign_ins.c.service == service)
        with self._db.write() as tx, global_chain(self._db, tx) as chain:
            if tx.execute(theirs).rowcount:
                data = {"user": user, "service": service, "revoked": revoked}
                chain.append(EventKind.ACCOUNT_DISCONNECTED, data, actor=None if left else user)
        return revoked

    def disconnect_leavers(self) -> None:
        """Of the people whom Slack has deactivated. One that fails is tried again the next time."""
        held = sa.select(sign_ins.c.user, sign_ins.c.service).join(people, people.c.id == sign_ins.c.user)
        with self._db.read() as tx:
            leavers = tx.execute(held.where(people.c.standing == Standing.DEACTIVATED)).all()
        for user, service in leavers:
            with suppress(AccountProblem):
                self.disconnect(user, service, left=True)

    def _require_user(self, user: str) -> None:
        with self._db.read() as tx:
            if unfit := self._core.people(tx).why_not_start(user):
                raise AccountProblem(f"You cannot connect an account: {said_to_them(unfit)}.")

    def _service(self, key: str) -> OAuthService:
        if key not in self._services:
            raise AccountProblem("Sayso no longer uses people's own accounts at that service.")
        return self._services[key]

    @contextmanager
    def _open(self, service: str) -> Iterator["PersonalAccounts"]:
        from mcp.client.oauth import OAuthError

        from sayso.tools.oauth.client import explain
        from sayso.tools.oauth.personal import PersonalAccounts

        try:
            with closing(PersonalAccounts(self._service(service), self._core.settings)) as accounts:
                yield accounts
        except ConfigError as error:
            raise AccountProblem(f"An admin must mend the bot's settings: {error}") from None
        except OAuthError as error:
            words = _IN_PLAIN_WORDS.get(error.reason) or f"That did not work: {explain(error)}"
            raise AccountProblem(self._core.scrubber.text(words)) from None
