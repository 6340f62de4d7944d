"""Redis's job queue and wake-up signals. They carry no text, and the sweeper recovers any that are lost."""

import secrets
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import structlog
from redis import Redis, RedisError
from rq import Queue
from rq.serializers import JSONSerializer

from sayso.config import ConfigError
from sayso.store.transaction import Signal

JOB = "sayso.runs.job.advance"
"""Queued jobs outlive a deploy, so this path never changes."""
QUEUES = {Signal.RESUME: "sayso-resume", Signal.START: "sayso-start"}
"""In the order in which workers take from them."""
CHANNEL = "sayso:signals"

_JOB_OPTIONS: dict[str, Any] = {"job_timeout": -1, "result_ttl": 0, "failure_ttl": 3600}
_UNTRUSTED = (
    "Add ?ssl_ca_certs=FILE to REDIS_URL or, where the certificate is self-signed as on Heroku, "
    "set SAYSO_REDIS_VERIFY_TLS=false."
)

log = structlog.get_logger()


class Wakeups:
    def __init__(self, connect: Callable[[], Redis], address: str = "Redis") -> None:
        """`connect` makes a new client each time that it is called."""
        self.connect = connect
        self._address = address
        self._redis = connect()
        self._queues = {
            signal: Queue(name, connection=self._redis, serializer=JSONSerializer)
            for signal, name in QUEUES.items()
        }

    @classmethod
    def at(cls, url: str) -> "Wakeups":
        try:
            parts = urlsplit(url)
            address = f"Redis at {parts.netloc.rpartition('@')[2] or parts.path}"
            return cls(lambda: Redis.from_url(url, socket_timeout=2, socket_connect_timeout=2), address)
        except ValueError:
            raise ConfigError(
                "REDIS_URL must look like redis://host:6379/0 or unix:///path/to/socket."
            ) from None

    def check(self) -> None:
        try:
            self._redis.ping()
        except (RedisError, TypeError) as error:  # The latter for an unknown parameter in the URL.
            cause = str(error).rstrip(".")
            advice = _UNTRUSTED if "CERTIFICATE_VERIFY_FAILED" in cause else "Start it, or correct REDIS_URL."
            raise ConfigError(f"{self._address} cannot be reached: {cause}. {advice}") from None

    def ring(self, signal: Signal, subject: str) -> None:
        try:
            if queue := self._queues.get(signal):
                job_id = f"{subject}-{secrets.token_hex(4)}"
                with self._redis.pipeline() as one_trip:
                    queue.enqueue(JOB, subject, job_id=job_id, pipeline=one_trip, **_JOB_OPTIONS)
                    one_trip.execute()
            else:
                self._redis.publish(CHANNEL, f"{signal} {subject}")
        except RedisError as error:
            log.warning("redis_unavailable", signal=signal, run_id=subject, error=str(error))

    def queued_runs(self) -> set[str]:
        return {
            job_id.rpartition("-")[0] for queue in self._queues.values() for job_id in queue.get_job_ids()
        }

    def high_water(self, stamp: str) -> int:
        """The length that the global audit chain reached under this stamp. 0 if Redis has lost it."""
        stored = self._redis.get(f"sayso:high-water:{stamp}")
        return int(stored) if isinstance(stored, bytes) and stored.isdigit() else 0

    def set_high_water(self, stamp: str, length: int) -> None:
        self._redis.set(f"sayso:high-water:{stamp}", length)

    def depths(self) -> dict[str, int]:
        return {queue.name: queue.count for queue in self._queues.values()}

    def listen(
        self, hear: Callable[[str, str], None], catch_up: Callable[[], None], stop: threading.Event
    ) -> None:
        """Pass signals to `hear` until `stop` is set. Any may have been missed before each `catch_up`."""
        while not stop.is_set():
            try:
                with self.connect() as client, client.pubsub() as subscription:
                    subscription.subscribe(CHANNEL)
                    while not stop.is_set():
                        if not (message := subscription.get_message(timeout=0.5)):
                            continue
                        if message["type"] == "message":
                            signal, _, subject = message["data"].decode(errors="replace").partition(" ")
                            hear(signal, subject)
                        else:
                            catch_up()
            except (RedisError, OSError) as error:
                if not stop.is_set():
                    log.warning("redis_unavailable", error=str(error))
                stop.wait(1)
