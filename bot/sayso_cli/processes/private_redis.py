"""A Redis server for one `sayso up` or `sayso demo`, on a socket that only its user can reach."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

from redis import RedisError

from sayso.base.canonical import digest
from sayso.base.supervision import NotStarted, private_server
from sayso.config import ConfigError, Settings
from sayso.store.wakeups import CHANNEL, Wakeups

# Redis does not stop when its standard input closes, so a shell watches that on its behalf.
_STOP_WITH_STDIN = """
folder=$1; shift
cd "$folder" || exit
exec 3<&0
"$@" & server=$!
{ read -r _ <&3; rm -rf "$folder"; kill 0; } & watcher=$!
trap 'kill $server $watcher; wait; exit' TERM
wait $server; status=$?
kill $watcher
exit $status
"""
_SAVE = ("--save", "10", "1", "--stop-writes-on-bgsave-error", "no")


class NoRedisServer(ConfigError):
    """Neither `redis-server` nor `valkey-server` is on PATH."""


@contextmanager
def private_redis(saves_in: Path | None = None) -> Iterator[str]:
    """Yields the server's URL. Raises NoRedisServer, or ConfigError if the server does not start."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        raise NoRedisServer(
            "REDIS_URL is not set, and there is no redis-server or valkey-server on PATH. "
            "Install one (apt-get install redis-server, or brew install redis), or set REDIS_URL."
        )

    def command(address: Path) -> list[str]:
        redis = [str(Path(program).absolute()), "--port", "0", "--unixsocket", str(address)]
        redis += ["--dir", str(saves_in), *_SAVE] if saves_in else ["--save", ""]
        return ["/bin/sh", "-c", _STOP_WITH_STDIN, "sayso-redis", str(address.parent), *redis]

    try:
        with private_server("redis", command, {"PATH": "/usr/bin:/bin"}, "ready to accept") as server:
            yield server.url
    except NotStarted as error:
        cause = str(error).rstrip(".")
        raise ConfigError(f"{program} did not start: {cause}. Mend it, or set REDIS_URL.") from None


def state_folder(settings: Settings) -> Path:
    """Where `sayso up` has Redis remember how far the audit log had got, so that a restore is noticed.

    It is apart from the team's folder, since a copy of that would take it back in time too.
    """
    states = Path(settings.get("XDG_STATE_HOME") or Path.home() / ".local" / "state").absolute()
    folder = states / "sayso" / digest(str(settings.directory))[:16]
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"{folder} cannot be made: {error.strerror}. Set XDG_STATE_HOME.") from None
    return folder


def choose_redis(environ: Mapping[str, str], stack: ExitStack) -> tuple[Wakeups, str]:
    """For the demo: a Redis that no team's Sayso is using, and a sentence that says which it is."""
    try:
        return Wakeups.at(stack.enter_context(private_redis())), "The queue is on a private Redis server."
    except NoRedisServer:
        why = "there is no redis-server on PATH"
    if url := environ.get("REDIS_URL", "").strip():
        try:
            if not _is_in_use(wakeups := Wakeups.at(url)):
                return wakeups, "The queue is on the Redis server that REDIS_URL names."
            why += ", and another Sayso is using the one at REDIS_URL"
        except (ConfigError, RedisError):
            why += ", and the one at REDIS_URL cannot be reached"
    from fakeredis import FakeRedis, FakeServer

    server = FakeServer()
    return Wakeups(lambda: FakeRedis(server=server)), f"The queue is on fakeredis, an imitation: {why}."


def _is_in_use(wakeups: Wakeups) -> bool:
    with wakeups.connect() as client:
        [(_, listeners)] = cast(Any, client.pubsub_numsub(CHANNEL))
    return bool(listeners) or any(wakeups.depths().values())
