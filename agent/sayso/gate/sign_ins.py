"""A run's wait for its requester to connect their own account."""

from collections.abc import Iterable

import sqlalchemy as sa

from sayso.config.units import describe_duration
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import open_ledger
from sayso.requests import Postponed, Wait
from sayso.store import notices
from sayso.store.database import Database
from sayso.store.states import Standing
from sayso.store.tables import Person, SignIn, SignInWait, runs, sign_in_waits, sign_ins
from sayso.store.transaction import Transaction
from sayso.tools.definition import SignInRequired, ToolSpec

PATIENCE = 24 * 3600.0


def wait_for(lease: Lease, needed: SignInRequired) -> str:
    """Ask the requester, once, and raise Postponed. If waiting is of no use, returns why the call fails."""
    with lease.ledger() as ledger:
        tx, run_id = ledger.tx, lease.run_id
        if (person := tx.find(Person, lease.requester)) and person.standing == Standing.DEACTIVATED:
            return f"It needs the account at {needed.name} of {person.name}, who has left. Do it by hand."
        if not (wait := next(iter(tx.where(SignInWait, run_id=run_id, service=needed.service)), None)):
            tx.insert(wait := SignInWait(run_id=run_id, service=needed.service, since=needed.at))
            notices.post(tx, notices.Kind.SIGN_IN, f"{run_id} {needed.service}", run_id)
        until, now = wait.since + PATIENCE, ledger.now
    if now < until:
        why = f"its requester must connect their own account at `{needed.name}`, and has a DM about it"
        raise Postponed(Wait(until, why, for_sign_in=True))
    return (
        f"The requester did not connect their account at {needed.name} within {describe_duration(PATIENCE)}. "
        "They can do that with /sayso accounts, and then ask again."
    )


def may_be_another_account(tx: Transaction, user: str, tools: Iterable[ToolSpec], moment: float) -> bool:
    """Whether a sign-in that these tools use was made after the moment, and not to the account of that time.

    Where a service does not say who has signed in, each new sign-in is taken to be to another account.
    """
    if not (systems := {tool.personal for tool in tools if tool.personal}):
        return False
    theirs = sorted(tx.where(SignIn, user=user), key=lambda each: each.connected_at)
    then = {each.service: each.account for each in theirs if each.connected_at <= moment}
    since = {each.service: each.account for each in theirs if each.connected_at > moment}
    return any(
        not account or account != then.get(service)
        for service, account in since.items()
        if service.partition(".")[2] in systems
    )


def wake_connected(db: Database) -> None:
    """Wake the runs whose requesters have signed in, and forget the waits of runs that have ended."""
    waits = sign_in_waits
    connected = sa.exists().where(
        sign_ins.c.user == runs.c.requester,
        sign_ins.c.service == waits.c.service,
        sign_ins.c.connected_at > waits.c.since,
    )
    over = sa.select(waits.c.run_id, waits.c.service).join(runs, runs.c.id == waits.c.run_id)
    with db.read() as tx:
        found = tx.execute(over.where(connected | runs.c.ended_at.is_not(None))).all()
    for run_id, service in found:
        with open_ledger(db, run_id) as ledger:
            ledger.tx.execute(sa.delete(waits).where(waits.c.run_id == run_id, waits.c.service == service))
            notices.post(ledger.tx, notices.Kind.SIGN_IN, f"{run_id} {service}", run_id)
            ledger.wake()
