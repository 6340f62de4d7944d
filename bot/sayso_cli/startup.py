"""The first steps of most commands: settings, logs, and the service on a current database."""

import getpass
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import structlog
from redis import Redis

from sayso.audit.integrity.links import why_key_is_wrong
from sayso.base import logs
from sayso.config import ConfigError, Settings, load_settings
from sayso.policy.rules import Policy
from sayso.service import Service
from sayso.store.database import Database
from sayso.store.transaction import Signal
from sayso.store.wakeups import Wakeups
from sayso.tools.credentials import scrubber_for
from sayso_migrations import require_current

RETRY_SECONDS = 1.0

log = structlog.get_logger()


@contextmanager
def configured(process: str | None = None, *, level: str = "info") -> Iterator[Settings]:
    """The settings. Inside the block, neither a log line nor a ConfigError shows one of their secrets."""
    settings = load_settings()
    scrubber = scrubber_for(settings)
    level = (settings.get("SAYSO_LOG_LEVEL") or level).lower()
    if level not in logs.LEVELS:
        raise ConfigError(f"SAYSO_LOG_LEVEL is {level!r}. Set it to one of {', '.join(logs.LEVELS)}.")
    logs.configure(scrubber, level=level, process=process)
    try:
        yield settings
    except ConfigError as error:
        raise ConfigError(scrubber.text(str(error))) from None


def open_service(settings: Settings, wait: float = 0) -> Service:
    """`wait` is the seconds for which the database, its migration and Redis may be late."""
    Policy(settings.config)  # Fails now if a rule does not compile, which waiting would not mend.
    wakeups = Wakeups.at(settings.redis_url)
    deadline = time.monotonic() + wait
    while True:
        try:
            service = Service.open(settings, wakeups)
            require_current(service.core.db)
            break
        except ConfigError as error:
            if time.monotonic() >= deadline:
                raise
            log.warning("waiting", why=str(error))
            time.sleep(RETRY_SECONDS)
    require_audit_key(service.core.db)
    return service


class _LeftToTheSweeper(Wakeups):
    """For a command that does without Redis. A worker finds what has changed in SQL within seconds."""

    def __init__(self) -> None:
        super().__init__(Redis)  # Never used, so it never connects.

    def check(self) -> None:
        pass

    def ring(self, signal: Signal, subject: str) -> None:
        pass


@contextmanager
def service_for_command(settings: Settings, *, use_redis: bool = False) -> Iterator[Service]:
    """For a command that changes something and returns. What stops harm must work while Redis is down."""
    wakeups = None if use_redis and settings.get("REDIS_URL") else _LeftToTheSweeper()
    with closing(Service.open(settings, wakeups)) as service:
        require_current(service.core.db)
        require_audit_key(service.core.db)
        yield service


def operator() -> str:
    """Who is running this command, as the audit log names them."""
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # A container's user often has no name.
        return f"cli:{os.getuid()}"


def require_audit_key(db: Database) -> None:
    """Raises ConfigError if the key is not the log's: one event with another key would break the chain."""
    if problem := why_key_is_wrong(db):
        raise ConfigError(problem)


@contextmanager
def reachable_database(settings: Settings) -> Iterator[Database]:
    """For commands that need no Redis. Its tables may be missing or out of date."""
    db = Database.of(settings)
    try:
        db.check()
        yield db
    finally:
        db.close()
