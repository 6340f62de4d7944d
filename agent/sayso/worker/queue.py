"""An RQ worker that lives in a thread, and hands each job on."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog
from redis import RedisError
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer

from sayso.store.ids import RUN_ID
from sayso.store.wakeups import JOB, QUEUES, Wakeups

log = structlog.get_logger()


def take_jobs(wakeups: Wakeups, start: Callable[[str], None], stopping: threading.Event) -> None:
    """Work until `stopping` is set. RQ's loop quits when Redis goes away, so it is started again."""
    while not stopping.is_set():
        with suppress(RedisError), wakeups.connect() as connection:
            worker = _ThreadWorker([*QUEUES.values()], connection=connection, serializer=JSONSerializer)
            worker.start, worker.stopping = start, stopping
            worker.work(logging_level="CRITICAL")
        stopping.wait(1)


class _ThreadWorker(SimpleWorker):
    start: Callable[[str], None]
    stopping: threading.Event
    max_connection_wait_time = 1.0

    @property
    def dequeue_timeout(self) -> int:
        return 1  # So that an idle worker notices `stopping`.

    def execute_job(self, job: Job, queue: Queue) -> None:
        """A job may name any importable function, so none is ever imported. Leases in SQL track the work."""
        self.connection.delete(job.key)
        match job.func_name, job.args:
            case name, [str(run_id)] if name == JOB and RUN_ID.fullmatch(run_id):
                self.start(run_id)
            case _:
                log.warning("foreign_job_dropped", job_id=job.id)

    def heartbeat(self, *arguments: Any, **options: Any) -> None:
        """RQ calls this between its waits for a job, which is the one place where a thread can stop it."""
        if self.stopping.is_set():
            raise StopRequested
        super().heartbeat(*arguments, **options)

    def _install_signal_handlers(self) -> None:
        """Only the main thread may."""

    def subscribe(self) -> None:
        """RQ's command subscription is of no use here, and can hang an exit."""
