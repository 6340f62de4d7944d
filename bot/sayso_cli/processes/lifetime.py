"""How the bot, a worker and the API say that they are ready and stop, and how `sayso up` runs them."""

import gc
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue

import structlog

from sayso.base.supervision import Process, Supervisor
from sayso.config import ConfigError
from sayso_cli.startup import BAD_SET_UP

STOP_SECONDS = 4.0
"""How long a process has to stop, once `worker.grace` has passed."""
EXIT_SECONDS = 2.0
POLL_SECONDS = 0.1
LONGEST_PAUSE = 30.0
READY = "ready"
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

log = structlog.get_logger()


def supervise(
    commands: Sequence[str], environ: Mapping[str, str], grace: float, on_ready: Callable[[], None]
) -> int:
    """Run each `sayso COMMAND` until a signal comes, then stop them, last first. Returns the exit status."""
    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    with ExitStack() as stack:
        children = [stack.enter_context(_supervisor(command, environ, grace)) for command in commands]
        for child in children:
            stack.callback(child.stopping.set)  # None is restarted while it waits for its turn to stop.
        announced = False
        while not signals:
            started = [child.started for child in children if child.started.done()]
            if any(each.exception() for each in started):
                return BAD_SET_UP  # The child has said what is wrong.
            if not announced and len(started) == len(children):
                announced = True
                on_ready()
            time.sleep(POLL_SECONDS)
    return 0


def _supervisor(command: str, environ: Mapping[str, str], grace: float) -> Supervisor:
    def launch(line: socket.socket) -> Process:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "sayso_cli", command, f"--supervisor={line.fileno()}"],
            env=environ,
            stdin=subprocess.DEVNULL,
            pass_fds=[line.fileno()],
            start_new_session=True,
        )

    return Supervisor(
        command,
        launch,
        READY,
        start_seconds=None,
        stop_seconds=grace + STOP_SECONDS + 1,
        longest_pause=LONGEST_PAUSE,
        fatal_status=BAD_SET_UP,
    )


@contextmanager
def prompt_exit() -> Iterator[None]:
    """Exit soon after the block. Python would wait for ever for a thread that a plugin left running."""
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
    gc.freeze()  # Objects made at start-up stay. Searching them for garbage would pause every thread.
    log.info("ready", pid=os.getpid())
    reason = reasons.get()
    _exit_after(grace + STOP_SECONDS, 1)
    log.info("stopping", why=reason)
    if failed and failed.done():
        raise SystemExit(1)


def _watch_supervisor(supervisor: int, reasons: SimpleQueue[str]) -> None:
    with suppress(OSError), socket.socket(fileno=supervisor) as line:
        line.sendall(f"{READY}\n".encode())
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
