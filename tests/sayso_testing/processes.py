"""Sayso's processes, real but cheap to start, and able to be made to die at an exact point.

They are forked from a server that has done the imports. The product has no fault points: the tripwires are
wrapped around it here, inside the doomed process.
"""

import contextlib
import gc
import itertools
import multiprocessing
import os
import signal
import sys
import threading
from collections import defaultdict
from pathlib import Path

from sayso_testing.tls import NOBODY
from sayso_testing.waiting import until

_forking = multiprocessing.get_context("forkserver")
_forking.set_forkserver_preload(
    [
        "anyio._backends._asyncio",
        "httpcore2",
        "openai",
        "psycopg",
        "pytest",  # Each child runs the imports of the program that started it.
        "sayso.models.chat_completions",
        "sayso.worker.process",
        "sayso_api.app",
        "sayso_bot.app",
        "sayso_cli.main",
        "sayso_cli.processes.metrics",
        "sayso_cli.commands.serving",
    ]
)
_numbers = itertools.count(1)
_starting = threading.Lock()
_tripwire = None


class Process:
    def __init__(self, role, folder, environ, *, die_at=None, prepare=None):
        """With a `die_at` such as ("published", 2), it is killed when it reaches that boundary that often.

        `prepare` is a function that the new process calls first.
        """
        self.log = folder / f"{role}-{next(_numbers)}.log"
        self.log.touch()
        environ = {"SSL_CERT_FILE": str(NOBODY), **environ, "SAYSO_CONFIG": str(folder / "sayso.toml")}
        arguments = role, environ, self.log, die_at, prepare
        self._process = _forking.Process(target=_serve, args=arguments, daemon=True)
        with _starting:
            self._process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def exitcode(self):
        with _starting:  # Starting a process polls the others, and a status can be read only once.
            return self._process.exitcode

    @property
    def pid(self):
        return self._process.pid

    @property
    def alive(self):
        return self.exitcode is None

    def ready(self):
        until(lambda: '"ready"' in self.log.read_text() or not self.alive, "the process to start")
        assert self.exitcode in (None, -signal.SIGKILL), self.log.read_text()
        return self

    @property
    def stopped(self):
        """Whether SIGSTOP has reached every thread."""
        threads = Path(f"/proc/{self._process.pid}/task").glob("*/stat")
        try:
            return all(each.read_text().rpartition(") ")[2][0] == "T" for each in threads)
        except OSError:  # A thread has just ended.
            return False

    def send(self, number):
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def kill(self):
        self.send(signal.SIGKILL)
        until(lambda: not self.alive, "the process to die")

    def stop(self):
        """As a platform would. Returns the exit status."""
        self.send(signal.SIGTERM)
        until(lambda: not self.alive, "the process to stop")
        return self.exitcode

    def boundaries(self):
        """Those that it has reached, where it was given a `die_at`."""
        lines = self.log.read_text().splitlines()
        return [line.removeprefix("boundary ") for line in lines if line.startswith("boundary ")]


def boundary(name):
    """Something has just taken effect outside this process."""
    if _tripwire:
        _tripwire(name)


def _serve(role, environ, log, die_at, prepare):
    gc.freeze()  # A collection would copy every page that it shares with the server.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream.fileno())
    os.environ.clear()
    os.environ.update(environ)
    if prepare:
        prepare()
    if die_at is not None:
        _lay_tripwires(die_at)
    from sayso_cli.main import main

    sys.argv = ["sayso", role] if role == "reload" else ["sayso", role, "--wait", "30"]
    main()


def _lay_tripwires(die_at):
    from slack_sdk.web.async_client import AsyncWebClient

    from sayso.service.gateway import Gateway
    from sayso.store.database import Database
    from sayso.store.wakeups import Wakeups

    global _tripwire
    reached = defaultdict(lambda: itertools.count(1))
    write, ring, api_call = Database.write, Wakeups.ring, AsyncWebClient.api_call
    outcome = Gateway.outcome

    def _tripwire(name):
        # A worker's housekeeping goes on for ever, and is no step of any run.
        if (
            threading.current_thread().name
            in ("MainThread", "sayso-leases", "sayso-sweeper", "sayso-recount")
            and "." not in name
        ):
            return
        os.write(sys.stderr.fileno(), f"boundary {name}\n".encode())
        if die_at == (name, next(reached[name])):
            os.kill(os.getpid(), signal.SIGKILL)

    @contextlib.contextmanager
    def write_then_trip(db):
        with write(db) as tx:
            yield tx
        boundary("published" if tx.signals else "committed")

    def trip_then_ring(*arguments):
        boundary("committed, not published")
        ring(*arguments)

    async def call_then_trip(client, method, **options):
        response = await api_call(client, method, **options)
        if method.startswith("chat."):
            boundary(method)
        return response

    def look_then_trip(*arguments):
        found = outcome(*arguments)
        boundary("outcome read, not sent" if found else "found pending")
        return found

    Gateway.outcome = look_then_trip
    Database.write, Wakeups.ring, AsyncWebClient.api_call = write_then_trip, trip_then_ring, call_then_trip
