"""How most commands begin (settings, logs, the database and the service), and how they fail."""

import fcntl
import getpass
import json
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

import structlog
import typer
from redis import Redis, RedisError
from sqlalchemy.exc import DatabaseError

from sayso.audit.display import visible
from sayso.audit.integrity.links import why_key_is_wrong
from sayso.audit.search.filters import BadFilter
from sayso.base import logs
from sayso.base.scrubbing import Scrubber
from sayso.config import ConfigError, Settings, load_settings
from sayso.policy.rules import Policy
from sayso.service import Service
from sayso.store.database import Database, DatabaseUnavailable
from sayso.store.transaction import Signal
from sayso.store.wakeups import Wakeups
from sayso.tools.credentials import scrubber_for
from sayso_migrations import require_current

RETRY_SECONDS = 1.0
BAD_SET_UP = 2
"""The exit status for bad usage or configuration."""
PLAYGROUND_VARIABLES = Path(".sayso", "playground", "variables.json")
"""Beside sayso.toml. A running playground keeps it locked."""

Result = TypeVar("Result")

log = structlog.get_logger()


@contextmanager
def configured(
    process: str | None = None, *, level: str = "info", find_playground: bool = True, path: Path | None = None
) -> Iterator[Settings]:
    """The settings. Inside the block, neither a log line nor a ConfigError shows one of their secrets."""
    settings = load_settings(path)
    if find_playground and not process:
        settings = _beside_playground(settings)
    scrubber = scrubber_for(settings)
    level = (settings.get("SAYSO_LOG_LEVEL") or level).lower()
    if level not in logs.LEVELS:
        raise ConfigError(f"SAYSO_LOG_LEVEL is {level!r}. Set it to one of {', '.join(logs.LEVELS)}.")
    logs.configure(scrubber, level=level, process=process)
    try:
        yield settings
    except ConfigError as error:
        raise ConfigError(scrubber.text(str(error))) from None
    except BadFilter as error:
        raise ConfigError(scrubber.text(visible(str(error)))) from None


def _beside_playground(settings: Settings) -> Settings:
    """Point a command at the playground that runs in this folder, unless there is a real database too."""
    if not (variables := _playground_variables(settings.directory)):
        return settings
    ours, theirs = settings.get("DATABASE_URL"), variables["DATABASE_URL"]
    if not ours and not Path(settings.database_url.removeprefix("sqlite:///")).exists():
        print("Using the playground that is running here.", file=sys.stderr)
    elif ours != theirs:
        how = f"For that, put DATABASE_URL={shlex.quote(theirs)} before the command."
        print(f"This command is not using the playground that is running here. {how}", file=sys.stderr)
        return settings
    return replace(settings, environ={**settings.environ, **variables})


def _playground_variables(directory: Path) -> dict[str, str]:
    try:
        file = (directory / PLAYGROUND_VARIABLES).open()
    except OSError:
        return {}
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return dict(json.loads(file.read() or "{}"))
    return {}  # The playground that wrote it has ended.


def open_service(settings: Settings, wait: float = 0) -> Service:
    """`wait` is the seconds for which the database, its migration and Redis may be late."""
    Policy(settings.config)  # Fails now if a rule does not compile, which waiting would not mend.
    wakeups = Wakeups.at(settings.redis_url)
    deadline = time.monotonic() + wait
    service = _once_possible(partial(Service.open, settings, wakeups), deadline)
    _once_possible(partial(require_current, service.core.db), deadline)
    require_audit_key(service.core.db)
    _once_possible(service.on_call.look_for_restore, deadline)
    return service


def _once_possible(step: Callable[[], Result], deadline: float) -> Result:
    """A server that has just answered may be gone again by the next step, as in a restart."""
    while True:
        try:
            return step()
        except (ConfigError, DatabaseUnavailable, RedisError) as error:
            is_redis = isinstance(error, RedisError)
            why = ConfigError(f"Redis has stopped answering: {error}") if is_redis else error
            if time.monotonic() >= deadline:
                raise why from None
            log.warning("waiting", why=str(why))
            time.sleep(RETRY_SECONDS)


class _LeftToTheSweeper(Wakeups):
    """Wakes nobody, for a command that does without Redis. A worker finds the change in SQL in seconds."""

    def __init__(self) -> None:
        super().__init__(Redis)  # Never used, so it never connects.

    def check(self) -> None:
        pass

    def ring(self, signal: Signal, subject: str) -> None:
        pass


@contextmanager
def service_for_command(settings: Settings, *, use_redis: bool = False) -> Iterator[Service]:
    """For a command that changes something and returns. A freeze must work while Redis is down."""
    wakeups = None if use_redis and settings.get("REDIS_URL") else _LeftToTheSweeper()
    with closing(Service.open(settings, wakeups)) as service:
        require_current(service.core.db)
        require_audit_key(service.core.db)
        yield service


def fail(message: str) -> NoReturn:
    """End the command with status 1."""
    print(message, file=sys.stderr)
    raise typer.Exit(1)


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
    """The database, for a command that needs no Redis. Its tables may be missing or out of date."""
    with closing(Database.of(settings)) as db:
        db.check()
        yield db


@contextmanager
def current_database(settings: Settings) -> Iterator[Database]:
    """Raises ConfigError if it needs `sayso migrate`."""
    with reachable_database(settings) as db:
        require_current(db)
        yield db


def report_failure(error: Exception) -> int:
    """Print what is wrong with the set-up, and return the exit status. Any other error is raised again."""
    if isinstance(error, ConfigError):
        message = str(error)
    elif isinstance(error, DatabaseUnavailable):
        cause = str(error).partition("\n")[0].rstrip(".")
        message = f"The database failed: {cause}. Check it and DATABASE_URL, then run `sayso doctor`."
    elif isinstance(error, DatabaseError):
        cause = str(error.orig).partition("\n")[0].rstrip(".")
        message = (
            f"The database refused: {cause}. Check that DATABASE_URL names a database of Sayso's own, "
            "and a user who may write to it."
        )
    else:
        raise error
    print(Scrubber.of_environment(os.environ).text(message), file=sys.stderr)
    return BAD_SET_UP
