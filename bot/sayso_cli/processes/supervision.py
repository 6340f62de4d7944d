"""Keeping child processes alive, and stopping them in order."""

import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

import structlog

from sayso_cli.processes.stopping import STOP_SECONDS, STOP_SIGNALS
from sayso_cli.startup import BAD_SET_UP

POLL_SECONDS = 0.1
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
STEADY_SECONDS = 60.0
"""A child that has lived this long is not in a crash loop."""

log = structlog.get_logger()


def supervise(
    commands: Sequence[str], environ: Mapping[str, str], grace: float, on_ready: Callable[[], None]
) -> int:
    """Run each `sayso COMMAND` until a signal comes, then stop them, last first. Returns the exit status."""
    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    children = [_Child(command, environ) for command in commands]
    announced = False
    with ExitStack() as stack:
        for child in children:
            stack.callback(child.stop, grace)
        while not signals:
            if not all(child.tend() for child in children):
                return BAD_SET_UP
            if not announced and all(child.has_been_ready for child in children):
                announced = True
                on_ready()
            time.sleep(POLL_SECONDS)
    return 0


class _Child:
    """It holds one end of a socket: it writes there when it is ready, and stops if our end closes."""

    def __init__(self, command: str, environ: Mapping[str, str]) -> None:
        self.has_been_ready = False
        self._command = command
        self._environ = environ
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at = time.monotonic()
        self._pause = FIRST_PAUSE

    def tend(self) -> bool:
        """Start it if that is due. False if its set-up is wrong, which it has then said itself."""
        now = time.monotonic()
        if not self._process:
            if now >= self._start_at:
                self._start()
            return True
        status = self._process.poll()
        with suppress(OSError):
            self.has_been_ready |= bool(self._line.recv(64))
        if status is None:
            return True
        self._process = None
        self._line.close()
        # Once a child has worked, this status more likely means a service that will be back.
        if status == BAD_SET_UP and not self.has_been_ready:
            return False
        if now - self._start_at > STEADY_SECONDS:
            self._pause = FIRST_PAUSE
        log.warning("restarting", child=self._command, status=status, after_seconds=self._pause)
        self._start_at = now + self._pause
        self._pause = min(2 * self._pause, LONGEST_PAUSE)
        return True

    def stop(self, grace: float) -> None:
        if not self._process:
            return
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace + STOP_SECONDS + 1)
        self._process.kill()
        self._process.wait()
        self._line.close()

    def _start(self) -> None:
        self._line, theirs = socket.socketpair()
        self._line.setblocking(False)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "sayso_cli", self._command, f"--supervisor={theirs.fileno()}"],
                env=self._environ,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for us, so that the order is kept.
            )
