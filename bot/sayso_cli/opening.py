"""The first steps of most commands: settings, logs, and a core on a current database."""

from collections.abc import Iterator
from contextlib import contextmanager

from sayso import logs
from sayso.config import ConfigError, Settings, load_settings
from sayso.runs.core import Core
from sayso.store.database import Database
from sayso.tools.credentials import scrubber_for
from sayso_migrations import require_current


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


def open_core(settings: Settings) -> Core:
    core = Core.open(settings)
    require_current(core.db)
    return core


@contextmanager
def reachable_database(settings: Settings) -> Iterator[Database]:
    """For commands that need no Redis. Its tables may be missing or out of date."""
    db = Database(settings.database_url, audit_key=settings.get("SAYSO_AUDIT_KEY"))
    try:
        db.check()
        yield db
    finally:
        db.close()
