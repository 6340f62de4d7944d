"""Counting calls against a rate: in Redis for all workers, and in this process for when Redis forgets."""

import threading
import time

import structlog
from limits import RateLimitItem, RateLimitItemPerSecond
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import MovingWindowRateLimiter
from redis import Redis, RedisError

REDIS_RETRY_SECONDS = 10.0

log = structlog.get_logger()


class Rates:
    """While Redis is away, or cannot run scripts as the demo's cannot, each process counts for itself."""

    def __init__(self, redis: Redis) -> None:
        storage = RedisStorage("redis://", connection_pool=redis.connection_pool, key_prefix="sayso:rate")
        self._shared = MovingWindowRateLimiter(storage)
        self._own = MovingWindowRateLimiter(MemoryStorage())
        self._lock = threading.Lock()
        self._redis_due = 0.0

    def take(self, name: str, calls: int, seconds: int) -> float | None:
        """Count one call. If the rate has no room for it, count nothing and return when it next will."""
        rate = RateLimitItemPerSecond(calls, seconds)
        with self._lock:
            if not self._own.test(rate, name):
                return self._own.get_window_stats(rate, name).reset_time
            if free_at := self._take_shared(rate, name):
                return free_at
            self._own.hit(rate, name)
        return None

    def _take_shared(self, rate: RateLimitItem, name: str) -> float | None:
        try:
            if time.monotonic() >= self._redis_due and not self._shared.hit(rate, name):
                return self._shared.get_window_stats(rate, name).reset_time
        except RedisError as error:
            self._redis_due = time.monotonic() + REDIS_RETRY_SECONDS
            log.warning("redis_unavailable", error=str(error))
        return None
