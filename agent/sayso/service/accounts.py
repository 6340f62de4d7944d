"""Connecting people's own accounts at other services. The OAuth SDK is loaded on first use."""

import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from sayso.config import ConfigError
from sayso.gate.sign_ins import wake_connected
from sayso.ledger.chain import global_chain
from sayso.policy.cases import Asker
from sayso.policy.people import said_to_them
from sayso.runs.core import Core
from sayso.store.states import EventKind, Standing
from sayso.store.tables import Person, SignIn, SignInWait, people, sign_ins
from sayso.tools.oauth.services import OAuthService, personal_services

if TYPE_CHECKING:
    from sayso.tools.oauth.identity import Identity
    from sayso.tools.oauth.personal import PersonalAccounts

_STILL_HELD = sign_ins.c.disconnected_at.is_(None)
_NOT_THE_ADDRESS = "That is not the address at which a recent sign-in ended. Copy all of it, and try again."
_IN_PLAIN_WORDS = {
    "wrong_user": "That sign-in began with someone else's link, so nothing was connected. "
    "Give that address to nobody: it would let them act as you. Use a link that Sayso shows you here.",
    "wrong_server": "That sign-in was for another service.",
    "wrong_account": "That address has been refused before. Sign in again.",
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
        return service.partition(".")[2]

    def of(self, user: str) -> list[Account]:
        """The person's accounts, including any whose service has left sayso.toml while its tokens remain."""
        declared = {(each.key, each.url) for each in self._services.values()}
        connected = {each.key: True for each in self._held(user) if (each.key, each.url) not in declared}
        for key in self._services.keys() - connected.keys():
            with self._open(user, self._services[key]) as accounts:
                connected[key] = accounts.is_connected(user)
        return [Account(key, self.name_of(key), connected[key]) for key in sorted(connected)]

    def awaited_since(self, run_id: str, service: str) -> float | None:
        """When the run began to wait for its requester to sign in there. None if it does not wait."""
        with self._db.read() as tx:
            wait = tx.first(SignInWait, run_id=run_id, service=service)
        return wait.since if wait else None

    def start(self, user: str, service: str) -> str:
        """The address at which this person, and nobody else, can begin to sign in."""
        self._require_user(user)
        with self._open(user, self._service(service)) as accounts:
            return accounts.start(user)

    def finish(self, user: str, service: str, address: str) -> None:
        """Take the address at which the person's browser ended, and wake their runs that wait for it."""
        self._require_user(user)
        address = address.strip()
        with self._open(user, self._service(service)) as accounts:
            was_connected = accounts.is_connected(user)
            is_new = accounts.finish(user, address if "://" in address else f"http://{address}")
            if not is_new and not accounts.is_connected(user):
                raise AccountProblem("That address has been used before. Sign in again.")
        if is_new:
            self._note_stored(user, service, was_connected=was_connected)
        wake_connected(self._db)

    def _note_stored(self, user: str, service: str, *, was_connected: bool) -> None:
        """Record when the tokens were surely stored, for a run that has begun to wait since `_admit`.

        A card or a write from between the two may have used the old tokens, so the first record is moved.
        If there were none, it can only have used the new ones, and that record stays to say so.
        """
        with self._db.write() as tx:
            admitted = max(tx.where(SignIn, user=user, service=service), key=lambda each: each.connected_at)
            key = {"user": user, "service": service, "connected_at": admitted.connected_at}
            stored: dict[str, Any] = {"connected_at": time.time(), "disconnected_at": None}
            if was_connected:
                tx.update(SignIn, key, stored)
            else:
                tx.upsert(SignIn(**admitted.model_dump() | stored))

    def _admit(self, user: str, service: OAuthService, identity: "Identity | None") -> str | None:
        """Put a sign-in on record before its tokens are stored, or say why it is not this person's."""
        with self._db.write() as tx, global_chain(self._db, tx) as chain:
            person = Asker(user).known_as(tx.find(Person, user)).person(self._core.in_force.read(tx).config)
            if identity and not identity.belongs_to(person.logins.get(service.logins), person.email):
                return _not_theirs(user, service, identity)
            tx.insert(
                SignIn(
                    user=user,
                    service=service.key,
                    connected_at=time.time(),
                    account=identity.id if identity else uuid.uuid4().hex,
                    declared=service.stored,
                )
            )
            data = {"user": user, "service": service.key, "verified": identity is not None}
            chain.append(EventKind.ACCOUNT_CONNECTED, data, actor=user)
        return None

    def disconnect(self, user: str, service: str, *, left: bool = False) -> bool:
        """Delete the person's tokens. True if the service also revoked them."""
        began, held, revoked_at = time.time(), self._held(user), {}
        # Tokens are kept by address, so there may be some for each that the section has had.
        known = {each.url: each for each in (*held, *self._services.values()) if each.key == service}
        for url, each in known.items():
            with self._open(user, self._for_revoking(each)) as accounts:
                revoked_at[url] = accounts.disconnect(user)
        revoked = {revoked_at[each.url] for each in held if each.key == service} == {True}
        theirs = sa.update(sign_ins).where(
            sign_ins.c.user == user, sign_ins.c.service == service, sign_ins.c.connected_at <= began
        )
        with self._db.write() as tx, global_chain(self._db, tx) as chain:
            if tx.execute(theirs.where(_STILL_HELD).values(disconnected_at=began)).rowcount:
                data = {"user": user, "service": service, "revoked": revoked}
                chain.append(EventKind.ACCOUNT_DISCONNECTED, data, actor=None if left else user)
        return revoked

    def disconnect_leavers(self) -> None:
        """Disconnect the accounts of people whom Slack has deactivated. Failures wait for the next call."""
        held = sa.select(sign_ins.c.user, sign_ins.c.service).join(people, people.c.id == sign_ins.c.user)
        left = held.where(_STILL_HELD, people.c.standing == Standing.DEACTIVATED).distinct()
        with self._db.read() as tx:
            leavers = tx.execute(left).all()
        for user, service in leavers:
            with suppress(AccountProblem):
                self.disconnect(user, service, left=True)

    def _held(self, user: str) -> list[OAuthService]:
        """The services at which the person has tokens, as each was declared then. The oldest come first."""
        theirs = sa.select(sign_ins).where(sign_ins.c.user == user, _STILL_HELD)
        with self._db.read() as tx:
            found = tx.select(SignIn, theirs.order_by(sign_ins.c.connected_at))
        return [OAuthService.of(each.declared) for each in found if each.declared]

    def _for_revoking(self, held: OAuthService) -> OAuthService:
        """The service without its client secret, if that is no longer set: the tokens must still go."""
        variable = held.oauth.client_secret_env
        if not variable or self._core.settings.get(variable):
            return held
        return replace(held, oauth=held.oauth.model_copy(update={"client_secret_env": None}))

    def _require_user(self, user: str) -> None:
        with self._db.read() as tx:
            if unfit := self._core.people(tx).why_not_start(user):
                raise AccountProblem(f"You cannot connect an account: {said_to_them(unfit)}.")

    def _service(self, key: str) -> OAuthService:
        if key not in self._services:
            raise AccountProblem("Sayso no longer uses people's own accounts at that service.")
        return self._services[key]

    @contextmanager
    def _open(self, user: str, service: OAuthService) -> Iterator["PersonalAccounts"]:
        from mcp.client.oauth import OAuthError

        from sayso.tools.oauth.client import WrongAccount, explain
        from sayso.tools.oauth.personal import PersonalAccounts

        admit = partial(self._admit, user, service)
        try:
            with closing(PersonalAccounts(service, self._core.settings, admit)) as accounts:
                yield accounts
        except ConfigError as error:
            raise AccountProblem(f"An admin must mend the bot's settings: {error}") from None
        except WrongAccount as error:
            raise AccountProblem(error.args[0]) from None
        except OAuthError as error:
            words = _IN_PLAIN_WORDS.get(error.reason) or f"That did not work: {explain(error)}"
            raise AccountProblem(self._core.scrubber.text(words)) from None


def _not_theirs(user: str, service: OAuthService, identity: "Identity") -> str:
    if not identity.subject:
        return f"{service.name} did not say whose account that is, so nothing was connected. Sign in again."
    return (
        f"That sign-in was as {identity.name[:100]}, whom Sayso does not know to be you, so nothing was "
        f"connected. If that account is yours, an admin can give it to {user} in [logins.{service.logins}]."
    )
