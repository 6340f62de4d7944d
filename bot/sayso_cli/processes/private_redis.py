"""A Redis server for one `sayso up` or `sayso demo`, on a socket that only its user can reach."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sayso.base.supervision import NotStarted, private_server
from sayso.config import ConfigError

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


class NoRedisServer(ConfigError):
    """Neither `redis-server` nor `valkey-server` is on PATH."""


@contextmanager
def private_redis() -> Iterator[str]:
    """Yields the server's URL. Raises NoRedisServer, or ConfigError if the server does not start."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        raise NoRedisServer(
            "REDIS_URL is not set, and there is no redis-server or valkey-server on PATH. "
            "Install one (apt-get install redis-server, or brew install redis), or set REDIS_URL."
        )

    def command(address: Path) -> list[str]:
        # It saves nothing, because it holds nothing that SQL lacks.
        redis = [str(Path(program).absolute()), "--port", "0", "--unixsocket", str(address), "--save", ""]
        return ["/bin/sh", "-c", _STOP_WITH_STDIN, "sayso-redis", str(address.parent), *redis]

    try:
        with private_server("redis", command, {"PATH": "/usr/bin:/bin"}, "ready to accept") as server:
            yield server.url
    except NotStarted as error:
        cause = str(error).rstrip(".")
        raise ConfigError(f"{program} did not start: {cause}. Mend it, or set REDIS_URL.") from None
