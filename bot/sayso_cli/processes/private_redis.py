"""A Redis server for one `sayso up` or `sayso demo`, on a socket that only its user can reach."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from redis import Redis, RedisError

from sayso.config import ConfigError

START_SECONDS = 30.0
LONGEST_TEMP_PATH = 70  # A socket's whole path must fit in about 100 bytes.

# Redis cannot be told to follow its parent, so a shell does it. The shell has a process group of its own,
# which it stops when its standard input closes, however this process ends. A socket left behind
# means that Redis ran and crashed; it held nothing that SQL lacks, so it is started again.
_KEEPER = """
folder=$1; shift
trap 'rm -rf "$folder"' EXIT
trap exit TERM
exec 3<&0
{ read -r _ <&3; kill 0; } &
while "$@"; [ -S "$folder/redis.sock" ]; do sleep 1; done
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
    parent = None if len(tempfile.gettempdir().encode()) <= LONGEST_TEMP_PATH else "/tmp"
    folder = tempfile.mkdtemp(prefix="sayso-", dir=parent)
    address = f"{folder}/redis.sock"
    options = ["--port", "0", "--unixsocket", address, "--save", "", "--loglevel", "warning"]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as output,
        subprocess.Popen(
            ["/bin/sh", "-c", _KEEPER, "sayso-redis", folder, Path(program).absolute(), *options],
            cwd=folder,
            env={"PATH": "/usr/bin:/bin"},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as keeper,
    ):
        deadline = time.monotonic() + START_SECONDS
        while not _answers(address):
            if keeper.poll() is not None or time.monotonic() > deadline:
                output.seek(0)
                cause = output.read().strip().rpartition("\n")[2].rstrip(".") or "it gave no reason"
                raise ConfigError(f"{program} did not start: {cause}. Mend it, or set REDIS_URL.")
            time.sleep(0.02)
        yield f"unix://{address}"


def _answers(address: str) -> bool:
    try:
        with Redis.from_url(f"unix://{address}", socket_timeout=2) as client:
            return bool(client.ping())
    except RedisError:
        return False
