"""Adding a key to a record that began without one.

Nothing is rewritten. Every run is sealed, and one keyed event follows the last seal. That event's hash
depends on all that came before, so from then on the earlier events cannot be changed unseen either.
"""

from copy import copy

from sayso.audit.integrity.links import why_key_is_wrong
from sayso.audit.integrity.verify import Progress, verify
from sayso.config import ConfigError
from sayso.ledger.chain import record_global
from sayso.ledger.sealing import seal_all
from sayso.store.database import Database
from sayso.store.states import EventKind

_STILL_RUNNING = "Sayso is writing to the record. Stop every process, then add the key."


def add_key(db: Database, actor: str, progress: Progress = lambda what, done: None) -> None:
    """Raises ConfigError unless `db` has the new key, and the record verifies without one.

    No process does this by itself: a record that someone has rewritten without its key looks the same.
    """
    if not db.audit_key:
        raise ConfigError("Set SAYSO_AUDIT_KEY first, to a long random value: openssl rand -hex 32")
    unkeyed = copy(db)
    unkeyed.audit_key = None
    if why_key_is_wrong(unkeyed):
        raise ConfigError("The audit record has a key already, and that cannot be changed.")
    seal_all(unkeyed)
    report = verify(unkeyed, progress=progress)
    if not report.intact:
        raise ConfigError("The record is not intact. Run `sayso audit verify` without SAYSO_AUDIT_KEY.")
    if report.unsealed_runs:
        raise ConfigError(_STILL_RUNNING)
    record_global(db, EventKind.AUDIT_KEY_ADDED, {}, actor=actor)
