"""How a long-running process learns that it should stop, and makes sure that it does."""

import gc
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import SimpleQueue

import structlog

from sayso.config import ConfigError
from sayso_cli.startup import BAD_SET_UP

STOP_SECONDS = 4.0
"""How long a process has to stop, once `worker.grace` has passed."""
EXIT_SECONDS = 2.0
READY = b"ready\n"
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

log = structlog.get_logger()


@contextmanager
def prompt_exit() -> Iterator[None]:
    """Around a process's whole work. Python would wait for ever for a thread that a plugin left running."""
    status = 1
    try:
        yield
        status = 0
    except ConfigError:
        status = BAD_SET_UP
        raise
    finally:
        _exit_after(EXIT_SECONDS, status)


def serve_until_stopped(supervisor: int | None, grace: float, failed: Future[None] | None = None) -> None:
    """Say that this process is ready, and return on SIGTERM, on SIGINT or when its supervisor has gone.

    Once `failed` is done, exit with status 1, so that the process is restarted.
    """
    reasons: SimpleQueue[str] = SimpleQueue()  # Unlike an Event, it may be used from a signal handler.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: reasons.put(signal.Signals(received).name))
    if supervisor is not None:
        threading.Thread(target=_watch_supervisor, args=(supervisor, reasons), daemon=True).start()
    if failed:
        failed.add_done_callback(lambda _: reasons.put("it has failed"))
    gc.freeze()  # What it started with stays. Searching all that for garbage would stop every thread.
    log.info("ready", pid=os.getpid())
    reason = reasons.get()
    _exit_after(grace + STOP_SECONDS, 1)
    log.info("stopping", why=reason)
    if failed and failed.done():
        raise SystemExit(1)


def _watch_supervisor(supervisor: int, reasons: SimpleQueue[str]) -> None:
    with suppress(OSError), socket.socket(fileno=supervisor) as line:
        line.sendall(READY)
        line.recv(1)
    reasons.put("the supervisor has gone")


def _exit_after(seconds: float, status: int) -> None:
    def leave() -> None:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(status)

    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()
