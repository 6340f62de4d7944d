"""For `sayso up --playground`: a stand-in for the team's own workspace, with data of its own."""

import fcntl
import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sayso.base.wording import count
from sayso.config import Config, ConfigError, Settings
from sayso.config.values import USER_GROUP_ID, USER_ID
from sayso_cli.processes.private_redis import NoRedisServer, private_redis
from sayso_cli.startup import PLAYGROUND_VARIABLES
from sayso_playground import Playground, Workspace

NOTICE = "A stand-in for Slack. Your tools and your model are real: a call that runs here runs for real."


@contextmanager
def running_playground(
    settings: Settings, port: int, *, rate_limits: bool = False
) -> Iterator[tuple[dict[str, str], str]]:
    """Yields the variables that point Sayso at the stand-in, and the words that tell a person where it is."""
    config, variables_file = settings.config, settings.directory / PLAYGROUND_VARIABLES
    with ExitStack() as stack:
        database, lost = stack.enter_context(_new_database(variables_file.parent))
        notice = NOTICE
        if lost:
            notice += f" The restart discarded {count(lost, 'unfinished run')}, with any cards that waited."
        try:
            redis = stack.enter_context(private_redis())
        except NoRedisServer:
            raise ConfigError(
                "The playground needs a Redis of its own, so that it takes no real run's job. Put "
                "redis-server or valkey-server on PATH (apt-get install redis-server, or brew install redis)."
            ) from None
        playground = Playground(
            _workspace(config), port, rate_limits=rate_limits, notice=notice, user=_first_requester(config)
        )
        try:
            slack = stack.enter_context(playground)
        except OSError as error:
            raise ConfigError(f"Port {port} cannot be used: {error.strerror}. Choose another.") from None
        variables = slack.environment() | {"DATABASE_URL": database, "REDIS_URL": redis}
        # A real Sayso may have its ports on this machine. A space, unlike an empty value, overrides .env.
        variables |= {"SAYSO_HOST": "127.0.0.1", "PORT": "0", "SAYSO_METRICS_PORT": " "}
        if config.slack_post:
            variables[config.slack_post.token_env] = variables["SLACK_BOT_TOKEN"]
        for_commands = stack.enter_context(variables_file.open("w"))
        fcntl.flock(for_commands, fcntl.LOCK_EX)
        print(json.dumps(variables), file=for_commands, flush=True)
        welcome = (
            f"\nThe playground is at {slack.url}\n{notice}\n"
            "In another terminal here, try `sayso audit`, or change a rule and run `sayso reload`.\n"
            "Press Ctrl-C to stop. The next start is empty: cards that still wait, and this log, are lost.\n"
        )
        yield variables, welcome


def _workspace(config: Config) -> Workspace:
    """Each id is named after the first list that it is in, such as "U0ANN (finance)"."""
    people: dict[str, str] = {}
    for key, entries in config.people_lists():
        for id in filter(USER_ID.fullmatch, entries):
            people.setdefault(id, f"{id} ({key.rpartition('.')[2]})")
    channels = {config.approvals.channel, *config.channels}
    channels |= {id for rule in config.rules for id in (rule.channel, *(rule.channels or ()))}
    channels |= {each.channel for _, each in config.unattended()}
    channels |= set(config.slack_post.channels if config.slack_post else ())
    return Workspace.with_ids(people, sorted(filter(None, channels)), sorted(config.named_ids(USER_GROUP_ID)))


def _first_requester(config: Config) -> str | None:
    if config.users is None:
        return "U0MEMBER"
    return next(filter(USER_ID.fullmatch, config.ids_in(config.users)), None)


@contextmanager
def _new_database(folder: Path) -> Iterator[tuple[str, int]]:
    """Its URL, and how many unfinished runs went with the last one.

    The stand-in forgets its messages, so those runs could never be answered.
    """
    try:
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise ConfigError(f"{folder} cannot be written: {error.strerror}. Make it writable.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError("A playground is already running for this folder. Stop it first.") from None
        lost = 0
        with suppress(sqlite3.Error), closing(sqlite3.connect(folder / "sayso.db")) as last:
            (lost,) = last.execute("SELECT count(*) FROM runs WHERE ended_at IS NULL").fetchone()
        for stale in folder.glob("sayso.db*"):
            stale.unlink()
        yield f"sqlite:///{folder / 'sayso.db'}", lost
