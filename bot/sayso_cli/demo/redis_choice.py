"""Finding a Redis for the demo that no team's Sayso is using."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, cast

from redis import RedisError

from sayso.config import ConfigError
from sayso.store.wakeups import CHANNEL, Wakeups
from sayso_cli.processes.private_redis import NoRedisServer, private_redis


def choose_redis(environ: Mapping[str, str], stack: ExitStack) -> tuple[Wakeups, str]:
    """Also returns a sentence that says which it is. REDIS_URL comes second, since it may be a team's own."""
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
